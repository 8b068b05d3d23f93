//! The operations, each with its operands and results.

use cranelift_entity::packed_option::PackedOption;

use super::{
    AtomicOp, BinaryOp, FloatOp, Frame, FrameMap, Intrinsic, Precision, Size, Symbol, SystemOp, Table, Variable,
};
use crate::target::abi::CSignature;
use crate::target::meaning::WideOp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    SignExtend8,
    SignExtend16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    LtU,
    LeU,
    GtU,
    GeU,
    LtS,
    LeS,
    GtS,
    GeS,
}

impl Comparison {
    /// The comparison that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        use Comparison::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            LtU => GeU,
            LeU => GtU,
            GtU => LeU,
            GeU => LtU,
            LtS => GeS,
            LeS => GtS,
            GtS => LeS,
            GeS => LtS,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::LtS | Self::LeS | Self::GtS | Self::GeS)
    }

    /// The same comparison with its operands exchanged.
    pub fn swapped(self) -> Self {
        use Comparison::*;
        match self {
            Eq | Ne => self,
            LtU => GtU,
            LeU => GeU,
            GtU => LtU,
            GeU => LeU,
            LtS => GtS,
            LeS => GeS,
            GtS => LtS,
            GeS => LeS,
        }
    }
}

/// A memory access at `address + offset`. Loads zero-extend, and stores truncate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub size: Size,
    pub offset: i32,
    /// Happens exactly once, in order with other volatile accesses, system operations and calls.
    pub volatile: bool,
    pub unaligned: bool,
    /// The loaded value is secret.
    pub secret: bool,
    /// The source says that this memory holds no secret. The check of secrets clears it, and decides `secret`.
    pub public: bool,
    /// A store puts a gcptr in a slot of the stack. Until `lower::frames` has run, any access of a gcptr has it.
    pub root: bool,
    /// A slot of the compiler's own, to which a value is spilled across a call.
    pub saved: bool,
    /// A load's address leads into read-only data. Only a late pass sets it.
    pub read_only: bool,
}

impl Access {
    pub const fn new(size: Size, offset: i32) -> Self {
        Self {
            size,
            offset,
            volatile: false,
            unaligned: false,
            secret: false,
            public: false,
            root: false,
            saved: false,
            read_only: false,
        }
    }

    pub const fn word(offset: i32) -> Self {
        Self::new(Size::Word, offset)
    }
}

/// What is known of a call or jump to a Cmm procedure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallInfo {
    /// The callee is bounded: its caller's check pays for it, and the stack does not move.
    pub bounded: bool,
    /// The procedure that a bounded callee calls through a pointer (`try`'s), whose need adds to the callee's.
    pub onward: Option<Symbol>,
    /// All that a bounded call through a pointer can reach. It means nothing once a pass has made the call direct.
    pub table: PackedOption<Table>,
    /// How many of a `Call`'s last arguments, and of its last results, are gcptrs that live across it.
    pub roots: u16,
    /// The roots that the program has stored. With none, a root scan during the call is a panic.
    pub frame: Option<Frame>,
}

/// How the source has moved Sp at an `Op::Claim`. Only `Down` is left after `stack::claims`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SpMove {
    /// Sp is lowered or assigned, or words below it are in use.
    Down,
    /// Sp is raised, which pops the words below it.
    Up,
    /// A `reserve` is about to give out the words below Sp.
    Reserve,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CCallInfo {
    pub signature: CSignature,
    /// Present if the compiler made the call. Such a routine's time depends on its arguments.
    pub routine: Option<RoutineKind>,
}

impl CCallInfo {
    pub fn new(signature: CSignature, routine: Option<RoutineKind>) -> Self {
        Self { signature, routine }
    }
}

/// What a routine that stands in for an operator or a prim does with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RoutineKind {
    /// Gives results, and does nothing else.
    Arithmetic,
    /// The same, but it divides by its last two words, so the processor may trap if they are 0.
    Division,
    /// `(to, from, length)`
    Copy,
    /// The same, but the blocks may overlap.
    Move,
    /// `(to, byte, length)`
    Fill,
    /// `(a, b, length)`
    Compare,
}

/// An operation, with `(arguments) -> (results)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `(a, b) -> (result)`. Negation is `0 - x`, complement `x ^ -1`, truncation `x & mask`.
    Binary(BinaryOp),
    /// `(a) -> (result)`
    Unary(UnaryOp),
    /// `(a, b) -> (0 or 1)`
    Compare(Comparison),
    /// `(condition, if not 0, if 0) -> (result)`; never becomes a branch.
    Select,
    /// `(a, b, carry) -> (sum, carry)`; carries are 0 or 1.
    AddCarry,
    /// `(a, b, borrow) -> (difference, borrow)`; borrows are 0 or 1.
    SubBorrow,
    /// `(a, b) -> (low, high)`
    MulWide { signed: bool },
    /// `(a, b, low, high) -> (low, high)`: a 64-bit accumulation.
    MulAccumulate { signed: bool },
    /// `(operands...) -> (results...)`, as its row says. Only for cores that have the instruction.
    Intrinsic(Intrinsic),
    /// `(operand words...) -> (result words...)`
    Float(FloatOp, Precision),

    /// `(address) -> (value)`, with two results for `Size::Double`.
    Load(Access),
    /// `(address, value)`, with two values for `Size::Double`.
    Store(Access),
    /// `(Sp) -> (word)`: a slot of the explicit stack.
    XLoad(Access),
    /// `(Sp, word)`
    XStore(Access),
    /// `(address, [expected,] operand) -> (previous value)`; a barrier, as system operations are.
    Atomic(AtomicOp, Size),
    /// With the arguments and results that its `SystemOp` documents.
    System(SystemOp),

    /// `(callee, Sp, words..., roots...) -> (Sp, words..., roots...)`. Any value but a gcptr may live across it.
    /// `stack::frames` turns it into an `XCall`. Missing arguments and results are undefined, and extra ones ignored.
    Call(CallInfo),
    /// `(callee, Sp, words...) -> (Sp, words...)`: stores a return address in `Sp[0]`. Nothing lives across it.
    /// It has a frame map from `stack::frames` on, if a root scan can happen during it.
    XCall(CallInfo, Option<Box<FrameMap>>),
    /// `(callee, words...) -> (words...)`: a call of a procedure of `Convention::Leaf`.
    LeafCall,
    /// `(callee, words...) -> (words...)`
    CCall(Box<CCallInfo>),

    /// `() -> (address)` of the context block, whose words `abi::context` names.
    Context,
    /// `() -> (Sp)`: the upper end of the Cmm stack that a `foreign "C"` procedure cuts from the machine stack.
    EntryStack,
    /// `(address) -> (Sp)`: the source assigns Sp something other than Sp plus a constant.
    SetSp,
    /// `(address) -> (address)`: says that its operand points into the current stack, as `SpTop` does.
    InStack,
    /// `(Sp)`: a marker that the stack is in use down to here, so that the overflow check covers it however the
    /// addresses into it are rewritten. It touches no memory. See `stack::claims`.
    Claim(SpMove),
    /// `() -> (address)`: where the procedure returns to. Made by `stack::checks`, first in the entry block.
    ReturnAddress,
    /// `(lowest address needed) -> (the same, wherever the stack now is)`. Made by `stack::checks`.
    StackCheck,

    /// `(value) -> (value)`, secret from here on.
    Classify,
    /// `(value) -> (value)`, no longer secret.
    Declassify,
    /// `(value)`: a word of a source variable now has this value. For messages and debuggers.
    Bind { variable: Variable, word: u8 },
}

impl From<WideOp> for Op {
    fn from(op: WideOp) -> Self {
        match op {
            WideOp::AddCarry => Op::AddCarry,
            WideOp::MulAccumulate => Op::MulAccumulate { signed: false },
        }
    }
}

impl Op {
    /// Whether the results depend on the arguments alone, and nothing else happens.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Binary(_) | Op::Unary(_) | Op::Compare(_) | Op::Select | Op::AddCarry | Op::SubBorrow => true,
            Op::MulWide { .. } | Op::MulAccumulate { .. } | Op::Intrinsic(_) | Op::Float(..) => true,
            Op::Context | Op::EntryStack | Op::Classify | Op::Declassify => true,
            Op::CCall(call) => matches!(call.routine, Some(RoutineKind::Arithmetic | RoutineKind::Division)),
            _ => false,
        }
    }

    /// Whether it must stay even when its results are unused.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Load(access) | Op::XLoad(access) => access.volatile,
            Op::SetSp | Op::InStack | Op::ReturnAddress => false,
            _ => !self.is_pure(),
        }
    }

    /// The access of a load or store; the address is the first argument.
    pub fn access(&self) -> Option<Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::XLoad(access) | Op::XStore(access) => Some(*access),
            _ => None,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::XLoad(access) | Op::XStore(access) => Some(access),
            _ => None,
        }
    }

    pub fn makes_secret(&self) -> bool {
        *self == Op::Classify || self.access().is_some_and(|access| access.secret)
    }

    pub fn is_load(&self) -> bool {
        matches!(self, Op::Load(_) | Op::XLoad(_))
    }

    pub fn is_store(&self) -> bool {
        matches!(self, Op::Store(_) | Op::XStore(_))
    }

    /// What is known of a call that passes Sp.
    pub fn call_info(&self) -> Option<CallInfo> {
        match self {
            Op::Call(info) | Op::XCall(info, _) => Some(*info),
            _ => None,
        }
    }

    /// Whether the first argument is a callee.
    pub fn is_call(&self) -> bool {
        matches!(self, Op::Call(_) | Op::XCall(..) | Op::LeafCall | Op::CCall(_))
    }
}

/// How a block ends, with `(arguments)` and `[edges]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// `[target]`
    Goto,
    /// `(condition) [if not 0, if 0]`; `likely` is the source's hint for the first edge.
    Branch { likely: Option<bool> },
    /// `(index) [one edge for each index]`. The index is in range: an earlier branch or a promise says so.
    Switch,
    /// `(Sp, words...)`: jumps to `Sp[0]`. With `linked`, the last argument is that address, which may be unstored.
    XRet { linked: bool },
    /// `(callee, Sp, words...)`: a tail call; `linked` as for `XRet`. Only `stack::checks` sets `linked`.
    XJump { info: CallInfo, linked: bool },
    /// `(words...)`: the return of a `Convention::C` or `Convention::Leaf` procedure.
    Return,
    /// `[entry, return points...]`: ends the empty root block of a procedure that has labels as values. The edges
    /// carry no arguments: each target's parameters are `(Sp, R1...)`, set by whoever enters it.
    Enter,
    /// Control never gets here.
    Unreachable,
}
