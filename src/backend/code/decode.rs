//! What an instruction on physical registers does, in the terms that an analysis needs.
//!
//! `Inst::action` has no wildcard arm, so a new `Op` must be classified here before any analysis can meet it.

use crate::ir::{FloatOp, Precision, Size, Symbol};
use crate::target::{
    Address, AluOp, CallKind, Callee, Cond, Flags, Inst, Label, Memory, Op, Operand, Reg, Vfp, set_of,
};

#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Touches no memory and goes on to the next instruction.
    Compute,
    /// A load or store of core registers. One that loads the pc also jumps.
    Memory(MemoryAccess<'a>),
    Float(Vfp),
    /// Goes to one of `Inst::targets`, or traps.
    Branch,
    CallOrJump(CallOrJump),
}

/// A call, a tail call or a return through a register.
#[derive(Clone, Copy)]
pub struct CallOrJump {
    /// With none, the last use holds the address.
    pub callee: Option<Callee>,
    pub kind: CallKind,
    /// Whether control comes back to the next instruction.
    pub is_call: bool,
}

impl CallOrJump {
    pub fn symbol(self) -> Option<Symbol> {
        self.callee.map(|(Callee::Public(symbol) | Callee::Linked(symbol))| symbol)
    }

    /// Whether r7 comes back as the same word of the Cmm stack, though that stack may have moved.
    pub fn keeps_cmm_sp(self) -> bool {
        matches!(self.kind, CallKind::Cmm | CallKind::Grow)
    }
}

/// The registers go to or from ascending addresses. `push {r4, lr}` has the base sp, and -8 as offset and write-back.
#[derive(Clone, Copy)]
pub struct MemoryAccess<'a> {
    pub base: Reg,
    pub index: Option<Reg>,
    /// From the base, as it was before, to the lowest address; `None` for an indexed access or a literal.
    pub offset: Option<i32>,
    /// What is added to the base.
    pub write_back: Option<i32>,
    /// Whether it transfers a byte or a halfword, and not whole words.
    pub is_partial: bool,
    pub is_exclusive: bool,
    pub loaded: &'a [Reg],
    pub stored: &'a [Reg],
}

/// A byte of one of the two stacks, by its distance from where that stack's pointer was at the procedure's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackPosition {
    Machine(i32),
    Cmm(i32),
}

impl StackPosition {
    pub fn plus(self, bytes: i32) -> Self {
        self.with_offset(self.offset().wrapping_add(bytes))
    }

    pub fn offset(self) -> i32 {
        let (Self::Machine(offset) | Self::Cmm(offset)) = self;
        offset
    }

    /// Another byte of the same stack.
    pub fn with_offset(self, offset: i32) -> Self {
        if let Self::Machine(_) = self { Self::Machine(offset) } else { Self::Cmm(offset) }
    }
}

/// Instructions with equal keys can stand for one another.
pub type InstKey<'a> = (&'a Op, &'a [Reg], &'a [Reg], Cond, Flags, Memory);

impl Inst {
    /// A call does the same whichever of its results are wanted.
    pub fn key(&self) -> InstKey<'_> {
        let defs = if matches!(self.op, Op::Call(..)) { &[] } else { &self.defs[..] };
        (&self.op, defs, &self.uses, self.cond, self.flags, self.memory)
    }

    /// To an instruction on its own, a call through `Sp[0]` is a jump. `Procedure::actions` knows better.
    pub fn action(&self) -> Action<'_> {
        let list_bytes = |registers: &[Reg]| 4 * (registers.len() as i32 - 1);
        let list = |write_back, bytes| if write_back { Address::PostIndex(bytes) } else { Address::Offset(0) };
        let (is_load, size, address) = match self.op {
            Op::Load { size, address, .. } => (true, size, address),
            Op::Store { size, address } => (false, size, address),
            Op::LoadMultiple { write_back } => (true, Size::Word, list(write_back, list_bytes(&self.defs))),
            Op::StoreMultiple { write_back } => (false, Size::Word, list(write_back, list_bytes(&self.uses))),
            Op::Push => (false, Size::Word, Address::PreIndex(-list_bytes(&self.uses))),
            Op::LoadExclusive(size) => (true, size, Address::Offset(0)),
            Op::StoreExclusive(size) => (false, size, Address::Offset(0)),
            // Only the assembler knows its distance from the pc.
            Op::Literal(_) => (true, Size::Word, Address::Indexed(0)),

            Op::Call(callee, kind) => return Action::CallOrJump(CallOrJump { callee, kind, is_call: true }),
            Op::Jump(callee, kind) => return Action::CallOrJump(CallOrJump { callee, kind, is_call: false }),
            Op::Branch(_) | Op::BranchIfZero(..) | Op::Table(_) | Op::Trap => return Action::Branch,
            Op::Vfp(op) => return Action::Float(op),
            Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Compare(..) | Op::ShiftBy(_) => return Action::Compute,
            Op::Mul | Op::Mla | Op::Mls | Op::MulLong { .. } | Op::MlaLong { .. } => return Action::Compute,
            Op::Div { .. } | Op::Intrinsic(_) | Op::AddressOf(_) => return Action::Compute,
            Op::Extend { .. } | Op::Extract { .. } | Op::Insert { .. } | Op::SelectLanes => return Action::Compute,
            Op::System(_) | Op::WriteFlags => return Action::Compute,
            Op::FrameMap(_) | Op::Bind { .. } | Op::Secrecy { .. } => return Action::Compute,
            Op::Pseudo(_) => unreachable!("finished code has no pseudo-instructions"),
        };
        let (offset, write_back) = match address {
            Address::Offset(offset) => (Some(offset), None),
            Address::PreIndex(step) => (Some(step), Some(step)),
            Address::PostIndex(step) => (Some(0), Some(step)),
            Address::Indexed(_) => (None, None),
        };
        let (addressing, stored) = self.uses.split_at(self.uses.len().min(if offset.is_some() { 1 } else { 2 }));
        Action::Memory(MemoryAccess {
            base: addressing.first().copied().unwrap_or(Reg::PC),
            index: addressing.get(1).copied(),
            offset,
            write_back,
            is_partial: size < Size::Word,
            is_exclusive: matches!(self.op, Op::LoadExclusive(_) | Op::StoreExclusive(_)),
            loaded: if is_load { &self.defs[..self.defs.len() - usize::from(write_back.is_some())] } else { &[] },
            stored,
        })
    }

    /// The labels that it may branch to.
    pub fn targets(&self) -> &[Label] {
        match &self.op {
            Op::Branch(label) | Op::BranchIfZero(_, label) => std::slice::from_ref(label),
            Op::Table(labels) => labels,
            _ => &[],
        }
    }

    /// Whether, when its condition holds, the next instruction does not follow it.
    pub fn leaves(&self) -> bool {
        matches!(self.op, Op::Branch(_) | Op::Table(_) | Op::Jump(..) | Op::Trap) || self.defs.contains(&Reg::PC)
    }

    /// Whether it is `bx lr`.
    pub fn returns_to_lr(&self) -> bool {
        matches!(self.op, Op::Jump(None, _)) && self.uses.last() == Some(&Reg::LR)
    }

    /// What an `add` or `sub` of an immediate adds to its use.
    pub fn added_constant(&self) -> Option<i32> {
        match self.op {
            Op::Alu(AluOp::Add, Operand::Imm(word)) => Some(word as i32),
            Op::Alu(AluOp::Sub, Operand::Imm(word)) => Some(word.wrapping_neg() as i32),
            _ => None,
        }
    }

    /// The core registers whose values matter to it. Those of a conditional instruction's defs do, as they may stay.
    pub fn reads(&self) -> u16 {
        set_of(&self.uses) | if self.cond == Cond::Always { 0 } else { set_of(&self.defs) }
    }

    /// The core registers that it may change.
    pub fn writes(&self) -> u16 {
        set_of(&self.defs) | self.clobbers()
    }
}

/// An s or d register, as a set of s0 to s31.
pub fn singles(number: u8, precision: Precision) -> u32 {
    if precision == Precision::Single { 1 << number } else { 3 << (2 * number) }
}

impl Vfp {
    /// The FPU registers that it reads and those that it writes, as sets of s0 to s31.
    pub fn reads_and_writes(self) -> (u32, u32) {
        let single = |number| singles(number, Precision::Single);
        let double = |number| singles(number, Precision::Double);
        match self {
            Vfp::FromCore(d) | Vfp::Load { t: d, .. } => (0, single(d)),
            Vfp::ToCore(m) | Vfp::Store { t: m, .. } => (single(m), 0),
            Vfp::FromCorePair(d) => (0, double(d)),
            Vfp::ToCorePair(m) => (double(m), 0),
            Vfp::Copy { d, m } | Vfp::Sign { d, m, .. } => (single(m), single(d)),
            Vfp::ReadFlags | Vfp::ReadStatus | Vfp::WriteStatus => (0, 0),
            Vfp::Compute { op, precision, d, n, m } => {
                let own = |number| singles(number, precision);
                match op {
                    FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div => (own(n) | own(m), own(d)),
                    FloatOp::MulAdd => (own(d) | own(n) | own(m), own(d)),
                    FloatOp::Eq | FloatOp::Lt | FloatOp::Le => (own(d) | own(m), 0),
                    FloatOp::Sqrt => (own(m), own(d)),
                    FloatOp::FromInt | FloatOp::FromUnsigned => (single(m), own(d)),
                    FloatOp::ToInt | FloatOp::ToUnsigned => (own(m), single(d)),
                    FloatOp::Resize => (if precision == Precision::Single { double(m) } else { single(m) }, own(d)),
                }
            }
        }
    }
}
