//! One machine instruction as both bits and text.

use smallvec::SmallVec;

use super::Referent;
use crate::target::{Address, Cond, Label, Reg, Shift, registers};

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
        $crate::object::asm::encoding::Encoding::new($bits, $mnemonic, &[$($arg.into()),*])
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

    /// `label` and `symbol` spell the operands that mean nothing without their module.
    pub fn text(&self, label: impl Fn(Label) -> String, symbol: impl Fn(Referent) -> String) -> String {
        let (stem, suffix) = self.mnemonic.split_at(self.mnemonic.find('.').unwrap_or(self.mnemonic.len()));
        let mut text = format!("{stem}{}{}{suffix}", if self.sets_flags { "s" } else { "" }, cond_name(self.cond));
        for (index, arg) in self.args.iter().enumerate() {
            text = if index == 0 { format!("{text:7} ") } else { text + ", " };
            text += &arg.text(&label, &symbol);
        }
        text
    }
}

pub fn cond_name(cond: Cond) -> &'static str {
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", ""][cond as usize]
}

impl Arg {
    fn text(self, label: impl Fn(Label) -> String, symbol: impl Fn(Referent) -> String) -> String {
        match self {
            Arg::Reg(register) => register.to_string(),
            Arg::Updated(register) => format!("{register}!"),
            Arg::Imm(value @ ..4096) => format!("#{value}"),
            Arg::Imm(value) => format!("#{value:#x}"),
            Arg::Shift(shift, count) => format!("{} #{count}", ["lsl", "lsr", "asr", "ror"][shift as usize]),
            Arg::Memory(base, _, Address::Offset(0)) => format!("[{base}]"),
            Arg::Memory(base, _, Address::Offset(offset)) => format!("[{base}, #{offset}]"),
            Arg::Memory(base, _, Address::PreIndex(offset)) => format!("[{base}, #{offset}]!"),
            Arg::Memory(base, _, Address::PostIndex(offset)) => format!("[{base}], #{offset}"),
            Arg::Memory(base, index, Address::Indexed(0)) => format!("[{base}, {index}]"),
            Arg::Memory(base, index, Address::Indexed(shift)) => format!("[{base}, {index}, lsl #{shift}]"),
            Arg::List(set) => format!("{{{}}}", Vec::from_iter(registers(set).map(|each| each.to_string())).join(", ")),
            Arg::Single(number) => format!("s{number}"),
            Arg::Double(number) => format!("d{number}"),
            Arg::Word(word) => word.to_owned(),
            Arg::Label(to) => label(to),
            Arg::ThumbLabel(to) => label(to) + " + 1",
            Arg::Ahead(bytes) => format!(". + {bytes}"),
            Arg::Referent(target) => symbol(target),
        }
    }
}
