//! Steps through seeded programs, and holds the variables that GDB shows at each level to those that it shows at `-O0`.

use std::collections::BTreeMap;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::debugging::gdb;
use crate::workspace::Workspace;

const WORDS: [&str; 6] = ["p", "q", "a", "b", "c", "d"];

struct Generator {
    random: Xoshiro256PlusPlus,
    text: String,
    /// The counters of the loops that are open.
    counters: Vec<&'static str>,
    /// The procedures before this one may be called.
    procedure: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u64() as usize % limit
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    fn operand(&mut self) -> &'static str {
        self.pick(&[&WORDS[..], &self.counters, &self.counters].concat())
    }

    fn expression(&mut self) -> String {
        let (x, y, small) = (self.operand(), self.operand(), 1 + self.below(9));
        match self.below(9) {
            0 => x.to_owned(),
            1 => small.to_string(),
            2 => format!("{x} + {small}"),
            3 => format!("({x} * {small}) & 255"),
            4 => format!("W_[cells + 4 * ({x} & 7)]"),
            5 => format!("({x} << {small}) + {y}"),
            _ => format!("{x} {} {y}", self.pick(&["+", "-", "^", "*"])),
        }
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            let (target, value, other) = (self.pick(&WORDS[1..]), self.expression(), self.operand());
            match self.below(if depth < 2 { 14 } else { 9 }) {
                0 => self.line(format!("W_[cells + 4 * ({other} & 7)] = {value};")),
                1 => self.line(format!("small = small + %lobits8({value});")),
                2 => self.line(format!("wide = wide + %zx64({value});")),
                3 if self.procedure > 0 && self.counters.is_empty() => {
                    let callee = self.below(self.procedure);
                    self.line(format!("({target}) = call f{callee}({value}, {other});"));
                }
                4 if !self.counters.is_empty() => self.line(format!("if (({other} & 7) == 3) {{\nbreak;\n}}")),
                9..=10 => {
                    self.line(format!("if (({other} & 3) < 2) {{"));
                    let count = 1 + self.below(2);
                    self.statements(count, depth + 1);
                    self.line("} else {".to_owned());
                    let count = self.below(3);
                    self.statements(count, depth + 1);
                    self.line("}".to_owned());
                }
                11.. => {
                    let (counter, bound) = (["i", "j"][self.counters.len()], self.pick(&["2", "3", "(p & 1) + 1"]));
                    self.line(format!("for ({counter} = 0; {counter} < {bound}; {counter} += 1) {{"));
                    self.counters.push(counter);
                    self.statements(3, depth + 1);
                    self.counters.pop();
                    self.line("}".to_owned());
                }
                _ => self.line(format!("{target} = {value};")),
            }
        }
    }
}

/// The arguments come from a volatile load, so that not everything is folded.
fn program(seed: u64) -> String {
    let text = "section \"data\" { cells: W_[] { 11, 202, 3003, 44, 505, 6006, 77, 808 }; }\n".to_owned();
    let mut generator =
        Generator { random: Xoshiro256PlusPlus::seed_from_u64(seed), text, counters: Vec::new(), procedure: 0 };
    for procedure in 0..3 {
        generator.procedure = procedure;
        let word = generator.pick(&["noinline", "noinline", ""]);
        generator.line(format!(
            "{word} f{procedure}(W_ p, W_ q) {{\nW_ i = 0;\nW_ j = 0;\nW_ a = p + 1;\nW_ b = q ^ 5;\nW_ c = 7;"
        ));
        generator.line("W_ d = p * q;\nbits8 small = %lobits8(q);\nbits64 wide = %zx64(p) << 20;".to_owned());
        generator.statements(5, 0);
        generator.line("return (a + b + c + d + %zx32(small) + %lobits32(wide >> 16));\n}".to_owned());
    }
    generator.text
        + "noinline stop(W_ x) {\n%volatile W_[cells] = x;\n}\nmain() {\nW_ x = %volatile W_[cells + 4];\n\
           (x) = call f2(x, x + 1);\n(x) = call f1(x, x + 3);\ncall stop(x);\n}\n"
}

type Values = BTreeMap<String, String>;

/// For each procedure, the variables that are shown at each stop, with its line.
fn stops(folder: &Workspace, level: &str) -> BTreeMap<String, Vec<(u32, Values)>> {
    folder.succeed(&format!("cmmc -w -g -O{level} a.cmm && cmmc -w -O{level} a.cmm -o plain.bin"));
    folder.succeed(&format!("cmmc -w -g -O{level} a.cmm -o a.bin && cmp a.bin plain.bin"));
    let mut stops = BTreeMap::<_, Vec<_>>::new();
    for stop in gdb(folder, "a.elf", "source log_variables.py").lines().filter_map(|line| line.strip_prefix("@ ")) {
        let words: Vec<&str> = stop.split(' ').collect();
        let values = words[2..].iter().filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into()));
        stops.entry(words[0].to_owned()).or_default().push((words[1].parse().unwrap(), values.collect()));
    }
    stops
}

/// Whether all that is shown holds together at some moment on its line, or as that ends. On a line that is an inlined
/// callee's or is computed in vain, any moment will do, but only for variables that never change.
fn is_true(truth: &[(u32, Values)], line: u32, shown: &Values) -> bool {
    let agrees = |(_, real): &(u32, Values)| shown.iter().all(|(name, it)| real.get(name).is_none_or(|own| own == it));
    let changes = |pair: &[(u32, Values)]| {
        let differs = |name| pair[0].1.get(name).zip(pair[1].1.get(name)).is_some_and(|(old, new)| old != new);
        pair[1].0 != truth[0].0 && shown.keys().any(differs)
    };
    // A line may have no instruction at `-O0`: one that only copies, or that of the procedure's name.
    let lies_within = |pair: &[(u32, Values)]| {
        let is_either = |(name, it)| pair.iter().any(|(_, real)| real.get(name) == Some(it));
        pair[0].0 < line && line < pair[1].0 && shown.iter().all(is_either)
    };
    if truth.iter().all(|&(at, _)| at != line) && truth.windows(2).any(lies_within) {
        return true;
    }
    truth.windows(2).filter(|pair| pair[0].0 == line.max(truth[0].0)).flatten().any(agrees)
        || truth.iter().any(agrees) && !truth.windows(2).any(changes)
}

/// A value that a copy replaces before the next instruction is never seen at `-O0`, so a few seeds raise a false alarm.
#[test]
fn every_value_shown_is_true() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text: String| text.parse::<u64>().unwrap());
    let first = setting("CMMC_SEED", 1);
    for seed in first..first + setting("CMMC_PROGRAMS", 1) {
        let (folder, source) = (Workspace::with(&["log_variables.py"]), program(seed));
        let truth = stops(folder.write("a.cmm", &source), "0");
        for (level, fewest) in [("g", 6), ("1", 1), ("2", 1), ("3", 1), ("s", 1)] {
            let (mut count, mut shown) = (0, 0);
            for (procedure, stops) in stops(&folder, level).into_iter().filter(|(name, _)| name.starts_with('f')) {
                for (line, values) in stops {
                    let place = format!("seed {seed} at -O{level}, {procedure} at line {line}");
                    assert!(is_true(&truth[&procedure], line, &values), "{place} shows {values:?} in:\n{source}");
                    (count, shown) = (count + 1, shown + values.len());
                }
            }
            assert!(shown >= fewest * count, "seed {seed} at -O{level}: only {shown} values at {count} stops");
        }
    }
}
