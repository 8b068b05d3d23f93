//! The listing of `--emit select` and `--emit schedule`.

use std::fmt::{Display, Formatter, Result};

use super::Function;
use crate::target::{Cond, Flags, Reg};

impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let name = |register: &Reg| self.constant(*register).map_or(register.to_string(), |made| format!("{made:?}"));
        let list = |registers: &[Reg]| registers.iter().map(name).collect::<Vec<_>>().join(", ");
        for block in self.cfg().order {
            let data = &self.blocks[block];
            writeln!(out, "{block}({}):  ; frequency {:.2}", list(&data.params), self.frequency[block])?;
            for inst in data.nodes.iter().map(|node| &node.inst) {
                let defs = if inst.defs.is_empty() { String::new() } else { list(&inst.defs) + " = " };
                let flags = if inst.flags == Flags::Set { " setting flags" } else { "" };
                let cond = if inst.cond == Cond::Always { String::new() } else { format!(" if {:?}", inst.cond) };
                writeln!(out, "    {defs}{:?} {}{flags}{cond}", inst.op, list(&inst.uses))?;
            }
            for edge in &data.edges {
                writeln!(out, "    -> {}({})", edge.target, list(&edge.args))?;
            }
        }
        Ok(())
    }
}
