//! Which thread runs next.
//!
//! A timeout takes effect when its thread's priority next switches or is entered; until then the waiter can be served.
//! The thread then comes after those that its own priority woke undisturbed. Its order against any other wake-up since
//! that priority's last switch is left open.

use std::collections::VecDeque;

use super::{BLOCKS_WHILE_RAISED, Caller, Frame, Model, ThreadState, Wake};
use crate::scripts::script::{CANCELLED, PRIORITIES, Priority, Proc};

#[derive(Clone, Default)]
pub struct Scheduler {
    levels: [Level; PRIORITIES],
    /// Each thread that has been pre-empted, with its ceiling. The last is the most urgent.
    preempted: Vec<(Priority, Proc, Wake)>,
    /// Nothing can pre-empt.
    is_shielded: bool,
}

#[derive(Clone, Default)]
struct Level {
    ready: VecDeque<(Proc, Wake)>,
    /// Since its last switch there has been a tick, a burst, a raise or a pre-emption.
    is_disturbed: bool,
    /// And after that a wake-up.
    has_arrivals: bool,
}

impl Model {
    /// Whether a thread of this priority, other than the running one, could run.
    pub fn is_ready_at(&self, priority: Priority) -> bool {
        !self.scheduler.levels[priority].ready.is_empty() || self.first_overdue(priority).is_some()
    }

    pub(super) fn is_ready_above(&self, ceiling: Priority) -> bool {
        !self.scheduler.is_shielded && (ceiling + 1..PRIORITIES).any(|priority| self.is_ready_at(priority))
    }

    pub(super) fn make_ready(&mut self, thread: Proc, wake: Wake) {
        let priority = self.threads[&thread].priority;
        let is_neighbour = matches!(self.state, ThreadState::Running(me) if self.threads[&me].priority == priority);
        let level = &mut self.scheduler.levels[priority];
        level.has_arrivals |= level.is_disturbed || !is_neighbour;
        level.ready.push_back((thread, wake));
    }

    pub(super) fn disturb(&mut self) {
        self.scheduler.levels.iter_mut().for_each(|level| level.is_disturbed = true);
    }

    pub(super) fn advance_to(&mut self, time: i32) {
        self.clock = time;
        self.disturb();
    }

    pub(super) fn shielded(&mut self, calls: impl FnOnce(&mut Self)) {
        self.disturb();
        self.scheduler.is_shielded = true;
        calls(self);
        self.scheduler.is_shielded = false;
    }

    /// The running thread is pre-empted, and goes on with `rest` once nothing above `ceiling` is ready.
    pub(super) fn give_way(&mut self, ceiling: Priority, rest: Wake) {
        self.scheduler.preempted.push((ceiling, self.me(), rest));
        self.disturb();
        self.switch();
    }

    /// The running thread yields, blocks or ends. `last_act` comes after its priority's timeouts.
    pub(super) fn give_up_turn(&mut self, last_act: impl FnOnce(&mut Self)) {
        let me = &self.threads[&self.me()];
        if !me.raises.is_empty() {
            return self.panic(BLOCKS_WHILE_RAISED);
        }
        if self.time_out(me.priority) {
            last_act(self);
        }
        if let ThreadState::Running(_) = self.state {
            self.switch();
        }
    }

    fn first_overdue(&self, priority: Priority) -> Option<usize> {
        let own =
            self.waiters.iter().enumerate().filter(|(_, waiter)| self.threads[&waiter.thread].priority == priority);
        let (due, at) = own.filter_map(|(at, waiter)| Some((waiter.due?, at))).min()?;
        (due <= self.clock).then_some(at)
    }

    /// Wakes a priority's threads that are overdue. Gives false if their order is open.
    fn time_out(&mut self, priority: Priority) -> bool {
        if self.scheduler.levels[priority].has_arrivals && self.first_overdue(priority).is_some() {
            self.state = ThreadState::Open;
            return false;
        }
        while let Some(at) = self.first_overdue(priority) {
            self.end_wait(at);
        }
        let level = &mut self.scheduler.levels[priority];
        (level.is_disturbed, level.has_arrivals) = (false, false);
        true
    }

    /// Time passes by itself only while no thread is ready.
    pub(super) fn switch(&mut self) {
        // No thread runs meanwhile.
        self.state = ThreadState::Finished;
        let lowest = self.scheduler.preempted.last().map_or(0, |&(ceiling, ..)| ceiling + 1);
        if let Some(priority) = (lowest..PRIORITIES).rev().find(|&priority| self.is_ready_at(priority)) {
            if self.time_out(priority) {
                let (thread, wake) = self.scheduler.levels[priority].ready.pop_front().expect("one is ready");
                self.run(thread, wake);
            }
        } else if let Some((_, thread, rest)) = self.scheduler.preempted.pop() {
            self.run(thread, rest);
        } else if let Some(due) = self.waiters.iter().filter_map(|waiter| waiter.due).min() {
            self.advance_to(due);
            self.switch();
        } else {
            self.panic("deadlock");
        }
    }

    fn run(&mut self, thread: Proc, wake: Wake) {
        self.state = ThreadState::Running(thread);
        match wake {
            Wake::Start(argument) => self.enter(Frame { procedure: thread, caller: Caller::Thread }, argument),
            Wake::Empty(_) if std::mem::take(&mut self.thread(thread).is_cancelled) => self.throw(CANCELLED),
            Wake::Served(results) | Wake::Empty(results) => self.give(&results),
            Wake::Joined(ended) => self.reap(ended),
            Wake::Closing(channel) => self.wake_all(channel),
        }
    }
}
