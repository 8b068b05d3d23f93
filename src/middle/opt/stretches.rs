//! Divides a procedure into stretches between Cmm calls, and between the checks of an Sp that is not constant.
//!
//! If one point dominates another in the same stretch, no call lies between them. Reusing a value within its stretch
//! therefore never makes it cross a call, where it would cost a slot, or be illegal.

use cranelift_entity::SecondaryMap;

use super::edit::body;
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Block, Function, Inst, InstData, Op};

/// Named by where it begins.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Stretch {
    #[default]
    Entry,
    Merge(Block),
    Call(Inst),
}

impl Stretch {
    /// The stretch that follows an instruction in this one.
    pub fn after(self, function: &Function, inst: Inst) -> Self {
        if may_move_stack(function, &function.insts[inst]) { Self::Call(inst) } else { self }
    }
}

/// Where Sp is not constant, the check that a claim stands for comes in the middle of the procedure.
fn may_move_stack(function: &Function, inst: &InstData) -> bool {
    inst.op.call_info().is_some() || matches!(inst.op, Op::Claim(_)) && !function.attributes.bounded
}

pub fn ends_stretch(function: &Function, block: Block) -> bool {
    body(function, block).any(|inst| may_move_stack(function, inst))
}

/// The stretch in which each block begins.
pub fn stretches(function: &Function, cfg: &Cfg) -> SecondaryMap<Block, Stretch> {
    let mut first = SecondaryMap::new();
    if !cfg.order.iter().any(|&block| ends_stretch(function, block)) {
        return first;
    }
    let loops = Loops::new(cfg);
    let mut last = SecondaryMap::<Block, Stretch>::new();
    for &block in &cfg.order {
        let turns_without_calls = loops
            .headed_by(block)
            .is_some_and(|id| !loops.all[id].blocks.iter().any(|&member| ends_stretch(function, member)));
        let is_harmless = |from: Block| turns_without_calls && cfg.dominates(block, from);
        let sources = cfg.predecessors(block).iter().filter(|&&from| !is_harmless(from));
        let arriving = sources.map(|&from| (cfg.position(from) < cfg.position(block)).then(|| last[from]));
        let common = arriving.reduce(|a, b| a.filter(|_| a == b));
        first[block] = common.map_or(Stretch::Entry, |common| common.unwrap_or(Stretch::Merge(block)));
        last[block] = function.blocks[block].insts.iter().fold(first[block], |now, &inst| now.after(function, inst));
    }
    first
}
