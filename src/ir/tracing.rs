//! What passes tell a procedure's trace. Without `-g` it has none, and these do nothing.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Function, Inst, Region, Trace, Value, ValueClaim, ValueDef, View, mark};
use crate::base::Span;

impl Function {
    /// `new` has the same contents as `old`, and takes its place everywhere.
    pub fn trace_replacement(&mut self, old: Value, new: Value) {
        let Some(trace) = &mut self.trace else { return };
        let Some(mut moved) = trace.claims.remove(&old) else { return };
        let kept = trace.claims.entry(new).or_default();
        if moved.len() > kept.len() {
            std::mem::swap(kept, &mut moved);
        }
        kept.extend(moved);
    }

    pub fn untrace(&mut self, value: Value) {
        if let Some(trace) = &mut self.trace {
            trace.claims.remove(&value);
        }
    }

    /// The same for all that these blocks define.
    pub fn untrace_blocks(&mut self, blocks: &[Block]) {
        if let Some(mut trace) = self.trace.take() {
            blocks.iter().flat_map(|&block| self.definitions(block)).for_each(|value| _ = trace.claims.remove(&value));
            self.trace = Some(trace);
        }
    }

    pub fn blur(&mut self, insts: &[Inst]) {
        if let Some(trace) = &mut self.trace {
            trace.blurred.extend(insts.iter().map(|&inst| self.insts[inst].span));
        }
    }

    /// The same for whole blocks, with their terminators.
    pub fn blur_blocks(&mut self, blocks: impl IntoIterator<Item = Block>) {
        if let Some(mut trace) = self.trace.take() {
            trace.blurred.extend(blocks.into_iter().flat_map(|block| self.spans(block)));
            self.trace = Some(trace);
        }
    }

    /// `bytes` are offsets from the entry Sp.
    pub fn lose_stores(&mut self, bytes: impl IntoIterator<Item = Range<i32>>) {
        if let Some(trace) = &mut self.trace {
            trace.lost.extend(bytes);
        }
    }

    /// Blocks have been copied: `copies` has those of each. None of a value's definitions now stands for it alone. But
    /// `joins` has the new parameters that merge them, each with its original and that one's block, and such a
    /// parameter does until the next definition.
    pub fn trace_copies(&mut self, copies: &FxHashMap<Block, Vec<Block>>, joins: &[(Value, Value, Block)]) {
        let Some(mut trace) = self.trace.take() else { return };
        let mut regions: FxHashMap<(Block, Block), Region> = FxHashMap::default();
        for &(param, original, defining) in joins {
            let ValueDef::Param(join) = self.values[param] else { continue };
            let whole = trace.claims.get(&original).into_iter().flatten().filter(|claim| claim.region.is_none());
            let sources: Vec<Value> = whole.map(|claim| claim.source).collect();
            if sources.is_empty() || trace.work_left == 0 {
                continue;
            }
            let region = regions.entry((join, defining)).or_insert_with(|| {
                trace.work_left = trace.work_left.saturating_sub(self.insts.len() + self.blocks.len());
                Arc::new(self.views_after(&trace, join, [&[defining], &copies[&defining][..]].concat()))
            });
            let claims = sources.into_iter().map(|source| ValueClaim { source, region: Some(region.clone()) });
            trace.claims.insert(param, claims.collect());
        }
        self.trace = Some(trace);
        self.untrace_blocks(&copies.keys().copied().collect::<Vec<_>>());
    }

    /// The views whose code all runs after `join`, with none of the blocks `ends` in between.
    fn views_after(&self, trace: &Trace, join: Block, ends: Vec<Block>) -> FxHashSet<View> {
        let cfg = self.cfg();
        let is_past = mark(ends, |block, pending| pending.extend(self.successors(block).filter(|&next| next != join)));
        let (inside, outside): (Vec<Block>, _) =
            cfg.order.iter().partition(|&&block| !is_past[block] && cfg.dominates(join, block));
        let views = |blocks: Vec<Block>| -> FxHashSet<View> {
            let spans = blocks.into_iter().flat_map(|block| self.spans(block));
            spans.filter_map(|span| trace.source.by_span.get(&span).copied()).collect()
        };
        &views(inside) - &views(outside)
    }

    fn spans(&self, block: Block) -> impl Iterator<Item = Span> {
        self.body(block).map(|inst| inst.span).chain([self.blocks[block].terminator.span])
    }
}
