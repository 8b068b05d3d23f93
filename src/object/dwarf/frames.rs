//! What is known of a procedure, as DWARF's call-frame rules and location expressions.
//!
//! The canonical frame address (CFA) of a C or leaf procedure is its entry sp. That of a Cmm procedure is no address
//! (see `frame_address`), and therefore no rule counts from it.

use gimli::write::{CallFrameInstruction, Expression};
use gimli::{Register, constants};

use super::facts::{Fact, Immediate, Knowledge, Place, Stack};
use super::{flow, frame_address, writer};
use crate::backend::code::Procedure;
use crate::ir::{Convention, Variable};
use crate::target::Reg;

pub fn register(register: Reg) -> Register {
    Register(register.0 as u16)
}

/// How to compute an address in a stack: a register plus a constant, or the word there plus another.
#[derive(Clone, Copy, PartialEq)]
pub struct Path {
    base: Reg,
    offset: i64,
    after_load: Option<i64>,
}

impl Path {
    pub fn to(known: &Knowledge, stack: Stack, offset: i32) -> Option<Self> {
        let usual = Place::Reg(if stack == Stack::Cmm { Reg::CMM_SP } else { Reg::SP });
        let is_usable =
            |place| matches!((place, stack), (Place::Reg(_), _) | (Place::Slot(Stack::Machine, _), Stack::Cmm));
        let anchors = known.addresses_in(stack).filter(|&(place, _)| is_usable(place));
        let (place, held) = anchors.min_by_key(|&(place, _)| (place != usual, place))?;
        let distance = i64::from(offset) - i64::from(held);
        Some(match place {
            Place::Reg(base) => Self { base, offset: distance, after_load: None },
            Place::Slot(_, slot) => Self { after_load: Some(distance), ..Self::to(known, Stack::Machine, slot)? },
            Place::Immediate(_) => return None,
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

enum Whereabouts {
    In(Reg),
    At(Path),
    /// Of a variable, from the frame base. That is the entry sp, so the location stays the same when sp moves.
    InFrame(i32),
    Is(Immediate),
}

/// A register is preferred, since a debugger's assignment to a variable is likeliest to take effect there.
fn find(known: &Knowledge, fact: Fact) -> Option<Whereabouts> {
    known.places_of(fact).find_map(|place| match place {
        Place::Reg(register) => Some(Whereabouts::In(register)),
        Place::Slot(Stack::Machine, offset) if fact.variable().is_some() => Some(Whereabouts::InFrame(offset)),
        Place::Slot(stack, offset) => Path::to(known, stack, offset).map(Whereabouts::At),
        Place::Immediate(immediate) => Some(Whereabouts::Is(immediate)),
    })
}

/// The rule for the CFA, then one for each of the same registers at every point of a procedure.
pub fn rules(procedure: &Procedure, known: &Knowledge, stacks_move: bool) -> Vec<CallFrameInstruction> {
    let entry_sp = Path::to(known, Stack::Machine, 0);
    let is_cmm = procedure.convention == Convention::Cmm;
    let entry_cmm_sp = Path::to(known, Stack::Cmm, 0).filter(|_| is_cmm);
    let value = |own: Reg, value: Option<Path>| match value {
        Some(value) => CallFrameInstruction::ValExpression(register(own), value.expression()),
        None => CallFrameInstruction::Undefined(register(own)),
    };
    let saved = |own: Reg, fact| match find(known, fact) {
        _ if known.facts_of(Place::Reg(own)).contains(&fact) => CallFrameInstruction::SameValue(register(own)),
        Some(Whereabouts::In(other)) => CallFrameInstruction::Register(register(own), register(other)),
        Some(Whereabouts::At(path)) => CallFrameInstruction::Expression(register(own), path.expression()),
        Some(Whereabouts::Is(_) | Whereabouts::InFrame(_)) | None => CallFrameInstruction::Undefined(register(own)),
    };
    let depth = known.addresses_in(Stack::Machine).find(|&(place, _)| place == Place::Reg(Reg::SP));
    let frame = match entry_cmm_sp {
        Some(cmm_sp) => {
            CallFrameInstruction::CfaExpression(frame_address::of(cmm_sp, entry_sp.filter(|_| stacks_move)))
        }
        None => CallFrameInstruction::Cfa(register(Reg::SP), depth.map_or(0, |(_, offset)| 0.max(-offset))),
    };
    let mut rules = vec![frame, value(Reg::SP, entry_sp), saved(Reg::LR, Fact::ReturnAddress)];
    if is_cmm {
        rules.push(value(Reg::CMM_SP, entry_cmm_sp));
    }
    rules.extend(flow::preserved(procedure).map(|own| saved(own, Fact::Saved(own))));
    rules
}

/// Where a variable of one or two words is, if all of it is somewhere.
pub fn location(known: &Knowledge, variable: Variable, words: u8) -> Option<Expression> {
    let mut whole = Expression::new();
    for word in 0..words {
        match find(known, Fact::Variable(variable, word))? {
            Whereabouts::In(own) => whole.op_reg(register(own)),
            Whereabouts::At(path) => path.append_to(&mut whole),
            Whereabouts::InFrame(offset) => whole.op_fbreg(offset.into()),
            Whereabouts::Is(immediate) => {
                match immediate {
                    Immediate::Word(value) => whole.op_constu(value.into()),
                    Immediate::Address(symbol, offset) => whole.op_addr(writer::symbol_address(symbol, offset)),
                }
                whole.op(constants::DW_OP_stack_value);
            }
        }
        if words > 1 {
            whole.op_piece(4);
        }
    }
    Some(whole)
}
