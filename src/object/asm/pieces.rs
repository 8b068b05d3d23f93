//! A procedure's items as pieces (an assembler's fragments): code whose size is fixed, or is one of a few that relaxation
//! chooses from. Runs of conditional instructions become IT blocks here.

use rustc_hash::FxHashSet;

use super::encoding::{Arg, Encoding};
use super::forms::{self, control};
use super::{Referent, RelocationKind};
use crate::backend::code::{Item, Procedure};
use crate::ir::{Definition, FrameMap, Globals, Linkage, Size};
use crate::target::timing::Timing;
use crate::target::{Address, AluOp, Callee, CompareOp, Cond, Constant, Flags, Inst, Label, Op, Operand, Reg, Target};

/// A machine instruction whose bits do not depend on where it is.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub encoding: Encoding,
    pub timing: Timing,
    pub relocation: Option<(RelocationKind, Referent)>,
}

#[derive(Clone, Debug)]
pub enum PieceKind {
    Label(Label),
    PublicEntry,
    LinkedEntry,
    Fixed(Encoded),
    /// Takes two more bytes if that 4-aligns a wide instruction so many pieces `ahead`: by a `nop`, or by giving the
    /// next piece this wide encoding.
    Align {
        ahead: usize,
        widened: Option<Encoding>,
    },
    Branch(Cond, Label),
    BranchIfZero(Cond, Reg, Label),
    SelfCall(Cond, Label),
    /// `entry` is set when pools are placed.
    Literal {
        cond: Cond,
        t: Reg,
        constant: Constant,
        entry: Option<Label>,
    },
    AddressOf(Cond, Reg, Label),
    Table {
        index: Reg,
        scratch: Option<Reg>,
        start: Label,
        targets: Box<[Label]>,
    },
    Halfwords(Box<[u16]>),
    /// The padding before a pool.
    PoolStart,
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

/// `far` holds the items whose `AddressOf` must be a literal.
pub fn build(procedure: &Procedure, globals: &Globals, target: Target, far: &FxHashSet<u32>) -> Pieces {
    let highest =
        procedure.items.iter().filter_map(|item| if let Item::Label(label) = item { Some(label.0) } else { None });
    let mut pieces = Pieces {
        list: Vec::with_capacity(procedure.items.len() + 8),
        labels: highest.max().map_or(0, |last| last + 1),
    };
    let (public, linked) = (pieces.new_label(), pieces.new_label());
    let has = |wanted: fn(&Item) -> bool| procedure.items.iter().any(wanted);
    let mut builder = PieceBuilder {
        procedure,
        globals,
        target,
        pieces,
        public: if has(|item| matches!(item, Item::PublicEntry)) { public } else { linked },
        linked: if has(|item| matches!(item, Item::LinkedEntry)) { linked } else { public },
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
            Item::PublicEntry => builder.entry(PieceKind::PublicEntry, public),
            Item::LinkedEntry => builder.entry(PieceKind::LinkedEntry, linked),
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
        match inst.op {
            Op::Bind { .. } => return,
            Op::Secrecy { .. } if inst.defs == inst.uses => return,
            _ => {}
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
            (Op::Table(targets), scratch, &[index]) if cond == Cond::Always => {
                let (scratch, start) = (scratch.first().copied(), self.pieces.new_label());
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

    fn entry(&mut self, entry: PieceKind, label: Label) {
        self.push(entry);
        self.push(PieceKind::Label(label));
    }

    /// Adds a piece outside any IT block.
    fn push(&mut self, kind: PieceKind) {
        self.block.clear();
        let list = &mut self.pieces.list;
        let glued = list.last().is_some_and(|last| leads_into_next(&last.kind));
        list.push(Piece { kind, item: self.item, glued, is_barrier: false });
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
        self.pieces.list.push(Piece { kind, item: self.item, glued: true, is_barrier: false });
    }

    fn fixed(&mut self, inst: &Inst) {
        let encoded = encode(inst, self.target);
        let encoded = encoded
            .unwrap_or_else(|| panic!("`{}` has an instruction with no encoding: {inst:?}", self.procedure.name));
        self.push_conditional(inst.cond, PieceKind::Fixed(encoded));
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
            Callee::Public(symbol) if symbol == own && self.globals.symbols[own].linkage != Linkage::Weak => {
                Some(self.public)
            }
            _ => None,
        }
    }

    /// A conditional jump is an IT block and a `b.w`, which reaches further than a conditional branch.
    fn relocated(&mut self, inst: &Inst, kind: RelocationKind, callee: Callee) {
        let target = match callee {
            Callee::Public(symbol) => Referent::Symbol(symbol),
            Callee::Linked(symbol) => Referent::Linked(symbol),
        };
        let encoding = match kind {
            RelocationKind::Call => control::call(-4, Arg::Referent(target)),
            _ => control::wide_branch(Cond::Always, -4, Arg::Referent(target)),
        };
        let encoding = encoding.expect("the addend is in range").when(inst.cond);
        let timing = Timing::of(inst, self.target.cpu);
        self.push_conditional(
            inst.cond,
            PieceKind::Fixed(Encoded { encoding, timing, relocation: Some((kind, target)) }),
        );
    }

    /// The format is in `docs/architecture.md`.
    fn frame_map(&mut self, map: Option<&FrameMap>) {
        let mut first = self.pieces.list.len();
        let compare = |pattern| Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(pattern)), &[], &[Reg(0)]);
        match map.filter(|map| map.words <= u16::MAX.into()) {
            None => self.fixed(&compare(0)),
            Some(map) if (1..=8).contains(&map.words) && map.roots.iter().all(|root| (1..map.words).contains(root)) => {
                self.fixed(&compare(map.roots.iter().fold(1 << (map.words - 1), |bits, root| bits | 1 << (root - 1))));
            }
            Some(map) => first += self.long_frame_map(map),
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
        let encoding = direct.unwrap_or_else(|| self.relay(after));
        let inserted = self.pieces.list.len() - before;
        let timing = Timing::of(&Inst::new(Op::Branch(after), &[], &[]), self.target.cpu);
        self.push(PieceKind::Fixed(Encoded { encoding, timing, relocation: None }));
        self.push(PieceKind::Halfwords(
            [map.words, count].iter().chain(&map.roots).map(|&number| number as u16).collect(),
        ));
        self.push(PieceKind::Label(after));
        inserted
    }

    /// A map's branch must be narrow. Where that cannot pass the map, it goes back to a wide one before the call.
    fn relay(&mut self, to: Label) -> Encoding {
        let [relay, call] = [(); 2].map(|()| self.pieces.new_label());
        let last = self.start_of_lead_in(self.pieces.list.len()) - 1;
        let Piece { item, glued, is_barrier, .. } = self.pieces.list[last];
        let is_unconditional =
            matches!(&self.procedure.items[item as usize], Item::Inst(inst) if inst.cond == Cond::Always);
        assert!(is_unconditional, "`{}` has a frame map after a conditional call", self.procedure.name);
        let at = last + usize::from(is_barrier);
        let between: u32 = self.pieces.list[at..].iter().map(|piece| piece.kind.size(0)).sum();
        let kinds = [
            PieceKind::Branch(Cond::Always, call),
            PieceKind::Label(relay),
            PieceKind::Branch(Cond::Always, to),
            PieceKind::Label(call),
        ];
        let mut pieces = kinds.map(|kind| Piece { kind, item, glued: true, is_barrier: false });
        pieces[0].glued = glued && !is_barrier;
        self.pieces.list.splice(at..at, pieces);
        self.pieces.list.iter_mut().skip(at + 1).for_each(|piece| piece.glued = true);
        self.aligned_up_to = self.pieces.list.len();
        control::narrow_branch(Cond::Always, -8 - between as i32, Arg::Label(relay)).expect("only a call lies between")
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
        let mut at = self.start_of_lead_in(next);
        let is_map_data = |piece: &Piece| matches!(piece.kind, PieceKind::Halfwords(_));
        if at > 0 && !self.pieces.list[at - 1].is_barrier && self.pieces.list[at..].iter().any(is_map_data) {
            return;
        }
        let widened = self.find_widenable(at).map(|(index, encoding)| {
            at = index;
            encoding
        });
        self.aligned_up_to = next + 2;
        let list = &mut self.pieces.list;
        let (item, glued) = list.get(at).map_or((self.item, false), |piece| (piece.item, piece.glued));
        list[at..].iter_mut().for_each(|piece| piece.glued = true);
        list.insert(
            at,
            Piece { kind: PieceKind::Align { ahead: next + 1 - at, widened }, item, glued, is_barrier: false },
        );
    }

    /// An instruction in the straight code before `end` that takes no longer for being wide.
    fn find_widenable(&self, end: usize) -> Option<(usize, Encoding)> {
        let list = &self.pieces.list;
        let is_straight = |piece: &Piece| !piece.is_barrier && !leads_into_next(&piece.kind);
        let mut candidates =
            (self.aligned_up_to..end).rev().take(WIDENING_REACH).take_while(|&index| is_straight(&list[index]));
        candidates.find_map(|index| {
            let (PieceKind::Fixed(narrow), Item::Inst(inst)) =
                (&list[index].kind, &self.procedure.items[list[index].item as usize])
            else {
                return None;
            };
            let folds_if_then = list
                .get(index + 1)
                .is_some_and(|next| matches!(&next.kind, PieceKind::Fixed(next) if next.timing == Timing::IF_THEN));
            let is_free = narrow.encoding.size() == 2 && inst.cond == Cond::Always && !folds_if_then;
            if is_free { Some((index, forms::wide(inst, self.target)?)) } else { None }
        })
    }
}

/// Whether a piece says something of the one after it, so that nothing may come between them.
fn leads_into_next(kind: &PieceKind) -> bool {
    matches!(
        kind,
        PieceKind::Label(_)
            | PieceKind::PublicEntry
            | PieceKind::LinkedEntry
            | PieceKind::Halfwords(_)
            | PieceKind::Align { .. }
    )
}

pub fn encode(inst: &Inst, target: Target) -> Option<Encoded> {
    Some(Encoded { encoding: forms::shortest(inst, target)?, timing: Timing::of(inst, target.cpu), relocation: None })
}

fn if_then(conds: &[Cond]) -> PieceKind {
    PieceKind::Fixed(Encoded { encoding: control::if_then(conds), timing: Timing::IF_THEN, relocation: None })
}

/// The plain load or store for a list of one register that has no narrow form, since it has no wide one either.
pub fn single_transfer(inst: &Inst) -> Option<Inst> {
    let step = |write_back| if write_back { Address::PostIndex(4) } else { Address::Offset(0) };
    let op = match inst.op {
        Op::LoadMultiple { write_back } if inst.defs.len() == 1 + usize::from(write_back) => {
            Op::Load { size: Size::Word, signed: false, address: step(write_back) }
        }
        Op::StoreMultiple { write_back } if inst.uses.len() == 2 => {
            Op::Store { size: Size::Word, address: step(write_back) }
        }
        Op::Push if inst.uses.len() == 2 => Op::Store { size: Size::Word, address: Address::PreIndex(-4) },
        _ => return None,
    };
    forms::narrow(inst).is_none().then(|| Inst { op, ..inst.clone() })
}
