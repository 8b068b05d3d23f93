//! One machine instruction: an operation, the registers that it writes, and those that it reads.

use smallvec::SmallVec;

use super::abi::{CallKind, FrameMap};
use super::intrinsics::Intrinsic;
use super::operations::{AtomicOp, FloatOp, Precision, Shift, Size, SystemOp};
use super::properties::FlagUse;
use super::registers::Reg;
use crate::base::{Span, Symbol, Variable};

/// A place in a procedure's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// Condition codes, in the order of their encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Hs,
    Lo,
    Mi,
    Pl,
    Vs,
    Vc,
    Hi,
    Ls,
    Ge,
    Lt,
    Gt,
    Le,
    Always,
}

impl Cond {
    pub fn negated(self) -> Self {
        use Cond::*;
        [Ne, Eq, Lo, Hs, Pl, Mi, Vc, Vs, Ls, Hi, Lt, Ge, Le, Gt][self as usize]
    }
}

/// The flexible second operand. `Reg` and `Shifted` take one of the instruction's uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A modified immediate. `add` and `sub` that need not set flags also take 0 to 4095, and `mov` 0 to 65535.
    Imm(u32),
    Reg,
    /// By 1 to 31.
    Shifted(Shift, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AluOp {
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Add,
    Adc,
    Sbc,
    Sub,
    Rsb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Cmp,
    Cmn,
    Tst,
}

/// What an instruction does to the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flags {
    /// They must survive it.
    Keep,
    /// It must set them: the `s` form, or a compare.
    Set,
    /// Nothing reads them afterwards, so the assembler takes the shortest encoding.
    Dead,
}

/// An addressing mode. The base is a use, and so is an index. A mode that writes the base back has it as its last def.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// -255 to 4095; for a pair, a multiple of 4 from -1020 to 1020.
    Offset(i32),
    /// `[base, index, lsl #0..3]`
    Indexed(u8),
    /// `[base, #n]!`, -255 to 255; not for a pair.
    PreIndex(i32),
    /// `[base], #n`
    PostIndex(i32),
}

/// A word that an instruction can make from nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Word(u32),
    Address(Symbol, i32),
    /// With the Thumb bit.
    Label(Label),
}

/// The target of a direct call or jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// The symbol itself: a C function, or a Cmm procedure's public entry.
    Public(Symbol),
    /// The entry of a procedure of this module that takes its return address in lr.
    Linked(Symbol),
}

/// An FPU instruction, on numbered s registers or, for `Precision::Double`, d registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vfp {
    /// `vmov sN, use`
    FromCore(u8),
    /// `vmov def, sN`
    ToCore(u8),
    /// `vmov dN, low use, high use`
    FromCorePair(u8),
    /// `vmov low def, high def, dN`
    ToCorePair(u8),
    /// `d = n op m`; `vfma` for `MulAdd`; `d = op m` for `Sqrt` and the conversions, whose integer is in an s register.
    /// The comparisons are `vcmp d, m`.
    Compute { op: FloatOp, precision: Precision, d: u8, n: u8, m: u8 },
    /// `vmov.f32 sD, sM`
    Copy { d: u8, m: u8 },
    /// `vneg.f32 sD, sM` or `vabs.f32 sD, sM`, which change the sign bit alone, even of a NaN.
    Sign { negates: bool, d: u8, m: u8 },
    /// `vldr sT, [use, #offset]`; the offset is as a pair's.
    Load { t: u8, offset: i32 },
    /// `vstr sT, [use, #offset]`
    Store { t: u8, offset: i32 },
    /// `vmrs APSR_nzcv, fpscr`
    ReadFlags,
    /// `vmrs def, fpscr`
    ReadStatus,
    /// `vmsr fpscr, use`
    WriteStatus,
}

/// An operation, with `defs <- uses`. "op2" is the register of an `Operand`, if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `d <- n, op2`. n and d may be sp for `add` and `sub` of an immediate, and n for `add` of a register.
    Alu(AluOp, Operand),
    /// `d <- op2`; shifts by a constant too. Either register of `Operand::Reg` may be sp.
    Mov(Operand),
    /// `d <- op2`
    Mvn(Operand),
    /// `<- n, op2`
    Compare(CompareOp, Operand),
    /// `d <- value, count`
    ShiftBy(Shift),
    /// `d <-`: a load from the literal pool.
    Literal(Constant),
    /// `d <-`: `addw` or `subw` from the pc, giving the label's address with the Thumb bit; a literal if it is far.
    AddressOf(Label),
    /// `d <- n, m`
    Mul,
    /// `d <- n, m, a`
    Mla,
    /// `d <- n, m, a`
    Mls,
    /// `low, high <- n, m`
    MulLong { signed: bool },
    /// `low, high <- low, high, n, m`
    MlaLong { signed: bool },
    /// `d <- n, m`
    Div { signed: bool },
    /// As its row says.
    Intrinsic(Intrinsic),
    /// `d <- [n,] m`: `uxtb` and its kin, or `uxtab` with two uses.
    Extend { size: Size, signed: bool },
    /// `d <- n`: `ubfx`, `sbfx`
    Extract { signed: bool, lsb: u8, width: u8 },
    /// `d <- d, n`: `bfi`; `bfc` with one use.
    Insert { lsb: u8, width: u8 },
    /// `d <- d, n, m`: `sel`, straight after the instruction that has written d and the GE flags. The use of d stands
    /// for those. Only finished code has it.
    SelectLanes,

    /// `t [, t2] [, base] <- base [, index]`; `Size::Double` is `ldrd`. t is pc in a return.
    Load { size: Size, signed: bool, address: Address },
    /// `[base] <- base [, index], t [, t2]`
    Store { size: Size, address: Address },
    /// `registers ascending [, base] <- base`: `ldmia`, or `pop` when the base is sp and is written back.
    LoadMultiple { write_back: bool },
    /// `[base] <- base, registers ascending`: `stmia`
    StoreMultiple { write_back: bool },
    /// `sp <- sp, registers ascending`. Like `pop`, it may have one register.
    Push,
    /// `t <- base`
    LoadExclusive(Size),
    /// `status <- base, t`
    StoreExclusive(Size),
    /// Reads and writes registers as the IR's operation does; `Semihost` is `r0 <- r0, r1`.
    System(SystemOp),
    /// `<- n`: `msr APSR_nzcvqg`, on a core with the DSP instructions.
    WriteFlags,
    /// An instruction of the FPU.
    Vfp(Vfp),
    /// `udf #0`
    Trap,

    /// Conditional if the instruction is; never in an IT block.
    Branch(Label),
    /// `<- n`: branches if n is zero (`Cond::Eq`) or is not (`Cond::Ne`), with the flags dead. It is `cbz` or `cbnz`
    /// where the register and the distance allow, else a `cmp` and a branch.
    BranchIfZero(Cond, Label),
    /// `scratch <- index`: `tbb` or `tbh` with its table, or with the scratch register any longer sequence.
    Table(Box<[Label]>),
    /// `results <- arguments`: `bl`. With no callee, `blx` of the last use.
    Call(Option<Callee>, CallKind),
    /// `<- arguments`: `b.w`. With no callee, `bx` of the last use, which returns too.
    Jump(Option<Callee>, CallKind),
    /// Says where the roots are to a collector that finds this address on a stack; see `docs/architecture.md`.
    FrameMap(Option<Box<FrameMap>>),
    /// `[<- value]`: no bytes. A word of a source variable is now in this register.
    Bind { variable: Variable, word: u8 },
    /// `d <- value`: a `mov`, or no bytes if the registers are the same, after which d is secret or is not.
    Secrecy { secret: bool },

    /// Gone before assembly.
    Pseudo(Pseudo),
}

/// Operations that exist only between instruction selection and `finish`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pseudo {
    /// `parameters <-`: first in a block that is entered from outside.
    Entry,
    /// `<- results`: restores what a C entry or a leaf saved and returns, or else jumps to `Sp[0]`.
    Return,
    /// `d <-`
    Constant(Constant),
    /// `d <-`: whatever the register holds.
    Undefined,
    /// `d <-`: the address of a word of the machine frame.
    FrameAddress(Area, i32),
    /// `d <-`
    FrameLoad(Area, i32),
    /// `<- value`
    FrameStore(Area, i32),
    /// `<- value`: the scheduler's advice to take this value's register if one is needed before its next use.
    Evict,
    /// `<- value`: the scheduler's advice to bring the value into a register here.
    Fetch,
    /// `r7 <- r7`
    StackCheck,
    /// `previous, new, status <- address, [expected,] operand`
    Atomic(AtomicOp, Size),
}

/// A part of the machine stack, whose place is known once registers are allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    /// Arguments for a C function.
    Outgoing,
    Spills,
    Context,
    /// A C entry's Cmm stack, from its upper end.
    EntryStack,
    /// A C entry's own arguments.
    Incoming,
}

/// What is known of an instruction's memory access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub volatile: bool,
    pub unaligned: bool,
    /// The loaded value is secret.
    pub secret: bool,
    /// Nothing ever writes it.
    pub constant: bool,
    /// It saves or restores a register for the compiler.
    pub spill: bool,
}

pub type Regs = SmallVec<[Reg; 4]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    pub defs: Regs,
    pub uses: Regs,
    /// The assembler puts runs of conditional instructions into IT blocks. Until `finish`, a conditional instruction
    /// with a def has one more use, its last: the value that the def keeps if the condition fails.
    pub cond: Cond,
    pub flags: Flags,
    pub memory: Memory,
    pub span: Span,
    /// The source variable that the first def holds, for listings.
    pub variable: Option<Variable>,
    pub provenance: Provenance,
}

/// What a debugger may conclude from an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    /// Its line is right, but nothing is known of its operands.
    #[default]
    Made,
    /// It also runs where its line would not.
    Shared,
    /// With `-g`: its index in `DebugNotes::allocated`, and whether its two uses have changed places since.
    Allocated { index: u32, is_swapped: bool },
}

impl Inst {
    pub fn new(op: Op, defs: &[Reg], uses: &[Reg]) -> Self {
        let (cond, flags, memory, span) = (Cond::Always, Flags::Keep, Memory::default(), Span::default());
        let (variable, provenance) = (None, Provenance::Made);
        let inst = Self { op, defs: defs.into(), uses: uses.into(), cond, flags, memory, span, variable, provenance };
        if inst.record().flags == FlagUse::Sets { inst.setting_flags() } else { inst }
    }

    pub fn when(self, cond: Cond) -> Self {
        Self { cond, ..self }
    }

    pub fn setting_flags(self) -> Self {
        Self { flags: Flags::Set, ..self }
    }

    pub fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }
}
