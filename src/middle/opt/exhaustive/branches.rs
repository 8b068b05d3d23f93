//! Families of small procedures for the passes on ranges, switches and the shape of control flow.

use super::programs::{Family, LAST, fill, ordered_pairs, tests, tests_with_constants};
use crate::options::Level::{O1, O2, O3, Os};

pub fn families() -> Vec<Family> {
    vec![ranges(), counters(), conditions(), switches(), state_machines(), common_code()]
}

/// Every word near the constants that the cases use, and each again 256 further on, where a shift's count wraps.
fn small_words(_: u32) -> Vec<Vec<u32>> {
    let near = (-3..50).chain([126, 127, 128, 129, 199, 200, 201, 232, 233, 254, 255, -128, -129, i32::MAX, i32::MIN]);
    near.flat_map(|word| [word, word.wrapping_add(256)]).map(|word| vec![word as u32, word as u32 >> 1, 5]).collect()
}

/// What a range may simplify, under tests that just allow it and tests that just do not.
fn ranges() -> Family {
    let guards = [
        "a < 128",
        "a <= 128",
        "a <= 255",
        "a <= 256",
        "%ge(a, 0)",
        "%ge(a, -1)",
        "a + 128 < 256",
        "a + 129 < 256",
        "a == 7",
        "a < b",
        "%lt(a, b) && b < 9",
        "(a < 9) & (b < 3)",
        "!((a > 9) | (b > 3))",
        "(a < 9) | (b < 3)",
    ];
    let uses = [
        "a & 255",
        "a & 0x17f",
        "%sx32(%lobits8(a))",
        "%shra(a, 2)",
        "%quot(a, 3)",
        "%quot(9, a | 1)",
        "%gt(a, 0)",
        "%lt(a, 1)",
        "a * 4 + 1 < 513",
        "%select(a < 200, b, c)",
        "%select(a < 9, a, 9) & 15",
        "a >> 7",
        "%lobits32((%zx64(a) + %zx64(b)) >> 32)",
        "%lobits32((%zx64(a) - 1) >> 32)",
    ];
    let bodies = [
        fill("if ($0) { EVENT(1) return ($1); } return ($1);", &[&guards, &uses]),
        fill(
            "switch a - 1 { case 0, 2: { EVENT($0) } case 1: { EVENT($0) } case 4: { } case 6: { EVENT(c) } }",
            &[&uses],
        ),
    ];
    Family { bodies: bodies.concat(), inputs: small_words, levels: &[O2], last_pass: LAST }
}

/// The range of a counter, where it stops at its bound and where it steps past that or wraps.
fn counters() -> Family {
    let starts = ["0", "250", "0x7ffffffa", "-6"];
    let goes_on = ["a != $0 + 4", "a != $0 + 9", "a < $0 + 5", "%le(a, $0 + 5)", "%lt(a, b)"];
    let steps = ["a + 1", "a + 3", "(a + 1) & 255", "a - 1"];
    let body = "EVENT(%shra(a, 1) + (a & 255) + (a < $0 + 5))";
    let loops =
        [format!("while ($1) {{ {body} a = $2; }}"), format!("again: {body} a = $2; if ($1) {{ goto again; }}")];
    let all = loops.iter().flat_map(|code| fill(&format!("a = $0; {code} return (a);"), &[&["$0"], &goes_on, &steps]));
    let bodies = all.flat_map(|text| fill(&text, &[&starts])).collect();
    let inputs = |_| [3, 0x7fff_ffff].map(|b| vec![0, b, 0]).into();
    Family { bodies, inputs, levels: &[O2], last_pass: "ranges" }
}

/// Tests that pass through values, and pairs of tests that one can stand for.
fn conditions() -> Family {
    let (forwards, backwards, bounds) = (tests("a", "b"), tests("b", "a"), tests_with_constants(&[1, 0x8000_0000]));
    let masks = ["a & 1", "a & 8", "(a & 2) == 0", "a & 0x80000000", "b & 4"];
    let addresses = ["first", "first + 4", "SELF", "first - first"];
    let bodies = [
        fill("return (($0) & ($1), ($0) | ($1));", &[&bounds, &tests_with_constants(&[2, 0x7fff_ffff])]),
        fill("if ((($0) $1 (b != 1)) $2) { EVENT(1) } EVENT(2)", &[&forwards, &["&", "|", "^"], &["", "== 0"]]),
        fill("if ($0 $1 $2) { EVENT(1) } EVENT(2)", &[&forwards, &["&&", "||"], &backwards]),
        fill("if ($0 $1 $2) { EVENT(1) } EVENT(2)", &[&masks, &["&&", "||"], &masks]),
        fill("a = %select(a < b, 1, $0); return ($1);", &[&["-1", "2"], &bounds]),
        fill("return (%select($0, a, b), %select($0, b, a), %select($0, a, c));", &[&forwards]),
        fill("return (%select($0, -1, 0), (a & 0x80000000) == 0);", &[&tests("a", "0")]),
        fill("if (b & 1) { EVENT(1) c = $0; } else { c = a == 2; } if (c) { EVENT(2) } EVENT(3)", &[&forwards]),
        fill("return (%rem(a, $0) == 0, (a & 0x80000006) >> $0 != 0);", &[&["1", "2", "3", "4", "16"]]),
        fill("return (%sx32(%lobits8(a)) == $0, %sx32(bits8[first + (a & 3)]) == $0);", &[&["1", "0x14", "255", "-1"]]),
        fill("return (%sx32(%lobits16(a >> 16)) == $0);", &[&["0x7fff", "0x8000", "0xffff", "-1"]]),
        fill("return ($0 == 0, $0 != 0);", &[&addresses]),
        fill("W_ p; reserve 1 = p { W_[p] = a; if (p $0 0) { EVENT(1) } }", &[&["==", "!="]]),
    ];
    Family { bodies: bodies.concat(), inputs: ordered_pairs, levels: &[O2], last_pass: LAST }
}

/// Sets of cases for each kind of plan, on operands with several ranges.
fn switches() -> Family {
    let operands = ["a", "a & 255", "a & 31", "a - 3", "%sx32(%lobits8(a))", "(a & 255) + 40"];
    let sets =
        ["1, 3, 5, 9, 31", "9, 10, 13, 32, 40", "9, 10, 13, 32, 41", "0, 2, 4, 200, 255", "226, 233, 240, 250, 255"];
    let tables = [
        "1; } case 2: { c = 9; } case 3: { c = 4; } case 4: { c = 7; } case 6: { c = 2",
        "3; } case 2: { c = 6; } case 3: { c = 9; } case 4: { c = 12; } case 5: { c = 15",
        "300; } case 2: { c = 9; } case 3: { c = 4; } case 4: { c = 7; } case 5: { c = 2",
        "-1; } case 2: { c = 9; } case 3: { c = 4; } case 4: { c = b; } case 5: { c = 2",
        "first; } case 2: { c = second + 4; } case 3: { c = 4; } case 4: { c = 7; } case 5: { c = fixed",
    ];
    let chain: String =
        [7, 2, 3, 12, 5, 1, 9, 11].map(|word| format!("if (a == {word}) {{ EVENT({word}) }} else ")).concat();
    let lasts = ["%lt(a, 0)", "a > 30", "%ge(a, -2) && %le(a, 4)"];
    let bodies = [
        fill("switch $0 { case $1: { EVENT(1) } default: { EVENT(2) } }", &[&operands, &sets]),
        fill(
            "a = $0; switch a { case $1: { EVENT(1) } default: { if ($2) { EVENT(a) } } }",
            &[&operands, &sets, &lasts],
        ),
        fill("switch $0 { case 1: { c = $1; } default: { c = 0; } } EVENT(c) return (b);", &[&operands, &tables]),
        fill("switch [1 .. 6] (a & 3) + 1 { case 1: { c = $0; } } EVENT(c) return (b);", &[&tables]),
        fill(&format!("a = $0; {chain} if ($1) {{ EVENT(0) }}"), &[&operands, &lasts]),
    ];
    Family { bodies: bodies.concat(), inputs: small_words, levels: &[O1, O3, Os], last_pass: LAST }
}

fn state_machines() -> Family {
    let nexts = ["0", "3", "s", "b & 3", "9"];
    let arms = "case 0: { if (a & 1) { s = 1; } } case 1: { EVENT(c) s = 2; if (a & 2) { s = $1; } } \
                case 2: { c += a; s = $2; } case 3: { if (a & 1) { s = 1; } else { s = 0; } }";
    let machine = format!("W_ s = $0; while (a) {{ switch s {{ {arms} }} a = a >> 1; c += s; }} return (s, c);");
    Family {
        bodies: fill(&machine, &[&["0", "b & 3"], &nexts, &nexts]),
        inputs: small_words,
        levels: &[O2],
        last_pass: LAST,
    }
}

/// Arms that begin or end alike, but for an operand, an order or something in between.
fn common_code() -> Family {
    let statements = [
        "c += W_[a];",
        "c += W_[b];",
        "W_[a] = c;",
        "W_[b] = 3;",
        "W_[b] = 4; c = W_[a] * c;",
        "c = W_[a] * c; W_[b] = 4;",
        "call insist(c); c += 1;",
        "call insist(b); c += 1;",
        "EVENT(c) c = c / W_[a];",
        "if (W_[a] == c) { W_[b] = 1; } else { EVENT(a) }",
        "if (W_[b] == c) { W_[a] = 2; } else { EVENT(b) }",
    ];
    let bodies = [
        fill("if (c & 1) { $0 EVENT(1) } else { $1 } return (c, W_[a], W_[b]);", &[&statements, &statements]),
        fill(
            "if (c & 1) { EVENT(1) c += 2; $0 } else { $1 } EVENT(c) return (W_[a], W_[b]);",
            &[&statements, &statements],
        ),
    ];
    let inputs = |first: u32| [0, 4].into_iter().flat_map(|b| [2, 3].map(|c| vec![first, first + b, c])).collect();
    Family { bodies: bodies.concat(), inputs, levels: &[Os], last_pass: LAST }
}
