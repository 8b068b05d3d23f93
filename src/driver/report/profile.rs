//! `cmmc run --cycles`: adds up the modelled cycles of a run by procedure.

use super::execution::Event;
use crate::object::program::Program;

#[derive(Clone, Copy, Default)]
struct Tally {
    cycles: u64,
    instructions: u64,
}

pub struct Profiler {
    /// The procedures, then exceptions, then veneers.
    names: Vec<String>,
    tallies: Vec<Tally>,
}

impl Profiler {
    pub fn new(program: &Program) -> Self {
        let names = program.procedures.iter().map(|procedure| procedure.name.as_str());
        let names: Vec<String> = names.chain(["(exceptions)", "(veneers)"]).map(str::to_owned).collect();
        Self { tallies: vec![Tally::default(); names.len()], names }
    }

    pub fn observe(&mut self, event: Event) {
        let (exceptions, veneers) = (self.names.len() - 2, self.names.len() - 1);
        let (index, cycles, instructions) = match event {
            Event::Executed(instruction, cycles) => (instruction.map_or(veneers, |it| it.procedure), cycles, 1),
            Event::Branched(instruction, cycles) => (instruction.procedure, cycles, 0),
            Event::EnteredHandler(cycles) | Event::LeftHandler(cycles) => (exceptions, cycles, 0),
            Event::Device(_) => return,
        };
        self.tallies[index].cycles += u64::from(cycles);
        self.tallies[index].instructions += instructions;
    }

    /// The procedures that ran, the costliest first.
    pub fn report(self) -> String {
        let cycles = self.tallies.iter().map(|tally| tally.cycles).sum();
        let total = Tally { cycles, instructions: self.tallies.iter().map(|tally| tally.instructions).sum() };
        let mut ran: Vec<(&str, Tally)> = self.names.iter().map(String::as_str).zip(self.tallies).collect();
        ran.retain(|(_, tally)| tally.cycles != 0);
        ran.sort_by_key(|&(name, tally)| (std::cmp::Reverse(tally.cycles), name));
        let row = |(name, tally): (&str, Tally)| {
            let share = format!("{:.1}%", 100.0 * tally.cycles as f64 / total.cycles.max(1) as f64);
            [name.to_owned(), tally.cycles.to_string(), share, tally.instructions.to_string()]
        };
        let rows: Vec<_> = ran.into_iter().chain([("(total)", total)]).map(row).collect();
        super::table(["procedure", "modelled cycles", "share", "instructions"], &rows)
    }
}
