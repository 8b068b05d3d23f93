//! Inlines a recursive procedure's base case at its own calls, half or more of which would return at once.
//!
//! ```text
//! before:  f(n) { if (n < 2) { return (n); } (x) = call f(n - 1); ... }
//! after:   f(n) { if (n < 2) { return (n); } if (n - 1 < 2) { x = n - 1; } else { (x) = call f(n - 1); } ... }
//! ```

use super::splice::{InlineSite, inline_sites};
use crate::ir::{Block, CallInfo, Context, Edge, Exit, Function, Inlining, Terminator, ValueDef};
use crate::middle::opt::analysis::{FrameUse, has_call, size};
use crate::middle::opt::clean::clean;
use crate::middle::opt::rule::applied;
use crate::options::tuning;

const LONGEST_TEST: usize = 3;
const LONGEST_BASE_CASE: usize = 8;

/// What a procedure may come to by being inlined into itself whole, which some levels do first.
const LARGEST_SELF_INLINED: usize = 130;

pub fn inline_recursion(function: &mut Function, context: &Context) {
    let is_wanted = tuning::INLINES_BASE_CASE[context.level()] && function.attributes.inlining != Inlining::Never;
    if !is_wanted || !FrameUse::of(function).is_self_contained() {
        return;
    }
    let Some(guard) = base_case(function) else { return };
    let whole = function.clone();
    let each = size(function, &function.cfg().order);
    for _ in 0..tuning::SELF_INLINING[context.level()] {
        if size(function, &function.cfg().order) + each * own_calls(function).len() <= LARGEST_SELF_INLINED {
            replace_own_calls(function, &whole, context);
        }
    }
    replace_own_calls(function, &guard, context);
}

fn own_calls(function: &Function) -> Vec<InlineSite> {
    let is_own = |site: &InlineSite| site.callee == function.symbol && site.is_call() && !site.has_roots;
    inline_sites(function).into_iter().filter(is_own).collect()
}

fn replace_own_calls(function: &mut Function, copy: &Function, context: &Context) {
    own_calls(function).iter().for_each(|site| site.splice(function, copy));
    clean(function, context);
}

/// An equivalent procedure, which returns at once if its first test says so, and otherwise jumps to this one.
fn base_case(function: &Function) -> Option<Function> {
    let is_short = |block, longest| function.body(block).len() <= longest && !has_call(function, block);
    let can_repeat = |block: Block| function.body(block).all(|inst| inst.op.is_pure() && !inst.exact);
    // Recursion that has become a loop makes its first test in the header.
    let entry = &function.blocks[function.root];
    let is_way_in = entry.insts.is_empty() && entry.terminator.exit == Exit::Goto;
    let first = if is_way_in { entry.terminator.edges[0].target } else { function.root };
    let test = &function.blocks[first].terminator;
    let returns = |edge: &Edge| matches!(function.blocks[edge.target].terminator.exit, Exit::XRet { .. });
    let quick = test.edges.iter().position(|edge| returns(edge) && is_short(edge.target, LONGEST_BASE_CASE))?;
    if !matches!(test.exit, Exit::Branch { .. }) || !is_short(first, LONGEST_TEST) || !can_repeat(first) {
        return None;
    }
    applied();
    let mut guard = function.clone();
    let slow = guard.add_block();
    let mut args = vec![guard.immediate(ValueDef::Address(function.symbol, 0))];
    args.extend(&entry.params);
    let info = CallInfo { bounded: function.attributes.bounded, ..CallInfo::default() };
    guard.blocks[slow].terminator = Terminator::new(Exit::XJump { info, linked: false }, &args, Vec::new(), test.span);
    guard.blocks[first].terminator.edges[1 - quick] = Edge::to(slow);
    Some(guard)
}
