//! Which values may be rematerialised by undoing an `eor`: after `c = a ^ b`, `a` can be had again as `c ^ b`.
//!
//! To the constant-time check, that copy of `a` depends on `b`, which may be secret. So in a procedure that handles
//! secrets, only a value that is surely secret already is rematerialised in this way.

use crate::backend::mir::Function;
use crate::ir::Cfg;
use crate::target::Op;

/// By the number of the virtual register.
pub fn invertible_registers(function: &Function, cfg: &Cfg, handles_secrets: bool) -> Vec<bool> {
    if !handles_secrets {
        return vec![true; function.registers.len()];
    }
    let mut is_secret = vec![false; function.registers.len()];
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        for inst in data.nodes.iter().map(|node| &node.inst) {
            let gives_secret = match inst.op {
                Op::Secrecy { secret } => secret,
                Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) => inst.uses.iter().any(|used| is_secret[used.index()]),
                _ => inst.memory.secret,
            };
            inst.defs.iter().for_each(|def| is_secret[def.index()] = gives_secret);
        }
        for edge in &data.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            passed.for_each(|(arg, param)| is_secret[param.index()] |= is_secret[arg.index()]);
        }
    }
    is_secret
}
