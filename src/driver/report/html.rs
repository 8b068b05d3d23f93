//! `--emit html`: one page with the source, the SSA form and the assembly side by side.
//!
//! All that comes from one line of source carries that line's key in `data-line`, by which the page's script links it.

use rustc_hash::FxHashMap;

use super::pressure::pressure;
use super::stats::{Counts, straight_cycles};
use crate::backend::code::Procedure;
use crate::base::{Origin, SourceMap, Span};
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
    let Program { procedures, sections, globals, .. } = program;
    let shown = || procedures.iter().zip(sections).filter(|(procedure, _)| !link(procedure.span, sources).is_empty());
    let first_file = sources.files_read().first().map(|path| path.display().to_string()).unwrap_or_default();
    let title = escaped(&format!("{first_file}, -{:?}, Cortex-{:?}", options.level, options.target.cpu));
    let mut page = format!("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<title>{title}</title>\n");
    page += &format!("<style>\n{STYLE}</style>\n<header><b>{title}</b>\n{LEGEND}</header>\n");

    page += "<main>\n<section id=source>\n<h1>Source</h1>\n";
    for (index, file) in sources.files().iter().enumerate().filter(|(_, file)| file.origin == Origin::Disk) {
        page += &format!("<h2>{}</h2>\n", escaped(&file.path.display().to_string()));
        for (line, text) in file.text.lines().enumerate() {
            page += &format!("<p{}><i>{}</i>{}</p>\n", line_attribute(index, line), line + 1, escaped(text));
        }
    }
    page += "</section>\n<section id=ssa>\n<h1>SSA</h1>\n";
    let functions: FxHashMap<Symbol, _> = functions.iter().map(|function| (function.symbol, function)).collect();
    for function in shown().filter_map(|(procedure, _)| functions.get(&procedure.symbol)) {
        page += &format!("<h2>{}</h2>\n", escaped(&function.name));
        for line in print::lines(function, globals) {
            page += &format!("<p{}>{}</p>\n", link(line.span, sources), escaped(&line.text));
        }
    }
    page += "</section>\n<section id=assembly>\n";
    page += "<h1>Assembly <small>the numbers are live registers and cycles</small></h1>\n";
    let listing = Listing::new(procedures, globals, options);
    page.extend(shown().map(|(procedure, section)| assembly(procedure, section, &listing, sources)));
    page + &format!("</section>\n</main>\n<script>\n{SCRIPT}</script>\n")
}

fn assembly(procedure: &Procedure, section: &Section, listing: &Listing, sources: &SourceMap) -> String {
    let Counts { spills, reloads, cycles, .. } = Counts::of(procedure, section);
    let figures = format!("{} bytes, {cycles} cycles, {spills} spills, {reloads} reloads", section.size);
    let mut out = format!("<h2>{} <small>{figures}</small></h2>\n", escaped(&procedure.name));

    let pressure = pressure(procedure);
    let inst_of = |item: u32| procedure.items[item as usize].inst();
    let marks_of = |inst: &Inst| link(inst.span, sources) + if inst.memory.spill { " class='spill'" } else { "" };
    let marks = |item: u32| inst_of(item).map(marks_of).unwrap_or_default();
    let size = format!("0 0 {} {REGISTER_COUNT}", section.instructions.len().max(60));
    out += &format!("<svg viewBox='{size}' preserveAspectRatio=none role=img>\n");
    out += &format!("<title>Live registers at each instruction, of {REGISTER_COUNT}</title>\n");
    for (x, placed) in section.instructions.iter().enumerate() {
        let (live, marks) = (pressure[placed.item as usize], marks(placed.item));
        out += &format!("<rect x={x} y={} width=1 height={live}{marks} />\n", REGISTER_COUNT as u32 - live);
    }
    out += "</svg>\n";

    let mut cycles = straight_cycles(section).map(|(_, cycles)| cycles);
    for line in listing.lines(procedure) {
        let text = escaped(&line.text);
        out += &match line.kind {
            LineKind::Label | LineKind::Symbol(_) => format!("<p>{text}</p>\n"),
            LineKind::Data => format!("<p><i></i><i></i>{text}</p>\n"),
            LineKind::Instruction => {
                let (live, cycles) = (pressure[line.item as usize], cycles.next().unwrap_or(0));
                let variable = inst_of(line.item).and_then(|inst| Some(&procedure.variables[inst.variable?].name));
                let name = variable.map(|name| format!("  <small>{}</small>", escaped(name))).unwrap_or_default();
                format!("<p{}><i>{live}</i><i>{cycles}</i>{text}{name}</p>\n", marks(line.item))
            }
        };
    }
    out
}

/// The attribute that ties an element to a line of the program's own source; empty for any other span.
fn link(span: Span, sources: &SourceMap) -> String {
    let span = sources.outermost(span);
    let Some(index) = sources.file_index(span) else { return String::new() };
    let file = &sources.files()[index];
    let line = file.line_index(span.start - file.start);
    if file.origin == Origin::Disk { line_attribute(index, line) } else { String::new() }
}

fn line_attribute(file: usize, line_index: usize) -> String {
    format!(" data-line='{file}:{}'", line_index + 1)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
