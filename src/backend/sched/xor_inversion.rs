//! Which values may be rematerialised by undoing an `eor`: after `c = a ^ b`, `a` can be had again as `c ^ b`.
//!
//! To the constant-time check, that copy of `a` depends on `b`, which may be secret. So in a procedure that handles
//! secrets, only a value that is surely secret already is rematerialised in this way.

use crate::backend::mir::Function;
use crate::ir::cfg::Cfg;
use crate::target::{Op, Reg};

/// By virtual register.
pub struct Invertible(Vec<bool>);

impl Invertible {
    pub fn new(function: &Function, cfg: &Cfg, handles_secrets: bool) -> Self {
        let mut is_invertible = vec![!handles_secrets; function.registers.len()];
        if !handles_secrets {
            return Self(is_invertible);
        }
        for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
            for inst in data.nodes.iter().map(|node| &node.inst) {
                let is_secret = match inst.op {
                    Op::Secrecy { secret } => secret,
                    Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) => inst.uses.iter().any(|used| is_invertible[used.index()]),
                    _ => inst.memory.secret,
                };
                inst.defs.iter().for_each(|def| is_invertible[def.index()] = is_secret);
            }
            for edge in &data.edges {
                for (arg, param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                    is_invertible[param.index()] |= is_invertible[arg.index()];
                }
            }
        }
        Self(is_invertible)
    }

    pub fn contains(&self, value: Reg) -> bool {
        self.0[value.index()]
    }
}
