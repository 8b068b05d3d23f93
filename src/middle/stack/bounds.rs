//! What follows from the call graph once frames are laid out: how much stack each bounded procedure needs, which
//! entries it must have, whether its calls need frame maps, and what a C entry must set up.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{jump_target, known_procedures};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{Base, StackValues, exit_sp};
use crate::ir::{Block, CallInfo, Convention, Exit, Function, Inst, Module, Op, Symbol, Value, ValueDef};
use crate::options::{Options, Product};
use crate::target::abi::{MAX_WORDS, REGISTER_WORDS, RUNTIME_CALL_BUDGET, RUNTIME_PREFIX, context};

/// A point at which a procedure uses the stack.
pub struct StackUse {
    pub block: Block,
    /// `None` for the block's exit.
    pub inst: Option<Inst>,
    pub base: Base,
    /// The lowest offset that the procedure itself uses there.
    pub offset: i32,
    /// A call or jump, with its callee if that is direct.
    pub transfer: Option<(Option<Symbol>, CallInfo)>,
}

/// Every use of the stack that may be the first of some word. Reading above Sp is none.
pub fn stack_uses(function: &Function, cfg: &Cfg, stack: &StackValues) -> Vec<StackUse> {
    let mut uses = Vec::new();
    for &block in &cfg.order {
        let mut note = |inst: Option<Inst>, address: Value, extra: i32, transfer: Option<(Value, CallInfo)>| {
            if let Some((base, offset)) = stack.exact(address) {
                let transfer = transfer.map(|(callee, info)| (function.as_symbol(callee), info));
                uses.push(StackUse { block, inst, base, offset: offset.wrapping_add(extra), transfer });
            }
        };
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            match data.op {
                Op::XCall(info, _) => note(Some(inst), data.args[1], 0, Some((data.args[0], info))),
                Op::Claim { .. } => note(Some(inst), data.args[0], 0, None),
                Op::Store(access) | Op::XStore(access) => note(Some(inst), data.args[0], access.offset, None),
                Op::Load(access) | Op::XLoad(access)
                    if stack.exact(data.args[0]).is_some_and(|(_, offset)| offset.wrapping_add(access.offset) < 0) =>
                {
                    note(Some(inst), data.args[0], access.offset, None);
                }
                _ => {}
            }
        }
        let terminator = &function.blocks[block].terminator;
        if let Exit::XJump { info, .. } = terminator.exit {
            note(None, terminator.args[1], 0, Some((terminator.args[0], info)));
        }
    }
    uses
}

/// The stack that each procedure of the module needs, where a caller has to provide it.
pub struct Needs(FxHashMap<Symbol, Option<u32>>);

impl Needs {
    pub fn of(module: &Module) -> Self {
        let known = known_procedures(module).into_iter();
        Self(known.map(|(symbol, at)| (symbol, module.functions[at].interface.stack_need)).collect())
    }

    /// What a use's callee takes below the use's own offset. One that is not bounded checks for itself.
    pub fn of_callee(&self, used: &StackUse) -> u32 {
        let Some((Some(callee), info)) = used.transfer else { return 0 };
        let need = |symbol: Symbol| match self.0.get(&symbol) {
            Some(need) => need.unwrap_or(0),
            None if info.bounded => RUNTIME_CALL_BUDGET,
            None => 0,
        };
        need(callee).saturating_add(info.onward.map_or(0, need))
    }

    /// The lowest offset that a use and its callee reach.
    pub fn lowest(&self, used: &StackUse) -> i64 {
        i64::from(used.offset) - i64::from(self.of_callee(used))
    }

    /// The bytes below the entry Sp that these uses take.
    pub fn below_entry(&self, uses: &[StackUse]) -> u32 {
        let lowest = uses.iter().filter(|used| used.base == Base::Entry).map(|used| self.lowest(used)).min();
        // No stack can be larger than this, so the check of such a need fails as it should.
        ((-lowest.unwrap_or(0)).clamp(0, 0x7000_0000) as u32).next_multiple_of(4)
    }
}

#[derive(Default)]
struct Summary {
    uses: Vec<StackUse>,
    called: Vec<Symbol>,
    addresses: Vec<Symbol>,
    /// It reaches code that this module cannot name: through a pointer, or by returning on another stack.
    is_open: bool,
    returns_through_pointer: bool,
    reads_context: bool,
    context_end: i32,
}

pub fn find_bounds(module: &mut Module, options: &Options) {
    let known = known_procedures(module);
    let summaries: Vec<Summary> = module.functions.par_iter().map(summarise).collect();
    let mut callers: Vec<Vec<usize>> = vec![Vec::new(); summaries.len()];
    for (caller, summary) in summaries.iter().enumerate() {
        let onward = summary.uses.iter().filter_map(|used| used.transfer?.1.onward);
        summary
            .called
            .iter()
            .copied()
            .chain(onward)
            .filter_map(|callee| known.get(&callee))
            .for_each(|&callee| callers[callee].push(caller));
    }
    let needs = find_needs(module, &summaries, &callers);
    choose_entries(module, &summaries, &known);

    let scan = module.globals.find(&format!("{RUNTIME_PREFIX}for_each_root")).and_then(|symbol| known.get(&symbol));
    let may_scan = options.product != Product::Image || scan.is_some();
    let is_open = spread(&callers, |at| {
        let summary = &summaries[at];
        let switches = !summary.uses.iter().all(|used| used.base == Base::Entry);
        summary.is_open || switches || summary.called.iter().any(|callee| !known.contains_key(callee))
    });
    // The runtime's own procedures may scan, or block while another thread does.
    let is_scanned = spread(&callers, |at| is_open[at] || module.functions[at].attributes.runtime);
    let reads_context = spread(&callers, |at| {
        let function = &module.functions[at];
        is_open[at]
            || summaries[at].reads_context
            || function.convention == Convention::Cmm && !function.attributes.bounded
    });
    let widest = summaries.iter().map(|summary| summary.context_end).max().unwrap_or(0).max(context::EXTRA_WORDS);

    for (at, function) in module.functions.iter_mut().enumerate() {
        function.interface.may_be_scanned = may_scan;
        function.interface.returns_through_pointer = summaries[at].returns_through_pointer;
        drop_needless_maps(function, |callee| {
            may_scan && callee.and_then(|callee| known.get(&callee)).is_none_or(|&at| is_scanned[at])
        });
        if matches!(function.convention, Convention::C(_)) {
            let need = needs.below_entry(&summaries[at].uses);
            let is_dynamic = summaries[at].uses.iter().any(|used| matches!(used.base, Base::Moved(_)));
            let interface = &mut function.interface;
            interface.entry_stack =
                if function.attributes.bounded { need } else { need.max(options.entry_stack.next_multiple_of(4)) };
            interface.fills_context = reads_context[at] || is_dynamic;
            interface.context_bytes = match interface.fills_context {
                true if is_open[at] && options.product != Product::Image => {
                    context::EXTRA_WORDS as u32 + 4 * (MAX_WORDS - REGISTER_WORDS) as u32
                }
                true => widest as u32,
                false => 0,
            };
        }
    }
}

fn summarise(function: &Function) -> Summary {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let mut summary = Summary { uses: stack_uses(function, &cfg, &stack), ..Summary::default() };
    let mut note = |callee: Option<Value>, others: &mut dyn Iterator<Item = Value>| {
        match callee.map(|callee| function.values[callee]) {
            Some(ValueDef::Address(symbol, 0)) => summary.called.push(symbol),
            Some(_) => summary.is_open = true,
            None => {}
        }
        for value in others {
            if let ValueDef::Address(symbol, _) = function.values[value] {
                summary.addresses.push(symbol);
            }
        }
    };
    let (mut context_end, mut returns_elsewhere) = (None, false);
    for &block in &cfg.order {
        for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
            let callee = matches!(inst.op, Op::XCall(..) | Op::LeafCall).then(|| inst.args[0]);
            let is_direct = callee.is_some_and(|callee| function.as_symbol(callee).is_some());
            note(callee, &mut inst.args.iter().copied().skip(is_direct.into()));
            // A jump or an edge may be all that uses it.
            context_end = context_end.max((inst.op == Op::Context).then_some(0));
            if inst.args.iter().any(|&arg| function.definition(arg).is_some_and(|made| made.op == Op::Context)) {
                let step = inst.op.access().map(|access| access.offset);
                let step = step.or(crate::ir::stack_values::constant_step(function, inst).map(|(_, step)| step));
                context_end = context_end.max(Some(step.map_or(0, |step| step + 4)));
            }
            // A return address that the procedure stores itself may be anything.
            returns_elsewhere |= inst.op.is_store() && stack.entry_slot(inst) == Some(0);
        }
        let callee = jump_target(function, block);
        let is_direct = callee.is_some_and(|callee| function.as_symbol(callee).is_some());
        note(callee, &mut function.blocks[block].terminator.uses().skip(is_direct.into()));
        returns_elsewhere |= exit_sp(function, block).is_some_and(|sp| stack.entry_offset(sp) != Some(0));
    }
    summary.is_open |= returns_elsewhere;
    summary.returns_through_pointer = returns_through_pointer(function, &cfg, &stack);
    summary.reads_context = context_end.is_some();
    summary.context_end = context_end.unwrap_or(0);
    summary
}

/// The longest path in the graph of bounded procedures, whose cycles are all of jumps that take no stack.
fn find_needs(module: &mut Module, summaries: &[Summary], callers: &[Vec<usize>]) -> Needs {
    for function in &mut module.functions {
        function.interface.stack_need =
            (function.attributes.bounded || function.convention == Convention::Leaf).then_some(0);
    }
    let mut needs = Needs::of(module);
    let mut pending: std::collections::VecDeque<usize> = (0..summaries.len()).collect();
    let (mut is_pending, mut raised) = (vec![true; summaries.len()], vec![0; summaries.len()]);
    while let Some(at) = pending.pop_front() {
        is_pending[at] = false;
        let function = &mut module.functions[at];
        let need = needs.below_entry(&summaries[at].uses);
        if function.interface.stack_need.is_some_and(|old| need > old) {
            raised[at] += 1;
            assert!(raised[at] <= summaries.len() + 1, "`{}` counts as bounded, but is recursive", function.name);
            function.interface.stack_need = Some(need);
            needs.0.entry(function.symbol).and_modify(|known| *known = Some(need));
            pending.extend(callers[at].iter().filter(|&&caller| !std::mem::replace(&mut is_pending[caller], true)));
        }
    }
    needs
}

fn choose_entries(module: &mut Module, summaries: &[Summary], known: &FxHashMap<Symbol, usize>) {
    let in_data = module.globals.data.values().flat_map(|block| &block.addresses).map(|address| address.symbol);
    let taken: rustc_hash::FxHashSet<Symbol> =
        summaries.iter().flat_map(|summary| summary.addresses.iter().copied()).chain(in_data).collect();
    for &at in summaries.iter().flat_map(|summary| &summary.called).filter_map(|callee| known.get(callee)) {
        module.functions[at].interface.linked_entry = true;
    }
    for function in &mut module.functions {
        let is_seen = module.globals.symbols[function.symbol].exported || taken.contains(&function.symbol);
        function.interface.public_entry = is_seen || !function.interface.linked_entry;
    }
}

/// The procedures that have a property, and all that call them.
fn spread(callers: &[Vec<usize>], has: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut marked: Vec<bool> = (0..callers.len()).map(has).collect();
    let mut pending: Vec<usize> = (0..callers.len()).filter(|&at| marked[at]).collect();
    while let Some(at) = pending.pop() {
        pending.extend(callers[at].iter().filter(|&&caller| !std::mem::replace(&mut marked[caller], true)));
    }
    marked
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

/// Whether it may leave on another stack, or with a return address that it has computed.
fn returns_through_pointer(function: &Function, cfg: &Cfg, stack: &StackValues) -> bool {
    let insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).map(|&inst| &function.insts[inst]);
    let computed = insts.filter(|inst| inst.op.is_store() && !function.is_immediate(inst.args[1]));
    let slots: FxHashSet<i32> = computed.filter_map(|store| stack.entry_slot(store)).collect();
    let mut exits = cfg.order.iter().filter_map(|&block| exit_sp(function, block));
    exits.any(|sp| {
        stack.address(sp).is_none_or(|place| place.switched)
            || stack.entry_offset(sp).is_some_and(|at| slots.contains(&at))
    })
}
