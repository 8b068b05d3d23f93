//! Where control goes from a finished instruction.

use rustc_hash::FxHashMap;

use super::{Item, Procedure};
use crate::target::{Inst, Label, Op, Reg};

impl Inst {
    /// The labels that it may branch to.
    pub fn targets(&self) -> &[Label] {
        match &self.op {
            Op::Branch(label) | Op::BranchIfZero(_, label) => std::slice::from_ref(label),
            Op::Table(labels) => labels,
            _ => &[],
        }
    }

    /// Whether, when its condition holds, the next instruction does not follow it.
    pub fn leaves(&self) -> bool {
        matches!(self.op, Op::Branch(_) | Op::Table(_) | Op::Jump(..) | Op::Trap) || self.defs.contains(&Reg::PC)
    }
}

impl Procedure {
    /// The index in `items` of each label.
    pub fn label_indices(&self) -> FxHashMap<Label, usize> {
        let labelled =
            |(index, item): (usize, &Item)| if let Item::Label(label) = item { Some((*label, index)) } else { None };
        self.items.iter().enumerate().filter_map(labelled).collect()
    }
}
