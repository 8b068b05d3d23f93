//! What the runtime's procedures do with their arguments. An object does not have their code, so images go by this too.

/// How one of the runtime's procedures treats secrets. Its time may depend on any argument but a carried one.
#[derive(Clone, Copy, Default)]
pub struct Handling {
    /// The argument word that it only hands on, which may therefore be secret.
    pub(super) carried: Option<usize>,
    /// The argument word that other code may get from it.
    pub(super) passes_on: Option<usize>,
    /// How it runs its first argument on its second, if it does.
    pub starts: Option<Start>,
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
        let carried = match name {
            "send" | "try_send" | "spawn" | "spawn_fixed" | "resume" | "try" => Some(1),
            "suspend" | "print_char" => Some(0),
            _ => None,
        };
        let passes_on = match name {
            "spawn_gc" => Some(1),
            "throw" => Some(0),
            "print_char" => None,
            _ => carried,
        };
        let starts = match name {
            "spawn" | "spawn_fixed" | "spawn_gc" => Some(Start::Thread),
            "try" => Some(Start::Call),
            _ => None,
        };
        Handling {
            carried,
            passes_on,
            starts,
            calls_back: starts.is_some() || matches!(name, "cont_new" | "resume" | "for_each_root"),
            relays_result: matches!(name, "try" | "join" | "join_for" | "resume"),
            reads_memory: matches!(name, "print_str" | "panic" | "select" | "gc_root"),
            allocates: matches!(name, "alloc" | "gc_alloc"),
        }
    }
}
