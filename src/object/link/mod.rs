//! Lays out a bootable image: the vector table, and only what that leads to.

mod image;
mod layout;
mod machine_stack;
mod vectors;

pub use image::Image;
pub use machine_stack::{MachineStack, StackBudget, StackNeed, Uncounted};

use self::layout::ImageLayout;
use self::vectors::Vectors;
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::Symbol;
use crate::object::program::{self, Program};
use crate::target::boards::Chip;
use crate::target::{Fpu, Target, names};

/// The largest machine stack that an image gets unasked when it has no worst case.
const LARGEST_GUESSED_STACK: u32 = 64 << 10;

/// Removes from the program what the image does not use, and adds the vector table as its last section.
pub fn link(program: &mut Program, chip: &Chip, target: Target, stack: Option<u32>) -> Result<Image, Diagnostics> {
    let vectors = Vectors::choose(program).map_err(|message| Diagnostic::error(Span::default(), message))?;
    let table = vectors.section();
    let defining = program.defining_sections();
    program.keep_only(program::references(&table).filter_map(|handler| defining[handler]));
    check_defined(program)?;
    let stack = budget_stack(program, &vectors, chip, target, stack);
    program.sections.push(table);
    let layout = ImageLayout::new(program, chip, stack.reserved)?;
    Image::new(program, layout, vectors.reset(), stack)
}

fn budget_stack(program: &Program, vectors: &Vectors, chip: &Chip, target: Target, asked: Option<u32>) -> StackBudget {
    // Eight registers; the FPU's eighteen words once it has been used; a word to align sp.
    let exception_frame = if target.fpu == Fpu::None { 32 + 4 } else { 104 + 4 };
    let stacks = MachineStack::new(program);
    let StackNeed { bytes: threads, mut uncounted } = stacks.need(vectors.reset());
    let mut handlers = 0u32;
    for handler in vectors.nesting_handlers(program) {
        let need = stacks.need(handler);
        handlers = handlers.saturating_add(need.bytes).saturating_add(exception_frame);
        uncounted = uncounted.max(need.uncounted);
    }
    let guess = if uncounted.is_some() { (chip.ram.size / 8).min(LARGEST_GUESSED_STACK) } else { 0 };
    let reserved = asked.unwrap_or(threads.saturating_add(handlers).max(guess));
    StackBudget { threads, handlers, uncounted, reserved: reserved.saturating_add(7) & !7 }
}

fn check_defined(program: &Program) -> Result<(), Diagnostics> {
    let (defining, symbols) = (program.defining_sections(), &program.globals.symbols);
    let mut undefined: Vec<Symbol> = program.sections.iter().flat_map(program::references).collect();
    undefined.retain(|&symbol| defining[symbol].is_none() && !names::DEFINED.contains(&symbols[symbol].name.as_str()));
    undefined.sort_unstable();
    undefined.dedup();
    let mut errors = Diagnostics::default();
    errors.extend(undefined.into_iter().map(|symbol| {
        Diagnostic::error(symbols[symbol].span, format!("nothing defines `{}`", symbols[symbol].name))
            .help("name the file that defines it too, or compile with `-c` and link with the code that does")
    }));
    if errors.has_errors() { Err(errors) } else { Ok(()) }
}
