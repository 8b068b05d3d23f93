//! `-S`: text that GNU as turns into the same bytes and relocations as `-c` writes.

use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::entry_roles;
use super::encoding::Names;
use super::layout::{Atom, CodeLayout};
use super::names::quoted;
use super::{Referent, Role, Section, Storage, linked_name};
use crate::backend::code::{Item, Procedure};
use crate::base::source::SourceMap;
use crate::ir::{Globals, Linkage, Symbol};
use crate::options::Options;
use crate::target::{Constant, Fpu, Label, spelled};

/// The whole file, for these procedures and data sections.
pub fn text(
    procedures: &[Procedure],
    data: &[&Section],
    globals: &Globals,
    options: &Options,
    sources: &SourceMap,
) -> String {
    let listing = Listing::new(procedures, globals, options);
    let mut out = String::new();
    let mut write = || {
        listing.header(&mut out)?;
        procedures.iter().try_for_each(|procedure| listing.procedure(procedure, sources, &mut out))?;
        data.iter().enumerate().try_for_each(|(index, section)| listing.data(section, index, &mut out))
    };
    write().expect("a string takes any text");
    out
}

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

struct ProcedureNames<'a>(&'a Listing<'a>, Symbol);

impl Names for ProcedureNames<'_> {
    fn label(&self, label: Label) -> String {
        format!(".L{}_{}", self.1.as_u32(), label.0)
    }

    fn target(&self, target: Referent) -> String {
        self.0.target(target)
    }
}

impl<'a> Listing<'a> {
    pub fn new(procedures: &[Procedure], globals: &'a Globals, options: &'a Options) -> Self {
        let has_linked = |procedure: &&Procedure| matches!(entry_roles(procedure).1, Some(Role::Linked(_)));
        // Two symbols of an object may share a name, but two labels may not.
        let taken: FxHashSet<&str> = globals.symbols.values().map(|info| info.name.as_str()).collect();
        let named = |procedure: &Procedure| {
            let usual = linked_name(&globals.symbols[procedure.symbol].name);
            (procedure.symbol, if taken.contains(usual.as_str()) { format!("{usual}..entry") } else { usual })
        };
        Self { globals, options, linked: procedures.iter().filter(has_linked).map(named).collect() }
    }

    /// A procedure's lines, without the labels that nothing refers to.
    pub fn lines(&self, procedure: &Procedure) -> Vec<Line> {
        self.lines_of(procedure, &CodeLayout::new(procedure, self.globals, self.options.target))
    }

    fn lines_of(&self, procedure: &Procedure, layout: &CodeLayout) -> Vec<Line> {
        let names = ProcedureNames(self, procedure.symbol);
        let (public, linked) = entry_roles(procedure);
        let symbol = |role| (LineKind::Symbol(role), format!("{}:", self.name_of(role)));
        let data = |directive: &str, value: String| (LineKind::Data, format!("{directive:7} {value}"));
        let mut lines = Vec::new();
        layout.for_each_atom(|_, item, atom| {
            let (kind, text) = match atom {
                Atom::Label(label) => (LineKind::Label, format!("{}:", names.label(label))),
                Atom::PublicEntry => symbol(public),
                Atom::LinkedEntry => match linked {
                    Some(role) => symbol(role),
                    None => return,
                },
                Atom::Inst(encoded) => (LineKind::Instruction, encoded.encoding.text(&names)),
                Atom::Entry { bytes, start, target, .. } => {
                    let halfwords = format!("({} - {}) / 2", names.label(target), names.label(start));
                    data(if bytes == 1 { ".byte" } else { ".hword" }, halfwords)
                }
                Atom::Padding(bytes) => data(".zero", bytes.to_string()),
                Atom::Halfword(value) => data(".hword", value.to_string()),
                Atom::Word(Constant::Word(value)) => data(".word", format!("{value:#010x}")),
                Atom::Word(Constant::Address(symbol, addend)) => {
                    data(".word", self.address(Referent::Symbol(symbol), addend))
                }
                Atom::Word(Constant::Label(label)) => data(".word", format!("{} + 1", names.label(label))),
            };
            lines.push(Line { item, text, kind });
        });
        let words =
            lines.iter().filter(|line| line.kind != LineKind::Label).flat_map(|line| line.text.split([' ', '(', ')']));
        let used: FxHashSet<String> =
            words.filter(|word| word.starts_with(".L")).map(|label| format!("{label}:")).collect();
        lines.retain(|line| line.kind != LineKind::Label || used.contains(&line.text));
        lines
    }

    fn header(&self, out: &mut String) -> fmt::Result {
        let target = self.options.target;
        writeln!(out, "\t.syntax unified\n\t.cpu    {}", spelled(target.cpu))?;
        if target.fpu != Fpu::None {
            writeln!(out, "\t.fpu    {}", spelled(target.fpu))?;
        }
        writeln!(out, "\t.thumb")
    }

    fn procedure(&self, procedure: &Procedure, sources: &SourceMap, out: &mut String) -> fmt::Result {
        let layout = CodeLayout::new(procedure, self.globals, self.options.target);
        let name = quoted(&format!(".text.{}", self.globals.symbols[procedure.symbol].name));
        writeln!(out, "\n\t.section {name}, \"ax\", %progbits\n\t.balign {}", layout.alignment())?;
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
            let next =
                [symbols.peek().map(|symbol| symbol.offset), relocations.peek().map(|relocation| relocation.offset)];
            let end = next.into_iter().flatten().min().unwrap_or(section.size);
            let bytes = section.bytes.get(offset as usize..end as usize).unwrap_or_default();
            write_bytes(bytes, (end - offset) as usize, out)?;
            offset = end;
        }
    }

    fn name_of(&self, role: Role) -> String {
        match role {
            Role::Function(symbol) | Role::Object(symbol) => self.target(Referent::Symbol(symbol)),
            Role::Linked(symbol) => self.target(Referent::Linked(symbol)),
            Role::CodeStart | Role::DataStart => unreachable!("GNU as makes the mapping symbols"),
        }
    }

    fn target(&self, target: Referent) -> String {
        match target {
            Referent::Linked(symbol) if self.linked.contains_key(&symbol) => quoted(&self.linked[&symbol]),
            Referent::Linked(symbol) | Referent::Symbol(symbol) => quoted(&self.globals.symbols[symbol].name),
            Referent::OwnSection => unreachable!("such a word is written with its label"),
        }
    }

    fn address(&self, target: Referent, addend: i32) -> String {
        match addend {
            0 => self.target(target),
            1.. => format!("{} + {addend}", self.target(target)),
            _ => format!("{} - {}", self.target(target), addend.unsigned_abs()),
        }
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
