//! Divides a procedure into call-free regions, which end wherever the stack may move: at a Cmm call or a stack check.
//!
//! If one point dominates another in the same region, no call lies between them. Reusing a value within its region
//! therefore never makes it live across a call, where it would cost a slot, or be illegal.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Function, Inst, InstData, Op};

/// Named by where it begins.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum CallFreeRegion {
    #[default]
    Entry,
    Merge(Block),
    AfterCall(Inst),
}

impl CallFreeRegion {
    /// The region that follows an instruction in this one.
    pub fn after(self, function: &Function, inst: Inst) -> Self {
        if may_move_stack(function, &function.insts[inst]) { Self::AfterCall(inst) } else { self }
    }
}

/// In an unbounded procedure, a claim may become a stack check.
fn may_move_stack(function: &Function, inst: &InstData) -> bool {
    inst.op.call_info().is_some() || matches!(inst.op, Op::Claim(_)) && !function.attributes.bounded
}

pub fn ends_region(function: &Function, block: Block) -> bool {
    function.body(block).any(|inst| may_move_stack(function, inst))
}

/// The region in which each block begins.
pub fn call_free_regions(function: &Function) -> SecondaryMap<Block, CallFreeRegion> {
    let (cfg, mut first) = (function.cfg(), SecondaryMap::new());
    if !cfg.insts(function).any(|inst| may_move_stack(function, inst)) {
        return first;
    }
    let loops = function.loops();
    let mut last = SecondaryMap::<Block, CallFreeRegion>::new();
    for &block in &cfg.order {
        // The back edges of a loop without calls stay in the region of its header.
        let is_call_free =
            loops.headed_by(block).is_some_and(|id| !loops.all[id].blocks.iter().any(|&it| ends_region(function, it)));
        let sources = cfg.predecessors(block).iter().filter(|&&from| !(is_call_free && cfg.dominates(block, from)));
        let merge = CallFreeRegion::Merge(block);
        let arriving = sources.map(|&from| if cfg.position(from) < cfg.position(block) { last[from] } else { merge });
        first[block] = arriving.reduce(|a, b| if a == b { a } else { merge }).unwrap_or_default();
        last[block] = function.blocks[block].insts.iter().fold(first[block], |now, &inst| now.after(function, inst));
    }
    first
}
