//! The FPU's forms.

use super::{all_general, require};
use crate::ir::FloatOp;
use crate::ir::Precision::{self, Double, Single};
use crate::object::asm::encoding::{Arg, Encoding, form};
use crate::target::{Address, Fpu, Reg, Vfp};

/// The bit that gives a `vmov` its direction.
const TO_CORE: u32 = 1 << 20;

/// An s or d register.
#[derive(Clone, Copy)]
struct FloatReg {
    arg: Arg,
    /// Its number is held as four bits together and one apart.
    four: u32,
    one: u32,
}

impl FloatReg {
    fn new(number: u8, precision: Precision) -> Option<Self> {
        let bits = u32::from(number);
        match precision {
            Single => (number < 32).then_some(Self { arg: Arg::Single(number), four: bits >> 1, one: bits & 1 }),
            Double => (number < 16).then_some(Self { arg: Arg::Double(number), four: bits, one: 0 }),
        }
    }

    fn as_d(self) -> u32 {
        self.four << 12 | self.one << 22
    }

    fn as_n(self) -> u32 {
        self.four << 16 | self.one << 7
    }

    fn as_m(self) -> u32 {
        self.four | self.one << 5
    }
}

pub fn wide(op: Vfp, defs: &[Reg], uses: &[Reg], fpu: Fpu) -> Option<Encoding> {
    require(all_general(defs) && all_general(uses))?;
    let single = |number| FloatReg::new(number, Single);
    let double = |number| FloatReg::new(number, Double);
    let one = |n: FloatReg, t: Reg| 0xee00_0a10 | n.as_n() | t.0 << 12;
    let pair = |m: FloatReg, low: Reg, high: Reg| 0xec40_0b10 | high.0 << 16 | low.0 << 12 | m.as_m();
    Some(match (op, defs, uses) {
        (Vfp::FromCore(n), [], &[t]) => single(n).map(|n| form!(one(n, t), "vmov", n.arg, t))?,
        (Vfp::ToCore(n), &[t], []) => single(n).map(|n| form!(one(n, t) | TO_CORE, "vmov", t, n.arg))?,
        (Vfp::FromCorePair(m), [], &[t, t2]) => double(m).map(|m| form!(pair(m, t, t2), "vmov", m.arg, t, t2))?,
        (Vfp::ToCorePair(m), &[t, t2], []) if t != t2 => {
            double(m).map(|m| form!(pair(m, t, t2) | TO_CORE, "vmov", t, t2, m.arg))?
        }
        (Vfp::Copy { d, m } | Vfp::Sign { d, m, .. }, [], []) => {
            let (d, m) = (single(d)?, single(m)?);
            let (bits, mnemonic) = match op {
                Vfp::Sign { negates: true, .. } => (0xeeb1_0a40, "vneg.f32"),
                Vfp::Sign { .. } => (0xeeb0_0ac0, "vabs.f32"),
                _ => (0xeeb0_0a40, "vmov.f32"),
            };
            form!(bits | d.as_d() | m.as_m(), mnemonic, d.arg, m.arg)
        }
        (Vfp::Load { t, offset } | Vfp::Store { t, offset }, [], &[base]) => {
            let (t, words) = (single(t)?, offset.unsigned_abs() / 4);
            require(offset % 4 == 0 && words < 256)?;
            let (bits, name) = if let Vfp::Load { .. } = op { (0xed10_0a00, "vldr") } else { (0xed00_0a00, "vstr") };
            let address = Arg::Memory(base, base, Address::Offset(offset));
            form!(bits | u32::from(offset >= 0) << 23 | base.0 << 16 | t.as_d() | words, name, t.arg, address)
        }
        (Vfp::ReadFlags, [], []) => form!(0xeef1_fa10, "vmrs", Arg::Word("APSR_nzcv"), Arg::Word("fpscr")),
        (Vfp::ReadStatus, &[t], []) => form!(0xeef1_0a10 | t.0 << 12, "vmrs", t, Arg::Word("fpscr")),
        (Vfp::WriteStatus, [], &[t]) => form!(0xeee1_0a10 | t.0 << 12, "vmsr", Arg::Word("fpscr"), t),
        (Vfp::Compute { op, precision, d, n, m }, [], []) => {
            require(fpu == Fpu::V5Double || precision == Single && op != FloatOp::Resize)?;
            compute(op, precision, d, n, m)?
        }
        _ => return None,
    })
}

fn compute(op: FloatOp, precision: Precision, d: u8, n: u8, m: u8) -> Option<Encoding> {
    let (bits, mnemonics): (u32, _) = match op {
        FloatOp::Add => (0xee30_0a00, ["vadd.f32", "vadd.f64"]),
        FloatOp::Sub => (0xee30_0a40, ["vsub.f32", "vsub.f64"]),
        FloatOp::Mul => (0xee20_0a00, ["vmul.f32", "vmul.f64"]),
        FloatOp::Div => (0xee80_0a00, ["vdiv.f32", "vdiv.f64"]),
        FloatOp::MulAdd => (0xeea0_0a00, ["vfma.f32", "vfma.f64"]),
        FloatOp::Sqrt => (0xeeb1_0ac0, ["vsqrt.f32", "vsqrt.f64"]),
        FloatOp::Eq | FloatOp::Lt | FloatOp::Le => (0xeeb4_0a40, ["vcmp.f32", "vcmp.f64"]),
        FloatOp::FromInt => (0xeeb8_0ac0, ["vcvt.f32.s32", "vcvt.f64.s32"]),
        FloatOp::ToInt => (0xeebd_0ac0, ["vcvt.s32.f32", "vcvt.s32.f64"]),
        FloatOp::FromUnsigned => (0xeeb8_0a40, ["vcvt.f32.u32", "vcvt.f64.u32"]),
        FloatOp::ToUnsigned => (0xeebc_0ac0, ["vcvt.u32.f32", "vcvt.u32.f64"]),
        FloatOp::Resize => (0xeeb7_0ac0, ["vcvt.f32.f64", "vcvt.f64.f32"]),
    };
    let other = if precision == Single { Double } else { Single };
    let (result, operand, encoded) = match op {
        FloatOp::FromInt | FloatOp::FromUnsigned => (precision, Single, precision),
        FloatOp::ToInt | FloatOp::ToUnsigned => (Single, precision, precision),
        FloatOp::Resize => (precision, other, other),
        _ => (precision, precision, precision),
    };
    let (d, m) = (FloatReg::new(d, result)?, FloatReg::new(m, operand)?);
    let bits = bits | (encoded as u32) << 8 | d.as_d() | m.as_m();
    let mnemonic = mnemonics[precision as usize];
    Some(if matches!(op, FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div | FloatOp::MulAdd) {
        let n = FloatReg::new(n, precision)?;
        form!(bits | n.as_n(), mnemonic, d.arg, n.arg, m.arg)
    } else {
        form!(bits, mnemonic, d.arg, m.arg)
    })
}
