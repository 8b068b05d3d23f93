//! Removes loads and stores. Part of `clean`.

mod dead_stores;
mod forwarding;
mod mem2reg;

use super::analysis::Aliases;
use crate::ir::{Function, Globals, Symbol};
use crate::middle::secrets::SecretValues;

/// `spares_frames` says which callees leave their callers' slots alone. Gives whether a load was replaced.
pub fn optimise_memory(function: &mut Function, globals: &Globals, spares_frames: &dyn Fn(Symbol) -> bool) -> bool {
    let cfg = function.cfg();
    if !cfg.insts(function).any(|inst| inst.op.access().is_some()) {
        return false;
    }
    let aliases = Aliases::new(function, globals);
    let secrets = SecretValues::new(function);
    if mem2reg::promote_frame(function, &cfg, &aliases, &secrets) {
        return true;
    }
    let replaced = forwarding::forward_to_loads(function, &aliases, secrets, spares_frames);
    cfg.order.iter().for_each(|&block| dead_stores::remove_dead_stores(function, block, &aliases));
    replaced
}
