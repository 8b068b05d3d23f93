//! Leaks planted behind the source check's back, which must stop the build after the real back end has run.
//!
//! Each program is legal thanks to one `%declassify`. The plant turns that into a plain copy, as a faulty pass might.

use crate::front::syntax::Input;
use crate::ir::{BinaryOp, Module, Op};
use crate::options::Level;
use crate::pipeline::compile;
use crate::pipeline::testing::{lowered, options};

fn is_caught(text: &str, phrase: &str) {
    let legal = lowered(Input::Text { name: "planted.cmm", text: text.as_bytes() });
    let mut leaking = legal.clone();
    for function in &mut leaking.functions {
        let zero = function.constant(0);
        for inst in function.insts.values_mut().filter(|inst| inst.op == Op::Declassify) {
            inst.op = Op::Binary(BinaryOp::Or);
            inst.args.push(zero);
        }
    }
    for level in [Level::O0, Level::O1, Level::O2, Level::Os] {
        let error = |module: &Module| compile(&mut module.clone(), &options(level)).err();
        assert_eq!(error(&legal).map(|error| error.to_string()), None, "at {level:?}: {text}");
        let error = error(&leaking).unwrap_or_else(|| panic!("the leak passes at {level:?}: {text}"));
        assert!(error.pass == "check-constant-time" && error.message.contains(phrase), "{level:?}: {text}: {error}");
        assert_eq!(error.procedure.as_deref(), Some("f"));
    }
}

#[test]
fn each_kind_of_sink() {
    is_caught(r#"f(secret W_ k) { if (%declassify(k > 3)) { foreign "C" g(); } }"#, "which instructions run");
    is_caught("secret f(W_ p) { return (W_[%declassify(W_[p])]); }", "an address");
    is_caught("f(secret W_ k, W_ n) { return (%declassify(k) / n); }", "time depends on its data");
}

#[test]
fn into_and_out_of_a_callee() {
    let callee = "noinline g(W_ p) { return (W_[p]); }";
    is_caught(&format!("{callee} f(secret W_ k) {{ jump g(%declassify(k)); }}"), "passed to a procedure");
    let callee = "noinline g(secret W_ k) { call elsewhere(); return (k + 1); }";
    is_caught(&format!("{callee} f(W_ n) {{ (W_ k) = call g(n); return (W_[%declassify(k)]); }}"), "an address");
}

#[test]
fn through_a_cmm_frame_or_a_spill_slot() {
    is_caught("f(secret W_ k, W_ g) { call g(); call g(); return (W_[%declassify(k)]); }", "an address");
    let each = |statement: &str| (0..20).map(|i| statement.replace('#', &i.to_string())).collect::<String>();
    let (load, store) = (each("W_ x# = %volatile W_[p]; "), each("%volatile W_[p] = x#; "));
    let text = format!("f(W_ p) {{ secret W_ k = %volatile W_[p]; {load} {store} return (W_[%declassify(k)]); }}");
    is_caught(&text, "an address");
}
