//! Random programs against an evaluator, and damaged sources against the whole compiler. See `docs/testing.md`.

#[path = "../support/dsp.rs"]
mod dsp;
mod evaluate;
mod frames;
mod generate;
mod mutate;
mod operations;
mod print;
mod program;
mod rng;
mod run;
mod scripts;
mod secrets;
mod shrink;
#[path = "../support/mod.rs"]
mod support;
mod typed;

use program::Program;
use rayon::prelude::*;
use rng::{Rng, setting};
use run::{Case, Failure, Family, Target};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const M3: &str = "mps2-an385";
const M4: &str = "mps2-an386";

/// Keeps a failing source, and gives its path.
fn keep(name: String, text: impl AsRef<[u8]>) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension("cmm");
    std::fs::write(&path, text).unwrap();
    path
}

/// Every level on both cores. The M4's float ABI changes from one level and image to the next, and the M3
/// sometimes traps unaligned accesses.
fn targets<P: Family>(image: u64) -> Vec<Target> {
    let levels = std::env::var("CMMC_LEVELS").unwrap_or("0123s".into());
    let flags = ["", " -mfloat-abi=hard", " -mfloat-abi=softfp -mcpu=cortex-m4+nodsp", " -mfloat-abi=hard"];
    let on_both = |(index, level)| {
        let turn = image as usize + index;
        let own = P::FLAGS[turn % 2];
        [(M3, ["", " -mno-unaligned-access", ""][turn % 3]), (M4, flags[turn % flags.len()])].map(|(board, flags)| {
            Target { level, board, flags: format!("-w --effort 1 -fentry-stack=32768{flags}{own}") }
        })
    };
    levels.chars().enumerate().flat_map(on_both).collect()
}

/// Shrinks a failure if it is the first of its kind or among the first few, and says where it is.
fn report<P: Family>(
    cases: &[Case<P>],
    index: usize,
    failure: Failure,
    target: &Target,
    earlier: &Mutex<Vec<Failure>>,
) {
    let case = &cases[index];
    let alone = target.first_failure(std::slice::from_ref(case)).map(|(_, failure)| failure);
    let allowance =
        if matches!(failure, Failure::Wrong(_)) { setting("CMMC_SHRINK", 3) } else { setting("CMMC_SHRINK", 3).min(1) };
    let (Failure::Refused(said) | Failure::Wrong(said)) = &failure;
    let summary = format!(
        "seed {} at -O{} on {} with {}: {}",
        case.program.seed(),
        target.level,
        target.board,
        target.flags,
        said
    );
    let mut earlier = earlier.lock().unwrap();
    let is_new = (earlier.iter().filter(|other| other.is_like(&failure)).count() as u64) < allowance;
    earlier.push(failure);
    drop(earlier);
    let kept = match alone {
        Some(failure) if is_new => vec![shrink::shrink(case.clone(), &failure, target)],
        Some(_) => vec![case.clone()],
        None => cases.to_vec(),
    };
    let path = keep(format!("{}_{}_O{}", P::NAME, case.program.seed(), target.level), target.test_file(&kept));
    eprintln!("{summary}\n  {} in {}", if is_new { "shrunk" } else { "kept" }, path.display());
}

fn check_family<P: Family>(usual_count: u64) {
    let (first, count) = (setting("CMMC_SEED", 0), setting("CMMC_PROGRAMS", usual_count));
    let failures = Mutex::new(vec![]);
    (0..count.div_ceil(P::PROGRAMS_IN_AN_IMAGE)).par_bridge().for_each(|image| {
        let seeds = first + image * P::PROGRAMS_IN_AN_IMAGE..first + count.min((image + 1) * P::PROGRAMS_IN_AN_IMAGE);
        let mut cases: Vec<_> = seeds.map(P::generate).map(|(program, output)| Case { program, output }).collect();
        // A failing program is reported once and taken out, so that the others still run everywhere.
        for target in targets::<P>(first / P::PROGRAMS_IN_AN_IMAGE + image) {
            while failures.lock().unwrap().len() < setting("CMMC_FAILURES", 10) as usize
                && !cases.is_empty()
                && let Some((index, failure)) = target.first_failure(&cases)
            {
                report(&cases, index, failure, &target, &failures);
                cases.remove(index);
            }
        }
    });
    assert_eq!(failures.into_inner().unwrap().len(), 0, "programs failed");
}

impl Family for Program {
    const NAME: &str = "random";
    const PROGRAMS_IN_AN_IMAGE: u64 = 100;
    const FLAGS: [&str; 2] = ["", ""];

    fn generate(seed: u64) -> (Self, String) {
        generate::program(seed)
    }

    fn seed(&self) -> u64 {
        self.seed
    }

    fn source(cases: &[Case<Self>]) -> String {
        print::source(cases)
    }

    fn output(&self) -> Option<String> {
        evaluate::output(self)
    }

    fn edited(&self, editor: &mut shrink::Editor) -> Option<Self> {
        shrink::edited(self, editor)
    }
}

#[test]
fn random_programs_agree_with_the_evaluator() {
    check_family::<Program>(100);
}

/// A wrong expectation stands in for a miscompilation.
#[test]
fn a_wrong_line_is_noticed() {
    let mut cases: Vec<_> = (0..3).map(generate::program).map(|(program, output)| Case { program, output }).collect();
    let right = std::mem::replace(&mut cases[1].output, "00000000 00000000".into());
    let found = targets::<Program>(0)[0].first_failure(&cases);
    assert!(matches!(&found, Some((1, Failure::Wrong(printed))) if *printed == right), "{found:?}");
}

#[test]
fn mutated_programs_are_compiled_or_refused() {
    let paths = mutate::sources_under("tests/programs");
    let written: Vec<_> =
        paths.iter().map(|path| std::fs::read(path).unwrap()).filter(|text| text.len() < 6000).collect();
    let (first, count) = (setting("CMMC_SEED", 0), setting("CMMC_MUTANTS", 100));
    let outcomes = (first..first + count).into_par_iter().map(|seed| {
        let mut rng = Rng::new(seed);
        let text = match seed % 4 {
            0 => mutate::mutant(&[typed::source(seed).into_bytes()], true, &mut rng),
            _ => mutate::mutant(&written, true, &mut rng),
        };
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mutant.cmm"), &text).unwrap();
        let flags = [*rng.pick(&["-O0", "-O1", "-O2", "-Os"]), *rng.pick(&["-c", "-c", "-S", "-g"]), "-w"];
        let finished = support::finish(run::compiler().current_dir(&folder).arg("mutant.cmm").args(flags), "");
        if !matches!(finished.status, Some(0 | 1)) {
            eprintln!("{} with {flags:?}: {}", keep(format!("mutant_{seed}"), text).display(), finished.stderr);
        }
        finished.status
    });
    let statuses: BTreeSet<_> = outcomes.collect();
    assert_eq!(statuses, BTreeSet::from([Some(0), Some(1)]), "some mutants compile, and the rest are refused");
}
