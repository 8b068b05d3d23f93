//! Dead-store elimination: drops a store if, on every path, its bytes are overwritten or their frame is popped before
//! anything may read them.
//!
//! ```text
//! before:  W_[p] = 1; W_[p + 4] = 0; if (x) { W_[p] = x; } else { W_[p] = y; }
//! after:   W_[p + 4] = 0; if (x) { W_[p] = x; } else { W_[p] = y; }
//! ```
//!
//! One walk goes backwards in postorder. Nothing is known at the far end of a back edge, so a store stays before a loop
//! that may not end, and the values in an address mean the same at both stores.

use crate::ir::{Exit, Function, InstData, Sources, ValueDef};
use crate::middle::opt::analysis::{Aliases, Footprint, MemoryLocation};
use crate::middle::opt::rule::applied;

/// Bounds the work for each access.
const MOST_REMEMBERED: usize = 48;

/// What is known at a point of all that follows it.
#[derive(Clone, Default)]
struct Future {
    overwritten: Vec<MemoryLocation>,
    /// All that is read of the frame before the procedure returns, if that is known.
    frame_reads: Option<Vec<MemoryLocation>>,
}

pub fn remove_dead_stores(function: &mut Function, aliases: &Aliases) {
    // A program may clear a secret from its frame with plain stores.
    let has_secrets = function.attributes.receives_secrets || function.has_secret_marks();
    let may_pop_stores = aliases.frame.depth > 0 && aliases.frame.is_self_contained() && !has_secrets;
    // Until the module has its facts, the code may yet be inlined where there is a check.
    let may_overflow = aliases.may_overflow(function) || aliases.globals.memory.seen_by.is_none();
    let mut at_start = function.block_table::<Future>();
    let (mut kept, mut lost) = (Vec::new(), Vec::new());
    for &block in function.cfg().order.iter().rev() {
        let mut successors = function.successors(block).map(|next| &at_start[next]);
        let first = successors.next().cloned().unwrap_or_default();
        let mut future = successors.fold(first, Future::either);
        if may_pop_stores && matches!(function.blocks[block].terminator.exit, Exit::XRet { .. } | Exit::Return) {
            future.frame_reads = Some(Vec::new());
        }
        kept.clear();
        for &inst in function.blocks[block].insts.iter().rev() {
            let data = &function.insts[inst];
            if future.needs(function, aliases, data) {
                kept.push(inst);
            } else {
                lost.extend(aliases.location(function, data).and_then(MemoryLocation::frame_bytes));
            }
        }
        kept.reverse();
        function.set_insts(block, &kept);
        if may_overflow {
            future.overwritten.retain(|later| later.in_own_frame().is_some());
        }
        at_start[block] = future;
    }
    function.lose_stores(lost);
}

impl Future {
    fn either(mut self, other: &Self) -> Self {
        self.overwritten.retain(|&own| other.overwritten.iter().any(|their| their.covers(own)));
        match &other.frame_reads {
            Some(reads) => reads.iter().for_each(|read| self.note_frame_read(read)),
            None => self.frame_reads = None,
        }
        self
    }

    /// Steps back over an instruction, and gives whether it must stay.
    fn needs(&mut self, function: &Function, aliases: &Aliases, inst: &InstData) -> bool {
        let is_plain_store = inst.op.is_store() && inst.op.access().is_some_and(|access| !access.volatile);
        let Some(written) = is_plain_store.then(|| aliases.location(function, inst)).flatten() else {
            if !self.overwritten.is_empty() || self.frame_reads.is_some() {
                self.note_reads(&aliases.reads(function, inst));
            }
            return true;
        };
        if !inst.exact && !matches!(function.values[inst.args[1]], ValueDef::Label(_)) {
            if self.overwritten.iter().any(|later| later.covers(written)) {
                applied();
                return false;
            }
            let is_unread = |reads: &Vec<MemoryLocation>| !reads.iter().any(|read| read.may_overlap(&written));
            if written.in_own_frame().is_some() && self.frame_reads.as_ref().is_some_and(is_unread) {
                applied();
                return false;
            }
        }
        if self.overwritten.len() == MOST_REMEMBERED {
            self.overwritten.remove(0);
        }
        self.overwritten.push(written);
        true
    }

    fn note_reads(&mut self, reads: &Footprint) {
        if reads.is_empty() {
            return;
        }
        self.overwritten.retain(|later| !reads.touches(later));
        reads.locations.iter().for_each(|read| self.note_frame_read(read));
        if reads.reach.sources.intersects(Sources::FRAME | Sources::FOREIGN) {
            self.frame_reads = None;
        }
    }

    fn note_frame_read(&mut self, read: &MemoryLocation) {
        match &mut self.frame_reads {
            Some(reads) if reads.len() == MOST_REMEMBERED => self.frame_reads = None,
            Some(reads) if !reads.contains(read) => reads.push(*read),
            _ => {}
        }
    }
}
