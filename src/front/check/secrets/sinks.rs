//! The places that a secret may not reach, and the messages about those that one does.

use rustc_hash::FxHashSet;

use super::graph::{Graph, Reached};
use super::program::Node;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::ir::{BinaryOp, FloatOp, Op, Precision};
use crate::target::Cpu;

/// The most places that a message shows between a secret's origin and its leak.
const MOST_HOPS: usize = 6;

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
    /// An argument of code that the check cannot see, or memory that such an argument leads to.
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
    /// What an operation gives away of its operands on a core.
    pub fn of(op: &Op, cpu: Cpu) -> Option<Leak> {
        match op {
            Op::Binary(BinaryOp::DivU | BinaryOp::DivS) | Op::Float(FloatOp::Div | FloatOp::Sqrt, _) => {
                Some(Leak::Division)
            }
            Op::MulWide { .. } | Op::MulAccumulate { .. } if cpu.core().slow_multiplier => {
                Some(Leak::LongMultiplication)
            }
            Op::Intrinsic(intrinsic) if intrinsic.row().record.time.varies_on(cpu.core()) => Some(Leak::Routine),
            Op::Float(_, Precision::Double) | Op::Float(FloatOp::Resize, _) if cpu.core().variable_time_doubles => {
                Some(Leak::DoubleArithmetic)
            }
            _ => None,
        }
    }

    /// Whether a secret that comes to it directly is an error.
    fn is_refused(self) -> bool {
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

/// An error for each place that a secret reaches directly and may not.
pub fn errors(sinks: &[Sink], graph: &Graph, direct: &Reached) -> Vec<Diagnostic> {
    let refused = sinks.iter().filter(|sink| sink.leak.is_refused());
    messages(refused, graph, direct, |sink| Diagnostic::error(sink.span, sink.leak.message()))
}

pub fn warnings(sinks: &[Sink], graph: &Graph, secret: &Reached) -> Vec<Diagnostic> {
    messages(sinks.iter(), graph, secret, |sink| Diagnostic::warning(sink.span, sink.leak.message()))
}

fn messages<'a>(
    sinks: impl Iterator<Item = &'a Sink>,
    graph: &Graph,
    reached: &Reached,
    begin: impl Fn(&Sink) -> Diagnostic,
) -> Vec<Diagnostic> {
    let mut places = FxHashSet::default();
    let describe = |sink: &Sink| {
        let mut message = begin(sink).help(sink.leak.help());
        let path = graph.path(reached, sink.node, MOST_HOPS);
        let mut shown = FxHashSet::from_iter([sink.span]);
        let hops = path.iter().filter(|hop| shown.insert(hop.span));
        message.related.extend(hops.map(|hop| (hop.span, hop.text.to_owned())));
        if path.first().is_some_and(|origin| origin.text == PRESUMED) {
            message = message.help("read what is not secret with `%public W_[...]`");
        }
        message
    };
    sinks.filter(|sink| reached.contains(sink.node) && places.insert(sink.span)).map(describe).collect()
}

/// Said of a call in a `secret` procedure.
pub const PRESUMED: &str = "memory is secret in all that a `secret` procedure reaches";
