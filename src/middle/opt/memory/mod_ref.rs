//! Mod/ref analysis: which blocks of data a pointer may reach, and what each procedure reads and writes.
//!
//! ```text
//! static bump(W_ p) { W_[p] += W_[step]; }     reads `step` and through p, and writes only through p
//! ```
//!
//! A summary is the union of what alias analysis says of the procedure's instructions, its calls among them, so
//! callees come first. An unbounded procedure may touch anything, since its check may grow the stack or throw.

use cranelift_entity::SecondaryMap;

use super::pointer_uses::find_pointer_uses;
use crate::ir::{CallGraph, DataId, Function, Globals, Mention, Module, Op, PointerUse, Reach, Sources, data_label};
use crate::middle::opt::analysis::{Aliases, FrameUse, effects_of, operand_uses};
use crate::options::Options;
use crate::target::names::PREEMPTION;

pub fn find_effects(module: &mut Module, _: &Options) {
    record_facts(module);
}

/// Fills in the module's `MemoryFacts`, which `Aliases` then goes by, and gives the use of each block's address.
pub(super) fn record_facts(module: &mut Module) -> SecondaryMap<DataId, PointerUse> {
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    let order = graph.components().concat();
    let uses = find_pointer_uses(module, &graph, &order);
    module.globals.memory.seen_by = Some(pointers_into_blocks(&module.globals, &uses));
    // A handler or a more urgent thread may run during any call, and touch anything.
    let interrupts = |it: &Function| match it.attributes.runtime {
        true => it.name == PREEMPTION,
        false => module.globals.vector_of(it.symbol).is_some(),
    };
    if module.functions.iter().any(interrupts) {
        return uses;
    }
    for function in order.into_iter().map(|node| &module.functions[node]) {
        let Some(mut effects) = module.globals.memory.effects[function.symbol].clone() else { continue };
        let makes_jumps = function.cfg().order.iter().any(|&block| function.blocks[block].terminator.jump().is_some());
        if function.attributes.bounded && FrameUse::of(function).is_self_contained() && !makes_jumps {
            let aliases = Aliases::new(function, &module.globals);
            effects.reads = reach_of_body(function, &aliases, PointerUse::READ);
            effects.writes = reach_of_body(function, &aliases, PointerUse::WRITTEN);
            effects.is_leaf = is_leaf(function, &module.globals);
            module.globals.memory.effects[function.symbol] = Some(effects);
        }
    }
    uses
}

fn pointers_into_blocks(globals: &Globals, uses: &SecondaryMap<DataId, PointerUse>) -> Vec<Sources> {
    let seen_by = |block: DataId| match uses[block] {
        used if used.intersects(PointerUse::ESCAPES) => Sources::FOREIGN,
        used if used.intersects(PointerUse::PASSED) => Sources::PARAMETERS,
        _ => Sources::NONE,
    };
    let mut blocks: Vec<Sources> = globals.data.keys().map(seen_by).collect();
    for (block, _) in globals.addresses_in_data().filter_map(|symbol| data_label(globals, symbol)) {
        blocks[block.as_u32() as usize] = Sources::FOREIGN;
    }
    blocks
}

/// All that a procedure reads, or all that it writes, outside its own frame.
fn reach_of_body(function: &Function, aliases: &Aliases, way: PointerUse) -> Reach {
    // An index into its frame may lead on into its caller's slots.
    let mut reach = Reach::default();
    if aliases.frame.escapes {
        reach.sources |= Sources::FRAME;
    }
    for inst in function.cfg().insts(function) {
        let footprint = aliases.footprint(function, inst, way);
        reach |= footprint.reach;
        let mut addresses = operand_uses(function, aliases.globals, inst).filter(|(_, used)| used.intersects(way));
        if footprint.reach == Reach::default()
            && !footprint.locations.is_empty()
            && addresses.all(|(address, _)| aliases.is_in_argument(function, address))
        {
            reach.sources |= Sources::PARAMETERS;
            continue;
        }
        let outside = footprint.locations.iter().map(|it| it.reach()).filter(|own| own.sources != Sources::FRAME);
        outside.for_each(|own| reach |= own);
    }
    reach
}

/// Anticipates `stack::leaves`.
fn is_leaf(function: &Function, globals: &Globals) -> bool {
    let keeps_registers = |callee| effects_of(function, globals, callee).is_some_and(|effects| effects.is_leaf);
    FrameUse::of(function).depth == 0
        && function.cfg().insts(function).all(|inst| match inst.cmm_call() {
            Some(call) => keeps_registers(call.callee),
            None => inst.op != Op::Context,
        })
}
