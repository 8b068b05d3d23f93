//! The role of each register in each calling convention. Sets of registers are masks.

use crate::target::registers::Reg;

/// R1 to R10. Neither r9, which a platform may reserve, nor r12, which veneers destroy, is among them.
pub const WORD_REGISTERS: [Reg; 10] =
    [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(6), Reg(8), Reg(10), Reg(11)];

/// Argument and result words that travel in registers.
pub const REGISTER_WORDS: usize = WORD_REGISTERS.len();

/// r0 to r12, and lr.
pub const ALLOCATABLE: u16 = !(Reg::SP.bit() | Reg::PC.bit());
pub const REGISTER_COUNT: usize = ALLOCATABLE.count_ones() as usize;

/// What any call may destroy: lr, and r12, in a veneer.
const LINKING: u16 = Reg::IP.bit() | Reg::LR.bit();

/// r0 to r3.
const C_ARGUMENTS: u16 = 0x000f;

/// What a C entry must save if it changes them: r4 to r11, and lr.
pub const SAVED_BY_C_ENTRY: u16 = ALLOCATABLE & !(C_ARGUMENTS | Reg::IP.bit());

/// The least that a leaf saves. Its callers know which of the others it changes.
pub const SAVED_BY_LEAF: u16 = Reg::CMM_SP.bit() | Reg::LR.bit();

/// r4 to r6, in which a C entry makes the first words of its context block.
pub const CONTEXT_SCRATCH: u16 = 0x0070;

/// Which convention a call or jump follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallKind {
    /// No register survives, and r7 comes back as the same word of the Cmm stack.
    Cmm,
    /// Only the registers of the set are destroyed, beside the results and lr.
    Leaf(u16),
    C,
    /// A stack check's call of the growth stub.
    Grow,
}

impl CallKind {
    /// The registers that do not survive the call.
    pub fn clobbers(self) -> u16 {
        match self {
            CallKind::Cmm => ALLOCATABLE,
            CallKind::Leaf(registers) => registers | LINKING,
            CallKind::C => C_ARGUMENTS | LINKING,
            CallKind::Grow => LINKING,
        }
    }
}
