//! Dead-store elimination within a block: drops a store whose bytes are all overwritten before anything may read them.
//!
//! ```text
//! before:  W_[p] = 1; W_[p + 4] = 0; W_[p] = x;
//! after:   W_[p + 4] = 0; W_[p] = x;
//! ```

use crate::ir::{Block, Function, ValueDef};
use crate::middle::opt::analysis::{Aliases, MemoryLocation, is_barrier};
use crate::middle::opt::rule::applied;

/// Bounds the work for each access.
const MOST_REMEMBERED: usize = 48;

pub fn remove_dead_stores(function: &mut Function, block: Block, aliases: &Aliases) {
    let mut overwritten: Vec<MemoryLocation> = Vec::new();
    let mut kept = Vec::new();
    for &inst in function.blocks[block].insts.iter().rev() {
        let data = &function.insts[inst];
        match aliases.location(function, data) {
            _ if is_barrier(&data.op) => overwritten.clear(),
            Some(read) if data.op.is_load() => overwritten.retain(|&later| !aliases.may_overlap(later, read)),
            Some(written) => {
                let is_label = matches!(function.values[data.args[1]], ValueDef::Label(_));
                if !data.exact && !is_label && overwritten.iter().any(|later| later.covers(written)) {
                    applied();
                    continue;
                }
                if overwritten.len() == MOST_REMEMBERED {
                    overwritten.remove(0);
                }
                overwritten.push(written);
            }
            None => {}
        }
        kept.push(inst);
    }
    kept.reverse();
    function.blocks[block].insts = kept;
}
