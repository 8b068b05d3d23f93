//! Constant folding, algebra and value numbering, in one walk down the dominator tree.
//!
//! Each block's instructions are built anew from operands that are already simple. An instruction becomes a constant
//! if its bits are known, else what a rule makes of it, else an equal instruction that dominates it, else itself. Rules
//! build through the same steps. Both rules and reuse stay within a stretch, so no value comes to cross a call, and
//! both leave `exact` instructions alone.

mod address;
mod algebra;
pub(super) mod bits;
mod conditions;
mod propagate;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::bits::{Bits, transfer};
use self::conditions::Fact;
use self::propagate::{chosen_edge, known_bits};
use super::edit::{Replacements, keep_edge, open_definition, use_counts};
use super::rule::{Rewrite, Rewritten, applied, rewrite};
use super::stretches::{Stretch, stretches};
use crate::base::source::Span;
use crate::ir::cfg::Cfg;
use crate::ir::{
    BinaryOp, Block, Context, Edge, Exit, Function, Inst, InstData, Intrinsic, Op, Terminator, Value, ValueDef, Values,
    eval,
};

type Results = SmallVec<[Value; 2]>;

/// Gives whether a branch was decided.
pub fn simplify(function: &mut Function, context: &Context) -> bool {
    let cfg = Cfg::new(function);
    let stretches = stretches(function, &cfg);
    let mut is_passed = SecondaryMap::new();
    for &block in &cfg.order {
        let terminator = &function.blocks[block].terminator;
        let goes_on = |edge: &&Edge| terminator.exit == Exit::Goto || cfg.position(edge.target) <= cfg.position(block);
        terminator.edges.iter().filter(goes_on).flat_map(|edge| &edge.args).for_each(|&arg| is_passed[arg] = true);
    }
    let mut simplifier = Simplifier {
        is_passed,
        bits: known_bits(function, &cfg),
        uses: use_counts(function, &cfg.order),
        block: function.root,
        function,
        context,
        cfg: &cfg,
        stretch: Stretch::Entry,
        span: Span::default(),
        depth: 0,
        made_in: SecondaryMap::new(),
        is_secret: SecondaryMap::new(),
        replacements: Replacements::default(),
        available: FxHashMap::default(),
        facts: FxHashMap::default(),
    };
    let mut decided = false;
    let mut pending = vec![cfg.order[0]];
    while let Some(block) = pending.pop() {
        (simplifier.block, simplifier.stretch) = (block, stretches[block]);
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
    stretch: Stretch,
    span: Span,
    /// How many rules are building the present instruction.
    depth: u32,
    bits: SecondaryMap<Value, Bits>,
    /// Only a guide to what pays, except for an instruction's own results when it is reached.
    uses: SecondaryMap<Value, u32>,
    made_in: SecondaryMap<Value, (Stretch, Option<Block>)>,
    /// Arguments of edges, other than the forward ones of branches.
    is_passed: SecondaryMap<Value, bool>,
    /// Plainly computed from a secret, so that marking it again would only hide it from the rules.
    is_secret: SecondaryMap<Value, bool>,
    replacements: Replacements,
    available: FxHashMap<(Stretch, Op, Values), (Block, Inst)>,
    facts: FxHashMap<Value, Vec<Fact>>,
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
        for inst in std::mem::take(&mut self.function.blocks[self.block].insts) {
            self.replacements.resolve_all(&mut self.function.insts[inst].args);
            self.span = self.function.insts[inst].span;
            for (index, new) in self.place(inst).into_iter().enumerate() {
                let old = self.function.insts[inst].results[index];
                if old != new {
                    self.uses[new] += self.uses[old];
                    self.replacements.set(self.function, old, new);
                }
            }
            self.stretch = self.stretch.after(self.function, inst);
        }
        self.replacements.resolve_all(self.function.blocks[self.block].terminator.uses_mut());
    }

    fn fold_exit(&mut self) -> bool {
        let Terminator { exit, ref args, ref edges, span } = self.function.blocks[self.block].terminator;
        let (Some(&operand), count @ 1..) = (args.first(), edges.len()) else { return false };
        let by_fact = self.known_truth(operand).filter(|_| exit != Exit::Switch).map(|taken| usize::from(!taken));
        match chosen_edge(exit, self.bits[operand]).or(by_fact) {
            Some(index) if index < count => keep_edge(self.function, self.block, index),
            Some(_) => {
                self.function.blocks[self.block].terminator = Terminator::new(Exit::Unreachable, &[], Vec::new(), span);
            }
            None => return false,
        }
        true
    }

    /// Appends an instruction to the block unless other values will do, and gives the values to use.
    fn place(&mut self, inst: Inst) -> Results {
        if let Some(results) = self.without(inst) {
            return results;
        }
        let data = &self.function.insts[inst];
        if data.op.is_pure() && !data.exact {
            let key = (self.stretch, data.op.clone(), ordered_operands(data));
            match self.available.get(&key) {
                Some(&(home, earlier))
                    if self.cfg.dominates(home, self.block)
                        && self.function.insts[earlier].results.len() == data.results.len() =>
                {
                    return self.function.insts[earlier].results.clone();
                }
                _ => self.available.insert(key, (self.block, inst)),
            };
        }
        let is_secret = match data.op {
            Op::Classify => true,
            Op::Declassify => false,
            _ if data.op.is_pure() => !data.op.is_call() && data.args.iter().any(|&arg| self.is_secret[arg]),
            _ => data.op.access().is_some_and(|access| access.secret),
        };
        for &result in &data.results {
            (self.made_in[result], self.is_secret[result]) = ((self.stretch, Some(self.block)), is_secret);
        }
        self.function.blocks[self.block].insts.push(inst);
        data.results.clone()
    }

    /// The results of an instruction that folds, or that a rule replaces.
    fn without(&mut self, inst: Inst) -> Option<Results> {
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
        let is_constant = |&arg: &Value| self.function.as_constant(arg).is_some();
        if data.exact && !data.args.iter().all(is_constant) {
            return None;
        }
        let args: SmallVec<[Bits; 4]> = data.args.iter().map(|&arg| self.bits[arg]).collect();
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
            Op::Binary(op) => self.binary_rule(op, args[0], args[1]),
            Op::Intrinsic(reversal @ (Intrinsic::Rbit | Intrinsic::Rev)) => self.reversal_rule(reversal, args[0]),
            Op::Unary(op) => self.unary_rule(op, args[0]),
            Op::Compare(comparison) => self.compare_rule(comparison, args[0], args[1]),
            Op::Select => self.select_rule(args[0], args[1], args[2]),
            Op::Classify | Op::Declassify => self.mark_rule(op, args[0]),
            _ => return self.wide_rule(inst).map(Rewritten::into_inner),
        };
        Some(smallvec![value?.into_inner()])
    }

    /// A mark of secrecy says nothing of a constant, nor when it is repeated.
    fn mark_rule(&self, mark: &Op, value: Value) -> Rewrite {
        let is_idle = self.function.is_immediate(value) || self.open(value).is_some_and(|inner| inner.op == *mark);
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
        self.place(inst)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.build(Op::Binary(op), &[a, b], 1)[0]
    }

    fn binary_constant(&mut self, op: BinaryOp, a: Value, word: u32) -> Value {
        let b = self.constant(word);
        self.binary(op, a, b)
    }

    fn constant(&mut self, word: u32) -> Value {
        let value = self.function.constant(word);
        self.bits[value] = Bits::constant(word);
        value
    }

    fn undefined(&mut self) -> Value {
        self.function.immediate(ValueDef::Undefined)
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

    /// Whether a sum has taken over from its operand, as a variable's next value does: going back to the operand from
    /// another block would keep both alive.
    fn has_taken_over(&self, sum: Value) -> bool {
        self.is_passed[sum] && !self.is_in_this_block(sum)
    }

    /// The instruction behind a value, if a rule may use its operands here.
    fn open(&self, value: Value) -> Option<&InstData> {
        open_definition(self.function, value).filter(|_| self.made_in[value].0 == self.stretch)
    }

    fn operands(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        self.open(value).filter(|inst| inst.op == Op::Binary(op)).map(|inst| (inst.args[0], inst.args[1]))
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
