//! Forwards constants in explicit slots across an xcall whose callee cannot see them.

use cranelift_entity::SecondaryMap;

use super::{Graph, callees, frame_use};
use crate::ir::blocks::reachable;
use crate::ir::{Function, Module, Op, Symbol};
use crate::middle::opt::analysis::body;
use crate::middle::opt::memory::optimise_memory;
use crate::options::Options;

pub fn forward_slots(module: &mut Module, _: &Options) {
    let makes_xcalls = |function: &Function| {
        reachable(function).into_iter().any(|block| body(function, block).any(|inst| matches!(inst.op, Op::XCall(..))))
    };
    if !module.functions.iter().any(|function| !function.attributes.runtime && makes_xcalls(function)) {
        return;
    }
    let spares = spares_frames(module);
    for function in module.functions.iter_mut().filter(|function| makes_xcalls(function)) {
        optimise_memory(function, &module.globals, &|symbol| spares[symbol]);
    }
}

/// The procedures that, with all that they call, keep to constant places in their own frames.
fn spares_frames(module: &Module) -> SecondaryMap<Symbol, bool> {
    let graph = Graph::new(module);
    let mut spares = SecondaryMap::new();
    let mut callers = SecondaryMap::<Symbol, Vec<Symbol>>::new();
    let mut pending = Vec::new();
    for function in module.functions.iter().filter(|function| graph.index[function.symbol].is_some()) {
        let (frame, callees) = (frame_use(function), callees(function));
        spares[function.symbol] = true;
        callees.iter().flatten().for_each(|&callee| callers[callee].push(function.symbol));
        let calls_unknown = callees.iter().any(|callee| callee.is_none_or(|callee| graph.index[callee].is_none()));
        if frame.looks_above || frame.escapes || calls_unknown {
            pending.push(function.symbol);
        }
    }
    while let Some(symbol) = pending.pop() {
        if std::mem::take(&mut spares[symbol]) {
            pending.extend(&callers[symbol]);
        }
    }
    spares
}
