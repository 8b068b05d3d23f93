//! Global dead-code elimination: drops the procedures and data that no exported symbol leads to.

use cranelift_entity::SecondaryMap;

use crate::ir::{DataId, Definition, Module, Symbol, mark};
use crate::options::Options;

/// A dropped block of data keeps its index, but has no bytes left, and its labels all stand at its start.
pub fn remove_dead_procedures(module: &mut Module, _: &Options) {
    let positions = module.positions();
    let symbols = &module.globals.symbols;
    let exported: Vec<Symbol> = symbols.keys().filter(|&symbol| symbols[symbol].exported).collect();
    let mut needed_data = SecondaryMap::<DataId, bool>::new();
    let needed = mark(exported, |symbol, pending| {
        if let Some(position) = positions[symbol] {
            pending.extend(module.functions[position].references().symbols());
        } else if let Definition::Data { block, .. } = symbols[symbol].definition
            && !std::mem::replace(&mut needed_data[block], true)
        {
            pending.extend(module.globals.data[block].addresses.iter().map(|address| address.symbol));
        }
    });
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
