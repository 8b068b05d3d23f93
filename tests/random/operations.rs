//! What each operation means, from the language's description. `None` is a result that it leaves open.

use crate::dsp::{FORMULAS, Formula};
use crate::program::Type;

/// The formula whose text an operation has for a name, if it has one.
pub fn formula(name: &str) -> Option<&'static Formula> {
    name.contains('$').then(|| FORMULAS.iter().find(|formula| formula.text == name).unwrap())
}

pub fn signed(bits: u64, ty: Type) -> i64 {
    (bits << (64 - ty.bits())) as i64 >> (64 - ty.bits())
}

/// The value of a float of either width.
pub fn float(bits: u64, ty: Type) -> f64 {
    if ty.bits() == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

/// Rounds to a float type. Going through `f64` is exact for `+ - * /` and square roots of `f32`s.
pub fn rounded(value: f64, ty: Type) -> u64 {
    if ty.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// `ty` is the type of the first operand.
pub fn apply(name: &str, ty: Type, result: Type, operands: &[u64]) -> Option<u64> {
    let operand = |index: usize| operands.get(index).copied().unwrap_or(0);
    let (a, b, c) = (operand(0), operand(1), operand(2));
    let bits = match ty {
        _ if let Some(formula) = formula(name) => (formula.model)([a, b, c, operand(3)]) as u64,
        Type::Float(_) => on_floats(name, ty, result, [a, b, c])?,
        // Only pointers into one object have an order that the layout does not decide.
        Type::Pointer if result != Type::Pointer && a.abs_diff(b) > 512 => return None,
        _ => on_integers(name, ty, result, [a, b, c])?,
    };
    Some(bits & result.mask())
}

fn on_integers(name: &str, ty: Type, result: Type, [a, b, c]: [u64; 3]) -> Option<u64> {
    let (width, x, y) = (u64::from(ty.bits()), signed(a, ty), signed(b, ty));
    let rotated_left = |count: u64| a << count | a >> 1 >> (width - 1 - count);
    Some(match name {
        "add" => a.wrapping_add(b),
        "sub" => a.wrapping_sub(b),
        "mul" => a.wrapping_mul(b),
        "neg" => a.wrapping_neg(),
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "com" => !a,
        "divu" => a.checked_div(b).unwrap_or(0),
        "modu" => a.checked_rem(b).unwrap_or(a),
        "quot" if b == 0 => 0,
        "quot" => x.wrapping_div(y) as u64,
        "rem" if b == 0 => a,
        "rem" => x.wrapping_rem(y) as u64,
        "shl" | "shrl" | "shra" if b >= width => return None,
        "shl" => a << b,
        "shrl" => a >> b,
        "shra" => (x >> b) as u64,
        "rotl" => rotated_left(b % width),
        "rotr" => rotated_left((width - b % width) % width),
        "clz" => u64::from(a.leading_zeros()) - (64 - width),
        "ctz" => u64::from(a.trailing_zeros()).min(width),
        "popcnt" => a.count_ones().into(),
        "bswap" => a.swap_bytes() >> (64 - width),
        "rbit" => a.reverse_bits() >> (64 - width),
        "eq" => (a == b).into(),
        "ne" => (a != b).into(),
        "ltu" => (a < b).into(),
        "leu" => (a <= b).into(),
        "gtu" => (a > b).into(),
        "geu" => (a >= b).into(),
        "lt" => (x < y).into(),
        "le" => (x <= y).into(),
        "gt" => (x > y).into(),
        "ge" => (x >= y).into(),
        "!" => (a == 0).into(),
        "zx" | "lobits" | "w2f_bitcast" => a,
        "sx" => x as u64,
        "i2f" if result.bits() == 32 => (x as f32).to_bits().into(),
        "i2f" => (x as f64).to_bits(),
        "select" if a != 0 => b,
        "select" => c,
        _ => unreachable!("%{name} on integers"),
    })
}

fn on_floats(name: &str, ty: Type, result: Type, bits: [u64; 3]) -> Option<u64> {
    let [a, b, c] = bits.map(|bits| float(bits, ty));
    let fused =
        |a: f64, c: f64| if ty.bits() == 32 { (a as f32).mul_add(b as f32, c as f32).into() } else { a.mul_add(b, c) };
    let value = match name {
        "fadd" => a + b,
        "fsub" => a - b,
        "fmul" => a * b,
        "fquot" => a / b,
        "fneg" => -a,
        "fmadd" => fused(a, c),
        "fmsub" => fused(a, -c),
        "fnmadd" => fused(-a, c),
        "fnmsub" => fused(-a, -c),
        "fmin" | "fmax" if a.is_nan() || b.is_nan() || a == b && bits[0] != bits[1] => return None,
        "fmin" => a.min(b),
        "fmax" => a.max(b),
        "f2f" => a,
        "f2i" => {
            let most = (result.mask() >> 1) as i64;
            return Some((a as i64).clamp(-most - 1, most) as u64);
        }
        "f2w_bitcast" => return (!a.is_nan()).then_some(bits[0]),
        "feq" => return Some((a == b).into()),
        "fne" => return Some((a != b).into()),
        "flt" => return Some((a < b).into()),
        "fle" => return Some((a <= b).into()),
        "fgt" => return Some((a > b).into()),
        "fge" => return Some((a >= b).into()),
        _ => unreachable!("%{name} on floats"),
    };
    Some(rounded(value, result))
}

/// The results of a prim that touches no memory, before they are cut to their types.
pub fn pure_prim(name: &str, ty: Type, arguments: &[u64]) -> Option<Vec<u64>> {
    Some(match (name, arguments) {
        ("addc" | "subb", [_, _, carry]) if *carry > 1 => return None,
        ("addc", [a, b, carry]) => vec![a + b + carry, (a + b + carry) >> 32],
        ("subb", [a, b, borrow]) => vec![a.wrapping_sub(b + borrow), (*a < b + borrow).into()],
        ("umaal", [a, b, c, d]) => vec![(a * b + c + d) >> 32, a * b + c + d],
        ("mul2u_", [a, b]) => vec![(a * b) >> ty.bits(), a * b],
        ("mul2_", [a, b]) => {
            let product = signed(*a, ty) * signed(*b, ty);
            vec![(signed(product as u64, ty) != product).into(), (product >> ty.bits()) as u64, product as u64]
        }
        ("popcnt" | "bswap", [a]) => vec![on_integers(name, ty, ty, [*a, 0, 0])?],
        ("fabs", [a]) => vec![rounded(float(*a, ty).abs(), ty)],
        ("sqrt", [a]) => vec![rounded(float(*a, ty).sqrt(), ty)],
        (_, []) => vec![],
        _ => unreachable!("prim %{name}"),
    })
}
