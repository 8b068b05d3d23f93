//! `cmmc run --trace`: works out who runs when, and how long each wake-up takes.
//!
//! Handlers are seen in QEMU's log, and threads by the runtime's marks (`target::marks`). Handlers nest, and so do
//! priorities, so each has a stack; the processor belongs to the innermost handler, or else to `running`.
//!
//! ```text
//! log       Pending(16)  Taken(16)  Wakes(t)  Taken(PendSV)  Enters   Runs(t)  jump, ...  the program's code
//! track     main         IRQ0_Handler         (scheduler)             t
//! latency   |--------------------------------------------------------------------------->|
//! ```
//!
//! A wake-up begins at its cause: when the handler's interrupt became pending, or the clock's for a timer, or at the mark
//! in a thread. It ends at the woken thread's first instruction outside the runtime.

mod cycles;
mod latencies;
mod time;
mod timeline;

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use self::cycles::Cycles;
use self::latencies::{Latencies, milliseconds};
use self::time::Time;
use self::timeline::{MOST_SLICES, Point, Rank, Timeline, Track};
use super::execution::{Code, Device, Event, Instruction};
use crate::object::program::Program;
use crate::target::abi::RUNTIME_PREFIX;
use crate::target::marks::Mark;
use crate::target::names;

/// How many of the clock's steps are remembered. A sleeper that is kept waiting for more counts from the oldest.
const MOST_CLOCK_STEPS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Actor {
    /// Start-up, and the way into and out of a pre-emption by an interrupt.
    Scheduler,
    Idle,
    /// By its record's address.
    Thread(u32),
    /// By its vector's number.
    Handler(u32),
}

/// Where a wake-up began.
#[derive(Clone, Copy, Default)]
struct Cause {
    cycles: u64,
    point: Point,
}

struct WakeUp {
    waker: String,
    cause: Cause,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Ready,
    /// The switch has begun. It may be inlined in the code of the thread that it leaves.
    Switching,
    /// The switch has made its jump, and the runtime is finishing the call that blocked.
    Returning,
}

#[derive(Default)]
struct Thread<'a> {
    procedure: &'a str,
    priority: u32,
    has_run: bool,
    due: u32,
    /// How deeply nested the code is that has found its timer due.
    expires_in: Option<usize>,
    wake_up: Option<WakeUp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Program,
    /// The runtime's, or outlined from code that may be.
    Runtime,
    /// Only a traced image has it.
    Tracing,
}

pub struct Tracer<'a> {
    program: &'a Program,
    code: &'a Code,
    /// Of each procedure.
    origins: Vec<Origin>,
    /// PendSV's handler is the runtime's.
    preempts: bool,

    time: Time,
    cycles: Cycles,
    timeline: Timeline,
    latencies: Latencies,
    tracks: FxHashMap<Actor, Option<Track>>,
    /// How many threads of each procedure have run.
    instances: FxHashMap<&'a str, u64>,

    threads: FxHashMap<u32, Thread<'a>>,
    newest: u32,
    running: Actor,
    /// What each active priority has pre-empted.
    outer: Vec<Actor>,
    /// The running priority has been left, as soon as PendSV returns.
    is_leaving: bool,

    /// The cycle from which each exception has been pending.
    pending: FxHashMap<u32, u64>,
    /// The active handlers' vectors.
    handlers: Vec<(u32, Cause)>,
    last_interrupt: Cause,
    /// The cost of entering a handler, which QEMU may log before it says which.
    entry_cycles: u32,
    /// Each time that the clock has reached, in order.
    clock_steps: VecDeque<(u32, Cause)>,
}

impl<'a> Tracer<'a> {
    /// `hz` is the rate of the emulated core's clock.
    pub fn new(program: &'a Program, code: &'a Code, hz: u32) -> Self {
        let origin = |name: &str| match name.strip_prefix(RUNTIME_PREFIX) {
            Some(own) if own.starts_with("trace_") => Origin::Tracing,
            None if !name.starts_with("outlined..") => Origin::Program,
            _ => Origin::Runtime,
        };
        let mut tracer = Self {
            program,
            code,
            origins: program.procedures.iter().map(|procedure| origin(&procedure.name)).collect(),
            preempts: program.procedures.iter().any(|procedure| procedure.name == names::PENDSV),
            time: Time::new(hz),
            cycles: Cycles::default(),
            timeline: Timeline::default(),
            latencies: Latencies::default(),
            tracks: FxHashMap::default(),
            instances: FxHashMap::default(),
            threads: FxHashMap::default(),
            newest: 0,
            running: Actor::Scheduler,
            outer: Vec::new(),
            is_leaving: false,
            pending: FxHashMap::default(),
            handlers: Vec::new(),
            last_interrupt: Cause::default(),
            entry_cycles: 0,
            clock_steps: VecDeque::new(),
        };
        tracer.draw();
        tracer
    }

    pub fn observe(&mut self, event: Event) {
        match event {
            Event::Executed(instruction, cycles) => self.execute(instruction, cycles),
            Event::Branched(instruction, cycles) => {
                if self.origins[instruction.procedure] != Origin::Tracing {
                    self.spend(cycles.into());
                }
                if instruction.placed.timing.is_indirect_branch()
                    && let Some(wake_up) = self.own_wake_up().filter(|it| it.stage == Stage::Switching)
                {
                    wake_up.stage = Stage::Returning;
                }
            }
            Event::EnteredHandler(cycles) => self.entry_cycles += cycles,
            Event::LeftHandler(cycles) => {
                self.spend(cycles.into());
                let was_pendsv = self.handlers.pop().is_some_and(|(vector, _)| self.is_preemption(vector));
                if was_pendsv && std::mem::take(&mut self.is_leaving) {
                    self.resume_outer();
                }
                self.draw();
            }
            Event::Device(device) => self.watch(device),
        }
    }

    /// Whether the run got as far as its first thread, under a QEMU that logs marks.
    pub fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub fn json(&self, title: &str) -> Vec<u8> {
        self.timeline.json(title, self.time.now)
    }

    /// The worst latencies, and what the timeline lacks.
    pub fn report(&self) -> String {
        let mut text = self.latencies.report();
        let mut waiting: FxHashMap<String, u64> = FxHashMap::default();
        for (&record, thread) in &self.threads {
            if let Some(WakeUp { waker, cause, stage: Stage::Ready }) = &thread.wake_up {
                let longest = waiting.entry(format!("{waker} -> {}", self.label(Actor::Thread(record)))).or_default();
                *longest = self.cycles.total.saturating_sub(cause.cycles).max(*longest);
            }
        }
        let mut waiting = Vec::from_iter(waiting);
        waiting.sort();
        for (wake_up, cycles) in waiting {
            text += &format!("cmmc: at the end, {wake_up} had yet to run after {cycles} modelled cycles\n");
        }
        if let Some(end) = self.timeline.cut().map(milliseconds) {
            text += &format!(
                "cmmc: the timeline stops at {end} ms, after {MOST_SLICES} slices; the table is of the whole run\n"
            );
        }
        if let count @ 1.. = self.time.unmeasured_sleeps() {
            text += &format!(
                "cmmc: SysTick could not time {count} of the processor's sleeps, so the timeline may show them short\n"
            );
        }
        text
    }

    fn execute(&mut self, instruction: Option<&Instruction>, cycles: u32) {
        let origin = instruction.map_or(Origin::Runtime, |it| self.origins[it.procedure]);
        if origin == Origin::Program && self.own_wake_up().is_some_and(|it| it.stage == Stage::Returning) {
            self.end_wake_up(self.running);
        }
        self.time.execute();
        let entry = std::mem::take(&mut self.entry_cycles);
        self.spend((entry + if origin == Origin::Tracing { 0 } else { cycles }).into());
        let Some(instruction) = instruction else { return };
        self.cycles.note(instruction, cycles);
        if instruction.is_wfi {
            self.time.sleep();
            self.timeline.sleep();
        }
    }

    fn spend(&mut self, cycles: i64) {
        self.cycles.total = self.cycles.total.saturating_add_signed(cycles);
        self.timeline.spend(cycles);
    }

    fn watch(&mut self, device: Device) {
        match device {
            Device::SystemWrite { offset, word } => {
                if let Some(mark) = Mark::ALL.into_iter().find(|mark| mark.offset() == offset) {
                    let cost = self.cycles.of_mark();
                    self.spend(-i64::from(cost));
                    self.follow(mark, word);
                    self.draw();
                }
            }
            Device::Pending(vector) => _ = self.pending.entry(vector).or_insert(self.cycles.total),
            Device::NotPending(vector) => _ = self.pending.remove(&vector),
            Device::NonePending => self.pending.clear(),
            Device::Taken(vector) => {
                if vector as usize == names::SYSTICK_VECTOR {
                    self.time.take_tick();
                }
                let cycles = self.pending.remove(&vector).unwrap_or(self.cycles.total);
                self.draw_as(self.handler(vector));
                self.last_interrupt = Cause { cycles, point: self.timeline.point(self.time.now) };
                self.handlers.push((vector, self.last_interrupt));
            }
            Device::SysTickWrite { offset, word } => self.time.write(offset, word),
            Device::SysTickRead { offset, word } => self.timeline.lengthen_sleep(self.time.read(offset, word)),
            Device::SysTickWraps => {
                let is_pending = self.pending.contains_key(&(names::SYSTICK_VECTOR as u32));
                self.timeline.lengthen_sleep(self.time.wrap(is_pending));
            }
        }
    }

    fn follow(&mut self, mark: Mark, word: u32) {
        match mark {
            Mark::Record => {
                self.newest = word;
                self.threads.insert(word, Thread::default());
                self.tracks.remove(&Actor::Thread(word));
            }
            Mark::Procedure => {
                let procedure = self.code.at(word & !1).map(|entry| &self.program.procedures[entry.procedure]);
                self.thread(self.newest).procedure = procedure.map_or("(unknown)", |it| it.name.as_str());
            }
            Mark::Priority => self.thread(self.newest).priority = word,
            Mark::Wakes => self.wake(word),
            Mark::Runs => {
                self.switch(Actor::Thread(word));
                let thread = self.thread(word);
                (thread.has_run, thread.expires_in) = (true, None);
                if let Some(wake_up) = self.own_wake_up() {
                    wake_up.stage = Stage::Switching;
                }
            }
            Mark::Idles => self.switch(Actor::Idle),
            Mark::Enters => {
                self.outer.push(self.running);
                if word != 0 && self.running != Actor::Scheduler {
                    // PendSV did not return to what it had interrupted after all.
                    self.running = Actor::Scheduler;
                    self.timeline.retract();
                }
            }
            Mark::Leaves => {
                self.switch(Actor::Scheduler);
                self.is_leaving = word != 0;
                if word == 0 {
                    self.resume_outer();
                }
            }
            Mark::Due => {
                if let Actor::Thread(record) = self.running {
                    self.thread(record).due = word;
                }
            }
            Mark::Clock => self.step_clock(word),
            Mark::Expires => self.thread(word).expires_in = Some(self.depth()),
        }
    }

    fn switch(&mut self, actor: Actor) {
        // A thread may end, or wait again, with no instruction of the program's in between.
        if self.own_wake_up().is_some_and(|it| it.stage != Stage::Ready) {
            self.end_wake_up(self.running);
        }
        self.running = actor;
    }

    fn resume_outer(&mut self) {
        self.running = self.outer.pop().unwrap_or(Actor::Scheduler);
    }

    // ---- Wake-ups

    fn wake(&mut self, record: u32) {
        let thread = self.thread(record);
        if !thread.has_run || thread.wake_up.as_ref().is_some_and(|it| it.stage == Stage::Ready) {
            return;
        }
        self.end_wake_up(Actor::Thread(record));
        let (waker, cause) = if self.thread(record).expires_in.take() == Some(self.depth()) {
            let due = self.thread(record).due;
            let steps = self.clock_steps.iter().rev().take_while(|(time, _)| time.wrapping_sub(due) as i32 >= 0);
            ("timer".to_owned(), steps.last().map_or_else(|| self.cause(), |step| step.1))
        } else {
            (self.label(self.actor()), self.cause())
        };
        self.thread(record).wake_up = Some(WakeUp { waker, cause, stage: Stage::Ready });
    }

    fn end_wake_up(&mut self, woken: Actor) {
        let Actor::Thread(record) = woken else { return };
        let Some(WakeUp { waker, cause, .. }) = self.thread(record).wake_up.take() else { return };
        let cycles = self.cycles.total.saturating_sub(cause.cycles);
        self.latencies.add(&waker, &self.label(woken), cycles, self.time.now);
        if self.actor() == woken {
            self.timeline.add_arrow(cause.point, self.timeline.point(self.time.now), &waker, cycles);
        }
    }

    /// That of the thread which has the processor.
    fn own_wake_up(&mut self) -> Option<&mut WakeUp> {
        let Actor::Thread(record) = self.actor() else { return None };
        self.threads.get_mut(&record)?.wake_up.as_mut()
    }

    fn step_clock(&mut self, time: u32) {
        if self.clock_steps.back().is_some_and(|&(last, _)| time.wrapping_sub(last) as i32 <= 0) {
            return;
        }
        if self.clock_steps.len() == MOST_CLOCK_STEPS {
            self.clock_steps.pop_front();
        }
        // A tickless idle adds the skipped ticks once their interrupt has returned.
        let cause = if self.actor() == Actor::Idle { self.last_interrupt } else { self.cause() };
        self.clock_steps.push_back((time, cause));
    }

    /// Of whatever is done now.
    fn cause(&self) -> Cause {
        let own = Cause { cycles: self.cycles.total, point: self.timeline.point(self.time.now) };
        self.handlers.last().map_or(own, |&(_, cause)| cause)
    }

    fn depth(&self) -> usize {
        self.outer.len() + self.handlers.len()
    }

    // ---- Actors

    fn thread(&mut self, record: u32) -> &mut Thread<'a> {
        self.threads.entry(record).or_default()
    }

    fn is_preemption(&self, vector: u32) -> bool {
        self.preempts && vector as usize == names::PENDSV_VECTOR
    }

    fn handler(&self, vector: u32) -> Actor {
        if self.is_preemption(vector) { Actor::Scheduler } else { Actor::Handler(vector) }
    }

    fn actor(&self) -> Actor {
        self.handlers.last().map_or(self.running, |&(vector, _)| self.handler(vector))
    }

    fn name(&self, actor: Actor) -> &'a str {
        match actor {
            Actor::Scheduler => "(scheduler)",
            Actor::Idle => "(idle)",
            Actor::Thread(record) => self.threads.get(&record).map_or("", |thread| thread.procedure),
            Actor::Handler(vector) => {
                let mut own = self.program.procedures.iter().filter(|it| it.is_c());
                let usual = if vector as usize == names::SYSTICK_VECTOR { "SysTick" } else { "(fault)" };
                own.find(|it| self.program.globals.vector_of(it.symbol) == Some(vector as usize))
                    .map_or(usual, |it| &it.name)
            }
        }
    }

    fn priority(&self, actor: Actor) -> u32 {
        let Actor::Thread(record) = actor else { return 0 };
        self.threads.get(&record).map_or(0, |thread| thread.priority)
    }

    fn label(&self, actor: Actor) -> String {
        with_priority(self.name(actor), self.priority(actor))
    }

    fn draw(&mut self) {
        self.draw_as(self.actor());
    }

    fn draw_as(&mut self, actor: Actor) {
        if !self.tracks.contains_key(&actor) {
            let track = self.new_track(actor);
            self.tracks.insert(actor, track);
        }
        if let Some(track) = self.tracks[&actor] {
            self.timeline.switch(track, self.time.now);
        }
    }

    fn new_track(&mut self, actor: Actor) -> Option<Track> {
        let (name, priority) = (self.name(actor), self.priority(actor));
        let rank = match actor {
            Actor::Scheduler => Rank::Scheduler,
            Actor::Idle => Rank::Idle,
            Actor::Thread(_) => Rank::Thread(Reverse(priority)),
            Actor::Handler(_) => Rank::Handler,
        };
        let instance = self.instances.entry(name).or_default();
        *instance += 1;
        let numbered = if *instance == 1 { name.to_owned() } else { format!("{name} #{instance}") };
        self.timeline.add_track(rank, name, with_priority(&numbered, priority))
    }
}

fn with_priority(name: &str, priority: u32) -> String {
    if priority == 0 { name.to_owned() } else { format!("{name} (priority {priority})") }
}
