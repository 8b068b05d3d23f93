//! How a debugger computes an address in one of the stacks.

use gimli::write::Expression;
use gimli::{Register, constants};

use super::facts::{Holder, KnownFacts};
use crate::backend::code::StackPosition::{self, Cmm, Machine};
use crate::target::Reg;

pub fn register(register: Reg) -> Register {
    Register(register.0 as u16)
}

/// A register plus a constant, or the word there plus another.
#[derive(Clone, Copy, PartialEq)]
pub struct StackPath {
    base: Reg,
    offset: i64,
    after_load: Option<i64>,
}

impl StackPath {
    pub fn to(known: &KnownFacts, address: StackPosition) -> Option<Self> {
        let usual = Holder::Reg(if let Cmm(_) = address { Reg::CMM_SP } else { Reg::SP });
        let is_usable = |holder| matches!((holder, address), (Holder::Reg(_), _) | (Holder::Slot(Machine(_)), Cmm(_)));
        let anchors = known.addresses_beside(address).filter(|&(holder, _)| is_usable(holder));
        let (holder, held) = anchors.min_by_key(|&(holder, _)| (holder != usual, holder))?;
        let distance = i64::from(address.offset()) - i64::from(held);
        Some(match holder {
            Holder::Reg(base) => Self { base, offset: distance, after_load: None },
            Holder::Slot(slot) => Self { after_load: Some(distance), ..Self::to(known, slot)? },
            Holder::Immediate(_) => return None,
        })
    }

    pub fn append_to(self, expression: &mut Expression) {
        expression.op_breg(register(self.base), self.offset);
        if let Some(distance) = self.after_load {
            expression.op_deref();
            expression.op_consts(distance);
            expression.op(constants::DW_OP_plus);
        }
    }

    pub fn expression(self) -> Expression {
        let mut expression = Expression::new();
        self.append_to(&mut expression);
        expression
    }
}
