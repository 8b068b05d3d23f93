//! Lays out a bootable image: the vector table, and only what that leads to.

mod image;
mod layout;
mod machine_stack;
mod priorities;
mod space;
mod vectors;
mod veneers;

pub use image::Image;
pub use machine_stack::{MachineStack, StackBudget, StackNeed, Uncounted};
pub use priorities::priority_shares;

use self::image::SymbolValues;
use self::layout::ImageLayout;
use self::vectors::Vectors;
use crate::base::{Diagnostic, Diagnostics, graph};
use crate::ir::Symbol;
use crate::object::asm::{Relocation, RelocationKind};
use crate::object::program::{self, Program};
use crate::target::chip::{Chip, MemoryKind};
use crate::target::{Target, abi, names};

/// The largest machine stack that an image gets unasked when it has no worst case.
const LARGEST_GUESSED_STACK: u32 = 64 << 10;

/// Removes from the program what the image does not use, and adds the sections that the linker makes. Gives `None` after
/// an error.
pub fn link(
    program: &mut Program,
    chip: &Chip,
    target: Target,
    stack: Option<u32>,
    diagnostics: &mut Diagnostics,
) -> Option<Image> {
    let vectors = Vectors::choose(program, chip, target, diagnostics);
    let (defining, mut kept) = (program.defining_sections(), program.exported_sections());
    kept.retain(|&index| program.sections[index].request.is_some());
    program.keep_only(vectors.roots().filter_map(|handler| defining[handler]).chain(kept));
    diagnostics.extend(undefined_symbols(program).chain(early_call_into_ram(program, chip)));
    if diagnostics.has_errors() {
        return None;
    }
    let (stack, own) = (budget_stack(program, &vectors, chip, target, stack), program.sections.len());
    // Veneers move what follows them. A call that has one never needs another, so this ends.
    loop {
        let mut said = diagnostics.clone();
        let Some(layout) = ImageLayout::new(program, chip, &vectors, stack.reserved, &mut said) else {
            *diagnostics = said;
            return None;
        };
        let values = SymbolValues::new(program, &layout);
        let sections = program.sections.iter_mut().zip(&layout.addresses);
        if sections.fold(false, |grown, (section, &at)| veneers::add_veneers(section, at, &values) | grown) {
            program.sections.truncate(own);
        } else {
            *diagnostics = said;
            return Some(Image::new(program, chip, layout, values, vectors.reset(), stack));
        }
    }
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
    let handlers = vectors.nesting_handlers().map(with_frame).fold(StackNeed::default(), StackNeed::plus);
    let worst = threads.plus(priorities).plus(handlers);
    let guess = if worst.uncounted.is_some() { (chip.ram.size / 8).min(LARGEST_GUESSED_STACK) } else { 0 };
    let reserved = asked.unwrap_or(worst.bytes.max(guess)).saturating_add(7) & !7;
    StackBudget { threads: threads.bytes, priorities: priorities.bytes, handlers: handlers.bytes, worst, reserved }
}

fn undefined_symbols(program: &Program) -> impl Iterator<Item = Diagnostic> {
    let (defining, symbols) = (program.defining_sections(), &program.globals.symbols);
    let mut undefined: Vec<Symbol> = program.sections.iter().flat_map(program::references).collect();
    undefined.retain(|&symbol| defining[symbol].is_none() && !names::DEFINED.contains(&symbols[symbol].name.as_str()));
    undefined.sort_unstable();
    undefined.dedup();
    undefined.into_iter().map(|symbol| {
        Diagnostic::error(symbols[symbol].span, format!("nothing defines `{}`", symbols[symbol].name))
            .help("name the file that defines it too, or compile with `-c` and link with the code that does")
    })
}

/// The early hook runs before any code has been copied to RAM.
fn early_call_into_ram(program: &Program, chip: &Chip) -> Option<Diagnostic> {
    let (defining, hook) = (program.defining_sections(), program.globals.find(names::EARLY_HOOK)?);
    let callee =
        |it: &Relocation| defining[program::named_by(it.target).filter(|_| it.kind != RelocationKind::Word)?];
    let callees = |index: usize| program.sections[index].relocations.iter().filter_map(callee);
    let reached = graph::reached(program.sections.len(), defining[hook], callees);
    program.sections.iter().zip(reached).filter(|it| it.1).find_map(|(section, _)| {
        let request = section.request?;
        let is_in_ram = chip.place(&section.name, request.address, true).is_ok_and(|it| it.kind == MemoryKind::Ram);
        let message = format!("`{}` would run this before it has been copied to RAM", names::EARLY_HOOK);
        is_in_ram.then(|| Diagnostic::error(request.span, message).help("leave it in flash, or call it from `main`"))
    })
}
