//! The beginning and end of threads, and of their waits.

use super::{Claim, Model, Thread, ThreadState, Wait, Waiter, Wake};
use crate::scripts::script::{Action, FOREVER, Proc, Start};

impl Model {
    pub(super) fn spawn(&mut self, thread: Proc, argument: i32, start: Start) {
        let data = Thread {
            frames: Vec::new(),
            start,
            priority: if let Start::At(priority) = start { priority } else { 0 },
            raises: Vec::new(),
            has_handle: false,
            claim: Claim::None,
            result: None,
            is_cancelled: false,
            call: (0, Action::Yield),
        };
        self.threads.insert(thread, data);
        self.make_ready(thread, Wake::Start(argument));
    }

    pub(super) fn step_back(&mut self) {
        self.give_up_turn(|model| model.make_ready(model.me(), Wake::Served(Vec::new())));
    }

    pub(super) fn wait(&mut self, wait: Wait, ms: Option<i32>) {
        if ms == Some(0) {
            return self.give(&timed_out(&wait));
        }
        self.give_up_turn(|model| {
            if let Wait::Join(thread) = wait {
                model.thread(thread).claim = Claim::Joined;
            }
            let (me, due) = (model.me(), ms.filter(|&ms| ms != FOREVER).map(|ms| model.clock + ms));
            let is_ahead = |other: &Waiter| model.threads[&other.thread].priority >= model.threads[&me].priority;
            model.waiters.insert(model.waiters.partition_point(is_ahead), Waiter { thread: me, wait, due });
        });
    }

    pub(super) fn wake(&mut self, waiter: usize, wake: Wake) {
        let thread = self.waiters.remove(waiter).thread;
        self.make_ready(thread, wake);
    }

    /// By a timeout or a cancellation.
    pub(super) fn end_wait(&mut self, waiter: usize) {
        if let Wait::Join(thread) = self.waiters[waiter].wait {
            self.thread(thread).claim = Claim::None;
        }
        self.wake(waiter, Wake::Empty(timed_out(&self.waiters[waiter].wait)));
    }

    pub(super) fn end_thread(&mut self, result: i32) {
        self.give_up_turn(|model| {
            let me = model.me();
            model.thread(me).result = Some(result);
            if let Some(at) = model.waiters.iter().position(|waiter| waiter.wait == Wait::Join(me)) {
                model.wake(at, Wake::Joined(me));
            }
            if me == 0 || model.thread(me).claim == Claim::Detached {
                model.threads.remove(&me);
            }
            if me == 0 {
                model.state = ThreadState::Finished;
            }
        });
    }

    pub(super) fn reap(&mut self, thread: Proc) {
        let result = self.threads.remove(&thread).and_then(|ended| ended.result).expect("the thread has ended");
        self.give(&[result, 1]);
    }
}

fn timed_out(wait: &Wait) -> Vec<i32> {
    match wait {
        Wait::Select(_) => vec![-1, 0, 0],
        Wait::Send(..) => vec![0, 1],
        _ => vec![0, 0, 1],
    }
}
