//! Chooses what is in the registers at the start of a block that several edges reach.

use smallvec::SmallVec;

use super::assign::Assigner;
use super::next_use::{BEYOND_LOOP, distance};
use super::state::RegisterFile;
use crate::ir::Block;
use crate::target::Reg;
use crate::target::abi::REGISTER_COUNT;

/// An edge that has been allocated already.
struct Incoming<'a> {
    frequency: f32,
    state: &'a RegisterFile,
    args: &'a [Reg],
}

impl Assigner<'_> {
    pub(super) fn entry_state(&mut self, block: Block) -> RegisterFile {
        let (function, start) = (self.function, &self.uses.at_start[block]);
        let params = &function.blocks[block].params;
        let is_param = |value: Reg| params.binary_search(&value).is_ok();
        let mut incoming: SmallVec<[Incoming; 2]> = SmallVec::new();
        for &from in self.cfg.predecessors(block) {
            if let Some(state) = &self.ends[from] {
                let args = &function.blocks[from].edges[0].args;
                incoming.push(Incoming { frequency: function.frequency[from], state, args });
            }
        }
        if let ([only], true) = (&incoming[..], self.cfg.predecessors(block).len() == 1 && params.is_empty()) {
            let mut state = only.state.clone();
            let dead = only.state.held().filter(|&(_, value)| distance(start, value).is_none());
            dead.for_each(|(register, _)| state.release(register));
            return state;
        }
        incoming.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let sent = |edge: &Incoming, value: Reg| params.binary_search(&value).map_or(value, |index| edge.args[index]);
        let total: f32 = incoming.iter().map(|edge| edge.frequency).sum();
        let share_in_registers = |value: Reg| {
            let is_cheap = |edge: &&Incoming| {
                let source = sent(edge, value);
                edge.state.find(source).is_some() || source != value && function.constant(source).is_some()
            };
            incoming.iter().filter(is_cheap).map(|edge| edge.frequency).sum::<f32>() / total
        };

        let is_header = self.loops.headed_by(block).is_some();
        let planned = function.blocks[block].planned_entry.as_ref().or(self.learned[block].as_ref());
        let is_wanted = |&&(value, distance): &&(Reg, u32)| match planned {
            Some(planned) => planned.contains(&value),
            None if is_header && distance < BEYOND_LOOP => true,
            None if function.constant(value).is_some() => share_in_registers(value) > 0.9,
            // A parameter in a slot costs a store on each edge, and in a register at most a load.
            None => is_param(value) || share_in_registers(value) >= 0.5,
        };
        let mut wanted: Vec<(Reg, u32)> = start.iter().filter(is_wanted).copied().collect();
        // Constants yield to values, and leave the loop's own work some room.
        let is_constant = |value: Reg| function.constant(value).is_some();
        wanted.sort_by_key(|&(value, distance)| (distance >= BEYOND_LOOP, is_constant(value), distance, value));
        wanted.truncate(REGISTER_COUNT);

        let mut state = RegisterFile::default();
        // A loop's invariants are stored before it; `slots` drops the stores that turn out to be needless.
        let arrives_stored = |value: Reg| is_header || incoming.iter().all(|edge| edge.state.is_stored(value));
        let mut unplaced = Vec::new();
        wanted.sort_by_key(|&(value, _)| is_param(value));
        for (value, _) in wanted {
            let avoided = if is_header { self.hints.avoided[value.index()] } else { 0 };
            let stored = !is_param(value) && arrives_stored(value);
            let mut former = incoming.iter().filter_map(|edge| edge.state.find(sent(edge, value)));
            match former.find(|register| state.free() & !avoided & register.bit() != 0) {
                Some(register) => state.put(register, value, stored),
                None => unplaced.push((value, stored)),
            }
        }
        drop(incoming);
        for (value, stored) in unplaced {
            let register = self.choose_among(state.free(), value);
            state.put(register, value, stored);
        }
        state
    }

    /// Picks better starting registers for each loop that had to evict: the values that its hottest back edge had in
    /// registers, less those that were evicted before any use. Gives whether another walk would differ.
    pub(super) fn learn_from_loops(&mut self) -> bool {
        let mut changed = false;
        for data in self.loops.all.values() {
            let (header, function) = (data.header, self.function);
            if function.blocks[header].planned_entry.is_some() || !data.blocks.iter().any(|&block| self.evicts[block]) {
                continue;
            }
            let latches = self.cfg.predecessors(header).iter().filter(|&&from| self.cfg.dominates(header, from));
            let hottest = latches.max_by(|&&a, &&b| function.frequency[a].total_cmp(&function.frequency[b]));
            let Some(&latch) = hottest else { continue };
            let Some(end) = &self.ends[latch] else { continue };
            let (params, args) = (&function.blocks[header].params, &function.blocks[latch].edges[0].args);
            let arrives = |value: Reg| match params.binary_search(&value) {
                Ok(index) => end.find(args[index]).is_some() || function.constant(args[index]).is_some(),
                Err(_) => end.find(value).is_some(),
            };
            let live = self.uses.at_start[header].iter().map(|&(value, _)| value);
            let kept: Vec<_> = live.filter(|&value| arrives(value) && !self.wasted[header].contains(&value)).collect();
            let had = &self.starts[header];
            changed |= kept.len() != had.held().count() || kept.iter().any(|&value| had.find(value).is_none());
            self.learned[header] = Some(kept);
        }
        changed
    }
}
