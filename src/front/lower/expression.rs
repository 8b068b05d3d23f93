//! Expressions. A statement first makes all its calls, each of which leaves its result in a temporary variable, and
//! then evaluates the rest in order. So nothing but variables is live across a call, and a gcptr among them is a root:
//!
//! ```text
//! p->sum = f(x) + g(p->n);      =>      (t1) = call f(x);  (t2) = call g(p->n);  p->sum = t1 + t2;
//! ```

use smallvec::SmallVec;

use super::lowerer::{Lowerer, Lowering};
use crate::front::arith::Rvalue;
use crate::front::scope::Reported;
use crate::front::tree::{Expr, ExprKind, Place};

impl Lowerer<'_, '_> {
    /// From left to right, each after those in its arguments.
    pub fn make_calls(&mut self, expression: &Expr) -> Lowering<()> {
        match &expression.kind {
            _ if !expression.has_call => Ok(()),
            ExprKind::Apply(_, operands) => operands.iter().try_for_each(|operand| self.make_calls(operand)),
            ExprKind::Read(place) => self.make_calls_for(place),
            ExprKind::Call(call, temporary) => {
                let result = self.call(call)?[0];
                self.assign_variable(self.pieces[&(*temporary, 0)], result, call.span);
                self.end_call(call);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn make_calls_for(&mut self, place: &Place) -> Lowering<()> {
        place.address().map_or(Ok(()), |address| self.make_calls(address))
    }

    /// For an expression whose calls have been made.
    pub fn value(&mut self, expression: &Expr) -> Lowering<Rvalue> {
        let (ty, span) = (expression.ty.scalar(), expression.span);
        let value = match &expression.kind {
            ExprKind::Constant(constant) => constant.as_rvalue(&mut self.builder(span), ty),
            ExprKind::Read(place) => self.lvalue(place).and_then(|lvalue| self.load(lvalue))?,
            ExprKind::LocalAddress(local) => Rvalue::word(self.local_address(*local, span)),
            ExprKind::Label(label) => self.label_address(*label, span)?,
            ExprKind::Context => Rvalue::word(self.context(span)),
            ExprKind::Apply(operator, operands) => {
                let operands: SmallVec<[_; 3]> = operands.iter().map(|operand| self.value(operand)).collect();
                let operands = operands.into_iter().collect::<Lowering<SmallVec<[Rvalue; 3]>>>()?;
                self.arith(span).apply(*operator, &operands)
            }
            ExprKind::Call(_, temporary) => self.read_variable(self.pieces[&(*temporary, 0)], span),
            ExprKind::Supplied => self.supplied.ok_or(Reported)?,
            ExprKind::Error => Rvalue::new(ty, &[self.undefined(); 2][..ty.words()]),
        };
        Ok(value.retyped(ty))
    }
}
