//! The loads and stores that stand in for a call of a routine on a short block of memory, for lowering and for the
//! optimiser alike.

use crate::ir::{Access, Builder, Op, Size, Value, Values};

/// How many words of a copy are loaded before they are stored: enough to pipeline, and few enough for the registers.
const COPY_GROUP: usize = 4;

/// The widest accesses that cover a block, as offsets from its start.
pub struct BlockAccesses(Vec<Access>);

impl BlockAccesses {
    /// `None` if that takes more than `most`. An alignment of 0 counts as 1.
    pub fn new(length: u32, alignment: u32, most: usize) -> Option<Self> {
        let (mut pieces, mut offset) = (Vec::new(), 0);
        while offset < length {
            let size = [Size::Word, Size::Half, Size::Byte].into_iter().find(|size| size.bytes() <= length - offset)?;
            let unaligned = !alignment.max(1).is_multiple_of(size.bytes());
            pieces.push(Access { unaligned, ..Access::new(size, offset as i32) });
            offset += size.bytes();
            if pieces.len() > most {
                return None;
            }
        }
        Some(Self(pieces))
    }

    /// Blocks that may overlap are loaded whole before any store.
    pub fn copy(&self, ir: &mut Builder, to: Value, from: Value, may_overlap: bool, secret: bool) {
        for group in self.0.chunks(if may_overlap { usize::MAX } else { COPY_GROUP }) {
            let load = |&piece| ir.emit(Op::Load(Access { secret, ..piece }), &[from], 1)[0];
            let words: Values = group.iter().map(load).collect();
            for (&piece, word) in group.iter().zip(words) {
                ir.emit(Op::Store(piece), &[to, word], 0);
            }
        }
    }

    /// A word that has this byte four times.
    pub fn pattern(ir: &mut Builder, byte: Value) -> Value {
        let byte = ir.and(byte, 0xff);
        ir.mul(byte, 0x0101_0101)
    }

    pub fn fill(&self, ir: &mut Builder, to: Value, pattern: Value) {
        for &piece in &self.0 {
            ir.emit(Op::Store(piece), &[to, pattern], 0);
        }
    }

    /// A word that is 0 only if two blocks are equal.
    pub fn difference(&self, ir: &mut Builder, blocks: [Value; 2]) -> Value {
        let zero = ir.constant(0);
        self.0.iter().fold(zero, |so_far, &piece| {
            let [a, b] = blocks.map(|block| ir.emit(Op::Load(piece), &[block], 1)[0]);
            let differing = ir.xor(a, b);
            ir.or(so_far, differing)
        })
    }
}
