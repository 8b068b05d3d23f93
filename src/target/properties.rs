//! The columns of an instruction's record. None has a default, so none can be forgotten.

use super::cores::{Core, Feature};

pub struct Record {
    pub mnemonic: &'static str,
    pub needs: Feature,
    pub operands: Operands,
    pub effect: Effect,
    pub flags: FlagUse,
    pub cost: Cost,
    pub time: Time,
    pub narrow: Narrow,
}

/// What the encoding demands of the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    Free,
    /// Each def takes over the register of the use with the same index.
    Tied,
    /// The defs are written while the uses are still needed.
    EarlyClobber,
    /// It destroys the registers that its `CallKind` names. A stack check calls the growth stub.
    Call,
}

/// What orders an instruction, apart from its operands and the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Pure,
    /// A division, which traps on zero if the firmware asks for that. Stays in order with barriers.
    MayTrap,
    Load,
    Store,
    /// Stays in order with every load, every store and every other barrier.
    Barrier,
}

/// What an operation can do with the flags. `Inst::flags` says what one instruction is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagUse {
    Keeps,
    /// It has a form with `s` and one without.
    Optional,
    /// The same, and it reads the carry.
    Carry,
    Sets,
    /// N, Z, C and V mean nothing afterwards.
    Destroys,
    /// It keeps those four, but may change Q or GE.
    Sticky,
    /// It may change any flag.
    WritesAll,
}

/// How the timing model prices an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// So many cycles, with a result that the next instruction's address must wait for.
    Alu(u8),
    /// So many cycles, whatever its neighbours are.
    Fixed(u8),
    MultiplyAccumulate,
    LongMultiply,
    LongAccumulate,
    Load,
    Store,
    /// Timed as a load is.
    StoreExclusive,
    /// Of a pair or a list of registers.
    LoadMany,
    StoreMany,
    /// A branch to a label, or through a register.
    Branch,
    IndirectBranch,
    TableBranch,
}

/// Whether an instruction's time depends on its operands' values, apart from branches and addresses, which always leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    Constant,
    Variable,
    /// It does on a core whose multiplier ends early.
    Multiplier,
}

impl Time {
    pub fn varies_on(self, core: &Core) -> bool {
        match self {
            Time::Constant => false,
            Time::Variable => true,
            Time::Multiplier => core.slow_multiplier,
        }
    }
}

/// The registers with which an instruction has a 16-bit encoding. The allocator aims for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrow {
    /// Its registers make no difference.
    Either,
    Low,
    /// Low, with the def in the first use's register.
    InPlace,
    /// Low, with the def in the register of either use.
    Commuting,
    /// Low, or else any with the def in the register of either use.
    LowOrInPlace,
    /// It has no bytes if the def is in the use's register.
    Same,
}
