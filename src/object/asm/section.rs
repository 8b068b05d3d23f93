//! What the assembler gives the ELF writer and the image's linker.

use crate::base::Span;
use crate::ir::Symbol;
use crate::target::timing::{Timing, Unit};

/// How a section's memory is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Code,
    ReadOnly,
    Data,
    /// Zeros that take no room in the file.
    Bss,
}

/// One procedure or one data block.
#[derive(Clone, Debug, Default)]
pub struct Section {
    /// `.text.NAME`, `.rodata.NAME` and so on, or the name that the source gave, which several may share.
    pub name: String,
    /// If the source gave the name.
    pub request: Option<Request>,
    pub storage: Storage,
    pub align: u32,
    pub size: u32,
    /// `size` bytes, or none for `Storage::Bss`.
    pub bytes: Vec<u8>,
    pub symbols: Vec<SectionSymbol>,
    /// By offset.
    pub relocations: Vec<Relocation>,
    /// A procedure's machine instructions, by offset.
    pub instructions: Vec<Placed>,
    /// Where each of a procedure's `items` begins.
    pub item_offsets: Vec<u32>,
}

impl Section {
    /// Data that the linker puts among the code.
    pub fn of_data(bytes: Vec<u8>, align: u32) -> Self {
        let symbols = vec![SectionSymbol { role: Role::DataStart, offset: 0, size: 0 }];
        Self { name: ".text".to_owned(), align, size: bytes.len() as u32, bytes, symbols, ..Self::default() }
    }
}

/// What the source says of a section, beside its name.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub address: Option<u32>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionSymbol {
    pub role: Role,
    /// Without the Thumb bit.
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A procedure's own symbol. It spans all the code from there on.
    Function(Symbol),
    /// A local function symbol, named by `linked_name`, for a linked entry that is not the procedure's own symbol.
    Linked(Symbol),
    Object(Symbol),
    /// The mapping symbol `$t`.
    CodeStart,
    /// The mapping symbol `$d`.
    DataStart,
}

/// The ELF name of the `Role::Linked` symbol of the procedure whose ELF name is given.
pub fn linked_name(name: &str) -> String {
    format!("{name}.linked")
}

/// A REL relocation: its addend is in the bytes that it patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub target: Referent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// `R_ARM_ABS32`
    Word,
    /// `R_ARM_THM_CALL`: a `bl`, whose addend is always -4.
    Call,
    /// `R_ARM_THM_JUMP24`: a `b.w`, whose addend is always -4.
    Jump,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    Symbol(Symbol),
    /// The procedure's `Role::Linked` symbol if it has one, else its own.
    Linked(Symbol),
    /// The start of the section that holds the relocation. Only in a `Word`, whose addend has any Thumb bit.
    OwnSection,
}

/// One machine instruction. An item of a procedure may become none, or several.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub offset: u32,
    pub size: u8,
    /// The index in `Procedure::items` of what it was made for.
    pub item: u32,
    pub timing: Timing,
}

impl Placed {
    /// Its cycles when it runs straight after `before`, with no taken branch between them.
    pub fn cycles_after(&self, before: Option<&Placed>) -> u32 {
        let folds = self.timing.unit == Unit::IfThen && before.is_some_and(|before| before.size == 2);
        if folds { 0 } else { self.timing.after(before.map(|before| &before.timing)) }
    }
}
