//! Spill-slot colouring: drops the stores that nothing loads, and renames the slots to words of the spill area.

use cranelift_entity::SecondaryMap;

use super::{AllocatedOp, Allocation, ValueLoc};
use crate::backend::mir::Function;
use crate::ir::Block;
use crate::ir::slots::{Favoured, SlotEvent, pack};
use crate::options::Level;

pub fn pack_slots(function: &Function, allocation: &mut Allocation, _: Level) {
    let favoured = Favoured { slots: wishes_for_fpu(function, allocation), words: function.fpu_slots.into() };
    let Allocation { cfg, ops, spill_words } = allocation;
    let mut events = SecondaryMap::<Block, Vec<SlotEvent>>::new();
    let mut copies: Vec<(f32, (usize, usize))> = Vec::new();
    for &block in &cfg.order {
        for moves in ops[block].iter().map(AllocatedOp::moves) {
            events[block].extend(moves.iter().filter_map(|copy| copy.from.slot()).map(SlotEvent::Read));
            events[block].extend(moves.iter().filter_map(|copy| copy.to.slot()).map(SlotEvent::Write));
            let pairs = moves.iter().filter_map(|copy| copy.to.slot().zip(copy.from.slot()));
            copies.extend(pairs.map(|pair| (function.frequency[block], pair)));
        }
    }
    copies.sort_by(|a, b| b.0.total_cmp(&a.0));
    let copies: Vec<(usize, usize)> = copies.into_iter().map(|(_, pair)| pair).collect();
    let packing = pack(cfg, &events, function.registers.len(), &copies, &favoured);
    for &block in &cfg.order {
        let mut event = 0;
        for op in &mut ops[block] {
            let AllocatedOp::Moves(moves) = op else { continue };
            event += moves.iter().filter_map(|copy| copy.from.slot()).count();
            moves.retain(|copy| {
                event += usize::from(copy.to.slot().is_some());
                copy.to.slot().is_none() || !packing.dead_writes.contains(&(block, event - 1))
            });
            for location in moves.iter_mut().flat_map(|copy| [&mut copy.to, &mut copy.from]) {
                *location = location.slot().map_or(*location, |slot| ValueLoc::Slot(packing.word[slot]));
            }
        }
    }
    *spill_words = packing.words;
}

/// The slots that the scheduler has planned for the FPU, and then the others, each with the busiest first.
fn wishes_for_fpu(function: &Function, allocation: &Allocation) -> Vec<usize> {
    if function.fpu_slots == 0 {
        return Vec::new();
    }
    let reloads = allocation.reloads(function, function.registers.len());
    let mut slots: Vec<usize> = (0..reloads.len()).filter(|&slot| reloads[slot] > 0.0).collect();
    let is_planned = |slot: usize| function.registers[slot].spills_to_fpu;
    slots.sort_by(|&a, &b| is_planned(b).cmp(&is_planned(a)).then(reloads[b].total_cmp(&reloads[a])));
    slots
}
