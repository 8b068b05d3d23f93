//! `switch`: dense clusters of cases become jump tables, and a binary search finds the cluster.
//!
//! Neighbouring values with one target form a range, and ranges that are close enough together form a cluster. Up to
//! `LINEAR_CLUSTERS` are tested one after another. A 64-bit value is dispatched on its high word, then on its low one.
//!
//! ```text
//! case 1: a;  case 2: b;  case 4: c;  case 5: d;  case 900, 901: e;  default: z
//!
//! if x - 1 <= 4 { table[x - 1] of a, b, z, c, d } else if x - 900 <= 1 { e } else { z }
//! ```

use super::lowerer::{Lowerer, Lowering};
use crate::base::Span;
use crate::front::arith::Rvalue;
use crate::front::tree::Switch;
use crate::ir::{Block, Comparison, Edge, Exit, Value};

/// With fewer ranges than this, comparisons beat a table.
const LEAST_TABLE_RANGES: usize = 4;

/// A table may have this many entries for each of its ranges, which is about what comparing with one takes in bytes.
const ENTRIES_PER_RANGE: u64 = 8;

const LINEAR_CLUSTERS: usize = 3;

/// A value, and the arm that it leads to.
type Case = (u64, Block);

/// Consecutive values that lead to one block.
#[derive(Clone, Copy)]
struct CaseRange {
    low: u32,
    high: u32,
    target: Block,
}

/// The word that is dispatched on.
#[derive(Clone, Copy)]
struct Scrutinee {
    word: Value,
    /// Where a value with no case goes, unless the source promises that there is none.
    otherwise: Option<Block>,
    span: Span,
}

impl Lowerer<'_, '_> {
    pub fn switch(&mut self, switch: &Switch) -> Lowering<()> {
        let (value, span) =
            (self.make_calls(&switch.value).and_then(|()| self.value(&switch.value)), switch.value.span);
        let arms: Vec<Block> = switch.arms.iter().map(|_| self.function.add_block()).collect();
        let cases: Vec<Case> = switch.cases.iter().map(|&(value, arm)| (value, arms[arm])).collect();
        let after = self.function.add_block();
        let default = switch.default.as_ref().map(|body| (self.function.add_block(), body));
        let otherwise = default.map(|default| default.0).or((!switch.is_exhaustive).then_some(after));
        let arm_of = |value| cases.iter().find(|case| case.0 == value).map(|case| case.1).or(otherwise);
        match (switch.value.as_number().and_then(arm_of), value) {
            // As with an `if`, the other arms cannot be reached, which an `inline for` relies on.
            (Some(arm), _) => self.goto(arm, span),
            (None, Ok(value)) => self.dispatch(value, &cases, otherwise, span),
            (None, Err(_)) => {}
        }
        for (block, body) in arms.into_iter().zip(&switch.arms).chain(default) {
            self.block = block;
            self.statements(&body.statements);
            self.goto_then(after, after, body.end);
        }
        self.block = after;
        value.map(drop)
    }

    fn dispatch(&mut self, value: Rvalue, cases: &[Case], otherwise: Option<Block>, span: Span) {
        let low_words = |cases: &[Case]| cases.iter().map(|case| (case.0 as u32, case.1)).collect::<Vec<_>>();
        let low = Scrutinee { word: value.low(), otherwise, span };
        if value.ty.words() == 1 {
            return self.search_word(low, &low_words(cases), value.ty.mask() as u32);
        }
        let groups: Vec<_> = cases.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32).collect();
        let high_words = Vec::from_iter(groups.iter().map(|it| ((it[0].0 >> 32) as u32, self.function.add_block())));
        self.search_word(Scrutinee { word: value.high(), ..low }, &high_words, u32::MAX);
        for (group, (_, block)) in groups.into_iter().zip(high_words) {
            self.block = block;
            self.search_word(low, &low_words(group), u32::MAX);
        }
    }

    fn search_word(&mut self, on: Scrutinee, cases: &[(u32, Block)], most: u32) {
        // If every value is promised to have a case, the values between two cases of one arm may as well lead there.
        let are_one = |a: &(u32, Block), b: &(u32, Block)| a.1 == b.1 && (a.0 + 1 == b.0 || on.otherwise.is_none());
        let range = |run: &[(u32, Block)]| CaseRange { low: run[0].0, high: run[run.len() - 1].0, target: run[0].1 };
        let ranges: Vec<CaseRange> = cases.chunk_by(are_one).map(range).collect();
        self.search(on, &clusters(&ranges), 0, most);
    }

    /// Ends the current block. The word is known to lie in `least..=most`.
    fn search(&mut self, on: Scrutinee, clusters: &[&[CaseRange]], mut least: u32, most: u32) {
        if clusters.len() > LINEAR_CLUSTERS {
            let (below, above) = clusters.split_at(clusters.len() / 2);
            let (pivot, lower, upper) = (above[0][0].low, self.function.add_block(), self.function.add_block());
            let is_below = self.builder(on.span).compare(Comparison::LtU, on.word, pivot);
            self.branch_then(is_below, None, [lower, upper], lower, on.span);
            self.search(on, below, least, pivot - 1);
            self.block = upper;
            return self.search(on, above, pivot, most);
        }
        for (index, cluster) in clusters.iter().enumerate() {
            let (low, high, is_last) = (cluster[0].low, cluster[cluster.len() - 1].high, index + 1 == clusters.len());
            let mut builder = self.builder(on.span);
            if (least, most) == (low, high) || (is_last && on.otherwise.is_none()) {
                return self.enter_cluster(on, cluster);
            }
            let is_inside = if low == high {
                builder.compare(Comparison::Eq, on.word, low)
            } else if low == least && cluster.len() == 1 {
                builder.compare(Comparison::LeU, on.word, high)
            } else {
                let offset = builder.sub(on.word, low);
                builder.compare(Comparison::LeU, offset, high - low)
            };
            let outside = match on.otherwise {
                Some(otherwise) if is_last => otherwise,
                _ => self.function.add_block(),
            };
            if let [range] = cluster {
                self.branch_then(is_inside, None, [range.target, outside], outside, on.span);
            } else {
                let inside = self.function.add_block();
                self.branch_then(is_inside, None, [inside, outside], inside, on.span);
                self.enter_cluster(on, cluster);
                self.block = outside;
            }
            if low == least {
                least = high.wrapping_add(1);
            }
        }
        if let (Some(otherwise), []) = (on.otherwise, clusters) {
            self.goto(otherwise, on.span);
        }
    }

    /// Ends the current block, where the word is known to lie within the cluster.
    fn enter_cluster(&mut self, on: Scrutinee, cluster: &[CaseRange]) {
        if let [range] = cluster {
            return self.goto(range.target, on.span);
        }
        let (start, mut edges) = (cluster[0].low, Vec::new());
        for range in cluster {
            edges.resize((range.low - start) as usize, Edge::to(on.otherwise.unwrap_or(range.target)));
            edges.resize((range.high - start) as usize + 1, Edge::to(range.target));
        }
        let index = self.builder(on.span).sub(on.word, start);
        self.leave(Exit::Switch, &[index], edges, on.span);
    }
}

/// Divides ranges into runs that are worth a table, and single ones.
fn clusters(mut ranges: &[CaseRange]) -> Vec<&[CaseRange]> {
    let mut clusters = Vec::new();
    while let Some(first) = ranges.first() {
        let is_dense = |&(index, range): &(usize, &CaseRange)| {
            u64::from(range.high - first.low) < ENTRIES_PER_RANGE * (index + 1).max(LEAST_TABLE_RANGES) as u64
        };
        let dense = ranges.iter().enumerate().take_while(is_dense).count();
        let (cluster, rest) = ranges.split_at(if dense >= LEAST_TABLE_RANGES { dense } else { 1 });
        clusters.push(cluster);
        ranges = rest;
    }
    clusters
}
