//! `--emit html`: one page with the source, the SSA form and the assembly side by side.
//!
//! Whatever comes from one line of source carries that line's key in `data-line`, by which the page's script links
//! them.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::pressure::pressure;
use super::stats::{Counts, straight_cycles};
use crate::backend::code::Procedure;
use crate::base::source::{Origin, SourceMap, Span};
use crate::ir::{Function, Symbol, print};
use crate::object::asm::{LineKind, Listing, Section};
use crate::object::program::Program;
use crate::options::Options;
use crate::target::Inst;
use crate::target::abi::REGISTER_COUNT;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const LEGEND: &str =
    "Hover to link the columns; click to bring them together. <span class=spill>Spills and reloads</span>
are marked. Cycles are modelled, for each instruction once and with no branch taken.";

/// `functions` are the program's procedures as they were before instruction selection. The runtime is left out.
pub fn html(program: &Program, functions: &[Function], options: &Options, sources: &SourceMap) -> String {
    let mut page = Page { program, sources, out: String::new() };
    page.write(functions, options).expect("a string takes any text");
    page.out
}

struct Page<'a> {
    program: &'a Program,
    sources: &'a SourceMap,
    out: String,
}

impl Page<'_> {
    fn write(&mut self, functions: &[Function], options: &Options) -> fmt::Result {
        let Program { procedures, sections, globals, .. } = self.program;
        let shown: Vec<_> =
            procedures.iter().zip(sections).filter(|(procedure, _)| !self.link(procedure.span).is_empty()).collect();
        let first_file = self.sources.files_read().first().map(|path| path.display().to_string()).unwrap_or_default();
        let title = escaped(&format!("{first_file}, -{:?}, Cortex-{:?}", options.level, options.target.cpu));
        writeln!(self.out, "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<title>{title}</title>")?;
        writeln!(self.out, "<style>\n{STYLE}</style>\n<header><b>{title}</b>")?;
        writeln!(self.out, "{LEGEND}</header>")?;

        writeln!(self.out, "<main>\n<section id=source>\n<h1>Source</h1>")?;
        self.source()?;
        writeln!(self.out, "</section>\n<section id=ssa>\n<h1>SSA</h1>")?;
        let functions: FxHashMap<Symbol, &Function> =
            functions.iter().map(|function| (function.symbol, function)).collect();
        for function in shown.iter().filter_map(|(procedure, _)| functions.get(&procedure.symbol)) {
            writeln!(self.out, "<h2>{}</h2>", escaped(&function.name))?;
            for line in print::lines(function, globals) {
                writeln!(self.out, "<p{}>{}</p>", self.link(line.span), escaped(&line.text))?;
            }
        }
        writeln!(self.out, "</section>\n<section id=assembly>")?;
        writeln!(self.out, "<h1>Assembly <small>the numbers are live registers and cycles</small></h1>")?;
        let listing = Listing::new(procedures, globals, options);
        shown.iter().try_for_each(|(procedure, section)| self.assembly(procedure, section, &listing))?;
        writeln!(self.out, "</section>\n</main>\n<script>\n{SCRIPT}</script>")
    }

    /// The attribute that ties an element to a line of the program's own source; empty for any other span.
    fn link(&self, span: Span) -> String {
        let span = self.sources.outermost(span);
        let key = self.sources.file_index(span).and_then(|index| {
            let file = &self.sources.files()[index];
            (file.origin == Origin::Disk).then(|| line_attribute(index, file.line_index(span.start - file.start)))
        });
        key.unwrap_or_default()
    }

    fn source(&mut self) -> fmt::Result {
        for (index, file) in self.sources.files().iter().enumerate().filter(|(_, file)| file.origin == Origin::Disk) {
            writeln!(self.out, "<h2>{}</h2>", escaped(&file.path.display().to_string()))?;
            for (line, text) in file.text.lines().enumerate() {
                writeln!(self.out, "<p{}><i>{}</i>{}</p>", line_attribute(index, line), line + 1, escaped(text))?;
            }
        }
        Ok(())
    }

    fn assembly(&mut self, procedure: &Procedure, section: &Section, listing: &Listing) -> fmt::Result {
        let Counts { spills, reloads, cycles, .. } = Counts::of(procedure, section);
        let figures = format!("{} bytes, {cycles} cycles, {spills} spills, {reloads} reloads", section.size);
        writeln!(self.out, "<h2>{} <small>{figures}</small></h2>", escaped(&procedure.name))?;

        let pressure = pressure(procedure);
        let inst_of = |item: u32| procedure.items[item as usize].inst();
        let size = format!("0 0 {} {REGISTER_COUNT}", section.instructions.len().max(60));
        writeln!(self.out, "<svg viewBox='{size}' preserveAspectRatio=none role=img>")?;
        writeln!(self.out, "<title>Live registers at each instruction, of {REGISTER_COUNT}</title>")?;
        for (x, placed) in section.instructions.iter().enumerate() {
            let (live, marks) = (pressure[placed.item as usize], self.marks(inst_of(placed.item)));
            writeln!(self.out, "<rect x={x} y={} width=1 height={live}{marks} />", REGISTER_COUNT as u32 - live)?;
        }
        writeln!(self.out, "</svg>")?;

        let mut cycles = straight_cycles(section).map(|(_, cycles)| cycles);
        for line in listing.lines(procedure) {
            let text = escaped(&line.text);
            match line.kind {
                LineKind::Label | LineKind::Symbol(_) => writeln!(self.out, "<p>{text}</p>")?,
                LineKind::Data => writeln!(self.out, "<p><i></i><i></i>{text}</p>")?,
                LineKind::Instruction => {
                    let (inst, live, cycles) =
                        (inst_of(line.item), pressure[line.item as usize], cycles.next().unwrap_or(0));
                    let variable =
                        inst.and_then(|inst| inst.variable).map(|variable| &procedure.variables[variable].name);
                    let name = variable.map(|name| format!("  <small>{}</small>", escaped(name))).unwrap_or_default();
                    writeln!(self.out, "<p{}><i>{live}</i><i>{cycles}</i>{text}{name}</p>", self.marks(inst))?;
                }
            }
        }
        Ok(())
    }

    fn marks(&self, inst: Option<&Inst>) -> String {
        let Some(inst) = inst else { return String::new() };
        self.link(inst.span) + if inst.memory.spill { " class='spill'" } else { "" }
    }
}

fn line_attribute(file: usize, line_index: usize) -> String {
    format!(" data-line='{file}:{}'", line_index + 1)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
