//! The instructions that plain arithmetic becomes, and what the DSP operators become on a core without them.

#[expect(dead_code, reason = "the models are for the tests that run the code")]
#[path = "../support/dsp.rs"]
mod dsp;

use dsp::{FORMULAS, Gives};

use crate::workspace::Workspace;

/// The mnemonics of a procedure for each body, without its frame, its wipe, copies, constants or the `s` that saves bytes.
fn selected(bodies: &[String], flags: &str) -> Vec<String> {
    let folder = Workspace::new();
    let procedure =
        |(index, body)| format!("secret foreign \"C\" case{index}(W_ a, W_ b, W_ c, int16 *p) {{ {body} }}\n");
    let macros = "#define LOW(x) int32(int16(x))\n#define TOP(x) (int32(x) >> 16)\n#define LONG(x) int64(int32(x))\n";
    folder.write("a.cmm", macros.to_owned() + &bodies.iter().enumerate().map(procedure).collect::<String>());
    folder.succeed(&format!("cmmc -c -S -Werror {flags} a.cmm -o a.s"));
    let text = folder.text("a.s");
    let code = |index| {
        let lines = text.lines().skip_while(|line| !line.starts_with(&format!("case{index}")));
        let clears_flags =
            |line: &str| line.trim().starts_with("adds") && line.split('@').next().unwrap().trim().ends_with("#0");
        let words = lines
            .skip(1)
            .filter(|line| !line.contains("sp, ") && !clears_flags(line))
            .filter_map(|line| line.split_whitespace().next());
        let names = words.take_while(|&word| word != ".size").filter(|word| word.starts_with(char::is_alphabetic));
        let names = names.map(|name| name.trim_end_matches(".w"));
        let names = names.map(|name| if ["mls", "smmls"].contains(&name) { name } else { name.trim_end_matches('s') });
        let is_kept = |name: &&str| !["mov", "movw", "push", "pop", "bx", "msr"].contains(name) && !name.ends_with(':');
        names.filter(is_kept).collect::<Vec<_>>().join(" ")
    };
    (0..bodies.len()).map(code).collect()
}

#[rustfmt::skip]
const SELECTIONS: &[(&str, &str)] = &[
    ("return (c + LOW(a) * TOP(b));", "smlabt"),
    ("return (c - TOP(a) * 3329);", "smlatb"),
    ("return (c + TOP(a) * LOW(a));", "smlatb"),
    ("int64 s = LONG(a) + LONG(b); s = %select(s > 0x7fffffff, 0x7fffffff, s); \
      return (int32(%select(s < -0x80000000, -0x80000000, s)));", "qadd"),
    ("int32 h = TOP(a); return (h * 77 + c ^ h * LOW(b));", "smlatb smultb eor"),
    ("secret int32 h = TOP(a); secret int16 n = int16(b); return (h * int32(n));", "smultb"),
    ("return (c + int32(LONG(a) * LONG(TOP(b)) >> 16));", "smlawt"),
    ("return ((TOP(a * LOW(b)) + 8) * 3329);", "smulwb smlabb"),
    ("return (int32(LONG(a) * LONG(b) >> 32));", "smmul"),
    ("return (int32(LONG(a) * LONG(b) + 0x80000000 >> 32));", "smmulr"),
    ("return (int32(LONG(a) * LONG(b) + (LONG(c) << 32) >> 32));", "smmla"),
    ("return (TOP(a) * TOP(b) + c + LOW(b) * LOW(a));", "smlad"),
    ("return (LOW(a) * LOW(b) - TOP(a) * TOP(b));", "smusd"),
    ("return (c - LOW(a) * TOP(b) + TOP(a) * LOW(b));", "smlsdx"),
    ("return (int64(LOW(a) * LOW(b)) + int64(c) + int64(TOP(a) * TOP(b)));", "smlald"),
    ("return (a & 0xffff | b << 16);", "pkhbt"),
    ("return (a >> 16 | b & 0xffff0000);", "pkhtb"),
    ("return (a + b & 0xffff | (a >> 16) + (b >> 16) << 16);", "uadd16"),
    ("return (a - b & 0xffff | (a & 0xffff0000) - (b & 0xffff0000));", "usub16"),
    ("return ((a & 0x7f7f7f7f) + (b & 0x7f7f7f7f) ^ (a ^ b) & 0x80808080);", "uadd8"),
    ("int64 s = LONG(a) - LONG(b); if (s > 0x7fffffff) { s = 0x7fffffff; } else if (s < -0x80000000) { s = -0x80000000; } return (int32(s) + 1);", "qsub add"),
    ("return (%qadd(%qdbl(a), b));", "qdadd"),
    ("return (%ssat(int32(a) >> 15, 16));", "ssat"),
    ("return (%sxtb16(%rotr(a, 8)));", "sxtb16"),
    ("return (%usub8_sel(a, b, a, b));", "usub8 sel"),
    ("return (%smulbb(a & 0xffff, b >> 16));", "smulbt"),
    ("secret int16 n = int16(a + 1); p[0] = n; return (0);", "add strh"),
    ("p[0] = int16(a + 1); bits8[p + 4] = %lobits8(p[0]); return (0);", "add strh strb"),
    ("W_ d, borrow; (d, borrow) = prim %subb(a, b, 0); return (d & -borrow);", "sub sbc and"),
    ("W_ s, carry; (s, carry) = prim %addc(a, b, 0); return (s & carry - 1);", "add sbc and"),
    ("W_ s, carry; (s, carry) = prim %addc(a, b, 0); return (s + c + carry);", "add adc"),
    ("W_ d, borrow; (d, borrow) = prim %subb(a, b, 0); return (d - borrow);", "sub sbc"),
    ("return (-(a < b));", "cmp sbc"),
    ("return (%select(a > b, -1, 0));", "cmp sbc"),
    ("return (-(%zx64(a) << 32 | %zx64(b) < %zx64(c) << 32 | %zx64(a)));", "cmp sbc sbc"),
    ("return (a < b);", "cmp sbc neg"),
    ("prim %sev(); prim %wfe(); return (0);", "sev wfe"),
];

#[test]
fn plain_arithmetic_takes_the_short_way() {
    let bodies: Vec<String> = SELECTIONS.iter().map(|selection| selection.0.into()).collect();
    let found = selected(&bodies, "-O2 -mcpu=cortex-m4");
    let wrong: Vec<_> = SELECTIONS.iter().zip(&found).filter(|(selection, found)| selection.1 != *found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The check of secrets refuses a branch, and on the Cortex-M3 a long multiply.
#[test]
fn the_operators_take_constant_time_on_every_core() {
    let body = |formula: &dsp::Formula| {
        let third = if formula.gives == Gives::Int64 { "bits64[p + 4]" } else { "W_[p + 4]" };
        format!("return ({});", formula.spelled(&["W_[p]", "W_[p + 2]", third, "W_[p + 8]"]))
    };
    let operators = FORMULAS.iter().filter(|formula| formula.text.starts_with('%') && !formula.text.contains("64"));
    let bodies: Vec<String> = operators.map(body).collect();
    for flags in ["-O0 -mcpu=cortex-m3", "-O2 -mcpu=cortex-m3", "-Os -mcpu=cortex-m4"] {
        let code = selected(&bodies, flags).concat();
        assert_eq!(code.contains("smlad"), flags.ends_with("m4"));
    }
}
