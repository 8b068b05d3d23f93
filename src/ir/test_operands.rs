//! For tests: lists of all operations, which stop compiling when one is missing, and the words to try them on.

use super::verify::has_arity;
use super::{BinaryOp, Comparison, FloatOp, Intrinsic, Op, Precision, UnaryOp};

/// All variants of an enum.
macro_rules! every {
    ($type:ident: $($variant:ident)*) => {{
        let _ = |value: $type| match value { $($type::$variant => {})* };
        [$($type::$variant),*]
    }};
}

/// All values of an enum, from patterns that must cover it, each with the values that it stands for.
macro_rules! cover {
    ($type:ident: $($pattern:pat => $values:expr,)*) => {{
        let _ = |value: $type| match value { $($pattern => {})* };
        std::iter::empty::<$type>()$(.chain($values))*
    }};
}

pub fn comparisons() -> [Comparison; 10] {
    every!(Comparison: Eq Ne LtU LeU GtU GeU LtS LeS GtS GeS)
}

#[derive(Clone)]
pub struct OpSignature {
    pub op: Op,
    pub operands: usize,
    pub results: usize,
}

/// Every operation whose results are a function of its operands.
pub fn arithmetic() -> Vec<OpSignature> {
    let floats = every!(FloatOp: Add Sub Mul Div Sqrt MulAdd Eq Lt Le FromInt ToInt FromUnsigned ToUnsigned Resize);
    let ops = cover! { Op:
        Op::Binary(_) => every!(BinaryOp: Add Sub Mul And Or Xor Shl Shr Sar Rotr DivU DivS).map(Op::Binary),
        Op::Unary(_) => every!(UnaryOp: SignExtend8 SignExtend16).map(Op::Unary),
        Op::Compare(_) => comparisons().map(Op::Compare),
        Op::Select => [Op::Select],
        Op::AddCarry | Op::SubBorrow => [Op::AddCarry, Op::SubBorrow],
        Op::Intrinsic(_) => Intrinsic::all().flat_map(Intrinsic::variations).map(Op::Intrinsic),
        Op::MulWide { .. } => [false, true].map(|signed| Op::MulWide { signed }),
        Op::MulAccumulate { .. } => [false, true].map(|signed| Op::MulAccumulate { signed }),
        Op::Float(..) => every!(Precision: Single Double).map(|size| floats.map(|op| Op::Float(op, size))).concat(),
        Op::Classify | Op::Declassify => [Op::Classify, Op::Declassify],
        Op::Load(_) | Op::Store(_) | Op::XLoad(_) | Op::XStore(_) | Op::Atomic(..) | Op::System(_) => [],
        Op::Call(_) | Op::XCall(..) | Op::LeafCall | Op::CCall(_) | Op::Bind { .. } | Op::Claim(_) => [],
        Op::Context | Op::EntryStack | Op::SetSp | Op::InStack | Op::ReturnAddress | Op::StackCheck => [],
    };
    let signature = |op: Op| {
        let mut arities = (1..=6).flat_map(|operands| [(operands, 1), (operands, 2)]);
        let (operands, results) = arities.find(|&(operands, results)| has_arity(&op, operands, results)).unwrap();
        OpSignature { op, operands, results }
    };
    ops.map(signature).collect()
}

/// Where the two orders end.
pub const ENDS: [u32; 5] = [0, 1, 0x7fff_ffff, 0x8000_0000, u32::MAX];

/// The constants that rules are likely to treat apart: the ends, small factors, counts of shifts, and masks.
pub fn constants() -> Vec<u32> {
    [&ENDS[..], &[2, 3, 7, 8, 16, 24, 31, 32, 0xff, 0x100, 0xffff, 0xffff_ff00, 0xffff_fffe]].concat()
}

/// The constants, the edges of narrow signs, and two words with no pattern.
pub fn edge_words() -> Vec<u32> {
    [&constants()[..], &[33, 0x7f, 0x80, 0x7fff, 0x8000, 0x8000_0001, 0x1234_5679, 0xcafe_f08d]].concat()
}

/// Every list of `length` of the choices.
pub fn tuples<T: Clone>(choices: &[T], length: usize) -> impl Iterator<Item = Vec<T>> {
    let digit = move |number: usize, place: usize| number / choices.len().pow(place as u32) % choices.len();
    let tuple = move |number| (0..length).map(|place| choices[digit(number, place)].clone()).collect();
    (0..choices.len().pow(length as u32)).map(tuple)
}
