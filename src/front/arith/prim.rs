//! Every `prim`, with its parameters and results.

use std::sync::LazyLock;

use super::memory::{Extent, size_of};
use super::{AccessMode, Arith, Rvalue, Scalar};
use crate::front::syntax::ast::MemoryOrder;
use crate::ir::{AtomicOp, Comparison, FloatOp, Intrinsic, Op, SystemOp, Value, Values};
use crate::target::intrinsics::Gives;
use crate::target::special::{APSR, BASEPRI, CONTROL, FAULTMASK, MSP, PRIMASK, PSP};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prim {
    Memcpy,
    Memmove,
    Memset,
    Memcmp,
    /// No Cortex-M gains from it, so it emits nothing.
    Prefetch,
    Popcnt(Scalar),
    Bswap(Scalar),
    Fabs(Scalar),
    Sqrt(Scalar),
    Load(MemoryOrder, Scalar),
    Store(MemoryOrder, Scalar),
    Atomic(AtomicOp, Scalar),
    /// Gives `(overflowed, high, low)`.
    SignedProduct(Scalar),
    /// Gives `(high, low)`.
    UnsignedProduct(Scalar),
    Addc,
    Subb,
    /// One with two results, which it gives as `(high, low)`.
    Intrinsic(Intrinsic),
    /// One instruction with no operands.
    System(SystemOp),
    IrqSave,
    IrqRestore,
    Semihost,
    Mrs,
    Msr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrimParameter {
    /// An integer of another width is truncated or zero-extended, since GHC checks no prim's types.
    Value(Scalar),
    /// A power of two. If it is not constant, it counts as 1.
    Alignment,
    /// A string in the source, and here its number in `SPECIAL_REGISTERS`.
    SpecialRegister,
}

/// The registers that `%mrs` and `%msr` can name, with their SYSm numbers.
#[rustfmt::skip]
pub const SPECIAL_REGISTERS: [(&str, u8); 14] = [
    ("APSR", APSR), ("IAPSR", 1), ("EAPSR", 2), ("XPSR", 3), ("IPSR", 5), ("EPSR", 6), ("IEPSR", 7), ("MSP", MSP),
    ("PSP", PSP), ("PRIMASK", PRIMASK), ("BASEPRI", BASEPRI), ("BASEPRI_MAX", 18), ("FAULTMASK", FAULTMASK),
    ("CONTROL", CONTROL),
];

#[rustfmt::skip]
static NAMES: LazyLock<Vec<(String, Prim)>> = LazyLock::new(|| {
    use {AtomicOp::*, MemoryOrder::*, Prim::*, SystemOp as S, Scalar::*};
    let mut names: Vec<_> = [
        ("memcpy", Memcpy), ("memmove", Memmove), ("memset", Memset), ("memcmp", Memcmp),
        ("prefetch0", Prefetch), ("prefetch1", Prefetch), ("prefetch2", Prefetch), ("prefetch3", Prefetch),
        ("bswap16", Bswap(Bits16)), ("bswap32", Bswap(Bits32)), ("bswap64", Bswap(Bits64)),
        ("fabs32f", Fabs(Float32)), ("fabs64f", Fabs(Float64)), ("sqrt32f", Sqrt(Float32)), ("sqrt64f", Sqrt(Float64)),
        ("fence_acquire", System(S::Dmb)), ("fence_release", System(S::Dmb)), ("fence_seq_cst", System(S::Dmb)),
        ("read_barrier", System(S::Dmb)), ("write_barrier", System(S::Dmb)),
        ("popcnt64", Popcnt(Bits64)), ("addc", Addc), ("subb", Subb),
        ("wfi", System(S::Wfi)), ("wfe", System(S::Wfe)), ("sev", System(S::Sev)),
        ("dmb", System(S::Dmb)), ("dsb", System(S::Dsb)), ("isb", System(S::Isb)),
        ("nop", System(S::Nop)), ("bkpt", System(S::Breakpoint)),
        ("irq_save", IrqSave), ("irq_restore", IrqRestore), ("semihost", Semihost), ("mrs", Mrs), ("msr", Msr),
    ].map(|(name, prim)| (name.to_owned(), prim)).into();
    let long = crate::ir::Intrinsic::all().filter(|intrinsic| intrinsic.row().gives == Gives::Pair);
    names.extend(long.filter_map(|intrinsic| Some((intrinsic.row().name?.to_owned(), Intrinsic(intrinsic)))));
    for ty in [Bits8, Bits16, Bits32] {
        names.extend([
            ("popcnt", Popcnt(ty)), ("mul2_", SignedProduct(ty)), ("mul2u_", UnsignedProduct(ty)),
            ("load_relaxed", Load(Relaxed, ty)), ("load_acquire", Load(Acquire, ty)), ("load_seqcst", Load(SeqCst, ty)),
            ("store_relaxed", Store(Relaxed, ty)), ("store_release", Store(Release, ty)),
            ("store_seqcst", Store(SeqCst, ty)),
            ("cmpxchg", Atomic(CompareExchange, ty)), ("xchg", Atomic(Exchange, ty)),
            ("fetch_add", Atomic(Add, ty)), ("fetch_sub", Atomic(Sub, ty)), ("fetch_and", Atomic(And, ty)),
            ("fetch_nand", Atomic(Nand, ty)), ("fetch_or", Atomic(Or, ty)), ("fetch_xor", Atomic(Xor, ty)),
        ].map(|(stem, prim)| (format!("{stem}{}", ty.bits()), prim)));
    }
    names
});

impl Prim {
    /// The prim of this name, given without its `%`.
    pub fn named(name: &str) -> Option<Prim> {
        NAMES.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// The same for the prims that only the runtime has.
    pub fn of_runtime(name: &str) -> Option<Prim> {
        Some(Prim::System(match name {
            "irq_disable" => SystemOp::MaskInterrupts,
            "irq_enable" => SystemOp::UnmaskInterrupts,
            "push_context" => SystemOp::PushContext,
            "pop_context" => SystemOp::PopContext,
            _ => return None,
        }))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|entry| entry.0.as_str())
    }

    /// Its parameters, and how many results it gives.
    pub fn signature(self) -> (Vec<PrimParameter>, usize) {
        use Prim::*;
        use PrimParameter::*;
        const WORD: PrimParameter = Value(Scalar::Bits32);
        match self {
            System(_) => (vec![], 0),
            IrqSave => (vec![], 1),
            Memcpy | Memmove | Memset => (vec![WORD, WORD, WORD, Alignment], 0),
            Memcmp => (vec![WORD, WORD, WORD, Alignment], 1),
            Prefetch | IrqRestore => (vec![WORD], 0),
            Load(..) => (vec![WORD], 1),
            Store(_, ty) => (vec![WORD, Value(ty)], 0),
            Popcnt(ty) | Bswap(ty) | Fabs(ty) | Sqrt(ty) => (vec![Value(ty)], 1),
            Atomic(AtomicOp::CompareExchange, ty) => (vec![WORD, Value(ty), Value(ty)], 1),
            Atomic(_, ty) => (vec![WORD, Value(ty)], 1),
            SignedProduct(ty) => (vec![Value(ty); 2], 3),
            UnsignedProduct(ty) => (vec![Value(ty); 2], 2),
            Semihost => (vec![WORD; 2], 1),
            Addc | Subb => (vec![WORD; 3], 2),
            Intrinsic(intrinsic) => (vec![WORD; intrinsic.row().uses.len()], 2),
            Mrs => (vec![SpecialRegister], 1),
            Msr => (vec![SpecialRegister, WORD], 0),
        }
    }
}

impl Arith<'_, '_> {
    /// Performs a prim on one argument for each of its parameters. With `secret`, what it loads is secret.
    pub fn prim(&mut self, prim: Prim, arguments: &[Rvalue], secret: bool) -> Vec<Rvalue> {
        let fit = |(parameter, &argument)| match parameter {
            PrimParameter::Value(ty) => self.resize(argument, ty),
            PrimParameter::Alignment | PrimParameter::SpecialRegister => argument,
        };
        let args: Vec<Rvalue> = prim.signature().0.into_iter().zip(arguments).map(fit).collect();
        let words: Values = args.iter().map(|argument| argument.low()).collect();
        let constants: Vec<u32> = words.iter().map(|&word| self.ir.as_constant(word).unwrap_or(0)).collect();
        let extent = || Extent { length: args[2], alignment: constants[3], secret };
        let ordered = |order| AccessMode { order: Some(order), secret, ..AccessMode::default() };
        match prim {
            Prim::Memcpy | Prim::Memmove => self.copy(args[0], args[1], extent(), prim == Prim::Memmove),
            Prim::Memset => self.fill(args[0], args[1], extent()),
            Prim::Prefetch => {}
            Prim::Store(order, _) => self.store(words[0], args[1], ordered(order)),
            Prim::System(op) => self.system(op, &[]),
            Prim::IrqRestore => self.system(SystemOp::WriteSpecial(PRIMASK), &words),
            Prim::Msr => self.system(SystemOp::WriteSpecial(constants[0] as u8), &words[1..]),
            Prim::Memcmp => return vec![self.compare_blocks(args[0], args[1], extent())],
            Prim::Popcnt(_) => return vec![Rvalue::word(self.count_ones(args[0]).low())],
            Prim::Bswap(_) => return vec![self.reverse_bytes(args[0])],
            Prim::Fabs(_) => return vec![self.magnitude(args[0])],
            Prim::Sqrt(ty) => return vec![self.instruction(FloatOp::Sqrt, ty, &args)],
            Prim::Load(order, ty) => return vec![self.load(ty, words[0], ordered(order))],
            Prim::Atomic(op, ty) => return vec![self.atomic(op, ty, &words, secret)],
            Prim::SignedProduct(_) => return self.signed_product(args[0], args[1]).into(),
            Prim::UnsignedProduct(_) => return self.full_product(args[0], args[1], false).into(),
            Prim::Addc => return self.with_carry(Op::AddCarry, &words),
            Prim::Subb => return self.with_carry(Op::SubBorrow, &words),
            Prim::Intrinsic(op) => return self.intrinsic(op, &words).into_iter().rev().map(Rvalue::word).collect(),
            Prim::IrqSave => {
                let mask = self.system_result(SystemOp::ReadSpecial(PRIMASK), &[]);
                self.system(SystemOp::MaskInterrupts, &[]);
                return vec![mask];
            }
            Prim::Semihost => return vec![self.system_result(SystemOp::Semihost, &words)],
            Prim::Mrs => return vec![self.system_result(SystemOp::ReadSpecial(constants[0] as u8), &[])],
        }
        Vec::new()
    }

    /// Sequentially consistent, as GHC's are.
    fn atomic(&mut self, op: AtomicOp, ty: Scalar, words: &[Value], secret: bool) -> Rvalue {
        self.system(SystemOp::Dmb, &[]);
        let previous = Rvalue::new(ty, &self.ir.emit(Op::Atomic(op, size_of(ty)), words, 1));
        self.system(SystemOp::Dmb, &[]);
        if secret { self.classify(previous) } else { previous }
    }

    /// Any carry but 0 counts as 1.
    fn with_carry(&mut self, op: Op, words: &[Value]) -> Vec<Rvalue> {
        let carry = if self.is_bit(words[2]) { words[2] } else { self.ir.compare(Comparison::Ne, words[2], 0) };
        self.ir.emit(op, &[words[0], words[1], carry], 2).into_iter().map(Rvalue::word).collect()
    }

    fn system(&mut self, op: SystemOp, words: &[Value]) {
        self.ir.emit(Op::System(op), words, 0);
    }

    fn system_result(&mut self, op: SystemOp, words: &[Value]) -> Rvalue {
        Rvalue::word(self.ir.emit(Op::System(op), words, 1)[0])
    }
}
