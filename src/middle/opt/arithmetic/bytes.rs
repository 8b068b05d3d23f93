//! Byte provenance: where each byte of a word comes from, through shifts, masks and joins of whole bytes.
//!
//! ```text
//! (x >> 24) | (y << 8) & 0xff00     is  [byte 3 of x, byte 0 of y, 0, 0], lowest first
//! ```

use rustc_hash::FxHashMap;

use super::stretch::Stretch;
use crate::ir::BinaryOp::*;
use crate::ir::{InstData, Intrinsic, Op, UnaryOp, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Byte {
    Known(u8),
    /// With its index in that value.
    Of(Value, usize),
}

pub const ZERO: Byte = Byte::Known(0);

#[derive(Clone, Copy)]
pub struct Provenance {
    pub bytes: [Byte; 4],
    /// The instructions that only serve to put them together. A shift that a join can do counts as none.
    pub cost: usize,
}

/// For the values of one stretch.
pub struct Provenances(FxHashMap<Value, Provenance>);

impl Provenances {
    pub fn new(stretch: &Stretch) -> Self {
        let mut found = Self(FxHashMap::default());
        for inst in (0..stretch.insts.len()).map(|position| stretch.at(position)).filter(|inst| !inst.exact) {
            if let Some(bytes) = found.transfer(stretch, inst) {
                let own = usize::from(!matches!(inst.op, Op::Binary(Shl | Shr | Sar) | Op::Load(_)));
                let private = inst.args.iter().filter(|&&arg| stretch.uses[arg] == 1 && !inst.op.is_load());
                let cost = own + private.map(|&arg| found.of(stretch, arg).cost).sum::<usize>();
                found.0.insert(inst.results[0], Provenance { bytes, cost });
            }
        }
        found
    }

    pub fn of(&self, stretch: &Stretch, value: Value) -> Provenance {
        self.0.get(&value).copied().unwrap_or_else(|| {
            let known = stretch.known(value).map(|word| word.to_le_bytes().map(Byte::Known));
            Provenance { bytes: known.unwrap_or(std::array::from_fn(|index| Byte::Of(value, index))), cost: 0 }
        })
    }

    fn transfer(&self, stretch: &Stretch, inst: &InstData) -> Option<[Byte; 4]> {
        let &[result] = &inst.results[..] else { return None };
        let operand = |index: usize| self.of(stretch, inst.args[index]).bytes;
        let each = |byte: &dyn Fn(usize) -> Option<Byte>| {
            Some(std::array::from_fn(|index| byte(index).unwrap_or(Byte::Of(result, index))))
        };
        match (&inst.op, inst.args.get(1).and_then(|&arg| stretch.known(arg))) {
            (Op::Load(access), _) => each(&|index| (index as u32 >= access.size.bytes()).then_some(ZERO)),
            (&Op::Binary(op @ (Shl | Shr | Sar | Rotr)), Some(count @ (8 | 16 | 24))) => {
                let (from, by) = (operand(0), count as usize / 8);
                each(&|index| match op {
                    Shl => Some(index.checked_sub(by).map_or(ZERO, |at| from[at])),
                    Rotr => Some(from[(index + by) % 4]),
                    _ => from.get(index + by).copied().or((op == Shr).then_some(ZERO)),
                })
            }
            (Op::Binary(And), Some(mask)) => {
                let from = operand(0);
                each(&|index| match (mask.to_le_bytes()[index], from[index]) {
                    (0, _) | (_, ZERO) => Some(ZERO),
                    (mask, byte) => (mask == 0xff).then_some(byte),
                })
            }
            (Op::Binary(Or | Xor | Add), None) => {
                let (a, b) = (operand(0), operand(1));
                let join = |index: usize| if a[index] == ZERO { b[index] } else { a[index] };
                (0..4).all(|index| a[index] == ZERO || b[index] == ZERO).then(|| std::array::from_fn(join))
            }
            (&Op::Unary(op), _) => {
                let (from, kept) = (operand(0), if op == UnaryOp::SignExtend8 { 1 } else { 2 });
                each(&|index| (index < kept).then_some(from[index]))
            }
            (Op::Intrinsic(Intrinsic::Rev), _) => each(&|index| Some(operand(0)[3 - index])),
            _ => None,
        }
    }
}
