//! Division of a word by a constant, as shifts and a multiplication.

use super::{Builder, Op, Value};

/// Builds the high word of the product of two words, which are signed or not.
pub type HighProduct = fn(&mut Builder, Value, Value, bool) -> Value;

pub fn divide_signed_by_power(ir: &mut Builder, x: Value, count: u32) -> Value {
    let sign = if count == 1 { x } else { ir.sar(x, 31) };
    let bias = ir.shr(sign, 32 - count);
    let biased = ir.add(x, bias);
    ir.sar(biased, count)
}

/// The multiplier and the shift, beyond 32, that divide every number of `width` bits (Granlund and Montgomery, 1994).
fn reciprocal(divisor: u32, width: u32) -> (u64, u32) {
    let mut shift = 0;
    loop {
        let scale = 1u128 << (32 + shift);
        let multiplier = scale.div_ceil(divisor.into());
        if multiplier * u128::from(divisor) - scale <= scale >> width {
            return (multiplier as u64, shift);
        }
        shift += 1;
    }
}

pub fn high_product(ir: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    ir.emit(Op::MulWide { signed }, &[x, y], 2)[1]
}

pub fn divide_unsigned(ir: &mut Builder, x: Value, divisor: u32, high_product: HighProduct) -> Value {
    let (multiplier, shift) = reciprocal(divisor, 32);
    let factor = ir.constant(multiplier as u32);
    let high = high_product(ir, x, factor, false);
    if multiplier >> 32 == 0 {
        return ir.shr(high, shift);
    }
    // The multiplier's 33rd bit adds x, which is done by halves so that it cannot overflow.
    let excess = ir.sub(x, high);
    let half = ir.shr(excess, 1);
    let mean = ir.add(high, half);
    ir.shr(mean, shift - 1)
}

pub fn divide_signed(ir: &mut Builder, x: Value, divisor: u32, high_product: HighProduct) -> Value {
    let (multiplier, shift) = reciprocal(divisor, 31);
    let factor = ir.constant(multiplier as u32);
    let high = high_product(ir, x, factor, true);
    let high = if multiplier >> 31 == 0 { high } else { ir.add(high, x) };
    let (floor, is_negative) = (ir.sar(high, shift), ir.shr(x, 31));
    ir.add(floor, is_negative)
}
