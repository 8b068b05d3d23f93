//! An abstract interpretation of finished instructions, which finds the frames and variables for a debugger.
//!
//! Nothing in the back end keeps records for debuggers, so `-g` cannot change the code. Instead, facts start from the
//! calling convention at each entry and from each `Op::Bind`, follow copies, spills, reloads and constant steps, and die
//! when their place is written or a call destroys it. Where paths meet only their common facts remain, so the sets only
//! shrink and the iteration ends.
//!
//! A branch, a join or a call takes time for every fact that is known. To forget a fact is always safe, so in a procedure
//! with many of those only so many facts are carried over them, and a debugger shows the rest as optimised out.

use std::cell::Cell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::facts::{Fact, Facts, Immediate, Knowledge, Place, Stack};
use crate::backend::code::{Item, Procedure};
use crate::ir::{Convention, Size};
use crate::target::{Address, AluOp, CallKind, Cond, Constant, Inst, Label, Op, Operand, Reg};

/// For one procedure: the facts that are carried over a branch, join or call, times the number of those.
const BUDGET: usize = 200_000;
/// However large the procedure, this many are carried.
const FEWEST_FACTS: usize = 32;
/// After this many times the work of one pass, the iteration gives up variables, so as to end soon.
const MOST_PASSES: usize = 8;
/// The most facts that one place is given, and the most places that one fact is looked for or put in.
const MOST_ALIASES: usize = 64;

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
    (0..12).map(Reg).filter(move |register| destroyed & register.bit() == 0)
}

/// What may differ from the visit before.
pub enum Changes {
    All,
    Of(Vec<Fact>),
}

/// Gives what is known at each instruction that can be reached, by the index of its item and in order.
pub fn interpret(
    procedure: &Procedure,
    with_variables: bool,
    mut visit: impl FnMut(usize, Moment, &Knowledge, Changes),
) {
    let items = procedure.items.iter().enumerate();
    let cost = |item: &Item| match item {
        Item::Inst(inst) => inst.targets().len() + usize::from(inst.leaves() || matches!(inst.op, Op::Call(..))),
        _ => usize::from(is_join(item)),
    };
    let points = procedure.items.iter().map(cost).sum::<usize>().max(1);
    let most_facts = (BUDGET / points).max(FEWEST_FACTS);
    let mut flow = Flow {
        procedure,
        with_variables,
        most_facts,
        fuel: MOST_PASSES * points * most_facts,
        labels: procedure.label_indices(),
        at_joins: FxHashMap::default(),
        pending: BTreeSet::new(),
    };
    for (index, item) in items.clone() {
        if let Some(mut known) = on_entry(procedure, item) {
            flow.reach(index, &mut known);
        }
    }
    // In sweeps, since a nest of loops would else settle again for each change to an outer one.
    let mut start = 0;
    while let Some(&next) = flow.pending.range(start..).next().or(flow.pending.first()) {
        flow.pending.remove(&next);
        flow.run_from(next, None);
        start = next + 1;
    }
    for (start, _) in items.filter(|(_, item)| is_join(item)) {
        flow.run_from(start, Some(&mut visit));
    }
}

type Visitor<'a> = &'a mut dyn FnMut(usize, Moment, &Knowledge, Changes);

fn is_join(item: &Item) -> bool {
    matches!(item, Item::Label(_) | Item::PublicEntry | Item::LinkedEntry | Item::ReturnPoint(_))
}

/// What the calling convention says, if the item is entered from outside.
fn on_entry(procedure: &Procedure, item: &Item) -> Option<Knowledge> {
    let is_cmm = procedure.convention == Convention::Cmm;
    let (cmm_sp, return_address) = match *item {
        Item::PublicEntry if !matches!(procedure.convention, Convention::C(_)) => (Some(0), Place::Slot(Stack::Cmm, 0)),
        Item::PublicEntry | Item::LinkedEntry => (is_cmm.then_some(0), Place::Reg(Reg::LR)),
        Item::ReturnPoint(offset) if is_cmm => (offset, Place::Slot(Stack::Cmm, 0)),
        Item::ReturnPoint(_) => return Some(Knowledge::default()),
        _ => return None,
    };
    let mut known = Knowledge::default();
    known.add(Place::Reg(Reg::SP), Fact::Address(Stack::Machine, 0));
    if let Some(offset) = cmm_sp {
        known.add(Place::Reg(Reg::CMM_SP), Fact::Address(Stack::Cmm, offset));
    }
    // A return point at or above the entry's Sp has taken the place of the procedure's own return address.
    if !matches!(item, Item::ReturnPoint(Some(0..))) {
        known.add(return_address, Fact::ReturnAddress);
    }
    preserved(procedure).for_each(|register| known.add(Place::Reg(register), Fact::Saved(register)));
    Some(known)
}

struct Flow<'a> {
    procedure: &'a Procedure,
    with_variables: bool,
    most_facts: usize,
    /// How many more facts may be brought to joins.
    fuel: usize,
    labels: FxHashMap<Label, usize>,
    at_joins: FxHashMap<usize, Knowledge>,
    pending: BTreeSet<usize>,
}

impl Flow<'_> {
    fn reach(&mut self, index: usize, known: &mut Knowledge) {
        self.fuel = self.fuel.saturating_sub(known.size());
        known.trim(if self.fuel == 0 { 0 } else { self.most_facts });
        known.take_changes();
        let changed = match self.at_joins.get_mut(&index) {
            Some(earlier) => earlier.meet(known),
            None => self.at_joins.insert(index, known.clone()).is_none(),
        };
        if changed {
            self.pending.insert(index);
        }
    }

    /// Interprets the items from one join to the next. A visitor comes only once the joins have settled.
    fn run_from(&mut self, start: usize, mut visitor: Option<Visitor>) {
        let items = &self.procedure.items;
        let Some(mut known) = self.at_joins.get(&start).cloned() else { return };
        let (is_settled, is_fresh) = (visitor.is_some(), Cell::new(true));
        let mut visit = |index: usize, moment: Moment, known: &mut Knowledge| {
            let changed = known.take_changes();
            if let Some(visitor) = &mut visitor {
                visitor(index, moment, known, if is_fresh.take() { Changes::All } else { Changes::Of(changed) });
            }
        };
        if let Item::ReturnPoint(_) = items[start] {
            visit(start, Moment::Awaited, &mut known);
        }
        // What holds if the conditional exit that is being interpreted is skipped.
        let mut if_skipped = None;
        for index in start + 1..items.len() {
            let inst = match &items[index] {
                Item::Inst(inst) => inst,
                item if is_join(item) && is_settled => return,
                item if is_join(item) => return self.reach(index, &mut known),
                _ => continue,
            };
            if !matches!(inst.op, Op::Bind { .. }) {
                visit(index, Moment::Before, &mut known);
            } else if !self.with_variables {
                continue;
            }
            let call = call_at(&items[index..]);
            if call.is_some() || inst.leaves() || !inst.targets().is_empty() {
                known.trim(self.most_facts);
            }
            if if_skipped.is_none() && begins_conditional_exit(&items[index..]) {
                if_skipped = Some(known.clone());
            }
            if !is_settled {
                inst.targets().iter().for_each(|label| self.reach(self.labels[label], &mut known));
            }
            let is_certain = inst.cond == Cond::Always || if_skipped.is_some();
            let with_variables = self.with_variables;
            let mut step = Step { known: &mut known, inst, index: index as u32, is_certain, with_variables };
            if let Some(kind) = call {
                step.call(kind);
                visit(index, Moment::InCall, step.known);
                let results = inst.defs.iter().filter(|&&def| def != Reg::CMM_SP || !keeps_cmm_sp(kind));
                results.for_each(|&def| known.write(Place::Reg(def), &[], true));
            } else if !inst.leaves() {
                step.execute();
            } else if let Some(skipped) = if_skipped.take() {
                known = skipped;
                is_fresh.set(true);
            } else {
                return;
            }
        }
    }
}

fn call_at(items: &[Item]) -> Option<CallKind> {
    match items {
        [Item::Inst(Inst { op: Op::Call(_, kind), .. }), ..] => Some(*kind),
        [Item::Inst(Inst { op: Op::Jump(_, kind), .. }), Item::AfterCall, ..] => Some(*kind),
        _ => None,
    }
}

fn keeps_cmm_sp(kind: CallKind) -> bool {
    matches!(kind, CallKind::Cmm | CallKind::Grow)
}

/// Whether the items begin with a few instructions on one condition, of which the last leaves.
fn begins_conditional_exit(items: &[Item]) -> bool {
    let insts = items.iter().map_while(|item| if let Item::Inst(inst) = item { Some(inst) } else { None });
    let cond = insts.clone().next().map_or(Cond::Always, |first| first.cond);
    cond != Cond::Always && insts.take(8).take_while(|inst| inst.cond == cond).any(Inst::leaves)
}

/// The effect of one instruction.
struct Step<'a> {
    known: &'a mut Knowledge,
    inst: &'a Inst,
    index: u32,
    is_certain: bool,
    with_variables: bool,
}

impl Step<'_> {
    fn call(&mut self, kind: CallKind) {
        let (cmm_sp, sp) = (self.address_in(Reg::CMM_SP), self.address_in(Reg::SP));
        self.known.retain(|place, fact| match (place, fact) {
            (Place::Reg(Reg::CMM_SP), Fact::Address(..)) if keeps_cmm_sp(kind) => true,
            // The stack may move.
            (_, Fact::Address(Stack::Cmm, _)) if keeps_cmm_sp(kind) => false,
            (Place::Reg(register), _) => kind.clobbers() & register.bit() == 0,
            (Place::Immediate(_), _) => true,
            (Place::Slot(Stack::Machine, offset), _) if sp.is_some_and(|(_, top)| offset < top) => false,
            (Place::Slot(stack, offset), _) => {
                kind != CallKind::Cmm || cmm_sp.is_none_or(|(own, top)| own != stack || offset > top)
            }
        });
    }

    fn execute(&mut self) {
        let Inst { op, defs, uses, .. } = self.inst;
        let mut results: Vec<Facts> = match *op {
            Op::Bind { variable, word } => return self.bind(Fact::Variable(variable, word)),
            Op::Mov(Operand::Reg) | Op::Secrecy { .. } => vec![self.copy_of(Place::Reg(uses[0]))],
            Op::Mov(Operand::Imm(word)) | Op::Literal(Constant::Word(word)) => vec![self.made(Immediate::Word(word))],
            Op::Mvn(Operand::Imm(word)) => vec![self.made(Immediate::Word(!word))],
            Op::Literal(Constant::Address(symbol, offset)) => vec![self.made(Immediate::Address(symbol, offset))],
            Op::Alu(op @ (AluOp::Add | AluOp::Sub), operand) => {
                let step = self.constant(operand).map(|step| if op == AluOp::Sub { step.wrapping_neg() } else { step });
                vec![step.map_or_else(Facts::new, |step| self.stepped(uses[0], step))]
            }
            Op::Load { size, address, .. } => self.transfer(size, address, true),
            Op::Store { size, address } => self.transfer(size, address, false),
            Op::LoadMultiple { write_back } => {
                let count = defs.len() - usize::from(write_back);
                self.words(0, count, &[], 4 * count as i32)
            }
            Op::StoreMultiple { .. } => self.words(0, 0, &uses[1..], 4 * (uses.len() as i32 - 1)),
            Op::Push => self.words(4 - 4 * uses.len() as i32, 0, &uses[1..], 4 - 4 * uses.len() as i32),
            _ => Vec::new(),
        };
        results.resize(defs.len(), Facts::new());
        for (&def, facts) in defs.iter().zip(&results) {
            self.known.write(Place::Reg(def), facts, self.is_certain);
        }
    }

    /// The variable is now in the instruction's register, and in every place that is known to equal it.
    fn bind(&mut self, variable: Fact) {
        let source = self.inst.uses.first().map(|&register| Place::Reg(register));
        let facts = source.map_or_else(Facts::new, |source| self.known.facts_of(source));
        let copies = facts.iter().flat_map(|&fact| self.known.places_of(fact).take(MOST_ALIASES));
        let constants = facts.iter().filter_map(|fact| fact.immediate().map(Place::Immediate));
        let mut equal: Vec<Place> = copies.chain(source).chain(constants).collect();
        equal.sort_unstable();
        equal.dedup();
        self.known.forget(variable);
        for place in equal.into_iter().take(MOST_ALIASES) {
            if self.known.facts_of(place).len() < MOST_ALIASES {
                self.known.add(place, variable);
            }
        }
    }

    /// The facts for a copy of a place, which link the two for a variable that is bound to either.
    fn copy_of(&mut self, source: Place) -> Facts {
        if self.with_variables && self.known.facts_of(source).is_empty() {
            self.known.forget(Fact::Copied(self.index, source));
            self.known.add(source, Fact::Copied(self.index, source));
        }
        self.known.facts_of(source)
    }

    /// The facts for a register that gets a constant, which some variables may be known to have.
    fn made(&self, immediate: Immediate) -> Facts {
        let mut facts = self.known.facts_of(Place::Immediate(immediate));
        facts.push(Fact::Immediate(immediate));
        facts
    }

    fn word_in(&self, register: Reg) -> Option<u32> {
        let immediate = self.known.facts_of(Place::Reg(register)).iter().find_map(|fact| fact.immediate());
        if let Some(Immediate::Word(word)) = immediate { Some(word) } else { None }
    }

    fn constant(&self, operand: Operand) -> Option<i32> {
        match operand {
            Operand::Imm(word) => Some(word as i32),
            Operand::Reg => self.word_in(self.inst.uses[1]).map(|word| word as i32),
            Operand::Shifted(..) => None,
        }
    }

    fn address_in(&self, register: Reg) -> Option<(Stack, i32)> {
        let facts = self.known.facts_of(Place::Reg(register));
        facts
            .iter()
            .find_map(|fact| if let Fact::Address(stack, offset) = *fact { Some((stack, offset)) } else { None })
    }

    fn stepped(&self, register: Reg, step: i32) -> Facts {
        let address = self.address_in(register);
        address.map(|(stack, offset)| Fact::Address(stack, offset.wrapping_add(step))).into_iter().collect()
    }

    /// A load or store of one register or a pair. Gives the facts for its defs.
    fn transfer(&mut self, size: Size, address: Address, loads: bool) -> Vec<Facts> {
        let (offset, step) = match address {
            Address::Offset(offset) | Address::PreIndex(offset) => (offset, offset),
            Address::PostIndex(step) => (0, step),
            Address::Indexed(_) => return Vec::new(),
        };
        match (size, loads) {
            (Size::Word | Size::Double, true) => self.words(offset, size.bytes() as usize / 4, &[], step),
            (Size::Word | Size::Double, false) => self.words(offset, 0, &self.inst.uses[1..], step),
            (_, true) => Vec::new(),
            (_, false) => {
                if let Some((stack, base)) = self.address_in(self.inst.uses[0]) {
                    self.known.write(Place::Slot(stack, base.wrapping_add(offset) & !3), &[], true);
                }
                Vec::new()
            }
        }
    }

    /// Loads or stores words from `offset` on. Gives the facts for those loaded, then for the base after its `step`.
    fn words(&mut self, offset: i32, loaded: usize, stored: &[Reg], step: i32) -> Vec<Facts> {
        let base = self.inst.uses[0];
        let Some((stack, start)) = self.address_in(base) else { return Vec::new() };
        let slot = |index: usize| Place::Slot(stack, start.wrapping_add(offset + 4 * index as i32));
        // The program may change its own slots through any pointer, so only the compiler's are trusted with variables.
        let is_private = self.inst.memory.spill;
        for (index, &register) in stored.iter().enumerate() {
            let mut facts = self.copy_of(Place::Reg(register));
            facts.retain(|fact| match *fact {
                Fact::ReturnAddress | Fact::Saved(_) => true,
                Fact::Address(stack, _) => is_private && self.known.addresses_in(stack).nth(MOST_ALIASES).is_none(),
                Fact::Immediate(_) | Fact::Copied(..) | Fact::Variable(..) => is_private,
            });
            self.known.write(slot(index), &facts, self.is_certain);
        }
        let load = |index| if is_private { self.copy_of(slot(index)) } else { self.known.facts_of(slot(index)) };
        let mut results: Vec<Facts> = (0..loaded).map(load).collect();
        results.push(self.stepped(base, step));
        results
    }
}
