//! One record for each instruction. The match has no wildcard arm, so a new `Op` does not compile without its row.

use super::abi::CallKind;
use super::cores::Feature;
use super::immediates::is_narrow_address;
use super::inst::{AluOp, Area, CompareOp, Cond, Flags, Inst, Op, Operand, Pseudo, Vfp};
use super::operations::{FloatOp, Shift, Size, SystemOp};
use super::properties::{Cost, Effect, FlagUse, Narrow, Operands, Record, Time};

/// `PATTERN => mnemonic, feature, operands, effect, flags, cost, time, narrow;`
macro_rules! records {
    ($op:expr; $($pattern:pat $(if $guard:expr)? =>
        $name:literal, $needs:ident, $operands:ident, $effect:ident, $flags:ident, $cost:ident $(($cycles:literal))?,
        $time:ident, $narrow:ident;)*) => {
        match $op {
            Op::Intrinsic(intrinsic) => &intrinsic.row().record,
            $($pattern $(if $guard)? => &Record {
                mnemonic: $name,
                needs: Feature::$needs,
                operands: Operands::$operands,
                effect: Effect::$effect,
                flags: FlagUse::$flags,
                cost: Cost::$cost $(($cycles))?,
                time: Time::$time,
                narrow: Narrow::$narrow,
            },)*
        }
    };
}

impl Inst {
    /// The listing completes a mnemonic with what the `Op` holds. A `Pseudo` is priced as what it usually becomes.
    #[rustfmt::skip]
    pub fn record(&self) -> &'static Record {
        use {AluOp::*, CompareOp::*, FloatOp as F, Operand::*, Pseudo::*, Shift::Ror, SystemOp as S};
        let uses = self.uses.len();
        records! { self.op;
            Op::Alu(Add, Reg)                   => "add",   Base, Free, Pure, Optional, Alu(1), Constant, LowOrInPlace;
            Op::Alu(Add | Sub, Reg | Imm(..8))
            | Op::Alu(Rsb, Imm(0))              => "alu",   Base, Free, Pure, Optional, Alu(1), Constant, Low;
            Op::Alu(Add | Sub, Imm(..256))
            | Op::Alu(Bic, Reg)                 => "alu",   Base, Free, Pure, Optional, Alu(1), Constant, InPlace;
            Op::Alu(And | Orr | Eor, Reg)       => "alu",   Base, Free, Pure, Optional, Alu(1), Constant, Commuting;
            Op::Alu(And | Bic | Orr | Orn | Eor | Add | Sub | Rsb, _)
                                                => "alu",   Base, Free, Pure, Optional, Alu(1), Constant, Either;
            Op::Alu(Adc, Reg)                   => "adc",   Base, Free, Pure, Carry,    Alu(1), Constant, Commuting;
            Op::Alu(Sbc, Reg)                   => "sbc",   Base, Free, Pure, Carry,    Alu(1), Constant, InPlace;
            Op::Alu(Adc | Sbc, _)               => "alu",   Base, Free, Pure, Carry,    Alu(1), Constant, Either;
            Op::Mov(Reg | Imm(256..) | Shifted(Ror, _))
                                                => "mov",   Base, Free, Pure, Optional, Alu(1), Constant, Either;
            Op::Mov(Imm(_) | Shifted(..))       => "mov",   Base, Free, Pure, Optional, Alu(1), Constant, Low;
            Op::Mvn(Reg)                        => "mvn",   Base, Free, Pure, Optional, Alu(1), Constant, Low;
            Op::Mvn(_)                          => "mvn",   Base, Free, Pure, Optional, Alu(1), Constant, Either;
            Op::Compare(Cmp, Imm(..256))
            | Op::Compare(Tst, Reg)             => "cmp",   Base, Free, Pure, Sets,     Alu(1), Constant, Low;
            Op::Compare(..)                     => "cmp",   Base, Free, Pure, Sets,     Alu(1), Constant, Either;
            Op::ShiftBy(_)                      => "shift", Base, Free, Pure, Optional, Alu(1), Constant, InPlace;
            Op::Literal(_)                      => "ldr",   Base, Free, Pure, Keeps,    Load,   Constant, Either;
            Op::AddressOf(_)                    => "adr",   Base, Free, Pure, Keeps,    Alu(1), Constant, Either;

            Op::Mul                           => "mul",   Base, Free, Pure, Optional, Alu(1), Constant, Commuting;
            Op::Mla                           => "mla",   Base, Free, Pure, Keeps, MultiplyAccumulate, Constant, Either;
            Op::Mls                           => "mls",   Base, Free, Pure, Keeps, MultiplyAccumulate, Constant, Either;
            Op::MulLong { .. }                => "mull",  Base, Free, Pure, Keeps, LongMultiply,   Multiplier, Either;
            Op::MlaLong { .. }                => "mlal",  Base, Tied, Pure, Keeps, LongAccumulate, Multiplier, Either;
            Op::Div { .. }                    => "div",   Base, Free, MayTrap, Keeps, Alu(7), Variable, Either;
            Op::Extend { .. } if uses > 1     => "xta",   Dsp,  Free, Pure, Keeps,    Alu(1), Constant, Either;
            Op::Extend { .. }                 => "xt",    Base, Free, Pure, Keeps,    Alu(1), Constant, Low;
            Op::Extract { .. }                => "bfx",   Base, Free, Pure, Keeps,    Alu(1), Constant, Either;
            Op::Insert { .. }                 => "bfi",   Base, Tied, Pure, Keeps,    Alu(1), Constant, Either;
            Op::SelectLanes                   => "sel",   Dsp,  Tied, Pure, Keeps,    Alu(1), Constant, Either;

            // An interrupted `ldrd` can corrupt a base that it also loads (Cortex-M3 erratum 602117).
            Op::Load { size: Size::Double, .. } => "ldr",   Base, EarlyClobber, Load, Keeps, LoadMany, Constant, Either;
            Op::Load { size, signed, address } if is_narrow_address(address, size, signed)
                                               => "ldr",   Base, Free, Load,    Keeps, Load,      Constant, Low;
            Op::Load { .. }                    => "ldr",   Base, Free, Load,    Keeps, Load,      Constant, Either;
            Op::Store { size: Size::Double, .. } => "str",  Base, Free, Store,   Keeps, StoreMany, Constant, Either;
            Op::Store { size, address } if is_narrow_address(address, size, false)
                                               => "str",   Base, Free, Store,   Keeps, Store,     Constant, Low;
            Op::Store { .. }                   => "str",   Base, Free, Store,   Keeps, Store,     Constant, Either;
            Op::LoadMultiple { .. }            => "ldm",   Base, Free, Load,    Keeps, LoadMany,  Constant, Either;
            Op::StoreMultiple { .. }           => "stm",   Base, Free, Store,   Keeps, StoreMany, Constant, Either;
            Op::Push                           => "push",  Base, Free, Barrier, Keeps, StoreMany, Constant, Either;
            Op::LoadExclusive(_)               => "ldrex", Base, Free, Barrier, Keeps, Load,      Constant, Either;
            Op::StoreExclusive(_)              => "strex", Base, Free, Barrier, Keeps, StoreExclusive, Constant, Either;

            Op::System(S::Wfi)                  => "wfi",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Wfe)                  => "wfe",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Sev)                  => "sev",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Dmb)                  => "dmb",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Dsb)                  => "dsb",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Isb)                  => "isb",   Base, Free, Barrier, Keeps,     Alu(4),   Constant, Either;
            Op::System(S::Nop)                  => "nop",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Breakpoint)           => "bkpt",  Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::Semihost)             => "bkpt",  Base, Free, Barrier, Keeps,     Fixed(1), Constant, Either;
            Op::System(S::MaskInterrupts)       => "cpsid", Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::UnmaskInterrupts)     => "cpsie", Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::PushContext)          => "sub",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::PopContext)           => "add",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;
            Op::System(S::ReadSpecial(_))       => "mrs",   Base, Free, Barrier, Keeps,     Alu(2),   Constant, Either;
            Op::System(S::WriteSpecial(_))      => "msr",   Base, Free, Barrier, WritesAll, Alu(2),   Constant, Either;
            Op::WriteFlags                      => "msr",   Dsp,  Free, Barrier, WritesAll, Alu(2),   Constant, Either;
            Op::Trap                            => "udf",   Base, Free, Barrier, Keeps,     Alu(1),   Constant, Either;

            // Operands do not show the FPU's registers, so its instructions stay in order.
            Op::Vfp(Vfp::FromCore(_) | Vfp::ToCore(_) | Vfp::Copy { .. })
                                                => "vmov",  Fpu, Free, Barrier, Keeps, Alu(1),  Constant, Either;
            Op::Vfp(Vfp::FromCorePair(_) | Vfp::ToCorePair(_))
                                                => "vmov",  Fpu, Free, Barrier, Keeps, Alu(2),  Constant, Either;
            Op::Vfp(Vfp::Sign { .. })           => "v",     Fpu, Free, Barrier, Keeps, Alu(1),  Constant, Either;
            Op::Vfp(Vfp::Compute { op: F::Div | F::Sqrt, .. })
                                                => "v",     Fpu, Free, Barrier, Keeps, Alu(14), Variable, Either;
            Op::Vfp(Vfp::Compute { op: F::MulAdd, .. })
                                                => "v",     Fpu, Free, Barrier, Keeps, Alu(3),  Constant, Either;
            Op::Vfp(Vfp::Compute {
                op: F::Add | F::Sub | F::Mul | F::Eq | F::Lt | F::Le | F::Resize
                    | F::FromInt | F::ToInt | F::FromUnsigned | F::ToUnsigned, ..
            })                                  => "v",     Fpu, Free, Barrier, Keeps, Alu(1),  Constant, Either;
            Op::Vfp(Vfp::Load { .. })           => "vldr",  Fpu, Free, Barrier, Keeps, Load,    Constant, Either;
            Op::Vfp(Vfp::Store { .. })          => "vstr",  Fpu, Free, Barrier, Keeps, Store,   Constant, Either;
            Op::Vfp(Vfp::ReadFlags)             => "vmrs",  Fpu, Free, Barrier, Sets,  Alu(1),  Constant, Either;
            Op::Vfp(Vfp::ReadStatus)            => "vmrs",  Fpu, Free, Barrier, Keeps, Alu(1),  Constant, Either;
            Op::Vfp(Vfp::WriteStatus)           => "vmsr",  Fpu, Free, Barrier, Keeps, Alu(1),  Constant, Either;

            Op::Branch(_)                   => "b",     Base, Free, Barrier, Keeps,    Branch,         Constant, Either;
            Op::BranchIfZero(..)            => "cb",    Base, Free, Barrier, Destroys, Branch,         Constant, Low;
            Op::Table(_)                    => "tbb",   Base, Free, Barrier, Destroys, TableBranch,    Constant, Either;
            Op::Call(Some(_), _)            => "bl",    Base, Call, Barrier, Destroys, Branch,         Constant, Either;
            Op::Call(None, _)               => "blx",   Base, Call, Barrier, Destroys, IndirectBranch, Constant, Either;
            Op::Jump(Some(_), _)            => "b",     Base, Free, Barrier, Keeps,    Branch,         Constant, Either;
            Op::Jump(None, _)               => "bx",    Base, Free, Barrier, Keeps,    IndirectBranch, Constant, Either;

            Op::FrameMap(_)              => "map",      Base, Free, Barrier, Destroys, Alu(1),   Constant, Either;
            Op::Bind { .. }              => "bind",     Base, Free, Barrier, Keeps,    Fixed(0), Constant, Either;
            Op::Secrecy { .. } if self.defs == self.uses
                                         => "classify", Base, Free, Pure,    Keeps,    Fixed(0), Constant, Same;
            Op::Secrecy { .. }           => "classify", Base, Free, Pure,    Keeps,    Alu(1),   Constant, Same;
            Op::Pseudo(Entry)            => "entry",    Base, Free, Barrier, Destroys, Alu(1),   Constant, Either;
            Op::Pseudo(Return)           => "return",   Base, Free, Barrier, Keeps,    Alu(1),   Constant, Either;
            Op::Pseudo(Constant(_))      => "mov",      Base, Free, Pure,    Keeps,    Alu(1),   Constant, Either;
            Op::Pseudo(Undefined)        => "mov",      Base, Free, Pure,    Keeps,    Fixed(0), Constant, Either;
            Op::Pseudo(FrameAddress(..)) => "mov",      Base, Free, Pure,    Keeps,    Alu(1),   Constant, Either;
            Op::Pseudo(FrameLoad(Area::Spills, _))
                                         => "ldr",      Base, Free, Load,    Keeps,    Load,     Constant, Either;
            Op::Pseudo(FrameLoad(..))    => "ldr",      Base, Free, Load,    Keeps,    Load,     Constant, Low;
            Op::Pseudo(FrameStore(Area::Spills, _))
                                         => "str",      Base, Free, Store,   Keeps,    Store,    Constant, Either;
            Op::Pseudo(FrameStore(..))   => "str",      Base, Free, Store,   Keeps,    Store,    Constant, Low;
            Op::Pseudo(Evict)            => "evict",    Base, Free, Barrier, Keeps,    Alu(1),   Constant, Either;
            Op::Pseudo(Fetch)            => "fetch",    Base, Free, Barrier, Keeps,    Alu(1),   Constant, Either;
            Op::Pseudo(StackCheck)       => "check",    Base, Call, Barrier, Destroys, Fixed(4), Constant, Either;
            Op::Pseudo(Atomic(..))       => "atomic", Base, EarlyClobber, Barrier, Destroys, Fixed(7), Constant, Either;
        }
    }

    /// The record's effect, unless more is known of the memory that it accesses.
    pub fn effect(&self) -> Effect {
        match self.record().effect {
            _ if self.memory.volatile => Effect::Barrier,
            Effect::Load if self.memory.constant && matches!(self.op, Op::Load { .. }) => Effect::Pure,
            effect => effect,
        }
    }

    pub fn reads_flags(&self) -> bool {
        self.cond != Cond::Always || self.record().flags == FlagUse::Carry
    }

    /// Whether N, Z, C or V may be different afterwards.
    pub fn writes_flags(&self) -> bool {
        self.flags != Flags::Keep
            || matches!(self.record().flags, FlagUse::Sets | FlagUse::Destroys | FlagUse::WritesAll)
    }

    /// Whether it may go if nothing reads what it writes.
    pub fn is_removable(&self) -> bool {
        matches!(self.effect(), Effect::Pure | Effect::MayTrap | Effect::Load)
            || matches!(self.op, Op::Vfp(Vfp::ToCore(_) | Vfp::ToCorePair(_)))
    }

    /// The use whose register a def takes over.
    pub fn tied_use(&self, def: usize) -> Option<usize> {
        let is_tied = self.record().operands == Operands::Tied;
        if is_tied { Some(def) } else { (self.cond != Cond::Always).then(|| self.uses.len() - 1) }
    }

    pub fn clobbers_early(&self) -> bool {
        self.record().operands == Operands::EarlyClobber
    }

    /// The registers that it destroys, beside its defs.
    pub fn clobbers(&self) -> u16 {
        let kind = if let Op::Call(_, kind) = self.op { kind } else { CallKind::Grow };
        if self.record().operands == Operands::Call { kind.clobbers() } else { 0 }
    }
}
