//! Checks the roots of each call and return point from both sides, on the first SSA form.
//!
//! Two forward analyses follow what the slots hold. One takes more paths than a program can: a slot that holds a gcptr
//! on all of them must be a root. The other takes only the paths that the program surely has: a slot that holds a
//! computed word on one of them must not be.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;

use super::{Checked, Slots};
use crate::ir::{Arrival, Block, Cfg, Context, Frame, Function, InstData, Op, SpMove, ValueDef};

#[derive(Clone, Copy, PartialEq)]
enum Paths {
    /// Any callee may come back at any return point in the frame.
    Possible,
    /// Only an exit that finds a known label at its Sp leads to a return point.
    Certain,
}

#[derive(Clone, PartialEq)]
struct SlotFacts {
    /// The slots that some path leaves without a gcptr; over `Paths::Certain`, with a computed word.
    no_gcptr: FixedBitSet,
    /// The label in each slot that may have one, or `None` if it cannot be told which.
    labels: Rc<BTreeMap<i32, Option<Block>>>,
}

struct LayoutChecker<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    cfg: &'a Cfg,
    slots: &'a Slots,
    points: &'a BTreeMap<i32, Vec<Block>>,
    paths: Paths,
    search: FixedPoint,
}

#[derive(Default)]
struct FixedPoint {
    starts: SecondaryMap<Block, Option<SlotFacts>>,
    /// For a slot whose label is not known, the join of the states that have gone to all its return points.
    at_any_point: BTreeMap<i32, Option<SlotFacts>>,
    /// Positions in `Cfg::order`.
    pending: BTreeSet<usize>,
    /// The fixed point is reached, and a last round compares it with the layouts.
    is_settled: bool,
}

pub fn check_layouts(function: &Function, context: &Context) -> Checked {
    if !function.insts.values().any(|inst| inst.op.access().is_some_and(|access| access.root)) {
        return Ok(());
    }
    let (cfg, stack) = (&function.cfg(), &function.stack_values());
    let slots = &Slots::new(function, |_| true);
    let mut points: BTreeMap<i32, Vec<Block>> = BTreeMap::new();
    for point in function.return_points() {
        let offset = stack.entry_offset(function.blocks[point].params[0]);
        offset.into_iter().for_each(|offset| points.entry(offset).or_default().push(point));
    }
    let points = &points;
    for paths in [Paths::Possible, Paths::Certain] {
        let mut checker = LayoutChecker { function, context, cfg, slots, points, paths, search: FixedPoint::default() };
        let mut no_gcptr = FixedBitSet::with_capacity(slots.0.len());
        no_gcptr.insert_range(..);
        checker.reach(function.entry(), &SlotFacts { no_gcptr, labels: Rc::default() });
        while let Some(position) = checker.search.pending.pop_first() {
            checker.visit(cfg.order[position])?;
        }
        checker.search.is_settled = true;
        cfg.order.iter().try_for_each(|&block| checker.visit(block))?;
    }
    Ok(())
}

impl LayoutChecker<'_> {
    fn visit(&mut self, block: Block) -> Checked {
        let (function, stack) = (self.function, self.function.stack_values());
        let Some(mut state) = self.search.starts[block].clone() else { return Ok(()) };
        if let Some(Arrival { offset: Some(sp), frame }) = function.arrivals[block] {
            self.compare(&state, sp + 4, frame)?;
            self.return_above(&state, sp + 4);
        }
        for inst in function.body(block) {
            let offset = inst.sp().or(inst.args.first().copied()).and_then(|address| stack.entry_offset(address));
            let slot = stack.entry_slot(inst);
            match inst.op {
                Op::Store(_) | Op::XStore(_) if let Some(at) = slot => self.store(&mut state, inst, at),
                Op::Atomic(..) if let Some(at) = offset => self.store(&mut state, inst, at),
                Op::Claim(SpMove::Reserve) if let Some(sp) = offset => self.forget_below(&mut state, sp),
                Op::Claim(SpMove::Up) if self.paths == Paths::Possible => {
                    state.no_gcptr.insert_range(..offset.map_or(0, |sp| self.slots.below(sp)));
                }
                Op::Call(info) | Op::XCall(info, _) => {
                    let lowest = offset.map(|sp| if matches!(inst.op, Op::Call(_)) { sp } else { sp + 4 });
                    if let Some(lowest) = lowest {
                        self.compare(&state, lowest, info.frame)?;
                        self.forget_below(&mut state, lowest);
                    }
                    self.return_above(&state, lowest.unwrap_or(i32::MIN));
                }
                _ => {}
            }
        }
        if let Some(sp) = function.blocks[block].terminator.sp().map(|sp| stack.entry_offset(sp)) {
            self.return_above(&state, sp.unwrap_or(i32::MIN));
            if let Some((&slot, &Some(point))) = sp.and_then(|sp| state.labels.get_key_value(&sp)) {
                self.arrive(&state, slot, point);
            }
        }
        function.successors(block).for_each(|next| self.reach(next, &state));
        Ok(())
    }

    fn store(&self, state: &mut SlotFacts, inst: &InstData, offset: i32) {
        let is_gcptr = offset % 4 == 0 && inst.op.access().is_some_and(|access| access.root);
        let value = self.function.values[inst.args[1]];
        let is_computed = matches!(value, ValueDef::Result(inst) if self.function.insts[inst].op != Op::Select);
        let lacks_gcptr = !is_gcptr && (is_computed || self.paths == Paths::Possible);
        state.no_gcptr.set_range(self.slots.touched(inst, offset), lacks_gcptr);
        let slot = offset & !3;
        if self.points.contains_key(&slot) {
            let labels = Rc::make_mut(&mut state.labels);
            let arrives_here = |point| self.function.arrivals[point].is_some_and(|it| it.offset == Some(slot));
            match value {
                ValueDef::Label(point) if inst.op.is_store() && arrives_here(point) => labels.insert(slot, Some(point)),
                ValueDef::Result(_) | ValueDef::Param(_) if !(is_gcptr && is_computed) => labels.insert(slot, None),
                _ => labels.remove(&slot),
            };
        }
    }

    fn forget_below(&self, state: &mut SlotFacts, lowest: i32) {
        state.no_gcptr.insert_range(..self.slots.below(lowest));
        if state.labels.range(..lowest).next().is_some() {
            state.labels = Rc::new(Rc::make_mut(&mut state.labels).split_off(&lowest));
        }
    }

    /// Any callee may come back at the first label from `lowest` up, and from there at the next.
    fn return_above(&mut self, state: &SlotFacts, lowest: i32) {
        match state.labels.range(lowest..).next() {
            _ if self.paths == Paths::Certain || self.search.is_settled => {}
            Some((&slot, &Some(point))) => self.arrive(state, slot, point),
            Some((&slot, None)) => {
                let so_far = self.search.at_any_point.entry(slot).or_default();
                if let Some(joined) = join(so_far, state, self.paths).cloned() {
                    self.points[&slot].iter().for_each(|&point| self.arrive(&joined, slot, point));
                }
            }
            None => {}
        }
    }

    fn arrive(&mut self, state: &SlotFacts, slot: i32, point: Block) {
        let mut state = state.clone();
        self.forget_below(&mut state, slot);
        Rc::make_mut(&mut state.labels).insert(slot, Some(point));
        self.reach(point, &state);
    }

    fn reach(&mut self, block: Block, state: &SlotFacts) {
        if join(&mut self.search.starts[block], state, self.paths).is_some() {
            self.search.pending.insert(self.cfg.position(block));
        }
    }

    fn compare(&self, state: &SlotFacts, lowest: i32, frame: Option<Frame>) -> Checked {
        let (true, Some(frame)) = (self.search.is_settled, frame) else { return Ok(()) };
        let roots = &self.context.globals.frames[frame].roots;
        let (slot, fault) = if self.paths == Paths::Certain {
            let lacks_gcptr = |slot: i32| self.slots.index(slot).is_none_or(|index| state.no_gcptr[index]);
            (roots.iter().find(|&&slot| slot < lowest || lacks_gcptr(slot)), "may hold no gcptr, but is a")
        } else {
            let own = self.slots.below(lowest)..self.slots.below(0);
            let mut gcptrs = own.filter(|&index| !state.no_gcptr[index]).map(|index| &self.slots.0[index]);
            (gcptrs.find(|slot| roots.binary_search(slot).is_err()), "holds a gcptr, but is no")
        };
        slot.map_or(Ok(()), |slot| Err(format!("the slot at {slot} from the entry Sp {fault} root")))
    }
}

/// Gives the joined state, if it has changed.
fn join<'a>(state: &'a mut Option<SlotFacts>, other: &SlotFacts, paths: Paths) -> Option<&'a SlotFacts> {
    let Some(own) = state else { return Some(state.insert(other.clone())) };
    let before = own.clone();
    own.no_gcptr.union_with(&other.no_gcptr);
    if own.labels != other.labels {
        let either = |slot: &i32| match (before.labels.get(slot), other.labels.get(slot)) {
            (Some(a), Some(b)) if a == b => *a,
            (Some(&only), None) | (None, Some(&only)) if paths == Paths::Possible => only,
            _ => None,
        };
        let slots = before.labels.keys().chain(other.labels.keys());
        own.labels = Rc::new(slots.map(|slot| (*slot, either(slot))).collect());
    }
    (*own != before).then_some(&*own)
}
