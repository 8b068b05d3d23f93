//! Plain spellings of the DSP instructions, each with its near misses.

use super::programs::{Family, LAST, fill};
use crate::ir::test_operands::tuples;
use crate::options::Level;

pub fn families() -> Vec<Family> {
    let bodies = [products(), dual_products(), long_sums(), lanes(), clamps(), masked_operands()].concat();
    vec![Family { bodies, inputs: words, levels: &[Level::O2], last_pass: LAST }]
}

fn words(_: u32) -> Vec<Vec<u32>> {
    let pairs = tuples(&[1, 0x7fff_8000, 0x8000_8000, 0x7fff_ffff, 0x1234_f679, u32::MAX], 2);
    pairs.map(|pair| vec![pair[0], pair[1], pair[0].rotate_left(9) ^ 0x8765_4321]).collect()
}

const HALVES_OF_A: [&str; 2] = ["%sx32(%lobits16(a))", "%shra(a, 16)"];
const HALVES_OF_B: [&str; 2] = ["%sx32(%lobits16(b))", "%shra(b, 16)"];

fn products() -> Vec<String> {
    let firsts = [&HALVES_OF_A[..], &["(a >> 16)", "%shra(a, 15)", "%shra(a, 17)"]].concat();
    let seconds = [&HALVES_OF_B[..], &["b", "3329", "-32768", "32768"]].concat();
    [
        fill("$2 h = $0; return (c - h * $1, h * 77);", &[&firsts, &seconds, &["W_", "secret W_"]]),
        fill("return ((%shra($1 * $0, $2) + 8) * 3329);", &[&firsts, &seconds[..3], &["16", "15"]]),
        fill("return (%smulwb(c, $0), %smlabt($0, b, c));", &[&firsts]),
    ]
    .concat()
}

fn dual_products() -> Vec<String> {
    let (signs, constants) = (["+", "-"], ["77", "-32768"]);
    let others = ["%shra(b, 16)", "%sx32(%lobits16(b))", "%shra(c, 16)"];
    [
        fill("return (c $4 $0 * $1 $5 $2 * $3);", &[&HALVES_OF_A, &HALVES_OF_B, &others, &HALVES_OF_A, &signs, &signs]),
        fill("return (c $2 $0 * $1, $0 * $1 $2 $1 * $0);", &[&HALVES_OF_A, &HALVES_OF_A, &signs]),
        fill("return (c $2 $0 * $1);", &[&HALVES_OF_A, &HALVES_OF_A, &signs]),
        fill("return ($0 * -9 $3 $1 * $2);", &[&HALVES_OF_A, &HALVES_OF_A, &constants, &signs]),
        fill("return (%smulbb(a, b) * 3 + %smultt(a, b) * $0, %smulbt(b, 0x70005) - %smultb(b, 9));", &[&["3", "5"]]),
    ]
    .concat()
}

fn long_sums() -> Vec<String> {
    let long = |sum: &str| {
        format!("bits64 w = %zx64(c) << 32 | %zx64(b), r = {sum}; return (%lobits32(r), %lobits32(r >> 32));")
    };
    let product = "%sx64(a) * %sx64(b)";
    [
        fill(
            &long("w + $4($0 * $1) + %sx64($2) * %sx64($3)"),
            &[&HALVES_OF_A, &HALVES_OF_B, &HALVES_OF_B, &HALVES_OF_A, &["%sx64", "%zx64"]],
        ),
        fill(&long("w + %sx64($0(a, b))"), &[&["%smultb", "%smuad", "%smulwb", "%mul"]]),
        fill(
            &format!("return (%lobits32({product} + ($0 | $1) >> 32));"),
            &[&["0", "%zx64(c) << 32"], &["0", "0x80000000", "0x40000000"]],
        ),
    ]
    .concat()
}

fn lanes() -> Vec<String> {
    let signs = ["+", "-"];
    let lows = [
        "(a & 0xffff)",
        "(a >> 16)",
        "(a >> 5 & 0xffff)",
        "(a >> 20 & 0xffff)",
        "(%shra(a, 20) & 0xffff)",
        "(a & 0x1ffff)",
    ];
    let highs = ["(b << 16)", "(b & 0xffff0000)", "(b << 3 & 0xffff0000)", "(b & 0xffff8000)", "(b << 17)"];
    let tops = [
        "((a >> 16) $2 (b >> 16)) << 16",
        "((b >> 16) $2 %shra(a, 16)) << 16",
        "((a >> 16) $2 b) << 16",
        "(a & 0xffff0000) $2 (b & 0xffff0000)",
        "(a $2 (b & 0xffff0000)) & 0xffff0000",
        "((a & 0xffff0000) $2 b) & 0xffff0000",
        "(a $2 b) & 0xffff0000",
    ];
    let corrections = ["(a ^ b)", "(a ^ ~b)", "~(b ^ a)", "(a | b)", "(a ^ c)"];
    let apart = |tops: u32| {
        let sums = [format!("(a & {0}) + (b & {0})", !tops), format!("(a | {tops}) - (b & {})", !tops)];
        sums.map(|sum| fill(&format!("return (({sum}) ^ ($0 & {tops}));"), &[&corrections])).concat()
    };
    [
        fill("return ($0 $2 $1);", &[&lows, &highs, &["|", "+"]]),
        fill("return ((a $3 $1) & 0xffff | ($0));", &[&tops, &["b", "(b >> 16)"], &signs, &signs]),
        [0x8000_8000, 0x8080_8080, 0x8000_0080].map(apart).concat(),
    ]
    .concat()
}

fn clamps() -> Vec<String> {
    let sums = ["int64(int32(a)) + int64(int32(b))", "int64(int32(a)) - int64(int32(b))", "int64(int32(a)) + int64(b)"];
    let above = ["s > 0x7fffffff", "s >= 0x80000000", "s >= 0x7fffffff"];
    let below = ["s < -0x80000000", "s <= -0x80000001", "s > -0x80000000"];
    let body = "int64 s = $0; if ($1) { s = $3; } else if ($2) { s = -0x80000000; } return (%lobits32(s));";
    let in_turn = [
        "int64 s = $0; s = %select($1, $3, s); s = %select($2, -0x80000000, s); return (%lobits32(s));",
        "int64 s = $0; s = %select($2, -0x80000000, s); s = %select($1, $3, s); return (%lobits32(s));",
    ];
    let ends = ["0x7fffffff", "0x7ffffffe", "-0x80000001"];
    [body].iter().chain(&in_turn).flat_map(|body| fill(body, &[&sums, &above, &below, &ends])).collect()
}

/// Each mask may go only if the instruction reads none of the bits that it clears.
fn masked_operands() -> Vec<String> {
    let calls = [
        "%smulbb(x, y)",
        "%smlabt(x, y, x)",
        "%smultb(x, y)",
        "%smultt(x, y)",
        "%smulwb(x, y)",
        "%smlawt(x, y, y)",
        "%pkhbt(x, y, 0)",
        "%pkhbt(x, y, 16)",
        "%pkhtb(x, y, 16)",
        "%pkhtb(x, y, 20)",
        "%sxtb16(x)",
        "%uxtab16(x, y)",
        "%sx32(%lobits16(%ssat(x, 17))) + %sx32(%lobits16(%usat(y, 16)))",
    ];
    fill("W_ x = a & $1, y = b & $1; return ($0);", &[&calls, &["0xffff", "0xffff0000", "0x7fff7fff", "0xff00ff"]])
}
