//! Finds the calls during which a procedure's gcptrs are no roots, although other threads may collect.
//!
//! Under `call_c`, a root scan sees the frames of the entry that blocks. Those of an entry further out lie beyond C
//! frames, which have no maps.
//!
//! ```text
//! foreign "C" delay() { sleep_ms(1); }
//! foreign "C" driver() { gcptr p = gc_alloc(0, 1); delay(); W_[p] = 1; }
//! ```

use super::effects::EffectSummaries;
use super::facts::{CallSite, SiteKind};
use super::program::Program;
use crate::base::graph;
use crate::ir::{CallGraph, CallInfo, Convention, Function, Mention};
use crate::target::names;

pub struct BlockingC<'a> {
    program: &'a Program<'a>,
    effects: &'a EffectSummaries,
    /// For each procedure, whether it may run under `call_c`, and whether it leads to a C call that may block.
    is_under_call_c: Vec<bool>,
    leads_to_one: Vec<bool>,
}

impl<'a> BlockingC<'a> {
    /// `None` unless the program names `call_c`.
    pub fn new(program: &'a Program<'a>, effects: impl FnOnce() -> &'a EffectSummaries) -> Option<Self> {
        let (functions, globals) = (&program.module.functions, &program.module.globals);
        program.services[globals.find(names::CALL_C)?]?;
        let calls = CallGraph::new(program.module, &[Mention::CmmCall, Mention::CCall, Mention::Onward]);
        let is_own = |at: &usize| !functions[*at].attributes.runtime;
        let is_entry = |at: &usize| {
            functions[*at].convention != Convention::Cmm && globals.vector_of(functions[*at].symbol).is_none()
        };
        let entries = (0..functions.len()).filter(is_own).filter(is_entry);
        let is_under_call_c =
            graph::reached(functions.len(), entries, |at| calls.callees[at].iter().copied().filter(is_own));

        let mut this = Self { program, effects: effects(), is_under_call_c, leads_to_one: Vec::new() };
        let makes_one =
            |&at: &usize| program.procedures[at].facts.calls.iter().any(|site| this.may_block(&functions[at], site));
        let makers = (0..functions.len()).filter(is_own).filter(makes_one);
        this.leads_to_one =
            graph::reached(functions.len(), makers, |at| calls.callers[at].iter().copied().filter(is_own));
        Some(this)
    }

    pub fn hides_roots(&self, function: &Function, site: &CallSite) -> bool {
        let call = &function.insts[site.inst];
        let is_among = |set: &[bool], symbol| self.program.positions[symbol].is_some_and(|at| set[at]);
        let onward = call.op.call_info().and_then(|info| info.onward);
        let mut callees = function.as_symbol(call.args[0]).into_iter().chain(onward);
        is_among(&self.is_under_call_c, function.symbol)
            && (self.may_block(function, site) || callees.any(|callee| is_among(&self.leads_to_one, callee)))
    }

    /// C code that cannot be seen is assumed to.
    fn may_block(&self, function: &Function, site: &CallSite) -> bool {
        let callee = || function.as_symbol(function.insts[site.inst].args[0]);
        site.kind == SiteKind::Foreign && self.effects.of_symbol(callee(), CallInfo::default()).scans
    }
}
