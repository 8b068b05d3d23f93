//! What the back end keeps of a procedure for `-g`. No pass reads it, so it cannot change the code.

use rustc_hash::FxHashMap;

use crate::ir::{Block, DeclaredVariable, Trace, Value, ValueDef};
use crate::target::{Inst, Op, Provenance, Reg};

#[derive(Clone, Debug)]
pub struct DebugNotes {
    pub declared: Vec<DeclaredVariable>,
    pub trace: Trace,
    /// The values with claims that are immediate.
    pub immediates: FxHashMap<Value, ValueDef>,
    /// The values with claims that arrive in registers.
    pub arguments: Vec<(Reg, Value)>,
    /// And those that are parameters of each block.
    pub block_params: FxHashMap<Block, Vec<Value>>,
    /// By the index in `Provenance::Allocated`.
    pub allocated: Vec<Allocated>,
    /// Where `Op::EntryStack` is in a C entry or a leaf, from the entry sp.
    pub entry_stack: i32,
}

/// An instruction as the allocator left it, with the value in each operand if that has a claim.
#[derive(Clone, Debug)]
pub struct Allocated {
    pub block: Block,
    pub op: Op,
    pub defs: Vec<Option<Value>>,
    pub uses: Vec<Option<Value>>,
}

/// Registers, each with the value that it holds.
pub type Held = Vec<(Reg, Value)>;

impl DebugNotes {
    pub fn block_of(&self, inst: &Inst) -> Option<Block> {
        let Provenance::Allocated { index, .. } = inst.provenance else { return None };
        Some(self.allocated[index as usize].block)
    }

    /// What a finished instruction is known to read, and to write. Later passes may have changed its registers, which
    /// does not matter; but one that changed its operation may have given its operands other meanings.
    pub fn operands(&self, inst: &Inst) -> (Held, Held) {
        let Provenance::Allocated { index, is_swapped } = inst.provenance else { return Default::default() };
        let Allocated { op, defs, uses, .. } = &self.allocated[index as usize];
        let is_same = *op == inst.op || matches!(inst.op, Op::Call(..) | Op::Jump(..) | Op::BranchIfZero(..));
        let held = |registers: &[Reg], values: &[Option<Value>], is_kept: bool| -> Held {
            let pairs = registers.iter().zip(values).filter_map(|(&register, &value)| Some((register, value?)));
            if is_kept && registers.len() == values.len() { pairs.collect() } else { Vec::new() }
        };
        let mut read = inst.uses.clone();
        if is_swapped {
            read.reverse();
        }
        (held(&read, uses, is_same), held(&inst.defs, defs, is_same || matches!(inst.op, Op::Load { .. })))
    }
}
