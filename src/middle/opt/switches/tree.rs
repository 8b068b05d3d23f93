//! Finds the trees of tests on one value, and divides the value's range by the edge on which each part leaves the tree.
//!
//! A tree grows from its root by blocks that do nothing but test the value, and that only the tree leads to.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::ir::{Block, Cfg, Comparison, Edge, Exit, Function, InstData, Op, Value, constant_step};
use crate::middle::opt::analysis::{Range, SIGN_BIT, ValueRanges, algebraic_definition, as_comparison, is_fresh};
use crate::options::{Level, tuning};

/// Bounds the work on a long chain of tests. What is left over makes a tree of its own.
const MOST_TESTS: usize = 64;

/// How many constants may be added to the operand on the way to a test.
const MOST_STEPS: usize = 3;

pub struct Tree {
    /// The root comes first, and each block after those that lead to it.
    pub tests: Vec<Test>,
    pub operand: Value,
    /// A *key* is the operand plus this, so that the unsigned order of keys is the order that the tests use.
    pub bias: u32,
    /// Ascending and without gaps. Neighbours have different exits.
    pub segments: Vec<Segment>,
    /// The distinct edges out of the tree.
    pub exits: Vec<Edge>,
}

/// A block's test of the operand plus `offset`.
#[derive(Clone, Copy)]
pub struct Test {
    pub block: Block,
    pub offset: u32,
    pub kind: TestKind,
}

#[derive(Clone, Copy)]
pub enum TestKind {
    Compare(Comparison, u32),
    /// With so many entries.
    Table(usize),
}

/// The keys from `low` to `high`, which all leave by one edge.
#[derive(Clone)]
pub struct Segment {
    pub low: u32,
    pub high: u32,
    pub exit: usize,
    /// The tests on the way there, for the widest part of the segment that takes one way.
    pub route: Vec<Test>,
}

pub fn find_trees(function: &Function, level: Level) -> Vec<Tree> {
    let cfg = function.cfg();
    let (mut is_taken, mut trees, mut ranges) = (SecondaryMap::<Block, bool>::new(), Vec::new(), None);
    for &root in &cfg.order {
        let (false, Some(operand)) = (is_taken[root], root_operand(function, root)) else { continue };
        let tests = grow(function, &cfg, root, operand);
        if let [] | [Test { kind: TestKind::Compare(..), .. }] = tests[..] {
            continue;
        }
        tests.iter().for_each(|test| is_taken[test.block] = true);
        let range = match tuning::USES_RANGES[level] {
            true => ranges.get_or_insert_with(|| ValueRanges::for_procedure(function)).at(operand, root),
            false => Range::FULL,
        };
        trees.push(Tree::new(function, tests, operand, range));
    }
    trees
}

/// The value that a block tests, if that can be used at its end without making it live across a call.
fn root_operand(function: &Function, block: Block) -> Option<Value> {
    let (mut operand, _) = tested(function, block)?;
    let condition = function.blocks[block].terminator.args[0];
    if operand != condition && !is_fresh(function, block, condition) {
        return None;
    }
    if let Some((base, _)) = step_back(function, operand)
        && is_fresh(function, block, operand)
    {
        operand = base;
    }
    (!function.is_immediate(operand)).then_some(operand)
}

fn step_back(function: &Function, value: Value) -> Option<(Value, i32)> {
    constant_step(function, algebraic_definition(function, value)?)
}

/// A branch with a hint from the source stays as it is.
fn tested(function: &Function, block: Block) -> Option<(Value, TestKind)> {
    let terminator = &function.blocks[block].terminator;
    match terminator.exit {
        Exit::Switch => Some((terminator.args[0], TestKind::Table(terminator.edges.len()))),
        Exit::Branch { likely: None } => match as_comparison(function, terminator.args[0]) {
            Some((comparison, value, other)) => {
                Some((value, TestKind::Compare(comparison, function.as_constant(other)?)))
            }
            None => Some((terminator.args[0], TestKind::Compare(Comparison::Ne, 0))),
        },
        _ => None,
    }
}

fn offset_from(function: &Function, value: Value, operand: Value) -> Option<u32> {
    let back = |&(value, total): &(Value, u32)| {
        step_back(function, value).map(|(from, step)| (from, total.wrapping_add_signed(step)))
    };
    let mut chain = std::iter::successors(Some((value, 0)), back).take(1 + MOST_STEPS);
    chain.find(|&(value, _)| value == operand).map(|(_, offset)| offset)
}

fn grow(function: &Function, cfg: &Cfg, root: Block, operand: Value) -> Vec<Test> {
    let test_in = |block: Block| {
        let (value, kind) = tested(function, block)?;
        Some(Test { block, offset: offset_from(function, value, operand)?, kind })
    };
    let serves_a_test = |inst: &InstData| {
        (matches!(inst.op, Op::Compare(_)) || constant_step(function, inst).is_some())
            && !inst.exact
            && offset_from(function, inst.args[0], operand).is_some()
            && function.is_immediate(inst.args[1])
    };
    let (mut tests, mut arrivals, mut next) = (Vec::from_iter(test_in(root)), FxHashMap::default(), 0);
    while let Some(&Test { block, .. }) = tests.get(next) {
        for target in function.successors(block) {
            let arrived = arrivals.entry(target).and_modify(|count| *count += 1).or_insert(1);
            if *arrived == cfg.predecessors(target).len()
                && tests.len() < MOST_TESTS
                && function.blocks[target].params.is_empty()
                && function.body(target).all(serves_a_test)
            {
                tests.extend(test_in(target));
            }
        }
        next += 1;
    }
    tests
}

impl Tree {
    fn new(function: &Function, tests: Vec<Test>, operand: Value, range: Range) -> Self {
        let is_signed = |test: &Test| matches!(test.kind, TestKind::Compare(comparison, _) if comparison.is_signed());
        let wraps = |range: Range| range.low() > range.high();
        let prefers_signed = tests.iter().any(is_signed) || wraps(range) && !wraps(range.plus(SIGN_BIT));
        let bias = if prefers_signed && !range.is_natural() { SIGN_BIT } else { 0 };
        let mut tree = Self { tests, operand, bias, segments: Vec::new(), exits: Vec::new() };
        let (least, most) = range.plus(bias).unsigned();
        let (mut key, mut widest) = (Some(least), 0);
        let mut numbers = FxHashMap::default();
        while let Some(low) = key.filter(|&key| key <= most) {
            let (edge, route, width) = tree.follow(function, low.wrapping_sub(bias));
            let high = low.saturating_add(width).min(most);
            key = high.checked_add(1);
            // A key that the source promises not to occur may go anywhere.
            let Some(edge) = edge else { continue };
            let exit = *numbers.entry((edge.target, &edge.args)).or_insert(tree.exits.len());
            if exit == tree.exits.len() {
                tree.exits.push(edge.clone());
            }
            match tree.segments.last_mut() {
                Some(last) if last.exit == exit && high - low <= widest => last.high = high,
                Some(last) if last.exit == exit => (last.high, last.route, widest) = (high, route, high - low),
                last => {
                    last.into_iter().for_each(|last| last.high = low - 1);
                    tree.segments.push(Segment { low, high, exit, route });
                    widest = high - low;
                }
            }
        }
        tree
    }

    /// The edge by which a word leaves, the tests on the way, and how many words after it take the same way.
    fn follow<'f>(&self, function: &'f Function, word: u32) -> (Option<&'f Edge>, Vec<Test>, u32) {
        let (mut test, mut route, mut width) = (self.tests[0], Vec::new(), u32::MAX);
        loop {
            route.push(test);
            let seen = word.wrapping_add(test.offset);
            let (index, alike) = match test.kind {
                TestKind::Compare(comparison, other) => {
                    let words = |comparison| Range::satisfying(comparison, Range::constant(other));
                    match words(comparison).filter(|range| range.contains(seen)) {
                        Some(range) => (0, range),
                        None => (1, words(comparison.negated()).unwrap_or_default()),
                    }
                }
                TestKind::Table(entries) if (seen as usize) < entries => (seen as usize, Range::constant(seen)),
                TestKind::Table(entries) => (entries, Range::new(entries as u32, u32::MAX)),
            };
            width = width.min(alike.high().wrapping_sub(seen));
            let edge = function.blocks[test.block].terminator.edges.get(index);
            match edge.and_then(|edge| self.tests[1..].iter().find(|next| next.block == edge.target)) {
                Some(&next) => test = next,
                None => return (edge, route, width),
            }
        }
    }
}
