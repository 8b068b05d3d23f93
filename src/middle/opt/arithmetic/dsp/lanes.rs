//! Words that are put together from halves, and sums that are made lane by lane.
//!
//! ```text
//! a & 0xffff | b << 16                                        becomes  %pkhbt(a, b, 16)
//! (a + b) & 0xffff | ((a >> 16) + (b >> 16)) << 16            becomes  %uadd16(a, b)
//! ((a & 0x7f7f7f7f) + (b & 0x7f7f7f7f)) ^ (a ^ b) & 0x80808080  becomes  %uadd8(a, b)
//! ```

use crate::ir::BinaryOp::{self, *};
use crate::ir::{Intrinsic, Op, UnaryOp, Value, eval};
use crate::middle::opt::analysis::nearby_bits;
use crate::middle::opt::arithmetic::stretch::Stretch;
use crate::middle::opt::rule::{Rewrite, rewrite};
use crate::target::Shift;
use crate::target::intrinsics::Modifiers;

/// How many instructions back a pattern reaches.
const DEPTH: u32 = 3;

/// A word, and whether its top half is meant.
type Half = (Value, bool);

fn mask_of(is_top: bool) -> u32 {
    0xffff << (16 * u32::from(is_top))
}

fn is_clear(stretch: &Stretch, (word, is_top): Half) -> bool {
    nearby_bits(stretch.function, word, DEPTH).possible() & mask_of(is_top) == 0
}

/// The half that one mask, extension or shift has taken this one from.
fn step_back(stretch: &Stretch, (word, is_top): Half) -> Option<Half> {
    let inst = stretch.local(word)?;
    let from_top = match (&inst.op, inst.args.get(1).and_then(|&arg| stretch.known(arg)), is_top) {
        (Op::Binary(And), Some(mask), _) if !mask & mask_of(is_top) == 0 => is_top,
        (Op::Unary(UnaryOp::SignExtend16), _, false) | (Op::Binary(Shl), Some(16), true) => false,
        (Op::Binary(Shr | Sar), Some(16), false) => true,
        _ => return None,
    };
    Some((inst.args[0], from_top))
}

fn origin(stretch: &Stretch, half: Half) -> Half {
    std::iter::successors(Some(half), |&half| step_back(stretch, half)).take(DEPTH as usize + 1).last().unwrap_or(half)
}

pub fn pack(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let args = &stretch.at(position).args;
    // Most sums fail this, which is quicker than the search for known bits.
    args.iter().find(|&&arg| stretch.with_constant(arg, And).is_some() || stretch.with_constant(arg, Shl).is_some())?;
    let is_split = |&(low, high): &(Value, Value)| is_clear(stretch, (low, true)) && is_clear(stretch, (high, false));
    let (low, high) = [(args[0], args[1]), (args[1], args[0])].into_iter().find(is_split)?;
    sum_of_halves(stretch, position, low, high).or_else(|| join_halves(stretch, position, low, high))
}

/// It pays only if a mask goes, since `orr` can shift too.
fn join_halves(stretch: &mut Stretch, position: usize, low: Value, high: Value) -> Rewrite<()> {
    let unmasked = |value: Value, is_top: bool| {
        stretch.private(value).and(stretch.with_constant(value, And)).filter(|&(_, mask)| mask == mask_of(is_top))
    };
    let (low, high) = match (unmasked(low, false), unmasked(high, true)) {
        (None, None) => return None,
        (own, other) => (own.map_or(low, |it| it.0), other.map_or(high, |it| it.0)),
    };
    let shift = |value: Value, op: BinaryOp, most: u32| {
        let (word, count) = stretch.with_constant(value, op).filter(|&(_, count)| (1..=most).contains(&count))?;
        Some((word, count as u8))
    };
    let shifted = |shift, count| Modifiers { bits: 0, shift: Some((shift, count)) };
    let (intrinsic, args) = match (shift(high, Shl, 31), shift(low, Sar, 31).or(shift(low, Shr, 16))) {
        // One of two shifts is left, and `ubfx` can do that with the mask.
        (Some(_), Some(_)) => return None,
        (Some((word, count)), _) => (Intrinsic::Pkhbt(shifted(Shift::Lsl, count)), [low, word]),
        (_, Some((word, count))) => (Intrinsic::Pkhtb(shifted(Shift::Asr, count)), [high, word]),
        (None, None) => (Intrinsic::Pkhbt(Modifiers::default()), [low, high]),
    };
    if args.iter().any(|&arg| stretch.function.is_immediate(arg)) {
        return None;
    }
    stretch.substitute(position, intrinsic, &args);
    rewrite(())
}

/// Whether a half is the difference or the sum of two others, and those in each order that they may have.
fn lane(stretch: &Stretch, half: Half) -> Option<(bool, [[Half; 2]; 2])> {
    let (word, is_top) = origin(stretch, half);
    let inst = stretch.local(word).filter(|inst| matches!(inst.op, Op::Binary(Add | Sub)))?;
    let subtracts = inst.op == Op::Binary(Sub);
    let has_no_carry = |index: usize| is_clear(stretch, (inst.args[index], false));
    if is_top && !has_no_carry(1) && (subtracts || !has_no_carry(0)) {
        return None;
    }
    let [a, b] = [0, 1].map(|index| origin(stretch, (inst.args[index], is_top)));
    Some((subtracts, [[a, b], if subtracts { [a, b] } else { [b, a] }]))
}

fn sum_of_halves(stretch: &mut Stretch, position: usize, low: Value, high: Value) -> Rewrite<()> {
    let ((low_subtracts, lows), (high_subtracts, highs)) = (lane(stretch, (low, false))?, lane(stretch, (high, true))?);
    let (intrinsic, args) = lows.into_iter().find_map(|[(a, a_top), (b, b_top)]| {
        let intrinsic = match (low_subtracts, high_subtracts, b_top) {
            (false, false, false) => Intrinsic::Uadd16,
            (true, true, false) => Intrinsic::Usub16,
            (true, false, true) => Intrinsic::Uasx,
            (false, true, true) => Intrinsic::Usax,
            _ => return None,
        };
        (!a_top && highs.contains(&[(a, true), (b, !b_top)])).then_some((intrinsic, [a, b]))
    })?;
    stretch.substitute(position, intrinsic, &args);
    rewrite(())
}

/// The lanes' top bits are kept out of a sum, so that no carry leaves a lane, and are put right afterwards.
pub fn sum_with_tops_apart(stretch: &mut Stretch, position: usize) -> Rewrite<()> {
    let args = &stretch.at(position).args;
    let (intrinsic, operands) =
        [(args[0], args[1]), (args[1], args[0])].into_iter().find_map(|(sum, correction)| {
            let inst = stretch.local(sum).filter(|inst| matches!(inst.op, Op::Binary(Add | Sub)))?;
            let subtracts = inst.op == Op::Binary(Sub);
            let (b, rest) = stretch.with_constant(inst.args[1], And)?;
            let (a, mask) = stretch.with_constant(inst.args[0], if subtracts { Or } else { And })?;
            let intrinsic = match (subtracts, rest, mask) {
                (false, 0x7fff_7fff, 0x7fff_7fff) => Intrinsic::Uadd16,
                (false, 0x7f7f_7f7f, 0x7f7f_7f7f) => Intrinsic::Uadd8,
                (true, 0x7fff_7fff, 0x8000_8000) => Intrinsic::Usub16,
                (true, 0x7f7f_7f7f, 0x8080_8080) => Intrinsic::Usub8,
                _ => return None,
            };
            // Bitwise operations treat each bit apart, so four cases prove the correction right.
            let is_right = [(0, 0), (0, !0), (!0, 0), (!0, !0)].into_iter().all(|(x, y): (u32, u32)| {
                let wanted = if subtracts { !(x ^ y) } else { x ^ y } & !rest;
                bitwise_value(stretch, correction, [(a, x), (b, y)], DEPTH + 1) == Some(wanted)
            });
            is_right.then_some((intrinsic, [a, b]))
        })?;
    stretch.substitute(position, intrinsic, &operands);
    rewrite(())
}

/// What a value is for these two inputs, if it is made of them and of constants by bitwise operations.
fn bitwise_value(stretch: &Stretch, value: Value, inputs: [(Value, u32); 2], depth: u32) -> Option<u32> {
    if let Some(word) = inputs.iter().find(|input| input.0 == value).map(|input| input.1).or(stretch.known(value)) {
        return Some(word);
    }
    let inst = stretch.local(value).filter(|_| depth > 0)?;
    let Op::Binary(op @ (And | Or | Xor)) = inst.op else { return None };
    let operand = |index: usize| bitwise_value(stretch, inst.args[index], inputs, depth - 1);
    Some(eval::binary(op, operand(0)?, operand(1)?))
}
