//! Where the AAPCS puts each word of a C function's arguments and results.

/// A C argument or result, as far as the AAPCS cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CType {
    Word,
    Long,
    Float,
    Double,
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
        let words: u32 = if matches!(ty, CType::Long | CType::Double) { 2 } else { 1 };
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
    use super::CPlace::*;
    use super::{CSignature, CType};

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
