//! An abstract interpretation of finished instructions, which finds the frames and variables for a debugger.
//!
//! No pass keeps track of where anything is. Instead, facts start from the calling convention at each entry, and from
//! each `Op::Bind` or `Mark`. They follow copies, spills, reloads and constant steps, and die when their holder is
//! written or a call destroys it. Where paths meet only their common facts remain, so the sets only shrink and the
//! iteration ends.
//!
//! ```text
//!                     @ lr: the return address    r4: the caller's r4    sp: Machine(0)
//! push {r4, lr}       @ the slots at Machine(-4) and Machine(-8) gain those two facts
//! bl g                @ lr loses its fact, so the return address is found in the slot
//! ```
//!
//! A branch, a join or a call takes time for every fact that is known. To forget a fact is always safe, so a procedure
//! with many of them carries only so many facts across each, and a debugger shows the rest as optimised out.

use std::cell::Cell;

use super::facts::{Fact, Holder, KnownFacts};
use super::interpret::FactInterpreter;
use super::marks::{Marks, marks};
use crate::backend::code::StackPosition::{Cmm, Machine};
use crate::backend::code::{Action, CallOrJump, ControlFlow, ForwardSolver, Item, Procedure};
use crate::ir::{Convention, Value};
use crate::target::abi::ALLOCATABLE;
use crate::target::{CallKind, Cond, Inst, Op, Reg, registers};

/// For one procedure: the facts that are carried over a branch, join or call, times the number of those.
const BUDGET: usize = 200_000;
/// However large the procedure, this many are carried.
const FEWEST_FACTS: usize = 32;
/// After this many times the work of one pass, the iteration gives up variables, so as to end soon.
const MOST_PASSES: usize = 8;

/// When, in an item, something is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before,
    /// While the callee runs.
    InCall,
    /// While some callee runs that will return to this return point.
    Awaited,
}

/// The registers that a procedure gives back as it got them.
pub fn preserved(procedure: &Procedure) -> impl Iterator<Item = Reg> {
    let destroyed = match procedure.convention {
        Convention::Cmm => CallKind::Cmm.clobbers(),
        Convention::Leaf => procedure.clobbers,
        Convention::C(_) => CallKind::C.clobbers(),
    };
    registers(ALLOCATABLE & !(destroyed | Reg::IP.bit() | Reg::LR.bit()))
}

/// What may differ from the visit before.
pub enum Changes {
    All,
    Of(Vec<Fact>),
}

/// Is given what is known at an item, by the item's index.
type Visitor<'a> = &'a mut dyn FnMut(usize, Moment, &KnownFacts, Changes);

/// Visits each instruction that can be reached, in order. A shared ending has `inherited` what its users know.
pub fn interpret(procedure: &Procedure, inherited: Option<KnownFacts>, with_variables: bool, visit: Visitor) {
    let flow = ControlFlow::new(procedure);
    let cost = |inst: &Inst| inst.targets().len() + usize::from(inst.leaves() || matches!(inst.op, Op::Call(..)));
    let points = (flow.starts.len() + procedure.insts().map(cost).sum::<usize>()).max(1);
    let most_facts = (BUDGET / points).max(FEWEST_FACTS);
    // How many more facts may be brought to joins.
    let mut fuel = MOST_PASSES * points * most_facts;
    let mut ration = |known: &mut KnownFacts| {
        fuel = fuel.saturating_sub(known.size());
        known.trim(if fuel == 0 { 0 } else { most_facts });
        known.take_changes();
    };
    let notes = if with_variables { procedure.debug_notes.as_deref() } else { None };
    let mut solver = ForwardSolver::new(&flow, |item| {
        let mut by_convention = on_entry(procedure, item)?;
        if let (Some(notes), Item::PublicEntry | Item::LinkedEntry) = (notes, item) {
            hold(&mut by_convention, &notes.arguments);
        }
        let mut known = if procedure.is_shared_ending { inherited.clone().unwrap_or_default() } else { by_convention };
        ration(&mut known);
        Some(known)
    });
    let marks = notes.map_or_else(Marks::default, |notes| marks(procedure, notes));
    let walk = BlockWalk { flow: &flow, marks, with_variables, most_facts };
    while let Some((block, known)) = solver.next_block() {
        let reach = |target: usize, known: &mut KnownFacts| {
            ration(known);
            solver.reach(target, known);
        };
        walk.run(block, known, reach, &mut |_, _, _, _| {});
    }
    for (block, known) in solver.states.into_iter().enumerate() {
        known.into_iter().for_each(|known| walk.run(block, known, |_, _| {}, visit));
    }
}

/// What the calling convention says, if the item is entered from outside.
fn on_entry(procedure: &Procedure, item: &Item) -> Option<KnownFacts> {
    let is_cmm = procedure.convention == Convention::Cmm;
    let (cmm_sp, return_address) = match *item {
        Item::PublicEntry if !procedure.is_c() => (Some(0), Holder::Slot(Cmm(0))),
        Item::PublicEntry | Item::LinkedEntry => (is_cmm.then_some(0), Holder::Reg(Reg::LR)),
        Item::ReturnPoint(offset) if is_cmm => (offset, Holder::Slot(Cmm(0))),
        Item::ReturnPoint(_) => return Some(KnownFacts::default()),
        _ => return None,
    };
    let mut known = KnownFacts::default();
    known.add(Holder::Reg(Reg::SP), Fact::Address(Machine(0)));
    if let Some(offset) = cmm_sp {
        known.add(Holder::Reg(Reg::CMM_SP), Fact::Address(Cmm(offset)));
    }
    // A return point at or above the entry's Sp has taken the place of the procedure's own return address.
    if !matches!(item, Item::ReturnPoint(Some(0..))) {
        known.add(return_address, Fact::ReturnAddress);
    }
    preserved(procedure).for_each(|register| known.add(Holder::Reg(register), Fact::Saved(register)));
    Some(known)
}

fn hold(known: &mut KnownFacts, held: &[(Reg, Value)]) {
    held.iter().for_each(|&(register, value)| known.bind(Fact::Value(value), Some(register)));
}

struct BlockWalk<'a> {
    flow: &'a ControlFlow<'a>,
    marks: Marks,
    with_variables: bool,
    most_facts: usize,
}

impl BlockWalk<'_> {
    /// Interprets one block. `reach` is given what is known at each way out to another.
    fn run(&self, block: usize, mut known: KnownFacts, mut reach: impl FnMut(usize, &mut KnownFacts), notify: Visitor) {
        let (items, with_variables, is_fresh) = (&self.flow.procedure.items, self.with_variables, Cell::new(true));
        let mut visit = |index: usize, moment: Moment, known: &mut KnownFacts| {
            let changed = known.take_changes();
            notify(index, moment, known, if is_fresh.take() { Changes::All } else { Changes::Of(changed) });
        };
        if let Item::ReturnPoint(_) = items[self.flow.starts[block]] {
            visit(self.flow.starts[block], Moment::Awaited, &mut known);
        }
        // What holds if the conditional exit that is being interpreted is skipped.
        let mut if_skipped = None;
        for (index, inst, action) in self.flow.actions(block) {
            let mark = self.marks.get(&index);
            if let Some(mark) = mark {
                mark.renewed.iter().for_each(|&value| known.forget(Fact::Value(value)));
                hold(&mut known, &mark.before);
            }
            if !matches!(inst.op, Op::Bind { .. }) {
                visit(index, Moment::Before, &mut known);
            } else if !with_variables {
                continue;
            }
            if inst.leaves() || matches!(action, Action::CallOrJump(_) | Action::Branch) {
                known.trim(self.most_facts);
            }
            if if_skipped.is_none() && begins_conditional_exit(&items[index..]) {
                if_skipped = Some(known.clone());
            }
            self.flow.targets(inst).for_each(|target| reach(target, &mut known));
            // Outlined code is followed as if it stood here. It leaves the stack pointers as they are.
            let (mut inst, mut action) = (inst, action);
            if let (Op::Call(..), [first @ .., last]) = (&inst.op, self.flow.procedure.stands_for(inst))
                && last != inst
            {
                [Reg::LR, Reg::IP].into_iter().for_each(|lost| known.write(Holder::Reg(lost), &[], true));
                visit(index, Moment::InCall, &mut known);
                for inst in first {
                    let (index, is_certain) = (index as u32, inst.cond == Cond::Always);
                    FactInterpreter { known: &mut known, inst, index, is_certain, with_variables }
                        .execute(inst.action());
                }
                (inst, action) = (last, last.action());
            }
            let is_certain = inst.cond == Cond::Always || if_skipped.is_some();
            let mut interpreter =
                FactInterpreter { known: &mut known, inst, index: index as u32, is_certain, with_variables };
            if let Action::CallOrJump(call @ CallOrJump { is_call: true, .. }) = action {
                interpreter.call(call);
                visit(index, Moment::InCall, &mut known);
                let results = inst.defs.iter().filter(|&&def| def != Reg::CMM_SP || !call.keeps_cmm_sp());
                results.for_each(|&def| known.write(Holder::Reg(def), &[], true));
            } else if !inst.leaves() {
                interpreter.execute(action);
            } else if let Some(skipped) = if_skipped.take() {
                known = skipped;
                is_fresh.set(true);
            } else {
                return;
            }
            hold(&mut known, mark.map_or(&[], |mark| &mark.after));
        }
        self.flow.next(block).into_iter().for_each(|next| reach(next, &mut known));
    }
}

/// Whether the items begin with a few instructions on one condition, of which the last leaves.
fn begins_conditional_exit(items: &[Item]) -> bool {
    let insts = items.iter().map_while(Item::inst);
    let cond = insts.clone().next().map_or(Cond::Always, |first| first.cond);
    cond != Cond::Always && insts.take(8).take_while(|inst| inst.cond == cond).any(Inst::leaves)
}
