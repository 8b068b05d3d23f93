//! An instruction of `target/intrinsics/`, or its meaning in basic operations on a core that lacks it.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::{Arith, Rvalue, Scalar};
use crate::ir::{BinaryOp, Builder, Intrinsic, Op, Value};
use crate::target::Target;
use crate::target::meaning::{Reading, WideOp};

impl Arith<'_, '_> {
    /// As an `%op`. A constant after the registers' operands is part of the intrinsic already.
    pub(super) fn intrinsic_operator(&mut self, intrinsic: Intrinsic, operands: &[Rvalue], ty: Scalar) -> Rvalue {
        let words = Rvalue::all_words(operands);
        Rvalue::new(ty, &self.intrinsic(intrinsic, &words[..intrinsic.row().uses.len()]))
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, operands: &[Value]) -> SmallVec<[Value; 2]> {
        if self.scope.options.target.has(intrinsic.row().record.needs) {
            return self.ir.emit(Op::Intrinsic(intrinsic), operands, intrinsic.row().defs.len());
        }
        let expander = Expander(RefCell::new(&mut self.ir), self.scope.options.target);
        let results = intrinsic.read(&expander, operands.iter().map(|value| value.as_u32()));
        results.into_iter().map(Value::from_u32).collect()
    }
}

/// Emits what it reads. Its handles are the numbers of values.
struct Expander<'a, 'f>(RefCell<&'a mut Builder<'f>>, Target);

impl Reading for Expander<'_, '_> {
    fn constant(&self, word: u32) -> u32 {
        self.0.borrow_mut().constant(word).as_u32()
    }

    fn binary(&self, op: BinaryOp, a: u32, b: u32) -> u32 {
        self.0.borrow_mut().binary(op, Value::from_u32(a), Value::from_u32(b)).as_u32()
    }

    fn wide(&self, op: WideOp, args: &[u32]) -> SmallVec<[u32; 2]> {
        let args: Vec<Value> = args.iter().copied().map(Value::from_u32).collect();
        self.0.borrow_mut().emit(op.into(), &args, 2).iter().map(|value| value.as_u32()).collect()
    }

    fn saturate(&self, word: u32, signed: bool, bits: u32) -> Option<u32> {
        let saturation = Intrinsic::saturation(signed, bits as u8);
        let emit = || self.0.borrow_mut().emit(Op::Intrinsic(saturation), &[Value::from_u32(word)], 1)[0].as_u32();
        self.1.has(saturation.row().record.needs).then(emit)
    }
}
