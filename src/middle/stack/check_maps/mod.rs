//! Checks the frame maps against the first SSA form, in every build.
//!
//! `layouts` checks what lowering decided against the stores of that form, and `maps` checks each finished map against
//! that decision and the compiler's own saves. Only the analyses of `ir` are shared with what they check.

mod layouts;
mod maps;
#[cfg(test)]
mod tests;

pub use layouts::check_layouts;
pub use maps::check_maps;

use std::collections::BTreeSet;

use crate::ir::{Access, Function, InstData, Op};

/// An error says what is wrong.
type Checked = Result<(), String>;

/// Offsets from the entry Sp, ascending.
struct Slots(Vec<i32>);

impl Slots {
    /// The whole words that some of a procedure's stores write.
    fn new(function: &Function, is_wanted: impl Fn(Access) -> bool) -> Self {
        let (cfg, stack) = (function.cfg(), function.stack_values());
        let stores = cfg.insts(function).filter(|inst| inst.op.is_store() && inst.op.access().is_some_and(&is_wanted));
        let offsets: BTreeSet<i32> = stores.filter_map(|inst| stack.entry_slot(inst)).collect();
        Self(offsets.into_iter().filter(|slot| slot % 4 == 0).collect())
    }

    fn index(&self, slot: i32) -> Option<usize> {
        self.0.binary_search(&slot).ok()
    }

    /// How many begin below an offset.
    fn below(&self, offset: i32) -> usize {
        self.0.partition_point(|&slot| slot < offset)
    }

    /// Those that a store at this offset touches.
    fn touched(&self, store: &InstData, offset: i32) -> std::ops::Range<usize> {
        let size = match store.op {
            Op::Store(Access { size, .. }) | Op::XStore(Access { size, .. }) | Op::Atomic(_, size) => size,
            _ => return 0..0,
        };
        self.below(offset - 3)..self.below(offset + size.bytes() as i32)
    }
}
