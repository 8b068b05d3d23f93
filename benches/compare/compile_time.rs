//! Time and memory at `-O1`, against Clang on the same program in C, and for a program ten times as large.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::row;
use crate::support::succeed;
use crate::tables::Table;
use crate::tools::{CLANG, c_compiler, cmm_compiler};

/// More than there are registers.
const VARIABLES: u32 = 20;

/// How one language spells the few things in which the two differ.
struct Language {
    extension: &'static str,
    entry: &'static str,
    word: &'static str,
    pointer: &'static str,
    cell: fn(u32) -> String,
    call: fn(&str, &str) -> String,
}

const CMM: Language = Language {
    extension: "cmm",
    entry: "foreign \"C\"",
    word: "W_",
    pointer: "W_",
    cell: |index| format!("W_[p + {}]", 4 * index),
    call: |result, call| format!("({result}) = ccall {call};"),
};

const C: Language = Language {
    extension: "c",
    entry: "unsigned",
    word: "unsigned",
    pointer: "unsigned *",
    cell: |index| format!("p[{index}]"),
    call: |result, call| format!("{result} = {call};"),
};

/// Statements that each depend on earlier ones, so that none is dead.
fn statements(language: &Language, count: u32, variables: u32, random: &mut SplitMix64) -> String {
    let statement = |index: u32| {
        let mut below = |limit: u32| random.next_u32() % limit;
        let (own, a, b) = (index % variables, below(variables), below(variables));
        match below(8) {
            0 => format!("{} = v{own};\n", (language.cell)(below(64))),
            1 => format!("v{own} = v{own} + {};\n", (language.cell)(below(64))),
            2 => format!("v{own} = v{own} + (v{a} * v{b});\n"),
            3 | 4 => format!("v{own} = v{own} ^ (v{a} >> {});\n", 1 + below(31)),
            5 => format!("v{own} = v{own} + (v{a} | {});\n", below(256)),
            _ => format!("v{own} = v{own} + (v{a} & v{b});\n"),
        }
    };
    (0..count).map(statement).collect()
}

fn procedure(language: &Language, name: &str, variables: u32, body: &str) -> String {
    let Language { entry, word, pointer, cell, .. } = language;
    let loads: String = (0..variables).map(|index| format!("{word} v{index} = {};\n", cell(index))).collect();
    let all: Vec<String> = (0..variables).map(|index| format!("v{index}")).collect();
    format!("{entry} {name}({pointer} p, {word} n) {{\n{loads}{body}return ({});\n}}\n", all.join(" ^ "))
}

fn one_block(language: &Language, length: u32) -> String {
    procedure(language, "block", VARIABLES, &statements(language, length, VARIABLES, &mut SplitMix64::seed_from_u64(1)))
}

/// Each has a loop with a branch, and calls an earlier one.
fn many_procedures(language: &Language, count: u32) -> String {
    let mut random = SplitMix64::seed_from_u64(1);
    let one = |index: u32| {
        let [first, then, otherwise] = [8, 4, 4].map(|length| statements(language, length, 6, &mut random));
        let call = if index == 0 { String::new() } else { (language.call)("v0", &format!("step{}(p, v0)", index / 2)) };
        let body = format!(
            "while (n != 0) {{\n{first}if (v1 < v2) {{\n{then}}} else {{\n{otherwise}}}\nn = n - 1;\n}}\n{call}\n"
        );
        procedure(language, &format!("step{index}"), 6, &body)
    };
    (0..count).map(one).collect()
}

/// The shortest of a few runs in seconds, and the peak of resident memory in megabytes.
fn cost(compiler: &Command, source: &Path) -> (f64, f64) {
    let peak = source.with_extension("peak");
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o"]).arg(&peak).arg(compiler.get_program()).args(compiler.get_args());
    // Clang uses one core.
    timed.arg("-c").arg(source).arg("-o").arg(source.with_extension("o")).env("RAYON_NUM_THREADS", "1");
    let (began, mut shortest) = (Instant::now(), Duration::MAX);
    while began.elapsed() < Duration::from_secs(2) {
        let start = Instant::now();
        succeed(&mut timed);
        shortest = shortest.min(start.elapsed());
    }
    (shortest.as_secs_f64(), fs::read_to_string(peak).unwrap().trim().parse::<f64>().unwrap() / 1024.0)
}

pub fn table() -> Table {
    type Generator = fn(&Language, u32) -> String;
    let folder = tempfile::tempdir().unwrap();
    let mut table = vec![row!["program", "cmmc, s", "Clang, s", "cmmc, MB", "Clang, MB"]];
    let shapes: [(&str, u32, Generator); 2] =
        [("procedures", 200, many_procedures), ("statements in one block", 2000, one_block)];
    for (unit, small, generate) in shapes {
        let [before, after] = [small, 10 * small].map(|size| {
            let compilers = [(CMM, cmm_compiler("-O1")), (C, c_compiler(&CLANG, "-O1"))];
            let [own, clang] = compilers.map(|(language, compiler)| {
                let source = folder.path().join("program").with_extension(language.extension);
                fs::write(&source, generate(&language, size)).unwrap();
                cost(&compiler, &source)
            });
            let seconds = [own.0, clang.0].map(|seconds| format!("{seconds:.2}"));
            table.push(row![format!("{size} {unit}"), seconds[0], seconds[1], own.1.round(), clang.1.round()]);
            [own.0, clang.0, own.1, clang.1]
        });
        let growth = (0..4).map(|column| format!("×{:.1}", after[column] / before[column]));
        table.push(row!["growth"].into_iter().chain(growth).collect());
    }
    table
}
