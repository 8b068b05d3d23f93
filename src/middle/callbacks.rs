//! Finds the procedures that a call through a pointer may reach, for the sizes of machine stacks.
//!
//! An address that is only given to the runtime to be started is no such pointer. To count it would put every thread's
//! body in a cycle with the callbacks under it.

use cranelift_entity::SecondaryMap;

use crate::ir::{Mention, Module, Symbol};
use crate::options::Options;
use crate::target::names::{TRY, started_argument};

/// Runs before inlining, which hides the calls that start procedures.
pub fn find_callbacks(module: &mut Module, _: &Options) {
    let mut pointers = SecondaryMap::<Symbol, u32>::new();
    module.globals.addresses_in_data().for_each(|symbol| pointers[symbol] += 1);
    let started = |callee: Symbol| match module.globals.symbols[callee].name.as_str() {
        TRY => Some(0),
        name => started_argument(name),
    };
    for function in module.functions.iter().filter(|function| !function.attributes.runtime) {
        function.references().of_kind(&[Mention::Address]).for_each(|symbol| pointers[symbol] += 1);
        let cfg = function.cfg();
        let calls = cfg.order.iter().flat_map(|&block| function.cmm_calls(block));
        let starts = calls.filter_map(|call| call.words.get(started(function.as_symbol(call.callee)?)?));
        starts.filter_map(|&word| function.as_symbol(word)).for_each(|symbol| pointers[symbol] -= 1);
    }
    module.functions.iter_mut().for_each(|function| function.attributes.callback = pointers[function.symbol] > 0);
}
