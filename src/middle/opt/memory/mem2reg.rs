//! Scalar replacement (SROA, or mem2reg): keeps the contents of a frame whose address never escapes in SSA values.
//!
//! ```text
//! before:  reserve 2 = p { W_[p] = x; bits8[p + 1] = 0; call g(); return (W_[p]); }
//! after:   call g(); return (x & 0xffff00ff);
//! ```
//!
//! Accesses that overlap form a run of bytes, and each run is cut into *cells* of up to four. A cell is a variable that
//! holds its bytes. An access extracts or inserts its part of each cell that it touches. A run stays in
//! memory if one of its accesses is volatile or `exact`, or moves a secret. If none stays, Sp is no longer lowered.

use std::ops::Range;

use crate::ir::{Builder, Cfg, Function, InstData, Op, SsaBuilder, StackValues, Value, constant_step};
use crate::middle::opt::analysis::{Aliases, FrameUse, low_mask};
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;

/// More would only be spilled again.
const MOST_CELLS: usize = 32;

/// Offsets from Sp on entry.
type Bytes = Range<i32>;

/// Gives whether it replaced anything.
pub fn promote_frame(function: &mut Function, cfg: &Cfg, aliases: &Aliases, secrets: &SecretValues) -> bool {
    let (frame, stack) = (FrameUse::of(function), &*aliases.stack);
    if frame.escapes || frame.depth == 0 || !frame.is_self_contained() || may_lend_slots(function, cfg, stack) {
        return false;
    }
    let (cells, is_whole) = find_cells(function, cfg, stack, secrets);
    if cells.is_empty() || cells.len() > MOST_CELLS {
        return false;
    }
    applied();
    function.lose_stores(cells.iter().cloned());
    let mut promoter = Promoter { cells, variables: SsaBuilder::default() };
    let mut replacements = Replacements::default();
    // Inserting into 0 takes fewer instructions than inserting into a word that nothing has set.
    let zero = function.constant(0);
    for bytes in cfg.insts(function).filter(|inst| inst.op.is_store()).filter_map(|inst| bytes_of(inst, stack)) {
        for index in promoter.touched(&bytes) {
            if promoter.cells[index].start < bytes.start || bytes.end < promoter.cells[index].end {
                promoter.variables.define(function.root, index, zero);
            }
        }
    }
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            let mut ir = Builder::new(function, block, data.span, false);
            if let Some(bytes) = bytes_of(&data, stack).filter(|bytes| !promoter.touched(bytes).is_empty()) {
                let word =
                    |index: usize| bytes.start + 4 * index as i32..bytes.end.min(bytes.start + 4 * index as i32 + 4);
                for (index, &stored) in data.args[1..].iter().enumerate() {
                    promoter.store(&mut ir, word(index), replacements.resolve(stored));
                }
                for (index, &loaded) in data.results.iter().enumerate() {
                    let value = promoter.load(&mut ir, word(index));
                    replacements.set(ir.function, loaded, value);
                }
                continue;
            }
            let is_claim = matches!(data.op, Op::Claim(_)) && !data.exact;
            match constant_step(function, &data) {
                // Every address that is left serves only as Sp.
                Some((from, _)) if is_whole && stack.is_address(from) => {
                    replacements.set(function, data.results[0], from);
                }
                _ if is_whole && is_claim && stack.entry_offset(data.args[0]) != Some(0) => {}
                _ => function.blocks[block].insts.push(inst),
            }
        }
    }
    replacements.apply(function);
    promoter.variables.finish(function);
    true
}

/// A callee may use the slots of a caller that has lowered Sp itself. It has no way to find what `reserve` gave out.
fn may_lend_slots(function: &Function, cfg: &Cfg, stack: &StackValues) -> bool {
    let mut calls = cfg.insts(function).filter_map(InstData::cmm_call);
    function.attributes.exposes_frame && calls.any(|call| stack.entry_offset(call.sp) != Some(0))
}

fn bytes_of(inst: &InstData, stack: &StackValues) -> Option<Bytes> {
    let start = stack.entry_slot(inst)?;
    Some(start..start + inst.op.access()?.size.bytes() as i32)
}

/// The cells in ascending order, and whether they cover all accesses.
fn find_cells(function: &Function, cfg: &Cfg, stack: &StackValues, secrets: &SecretValues) -> (Vec<Bytes>, bool) {
    let must_stay = |inst: &InstData| {
        inst.exact || inst.op.access().is_some_and(|access| access.volatile) || secrets.is_moved_by(inst)
    };
    let accesses = cfg.insts(function).filter_map(|inst| Some((bytes_of(inst, stack)?, must_stay(inst))));
    let mut runs: Vec<(Bytes, bool)> = accesses.collect();
    runs.sort_unstable_by_key(|(bytes, _)| bytes.start);
    runs.dedup_by(|(next, next_stays), (run, stays)| {
        let overlaps = next.start < run.end;
        if overlaps {
            (run.end, *stays) = (run.end.max(next.end), *stays || *next_stays);
        }
        overlaps
    });
    let is_whole = runs.iter().all(|(_, stays)| !stays);
    let cut = |(run, _): (Bytes, bool)| run.clone().step_by(4).map(move |start| start..run.end.min(start + 4));
    (runs.into_iter().filter(|(_, stays)| !stays).flat_map(cut).collect(), is_whole)
}

struct Promoter {
    cells: Vec<Bytes>,
    /// By index in `cells`.
    variables: SsaBuilder<usize>,
}

impl Promoter {
    fn touched(&self, bytes: &Bytes) -> Range<usize> {
        let first = self.cells.partition_point(|cell| cell.end <= bytes.start);
        first..self.cells.partition_point(|cell| cell.start < bytes.end)
    }

    fn load(&mut self, ir: &mut Builder, bytes: Bytes) -> Value {
        let zero = ir.constant(0);
        self.touched(&bytes).fold(zero, |so_far, index| {
            let held = self.variables.read(ir.function, ir.block, index);
            let part = realign(ir, held, &self.cells[index], &bytes);
            ir.or(so_far, part)
        })
    }

    fn store(&mut self, ir: &mut Builder, bytes: Bytes, value: Value) {
        for index in self.touched(&bytes) {
            let cell = &self.cells[index];
            let mut held = realign(ir, value, &bytes, cell);
            let kept = mask(cell, cell) & !mask(cell, &bytes);
            if kept != 0 {
                let old = self.variables.read(ir.function, ir.block, index);
                let old = ir.and(old, kept);
                held = ir.or(old, held);
            }
            self.variables.define(ir.block, index, held);
        }
    }
}

/// In a word that holds the bytes `within`, the bits of those that are also in `part`.
fn mask(within: &Bytes, part: &Bytes) -> u32 {
    let below = |offset: i32| low_mask(8 * (offset.clamp(within.start, within.end) - within.start) as u32);
    below(part.end) & !below(part.start)
}

/// Takes the bytes that `from` and `to` share out of a word that holds `from`, and puts them where `to` has them.
fn realign(ir: &mut Builder, word: Value, from: &Bytes, to: &Bytes) -> Value {
    let distance = 8 * from.start.abs_diff(to.start);
    let moved = if from.start < to.start { ir.shr(word, distance) } else { ir.shl(word, distance) };
    ir.and(moved, mask(to, from))
}
