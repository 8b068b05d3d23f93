//! A procedure's items as pieces (an assembler's fragments): code whose size is fixed, or is one of a few that
//! relaxation chooses from. Runs of conditional instructions become IT blocks here.

use rustc_hash::FxHashSet;

use super::encoding::{Arg, Encoding};
use super::forms::{self, control};
use super::frame_maps::short_form;
use super::{Referent, RelocationKind, Role};
use crate::backend::code::{Item, Procedure, build};
use crate::ir::{Definition, FrameMap, Globals, Linkage, Size};
use crate::target::timing::Timing;
use crate::target::{Address, AluOp, Callee, Cond, Constant, Flags, Inst, Label, Op, Operand, Reg, Target};

/// A machine instruction whose bits do not depend on where it is.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub encoding: Encoding,
    pub timing: Timing,
    pub relocation: Option<(RelocationKind, Referent)>,
}

impl Encoded {
    /// One that takes the time of `like`.
    pub fn new(encoding: Encoding, like: &Inst, target: Target) -> Self {
        Self { encoding, timing: Timing::of(like, target.cpu), relocation: None }
    }
}

#[derive(Clone, Debug)]
pub enum PieceKind {
    /// A local label.
    Label(Label),
    /// An entry, with its symbol if it has one of its own.
    Symbol(Option<Role>),
    /// An instruction whose size is settled.
    Fixed(Encoded),
    /// Takes two more bytes if that 4-aligns a wide instruction so many pieces `ahead`: by a `nop`, or by giving the
    /// next piece this wide encoding.
    Align { ahead: usize, widened: Option<Encoding> },
    /// Narrow, wide, or the opposite branch over a wide one.
    Branch(Cond, Label),
    /// `cbz` or `cbnz`, or a `cmp` and a `Branch`.
    BranchIfZero(Cond, Reg, Label),
    /// A `bl` within the procedure, which needs no relocation.
    SelfCall(Cond, Label),
    /// `entry` is set when pools are placed.
    Literal { cond: Cond, t: Reg, constant: Constant, entry: Option<Label> },
    /// `adr.w`
    AddressOf(Cond, Reg, Label),
    /// `tbb`, `tbh`, or a jump into a row of wide branches.
    Table { index: Reg, scratch: Reg, start: Label, targets: Box<[Label]> },
    /// Data among the code.
    Halfwords(Box<[u16]>),
    /// The padding before a pool.
    PoolStart,
    /// An entry of a pool.
    Word(Constant),
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub kind: PieceKind,
    /// The index of the item that it is made for.
    pub item: u32,
    /// No pool may come between it and the piece before it.
    pub glued: bool,
    /// Control never passes from it to the next piece.
    pub is_barrier: bool,
}

impl Piece {
    pub fn new(kind: PieceKind, item: u32, glued: bool) -> Self {
        Self { kind, item, glued, is_barrier: false }
    }
}

/// A procedure's pieces, with the next label that is free.
pub struct Pieces {
    pub list: Vec<Piece>,
    pub labels: u32,
}

impl Pieces {
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }
}

/// The symbol that stands at `Item::LinkedEntry`, unless it would coincide with the one at `Item::PublicEntry`.
pub fn linked_role(procedure: &Procedure) -> Option<Role> {
    let Some(public) = procedure.items.iter().position(|item| matches!(item, Item::PublicEntry)) else {
        assert!(procedure.linked_entry().is_some(), "`{}` has no entry", procedure.name);
        return Some(Role::Function(procedure.symbol));
    };
    let linked = procedure.linked_entry()?;
    let has_bytes = |item: &Item| match item {
        Item::Inst(inst) => !matches!(inst.op, Op::Bind { .. }),
        _ => matches!(item, Item::Halfword(_)),
    };
    let between = &procedure.items[public.min(linked)..public.max(linked)];
    between.iter().any(has_bytes).then_some(Role::Linked(procedure.symbol))
}

/// `far` holds the items whose `AddressOf` must be a literal.
pub fn build(procedure: &Procedure, globals: &Globals, target: Target, far: &FxHashSet<u32>) -> Pieces {
    let mut pieces = Pieces { list: Vec::with_capacity(procedure.items.len() + 8), labels: procedure.unused_label().0 };
    let (public, linked) = (pieces.new_label(), pieces.new_label());
    let (own_role, linked_role) = (Some(Role::Function(procedure.symbol)), linked_role(procedure));
    let mut builder = PieceBuilder {
        procedure,
        globals,
        target,
        pieces,
        public: if linked_role == own_role { linked } else { public },
        linked: if procedure.linked_entry().is_some() { linked } else { public },
        item: 0,
        block: Vec::new(),
        block_start: 0,
        aligns_next: false,
        aligned_up_to: 0,
    };
    for (index, item) in procedure.items.iter().enumerate() {
        builder.item = index as u32;
        match item {
            Item::Label(label) => builder.push(PieceKind::Label(*label)),
            Item::PublicEntry => builder.entry(own_role, public),
            Item::LinkedEntry => builder.entry(linked_role, linked),
            Item::ReturnPoint(_) | Item::AfterCall => {}
            Item::Align => builder.aligns_next = true,
            Item::Halfword(value) => builder.push(PieceKind::Halfwords([*value].into())),
            Item::Inst(inst) => builder.instruction(inst, far.contains(&(index as u32))),
        }
    }
    builder.pieces
}

/// How many pieces back an instruction to widen is looked for.
const WIDENING_REACH: usize = 8;

struct PieceBuilder<'a> {
    procedure: &'a Procedure,
    globals: &'a Globals,
    target: Target,
    pieces: Pieces,
    public: Label,
    linked: Label,
    item: u32,
    /// The conditions in the IT block that may still grow, and the index of its `it`.
    block: Vec<Cond>,
    block_start: usize,
    aligns_next: bool,
    /// The pieces before this one are, or lead up to, the target of an earlier `Align`.
    aligned_up_to: usize,
}

impl PieceBuilder<'_> {
    fn instruction(&mut self, inst: &Inst, is_far: bool) {
        assert!(self.target.has(inst.record().needs), "the core lacks an instruction: {inst:?}");
        if matches!(inst.op, Op::Bind { .. }) || matches!(inst.op, Op::Secrecy { .. }) && inst.defs == inst.uses {
            return;
        }
        if std::mem::take(&mut self.aligns_next) && !matches!(inst.op, Op::FrameMap(_)) {
            self.align();
        }
        let cond = inst.cond;
        match (&inst.op, &inst.defs[..], &inst.uses[..]) {
            (&Op::Branch(label), ..) => self.push(PieceKind::Branch(cond, label)),
            (&Op::BranchIfZero(test @ (Cond::Eq | Cond::Ne), label), [], &[n]) if cond == Cond::Always => {
                self.push(PieceKind::BranchIfZero(test, n, label));
            }
            (Op::Table(targets), &[scratch], &[index]) if cond == Cond::Always => {
                let start = self.pieces.new_label();
                self.push(PieceKind::Table { index, scratch, start, targets: targets.clone() });
            }
            (&Op::Call(Some(callee), _), ..) => match self.own_entry(callee) {
                Some(label) => self.push_conditional(cond, PieceKind::SelfCall(cond, label)),
                None => self.relocated(inst, RelocationKind::Call, callee),
            },
            (&Op::Jump(Some(callee), _), ..) => match self.own_entry(callee) {
                Some(label) => self.push(PieceKind::Branch(cond, label)),
                None => self.relocated(inst, RelocationKind::Jump, callee),
            },
            (Op::FrameMap(map), ..) => self.frame_map(map.as_deref()),
            (&Op::Literal(constant), &[t], []) => self.literal(cond, t, constant),
            (&Op::AddressOf(label), &[d], []) if is_far => self.literal(cond, d, Constant::Label(label)),
            (&Op::AddressOf(label), &[d], []) => self.push_conditional(cond, PieceKind::AddressOf(cond, d, label)),
            (Op::Secrecy { .. }, ..) => self.fixed(&Inst { op: Op::Mov(Operand::Reg), ..inst.clone() }),
            _ => self.fixed(single_transfer(inst).as_ref().unwrap_or(inst)),
        }
        if inst.leaves() || inst.flags == Flags::Set || matches!(inst.op, Op::Call(..)) {
            self.block.clear();
        }
        self.pieces.list.last_mut().expect("a piece was added").is_barrier = inst.leaves() && cond == Cond::Always;
    }

    fn entry(&mut self, role: Option<Role>, label: Label) {
        self.push(PieceKind::Symbol(role));
        self.push(PieceKind::Label(label));
    }

    /// Adds a piece outside any IT block.
    fn push(&mut self, kind: PieceKind) {
        self.block.clear();
        let glued = self.pieces.list.last().is_some_and(|last| leads_into_next(&last.kind));
        self.pieces.list.push(Piece::new(kind, self.item, glued));
    }

    fn push_conditional(&mut self, cond: Cond, kind: PieceKind) {
        if cond == Cond::Always {
            return self.push(kind);
        }
        if self.block.len() == 4 || self.block.first().is_none_or(|&first| cond != first && cond != first.negated()) {
            self.block_start = self.pieces.list.len();
            self.push(if_then(&[cond]));
        }
        self.block.push(cond);
        self.pieces.list[self.block_start].kind = if_then(&self.block);
        self.pieces.list.push(Piece::new(kind, self.item, true));
    }

    fn fixed(&mut self, inst: &Inst) {
        let refuse = || panic!("`{}` has an instruction with no encoding: {inst:?}", self.procedure.name);
        self.push_conditional(inst.cond, PieceKind::Fixed(encode(inst, self.target).unwrap_or_else(refuse)));
    }

    fn literal(&mut self, cond: Cond, t: Reg, constant: Constant) {
        // Linkers disagree on an odd addend to a Thumb function: GNU ld ors the Thumb bit in, and lld adds it.
        if let Constant::Address(symbol, offset) = constant
            && offset % 2 != 0
            && !matches!(self.globals.symbols[symbol].definition, Definition::Data { .. })
        {
            self.literal(cond, t, Constant::Address(symbol, offset - 1));
            return self.fixed(&Inst::new(Op::Alu(AluOp::Add, Operand::Imm(1)), &[t], &[t]).when(cond));
        }
        self.push_conditional(cond, PieceKind::Literal { cond, t, constant, entry: None });
    }

    /// The label of an entry of this very procedure, unless the linker may replace it.
    fn own_entry(&self, callee: Callee) -> Option<Label> {
        let own = self.procedure.symbol;
        match callee {
            Callee::Linked(symbol) if symbol == own => Some(self.linked),
            Callee::Public(_) if self.globals.symbols[own].linkage == Linkage::Weak => None,
            Callee::Public(symbol) if symbol == own => Some(self.public),
            _ => None,
        }
    }

    /// A conditional jump is an IT block and a `b.w`, which reaches further than a conditional branch.
    fn relocated(&mut self, inst: &Inst, kind: RelocationKind, callee: Callee) {
        let target = match callee {
            Callee::Public(symbol) => Referent::Symbol(symbol),
            Callee::Linked(symbol) => Referent::Linked(symbol),
        };
        let encoding = control::long_branch(-4, kind == RelocationKind::Call, Arg::Referent(target));
        let encoded = Encoded::new(encoding.expect("the addend is in range").when(inst.cond), inst, self.target);
        self.push_conditional(inst.cond, PieceKind::Fixed(Encoded { relocation: Some((kind, target)), ..encoded }));
    }

    fn frame_map(&mut self, map: Option<&FrameMap>) {
        let mut first = self.pieces.list.len();
        match short_form(map) {
            Some(short) => self.fixed(&short),
            None => first += self.long_frame_map(map.expect("the lack of a map has a short form")),
        }
        // The map stays at the return address, whatever labels that has.
        let start = self.start_of_lead_in(first);
        if !start.checked_sub(1).is_some_and(|before| self.pieces.list[before].is_barrier) {
            self.pieces.list[start..].iter_mut().for_each(|piece| piece.glued = true);
        }
    }

    /// Gives the number of pieces that it inserts before the map.
    fn long_frame_map(&mut self, map: &FrameMap) -> usize {
        let (count, after, before) = (map.roots.len() as u32, self.pieces.new_label(), self.pieces.list.len());
        let direct = control::narrow_branch(Cond::Always, 2 * (count as i32 + 1), Arg::Label(after));
        let encoding = direct.unwrap_or_else(|| self.trampoline(after));
        let inserted = self.pieces.list.len() - before;
        self.push(PieceKind::Fixed(Encoded::new(encoding, &build::branch(after), self.target)));
        let numbers = [map.words, count].into_iter().chain(map.roots.iter().copied());
        self.push(PieceKind::Halfwords(numbers.map(|number| number as u16).collect()));
        self.push(PieceKind::Label(after));
        inserted
    }

    /// A map's branch must be narrow. Where that cannot pass the map, it goes back to a wide one before the call.
    fn trampoline(&mut self, to: Label) -> Encoding {
        let [trampoline, call] = [(); 2].map(|()| self.pieces.new_label());
        let last = self.start_of_lead_in(self.pieces.list.len()) - 1;
        let Piece { item, glued, is_barrier, .. } = self.pieces.list[last];
        let is_unconditional = self.procedure.items[item as usize].inst().is_some_and(|inst| inst.cond == Cond::Always);
        assert!(is_unconditional, "`{}` has a frame map after a conditional call", self.procedure.name);
        let at = last + usize::from(is_barrier);
        let between: u32 = self.pieces.list[at..].iter().map(|piece| piece.kind.size(0)).sum();
        let branch = |label| PieceKind::Branch(Cond::Always, label);
        let kinds = [branch(call), PieceKind::Label(trampoline), branch(to), PieceKind::Label(call)];
        let mut pieces = kinds.map(|kind| Piece::new(kind, item, true));
        pieces[0].glued = glued && !is_barrier;
        self.pieces.list.splice(at..at, pieces);
        self.pieces.list.iter_mut().skip(at + 1).for_each(|piece| piece.glued = true);
        self.aligned_up_to = self.pieces.list.len();
        let back = control::narrow_branch(Cond::Always, -8 - between as i32, Arg::Label(trampoline));
        back.expect("only a call lies between")
    }

    /// The first of the labels, entries and halfwords that stand just before a piece.
    fn start_of_lead_in(&self, index: usize) -> usize {
        let list = &self.pieces.list[..index];
        index - list.iter().rev().take_while(|piece| leads_into_next(&piece.kind)).count()
    }

    /// Arranges for the next piece to be aligned, if it is wide.
    fn align(&mut self) {
        self.block.clear();
        let next = self.pieces.list.len();
        let start = self.start_of_lead_in(next);
        let is_map_data = |piece: &Piece| matches!(piece.kind, PieceKind::Halfwords(_));
        if start > 0 && !self.pieces.list[start - 1].is_barrier && self.pieces.list[start..].iter().any(is_map_data) {
            return;
        }
        let (at, widened) = self.find_widenable(start).map_or((start, None), |(index, wide)| (index, Some(wide)));
        self.aligned_up_to = next + 2;
        let list = &mut self.pieces.list;
        let (item, glued) = list.get(at).map_or((self.item, false), |piece| (piece.item, piece.glued));
        list[at..].iter_mut().for_each(|piece| piece.glued = true);
        list.insert(at, Piece::new(PieceKind::Align { ahead: next + 1 - at, widened }, item, glued));
    }

    /// An instruction in the straight code before `end` that takes no longer for being wide.
    fn find_widenable(&self, end: usize) -> Option<(usize, Encoding)> {
        let list = &self.pieces.list;
        let is_straight = |piece: &Piece| !piece.is_barrier && !leads_into_next(&piece.kind);
        let is_if_then = |piece: &Piece| matches!(&piece.kind, PieceKind::Fixed(it) if it.timing == Timing::IF_THEN);
        let candidates = (self.aligned_up_to..end).rev().take(WIDENING_REACH);
        candidates.take_while(|&index| is_straight(&list[index])).find_map(|index| {
            let PieceKind::Fixed(narrow) = &list[index].kind else { return None };
            let inst = self.procedure.items[list[index].item as usize].inst()?;
            let folds_if_then = list.get(index + 1).is_some_and(is_if_then);
            let is_free = narrow.encoding.size() == 2 && inst.cond == Cond::Always && !folds_if_then;
            if is_free { Some((index, forms::wide(inst, self.target)?)) } else { None }
        })
    }
}

/// Whether a piece says something of the one after it, so that nothing may come between them.
fn leads_into_next(kind: &PieceKind) -> bool {
    matches!(kind, PieceKind::Label(_) | PieceKind::Symbol(_) | PieceKind::Halfwords(_) | PieceKind::Align { .. })
}

pub fn encode(inst: &Inst, target: Target) -> Option<Encoded> {
    Some(Encoded::new(forms::shortest(inst, target)?, inst, target))
}

fn if_then(conds: &[Cond]) -> PieceKind {
    PieceKind::Fixed(Encoded { encoding: control::if_then(conds), timing: Timing::IF_THEN, relocation: None })
}

/// The plain load or store for a `pop` or `push` of one register that has no narrow form, nor ever a wide one.
fn single_transfer(inst: &Inst) -> Option<Inst> {
    let (size, signed) = (Size::Word, false);
    let op = match (&inst.op, inst.defs.len(), inst.uses.len()) {
        (Op::LoadMultiple { write_back: true }, 2, _) => Op::Load { size, signed, address: Address::PostIndex(4) },
        (Op::Push, _, 2) => Op::Store { size, address: Address::PreIndex(-4) },
        _ => return None,
    };
    forms::narrow(inst).is_none().then(|| Inst { op, ..inst.clone() })
}
