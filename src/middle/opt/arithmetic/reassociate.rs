//! Reassociation: regroups a sum where that saves an instruction.
//!
//! Each tree of additions is taken apart into terms (see `sums`), and put together again so that:
//!
//! - like terms merge or cancel, and constants meet;
//! - the constant comes last, where a load or store can take it as its offset;
//! - a value that is in a register comes first, so that each shift or product is part of the instruction that adds it;
//! - in a loop, where a constant may stay in a register, that comes first if no value can;
//! - before the loop passes, terms that a loop does not change come together, for `licm` to hoist as one.
//!
//! ```text
//! before:  W_[(p + 64) + ((i + 1) << 2)] = (a * b + c * d) + e;
//! after:   W_[(p + (i << 2)) + 68] = (e + a * b) + c * d;
//! ```
//!
//! Words wrap, so every grouping has the same value. A sum stays as it is unless the new one is cheaper.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use super::products::{find_signed_product, join_half_products};
use super::stretch::{Stretch, edit_stretches};
use super::sums::{Sum, Term, cost_of_adding};
use crate::ir::BinaryOp::{Add, Sub};
use crate::ir::{Block, Context, Function, Loops, Op, Value};
use crate::middle::opt::analysis::has_hazard;
use crate::middle::opt::rule::applied;
use crate::options::tuning;
use crate::target::OFFSETS;

pub fn reassociate(function: &mut Function, context: &Context) -> bool {
    regroup_all(function, context, None)
}

/// The same, and brings loop invariants together.
pub fn reassociate_for_loops(function: &mut Function, context: &Context) -> bool {
    regroup_all(function, context, Some(&Invariants::new(function)))
}

struct Invariants {
    loops: Arc<Loops>,
    /// The block of each value that differs between the iterations of some loop, or that is made from such a value.
    source: SecondaryMap<Value, Option<Block>>,
}

impl Invariants {
    fn new(function: &Function) -> Self {
        let mut found = Self { loops: function.loops(), source: SecondaryMap::new() };
        for &block in function.cfg().order.iter() {
            if found.loops.depth(block) == 0 {
                continue;
            }
            function.blocks[block].params.iter().for_each(|&param| found.source[param] = Some(block));
            for inst in function.body(block) {
                if has_hazard(inst) || inst.exact || !inst.args.iter().all(|&arg| found.holds(block, arg)) {
                    inst.results.iter().for_each(|&result| found.source[result] = Some(block));
                }
            }
        }
        found
    }

    /// Whether a value can be computed before the innermost loop around a block.
    fn holds(&self, block: Block, value: Value) -> bool {
        self.loops.innermost(block).is_some_and(|id| self.source[value].is_none_or(|at| !self.loops.contains(id, at)))
    }
}

fn regroup_all(function: &mut Function, context: &Context, invariants: Option<&Invariants>) -> bool {
    let stack = function.stack_values();
    let mut as_address = SecondaryMap::<Value, u32>::new();
    for access in function.cfg().insts(function).filter(|inst| inst.op.access().is_some()) {
        as_address[access.args[0]] += 1;
    }
    let (loops, invariants_stay) = (function.loops(), invariants.is_none());
    let keeps_constants = |block| loops.depth(block) > 0 && !tuning::FOR_SIZE[context.level()];
    edit_stretches(function, |stretch| {
        let block = stretch.block;
        let mut is_done = vec![false; stretch.insts.len()];
        for position in (0..stretch.insts.len()).rev() {
            let inst = stretch.at(position);
            if is_done[position] || inst.exact || !matches!(inst.op, Op::Binary(Add | Sub)) {
                continue;
            }
            let root = inst.results[0];
            // A place in the frame costs no more than Sp does.
            if stack.exact(root).is_some() {
                continue;
            }
            let invariants = invariants.filter(|it| !it.holds(block, root));
            let is_invariant = |value| invariants.is_some_and(|it| it.holds(block, value));
            let mut sum = stretch.sum(root, position, &|value| stack.exact(value).is_some() || is_invariant(value));
            sum.nodes.iter().for_each(|&node| is_done[node] = true);
            // Which word an address in the stack is subtracted from decides whether the result moves with the stack.
            if sum.nodes.len() < 2 && sum.terms.len() < 2
                || sum.terms.iter().any(|term| term.factor != 1 && stack.is_address(term.value))
            {
                continue;
            }
            let mut pays = join_invariants(stretch, &mut sum, is_invariant);
            pays |= join_half_products(stretch, &mut sum, context.options.target);
            pays |= find_signed_product(stretch, &mut sum);
            merge_like_terms(&mut sum);
            let is_address = as_address[root] == stretch.uses[root];
            if invariants_stay && !is_address && keeps_constants(block) {
                pays |= start_with_constant(stretch, &mut sum);
            }
            if pays || new_cost(&sum, is_address) < sum.cost {
                applied();
                let total = rebuild(stretch, sum, position);
                stretch.replace(root, total);
            }
        }
    })
}

fn merge_like_terms(sum: &mut Sum) {
    for term in std::mem::take(&mut sum.terms) {
        match sum.terms.iter_mut().find(|earlier| earlier.value == term.value) {
            Some(earlier) => earlier.factor = earlier.factor.wrapping_add(term.factor),
            None => sum.terms.push(term),
        }
    }
    sum.terms.retain(|term| term.factor != 0);
}

fn join_invariants(stretch: &mut Stretch, sum: &mut Sum, is_invariant: impl Fn(Value) -> bool) -> bool {
    if sum.terms.iter().filter(|term| is_invariant(term.value)).count() < 2 {
        return false;
    }
    applied();
    let mut terms: Vec<Term> = sum.terms.extract_if(.., |term| is_invariant(term.value)).collect();
    let factor = if terms.iter().all(|term| term.is_negative()) { u32::MAX } else { 1 };
    terms.iter_mut().for_each(|term| term.factor = term.factor.wrapping_mul(factor));
    let position = terms.iter().map(|term| term.position).max().unwrap_or_default();
    let value = rebuild(stretch, Sum { terms, ..Sum::default() }, position);
    sum.terms.push(Term { value, factor, position, is_fused: false });
    true
}

fn start_with_constant(stretch: &mut Stretch, sum: &mut Sum) -> bool {
    let has_start = sum.terms.iter().any(|term| term.is_plain() && !term.is_negative());
    if has_start || sum.constant == 0 || sum.terms.len() < 2 {
        return false;
    }
    applied();
    let value = stretch.function.constant(std::mem::take(&mut sum.constant));
    sum.terms.push(Term { value, factor: 1, position: 0, is_fused: false });
    true
}

/// The term to start with: the earliest positive one, and best one that needs no instruction.
fn first_term(sum: &Sum) -> Option<usize> {
    let positive = sum.terms.iter().enumerate().filter(|(_, term)| !term.is_negative());
    positive.min_by_key(|(_, term)| (!term.is_plain(), term.position)).map(|(index, _)| index)
}

/// The instructions that `rebuild` comes to.
fn new_cost(sum: &Sum, is_address: bool) -> usize {
    let constant = match is_address {
        // What is too far for an offset takes one addition; see `far_offsets`.
        true => usize::from(!OFFSETS.contains(&(sum.constant as i32))),
        false => cost_of_adding(sum.constant),
    };
    match first_term(sum) {
        Some(first) => sum.terms.len() - usize::from(sum.terms[first].is_plain()) + constant,
        None if sum.terms.is_empty() => 0,
        None => sum.terms.len() + cost_of_adding(sum.constant),
    }
}

/// Computes a sum by `last`, which no term's position is after.
fn rebuild(stretch: &mut Stretch, mut sum: Sum, last: usize) -> Value {
    let Some(first) = first_term(&sum).map(|index| sum.terms.remove(index)) else {
        let start = stretch.function.constant(sum.constant);
        return stretch.add_terms(start, 0, sum.terms).0;
    };
    let start = stretch.magnitude(first, first.position);
    let (total, _) = stretch.add_terms(start, first.position, sum.terms);
    if sum.constant == 0 { total } else { stretch.binary(last, Add, total, sum.constant) }
}
