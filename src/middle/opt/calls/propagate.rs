//! Interprocedural constant propagation, over known bits and addresses, for arguments and results. It also finds the
//! procedures that never return, and ends a block at a `call` of one.
//!
//! ```text
//! before:  static g(x, k) { return (x < k); }    (bits8 r) = call g(a, 3); call fail(r); return (r);
//! after:   static g(x, k) { return (x < 3); }    (r) = call g(a, 3); call fail(r) never returns;
//! ```
//!
//! Three sweeps over the call graph evaluate each procedure once: callees first for results, callers first for
//! arguments, and callees first again for the results that those arguments give. What a sweep has yet to find, in a
//! cycle, is what the sweep before it found.

use rayon::prelude::*;

use super::facts::{Evaluation, Fact, Facts};
use super::uses::{ProcedureUses, all_cmm_calls, callees_first};
use crate::ir::{BinaryOp, CmmCall, Context, Exit, Function, InstData, Module, Op, Terminator, UnaryOp, Value};
use crate::middle::opt::analysis::FrameUse;
use crate::middle::opt::clean::clean;
use crate::middle::opt::edit::{Replacements, keep_edge};
use crate::middle::opt::rule::applied;
use crate::options::Options;

/// By position in `Module::functions`. `None` says that a procedure is never called, or never returns.
struct Solution {
    uses: ProcedureUses,
    arguments: Vec<Option<Facts>>,
    results: Vec<Option<Facts>>,
}

pub fn propagate_across_calls(module: &mut Module, options: &Options) {
    let unknown = vec![Some(Facts::new()); module.functions.len()];
    let mut solution = Solution { uses: ProcedureUses::new(module), arguments: unknown.clone(), results: unknown };
    let order = callees_first(module);
    solution.find_results(module, &order);
    solution.find_arguments(module, &order);
    solution.find_results(module, &order);
    let context = Context { globals: &module.globals, options };
    module.functions.par_iter_mut().enumerate().for_each(|(node, function)| {
        if solution.evaluate(node, function).is_some_and(|evaluation| apply(function, &evaluation)) {
            clean(function, &context);
        }
    });
}

/// Keeps what one more call, or one more return, agrees with.
fn join(known: &mut Option<Facts>, more: Facts) {
    *known = Some(match known {
        Some(known) => known.iter().zip(more).map(|(known, more)| known.either(more)).collect(),
        None => more,
    });
}

impl Solution {
    fn callee(&self, function: &Function, call: CmmCall) -> Option<usize> {
        self.uses.position[function.as_symbol(call.callee)?]
    }

    fn results_of(&self, function: &Function, call: CmmCall) -> Option<Facts> {
        self.callee(function, call).map_or(Some(Facts::new()), |callee| self.results[callee].clone())
    }

    fn evaluate(&self, node: usize, function: &Function) -> Option<Evaluation> {
        Some(Evaluation::new(function, self.arguments[node].as_ref()?, |call| self.results_of(function, call)))
    }

    fn find_results(&mut self, module: &Module, order: &[usize]) {
        for &node in order {
            let function = &module.functions[node];
            if self.uses.position[function.symbol].is_none() || !FrameUse::of(function).returns_plainly() {
                continue;
            }
            let Some(evaluation) = self.evaluate(node, function) else { continue };
            let mut results = None;
            for &(block, _) in evaluation.blocks.iter().filter(|(_, last)| last.is_none()) {
                let terminator = &function.blocks[block].terminator;
                let returned = terminator.xret().map(|exit| evaluation.of_all(exit.words));
                let returned = returned.or_else(|| self.results_of(function, terminator.jump()?));
                returned.into_iter().for_each(|facts| join(&mut results, facts));
            }
            self.results[node] = results;
        }
    }

    fn find_arguments(&mut self, module: &Module, order: &[usize]) {
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(index, &node)| rank[node] = index);
        let mut passed = vec![None; order.len()];
        // The calls that close a cycle come too late to be evaluated, so only their immediates count.
        for (node, function) in module.functions.iter().enumerate() {
            for call in all_cmm_calls(function) {
                if let Some(callee) = self.callee(function, call).filter(|&callee| rank[callee] > rank[node]) {
                    join(&mut passed[callee], call.words.iter().map(|&word| Fact::of(function.values[word])).collect());
                }
            }
        }
        for &node in order.iter().rev() {
            let function = &module.functions[node];
            // Were `try` to call its procedure by name, its caller would check for that stack before any handler stood.
            let must_stay_indirect = function.attributes.runtime && function.references().has_indirect_calls;
            if self.uses.are_all_calls(function.symbol) && !must_stay_indirect {
                self.arguments[node] = passed[node].take().map(|facts| with_own_calls(function, facts));
            }
            let Some(evaluation) = self.evaluate(node, function) else { continue };
            for call in evaluation.blocks.iter().flat_map(|&(block, _)| function.cmm_calls(block)) {
                if let Some(callee) = self.callee(function, call) {
                    join(&mut passed[callee], evaluation.of_all(call.words));
                }
            }
        }
    }
}

/// Adds a procedure's calls of itself to what its other callers pass. A parameter that is passed on adds nothing.
fn with_own_calls(function: &Function, mut facts: Facts) -> Facts {
    let params = &function.blocks[function.entry()].params[1..];
    for call in all_cmm_calls(function).filter(|call| function.as_symbol(call.callee) == Some(function.symbol)) {
        facts.truncate(call.words.len());
        for (index, (fact, word)) in facts.iter_mut().zip(call.words).enumerate() {
            if params.get(index) != Some(word) {
                *fact = fact.either(Fact::of(function.values[*word]));
            }
        }
    }
    facts
}

/// Gives whether anything changed.
fn apply(function: &mut Function, evaluation: &Evaluation) -> bool {
    let uses = function.use_counts(&function.cfg().order);
    let (mut replacements, mut is_cut) = (Replacements::default(), false);
    for &(block, last) in &evaluation.blocks {
        for value in function.definitions(block).filter(|&value| uses[value] > 0).collect::<Vec<_>>() {
            if let Some(def) = evaluation.facts[value].immediate() {
                applied();
                let immediate = function.immediate(def);
                replacements.set(function, value, immediate);
            } else if let Some(operand) = function.definition(value).and_then(|inst| idle_operand(inst, evaluation)) {
                applied();
                replacements.set(function, value, operand);
            }
        }
        let (data, chosen) = (&function.blocks[block], evaluation.chosen_edge(function, block));
        if let Some(position) = data.insts.iter().position(|&inst| Some(inst) == last) {
            if position + 1 < data.insts.len() || data.terminator.exit != Exit::Unreachable {
                applied();
                let data = &mut function.blocks[block];
                data.insts.truncate(position + 1);
                data.terminator = Terminator::new(Exit::Unreachable, &[], Vec::new(), data.terminator.span);
                is_cut = true;
            }
        } else if let Some(index) = chosen.filter(|&index| index < data.terminator.edges.len()) {
            keep_edge(function, block, index);
            is_cut = true;
        }
    }
    replacements.apply(function) | is_cut
}

/// The operand of a mask or an extension that changes nothing.
fn idle_operand(inst: &InstData, evaluation: &Evaluation) -> Option<Value> {
    let kept = match inst.op {
        _ if inst.exact => return None,
        Op::Binary(BinaryOp::And) => evaluation.facts[inst.args[1]].bits.ones,
        Op::Unary(UnaryOp::SignExtend8) => i8::MAX as u32,
        Op::Unary(UnaryOp::SignExtend16) => i16::MAX as u32,
        _ => return None,
    };
    (evaluation.facts[inst.args[0]].bits.possible() & !kept == 0).then_some(inst.args[0])
}
