//! Packs the spill slots, and turns each parallel move into single ones that the processor can do.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Allocation, Location, Move, Step, live_out, live_registers};
use crate::backend::mir::Function;
use crate::ir::Block;
use crate::ir::slots::{SlotEvent, pack};
use crate::options::Level;
use crate::target::abi::ALLOCATABLE;
use crate::target::{Reg, registers};

/// The slots must be packed. A cycle of moves may add a word to the spill area.
pub fn sequence_moves(function: &Function, allocation: &mut Allocation, _: Level) {
    let Allocation { cfg, steps, spill_words } = allocation;
    let live_in = live_registers(function, cfg, steps);
    let used = cfg.order.iter().flat_map(|&block| steps[block].iter().map(move |step| (block, step)));
    let usable = used.fold(ALLOCATABLE & !function.callee_saved, |set, (block, step)| {
        set | step.writes(&function.blocks[block].nodes)
    });
    let mut sequencer = Sequencer { first_spare: *spill_words, spares: 0, out: Vec::new() };
    for &block in &cfg.order {
        let nodes = &function.blocks[block].nodes;
        let mut live = live_out(function, &live_in, block);
        let mut reversed = Vec::with_capacity(steps[block].len());
        for step in std::mem::take(&mut steps[block]).into_iter().rev() {
            let live_after = live;
            live = live & !step.writes(nodes) | step.reads();
            match step {
                Step::Moves(mut moves) => {
                    moves.retain(|step| step.to != step.from);
                    sequencer.run(moves, live_after, usable);
                    reversed.extend(sequencer.out.drain(..).rev().map(|step| Step::Moves(vec![step])));
                }
                Step::Node { .. } => reversed.push(step),
            }
        }
        reversed.reverse();
        steps[block] = reversed;
    }
    *spill_words += sequencer.spares;
}

/// Drops the stores that nothing loads, and renames the slots to words of the spill area.
pub fn pack_slots(function: &Function, allocation: &mut Allocation, _: Level) {
    let Allocation { cfg, steps, spill_words } = allocation;
    let slot = |location: Location| if let Location::Slot(slot) = location { Some(slot as usize) } else { None };
    let mut events = SecondaryMap::<Block, Vec<SlotEvent>>::new();
    let mut copies: Vec<(f32, (usize, usize))> = Vec::new();
    for &block in &cfg.order {
        for moves in
            steps[block].iter().filter_map(|step| if let Step::Moves(moves) = step { Some(moves) } else { None })
        {
            events[block].extend(moves.iter().filter_map(|step| slot(step.from)).map(SlotEvent::Read));
            events[block].extend(moves.iter().filter_map(|step| slot(step.to)).map(SlotEvent::Write));
            copies.extend(
                moves.iter().filter_map(|step| Some((function.frequency[block], slot(step.to).zip(slot(step.from))?))),
            );
        }
    }
    copies.sort_by(|a, b| b.0.total_cmp(&a.0));
    let copies: Vec<(usize, usize)> = copies.into_iter().map(|(_, pair)| pair).collect();
    let packing = pack(cfg, &events, function.registers.len(), &copies);
    for &block in &cfg.order {
        let mut event = 0;
        for moves in
            steps[block].iter_mut().filter_map(|step| if let Step::Moves(moves) = step { Some(moves) } else { None })
        {
            event += moves.iter().filter_map(|step| slot(step.from)).count();
            moves.retain(|step| {
                event += usize::from(slot(step.to).is_some());
                slot(step.to).is_none() || !packing.dead_writes.contains(&(block, event - 1))
            });
            for location in moves.iter_mut().flat_map(|step| [&mut step.to, &mut step.from]) {
                *location = slot(*location).map_or(*location, |slot| Location::Slot(packing.word[slot]));
            }
        }
    }
    *spill_words = packing.words;
}

struct Sequencer {
    /// Two words past the packed slots: one breaks cycles, and one holds a borrowed register.
    first_spare: u32,
    spares: u32,
    out: Vec<Move>,
}

impl Sequencer {
    fn run(&mut self, mut moves: Vec<Move>, live_after: u16, usable: u16) {
        if let [only] = moves[..] {
            return self.single(only, registers(usable & !only.from.bit() & !(live_after & !only.to.bit())).next());
        }
        // Stores free registers, and loads that come last and together pipeline.
        moves.sort_by_key(|step| {
            (step.to.register().is_some(), step.from.register().is_none(), matches!(step.from, Location::Slot(_)))
        });
        let (mut readers, mut writers) = (FxHashMap::<Location, BTreeSet<usize>>::default(), FxHashMap::default());
        let (mut read, mut unwritten) = (0, 0);
        for (index, step) in moves.iter().enumerate() {
            readers.entry(step.from).or_default().insert(index);
            writers.entry(step.to).or_insert_with(SmallVec::<[usize; 1]>::new).push(index);
            (read, unwritten) = (read | step.from.bit(), unwritten | step.to.bit());
        }
        // A move is ready once none that is pending reads what it overwrites.
        let mut pending: BTreeSet<usize> = (0..moves.len()).collect();
        let mut ready: BTreeSet<usize> = (0..moves.len()).filter(|&at| !readers.contains_key(&moves[at].to)).collect();
        while let Some(&first) = pending.first() {
            let scratch = registers(usable & !read & !(live_after & !unwritten)).next();
            let freed = if let Some(index) = ready.pop_first() {
                let step = moves[index];
                self.single(step, scratch);
                pending.remove(&index);
                unwritten &= !step.to.bit();
                let others = readers.entry(step.from).or_default();
                others.remove(&index);
                if !others.is_empty() {
                    continue;
                }
                step.from
            } else {
                // Only cycles are left. A register can hold one of registers alone, which needs no other scratch;
                // stores come first, so there are none if the first move is none.
                let saved = moves[first].to;
                let spare = match scratch {
                    Some(register) if saved.register().is_some() => Location::Register(register),
                    _ => self.spare(0),
                };
                self.single(Move { to: spare, from: saved }, scratch);
                let redirected = readers.remove(&saved).unwrap_or_default();
                redirected.iter().for_each(|&index| moves[index].from = spare);
                readers.insert(spare, redirected);
                read |= spare.bit();
                saved
            };
            read &= !freed.bit();
            ready.extend(writers.remove(&freed).unwrap_or_default());
        }
    }

    fn spare(&mut self, index: u32) -> Location {
        self.spares = self.spares.max(index + 1);
        Location::Slot(self.first_spare + index)
    }

    fn single(&mut self, step: Move, scratch: Option<Reg>) {
        if step.to.register().is_some() || step.from.register().is_some() {
            return self.out.push(step);
        }
        let through = Location::Register(scratch.unwrap_or(Reg(0)));
        let parked = scratch.is_none().then(|| self.spare(1));
        self.out.extend(parked.map(|to| Move { to, from: through }));
        self.out.extend([Move { to: through, from: step.from }, Move { to: step.to, from: through }]);
        self.out.extend(parked.map(|from| Move { to: through, from }));
    }
}
