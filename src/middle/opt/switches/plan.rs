//! Finds the cheapest way to tell a tree's segments apart, by dynamic programming over their runs.
//!
//! A cost is in bytes, and counts each expected cycle as some number of them. Every exit is taken to be as likely as
//! any other, except that those which leave a loop are rare, and those which the source tests first are a little
//! commoner.

use super::tree::{Segment, Test, TestKind, Tree};
use crate::ir::{Function, Value, ValueDef};
use crate::middle::opt::analysis::SIGN_BIT;
use crate::options::{Level, tuning};

/// Bounds the work, which is cubic.
const MOST_SEGMENTS: usize = 96;

const LONGEST_TABLE: u32 = 1024;

/// With more exits than this, a jump table is taken to need two bytes for an entry.
const NEAR_EXITS: usize = 12;

/// How many times the cycles of a tree in a loop count, and how much rarer than the others an exit from the loop is.
const LOOP_FACTOR: f32 = 4.0;

/// The share of its weight that a segment loses for each test that the source makes on the way.
const DEPTH_DISCOUNT: f32 = 0.2;

/// Bytes and cycles. A branch is taken half of the time.
type Price = (f32, f32);
const COMPARE: Price = (4.5, 2.75);
const ZERO_TEST: Price = (3.5, 2.25);
const WIDE_CONSTANT: Price = (2.0, 0.0);
const SUBTRACTION: Price = (3.0, 1.0);
const JUMP_TABLE: Price = (4.0, 6.0);
const BIT_TEST: Price = (10.0, 4.0);
const LOAD: Price = (8.0, 4.0);
/// What an exit costs that must set a constant and jump.
const CONSTANT_EXIT: Price = (4.0, 2.0);

/// Code for a run of segments. The numbers are keys.
pub enum Plan {
    Exit(usize),
    /// The first plan for the keys from `low` to `high`, and the second for all others.
    Within {
        low: u32,
        high: u32,
        ways: Box<[Plan; 2]>,
    },
    /// The first plan for the keys below the pivot.
    Below {
        pivot: u32,
        ways: Box<[Plan; 2]>,
    },
    /// The first exit if bit `31 - (key - base)` of the mask is set.
    Bits {
        base: u32,
        mask: u32,
        exits: [usize; 2],
    },
    /// A jump table, for these segments.
    Table(std::ops::RangeInclusive<usize>),
    /// The exits of these segments differ only in constant arguments, which are loaded or computed.
    LookUp(std::ops::RangeInclusive<usize>),
}

pub struct Prices {
    /// For each segment, the bytes that a cycle on the way to it is worth.
    weights: Vec<f32>,
    entry_bytes: f32,
}

impl Prices {
    pub fn new(function: &Function, tree: &Tree, level: Level) -> Self {
        let (loops, root) = (function.loops(), tree.tests[0].block);
        let mut shares = vec![0.0; tree.exits.len()];
        tree.segments.iter().for_each(|segment| shares[segment.exit] += 1.0);
        let weight = |segment: &Segment| {
            let rarity = if loops.is_exit(root, tree.exits[segment.exit].target) { LOOP_FACTOR } else { 1.0 };
            1.0 / (rarity * shares[segment.exit] * (1.0 + DEPTH_DISCOUNT * segment.route.len() as f32))
        };
        let repeats = if loops.depth(root) > 0 { LOOP_FACTOR } else { 1.0 };
        let worth = tuning::BYTES_FOR_A_CYCLE[level] as f32 * repeats;
        let total: f32 = tree.segments.iter().map(weight).sum();
        let weights = tree.segments.iter().map(|segment| worth * weight(segment) / total).collect();
        Self { weights, entry_bytes: if tree.exits.len() > NEAR_EXITS { 2.0 } else { 1.0 } }
    }

    /// The cost of the tests that are there now.
    pub fn of_tree(&self, tree: &Tree) -> f32 {
        let price = |test: &Test| {
            let has_subtraction = test.offset != 0
                && match test.kind {
                    // The test of its bounds has made it.
                    TestKind::Table(_) => tree.tests.iter().filter(|other| other.offset == test.offset).count() == 1,
                    TestKind::Compare(..) => true,
                };
            let own = match test.kind {
                TestKind::Compare(_, word) => comparison(word),
                TestKind::Table(entries) => sum(JUMP_TABLE, (entries as f32 * self.entry_bytes, 0.0)),
            };
            if has_subtraction { sum(own, SUBTRACTION) } else { own }
        };
        let cycles = tree.segments.iter().map(|segment| segment.route.iter().map(|test| price(test).1).sum::<f32>());
        let bytes: f32 = tree.tests.iter().map(|test| price(test).0).sum();
        bytes + cycles.zip(&self.weights).map(|(cycles, weight)| cycles * weight).sum::<f32>()
    }
}

fn sum(a: Price, b: Price) -> Price {
    (a.0 + b.0, a.1 + b.1)
}

fn comparison(word: u32) -> Price {
    match word {
        0 => ZERO_TEST,
        1..=256 => COMPARE,
        _ => sum(COMPARE, WIDE_CONSTANT),
    }
}

pub fn cheapest_plan(function: &Function, tree: &Tree, prices: &Prices) -> Option<(f32, Plan)> {
    let count = tree.segments.len();
    if !(1..=MOST_SEGMENTS).contains(&count) {
        return None;
    }
    let best = vec![[(0.0, Choice::Exit); 2]; count * count];
    let mut planner = Planner { function, tree, prices, best };
    for length in 2..=count {
        for first in 0..=count - length {
            planner.solve(first, first + length - 1);
        }
    }
    let whole = Run { first: 0, last: count - 1, is_open: false };
    Some((planner.best(whole).0, planner.plan(whole)))
}

/// Some segments, which the key is known to be in. If it `is_open`, a lower key may stand for one of the first segment.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    last: usize,
    is_open: bool,
}

#[derive(Clone, Copy)]
enum Choice {
    Exit,
    /// Before this segment.
    Split(usize),
    /// The outer two segments have one exit, and a test picks out all that lie between.
    Inner,
    /// The first and third have one exit, and a test picks out the second.
    Second,
    Bits {
        base: u32,
        exit: usize,
    },
    Table,
    LookUp,
}

struct Planner<'a> {
    function: &'a Function,
    tree: &'a Tree,
    prices: &'a Prices,
    /// For each first and last segment, closed and open.
    best: Vec<[(f32, Choice); 2]>,
}

impl Planner<'_> {
    fn best(&self, run: Run) -> (f32, Choice) {
        self.best[run.first * self.tree.segments.len() + run.last][usize::from(run.is_open)]
    }

    fn solve(&mut self, first: usize, last: usize) {
        let (segments, bias) = (&self.tree.segments, self.tree.bias);
        let weight: f32 = self.prices.weights[first..=last].iter().sum();
        let cost = |price: Price| price.0 + weight * price.1;
        let shift = |key: u32| if key == bias { 0.0 } else { cost(SUBTRACTION) };
        let within = |low: u32, high: u32| match high - low {
            0 => cost(comparison(low ^ bias)),
            span => cost(comparison(span)) + shift(low),
        };
        let (low, entries) = (segments[first].low, segments[last].high - segments[first].low);
        let cheapest = [false, true].map(|is_open| {
            let run = Run { first, last, is_open };
            let split = |at: usize| {
                let [below, above] = [Run { last: at - 1, ..run }, Run { first: at, last, is_open: false }];
                let word = self.lone_key(run, at).unwrap_or(segments[at].low) ^ bias;
                (cost(comparison(word)) + self.best(below).0 + self.best(above).0, Choice::Split(at))
            };
            let mut options = vec![(first + 1..=last).map(split).min_by(|a, b| a.0.total_cmp(&b.0))];
            if last > first + 1 && segments[first].exit == segments[last].exit {
                let (inner, choice) = self.best(Run { first: first + 1, last: last - 1, is_open: false });
                let (low, high) = (segments[first + 1].low, segments[last - 1].high);
                // A table's index is the distance that the test has computed.
                let shared = if matches!(choice, Choice::Table | Choice::LookUp) { shift(low) } else { 0.0 };
                options.push(Some((within(low, high) + inner - shared, Choice::Inner)));
            }
            if last > first + 2 && segments[first].exit == segments[first + 2].exit {
                let (second, rest) = (&segments[first + 1], self.best(Run { first: first + 2, last, is_open: true }));
                options.push(Some((within(second.low, second.high) + rest.0, Choice::Second)));
            }
            if !is_open {
                let bits = self.bit_test(run);
                options.push(bits.map(|(base, exit)| (cost(BIT_TEST) + shift(base), Choice::Bits { base, exit })));
            }
            if !is_open && entries < LONGEST_TABLE {
                let table = cost(JUMP_TABLE) + (entries + 1) as f32 * self.prices.entry_bytes;
                options.push(Some((table + shift(low), Choice::Table)));
                options.push(self.look_up(run).map(|price| (cost(price) + shift(low), Choice::LookUp)));
            }
            options.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a run can be split")
        });
        self.best[first * segments.len() + last] = cheapest;
    }

    /// The one key on either side of a split, if there is only one.
    fn lone_key(&self, run: Run, at: usize) -> Option<u32> {
        let (first, last) = (&self.tree.segments[run.first], &self.tree.segments[run.last]);
        if at == run.first + 1 && first.low == first.high && !run.is_open {
            return Some(first.low);
        }
        (at == run.last && last.low == last.high).then_some(last.low)
    }

    /// If a run has two exits, the base and exit of a mask. A shift looks at the low byte of its count, and gives 0
    /// from 32 on, so keys that are near enough to the mask need no test of its bounds.
    fn bit_test(&self, run: Run) -> Option<(u32, usize)> {
        let segments = &self.tree.segments[run.first..=run.last];
        if segments.len() < 3 || segments.windows(3).any(|three| three[0].exit != three[2].exit) {
            return None;
        }
        let (least, most) = (segments[0].low, segments[segments.len() - 1].high);
        let candidates = segments[..2].iter().filter_map(|first| {
            let high = segments.iter().rfind(|segment| segment.exit == first.exit)?.high;
            let fits = |&base: &u32| base <= first.low && high - base < 32 && most - base < 256;
            let base = [self.tree.bias, first.low].into_iter().find(fits)?;
            (base.saturating_sub(least) <= 256 - 32).then_some((base, first.exit))
        });
        candidates.min_by_key(|&(base, _)| base != self.tree.bias)
    }

    /// The price of loading a run's arguments, less that of setting them on each exit.
    fn look_up(&self, run: Run) -> Option<Price> {
        let segments = &self.tree.segments[run.first..=run.last];
        let edge = |segment: &Segment| &self.tree.exits[segment.exit];
        let first = edge(&segments[0]);
        // The runtime reads no tables, so that its times do not depend on the memory's. Two exits are a selection.
        if self.function.attributes.runtime
            || segments.len() < 3
            || segments.iter().any(|segment| edge(segment).target != first.target)
        {
            return None;
        }
        let mut exits: Vec<usize> = segments.iter().map(|segment| segment.exit).collect();
        exits.sort_unstable();
        exits.dedup();
        let entries = (segments[segments.len() - 1].high - segments[0].low + 1) as f32;
        let mut price = (-CONSTANT_EXIT.0 * (exits.len() - 1) as f32, -CONSTANT_EXIT.1);
        for position in 0..first.args.len() {
            price = match column(self.function, self.tree, segments, position)? {
                Column::Same(_) => price,
                Column::Linear { step: 1, .. } => sum(price, SUBTRACTION),
                Column::Linear { .. } => sum(price, sum(SUBTRACTION, SUBTRACTION)),
                Column::Loaded { bytes } => sum(price, sum(LOAD, (entries * bytes as f32, 0.0))),
            };
        }
        Some(price)
    }

    fn plan(&self, run: Run) -> Plan {
        let (Run { first, last, .. }, segments) = (run, &self.tree.segments);
        let closed = |first, last| self.plan(Run { first, last, is_open: false });
        let within = |low, high, inside, outside| Plan::Within { low, high, ways: Box::new([inside, outside]) };
        match self.best(run).1 {
            Choice::Exit => Plan::Exit(segments[first].exit),
            Choice::Split(at) => {
                let (below, above) = (self.plan(Run { last: at - 1, ..run }), closed(at, last));
                match self.lone_key(run, at) {
                    Some(key) if key < segments[at].low => within(key, key, below, above),
                    Some(key) => within(key, key, above, below),
                    None => Plan::Below { pivot: segments[at].low, ways: Box::new([below, above]) },
                }
            }
            Choice::Inner => {
                let (low, high) = (segments[first + 1].low, segments[last - 1].high);
                within(low, high, closed(first + 1, last - 1), Plan::Exit(segments[first].exit))
            }
            Choice::Second => {
                let (second, rest) = (&segments[first + 1], self.plan(Run { first: first + 2, last, is_open: true }));
                within(second.low, second.high, Plan::Exit(second.exit), rest)
            }
            Choice::Bits { base, exit } => {
                let keys = segments[first..=last].iter().filter(|it| it.exit == exit).flat_map(|it| it.low..=it.high);
                let mask = keys.fold(0, |mask, key| mask | SIGN_BIT >> (key - base));
                let other = segments[first + usize::from(segments[first].exit == exit)].exit;
                Plan::Bits { base, mask, exits: [exit, other] }
            }
            Choice::Table => Plan::Table(first..=last),
            Choice::LookUp => Plan::LookUp(first..=last),
        }
    }
}

/// How an argument depends on the key.
pub enum Column {
    Same(Value),
    /// From the lowest key on.
    Linear {
        start: u32,
        step: u32,
    },
    Loaded {
        bytes: u32,
    },
}

/// For segments whose exits have one target, if they pass it one value or constants.
pub fn column(function: &Function, tree: &Tree, segments: &[Segment], position: usize) -> Option<Column> {
    let args = || segments.iter().map(|segment| tree.exits[segment.exit].args[position]);
    let first = args().next()?;
    if args().all(|arg| arg == first) {
        return Some(Column::Same(first));
    }
    let Some(words) = args().map(|arg| function.as_constant(arg)).collect::<Option<Vec<u32>>>() else {
        let is_constant = |arg| matches!(function.values[arg], ValueDef::Const(_) | ValueDef::Address(..));
        return args().all(is_constant).then_some(Column::Loaded { bytes: 4 });
    };
    let step = words[1].wrapping_sub(words[0]);
    if segments.iter().all(|it| it.low == it.high) && words.windows(2).all(|it| it[1].wrapping_sub(it[0]) == step) {
        return Some(Column::Linear { start: words[0], step });
    }
    let bits = 32 - words.iter().fold(0, |all, word| all | word).leading_zeros();
    Some(Column::Loaded { bytes: bits.div_ceil(8).next_power_of_two() })
}
