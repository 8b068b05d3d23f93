//! The core registers, and sets of them as masks.

/// r0 to r7, which 16-bit encodings can name.
pub const LOW_REGISTERS: u16 = 0x00ff;

/// r0 to r15, or a virtual register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(pub u32);

impl Reg {
    /// Holds the Cmm stack pointer at every transfer between Cmm procedures.
    pub const CMM_SP: Reg = Reg(7);
    pub const IP: Reg = Reg(12);
    pub const SP: Reg = Reg(13);
    pub const LR: Reg = Reg(14);
    pub const PC: Reg = Reg(15);

    pub fn is_virtual(self) -> bool {
        self.0 >= 16
    }

    /// Whether 16-bit encodings can name it.
    pub fn is_low(self) -> bool {
        self.0 < 8
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// A physical register's bit in a set of them.
    pub const fn bit(self) -> u16 {
        1 << self.0
    }
}

impl std::fmt::Display for Reg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            13 => out.write_str("sp"),
            14 => out.write_str("lr"),
            15 => out.write_str("pc"),
            number @ 0..16 => write!(out, "r{number}"),
            number => write!(out, "%{number}"),
        }
    }
}

impl std::fmt::Debug for Reg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}

/// The registers of a set, ascending.
pub fn registers(mut set: u16) -> impl Iterator<Item = Reg> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Reg(set.trailing_zeros()))?;
        set &= set - 1;
        Some(lowest)
    })
}

pub fn set_of(registers: &[Reg]) -> u16 {
    registers.iter().fold(0, |set, register| set | register.bit())
}
