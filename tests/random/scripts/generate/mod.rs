//! Writes a script while the model runs it, so that each action suits the state in which it is reached.
//!
//! No script uses what has been freed. Some end in one of the panics that the manual promises; in the others, the first
//! thread ends all threads and frees all objects.

mod crowds;
mod priorities;

use super::model::{BLOCKS_WHILE_RAISED, Caller, Claim, Continuation, Model, Thread, ThreadState, Wait};
use super::script::{Action, FOREVER, PRIORITIES, Priority, Proc, Script, Start, StepNumber, Storage};
use crate::rng::Rng;

const MOST_THREADS: usize = 6;
const MOST_OBJECTS: usize = 3;
const DEEPEST_NESTING: usize = 4;
/// A script that has not ended by then is given up.
const MOST_STEPS: usize = 200;

/// The groups of calls that an image's scripts may use. The runtime is built for just those that they name.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub timers: bool,
    pub cancel: bool,
    pub channels: bool,
    pub select: bool,
    pub semaphores: bool,
    pub exceptions: bool,
    pub continuations: bool,
    pub collector: bool,
    pub fixed_stacks: bool,
    pub recursion: bool,
    pub priorities: bool,
    pub interrupts: bool,
    pub data_items: bool,
    /// Whether a deadlock is a panic, and not a hang.
    pub deadlocks: bool,
}

impl Features {
    /// Most features make the runtime track its threads, so some images have to have few.
    pub fn choose(rng: &mut Rng, deadlocks: bool) -> Self {
        let percent = *rng.pick(&[15, 40, 75]);
        let priorities = rng.below(2) == 0;
        let mut has = || rng.below(100) < percent;
        let (select, interrupts) = (has(), has());
        Self {
            timers: has(),
            cancel: has(),
            channels: has() || has() || select,
            select,
            semaphores: has() || has(),
            exceptions: has(),
            continuations: has(),
            collector: has(),
            fixed_stacks: has(),
            recursion: has(),
            priorities,
            interrupts,
            data_items: has(),
            deadlocks: deadlocks && !interrupts,
        }
    }
}

pub fn script(seed: u64, features: Features) -> Script {
    let mut rng = Rng::new(seed);
    let panics = rng.below(3) == 0;
    let crowding = *rng.pick(&[0, 20, 60]);
    loop {
        let length = 10 + rng.below(if features.priorities { 90 } else { 50 });
        let priorities = [0; 3].map(|_| rng.below(PRIORITIES));
        let mut writer =
            Writer { rng: &mut rng, features, priorities, model: Model::new(), next_procedure: 1, me: 0, panics };
        let mut procedures = Vec::new();
        for step in 0..MOST_STEPS {
            let ThreadState::Running(thread) = writer.model.state else { break };
            writer.me = thread;
            let procedure = writer.model.threads[&thread].frames.last().unwrap().procedure;
            let action = if step < length { writer.action(2 * step > length, crowding) } else { writer.tidy_up() };
            writer.model.perform(step, &action);
            if let Action::Spawn(..) | Action::Try(..) | Action::ContNew(_) = action {
                writer.next_procedure += 1;
            }
            procedures.resize(writer.next_procedure, Vec::new());
            procedures[procedure].push((step, action));
        }
        let Model { state, output, .. } = writer.model;
        let ending = match state {
            ThreadState::Finished if !panics => "leaked 0".to_owned(),
            // Deadlocks come about by themselves, and would crowd out the other panics.
            ThreadState::Panicked(cause)
                if panics && (cause != "deadlock" || features.deadlocks && rng.below(10) == 0) =>
            {
                format!("panic: {cause}")
            }
            _ => continue,
        };
        return Script { seed, procedures, output: output + &ending, panics };
    }
}

struct Writer<'a> {
    rng: &'a mut Rng,
    features: Features,
    /// Those that it spawns at. They are few, so that threads share them.
    priorities: [Priority; 3],
    model: Model,
    next_procedure: Proc,
    /// The running thread.
    me: Proc,
    panics: bool,
}

impl Writer<'_> {
    /// `crowding` is the weight of the actions that lengthen wait queues.
    fn action(&mut self, is_late: bool, crowding: usize) -> Action {
        if self.panics
            && is_late
            && let Some(action) = self.misuse()
        {
            return action;
        }
        loop {
            let action = match self.rng.below(18 + crowding) {
                0..4 => self.on_threads(),
                4 if self.features.timers => self.on_time(),
                5..8 if self.features.channels => self.on_channels(),
                8 if self.features.semaphores => self.on_semaphores(),
                9 if self.features.exceptions => self.on_exceptions(),
                10..14 if self.features.continuations => self.on_continuations(),
                14 => self.on_stacks(),
                15 | 16 if self.features.priorities => self.on_priorities(),
                17 => self.burst(),
                18.. => self.on_crowds(),
                _ => None,
            };
            if let Some(action) = action.filter(|action| self.is_allowed(action)) {
                return action;
            }
        }
    }

    fn is_allowed(&self, action: &Action) -> bool {
        (self.running().priority == 0 || !self.model.needs_heap(action))
            && match self.outcome(action) {
                ThreadState::Open => false,
                ThreadState::Panicked(cause) => cause == "deadlock" && self.panics,
                _ => true,
            }
    }

    fn outcome(&self, action: &Action) -> ThreadState {
        let mut trial = self.model.clone();
        trial.perform(MOST_STEPS, action);
        trial.state
    }

    fn running(&self) -> &Thread {
        &self.model.threads[&self.me]
    }

    /// Not a multiple of 4, so that the collector leaves it alone.
    fn value(&mut self) -> i32 {
        2 * self.rng.below(50) as i32 + 1
    }

    fn milliseconds(&mut self) -> i32 {
        *self.rng.pick(&[0, 1, 1, 2, 2, 3, 9, FOREVER])
    }

    fn timeout(&mut self) -> Option<i32> {
        (self.features.timers && self.rng.below(2) == 0).then(|| self.milliseconds())
    }

    fn one_of(&mut self, choices: Vec<usize>) -> Option<usize> {
        (!choices.is_empty()).then(|| *self.rng.pick(&choices))
    }

    fn thread(&mut self, suits: impl Fn(Claim, bool) -> bool) -> Option<Proc> {
        let all =
            self.model.threads.iter().filter(|(_, data)| data.has_handle && suits(data.claim, data.result.is_some()));
        self.one_of(all.map(|(&own, _)| own).collect())
    }

    fn continuation(&mut self, suits: impl Fn(&Continuation) -> bool) -> Option<Proc> {
        self.one_of(self.model.continuations.iter().filter(|(_, data)| suits(data)).map(|(&own, _)| own).collect())
    }

    fn callers(&self) -> impl DoubleEndedIterator<Item = Caller> {
        self.running().frames.iter().map(|frame| frame.caller)
    }

    fn is_in_try(&self) -> bool {
        self.callers().any(|caller| matches!(caller, Caller::Try(_)))
    }

    fn is_in_continuation(&self) -> bool {
        self.callers().any(|caller| matches!(caller, Caller::Resume(_)))
    }

    fn claim(&mut self, thread: Proc) -> Action {
        if self.rng.below(4) == 0 { Action::Detach(thread) } else { Action::Join(thread, self.timeout()) }
    }

    fn spawn(&mut self) -> Action {
        let start = match self.rng.below(3) {
            _ if self.features.priorities && self.rng.below(3) != 0 => Start::At(*self.rng.pick(&self.priorities)),
            0 if self.features.fixed_stacks => Start::Fixed,
            1 if self.features.collector => Start::Gc,
            _ => Start::Plain,
        };
        Action::Spawn(self.next_procedure, self.value(), start)
    }

    fn on_threads(&mut self) -> Option<Action> {
        Some(match self.rng.below(10) {
            0..3 if self.model.threads.len() < MOST_THREADS => self.spawn(),
            3 | 4 => {
                let thread = self.thread(|claim, _| claim == Claim::None)?;
                if thread == self.me && self.rng.below(8) != 0 {
                    return None;
                }
                self.claim(thread)
            }
            5 if self.features.cancel => Action::Cancel(self.thread(|_, _| true)?),
            // Only priority 0 can replace an urgent thread, so those last longer.
            6 | 7 if self.running().priority != 0 && self.rng.below(3) != 0 => return None,
            6 | 7 if self.me != 0 || self.callers().count() > 1 => Action::Return(self.value()),
            8 | 9 => Action::Yield,
            _ => return None,
        })
    }

    fn storage(&mut self, may_hold_roots: bool) -> Storage {
        match self.rng.below(3) {
            0 if self.features.data_items => Storage::Data,
            1 if may_hold_roots => Storage::Gc,
            _ => Storage::Heap,
        }
    }

    fn on_time(&mut self) -> Option<Action> {
        Some(match self.rng.below(5) {
            0 => Action::Now,
            1 => Action::SleepUntil(self.model.clock + self.rng.below(5) as i32 - 1),
            2 => Action::Sleep(self.milliseconds()),
            _ => Action::Tick(1 + self.rng.below(3) as i32),
        })
    }

    fn on_channels(&mut self) -> Option<Action> {
        let all: Vec<usize> = self.model.channels.keys().copied().collect();
        let open = self.model.channels.values().filter(|channel| !channel.is_closed).count();
        if all.is_empty() || open < MOST_OBJECTS && self.rng.below(1 + 4 * open * open) == 0 {
            return Some(Action::ChanNew(self.rng.below(4).saturating_sub(1), self.storage(self.features.collector)));
        }
        let channel = *self.rng.pick(&all);
        Some(match self.rng.below(18) {
            0..4 => Action::Send(channel, self.value(), self.timeout()),
            4..6 => Action::TrySend(channel, self.value()),
            6..10 => Action::Recv(channel, self.timeout()),
            10..12 => Action::TryRecv(channel),
            12..16 if self.features.select => {
                let channels = (0..self.rng.below(5)).map(|_| *self.rng.pick(&all)).collect();
                let last = (self.rng.below(2) == 0).then(|| self.rng.below(4));
                Action::Select(channels, self.milliseconds(), last)
            }
            // A close matters most where it has waiters to wake.
            16 if self.model.waiters.len() > self.rng.below(3) => Action::Close(channel),
            17 => Action::ChanFree(channel),
            _ => return None,
        })
    }

    fn on_semaphores(&mut self) -> Option<Action> {
        let Some(semaphore) = self.one_of(self.model.semaphores.keys().copied().collect()) else {
            return Some(Action::SemNew(self.rng.below(2) as i32, self.storage(false)));
        };
        Some(match self.rng.below(8) {
            0..4 => Action::SemWait(semaphore, self.timeout()),
            4..7 => Action::SemSignal(semaphore),
            _ => Action::SemFree(semaphore),
        })
    }

    fn on_exceptions(&mut self) -> Option<Action> {
        Some(match self.rng.below(4) {
            0 if self.is_in_try() => Action::Throw(self.value()),
            1 if self.is_in_try() && self.features.recursion => Action::Overflow,
            _ if self.callers().count() < DEEPEST_NESTING => Action::Try(self.next_procedure, self.value()),
            _ => return None,
        })
    }

    fn on_continuations(&mut self) -> Option<Action> {
        Some(match self.rng.below(8) {
            0 | 1 if self.model.continuations.len() < MOST_OBJECTS => Action::ContNew(self.next_procedure),
            2 => Action::ContFree(self.continuation(|data| !matches!(data, Continuation::Running))?),
            3..6 if self.is_in_continuation() => Action::Suspend(self.value()),
            _ => {
                let waits = |data: &Continuation| matches!(data, Continuation::New | Continuation::Suspended(..));
                Action::Resume(self.continuation(waits)?, self.value())
            }
        })
    }

    fn on_stacks(&mut self) -> Option<Action> {
        let may_grow = self.running().start != Start::Fixed || self.is_in_continuation();
        match self.rng.below(2) {
            0 if self.features.recursion && may_grow => Some(Action::Descend(self.rng.below(60) as i32)),
            1 if self.features.collector => Some(Action::Collect),
            _ => None,
        }
    }

    /// Something that must panic. A thread that has ended but is still being joined is seldom there, so it comes first.
    fn misuse(&mut self) -> Option<Action> {
        let raised = ThreadState::Panicked(BLOCKS_WHILE_RAISED.to_owned());
        if !self.running().raises.is_empty() && self.rng.below(8) == 0 {
            let action = if self.features.channels { self.on_channels() } else { self.on_threads() }?;
            return (!self.model.needs_heap(&action) && self.outcome(&action) == raised).then_some(action);
        }
        if self.running().priority != 0 {
            return self.urgent_misuse();
        }
        if let Some(thread) = self.thread(|claim, has_ended| claim != Claim::None && has_ended) {
            return Some(self.claim(thread));
        }
        let Features { exceptions, continuations, recursion, .. } = self.features;
        Some(match self.rng.below(120) {
            0 | 1 => self.thread(|claim, _| claim != Claim::None).map(|thread| self.claim(thread))?,
            2 if exceptions && !self.is_in_try() => Action::Throw(self.value()),
            3 if recursion && !self.is_in_try() => Action::Overflow,
            4 if continuations && !self.is_in_continuation() => Action::Suspend(1),
            5..10 => Action::ContFree(self.continuation(|data| matches!(data, Continuation::Running))?),
            10..15 => {
                let is_busy = |data: &Continuation| matches!(data, Continuation::Running | Continuation::Done);
                Action::Resume(self.continuation(is_busy)?, 1)
            }
            15 => {
                let frees = self.frees(|storage| storage == Storage::Data);
                frees.into_iter().next()?
            }
            _ => return None,
        })
    }

    /// The calls that free the channels and semaphores in some places.
    fn frees(&self, suits: impl Fn(Storage) -> bool) -> Vec<Action> {
        let suits = |object: &&StepNumber| suits(self.model.storage(**object));
        let channels = self.model.channels.keys().filter(suits).map(|&channel| Action::ChanFree(channel));
        channels
            .chain(self.model.semaphores.keys().filter(suits).map(|&semaphore| Action::SemFree(semaphore)))
            .collect()
    }

    /// Every procedure returns, but for the first, which first sees the other threads off and frees what is left.
    fn tidy_up(&mut self) -> Action {
        if let Some(restore) = self.restore() {
            return restore;
        }
        if self.me != 0 || self.callers().count() > 1 {
            return Action::Return(self.value());
        }
        if self.model.is_ready_at(0) {
            return Action::Yield;
        }
        if let Some(at) = self.one_of((0..self.model.waiters.len()).collect()) {
            return self.release(at).unwrap_or(Action::Yield);
        }
        if let Some(thread) = self.thread(|_, _| true) {
            return self.claim(thread);
        }
        let continuations = self.model.continuations.keys().map(|&continuation| Action::ContFree(continuation));
        let mut frees = self.frees(|storage| storage != Storage::Data).into_iter().chain(continuations);
        frees.next().unwrap_or(Action::Return(0))
    }

    /// Something that ends a waiter's wait.
    fn release(&mut self, waiter: usize) -> Option<Action> {
        let Model { waiters, channels, semaphores, clock, .. } = &self.model;
        let waiter = &waiters[waiter];
        let close = |among: &[usize]| among.iter().copied().find(|own| channels.contains_key(own)).map(Action::Close);
        match (&waiter.wait, waiter.due) {
            _ if self.features.cancel && self.rng.below(2) == 0 => Some(Action::Cancel(waiter.thread)),
            (_, Some(due)) if self.features.timers => Some(Action::Sleep(due - clock)),
            (&(Wait::Send(channel, _) | Wait::Receive(channel)), _) => close(&[channel]),
            (Wait::Select(all), _) => close(all),
            (&Wait::Semaphore(own), _) if semaphores.contains_key(&own) => Some(Action::SemSignal(own)),
            _ => None,
        }
    }
}
