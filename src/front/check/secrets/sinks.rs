//! The sinks of the taint analysis, which no secret may reach, and the messages about those that one does.

use rustc_hash::FxHashSet;

use super::graph::{Node, Taint};
use crate::base::{Diagnostic, Severity, Span};
use crate::ir::{BinaryOp, FloatOp, Op, Precision};
use crate::target::Core;

/// The most places that a message shows between a secret's origin and its leak.
const MOST_NOTES: usize = 6;

/// The origin of a secret that is read by what a `secret` procedure calls.
pub const PRESUMED: &str = "memory is secret in all that a `secret` procedure reaches";

/// A way in which a secret may show, with the words of its message.
#[derive(Clone, Copy)]
pub struct Leak {
    /// What the secret reaches.
    what: &'static str,
    help: &'static str,
    /// Otherwise it is only a warning, however the secret comes to it.
    pub can_be_error: bool,
    /// What leaks is not an argument of unseen code, but the memory that it points to.
    is_by_address: bool,
}

pub struct Sink {
    pub node: Node,
    pub leak: Leak,
    pub span: Span,
}

impl Leak {
    pub const CONDITION: Self = Self::error("a condition or a switch")
        .help("choose with `%select(c, a, b)`; if it may be known, write `%declassify(...)`");
    pub const ADDRESS: Self = Self::error("an address")
        .help("go through every entry and choose with `%select`; if it may be known, write `%declassify(...)`");
    pub const CALL_TARGET: Self = Self::error("the target of a call");
    pub const RETURN_ADDRESS: Self = Self::error("a return address");
    pub const STACK_POINTER: Self = Self::error("`Sp`");
    pub const COMPARE_EXCHANGE: Self = Self::error("the comparison of a `%cmpxchg`");
    pub const ROUTINE: Self = Self::error("an operation whose time depends on its operands");
    pub const RUNTIME_CALL: Self = Self::error("a runtime call whose time depends on it");
    pub const PUBLIC_MEMORY: Self = Self::error("memory that is `public` or `%public`");
    const DIVISION: Self = Self::error("a division or a square root, whose time depends on its operands");
    const LONG_PRODUCT: Self = Self::error("a long multiplication, whose time on a Cortex-M3 depends on its operands")
        .help("multiply 16-bit halves, or compile for a later core");
    const DOUBLE: Self = Self::warning("`float64` arithmetic, whose time on a Cortex-M7 depends on its operands")
        .help("compute with integers; if it may be known, write `%declassify(...)`");
    /// Another thread, a hook, a debugger and the like.
    pub const UNSEEN: Self = Self::warning("code that cmmc cannot see");
    pub const IMPORTED_CALL: Self =
        Self::UNSEEN.help("vouch for the callee with `import constant_time NAME;`, or pass `%declassify(...)`");
    pub const INDIRECT_CALL: Self = Self::UNSEEN
        .help("vouch for the callee by calling `%constant_time(...)` of its address, or pass `%declassify(...)`");

    const fn error(what: &'static str) -> Self {
        Self { what, help: "if it may be known, write `%declassify(...)`", can_be_error: true, is_by_address: false }
    }

    const fn warning(what: &'static str) -> Self {
        Self { can_be_error: false, ..Self::error(what) }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub fn by_address(self) -> Self {
        Self { is_by_address: true, ..self }
    }

    /// How an operation's time depends on all its operands, if it does on this core.
    pub fn of(op: &Op, core: &Core) -> Option<Leak> {
        use FloatOp::{Div, Resize, Sqrt};
        match op {
            Op::Binary(BinaryOp::DivU | BinaryOp::DivS) | Op::Float(Div | Sqrt, _) => Some(Leak::DIVISION),
            Op::MulWide { .. } | Op::MulAccumulate { .. } if core.slow_multiplier => Some(Leak::LONG_PRODUCT),
            Op::Intrinsic(intrinsic) if intrinsic.row().record.time.varies_on(core) => Some(Leak::ROUTINE),
            Op::Float(_, Precision::Double) | Op::Float(Resize, _) if core.variable_time_doubles => Some(Leak::DOUBLE),
            Op::Binary(_) | Op::Unary(_) | Op::Compare(_) | Op::Select | Op::AddCarry | Op::SubBorrow => None,
            Op::MulWide { .. } | Op::MulAccumulate { .. } | Op::Intrinsic(_) | Op::Float(..) => None,
            Op::Context | Op::EntryStack | Op::InStack | Op::Claim(_) | Op::ReturnAddress | Op::StackCheck => None,
            Op::Classify | Op::Declassify | Op::Bind { .. } => None,
            // `value_flow` makes sinks of some of their operands.
            Op::Load(_) | Op::Store(_) | Op::XLoad(_) | Op::XStore(_) | Op::Atomic(..) | Op::System(_) => None,
            Op::SetSp | Op::Call(_) | Op::XCall(..) | Op::LeafCall | Op::CCall(_) => None,
        }
    }
}

/// One message for each place in the source where a sink is tainted, among those that can have this severity.
pub fn report(sinks: &[Sink], taint: &Taint, severity: Severity) -> Vec<Diagnostic> {
    let describe = |&Sink { node, leak, span }: &Sink| {
        let text = match leak.is_by_address {
            true => format!("{} may get the address of a secret", leak.what),
            false => format!("a secret reaches {}", leak.what),
        };
        let mut message = Diagnostic { severity, ..Diagnostic::error(span, text).help(leak.help) };
        let (path, mut shown) = (taint.path(node, MOST_NOTES), FxHashSet::from_iter([span]));
        let notes = path.iter().filter(|note| shown.insert(note.span));
        message.related.extend(notes.map(|note| (note.span, note.text.to_owned())));
        let is_presumed = path.first().is_some_and(|origin| origin.text == PRESUMED);
        if is_presumed { message.help("read what is not secret with `%public W_[...]`") } else { message }
    };
    let mut reported = FxHashSet::default();
    let sinks = sinks.iter().filter(|sink| severity == Severity::Warning || sink.leak.can_be_error);
    sinks.filter(|sink| taint.contains(sink.node) && reported.insert(sink.span)).map(describe).collect()
}
