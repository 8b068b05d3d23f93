//! Global value numbering (GVN), constant folding and algebraic simplification, in one walk down the dominator tree.
//!
//! ```text
//! before:  x = a + b; y = b + a; return (x ^ y, (x + 1) + 2);
//! after:   x = a + b; return (0, x + 3);
//! ```
//!
//! `sccp` first finds each value's known bits. Each block is then rebuilt from operands that are already simplified. An
//! instruction becomes a constant if all its bits are known, else what a rule makes of it, else an equal instruction
//! that dominates it, else itself. What a rule builds goes through the same steps. Both rules and reuse leave `exact`
//! instructions alone, and reach back past a call only where `across_calls` allows it.

mod across_calls;
mod address;
mod algebra;
mod conditions;
mod sccp;

use std::collections::hash_map::Entry;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::sccp::{chosen_edge, known_bits};
use super::analysis::{CallFreeRegion, KnownBits, Survivors, algebraic_definition, call_free_regions, size, transfer};
use super::edit::{Replacements, keep_edge};
use super::rule::{Rewrite, Rewritten, applied, rewrite};
use crate::base::Span;
use crate::ir::{
    BinaryOp, Block, Cfg, Comparison, Context, Edge, Exit, Function, Inst, InstData, IntoValue, Intrinsic, Op, Results,
    Terminator, Value, Values, eval,
};

/// Gives whether a branch was decided.
pub fn simplify(function: &mut Function, context: &Context) -> bool {
    let cfg = function.cfg();
    let regions = call_free_regions(function);
    let mut is_passed = function.value_table();
    for &block in &cfg.order {
        let terminator = &function.blocks[block].terminator;
        let goes_on = |edge: &&Edge| terminator.exit == Exit::Goto || cfg.position(edge.target) <= cfg.position(block);
        terminator.edges.iter().filter(goes_on).flat_map(|edge| &edge.args).for_each(|&arg| is_passed[arg] = true);
    }
    let mut simplifier = Simplifier {
        is_passed,
        survivors: (!regions.is_empty()).then(|| Survivors::new(function)),
        bits: known_bits(function, &cfg),
        uses: function.use_counts(&cfg.order),
        made_in: function.value_table(),
        is_secret: function.value_table(),
        available: FxHashMap::with_capacity_and_hasher(size(function, &cfg.order) / 2, Default::default()),
        block: function.root,
        rebuilt: Vec::new(),
        function,
        context,
        cfg: &cfg,
        region: CallFreeRegion::default(),
        span: Span::default(),
        depth: 0,
        replacements: Replacements::default(),
        facts: FxHashMap::default(),
    };
    let mut decided = false;
    let mut pending = vec![cfg.order[0]];
    while let Some(block) = pending.pop() {
        (simplifier.block, simplifier.region) = (block, regions[block]);
        simplifier.rebuild_block();
        decided |= simplifier.fold_exit();
        pending.extend(cfg.children(block).iter().rev());
    }
    decided
}

struct Simplifier<'a> {
    function: &'a mut Function,
    context: &'a Context<'a>,
    cfg: &'a Cfg,
    block: Block,
    /// The block's new instructions so far.
    rebuilt: Vec<Inst>,
    region: CallFreeRegion,
    /// Only for a procedure that makes calls.
    survivors: Option<Survivors>,
    span: Span,
    /// How many rules are building the present instruction.
    depth: u32,
    bits: SecondaryMap<Value, KnownBits>,
    /// Exact for the present instruction's results. For other values, an estimate that only decides if a rule pays.
    uses: SecondaryMap<Value, u32>,
    made_in: SecondaryMap<Value, (CallFreeRegion, Option<Block>)>,
    /// The arguments of `goto`s and back edges: values that carry a variable on to a later block.
    is_passed: SecondaryMap<Value, bool>,
    /// Known to be computed from a secret. A `classify` of such a value adds nothing, and would hide it from the rules.
    is_secret: SecondaryMap<Value, bool>,
    replacements: Replacements,
    /// The value-numbering table, with the block of each instruction.
    available: FxHashMap<(CallFreeRegion, Op, Values), (Block, Inst)>,
    /// `(from, comparison, other)` says that `value comparison other` holds in all blocks that `from` dominates.
    facts: FxHashMap<Value, Vec<(Block, Comparison, Value)>>,
}

const MOST_NESTED_RULES: u32 = 12;

impl Simplifier<'_> {
    fn rebuild_block(&mut self) {
        self.learn_from_edge();
        for position in 0..self.function.blocks[self.block].params.len() {
            let param = self.function.blocks[self.block].params[position];
            if let Some(word) = self.bits[param].as_constant() {
                let constant = self.constant(word);
                self.replacements.set(self.function, param, constant);
            }
        }
        self.rebuilt.clear();
        for position in 0..self.function.blocks[self.block].insts.len() {
            let inst = self.function.blocks[self.block].insts[position];
            self.replacements.resolve_args(self.function, inst);
            self.span = self.function.insts[inst].span;
            for (index, new) in self.insert(inst).into_iter().enumerate() {
                let old = self.function.insts[inst].results[index];
                if old != new {
                    self.uses[new] += self.uses[old];
                    self.replacements.set(self.function, old, new);
                }
            }
            self.region = self.region.after(self.function, inst);
        }
        self.function.set_insts(self.block, &self.rebuilt);
        if self.function.blocks[self.block].terminator.uses().any(|value| self.replacements.contains(value)) {
            self.replacements.resolve_all(self.function.blocks[self.block].terminator.uses_mut());
        }
    }

    fn fold_exit(&mut self) -> bool {
        let Terminator { exit, ref args, ref edges, span } = self.function.blocks[self.block].terminator;
        let (Some(&operand), count @ 1..) = (args.first(), edges.len()) else { return false };
        let truth = self.known_truth(operand);
        let by_fact = if exit == Exit::Switch { None } else { truth.map(|taken| usize::from(!taken)) };
        let Some(index) = chosen_edge(exit, self.bits[operand]).or(by_fact) else { return false };
        if index < count {
            keep_edge(self.function, self.block, index);
        } else {
            self.function.blocks[self.block].terminator = Terminator::new(Exit::Unreachable, &[], Vec::new(), span);
        }
        true
    }

    /// Appends an instruction to the block unless other values will do, and gives the values to use.
    fn insert(&mut self, inst: Inst) -> Results {
        if let Some(results) = self.fold(inst) {
            return results;
        }
        let data = &self.function.insts[inst];
        if data.op.is_pure() && !data.exact {
            let key = (self.region_of_reuse(data), data.op.clone(), ordered_operands(data));
            let entry = self.available.entry(key);
            if let Entry::Occupied(found) = &entry
                && let (block, earlier) = *found.get()
                && self.cfg.dominates(block, self.block)
                && self.function.insts[earlier].results.len() == data.results.len()
            {
                return self.function.insts[earlier].results.clone();
            }
            entry.insert_entry((self.block, inst));
        }
        let is_secret = match data.op {
            Op::Classify => true,
            Op::Declassify => false,
            _ if data.op.is_pure() => !data.op.is_call() && data.args.iter().any(|&arg| self.is_secret[arg]),
            _ => data.op.access().is_some_and(|access| access.secret),
        };
        for &result in &data.results {
            (self.made_in[result], self.is_secret[result]) = ((self.region, Some(self.block)), is_secret);
        }
        self.rebuilt.push(inst);
        data.results.clone()
    }

    /// The results of an instruction that folds, or that a rule replaces.
    fn fold(&mut self, inst: Inst) -> Option<Results> {
        if self.function.insts[inst].op.access().is_some() {
            self.fold_address(inst);
            if let Some(constant) = self.read_constant_data(inst) {
                return Some(smallvec![constant.into_inner()]);
            }
        }
        let data = &self.function.insts[inst];
        if data.op == Op::Classify && self.is_secret[data.args[0]] {
            applied();
            return Some(smallvec![data.args[0]]);
        }
        if data.exact && data.args.iter().any(|&arg| self.known(arg).is_none()) {
            return None;
        }
        let args: SmallVec<[KnownBits; 4]> = data.args.iter().map(|&arg| self.bits[arg]).collect();
        for (&result, bits) in data.results.iter().zip(transfer(&data.op, &args)) {
            self.bits[result] = self.bits[result].both(bits);
        }
        if !data.op.is_pure() {
            return None;
        }
        let words: Option<eval::Words> = data.results.iter().map(|&result| self.bits[result].as_constant()).collect();
        if let Some(words) = words {
            return Some(words.into_iter().map(|word| self.constant(word)).collect());
        }
        if data.exact || self.depth == MOST_NESTED_RULES {
            return None;
        }
        self.depth += 1;
        let results = self.apply_rules(inst);
        self.depth -= 1;
        results
    }

    fn apply_rules(&mut self, inst: Inst) -> Option<Results> {
        self.move_constant_right(inst);
        let InstData { op, args, .. } = &self.function.insts[inst];
        let value = match *op {
            Op::Binary(op) => {
                let (a, b) = (args[0], args[1]);
                self.binary_rule(op, a, b).or_else(|| self.merged_tests(op, a, b))
            }
            Op::Intrinsic(reversal @ (Intrinsic::Rbit | Intrinsic::Rev)) => self.reversal_rule(reversal, args[0]),
            Op::Unary(op) => self.unary_rule(op, args[0]),
            Op::Compare(comparison) => self.compare_rule(comparison, args[0], args[1]),
            Op::Select => self.select_rule(args[0], args[1], args[2]),
            Op::Classify | Op::Declassify => self.mark_rule(op, args[0]),
            _ => return self.wide_rule(inst).map(Rewritten::into_inner),
        };
        Some(smallvec![value?.into_inner()])
    }

    /// A `classify` or `declassify` is redundant on an immediate, and on the result of the same operation.
    fn mark_rule(&self, mark: &Op, value: Value) -> Rewrite {
        let is_idle = self.function.is_immediate(value) || self.visible(value).is_some_and(|inner| inner.op == *mark);
        if is_idle { rewrite(value) } else { None }
    }

    fn move_constant_right(&mut self, inst: Inst) {
        let [a, b, ..] = self.function.insts[inst].args[..] else { return };
        if self.known(a).is_none() || self.known(b).is_some() {
            return;
        }
        let InstData { op, args, .. } = &mut self.function.insts[inst];
        match op {
            Op::Compare(comparison) => *comparison = comparison.swapped(),
            Op::Binary(op) if op.is_commutative() => {}
            Op::AddCarry | Op::MulWide { .. } | Op::MulAccumulate { .. } => {}
            Op::Intrinsic(intrinsic) if intrinsic.row().commutes => {}
            _ => return,
        }
        applied();
        args.swap(0, 1);
    }

    fn build(&mut self, op: Op, args: &[Value], results: usize) -> Results {
        let inst = self.function.add_inst(op, args, results, self.span);
        self.insert(inst)
    }

    fn binary(&mut self, op: BinaryOp, a: impl IntoValue, b: impl IntoValue) -> Value {
        self.build_binary(Op::Binary(op), a, b)
    }

    fn build_binary(&mut self, op: Op, a: impl IntoValue, b: impl IntoValue) -> Value {
        let args = [a.value(self.function), b.value(self.function)];
        for arg in args {
            self.bits[arg] = self.known(arg).map_or(self.bits[arg], KnownBits::constant);
        }
        self.build(op, &args, 1)[0]
    }

    fn constant(&mut self, word: u32) -> Value {
        let value = self.function.constant(word);
        self.bits[value] = KnownBits::constant(word);
        value
    }

    fn known(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value)
    }

    fn is_unshared(&self, value: Value) -> bool {
        self.uses[value] <= 1
    }

    fn is_in_this_block(&self, value: Value) -> bool {
        self.made_in[value].1 == Some(self.block)
    }

    /// Whether a sum from an earlier block has replaced its operand as the value of a variable, as `i + 1` replaces
    /// `i`. Using the operand here would keep both alive.
    fn replaces_its_operand(&self, sum: Value) -> bool {
        self.is_passed[sum] && !self.is_in_this_block(sum)
    }

    /// The instruction behind a value, if a rule may use its operands here.
    fn visible(&self, value: Value) -> Option<&InstData> {
        if self.reaches_operands(value) { algebraic_definition(self.function, value) } else { None }
    }

    fn operands(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        self.visible(value).filter(|inst| inst.op == Op::Binary(op)).map(|inst| (inst.args[0], inst.args[1]))
    }

    /// The `x` and `c` of `x op c`.
    fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, u32)> {
        self.operands(value, op).and_then(|(x, c)| Some((x, self.known(c)?)))
    }
}

/// The same for both orders of a commutative operation's operands.
fn ordered_operands(inst: &InstData) -> Values {
    let mut args = inst.args.clone();
    if matches!(inst.op, Op::Binary(op) if op.is_commutative()) {
        args.sort_unstable();
    }
    args
}
