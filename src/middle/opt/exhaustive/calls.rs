//! Families of small procedures for scalar replacement and the passes across procedures.
//!
//! A body that needs a callee closes early, and ends inside the callee's definition.

use super::programs::{Family, LAST};
use crate::options::Level;

pub fn families() -> Vec<Family> {
    vec![frames(), block_prims(), block_loops(), across_calls()]
}

fn family(bodies: Vec<String>, inputs: fn(u32) -> Vec<Vec<u32>>) -> Family {
    Family { bodies, inputs, levels: &[Level::O2, Level::Os], last_pass: LAST }
}

fn words(_: u32) -> Vec<Vec<u32>> {
    [0, 1, 2, 3].map(|c| vec![0x8192_a3b4 >> (9 * c), 0xf7e6_d5c4, c]).into()
}

/// A store and a load of every two sizes at every overlap, in a frame that may become variables.
fn frames() -> Family {
    let types = [("bits8", "%lobits8"), ("bits16", "%lobits16"), ("bits32", "%lobits32"), ("bits64", "%sx64")];
    let around = |middle: &str| {
        format!(
            "W_ p; reserve 4 = p {{ W_[p] = b; W_[p + 4] = ~b; bits64[p + 8] = %sx64(b) * 77; {middle} \
             return (r, W_[p], W_[p + 4], bits64[p + 8]); }}"
        )
    };
    let mut bodies = Vec::new();
    for ((stored, fit), (loaded, _)) in types.into_iter().flat_map(|one| types.map(|other| (one, other))) {
        for (to, from) in [(4, 1), (4, 3), (4, 4), (4, 5), (3, 4), (1, 2), (7, 6)] {
            let store = format!("if (c & 1) {{ {stored}^[p + {to}] = {fit}(a); call insist(1); }}");
            bodies.push(around(&format!("{store} {loaded} r = {loaded}^[p + {from}];")));
        }
    }
    // All or part of these frames must stay in memory.
    bodies.push(around("W_ r = %volatile W_[p + 4]; bits8[p + 5] = a; bits8[p + 1] = a;"));
    bodies.push(around("W_ r = W_[p + 4 * c]; bits8[p + c] = a;"));
    bodies.push(around("(W_ r) = call peek_SELF(p);") + "} noinline static peek_SELF(W_ p) { return (W_[p + 4]);");
    family(bodies, words)
}

/// Lengths that are constant only after inlining, on blocks that overlap in either direction.
fn block_prims() -> Family {
    let prims = [
        "prim %memcpy(a, second, n, 1);",
        "prim %memmove(a, b, n, 1);",
        "prim %memset(a, b, n, 1);",
        "(n) = prim %memcmp(a, b, n, 1); n = n != 0;",
        "(n) = prim %memcmp(a, b, n, 1); n = %lt(n, 0);",
    ];
    let body = |prim: &str, length: u32| {
        format!("jump on_SELF(a, b, {length}); }} static on_SELF(W_ a, W_ b, W_ n) {{ {prim} return (n);")
    };
    let bodies = prims.into_iter().flat_map(|prim| [0, 1, 2, 3, 4, 7, 8, 15, 20].map(|length| body(prim, length)));
    let inputs = |first: u32| [(0, 0), (0, 3), (3, 0), (1, 2)].map(|(a, b)| vec![first + a, first + b, 0]).into();
    family(bodies.collect(), inputs)
}

/// Callees that are not inlined, with arguments and results that all calls agree on, or nearly all.
fn across_calls() -> Family {
    let arguments =
        [("3", "3"), ("3", "4"), ("a & 0x7f", "c"), ("a & 0x1ff", "c"), ("first", "first"), ("first", "second")];
    let callees = [
        "return (x & 0xff, %sx32(%lobits8(x)));",
        "return (x == 3, u);",
        "if (x & 4) { EVENT(n) } return (7, n);",
        "if (x == 3) { EVENT(n) again: call exit(2); goto again; } return (n, 1);",
        "if (n == 0) { return (x, 1); } (W_ r, W_ s) = call g_SELF(u + 1, x, n - 1); return (r, s + r);",
        "if (n == 0) { return (x, 1); } (W_ r, W_ s) = call g_SELF(x, u, n - 1); EVENT(r) return (r, s);",
        "if (n == 0) { return (x, 1); } (W_ r, W_ s) = call h_SELF(x + 1, n - 1); return (r, s); } \
         noinline static h_SELF(W_ x, W_ n) { (W_ r, W_ s) = call g_SELF(0, x, n); return (r, s);",
        "if (x == 3) { goto two; } one: EVENT(1) u = 5; two: n += 1; if (n < 4) { goto one; } return (u, n);",
    ];
    let body = |(one, other): (&str, &str), callee: &str| {
        format!(
            "(bits8 r) = call g_SELF(b, {one}, c); (W_ s, W_ t) = call g_SELF(a, {other}, c); \
             return (%zx32(r) + s, %select(c, t, 0)); }} noinline static g_SELF(W_ u, W_ x, W_ n) {{ {callee}"
        )
    };
    family(arguments.into_iter().flat_map(|pair| callees.map(|callee| body(pair, callee))).collect(), words)
}

/// Few enough calls, all of constant lengths, for loops to replace them.
fn block_loops() -> Family {
    let body = |length: u32| {
        format!(
            "W_ p; reserve 12 = p {{ prim %memset(p, b, 48, 4); W_[p + 32] = a; W_[p] = ~a; W_ q; reserve 12 = q {{ \
             prim %memset(q, 7, 47, 1); prim %memcpy(q + 1, p, {length}, 1); \
             return (W_[q + 4 * c], W_^[q + 31 + 4 * c]); }} }}"
        )
    };
    family([33, 34, 35, 36].map(body).into(), words)
}
