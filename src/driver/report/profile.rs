//! `cmmc run --cycles`: prices the instructions in QEMU's log, and adds them up by procedure.

use rustc_hash::FxHashMap;

use crate::object::asm::Placed;
use crate::object::link::Image;
use crate::object::program::Program;

const EXCEPTION_ENTRY: i64 = 12;
const EXCEPTION_RETURN: i64 = 10;
/// A handler that follows another straight away is entered in 6 cycles.
const TAIL_CHAIN_SAVING: i64 = 6;

/// A veneer is a load of the pc.
const VENEER: i64 = 5;

/// The pc that a handler returns to is at least this.
const EXCEPTION_RETURN_ADDRESSES: u32 = 0xffff_ff00;

#[derive(Clone, Copy, Default)]
struct Tally {
    cycles: i64,
    instructions: u64,
}

/// Reads the log of a QEMU that runs one instruction at a time, with `-d exec,nochain,int`.
pub struct Profiler {
    /// Each instruction by its address, with the index of its procedure.
    code: FxHashMap<u32, (usize, Placed)>,
    /// The procedures, then exceptions, then veneers.
    names: Vec<String>,
    tallies: Vec<Tally>,
    /// The pc last announced, which QEMU may yet say that it abandoned.
    announced: Option<u32>,
    /// The pc last executed, unless an exception has come between.
    last: Option<u32>,
}

impl Profiler {
    pub fn new(program: &Program, image: &Image) -> Self {
        let mut code = FxHashMap::default();
        for (index, section) in program.sections[..program.procedures.len()].iter().enumerate() {
            let start = image.address_of_section(index);
            code.extend(section.instructions.iter().map(|placed| (start + placed.offset, (index, *placed))));
        }
        let names = program.procedures.iter().map(|procedure| procedure.name.as_str());
        let names: Vec<String> = names.chain(["(exceptions)", "(veneers)"]).map(str::to_owned).collect();
        Self { code, tallies: vec![Tally::default(); names.len()], names, announced: None, last: None }
    }

    pub fn read(&mut self, line: &str) {
        if line.starts_with("Trace") {
            self.execute_announced();
            self.announced = line.split('/').nth(1).and_then(|pc| u32::from_str_radix(pc, 16).ok());
        } else if line.starts_with("Stopped execution") || line.starts_with("cpu_io_recompile") {
            self.announced = None;
        } else if line.starts_with("...loaded new PC") {
            self.exception(EXCEPTION_ENTRY);
        } else if line.starts_with("...successful exception return") {
            self.exception(EXCEPTION_RETURN);
        } else if line.starts_with("...tailchaining") {
            self.exception(-TAIL_CHAIN_SAVING);
        }
    }

    fn exception(&mut self, cycles: i64) {
        self.execute_announced();
        self.tallies[self.names.len() - 2].cycles += cycles;
        self.last = None;
    }

    fn execute_announced(&mut self) {
        let Some(pc) = self.announced.take().filter(|&pc| pc < EXCEPTION_RETURN_ADDRESSES) else { return };
        let now = self.code.get(&pc);
        let mut before = None;
        if let Some(last) = self.last.replace(pc)
            && let Some((procedure, placed)) = self.code.get(&last)
        {
            if pc == last + u32::from(placed.size) {
                before = Some(placed);
            } else {
                let split = pc % 4 == 2 && now.is_some_and(|(_, now)| now.size == 4);
                self.tallies[*procedure].cycles += i64::from(placed.timing.taken(split));
            }
        }
        let veneer = (self.names.len() - 1, VENEER);
        let (index, cycles) = now.map_or(veneer, |(procedure, now)| (*procedure, now.cycles_after(before).into()));
        self.tallies[index].cycles += cycles;
        self.tallies[index].instructions += 1;
    }

    /// The procedures that ran, the costliest first.
    pub fn report(mut self) -> String {
        self.execute_announced();
        let cycles = self.tallies.iter().map(|tally| tally.cycles).sum();
        let total = Tally { cycles, instructions: self.tallies.iter().map(|tally| tally.instructions).sum() };
        let mut ran: Vec<(&str, Tally)> = self.names.iter().map(String::as_str).zip(self.tallies).collect();
        ran.retain(|(_, tally)| tally.cycles != 0);
        ran.sort_by_key(|&(name, tally)| (-tally.cycles, name));
        let row = |(name, tally): (&str, Tally)| {
            let share = format!("{:.1}%", 100.0 * tally.cycles as f64 / total.cycles.max(1) as f64);
            [name.to_owned(), tally.cycles.to_string(), share, tally.instructions.to_string()]
        };
        let rows: Vec<_> = ran.into_iter().chain([("(total)", total)]).map(row).collect();
        super::table(["procedure", "modelled cycles", "share", "instructions"], &rows)
    }
}
