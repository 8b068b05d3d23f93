//! Spill placement: where each word of the spill area is kept.

use crate::backend::mir::{self, MemoryRef, Node, Object};
use crate::backend::regalloc::{AllocatedOp, Allocation};
use crate::ir::{self, Convention};
use crate::options::{Options, tuning};
use crate::target::abi::CPlace;
use crate::target::{Area, Fpu, Inst, Memory, Op, Pseudo, Reg, Vfp};

#[derive(Clone, Copy)]
pub enum SpillSlot {
    Frame(i32),
    Fpu(u8),
}

impl SpillSlot {
    /// A reload of one def, or a spill of one use.
    pub fn access(self, defs: &[Reg], uses: &[Reg]) -> Node {
        let (op, offset) = match (self, defs) {
            (Self::Fpu(number), []) => (Op::Vfp(Vfp::FromCore(number)), None),
            (Self::Fpu(number), _) => (Op::Vfp(Vfp::ToCore(number)), None),
            (Self::Frame(offset), []) => (Op::Pseudo(Pseudo::FrameStore(Area::Spills, offset)), Some(offset)),
            (Self::Frame(offset), _) => (Op::Pseudo(Pseudo::FrameLoad(Area::Spills, offset)), Some(offset)),
        };
        let memory_ref = MemoryRef { object: Some(Object::Frame(Area::Spills)), base: None, offset, bytes: 4 };
        let memory = Memory { spill: true, ..Memory::default() };
        Node { memory_ref, ..Node::new(Inst { memory, ..Inst::new(op, defs, uses) }) }
    }
}

/// The busiest words come first: in s0 to s15 if nothing else needs those, then at the shortest offsets.
pub fn place_spills(function: &mir::Function, allocation: &Allocation, fpu_is_idle: bool) -> Vec<SpillSlot> {
    let mut words: Vec<usize> = (0..allocation.spill_words as usize).collect();
    if fpu_is_idle || words.len() > 256 {
        let mut traffic = vec![0.0; words.len()];
        for (block, ops) in allocation.ops.iter() {
            let reloads = ops.iter().flat_map(AllocatedOp::moves).filter_map(|copy| copy.from.slot());
            reloads.for_each(|word| traffic[word] += function.frequency[block]);
        }
        words.sort_by(|&a, &b| f32::total_cmp(&traffic[b], &traffic[a]));
    }
    let in_fpu = if fpu_is_idle { 16 } else { 0 };
    let mut slots = vec![SpillSlot::Frame(0); words.len()];
    for (rank, word) in words.into_iter().enumerate() {
        slots[word] =
            if rank < in_fpu { SpillSlot::Fpu(rank as u8) } else { SpillSlot::Frame(4 * (rank - in_fpu) as i32) };
    }
    slots
}

/// Whether spills may go to the FPU's registers.
pub fn is_fpu_idle(source: &ir::Function, function: &mir::Function, options: &Options) -> bool {
    // A float argument may stay in its s register to the end, with no instruction to show that the register is in use.
    let arguments = if let Convention::C(signature) = &source.convention { &signature.arguments[..] } else { &[] };
    let takes_floats = arguments.iter().any(|place| matches!(place, CPlace::Float(_)));
    let allowed = options.target.fpu != Fpu::None && tuning::SPILLS_TO_FPU[options.level] && !source.attributes.runtime;
    let mut insts = function.blocks.values().flat_map(|data| &data.nodes).map(|node| &node.inst);
    allowed && !takes_floats && !insts.any(|inst| matches!(inst.op, Op::Vfp(_)) || inst.clobbers() != 0)
}
