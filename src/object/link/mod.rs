//! Lays out a bootable image: the vector table, and only what that leads to.

mod image;
mod layout;
mod machine_stack;
mod priorities;
mod vectors;

pub use image::Image;
pub use machine_stack::{MachineStack, StackBudget, StackNeed, Uncounted};
pub use priorities::priority_shares;

use self::layout::ImageLayout;
use self::vectors::Vectors;
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::Symbol;
use crate::object::program::{self, Program};
use crate::target::boards::Chip;
use crate::target::{Target, abi, names};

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
    let stacks = MachineStack::new(program);
    let threads = stacks.need(vectors.reset());
    let shares = priority_shares(program, &stacks, target).into_iter().map(|(_, share)| share);
    let priorities = shares.fold(StackNeed::default(), StackNeed::plus);
    // What PendSV pushes is in the shares. On top of them all it finds nothing to enter, and takes only its frame.
    let preemption = program.globals.find(names::PENDSV);
    let frame = StackNeed { bytes: abi::exception_frame(target), uncounted: None };
    let with_frame = |handler| if Some(handler) == preemption { frame } else { frame.plus(stacks.need(handler)) };
    let handlers =
        vectors.nesting_handlers(program).into_iter().map(with_frame).fold(StackNeed::default(), StackNeed::plus);
    let worst = threads.plus(priorities).plus(handlers);
    let guess = if worst.uncounted.is_some() { (chip.ram.size / 8).min(LARGEST_GUESSED_STACK) } else { 0 };
    let reserved = asked.unwrap_or(worst.bytes.max(guess)).saturating_add(7) & !7;
    StackBudget { threads: threads.bytes, priorities: priorities.bytes, handlers: handlers.bytes, worst, reserved }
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
