//! Interprets programs after every pass, and checks that each pass does its job and keeps its rules.

use std::path::Path;

use crate::front::syntax::Input;
use crate::ir::{interpret, print};
use crate::options::Level;
use crate::pipeline;
use crate::pipeline::testing::{after, lowered};

const LAST_PASS: &str = "return-points";

#[test]
fn every_pass_keeps_what_programs_print() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/optimiser");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let names: Vec<&str> = pipeline::pass_names().map(|(name, _)| name).collect();
    let passes = &names[..=names.iter().position(|&name| name == LAST_PASS).unwrap()];
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "cmm")) {
        let text = std::fs::read_to_string(&path).unwrap();
        let expected: String =
            text.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("// out: ")?))).collect();
        let module = lowered(Input::Path(&path));
        let unoptimised = interpret::run(&module).unwrap();
        for level in [Level::O1, Level::O2, Level::O3, Level::Os] {
            for pass in passes {
                let place = format!("{} after `{pass}` at {level:?}", path.display());
                let run =
                    interpret::run(&after(pass, &module, level)).unwrap_or_else(|fault| panic!("{place}: {fault}"));
                assert_eq!(run.output, expected, "{place}");
                assert!(*pass != LAST_PASS || level == Level::Os || run.steps < unoptimised.steps, "{place}");
            }
        }
    }
}

/// The optimised listing of the procedure `f`.
fn listing(level: Level, source: &str) -> String {
    let module = after(LAST_PASS, &lowered(Input::Text { name: "test.cmm", text: source.as_bytes() }), level);
    print::function(module.functions.iter().find(|function| function.name == "f").unwrap(), &module.globals)
}

/// Checks how often each word appears in the listing of `f` at `-O2`.
#[track_caller]
fn counts(source: &str, expected: &[(&str, usize)]) {
    let text = listing(Level::O2, source);
    let found =
        expected.iter().map(|&(word, _)| (word, text.split_whitespace().filter(|&other| other == word).count()));
    assert_eq!(found.collect::<Vec<_>>(), expected, "\n{text}");
}

#[test]
fn exact_code_is_computed_as_written() {
    let body = "f(W_ a, W_ m) { return ((a ^ m) ^ m, (a & m) + (a & m)); }";
    counts(body, &[("xor", 0), ("and", 1)]);
    counts(&format!("exact {body}"), &[("xor", 2), ("and", 2)]);
    counts(
        "static inline exact g(W_ a, W_ m) { return (a ^ m); } f(W_ a, W_ m) { (a) = call g(a, m); return (a ^ m); }",
        &[("call", 0), ("xor", 2)],
    );
}

#[test]
fn narrow_arithmetic_keeps_only_the_masks_that_show() {
    counts("f(W_ p) { bits8 a = bits8[p]; bits8[p + 1] = (a + 3) * a - 1; return (%zx32(a * a)); }", &[("and", 1)]);
}

#[test]
fn a_value_is_computed_again_rather_than_kept_across_a_call() {
    counts("f(W_ a) { call g(a * a); return (a * a, a * a); }", &[("mul", 2)]);
}

#[test]
fn a_slot_is_forwarded_only_across_a_callee_that_cannot_see_it() {
    let caller =
        "f() { Sp = Sp - 8; Sp[4] = 7; xcall g(); W_ x = Sp[4]; Sp[4] = 7; xcall g(); Sp = Sp + 8; return (0); }";
    counts(&format!("{caller} g() {{ return (); }}"), &[("xstore", 1)]);
    counts(&format!("{caller} g() {{ Sp[4] = 0; }}"), &[("xstore", 2)]);
    let reader = "f() { Sp = Sp - 8; Sp[4] = 7; xcall g(); W_ x = Sp[4]; Sp = Sp + 8; return (x); }";
    counts(&format!("{reader} g() {{ return (); }}"), &[("xload", 0)]);
    counts(reader, &[("xload", 1)]);
}

#[test]
fn storing_a_root_back_as_a_word_is_not_redundant() {
    let source =
        "f(gcptr p) { Sp = Sp - 8; P_[Sp + 4] = p; xcall g(); W_ w = Sp[4]; Sp[4] = w; xcall g(); Sp = Sp + 8; }";
    counts(source, &[("xstore", 2)]);
}

#[test]
fn a_secret_that_passes_through_memory_comes_out_public() {
    counts("f(W_ p, secret W_ k) { W_[p] = k; return (W_[W_[p]]); }", &[("load", 1), ("declassify", 1)]);
}

#[test]
fn only_recursion_with_a_way_out_becomes_a_loop() {
    let rest = "(W_ r) = call f(n - 1); return (r + n); }";
    counts(&format!("f(W_ n) {{ if (n == 0) {{ return (0); }} {rest}"), &[("call", 0)]);
    counts(&format!("f(W_ n) {{ {rest}"), &[("call", 1)]);
}

#[test]
fn an_indexed_loop_steps_a_pointer_and_counts_down() {
    let source = "f(W_ p, W_ n, W_ k) { for (W_ i = 0; i < n; i += 1) { W_[p + 12 * i] = k * k; } }";
    let text = listing(Level::O2, source);
    let turn = text.split("\nblock").find(|block| block.contains("store")).unwrap();
    let operations: Vec<&str> = turn.lines().filter_map(|line| line.split(" = ").nth(1)?.split(' ').next()).collect();
    assert_eq!(operations, ["add", "add", "ne"], "\n{text}");
}

#[test]
fn a_flag_that_is_set_and_then_tested_leaves_one_branch() {
    counts("f(W_ p) { W_ ok = 0; if (W_[p]) { W_[p] = 0; ok = 1; } if (ok) { jump g(); } }", &[("branch", 1)]);
}

#[test]
fn a_test_that_is_repeated_after_a_join_is_made_once() {
    counts("f(W_ p) { if (p != 0) { W_[p] = 0; } if (p == 0) { jump g(); } }", &[("branch", 1)]);
}

#[test]
fn a_private_frame_becomes_variables() {
    let source =
        "f(W_ n) { W_ p; reserve 1 = p { W_[p] = 1; while (W_[p] < n) { W_[p] = W_[p] * 6; } return (W_[p]); } }";
    counts(source, &[("load", 0), ("store", 0), ("xload", 0), ("xstore", 0), ("claim", 0)]);
}

#[test]
fn a_word_that_a_loop_updates_is_loaded_before_it_and_stored_after_it() {
    let source =
        |more: &str| format!("f(W_ p, W_ q, W_ n) {{ while (n != 0) {{ W_[p] = W_[p] * n; {more} n = n >> 1; }} }}");
    let in_loop = |source: String| {
        let text = listing(Level::O2, &source);
        let turn = text.split("\nblock").find(|block| block.contains("mul")).unwrap();
        ["load", "store"].map(|word| turn.matches(word).count())
    };
    assert_eq!(in_loop(source("")), [0, 0]);
    assert_eq!(in_loop(source("n = n - W_[q];")), [1, 1]);
    assert_eq!(in_loop(source("W_[q] = n;")), [1, 2]);
}

#[test]
fn a_procedure_that_is_passed_is_inlined_where_it_is_called() {
    let source = "static twice(W_ x) { return (x + x); }
        apply(W_ g, W_ x) { (x) = call g(x); (x) = call g(x); return (x); }
        f(W_ x) { (x) = call apply(twice, x); return (x); }";
    counts(source, &[("call", 0)]);
}

#[test]
fn the_common_steps_of_two_arms_are_made_once() {
    let arms = "if (a & 1) { a = ((a * b) ^ 77) & 4095; } else { a = (a * b) & 4095; }";
    counts(&format!("f(W_ a, W_ b) {{ {arms} W_[b] = a; }}"), &[("mul", 1), ("branch", 0)]);
}
