//! What typing an expression gives, before its context has had its say.

use crate::front::tree::{Expr, Place};

/// An untyped expression is made of untyped literals, and has no tree yet.
pub enum Inferred {
    Typed(Expr),
    Untyped { is_float: bool },
}

/// What an expression stands for, before anything is read.
pub enum Operand {
    Place(Place),
    Value(Inferred),
}

impl From<Expr> for Operand {
    fn from(value: Expr) -> Self {
        Operand::Value(Inferred::Typed(value))
    }
}
