//! What is known of a procedure, as DWARF's call-frame rules and location expressions.
//!
//! The canonical frame address (CFA) of a C or leaf procedure is its entry sp. That of a Cmm procedure is no address
//! (see `frame_address`), and therefore no rule counts from it.

use gimli::constants;
use gimli::write::{CallFrameInstruction as Rule, Expression};

use super::facts::{Fact, Holder, Immediate, KnownFacts};
use super::stack_path::{StackPath, register};
use super::{flow, frame_address, writer};
use crate::backend::code::Procedure;
use crate::backend::code::StackPosition::{Cmm, Machine};
use crate::ir::{Convention, Variable};
use crate::target::Reg;

/// The rule for the CFA, then one for each of the same registers at every point of a procedure.
pub fn rules(procedure: &Procedure, known: &KnownFacts, stacks_move: bool) -> Vec<Rule> {
    let entry_sp = StackPath::to(known, Machine(0));
    let is_cmm = procedure.convention == Convention::Cmm;
    let entry_cmm_sp = if is_cmm { StackPath::to(known, Cmm(0)) } else { None };
    let value = |own: Reg, value: Option<StackPath>| match value {
        Some(value) => Rule::ValExpression(register(own), value.expression()),
        None => Rule::Undefined(register(own)),
    };
    let depth = if let Some(Machine(offset)) = known.address_in(Reg::SP) { 0.max(-offset) } else { 0 };
    let context = if stacks_move { entry_sp } else { None };
    let frame = match entry_cmm_sp {
        Some(cmm_sp) => Rule::CfaExpression(frame_address::of(cmm_sp, context)),
        None => Rule::Cfa(register(Reg::SP), depth),
    };
    let mut rules = vec![frame, value(Reg::SP, entry_sp), saved(known, Reg::LR, Fact::ReturnAddress)];
    if is_cmm {
        rules.push(value(Reg::CMM_SP, entry_cmm_sp));
    }
    rules.extend(flow::preserved(procedure).map(|own| saved(known, own, Fact::Saved(own))));
    rules
}

/// The rule for a register whose value in the caller is `fact`.
fn saved(known: &KnownFacts, own: Reg, fact: Fact) -> Rule {
    if known.facts_of(Holder::Reg(own)).contains(&fact) {
        return Rule::SameValue(register(own));
    }
    let rule = known.holders_of(fact).find_map(|holder| match holder {
        Holder::Reg(other) => Some(Rule::Register(register(own), register(other))),
        Holder::Slot(slot) => Some(Rule::Expression(register(own), StackPath::to(known, slot)?.expression())),
        Holder::Immediate(_) => None,
    });
    rule.unwrap_or(Rule::Undefined(register(own)))
}

/// Where a variable of one or two words is, if all of it is somewhere. A register is preferred, since a debugger's
/// assignment to the variable is likeliest to take effect there.
pub fn location(known: &KnownFacts, variable: Variable, words: u8) -> Option<Expression> {
    let mut whole = Expression::new();
    for word in 0..words {
        known.holders_of(Fact::Variable(variable, word)).find_map(|holder| append_holder(known, holder, &mut whole))?;
        if words > 1 {
            whole.op_piece(4);
        }
    }
    Some(whole)
}

/// Appends nothing and gives `None` if a debugger cannot find the holder.
fn append_holder(known: &KnownFacts, holder: Holder, location: &mut Expression) -> Option<()> {
    match holder {
        Holder::Reg(own) => location.op_reg(register(own)),
        // The frame base is the entry sp, so this stays the same when sp moves.
        Holder::Slot(Machine(offset)) => location.op_fbreg(offset.into()),
        Holder::Slot(slot) => StackPath::to(known, slot)?.append_to(location),
        Holder::Immediate(Immediate::Word(value)) => location.op_constu(value.into()),
        Holder::Immediate(Immediate::Address(symbol, at)) => location.op_addr(writer::symbol_address(symbol, at)),
    }
    if let Holder::Immediate(_) = holder {
        location.op(constants::DW_OP_stack_value);
    }
    Some(())
}
