//! Holds the runtime to the longest time for which it may mask interrupts.
//!
//! No run is sure to take the slowest path, so this reads the machine code. From each `cpsid` it follows every branch both
//! ways, and into calls, until interrupts are unmasked, and prices the path by the benchmarks' model of the Cortex-M4. That
//! gives an upper bound. A loop or an unknown jump under a mask fails too.

// The benchmarks use the rest of it.
#![allow(dead_code)]

#[path = "../benches/compare/cycles.rs"]
mod cycles;
mod support;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use cycles::{EXCEPTION_RETURN, Instruction, Timing, disassemble};
use support::{cmmc, project, succeed};

/// What `docs/runtime.md` promises, in cycles.
const LONGEST_MASK: u64 = 60;
/// A path of more cycles is taken for a loop.
const ENDLESS: u64 = 300;

/// Between them they have each feature that changes what runs under a mask.
const PROGRAMS: [&str; 10] = [
    "tests/programs/c_calls/every_way_to_block.cmm",
    "benches/threads/round_trip.cmm benches/threads/with_handler.cmm -DN=1",
    "benches/threads/latency.cmm -DLOAD=2 -DCROWD=1 -DWAKES=1 -DMASKS",
    "benches/threads/latency.cmm -DLOAD=1 -DCROWD=1 -DWAKES=1",
    "benches/threads/latency.cmm -DLOAD=2 -DCROWD=1 -DWAKES=1 -mfloat-abi=hard",
    "tests/programs/priorities/messages.cmm",
    "tests/programs/time/tickless_with_priorities.cmm",
    "tests/programs/time/sweep_of_own_clock.cmm",
    "tests/programs/c_calls/interrupt_sweep.cmm",
    "samples/hello.cmm --console rtt",
];

struct Code {
    at: HashMap<u32, Instruction>,
    /// Where the handler of pre-emption returns to.
    preemption: Option<u32>,
}

/// A path under a mask, just after an instruction.
#[derive(Clone)]
struct Walk {
    cycles: u64,
    /// How many masks are in force.
    depth: u32,
    return_addresses: Vec<u32>,
    addresses: Vec<u32>,
}

impl Code {
    fn of(image: &Path) -> Self {
        let instructions = disassemble(image, None);
        let preemption =
            instructions.iter().find(|it| it.procedure.contains("enter_from_exception")).map(|it| it.address);
        Self { at: instructions.into_iter().map(|it| (it.address, it)).collect(), preemption }
    }

    /// The longest way to go on from `last`.
    fn longest(&self, last: &Instruction, mut walk: Walk) -> Walk {
        let Instruction { mnemonic, operands, .. } = last;
        match mnemonic.as_str() {
            "cpsid" => walk.depth += 1,
            "cpsie" => walk.depth = 0,
            "msr" if operands.starts_with("PRIMASK") => walk.depth -= 1,
            _ => {}
        }
        walk.addresses.push(last.address);
        if walk.depth == 0 || walk.cycles >= ENDLESS || last.procedure.contains("panic") {
            return walk;
        }
        let next = last.address + last.size;
        let is_direct = ["b", "bl", "cbz", "cbnz"].contains(&mnemonic.as_str()) || is_conditional_branch(mnemonic);
        let is_indirect = ["bx", "blx", "tbb", "tbh"].contains(&mnemonic.as_str())
            || operands.starts_with("pc") && !last.stores()
            || last.loads() && operands.contains("pc}");
        let may_go_on =
            !is_direct && !is_indirect || last.is_in_it_block || is_direct && !["b", "bl"].contains(&&**mnemonic);
        let straight = may_go_on.then(|| self.step(last, next, walk.clone()));
        let target = if is_direct {
            walk.return_addresses.extend((mnemonic == "bl").then_some(next));
            u32::from_str_radix(operands.split_whitespace().last().unwrap(), 16).ok()
        } else if !is_indirect {
            return straight.unwrap();
        } else if mnemonic == "blx" || mnemonic.starts_with("tb") {
            None
        } else if self.at[&walk.addresses[0]].address + 2 == last.address {
            walk.cycles += u64::from(EXCEPTION_RETURN);
            self.preemption
        } else {
            walk.return_addresses.pop()
        };
        let taken = match target {
            Some(target) => self.step(last, target, walk),
            None => Walk { cycles: ENDLESS, ..walk },
        };
        straight.into_iter().chain([taken]).max_by_key(|walk| walk.cycles).unwrap()
    }

    fn step(&self, last: &Instruction, address: u32, mut walk: Walk) -> Walk {
        let instruction = &self.at[&address];
        let (before, timing) = (Timing::of(last), Timing::of(instruction));
        let is_next = address == last.address + last.size;
        walk.cycles += if is_next { timing.following(before) } else { before.taken(timing, address) + timing.cycles };
        self.longest(instruction, walk)
    }

    /// The longest path from each mask that has one over the limit, in procedures whose names have this in them.
    fn long_masks(&self, name: &str) -> Vec<String> {
        let start = Walk { cycles: 0, depth: 0, return_addresses: vec![], addresses: vec![] };
        let masks = self.at.values().filter(|it| it.mnemonic == "cpsid" && it.procedure.contains(name));
        // Start-up's mask ends before any interrupt is enabled.
        let masks = masks.filter(|it| it.procedure != "__cmm1_start");
        let walks = Vec::from_iter(masks.map(|mask| (mask, self.longest(mask, start.clone()))));
        assert!(!walks.is_empty(), "nothing masks interrupts");
        let describe = |(mask, walk): &(&Instruction, Walk)| {
            format!("{} cycles in {}, by {:x?}", walk.cycles, mask.procedure, walk.addresses)
        };
        walks.iter().filter(|(_, walk)| walk.cycles > LONGEST_MASK).map(describe).collect()
    }
}

fn is_conditional_branch(mnemonic: &str) -> bool {
    let conditions = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
    mnemonic.strip_prefix('b').is_some_and(|rest| conditions.contains(&rest))
}

fn long_masks_of_image(arguments: &str, name: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("a.elf");
    succeed(cmmc().current_dir(project("")).args(arguments.split(' ')).args(["-w", "-o"]).arg(&image));
    Code::of(&image).long_masks(name).iter().map(|mask| format!("{arguments}: {mask}")).collect()
}

fn images_mask_briefly(levels: &[&str], programs: &[&str]) {
    let builds = levels.iter().flat_map(|level| programs.iter().map(move |program| format!("{level} {program}")));
    let long = Vec::from_iter(builds.flat_map(|arguments| long_masks_of_image(&arguments, "cmm")));
    assert!(long.is_empty(), "{}", long.join("\n"));
}

#[test]
fn images_mask_briefly_at_most_levels() {
    images_mask_briefly(&["-O0", "-O1", "-O2", "-Os"], &PROGRAMS);
}

#[test]
fn images_mask_briefly_after_a_search() {
    images_mask_briefly(&["-O3 --effort 1"], &PROGRAMS[..3]);
}

#[test]
fn the_archive_masks_briefly() {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("a.elf");
    succeed(cmmc().args(["runtime", "-mcpu=cortex-m4", "-o"]).arg(folder.path()));
    let mut link = Command::new("arm-none-eabi-ld");
    link.args(["--entry=0", "--allow-multiple-definition", "--whole-archive", "libcmmrt.a", "-o"]).arg(&image);
    succeed(link.current_dir(folder.path()));
    let long = Code::of(&image).long_masks("");
    assert!(long.is_empty(), "{}", long.join("\n"));
}

#[test]
fn a_slow_arm_and_a_loop_are_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("a.cmm");
    let count = |work: &str| {
        let text =
            format!("static volatile W_ x; main() {{ (W_ old) = prim %irq_save(); {work} prim %irq_restore(old); }}");
        std::fs::write(&source, text).unwrap();
        long_masks_of_image(source.to_str().unwrap(), "main").len()
    };
    let arm = |stores| format!("if (x == 77) {{ inline for (W_ i = 0; i < {stores}; i += 1) {{ x = 0; }} }}");
    assert_eq!([count(&arm(40)), count(&arm(60)), count("while (x != 0) {}")], [0, 1, 1]);
}
