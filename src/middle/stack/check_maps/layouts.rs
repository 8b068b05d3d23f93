//! Bounds the roots of each call and return point from both sides, on the first SSA form.
//!
//! Over more paths than a program can take, a slot that holds a gcptr on all of them must be a root. Over only the
//! paths that it surely has, a slot that holds a computed word on one of them must not be.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;

use super::Slots;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{Block, Context, Frame, Function, InstData, Op, SpMove, ValueDef};

#[derive(Clone, Copy, PartialEq)]
enum Paths {
    Possible,
    Certain,
}

#[derive(Clone, PartialEq)]
struct State {
    /// The slots that some path leaves without a gcptr; over `Paths::Certain`, with a computed word.
    spoilt: FixedBitSet,
    /// The label in each slot that may have one, or `None` if it cannot be told which.
    labels: Rc<BTreeMap<i32, Option<Block>>>,
}

struct Checker<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    cfg: &'a Cfg,
    stack: &'a StackValues,
    slots: &'a Slots,
    points: &'a BTreeMap<i32, Vec<Block>>,
    paths: Paths,
    starts: SecondaryMap<Block, Option<State>>,
    /// What has gone to all the return points of a slot.
    spread: BTreeMap<i32, Option<State>>,
    pending: BTreeSet<usize>,
    is_settled: bool,
}

pub fn check_layouts(function: &Function, context: &Context) -> Result<(), String> {
    if !function.insts.values().any(|inst| inst.op.access().is_some_and(|access| access.root)) {
        return Ok(());
    }
    let cfg = &Cfg::new(function);
    let stack = &StackValues::new(function, cfg);
    let slots = &Slots::new(function, cfg, stack, |_| true);
    let mut points: BTreeMap<i32, Vec<Block>> = BTreeMap::new();
    for point in function.return_points() {
        let offset = stack.entry_offset(function.blocks[point].params[0]);
        offset.into_iter().for_each(|offset| points.entry(offset).or_default().push(point));
    }
    for paths in [Paths::Possible, Paths::Certain] {
        let (starts, spread, pending) = Default::default();
        let mut checker = Checker {
            function,
            context,
            cfg,
            stack,
            slots,
            points: &points,
            paths,
            starts,
            spread,
            pending,
            is_settled: false,
        };
        let mut spoilt = FixedBitSet::with_capacity(slots.0.len());
        spoilt.insert_range(..);
        checker.reach(function.entry(), &State { spoilt, labels: Rc::default() });
        while let Some(position) = checker.pending.pop_first() {
            checker.visit(cfg.order[position])?;
        }
        checker.is_settled = true;
        cfg.order.iter().try_for_each(|&block| checker.visit(block))?;
    }
    Ok(())
}

impl Checker<'_> {
    fn visit(&mut self, block: Block) -> Result<(), String> {
        let (function, stack) = (self.function, self.stack);
        let Some(mut state) = self.starts[block].clone() else { return Ok(()) };
        if let Some(arrival) = function.arrivals[block]
            && let Some(sp) = arrival.offset
        {
            self.compare(&state, sp + 4, arrival.frame)?;
            self.choose(&state, sp + 4);
        }
        for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
            let offset = |index: usize| stack.entry_offset(inst.args[index]);
            match inst.op {
                Op::Store(_) | Op::XStore(_) => {
                    stack.entry_slot(inst).into_iter().for_each(|at| self.store(&mut state, inst, at))
                }
                Op::Atomic(..) => offset(0).into_iter().for_each(|at| self.store(&mut state, inst, at)),
                Op::Claim(SpMove::Reserve) => offset(0).into_iter().for_each(|sp| self.wipe(&mut state, sp)),
                Op::Claim(SpMove::Up) if self.paths == Paths::Possible => {
                    state.spoilt.insert_range(..offset(0).map_or(0, |sp| self.slots.below(sp)));
                }
                Op::Call(info) | Op::XCall(info, _) => {
                    let lowest = offset(1).map(|sp| if matches!(inst.op, Op::Call(_)) { sp } else { sp + 4 });
                    if let Some(lowest) = lowest {
                        self.compare(&state, lowest, info.frame)?;
                        self.wipe(&mut state, lowest);
                    }
                    self.choose(&state, lowest.unwrap_or(i32::MIN));
                }
                _ => {}
            }
        }
        if let Some(sp) = exit_sp(function, block).map(|sp| stack.entry_offset(sp)) {
            self.choose(&state, sp.unwrap_or(i32::MIN));
            if let Some((&slot, &Some(point))) = sp.and_then(|sp| state.labels.get_key_value(&sp)) {
                self.arrive(&state, slot, point);
            }
        }
        function.successors(block).for_each(|next| self.reach(next, &state));
        Ok(())
    }

    fn store(&self, state: &mut State, inst: &InstData, offset: i32) {
        let is_gcptr = offset % 4 == 0 && inst.op.access().is_some_and(|access| access.root);
        let value = self.function.values[inst.args[1]];
        let is_computed = matches!(value, ValueDef::Result(inst) if self.function.insts[inst].op != Op::Select);
        state
            .spoilt
            .set_range(self.slots.touched(inst, offset), !is_gcptr && (is_computed || self.paths == Paths::Possible));
        let slot = offset & !3;
        if self.points.contains_key(&slot) {
            let labels = Rc::make_mut(&mut state.labels);
            match value {
                ValueDef::Label(point)
                    if inst.op.is_store()
                        && self.function.arrivals[point].is_some_and(|it| it.offset == Some(slot)) =>
                {
                    labels.insert(slot, Some(point))
                }
                ValueDef::Result(_) | ValueDef::Param(_) if !(is_gcptr && is_computed) => labels.insert(slot, None),
                _ => labels.remove(&slot),
            };
        }
    }

    fn wipe(&self, state: &mut State, lowest: i32) {
        state.spoilt.insert_range(..self.slots.below(lowest));
        if state.labels.range(..lowest).next().is_some() {
            state.labels = Rc::new(Rc::make_mut(&mut state.labels).split_off(&lowest));
        }
    }

    /// Any callee may come back at the first label from `lowest` up, and from there at the next.
    fn choose(&mut self, state: &State, lowest: i32) {
        match state.labels.range(lowest..).next() {
            _ if self.paths == Paths::Certain || self.is_settled => {}
            Some((&slot, &Some(point))) => self.arrive(state, slot, point),
            Some((&slot, None)) => {
                if let Some(joined) = join(self.spread.entry(slot).or_default(), state, self.paths).cloned() {
                    self.points[&slot].iter().for_each(|&point| self.arrive(&joined, slot, point));
                }
            }
            None => {}
        }
    }

    fn arrive(&mut self, state: &State, slot: i32, point: Block) {
        let mut state = state.clone();
        self.wipe(&mut state, slot);
        Rc::make_mut(&mut state.labels).insert(slot, Some(point));
        self.reach(point, &state);
    }

    fn reach(&mut self, block: Block, state: &State) {
        if join(&mut self.starts[block], state, self.paths).is_some() {
            self.pending.insert(self.cfg.position(block));
        }
    }

    fn compare(&self, state: &State, lowest: i32, frame: Option<Frame>) -> Result<(), String> {
        if !self.is_settled {
            return Ok(());
        }
        let Some(layout) = frame.map(|frame| &self.context.globals.frames[frame]) else { return Ok(()) };
        let is_spoilt = |slot: i32| self.slots.index(slot).is_none_or(|index| state.spoilt[index]);
        let fault = match self.paths {
            Paths::Certain => layout
                .roots
                .iter()
                .find(|&&slot| slot < lowest || is_spoilt(slot))
                .map(|slot| (slot, "may hold no gcptr, but is a")),
            Paths::Possible => {
                let own = self.slots.below(lowest)..self.slots.below(0);
                let mut gcptrs = own.filter(|&index| !state.spoilt[index]).map(|index| &self.slots.0[index]);
                gcptrs
                    .find(|slot| layout.roots.binary_search(slot).is_err())
                    .map(|slot| (slot, "holds a gcptr, but is no"))
            }
        };
        fault.map_or(Ok(()), |(slot, fault)| Err(format!("the slot at {slot} from the entry Sp {fault} root")))
    }
}

/// Gives the joined state, if it has changed.
fn join<'a>(state: &'a mut Option<State>, other: &State, paths: Paths) -> Option<&'a State> {
    let Some(own) = state else { return Some(state.insert(other.clone())) };
    let before = own.clone();
    own.spoilt.union_with(&other.spoilt);
    if own.labels != other.labels {
        let either = |slot: &i32| match (before.labels.get(slot), other.labels.get(slot)) {
            (Some(a), Some(b)) if a == b => *a,
            (Some(&only), None) | (None, Some(&only)) if paths == Paths::Possible => only,
            _ => None,
        };
        own.labels =
            Rc::new(before.labels.keys().chain(other.labels.keys()).map(|slot| (*slot, either(slot))).collect());
    }
    (*own != before).then_some(&*own)
}
