//! A GNU linker script, as far as it describes a chip: its `MEMORY`, and which region `SECTIONS` gives to what.
//!
//! `lexer` makes tokens. `parse` notes the regions, the symbols and each `output` section, and skips all else. `values` works
//! out each `expression` that is needed, and `regions` decides what each region is for.

mod expression;
mod lexer;
mod output;
mod parse;
mod regions;
mod values;

use std::path::PathBuf;

pub use regions::MemoryMap;

use crate::base::{Diagnostic, Diagnostics, SourceMap};
use crate::target::chip::MemoryRegion;

type Fallible<T> = Result<T, Box<Diagnostic>>;

/// Reads the scripts as one. `flash` and `ram` take the place of theirs. Gives `None` after an error.
pub fn read(
    paths: &[PathBuf],
    [flash, ram]: [Option<MemoryRegion>; 2],
    sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> Option<MemoryMap> {
    let map =
        parse::read(paths, sources, diagnostics).and_then(|script| regions::map(&script, flash, ram, diagnostics));
    map.map_err(|error| diagnostics.push(*error)).ok()
}
