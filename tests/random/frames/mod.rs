//! Random programs that keep gcptrs in frames of their own making, with a collection at every allocation.
//!
//! Each slot holds an object, null, or a *decoy*: a plain word that looks like a pointer. A lost root shows as a wrong
//! number in the program's hash, and so does a decoy that the collector has moved.

mod generate;
mod model;
mod print;

use crate::rng::setting;
use crate::run::compiler;
use crate::support::{finish, qemu_for};
use crate::{M3, M4, keep};
use rayon::prelude::*;

const PROGRAMS_IN_AN_IMAGE: u64 = 25;

/// A word of the frame: 1 is the one below the return address.
type Slot = usize;

#[derive(Clone, Copy)]
enum Word {
    Object,
    Null,
    Decoy,
    /// An object or null.
    CopyOf(Slot),
}

#[derive(Clone, Copy)]
enum Callee {
    /// One of `print::COLLECTORS`.
    Collector(usize),
    /// A later procedure of the program. It is given the pointer in this slot.
    Procedure(usize, Slot),
    /// Collects, and then may come back at the label in this slot.
    Thrower(Slot),
}

#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    Call,
    /// With a gcptr variable that lives across it.
    CallKeeping,
    XCall,
    IndirectXCall,
    /// A stored return point and a jump.
    Pair,
    /// The same with a branch between them, which keeps them apart.
    Apart,
    /// The return point is chosen by `%select`, or through a variable.
    Selected,
    Merged,
}

/// Statements that ask for a choice take the next bit of the program's sequence.
enum Statement {
    /// The number picks the way in which the store is written.
    Store(Slot, Word, usize),
    ReadPointer(Slot),
    ReadDecoy(Slot),
    Transfer(Callee, Transfer),
    Push(usize, Vec<Statement>),
    If(Vec<Statement>, Vec<Statement>),
    /// Twice, with the count in a new slot.
    Loop(Vec<Statement>),
    /// A handler's label is pushed for the body.
    Try(Vec<Statement>, Vec<Statement>),
    /// A pair's label stays in the frame for the body, which a throw starts again.
    Retry(Vec<Statement>),
    /// Two arms lay the frame out and store a label each. They share the jump, and then go their own ways.
    Fork([(Vec<Statement>, Vec<Statement>); 2]),
    /// One of `print::STACK_USERS`, with a number of words.
    UseStack(usize, u32),
}

pub struct Program {
    seed: u64,
    choices: u32,
    /// Each begins with its argument in slot 1.
    procedures: Vec<Vec<Statement>>,
}

/// The first program that prints a wrong hash when they share an image, with what it printed.
fn first_failure(programs: &[Program], level: char, flags: &str) -> Option<(usize, String)> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("frames.cmm"), print::source(programs, flags)).unwrap();
    let board = if (level as u32).is_multiple_of(2) { M3 } else { M4 };
    let mut command = compiler();
    command.current_dir(&folder).args(["frames.cmm", "--board", board, &format!("-O{level}")]);
    let compiled = finish(command.args(flags.split(' ')), "");
    if compiled.status != Some(0) || !compiled.stderr.is_empty() {
        let alone = |index: usize| first_failure(&programs[index..=index], level, flags).map(|(_, said)| (index, said));
        let culprit = if programs.len() > 1 { (0..programs.len()).find_map(alone) } else { None };
        return culprit.or(Some((0, compiled.stderr)));
    }
    let ran = finish(qemu_for(board, "20").arg("-kernel").arg(folder.path().join("frames.elf")), "");
    let mut lines = ran.stdout.lines();
    programs.iter().enumerate().find_map(|(index, program)| {
        let line = lines.next().unwrap_or("nothing");
        (line != model::output(program)).then(|| (index, line.to_owned()))
    })
}

#[test]
fn random_frames_keep_their_roots() {
    let (first, count) = (setting("CMMC_SEED", 0), setting("CMMC_PROGRAMS", 50));
    let levels = std::env::var("CMMC_LEVELS").unwrap_or("0123s".into());
    let failures = (0..count.div_ceil(PROGRAMS_IN_AN_IMAGE)).into_par_iter().map(|image| {
        let seeds = first + image * PROGRAMS_IN_AN_IMAGE..first + count.min((image + 1) * PROGRAMS_IN_AN_IMAGE);
        let mut programs: Vec<Program> = seeds.map(generate::program).collect();
        let before = programs.len();
        for (turn, level) in levels.chars().enumerate() {
            let moves = if (image as usize + turn).is_multiple_of(2) { " -DCMM_STRESS_STACKS" } else { "" };
            let flags = format!("--effort 1 -DCMM_STRESS_GC{moves}");
            while !programs.is_empty()
                && let Some((index, said)) = first_failure(&programs, level, &flags)
            {
                let program = programs.remove(index);
                let text = print::source(std::slice::from_ref(&program), &flags);
                let path = keep(format!("frames_{}_O{level}", program.seed), text);
                eprintln!("seed {} at -O{level}: {said}\n  kept in {}", program.seed, path.display());
            }
        }
        before - programs.len()
    });
    assert_eq!(failures.sum::<usize>(), 0, "programs failed");
}
