//! Runs a loop on what is known when it starts, to find how many iterations it makes and what they would fold to.
//!
//! An iteration is a walk of the loop's blocks in reverse postorder, along the edges that known values leave open. An
//! inner loop is walked once, with nothing known of its variables. The loop ends with the first iteration that cannot
//! reach the back edge. So any counter will do, even `len >>= 1`.
//!
//! Only `Known::Word` decides a branch, so whatever makes one must be exact. All else here is an estimate of cost.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::canonical::CanonicalLoop;
use super::trip_count::{ExitTest, trip_count};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{
    Block, Definition, Exit, Function, Globals, InstData, Op, SectionKind, StackValues, Value, ValueDef, eval,
};
use crate::middle::opt::analysis::binary_operands;

/// The most copies that an inner loop is expected to come to, if its trip count is constant and if it is not.
const COUNTED_INNER_COPIES: u32 = 8;
const OTHER_INNER_COPIES: usize = 3;

/// The cycles that are spared by a load or a branch that folds, and by an inner loop that needs no setting up.
const LOAD_OR_BRANCH: usize = 2;
const INNER_SETUP: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Word(u32),
    /// Some constant, as from a table.
    Constant,
    /// A constant address in read-only data.
    Table,
    /// A constant distance from Sp.
    Slot,
    /// A constant distance from something invariant, which an access can hold as its offset.
    Offset,
    Varying,
}

/// A loop as it would be if it were unrolled fully.
#[derive(Default)]
pub struct Unrolled {
    pub trips: u32,
    /// In instructions.
    pub size: usize,
    /// The cycles that folding spares, beyond the counting and addressing that partial unrolling spares too.
    pub savings: usize,
}

pub struct Simulation<'a> {
    pub function: &'a Function,
    pub globals: &'a Globals,
    pub stack: &'a StackValues,
    pub lp: &'a CanonicalLoop,
    pub test: Option<ExitTest>,
    /// The procedure's loops, by their headers.
    pub loops: &'a FxHashMap<Block, (&'a CanonicalLoop, Option<ExitTest>)>,
}

type Arguments = SmallVec<[Known; 6]>;

#[derive(Default)]
struct State {
    known: FxHashMap<Value, Known>,
    /// For the blocks that this iteration can reach.
    arriving: FxHashMap<Block, Arguments>,
    /// How many copies the blocks of inner loops will come to.
    copies: FxHashMap<Block, usize>,
    has_decided_exit: bool,
    unrolled: Unrolled,
}

impl Simulation<'_> {
    /// The loop must be reducible. Gives up beyond `most_trips` or `largest`.
    pub fn run(&self, most_trips: u32, largest: usize) -> Option<Unrolled> {
        let (lp, mut state) = (self.lp, State::default());
        let limit = self.test.and_then(|test| test.most_trips);
        let start = self.function.edge(lp.preheader, 0).args.iter().map(|&arg| self.known(&state, arg)).collect();
        state.arriving.insert(lp.header, start);
        while state.arriving.contains_key(&lp.header) && limit != Some(state.unrolled.trips) {
            let is_hopeless =
                state.unrolled.trips > 0 && !state.has_decided_exit && limit.is_none_or(|it| it > most_trips);
            if is_hopeless || state.unrolled.trips == most_trips || state.unrolled.size > largest {
                return None;
            }
            state.unrolled.trips += 1;
            state.copies.clear();
            lp.blocks().iter().for_each(|&block| self.run_block(&mut state, block));
        }
        Some(state.unrolled)
    }

    fn known(&self, state: &State, value: Value) -> Known {
        let is_read_only = |block| self.globals.data[block].section == SectionKind::ReadOnly;
        state.known.get(&value).copied().unwrap_or_else(|| match self.function.values[value] {
            ValueDef::Const(word) => Known::Word(word),
            ValueDef::Address(symbol, _) => match self.globals.symbols[symbol].definition {
                Definition::Data { block, .. } if is_read_only(block) => Known::Table,
                _ => Known::Offset,
            },
            _ if self.stack.exact(value).is_some() => Known::Slot,
            _ => Known::Offset,
        })
    }

    fn run_block(&self, state: &mut State, block: Block) {
        let Some(mut arguments) = state.arriving.remove(&block) else { return };
        let cfg = &self.lp.cfg;
        if block != self.lp.header && cfg.predecessors(block).iter().any(|&from| cfg.dominates(block, from)) {
            arguments.fill(Known::Varying);
            self.loops.get(&block).into_iter().for_each(|&(inner, test)| self.enter_inner(state, inner, test));
        }
        let data = &self.function.blocks[block];
        state.known.extend(data.params.iter().copied().zip(arguments));
        let (mut size, mut savings) = (0, 0);
        for inst in self.function.body(block) {
            let args: Arguments = inst.args.iter().map(|&arg| self.known(state, arg)).collect();
            let was_varying = |index: usize| state.known.contains_key(&inst.args[index]);
            let (results, cost, spared) = fold(inst, &args, was_varying);
            let results = results.into_iter().chain(std::iter::repeat(Known::Varying));
            state.known.extend(inst.results.iter().copied().zip(results));
            (size, savings) = (size + cost, savings + spared);
        }

        let terminator = &data.terminator;
        let taken = match (terminator.exit, terminator.args.first().map(|&arg| self.known(state, arg))) {
            (Exit::Branch { .. }, Some(Known::Word(word))) => Some(usize::from(word == 0)),
            (Exit::Switch, Some(Known::Word(word))) if (word as usize) < terminator.edges.len() => Some(word as usize),
            _ => None,
        };
        let is_exiting = self.lp.is_exiting(self.function, block);
        let is_counted = self.test.is_some_and(|test| test.block == block && test.trip_count.is_some());
        match taken {
            Some(_) if is_exiting => state.has_decided_exit = true,
            Some(_) => savings += LOAD_OR_BRANCH,
            None if is_counted => size = size.saturating_sub(1),
            None => size += terminator.edges.len() / 2,
        }
        let copies = state.copies.get(&block).copied().unwrap_or(1);
        state.unrolled.size += size * copies;
        state.unrolled.savings += savings;

        let open = terminator.edges.iter().enumerate().filter(|&(index, _)| taken.is_none_or(|it| it == index));
        for (_, edge) in open.filter(|(_, edge)| self.lp.contains(edge.target)) {
            if edge.target == self.lp.header || self.lp.cfg.position(edge.target) > self.lp.cfg.position(block) {
                let passed: Arguments = edge.args.iter().map(|&arg| self.known(state, arg)).collect();
                let merged = state.arriving.entry(edge.target).or_insert_with(|| passed.clone());
                merged
                    .iter_mut()
                    .zip(passed)
                    .filter(|(old, new)| **old != *new)
                    .for_each(|(old, _)| *old = Known::Varying);
            }
        }
    }

    /// An inner loop that gains a constant trip count will be unrolled in its turn.
    fn enter_inner(&self, state: &mut State, inner: &CanonicalLoop, test: Option<ExitTest>) {
        let word = |value| if let Known::Word(word) = self.known(state, value) { Some(word) } else { None };
        let gained = test.filter(|test| test.trip_count.is_none()).and_then(|test| {
            let start = test.variable.start;
            let (first, limit) = word(start).zip(word(test.bound)).or_else(|| {
                let (a, b) = binary_operands(self.function, test.bound, Add)?;
                Some((0, word([(a, b), (b, a)].into_iter().find(|it| it.0 == start)?.1)?))
            })?;
            trip_count(test.comparison, first.wrapping_add(test.lead), test.variable.step, limit)
        });
        let copies = gained.map_or(OTHER_INNER_COPIES, |trips| trips.min(COUNTED_INNER_COPIES) as usize);
        state.unrolled.savings += gained.map_or(0, |_| INNER_SETUP + LOAD_OR_BRANCH * copies);
        let copies = if inner.is_innermost() { copies } else { 1 };
        state.copies.extend(inner.blocks().iter().map(|&block| (block, copies)));
    }
}

/// What is known of an instruction's results, how many instructions it comes to, and the cycles that it spares.
fn fold(inst: &InstData, args: &[Known], was_varying: impl Fn(usize) -> bool) -> (Arguments, usize, usize) {
    use Known::*;
    let words: Option<SmallVec<[u32; 6]>> =
        args.iter().map(|&it| if let Word(word) = it { Some(word) } else { None }).collect();
    if let Some(results) = words.and_then(|words| eval::operation(&inst.op, &words)) {
        return (results.into_iter().map(Word).collect(), 0, 0);
    }
    let is_constant = |known: &Known| matches!(known, Word(_) | Constant);
    let gone = |known: Known, spared: usize| (smallvec![known], 0, spared);
    match (&inst.op, args) {
        (op, _) if op.is_call() => (smallvec![], 1 + args.len(), 0),
        (Op::Claim(_), _) => (smallvec![], 0, 0),
        _ if inst.exact => (smallvec![], 1, 0),
        (op, _) if op.is_pure() && args.iter().all(is_constant) => gone(Constant, 1),
        (Op::Load(access), [Table]) if !access.volatile && was_varying(0) => gone(Constant, LOAD_OR_BRANCH),
        // The word may come to live in a register.
        (op, [Slot, ..]) if op.access().is_some() && was_varying(0) => (smallvec![], 1, 1),
        (Op::Store(_), [_, Word(_) | Constant]) if was_varying(1) => (smallvec![], 2, 0),
        (Op::Select, &[Word(condition), a, b]) => gone(if condition != 0 { a } else { b }, LOAD_OR_BRANCH),
        (Op::Binary(Add | Sub), &[base @ (Table | Slot | Offset), Word(_) | Constant])
        | (Op::Binary(Add), &[Word(_) | Constant, base @ (Table | Slot | Offset)]) => gone(base, 0),
        (Op::Binary(Add), [Offset, Offset]) | (Op::Binary(Shl | Mul), [Offset, Word(_)]) => gone(Offset, 0),
        (&Op::Binary(op), &[other, Word(word)]) if was_varying(1) => with_constant(op, other, word),
        (&Op::Binary(op), &[Word(word), other]) if was_varying(0) && op.is_commutative() => {
            with_constant(op, other, word)
        }
        _ => (smallvec![], 1, 0),
    }
}

/// As `fold`, for an operation whose second operand has become constant.
fn with_constant(op: BinaryOp, other: Known, word: u32) -> (Arguments, usize, usize) {
    match (op, word) {
        (Add | Sub | Or | Xor | Shl | Shr | Sar | Rotr, 0) | (Mul, 1) => (smallvec![other], 0, 1),
        (And | Mul, 0) => (smallvec![Known::Word(0)], 0, 1),
        (Shl | Shr, _) if eval::binary(op, u32::MAX, word) == 0 => (smallvec![Known::Word(0)], 0, 1),
        // These become shifted operands, and need no count.
        (Shl | Shr | Sar | Rotr, _) => (smallvec![], 1, 1),
        (DivU | DivS, _) => (smallvec![], 2, 2 * LOAD_OR_BRANCH),
        _ => (smallvec![], 1, 0),
    }
}
