//! Models of the runtime's procedures. An object does not have their code, so images are checked against these too.

use crate::base::Scalar;
use crate::ir::Symbol;

/// What is promised of one of the runtime's procedures.
pub struct Service {
    pub symbol: Symbol,
    pub returns: Returns,
    pub handling: Handling,
    /// It may scan for roots, or let other code run that does.
    pub may_scan: bool,
    pub callers: Callers,
}

/// Who may call a service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    /// Handlers too.
    Any,
    /// Threads of any priority.
    Threads,
    /// The same, and handlers if this argument word, the timeout, is 0.
    ThreadsOrPolling(usize),
    /// Threads of priority 0, which own the heap and the collector.
    Lowest,
    /// The same, and a handler of a fault or one that never returns. It only reads the heap, which may be inconsistent.
    LowestOrDying,
}

/// What a procedure gives to its caller.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Returns {
    Never,
    /// At most this many words, the first of this type.
    Words(usize, Option<Scalar>),
    #[default]
    Unknown,
}

/// How a service handles its arguments, for the taint analysis. Its time may depend on any but its payload.
#[derive(Clone, Copy, Default)]
pub struct Handling {
    /// The argument word that it only hands on, which may therefore be secret.
    pub(super) payload: Option<usize>,
    /// It writes its payload to the console.
    pub(super) prints: bool,
    /// The argument word that other code may get from it.
    pub(super) escaping: Option<usize>,
    /// How it runs one argument on the next, if it does.
    pub starts: Option<Start>,
    /// The argument word that it runs.
    pub(super) started: usize,
    /// It may call a procedure by its address.
    pub(super) calls_back: bool,
    /// Its first result may be that of a procedure which was called by its address.
    pub(super) relays_result: bool,
    /// Its time depends on the memory at its first argument.
    pub(super) reads_memory: bool,
    /// Its first result is the address of new memory.
    pub(super) allocates: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Thread,
    /// Its first result is the procedure's.
    Call,
}

impl Handling {
    pub fn of(name: &str) -> Self {
        let plain = Self::default();
        let forwards = |word| Self { payload: Some(word), escaping: Some(word), ..plain };
        let starts = |start| Self { starts: Some(start), calls_back: true, ..forwards(1) };
        match name {
            "spawn" | "spawn_fixed" => starts(Start::Thread),
            "spawn_at" => Self { started: 1, payload: Some(2), escaping: Some(2), ..starts(Start::Thread) },
            "spawn_gc" => Self { payload: None, ..starts(Start::Thread) },
            "try" => Self { relays_result: true, ..starts(Start::Call) },
            "call_c" => Self { escaping: Some(1), calls_back: true, relays_result: true, ..plain },
            "throw" => Self { escaping: Some(0), ..plain },
            "join" | "join_for" => Self { relays_result: true, ..plain },
            "send" | "try_send" | "send_for" => forwards(1),
            "suspend" => forwards(0),
            "resume" => Self { calls_back: true, relays_result: true, ..forwards(1) },
            "cont_new" | "for_each_root" => Self { calls_back: true, ..plain },
            "print_char" => Self { payload: Some(0), prints: true, ..plain },
            "print_str" | "format_text" | "panic" | "select" | "select_after" | "gc_root" => {
                Self { reads_memory: true, ..plain }
            }
            "alloc" | "gc_alloc" => Self { allocates: true, ..plain },
            _ => plain,
        }
    }
}
