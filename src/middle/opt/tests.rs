//! Interprets programs after every pass, and checks what the passes achieve together. `tests/passes/` has each alone.

use crate::front::syntax::Input;
use crate::ir::{interpret, print};
use crate::options::Level;
use crate::pipeline;
use crate::pipeline::testing::{after, files, lowered};

const LAST_PASS: &str = "return-points";

#[test]
fn every_pass_keeps_what_programs_print() {
    let names: Vec<&str> = pipeline::pass_names().map(|(name, _)| name).collect();
    let passes = &names[..=names.iter().position(|&name| name == LAST_PASS).unwrap()];
    for path in files("programs/optimiser", "cmm") {
        let text = std::fs::read_to_string(&path).unwrap();
        let expected: String =
            text.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("// out: ")?))).collect();
        let module = lowered(Input::Path(&path));
        let unoptimised = interpret::run(&module).unwrap();
        for level in [Level::O1, Level::O2, Level::O3, Level::Os] {
            for pass in passes {
                let place = format!("{} after `{pass}` at {level:?}", path.display());
                let run = interpret::run(&after(pass, &module, level)).expect(&place);
                assert_eq!(run.output, expected, "{place}");
                assert!(*pass != LAST_PASS || level == Level::Os || run.steps < unoptimised.steps, "{place}");
            }
        }
    }
}

/// The listing of the procedure `f` at `-O2`.
fn listing(source: &str) -> String {
    let module = after(LAST_PASS, &lowered(Input::Text { name: "test.cmm", text: source.as_bytes() }), Level::O2);
    print::function(module.functions.iter().find(|function| function.name == "f").unwrap(), &module.globals)
}

#[test]
fn an_indexed_loop_steps_a_pointer_and_counts_down() {
    let source = "f(W_ p, W_ n, W_ k) { for (W_ i = 0; i < n; i += 1) { W_[p + 12 * i] = k * k; } }";
    let text = listing(source);
    let body = text.split("\nblock").find(|block| block.contains("store")).unwrap();
    let operations: Vec<&str> = body.lines().filter_map(|line| line.split(" = ").nth(1)?.split(' ').next()).collect();
    assert_eq!(operations, ["add", "add", "ne"], "\n{text}");
}

#[test]
fn the_passes_together_leave_only_the_operations_that_are_needed() {
    let counts = |source: &str, expected: &[(&str, usize)]| {
        let text = listing(source);
        for &(word, count) in expected {
            assert_eq!(text.split_whitespace().filter(|&other| other == word).count(), count, "`{word}` in\n{text}");
        }
    };
    // Exact code stays exact where it is inlined.
    let callee = "static inline exact g(W_ a, W_ m) { return (a ^ m); }";
    counts(&format!("{callee} f(W_ a, W_ m) {{ (a) = call g(a, m); return (a ^ m); }}"), &[("call", 0), ("xor", 2)]);

    // Storing a root back as a word is not redundant.
    let body = "Sp = Sp - 8; P_[Sp + 4] = p; xcall g(); W_ w = Sp[4]; Sp[4] = w; xcall g(); Sp = Sp + 8;";
    counts(&format!("f(gcptr p) {{ {body} }}"), &[("xstore", 2)]);

    // A private frame becomes variables.
    let body = "W_ p; reserve 1 = p { W_[p] = 1; while (W_[p] < n) { W_[p] = W_[p] * 6; } return (W_[p]); }";
    counts(&format!("f(W_ n) {{ {body} }}"), &[("load", 0), ("store", 0), ("xload", 0), ("xstore", 0), ("claim", 0)]);

    // What two arms have in common is computed once.
    let arms = "if (a & 1) { a = ((a * b) ^ 77) & 4095; } else { a = (a * b) & 4095; }";
    counts(&format!("f(W_ a, W_ b) {{ {arms} W_[b] = a; }}"), &[("mul", 1), ("branch", 0)]);
}
