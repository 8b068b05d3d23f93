//! What a callee, with all that it calls, may do to its caller's frame.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::base::graph;
use crate::front::check::{Service, Start};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{Block, CallInfo, Exit, Function, InstData, Module, Op, Symbol, Value, ValueDef};
use crate::options::Product;
use crate::target::abi::RUNTIME_PREFIX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Effects {
    /// A root scan may happen before it returns.
    pub scans: bool,
    /// It may come back with a higher Sp, and so at any return point that is stored in the frame.
    pub chooses: bool,
    /// That is known from its code, and not only assumed of a callee that cannot be seen.
    pub is_seen_to_choose: bool,
    /// It may read or write its caller's slots.
    pub touches: bool,
}

impl Effects {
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

#[derive(Clone, Copy, Default)]
enum Callee {
    /// Another object's, or a hook that one may replace.
    #[default]
    Unknown,
    Known(Effects),
    Try,
}

/// Calls and jumps, each with its callee if that is named.
type Transfers = Vec<(Option<Symbol>, CallInfo)>;

pub struct Callees {
    callees: SecondaryMap<Symbol, Callee>,
    /// Of a callee that is not known.
    unknown: Effects,
}

impl Callees {
    pub fn new(module: &Module, services: &[Service], product: Product) -> Self {
        let program: Vec<&Function> = module.functions.iter().filter(|function| !function.attributes.runtime).collect();
        let own: Vec<(Effects, Transfers)> = program.par_iter().map(|function| own_effects(function)).collect();
        // An image has no procedures but these.
        let any = own.iter().fold(Effects { scans: true, ..Effects::default() }, |all, own| all.or(own.0));
        let unknown =
            if product == Product::Image { Effects { is_seen_to_choose: false, ..any } } else { Effects::ALL };
        let mut this = Self { callees: SecondaryMap::new(), unknown };

        // An object does not have the runtime's code, and is judged as an image is.
        for (symbol, _) in module.globals.symbols.iter().filter(|(_, info)| info.name.starts_with(RUNTIME_PREFIX)) {
            this.callees[symbol] = Callee::Known(Effects::default());
        }
        for service in services {
            this.callees[service.symbol] = match service.handling.starts {
                Some(Start::Call) => Callee::Try,
                _ => Callee::Known(Effects { scans: service.may_scan, ..Effects::default() }),
            };
        }

        let mut positions = SecondaryMap::<Symbol, Option<usize>>::new();
        program.iter().enumerate().for_each(|(position, function)| positions[function.symbol] = Some(position));
        let named = |at: usize| own[at].1.iter().filter_map(|&(callee, info)| positions[info.onward.or(callee)?]);
        for members in graph::components(program.len(), named) {
            members.iter().for_each(|&at| this.callees[program[at].symbol] = Callee::Known(own[at].0));
            let transfers = members.iter().flat_map(|&at| &own[at].1);
            let effects = transfers.map(|&(callee, info)| this.of_symbol(callee, info));
            let joined = members.iter().map(|&at| own[at].0).chain(effects).fold(Effects::default(), Effects::or);
            members.iter().for_each(|&at| this.callees[program[at].symbol] = Callee::Known(joined));
        }
        this
    }

    pub fn of_call(&self, function: &Function, callee: Value, info: CallInfo) -> Effects {
        self.of_symbol(function.as_symbol(callee), info)
    }

    /// Of the code that runs after a block has left its procedure.
    pub fn of_exit(&self, function: &Function, stack: &StackValues, block: Block) -> Effects {
        let exit = &function.blocks[block].terminator;
        match (exit.exit, exit_sp(function, block).map(|sp| stack.entry_offset(sp))) {
            (_, Some(None)) => Effects::ALL,
            (Exit::XJump { info, .. }, _) => self.of_call(function, exit.args[0], info),
            _ => Effects::default(),
        }
    }

    /// Of a procedure that is stored as a return address.
    pub fn of_unknown(&self) -> Effects {
        self.unknown
    }

    fn of_symbol(&self, callee: Option<Symbol>, info: CallInfo) -> Effects {
        match callee.map_or(Callee::Unknown, |callee| self.callees[callee]) {
            Callee::Unknown => self.unknown,
            Callee::Known(effects) => effects,
            Callee::Try => self.of_symbol(info.onward, CallInfo::default()),
        }
    }
}

/// What a procedure does itself, and its calls and jumps.
fn own_effects(function: &Function) -> (Effects, Transfers) {
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let (mut effects, mut transfers) = (Effects::default(), Vec::new());
    let mut computed: FxHashSet<i32> = FxHashSet::default();
    for inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).map(|&inst| &function.insts[inst]) {
        transfers.extend(inst.op.call_info().map(|info| (function.as_symbol(inst.args[0]), info)));
        effects.touches |= reaches_any_slot(inst, &stack) || stack.entry_slot(inst).is_some_and(|slot| slot >= 4);
        if inst.op.is_store() && !matches!(function.values[inst.args[1]], ValueDef::Label(_)) {
            computed.extend(stack.entry_slot(inst));
        }
    }
    for &block in &cfg.order {
        let Some(sp) = exit_sp(function, block) else { continue };
        let (exit, offset) = (&function.blocks[block].terminator, stack.entry_offset(sp));
        effects.chooses |= offset.is_none_or(|offset| offset > 0);
        effects.is_seen_to_choose = effects.chooses;
        effects.touches |= exit.args.iter().filter(|&&arg| stack.place(arg).is_some()).count() > 1;
        if let Exit::XJump { info, .. } = exit.exit {
            transfers.push((function.as_symbol(exit.args[0]), info));
        }
        // Any code may run from a return address that it has computed, or on a stack that it has switched to.
        if offset.is_none_or(|offset| computed.contains(&offset)) {
            transfers.push((None, CallInfo::default()));
        }
    }
    (effects, transfers)
}

/// Whether an instruction uses the stack through a computed address, or hands an address into it on.
pub fn reaches_any_slot(inst: &InstData, stack: &StackValues) -> bool {
    let hands_on = |words: &[Value]| words.iter().any(|&word| stack.place(word).is_some());
    let is_computed = || stack.place(inst.args[0]).is_some() && stack.entry_offset(inst.args[0]).is_none();
    match inst.op {
        Op::Call(_) | Op::XCall(..) => hands_on(&inst.args[2..]),
        Op::CCall(_) => hands_on(&inst.args),
        Op::Load(_) | Op::XLoad(_) => is_computed(),
        Op::Store(_) | Op::XStore(_) | Op::Atomic(..) => is_computed() || hands_on(&inst.args[1..]),
        _ => false,
    }
}
