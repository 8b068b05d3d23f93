//! Chooses the registers at the start of a block.

use smallvec::SmallVec;

use super::assign::Assigner;
use super::next_use::distance;
use super::pieces::fork_before;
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
    /// Where edges join, the planned values keep the registers that they have on the hottest edge, if they can.
    pub(super) fn entry_state(&mut self, block: Block) -> RegisterFile {
        let (function, cfg, start) = (self.function, self.cfg, &self.uses.at_start[block]);
        if let Some(fork) = fork_before(function, cfg, block) {
            let mut state = self.walked[fork].end.clone();
            let dead = self.walked[fork].end.held().filter(|&(_, value)| distance(start, value).is_none());
            dead.for_each(|(register, _)| state.release(register));
            return state;
        }
        let params = &function.blocks[block].params;
        let is_param = |value: Reg| params.binary_search(&value).is_ok();
        let earlier = cfg.predecessors(block).iter().filter(|&&from| cfg.position(from) < cfg.position(block));
        let incoming = |&from: &Block| {
            let args = &function.blocks[from].edges[0].args;
            Incoming { frequency: function.frequency[from], state: &self.walked[from].end, args }
        };
        let mut incoming: SmallVec<[Incoming; 2]> = earlier.map(incoming).collect();
        incoming.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let is_header = incoming.len() < cfg.predecessors(block).len();
        let sent = |edge: &Incoming, value: Reg| params.binary_search(&value).map_or(value, |index| edge.args[index]);
        let former = |value: Reg| incoming.iter().map(move |edge| edge.state.find(sent(edge, value)));

        let is_planned = |value: Reg| match &function.blocks[block].planned_entry {
            Some(scheduled) => scheduled.contains(&value),
            None if !self.residency.is_planned => function.constant(value).is_none(),
            None => self.residency.blocks[block].at_start.binary_search(&value).is_ok(),
        };
        // One reload later is better than one on every edge, and what every edge has in one register stays for nothing.
        let is_wanted = |&&(value, _): &&(Reg, u32)| match is_planned(value) {
            true => is_header || is_param(value) || former(value).any(|register| register.is_some()),
            false => !is_header && former(value).reduce(|a, b| if a == b { a } else { None }).flatten().is_some(),
        };
        let mut wanted: Vec<(Reg, u32)> = start.iter().filter(is_wanted).copied().collect();
        wanted.sort_by_key(|&(value, distance)| (!is_planned(value), function.constant(value).is_some(), distance));
        wanted.truncate(REGISTER_COUNT);

        let mut state = RegisterFile::default();
        let mut unplaced = Vec::new();
        wanted.sort_by_key(|&(value, _)| (!is_planned(value), is_param(value)));
        for (value, _) in wanted {
            let avoided = if is_header { self.avoided(value) } else { 0 };
            // A loop's invariant can be stored before the loop.
            let stored = if is_header {
                !is_param(value)
            } else {
                incoming.iter().all(|edge| edge.state.is_stored(sent(edge, value)))
            };
            match former(value).flatten().find(|register| state.free() & !avoided & register.bit() != 0) {
                Some(register) => state.put(register, value, stored),
                None if is_planned(value) => unplaced.push((value, stored)),
                None => {}
            }
        }
        drop(incoming);
        for (value, stored) in unplaced {
            let register = self.choose_among(state.free(), value);
            state.put(register, value, stored);
        }
        state
    }
}
