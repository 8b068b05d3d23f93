//! Chooses each piece's size, and turns pieces into instructions and data at known offsets.
//!
//! A piece has a ladder of forms, and starts on the lowest rung. Each round of relaxation computes the offsets and
//! moves every piece that does not reach its target up a rung. None ever moves down, so this ends. One growth can cause
//! the next, which could take a round per branch; so after a few rounds distances are overstated by a margin that
//! doubles, and the number of rounds is bounded by the logarithm of the longest range.
//!
//! The same function both tests a form and emits it, so what is emitted is in range.

use rustc_hash::FxHashSet;

use super::encoding::{Arg, Encoding};
use super::forms::control;
use super::pieces::{self, Encoded, Piece, PieceKind};
use super::share_maps::share_maps;
use super::{Role, pools};
use crate::backend::code::{Procedure, build};
use crate::ir::{Globals, SystemOp};
use crate::target::{AluOp, CompareOp, Cond, Constant, Inst, Label, Op, Operand, Reg, Shift, Target};

const EXACT_ROUNDS: u32 = 8;

/// The smallest parts of a procedure's section.
#[derive(Clone, Debug)]
pub enum Atom {
    /// A local label.
    Label(Label),
    /// The symbol of one of the procedure's entries.
    Symbol(Role),
    /// A machine instruction.
    Inst(Encoded),
    /// A table's entry, of one or two bytes: the halfwords from its start to a target.
    TableEntry { bytes: u32, value: u32, start: Label, target: Label },
    /// One or two zero bytes.
    Padding(u32),
    /// Data among the code.
    Halfword(u16),
    /// An entry of a literal pool.
    Word(Constant),
}

impl Atom {
    pub fn size(&self) -> u32 {
        match *self {
            Atom::Label(_) | Atom::Symbol(_) => 0,
            Atom::Inst(ref encoded) => encoded.encoding.size(),
            Atom::TableEntry { bytes, .. } | Atom::Padding(bytes) => bytes,
            Atom::Halfword(_) => 2,
            Atom::Word(_) => 4,
        }
    }
}

impl PieceKind {
    fn top_rung(&self) -> u8 {
        match self {
            PieceKind::BranchIfZero(..) => 3,
            PieceKind::Branch(Cond::Always, _) | PieceKind::Literal { .. } => 1,
            PieceKind::Branch(..) | PieceKind::Table { .. } => 2,
            PieceKind::Align { .. } | PieceKind::PoolStart => 1,
            _ => 0,
        }
    }

    pub fn size(&self, rung: u8) -> u32 {
        let steps = 2 * u32::from(rung);
        match self {
            PieceKind::Label(_) | PieceKind::Symbol(_) => 0,
            PieceKind::Align { .. } | PieceKind::PoolStart => steps,
            PieceKind::Fixed(encoded) => encoded.encoding.size(),
            PieceKind::BranchIfZero(_, n, _) if rung > 0 && !n.is_low() => 4 + steps,
            PieceKind::Branch(..) | PieceKind::BranchIfZero(..) | PieceKind::Literal { .. } => 2 + steps,
            PieceKind::Halfwords(values) => 2 * values.len() as u32,
            PieceKind::SelfCall(..) | PieceKind::AddressOf(..) | PieceKind::Word(_) => 4,
            PieceKind::Table { targets, .. } => {
                let count = targets.len() as u32;
                [4 + count.next_multiple_of(2), 4 + 2 * count, 8 + 4 * count][usize::from(rung)]
            }
        }
    }

    /// Whether its rung follows from its offset, and not from relaxation.
    fn is_padding(&self) -> bool {
        matches!(self, PieceKind::Align { .. } | PieceKind::PoolStart)
    }

    pub fn largest(&self) -> u32 {
        self.size(self.top_rung())
    }
}

/// A procedure whose pieces have their final sizes.
pub struct CodeLayout<'a> {
    procedure: &'a Procedure,
    target: Target,
    pieces: Vec<Piece>,
    rungs: Vec<u8>,
    offsets: Vec<u32>,
    labels: Vec<Option<u32>>,
}

impl<'a> CodeLayout<'a> {
    pub fn new(procedure: &'a Procedure, globals: &Globals, target: Target) -> Self {
        let mut far = FxHashSet::default();
        loop {
            let mut pieces = pieces::build(procedure, globals, target, &far);
            pools::place(&mut pieces);
            share_maps(&mut pieces, procedure);
            let (labels, pieces) = (vec![None; pieces.labels as usize], pieces.list);
            let (rungs, offsets) = (vec![0; pieces.len()], vec![0; pieces.len()]);
            let mut layout = Self { procedure, target, pieces, rungs, offsets, labels };
            layout.relax();
            if layout.far_addresses(0).next().is_none() {
                return layout;
            }
            // New literals lengthen the code. If that has happened once, all addresses that are at all far go too.
            let margin = if far.is_empty() { 0 } else { 3072 };
            let before = far.len();
            far.extend(layout.far_addresses(margin));
            assert!(far.len() > before, "`{}` takes an address that has no encoding", procedure.name);
        }
    }

    /// The items of the `AddressOf` pieces that do not reach their labels.
    fn far_addresses(&self, margin: i32) -> impl Iterator<Item = u32> {
        let addresses = self.indices(|kind| matches!(kind, PieceKind::AddressOf(..)));
        addresses.filter(move |&index| !self.fits(index, margin)).map(|index| self.pieces[index].item)
    }

    fn indices(&self, wanted: impl Fn(&PieceKind) -> bool) -> impl Iterator<Item = usize> {
        (0..self.pieces.len()).filter(move |&index| wanted(&self.pieces[index].kind))
    }

    pub fn label_offset(&self, label: Label) -> u32 {
        let offset = self.labels.get(label.0 as usize).copied().flatten();
        offset.unwrap_or_else(|| panic!("`{}` refers to {label:?}, which it does not define", self.procedure.name))
    }

    /// The alignment that the section needs.
    pub fn alignment(&self) -> u32 {
        let counts_in_words = |kind: &PieceKind| kind.is_padding() || matches!(kind, PieceKind::AddressOf(..));
        if self.indices(counts_in_words).next().is_some() { 4 } else { 2 }
    }

    /// Gives each atom in order, with its offset and the index of its item.
    pub fn for_each_atom(&self, mut visit: impl FnMut(u32, u32, Atom)) {
        let mut offset = 0;
        for (index, piece) in self.pieces.iter().enumerate() {
            let expanded = self.expand(index, 0, &mut |atom| {
                let size = atom.size();
                visit(offset, piece.item, atom);
                offset += size;
            });
            let name = &self.procedure.name;
            assert!(expanded.is_some(), "`{name}` has an instruction with no encoding: {:?}", piece.kind);
            debug_assert!(self.widened(index + 1).is_some() || offset == self.offsets[index] + self.size(index));
        }
    }

    fn size(&self, index: usize) -> u32 {
        self.pieces[index].kind.size(self.rungs[index])
    }

    fn relax(&mut self) {
        let mut growing: Vec<usize> = self.indices(|kind| kind.top_rung() > 0 && !kind.is_padding()).collect();
        for round in 0u32.. {
            self.assign_offsets();
            if growing.iter().all(|&index| self.fits(index, 0)) {
                return;
            }
            let margin = round.checked_sub(EXACT_ROUNDS).map_or(0, |late| 4 << late.min(24));
            growing.retain(|&index| {
                self.rungs[index] += u8::from(!self.fits(index, margin));
                self.rungs[index] < self.pieces[index].kind.top_rung()
            });
        }
    }

    fn assign_offsets(&mut self) {
        let mut offset = 0;
        for index in 0..self.pieces.len() {
            self.offsets[index] = offset;
            match self.pieces[index].kind {
                PieceKind::Label(label) => self.labels[label.0 as usize] = Some(offset),
                PieceKind::Table { start, .. } => self.labels[start.0 as usize] = Some(offset + 4),
                PieceKind::PoolStart => self.rungs[index] = u8::from(offset % 4 != 0),
                PieceKind::Align { ahead, .. } => {
                    let between: u32 = (index + 1..index + ahead).map(|index| self.size(index)).sum();
                    let is_table = matches!(self.pieces[index + ahead].kind, PieceKind::Table { .. });
                    let is_wide = is_table || self.size(index + ahead) == 4;
                    self.rungs[index] = u8::from((offset + between) & 3 != 0 && is_wide);
                }
                _ => {}
            }
            offset += self.size(index);
        }
    }

    fn fits(&self, index: usize, margin: i32) -> bool {
        self.expand(index, margin, &mut |_| {}).is_some()
    }

    /// The wide encoding that the `Align` before a piece has chosen for it.
    fn widened(&self, index: usize) -> Option<&Encoding> {
        let before = index.checked_sub(1).filter(|&before| self.rungs[before] == 1)?;
        if let PieceKind::Align { widened, .. } = &self.pieces[before].kind { widened.as_ref() } else { None }
    }

    /// Gives a piece's atoms, or `None` if its present form will not do.
    fn expand(&self, index: usize, margin: i32, emit: &mut dyn FnMut(Atom)) -> Option<()> {
        let rung = self.rungs[index];
        let mut out = PieceWriter { layout: self, offset: self.offsets[index], margin, emit };
        match self.pieces[index].kind {
            PieceKind::Label(label) => out.atom(Atom::Label(label)),
            PieceKind::Symbol(role) => role.into_iter().for_each(|role| out.atom(Atom::Symbol(role))),
            PieceKind::Halfwords(ref values) => values.iter().for_each(|&value| out.atom(Atom::Halfword(value))),
            PieceKind::Word(constant) => out.atom(Atom::Word(constant)),
            PieceKind::Fixed(ref encoded) => {
                let encoding = self.widened(index).unwrap_or(&encoded.encoding).clone();
                out.atom(Atom::Inst(Encoded { encoding, ..*encoded }));
            }
            PieceKind::Align { widened: None, .. } if rung == 1 => out.fixed(Op::System(SystemOp::Nop), &[], &[])?,
            PieceKind::PoolStart if rung == 1 => out.atom(Atom::Padding(2)),
            PieceKind::Align { .. } | PieceKind::PoolStart => {}
            PieceKind::Branch(cond, label) => out.branch(cond, label, rung)?,
            PieceKind::BranchIfZero(cond, n, label) if rung == 0 => {
                out.inst(control::branch_if_zero(cond, n, out.distance(label), label)?, build::branch(label));
            }
            PieceKind::BranchIfZero(cond, n, label) => {
                out.fixed(Op::Compare(CompareOp::Cmp, Operand::Imm(0)), &[], &[n])?;
                out.branch(cond, label, rung - 1)?;
            }
            PieceKind::SelfCall(cond, label) => {
                let call = control::long_branch(out.distance(label), true, Arg::Label(label))?;
                out.inst(call.when(cond), build::branch(label));
            }
            PieceKind::Literal { cond, t, constant, entry } => {
                let load = if rung == 0 { control::narrow_literal } else { control::wide_literal };
                let encoding = load(t, out.word_distance(entry?), entry?)?;
                out.inst(encoding.when(cond), Inst::new(Op::Literal(constant), &[t], &[]));
            }
            PieceKind::AddressOf(cond, d, label) => {
                let encoding = control::address_of(d, out.word_distance(label), label)?;
                out.inst(encoding.when(cond), Inst::new(Op::AddressOf(label), &[d], &[]));
            }
            PieceKind::Table { index, start, ref targets, .. } if rung < 2 => out.table(index, start, targets, rung)?,
            PieceKind::Table { index, scratch, ref targets, .. } => out.table_of_branches(index, scratch, targets)?,
        }
        Some(())
    }
}

/// Emits one piece.
struct PieceWriter<'a> {
    layout: &'a CodeLayout<'a>,
    offset: u32,
    margin: i32,
    emit: &'a mut dyn FnMut(Atom),
}

impl PieceWriter<'_> {
    fn atom(&mut self, atom: Atom) {
        self.offset += atom.size();
        (self.emit)(atom);
    }

    /// An instruction that takes the time of `like`.
    fn inst(&mut self, encoding: Encoding, like: Inst) {
        self.atom(Atom::Inst(Encoded::new(encoding, &like, self.layout.target)));
    }

    fn fixed(&mut self, op: Op, defs: &[Reg], uses: &[Reg]) -> Option<()> {
        self.atom(Atom::Inst(pieces::encode(&Inst::new(op, defs, uses), self.layout.target)?));
        Some(())
    }

    fn distance_from(&self, from: u32, label: Label) -> i32 {
        let distance = self.layout.label_offset(label) as i32 - from as i32;
        if distance < 0 { distance - self.margin } else { distance + self.margin }
    }

    fn distance(&self, label: Label) -> i32 {
        self.distance_from(self.offset + 4, label)
    }

    fn word_distance(&self, label: Label) -> i32 {
        self.distance_from((self.offset + 4) & !3, label)
    }

    fn branch(&mut self, cond: Cond, label: Label, rung: u8) -> Option<()> {
        let encoding = match rung {
            0 => control::narrow_branch(cond, self.distance(label), Arg::Label(label))?,
            1 => control::wide_branch(cond, self.distance(label), Arg::Label(label))?,
            _ => {
                self.inst(control::narrow_branch(cond.negated(), 2, Arg::Ahead(6))?, build::branch(label));
                return self.branch(Cond::Always, label, 1);
            }
        };
        self.inst(encoding, build::branch(label));
        Some(())
    }

    fn table(&mut self, index: Reg, start: Label, targets: &[Label], rung: u8) -> Option<()> {
        self.inst(control::table_branch(index, rung == 1)?, Inst::new(Op::Table([].into()), &[], &[index]));
        let (from, bytes) = (self.offset, 1 << rung);
        self.atom(Atom::Label(start));
        for &target in targets {
            let value = u32::try_from(self.distance_from(from, target) / 2).ok().filter(|n| n >> (8 * bytes) == 0)?;
            self.atom(Atom::TableEntry { bytes, value, start, target });
        }
        if !self.offset.is_multiple_of(2) {
            self.atom(Atom::Padding(1));
        }
        Some(())
    }

    /// Reaches any target, and needs no relocations. The `nop` fills the gap up to what the pc reads as.
    fn table_of_branches(&mut self, index: Reg, scratch: Reg, targets: &[Label]) -> Option<()> {
        self.fixed(Op::Mov(Operand::Shifted(Shift::Lsl, 2)), &[scratch], &[index])?;
        self.fixed(Op::Alu(AluOp::Add, Operand::Reg), &[Reg::PC], &[Reg::PC, scratch])?;
        self.fixed(Op::System(SystemOp::Nop), &[], &[])?;
        targets.iter().try_for_each(|&target| self.branch(Cond::Always, target, 1))
    }
}
