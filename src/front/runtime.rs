//! The runtime as the compiler sees it: its embedded Cmm sources, and the macros that configure them.
//!
//! An image's runtime has only the features that its program needs. The sources ask what those are by naming macros in
//! `#if` (see `runtime/features.h`), and `lower::features` answers. Each `Question` is one kind of macro.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use crate::base::{Diagnostics, SourceMap};
use crate::front::syntax::ast::File;
use crate::front::syntax::{self, Input, ParseOptions};
use crate::options::Product;
use crate::target::abi::LAYOUT_ASSERTIONS;
use crate::target::names::PREEMPTION;

pub const C_HEADER: &str = include_str!("../../runtime/cmm_runtime.h");

pub const GDB_SCRIPT: &str = include_str!("../../runtime/cmm-gdb.py");

macro_rules! embed {
    ($($name:literal),* $(; $generated:expr)?) => {
        &[$((concat!("runtime/", $name), include_str!(concat!("../../runtime/", $name))),)* $($generated)?]
    };
}

/// The first includes all the others.
const SOURCES: &[(&str, &str)] = embed![
    "runtime.cmm",
    "c_api.cmm",
    "c_calls.cmm",
    "ceilings.cmm",
    "channels.cmm",
    "clock.cmm",
    "collector.cmm",
    "console.cmm",
    "continuations.cmm",
    "core.h",
    "counter.cmm",
    "dump.cmm",
    "exceptions.cmm",
    "features.h",
    "format.cmm",
    "heap.cmm",
    "hooks.cmm",
    "hosted.cmm",
    "hosted_priorities.cmm",
    "image.cmm",
    "layout.h",
    "periods.cmm",
    "print_queue.cmm",
    "print_queue.h",
    "priorities.cmm",
    "roots.cmm",
    "rtt.cmm",
    "scheduler.cmm",
    "select.cmm",
    "semaphores.cmm",
    "stacks.cmm",
    "systick.cmm",
    "threadless.cmm",
    "threads.cmm",
    "timers.cmm",
    "trace.h",
    "waiting.cmm";
    ("runtime/agreed.h", LAYOUT_ASSERTIONS)
];

/// The routines that stand in for instructions. They use nothing but each other, and the slowest to parse is last.
const SUPPORT: &[(&str, &str)] = embed!["support/memory.cmm", "support/divide.cmm", "support/float.cmm"];

/// What a macro asks about the live part of the program.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// `USES_x`: does it refer to the runtime's `x`, or to the register `x`?
    Uses(&'static str),
    /// `DEFINES_x`: does it have a `foreign "C"` procedure `x`, for the runtime to call?
    Defines(&'static str),
    HasCEntries,
    HasInterruptHandlers,
    /// Does it mask interrupts, or write any other special register?
    MasksInterrupts,
    /// Does it name a section, which may be in RAM of its own? Dead code counts here.
    NamesSections,
}

/// The trees of the embedded sources, for one compilation. The default has the support routines and no runtime.
#[derive(Default)]
pub struct Library {
    /// The runtime with every feature. An image takes only declarations from it, so there it has no bodies.
    pub complete: File,
    /// By the name of the macro. Only an image's runtime asks any.
    pub questions: BTreeMap<&'static str, Question>,
    defines: Vec<String>,
    configured: OnceCell<File>,
    support: [OnceCell<File>; SUPPORT.len()],
}

impl Library {
    /// `defines` describe the chip, as `-D` would.
    pub fn new(product: Product, defines: Vec<String>, sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> Self {
        if product != Product::Image {
            return Self { complete: parse(defines, false, sources, diagnostics), ..Self::default() };
        }
        let mut library = Self { defines, questions: questions(), ..Self::default() };
        let everything = library.defines_for(|question| matches!(question, Question::Uses(_)));
        // Any message about the part that the image has will come from `configure`.
        library.complete = parse(everything, true, sources, &mut Diagnostics::default());
        library
    }

    /// The runtime for which just these questions hold.
    pub fn configure(&self, holding: &[Question], sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> &File {
        let defines = self.defines_for(|question| holding.contains(&question));
        self.configured.get_or_init(|| parse(defines, false, sources, diagnostics))
    }

    /// Parses one more file of support routines, if any is left. Most programs need none.
    pub fn next_support_file(&self, sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> Option<&File> {
        let (file, &source) = self.support.iter().zip(SUPPORT).find(|(file, _)| file.get().is_none())?;
        Some(file.get_or_init(|| syntax::parse_file(input(source), &ParseOptions::default(), sources, diagnostics)))
    }

    fn defines_for(&self, answer: impl Fn(Question) -> bool) -> Vec<String> {
        let holding = self.questions.iter().filter(|&(_, &question)| answer(question));
        self.defines.iter().cloned().chain(holding.map(|(&name, _)| name.to_owned())).collect()
    }
}

fn parse(defines: Vec<String>, skips_bodies: bool, sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> File {
    let options = ParseOptions { defines, embedded: SOURCES, skips_bodies, ..ParseOptions::default() };
    syntax::parse_file(input(SOURCES[0]), &options, sources, diagnostics)
}

fn input<'a>((name, text): (&'a str, &'a str)) -> Input<'a> {
    Input::Text { name, text: text.as_bytes() }
}

fn questions() -> BTreeMap<&'static str, Question> {
    let words = SOURCES.iter().flat_map(|(_, text)| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let question = |word: &'static str| match word {
        "HAS_C_ENTRIES" => Some(Question::HasCEntries),
        "HAS_INTERRUPT_HANDLERS" => Some(Question::HasInterruptHandlers),
        "MASKS_INTERRUPTS" => Some(Question::MasksInterrupts),
        "NAMES_SECTIONS" => Some(Question::NamesSections),
        _ => word.strip_prefix("USES_").map(Question::Uses).or(word.strip_prefix("DEFINES_").map(Question::Defines)),
    };
    words.filter_map(|word| Some((word, question(word)?))).collect()
}

/// The runtime's procedures that the stubs and the vector table lead to, as its sources spell them.
pub fn roots(product: Product) -> &'static [&'static str] {
    match product {
        Product::Image => {
            &["reset", "systick", "report_fault", "report_fault_in_c", "grow_stack", "overflow", PREEMPTION]
        }
        Product::Runtime => &["grow_stack", "overflow", "refuse_called_vector", PREEMPTION],
        Product::Object => &[],
    }
}
