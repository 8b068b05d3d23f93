//! What is known of a procedure, as DWARF's call-frame rules and location expressions.
//!
//! The canonical frame address (CFA) of a C or leaf procedure is its entry sp. That of a Cmm procedure is no address
//! (see `frame_address`), and therefore no rule counts from it.

use gimli::constants;
use gimli::write::{CallFrameInstruction, Expression};

use super::facts::{Fact, Holder, Immediate, KnownFacts};
use super::stack_path::{StackPath, register};
use super::{flow, frame_address, writer};
use crate::backend::code::Procedure;
use crate::backend::code::StackAddress::{Cmm, Machine};
use crate::ir::{Convention, Variable};
use crate::target::Reg;

enum LocationRule {
    In(Reg),
    At(StackPath),
    /// Of a variable, from the frame base. That is the entry sp, so the location stays the same when sp moves.
    InFrame(i32),
    Is(Immediate),
}

/// A register is preferred, since a debugger's assignment to a variable is likeliest to take effect there.
fn find(known: &KnownFacts, fact: Fact) -> Option<LocationRule> {
    known.holders_of(fact).find_map(|holder| match holder {
        Holder::Reg(register) => Some(LocationRule::In(register)),
        Holder::Slot(Machine(offset)) if fact.variable().is_some() => Some(LocationRule::InFrame(offset)),
        Holder::Slot(slot) => StackPath::to(known, slot).map(LocationRule::At),
        Holder::Immediate(immediate) => Some(LocationRule::Is(immediate)),
    })
}

/// The rule for the CFA, then one for each of the same registers at every point of a procedure.
pub fn rules(procedure: &Procedure, known: &KnownFacts, stacks_move: bool) -> Vec<CallFrameInstruction> {
    let entry_sp = StackPath::to(known, Machine(0));
    let is_cmm = procedure.convention == Convention::Cmm;
    let entry_cmm_sp = if is_cmm { StackPath::to(known, Cmm(0)) } else { None };
    let value = |own: Reg, value: Option<StackPath>| match value {
        Some(value) => CallFrameInstruction::ValExpression(register(own), value.expression()),
        None => CallFrameInstruction::Undefined(register(own)),
    };
    let saved = |own: Reg, fact| match find(known, fact) {
        _ if known.facts_of(Holder::Reg(own)).contains(&fact) => CallFrameInstruction::SameValue(register(own)),
        Some(LocationRule::In(other)) => CallFrameInstruction::Register(register(own), register(other)),
        Some(LocationRule::At(path)) => CallFrameInstruction::Expression(register(own), path.expression()),
        Some(LocationRule::Is(_) | LocationRule::InFrame(_)) | None => CallFrameInstruction::Undefined(register(own)),
    };
    let depth = if let Some(Machine(offset)) = known.address_in(Reg::SP) { 0.max(-offset) } else { 0 };
    let context = if stacks_move { entry_sp } else { None };
    let frame = match entry_cmm_sp {
        Some(cmm_sp) => CallFrameInstruction::CfaExpression(frame_address::of(cmm_sp, context)),
        None => CallFrameInstruction::Cfa(register(Reg::SP), depth),
    };
    let mut rules = vec![frame, value(Reg::SP, entry_sp), saved(Reg::LR, Fact::ReturnAddress)];
    if is_cmm {
        rules.push(value(Reg::CMM_SP, entry_cmm_sp));
    }
    rules.extend(flow::preserved(procedure).map(|own| saved(own, Fact::Saved(own))));
    rules
}

/// Where a variable of one or two words is, if all of it is somewhere.
pub fn location(known: &KnownFacts, variable: Variable, words: u8) -> Option<Expression> {
    let mut whole = Expression::new();
    for word in 0..words {
        match find(known, Fact::Variable(variable, word))? {
            LocationRule::In(own) => whole.op_reg(register(own)),
            LocationRule::At(path) => path.append_to(&mut whole),
            LocationRule::InFrame(offset) => whole.op_fbreg(offset.into()),
            LocationRule::Is(immediate) => {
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
