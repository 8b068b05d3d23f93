//! What follows from the call graph once frames are laid out: how much stack each bounded procedure needs, which
//! entries it must have, whether its calls need frame maps, and what a C entry must set up. It fills in `Interface`.
//!
//! A procedure with a frame of 12 bytes, whose bounded callees need 8 and 20, needs 32. Its callers check for that.

use std::collections::VecDeque;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::contexts::context_sizes;
use super::needs::{Need, Needs, StackUse, stack_uses};
use super::prepaid::choose_prepaid;
use crate::ir::{
    Base, CallGraph, Convention, Function, InstData, Mention, Module, Op, Symbol, Table, constant_step,
    exported_or_mentioned,
};
use crate::options::{Options, Product};
use crate::target::abi::{LARGEST_CONTEXT, RUNTIME_PREFIX, context};
use crate::target::names::THREAD_HOSTS;

/// What a procedure does itself, whatever its callees do.
struct OwnFacts {
    uses: Vec<StackUse>,
    /// It leaves with another Sp than it was entered with, or has overwritten its return address.
    returns_elsewhere: bool,
    /// It may leave on another stack, or with a return address that it has computed.
    returns_through_pointer: bool,
    /// How many bytes of the context block it uses, if it uses that at all.
    context_end: Option<i32>,
}

impl OwnFacts {
    fn new(function: &Function) -> Self {
        let (cfg, stack) = (function.cfg(), function.stack_values());
        let (mut context_end, mut returns_elsewhere, mut returns_through_pointer) = (None, false, false);
        let mut computed_slots = FxHashSet::default();
        for inst in cfg.insts(function) {
            // A jump or an edge may be all that uses it.
            context_end = context_end.max((inst.op == Op::Context).then_some(0));
            if inst.args.iter().any(|&arg| function.definition(arg).is_some_and(|made| made.op == Op::Context)) {
                let step = inst.op.access().map(|access| access.offset);
                let step = step.or(constant_step(function, inst).map(|(_, step)| step));
                context_end = context_end.max(Some(step.map_or(0, |step| step + 4)));
            }
            if let (true, Some(slot)) = (inst.op.is_store(), stack.entry_slot(inst)) {
                returns_elsewhere |= slot == 0;
                computed_slots.extend((!function.is_immediate(inst.args[1])).then_some(slot));
            }
        }
        for sp in cfg.order.iter().filter_map(|&block| function.blocks[block].terminator.sp()) {
            returns_elsewhere |= stack.entry_offset(sp) != Some(0);
            returns_through_pointer |= stack.address(sp).is_none_or(|address| address.switched)
                || stack.entry_offset(sp).is_some_and(|slot| computed_slots.contains(&slot));
        }
        Self { uses: stack_uses(function), returns_elsewhere, returns_through_pointer, context_end }
    }

    /// Whether it may go on to code that no call of its own names.
    fn leaves_its_frame(&self) -> bool {
        self.returns_elsewhere || self.uses.iter().any(|used| used.base != Base::Entry)
    }

    fn context_bytes(&self) -> u32 {
        if self.leaves_its_frame() { LARGEST_CONTEXT } else { self.context_end.unwrap_or(0) as u32 }
    }
}

pub fn find_bounds(module: &mut Module, options: &Options) {
    let graph = CallGraph::new(module, &[Mention::CmmCall, Mention::Onward]);
    let facts: Vec<OwnFacts> = module.functions.par_iter().map(OwnFacts::new).collect();
    let mut needs = find_needs(module, &graph, &facts);
    let uses: Vec<&[StackUse]> = facts.iter().map(|own| &own.uses[..]).collect();
    choose_prepaid(module, &graph, &uses, &mut needs, options);
    choose_entries(module, &graph);

    let scan = module.globals.find(&format!("{RUNTIME_PREFIX}for_each_root")).and_then(|symbol| graph.position(symbol));
    let may_scan = options.product != Product::Image || scan.is_some();
    let shares_maps = options.product == Product::Object && !has_collector_in_sight(module);
    let runs_unknown_code = graph.leads_to(|at| facts[at].leaves_its_frame() || graph.calls_unknown_code(at));
    // The runtime's own procedures may scan, or block while another thread does.
    let is_scanned = graph.leads_to(|at| runs_unknown_code[at] || module.functions[at].attributes.runtime);
    let reads_context = graph.leads_to(|at| {
        let function = &module.functions[at];
        let checks_stack = function.convention == Convention::Cmm
            && !function.attributes.bounded
            && function.interface.prepaid.is_none();
        runs_unknown_code[at] || facts[at].context_end.is_some() || checks_stack
    });
    let contexts = context_sizes(module, &graph, &uses, &Vec::from_iter(facts.iter().map(OwnFacts::context_bytes)));
    let widest = facts.iter().filter_map(|own| own.context_end).fold(context::EXTRA_WORDS, i32::max);

    for (at, function) in module.functions.iter_mut().enumerate() {
        function.interface.context_reach = contexts[at];
        function.interface.may_be_scanned = may_scan;
        function.interface.shares_maps = shares_maps;
        function.interface.returns_through_pointer = facts[at].returns_through_pointer;
        drop_needless_maps(function, |callee| {
            may_scan && callee.and_then(|callee| graph.position(callee)).is_none_or(|at| is_scanned[at])
        });
        let uses = &facts[at].uses;
        if function.convention == Convention::Leaf {
            function.interface.entry_stack = needs.below_entry(uses);
        } else if matches!(function.convention, Convention::C(_)) {
            let is_dynamic = uses.iter().any(|used| matches!(used.base, Base::Moved(_)));
            let fills_context = reads_context[at] || is_dynamic;
            let is_exact = function.attributes.bounded || !fills_context && !function.attributes.exposes_frame;
            size_entry_stack(
                function,
                uses,
                &needs,
                if is_exact { 0 } else { options.entry_stack.next_multiple_of(4) },
            );
            // Only these of the runtime's entries run any code but its own.
            let runs_others = !function.attributes.runtime || THREAD_HOSTS.contains(&function.name.as_str());
            let interface = &mut function.interface;
            interface.fills_context = fills_context;
            interface.context_bytes = match interface.fills_context {
                true if runs_others && options.product != Product::Image => contexts[at].max(widest as u32),
                true => widest as u32,
                false => 0,
            };
        }
    }
}

/// Gives a C entry all the Cmm stack that it needs without a check, and at least `least` bytes with its own frame.
fn size_entry_stack(function: &mut Function, uses: &[StackUse], needs: &Needs, least: u32) {
    if !function.interface.is_detached {
        function.interface.entry_stack = needs.below_entry(uses).max(least);
        return;
    }
    let is_call = |used: &&StackUse| used.inst.is_some_and(|inst| function.insts[inst].op.is_call());
    let (calls, own): (Vec<&StackUse>, Vec<&StackUse>) = uses.iter().partition(is_call);
    let own = needs.below_entry(own);
    function.interface.entry_stack = own;
    if !calls.is_empty() {
        function.interface.callee_stack = needs.below_entry(calls).max(least.saturating_sub(own));
    }
    let both = own.saturating_add(function.interface.callee_stack);
    function.interface.stack_need = function.interface.stack_need.and(Some(both));
}

/// Whether the program has a root, or names a part of the runtime that scans for them.
fn has_collector_in_sight(module: &Module) -> bool {
    let mut services = module.globals.symbols.values().filter_map(|info| info.name.strip_prefix(RUNTIME_PREFIX));
    let has_roots = |inst: &InstData| matches!(&inst.op, Op::XCall(_, Some(map)) if !map.roots.is_empty());
    services.any(|name| name.starts_with("gc_") || name == "for_each_root")
        || module.functions.iter().any(|function| function.insts.values().any(has_roots))
}

/// The longest path in the graph of bounded procedures, whose cycles are all of jumps that take no stack.
fn find_needs(module: &mut Module, graph: &CallGraph, facts: &[OwnFacts]) -> Needs {
    for function in &mut module.functions {
        let is_bounded = function.attributes.bounded || function.convention == Convention::Leaf;
        function.interface.stack_need = is_bounded.then_some(0);
    }
    let mut needs = Needs::of(module);
    // The tables are further nodes, so that a need is not passed from each entry to each call.
    let node_of = |table: Table| facts.len() + table.as_u32() as usize;
    let mut callers = graph.callers.clone();
    callers.resize(facts.len() + module.globals.tables.len(), Vec::new());
    for (table, entries) in &module.globals.tables {
        entries.iter().filter_map(|&entry| graph.position(entry)).for_each(|at| callers[at].push(node_of(table)));
    }
    for (at, own) in facts.iter().enumerate() {
        own.uses.iter().filter_map(|used| used.table).for_each(|table| callers[node_of(table)].push(at));
    }
    let mut pending: VecDeque<usize> = (0..callers.len()).collect();
    let (mut is_pending, mut raised) = (vec![true; callers.len()], vec![0; facts.len()]);
    while let Some(at) = pending.pop_front() {
        is_pending[at] = false;
        let has_risen = if let Some(function) = module.functions.get_mut(at) {
            let (need, interface) = (needs.of_uses(&facts[at].uses), &mut function.interface);
            let old = interface.stack_need.map(|whole| Need { whole, checked: interface.checked_need });
            let has_risen = function.convention != Convention::Leaf && old.is_some_and(|old| need != old);
            if has_risen {
                raised[at] += 1;
                assert!(raised[at] <= callers.len() + 1, "`{}` counts as bounded, but is recursive", function.name);
                (interface.stack_need, interface.checked_need) = (Some(need.whole), need.checked);
                needs.procedures[function.symbol] = needs.procedures[function.symbol].and(Some(need));
            }
            has_risen
        } else {
            let table = Table::from_u32((at - facts.len()) as u32);
            let need = needs.of_entries(&module.globals, table);
            std::mem::replace(&mut needs.tables[table], need) != need
        };
        if has_risen {
            pending.extend(callers[at].iter().filter(|&&caller| !std::mem::replace(&mut is_pending[caller], true)));
        }
    }
    needs
}

fn choose_entries(module: &mut Module, graph: &CallGraph) {
    let called = graph.references.iter().flat_map(|own| own.of_kind(&[Mention::CmmCall]));
    for at in called.filter_map(|callee| graph.position(callee)) {
        module.functions[at].interface.linked_entry = true;
    }
    let is_seen = exported_or_mentioned(module, &[Mention::Address, Mention::CCall]);
    for Function { symbol, interface, .. } in &mut module.functions {
        interface.public_entry = is_seen[*symbol] || !interface.linked_entry;
    }
}

fn drop_needless_maps(function: &mut Function, may_scan: impl Fn(Option<Symbol>) -> bool) {
    for inst in function.insts.keys() {
        let callee = function.insts[inst].args.first().and_then(|&callee| function.as_symbol(callee));
        if let (Op::XCall(_, map), false) = (&mut function.insts[inst].op, may_scan(callee)) {
            *map = None;
        }
    }
    if !may_scan(None) {
        function.interface.return_points.iter_mut().for_each(|point| point.map = None);
    }
}
