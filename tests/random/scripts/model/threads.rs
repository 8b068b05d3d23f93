//! The run queue, waiting and time.

use super::{Caller, Claim, Frame, Model, Thread, ThreadState, Wait, Waiter, Wake};
use crate::scripts::script::{Action, CANCELLED, FOREVER, Proc, Stack};

impl Model {
    pub(super) fn spawn(&mut self, thread: Proc, argument: i32, stack: Stack) {
        let call = (0, Action::Yield);
        let data = Thread { frames: Vec::new(), stack, claim: Claim::None, result: None, is_cancelled: false, call };
        self.threads.insert(thread, data);
        self.ready.push_back((thread, Wake::Start(argument)));
    }

    pub(super) fn step_back(&mut self) {
        self.ready.push_back((self.me(), Wake::Served(Vec::new())));
        self.switch();
    }

    /// Time passes only while no thread is ready.
    pub(super) fn switch(&mut self) {
        if let (true, Some(due)) = (self.ready.is_empty(), self.waiters.iter().filter_map(|waiter| waiter.due).min()) {
            self.advance_to(due);
        }
        let Some((thread, wake)) = self.ready.pop_front() else { return self.panic("deadlock") };
        self.state = ThreadState::Running(thread);
        match wake {
            Wake::Start(argument) => self.enter(Frame { procedure: thread, caller: Caller::Thread }, argument),
            Wake::Empty(_) if std::mem::take(&mut self.thread(thread).is_cancelled) => self.throw(CANCELLED),
            Wake::Served(results) | Wake::Empty(results) => self.give(&results),
            Wake::Joined(ended) => self.reap(ended),
        }
    }

    pub(super) fn advance_to(&mut self, time: i32) {
        self.clock = time;
        loop {
            let timed = self.waiters.iter().enumerate().filter_map(|(at, waiter)| Some((waiter.due?, at)));
            let Some((_, at)) = timed.filter(|&(due, _)| due <= time).min() else { break };
            self.end_wait(at);
        }
    }

    pub(super) fn wait(&mut self, wait: Wait, ms: Option<i32>) {
        if ms == Some(0) {
            return self.give(&timed_out(&wait));
        }
        if let Wait::Join(thread) = wait {
            self.thread(thread).claim = Claim::Joined;
        }
        let due = ms.filter(|&ms| ms != FOREVER).map(|ms| self.clock + ms);
        self.waiters.push(Waiter { thread: self.me(), wait, due });
        self.switch();
    }

    pub(super) fn wake(&mut self, waiter: usize, wake: Wake) {
        let thread = self.waiters.remove(waiter).thread;
        self.ready.push_back((thread, wake));
    }

    /// By a timeout or a cancellation.
    pub(super) fn end_wait(&mut self, waiter: usize) {
        if let Wait::Join(thread) = self.waiters[waiter].wait {
            self.thread(thread).claim = Claim::None;
        }
        self.wake(waiter, Wake::Empty(timed_out(&self.waiters[waiter].wait)));
    }

    pub(super) fn end_thread(&mut self, result: i32) {
        let me = self.me();
        self.thread(me).result = Some(result);
        if let Some(at) = self.waiters.iter().position(|waiter| waiter.wait == Wait::Join(me)) {
            self.wake(at, Wake::Joined(me));
        }
        if me == 0 || self.thread(me).claim == Claim::Detached {
            self.threads.remove(&me);
        }
        if me == 0 { self.state = ThreadState::Finished } else { self.switch() }
    }

    pub(super) fn reap(&mut self, thread: Proc) {
        let result = self.threads.remove(&thread).and_then(|ended| ended.result).expect("the thread has ended");
        self.give(&[result, 1]);
    }
}

fn timed_out(wait: &Wait) -> Vec<i32> {
    match wait {
        Wait::Select(_) => vec![-1, 0, 0],
        _ => vec![0, 0, 1],
    }
}
