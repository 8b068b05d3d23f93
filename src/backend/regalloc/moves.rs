//! Sequentialises parallel moves: turns each into single ones that the processor can do.
//!
//! A move goes once no other reads what it overwrites. A cycle is broken in a dead register, or else in a spare slot:
//!
//! ```text
//! r0, r1 = copy r1, r0    becomes    r2 = copy r0;  r0 = copy r1;  r1 = copy r2
//! ```

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{AllocatedOp, Allocation, Move, ValueLoc};
use crate::backend::mir::Function;
use crate::options::Level;
use crate::target::abi::ALLOCATABLE;
use crate::target::{Reg, registers};

/// The slots must be packed. A cycle of moves may add a word to the spill area.
pub fn sequence_moves(function: &Function, allocation: &mut Allocation, _: Level) {
    let live_out = allocation.live_registers(function).live_out;
    let Allocation { cfg, ops, spill_words } = allocation;
    // A callee-saved register serves as scratch only if it has to be saved anyway.
    let mut usable = ALLOCATABLE & !function.callee_saved;
    for &block in &cfg.order {
        ops[block].iter().for_each(|op| usable |= op.writes(&function.blocks[block].nodes));
    }
    let mut sequencer = Sequencer { first_spare: *spill_words, spares: 0, out: Vec::new() };
    for &block in &cfg.order {
        let mut live = live_out[block];
        for op in std::mem::take(&mut ops[block]).into_iter().rev() {
            let live_after = live;
            live = live & !op.writes(&function.blocks[block].nodes) | op.reads();
            match op {
                AllocatedOp::Moves(moves) => {
                    sequencer.run(moves, live_after, usable);
                    ops[block].extend(sequencer.out.drain(..).rev().map(|copy| AllocatedOp::Moves(vec![copy])));
                }
                AllocatedOp::Node { .. } => ops[block].push(op),
            }
        }
        ops[block].reverse();
    }
    *spill_words += sequencer.spares;
}

struct Sequencer {
    /// Two words past the packed slots: one breaks cycles, and one holds a borrowed register.
    first_spare: u32,
    spares: u32,
    out: Vec<Move>,
}

impl Sequencer {
    fn run(&mut self, mut moves: Vec<Move>, live_after: u16, usable: u16) {
        moves.retain(|copy| copy.to != copy.from);
        if let [only] = moves[..] {
            return self.single(only, registers(usable & !only.from.bit() & !(live_after & !only.to.bit())).next());
        }
        // Stores free registers, and loads that come last and together pipeline.
        let rank = |Move { to, from }| (to.register().is_some(), from.register().is_none(), from.slot().is_some());
        moves.sort_by_key(|&copy| rank(copy));
        let (mut readers, mut writers) = (FxHashMap::<ValueLoc, BTreeSet<usize>>::default(), FxHashMap::default());
        let (mut read, mut unwritten) = (0, 0);
        for (index, copy) in moves.iter().enumerate() {
            readers.entry(copy.from).or_default().insert(index);
            writers.entry(copy.to).or_insert_with(SmallVec::<[usize; 1]>::new).push(index);
            (read, unwritten) = (read | copy.from.bit(), unwritten | copy.to.bit());
        }
        // A move is ready once none that is pending reads what it overwrites.
        let mut pending: BTreeSet<usize> = (0..moves.len()).collect();
        let mut ready: BTreeSet<usize> = (0..moves.len()).filter(|&at| !readers.contains_key(&moves[at].to)).collect();
        while let Some(&first) = pending.first() {
            let scratch = registers(usable & !read & !(live_after & !unwritten)).next();
            let freed = if let Some(index) = ready.pop_first() {
                let copy = moves[index];
                self.single(copy, scratch);
                pending.remove(&index);
                unwritten &= !copy.to.bit();
                let others = readers.entry(copy.from).or_default();
                others.remove(&index);
                if !others.is_empty() {
                    continue;
                }
                copy.from
            } else {
                // Only cycles are left. Stores are sorted first, so if the first move writes a register then all do.
                // None then needs the scratch register, which is free to break the cycle.
                let saved = moves[first].to;
                let spare = match scratch {
                    Some(register) if saved.register().is_some() => ValueLoc::Register(register),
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

    fn spare(&mut self, index: u32) -> ValueLoc {
        self.spares = self.spares.max(index + 1);
        ValueLoc::Slot(self.first_spare + index)
    }

    fn single(&mut self, copy: Move, scratch: Option<Reg>) {
        if copy.to.register().is_some() || copy.from.register().is_some() {
            return self.out.push(copy);
        }
        let through = ValueLoc::Register(scratch.unwrap_or(Reg(0)));
        let parked = scratch.is_none().then(|| self.spare(1));
        self.out.extend(parked.map(|to| Move { to, from: through }));
        self.out.extend([Move { to: through, from: copy.from }, Move { to: copy.to, from: through }]);
        self.out.extend(parked.map(|from| Move { to: through, from }));
    }
}
