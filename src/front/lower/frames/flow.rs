//! Which slots are roots at each call and return point: a forward dataflow analysis over the frame.
//!
//! A slot is a root if every path has stored a gcptr or a constant in it, and at least one a gcptr. Constants alone make
//! a root where other code may fill the slot and the procedure then reads a gcptr there. A path leads from a transfer to
//! the return point whose label is in `Sp[0]`, and, if the callee may choose, to those stored above it.
//!
//! ```text
//! Sp[4] = p;  Sp[0] = first;   jump f();      first:  Sp[4] is a root
//! Sp[4] = n;  Sp[0] = second;  jump g();      second: it is none, though both labels have one slot
//! ```
//!
//! Some paths are *doubtful*: the choice of a label that is spent (returned to before, or popped), a choice inside a
//! `call` of code that cannot be seen, and a word that is popped and pushed again. Programs may take them, but most that
//! have them never do, and reuse the slots. So a plain word on such a path ends a root only if nothing reads the slot.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::effects::{Callees, Effects, reaches_any_slot};
use super::frame::Frame;
use super::slots::{CONSTANT, Content, DOUBTFUL, EXPOSED, GCPTR, PLAIN, STALE, State};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{Block, FrameLayout, Function, Inst, Op, Size, SpMove, Value};

#[derive(Default)]
pub struct Decision {
    /// The calls whose frames have a constant size.
    pub calls: Vec<(Inst, FrameLayout)>,
    /// Every return point, with its Sp's distance from the entry's.
    pub points: Vec<(Block, Option<i32>, Option<FrameLayout>)>,
    /// Loads of a gcptr from a slot that a collection may have missed.
    pub stale_reads: Vec<Inst>,
}

/// `spent` are the return points whose labels are stored only after they have been returned to.
pub fn decide(
    function: &Function,
    cfg: &Cfg,
    stack: &StackValues,
    callees: &Callees,
    spent: &FxHashSet<Block>,
) -> Decision {
    let frame = Frame::new(function, cfg, stack);
    let mut flow = Flow {
        is_read: vec![false; frame.slots.len()],
        is_filled: vec![false; frame.slots.len()],
        frame: &frame,
        callees,
        spent,
        starts: SecondaryMap::new(),
        arrivals: SecondaryMap::new(),
        copied: FxHashMap::default(),
        pending: BTreeSet::new(),
        has_learnt: true,
        decision: None,
    };
    flow.reach(function.entry(), &State::on_entry(frame.slots.len()));
    while std::mem::take(&mut flow.has_learnt) {
        flow.pending.extend(cfg.order.iter().map(|&block| cfg.position(block)));
        while let Some(position) = flow.pending.pop_first() {
            flow.visit(cfg.order[position]);
        }
    }
    flow.decision = Some(Decision::default());
    cfg.order.iter().for_each(|&block| flow.visit(block));
    let mut decision = flow.decision.take().unwrap_or_default();
    for point in function.return_points() {
        let offset = stack.entry_offset(function.blocks[point].params[0]);
        let layout = flow.starts[point].as_ref().zip(offset).and_then(|(state, sp)| flow.layout(state, sp + 4));
        decision.points.push((point, offset, layout));
    }
    decision
}

struct Flow<'a> {
    frame: &'a Frame<'a>,
    callees: &'a Callees,
    spent: &'a FxHashSet<Block>,
    starts: SecondaryMap<Block, Option<State>>,
    /// Of the callees that come back at each return point.
    arrivals: SecondaryMap<Block, Effects>,
    /// Whether a slot is read while it holds a gcptr but for doubtful paths.
    is_read: Vec<bool>,
    /// Whether a slot is read as a gcptr while it holds a constant, or what other code has put in its place.
    is_filled: Vec<bool>,
    /// The labels that are loaded from each slot, and so may be stored there again.
    copied: FxHashMap<i32, BTreeSet<Block>>,
    /// `copied` has grown, so that every block must be visited again.
    has_learnt: bool,
    /// Positions in reverse postorder.
    pending: BTreeSet<usize>,
    /// Present once the states have settled.
    decision: Option<Decision>,
}

impl Flow<'_> {
    fn visit(&mut self, block: Block) {
        let Frame { function, stack, .. } = *self.frame;
        let Some(mut state) = self.starts[block].clone() else { return };
        // While a label is in `Sp[0]`, its map is the one in force, for all the transfers that have it there.
        if self.arrivals[block] != Effects::default() {
            let sp = stack.entry_offset(function.blocks[block].params[0]);
            self.run_callee(&mut state, sp.map(|sp| sp + 4), self.arrivals[block], false);
        }
        for &inst in &function.blocks[block].insts {
            self.step(&mut state, inst);
        }
        if let Some(sp) = exit_sp(function, block) {
            self.leave(state, stack.entry_offset(sp), self.callees.of_exit(function, stack, block));
        } else {
            function.successors(block).for_each(|next| self.reach(next, &state));
        }
    }

    fn step(&mut self, state: &mut State, inst: Inst) {
        let Frame { function, stack, .. } = *self.frame;
        let data = &function.insts[inst];
        let offset = |index: usize| stack.entry_offset(data.args[index]);
        if reaches_any_slot(data, stack) {
            self.expose(state, 0..self.frame.slots.len(), !data.op.is_load());
        }
        match data.op {
            Op::Load(access) | Op::XLoad(access) => self.load(state, inst, access.size),
            Op::Store(access) | Op::XStore(access) => match stack.entry_slot(data) {
                Some(slot) => self.store(state, slot, access.size, Some(data.args[1]), access.root),
                // An array whose elements were first stored one by one as gcptrs is one of roots.
                None if access.root && stack.place(data.args[0]).is_some() => {
                    let mut first =
                        self.frame.first_element(data).into_iter().flat_map(|at| self.frame.indices(at..at + 4));
                    state.indexed |= if first.any(|index| state.words.get(index) & GCPTR != 0) { 0 } else { PLAIN };
                }
                None => {}
            },
            Op::Atomic(_, size) => offset(0).into_iter().for_each(|slot| self.store(state, slot, size, None, false)),
            Op::Claim(SpMove::Reserve) => offset(0).into_iter().for_each(|sp| self.wipe(state, sp)),
            Op::Claim(SpMove::Up) => offset(0).into_iter().for_each(|sp| self.pop(state, sp)),
            Op::SetSp => state.popped = state.popped.max(offset(0).unwrap_or(0)),
            Op::Call(info) | Op::XCall(info, _) => {
                let is_call = matches!(data.op, Op::Call(_));
                let lowest = offset(1).map(|sp| if is_call { sp } else { sp + 4 });
                if self.decision.is_some()
                    && let Some(layout) = lowest.and_then(|lowest| self.layout(state, lowest))
                {
                    self.decision.get_or_insert_default().calls.push((inst, layout));
                }
                lowest.into_iter().for_each(|lowest| self.wipe(state, lowest));
                let effects = self.callees.of_call(function, data.args[0], info);
                self.run_callee(state, lowest, effects, is_call && !effects.is_seen_to_choose);
            }
            _ => {}
        }
    }

    fn load(&mut self, state: &State, inst: Inst, size: Size) {
        let (frame, data) = (self.frame, &self.frame.function.insts[inst]);
        let is_gcptr = frame.gcptrs.contains(&data.results[0]);
        let mut is_stale = state.indexed & STALE != 0 && frame.stack.place(data.args[0]).is_some();
        if let Some(slot) = frame.stack.entry_slot(data) {
            let indices = frame.indices(slot..slot.saturating_add(size.bytes() as i32));
            self.note_reads(state, indices.clone());
            let contents = || indices.clone().map(|index| state.words.get(index));
            let is_no_root =
                |content: Content| content & PLAIN != 0 || content & (GCPTR | CONSTANT | DOUBTFUL) == DOUBTFUL;
            for index in indices.clone() {
                self.is_filled[index] |=
                    is_gcptr && state.words.get(index) & (CONSTANT | EXPOSED | PLAIN) == CONSTANT | EXPOSED;
            }
            is_stale &= contents().any(|content| content & PLAIN != 0);
            is_stale |= contents().any(|content| content & STALE != 0 && is_no_root(content));
            for ((_, point), _) in state.labels_in(slot..slot.saturating_add(1)) {
                self.has_learnt |= self.copied.entry(slot).or_default().insert(point);
            }
        }
        if is_stale && is_gcptr {
            self.decision.iter_mut().for_each(|decision| decision.stale_reads.push(inst));
        }
    }

    fn note_reads(&mut self, state: &State, indices: Range<usize>) {
        indices.for_each(|index| {
            self.is_read[index] |= state.words.get(index) & (GCPTR | PLAIN | DOUBTFUL) == GCPTR | DOUBTFUL
        });
    }

    /// Code that names no slot may read any of these, and perhaps write them.
    fn expose(&mut self, state: &mut State, indices: Range<usize>, may_write: bool) {
        self.note_reads(state, indices.clone());
        if may_write {
            state.update(indices, |_, content| if content & CONSTANT == 0 { content } else { content | EXPOSED });
        }
    }

    /// `value` is the word that is stored, if it is known.
    fn store(&self, state: &mut State, slot: i32, size: Size, value: Option<Value>, is_gcptr: bool) {
        let (frame, end) = (self.frame, slot.saturating_add(size.bytes() as i32));
        let value = value.filter(|_| size == Size::Word && slot % 4 == 0);
        let is_constant = value.is_some_and(|value| frame.constants.contains(&value));
        let content = match value {
            Some(_) if is_gcptr => GCPTR,
            _ if is_constant => CONSTANT,
            _ => PLAIN,
        };
        state.update(frame.indices(slot..end), |_, _| content);
        state.remove_labels(slot.saturating_sub(3)..end);
        for &point in value.map_or(&[][..], |value| frame.labels.of(value)) {
            state.store_label(slot, point, self.spent.contains(&point));
        }
        if value.is_some_and(|value| !frame.function.is_immediate(value)) && !is_gcptr {
            self.copied.get(&slot).into_iter().flatten().for_each(|&point| state.store_label(slot, point, true));
        }
        // A procedure that leaves further up may use the words that it was entered with, before it pops them.
        if slot == state.intact && frame.exits.last().is_some_and(|&exit| exit > slot) {
            state.intact += 4;
            state.popped = state.popped.max(state.intact);
        }
    }

    /// The words below `lowest` are given to other code.
    fn wipe(&self, state: &mut State, lowest: i32) {
        state.update(self.frame.indices(i32::MIN..lowest), |_, _| PLAIN);
        state.remove_labels(i32::MIN..lowest);
        state.intact = state.intact.max(lowest);
    }

    fn pop(&self, state: &mut State, sp: i32) {
        state.update(self.frame.indices(i32::MIN..sp), |_, content| content | DOUBTFUL);
        state.spend_labels(i32::MIN..sp);
        state.popped = state.popped.max(sp);
    }

    /// A callee runs, with the frame from `lowest` up as the caller's.
    fn run_callee(&mut self, state: &mut State, lowest: Option<i32>, effects: Effects, is_doubtful: bool) {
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
            self.arrive(state, &choices, Effects { scans: false, ..effects });
        }
    }

    /// A collection follows the one map of all paths: what that leaves out is stale, whichever label is stored.
    fn scan(&self, state: &mut State, lowest: i32, top: i32) {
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

    fn leave(&mut self, mut state: State, sp: Option<i32>, effects: Effects) {
        let Some(sp) = sp else { return self.run_callee(&mut state, None, effects, false) };
        let points: Vec<_> = state.labels_in(sp..sp + 1).map(|((_, point), _)| (sp, point, false)).collect();
        self.arrive(&state, &points, effects);
        if points.is_empty() && sp < state.popped {
            self.run_callee(&mut state, Some(sp + 4), effects.or(self.callees.of_unknown()), false);
        }
    }

    /// Follows the paths to these labels, each with its slot and whether the path is doubtful.
    fn arrive(&mut self, from: &State, labels: &[(i32, Block, bool)], effects: Effects) {
        for in_one_slot in labels.chunk_by(|a, b| a.0 == b.0) {
            let above = from.above(in_one_slot[0].0);
            for &(slot, point, is_doubtful) in in_one_slot {
                let mut state = State { words: from.words_given(slot, point), ..above.clone() };
                state.store_label(slot, point, true);
                state.update(self.frame.indices(i32::MIN..slot), |_, _| PLAIN);
                if is_doubtful {
                    let doubt =
                        |_, content: Content| if content & PLAIN == 0 { content } else { content & !PLAIN | DOUBTFUL };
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

    fn reach(&mut self, block: Block, state: &State) {
        let changed = match &mut self.starts[block] {
            Some(start) => start.join(state),
            none => none.replace(state.clone()).is_none(),
        };
        if changed {
            self.pending.insert(self.frame.cfg.position(block));
        }
    }

    /// The frame from `lowest` up.
    fn layout(&self, state: &State, lowest: i32) -> Option<FrameLayout> {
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
