//! Random scripts of calls of the runtime, against a model of it. See `docs/testing.md`.

mod generate;
mod model;
mod print;
mod script;

use std::path::Path;
use std::process::Command;

use rayon::prelude::*;

use self::generate::Features;
use self::script::Script;
use crate::rng::{Rng, setting};
use crate::run::compiler;
use crate::support::{finish, project, qemu_for, succeed};
use crate::{M4, keep};

const SCRIPTS_IN_AN_IMAGE: u64 = 10;
const IMAGE_SECONDS: &str = "10";

/// So slow a tick that none comes while a thread is ready.
const CLOCK: &str = "--clock 4000000000";

/// One configuration of the runtime.
struct Image {
    features: Features,
    level: char,
    /// Whether it links with `libcmmrt.a`, which has every feature.
    is_hosted: bool,
    /// A C entry, which makes the runtime mask interrupts.
    has_entry: bool,
    moves_stacks: bool,
}

impl Image {
    fn choose(number: u64) -> Self {
        let mut rng = Rng::new(!number);
        let is_hosted = number % 10 == 9;
        Self {
            features: Features::choose(&mut rng, !is_hosted),
            level: *rng.pick(&['0', '1', '2', '2', 's']),
            is_hosted,
            has_entry: rng.below(3) == 0,
            moves_stacks: rng.below(5) == 0,
        }
    }

    fn flags(&self) -> String {
        format!("-w {CLOCK}{}", if self.moves_stacks { " -DCMM_STRESS_STACKS" } else { "" })
    }

    /// A program test of these scripts.
    fn test_file(&self, scripts: &[&Script]) -> String {
        let mut text = format!("// board: {M4}\n// flags: {}\n// levels: {}\n", self.flags(), self.level);
        text.extend(scripts.iter().map(|script| format!("// out: {}\n", script.output)));
        if scripts.iter().any(|script| script.panics) {
            text += "// exit: 70\n";
        }
        text += &print::source(scripts, self.features);
        if self.has_entry {
            text += "foreign \"C\" entry() {}\n";
        }
        if !self.is_hosted {
            // The runtime supports C entries only if live code has one.
            let call = if self.has_entry { "ccall entry(); " } else { "" };
            text += &format!("main() {{ {call}jump run_scripts(); }}\n");
        }
        text
    }

    fn build(&self, scripts: &[Script], folder: &Path) {
        std::fs::write(folder.join("scripts.cmm"), self.test_file(&scripts.iter().collect::<Vec<_>>())).unwrap();
        let cmmc = |line: String| succeed(compiler().current_dir(folder).args(line.split(' ')));
        if !self.is_hosted {
            cmmc(format!("scripts.cmm -O{} --board {M4} {}", self.level, self.flags()));
            return;
        }
        cmmc(format!("runtime -O{} -mcpu=cortex-m4", self.level));
        cmmc(format!("-c -w scripts.cmm -O{} -mcpu=cortex-m4", self.level));
        let board = project("samples/board");
        let mut gcc = Command::new("arm-none-eabi-gcc");
        gcc.current_dir(folder).args(["-mcpu=cortex-m4", "-nostartfiles", "-I.", "-I"]).arg(&board);
        gcc.args(["-DPendSV_Handler=cmm_vector", "-DTIMER0_IRQHandler=IRQ8_Handler"]);
        gcc.arg("-T").arg(board.join("mps2.ld")).arg(board.join("startup.c"));
        succeed(gcc.arg(project("tests/random/scripts/hosted.c")).args([
            "scripts.o",
            "libcmmrt.a",
            "-o",
            "scripts.elf",
        ]));
    }

    /// The line that each script prints. The image is started again after a panic or a wrong line.
    fn run(&self, scripts: &[Script]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        self.build(scripts, folder.path());
        let mut lines: Vec<String> = Vec::new();
        while lines.len() < scripts.len() {
            let first = format!("loader,addr={:#x},data={},data-len=4", print::FIRST_SCRIPT, lines.len());
            let mut qemu = qemu_for(M4, IMAGE_SECONDS);
            let printed = finish(qemu.current_dir(&folder).args(["-kernel", "scripts.elf", "-device", &first]), "");
            let mut printed = printed.stdout.lines();
            for script in &scripts[lines.len()..] {
                let line = printed.next().unwrap_or("nothing");
                lines.push(line.to_owned());
                if script.panics || line != script.output {
                    break;
                }
            }
        }
        lines
    }

    /// Says which scripts print a wrong line, and gives their seeds.
    fn failures(&self, scripts: &[Script]) -> Vec<u64> {
        let wrong = scripts.iter().zip(self.run(scripts)).filter(|(script, line)| *line != script.output);
        let report = |(script, line): (&Script, String)| {
            let path = keep(format!("script_{}", script.seed), self.test_file(&[script]));
            let place = if self.is_hosted { "libcmmrt.a" } else { "an image" };
            eprintln!("{} in {place}\n  wanted {}\n     got {line}", path.display(), script.output);
            script.seed
        };
        wrong.map(report).collect()
    }
}

#[test]
fn random_scripts_agree_with_the_model() {
    let first = setting("CMMC_SEED", 0);
    let end = first + setting("CMMC_PROGRAMS", 100);
    let images = (first / SCRIPTS_IN_AN_IMAGE..end.div_ceil(SCRIPTS_IN_AN_IMAGE)).into_par_iter();
    let failures = images.flat_map(|number| {
        let image = Image::choose(number);
        let seeds = first.max(number * SCRIPTS_IN_AN_IMAGE)..end.min((number + 1) * SCRIPTS_IN_AN_IMAGE);
        image.failures(&seeds.map(|seed| generate::script(seed, image.features)).collect::<Vec<_>>())
    });
    assert_eq!(failures.collect::<Vec<_>>(), [], "the scripts with these seeds failed");
}

/// A script that frees too little stands in for a runtime that does.
#[test]
fn a_leak_is_noticed() {
    let image = Image::choose(0);
    let procedures = vec![vec![(0, script::Action::SemNew(0, script::Storage::Heap)), (1, script::Action::Return(0))]];
    let lines = image.run(&[Script { seed: 0, procedures, output: String::new(), panics: false }]);
    assert_eq!(lines, ["p0=0 0= leaked 16"]);
}
