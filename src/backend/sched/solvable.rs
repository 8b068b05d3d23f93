//! Which values may be had again as `(a ^ b) ^ b`. Where there are secrets, only those that are surely secret already: a
//! public one would come out depending on `b`.

use crate::backend::mir::Function;
use crate::ir::cfg::Cfg;
use crate::target::{Op, Reg};

/// By virtual register.
pub struct Solvable(Vec<bool>);

impl Solvable {
    pub fn new(function: &Function, cfg: &Cfg, has_secrets: bool) -> Self {
        let mut is_solvable = vec![!has_secrets; function.registers.len()];
        for data in cfg.order.iter().filter(|_| has_secrets).map(|&block| &function.blocks[block]) {
            for inst in data.nodes.iter().map(|node| &node.inst) {
                let is_secret = match inst.op {
                    Op::Secrecy { secret } => secret,
                    Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) => inst.uses.iter().any(|used| is_solvable[used.index()]),
                    _ => inst.memory.secret,
                };
                inst.defs.iter().for_each(|def| is_solvable[def.index()] = is_secret);
            }
            for edge in &data.edges {
                for (arg, param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                    is_solvable[param.index()] |= is_solvable[arg.index()];
                }
            }
        }
        Self(is_solvable)
    }

    pub fn contains(&self, value: Reg) -> bool {
        self.0[value.index()]
    }
}
