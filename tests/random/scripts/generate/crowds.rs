//! Actions that gather many waiters at one channel or semaphore, and then serve them. Left to chance, a queue seldom
//! holds more than one.

use super::Writer;
use crate::scripts::model::Wait;
use crate::scripts::script::{Action, FOREVER, StepNumber};

const MOST_RUNNING: usize = 8;

impl Writer<'_> {
    /// The first thread spawns and serves, and the others mostly wait.
    pub(super) fn on_crowds(&mut self) -> Option<Action> {
        let wait = self.popular_wait()?;
        let running = self.model.threads.values().filter(|thread| thread.result.is_none()).count();
        if self.me == 0 && running < MOST_RUNNING && self.rng.below(4) != 0 {
            return Some(self.spawn());
        }
        let serves = self.me == 0 || self.rng.below(6) == 0;
        let timeout = (self.features.timers && self.rng.below(3) == 0).then(|| 1 + self.rng.below(9) as i32);
        Some(match (wait, serves) {
            _ if self.me == 0 && self.model.is_ready_at(0) => Action::Yield,
            (_, true) if self.features.cancel && self.rng.below(4) == 0 => {
                Action::Cancel(self.thread(|_, ended| !ended)?)
            }
            (Wait::Send(channel, _) | Wait::Receive(channel), true) if self.rng.below(16) == 0 => {
                Action::Close(channel)
            }
            (Wait::Semaphore(semaphore), true) => Action::SemSignal(semaphore),
            (Wait::Semaphore(semaphore), false) => Action::SemWait(semaphore, timeout),
            (Wait::Send(channel, _), true) => Action::TryRecv(channel),
            (Wait::Send(channel, _), false) => Action::Send(channel, self.value(), timeout),
            (Wait::Receive(channel), true) => Action::TrySend(channel, self.value()),
            (Wait::Receive(channel), false) if self.features.select && self.rng.below(3) != 0 => {
                let mut channels = vec![channel];
                channels.extend(self.one_of(self.model.channels.keys().copied().collect()));
                Action::Select(channels, timeout.unwrap_or(FOREVER), None)
            }
            (Wait::Receive(channel), false) => Action::Recv(channel, timeout),
            _ => return None,
        })
    }

    /// Mostly what some thread waits for already. A `select` counts as a receive from one of its channels.
    fn popular_wait(&mut self) -> Option<Wait> {
        let model = &self.model;
        let exists = |object: &StepNumber| model.channels.contains_key(object) || model.semaphores.contains_key(object);
        let mut waits = Vec::new();
        for waiter in &model.waiters {
            match &waiter.wait {
                Wait::Select(all) => waits.extend(all.iter().copied().filter(exists).map(Wait::Receive)),
                Wait::Send(own, _) | Wait::Receive(own) | Wait::Semaphore(own) if exists(own) => {
                    waits.push(waiter.wait.clone())
                }
                _ => {}
            }
        }
        if waits.is_empty() {
            let open = model.channels.iter().filter(|(_, channel)| !channel.is_closed);
            waits.extend(open.flat_map(|(&own, _)| [Wait::Send(own, 1), Wait::Receive(own), Wait::Receive(own)]));
            waits.extend(model.semaphores.keys().map(|&own| Wait::Semaphore(own)));
        }
        (!waits.is_empty()).then(|| self.rng.pick(&waits).clone())
    }
}
