//! Where a procedure may be inlined at all. Whether that pays is for `inline` to say.

use super::splice::InlineSite;
use super::uses::all_cmm_calls;
use crate::ir::{Attributes, Function, Mention};
use crate::middle::opt::analysis::{FrameUse, size};

/// In bytes. A chain of larger ones could add up to more than an offset holds.
const LARGEST_FRAME: u32 = 1 << 16;

/// In bytes. A larger frame is kept out of its callers, where it would lie under all their other calls too.
const LARGE_FRAME: u32 = 256;

/// What callers need to know of a finished procedure.
#[derive(Clone, Copy)]
pub struct InlineSummary {
    pub attributes: Attributes,
    has_return_points: bool,
    pub size: usize,
    pub frame: FrameUse,
    has_calls: bool,
    has_indirect_calls: bool,
    is_recursive: bool,
    /// It works on the runtime's state, so a stack check, which may grow the stack or throw, must not land inside it.
    pub is_indivisible: bool,
    /// The longest chain of procedures that are inlined in it.
    pub chain: u32,
    /// Copies at all its sites take fewer bytes than the calls and the procedure itself.
    pub shrinks_if_all_inlined: bool,
}

impl InlineSummary {
    pub fn has_large_frame(&self) -> bool {
        self.frame.escapes && self.frame.depth > LARGE_FRAME
    }

    pub fn new(function: &Function, chain: u32) -> Self {
        let references = function.references();
        let mut accesses = function.insts.values().filter_map(|inst| inst.op.access());
        Self {
            attributes: function.attributes,
            has_return_points: function.entry() != function.root,
            size: size(function, &function.cfg().order),
            frame: FrameUse::of(function),
            has_calls: all_cmm_calls(function).next().is_some(),
            has_indirect_calls: references.has_indirect_calls,
            is_recursive: references.all.contains(&(function.symbol, Mention::CmmCall)),
            is_indivisible: function.attributes.runtime && accesses.any(|access| !access.volatile),
            chain,
            shrinks_if_all_inlined: false,
        }
    }
}

pub fn is_allowed(caller: &Function, frame: FrameUse, site: &InlineSite, summary: &InlineSummary) -> bool {
    // The runtime may use the stack without checks. Code that does so must stay in it, and other code must stay out.
    let keeps_trust = match (caller.attributes.runtime, summary.attributes.runtime) {
        (false, true) => !summary.frame.looks_above && !summary.frame.makes_xcalls && !summary.has_indirect_calls,
        (in_runtime, from_runtime) => in_runtime == from_runtime,
    };
    let fits = match site.is_call() {
        true => summary.frame.is_self_contained() && !(site.has_roots && summary.has_calls),
        // The frame maps of the callee's calls count up to the caller's return address.
        false => !summary.has_calls || (site.has_entry_sp && (!frame.looks_above || caller.attributes.runtime)),
    };
    keeps_trust && fits && summary.frame.depth <= LARGEST_FRAME && !summary.is_recursive && !summary.has_return_points
}
