//! Exceptions and continuations.

use super::{Caller, Continuation, Frame, Model};
use crate::scripts::script::{CANCELLED, Proc, STACK_OVERFLOW, StepNumber};

impl Model {
    fn frames(&mut self) -> &mut Vec<Frame> {
        &mut self.thread(self.me()).frames
    }

    pub(super) fn enter(&mut self, frame: Frame, argument: i32) {
        self.frames().push(frame);
        self.print(format!("p{}", frame.procedure), &[argument]);
    }

    fn pop(&mut self) -> Caller {
        let Frame { procedure, caller } = self.frames().pop().expect("a running thread has a frame");
        if let Caller::Resume(_) = caller {
            self.continuations.insert(procedure, Continuation::Done);
        }
        caller
    }

    pub(super) fn leave(&mut self, value: i32) {
        match self.pop() {
            Caller::Thread => self.end_thread(value),
            Caller::Try(step) => self.print(step, &[value, 0]),
            Caller::Resume(step) => self.print(step, &[value, 1]),
        }
    }

    pub(super) fn throw(&mut self, value: i32) {
        match (self.pop(), value) {
            (Caller::Try(step), _) => self.print(step, &[value, 1]),
            (Caller::Resume(_), _) => self.throw(value),
            (Caller::Thread, CANCELLED) => self.end_thread(value),
            (Caller::Thread, STACK_OVERFLOW) => self.panic("stack overflow"),
            (Caller::Thread, _) => self.panic(&format!("uncaught throw {value}")),
        }
    }

    pub(super) fn resume(&mut self, step: StepNumber, continuation: Proc, value: i32) {
        let caller = Caller::Resume(step);
        match self.continuations.insert(continuation, Continuation::Running).expect("it has not been freed") {
            Continuation::New => self.enter(Frame { procedure: continuation, caller }, value),
            Continuation::Suspended(mut frames, suspension) => {
                frames[0].caller = caller;
                self.frames().extend(frames);
                self.print(suspension, &[value]);
            }
            Continuation::Running => self.panic("resuming a continuation that is running"),
            Continuation::Done => self.panic("resuming a continuation that is done"),
        }
    }

    pub(super) fn suspend(&mut self, step: StepNumber, value: i32) {
        let resumption = |(at, frame): (usize, &Frame)| match frame.caller {
            Caller::Resume(resumed) => Some((at, resumed)),
            Caller::Thread | Caller::Try(_) => None,
        };
        let Some((first, resumed)) = self.frames().iter().enumerate().rev().find_map(resumption) else {
            return self.panic("suspend outside a continuation");
        };
        let frames = self.frames().split_off(first);
        self.continuations.insert(frames[0].procedure, Continuation::Suspended(frames, step));
        self.print(resumed, &[value, 0]);
    }
}
