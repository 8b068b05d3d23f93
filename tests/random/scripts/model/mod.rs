//! The runtime as `docs/runtime.md` describes it. It is told the running thread's next action, and says what is printed.
//!
//! A procedure prints `pN=argument` as it starts, and each step prints `N=results` as its call returns.

mod channels;
mod frames;
mod threads;

use std::collections::{BTreeMap, VecDeque};

use super::script::{Action, CANCELLED, Proc, STACK_OVERFLOW, Stack, StepNumber};

/// What a procedure returns to.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Thread,
    Try(StepNumber),
    /// The procedure is the first of the continuation with its number.
    Resume(StepNumber),
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub procedure: Proc,
    pub caller: Caller,
}

#[derive(Clone, PartialEq)]
pub enum Wait {
    Sleep,
    Join(Proc),
    Send(StepNumber, i32),
    Receive(StepNumber),
    Select(Vec<StepNumber>),
    Semaphore(StepNumber),
}

/// What happens when a ready thread gets its turn.
enum Wake {
    Start(i32),
    /// Its call returns, whether or not it has been cancelled since.
    Served(Vec<i32>),
    /// Its call returns with nothing to lose, so it throws if it has been cancelled.
    Empty(Vec<i32>),
    Joined(Proc),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    None,
    Detached,
    Joined,
}

pub struct Thread {
    pub frames: Vec<Frame>,
    pub stack: Stack,
    pub claim: Claim,
    pub result: Option<i32>,
    pub is_cancelled: bool,
    /// The call that it is in, while it does not run.
    call: (StepNumber, Action),
}

pub struct Waiter {
    pub thread: Proc,
    pub wait: Wait,
    pub due: Option<i32>,
}

#[derive(Default)]
pub struct Channel {
    capacity: usize,
    values: VecDeque<i32>,
    is_closed: bool,
}

pub enum Continuation {
    New,
    Suspended(Vec<Frame>, StepNumber),
    Running,
    Done,
}

#[derive(Clone, PartialEq)]
pub enum ThreadState {
    Running(Proc),
    Finished,
    Panicked(String),
}

/// The maps hold what has not been freed.
pub struct Model {
    pub state: ThreadState,
    pub output: String,
    pub clock: i32,
    pub threads: BTreeMap<Proc, Thread>,
    pub channels: BTreeMap<StepNumber, Channel>,
    pub semaphores: BTreeMap<StepNumber, i32>,
    pub continuations: BTreeMap<Proc, Continuation>,
    /// In the order in which they came.
    pub waiters: Vec<Waiter>,
    ready: VecDeque<(Proc, Wake)>,
}

impl Model {
    /// With procedure 0 running.
    pub fn new() -> Self {
        let mut model = Self {
            state: ThreadState::Finished,
            output: String::new(),
            clock: 0,
            threads: BTreeMap::new(),
            channels: BTreeMap::new(),
            semaphores: BTreeMap::new(),
            continuations: BTreeMap::new(),
            waiters: Vec::new(),
            ready: VecDeque::new(),
        };
        model.spawn(0, 0, Stack::Plain);
        model.switch();
        model
    }

    pub fn others_are_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn perform(&mut self, step: StepNumber, action: &Action) {
        use Action::*;
        let me = self.me();
        self.thread(me).call = (step, action.clone());
        let may_block =
            matches!(action, Join(..) | Sleep(_) | SleepUntil(_) | Send(..) | Recv(..) | Select(..) | SemWait(..));
        if may_block && std::mem::take(&mut self.thread(me).is_cancelled) {
            return self.throw(CANCELLED);
        }
        match *action {
            Spawn(thread, argument, stack) => {
                self.spawn(thread, argument, stack);
                self.give(&[]);
            }
            Join(thread, _) | Detach(thread) if self.thread(thread).claim != Claim::None => {
                self.panic("thread claimed twice")
            }
            Join(thread, _) if self.thread(thread).result.is_some() => self.reap(thread),
            Join(thread, ms) => self.wait(Wait::Join(thread), ms),
            Detach(thread) => {
                self.thread(thread).claim = Claim::Detached;
                self.threads.retain(|&own, data| own != thread || data.result.is_none());
                self.give(&[]);
            }
            Cancel(thread) => {
                self.thread(thread).is_cancelled = true;
                if let Some(at) = self.waiters.iter().position(|waiter| waiter.thread == thread) {
                    self.end_wait(at);
                }
                self.give(&[]);
            }
            Yield => self.step_back(),
            Return(value) => self.leave(value),

            Now => self.give(&[self.clock]),
            Sleep(ms) => self.wait(Wait::Sleep, Some(ms)),
            SleepUntil(time) => self.wait(Wait::Sleep, Some(0.max(time - self.clock))),
            Tick(ms) => {
                self.advance_to(self.clock + ms);
                self.step_back();
            }

            ChanNew { capacity, .. } => {
                self.channels.insert(step, Channel { capacity, ..Channel::default() });
                self.give(&[]);
            }
            Send(channel, _) | TrySend(channel, _) if self.channels[&channel].is_closed => self.give(&[0]),
            Send(channel, value) | TrySend(channel, value) => match self.offer(channel, value) {
                false if matches!(action, Send(..)) => self.wait(Wait::Send(channel, value), None),
                taken => self.give(&[taken.into()]),
            },
            Recv(channel, ms) => match self.take(channel) {
                Some((value, ok)) => self.give(&[value, ok, 0]),
                None => self.wait(Wait::Receive(channel), ms),
            },
            TryRecv(channel) => {
                let (value, ok) = self.take(channel).unwrap_or((0, 0));
                self.give(&[value, ok]);
            }
            Select(ref channels, ms) => {
                match (0..).zip(channels).find_map(|(index, &channel)| Some((index, self.take(channel)?))) {
                    Some((index, (value, ok))) => self.give(&[index, value, ok]),
                    None => self.wait(Wait::Select(channels.clone()), Some(ms)),
                }
            }
            Close(channel) => {
                self.channels.get_mut(&channel).unwrap().is_closed = true;
                while let Some((at, _)) = self.first_sender(channel) {
                    self.wake(at, Wake::Empty(vec![0]));
                }
                while let Some((at, results)) = self.first_receiver(channel, 0, 0) {
                    self.wake(at, Wake::Empty(results));
                }
                self.give(&[]);
            }
            ChanFree(object) | SemFree(object) => {
                self.channels.remove(&object);
                self.semaphores.remove(&object);
                self.give(&[]);
            }

            SemNew(permits) => {
                self.semaphores.insert(step, permits);
                self.give(&[]);
            }
            SemWait(semaphore, ms) if self.semaphores[&semaphore] == 0 => self.wait(Wait::Semaphore(semaphore), ms),
            SemWait(semaphore, _) => {
                *self.semaphores.get_mut(&semaphore).unwrap() -= 1;
                self.give(&[1]);
            }
            SemSignal(semaphore) => {
                match self.waiters.iter().position(|waiter| waiter.wait == Wait::Semaphore(semaphore)) {
                    Some(at) => self.wake(at, Wake::Served(vec![1])),
                    None => *self.semaphores.get_mut(&semaphore).unwrap() += 1,
                }
                self.give(&[]);
            }

            Try(procedure, argument) => self.enter(Frame { procedure, caller: Caller::Try(step) }, argument),
            Throw(value) => self.throw(value),
            ContNew(continuation) => {
                self.continuations.insert(continuation, Continuation::New);
                self.give(&[]);
            }
            Resume(continuation, value) => self.resume(step, continuation, value),
            Suspend(value) => self.suspend(step, value),
            ContFree(continuation) => match self.continuations.remove(&continuation) {
                Some(Continuation::Running) => self.panic("freeing a running continuation"),
                _ => self.give(&[]),
            },

            Descend(depth) => self.give(&[depth]),
            Overflow => self.throw(STACK_OVERFLOW),
            Collect => self.give(&[]),
        }
    }

    fn me(&self) -> Proc {
        let ThreadState::Running(thread) = self.state else { panic!("no thread runs") };
        thread
    }

    fn thread(&mut self, thread: Proc) -> &mut Thread {
        self.threads.get_mut(&thread).expect("the thread has not been freed")
    }

    fn print(&mut self, name: impl std::fmt::Display, values: &[i32]) {
        let values: Vec<String> = values.iter().map(i32::to_string).collect();
        self.output += &format!("{name}={} ", values.join(","));
    }

    /// The running thread's call returns as many of these as it has results.
    fn give(&mut self, values: &[i32]) {
        let (step, action) = self.threads[&self.me()].call.clone();
        self.print(step, &values[..action.results()]);
    }

    fn panic(&mut self, cause: &str) {
        self.state = ThreadState::Panicked(cause.to_owned());
    }
}
