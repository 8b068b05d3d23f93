//! Copy, constant and load propagation on physical registers, and the removal of what that leaves dead.
//!
//! A forward dataflow finds, for each register, the others that equal it, the constant or the sum that it holds, and
//! the memory that it equals. A branch on equality adds to that. Where paths meet, only what all agree on remains. No
//! rewrite changes what any register holds at any point, so the facts stay true while the code is edited.
//!
//! ```text
//!     str r4, [r7, #8]            str r4, [r7, #8]
//!     cbnz r0, 1f                 cbnz r0, 1f
//!     movs r0, #0                 adds r2, r4, #1
//!     ldr r2, [r7, #8]
//!     adds r2, #1
//! ```

use cranelift_entity::SecondaryMap;

use super::graph::{Code, CodeBlock};
use super::motion::{Live, Place, has_free_operands, live_after_each};
use crate::backend::code::build::{add_constant, copy};
use crate::backend::code::{NARROW, SweepQueue};
use crate::ir::Block;
use crate::options::tuning;
use crate::target::abi::ALLOCATABLE;
use crate::target::{CallKind, CompareOp, Cond, Constant, Effect, Flags, Inst, Op, Operand, Reg, Size, registers};

/// A value that one instruction makes, with no access to memory that can change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Constant(Constant),
    Sum(Reg, i32),
}

/// What a load gives.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Loaded {
    place: Place,
    signed: bool,
    /// Only the compiler writes a spill slot between a save and the reloads of it.
    is_spill: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Contents {
    /// The other registers that equal it.
    copies: u16,
    /// The one of those that it was copied from.
    source: Option<Reg>,
    value: Option<Value>,
    memory: Option<Loaded>,
    /// The program may have written `memory`, which it can only if that is a spill slot which awaits no reload.
    may_be_stale: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Known([Contents; 16]);

pub fn propagate(code: &mut Code) {
    // A secret is told from a public value by where it was loaded, and not by its bits.
    if code.source.attributes.handles_secrets {
        return;
    }
    let for_size = tuning::FOR_SIZE[code.level()];
    for (block, known) in solve(code) {
        let (nodes, mut known) = (&mut code.blocks[block].nodes, known);
        let mut live = live_after_each(nodes, 0).into_iter();
        nodes.retain_mut(|node| {
            let flags_are_live = live.next().is_some_and(|live| live.flags);
            if known.is_redundant(&node.inst) && !node.exact {
                return false;
            }
            let better = if node.exact { None } else { known.improved(&node.inst, flags_are_live, for_size) };
            known.execute(&node.inst);
            if let Some(better) = better {
                // The register is now a copy, which its readers may bypass.
                if better.op == Op::Mov(Operand::Reg) && better.op != node.inst.op {
                    known.0[better.defs[0].index()].source = Some(better.uses[0]);
                    known.equate(better.defs[0], better.uses[0]);
                }
                node.inst = better;
            }
            true
        });
    }
    remove_dead_code(code);
}

/// What is known at the start of each block.
fn solve(code: &Code) -> Vec<(Block, Known)> {
    let mut position = SecondaryMap::<Block, usize>::new();
    code.order.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    let mut states: Vec<Option<Known>> = code.order.iter().map(|&at| code.is_entry[at].then(Known::default)).collect();
    let mut pending = SweepQueue::new((0..states.len()).filter(|&index| states[index].is_some()));
    while let Some(index) = pending.pop() {
        let data = &code.blocks[code.order[index]];
        let mut at_end = states[index].unwrap_or_default();
        for node in &data.nodes {
            if node.exact || !at_end.is_redundant(&node.inst) {
                at_end.execute(&node.inst);
            }
        }
        let equality = equality_tested(data);
        for (edge, target) in data.successors().enumerate() {
            let mut known = at_end;
            if let Some((_, register, word)) = equality.filter(|&(equal_edge, ..)| equal_edge == edge) {
                let equal = registers(known.0[register.index()].copies | register.bit());
                equal.for_each(|own| known.0[own.index()].value = Some(Value::Constant(Constant::Word(word))));
            }
            let state = &mut states[position[target]];
            let met = Some(state.map_or(known, |old| old.common_with(&known)));
            if std::mem::replace(state, met) != met {
                pending.insert(position[target]);
            }
        }
    }
    code.order.iter().zip(states).map(|(&block, known)| (block, known.unwrap_or_default())).collect()
}

/// The edge on which a block's test shows that a register holds a constant, with the two.
fn equality_tested(data: &CodeBlock) -> Option<(usize, Reg, u32)> {
    let (exit, body) = data.nodes.split_last()?;
    let (cond, register, word) = match exit.inst.op {
        Op::BranchIfZero(cond, _) => (cond, exit.inst.uses[0], 0),
        Op::Branch(_) if exit.inst.cond != Cond::Always => {
            let at = body.iter().rposition(|node| node.inst.writes_flags())?;
            let test = &body[at].inst;
            let (register, word) = match test.op {
                Op::Compare(CompareOp::Cmp, Operand::Imm(word)) => (test.uses[0], word),
                Op::Compare(CompareOp::Cmn, Operand::Imm(word)) => (test.uses[0], word.wrapping_neg()),
                Op::Alu(..) | Op::Mov(_) => (test.defs[0], 0),
                _ => return None,
            };
            if test.cond != Cond::Always || body[at + 1..].iter().any(|node| node.inst.writes() & register.bit() != 0) {
                return None;
            }
            (exit.inst.cond, register, word)
        }
        _ => return None,
    };
    [Cond::Eq, Cond::Ne].iter().position(|&own| own == cond).map(|edge| (edge, register, word))
}

fn value_of(inst: &Inst) -> Option<Value> {
    Some(match inst.op {
        Op::Mov(Operand::Imm(word)) => Value::Constant(Constant::Word(word)),
        Op::Mvn(Operand::Imm(word)) => Value::Constant(Constant::Word(!word)),
        Op::Literal(constant) => Value::Constant(constant),
        _ => Value::Sum(*inst.uses.first()?, inst.added_constant()?),
    })
}

/// What a load gives, or what one would give after a store of a word.
fn memory_of(inst: &Inst) -> Option<Loaded> {
    let signed = match inst.op {
        Op::Load { size, signed, .. } if size != Size::Double => signed,
        Op::Store { size: Size::Word, .. } => false,
        _ => return None,
    };
    if inst.memory.volatile {
        None
    } else {
        Some(Loaded { place: Place::of(inst)?, signed, is_spill: inst.memory.spill })
    }
}

/// The one general register that it defines, if that is all that it does.
fn sole_def(inst: &Inst) -> Option<Reg> {
    let &[def] = &inst.defs[..] else { return None };
    (def.bit() & ALLOCATABLE != 0 && inst.flags != Flags::Set).then_some(def)
}

fn is_copy(inst: &Inst) -> bool {
    inst.op == Op::Mov(Operand::Reg) && (inst.defs[0].bit() | inst.uses[0].bit()) & !ALLOCATABLE == 0
}

fn if_equal<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<T> {
    if a == b { a } else { None }
}

impl Known {
    fn common_with(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| {
            let (a, b) = (self.0[index], other.0[index]);
            Contents {
                copies: a.copies & b.copies,
                source: if_equal(a.source, b.source),
                value: if_equal(a.value, b.value),
                memory: if_equal(a.memory, b.memory),
                may_be_stale: a.may_be_stale || b.may_be_stale,
            }
        }))
    }

    fn execute(&mut self, inst: &Inst) {
        if matches!(inst.op, Op::System(_)) {
            return *self = Self::default();
        }
        self.forget_memory(inst);
        let is_certain = inst.cond == Cond::Always;
        let mut made = Contents { value: value_of(inst), memory: memory_of(inst), ..Contents::default() };
        if is_copy(inst) {
            made = self.0[inst.uses[0].index()];
            made.source = made.source.or(Some(inst.uses[0]));
        }
        let written = inst.writes();
        for register in registers(written) {
            self.0[register.index()] = Contents::default();
        }
        match (&inst.op, &inst.defs[..]) {
            (Op::Store { .. }, []) if is_certain && made.memory.is_some() => {
                let stored = &mut self.0[inst.uses[1].index()];
                (stored.memory, stored.may_be_stale) = (made.memory, false);
            }
            (_, &[def]) if is_certain && def.bit() & ALLOCATABLE != 0 => self.0[def.index()] = made,
            _ => {}
        }
        if written != 0 {
            self.0.iter_mut().for_each(|contents| contents.forget_registers(written));
        }
        if is_copy(inst) && is_certain && inst.defs != inst.uses {
            self.equate(inst.defs[0], inst.uses[0]);
        }
    }

    /// Makes a register that has just been written one more copy of another.
    fn equate(&mut self, new: Reg, old: Reg) {
        let others = self.0[old.index()].copies | old.bit();
        self.0[new.index()].copies = others;
        registers(others).for_each(|other| self.0[other.index()].copies |= new.bit());
    }

    /// Forgets the memory that an instruction may write. A volatile access may show that something else has.
    fn forget_memory(&mut self, inst: &Inst) {
        let is_branch = matches!(inst.op, Op::Branch(_) | Op::BranchIfZero(..) | Op::Table(_));
        if is_branch || !matches!(inst.effect(), Effect::Store | Effect::Barrier) {
            return;
        }
        let place = if inst.memory.volatile { None } else { Place::of(inst) };
        for contents in &mut self.0 {
            let Some(loaded) = contents.memory else { continue };
            if place.is_some_and(|place| place.is_apart_from(loaded.place)) {
                continue;
            }
            let spares_slot = match inst.op {
                Op::Store { .. } => !inst.memory.spill && inst.uses[0] != loaded.place.base,
                Op::Call(_, CallKind::Leaf(_)) => true,
                _ => false,
            };
            contents.may_be_stale = true;
            if !(loaded.is_spill && spares_slot) {
                contents.memory = None;
            }
        }
    }

    /// The registers that already hold what an instruction computes or loads.
    fn holders(&self, inst: &Inst) -> u16 {
        if is_copy(inst) {
            return self.0[inst.uses[0].index()].copies | inst.uses[0].bit();
        }
        let (value, memory) = (value_of(inst), memory_of(inst));
        if value.is_none() && memory.is_none() {
            return 0;
        }
        let holds = |own: &Contents| value.is_some() && own.value == value || memory.is_some() && own.memory == memory;
        let found = registers(ALLOCATABLE).filter(|register| holds(&self.0[register.index()]));
        found.fold(0, |set, register| set | register.bit() | self.0[register.index()].copies)
    }

    fn is_redundant(&self, inst: &Inst) -> bool {
        if let (Op::Store { .. }, Some(loaded @ Loaded { is_spill: true, .. })) = (&inst.op, memory_of(inst)) {
            let stored = &self.0[inst.uses[1].index()];
            return stored.memory == Some(loaded) && !stored.may_be_stale;
        }
        sole_def(inst).is_some_and(|def| self.holders(inst) & def.bit() != 0)
    }

    /// A cheaper instruction with the same result.
    fn improved(&self, inst: &Inst, flags_are_live: bool, for_size: bool) -> Option<Inst> {
        let like = |new: Inst| Inst { cond: inst.cond, span: inst.span, variable: inst.variable, ..new };
        let is_load = matches!(inst.op, Op::Load { .. } | Op::Literal(_));
        if let Some(def) = sole_def(inst)
            && inst.cond == Cond::Always
            && (is_load || inst.bytes(flags_are_live) > NARROW)
        {
            if let Some(holder) = registers(self.holders(inst)).next() {
                return Some(like(copy(def, holder)));
            }
            let steps = self.steps_to(inst, def).map(like);
            let best = steps.min_by_key(|step| step.bytes(flags_are_live));
            if let Some(step) = best.filter(|step| step.bytes(flags_are_live) == NARROW || is_load && !for_size) {
                return Some(step);
            }
        }
        self.with_better_uses(inst, flags_are_live)
    }

    /// The additions that make an instruction's constant from others.
    fn steps_to(&self, inst: &Inst, def: Reg) -> impl Iterator<Item = Inst> {
        let wanted = value_of(inst);
        registers(ALLOCATABLE).filter_map(move |from| {
            let (Value::Constant(wanted), Value::Constant(held)) = (wanted?, self.0[from.index()].value?) else {
                return None;
            };
            let distance = match (wanted, held) {
                (Constant::Word(wanted), Constant::Word(held)) => wanted.wrapping_sub(held) as i32,
                _ => return None,
            };
            <[Inst; 1]>::try_from(add_constant(def, from, distance)).ok().map(|[step]| step)
        })
    }

    /// Reads an original rather than its copy, which may leave that dead, and any equal register that saves bytes.
    fn with_better_uses(&self, inst: &Inst, flags_are_live: bool) -> Option<Inst> {
        if inst.uses.iter().all(|used| self.0[used.index()].copies == 0) || !has_free_operands(inst) {
            return None;
        }
        let mut best = inst.clone();
        for (index, used) in inst.uses.iter().enumerate().filter(|&(_, &used)| used != Reg::CMM_SP) {
            let Contents { copies, source, .. } = self.0[used.index()];
            let choices = source.into_iter().chain([*used]).chain(registers(copies));
            let bytes_with = |&choice: &Reg| {
                best.uses[index] = choice;
                best.bytes(flags_are_live)
            };
            best.uses[index] = choices.min_by_key(bytes_with)?;
        }
        Some(best)
    }
}

impl Contents {
    /// Drops what depends on registers that have changed.
    fn forget_registers(&mut self, written: u16) {
        let is_written = |register: Reg| written & register.bit() != 0;
        self.copies &= !written;
        self.source.take_if(|source| is_written(*source));
        self.value.take_if(|value| matches!(*value, Value::Sum(base, _) if is_written(base)));
        self.memory.take_if(|loaded| is_written(loaded.place.base));
    }
}

fn remove_dead_code(code: &mut Code) {
    let live_out = code.live_registers().live_out;
    for &block in &code.order {
        let (data, mut live) = (&mut code.blocks[block], Live::at_end(live_out[block]));
        let mut is_gone = vec![false; data.nodes.len()];
        for (index, node) in data.nodes.iter().enumerate().rev() {
            let inst = &node.inst;
            let is_unread =
                inst.writes() & (live.registers | !ALLOCATABLE) == 0 && !(live.flags && inst.writes_flags());
            is_gone[index] = is_unread && inst.is_removable();
            if !is_gone[index] {
                live = live.before(inst);
            }
        }
        data.remove(&is_gone);
    }
}
