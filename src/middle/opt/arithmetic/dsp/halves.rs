//! Products that take a factor straight from either half of a word, and so save its extension or its shift.
//!
//! ```text
//! %shra(a, 16) * 3329                 becomes  %smultb(a, 3329)
//! %smulwb(z, a >> 16)                 becomes  %smulwt(z, a)
//! %shra(z * %shra(a, 16), 16) * 3329  becomes  %smulbb(%smulwt(z, a), 3329)
//! ```
//!
//! A factor is bypassed only if none of its users then needs it in a register. Otherwise its word would live longer
//! for nothing.

use cranelift_entity::SecondaryMap;

use crate::ir::BinaryOp::*;
use crate::ir::{Function, InstData, Intrinsic, Op, Size, UnaryOp, Value};
use crate::middle::opt::analysis::{algebraic_definition, is_sign_extended};
use crate::middle::opt::arithmetic::stretch::Stretch;
use crate::middle::opt::rule::{Rewrite, applied, rewrite};
use crate::target::intrinsics::HalfProduct;

/// How the values that are made from half a word are used.
#[derive(Default)]
pub struct Halves {
    /// By products that could take the half from its word.
    as_factor: SecondaryMap<Value, u32>,
    /// By instructions that can do the shift, or do without the extension.
    in_passing: SecondaryMap<Value, u32>,
}

/// The word of which a value's bottom half is a half, and whether that is its top.
fn source(function: &Function, value: Value) -> Option<(Value, bool)> {
    let inst = algebraic_definition(function, value)?;
    match inst.op {
        Op::Unary(UnaryOp::SignExtend16) => Some((inst.args[0], false)),
        Op::Binary(Sar | Shr) if function.as_constant(inst.args[1]) == Some(16) => Some((inst.args[0], true)),
        _ => None,
    }
}

pub fn are_halves(function: &Function, factors: &[Value]) -> bool {
    factors.iter().all(|&factor| is_sign_extended(function, factor, 16))
}

/// Whether a product by this is one shift, or one addition of a shifted operand.
fn is_shift(function: &Function, factor: Value) -> bool {
    function.as_constant(factor).is_some_and(|word| [word, word.wrapping_neg()].iter().any(|it| it.is_power_of_two()))
}

/// The instruction as a product of halves, if it is one.
fn as_product(function: &Function, inst: &InstData) -> Option<HalfProduct> {
    let of_bottoms = |intrinsic: Intrinsic| are_halves(function, &inst.args[..2]).then_some(intrinsic);
    match inst.op {
        _ if inst.exact => None,
        Op::Intrinsic(intrinsic) => Some(intrinsic),
        Op::Binary(Mul) if !is_shift(function, inst.args[1]) => of_bottoms(Intrinsic::Smulbb),
        Op::MulAccumulate { signed: true } => of_bottoms(Intrinsic::Smlalbb),
        _ => None,
    }?
    .as_half_product()
}

impl Halves {
    /// None if the procedure has no product of halves.
    pub fn new(function: &Function) -> Option<Self> {
        let mut halves = Self::default();
        let mut has_product = false;
        for inst in function.cfg().insts(function).filter(|inst| !inst.exact) {
            if let Some(product) = as_product(function, inst) {
                product.bottoms().for_each(|index| halves.as_factor[inst.args[index]] += 1);
                has_product = true;
            } else {
                halves.note_other_user(function, inst);
            }
        }
        has_product.then_some(halves)
    }

    fn note_other_user(&mut self, function: &Function, inst: &InstData) {
        let is_half = |value, top| source(function, value).is_some_and(|(_, is_top)| is_top == top);
        let has_constant = inst.args.iter().any(|&arg| function.is_immediate(arg));
        let passed = match inst.op {
            Op::Binary(Add | Sub | And | Or | Xor) if !has_constant => {
                inst.args.iter().find(|&&arg| is_half(arg, true))
            }
            Op::Store(access) if access.size <= Size::Half => inst.args.get(1).filter(|&&arg| is_half(arg, false)),
            _ => None,
        };
        passed.into_iter().for_each(|&value| self.in_passing[value] += 1);
    }

    /// What `source` says, if that had best be used. A mark of secrecy between the two is passed over, and reported.
    fn bypass(&self, stretch: &Stretch, factor: Value) -> Option<(Value, bool, bool)> {
        // Elsewhere a call may come between, across which the word may live only in the place of the factor.
        let others = if stretch.position(factor).is_some() { self.in_passing[factor] } else { 0 };
        if self.as_factor[factor] + others != stretch.uses[factor] {
            return None;
        }
        let mark =
            stretch.local(factor).filter(|inst| inst.op == Op::Classify && stretch.private(inst.args[0]).is_some());
        let (word, is_top) = source(stretch.function, mark.map_or(factor, |mark| mark.args[0]))?;
        Some((word, is_top, mark.is_some()))
    }

    pub fn multiply(&self, stretch: &mut Stretch, position: usize) -> Rewrite<()> {
        let mut product = as_product(stretch.function, stretch.at(position))?;
        let InstData { op, mut args, .. } = stretch.at(position).clone();
        let bypasses: Vec<_> = product.bottoms().map(|index| (index, self.bypass(stretch, args[index]))).collect();
        let mut found = bypasses.iter().filter_map(|(_, bypass)| *bypass);
        let pays = match op {
            Op::Intrinsic(_) => found.next().is_some(),
            _ => found.any(|(word, is_top, _)| is_top || !is_loaded_half(stretch.function, word)),
        };
        if !pays {
            return None;
        }
        for (index, bypass) in bypasses {
            (args[index], product.tops[index]) = match (bypass, stretch.known(args[index])) {
                (Some((word, is_top, true)), _) => {
                    applied();
                    (stretch.emit(position, Op::Classify, &[word], 1)[0], is_top)
                }
                (Some((word, true, _)), _) if let Some(half) = top_of_product(stretch, args[index], word, position) => {
                    (half.into_inner(), false)
                }
                (Some((word, is_top, _)), _) => (word, is_top),
                // One `movw` makes it, whatever its sign.
                (None, Some(constant)) => (stretch.function.constant(constant & 0xffff), false),
                (None, None) => (args[index], false),
            };
        }
        stretch.substitute(position, product.intrinsic(), &args);
        rewrite(())
    }
}

/// A load extends the sign for nothing.
fn is_loaded_half(function: &Function, value: Value) -> bool {
    function.definition(value).and_then(|inst| inst.op.access()).is_some_and(|access| access.size == Size::Half)
}

/// The top half of the product of a word and a half is the bottom half of their `smulwb`.
fn top_of_product(stretch: &mut Stretch, top: Value, product: Value, position: usize) -> Rewrite {
    stretch.private(top)?;
    let args = &stretch.private(product).filter(|inst| inst.op == Op::Binary(Mul))?.args;
    let (whole, (word, is_top)) = (0..2).find_map(|side| {
        let is_saved = stretch.private(args[side]).is_some() && !are_halves(stretch.function, &[args[1 - side]]);
        let half = source(stretch.function, args[side]).filter(|_| are_halves(stretch.function, &[args[side]]));
        half.filter(|_| is_saved).map(|half| (args[1 - side], half))
    })?;
    let intrinsic = if is_top { Intrinsic::Smulwt } else { Intrinsic::Smulwb };
    rewrite(stretch.emit(position, Op::Intrinsic(intrinsic), &[whole, word], 1)[0])
}

/// `(half + c) * d` is `half * d + c * d`, which is one instruction.
pub fn spread_factor(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let InstData { args, results, .. } = stretch.at(position);
    let (sum, factor, old) = (args[0], args[1], results[0]);
    let ((half, step), times) = (stretch.private(sum).and(stretch.with_constant(sum, Add))?, stretch.known(factor)?);
    let function = &*stretch.function;
    let is_saved = stretch.private(half).and(source(function, half)).is_some();
    if !is_saved || !are_halves(function, &[half, factor]) || is_shift(function, factor) {
        return None;
    }
    let product = stretch.binary(position, Mul, half, factor);
    let total = stretch.binary(position, Add, product, step.wrapping_mul(times));
    stretch.replace(old, total);
    rewrite(())
}
