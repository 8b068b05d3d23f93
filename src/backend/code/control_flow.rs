//! The blocks of a finished procedure, and the driver of a forward dataflow analysis over them.
//!
//! A block begins at a label or an entry and runs to the next one, so it has one way in but may branch out anywhere.
//! An analysis interprets a whole block at a time, and passes its state to `ForwardSolver::reach` at each way out.
//! `ir::dataflow::forward` does not serve here, as it has one entry and one state for all of a block's successors.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::decode::Action;
use super::procedure::{Item, Procedure};
use crate::ir::dataflow::Lattice;
use crate::target::{Inst, Label};

/// Blocks are numbered in the order of the code. One that runs off its end goes on to the next.
pub struct ControlFlow<'a> {
    pub procedure: &'a Procedure,
    /// For each block, the index of the item that begins it.
    pub starts: Vec<usize>,
    labelled: FxHashMap<Label, usize>,
}

impl<'a> ControlFlow<'a> {
    pub fn new(procedure: &'a Procedure) -> Self {
        let mut flow = Self { procedure, starts: Vec::new(), labelled: FxHashMap::default() };
        for (index, item) in procedure.items.iter().enumerate() {
            match *item {
                Item::Label(label) => _ = flow.labelled.insert(label, flow.starts.len()),
                Item::PublicEntry | Item::LinkedEntry | Item::ReturnPoint(_) => {}
                Item::AfterCall | Item::Align | Item::Halfword(_) | Item::Inst(_) => continue,
            }
            flow.starts.push(index);
        }
        flow
    }

    /// A block's instructions, each with the index of its item.
    pub fn actions(&self, block: usize) -> impl Iterator<Item = (usize, &'a Inst, Action<'a>)> {
        let end = self.starts.get(block + 1).copied().unwrap_or(self.procedure.items.len());
        self.procedure.actions(self.starts[block]..end)
    }

    /// The blocks that an instruction may branch to.
    pub fn targets(&self, inst: &Inst) -> impl Iterator<Item = usize> {
        inst.targets().iter().map(|label| self.labelled[label])
    }

    pub fn next(&self, block: usize) -> Option<usize> {
        (block + 1 < self.starts.len()).then_some(block + 1)
    }
}

pub struct ForwardSolver<S> {
    /// At the start of each block that has been reached.
    pub states: Vec<Option<S>>,
    pending: SweepQueue,
}

impl<S: Lattice> ForwardSolver<S> {
    /// `on_entry` gives the state at an item that is entered from outside the procedure.
    pub fn new(flow: &ControlFlow, on_entry: impl FnMut(&Item) -> Option<S>) -> Self {
        let items = flow.starts.iter().map(|&start| &flow.procedure.items[start]);
        let states: Vec<Option<S>> = items.map(on_entry).collect();
        Self { pending: SweepQueue::new((0..states.len()).filter(|&block| states[block].is_some())), states }
    }

    pub fn reach(&mut self, block: usize, state: &S) {
        let changed = match &mut self.states[block] {
            Some(known) => known.join(state),
            unreached => unreached.replace(state.clone()).is_none(),
        };
        if changed {
            self.pending.insert(block);
        }
    }

    /// A block that must be interpreted, with its state; `None` at the fixed point.
    pub fn next_block(&mut self) -> Option<(usize, S)> {
        let block = self.pending.pop()?;
        Some((block, self.states[block].clone()?))
    }
}

/// Gives its members in ascending sweeps, so that an inner loop does not settle again for each change to an outer one.
pub struct SweepQueue {
    members: BTreeSet<usize>,
    cursor: usize,
}

impl SweepQueue {
    pub fn new(members: impl Iterator<Item = usize>) -> Self {
        Self { members: members.collect(), cursor: 0 }
    }

    pub fn insert(&mut self, member: usize) {
        self.members.insert(member);
    }

    pub fn pop(&mut self) -> Option<usize> {
        let next = *self.members.range(self.cursor..).next().or(self.members.first())?;
        self.cursor = next + 1;
        self.members.take(&next)
    }
}
