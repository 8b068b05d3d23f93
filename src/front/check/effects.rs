//! What a callee, with all that it calls, may do to its caller's frame.
//!
//! Each procedure's own effects are joined with those of its callees, bottom-up over the strongly connected components
//! of the call graph. The runtime's procedures are described by their `Service`, and not by their code.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::services::{Service, Start};
use crate::ir::{
    Block, CallGraph, CallInfo, CmmCall, Function, InstData, Mention, Module, Op, StackValues, Symbol, Value, ValueDef,
};
use crate::options::Product;
use crate::target::abi::RUNTIME_PREFIX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct FrameEffects {
    /// A root scan may happen before it returns.
    pub scans: bool,
    /// It may come back with a higher Sp, as a throw does, and so choose any return point that is stored in the frame.
    pub chooses: bool,
    /// That is known from its code, and not only assumed of a callee that cannot be seen.
    pub is_seen_to_choose: bool,
    /// It may read or write its caller's slots.
    pub touches: bool,
}

impl FrameEffects {
    pub const ALL: Self = Self { scans: true, chooses: true, is_seen_to_choose: false, touches: true };

    pub fn or(self, other: Self) -> Self {
        Self {
            scans: self.scans | other.scans,
            chooses: self.chooses | other.chooses,
            is_seen_to_choose: self.is_seen_to_choose | other.is_seen_to_choose,
            touches: self.touches | other.touches,
        }
    }
}

pub struct EffectSummaries {
    callees: SecondaryMap<Symbol, FrameEffects>,
    /// Of a callee that is computed or is another object's, and of a procedure that is stored as a return address.
    pub unknown: FrameEffects,
    /// `try`, which has the effects of the procedure that it is given.
    try_symbol: Option<Symbol>,
}

impl EffectSummaries {
    pub fn new(module: &Module, services: &[Service], product: Product) -> Self {
        let own: Vec<_> = module.functions.par_iter().map(own_effects).collect();
        let in_module = own.iter().fold(FrameEffects::default(), |all, own| all.or(own.0));
        let unknown = match product {
            // An image has no procedures but these.
            Product::Image => FrameEffects { scans: true, is_seen_to_choose: false, ..in_module },
            Product::Object | Product::Runtime => FrameEffects::ALL,
        };
        let try_symbol = services.iter().find(|it| it.handling.starts == Some(Start::Call)).map(|it| it.symbol);
        let mut this = Self { callees: SecondaryMap::with_default(unknown), unknown, try_symbol };

        // An object does not have the runtime's code, and is judged as an image is.
        for (symbol, _) in module.globals.symbols.iter().filter(|(_, info)| info.name.starts_with(RUNTIME_PREFIX)) {
            this.callees[symbol] = FrameEffects::default();
        }
        for service in services {
            this.callees[service.symbol] = FrameEffects { scans: service.may_scan, ..FrameEffects::default() };
        }

        for mut members in CallGraph::new(module, &[Mention::CmmCall, Mention::Onward]).components() {
            members.retain(|&at| !module.functions[at].attributes.runtime);
            let symbols = members.iter().map(|&at| module.functions[at].symbol);
            let mut joined = members.iter().fold(FrameEffects::default(), |all, &at| all.or(own[at].0));
            symbols.clone().for_each(|symbol| this.callees[symbol] = joined);
            for &(callee, info) in members.iter().flat_map(|&at| &own[at].1) {
                joined = joined.or(this.of_symbol(callee, info));
            }
            symbols.for_each(|symbol| this.callees[symbol] = joined);
        }
        this
    }

    pub fn of_call(&self, function: &Function, call: CmmCall) -> FrameEffects {
        self.of_symbol(function.as_symbol(call.callee), call.info)
    }

    /// Of the code that runs after a block has left its procedure.
    pub fn of_exit(&self, function: &Function, stack: &StackValues, block: Block) -> FrameEffects {
        let exit = &function.blocks[block].terminator;
        if exit.sp().is_some_and(|sp| stack.entry_offset(sp).is_none()) {
            return FrameEffects::ALL;
        }
        exit.jump().map_or_else(FrameEffects::default, |jump| self.of_call(function, jump))
    }

    pub(super) fn of_symbol(&self, callee: Option<Symbol>, info: CallInfo) -> FrameEffects {
        match callee {
            None => self.unknown,
            Some(_) if callee == self.try_symbol => self.of_symbol(info.onward, CallInfo::default()),
            Some(callee) => self.callees[callee],
        }
    }
}

/// What a procedure does itself, and its calls and jumps, each with its callee if that is named.
fn own_effects(function: &Function) -> (FrameEffects, Vec<(Option<Symbol>, CallInfo)>) {
    let (mut effects, mut calls) = (FrameEffects::default(), Vec::new());
    if function.attributes.runtime {
        return (effects, calls);
    }
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let mut computed: FxHashSet<i32> = FxHashSet::default();
    for inst in cfg.insts(function) {
        effects.touches |= reaches_any_slot(inst, &stack) || stack.entry_slot(inst).is_some_and(|slot| slot >= 4);
        if inst.op.is_store() && !matches!(function.values[inst.args[1]], ValueDef::Label(_)) {
            computed.extend(stack.entry_slot(inst));
        }
    }
    for &block in &cfg.order {
        calls.extend(function.cmm_calls(block).map(|call| (function.as_symbol(call.callee), call.info)));
        let exit = &function.blocks[block].terminator;
        let Some(offset) = exit.sp().map(|sp| stack.entry_offset(sp)) else { continue };
        effects.chooses |= offset.is_none_or(|offset| offset > 0);
        effects.is_seen_to_choose = effects.chooses;
        effects.touches |= exit.args.iter().filter(|&&arg| stack.is_address(arg)).count() > 1;
        // Any code may run from a return address that it has computed, or on a stack that it has switched to.
        if offset.is_none_or(|offset| computed.contains(&offset)) {
            calls.push((None, CallInfo::default()));
        }
    }
    (effects, calls)
}

/// Whether an instruction uses the stack through a computed address, or hands an address into it on.
pub fn reaches_any_slot(inst: &InstData, stack: &StackValues) -> bool {
    let hands_on = |words: &[Value]| words.iter().any(|&word| stack.is_address(word));
    let is_computed = || stack.is_address(inst.args[0]) && stack.entry_offset(inst.args[0]).is_none();
    match inst.op {
        Op::Call(_) | Op::XCall(..) => inst.cmm_call().is_some_and(|call| hands_on(call.words) || hands_on(call.roots)),
        Op::CCall(_) | Op::LeafCall => hands_on(&inst.args),
        Op::Load(_) | Op::XLoad(_) => is_computed(),
        Op::Store(_) | Op::XStore(_) | Op::Atomic(..) => is_computed() || hands_on(&inst.args[1..]),
        Op::System(_) | Op::SetSp | Op::InStack | Op::Claim(_) | Op::Bind { .. } => false,
        _ => !inst.op.is_pure() && hands_on(&inst.args),
    }
}
