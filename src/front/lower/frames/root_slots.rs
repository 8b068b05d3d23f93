//! Which slots are roots at each call and return point: a forward dataflow analysis over the frame.
//!
//! A slot is a root if every path has stored a gcptr or a constant in it, and at least one a gcptr. Constants alone
//! make a root where other code may fill the slot and the procedure then reads a gcptr there. A path leads from a jump
//! to the return point whose label is in `Sp[0]`, and, if the callee may raise Sp, to those stored above it.
//!
//! ```text
//! Sp[4] = p;  Sp[0] = first;   jump f();      first:  Sp[4] is a root
//! Sp[4] = n;  Sp[0] = second;  jump g();      second: it is none, though both labels have one slot
//! ```
//!
//! A callee *chooses* a return point by raising Sp to the slot that holds its label, as a throw does. Some paths are
//! *doubtful*: the choice of a label that is *spent* (already returned to, or popped), a choice inside a `call` of code
//! that cannot be seen, and a word that is popped and pushed again. Programs may take such paths, but most that have
//! them never do, and reuse the slots. So a plain word on such a path stops a slot being a root only if nothing reads
//! it.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lattice::{CONSTANT, DOUBTFUL, EXPOSED, FrameState, GCPTR, PLAIN, STALE, SlotContent};
use super::shape::FrameShape;
use crate::front::check::{EffectSummaries, FrameEffects, reaches_any_slot};
use crate::ir::{Block, FrameLayout, Function, Inst, Op, Size, SpMove, Value};

#[derive(Default)]
pub struct FrameRoots {
    /// The calls whose frames have a constant size.
    pub calls: Vec<(Inst, FrameLayout)>,
    /// Every return point, with its Sp's distance from the entry's.
    pub points: Vec<(Block, Option<i32>, Option<FrameLayout>)>,
    /// Loads of a gcptr from a slot that a collection may have missed.
    pub stale_reads: Vec<Inst>,
}

/// `spent` are the return points whose labels are stored only after they have been returned to.
pub fn decide(function: &Function, callees: &EffectSummaries, spent: &FxHashSet<Block>) -> FrameRoots {
    let (cfg, stack) = (&*function.cfg(), &*function.stack_values());
    let frame = FrameShape::new(function, cfg, stack);
    let mut analysis = RootAnalysis {
        is_read: vec![false; frame.slots.len()],
        is_filled: vec![false; frame.slots.len()],
        frame: &frame,
        callees,
        spent,
        starts: SecondaryMap::new(),
        arrivals: SecondaryMap::new(),
        copied: FxHashMap::default(),
        pending: BTreeSet::new(),
        must_revisit: true,
        decision: None,
    };
    analysis.reach(function.entry(), &FrameState::on_entry(frame.slots.len()));
    while std::mem::take(&mut analysis.must_revisit) {
        analysis.pending.extend(0..cfg.order.len());
        while let Some(position) = analysis.pending.pop_first() {
            analysis.visit(cfg.order[position]);
        }
    }
    analysis.decision = Some(FrameRoots::default());
    cfg.order.iter().for_each(|&block| analysis.visit(block));
    let mut decision = analysis.decision.take().unwrap_or_default();
    for point in function.return_points() {
        let offset = stack.entry_offset(function.blocks[point].params[0]);
        let layout = analysis.starts[point].as_ref().zip(offset).and_then(|(state, sp)| analysis.layout(state, sp + 4));
        decision.points.push((point, offset, layout));
    }
    decision
}

struct RootAnalysis<'a> {
    frame: &'a FrameShape<'a>,
    callees: &'a EffectSummaries,
    spent: &'a FxHashSet<Block>,
    starts: SecondaryMap<Block, Option<FrameState>>,
    /// The effects of the callees that come back at each return point.
    arrivals: SecondaryMap<Block, FrameEffects>,
    /// Whether a slot is read where it holds a gcptr on all but doubtful paths.
    is_read: Vec<bool>,
    /// Whether a slot is read as a gcptr while it holds a constant, or what other code has put in its place.
    is_filled: Vec<bool>,
    /// The labels that are loaded from each slot, and so may be stored there again.
    copied: FxHashMap<i32, BTreeSet<Block>>,
    /// `copied` has grown, so that every block must be visited again.
    must_revisit: bool,
    /// Positions in reverse postorder.
    pending: BTreeSet<usize>,
    /// Present once the states have settled.
    decision: Option<FrameRoots>,
}

impl RootAnalysis<'_> {
    fn visit(&mut self, block: Block) {
        let FrameShape { function, stack, .. } = *self.frame;
        let Some(mut state) = self.starts[block].clone() else { return };
        // While a label is in `Sp[0]`, its map is the one in force, for all the jumps that have it there.
        if self.arrivals[block] != FrameEffects::default() {
            let sp = stack.entry_offset(function.blocks[block].params[0]);
            self.run_callee(&mut state, sp.map(|sp| sp + 4), self.arrivals[block], false);
        }
        for &inst in &function.blocks[block].insts {
            self.transfer(&mut state, inst);
        }
        if let Some(sp) = function.blocks[block].terminator.sp() {
            self.leave(state, stack.entry_offset(sp), self.callees.of_exit(function, stack, block));
        } else {
            function.successors(block).for_each(|next| self.reach(next, &state));
        }
    }

    fn transfer(&mut self, state: &mut FrameState, inst: Inst) {
        let FrameShape { function, stack, .. } = *self.frame;
        let data = &function.insts[inst];
        let offset = || stack.entry_offset(data.args[0]);
        if reaches_any_slot(data, stack) {
            self.expose(state, 0..self.frame.slots.len(), !data.op.is_load());
        }
        match data.op {
            Op::Load(access) | Op::XLoad(access) => self.load(state, inst, access.size),
            Op::Store(access) | Op::XStore(access) => match stack.entry_slot(data) {
                Some(slot) => self.store(state, slot, access.size, Some(data.args[1]), access.root),
                // An array whose elements were first stored one by one as gcptrs is one of roots.
                None if access.root && stack.is_address(data.args[0]) => {
                    let first = self.frame.first_element(data).into_iter().flatten();
                    let mut first = first.flat_map(|at| self.frame.indices(at..at.saturating_add(4)));
                    state.indexed |= if first.any(|index| state.words.get(index) & GCPTR != 0) { 0 } else { PLAIN };
                }
                None => {}
            },
            Op::Atomic(_, size) => offset().into_iter().for_each(|slot| self.store(state, slot, size, None, false)),
            Op::Claim(SpMove::Reserve) => offset().into_iter().for_each(|sp| self.clobber_below(state, sp)),
            Op::Claim(SpMove::Up) => offset().into_iter().for_each(|sp| self.pop(state, sp)),
            Op::SetSp => state.popped = state.popped.max(offset().unwrap_or(0)),
            _ if let Some(call) = data.cmm_call() => {
                let is_call = matches!(data.op, Op::Call(_));
                let lowest = stack.entry_offset(call.sp).map(|sp| if is_call { sp } else { sp + 4 });
                if self.decision.is_some() {
                    let layout = lowest.and_then(|lowest| self.layout(state, lowest));
                    self.decision.get_or_insert_default().calls.extend(layout.map(|layout| (inst, layout)));
                }
                lowest.into_iter().for_each(|lowest| self.clobber_below(state, lowest));
                let effects = self.callees.of_call(function, call);
                self.run_callee(state, lowest, effects, is_call && !effects.is_seen_to_choose);
            }
            Op::System(_) | Op::InStack | Op::Claim(SpMove::Down) | Op::CCall(_) | Op::Bind { .. } => {}
            _ => assert!(data.op.is_pure(), "the effect of {:?} on a frame is not described", data.op),
        }
    }

    fn load(&mut self, state: &FrameState, inst: Inst, size: Size) {
        let (frame, data) = (self.frame, &self.frame.function.insts[inst]);
        let is_gcptr = frame.gcptrs.contains(&data.results[0]);
        let mut is_stale = state.indexed & STALE != 0 && frame.stack.is_address(data.args[0]);
        if let Some(slot) = frame.stack.entry_slot(data) {
            let indices = frame.indices(slot..slot.saturating_add(size.bytes() as i32));
            self.note_reads(state, indices.clone());
            let contents = || indices.clone().map(|index| state.words.get(index));
            let is_no_root =
                |content: SlotContent| content & PLAIN != 0 || content & (GCPTR | CONSTANT | DOUBTFUL) == DOUBTFUL;
            for index in indices.clone() {
                self.is_filled[index] |=
                    is_gcptr && state.words.get(index) & (CONSTANT | EXPOSED | PLAIN) == CONSTANT | EXPOSED;
            }
            is_stale &= contents().any(|content| content & PLAIN != 0);
            is_stale |= contents().any(|content| content & STALE != 0 && is_no_root(content));
            for ((_, point), _) in state.labels_in(slot..slot.saturating_add(1)) {
                self.must_revisit |= self.copied.entry(slot).or_default().insert(point);
            }
        }
        if is_stale && is_gcptr {
            self.decision.iter_mut().for_each(|decision| decision.stale_reads.push(inst));
        }
    }

    fn note_reads(&mut self, state: &FrameState, indices: Range<usize>) {
        for index in indices {
            self.is_read[index] |= state.words.get(index) & (GCPTR | PLAIN | DOUBTFUL) == GCPTR | DOUBTFUL;
        }
    }

    /// Code that names no slot may read any of these, and perhaps write them.
    fn expose(&mut self, state: &mut FrameState, indices: Range<usize>, may_write: bool) {
        self.note_reads(state, indices.clone());
        if may_write {
            state.update(indices, |_, content| if content & CONSTANT == 0 { content } else { content | EXPOSED });
        }
    }

    /// `value` is the word that is stored, if it is known.
    fn store(&self, state: &mut FrameState, slot: i32, size: Size, value: Option<Value>, is_gcptr: bool) {
        let (frame, end) = (self.frame, slot.saturating_add(size.bytes() as i32));
        let value = if size == Size::Word && slot % 4 == 0 { value } else { None };
        let is_constant = value.is_some_and(|value| frame.constants.contains(&value));
        let other = if is_constant { CONSTANT } else { PLAIN };
        let content = if is_gcptr && value.is_some() { GCPTR } else { other };
        state.update(frame.indices(slot..end), |_, _| content);
        state.remove_labels(slot.saturating_sub(3)..end);
        for &point in value.map_or(&[][..], |value| frame.labels.of(value)) {
            state.store_label(slot, point, self.spent.contains(&point));
        }
        if value.is_some_and(|value| !frame.function.is_immediate(value)) && !is_gcptr {
            self.copied.get(&slot).into_iter().flatten().for_each(|&point| state.store_label(slot, point, true));
        }
        // A procedure that exits with a higher Sp may overwrite the words that it was entered with before popping them.
        if slot == state.intact && frame.exits.last().is_some_and(|&exit| exit > slot) {
            state.intact += 4;
            state.popped = state.popped.max(state.intact);
        }
    }

    /// The words below `lowest` are given to other code.
    fn clobber_below(&self, state: &mut FrameState, lowest: i32) {
        state.update(self.frame.indices(i32::MIN..lowest), |_, _| PLAIN);
        state.remove_labels(i32::MIN..lowest);
        state.intact = state.intact.max(lowest);
    }

    fn pop(&self, state: &mut FrameState, sp: i32) {
        state.update(self.frame.indices(i32::MIN..sp), |_, content| content | DOUBTFUL);
        state.spend_labels(i32::MIN..sp);
        state.popped = state.popped.max(sp);
    }

    /// A callee runs, with the frame from `lowest` up as the caller's.
    fn run_callee(&mut self, state: &mut FrameState, lowest: Option<i32>, effects: FrameEffects, is_doubtful: bool) {
        let top = lowest.and_then(|lowest| self.frame.top(state, lowest));
        if let Some((lowest, top)) = lowest.zip(top) {
            if effects.touches {
                self.expose(state, self.frame.indices(lowest..top), true);
            }
            if effects.scans {
                self.scan(state, lowest, top);
            }
        }
        if effects.chooses {
            // The scan was under this map, not that of the label that is chosen.
            let choices = state.choices(lowest.unwrap_or(i32::MIN), is_doubtful);
            self.arrive(state, &choices, FrameEffects { scans: false, ..effects });
        }
    }

    /// A call has one frame map for all the paths to it. A slot that the map leaves out is stale after a collection,
    /// even on a path where it held a gcptr.
    fn scan(&self, state: &mut FrameState, lowest: i32, top: i32) {
        let (all, own) = (state.words.clone(), self.frame.indices(lowest..top));
        state.update(0..own.end, |index, content| match content & GCPTR {
            0 if content & (PLAIN | DOUBTFUL) != 0 => content | STALE,
            0 => content,
            _ if all.get(index) & PLAIN != 0 => content | PLAIN | STALE,
            _ => content | all.get(index) & DOUBTFUL,
        });
        // Whether the words above are roots is for the caller's map to say.
        state.update(own.end..self.frame.slots.len(), |_, content| content | PLAIN);
        if state.indexed != 0 {
            state.indexed |= STALE;
        }
    }

    fn leave(&mut self, mut state: FrameState, sp: Option<i32>, effects: FrameEffects) {
        let Some(sp) = sp else { return self.run_callee(&mut state, None, effects, false) };
        let points: Vec<_> = state.labels_in(sp..sp + 1).map(|((_, point), _)| (sp, point, false)).collect();
        self.arrive(&state, &points, effects);
        if points.is_empty() && sp < state.popped {
            self.run_callee(&mut state, Some(sp + 4), effects.or(self.callees.unknown), false);
        }
    }

    /// Follows the paths to these labels, each with its slot and whether the path is doubtful.
    fn arrive(&mut self, from: &FrameState, labels: &[(i32, Block, bool)], effects: FrameEffects) {
        for in_one_slot in labels.chunk_by(|a, b| a.0 == b.0) {
            let above = from.above(in_one_slot[0].0);
            for &(slot, point, is_doubtful) in in_one_slot {
                let mut state = FrameState { words: from.words_given(slot, point), ..above.clone() };
                state.store_label(slot, point, true);
                state.update(self.frame.indices(i32::MIN..slot), |_, _| PLAIN);
                if is_doubtful {
                    let doubt = |_, content| if content & PLAIN == 0 { content } else { content & !PLAIN | DOUBTFUL };
                    state.update(self.frame.indices(slot..i32::MAX), doubt);
                    state.spend_labels(slot..i32::MAX);
                }
                let joined = self.arrivals[point].or(effects);
                if std::mem::replace(&mut self.arrivals[point], joined) != joined {
                    self.pending.insert(self.frame.cfg.position(point));
                }
                self.reach(point, &state);
            }
        }
    }

    fn reach(&mut self, block: Block, state: &FrameState) {
        let changed = match &mut self.starts[block] {
            Some(start) => start.join(state),
            none => none.replace(state.clone()).is_none(),
        };
        if changed {
            self.pending.insert(self.frame.cfg.position(block));
        }
    }

    /// The frame from `lowest` up.
    fn layout(&self, state: &FrameState, lowest: i32) -> Option<FrameLayout> {
        let top = self.frame.top(state, lowest)?;
        let is_root = |&index: &usize| match state.words.get(index) {
            content if content & PLAIN != 0 => false,
            content if content & GCPTR != 0 => content & DOUBTFUL == 0 || self.is_read[index],
            content => content & CONSTANT != 0 && self.is_filled[index],
        };
        let roots = self.frame.indices(lowest..top).filter(is_root).map(|index| self.frame.slots[index]);
        Some(FrameLayout { top, roots: roots.collect() })
    }
}
