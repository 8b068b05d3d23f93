//! The second check of secrets, on finished code. The source has passed the first, so a leak is the compiler's fault.
//!
//! It is a taint analysis. Secrets come from loads marked secret and from `Op::Secrecy`, which the first check has put
//! wherever one comes from memory or from a call through a pointer. A forward dataflow follows them through registers,
//! flags, direct calls, and the slots in which the compiler saves registers, on either stack. None may decide a branch,
//! an address or a call's target, reach an instruction whose time depends on its data, or be the condition of anything
//! but a plain move.
//!
//! ```text
//! cmp r0, #0          @ r0 is secret, and so now are the flags
//! movne r1, r2        @ allowed, and taints r1
//! ldr r3, [r1]        @ a leak, by the address
//! ```
//!
//! Each procedure is analysed in terms of its entry registers, which gives a summary that every call applies to its
//! own arguments. Wherever the analysis loses track (a stack pointer that moved by a variable amount) it assumes
//! public, since an alarm stops a build that the user cannot mend.

mod flow;
mod interpret;
#[cfg(test)]
mod planted;
mod state;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use self::interpret::{Sink, TaintInterpreter, TaintSummary};
use crate::backend::code::{CallOrJump, Procedure, SweepQueue};
use crate::ir::Symbol;
use crate::options::Options;
use crate::target::Op;

#[derive(Debug)]
pub struct Leak {
    pub procedure: String,
    pub sink: Sink,
}

pub fn check(procedures: &[Procedure], options: &Options) -> Result<(), Leak> {
    let mut insts = procedures.iter().flat_map(Procedure::insts);
    if !insts.any(|inst| inst.memory.secret || inst.op == Op::Secrecy { secret: true }) {
        return Ok(());
    }
    let mut callers: FxHashMap<Symbol, Vec<usize>> = FxHashMap::default();
    for (index, procedure) in procedures.iter().enumerate() {
        for callee in procedure.transfers(0).filter_map(CallOrJump::symbol) {
            callers.entry(callee).or_default().push(index);
        }
    }
    let mut summaries: FxHashMap<Symbol, TaintSummary> = FxHashMap::default();
    let cpu = options.target.cpu;
    let mut pending = SweepQueue::new(0..procedures.len());
    while let Some(index) = pending.pop() {
        let procedure = &procedures[index];
        let known = summaries.get(&procedure.symbol).copied().unwrap_or_default();
        let mut interpreter = TaintInterpreter { cpu, callees: &summaries, summary: known, leak: None };
        flow::analyse(procedure, &mut interpreter);
        let TaintInterpreter { summary, leak, .. } = interpreter;
        if let Some(sink) = leak {
            return Err(Leak { procedure: procedure.name.clone(), sink });
        }
        if summary != known {
            summaries.insert(procedure.symbol, summary);
            callers.get(&procedure.symbol).into_iter().flatten().for_each(|&caller| pending.insert(caller));
        }
    }
    Ok(())
}
