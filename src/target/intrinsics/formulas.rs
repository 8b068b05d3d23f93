//! The parts of which the rows' meanings are made.
//!
//! The signed products are put together from products of halves. A core that lacks the DSP instructions may have a
//! long multiply whose time depends on its operands.

use crate::target::meaning::Word;

pub fn bottom(x: Word) -> Word {
    (x << 16).sar(16)
}

pub fn top(x: Word) -> Word {
    x.sar(16)
}

/// The bottom half of one word under the top half of another.
pub fn packed<'a>(low: Word<'a>, high: Word<'a>) -> Word<'a> {
    low & 0xffff | high & 0xffff_0000
}

/// Exchanges each two neighbouring fields of this width.
pub fn swap_fields(x: Word, width: u32) -> Word {
    let even = u32::MAX / ((1 << width) + 1);
    (x & even) << width | (x >> width) & even
}

/// A binary search, in which the borrow of a subtraction says that the top bits are zero.
pub fn leading_zeros(x: Word) -> Word {
    let (count, rest) = [16, 8, 4, 2, 1].into_iter().fold((x >> 32, x), |(count, rest), width| {
        let step = ((rest >> (32 - width)) - 1).sar(31) & width;
        (count + step, rest << step)
    });
    count + ((rest >> 31) ^ 1)
}

/// The bits of `if_set` where the mask has ones, and of `if_clear` elsewhere.
fn choose<'a>(mask: Word<'a>, if_set: Word<'a>, if_clear: Word<'a>) -> Word<'a> {
    if_clear ^ (if_clear ^ if_set) & mask
}

/// The nearest number to a signed word that so many bits can hold, with a sign or without.
pub fn saturated(x: Word, signed: bool, bits: u32) -> Word {
    if let Some(saturated) = x.saturated_at_once(signed, bits) {
        return saturated;
    }
    let (sign, most) = (x.sar(31), (1 << (bits - u32::from(signed))) - 1);
    if signed {
        return choose((x.constant(most) - (x ^ sign)).sar(31), sign ^ most, x);
    }
    let positive = x & (sign ^ u32::MAX);
    (positive | (x.constant(most) - positive).sar(31)) & most
}

pub fn saturated_halves(x: Word, signed: bool, bits: u32) -> Word {
    packed(saturated(bottom(x), signed, bits), saturated(top(x), signed, bits) << 16)
}

pub fn saturated_sum<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    let sum = a + b;
    choose(((sum ^ a) & (sum ^ b)).sar(31), a.sar(31) ^ 0x7fff_ffff, sum)
}

pub fn saturated_difference<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    let difference = a - b;
    choose(((difference ^ a) & (a ^ b)).sar(31), a.sar(31) ^ 0x7fff_ffff, difference)
}

/// Bits 16 to 47 of the product of a word and a signed half.
pub fn by_half<'a>(word: Word<'a>, half: Word<'a>) -> Word<'a> {
    top(word) * half + top((word & 0xffff) * half)
}

/// The high word of a signed product.
pub fn high_product<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    let middle = top(a) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
    top(a) * top(b) + top(middle) + top((a & 0xffff) * top(b) + (middle & 0xffff))
}

pub fn rounded_high_product<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    high_product(a, b) + ((a * b) >> 31)
}

/// The high word of minus a signed product: the low word borrows unless it is 0, or, with rounding, at most 2^31.
pub fn negated_high_product<'a>(a: Word<'a>, b: Word<'a>, rounds: bool) -> Word<'a> {
    let low = a * b;
    let borrows = if rounds { low & (low - 1) } else { low | (a.constant(0) - low) };
    borrows.sar(31) - high_product(a, b)
}

/// The products of the bottom and of the top half of `a` with the same half of `b`, or with the other.
pub fn dual<'a>(a: Word<'a>, b: Word<'a>, exchanges: bool) -> [Word<'a>; 2] {
    let (first, second) = if exchanges { (top(b), bottom(b)) } else { (bottom(b), top(b)) };
    [bottom(a) * first, top(a) * second]
}

pub fn sum<'a>([a, b]: [Word<'a>; 2]) -> Word<'a> {
    a + b
}

pub fn difference<'a>([a, b]: [Word<'a>; 2]) -> Word<'a> {
    a - b
}

/// Adds a signed word to a 64-bit number.
pub fn accumulate<'a>([low, high]: [Word<'a>; 2], term: Word<'a>) -> [Word<'a>; 2] {
    let [sum, carry] = low.long_sum(term);
    [sum, high + term.sar(31) + carry]
}

/// What a parallel instruction does in its lanes, from the lowest: whether it subtracts, and the second operand's lane.
pub type Lanes = &'static [(bool, u32)];

pub const ADD8: Lanes = &[(false, 0), (false, 1), (false, 2), (false, 3)];
pub const SUB8: Lanes = &[(true, 0), (true, 1), (true, 2), (true, 3)];
pub const ADD16: Lanes = &[(false, 0), (false, 1)];
pub const SUB16: Lanes = &[(true, 0), (true, 1)];
pub const ASX: Lanes = &[(true, 1), (false, 0)];
pub const SAX: Lanes = &[(false, 1), (true, 0)];

pub const SIGNED: bool = true;
pub const UNSIGNED: bool = false;

fn width(lanes: Lanes) -> u32 {
    32 / lanes.len() as u32
}

/// Each lane's sum or difference in full, as a signed word.
fn outcomes<'a>([a, b]: [Word<'a>; 2], signed: bool, lanes: Lanes) -> impl Iterator<Item = Word<'a>> {
    let width = width(lanes);
    let lane = move |x: Word<'a>, index: u32| match signed {
        true => (x << (32 - width * (index + 1))).sar(32 - width),
        false => (x >> (width * index)) & ((1 << width) - 1),
    };
    lanes.iter().zip(0..).map(
        move |(&(subtracts, other), index)| {
            if subtracts { lane(a, index) - lane(b, other) } else { lane(a, index) + lane(b, other) }
        },
    )
}

/// The word that has the low bits of each part in a lane.
fn joined<'a>(parts: impl Iterator<Item = Word<'a>>, lanes: Lanes) -> Word<'a> {
    let width = width(lanes);
    let placed = parts.zip(0..).map(|(part, index)| (part & ((1 << width) - 1)) << (width * index));
    placed.reduce(|all, part| all | part).expect("a word has lanes")
}

/// Bytes go all at once, with their top bits apart so that no carry leaves a lane.
pub fn wrapping<'a>([a, b]: [Word<'a>; 2], lanes: Lanes) -> Word<'a> {
    const TOPS: u32 = 0x8080_8080;
    match lanes {
        ADD8 => ((a & !TOPS) + (b & !TOPS)) ^ (a ^ b) & TOPS,
        SUB8 => ((a | TOPS) - (b & !TOPS)) ^ (a ^ b ^ u32::MAX) & TOPS,
        _ => joined(outcomes([a, b], UNSIGNED, lanes), lanes),
    }
}

pub fn saturating<'a>(operands: [Word<'a>; 2], signed: bool, lanes: Lanes) -> Word<'a> {
    joined(outcomes(operands, signed, lanes).map(|lane| saturated(lane, signed, width(lanes))), lanes)
}

pub fn halving<'a>(operands: [Word<'a>; 2], signed: bool, lanes: Lanes) -> Word<'a> {
    joined(outcomes(operands, signed, lanes).map(|lane| lane >> 1), lanes)
}

/// The lanes of `x` where an unsigned sum carries, or any other outcome is not negative, and of `y` elsewhere.
pub fn selecting<'a>([a, b, x, y]: [Word<'a>; 4], signed: bool, lanes: Lanes) -> Word<'a> {
    let least = if signed || lanes[0].0 { 0 } else { 1 << width(lanes) };
    choose(joined(outcomes([a, b], signed, lanes).map(|lane| (lane - least).sar(31)), lanes), y, x)
}

pub fn absolute_differences<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    let distances = outcomes([a, b], UNSIGNED, SUB8).map(|lane| (lane ^ lane.sar(31)) - lane.sar(31));
    distances.fold(a.constant(0), |total, distance| total + distance)
}

/// Bytes 0 and 2, each extended to a half.
pub fn even_bytes(x: Word, signed: bool) -> Word {
    if signed { x & 0x00ff_00ff | ((x & 0x0080_0080) * 0x1fe) } else { x & 0x00ff_00ff }
}
