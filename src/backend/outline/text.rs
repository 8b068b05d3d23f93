//! Finished code as a string with a letter for each instruction that may be outlined.
//!
//! A `bl` overwrites lr, and the veneer that a linker may put behind a `bl` or a `b.w` may change r12 and the flags. So
//! a sequence begins only where those are dead. One that is called must not touch lr, and leaves the stack pointers as
//! they are, by which a debugger finds the caller's frame. Control enters a sequence only at its start.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::backend::code::{Item, NARROW, Procedure};
use crate::base::graph::reached;
use crate::ir::Convention;
use crate::target::{CallKind, Callee, Cond, Constant, Effect, Inst, Label, Memory, Op, Reg};

/// The bytes of a literal in its pool.
const LITERAL: u32 = 4;

/// What a sequence becomes, by its last instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It is called, and returns.
    Plain,
    /// It is called, and its own last call becomes a jump.
    Thunk,
    /// It leaves the procedure, and is jumped to.
    Ending,
}

pub struct Letter {
    pub procedure: usize,
    pub item: usize,
    /// Equal for instructions that can stand for one another.
    pub number: u32,
    /// Of the sequences that end with it.
    pub form: Form,
    /// Whether a sequence may go on from the letter before to this one.
    pub continues: bool,
    /// Whether one may begin here, if it does not need lr to be dead.
    pub may_begin: bool,
    /// Whether one may end here: not within an IT block.
    pub may_end: bool,
    /// Whether it may be in a sequence that is called.
    pub allows_call: bool,
    /// With any `it` that it needs and its share of a literal.
    pub bytes_here: u32,
    /// With all of the literal.
    pub bytes_outlined: u32,
}

pub struct Text {
    pub letters: Vec<Letter>,
}

impl Text {
    /// Of the procedures with these indices.
    pub fn new(procedures: &[Procedure], sources: &[usize]) -> Self {
        let (mut letters, mut numbers) = (Vec::<Letter>::new(), FxHashMap::default());
        let endings: FxHashSet<_> =
            procedures.iter().filter(|own| own.is_shared_ending).map(|own| own.symbol).collect();
        for (index, procedure) in sources.iter().map(|&index| (index, &procedures[index])) {
            let (live, wanted_labels) = (LinkingState::of(procedure), wanted_labels(procedure));
            let mut literal_uses = FxHashMap::<Constant, u32>::default();
            procedure.insts().filter_map(literal).for_each(|constant| *literal_uses.entry(constant).or_default() += 1);
            let (mut continues, mut predicated) = (false, 0);
            for (item, own) in procedure.items.iter().enumerate() {
                let Item::Inst(inst) = own else {
                    continues &= matches!(own, Item::Label(label) if !wanted_labels.contains(label));
                    continue;
                };
                let is_predicated = inst.cond != Cond::Always && !matches!(inst.op, Op::Branch(_));
                if let (Some(last), true) = (letters.last_mut(), is_predicated && predicated > 0 && continues) {
                    last.may_end = false;
                }
                let opens_it_block = is_predicated && predicated % 4 == 0;
                predicated = if is_predicated { predicated + 1 } else { 0 };
                let goes_to_ending = matches!(inst.op, Op::Jump(Some(Callee::Public(to)), _) if endings.contains(&to));
                let (Some(form), false) = (form_of(inst, procedure, item), goes_to_ending) else {
                    continues = false;
                    continue;
                };
                // Only procedures of one convention share an ending.
                let convention = (form == Form::Ending).then(|| std::mem::discriminant(&procedure.convention));
                let (op, defs, uses, cond, flags, memory) = inst.key();
                // A transfer's arguments are not in its encoding.
                let operands = match op {
                    Op::Call(..) | Op::Jump(Some(_), _) => &[],
                    Op::Jump(None, _) => &uses[uses.len() - 1..],
                    _ => uses,
                };
                let memory = Memory { spill: memory.spill, ..Memory::default() };
                let next_number = numbers.len() as u32;
                let number =
                    *numbers.entry((op, defs, operands, cond, flags, memory, convention)).or_insert(next_number);
                let bytes = inst.finished_bytes() + if opens_it_block { NARROW } else { 0 };
                letters.push(Letter {
                    procedure: index,
                    item,
                    number,
                    form,
                    continues,
                    may_begin: !live.ip[item] && !live.flags[item],
                    may_end: true,
                    allows_call: !live.lr[item] && (form == Form::Thunk || spares_linkage(inst, procedure)),
                    bytes_here: bytes + literal(inst).map_or(0, |constant| LITERAL / literal_uses[&constant]),
                    bytes_outlined: bytes + literal(inst).map_or(0, |_| LITERAL + 1),
                });
                continues = form == Form::Plain;
            }
        }
        Self { letters }
    }
}

fn literal(inst: &Inst) -> Option<Constant> {
    if let Op::Literal(constant) = inst.op { Some(constant) } else { None }
}

/// The labels that some instruction refers to.
fn wanted_labels(procedure: &Procedure) -> FxHashSet<Label> {
    let addressed = procedure.insts().filter_map(|inst| match inst.op {
        Op::AddressOf(label) | Op::Literal(Constant::Label(label)) => Some(label),
        _ => None,
    });
    procedure.insts().flat_map(Inst::targets).copied().chain(addressed).collect()
}

/// `None` for an instruction that stays where it is. A call of Cmm does, with its return address and its frame map.
fn form_of(inst: &Inst, procedure: &Procedure, item: usize) -> Option<Form> {
    let is_cmm = procedure.convention == Convention::Cmm;
    let is_certain = inst.cond == Cond::Always;
    let leaves = match inst.op {
        Op::Call(Some(_), CallKind::C | CallKind::Leaf(_)) => return is_certain.then_some(Form::Thunk),
        Op::Jump(Some(Callee::Public(to) | Callee::Linked(to)), _) if to == procedure.symbol => return None,
        Op::Jump(_, CallKind::Cmm) => is_cmm && !matches!(procedure.items.get(item + 1), Some(Item::AfterCall)),
        Op::Jump(callee, _) => callee.is_some() || inst.returns_to_lr(),
        Op::AddressOf(_) | Op::Literal(Constant::Label(_)) => return None,
        Op::Vfp(_) if !inst.memory.volatile => return Some(Form::Plain),
        _ if inst.effect() == Effect::Barrier => return None,
        _ if inst.leaves() => true,
        _ => return Some(Form::Plain),
    };
    (leaves && is_certain).then_some(Form::Ending)
}

fn spares_linkage(inst: &Inst, procedure: &Procedure) -> bool {
    let cmm_sp = if procedure.convention == Convention::Cmm { Reg::CMM_SP.bit() } else { 0 };
    inst.writes() & (Reg::LR.bit() | Reg::SP.bit() | cmm_sp) == 0 && inst.reads() & Reg::LR.bit() == 0
}

/// Before each item, whether that which a call can destroy is live.
struct LinkingState {
    lr: Vec<bool>,
    ip: Vec<bool>,
    flags: Vec<bool>,
}

impl LinkingState {
    fn of(procedure: &Procedure) -> Self {
        let (items, places) = (&procedure.items, procedure.label_positions());
        let mut predecessors = vec![SmallVec::<[usize; 2]>::new(); items.len() + 1];
        for (index, inst) in items.iter().map(Item::inst).enumerate() {
            inst.into_iter().flat_map(Inst::targets).for_each(|label| predecessors[places[label]].push(index));
            if !inst.is_some_and(|inst| inst.leaves() && inst.cond == Cond::Always) {
                predecessors[index + 1].push(index);
            }
        }
        let live = |reads: &dyn Fn(&Inst) -> bool, writes: &dyn Fn(&Inst) -> bool| {
            let readers = (0..items.len()).filter(|&index| items[index].inst().is_some_and(reads));
            let keeps =
                |&index: &usize| !items[index].inst().is_some_and(|inst| inst.cond == Cond::Always && writes(inst));
            reached(items.len(), readers, |index| predecessors[index].iter().copied().filter(keeps))
        };
        // A tail call passes lr on, a shared ending may need it, and a backtrace from a trap or an endless loop does.
        let is_unsaved = procedure.convention != Convention::Cmm && procedure.saved_bytes == 0;
        let passes_lr = |inst: &Inst| match inst.op {
            Op::Jump(Some(Callee::Public(to)), _) if procedure.outlined.contains_key(&to) => true,
            Op::Jump(_, kind) => kind != CallKind::Cmm,
            _ => inst.op == Op::Trap || is_unsaved && !inst.targets().is_empty(),
        };
        let (lr, ip) = (Reg::LR.bit(), Reg::IP.bit());
        Self {
            lr: live(&|inst| inst.reads() & lr != 0 || passes_lr(inst), &|inst| inst.writes() & lr != 0),
            ip: live(&|inst| inst.reads() & ip != 0, &|inst| inst.writes() & ip != 0),
            flags: live(&Inst::reads_flags, &Inst::writes_flags),
        }
    }
}
