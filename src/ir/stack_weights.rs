//! How each value changes when the stack moves, as it does when it grows.
//!
//! Think of a value as `weight * (the stack's address) + something else`. If the stack moves by `d`, it must gain
//! `weight * d`. An address into the stack has weight 1. A *plain* word has weight 0, and so has the distance between
//! two addresses. Weights add up as the values do, so they stay right however the optimiser regroups a sum:
//!
//! ```text
//! log + (low - start)    0 + (1 - 1)   = 0
//! (log + low) + -start   (0 + 1) + -1  = 0
//! ```
//!
//! They are fixed-point numbers, so that `(p >> 3) << 3` and `(p + q) / 2` come back to 1.
//!
//! A word that was loaded or passed in counts as plain, though it may be an address that the program has stored.
//! Subtracting an address from such a word is assumed to give a distance. Sums with such a difference may not be
//! regrouped, and `stack::distances` sees to that.

use cranelift_entity::SecondaryMap;

use super::cfg::Cfg;
use super::stack_values::{StackValues, accesses_sp_limit};
use super::{BinaryOp, Block, Function, InstData, Op, Value, ValueDef};

const ONE: i64 = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Weight {
    /// No path has given it a value.
    #[default]
    Unset,
    /// In units of `1 / ONE`.
    Fixed(i64),
    /// It differs between paths.
    Varies { may_be_address: bool },
}

impl Weight {
    pub const PLAIN: Self = Self::Fixed(0);
    pub const ADDRESS: Self = Self::Fixed(ONE);
    pub const MAYBE_ADDRESS: Self = Self::Varies { may_be_address: true };

    /// The sum of two addresses counts, as it is halfway to their midpoint.
    pub fn may_be_address(self) -> bool {
        [Self::ADDRESS, Self::Fixed(2 * ONE), Self::MAYBE_ADDRESS].contains(&self)
    }

    /// The factor of a move's distance, if that is a whole number other than 0.
    pub fn factor(self) -> Option<u32> {
        match self {
            Self::Fixed(weight) if weight != 0 && weight % ONE == 0 => Some((weight / ONE) as u32),
            _ => None,
        }
    }

    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, weight) | (weight, Self::Unset) => weight,
            _ if self == other => self,
            _ => Self::Varies { may_be_address: self.may_be_address() || other.may_be_address() },
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, _) | (_, Self::Unset) => Self::Unset,
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a.wrapping_add(b)),
            (Self::Fixed(..0), _) | (_, Self::Fixed(..0)) => Self::PLAIN,
            _ if self == Self::MAYBE_ADDRESS || other == Self::MAYBE_ADDRESS => Self::MAYBE_ADDRESS,
            (fixed @ Self::Fixed(_), _) | (_, fixed) => fixed,
        }
    }

    fn minus(self, other: Self) -> Self {
        if other == Self::MAYBE_ADDRESS { Self::PLAIN } else { self.plus(other.scaled(-1, 1)) }
    }

    fn scaled(self, times: i64, over: i64) -> Self {
        match self {
            Self::Unset => self,
            Self::Fixed(it) if over != 0 && it % over == 0 => Self::Fixed((it / over).checked_mul(times).unwrap_or(0)),
            _ => Self::PLAIN,
        }
    }
}

/// The weights for one stack: the procedure's own, or any that it has switched to.
pub struct StackWeights<'a> {
    function: &'a Function,
    stack: &'a StackValues,
    switched: bool,
    /// The weight of that stack's Sp.
    sp: Weight,
    weights: SecondaryMap<Value, Weight>,
}

impl<'a> StackWeights<'a> {
    /// For a procedure on its own: parameters, loads and results of calls are plain words.
    pub fn new(function: &'a Function, cfg: &Cfg, stack: &'a StackValues, switched: bool) -> Self {
        let mut weights = Self::unsolved(function, stack, switched, Weight::ADDRESS);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                function.body(block).for_each(|inst| weights.visit(inst));
                changed |= weights.visit_edges(cfg, block);
            }
        }
        weights
    }

    /// For a client that visits the blocks itself, in reverse postorder until no loop's parameter changes.
    pub fn unsolved(function: &'a Function, stack: &'a StackValues, switched: bool, sp: Weight) -> Self {
        let mut weights = SecondaryMap::with_capacity(function.values.len());
        for block in std::iter::once(function.entry()).chain(function.return_points()) {
            function.blocks[block].params.iter().for_each(|&param| weights[param] = Weight::PLAIN);
        }
        Self { function, stack, switched, sp, weights }
    }

    pub fn of(&self, value: Value) -> Weight {
        match (self.stack.address(value), self.function.values[value]) {
            (Some(address), _) if address.offset.is_some() && address.switched == self.switched => self.sp,
            (Some(address), _) if address.offset.is_some() => Weight::PLAIN,
            (_, ValueDef::Const(_) | ValueDef::Address(..) | ValueDef::Label(_)) => Weight::PLAIN,
            _ => self.weights[value],
        }
    }

    pub fn set(&mut self, value: Value, weight: Weight) {
        self.weights[value] = weight;
    }

    pub fn visit(&mut self, inst: &InstData) {
        let Some((&first, others)) = inst.results.split_first() else { return };
        self.weights[first] = self.first_result(inst);
        others.iter().for_each(|&result| self.weights[result] = Weight::PLAIN);
    }

    /// Gives whether a block that has been visited already must be visited again.
    pub fn visit_edges(&mut self, cfg: &Cfg, block: Block) -> bool {
        let mut changed = false;
        for edge in &self.function.blocks[block].terminator.edges {
            for (&arg, &param) in edge.args.iter().zip(&self.function.blocks[edge.target].params) {
                let joined = self.weights[param].join(self.of(arg));
                let is_new = std::mem::replace(&mut self.weights[param], joined) != joined;
                changed |= is_new && cfg.position(edge.target) <= cfg.position(block);
            }
        }
        changed
    }

    /// Whether `a - b` is between an address and a word that is presumably another.
    fn is_distance(&self, a: Value, b: Value) -> bool {
        let function = self.function;
        let is_limit = function.definition(b).is_some_and(|load| accesses_sp_limit(function, load));
        let is_unknown = || self.of(a) == Weight::PLAIN && !function.is_immediate(a) && !is_in_data(function, a, 4);
        is_limit || matches!(self.of(b), Weight::Fixed(1..)) && is_unknown()
    }

    fn first_result(&self, inst: &InstData) -> Weight {
        use BinaryOp::*;
        let weight = |index: usize| self.of(inst.args[index]);
        let is_shifted_left = |value| self.function.definition(value).is_some_and(|inst| inst.op == Op::Binary(Shl));
        match inst.op {
            Op::InStack if !self.switched => self.sp,
            Op::Classify | Op::Declassify => weight(0),
            Op::Select => weight(1).join(weight(2)),
            Op::Binary(Add) | Op::AddCarry => weight(0).plus(weight(1)),
            Op::Binary(Sub) | Op::SubBorrow if self.is_distance(inst.args[0], inst.args[1]) => Weight::PLAIN,
            Op::Binary(Sub) | Op::SubBorrow => weight(0).minus(weight(1)),
            Op::Binary(op) => match (op, self.function.as_constant(inst.args[1])) {
                (Mul, Some(factor)) => weight(0).scaled((factor as i32).into(), 1),
                (Shl, Some(count @ ..32)) => weight(0).scaled(1 << count, 1),
                // The optimiser turns such a pair of shifts into a mask, which gives a plain word below.
                (Shr, Some(3..)) if is_shifted_left(inst.args[0]) => Weight::PLAIN,
                (Shr | Sar, Some(count @ ..32)) => weight(0).scaled(1, 1 << count),
                (DivU | DivS, Some(divisor)) => weight(0).scaled(1, divisor.into()),
                (Xor, Some(u32::MAX)) => weight(0).scaled(-1, 1),
                // A mask that clears bit 29, where RAM begins, takes a part of an address. Any other may only align it.
                (And, Some(mask)) if mask >> 29 & 1 == 0 => Weight::PLAIN,
                (And | Or, _) if weight(0) == Weight::PLAIN => weight(1),
                (And | Or, _) => weight(0),
                _ => Weight::PLAIN,
            },
            _ => Weight::PLAIN,
        }
    }
}

/// Whether a value is a symbol's address plus something, within so many additions.
fn is_in_data(function: &Function, value: Value, depth: u32) -> bool {
    let sum = function.definition(value).filter(|inst| depth > 0 && inst.op == Op::Binary(BinaryOp::Add));
    matches!(function.values[value], ValueDef::Address(..))
        || sum.is_some_and(|sum| sum.args.iter().any(|&term| is_in_data(function, term, depth - 1)))
}
