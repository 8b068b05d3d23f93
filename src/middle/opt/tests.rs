//! Interprets programs after every pass, and checks what the passes achieve together. `tests/passes/` has each alone.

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
fn exact_code_stays_exact_where_it_is_inlined() {
    counts(
        "static inline exact g(W_ a, W_ m) { return (a ^ m); } f(W_ a, W_ m) { (a) = call g(a, m); return (a ^ m); }",
        &[("call", 0), ("xor", 2)],
    );
}

#[test]
fn storing_a_root_back_as_a_word_is_not_redundant() {
    let source =
        "f(gcptr p) { Sp = Sp - 8; P_[Sp + 4] = p; xcall g(); W_ w = Sp[4]; Sp[4] = w; xcall g(); Sp = Sp + 8; }";
    counts(source, &[("xstore", 2)]);
}

#[test]
fn an_indexed_loop_steps_a_pointer_and_counts_down() {
    let source = "f(W_ p, W_ n, W_ k) { for (W_ i = 0; i < n; i += 1) { W_[p + 12 * i] = k * k; } }";
    let text = listing(Level::O2, source);
    let body = text.split("\nblock").find(|block| block.contains("store")).unwrap();
    let operations: Vec<&str> = body.lines().filter_map(|line| line.split(" = ").nth(1)?.split(' ').next()).collect();
    assert_eq!(operations, ["add", "add", "ne"], "\n{text}");
}

#[test]
fn a_private_frame_becomes_variables() {
    let source =
        "f(W_ n) { W_ p; reserve 1 = p { W_[p] = 1; while (W_[p] < n) { W_[p] = W_[p] * 6; } return (W_[p]); } }";
    counts(source, &[("load", 0), ("store", 0), ("xload", 0), ("xstore", 0), ("claim", 0)]);
}

#[test]
fn the_common_steps_of_two_arms_are_made_once() {
    let arms = "if (a & 1) { a = ((a * b) ^ 77) & 4095; } else { a = (a * b) & 4095; }";
    counts(&format!("f(W_ a, W_ b) {{ {arms} W_[b] = a; }}"), &[("mul", 1), ("branch", 0)]);
}
