//! How each procedure is used, and how to change the arguments of its calls.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::ir::{CmmCall, Convention, Function, Linkage, Mention, Module, Symbol, Values, reachable};

#[derive(Default)]
pub struct ProcedureUses {
    /// In `Module::functions`, for the Cmm procedures whose code is final: those that are not weak.
    pub position: SecondaryMap<Symbol, Option<usize>>,
    /// The mentions of any kind outside the procedure itself. An export counts as one.
    pub outside: SecondaryMap<Symbol, u32>,
    has_unknown_callers: SecondaryMap<Symbol, bool>,
}

impl ProcedureUses {
    pub fn new(module: &Module) -> Self {
        let mut uses = Self::default();
        module.globals.addresses_in_data().for_each(|symbol| uses.note(symbol, Mention::Address, true));
        for (position, function) in module.functions.iter().enumerate() {
            let info = &module.globals.symbols[function.symbol];
            if function.convention == Convention::Cmm && info.linkage != Linkage::Weak {
                uses.position[function.symbol] = Some(position);
            }
            if info.exported {
                uses.note(function.symbol, Mention::Address, true);
            }
            for &(symbol, mention) in &function.references().all {
                uses.note(symbol, mention, symbol != function.symbol);
            }
        }
        uses
    }

    fn note(&mut self, symbol: Symbol, mention: Mention, is_outside: bool) {
        self.outside[symbol] += u32::from(is_outside);
        self.has_unknown_callers[symbol] |= mention != Mention::CmmCall;
    }

    /// Whether every use of a procedure is a call or jump in this module, so that its parameters may change.
    pub fn are_all_calls(&self, symbol: Symbol) -> bool {
        self.position[symbol].is_some() && !self.has_unknown_callers[symbol]
    }
}

/// Each call and jump to a Cmm procedure in reachable code.
pub fn all_cmm_calls(function: &Function) -> impl Iterator<Item = CmmCall<'_>> {
    reachable(function).into_iter().flat_map(|block| function.cmm_calls(block))
}

/// Lets `change` edit the words of each direct call and jump, given the callee.
pub fn change_arguments(function: &mut Function, mut change: impl FnMut(&mut Function, Symbol, &mut Values)) {
    let mut changed = |function: &mut Function, mut args: Values, positions: Option<Range<usize>>| {
        if let (Some(callee), Some(positions)) = (function.as_symbol(args[0]), positions) {
            let mut words = args.drain(positions.clone()).collect();
            change(function, callee, &mut words);
            args.insert_from_slice(positions.start, &words);
        }
        args
    };
    for block in reachable(function) {
        for inst in function.blocks[block].insts.clone() {
            let data = &function.insts[inst];
            if data.cmm_call().is_some() {
                function.insts[inst].args = changed(function, data.args.clone(), data.word_positions());
            }
        }
        let exit = &function.blocks[block].terminator;
        if exit.jump().is_some() {
            function.blocks[block].terminator.args = changed(function, exit.args.clone(), exit.word_positions());
        }
    }
}
