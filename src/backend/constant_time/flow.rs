//! The fixed point over one procedure's branches.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::state::State;
use super::step::Stepper;
use crate::backend::code::{Item, Procedure};
use crate::target::{Cond, Flags, Inst, Op};

/// The states in which a condition holds and fails, while the flags stay as they are. Kept apart, they show that
/// `moveq r0, r1; movne r0, r2` leaves nothing of the old r0. A state is missing once it has branched away.
struct Fork {
    cond: Cond,
    holds: Option<State>,
    fails: Option<State>,
}

impl Fork {
    fn joined(&mut self) -> Option<State> {
        self.cond = Cond::Always;
        [self.holds.take(), self.fails.take()].into_iter().flatten().reduce(|mut state, other| {
            state.join(&other);
            state
        })
    }

    /// The states in which an instruction with this condition is executed.
    fn executing(&mut self, cond: Cond) -> impl Iterator<Item = &mut Option<State>> {
        if cond != Cond::Always && cond != self.cond {
            if cond.negated() == self.cond {
                std::mem::swap(&mut self.holds, &mut self.fails);
            } else {
                self.holds = self.joined();
                self.fails.clone_from(&self.holds);
            }
            self.cond = cond;
        }
        [&mut self.holds, &mut self.fails].into_iter().take(if cond == Cond::Always { 2 } else { 1 })
    }
}

#[derive(Default)]
struct Flow {
    /// By the index of the item before which paths meet.
    states: FxHashMap<usize, State>,
    pending: BTreeSet<usize>,
}

impl Flow {
    fn reach(&mut self, index: usize, mut state: State) {
        if let Some(known) = self.states.get(&index) {
            state.join(known);
            if state == *known {
                return;
            }
        }
        self.states.insert(index, state);
        self.pending.insert(index);
    }
}

pub fn analyse(procedure: &Procedure, stepper: &mut Stepper) {
    let mut flow = Flow::default();
    let (items, labels) = (&procedure.items, procedure.label_indices());
    for (index, item) in items.iter().enumerate() {
        match *item {
            Item::PublicEntry | Item::LinkedEntry => flow.reach(index, State::at_entry()),
            Item::ReturnPoint(distance) => flow.reach(index, State::at_return_point(distance)),
            _ => {}
        }
    }
    while let Some(start) = flow.pending.pop_first() {
        let mut fork = Fork { cond: Cond::Always, holds: Some(flow.states[&start].clone()), fails: None };
        for (index, item) in items.iter().enumerate().skip(start + 1) {
            if let Item::Label(_) = item {
                fork.joined().into_iter().for_each(|state| flow.reach(index, state));
                break;
            }
            let Item::Inst(inst) = item else { continue };
            // A call through `Sp[0]` is a jump, after the address of what follows has been stored.
            let as_call = match (&inst.op, items.get(index + 1)) {
                (&Op::Jump(callee, kind), Some(Item::AfterCall)) => {
                    Some(Inst { op: Op::Call(callee, kind), ..inst.clone() })
                }
                _ => None,
            };
            let inst = as_call.as_ref().unwrap_or(inst);
            for path in fork.executing(inst.cond) {
                let Some(state) = path else { continue };
                stepper.step(inst, state);
                inst.targets().iter().for_each(|target| flow.reach(labels[target], state.clone()));
                if inst.leaves() {
                    *path = None;
                }
            }
            if inst.flags != Flags::Keep || matches!(inst.op, Op::Call(..) | Op::BranchIfZero(..)) {
                fork.holds = fork.joined();
            }
        }
    }
}
