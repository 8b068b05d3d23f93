//! One machine instruction as both bits and text.

use std::fmt::{self, Write};

use smallvec::SmallVec;

use super::Referent;
use crate::target::{Address, Cond, Label, Reg, Shift};

/// An operand as GNU as spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    Reg(Reg),
    /// A base register that is written back.
    Updated(Reg),
    Imm(u32),
    Shift(Shift, u8),
    /// The second register is the index of an `Address::Indexed`.
    Memory(Reg, Reg, Address),
    List(u16),
    Single(u8),
    Double(u8),
    Word(&'static str),
    Label(Label),
    /// A label's address with the Thumb bit.
    ThumbLabel(Label),
    /// So many bytes after the start of this instruction.
    Ahead(u8),
    Referent(Referent),
}

impl From<Reg> for Arg {
    fn from(register: Reg) -> Self {
        Arg::Reg(register)
    }
}

/// Spells the operands that mean nothing without their module.
pub trait Names {
    fn label(&self, label: Label) -> String;
    fn target(&self, target: Referent) -> String;
}

#[derive(Clone, Debug)]
pub struct Encoding {
    /// A wide instruction's first halfword is the upper one.
    pub bits: u32,
    /// What follows a dot is written after the `s` and the condition.
    mnemonic: &'static str,
    sets_flags: bool,
    cond: Cond,
    args: SmallVec<[Arg; 4]>,
}

/// `form!(bits, "mnemonic", operands...)`
macro_rules! form {
    ($bits:expr, $mnemonic:expr $(, $arg:expr)* $(,)?) => {
        $crate::object::asm::encoding::Encoding::new($bits, $mnemonic, &[$($crate::object::asm::encoding::Arg::from($arg)),*])
    };
}
pub(super) use form;

impl Encoding {
    pub fn new(bits: u32, mnemonic: &'static str, args: &[Arg]) -> Self {
        Self { bits, mnemonic, sets_flags: false, cond: Cond::Always, args: args.into() }
    }

    /// Spells it with an `s`, if `sets_flags`.
    pub fn flagged(self, sets_flags: bool) -> Self {
        Self { sets_flags, ..self }
    }

    /// Spells it with a condition.
    pub fn when(self, cond: Cond) -> Self {
        Self { cond, ..self }
    }

    /// Adds a last operand, if there is one.
    pub fn with(mut self, arg: Option<Arg>) -> Self {
        self.args.extend(arg);
        self
    }

    pub fn size(&self) -> u32 {
        if self.bits > 0xffff { 4 } else { 2 }
    }

    pub fn write_bytes(&self, bytes: &mut Vec<u8>) {
        if self.size() == 4 {
            bytes.extend(((self.bits >> 16) as u16).to_le_bytes());
        }
        bytes.extend((self.bits as u16).to_le_bytes());
    }

    pub fn text(&self, names: &dyn Names) -> String {
        let (stem, suffix) = self.mnemonic.split_at(self.mnemonic.find('.').unwrap_or(self.mnemonic.len()));
        let mut text = format!("{stem}{}{}{suffix}", if self.sets_flags { "s" } else { "" }, cond_name(self.cond));
        for (index, arg) in self.args.iter().enumerate() {
            text = if index == 0 { format!("{text:7} ") } else { text + ", " };
            arg.write(&mut text, names).expect("a string takes any text");
        }
        text
    }
}

pub fn cond_name(cond: Cond) -> &'static str {
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", ""][cond as usize]
}

impl Arg {
    fn write(self, out: &mut String, names: &dyn Names) -> fmt::Result {
        match self {
            Arg::Reg(register) => write!(out, "{register}"),
            Arg::Updated(register) => write!(out, "{register}!"),
            Arg::Imm(value @ ..4096) => write!(out, "#{value}"),
            Arg::Imm(value) => write!(out, "#{value:#x}"),
            Arg::Shift(shift, count) => write!(out, "{} #{count}", ["lsl", "lsr", "asr", "ror"][shift as usize]),
            Arg::Memory(base, _, Address::Offset(0)) => write!(out, "[{base}]"),
            Arg::Memory(base, _, Address::Offset(offset)) => write!(out, "[{base}, #{offset}]"),
            Arg::Memory(base, _, Address::PreIndex(offset)) => write!(out, "[{base}, #{offset}]!"),
            Arg::Memory(base, _, Address::PostIndex(offset)) => write!(out, "[{base}], #{offset}"),
            Arg::Memory(base, index, Address::Indexed(0)) => write!(out, "[{base}, {index}]"),
            Arg::Memory(base, index, Address::Indexed(shift)) => write!(out, "[{base}, {index}, lsl #{shift}]"),
            Arg::List(set) => {
                let members = (0..16).map(Reg).filter(|register| set & register.bit() != 0);
                write!(out, "{{{}}}", members.map(|register| register.to_string()).collect::<Vec<_>>().join(", "))
            }
            Arg::Single(number) => write!(out, "s{number}"),
            Arg::Double(number) => write!(out, "d{number}"),
            Arg::Word(word) => out.write_str(word),
            Arg::Label(label) => out.write_str(&names.label(label)),
            Arg::ThumbLabel(label) => write!(out, "{} + 1", names.label(label)),
            Arg::Ahead(bytes) => write!(out, ". + {bytes}"),
            Arg::Referent(target) => out.write_str(&names.target(target)),
        }
    }
}
