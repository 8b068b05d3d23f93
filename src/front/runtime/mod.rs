//! The runtime as the compiler sees it: its Cmm sources, what they are told of the program, and its few stubs.

mod usage;

use crate::base::diagnostic::Diagnostics;
use crate::base::source::SourceMap;
use crate::front::syntax::{self, Input, ParseOptions, ast};
use crate::options::Product;

/// The text of `cmm_runtime.h`.
pub const C_HEADER: &str = include_str!("../../../runtime/cmm_runtime.h");

/// The text of `cmm-gdb.py`.
pub const GDB_SCRIPT: &str = include_str!("../../../runtime/cmm-gdb.py");

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("runtime/", $name), include_str!(concat!("../../../runtime/", $name)))),*]
    };
}

/// The first includes all the others.
const SOURCES: &[(&str, &str)] = embed![
    "runtime.cmm",
    "channels.cmm",
    "collector.cmm",
    "console.cmm",
    "continuations.cmm",
    "dump.cmm",
    "exceptions.cmm",
    "features.h",
    "heap.cmm",
    "hosted.cmm",
    "image.cmm",
    "layout.h",
    "roots.cmm",
    "scheduler.cmm",
    "select.cmm",
    "semaphores.cmm",
    "stacks.cmm",
    "threads.cmm",
    "timers.cmm",
    "waiting.cmm"
];

/// Parses the runtime. `defines` describe the chip, as `-D` would. An image's runtime leaves out what `program` has no
/// use for; any other has everything.
pub fn parse(
    product: Product,
    program: &[ast::File],
    mut defines: Vec<String>,
    sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> ast::File {
    if product == Product::Image {
        defines.extend(usage::macros(program, SOURCES));
    }
    let (name, text) = SOURCES[0];
    let options = ParseOptions { defines, embedded: SOURCES, ..ParseOptions::default() };
    syntax::parse_file(Input::Text { name, text: text.as_bytes() }, &options, sources, diagnostics)
}

/// The runtime's procedures that the stubs and the vector table lead to, as its sources spell them.
pub fn roots(product: Product) -> &'static [&'static str] {
    match product {
        Product::Image => &["reset", "systick", "report_fault", "grow_stack", "overflow"],
        Product::Runtime => &["grow_stack", "overflow"],
        Product::Object => &[],
    }
}
