//! `--stats`: what each procedure's code holds, counting every instruction once.

use crate::backend::code::{Item, Procedure};
use crate::object::asm::{Placed, Section};

/// `sections` are those of `procedures`, in the same order.
pub fn stats(procedures: &[Procedure], sections: &[Section]) -> String {
    let row = |name: &str, figures: [u32; 7]| {
        std::array::from_fn(|column| column.checked_sub(1).map_or(name.to_owned(), |at| figures[at].to_string()))
    };
    let mut total = [0; 7];
    let mut rows: Vec<[String; 8]> = Vec::new();
    for (procedure, section) in procedures.iter().zip(sections) {
        let Counts { instructions, loads, stores, spills, reloads, cycles } = Counts::of(procedure, section);
        let figures = [section.size, instructions, loads, stores, spills, reloads, cycles];
        total = std::array::from_fn(|at| total[at] + figures[at]);
        rows.push(row(&procedure.name, figures));
    }
    rows.push(row("(total)", total));
    let headings = ["procedure", "bytes", "instructions", "loads", "stores", "spills", "reloads", "cycles"];
    super::table(headings, &rows) + "Cycles are modelled, for each instruction once and with no branch taken.\n"
}

/// Loads and stores are in words, and include the reloads and spills.
#[derive(Default)]
pub struct Counts {
    pub instructions: u32,
    pub loads: u32,
    pub stores: u32,
    pub spills: u32,
    pub reloads: u32,
    pub cycles: u32,
}

impl Counts {
    pub fn of(procedure: &Procedure, section: &Section) -> Self {
        let mut counts = Self::default();
        for (placed, cycles) in straight_cycles(section) {
            let (loads, stores) = (u32::from(placed.timing.loads), u32::from(placed.timing.stores));
            counts.instructions += 1;
            counts.cycles += cycles;
            counts.loads += loads;
            counts.stores += stores;
            if matches!(&procedure.items[placed.item as usize], Item::Inst(inst) if inst.memory.spill) {
                counts.reloads += loads;
                counts.spills += stores;
            }
        }
        counts
    }
}

/// Each instruction, with its cycles if it follows the one above it.
pub fn straight_cycles(section: &Section) -> impl Iterator<Item = (&Placed, u32)> {
    let befores = std::iter::once(None).chain(section.instructions.iter().map(Some));
    section.instructions.iter().zip(befores).map(|(placed, before)| (placed, placed.cycles_after(before)))
}
