//! The passes that remove loads, stores and data, and that find what calls do to memory.

mod dead_stores;
mod forwarding;
mod load_pre;
mod mem2reg;
mod mod_ref;
mod pointer_uses;
mod pool_data;
mod read_only;
mod sink_stores;
mod static_data;

pub use self::load_pre::eliminate_loads;
pub use self::mod_ref::find_effects;
pub use self::pool_data::pool_data;
pub use self::read_only::mark_read_only_loads;
pub use self::sink_stores::sink_stores;
pub use self::static_data::optimise_static_data;
use super::analysis::Aliases;
use crate::ir::{Function, Globals, Symbol};
use crate::middle::secrets::SecretValues;

/// The part of `clean` that works on memory. `spares_frames` says which callees leave their callers' slots alone.
/// Gives whether a load was replaced.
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
    dead_stores::remove_dead_stores(function, &aliases);
    replaced
}
