//! Families of small procedures for the passes on loops.

use super::programs::{Family, LAST, fill, tests};
use crate::options::Level::{O2, O3, Os};

pub fn families() -> Vec<Family> {
    vec![narrow_counters(), wide_counters(), exits(), nests(), copies(), invariants(), rotations()]
}

fn triples(firsts: &[u32], seconds: &[u32], thirds: &[u32]) -> Vec<Vec<u32>> {
    let pairs = firsts.iter().flat_map(|&a| seconds.iter().map(move |&b| (a, b)));
    pairs.flat_map(|(a, b)| thirds.iter().map(move |&c| vec![a, b, c])).collect()
}

/// Bytes and halfwords, read with and without their signs, that stop just short of wrapping or just after it.
fn narrow_counters() -> Family {
    let shapes = ["while ($2) { EVENT($0) i += $1; }", "again: EVENT($0) i += $1; if ($2) { goto again; }"];
    let mut bodies = Vec::new();
    for (ty, view, ends) in [
        (
            "8",
            "%zx32(i)",
            &[("250", "254"), ("251", "255"), ("250", "256"), ("5", "1"), ("6", "0"), ("a & 3", "b")][..],
        ),
        ("8", "%sx32(i)", &[("120", "126"), ("121", "127"), ("124", "128"), ("3", "-3"), ("a & 3", "b & 7")]),
        ("16", "%zx32(i)", &[("65529", "65535")]),
        ("16", "%sx32(i)", &[("32761", "32767")]),
    ] {
        for ((start, bound), shape) in ends.iter().flat_map(|end| shapes.map(|shape| (end, shape))) {
            let template =
                format!("bits{ty} i = %lobits{ty}(({start}) + (c & 0)); {shape} return (%zx32(i), %sx32(i));");
            bodies.extend(fill(&template, &[&[view], &["1", "-1", "3"], &tests(view, bound)[1..]]));
        }
    }
    Family { bodies, inputs: |_| triples(&[0, 3], &[0, 5, 300], &[0]), levels: &[O2], last_pass: "rotate" }
}

/// 64-bit counters whose low words do and do not wrap.
fn wide_counters() -> Family {
    let shapes = ["while ($1) { $2 i $0; }", "again: $2 i $0; if ($1) { goto again; }"];
    let ends = [("1", "7"), ("6", "0"), ("0xfffffff9", "0xffffffff"), ("0xfffffffc", "0x100000002")];
    let more = [("0x500000001", "0x500000007"), ("1", "0x100000003"), ("0", "%zx64(b)"), ("%zx64(b)", "2")];
    let mut bodies = Vec::new();
    for ((start, bound), shape) in ends.iter().chain(&more).flat_map(|end| shapes.map(|shape| (end, shape))) {
        let steps = ["+= 1", "-= 1", "+= 3", "+= -2"];
        let template = format!("bits64 i = {start}; {shape} return (i);");
        bodies
            .extend(fill(&template, &[&steps, &tests("i", bound)[1..], &["EVENT(%lobits32(i) ^ %lobits32(i >> 32))"]]));
    }
    Family { bodies, inputs: |_| triples(&[0], &[0, 5, u32::MAX], &[0]), levels: &[O2], last_pass: "rotate" }
}

/// Counters that are read after their loops, tests in the middle of an iteration, further exits, and bounded counts.
fn exits() -> Family {
    let (steps, goes_on) = (["1", "-1", "2", "-4", "3"], tests("a", "b"));
    let ends = ["", "a = 1; b = b & 3;", "a = a & 3; b = 0;", "b = a + 8;", "b = a - 2;", "a = 0; b = 19;"];
    let guarded = ["while (a < b) { c += 3; a += 1; }", "while (a != b) { a += 1; }", "while (%le(a, b)) { a += 2; }"];
    let bodies = [
        fill("$0 while ($1) { EVENT(b) a += $2; c += 3; } return (a, c);", &[&ends, &goes_on[1..], &steps]),
        fill("again: EVENT(b) a += $1; c -= 5; if ($0) { goto again; } return (c);", &[&goes_on, &steps]),
        fill(
            "again: EVENT(b) c ^= a; if ($0) { a += $1; if (c != 6) { goto again; } } return (a);",
            &[&goes_on, &steps],
        ),
        fill("$0 while ($1) { EVENT(c) c += 1; if (c == 12) { break; } a += 1; } return (a, c);", &[&ends, &goes_on]),
        fill(
            "for (W_ i = 0; i < $0; i += 1) { c = c * b + i; $1 } return (c);",
            &[&["37", "40"], &["", "if (c == a) { break; }"]],
        ),
        fill("a = a & 7; b = (b & 7) + 8; $0 return ($1);", &[&guarded, &["0", "a", "c"]]),
        fill("a = a & 7; b = $0; while (a != b) { a += 2; } EVENT(1)", &[&["a + 4", "a + 5"]]),
        fill(
            "W_ x = 1, y = 2, z = 3; while (a != b) { EVENT($0) z = y; y = x; x = a * c; a += 1; }",
            &[&["z", "((((((z * c + y) * c + x) * c + z) * c + y) * c + x) * c + z) * c"]],
        ),
    ];
    let inputs = |_| {
        let from = |a: u32| [0, 1, 2, 7, 12, -1, -8].map(|ahead| vec![a, a.wrapping_add_signed(ahead), 5]);
        [0, 0x7fff_fff9, 0xffff_fffa].into_iter().flat_map(from).collect()
    };
    Family { bodies: bodies.concat(), inputs, levels: &[O2, Os], last_pass: LAST }
}

/// Nests whose inner count depends on the outer, counters that are not affine, and conditions that are invariant.
fn nests() -> Family {
    let outers = ["W_ i = 1; i < 4; i += 1", "W_ i = 4; i != 0; i >>= 1", "W_ i = 1; i < c; i *= 3"];
    let inners = [
        "W_ j = 0; j < i; j += 1",
        "W_ j = i; j < 3; j += 1",
        "W_ j = a; j < a + i; j += 1",
        "W_ j = 0; j < c; j += 2",
    ];
    let iterations = [
        "s = s * 3 + (b >> (8 * j)) + i;",
        "s += W_[fixed + 8 * (j & 1)]; if (s & 4) { break; }",
        "switch j { case 0: { s += 1; } case 1: { s *= 5; } case 2: { continue; } case 3: { s ^= b; } } s += i;",
        "if (b & 1) { EVENT(s) s += j; } else { s ^= i; } if (a == 1) { EVENT(j) }",
        "if (b == 0) { return (s); } s += c / b;",
        "if (s & 1) { goto two; } one: s += 3; two: s += 2; if (s & 4) { goto one; }",
    ];
    let bodies = fill("W_ s = 1; for ($0) { for ($1) { $2 } EVENT(s) } return (s);", &[&outers, &inners, &iterations]);
    let inputs = |_| triples(&[1, u32::MAX - 1], &[0, 0x8765_4321, 6], &[0, 5]);
    Family { bodies, inputs, levels: &[O2, O3, Os], last_pass: LAST }
}

/// Copies and fills of each size and direction, at every distance at which they overlap.
fn copies() -> Family {
    let mut bodies = Vec::new();
    for (ty, size) in [("bits8", 1), ("bits16", 2), ("W_", 4)] {
        let template = format!(
            "W_ d = area_SELF + 96 + a * {size}, s = area_SELF + 96 + b; {ty} x = 0; \
             for (W_ n = $0; n != 0; n -= 1) {{ $1 $2 }} return (d - s, $3); }} \
             section \"data\" {{ area_SELF: bits8[] {{ {} }}; }} unused_SELF() {{",
            (1..=240).map(|byte| byte.to_string()).collect::<Vec<_>>().join(", ")
        );
        let moves = [format!("x = {ty}^[s]; {ty}[d] = x;"), format!("{ty}[d] = %lobits{}(c * 0x1234567);", 8 * size)];
        let steps = [("+", "+"), ("-", "-"), ("+", "-")].map(|(to, from)| format!("d {to}= {size}; s {from}= {size};"));
        let [moves, steps] = [&moves[..], &steps].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
        bodies.extend(fill(&template, &[&["c", &(36 / size + 1).to_string()], &moves, &steps, &["0", "%zx32(x)"]]));
    }
    let inputs =
        |_| triples(&[0], &[0, 1, 3, 7, 8, 15, 16, -1, -7, -8, -15, -16].map(|it: i32| it as u32), &[1, 6, 8, 15]);
    Family { bodies, inputs, levels: &[O2], last_pass: LAST }
}

/// Locations that a loop updates, and sums with several invariant terms.
fn invariants() -> Family {
    let iterations = [
        "$0[$1] += 0x81; s += %zx32($0[$1]);",
        "$0[$1] += 0x81; bits8[$2 + 1] = %lobits8(i);",
        "if (i & 1) { $0[$1] += 0x81; } s += W_[$2];",
        "s += %zx32($0[$1]); if (s & 2) { break; } $0[$1] += 0x81;",
        "$0[$1] += 0x81; if (W_[$2] & 2) { break; }",
        "$0[$1] = 7; s += W_[$2];",
        "for (W_ j = 0; j <= i; j += 1) { $0[$1] += 0x81; } W_[$2] ^= i;",
        "$0[$1] += 0x81; foreign \"C\" require(W_[$2] & 3);",
        "s += %zx32($0[$1]) * c * c; call insist(W_[$2] & 3);",
        "$0 x = $0[$1]; W_[$2] = s; s += %zx32(x); $0[$1] = x + 0x81;",
    ];
    let sums =
        ["c - ((b + s) << 2)", "(s - c) - (b - (i << 1))", "((s + c) << 31 << 1) + b", "(s + c) + 5", "c - (b - s)"];
    let repeated = "W_ s = 0; for (W_ i = 0; i < c; i += 1) { $0 } return (s);";
    let accesses = iterations.map(|it| fill(it, &[&["bits8", "W_"], &["a", "first"], &["b", "second"]])).concat();
    let bodies = [
        fill(repeated, &[&accesses.iter().map(String::as_str).collect::<Vec<_>>()]),
        fill(&repeated.replace("$0", "s = ($0) ^ i;"), &[&sums]),
    ];
    let inputs = |first| triples(&[first], &[first, first + 4, first + 24], &[0, 1, 2, 5]);
    Family { bodies: bodies.concat(), inputs, levels: &[O2, Os], last_pass: LAST }
}

/// Rotations that bitwise operations pass on, round a loop and to every kind of user, in its region or past a call.
fn rotations() -> Family {
    let steps = [
        "a = %rotr(a, 3) ^ %rotr(b, 10);",
        "a = %rotr(a, 5) & ~%rotr(b, 9); b = %rotr(b ^ n, 1);",
        "a = ~%rotr(a, 5) | ~%rotr(b, 9);",
        "a = %rotr(%rotr(a, 8) & 0xf0f0f0f0 ^ %rotr(b, 4) | 0x100, 24);",
        "a = %rotr(a, 8) & 0xff ^ b; b = %rotr(b, 7);",
        "a = %rotr(a + b, 7); b = %rotr(b, 29) ^ a;",
        "W_ t = %rotr(a, 3) ^ %rotr(b, 6); a = b; b = t;",
    ];
    let users = [
        "",
        "EVENT(a)",
        "if (a < %rotr(b, 2)) { b = %rotr(a, 11); }",
        "if (n & 1) { a = 0x1234; }",
        "call insist(n); b ^= %rotr(a, 1);",
        "b = ~a - (b >> 3);",
    ];
    let template = "for (W_ n = c; n != 0; n -= 1) { $0 $1 } return ($2);";
    let bodies = fill(template, &[&steps, &users, &["a, b", "%rotl(a, 3) ^ %rotl(b, 10)"]]);
    let inputs = |_| triples(&[0x8765_4321], &[0x0f1e_2d3c], &[0, 1, 2, 5]);
    Family { bodies, inputs, levels: &[O2, Os], last_pass: LAST }
}
