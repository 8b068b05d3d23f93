//! Loop-invariant code motion (LICM).
//!
//! ```text
//! before:  do { W_[p] = k * k + W_[p] + j; p += 4; } while (p < n);
//! after:   t = k * k + j; do { W_[p] = t + W_[p]; p += 4; } while (p < n);
//! ```
//!
//! Inner loops come first, so an instruction may move out level by level. The pass first finds what may move. What
//! can fault does only if `can_speculate` allows it, a load only if nothing in the loop may write its bytes, and
//! nothing whose result would not survive the loop's calls. Sums are regrouped so that their invariant terms meet.
//!
//! It then takes each invariant that the rest of the loop uses, with all that it is computed from. That tree moves if
//! there are registers for it, or if it costs more than the reload that would stand in for it.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::canonical::{CanonicalLoop, ValueSet, canonical_loops};
use super::effects::LoopEffects;
use super::must_execute::finite_loops;
use super::pressure::register_operands;
use super::regroup::regroup;
use crate::ir::BinaryOp::{DivS, DivU};
use crate::ir::{Block, Context, Function, Inst, InstData, Op, Value, ValueDef};
use crate::middle::opt::analysis::{Aliases, Crossing, InsertionPoint, Survivors, can_speculate};
use crate::middle::opt::rule::applied;
use crate::options::tuning;

/// The least share of a loop's iterations in which a block must run for its work to be hoisted.
const LEAST_SHARE: f32 = 0.2;

/// The cycles of a load, and so of a reload; and of a division or a routine, roughly.
const LOAD_CYCLES: f32 = 2.0;
const SLOW_CYCLES: f32 = 8.0;

/// Trees that stay are priced again as parts of others. This bounds how often, on average, for each instruction.
const MOST_PRICINGS: usize = 32;

pub fn hoist_invariants(function: &mut Function, context: &Context) -> bool {
    let loops = canonical_loops(function);
    if loops.is_empty() {
        return false;
    }
    let (aliases, frequency) = (Aliases::new(function, context.globals), function.frequencies());
    let (survivors, uses) = (Survivors::new(function), function.use_counts(&function.cfg().order));
    let (finite, for_size, mut changed) = (finite_loops(function, &loops), tuning::FOR_SIZE[context.level()], false);
    for lp in &loops {
        let effects = LoopEffects::new(function, lp, &aliases);
        if effects.crossing == Crossing::XCall {
            continue;
        }
        let (sure, mut varying) = (lp.sure_to_run(function, &finite), lp.definitions(function));
        let spare = if effects.keeps_registers { lp.spare_registers(function, context.level()) } else { 0 };
        let mut movable: Vec<(Block, Inst)> = Vec::new();
        for &block in lp.blocks().iter().filter(|&&at| lp.owns(at) && lp.share(&frequency, at) >= LEAST_SHARE) {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                if effects.crossing == Crossing::Nothing && !for_size {
                    let made = regroup(function, block, inst, &mut varying, &uses, spare > 0);
                    changed |= !made.is_empty();
                    movable.extend(made.into_iter().map(|inst| (block, inst)));
                }
                function.blocks[block].insts.push(inst);
                let data = &function.insts[inst];
                if data.exact || data.args.iter().any(|arg| varying.contains(arg)) {
                    continue;
                }
                let (reaches_it, globals) = (sure.contains(&inst), Some(context.globals));
                let to = InsertionPoint { reaches_it, block: Some((&lp.cfg, lp.preheader)), globals };
                let is_unchanged = |at| !effects.writes(&effects.insts, at);
                if can_speculate(function, data, to)
                    && (!data.op.is_load() || effects.movable_location(function, data).is_some_and(is_unchanged))
                    && data.results.iter().all(|&result| survivors.allows(result, effects.crossing))
                    // A hoisted carry would have to leave the flags for a register.
                    && !matches!(data.op, Op::AddCarry | Op::SubBorrow)
                {
                    data.results.iter().for_each(|result| _ = varying.remove(result));
                    movable.push((block, inst));
                }
            }
        }
        if movable.is_empty() {
            continue;
        }
        let shares = movable.iter().map(|&(block, inst)| (inst, lp.share(&frequency, block))).collect();
        let chosen = Choice { function, shares, uses: lp.use_counts(function), spare, for_size }.make(lp, &movable);
        for &block in lp.blocks() {
            function.blocks[block].insts.retain(|inst| !chosen.contains(inst));
        }
        for (_, inst) in movable.into_iter().filter(|(_, inst)| chosen.contains(inst)) {
            applied();
            function.blur(&[inst]);
            function.blocks[lp.preheader].insts.push(inst);
            changed = true;
        }
    }
    changed
}

/// Decides which of the instructions that may move do.
struct Choice<'a> {
    function: &'a Function,
    /// For those that are still in the loop, how often an iteration runs them.
    shares: FxHashMap<Inst, f32>,
    /// The uses that are still in the loop.
    uses: FxHashMap<Value, u32>,
    spare: i32,
    for_size: bool,
}

impl Choice<'_> {
    fn make(mut self, lp: &CanonicalLoop, movable: &[(Block, Inst)]) -> FxHashSet<Inst> {
        let function = self.function;
        // The flags do not outlast a block, so a comparison that the loop uses stays, and its operands are roots.
        let mut used_by_loop = SecondaryMap::<Value, bool>::new();
        for &block in lp.blocks().iter().rev() {
            function.blocks[block].terminator.uses().for_each(|value| used_by_loop[value] = true);
            for inst in function.blocks[block].insts.iter().rev() {
                let data = &function.insts[*inst];
                if !self.shares.contains_key(inst) || matches!(data.op, Op::Compare(_)) && used_by_loop[data.results[0]]
                {
                    data.args.iter().for_each(|&arg| used_by_loop[arg] = true);
                }
            }
        }
        let is_root =
            |data: &InstData| !matches!(data.op, Op::Compare(_)) && data.results.iter().any(|&it| used_by_loop[it]);
        let mut roots: Vec<Inst> = movable.iter().map(|it| it.1).filter(|&it| is_root(&function.insts[it])).collect();
        roots.sort_by(|a, b| self.shares[b].total_cmp(&self.shares[a]));

        let (mut chosen, mut budget) = (FxHashSet::default(), MOST_PRICINGS * movable.len());
        for root in roots {
            let tree = self.tree(root);
            let Some(left) = budget.checked_sub(tree.len()) else { break };
            budget = left;
            let needed = self.registers_needed(&tree);
            let cycles: f32 = tree.iter().map(|inst| self.shares[inst] * cycles(&function.insts[*inst])).sum();
            if needed <= self.spare.max(0) || !self.for_size && cycles > LOAD_CYCLES * needed as f32 {
                self.spare -= needed;
                for inst in tree {
                    function.insts[inst]
                        .args
                        .iter()
                        .for_each(|arg| _ = self.uses.entry(*arg).and_modify(|it| *it -= 1));
                    self.shares.remove(&inst);
                    chosen.insert(inst);
                }
            }
        }
        chosen
    }

    /// An instruction and those that must move with it, unless they have.
    fn tree(&self, root: Inst) -> Vec<Inst> {
        let (mut tree, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![root]);
        while let Some(inst) = pending.pop() {
            if self.shares.contains_key(&inst) && seen.insert(inst) {
                tree.push(inst);
                let operands = self.function.insts[inst].args.iter().map(|&arg| self.function.values[arg]);
                pending.extend(operands.filter_map(|def| if let ValueDef::Result(it) = def { Some(it) } else { None }));
            }
        }
        tree
    }

    /// The tree's results that the loop would still use, less the operands that it would not.
    fn registers_needed(&self, tree: &[Inst]) -> i32 {
        let insts = || tree.iter().map(|&inst| &self.function.insts[inst]);
        let mut own_uses = FxHashMap::<Value, u32>::default();
        insts().flat_map(|inst| &inst.args).for_each(|&arg| *own_uses.entry(arg).or_default() += 1);
        let stays = |value: &Value| self.uses.get(value) > own_uses.get(value);
        let results: ValueSet = insts().flat_map(|inst| inst.results.iter().copied()).collect();
        // A constant is made again where it is needed, so at a call it was never in a register.
        let is_held = |arg: &Value| !results.contains(arg) && (self.spare > 0 || !self.function.is_immediate(*arg));
        let operands: ValueSet = insts().flat_map(|it| register_operands(self.function, it)).filter(is_held).collect();
        results.iter().filter(|it| stays(it)).count() as i32 - operands.iter().filter(|it| !stays(it)).count() as i32
    }
}

fn cycles(inst: &InstData) -> f32 {
    match inst.op {
        Op::Binary(DivU | DivS) | Op::CCall(_) => SLOW_CYCLES,
        ref op if op.is_load() => LOAD_CYCLES,
        _ => 1.0,
    }
}
