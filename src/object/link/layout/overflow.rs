//! What is said of a memory that is too small.

use std::cmp::Reverse;

use crate::base::{Diagnostic, Span};
use crate::object::program::Program;
use crate::target::chip::MemoryRegion;

/// How many of the largest parts are listed.
const LARGEST_SHOWN: usize = 5;

pub struct Overflow<'a> {
    pub name: &'a str,
    pub memory: MemoryRegion,
    /// Where it would have to end.
    pub end: u64,
    /// The option that sets it.
    pub option: Option<&'a str>,
}

impl Overflow<'_> {
    /// If it does overflow, with these sections and these other parts.
    pub fn error<const N: usize>(
        &self,
        program: &Program,
        sections: &[usize],
        others: [(u32, &str); N],
    ) -> Option<Diagnostic> {
        let Self { name, memory: MemoryRegion { start, size }, .. } = *self;
        let over = self.end.checked_sub(self.memory.end().into()).filter(|&over| over > 0)?;
        let sections = sections.iter().map(|&index| (program.sections[index].size, program.section_title(index)));
        let mut parts = Vec::from_iter(sections.chain(others.map(|(size, part)| (size, part.to_owned()))));
        parts.sort_by_key(|&(size, _)| Reverse(size));
        let largest: Vec<_> = parts.iter().take(LARGEST_SHOWN).map(|(size, part)| format!("{part} ({size})")).collect();
        let mut error =
            Diagnostic::error(Span::default(), format!("the image does not fit: {name} overflows by {over} bytes"))
                .note(format!(
                    "it needs {} bytes of {name}, and there are {size} at {start:#010x}",
                    u64::from(size) + over
                ))
                .note(format!("the largest parts, in bytes, are {}", largest.join(", ")));
        let help = |option| {
            format!("give the chip's memory with `-T FILE` or `{option} ADDR:SIZE`, or choose another `--board`")
        };
        error.help.extend(self.option.map(help));
        Some(error)
    }
}
