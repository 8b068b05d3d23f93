//! The second check of secrets, on finished machine code. The source has passed the first, so a leak found here is
//! the compiler's fault.
//!
//! Secrets come from loads marked secret and from `Op::Secrecy`, which the first check has put wherever one comes from
//! memory or from a call through a pointer. A forward dataflow follows them through registers, flags, direct calls, and
//! the slots in which the compiler saves registers, on either stack. None may decide a branch, an address or a call's
//! target, reach an instruction whose time depends on its data, or be the condition of anything but a plain move.
//!
//! Each procedure is analysed in terms of its entry registers, which gives a summary that every call applies to its
//! own arguments. Wherever the analysis loses track (a stack pointer that moved by a variable amount) it assumes
//! public, since an alarm stops a build that the user cannot mend.

mod flow;
#[cfg(test)]
mod planted;
mod state;
mod step;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use rustc_hash::FxHashMap;

use crate::backend::code::{Item, Procedure};
use crate::ir::Symbol;
use crate::options::Options;
use crate::target::{Callee, Inst, Op};
use state::Taint;
use step::Stepper;

/// A use of a value that shows in a program's timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Branch,
    Address,
    CallTarget,
    VariableTime,
    /// The condition of an instruction that is more than a plain move.
    Predicate,
    /// Any of those, inside a procedure that is called.
    Callee,
}

#[derive(Debug)]
pub struct Leak {
    pub procedure: String,
    pub sink: Sink,
}

impl fmt::Display for Sink {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let how = match self {
            Sink::Branch => "decides which instructions run",
            Sink::Address => "is part of an address",
            Sink::CallTarget => "decides where a call goes",
            Sink::VariableTime => "reaches an instruction whose time depends on its data",
            Sink::Predicate => "is the condition of an instruction that is more than a plain move",
            Sink::Callee => "is passed to a procedure whose time depends on it",
        };
        write!(out, "in the machine code, a secret {how}")
    }
}

/// What a procedure does with the registers that it is entered with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Summary {
    /// Those that reach a sink.
    observed: Taint,
    /// What each register is computed from at a return.
    results: [Taint; 16],
}

fn instructions(procedure: &Procedure) -> impl Iterator<Item = &Inst> {
    procedure.items.iter().filter_map(|item| if let Item::Inst(inst) = item { Some(inst) } else { None })
}

pub fn check(procedures: &[Procedure], options: &Options) -> Result<(), Leak> {
    if !procedures
        .iter()
        .flat_map(instructions)
        .any(|inst| inst.memory.secret || inst.op == Op::Secrecy { secret: true })
    {
        return Ok(());
    }
    let mut callers: FxHashMap<Symbol, Vec<usize>> = FxHashMap::default();
    for (index, procedure) in procedures.iter().enumerate() {
        for inst in instructions(procedure) {
            if let Op::Call(Some(callee), _) | Op::Jump(Some(callee), _) = inst.op {
                let (Callee::Public(symbol) | Callee::Linked(symbol)) = callee;
                callers.entry(symbol).or_default().push(index);
            }
        }
    }
    let mut summaries: FxHashMap<Symbol, Summary> = FxHashMap::default();
    // In rounds, so that a procedure with many callees is not analysed again for each.
    let mut pending: BTreeSet<usize> = (0..procedures.len()).collect();
    let mut next = 0;
    while let Some(&index) = pending.range(next..).next().or(pending.first()) {
        pending.remove(&index);
        next = index + 1;
        let procedure = &procedures[index];
        let known = summaries.get(&procedure.symbol).copied().unwrap_or_default();
        let mut stepper = Stepper { cpu: options.target.cpu, callees: &summaries, summary: known, leak: None };
        flow::analyse(procedure, &mut stepper);
        let Stepper { summary, leak, .. } = stepper;
        if let Some(sink) = leak {
            return Err(Leak { procedure: procedure.name.clone(), sink });
        }
        if summary != known {
            summaries.insert(procedure.symbol, summary);
            pending.extend(callers.get(&procedure.symbol).into_iter().flatten());
        }
    }
    Ok(())
}
