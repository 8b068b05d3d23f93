//! Makes a program from a seed. It follows what each slot holds, and reads only what the language promises.

use super::print::{COLLECTORS, STACK_USERS, STORES};
use super::{Callee, Program, Slot, Statement, Transfer, Word};
use crate::rng::Rng;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Unknown,
    Pointer,
    Decoy,
    /// A label or a count, which must not be overwritten.
    Taken,
}

#[derive(Clone)]
struct Frame {
    /// Indexed by slot; Sp points at the last.
    kinds: Vec<Kind>,
    /// The slots up to here keep their kinds, as a loop or a handler counts on them.
    fixed: usize,
    handlers: Vec<Slot>,
}

struct Generator {
    rng: Rng,
    /// Statements left.
    budget: usize,
    /// The procedures that this one may call.
    callees: std::ops::Range<usize>,
}

pub fn program(seed: u64) -> Program {
    let mut generator = Generator { rng: Rng::new(seed), budget: 0, callees: 0..0 };
    let count = 1 + generator.rng.below(3);
    let procedure = |index: usize| {
        (generator.budget, generator.callees) = (8 + generator.rng.below(24), index + 1..count);
        let mut frame = Frame { kinds: vec![Kind::Taken, Kind::Pointer], fixed: 0, handlers: Vec::new() };
        let mut body = vec![generator.push(&mut frame)];
        body.extend(generator.block(&mut frame));
        body
    };
    let procedures = (0..count).map(procedure).collect();
    Program { seed, choices: generator.rng.bits() as u32, procedures }
}

impl Frame {
    fn slots(&self, wanted: impl Fn(Slot, Kind) -> bool) -> Vec<Slot> {
        (1..self.kinds.len()).filter(|&slot| wanted(slot, self.kinds[slot])).collect()
    }

    fn meet(&mut self, other: &Frame) {
        let differing = self.kinds.iter_mut().zip(&other.kinds).filter(|(own, other)| own != other);
        differing.for_each(|(own, _)| *own = Kind::Unknown);
    }

    /// For code that has pushed a word of its own, and may come back to this point from anywhere inside.
    fn guarded(&self, is_handler: bool) -> Frame {
        let mut inner = Frame { fixed: self.kinds.len(), ..self.clone() };
        inner.handlers.extend(is_handler.then_some(self.kinds.len()));
        inner.kinds.push(Kind::Taken);
        inner
    }
}

impl Generator {
    fn block(&mut self, frame: &mut Frame) -> Vec<Statement> {
        let mut statements = Vec::new();
        for _ in 0..1 + self.rng.below(6) {
            self.budget = self.budget.saturating_sub(1);
            statements.extend(self.statement(frame));
        }
        statements.extend(self.reads(frame));
        statements
    }

    fn statement(&mut self, frame: &mut Frame) -> Option<Statement> {
        Some(match self.rng.below(if self.budget == 0 { 9 } else { 17 }) {
            0..=3 => self.store(frame, true)?,
            4..=8 => self.transfer(frame),
            9 => self.push(frame),
            10 => {
                let mut other = frame.clone();
                let statement = Statement::If(self.block(frame), self.block(&mut other));
                frame.meet(&other);
                statement
            }
            11 => Statement::Loop(self.block(&mut frame.guarded(false))),
            12 | 13 => {
                let mut inner = frame.guarded(true);
                let mut body = self.block(&mut inner);
                body.push(self.transfer(&inner));
                let mut handler = frame.clone();
                let statement = Statement::Try(body, self.block(&mut handler));
                frame.meet(&handler);
                statement
            }
            14 => Statement::Retry(self.block(&mut frame.guarded(true))),
            15 => {
                let mut frames = [frame.clone(), frame.clone()];
                let arms = frames.each_mut().map(|frame| {
                    let layout = (0..3).filter_map(|_| self.store(frame, false)).collect();
                    (layout, self.reads(frame))
                });
                *frame = frames[0].clone();
                frame.meet(&frames[1]);
                Statement::Fork(arms)
            }
            _ => Statement::UseStack(self.rng.below(STACK_USERS.len()), 4 + self.rng.below(100) as u32),
        })
    }

    fn push(&mut self, frame: &mut Frame) -> Statement {
        let (words, before) = (1 + self.rng.below(4), frame.kinds.len());
        frame.kinds.resize(before + words, Kind::Unknown);
        let mut body: Vec<Statement> = (0..words).filter_map(|_| self.store(frame, true)).collect();
        body.extend(self.block(frame));
        frame.kinds.truncate(before);
        Statement::Push(words, body)
    }

    fn store(&mut self, frame: &mut Frame, may_allocate: bool) -> Option<Statement> {
        let pointers = frame.slots(|_, kind| kind == Kind::Pointer);
        let word = match self.rng.below(8) {
            0 => Word::Null,
            1 | 2 => Word::Decoy,
            3..=5 if may_allocate => Word::Object,
            _ if pointers.is_empty() => Word::Null,
            _ => Word::CopyOf(*self.rng.pick(&pointers)),
        };
        let new = if matches!(word, Word::Decoy) { Kind::Decoy } else { Kind::Pointer };
        let slots = frame.slots(|slot, kind| kind == new || kind != Kind::Taken && slot > frame.fixed);
        let slot = *slots.get(self.rng.below(slots.len().max(1)))?;
        frame.kinds[slot] = new;
        Some(Statement::Store(slot, word, self.rng.below(2 * STORES.len()).saturating_sub(STORES.len())))
    }

    fn transfer(&mut self, frame: &Frame) -> Statement {
        use Transfer::*;
        let pointers = frame.slots(|_, kind| kind == Kind::Pointer);
        let callee = match self.rng.below(4) {
            0 | 1 if !frame.handlers.is_empty() => Callee::Thrower(*self.rng.pick(&frame.handlers)),
            2 if !self.callees.is_empty() && !pointers.is_empty() => {
                Callee::Procedure(self.callees.start + self.rng.below(self.callees.len()), *self.rng.pick(&pointers))
            }
            _ => Callee::Collector(self.rng.below(COLLECTORS.len())),
        };
        // A thrower goes by its distance from the handler, which a `call` does not fix.
        let ways = [Call, Call, CallKeeping, XCall, IndirectXCall, Pair, Pair, Apart, Apart, Selected, Merged];
        let ways = if matches!(callee, Callee::Thrower(_)) { &ways[3..] } else { &ways[..] };
        Statement::Transfer(callee, *self.rng.pick(ways))
    }

    fn reads(&mut self, frame: &Frame) -> Vec<Statement> {
        let read = |slot: Slot| match frame.kinds[slot] {
            Kind::Pointer => Some(Statement::ReadPointer(slot)),
            Kind::Decoy => Some(Statement::ReadDecoy(slot)),
            _ => None,
        };
        (1..frame.kinds.len()).filter(|_| self.rng.below(3) != 0).filter_map(read).collect()
    }
}
