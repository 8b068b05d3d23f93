//! Families of small procedures for the passes on whole expressions, each with its near misses.

use super::programs::{Family, LAST, fill};
use crate::ir::test_operands::tuples;
use crate::options::Level;

pub fn families() -> Vec<Family> {
    let of = |bodies, inputs, levels| Family { bodies, inputs, levels, last_pass: LAST };
    vec![
        of(sums(), words, &[Level::O2][..]),
        of(long_arithmetic(), words, &[Level::O2]),
        of(bit_patterns(), words, &[Level::O2]),
        of(bytes_in_memory(), pointers, &[Level::O2]),
        of(offsets(), pointers, &[Level::O2, Level::Os]),
    ]
}

fn words(_: u32) -> Vec<Vec<u32>> {
    tuples(&[0, 0x21, 0x8000, 0x8000_0000, 0x1234_5679, u32::MAX], 3).collect()
}

/// Two addresses at every small distance, and a word.
fn pointers(first: u32) -> Vec<Vec<u32>> {
    (0..8).map(|distance| vec![first + 4, first + distance, 0x8192_a3b4]).collect()
}

fn sums() -> Vec<String> {
    let terms = ["a", "(b + 5)", "(a * b)", "((a + 1) << 2)", "(c >> 3)", "((b - 7) * -12)", "(a << 31)"];
    let signs = ["+", "-"];
    let in_loop = "W_ x = 1; for (W_ i = 0; i < (c & 127); i += 1) { x = $0; EVENT(x) } return (x);";
    let steps = [
        "(x + a) + b",
        "(x - a) - (b << 2)",
        "(a - x) - b + 9",
        "x * a + i * b + 77",
        "9 - x * x - (i << 3)",
        "x * a + x * x + 77",
        "300 - x * x - (x >> 3)",
    ];
    [fill("return ($0 $3 ($1 $4 $2));", &[&terms, &terms, &terms[..5], &signs, &signs]), fill(in_loop, &[&steps])]
        .concat()
}

fn long_arithmetic() -> Vec<String> {
    let both_words = "return (%lobits32(r), %lobits32(r >> 32));";
    let with = |body: &str| format!("bits64 w = %zx64(c) << 32 | %zx64(a), r; {body}");
    let factors = ["%zx64(a)", "%sx64(b)", "%zx64(b >> 1)", "w", "-3::bits64", "0x500000003::bits64"];
    let halves = ["%sx32(%lobits16(a))", "%shra(a, 15)", "(a >> 17)", "(a >> 16)", "23170", "-32768", "32768"];
    let operands = ["w", "p", "(w + 1)", "%zx64(b)"];
    let hidden_sign = "W_ s = %shra(b, 31) ^ c; bits64 h = %zx64(s ^ c) << 32 | %zx64(b);";
    [
        fill(
            &with(&format!("r = $0 * $1; r = $2; {both_words}")),
            &[&factors, &factors, &["r + w", "(w >> 3) + (r ^ 0)", "w - r"]],
        ),
        fill(
            &with(&format!("{hidden_sign} r = h * $0 + $1; {both_words}")),
            &[&[&factors[..], &["h"]].concat(), &["0", "w"]],
        ),
        fill(
            &with("bits64 p = $0 * %zx64(b); r = $1 + p; return (%lobits32(r), c + ($2));"),
            &[&factors[..4], &operands, &["r < p", "r < w", "w > r", "r <= p"]],
        ),
        fill(
            "W_ s = a + b; return (s, c $0 ($1));",
            &[&["+", "-"], &["s < a", "b > s", "s <= a", "s < c", "%lt(s, a)"]],
        ),
        fill(
            "W_ h = $0; return (c $3 (((h * %shra(b, 16)) << $1) + $2));",
            &[
                &halves,
                &["0", "1"],
                &[
                    "%shra(h * (b & 0xffff), 15)",
                    "%shra(h * (b & 0xffff), 16)",
                    "(h * (b & 0xffff) >> 15)",
                    "%shra(h * (c & 0xffff), 15)",
                ],
                &["+", "-"],
            ],
        ),
        fill("return (%lobits32(%sx64(b) * %sx64($0) >> $1));", &[&halves, &["15", "16"]]),
        fill(
            &with(&format!("r = $0; {both_words}")),
            &[&["w << 1", "w << 2", "%rotl(w, 1)", "w + w", "w << (b & 31)", "w >> (b | 32)"]],
        ),
        fill(
            &with(&format!("r = $0(w, $1::bits64); {both_words}")),
            &[&["%divu", "%quot"], &["7", "14", "1000", "100000000", "-6", "16"]],
        ),
    ]
    .concat()
}

fn bit_patterns() -> Vec<String> {
    let lefts =
        ["b", "b & 31", "-b & 31", "32 - (b & 31)", "32 - b", "(64 - b) & 31", "(16 - b) & 31", "b & 63", "-c & 31"];
    let bitwise = ["&", "|", "^"];
    let places = [
        "(a << 24)",
        "(a >> 24)",
        "(a << 8 & 0xff0000)",
        "(a >> 8 & 0xff00)",
        "(a << 8 & 0xff00ff00)",
        "(a >> 8 & 0xff00ff)",
        "(a >> 8 & 0xff)",
        "(a << 8 & 0xff00)",
        "%shra(a, 24)",
    ];
    let narrow_loop = "$0 i = a; for (W_ n = 0; n < (b & 3); n += 1) { EVENT(%sx32(i)) i = $1; } return ($2);";
    [
        fill("return ((a << ($0)) | (a >> ($1)));", &[&lefts, &lefts]),
        fill("return ((a $0 b) $1 ($3 $2 a), a $0 (a $1 c));", &[&bitwise, &bitwise, &bitwise, &["c"]]),
        fill("return (($0 $2 $1) $2 ($3 | (a >> 8 & 0xff00)), $0 $2 $1);", &[&places, &places, &["|"], &places[2..4]]),
        fill("return ((a << 24) $0 (a << 8 & 0xff0000) $0 (a >> 8 & 0xff00) $0 $1);", &[&["|", "+"], &places]),
        fill("return ($0 $2 $1);", &[&places, &places, &["+"]]),
        fill(
            "return ($0);",
            &[&[
                "a & ((1 << b) - 1)",
                "a * (1 << b)",
                "a * (3 << b)",
                "%quot(a << 3, 8)",
                "%quot(a << 2, 8)",
                "%shra(a >> 1, b)",
            ]],
        ),
        fill(
            "return (((a $0 $1) ^ b) & $2);",
            &[&["+", "*", "&", "|", "^"], &["0xfffd", "0x12345601"], &["0xff", "0xffff", "0xff00"]],
        ),
        fill(
            &narrow_loop.replace("= a;", "= %lobits8(a);"),
            &[&["bits8"], &["i + 1", "i * %lobits8(c)"], &["0", "%zx32(i)", "%sx32(i)"]],
        ),
    ]
    .concat()
}

fn bytes_in_memory() -> Vec<String> {
    let between = ["", "bits8[b] = 7;", "bits8[a + 1] = 7;", "c += %zx32(bits8[b]);", "EVENT(1)"];
    let orders = ["0 1 2 3", "3 2 1 0", "1 0 3 2", "0 1 3 2", "0 1 2 4", "0 1 0 1"];
    let mut bodies = Vec::new();
    for order in orders {
        let at: Vec<&str> = order.split(' ').collect();
        let load = |index: usize| format!("(%zx32(bits8[a + {}]) << {})", at[index], 8 * index);
        let (low, high) = (format!("{} $1 {}", load(0), load(1)), format!("{} $1 {}", load(2), load(3)));
        bodies.extend(fill(&format!("W_ x = {low}; $0 return (x $1 ({high}), c);"), &[&between, &["|", "+"]]));
        bodies.extend(fill(&format!("return ({low}, {high}); $0"), &[&[""], &["^"]]));
        for stored in
            ["%lobits8(c >> 8 * N)", "N + 0xfb", "bits8[b + N]", "%lobits8(c >> 7 * N)", "bits8[fixed + (c & 4) + N]"]
        {
            let store =
                |index: usize| format!("bits8[a + {}] = {};", at[index], stored.replace('N', &index.to_string()));
            let body = format!("{} $0 {} {} {} return (c);", store(0), store(1), store(2), store(3));
            bodies.extend(fill(&body, &[&between]));
        }
    }
    let halves = "bits16 h = bits16[a]; bits16[first] = h + 1; return (%sx32(h), $0);";
    bodies.extend(fill(halves, &[&["0", "%zx32(h)", "%zx32(h) & 0xff0", "%zx32(h) | %zx32(bits16[a + 2]) << 16"]]));
    bodies
}

/// The base is hidden from the optimiser by a word that is 0.
fn offsets() -> Vec<String> {
    let distances = ["4092", "4100", "18364", "70004", "-260", "-5004", "0x1234560"];
    let sunk = "W_ x = W_[a]; $0 if (b & 1) { $1 EVENT(x) }";
    [
        fill(
            "a = (a - $0) ^ (c & 1); W_[a + $0] = W_[a + $0 + 4]; return (W_[(a + $0) + ((b & 1) << 2)]);",
            &[&distances],
        ),
        fill(sunk, &[&["", "bits8[b] = 1;"], &["", "bits8[b] = 2;", "bits8[b] = 2; if (b & 2) { return (); }"]]),
    ]
    .concat()
}
