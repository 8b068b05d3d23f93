//! Places the checks for stack overflow, and removes the claims that have said how much to check for.
//!
//! `prologues` checks once for all that is used at a constant distance from the entry Sp. Any other Sp is checked where
//! it is first used, for the lowest address that is used through it:
//!
//! ```text
//! v4 = setsp v3               v4 = setsp v3
//! claim(down) v4              v5 = add v4, -12
//! xstore [v4-4], n            v6 = stackcheck v5
//! xstore [v4-8], x            xstore [v6+8], n
//! v5 = add v4, -12            xstore [v6+4], x
//! v6 = xcall @g(v5)           v7 = xcall @g(v6)
//! ```

use rayon::prelude::*;

use super::frames::point_calls_at_stack;
use super::needs::{LARGEST_NEED, Needs, StackUse, stack_uses};
use super::prologues::add_prologues;
use super::rebase::rebase;
use super::relocate::relocate_across_checks;
use super::rewriter::Rewriter;
use crate::ir::{Base, BlockData, Convention, Function, Module, Op};
use crate::options::Options;
use crate::target::abi::STACK_STUBS;

pub fn place_checks(module: &mut Module, options: &Options) {
    for stub in STACK_STUBS {
        module.globals.find_or_declare(stub);
    }
    let needs = Needs::of(module);
    module.functions.par_iter_mut().for_each(|function| {
        function.split_critical_edges();
        if !function.attributes.bounded {
            check_other_bases(function, &needs);
        } else if !function.attributes.runtime {
            let uses = stack_uses(function);
            assert!(uses.iter().all(|used| used.base == Base::Entry), "`{}` has lost its bound", function.name);
        }
        if function.convention == Convention::Cmm {
            add_prologues(function, &needs, options.level);
        }
        for block in function.blocks.values_mut() {
            block.insts.retain(|&inst| !matches!(function.insts[inst].op, Op::Claim(_)));
        }
        rebase(function);
        if function.interface.callee_stack > 0 {
            point_calls_at_stack(function);
        }
    });
}

/// Checks each Sp that is at no constant distance from the entry's. A check covers all the uses that it dominates, as a
/// second one might move the stack while an address in it is stored. A stack of the program's own never moves.
fn check_other_bases(function: &mut Function, needs: &Needs) {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let mut wanted: Vec<(StackUse, i32)> = Vec::new();
    for used in stack_uses(function) {
        let lowest = needs.lowest(&used).clamp(-LARGEST_NEED, 0) as i32;
        let is_in_use_already = lowest == 0 && (matches!(used.base, Base::Switched(_)) || used.inst.is_none());
        if used.base == Base::Entry || is_in_use_already {
            continue;
        }
        let may_move = matches!(used.base, Base::Moved(base) if stack.address(base).is_none_or(|at| !at.switched));
        let mut same_base = wanted.iter_mut().rev().filter(|(earlier, _)| earlier.base == used.base);
        match same_base.find(|(earlier, low)| {
            earlier.block == used.block || (*low <= lowest || may_move) && cfg.dominates(earlier.block, used.block)
        }) {
            Some((_, low)) => *low = lowest.min(*low),
            None => wanted.push((used, lowest)),
        }
    }
    for (used, lowest) in &wanted {
        let (_, offset) = stack.exact(used.address).expect("a use has a base");
        let BlockData { insts, terminator, .. } = &function.blocks[used.block];
        let position = insts.iter().position(|&inst| Some(inst) == used.inst).unwrap_or(insts.len());
        let span = used.inst.map_or(terminator.span, |inst| function.insts[inst].span);
        let mut rewriter = Rewriter { span, ..Rewriter::new(function) };
        let lowest = rewriter.plus(used.address, lowest.wrapping_sub(offset));
        rewriter.value(Op::StackCheck, &[lowest]);
        rewriter.insert(used.block, position);
    }
    if !wanted.is_empty() {
        relocate_across_checks(function);
    }
}
