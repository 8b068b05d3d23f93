//! Data sections. Their layout comes first, so that their values can use the distance between two labels.

use super::handles::Site;
use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::front::ghc;
use crate::front::scope::Namespace;
use crate::front::syntax::ast::{self, Contents, DatumKind, Expr};
use crate::front::tree::{self, Constant};
use crate::ir::{DataAddress, DataId, Definition, SectionKind};

const MAX_BLOCK_BYTES: u64 = 1 << 31;

/// The most bytes that a program's blocks may put in the output: all padding, and the contents of those outside `bss`.
const MAX_STORED_BYTES: u64 = 64 << 20;

/// Of a block with no fixed address, at least.
const BLOCK_ALIGNMENT: u32 = 8;

const MAX_ALIGNMENT: u64 = 1 << 16;

/// An offset in a block, and what to write there.
pub enum Item<'a> {
    Value(u32, Type, &'a Expr),
    Bytes(u32, &'a ast::StringLiteral),
    Word(u32, u32),
}

impl<'a> Typer<'a, '_> {
    /// Gives each label its offset, and the block its size.
    pub fn lay_out(&mut self, block: DataId, section: &'a ast::Section) -> Vec<Item<'a>> {
        let kind = self.section_kind(&section.name).unwrap_or(SectionKind::Data);
        let before = self.known.stored_bytes;
        let (mut size, mut align, mut items) = (0u64, 1, Vec::new());
        for (index, datum) in section.items.iter().enumerate() {
            let offset = size as u32;
            match &datum.kind {
                DatumKind::Label { name, .. } => {
                    if let Some(symbol) = self.scope.label(self.unit, name) {
                        self.scope.globals.symbols[symbol].definition = Definition::Data { block, offset };
                    }
                }
                DatumKind::Align(boundary) => {
                    let boundary = self.alignment(boundary).unwrap_or(1);
                    size = size.next_multiple_of(boundary);
                    align = align.max(boundary as u32);
                }
                DatumKind::Scalar(ty, value) => {
                    items.extend(value.iter().map(|value| Item::Value(offset, *ty, value)));
                    size += u64::from(ty.scalar().bytes());
                }
                DatumKind::Array { ty, length, contents } => {
                    let count = self.length(*ty, length.as_ref(), contents.as_ref(), datum.span);
                    match (contents, &count) {
                        (Some(Contents::String(text)), Ok(_)) => items.push(Item::Bytes(offset, text)),
                        (Some(Contents::List(values)), Ok(_)) => {
                            let offsets = (offset..).step_by(ty.scalar().bytes() as usize);
                            items.extend(offsets.zip(values).map(|(at, value)| Item::Value(at, *ty, value)));
                        }
                        _ => {}
                    }
                    size = size.saturating_add(count.unwrap_or(0).saturating_mul(ty.scalar().bytes().into()));
                }
                DatumKind::Handle(handle, count) => {
                    let site = Site { block, section: &kind, earlier: &section.items[..index], size, span: datum.span };
                    if let Ok((at, word, end)) = self.lay_out_handle(*handle, count, site) {
                        items.push(Item::Word(at, word));
                        (size, align) = (end, align.max(BLOCK_ALIGNMENT));
                    }
                }
                DatumKind::Ghc(word) => _ = self.report(ghc::definition(word)),
            }
            if self.count_bytes(before, size, align.max(BLOCK_ALIGNMENT), &kind, datum.span).is_err() {
                return Vec::new();
            }
        }
        if self.is_past_data_limit() {
            items.clear();
        }
        let data = &mut self.scope.globals.data[block];
        (data.section, data.size, data.align) = (kind, size as u32, align.max(BLOCK_ALIGNMENT));
        self.scope.laid_out[block] = true;
        _ = self.place_block(block, section, align);
        items
    }

    /// Counts a block, as large as it is so far, after the bytes that were stored `before` it.
    pub fn count_bytes(&mut self, before: u64, size: u64, align: u32, kind: &SectionKind, span: Span) -> Typing<()> {
        // The padding that aligns a block takes room in an object file, even if the block is `bss`.
        let total = before.next_multiple_of(align.into()).saturating_add(if kind.is_bss() { 0 } else { size });
        if self.unit.namespace == Namespace::Program {
            self.known.stored_bytes = total.min(MAX_STORED_BYTES + 1);
        }
        let is_over = self.is_past_data_limit() && before <= MAX_STORED_BYTES;
        if is_over || size > MAX_BLOCK_BYTES { self.fail(too_large(span, is_over)) } else { Ok(()) }
    }

    /// The limit is reported once, and no later block is filled.
    pub fn is_past_data_limit(&self) -> bool {
        self.known.stored_bytes > MAX_STORED_BYTES
    }

    pub fn section_kind(&mut self, name: &ast::StringLiteral) -> Typing<SectionKind> {
        let text = String::from_utf8_lossy(&name.bytes);
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$-".contains(byte);
        Ok(match &*text {
            "data" => SectionKind::Data,
            "rodata" | "relrodata" => SectionKind::ReadOnly,
            "text" => SectionKind::Text,
            "bss" => SectionKind::Bss,
            _ if text.len() > 1 && text.starts_with('.') && name.bytes.iter().all(is_plain) => {
                SectionKind::Named(text.into_owned())
            }
            _ => {
                let help =
                    r#"write "data", "rodata", "relrodata", "text", "bss", or an ELF name that begins with a dot"#;
                return self.fail(Diagnostic::error(name.span, format!("there is no section {text:?}")).help(help));
            }
        })
    }

    fn alignment(&mut self, boundary: &'a Expr) -> Typing<u64> {
        let bytes = self.number(boundary, Type::WORD, "an alignment")?;
        self.check_alignment(bytes, boundary.span)
    }

    pub fn check_alignment(&mut self, bytes: u64, span: Span) -> Typing<u64> {
        if !bytes.is_power_of_two() || bytes > MAX_ALIGNMENT {
            let message = format!("an alignment must be a power of two up to {MAX_ALIGNMENT}");
            return self.fail(Diagnostic::error(span, message).label(format!("this is {bytes}")));
        }
        Ok(bytes)
    }

    fn length(&mut self, ty: Type, length: Option<&'a Expr>, contents: Option<&Contents>, span: Span) -> Typing<u64> {
        let (is_bytes, ty) = (ty.scalar() == Scalar::Bits8, self.spell(ty));
        let given = match contents {
            Some(Contents::String(text)) if !is_bytes => {
                let error = Diagnostic::error(text.span, format!("a string is an array of `bits8`, not of `{ty}`"));
                return self.fail(error.help("write `bits8[] \"...\";`, or `W_ \"...\";` for its address"));
            }
            Some(Contents::String(text)) => Some(text.bytes.len() as u64 + 1),
            Some(Contents::List(values)) => Some(values.len() as u64),
            None => None,
        };
        let Some(length) = length else {
            let error = Diagnostic::error(span, "this array has neither a length nor contents");
            return given.ok_or_else(|| self.report(error.help(format!("write `{ty}[n];` or `{ty}[] {{ a, b }};`"))));
        };
        let count = self.number(length, Type::WORD, "an array's length")?;
        if let Some(given) = given.filter(|&given| given > count) {
            let with_nul = if matches!(contents, Some(Contents::String(_))) { ", counting the NUL" } else { "" };
            let message = format!("this array needs a length of {given}{with_nul}, but has room for {count}");
            return self.fail(Diagnostic::error(length.span, message).help("leave the length out"));
        }
        Ok(count)
    }

    pub fn fill(&mut self, block: DataId, items: Vec<Item<'a>>) {
        for item in items {
            let (span, written) = match item {
                Item::Bytes(offset, text) => (text.span, Ok(self.write_bytes(block, offset, &text.bytes))),
                Item::Word(offset, word) => {
                    self.write_bytes(block, offset, &word.to_le_bytes());
                    continue;
                }
                Item::Value(offset, ty, value) => (value.span, self.write_item(block, offset, ty, value)),
            };
            if written.is_ok_and(|is_zero| !is_zero) && self.scope.globals.data[block].section.is_bss() {
                self.report(Diagnostic::error(span, "`bss` holds only zeros").help("put this in `section \"data\"`"));
            }
        }
    }

    /// Gives whether all of them are zero.
    fn write_bytes(&mut self, block: DataId, offset: u32, bytes: &[u8]) -> bool {
        let data = &mut self.scope.globals.data[block];
        let is_zero = bytes.iter().all(|&byte| byte == 0);
        if !is_zero && !data.section.is_bss() {
            data.bytes.resize(offset as usize, 0);
            data.bytes.extend(bytes);
        }
        is_zero
    }

    fn write_item(&mut self, block: DataId, at: u32, ty: Type, source: &'a Expr) -> Typing<bool> {
        let value = self.expression(source, Some(ty))?;
        if matches!(source.kind, ast::ExprKind::String(_)) && !ty.scalar().is_assignable_to(Scalar::Bits32) {
            let error = Diagnostic::error(source.span, format!("an address does not fit `{}`", self.spell(ty)));
            return self.fail(error.help("for the string's bytes, write `bits8[] \"...\";`"));
        }
        let value = if value.as_number().is_some() { self.stored_in(value, ty, "this memory")? } else { value };
        let constant = self.data_constant(&value, ty, "a data item")?;
        Ok(self.write_constant(block, at, ty.scalar(), constant))
    }

    /// A value that can be written in data as this type.
    pub fn data_constant(&mut self, value: &tree::Expr, ty: Type, what: &str) -> Typing<Constant> {
        match value.as_constant().ok_or_else(|| self.not_constant(value.span, what))? {
            Constant::Address(..) if !ty.scalar().is_assignable_to(Scalar::Bits32) => {
                let error = Diagnostic::error(value.span, format!("an address does not fit `{}`", self.spell(ty)));
                self.fail(error.help("make this item a `bits32`"))
            }
            constant => Ok(constant),
        }
    }

    /// Gives whether it is zero. A block is written in order of offset.
    pub fn write_constant(&mut self, block: DataId, at: u32, ty: Scalar, constant: Constant) -> bool {
        match constant {
            Constant::Bits(bits) => self.write_bytes(block, at, &bits.to_le_bytes()[..ty.bytes() as usize]),
            Constant::Address(symbol, offset) => {
                self.scope.globals.data[block].addresses.push(DataAddress { at, symbol, offset });
                false
            }
        }
    }
}

fn too_large(span: Span, is_stored: bool) -> Diagnostic {
    let most = MAX_STORED_BYTES >> 20;
    let note = if is_stored {
        format!("a compilation's data outside `bss` may take up to {most} MiB, with the padding that aligns each block")
    } else {
        format!("a `bss` block may take up to {} GiB", MAX_BLOCK_BYTES >> 30)
    };
    Diagnostic::error(span, "there is too much data").label("the limit is passed here").note(note)
}
