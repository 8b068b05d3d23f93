//! `-S`: text that GNU as turns into the same bytes and relocations as `-c` writes.

use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Atom, CodeLayout};
use super::names::{code_section_name, name_in_references, promised_name, quoted};
use super::pieces::linked_role;
use super::{Referent, Role, Section, Storage, linked_name};
use crate::backend::code::{Item, Procedure};
use crate::base::SourceMap;
use crate::ir::{Globals, Linkage, Symbol};
use crate::options::Options;
use crate::target::{Constant, Fpu, Label, spelled};

/// Spells a module's code.
pub struct Listing<'a> {
    globals: &'a Globals,
    options: &'a Options,
    /// The name of each procedure's `Role::Linked` symbol, if it has one.
    linked: FxHashMap<Symbol, String>,
}

/// A label, an instruction or a directive.
pub struct Line {
    pub item: u32,
    pub text: String,
    pub kind: LineKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Label,
    Symbol(Role),
    Instruction,
    Data,
}

impl<'a> Listing<'a> {
    pub fn new(procedures: &[Procedure], globals: &'a Globals, options: &'a Options) -> Self {
        let has_linked = |procedure: &&Procedure| matches!(linked_role(procedure), Some(Role::Linked(_)));
        // Two symbols of an object may share a name, but two labels may not.
        let taken: FxHashSet<&str> = globals.symbols.values().map(|info| info.name.as_str()).collect();
        let named = |procedure: &Procedure| {
            let usual = linked_name(&globals.symbols[procedure.symbol].name);
            (procedure.symbol, if taken.contains(usual.as_str()) { format!("{usual}..entry") } else { usual })
        };
        Self { globals, options, linked: procedures.iter().filter(has_linked).map(named).collect() }
    }

    /// The whole file, for these procedures and data sections.
    pub fn text(&self, procedures: &[Procedure], data: &[&Section], sources: &SourceMap) -> String {
        let mut out = String::new();
        self.file(procedures, data, sources, &mut out).expect("a string takes any text");
        out
    }

    /// A procedure's lines, without the labels that nothing refers to.
    pub fn lines(&self, procedure: &Procedure) -> Vec<Line> {
        self.lines_of(procedure, &CodeLayout::new(procedure, self.globals, self.options.target))
    }

    fn lines_of(&self, procedure: &Procedure, layout: &CodeLayout) -> Vec<Line> {
        let local = |label: Label| format!(".L{}_{}", procedure.symbol.as_u32(), label.0);
        let data = |directive: &str, value: String| (LineKind::Data, format!("{directive:7} {value}"));
        let mut lines = Vec::new();
        layout.for_each_atom(|_, item, atom| {
            let (kind, text) = match atom {
                Atom::Label(label) => (LineKind::Label, local(label) + ":"),
                Atom::Symbol(role) => (LineKind::Symbol(role), self.name_of(role) + ":"),
                Atom::Inst(encoded) => (LineKind::Instruction, encoded.encoding.text(local, |to| self.symbol(to))),
                Atom::TableEntry { bytes, start, target, .. } => {
                    let halfwords = format!("({} - {}) / 2", local(target), local(start));
                    data(if bytes == 1 { ".byte" } else { ".hword" }, halfwords)
                }
                Atom::Padding(bytes) => data(".zero", bytes.to_string()),
                Atom::Halfword(value) => data(".hword", value.to_string()),
                Atom::Word(Constant::Word(value)) => data(".word", format!("{value:#010x}")),
                Atom::Word(Constant::Address(to, addend)) => data(".word", self.address(Referent::Symbol(to), addend)),
                Atom::Word(Constant::Label(label)) => data(".word", local(label) + " + 1"),
            };
            lines.push(Line { item, text, kind });
        });
        let others = lines.iter().filter(|line| line.kind != LineKind::Label);
        let labels = others.flat_map(|line| line.text.split([' ', '(', ')'])).filter(|word| word.starts_with(".L"));
        let used: FxHashSet<String> = labels.map(|label| format!("{label}:")).collect();
        lines.retain(|line| line.kind != LineKind::Label || used.contains(&line.text));
        lines
    }

    fn file(&self, code: &[Procedure], data: &[&Section], sources: &SourceMap, out: &mut String) -> fmt::Result {
        let target = self.options.target;
        writeln!(out, "\t.syntax unified\n\t.cpu    {}", spelled(target.core().assembled_as))?;
        if target.fpu != Fpu::None {
            writeln!(out, "\t.fpu    {}", spelled(target.fpu))?;
        }
        writeln!(out, "\t.thumb")?;
        code.iter().try_for_each(|procedure| self.procedure(procedure, sources, out))?;
        data.iter().enumerate().try_for_each(|(index, section)| self.data(section, index, out))
    }

    fn procedure(&self, procedure: &Procedure, sources: &SourceMap, out: &mut String) -> fmt::Result {
        let layout = CodeLayout::new(procedure, self.globals, self.options.target);
        let name = quoted(&code_section_name(self.globals, procedure.symbol));
        write!(out, "\n\t.section {name}, \"ax\", %progbits")?;
        // Others may share a name that the source gave, and the blocks of data have the lower numbers.
        if self.globals.code_sections.contains_key(&procedure.symbol) {
            write!(out, ", unique, {}", self.globals.data.len() + procedure.symbol.as_u32() as usize)?;
        }
        writeln!(out, "\n\t.balign {}", layout.alignment())?;
        let (mut shown, mut symbols) = (None, Vec::new());
        for line in self.lines_of(procedure, &layout) {
            match (line.kind, &procedure.items[line.item as usize]) {
                (LineKind::Label, _) => writeln!(out, "{}", line.text)?,
                (LineKind::Symbol(role), _) => {
                    symbols.push(self.name_of(role));
                    self.declare(role, out)?;
                    writeln!(out, "{}", line.text)?;
                }
                (LineKind::Instruction, Item::Inst(inst)) => {
                    if let Some(at) = sources.used_at(inst.span)
                        && shown.replace((at.path, at.line)) != Some((at.path, at.line))
                    {
                        let file = at.path.file_name().unwrap_or_default().to_string_lossy();
                        let source = comment(&format!("{file}:{}: {}", at.line, sources.line_text(inst.span).trim()));
                        writeln!(out, "\t@ {source}")?;
                    }
                    match inst.variable {
                        Some(variable) if !line.text.starts_with("it") => {
                            writeln!(out, "\t{:39} @ {}", line.text, procedure.variables[variable].name)?
                        }
                        _ if inst.memory.spill => writeln!(out, "\t{:39} @ spill", line.text)?,
                        _ => writeln!(out, "\t{}", line.text)?,
                    }
                }
                _ => writeln!(out, "\t{}", line.text)?,
            }
        }
        if let Some(second) = promised_name(self.globals, procedure.symbol) {
            let (second, first) = (quoted(&second), self.symbol(Referent::Symbol(procedure.symbol)));
            writeln!(out, "\t.global {second}\n\t.thumb_set {second}, {first}\n\t.size   {second}, 0")?;
        }
        symbols.iter().try_for_each(|name| writeln!(out, "\t.size   {name}, . - {name}"))
    }

    fn declare(&self, role: Role, out: &mut String) -> fmt::Result {
        let name = self.name_of(role);
        if let Role::Function(symbol) | Role::Object(symbol) = role {
            match self.globals.symbols[symbol].linkage {
                Linkage::Global => writeln!(out, "\t.global {name}")?,
                Linkage::Weak => writeln!(out, "\t.weak   {name}")?,
                Linkage::Local => {}
            }
        }
        writeln!(out, "\t.type   {name}, %{}", if matches!(role, Role::Object(_)) { "object" } else { "function" })
    }

    /// `index` keeps apart the blocks that share a section's name.
    fn data(&self, section: &Section, index: usize, out: &mut String) -> fmt::Result {
        let kind = match section.storage {
            Storage::Code => "\"ax\", %progbits",
            Storage::ReadOnly => "\"a\", %progbits",
            Storage::Data => "\"aw\", %progbits",
            Storage::Bss => "\"aw\", %nobits",
        };
        writeln!(out, "\n\t.section {}, {kind}, unique, {index}\n\t.balign {}", quoted(&section.name), section.align)?;
        let mut symbols = section.symbols.iter().filter(|symbol| matches!(symbol.role, Role::Object(_))).peekable();
        let mut relocations = section.relocations.iter().peekable();
        let mut offset = 0;
        loop {
            while let Some(symbol) = symbols.next_if(|symbol| symbol.offset <= offset) {
                self.declare(symbol.role, out)?;
                writeln!(out, "\t.size   {0}, {1}\n{0}:", self.name_of(symbol.role), symbol.size)?;
            }
            if offset == section.size {
                return Ok(());
            }
            if let Some(relocation) = relocations.next_if(|relocation| relocation.offset == offset) {
                let addend = section.bytes[offset as usize..].first_chunk().expect("a relocation has its word");
                writeln!(out, "\t.word   {}", self.address(relocation.target, i32::from_le_bytes(*addend)))?;
                offset += 4;
                continue;
            }
            let next = [symbols.peek().map(|next| next.offset), relocations.peek().map(|next| next.offset)];
            let end = next.into_iter().flatten().min().unwrap_or(section.size);
            let bytes = section.bytes.get(offset as usize..end as usize).unwrap_or_default();
            write_bytes(bytes, (end - offset) as usize, out)?;
            offset = end;
        }
    }

    fn name_of(&self, role: Role) -> String {
        match role {
            Role::Function(symbol) | Role::Object(symbol) => self.symbol(Referent::Symbol(symbol)),
            Role::Linked(symbol) => self.symbol(Referent::Linked(symbol)),
            Role::CodeStart | Role::DataStart => unreachable!("GNU as makes the mapping symbols"),
        }
    }

    fn symbol(&self, target: Referent) -> String {
        match target {
            Referent::Linked(symbol) if self.linked.contains_key(&symbol) => quoted(&self.linked[&symbol]),
            Referent::Linked(symbol) | Referent::Symbol(symbol) => quoted(&name_in_references(self.globals, symbol)),
            Referent::OwnSection => unreachable!("such a word is written with its label"),
        }
    }

    fn address(&self, target: Referent, addend: i32) -> String {
        let (symbol, sign) = (self.symbol(target), if addend < 0 { '-' } else { '+' });
        if addend == 0 { symbol } else { format!("{symbol} {sign} {}", addend.unsigned_abs()) }
    }
}

/// Writes `size` bytes, of which those after `bytes` are zero.
fn write_bytes(bytes: &[u8], size: usize, out: &mut String) -> fmt::Result {
    let bytes = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    if bytes.len() > 1 && bytes.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        for line in bytes.chunks(80) {
            writeln!(out, "\t.ascii  \"{}\"", line.escape_ascii().to_string().replace("\\'", "'"))?;
        }
    } else {
        for line in bytes.chunks(16) {
            let numbers: Vec<String> = line.iter().map(|byte| format!("{byte:#04x}")).collect();
            writeln!(out, "\t.byte   {}", numbers.join(", "))?;
        }
    }
    if size > bytes.len() { writeln!(out, "\t.zero   {}", size - bytes.len()) } else { Ok(()) }
}

/// Source text that stays one comment of a readable length.
fn comment(text: &str) -> String {
    let text: String = text.chars().take(110).map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
    text.trim_end_matches(['\\', ' ']).to_owned()
}
