//! Splits unaligned accesses into bytes, for a target that has none. A volatile one must stay a single access.
//!
//! ```text
//! before:  x = bits16^[p];
//! after:   x = bits8[p] | bits8[p + 1] << 8;
//! ```

use crate::ir::{Access, Builder, Context, Function, Op, Size, Value, reachable};
use crate::middle::opt::Replacements;

pub fn split_unaligned(function: &mut Function, context: &Context) {
    if context.options.target.unaligned {
        return;
    }
    let mut replacements = Replacements::default();
    for block in reachable(function) {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            let Some(access) = data.op.access().filter(|access| access.unaligned && !access.volatile) else {
                function.blocks[block].insts.push(inst);
                continue;
            };
            let ir = &mut Builder::new(function, block, data.span, data.exact);
            if data.op.is_load() {
                let word = load_bytes(ir, data.args[0], access);
                replacements.set(function, data.results[0], word);
            } else {
                store_bytes(ir, data.args[0], data.args[1], access);
            }
        }
    }
    replacements.apply(function);
}

/// The access of each byte, and the shift to its place in the word.
fn bytes(whole: Access) -> impl Iterator<Item = (Access, u32)> {
    let byte = Access { size: Size::Byte, unaligned: false, ..whole };
    (0..whole.size.bytes()).map(move |at| (Access { offset: whole.offset.wrapping_add_unsigned(at), ..byte }, 8 * at))
}

fn load_bytes(ir: &mut Builder, address: Value, access: Access) -> Value {
    let zero = ir.constant(0);
    bytes(access).fold(zero, |word, (byte, shift)| {
        let loaded = ir.emit(Op::Load(byte), &[address], 1)[0];
        let placed = ir.shl(loaded, shift);
        ir.or(placed, word)
    })
}

fn store_bytes(ir: &mut Builder, address: Value, word: Value, access: Access) {
    for (byte, shift) in bytes(access) {
        let low = ir.shr(word, shift);
        ir.emit(Op::Store(byte), &[address, low], 0);
    }
}
