//! Random programs with secrets, against a model that runs each with several keys and compares what time would show.

mod generate;
mod model;
mod program;

use rayon::prelude::*;

use self::program::{Program, source};
use crate::rng::setting;
use crate::run::compiler;
use crate::support::{Finished, boot, finish};
use crate::{M3, M4, keep};

const KEYS: [u32; 4] = [0x9e37_79b9, 0x1234_5678, 0xffff_fffe, 3];
const PROGRAMS_IN_AN_IMAGE: usize = 20;

fn seeds(default: u64) -> Vec<u64> {
    let first = setting("CMMC_SEED", 0);
    (first..first + setting("CMMC_PROGRAMS", default)).collect()
}

fn leaks(program: &Program) -> bool {
    let traces = KEYS.map(|key| model::run(program, key).trace);
    traces.iter().any(|trace| *trace != traces[0])
}

/// Compiles in a new folder, which holds `secrets.elf` if the flags ask for an image.
fn compile(programs: &[&Program], flags: &[&str]) -> (tempfile::TempDir, Finished) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("secrets.cmm"), source(programs, KEYS[0])).unwrap();
    let finished = finish(compiler().current_dir(&folder).arg("secrets.cmm").args(flags), "");
    (folder, finished)
}

fn kept(programs: &[&Program]) -> String {
    keep(format!("secrets_{}", programs[0].seed), source(programs, KEYS[0])).display().to_string()
}

/// Builds the programs at every level for both cores, and checks what they print.
fn run_everywhere(programs: &[&Program], warnings: &str) {
    let wanted: String = programs.iter().map(|each| format!("{:08x}\n", model::run(each, KEYS[0]).hash)).collect();
    for level in std::env::var("CMMC_LEVELS").unwrap_or("0123s".into()).chars() {
        for board in [M3, M4] {
            let flags = [warnings, &format!("-O{level}"), "--effort", "1", "--board", board];
            let (folder, compiled) = compile(programs, &flags);
            assert_eq!(compiled.status, Some(0), "{} with {flags:?}: {}", kept(programs), compiled.stderr);
            let ran = boot(&folder.path().join("secrets.elf"), board);
            assert_eq!(ran, (0, wanted.clone()), "{} with {flags:?}", kept(programs));
        }
    }
}

#[test]
fn programs_that_keep_their_secrets_are_quiet_and_right() {
    seeds(20).par_chunks(PROGRAMS_IN_AN_IMAGE).for_each(|seeds| {
        let programs: Vec<Program> = seeds.iter().map(|&seed| generate::program(seed, false)).collect();
        assert!(!programs.iter().any(leaks), "the generator has broken its own discipline");
        run_everywhere(&Vec::from_iter(&programs), "-Werror");
    });
}

#[test]
fn no_leak_is_compiled_in_silence() {
    let programs = seeds(100).into_iter().map(|seed| generate::program(seed, true));
    let leaking: Vec<Program> = programs.filter(leaks).collect();
    let verdicts: Vec<Finished> = leaking.par_iter().map(|each| compile(&[each], &["--emit", "lower"]).1).collect();
    let (mut silent, mut warned) = (Vec::new(), Vec::new());
    for (program, Finished { status, stderr, .. }) in leaking.iter().zip(&verdicts) {
        match status {
            Some(0) if stderr.contains("warning: a secret reaches") => warned.push(program),
            Some(1) if stderr.contains("error: a secret reaches") => {}
            _ => silent.push(kept(&[program])),
        }
    }
    eprintln!("{} programs leak: {} get a warning, and {} no word of it", leaking.len(), warned.len(), silent.len());
    assert!(silent.is_empty(), "nothing is said of the leaks in {silent:?}");
    assert!(!warned.is_empty(), "no program leaks by way of memory");
    warned.par_chunks(PROGRAMS_IN_AN_IMAGE).for_each(|programs| run_everywhere(programs, "-w"));
}
