//! Actions that raise a priority or hold off pre-emption, and those that an urgent thread must not take.

use super::Writer;
use crate::scripts::script::{Action, PRIORITIES, Shield};

impl Writer<'_> {
    pub(super) fn on_priorities(&mut self) -> Option<Action> {
        match self.rng.below(4) {
            0 => Some(Action::Raise(self.rng.below(PRIORITIES))),
            _ => self.restore(),
        }
    }

    pub(super) fn restore(&self) -> Option<Action> {
        self.running().raises.last().map(|&(old, _)| Action::Restore(old))
    }

    pub(super) fn burst(&mut self) -> Option<Action> {
        let shield = match self.rng.below(4) {
            0 if self.features.priorities => *self.rng.pick(&[Shield::Primask, Shield::Basepri]),
            _ if self.features.interrupts => Shield::Handler,
            _ => return None,
        };
        let calls: Vec<Action> = (0..4).filter_map(|_| self.brief_call()).collect();
        (!calls.is_empty()).then_some(Action::Burst(shield, calls))
    }

    /// A call that is safe in a handler.
    fn brief_call(&mut self) -> Option<Action> {
        let channel = self.one_of(self.model.channels.keys().copied().collect());
        let call = match self.rng.below(8) {
            0..3 => Action::TrySend(channel?, self.value()),
            3 => Action::TryRecv(channel?),
            4..7 => Action::SemSignal(self.one_of(self.model.semaphores.keys().copied().collect())?),
            _ if self.features.timers => Action::Tick(1),
            _ => return None,
        };
        (!self.model.needs_heap(&call)).then_some(call)
    }

    /// A use of the heap or the collector. None of these makes the procedure unbounded, which would panic at its spawn.
    pub(super) fn urgent_misuse(&mut self) -> Option<Action> {
        let action = match self.rng.below(40) {
            0 => self.on_threads()?,
            1 if self.features.channels => self.on_channels().filter(|it| !matches!(it, Action::Select(..)))?,
            2 if self.features.semaphores => self.on_semaphores()?,
            3 if self.features.collector => Action::Collect,
            4 if self.features.continuations => Action::ContNew(self.next_procedure),
            _ => return None,
        };
        self.model.needs_heap(&action).then_some(action)
    }
}
