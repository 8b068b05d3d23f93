//! The vector table, which is the root of an image.
//!
//! It has a vector for each interrupt that the chip has, or if that is not known, that the core can have. VTOR keeps
//! only the high bits of an address, so a table cannot be longer than its address is aligned.

use std::collections::BTreeMap;
use std::ops::Range;

use super::space::{Pinned, gaps, overlap};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::Symbol;
use crate::object::asm::{Referent, Relocation, RelocationKind, Section};
use crate::object::program::Program;
use crate::target::Target;
use crate::target::chip::{Chip, Interrupts};
use crate::target::names::{self, EXCEPTIONS, FIRST_INTERRUPT, SECURE_FAULT_VECTOR};

const ASTRAY: &str = "an interrupt with no vector would jump to whatever is there, and not panic";
const SAY_HOW_MANY: &str = "include the chip's SVD file, or say how many interrupts it has with `--interrupts N`";

pub struct Vectors {
    start: u64,
    /// Entry 0 stands for the first sp.
    handlers: BTreeMap<usize, Symbol>,
    default: Symbol,
    counts: Counts,
    /// An LPC starts only if its first eight words sum to 0, and the eighth is free for that.
    pub has_checksum: bool,
}

/// Numbers of vectors, each at most the one before.
struct Counts {
    written: usize,
    /// The chip may use so many. Without each of those an interrupt could go astray.
    possible: usize,
    /// It is known to use so many.
    certain: usize,
    /// The program or the command line asks for so many.
    required: usize,
}

impl Counts {
    /// `handled` is one more than the last vector that has a handler, and `listed` the program's number of interrupts.
    fn new(handled: usize, listed: Option<u32>, chip: &Chip, target: Target) -> Self {
        let vectors = |interrupts: u32| handled.max(FIRST_INTERRUPT + interrupts as usize);
        let (listed, stated, of_board) = match chip.interrupts {
            Interrupts::Stated(count) => (None, Some(count), None),
            Interrupts::OfBoard(count) => (listed, listed, Some(count)),
            Interrupts::Unknown => (listed, listed, None),
        };
        let known = stated.max(of_board);
        let possible = vectors(known.unwrap_or(target.core().interrupts));
        // SVD files often lack the last few interrupts, and up to this length the table needs no more alignment.
        let written = possible.max(listed.map_or(0, |count| vectors(count).next_power_of_two()));
        Self { written, possible, certain: vectors(known.unwrap_or(0)), required: vectors(stated.unwrap_or(0)) }
    }

    /// As far as what is required allows.
    fn shorten_to(&mut self, room: usize) {
        for count in [&mut self.written, &mut self.possible, &mut self.certain] {
            *count = room.max(self.required).min(*count);
        }
    }
}

impl Vectors {
    pub fn choose(program: &mut Program, chip: &Chip, target: Target, diagnostics: &mut Diagnostics) -> Self {
        let (default, handlers) = (program.globals.find_or_declare(names::FAULT), handlers(program));
        let handled = handlers.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut counts = Counts::new(handled, program.globals.interrupts, chip, target);
        if chip.vectors != chip.flash {
            // The script has left so much room for the table.
            counts.shorten_to(chip.vectors.size as usize / 4);
        }
        let (start, aligned_for) = (chip.vectors.start, 1 << (chip.vectors.start.trailing_zeros().min(16) - 2));
        if counts.required > aligned_for {
            diagnostics.push(misaligned(start, counts.required));
        } else if counts.possible > aligned_for {
            let room = aligned_for - FIRST_INTERRUPT;
            let message = format!("at {start:#x} the vector table is aligned for only {room} interrupts");
            diagnostics.push(Diagnostic::warning(Span::default(), message).note(ASTRAY).help(SAY_HOW_MANY));
        }
        counts.shorten_to(aligned_for);
        let has_checksum = !handlers.contains_key(&SECURE_FAULT_VECTOR) && (start == 0 || !target.core().stack_limits);
        Self { start: start.into(), handlers, default, counts, has_checksum }
    }

    pub fn reset(&self) -> Symbol {
        self.handlers[&names::RESET_VECTOR]
    }

    pub fn roots(&self) -> impl Iterator<Item = Symbol> {
        self.handlers.values().copied().chain([self.default])
    }

    /// The handlers that can be active at once. The default one never returns, and counts once.
    pub fn nesting_handlers(&self) -> impl Iterator<Item = Symbol> {
        self.handlers.range(names::NMI_VECTOR..).map(|(_, &handler)| handler).chain([self.default])
    }

    fn bytes(&self, vectors: Range<usize>) -> Range<u64> {
        self.start + 4 * vectors.start as u64..self.start + 4 * vectors.end as u64
    }

    /// Whether the chip is known to take vectors from any of these bytes.
    pub fn needs(&self, bytes: &Range<u64>) -> bool {
        overlap(bytes, &self.bytes(0..self.counts.certain))
    }

    /// What is wrong with a section of the program's that lies in the table. It may have a reserved vector.
    pub fn objection_to(&self, section: &Pinned, name: &str, span: Span) -> Option<Diagnostic> {
        let mut covered =
            (0..self.counts.possible).filter(|&vector| overlap(&section.bytes, &self.bytes(vector..vector + 1)));
        let is_needed = |vector: &usize| {
            self.handlers.contains_key(vector) || *vector != SECURE_FAULT_VECTOR && is_exception(*vector)
        };
        if let Some(vector) = covered.clone().find(is_needed) {
            let address = self.bytes(vector..vector).start;
            return Some(Diagnostic::error(span, format!("`{name}` would overwrite the vector at {address:#x}")));
        }
        let first = covered.find_map(|vector| vector.checked_sub(FIRST_INTERRUPT))?;
        let message = format!("`{name}` lies in the vector table, from the vector of interrupt {first} on");
        Some(Diagnostic::warning(span, message).note(ASTRAY).help(SAY_HOW_MANY))
    }

    /// The runs of the table between what is pinned in it, each with its address. A reserved vector is 0.
    pub fn sections(&self, pinned: &[Pinned]) -> Vec<(u64, Section)> {
        let run = |gap: Range<u64>| {
            let vectors = (gap.start - self.start).div_ceil(4) as usize..((gap.end - self.start) / 4) as usize;
            let mut section = Section::of_data(vec![0; 4 * vectors.len()], 4);
            let word = |(offset, vector)| {
                let is_used = vector >= FIRST_INTERRUPT
                    || is_exception(vector) && !(vector == SECURE_FAULT_VECTOR && self.has_checksum);
                let handler = self.handlers.get(&vector).copied().or(is_used.then_some(self.default))?;
                Some(Relocation { offset, kind: RelocationKind::Word, target: Referent::Symbol(handler) })
            };
            section.relocations = (0..).step_by(4).zip(vectors.clone()).filter_map(word).collect();
            (self.bytes(vectors).start, section)
        };
        gaps(self.bytes(0..self.counts.written), pinned)
            .into_iter()
            .map(run)
            .filter(|(_, section)| section.size > 0)
            .collect()
    }
}

/// The program's, by their vectors, and the runtime's. Its handlers of PendSV and SysTick come first.
fn handlers(program: &mut Program) -> BTreeMap<usize, Symbol> {
    let [stack_top, start] = [names::STACK_TOP, names::START].map(|name| program.globals.find_or_declare(name));
    let mut handlers = BTreeMap::from([(0, stack_top), (names::RESET_VECTOR, start)]);
    let own = program.procedures.iter().filter(|own| own.is_c());
    handlers.extend(own.filter_map(|own| Some((program.globals.vector_of(own.symbol)?, own.symbol))));
    let of_runtime = [(names::PENDSV_VECTOR, names::PENDSV), (names::SYSTICK_VECTOR, names::SYSTICK)];
    handlers.extend(of_runtime.into_iter().filter_map(|(vector, name)| Some((vector, program.procedure_named(name)?))));
    handlers
}

fn is_exception(vector: usize) -> bool {
    EXCEPTIONS.iter().any(|exception| exception.1 == vector)
}

fn misaligned(start: u32, vectors: usize) -> Diagnostic {
    let align = (4 * vectors).next_power_of_two();
    let message = format!("the vector table is at {start:#x}, but its {vectors} vectors need a multiple of {align:#x}");
    Diagnostic::error(Span::default(), message)
        .note("VTOR holds only the high bits of the table's address")
        .help("move the start of flash")
}
