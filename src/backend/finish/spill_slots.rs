//! Spill placement: where each word of the spill area is kept.

use crate::backend::mir::{self, MemoryRef, Node, Object};
use crate::backend::regalloc::Allocation;
use crate::target::{Area, Inst, Memory, Op, Pseudo, Reg, Vfp};

/// The words above sp that a 16-bit load or store reaches.
const NARROW_WORDS: usize = 256;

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

/// The first words are the FPU's, if it has any to spare. Of the others, the busiest take the shortest offsets.
pub fn place_spills(function: &mir::Function, allocation: &Allocation) -> Vec<SpillSlot> {
    let (count, in_fpu) = (allocation.spill_words as usize, usize::from(function.fpu_slots));
    let mut in_frame: Vec<usize> = (in_fpu..count).collect();
    if in_frame.len() > NARROW_WORDS {
        let traffic = allocation.reloads(function, count);
        in_frame.sort_by(|&a, &b| f32::total_cmp(&traffic[b], &traffic[a]));
    }
    let mut slots: Vec<SpillSlot> = (0..count).map(|word| SpillSlot::Fpu(word as u8)).collect();
    in_frame.into_iter().zip(0..).for_each(|(word, rank)| slots[word] = SpillSlot::Frame(4 * rank));
    slots
}
