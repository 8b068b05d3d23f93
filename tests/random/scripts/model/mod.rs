//! The runtime as `docs/runtime.md` and `docs/real-time.md` describe it. It is told the running thread's next action, and
//! says what is printed.
//!
//! A procedure prints `pN=argument` as it starts, and each step prints `N=results` as its call returns.

mod channels;
mod frames;
mod scheduler;
mod threads;

use std::collections::{BTreeMap, VecDeque};

use self::scheduler::Scheduler;
use super::script::{Action, CANCELLED, Priority, Proc, STACK_OVERFLOW, Start, StepNumber, Storage};

pub const BLOCKS_WHILE_RAISED: &str = "blocking with a raised priority";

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
#[derive(Clone)]
enum Wake {
    Start(i32),
    /// Its call returns, whether or not it has been cancelled since.
    Served(Vec<i32>),
    /// Its call returns with nothing to lose, so it throws if it has been cancelled.
    Empty(Vec<i32>),
    Joined(Proc),
    /// It was pre-empted while it woke the waiters of this channel.
    Closing(StepNumber),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    None,
    Detached,
    Joined,
}

#[derive(Clone)]
pub struct Thread {
    pub frames: Vec<Frame>,
    pub start: Start,
    pub priority: Priority,
    /// What each `raise_priority` that has yet to be undone gave, and the ceiling after it.
    pub raises: Vec<(Priority, Priority)>,
    /// Its spawn has returned.
    pub has_handle: bool,
    pub claim: Claim,
    pub result: Option<i32>,
    pub is_cancelled: bool,
    /// The call that it is in, while it does not run.
    call: (StepNumber, Action),
}

impl Thread {
    fn ceiling(&self) -> Priority {
        self.raises.last().map_or(self.priority, |&(_, ceiling)| ceiling)
    }
}

#[derive(Clone)]
pub struct Waiter {
    pub thread: Proc,
    pub wait: Wait,
    pub due: Option<i32>,
}

#[derive(Clone)]
pub struct Channel {
    pub storage: Storage,
    capacity: usize,
    values: VecDeque<i32>,
    pub is_closed: bool,
}

#[derive(Clone)]
pub struct Semaphore {
    pub storage: Storage,
    permits: i32,
}

#[derive(Clone)]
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
    /// The manual does not say what comes next.
    Open,
}

/// The maps hold what has not been freed.
#[derive(Clone)]
pub struct Model {
    pub state: ThreadState,
    pub output: String,
    pub clock: i32,
    pub threads: BTreeMap<Proc, Thread>,
    pub channels: BTreeMap<StepNumber, Channel>,
    pub semaphores: BTreeMap<StepNumber, Semaphore>,
    pub continuations: BTreeMap<Proc, Continuation>,
    /// By priority, and then in the order in which they came.
    pub waiters: Vec<Waiter>,
    scheduler: Scheduler,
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
            scheduler: Scheduler::default(),
        };
        model.spawn(0, 0, Start::Plain);
        model.switch();
        model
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
        if self.thread(me).priority != 0 && self.needs_heap(action) {
            return self.panic("heap or collector used above priority 0");
        }
        match *action {
            Spawn(thread, argument, start) => {
                self.spawn(thread, argument, start);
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

            Raise(wanted) => {
                let old = self.thread(me).ceiling();
                self.thread(me).raises.push((old, old.max(wanted)));
                self.disturb();
                self.give(&[old as i32]);
            }
            Restore(_) => {
                self.thread(me).raises.pop();
                self.give(&[]);
            }
            Burst(_, ref calls) => {
                self.shielded(|model| calls.iter().for_each(|call| model.perform(step, call)));
                self.thread(me).call = (step, action.clone());
                self.give(&[]);
            }

            Now => self.give(&[self.clock]),
            Sleep(ms) => self.wait(Wait::Sleep, Some(ms)),
            SleepUntil(time) => self.wait(Wait::Sleep, Some(0.max(time - self.clock))),
            Tick(ms) => {
                self.advance_to(self.clock + ms);
                self.give(&[]);
            }

            ChanNew(capacity, storage) => {
                self.channels.insert(step, Channel { storage, capacity, values: VecDeque::new(), is_closed: false });
                self.give(&[]);
            }
            Send(channel, ..) | TrySend(channel, _) if self.channels[&channel].is_closed => self.give(&[0, 0]),
            Send(channel, value, _) | TrySend(channel, value) => match (self.offer(channel, value), action) {
                (false, &Send(.., ms)) => self.wait(Wait::Send(channel, value), ms),
                (taken, _) => self.give(&[taken.into(), 0]),
            },
            Recv(channel, ms) => match self.take(channel) {
                Some((value, ok)) => self.give(&[value, ok, 0]),
                None => self.wait(Wait::Receive(channel), ms),
            },
            TryRecv(channel) => {
                let (value, ok) = self.take(channel).unwrap_or((0, 0));
                self.give(&[value, ok]);
            }
            Select(ref channels, ms, last) => {
                let first = last.map_or(0, |last| channels.len().min(last + 1));
                let mut indices = (first..channels.len()).chain(0..first);
                match indices.find_map(|index| Some((index, self.take(channels[index])?))) {
                    Some((index, (value, ok))) => self.give(&[index as i32, value, ok]),
                    None => self.wait(Wait::Select(channels.clone()), Some(ms)),
                }
            }
            Close(channel) => {
                self.channels.get_mut(&channel).unwrap().is_closed = true;
                self.wake_all(channel);
            }
            ChanFree(object) | SemFree(object) if self.storage(object) == Storage::Data => {
                self.panic("freeing a channel or semaphore that is not in the heap")
            }
            ChanFree(object) | SemFree(object) => {
                self.channels.remove(&object);
                self.semaphores.remove(&object);
                self.give(&[]);
            }

            SemNew(permits, storage) => {
                self.semaphores.insert(step, Semaphore { storage, permits });
                self.give(&[]);
            }
            SemWait(semaphore, ms) if self.semaphores[&semaphore].permits == 0 => {
                self.wait(Wait::Semaphore(semaphore), ms)
            }
            SemWait(semaphore, _) => {
                self.semaphores.get_mut(&semaphore).unwrap().permits -= 1;
                self.give(&[1]);
            }
            SemSignal(semaphore) => {
                match self.waiters.iter().position(|waiter| waiter.wait == Wait::Semaphore(semaphore)) {
                    Some(at) => self.wake(at, Wake::Served(vec![1])),
                    None => self.semaphores.get_mut(&semaphore).unwrap().permits += 1,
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

    pub fn storage(&self, object: StepNumber) -> Storage {
        self.channels.get(&object).map_or_else(|| self.semaphores[&object].storage, |channel| channel.storage)
    }

    /// Whether only priority 0 may do this. A `select` is taken to come to each of its channels.
    pub fn needs_heap(&self, action: &Action) -> bool {
        use Action::*;
        let has_roots = |channel: &StepNumber| self.storage(*channel) == Storage::Gc;
        match action {
            Spawn(..) | Join(..) | Detach(_) | ChanFree(_) | SemFree(_) | Collect => true,
            ContNew(_) | Resume(..) | Suspend(_) | ContFree(_) | Descend(_) | Overflow => true,
            ChanNew(_, storage) | SemNew(_, storage) => *storage != Storage::Data,
            Send(channel, ..) | TrySend(channel, _) | Recv(channel, _) | TryRecv(channel) => has_roots(channel),
            Select(channels, ..) => channels.iter().any(has_roots),
            Burst(_, calls) => calls.iter().any(|call| self.needs_heap(call)),
            _ => false,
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

    /// The running thread's call returns as many of these as it has results, once no more urgent thread is ready.
    fn give(&mut self, values: &[i32]) {
        let me = &self.threads[&self.me()];
        let (ceiling, (step, action)) = (me.ceiling(), me.call.clone());
        if self.is_ready_above(ceiling) {
            return self.give_way(ceiling, Wake::Served(values.to_vec()));
        }
        if let Action::Spawn(thread, ..) = action {
            self.thread(thread).has_handle = true;
        }
        self.print(step, &values[..action.results()]);
    }

    fn panic(&mut self, cause: &str) {
        self.state = ThreadState::Panicked(cause.to_owned());
    }
}
