//! Static branch prediction, from the heuristics of Ball and Larus.
//!
//! Each heuristic that applies to an edge multiplies its odds, which is how Wu and Larus combine evidence. The exits of
//! a loop share the odds of its ending, so many exits do not make a loop look as if it never repeated.
//!
//! ```text
//! if (p == 0) { return (-1); }       a null pointer, and a return with an error: 1 to 27
//! x = W_[p];
//! ```

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::{Loop, Loops};
use crate::ir::{
    Access, BinaryOp, Block, Cfg, Comparison, Edge, Exit, Function, Op, Symbol, Value, ValueDef, constant_step,
};

/// For each block, by edge.
pub type Probabilities = SecondaryMap<Block, SmallVec<[f32; 2]>>;

const ASSUMED_TRIP_COUNT: f32 = 8.0;

/// A known count is capped, so that a long loop does not outweigh a nest whose counts are unknown.
const LONGEST_TRIP_COUNT: f32 = 32.0;

// The odds of an edge, against one of which nothing is known.
const AGAINST_HINT: f32 = 1.0 / 64.0;
const NEVER_RETURNS: f32 = 1.0 / 256.0;
const LEAVES_SEVERAL_LOOPS: f32 = 0.1;
const GIVES_ERROR: f32 = 0.25;
const RETURNS: f32 = 0.6;
const CALLS: f32 = 0.7;
const SURELY_CALLS: f32 = 0.5;
const ENTERS_LOOP: f32 = 3.0;
const ENTERS_SWITCH: f32 = 4.0;
const NULL_POINTER: f32 = 0.25;
const NEGATIVE: f32 = 0.3;
const NOT_POSITIVE: f32 = 0.5;
const EQUAL: f32 = 0.45;
const EXPECTED_TAG: f32 = 1.3;
const ZERO: f32 = 0.7;

/// Error codes are small negative numbers.
const ERROR_CODES: std::ops::Range<i32> = -4095..0;

/// How many blocks that only jump on are looked through.
const LOOKAHEAD: usize = 3;

struct Predictor<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    loops: &'a Loops,
    /// The blocks from which every path ends in unreachable code.
    doomed: EntitySet<Block>,
    /// The blocks from which every path makes a call before it returns or goes round a loop.
    calling: EntitySet<Block>,
    /// The values through which memory is accessed.
    pointers: EntitySet<Value>,
}

pub fn predict(function: &Function, cfg: &Cfg, loops: &Loops) -> Probabilities {
    let mut predictor = Predictor {
        function,
        cfg,
        loops,
        doomed: EntitySet::new(),
        calling: EntitySet::new(),
        pointers: EntitySet::new(),
    };
    for &block in cfg.order.iter().rev() {
        let doomed = match cfg.successors(block) {
            [] => function.blocks[block].terminator.exit == Exit::Unreachable,
            successors => successors.iter().all(|&next| predictor.doomed.contains(next)),
        };
        if doomed {
            predictor.doomed.insert(block);
        }
        let successors = cfg.successors(block);
        if makes_call(function, block)
            || !successors.is_empty() && successors.iter().all(|&next| predictor.calling.contains(next))
        {
            predictor.calling.insert(block);
        }
        for access in function.body(block).filter(|inst| inst.op.access().is_some()) {
            predictor.pointers.insert(access.args[0]);
        }
    }
    let mut odds = Probabilities::with_capacity(function.blocks.len());
    let mut exit_odds = SecondaryMap::<Loop, f32>::new();
    for &block in &cfg.order {
        odds[block] = predictor.odds(block);
        if let Some(id) = loops.innermost(block) {
            let exits = cfg.successors(block).iter().zip(&odds[block]).filter(|&(&to, _)| !loops.contains(id, to));
            exit_odds[id] += exits.map(|(_, odds)| odds).sum::<f32>().min(1.0);
        }
    }
    for &block in &cfg.order {
        let terminator = &function.blocks[block].terminator;
        if let Some(id) = loops.innermost(block) {
            for (edge, odds) in terminator.edges.iter().zip(&mut odds[block]) {
                if !loops.contains(id, edge.target) {
                    *odds = match predictor.trip_count(id, block) {
                        Some(trips) => 1.0 / (trips.clamp(2.0, LONGEST_TRIP_COUNT) - 1.0),
                        None => *odds / exit_odds[id].max(1.0) / (ASSUMED_TRIP_COUNT - 1.0),
                    };
                }
            }
        }
        // Each entry of a procedure counts as running once.
        let total: f32 = if terminator.exit == Exit::Enter { 1.0 } else { odds[block].iter().sum() };
        odds[block].iter_mut().for_each(|odds| *odds /= total);
    }
    odds
}

impl Predictor<'_> {
    /// Those of a loop's exit only rank it among the other exits.
    fn odds(&self, block: Block) -> SmallVec<[f32; 2]> {
        let terminator = &self.function.blocks[block].terminator;
        let edges = &terminator.edges;
        let mut odds: SmallVec<[f32; 2]> = SmallVec::from_elem(1.0, edges.len());
        let may_exit = edges.iter().any(|edge| self.loops.is_exit(block, edge.target));
        match terminator.exit {
            Exit::Branch { likely: Some(first) } => {
                odds[usize::from(first)] = AGAINST_HINT;
                return odds;
            }
            Exit::Branch { .. } if may_exit => {}
            Exit::Branch { .. } => {
                odds[0] = self.odds_of_truth(terminator.args[0]) * self.odds_of_arm(block, &edges[0]);
                odds[1] = self.odds_of_arm(block, &edges[1]);
                for (edge, odds) in edges.iter().zip(&mut odds) {
                    *odds *= if self.calling.contains(edge.target) { SURELY_CALLS } else { 1.0 };
                }
            }
            Exit::Switch => {
                // The default fills the holes of a table, so a target gains little from having many entries.
                let mut targets: Vec<Block> = edges.iter().map(|edge| edge.target).collect();
                targets.sort_unstable();
                for (edge, odds) in edges.iter().zip(&mut odds) {
                    let entries = targets.partition_point(|&to| to <= edge.target)
                        - targets.partition_point(|&to| to < edge.target);
                    *odds = (entries as f32).sqrt().min(3.0) / entries as f32;
                }
            }
            _ => return odds,
        }
        for (edge, odds) in edges.iter().zip(&mut odds) {
            let left = self.loops.around(block).take(2).filter(|&id| !self.loops.contains(id, edge.target)).count();
            if self.doomed.contains(edge.target) {
                *odds *= NEVER_RETURNS;
            } else if left == 2 {
                *odds *= LEAVES_SEVERAL_LOOPS;
            } else if (left == 1 || !may_exit) && self.gives_error(edge) {
                *odds *= GIVES_ERROR;
            }
        }
        odds
    }

    /// An edge, and those that must follow it before any other path joins.
    fn onward<'a>(&'a self, edge: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        let next = |edge: &&Edge| match &self.function.blocks[edge.target].terminator.edges[..] {
            [only] if self.cfg.predecessors(edge.target).len() == 1 => Some(only),
            _ => None,
        };
        std::iter::successors(Some(edge), next).take(LOOKAHEAD)
    }

    fn gives_error(&self, edge: &Edge) -> bool {
        let is_error =
            |&value: &Value| self.function.as_constant(value).is_some_and(|word| ERROR_CODES.contains(&(word as i32)));
        self.onward(edge).any(|edge| {
            let terminator = &self.function.blocks[edge.target].terminator;
            let passes = edge.args.iter().any(is_error) && self.loops.headed_by(edge.target).is_none();
            passes || is_return(terminator.exit) && terminator.args.iter().any(is_error)
        })
    }

    /// What an arm of a branch does, as evidence that it runs.
    fn odds_of_arm(&self, block: Block, edge: &Edge) -> f32 {
        let is_entered =
            |edge: &Edge| self.loops.headed_by(edge.target).is_some_and(|id| !self.loops.contains(id, block));
        let own = || self.onward(edge).map(|edge| edge.target).filter(|&to| self.cfg.predecessors(to).len() == 1);
        let exit = |block: Block| self.function.blocks[block].terminator.exit;
        if self.onward(edge).any(is_entered) {
            ENTERS_LOOP
        } else if own().any(|block| exit(block) == Exit::Switch) {
            ENTERS_SWITCH
        } else if own().any(|block| makes_call(self.function, block)) {
            CALLS
        } else if own().any(|block| is_return(exit(block))) {
            RETURNS
        } else {
            1.0
        }
    }

    /// The odds that a word is not zero.
    fn odds_of_truth(&self, value: Value) -> f32 {
        use Comparison::*;
        if self.pointers.contains(value) {
            return 1.0 / NULL_POINTER;
        }
        let Some(test) = self.function.definition(value) else { return 1.0 / ZERO };
        let comparison = match test.op {
            Op::Compare(comparison) => comparison,
            // A bit is as likely to be set as not.
            Op::Binary(BinaryOp::And) => return 1.0,
            _ => return 1.0 / ZERO,
        };
        let tested = self.function.definition(test.args[0]).map(|inst| &inst.op);
        let equal = match self.function.as_constant(test.args[1]) {
            Some(0) if self.pointers.contains(test.args[0]) => NULL_POINTER,
            Some(0) if matches!(tested, Some(Op::Binary(BinaryOp::And) | Op::Compare(_))) => 1.0,
            Some(0) => ZERO,
            // A field or a masked word that is compared with a constant is mostly a tag, which the program expects.
            Some(1..256)
                if matches!(tested, Some(Op::Binary(BinaryOp::And) | Op::Load(Access { offset: 1.., .. }))) =>
            {
                EXPECTED_TAG
            }
            _ => EQUAL,
        };
        match (comparison, self.function.as_constant(test.args[1]).map(|word| word as i32)) {
            (Eq, _) => equal,
            (Ne, _) => 1.0 / equal,
            (LtS, Some(0)) | (LeS, Some(-1)) => NEGATIVE,
            (GeS, Some(0)) | (GtS, Some(-1)) => 1.0 / NEGATIVE,
            (LeS, Some(0)) | (LtS, Some(1)) => NOT_POSITIVE,
            (GtS, Some(0)) | (GeS, Some(1)) => 1.0 / NOT_POSITIVE,
            _ => 1.0,
        }
    }

    /// Roughly how often a loop repeats, if a block's branch compares a counter with a bound at a known distance from
    /// its start. Nothing but frequencies depends on it.
    fn trip_count(&self, id: Loop, block: Block) -> Option<f32> {
        let (function, header) = (self.function, self.loops.all[id].header);
        let terminator = &function.blocks[block].terminator;
        let (Exit::Branch { likely: None }, &[first, second]) = (terminator.exit, self.cfg.predecessors(header)) else {
            return None;
        };
        let (outside, latch) = if self.loops.contains(id, first) { (second, first) } else { (first, second) };
        let (counter, bound) = match function.definition(terminator.args[0]) {
            Some(test) if matches!(test.op, Op::Compare(_)) => (test.args[0], self.split(test.args[1])),
            _ => (terminator.args[0], (None, 0)),
        };
        let counter = self.split(counter).0;
        let index = function.blocks[header].params.iter().position(|&param| Some(Base::Value(param)) == counter)?;
        let passed = |from: Block| {
            let edge = function.blocks[from].terminator.edges.iter().find(|edge| edge.target == header)?;
            Some(self.split(*edge.args.get(index)?))
        };
        let (start, step) = (passed(outside)?, passed(latch)?);
        let is_counted = step.0 == counter && step.1 != 0 && start.0 == bound.0 && self.cfg.dominates(block, latch);
        is_counted.then(|| (bound.1.wrapping_sub(start.1) as f32 / step.1 as f32).abs())
    }

    /// A value as a base and a constant offset.
    fn split(&self, value: Value) -> (Option<Base>, i32) {
        match self.function.values[value] {
            ValueDef::Const(word) => (None, word as i32),
            ValueDef::Address(symbol, offset) => (Some(Base::Symbol(symbol)), offset),
            _ => {
                let step = self.function.definition(value).and_then(|inst| constant_step(self.function, inst));
                let (base, offset) = step.unwrap_or((value, 0));
                (Some(Base::Value(base)), offset)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Base {
    Value(Value),
    Symbol(Symbol),
}

fn makes_call(function: &Function, block: Block) -> bool {
    function.body(block).any(|inst| inst.op.is_call() && !inst.op.is_pure())
}

fn is_return(exit: Exit) -> bool {
    matches!(exit, Exit::Return | Exit::XRet { .. })
}
