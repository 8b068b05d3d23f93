//! The sinks of the taint analysis, which no secret may reach, and the messages about those that one does.

use rustc_hash::FxHashSet;

use super::graph::Taint;
use super::nodes::Node;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::ir::{BinaryOp, FloatOp, Op, Precision};
use crate::target::Core;

/// The most places that a message shows between a secret's origin and its leak.
const MOST_NOTES: usize = 6;

/// The origin of a secret that is read by what a `secret` procedure calls.
pub const PRESUMED: &str = "memory is secret in all that a `secret` procedure reaches";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leak {
    Condition,
    Address,
    CallTarget,
    ReturnAddress,
    StackPointer,
    CompareExchange,
    Division,
    LongMultiplication,
    DoubleArithmetic,
    Routine,
    RuntimeCall,
    PublicMemory,
    /// An argument of code that the check cannot see, or the memory that such an argument points to.
    Unseen(Receiver),
    UnseenByAddress(Receiver),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Import,
    Indirect,
    /// Another thread, a hook, a debugger and the like.
    Other,
}

pub struct Sink {
    pub node: Node,
    pub leak: Leak,
    pub span: Span,
}

impl Leak {
    /// How an operation's time depends on all its operands, if it does on this core.
    pub fn of(op: &Op, core: &Core) -> Option<Leak> {
        use FloatOp::{Div, Resize, Sqrt};
        match op {
            Op::Binary(BinaryOp::DivU | BinaryOp::DivS) | Op::Float(Div | Sqrt, _) => Some(Leak::Division),
            Op::MulWide { .. } | Op::MulAccumulate { .. } if core.slow_multiplier => Some(Leak::LongMultiplication),
            Op::Intrinsic(intrinsic) if intrinsic.row().record.time.varies_on(core) => Some(Leak::Routine),
            Op::Float(_, Precision::Double) | Op::Float(Resize, _) if core.variable_time_doubles => {
                Some(Leak::DoubleArithmetic)
            }
            Op::Binary(_) | Op::Unary(_) | Op::Compare(_) | Op::Select | Op::AddCarry | Op::SubBorrow => None,
            Op::MulWide { .. } | Op::MulAccumulate { .. } | Op::Intrinsic(_) | Op::Float(..) => None,
            Op::Context | Op::EntryStack | Op::InStack | Op::Claim(_) | Op::ReturnAddress | Op::StackCheck => None,
            Op::Classify | Op::Declassify | Op::Bind { .. } => None,
            // `value_flow` makes sinks of some of their operands.
            Op::Load(_) | Op::Store(_) | Op::XLoad(_) | Op::XStore(_) | Op::Atomic(..) | Op::System(_) => None,
            Op::SetSp | Op::Call(_) | Op::XCall(..) | Op::LeafCall | Op::CCall(_) => None,
        }
    }

    /// The others are only warnings, however the secret comes to them.
    pub fn can_be_error(self) -> bool {
        !matches!(self, Leak::DoubleArithmetic | Leak::Unseen(_) | Leak::UnseenByAddress(_))
    }

    fn message(self) -> String {
        let place = match self {
            Leak::Condition => "a condition or a switch",
            Leak::Address => "an address",
            Leak::CallTarget => "the target of a call",
            Leak::ReturnAddress => "a return address",
            Leak::StackPointer => "`Sp`",
            Leak::CompareExchange => "the comparison of a `%cmpxchg`",
            Leak::Division => "a division or a square root, whose time depends on its operands",
            Leak::LongMultiplication => "a long multiplication, whose time on a Cortex-M3 depends on its operands",
            Leak::DoubleArithmetic => "`float64` arithmetic, whose time on a Cortex-M7 depends on its operands",
            Leak::Routine => "an operation whose time depends on its operands",
            Leak::RuntimeCall => "a runtime call whose time depends on it",
            Leak::PublicMemory => "memory that is written `%public`",
            Leak::Unseen(_) => "code that cmmc cannot see",
            Leak::UnseenByAddress(_) => return "code that cmmc cannot see may get the address of a secret".to_owned(),
        };
        format!("a secret reaches {place}")
    }

    fn help(self) -> &'static str {
        match self {
            Leak::Condition => "choose with `%select(c, a, b)`; if it may be known, write `%declassify(...)`",
            Leak::Address => {
                "go through every entry and choose with `%select`; if it may be known, write `%declassify(...)`"
            }
            Leak::LongMultiplication => "multiply 16-bit halves, or compile for a later core",
            Leak::DoubleArithmetic => "compute with integers; if it may be known, write `%declassify(...)`",
            Leak::Unseen(Receiver::Import) | Leak::UnseenByAddress(Receiver::Import) => {
                "vouch for the callee with `import constant_time NAME;`, or pass `%declassify(...)`"
            }
            Leak::Unseen(Receiver::Indirect) | Leak::UnseenByAddress(Receiver::Indirect) => {
                "vouch for the callee by calling `%constant_time(...)` of its address, or pass `%declassify(...)`"
            }
            _ => "if it may be known, write `%declassify(...)`",
        }
    }
}

/// One message, which `begin` makes an error or a warning, for each place in the source where a sink is tainted.
pub fn report<'a>(
    sinks: impl Iterator<Item = &'a Sink>,
    taint: &Taint,
    begin: fn(Span, String) -> Diagnostic,
) -> Vec<Diagnostic> {
    let describe = |sink: &Sink| {
        let mut message = begin(sink.span, sink.leak.message()).help(sink.leak.help());
        let path = taint.path(sink.node, MOST_NOTES);
        let mut shown = FxHashSet::from_iter([sink.span]);
        let notes = path.iter().filter(|note| shown.insert(note.span));
        message.related.extend(notes.map(|note| (note.span, note.text.to_owned())));
        if path.first().is_some_and(|origin| origin.text == PRESUMED) {
            message = message.help("read what is not secret with `%public W_[...]`");
        }
        message
    };
    let mut reported = FxHashSet::default();
    sinks.filter(|sink| taint.contains(sink.node) && reported.insert(sink.span)).map(describe).collect()
}
