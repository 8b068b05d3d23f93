//! Global dead-code elimination: drops the procedures and data that no exported symbol leads to.

use cranelift_entity::SecondaryMap;

use crate::ir::blocks::reachable;
use crate::ir::{DataId, Definition, Exit, Function, Module, Symbol, ValueDef};
use crate::options::Options;

/// A dropped block of data keeps its index, but has no bytes left, and its labels all stand at its start.
pub fn remove_dead_procedures(module: &mut Module, _: &Options) {
    let mut procedures = SecondaryMap::<Symbol, Option<&Function>>::new();
    module.functions.iter().for_each(|function| procedures[function.symbol] = Some(function));
    let symbols = &module.globals.symbols;
    let mut pending: Vec<Symbol> = symbols.keys().filter(|&symbol| symbols[symbol].exported).collect();
    let mut needed = SecondaryMap::<Symbol, bool>::new();
    let mut needed_data = SecondaryMap::<DataId, bool>::new();
    while let Some(symbol) = pending.pop() {
        if std::mem::replace(&mut needed[symbol], true) {
            continue;
        }
        if let Some(function) = procedures[symbol] {
            for_each_reference(function, |symbol| pending.push(symbol));
        } else if let Definition::Data { block, .. } = symbols[symbol].definition
            && !std::mem::replace(&mut needed_data[block], true)
        {
            pending.extend(module.globals.data[block].addresses.iter().map(|address| address.symbol));
        }
    }
    module.functions.retain(|function| needed[function.symbol]);
    for (_, data) in module.globals.data.iter_mut().filter(|(block, _)| !needed_data[*block]) {
        (data.size, data.bytes, data.addresses) = (0, Vec::new(), Vec::new());
    }
    for info in module.globals.symbols.values_mut() {
        if let Definition::Data { block, offset } = &mut info.definition
            && !needed_data[*block]
        {
            *offset = 0;
        }
    }
}

/// Visits a symbol once for each time that a procedure mentions it.
pub(super) fn for_each_reference(function: &Function, mut visit: impl FnMut(Symbol)) {
    let symbol_of = |value| if let ValueDef::Address(symbol, _) = function.values[value] { Some(symbol) } else { None };
    for block in reachable(function) {
        let data = &function.blocks[block];
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            let onward = inst.op.call_info().and_then(|info| info.onward);
            inst.args.iter().copied().filter_map(symbol_of).chain(onward).for_each(&mut visit);
        }
        let onward = if let Exit::XJump { info, .. } = data.terminator.exit { info.onward } else { None };
        data.terminator.uses().filter_map(symbol_of).chain(onward).for_each(&mut visit);
    }
}
