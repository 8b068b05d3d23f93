//! Follows taint through one procedure's branches and IT blocks, to a fixed point.

use super::interpret::TaintInterpreter;
use super::state::TaintState;
use crate::backend::code::{Action, ControlFlow, ForwardSolver, Item, Procedure};
use crate::ir::dataflow::Lattice;
use crate::target::Cond;

/// The states in which a condition holds and fails, while the flags stay as they are. Kept apart, they show that
/// `moveq r0, r1; movne r0, r2` leaves nothing of the old r0. A state is missing once it has branched away.
struct Fork {
    cond: Cond,
    holds: Option<TaintState>,
    fails: Option<TaintState>,
}

impl Fork {
    fn joined(&mut self) -> Option<TaintState> {
        self.cond = Cond::Always;
        [self.holds.take(), self.fails.take()].into_iter().flatten().reduce(|mut state, other| {
            state.join(&other);
            state
        })
    }

    /// The states in which an instruction with this condition is executed.
    fn executing(&mut self, cond: Cond) -> impl Iterator<Item = &mut Option<TaintState>> {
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

pub fn analyse(procedure: &Procedure, interpreter: &mut TaintInterpreter) {
    let flow = ControlFlow::new(procedure);
    let mut solver = ForwardSolver::new(&flow, |item| match *item {
        Item::PublicEntry | Item::LinkedEntry => Some(TaintState::at_entry()),
        Item::ReturnPoint(distance) => Some(TaintState::at_return_point(distance)),
        _ => None,
    });
    while let Some((block, state)) = solver.next_block() {
        let mut fork = Fork { cond: Cond::Always, holds: Some(state), fails: None };
        for (_, inst, action) in flow.actions(block) {
            let is_call = matches!(action, Action::CallOrJump(transfer) if transfer.is_call);
            for path in fork.executing(inst.cond) {
                let Some(state) = path else { continue };
                interpreter.execute(inst, action, state);
                flow.targets(inst).for_each(|target| solver.reach(target, state));
                if inst.leaves() && !is_call {
                    *path = None;
                }
            }
            if inst.writes_flags() || is_call {
                fork.holds = fork.joined();
            }
        }
        if let (Some(next), Some(state)) = (flow.next(block), fork.joined()) {
            solver.reach(next, &state);
        }
    }
}
