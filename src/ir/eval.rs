//! The meaning of the arithmetic operations, for constant folding and the interpreter.

use smallvec::{SmallVec, smallvec};

use super::{BinaryOp, Comparison, FloatOp, Op, Precision, UnaryOp};
use crate::target::meaning::{Reading, WideOp};

pub type Words = SmallVec<[u32; 2]>;

pub fn binary(op: BinaryOp, a: u32, b: u32) -> u32 {
    match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a.checked_shl(b & 255).unwrap_or(0),
        BinaryOp::Shr => a.checked_shr(b & 255).unwrap_or(0),
        BinaryOp::Sar => (a as i32 >> (b & 255).min(31)) as u32,
        BinaryOp::Rotr => a.rotate_right(b),
        BinaryOp::DivU => a.checked_div(b).unwrap_or(0),
        BinaryOp::DivS if b == 0 => 0,
        BinaryOp::DivS => (a as i32).wrapping_div(b as i32) as u32,
    }
}

pub fn unary(op: UnaryOp, a: u32) -> u32 {
    match op {
        UnaryOp::SignExtend8 => a as i8 as u32,
        UnaryOp::SignExtend16 => a as i16 as u32,
    }
}

pub fn compare(comparison: Comparison, a: u32, b: u32) -> bool {
    match comparison {
        Comparison::Eq => a == b,
        Comparison::Ne => a != b,
        Comparison::LtU => a < b,
        Comparison::LeU => a <= b,
        Comparison::LtS => (a as i32) < b as i32,
        Comparison::LeS => a as i32 <= b as i32,
        _ => compare(comparison.swapped(), b, a),
    }
}

/// The results of an arithmetic operation; `None` for any other.
pub fn operation(op: &Op, args: &[u32]) -> Option<Words> {
    let wide = |index: usize| u64::from(args[index]);
    let product = |signed: bool| match signed {
        true => (i64::from(args[0] as i32) * i64::from(args[1] as i32)) as u64,
        false => wide(0) * wide(1),
    };
    Some(match *op {
        Op::Binary(op) => smallvec![binary(op, args[0], args[1])],
        Op::Unary(op) => smallvec![unary(op, args[0])],
        Op::Compare(comparison) => smallvec![compare(comparison, args[0], args[1]).into()],
        Op::Select => smallvec![if args[0] != 0 { args[1] } else { args[2] }],
        Op::AddCarry => split(wide(0) + wide(1) + wide(2)),
        Op::SubBorrow => split(wide(0).wrapping_sub(wide(1) + wide(2)) & 0x1_ffff_ffff),
        Op::MulWide { signed } => split(product(signed)),
        Op::MulAccumulate { signed } => split(product(signed).wrapping_add(wide(2) | wide(3) << 32)),
        Op::Intrinsic(intrinsic) => intrinsic.read(&Constants, args.iter().copied()),
        Op::Float(op, precision) => float(op, precision, args),
        _ => return None,
    })
}

/// Reads the meaning of an intrinsic with each word as its own handle.
struct Constants;

impl Reading for Constants {
    fn constant(&self, word: u32) -> u32 {
        word
    }

    fn binary(&self, op: BinaryOp, a: u32, b: u32) -> u32 {
        binary(op, a, b)
    }

    fn wide(&self, op: WideOp, args: &[u32]) -> Words {
        operation(&op.into(), args).expect("it is arithmetic")
    }

    fn saturate(&self, _: u32, _: bool, _: u32) -> Option<u32> {
        None
    }
}

fn split(wide: u64) -> Words {
    smallvec![wide as u32, (wide >> 32) as u32]
}

/// Every NaN comes out as the processor's default one, since hosts differ in the NaNs that they make.
pub fn float(op: FloatOp, precision: Precision, args: &[u32]) -> Words {
    let single = |index: usize| f32::from_bits(args[index]);
    let double = |index: usize| f64::from_bits(u64::from(args[2 * index]) | u64::from(args[2 * index + 1]) << 32);
    macro_rules! compute {
        ($ty:ty, $operand:ident, $other:ident) => {
            match op {
                FloatOp::Add => $operand(0) + $operand(1),
                FloatOp::Sub => $operand(0) - $operand(1),
                FloatOp::Mul => $operand(0) * $operand(1),
                FloatOp::Div => $operand(0) / $operand(1),
                FloatOp::Sqrt => $operand(0).sqrt(),
                FloatOp::MulAdd => $operand(0).mul_add($operand(1), $operand(2)),
                FloatOp::FromInt => args[0] as i32 as $ty,
                FloatOp::FromUnsigned => args[0] as $ty,
                FloatOp::Resize => $other(0) as $ty,
                FloatOp::Eq => return smallvec![($operand(0) == $operand(1)).into()],
                FloatOp::Lt => return smallvec![($operand(0) < $operand(1)).into()],
                FloatOp::Le => return smallvec![($operand(0) <= $operand(1)).into()],
                FloatOp::ToInt => return smallvec![$operand(0) as i32 as u32],
                FloatOp::ToUnsigned => return smallvec![$operand(0) as u32],
            }
        };
    }
    match precision {
        Precision::Single => {
            let result: f32 = compute!(f32, single, double);
            smallvec![if result.is_nan() { 0x7fc0_0000 } else { result.to_bits() }]
        }
        Precision::Double => {
            let result: f64 = compute!(f64, double, single);
            split(if result.is_nan() { 0x7ff8 << 48 } else { result.to_bits() })
        }
    }
}
