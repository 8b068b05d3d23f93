//! Families of small procedures, through the real table of passes: facts from branches, counted loops, accesses that
//! may overlap, and guards around what may fault.

use rayon::prelude::*;

use super::judge::Judge;
use super::{arithmetic, branches, calls, dsp, loops, memory};
use crate::front::syntax::Input;
use crate::ir::interpret::{DEVICES, Machine};
use crate::ir::test_operands::{ENDS, comparisons, tuples};
use crate::options::{Level, Options};
use crate::pipeline::testing::{after_with, lowered, options};

const PROCEDURES_IN_A_MODULE: usize = 100;

/// The last pass that rewrites a procedure.
pub const LAST: &str = "return-points";

/// `EVENT` is a barrier that the judge sees.
const PRELUDE: &str = r#"
#define EVENT(word) %volatile W_[0x40000000] = word;
section "data" { first: W_[] { 0x11121314, 0x21222324 }; neighbour: W_[] { 0x31323334, 0x41424344, 0x51, 0x61 }; }
section "data" { second: W_[] { 0x71727374, 0x81828384, 0x91929394, 0xa1a2a3a4 }; }
section "rodata" { fixed: W_[] { 0xb1b2b3b4, second + 4, 0xc1c2c3c4, 0 }; }
noinline foreign "C" require(W_ holds) { if (holds == 0) { EVENT(0) call exit(1); } }
noinline insist(W_ holds) { foreign "C" require(holds); }
"#;

/// Procedures `caseN(W_ a, W_ b, W_ c)`. In a body, `SELF` is its own name.
pub struct Family {
    pub bodies: Vec<String>,
    /// Given the address of `first`.
    pub inputs: fn(u32) -> Vec<Vec<u32>>,
    pub levels: &'static [Level],
    pub last_pass: &'static str,
}

pub fn check_all() {
    let families = [facts(), branches(), counted_loops(), accesses(), guards(), recursion()];
    let more = [
        arithmetic::families(),
        branches::families(),
        calls::families(),
        dsp::families(),
        loops::families(),
        memory::families(),
    ];
    let families: Vec<Family> = families.into_iter().chain(more.into_iter().flatten()).collect();
    families.par_iter().for_each(|family| {
        family.bodies.par_chunks(PROCEDURES_IN_A_MODULE).for_each(|bodies| check(family, bodies));
    });
}

fn check(family: &Family, bodies: &[String]) {
    let mut text = PRELUDE.to_owned();
    for (index, body) in bodies.iter().enumerate() {
        text += &format!("case{index}(W_ a, W_ b, W_ c) {{ {} }}\n", body.replace("SELF", &format!("case{index}")));
    }
    let before = lowered(Input::Text { name: "family.cmm", text: text.as_bytes() });
    let inputs = (family.inputs)(Machine::new(&before).address(before.globals.find("first").unwrap()));
    for &level in family.levels {
        let after = after_with(family.last_pass, &before, &Options { verify: false, ..options(level) });
        let mut judge = Judge::new(&before, &after);
        for name in (0..bodies.len()).map(|index| format!("case{index}")) {
            let [old, new] = [&before, &after].map(|it| it.functions.iter().find(|case| case.name == name).unwrap());
            judge.compare(old, new, &inputs);
        }
    }
}

/// Every comparison of two operands, as the source spells it. The texts are leaked, so that they mix with literals.
pub fn tests(a: &str, b: &str) -> Vec<&'static str> {
    let name = |comparison| format!("{comparison:?}").to_lowercase().trim_end_matches('s').to_owned();
    comparisons().map(|comparison| &*format!("%{}({a}, {b})", name(comparison)).leak()).into()
}

pub fn tests_with_constants(words: &[u32]) -> Vec<&'static str> {
    words.iter().flat_map(|word| tests("a", &word.to_string())).collect()
}

/// Every way to fill a template's `$0`, `$1` and so on from the lists.
pub fn fill(template: &str, lists: &[&[&str]]) -> Vec<String> {
    lists.iter().enumerate().fold(vec![template.to_owned()], |texts, (index, list)| {
        let hole = format!("${index}");
        texts.iter().flat_map(|text| list.iter().map(|filling| text.replace(&hole, filling))).collect()
    })
}

/// Pairs in all five relations, at and beside the ends of both orders.
pub fn ordered_pairs(_: u32) -> Vec<Vec<u32>> {
    let firsts = [&ENDS[..], &[2, 0x7fff_fffe, 0x8000_0001, 0xffff_fffe]].concat();
    firsts.into_iter().flat_map(|a| [a, 1, 0x8000_0000, u32::MAX].map(|b| vec![a, b, 5])).collect()
}

/// Every comparison is asked under every combination of others.
fn facts() -> Family {
    let ask = |other: &str| format!("return ({});", tests("a", other).join(", "));
    let zeros = "return (0, 0, 0, 0, 0, 0, 0, 0, 0, 0);";
    let under = |conditions: &str, other: &str| format!("if ({conditions}) {{ {} }} {zeros}", ask(other));
    let (forwards, backwards, bounds) = (tests("a", "b"), tests("b", "a"), tests_with_constants(&ENDS));
    let few_bounds = tests_with_constants(&[1, 0x8000_0000]);
    let narrowings = ["b = b & 1;", "b = b | 0x80000000;", "a = a >> 1; b = b | 1;"];
    let bodies = [
        fill(&under("$0 && $1 && $2", "b"), &[&forwards, &backwards, &forwards]),
        fill(&under("$0", "$1"), &[&bounds, &ENDS.map(|word| &*word.to_string().leak())]),
        fill(&under("$0 && $1", "$2"), &[&few_bounds, &few_bounds, &["0", "0x7fffffff"]]),
        fill(&format!("$0 {}", under("$1", "$2")), &[&narrowings, &forwards, &["1", "0x80000000"]]),
    ];
    Family { bodies: bodies.concat(), inputs: ordered_pairs, levels: &[Level::O1], last_pass: "unroll" }
}

/// Two tests in the shapes that range merging, jump threading, if-conversion and sinking look for.
fn branches() -> Family {
    let relations = [tests("a", "b"), tests("b", "a")].concat();
    let bounds = tests_with_constants(&[1, 0x8000_0000]);
    let steps = ["+ 3", "& 0xff", "/ b", "* c"];
    let bodies = [
        fill("if ($0 && $1) { EVENT(1) } EVENT(2)", &[&bounds, &tests_with_constants(&[2, 0x7fff_ffff, u32::MAX - 1])]),
        fill("if ($0) { EVENT(1) } if ($1) { EVENT(2) } EVENT(3)", &[&relations[..10], &relations]),
        fill("if (b & 1) { EVENT(1) b = a + $0; } if ($1) { EVENT(2) }", &[&["0", "1"], &relations]),
        fill("if ($0) { EVENT(1) a = 1; } if ($1) { EVENT(2) }", &[&relations[..2], &bounds]),
        fill("if (a < b) { a = ((a $0) ^ 9) $1; } else { a = (a $0) $2; } return (a);", &[&steps, &steps, &steps]),
        fill("W_ t = $0; if (b & 1) { EVENT(t) if (t) { EVENT(2) } }", &[&relations]),
        fill("W_ t = a $0; $1 if (b != 1) { EVENT(t) }", &[&steps, &["", "EVENT(1)"]]),
    ];
    Family { bodies: bodies.concat(), inputs: ordered_pairs, levels: &[Level::O2], last_pass: LAST }
}

/// Loops with every test and several steps, which start and end near where they wrap.
fn counted_loops() -> Family {
    let steps = ["1", "-1", "3", "4", "-4"];
    let ends = ["", "a = 0;", "b = a + 12;", "a = 2; b = 14;", "a = 5; b = -7;", "a = 0x7ffffff4; b = 0x7fffffff;"];
    let goes_on = tests("a", "b");
    let iterations = ["EVENT(a)", "EVENT(c ^ a) c = %rotl(c ^ b, 5);", "%volatile W_[c + 8 * a + (a + 1) * b] = 1;"];
    let bodies = [
        fill("$0 while ($1) { EVENT(c) a += $2; } return (c);", &[&ends, &goes_on, &steps]),
        fill("$0 again: EVENT(a) a += $2; if ($1) { goto again; } return (a);", &[&ends, &goes_on, &steps]),
        fill("again: EVENT(c) W_ t = $0; a += $1; if (t) { goto again; }", &[&goes_on, &steps]),
        fill("$0 while ($1) { EVENT(c) a += $2; } return (a);", &[&ends[3..], &goes_on, &steps]),
        fill("if ($0) { again: EVENT(c) a += $1; if ($2) { goto again; } }", &[&goes_on, &steps[..2], &goes_on]),
        fill("if ($0) { again: EVENT(c) W_ t = $0; a += $1; if (t) { goto again; } }", &[&goes_on, &steps]),
        fill("if (a < b) { again: EVENT(c) a += 1; if (a + $0 < b) { goto again; } }", &[&steps]),
        fill("$0 while (a < b) { $1 a += $2; }", &[&ends, &iterations, &steps]),
    ];
    let inputs = |_| {
        let from = |a: u32| [0, 1, 6, 12, -1, -5, -12].map(|ahead| vec![a, a.wrapping_add_signed(ahead), 5]);
        [0, 0x7fff_fff9, 0x8000_0003, 0xffff_fffa].into_iter().flat_map(from).collect()
    };
    Family { bodies: bodies.concat(), inputs, levels: &[Level::O2, Level::O3], last_pass: LAST }
}

/// Accesses of every two sizes at every overlap, from bases that are the same, may be, or are not.
fn accesses() -> Family {
    let (types, bases) = (["bits8", "bits16", "W_"], ["a", "b", "first", "neighbour - 8", "second"]);
    let (one, other) = ("$0^[$1 + 4]", "$2^[$3 + $4]");
    let straight = format!(
        "{one} = c; {other} = ~c; W_ r = %zx32({one}); W_ s = %zx32({other}); {other} = s; \
         {one} = r + 1; s += %zx32({other}); {one} = 7; return (r, s);"
    );
    let in_a_loop = "W_ s = 0; for (W_ i = 0; i < (c & 3); i += 1) { $0 } return (s);";
    let iterations = [
        "s += W_[$1 + 4]; $2[$3 + 4] = s;",
        "W_[$1 + 4] += i + 1; s += %zx32($2[$3 + 4]);",
        "W_[$1 + 4] += c; $2[$3] = i;",
    ];
    let others = [
        "return (W_[fixed], W_[W_[fixed + 4]], %zx32(bits8[fixed + 1]), %zx32(bits16[fixed + 4]), W_^[fixed + 7]);",
        "return (W_[fixed + 4] + 4, W_[fixed + 4] - second, W_[fixed + 4] == second + 4, first + 8 == neighbour);",
        "W_ p = first; if (c) { p = neighbour; } return (W_[p + 4], p + 4 - first);",
        "return (W_[a + (((c & 1) + 1) << 2)], %zx32(bits8[b + ((c & 3) + 2)]));",
        "W_ p; reserve 2 = p { W_[p] = c; W_[p + 4] = 1; W_[a] = 3; \
         if (c & 1) { W_[p] += W_[p + 4]; } return (W_[p]); }",
        "W_ s = 0; for (W_ i = 0; i < (c & 3); i += 1) { s = s * 3 ^ (c + (b + i)); } return (s);",
        "W_ s = 0; while (c & 7) { s += W_[a + 4]; W_[a] = s; a += 4; c -= 1; } return (s);",
        "while (c & 3) { W_ next = a + 4; if (c & 1) { EVENT(1) } W_[next] = c; W_[a] ^= c; a = next; c -= 1; }",
    ];
    let bodies = [
        fill(&straight, &[&types, &["a"], &types, &["a"], &["0", "1", "2", "3", "4", "5", "6", "7", "8"]]),
        fill(&straight, &[&["W_"], &bases, &types[1..], &bases, &["0", "4", "6"]]),
        fill(in_a_loop, &[&iterations, &bases[..3], &types[1..], &bases]),
        others.map(String::from).into(),
    ];
    let inputs = |first: u32| {
        let pointers = [0, 4, 24].map(|offset| first + offset);
        tuples(&pointers, 2).flat_map(|pair| [0, 0x8765_43ff].map(|c| vec![pair[0], pair[1], c])).collect()
    };
    Family { bodies: bodies.concat(), inputs, levels: &[Level::O2], last_pass: LAST }
}

/// Statements that fault if b is 0. The inputs then make a an address that cannot be read.
const HAZARDS: [&str; 7] = [
    "s += c / b;",
    "s += %rem(c, b);",
    "s += %lobits32(%zx64(c) * 0x100000001 / %sx64(b));",
    "s += %lobits32(%quot(%sx64(c), %sx64(b)));",
    "s += c / (b & c);",
    "s += W_[a];",
    "W_[a] += 3;",
];

fn faulting_inputs(first: u32) -> Vec<Vec<u32>> {
    let pairs = [(DEVICES, 0), (first, 1), (first, u32::MAX)];
    pairs.into_iter().flat_map(|(a, b)| [0, 1, 2].map(|c| vec![a, b, c])).collect()
}

/// Every hazard in a loop, behind every kind of thing that may keep control from reaching it.
fn guards() -> Family {
    let iterations = [
        "$1",
        "if (i == 1) { $1 }",
        "if (b == 0) { break; } $1",
        "if (b == 0) { continue; } $1",
        "while (b == 0) { } $1",
        "for (W_ j = 0; j != (b == 0) + 4; j += 2) { s ^= j; } $1",
        "for (W_ j = 0; j <= (b != 0) * 3 - 1; j += 1) { s ^= j; } $1",
        "for (W_ j = 0; j < c; j += 1) { s ^= j; while (b == 0) { } } $1",
        "for (W_ j = 0; j < c; j += 1) { s ^= j; } $1",
        "if (s & 1) { goto two; } one: s *= 3; if (b) { goto out; } two: s += 1; if (s | 1 > b) { goto one; } out: $1",
        "EVENT(i) $1",
        "foreign \"C\" require(b); $1",
        "call insist(b); $1",
    ];
    let near_zero = [tests("b", "0"), tests("1", "b"), tests("b", "-1"), tests("b", "c")].concat();
    let repeated = |iteration: &str| format!("for (W_ i = 0; i < c; i += 1) {{ {iteration} }}");
    let summing = |statement: String| format!("W_ s = c; {statement} return (s);");
    let bodies = [
        fill(&summing(repeated("$0")), &[&iterations, &HAZARDS]),
        fill(&summing(repeated("if ($0) { $1 }")), &[&near_zero[..10], &HAZARDS]),
        fill(&summing(format!("if ($0) {{ {} }}", repeated("if (i) { $1 }"))), &[&near_zero, &HAZARDS[..3]]),
    ];
    Family { bodies: bodies.concat(), inputs: faulting_inputs, levels: &[Level::O1, Level::O3], last_pass: LAST }
}

/// Recursion that gathers a result by each operation, with and without a hazard after a call that may not return.
fn recursion() -> Family {
    let descent = "if (c == 0) { call insist(b); return (5); } (W_ r) = call SELF(a, b, c - 1); W_ s = c;";
    let operators = ["+", "-", "*", "&", "|", "^"];
    let twice = "static sum_SELF(W_ n) { if (n < 2) { return (n + 3); } \
                 (W_ x) = call sum_SELF(n - 1); (W_ y) = call sum_SELF(n - 2); return (x $0 y);";
    let bodies = [
        fill(&format!("{descent} $1 return (r $0 s);"), &[&operators, &[&HAZARDS[..], &[""]].concat()]),
        // The body closes early, to define a procedure whose calls are all known.
        fill(&format!("jump sum_SELF(c * 2 + 1); }} {twice}"), &[&operators]),
    ];
    Family { bodies: bodies.concat(), inputs: faulting_inputs, levels: &[Level::O2, Level::O3], last_pass: LAST }
}
