//! The calling conventions' constants, and where the AAPCS puts each word.

/// Changes whenever objects of the previous version would no longer work with new ones.
pub const CONVENTION_VERSION: u32 = 1;

/// Begins the ELF name of everything in the runtime, so that none clashes with the firmware's.
pub const RUNTIME_PREFIX: &str = "__cmm1_";

/// Argument and result words that travel in registers.
pub const REGISTER_WORDS: usize = 10;

/// The most argument or result words.
pub const MAX_WORDS: usize = 64;

/// The Cmm stack, below the return address, that an object sets aside for a call into `libcmmrt.a`. Building the
/// archive fails if a bounded procedure of the runtime needs more.
pub const RUNTIME_CALL_BUDGET: u32 = 64;

/// In the halfword before a procedure's public entry: it has no bound that fits there.
pub const UNBOUNDED_NEED: u16 = u16::MAX;

/// Called by a failed stack check, with the lowest address needed in r7 and the context block at sp. Gives back that
/// address in r7 as it is after the move, and keeps every other register but r12, lr and the flags.
pub const GROW_STUB: &str = "__cmm1_grow";

/// The same for a procedure whose machine frame is open: the word at sp holds the context block's address.
pub const GROW_IN_FRAME_STUB: &str = "__cmm1_grow_in_frame";

/// Makes the whole check and then does as `GROW_STUB`, for code that is to be small.
pub const CHECK_STUB: &str = "__cmm1_check";

pub const STACK_STUBS: [&str; 3] = [GROW_STUB, GROW_IN_FRAME_STUB, CHECK_STUB];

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

/// Which words of the frame above an xcall's Sp hold gcptrs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FrameMap {
    /// From the xcall's Sp to the procedure's own return address; 0 if that is not constant.
    pub words: u32,
    /// Indices from the xcall's Sp, ascending.
    pub roots: Vec<u32>,
}

/// A C argument or result, as far as the AAPCS cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CType {
    Word,
    Long,
    Float,
    Double,
}

impl CType {
    fn words(self) -> u32 {
        if matches!(self, CType::Long | CType::Double) { 2 } else { 1 }
    }
}

/// Where one word of a C argument or result travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CPlace {
    Core(u8),
    /// One of s0 to s15.
    Float(u8),
    /// A byte offset from sp at the call.
    Stack(u32),
}

/// A place for each word, low words first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CSignature {
    pub arguments: Vec<CPlace>,
    pub results: Vec<CPlace>,
    pub stack_bytes: u32,
}

impl CSignature {
    /// `float_registers` is for the hard-float ABI, but neither for variadic functions nor for `__aeabi_` routines.
    /// Only the latter have several results.
    pub fn new(arguments: &[CType], results: &[CType], float_registers: bool) -> Self {
        let (arguments, stack_bytes) = place(arguments, float_registers);
        Self { arguments, results: place(results, float_registers).0, stack_bytes }
    }
}

fn place(types: &[CType], float_registers: bool) -> (Vec<CPlace>, u32) {
    let mut places = Vec::new();
    let (mut next_core, mut stack, mut free_floats) = (0u32, 0u32, 0xffffu32);
    for &ty in types {
        let words = ty.words();
        if float_registers && matches!(ty, CType::Float | CType::Double) {
            // A float fills a gap that a double left, until one of either has gone to the stack.
            let mask = (1 << words) - 1;
            if let Some(first) = (0..16).step_by(words as usize).find(|first| free_floats >> first & mask == mask) {
                free_floats &= !(mask << first);
                places.extend((first..first + words).map(|register| CPlace::Float(register as u8)));
                continue;
            }
            free_floats = 0;
        } else {
            let first = next_core.next_multiple_of(words);
            next_core = first + words;
            if next_core <= 4 {
                places.extend((first..next_core).map(|register| CPlace::Core(register as u8)));
                continue;
            }
        }
        stack = stack.next_multiple_of(4 * words);
        places.extend((0..words).map(|word| CPlace::Stack(stack + 4 * word)));
        stack += 4 * words;
    }
    (places, stack)
}

#[cfg(test)]
mod tests {
    use super::{CPlace::*, CSignature, CType};

    #[test]
    fn a_skipped_core_register_stays_empty() {
        let signature = CSignature::new(&[CType::Word, CType::Long, CType::Word, CType::Long], &[], false);
        assert_eq!(signature.arguments, [Core(0), Core(2), Core(3), Stack(0), Stack(8), Stack(12)]);
        assert_eq!(signature.stack_bytes, 16);
    }

    #[test]
    fn a_float_fills_the_gap_before_a_double() {
        let signature = CSignature::new(&[CType::Float, CType::Double, CType::Word, CType::Float], &[], true);
        assert_eq!(signature.arguments, [Float(0), Float(2), Float(3), Core(0), Float(1)]);
    }
}
