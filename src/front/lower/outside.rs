//! In an image, has a `foreign "C"` procedure wake threads through versions of the calls that know that it is no thread.
//!
//! Those are leaves, so a handler that only signals makes no context block and saves few registers. The swap follows the
//! checks, which see the calls as they were written.

use crate::front::scope::{Namespace, Scope};
use crate::ir::{Convention, Module, Op, Symbol, ValueDef};

const CALLS: [(&str, &str); 2] = [("sem_signal", "signal_from_outside"), ("try_send", "send_from_outside")];

/// Queues the other version of each such call that the program makes. Gives the pairs.
pub fn request_versions(scope: &mut Scope) -> Vec<(Symbol, Symbol)> {
    let pair =
        |(call, version)| Some((scope.existing(Namespace::Runtime, call)?, scope.shared(Namespace::Runtime, version)?));
    CALLS.into_iter().filter_map(pair).collect()
}

pub fn use_versions(module: &mut Module, versions: &[(Symbol, Symbol)]) {
    for function in module.functions.iter_mut().filter(|function| function.convention != Convention::Cmm) {
        for inst in function.insts.keys() {
            let data = &function.insts[inst];
            let callee = matches!(data.op, Op::Call(_)).then(|| function.as_symbol(data.args[0])).flatten();
            if let Some(&(_, version)) = versions.iter().find(|(call, _)| Some(*call) == callee) {
                function.insts[inst].args[0] = function.immediate(ValueDef::Address(version, 0));
            }
        }
    }
}
