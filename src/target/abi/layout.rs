//! The runtime's data that generated code and debuggers read.

/// Byte offsets in the context block, which every `foreign "C"` procedure that runs Cmm makes at the machine sp.
pub mod context {
    /// `SpLim`. An entry sets it to the low end of its Cmm stack.
    pub const SP_LIM: i32 = 0;
    /// 1 in the scheduler's context while nothing needs its attention. An entry sets it to 0.
    pub const CALM: i32 = 4;
    /// The upper end of the entry's own Cmm stack, set by the entry.
    pub const ENTRY_TOP: i32 = 8;
    /// Words for the runtime, which an entry leaves unset, come next; then argument and result words past the tenth.
    pub const EXTRA_WORDS: i32 = 32;
}
