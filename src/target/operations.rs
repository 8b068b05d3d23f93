//! The kinds of operation that the IR and the machine have in common.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// Shifts read the low byte of their count, as the processor does: 32 to 255 shift everything out.
    Shl,
    Shr,
    Sar,
    Rotr,
    /// Division by 0 gives 0, and `MIN / -1` gives `MIN`.
    DivU,
    DivS,
}

impl BinaryOp {
    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

impl From<Shift> for BinaryOp {
    fn from(shift: Shift) -> Self {
        [Self::Shl, Self::Shr, Self::Sar, Self::Rotr][shift as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// One word.
    Single,
    /// Two words, the low one first.
    Double,
}

impl Precision {
    pub fn words(self) -> usize {
        if self == Self::Single { 1 } else { 2 }
    }
}

/// What the FPU can do in one instruction. Lowering calls a routine for all else, and when there is no FPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// `(x, y, z)`: x * y + z, rounded once.
    MulAdd,
    /// Comparisons give one word, which is 0 if an operand is a NaN.
    Eq,
    Lt,
    Le,
    /// From a signed word.
    FromInt,
    /// To a signed word: towards zero, saturating, and 0 for a NaN.
    ToInt,
    /// From an unsigned word.
    FromUnsigned,
    /// To an unsigned word: towards zero, saturating, and 0 for a NaN.
    ToUnsigned,
    /// From the other precision.
    Resize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Size {
    Byte,
    Half,
    Word,
    /// Two words in one access. Only volatile accesses use it: other 64-bit ones are two of `Word`.
    Double,
}

impl Size {
    pub fn bytes(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Sub,
    And,
    Nand,
    Or,
    Xor,
    Exchange,
    /// Takes the expected value, zero-extended, before the new one.
    CompareExchange,
}

/// Operations on the processor. No memory access moves across one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SystemOp {
    Wfi,
    Wfe,
    Sev,
    Dmb,
    Dsb,
    Isb,
    Nop,
    Breakpoint,
    /// `cpsid i`
    MaskInterrupts,
    /// `cpsie i`
    UnmaskInterrupts,
    /// Lowers the machine sp by a context block, for a priority that runs on top of another. Only the runtime may, and
    /// only just before a jump. Frame lowering makes it an addition.
    PushContext,
    /// Undoes that.
    PopContext,
    /// `() -> (value)`, by the register's SYSm number.
    ReadSpecial(u8),
    /// `(value)`
    WriteSpecial(u8),
    /// `(operation, argument) -> (result)`
    Semihost,
}
