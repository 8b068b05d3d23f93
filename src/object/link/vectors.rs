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

const SAY_HOW_MANY: &str = "include the chip's SVD file, or say how many interrupts it has with `--interrupts N`";

pub struct Vectors {
    start: u64,
    /// Entry 0 stands for the first sp.
    handlers: BTreeMap<usize, Symbol>,
    default: Symbol,
    length: usize,
    /// How many vectors the chip may use. Without each of those an interrupt could go astray.
    in_use: usize,
    /// How many it is known to use.
    certain: usize,
    /// An LPC starts only if its first eight words sum to 0, and the eighth is free for that.
    pub has_checksum: bool,
}

impl Vectors {
    pub fn choose(program: &mut Program, chip: &Chip, target: Target, diagnostics: &mut Diagnostics) -> Self {
        let [stack_top, start, default] =
            [names::STACK_TOP, names::START, names::FAULT].map(|it| program.globals.find_or_declare(it));
        let mut handlers = BTreeMap::from([(0, stack_top), (names::RESET_VECTOR, start)]);
        let own = program.procedures.iter().filter(|own| own.is_c());
        handlers.extend(own.filter_map(|own| Some((program.globals.vector_of(own.symbol)?, own.symbol))));
        for (vector, name) in [(names::PENDSV_VECTOR, names::PENDSV), (names::SYSTICK_VECTOR, names::SYSTICK)] {
            let is_named = |symbol: &Symbol| program.globals.symbols[*symbol].name == name;
            handlers.extend(program.procedures.iter().map(|it| it.symbol).find(is_named).map(|it| (vector, it)));
        }

        let with_exceptions = |interrupts: u32| FIRST_INTERRUPT + interrupts as usize;
        let handled = handlers.last_key_value().map_or(0, |(last, _)| last + 1).max(FIRST_INTERRUPT);
        let (stated, of_board) = match chip.interrupts {
            Interrupts::Stated(count) => (Some(count), 0),
            Interrupts::OfBoard(count) => (program.globals.interrupts, count),
            Interrupts::Unknown => (program.globals.interrupts, 0),
        };
        let is_unknown = stated.is_none() && of_board == 0;
        let required = handled.max(with_exceptions(stated.unwrap_or(0)));
        let certain = required.max(with_exceptions(of_board));
        let mut in_use = if is_unknown { certain.max(with_exceptions(target.core().interrupts)) } else { certain };
        // SVD files often lack the last few interrupts, and up to this length the table needs no more alignment.
        let is_listed = stated.is_some() && !matches!(chip.interrupts, Interrupts::Stated(_));
        let mut length = in_use.max(if is_listed { required.next_power_of_two() } else { 0 });
        if chip.vectors != chip.flash {
            // The script has left so much room for the table.
            let room = required.max(chip.vectors.size as usize / 4);
            (length, in_use) = (length.min(room), in_use.min(room));
        }

        let (start, aligned_for) = (chip.vectors.start, 1 << (chip.vectors.start.trailing_zeros().min(16) - 2));
        if required > aligned_for {
            diagnostics.push(misaligned(start, required));
        } else if in_use > aligned_for {
            let room = aligned_for - FIRST_INTERRUPT;
            let message = format!("at {start:#x} the vector table is aligned for only {room} interrupts");
            diagnostics.push(Diagnostic::warning(Span::default(), message).note(ASTRAY).help(SAY_HOW_MANY));
        }
        let (length, in_use) = (length.min(aligned_for), in_use.min(aligned_for));
        let has_checksum = !handlers.contains_key(&SECURE_FAULT_VECTOR) && (start == 0 || !target.core().stack_limits);
        Self { start: start.into(), handlers, default, length, in_use, certain, has_checksum }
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
        overlap(bytes, &self.bytes(0..self.certain))
    }

    /// What is wrong with a section of the program's that lies in the table. It may have a reserved vector.
    pub fn objection_to(&self, section: &Pinned, name: &str, span: Span) -> Option<Diagnostic> {
        let mut covered = (0..self.in_use).filter(|&vector| overlap(&section.bytes, &self.bytes(vector..vector + 1)));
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
        gaps(self.bytes(0..self.length), pinned).into_iter().map(run).filter(|(_, section)| section.size > 0).collect()
    }
}

const ASTRAY: &str = "an interrupt with no vector would jump to whatever is there, and not panic";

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
