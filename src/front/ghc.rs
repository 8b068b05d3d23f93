//! The parts of GHC's Cmm that cmmc leaves out: each gets an error that says what to write instead.

use crate::base::{Diagnostic, Span};
use crate::front::syntax::ast::Name;

fn refusal(span: Span, what: &str, help: &str) -> Diagnostic {
    Diagnostic::error(span, format!("{what} is GHC's, and cmmc does not have it")).help(help)
}

/// `CLOSURE` or `INFO_TABLE*`.
pub fn definition(word: &Name) -> Diagnostic {
    let help = match word.text.as_str() {
        "CLOSURE" => "write the object's words in a `section \"data\"`",
        "INFO_TABLE_RET" => "write a plain procedure or a label, and store its address in `Sp[0]`",
        _ => "write a plain procedure, `name(...) { ... }`; `gc_alloc` makes heap objects",
    };
    refusal(word.span, &format!("`{}`", word.text), help)
}

pub fn unwind(word: &Name) -> Diagnostic {
    refusal(word.span, "`unwind`", "leave it out: `-g` describes every frame to the debugger")
}

const PUSH_A_FRAME: &str = "lower `Sp`, and store the frame's words in `Sp[0]`, `Sp[4]` and so on";

/// The first list of `jump f(frame)(arguments);`.
pub fn jump_frame(span: Span) -> Diagnostic {
    refusal(span, "a `jump` that pushes a frame", PUSH_A_FRAME)
}

/// `NAME(...)` as a statement, if that is `push` or one of the macros of GHC's runtime.
pub fn statement(text: &str, span: Span) -> Option<Diagnostic> {
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    let help = if text == "push" {
        PUSH_A_FRAME
    } else if has_prefix(&["STK_CHK"]) {
        "leave it out: the compiler checks the stack"
    } else if has_prefix(&["HP_CHK", "ALLOC_P", "MAYBE_GC", "CHECK_GC", "GC_PRIM", "SET_HDR", "SET_ARR_HDR"]) {
        "allocate with `gc_alloc` or `alloc`, or compare `Hp` with `HpLim` yourself"
    } else if has_prefix(&["TICK_", "CCS_", "CCCS_", "ENTER_CCS", "LDV_", "OVERWRITING_CLOSURE"]) {
        "leave it out: `cmmc run --cycles` gives a profile"
    } else if has_prefix(&["LOAD_THREAD_STATE", "SAVE_THREAD_STATE", "OPEN_NURSERY", "CLOSE_NURSERY", "YIELD_"]) {
        "use the runtime's `spawn` and `yield`"
    } else if has_prefix(&["PUSH_UPD_FRAME", "SAVE_REGS", "RESTORE_REGS", "ENTER", "LOAD_INFO"]) {
        "write the loads, stores and jumps that it stands for"
    } else {
        return None;
    };
    Some(refusal(span, &format!("`{text}`"), help))
}

/// A `%op` that reads GHC's heap objects.
pub fn operator(name: &Name) -> Option<Diagnostic> {
    let text = name.text.as_str();
    let is_layout = text.starts_with("INFO_") || text.ends_with("_INFO") || text == "GET_ENTRY";
    is_layout.then(|| refusal(name.span, &format!("`%{text}`"), "load from your own objects' layout with `W_[...]`"))
}

/// A prim that only GHC has.
pub fn prim(name: &Name) -> Option<Diagnostic> {
    const LIBM: [&str; 16] = [
        "pow", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "log", "log1p",
        "exp", "expM1",
    ];
    let text = name.text.as_str();
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    let libm = |suffix| text.strip_suffix(suffix).filter(|stem| LIBM.contains(stem)).map(str::to_ascii_lowercase);
    let help = if let Some(function) = libm("32f").map(|stem| stem + "f").or_else(|| libm("64f")) {
        format!("call the C library: `(y) = ccall {function}(x);`")
    } else if has_prefix(&["pdep", "pext"]) {
        "write a loop over the mask's bits".into()
    } else if matches!(text, "suspendThread" | "resumeThread") {
        "use the runtime's `suspend` and `resume`".into()
    } else if text.ends_with("64") && has_prefix(&["mul2"]) {
        "multiply the halves with `prim %mul2u_32` or `prim %umaal`".into()
    } else if text.ends_with("64") && has_prefix(&["cmpxchg", "xchg", "fetch_", "load_", "store_"]) {
        WIDE_ATOMICS.into()
    } else {
        return None;
    };
    Some(refusal(name.span, &format!("`prim %{text}`"), &help))
}

pub const WIDE_ATOMICS: &str = "put plain accesses between `(m) = prim %irq_save();` and `prim %irq_restore(m);`";

/// What to write instead, if this is the name of one of GHC's registers.
pub fn register_help(name: &str) -> Option<&'static str> {
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let is_numbered = stem.len() < name.len() && !name[stem.len()..].starts_with('0');
    Some(match (stem, is_numbered) {
        ("R", true) => "the registers are `R1` to `R10`; `call`, `jump` and `return` take up to 64 words in a list",
        ("P", true) => "write `R1` to `R10`, and assign one to a `gcptr` variable",
        ("F" | "D" | "L", true) => "pass it in an argument list, where each of its words travels in an R register",
        ("XMM" | "YMM" | "ZMM", true) => "there are no vectors: work on each element",
        _ => match name {
            "HpAlloc" | "CurrentNursery" => "keep your allocator's state in `Hp`, `HpLim` and a `section`",
            "BaseReg" | "CurrentTSO" | "CCCS" => "keep such state in a `section`, or pass it as an argument",
            "MachSp" | "UnwindReturnReg" => "read the machine's stack pointer with `(x) = prim %mrs(\"MSP\");`",
            _ => return None,
        },
    })
}

/// A name in an expression, if it is a register or constant that only GHC has.
pub fn value(name: &str, span: Span) -> Option<Diagnostic> {
    if matches!(name, "SIZEOF_StgHeader" | "SIZEOF_StgInfoTable") {
        return Some(refusal(span, &format!("`{name}`"), "define your own objects' layout with a `struct`"));
    }
    register_help(name).map(|help| refusal(span, &format!("the register `{name}`"), help))
}
