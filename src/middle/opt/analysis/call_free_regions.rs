//! What lies between two points of a procedure.
//!
//! A procedure is divided into call-free regions, which end at a Cmm call or a stack check. If one point dominates
//! another in the same region, no call lies between them, so a value can be reused there at no cost. Two coarser
//! divisions end only where the stack may move, and only at xcalls. They say when reuse is legal at all.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Function, Inst, InstData, Op};

/// What a value may have to live across, from the least obstacle to the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Crossing {
    #[default]
    Nothing,
    /// A `call`, across which a value may need a slot.
    Call,
    /// A `call` or a claim during which the stack may move.
    MovingCall,
    XCall,
}

const DIVISIONS: [Crossing; 3] = [Crossing::Call, Crossing::MovingCall, Crossing::XCall];

impl Crossing {
    pub fn of(function: &Function, inst: &InstData) -> Self {
        match inst.op {
            Op::XCall(..) => Self::XCall,
            // The runtime switches and scans stacks behind the compiler's back.
            Op::Call(_) if function.attributes.runtime => Self::XCall,
            Op::Call(info) if info.bounded && function.attributes.bounded => Self::Call,
            // In an unbounded procedure, a stack check may come before any call, and a claim may become one.
            Op::Call(_) => Self::MovingCall,
            Op::Claim(_) if !function.attributes.bounded => Self::MovingCall,
            _ => Self::Nothing,
        }
    }

    pub fn in_block(function: &Function, block: Block) -> Self {
        function.body(block).map(|inst| Self::of(function, inst)).max().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Start {
    #[default]
    Entry,
    Merge(Block),
    After(Inst),
}

/// Named by where it begins in each of the `DIVISIONS`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CallFreeRegion([Start; 3]);

impl CallFreeRegion {
    /// The region that follows an instruction in this one.
    pub fn after(self, function: &Function, inst: Inst) -> Self {
        self.restarted(Crossing::of(function, &function.insts[inst]), Start::After(inst))
    }

    /// A name that all points share between which nothing greater lies.
    pub fn ignoring(self, crossing: Crossing) -> Self {
        self.restarted(crossing, Start::Entry)
    }

    fn restarted(mut self, crossing: Crossing, start: Start) -> Self {
        self.0[..crossing as usize].fill(start);
        self
    }

    /// The most that may lie between a point in this region and one in `later` that it dominates.
    pub fn crossing_to(self, later: Self) -> Crossing {
        (0..DIVISIONS.len()).rfind(|&at| self.0[at] != later.0[at]).map_or(Crossing::Nothing, |at| DIVISIONS[at])
    }
}

/// The region in which each block begins.
pub fn call_free_regions(function: &Function) -> SecondaryMap<Block, CallFreeRegion> {
    let (cfg, mut first) = (function.cfg(), SecondaryMap::new());
    let mut greatest = function.block_table();
    cfg.order.iter().for_each(|&block| greatest[block] = Crossing::in_block(function, block));
    let Some(&in_procedure @ (Crossing::Call | Crossing::MovingCall | Crossing::XCall)) = greatest.values().max()
    else {
        return first;
    };
    let loops = function.loops();
    let mut last = function.block_table::<CallFreeRegion>();
    first.resize(function.blocks.len());
    for &block in &cfg.order {
        let is_earlier = |from: &&Block| cfg.position(**from) < cfg.position(block);
        let mut arriving = cfg.predecessors(block).iter().filter(is_earlier).map(|&from| last[from]);
        let region = arriving.next().unwrap_or_default();
        let mut differs = arriving.map(|other| region.crossing_to(other)).max().unwrap_or_default();
        if cfg.predecessors(block).iter().any(|from| !is_earlier(&from)) {
            // A back edge brings what its loop holds. One that closes an irreducible cycle may bring anything.
            let is_natural =
                cfg.predecessors(block).iter().all(|from| is_earlier(&from) || cfg.dominates(block, *from));
            let in_loop =
                loops.headed_by(block).and_then(|id| loops.all[id].blocks.iter().map(|&it| greatest[it]).max());
            differs = differs.max(if is_natural { in_loop.unwrap_or(in_procedure) } else { in_procedure });
        }
        first[block] = region.restarted(differs, Start::Merge(block));
        let insts = if greatest[block] == Crossing::Nothing { &[][..] } else { &function.blocks[block].insts };
        last[block] = insts.iter().fold(first[block], |now, &inst| now.after(function, inst));
    }
    first
}
