//! Who sends and who receives on a channel.

use super::{Channel, Model, Wait, Wake};
use crate::scripts::script::StepNumber;

impl Model {
    /// Its place among the waiters, and its value.
    fn first_sender(&self, channel: StepNumber) -> Option<(usize, i32)> {
        self.waiters.iter().enumerate().find_map(|(at, waiter)| match waiter.wait {
            Wait::Send(own, value) if own == channel => Some((at, value)),
            _ => None,
        })
    }

    /// Its place among the waiters, and the results of its call if it receives `(value, ok)`.
    fn first_receiver(&self, channel: StepNumber, value: i32, ok: i32) -> Option<(usize, Vec<i32>)> {
        self.waiters.iter().enumerate().find_map(|(at, waiter)| match &waiter.wait {
            &Wait::Receive(own) if own == channel => Some((at, vec![value, ok, 0])),
            Wait::Select(all) => Some((at, vec![all.iter().position(|&own| own == channel)? as i32, value, ok])),
            _ => None,
        })
    }

    pub(super) fn offer(&mut self, channel: StepNumber, value: i32) -> bool {
        if let Some((at, results)) = self.first_receiver(channel, value, 1) {
            self.wake(at, Wake::Served(results));
            return true;
        }
        let Channel { capacity, values, .. } = self.channels.get_mut(&channel).unwrap();
        let has_room = values.len() < *capacity;
        if has_room {
            values.push_back(value);
        }
        has_room
    }

    /// Wakes the waiters in turn, each while it holds a ceiling at that one's priority. So more urgent ones run meanwhile.
    pub(super) fn wake_all(&mut self, channel: StepNumber) {
        let sender = |model: &Self| Some((model.first_sender(channel)?.0, vec![0, 0]));
        while let Some((at, results)) = sender(self).or_else(|| self.first_receiver(channel, 0, 0)) {
            let ceiling = self.threads[&self.waiters[at].thread].priority.max(self.threads[&self.me()].ceiling());
            self.wake(at, Wake::Empty(results));
            if self.is_ready_above(ceiling) {
                return self.give_way(ceiling, Wake::Closing(channel));
            }
        }
        self.give(&[]);
    }

    /// Gives `(value, ok)`, unless a receiver would have to wait.
    pub(super) fn take(&mut self, channel: StepNumber) -> Option<(i32, i32)> {
        if let Some((at, value)) = self.first_sender(channel) {
            self.channels.get_mut(&channel).unwrap().values.push_back(value);
            self.wake(at, Wake::Served(vec![1, 0]));
        }
        let Channel { values, is_closed, .. } = self.channels.get_mut(&channel).unwrap();
        values.pop_front().map(|value| (value, 1)).or(is_closed.then_some((0, 0)))
    }
}
