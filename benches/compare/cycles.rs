//! Modelled Cortex-M4 cycles of any image, whichever compiler made it.
//!
//! QEMU logs the address of each instruction that it executes, objdump says what is there, and each is priced by the
//! timings in Arm's Cortex-M4 manual at zero wait states. cmmc's own cost model has no part in this.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use crate::support::{finish, qemu, single_step, succeed};

pub struct Run {
    pub output: String,
    pub cycles: u64,
}

/// A line of a disassembly.
pub struct Instruction {
    pub address: u32,
    pub size: u32,
    /// The last symbol before it.
    pub procedure: String,
    /// Without its width, or the condition that an IT block gives it.
    pub mnemonic: String,
    pub is_in_it_block: bool,
    pub operands: String,
}

/// The instructions of an image, or of one function in it.
pub fn disassemble(image: &Path, function: Option<&str>) -> Vec<Instruction> {
    // objdump's own choice of one function cuts it short, if its address is below its size.
    let listing = succeed(Command::new("arm-none-eabi-objdump").arg("-dz").arg(image));
    let (mut conditional, mut procedure) = (0, String::new());
    let instruction = |line: &str| {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once('<')) {
            procedure = name.to_owned();
        }
        let mut fields = line.split('\t');
        let address = u32::from_str_radix(fields.next()?.trim().strip_suffix(':')?, 16).ok()?;
        let size = fields.next()?.bytes().filter(u8::is_ascii_hexdigit).count() as u32 / 2;
        let mut mnemonic = fields.next()?.split('.').next().filter(|name| !name.is_empty())?;
        let is_in_it_block = conditional > 0;
        if is_in_it_block {
            conditional -= 1;
            mnemonic = &mnemonic[..mnemonic.len() - 2];
        } else if mnemonic.starts_with("it") {
            conditional = mnemonic.len() - 1;
            mnemonic = "it";
        }
        let operands = fields.next().unwrap_or("").split('<').next()?.to_owned();
        let (procedure, mnemonic) = (procedure.clone(), mnemonic.to_owned());
        Some(Instruction { address, size, procedure, mnemonic, is_in_it_block, operands })
    };
    let is_wanted = |it: &Instruction| function.is_none_or(|name| it.procedure.trim_end_matches(".linked") == name);
    listing.lines().filter_map(instruction).filter(is_wanted).collect()
}

impl Instruction {
    pub fn loads(&self) -> bool {
        self.mnemonic.starts_with("ld") || self.mnemonic == "pop"
    }

    pub fn stores(&self) -> bool {
        self.mnemonic.starts_with("st") || self.mnemonic == "push"
    }

    /// How many words a load or store moves.
    pub fn words(&self) -> u64 {
        match self.operands.split_once('{') {
            Some((_, list)) => registers(list).count() as u64,
            None => 1 + u64::from(matches!(&*self.mnemonic, "ldrd" | "strd")),
        }
    }
}

/// The number of each core register that a text names.
fn registers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| {
        let named = ["sl", "fp", "ip", "sp", "lr", "pc"].iter().position(|&name| name == word);
        named.map(|index| 10 + index as u32).or_else(|| word.strip_prefix('r')?.parse().ok())
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Arithmetic,
    IfThen,
    Load,
    IndexedStore,
    Other,
}

#[derive(Clone, Copy)]
pub struct Timing {
    size: u32,
    class: Class,
    pub cycles: u64,
    /// What refilling the pipeline adds, if it branches.
    refill: u64,
    /// Sets of registers.
    written: u16,
    addressing: u16,
}

const PC: u16 = 1 << 15;

impl Timing {
    pub fn of(instruction: &Instruction) -> Self {
        let Instruction { size, mnemonic, operands, .. } = instruction;
        let first = registers(operands).next().map_or(0, |register| 1 << register);
        let bracketed = operands.split(['[', ']']).nth(1).unwrap_or("");
        let addressing = registers(bracketed).fold(0, |set, register| set | 1 << register);
        let is_transfer = instruction.loads() || instruction.stores();
        let is_branch = mnemonic.starts_with('b') && !mnemonic.starts_with("bic") && !mnemonic.starts_with("bf");
        let (class, cycles, refill, written) = match &**mnemonic {
            "it" => (Class::IfThen, 1, 0, 0),
            "ldrd" | "strd" => (Class::Other, 3, 0, 0),
            _ if is_transfer && operands.contains('{') => (Class::Other, 1 + instruction.words(), 3, 0),
            _ if instruction.loads() || mnemonic.starts_with("strex") => (Class::Load, 2, 3, first),
            _ if instruction.stores() && registers(bracketed).count() > 1 => (Class::IndexedStore, 2, 0, 0),
            _ if instruction.stores() => (Class::Other, 1, 0, 0),
            // Division takes from 2 to 12.
            "sdiv" | "udiv" => (Class::Arithmetic, 7, 0, first),
            "mrs" | "msr" => (Class::Arithmetic, 2, 0, first),
            "isb" => (Class::Other, 4, 0, 0),
            "tbb" | "tbh" => (Class::Other, 6, 0, 0),
            "bx" | "blx" => (Class::Other, 1, 2, 0),
            _ if first == PC => (Class::Other, 1, 2, 0),
            _ if is_branch || mnemonic.starts_with("cb") => (Class::Other, 1, 1, 0),
            "cmp" | "cmn" | "tst" | "teq" => (Class::Arithmetic, 1, 0, 0),
            _ => (Class::Arithmetic, 1, 0, first),
        };
        Self { size: *size, class, cycles, refill, written, addressing }
    }

    /// Its cost straight after another instruction.
    pub fn following(self, before: Timing) -> u64 {
        let waits_for_address = before.written & self.addressing != 0;
        match (before.class, self.class) {
            (_, Class::IfThen) if before.size == 2 => 0,
            (Class::Load, Class::Load | Class::IndexedStore) if !waits_for_address && self.written != PC => 1,
            (Class::Arithmetic, _) if waits_for_address => self.cycles + 1,
            _ => self.cycles,
        }
    }

    /// What a branch adds by going to `target`, which takes two fetches if it straddles words.
    pub fn taken(self, target: Timing, address: u32) -> u64 {
        self.refill + u64::from((1..3).contains(&self.refill) && target.size == 4 && address % 4 == 2)
    }
}

/// Runs an image, and counts all of it, or the calls of one C function.
pub fn run(image: &Path, function: Option<&str>) -> Run {
    let log = image.with_extension("log");
    let mut command = qemu("mps2-an386");
    let finished = finish(
        command.args(single_step()).args(["-d", "exec,nochain,int", "-D"]).arg(&log).arg("-kernel").arg(image),
        "",
    );
    assert_eq!(finished.status, Some(0), "{finished:?}");
    let timings: HashMap<u32, Timing> = disassemble(image, None).iter().map(|i| (i.address, Timing::of(i))).collect();
    let entry = function.map(|name| disassemble(image, Some(name))[0].address);

    let (mut cycles, mut counting, mut return_address) = (0, entry.is_none(), None);
    let mut previous: Option<(Timing, u32)> = None;
    for step in steps(&log) {
        let address = match step {
            Step::Instruction(address) => address,
            Step::Exception(cost) => {
                cycles += if counting { u64::from(cost) } else { 0 };
                previous = None;
                continue;
            }
        };
        let timing = timings[&address];
        let mut cost = timing.cycles;
        match previous {
            Some((before, next)) if next == address => cost = timing.following(before),
            Some((before, _)) if counting => cycles += before.taken(timing, address),
            _ => {}
        }
        if counting && return_address == Some(address) {
            counting = false;
        } else if !counting && entry == Some(address) {
            (counting, return_address) = (true, previous.map(|(_, next)| next));
        }
        cycles += if counting { cost } else { 0 };
        previous = Some((timing, address + timing.size));
    }
    assert!(cycles > 0, "{function:?} was never called");
    Run { output: finished.stdout, cycles }
}

enum Step {
    Instruction(u32),
    /// Into a handler or out of one, at this cost.
    Exception(u32),
}

const EXCEPTION_ENTRY: u32 = 12;
pub const EXCEPTION_RETURN: u32 = 10;
/// In place of a return and an entry.
const TAIL_CHAIN: u32 = 6;

/// A handler returns by a branch to this address or above.
const EXCEPTION_RETURN_ADDRESSES: u32 = 0xffff_ff00;

fn steps(log: &Path) -> Vec<Step> {
    let (mut steps, mut entry) = (Vec::new(), EXCEPTION_ENTRY);
    for line in BufReader::new(File::open(log).unwrap()).lines().map(Result::unwrap) {
        if line.starts_with("Trace") {
            steps.push(Step::Instruction(u32::from_str_radix(line.split('/').nth(1).unwrap(), 16).unwrap()));
        } else if line.starts_with("Stopped execution") || line.starts_with("cpu_io_recompile") {
            // QEMU announced the last one, but will start it again.
            steps.pop();
        } else if line.starts_with("...tailchaining") {
            entry = TAIL_CHAIN;
        } else if line.starts_with("...loaded new PC") {
            steps.push(Step::Exception(std::mem::replace(&mut entry, EXCEPTION_ENTRY)));
        } else if line.starts_with("...successful exception return") {
            steps.push(Step::Exception(EXCEPTION_RETURN));
        }
    }
    steps.retain(|step| !matches!(step, Step::Instruction(EXCEPTION_RETURN_ADDRESSES..)));
    steps
}
