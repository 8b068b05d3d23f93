//! Families of small procedures for alias analysis and the passes on memory.
//!
//! A body that needs data or a callee closes early, and ends inside a callee's definition.

use super::programs::{Family, LAST, fill};
use crate::ir::interpret::DEVICES;
use crate::ir::test_operands::tuples;
use crate::options::Level;

pub fn families() -> Vec<Family> {
    vec![static_data(), effects(), sums(), paths(), guarded_loads()]
}

fn family(bodies: &[Vec<String>], inputs: fn(u32) -> Vec<Vec<u32>>) -> Family {
    Family { bodies: bodies.concat(), inputs, levels: &[Level::O2, Level::Os], last_pass: LAST }
}

/// a and b point into `first`, at every distance that matters. c takes every path.
fn pointers(first: u32) -> Vec<Vec<u32>> {
    let pointers = [first, first + 4];
    tuples(&pointers, 2).flat_map(|pair| [0, 1, 2, 3, 0x8765_4306].map(|c| vec![pair[0], pair[1], c])).collect()
}

/// Every way to write a static block, beside every way to read it.
fn static_data() -> Family {
    let writes = [
        "",
        "W_[x_SELF] = 5;",
        "bits8[x_SELF] = 5;",
        "bits8[x_SELF + 1] = 5;",
        "W_[x_SELF + 4] = c;",
        "W_[inner_SELF] = c;",
        "W_[x_SELF + (c & 4)] = c;",
        "W_[y_SELF + (c & 4) + (x_SELF - y_SELF)] = c;",
        "W_[a + (x_SELF - a)] = c;",
        "W_[W_[table_SELF + (c & 4)]] = c;",
        "W_[%select(c & 1, x_SELF, y_SELF)] = c;",
        "call set_SELF(x_SELF, c);",
        "(W_ p) = call set_SELF(a, x_SELF); W_[a] = 0; W_[p] = c;",
        "W_[a] = x_SELF; W_[b + 8] = 0; W_[W_[a]] = c; W_[a] = 0;",
        "W_[y_SELF] = x_SELF; EVENT(1) W_[W_[y_SELF]] = c; W_[y_SELF] = 0;",
    ];
    let reads = ["0", "W_[x_SELF]", "W_[inner_SELF]", "W_[x_SELF + (c >> 1 & 1) * 4]", "W_[W_[table_SELF]]"];
    let definitions = "section \"data\" { static x_SELF: W_ 5; static inner_SELF: W_ 6; } \
                       section \"data\" { static y_SELF: W_[] { 7, 8 }; } \
                       section \"data\" { static table_SELF: W_[] { x_SELF, y_SELF }; } \
                       noinline static set_SELF(W_ p, W_ v) { W_[p] = v; return (v);";
    let template = format!("W_ r = $1; $0 W_[y_SELF + 4] += 1; return (r, $1, W_[y_SELF + 4]); }} {definitions}");
    family(&[fill(&template, &[&writes, &reads])], pointers)
}

/// A word of each kind of memory is stored and loaded around a callee with each kind of effect.
fn effects() -> Family {
    let places = ["a", "own_SELF", "first + 4", "p + 4", "p + (c & 4)"];
    let callees = [
        "return (q == 0);",
        "return (W_[q]);",
        "W_[q] += 2; return (0);",
        "W_[own_SELF] += 2; return (0);",
        "W_[first + 4] += 2; return (0);",
        "W_[W_[second]] += 2; return (0);",
        "for (W_ i = 0; i < 1 + (n & 0); i += 1) { W_[q + 4 * i] ^= n; } return (0);",
        "EVENT(W_[q]) return (0);",
    ];
    let template = "W_ p; reserve 2 = p { W_[p] = 0; W_[p + 4] = 0; W_[second] = $2; W_[$0] = 9; \
                    (W_ r) = call g_SELF($2, c); W_ s = W_[$0]; W_[$0] = 9; \
                    (W_ t) = call g_SELF($2, c); W_[$0] = 1; W_[second] = 0; return (r, s, t); } } \
                    section \"bss\" { static own_SELF: W_; } noinline static g_SELF(W_ q, W_ n) { $1";
    let across = "W_ q = a + 4; W_ d = c / (c & 3 | 1); (W_ r) = call g_SELF(q); \
                  return (W_[q] + d, c / (c & 3 | 1)); } \
                  noinline g_SELF(W_ q) { W_[q] = 1; return (0);";
    let given = |argument| fill(&template.replace("$2", argument), &[&places, &callees]);
    family(&[given("b"), given("$0"), vec![across.to_owned()]], pointers)
}

/// Addresses that strides and bounds do, or only nearly do, keep apart.
fn sums() -> Family {
    let indices =
        ["0", "4", "8", "(c & 1) * 4", "(c & 1) * 8", "(c >> 1 & 1) * 8 + 4", "((c & 1) << 3 | 4)", "(c & 3) * 2"];
    let template = "W_ p; reserve 4 = p { W_[p] = 1; W_[p + 4] = 2; W_[p + 8] = 3; W_[p + 12] = 4; \
                    W_^[$0 + $1] = c; W_^[$0 + $2] = ~c; W_[b] ^= 1; \
                    return (W_^[$0 + $1], %zx32(bits8[$0 + $2 + 2])); }";
    family(&[fill(template, &[&["a", "second", "p"], &indices, &indices])], pointers)
}

/// Every two kinds of statement in the arms of a branch, in a loop or not, before and after an access.
fn paths() -> Family {
    let arms = [
        "",
        "W_[a] = s;",
        "bits8[a] = s + 255;",
        "s += W_[a];",
        "W_[b] = s;",
        "EVENT(s)",
        "a = b;",
        "W_[a] = c; s ^= W_[b];",
    ];
    let shapes = [
        "W_[a] = 1; if (c & 1) { $0 } else { $1 } return (s + W_[a]);",
        "if (c & 1) { $0 } else { $1 } s += %zx32(bits8[a]); W_[a] = s; return (s);",
        "again: s += W_[a]; if (c & 1) { $0 } else { $1 } c >>= 1; if (c & 7) { goto again; } return (s);",
        "W_ i = 0; again: s += W_[a + 4 * i]; if (c & 1) { $0 } W_[a + 4 * i + 4] = s; $1 i += 1; \
         if (i < (c & 3)) { goto again; }",
    ];
    family(&shapes.map(|shape| fill(&format!("W_ s = c; {shape}"), &[&arms, &arms])), pointers)
}

/// If b is 0, a cannot be read.
fn guarded_loads() -> Family {
    let inputs =
        |first| [(DEVICES, 0), (first, 1)].into_iter().flat_map(|(a, b)| (0..4).map(move |c| vec![a, b, c])).collect();
    let ways_in = [
        "if (b && c) { s = W_[a]; EVENT(1) s = W_[a]; }",
        "if (b) (likely: True) { W_[a] = c; }",
        "if (b) (likely: True) { s = W_[a]; }",
    ];
    let guards = ["if (b & ~c) { s += W_[a]; }", "while (b == 0) { } s += W_[a];", "EVENT(2) s += W_[a];"];
    family(&[fill("W_ s = c; $0 $1 return (s);", &[&ways_in, &guards])], inputs)
}
