//! Calls of the routines that stand in for instructions.

use super::{Arith, Rvalue, Scalar};
use crate::front::scope::Namespace;
use crate::ir::{CCallInfo, Op, RoutineKind, ValueDef, Values};
use crate::options::Product;
use crate::target::abi::CSignature;

#[derive(Clone, Copy)]
pub(super) enum Routine {
    /// Every C toolchain has it, with just the meaning needed, so only an image takes it from the support files.
    Standard(&'static str),
    /// C's counterpart is missing, is wrong, or leaves undefined what the language defines.
    Own(&'static str),
    /// The standard one, but for an object through a routine of ours that steers clear of a flaw in some toolchains.
    Guarded { standard: &'static str, guard: &'static str },
}

impl Arith<'_, '_> {
    /// Calls a routine that only computes.
    pub(super) fn compute(&mut self, routine: Routine, arguments: &[Rvalue], result: Scalar) -> Rvalue {
        self.call(routine, arguments, result, RoutineKind::Arithmetic)
    }

    /// Floats travel in core registers under every float ABI.
    pub(super) fn call(&mut self, routine: Routine, arguments: &[Rvalue], result: Scalar, kind: RoutineKind) -> Rvalue {
        let is_image = self.scope.options.product == Product::Image;
        let is_this = |name| self.scope.existing(Namespace::Support, name) == Some(self.ir.function.symbol);
        let symbol = match routine {
            Routine::Guarded { guard, .. } if !is_image && !is_this(guard) => {
                self.scope.require(Namespace::Support, guard)
            }
            Routine::Standard(name) | Routine::Guarded { standard: name, .. } if !is_image => {
                self.scope.require(Namespace::Program, name)
            }
            Routine::Standard(name) | Routine::Own(name) | Routine::Guarded { standard: name, .. } => {
                self.scope.require(Namespace::Support, name)
            }
        };
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.c_type()).collect();
        let signature = CSignature::new(&types, &[result.c_type()], false);
        let mut words = Values::from_slice(&[self.ir.function.immediate(ValueDef::Address(symbol, 0))]);
        words.extend(Rvalue::all_words(arguments));
        let op = Op::CCall(Box::new(CCallInfo::new(signature, Some(kind))));
        Rvalue::new(result, &self.ir.emit(op, &words, result.words()))
    }
}
