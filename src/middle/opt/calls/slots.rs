//! Store-to-load forwarding of constants in explicit slots, across an xcall whose callee cannot see them.
//!
//! ```text
//! before:  Sp[4] = 7; xcall g(); x = Sp[4];
//! after:   Sp[4] = 7; xcall g(); x = 7;
//! ```

use crate::ir::{CallGraph, Convention, Function, InstData, Mention, Module, Op};
use crate::middle::opt::analysis::FrameUse;
use crate::middle::opt::memory::optimise_memory;
use crate::options::Options;

pub fn forward_slots(module: &mut Module, _: &Options) {
    let is_xcall = |inst: &InstData| matches!(inst.op, Op::XCall(..));
    let makes_xcalls = |function: &Function| function.cfg().insts(function).any(is_xcall);
    if !module.functions.iter().any(|function| !function.attributes.runtime && makes_xcalls(function)) {
        return;
    }
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    // A callee is harmless if it, and all that it calls, keep to constant offsets in their own frames.
    let may_see_slots = graph.leads_to(|node| {
        let function = &module.functions[node];
        let frame = FrameUse::of(function);
        function.convention != Convention::Cmm || graph.calls_unknown_code(node) || frame.looks_above || frame.escapes
    });
    let spares_frames = |callee| graph.position(callee).is_some_and(|node| !may_see_slots[node]);
    for function in module.functions.iter_mut().filter(|function| makes_xcalls(function)) {
        optimise_memory(function, &module.globals, &spares_frames);
    }
}
