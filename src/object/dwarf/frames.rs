//! What is known of a procedure, as DWARF's call-frame rules.
//!
//! The canonical frame address (CFA) of a C or leaf procedure is its entry sp. That of a Cmm procedure is no address
//! (see `frame_address`), and therefore no rule counts from it.

use gimli::write::CallFrameInstruction as Rule;

use super::facts::{Fact, Holder, KnownFacts};
use super::stack_path::{StackPath, register};
use super::{flow, frame_address};
use crate::backend::code::Procedure;
use crate::backend::code::StackPosition::{Cmm, Machine};
use crate::ir::Convention;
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
