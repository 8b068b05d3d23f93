//! The typed tree of one procedure, which `typing` makes and `lower` reads.
//!
//! Every name is resolved, every conversion is written out, constants are folded and each `inline for` is expanded.
//! Fields and indices have become offsets, and signs have become operators:
//!
//! ```text
//! s->celsius > LIMIT      =>      Apply(Compare(GtS), [Apply(SignExtend, [Read(Memory(Read(s), 2))]), Constant(85)])
//! ```

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, entity_impl};

use super::arith::{Operator, Prim, Rvalue};
use super::builtins::Register;
use super::check::Taken;
use super::syntax::ast::MemoryOrder;
use crate::base::{Diagnostic, Qualified, Scalar, Span, Type};
use crate::ir::{Builder, DeclaredVariable, Symbol, ValueDef};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalId(u32);
entity_impl!(LocalId, "local");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LabelId(u32);
entity_impl!(LabelId, "label");

/// A `reserve` block, or the stack of a local that is in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReserveId(u32);
entity_impl!(ReserveId, "reserve");

pub struct Procedure {
    pub signature: Rc<Signature>,
    pub parameters: Vec<LocalId>,
    pub locals: PrimaryMap<LocalId, Local>,
    /// Its `static` variables and `const` tables.
    pub data: Vec<DeclaredVariable>,
    pub labels: PrimaryMap<LabelId, Label>,
    /// The local that each is for, unless it is a block.
    pub reserves: PrimaryMap<ReserveId, Option<LocalId>>,
    pub body: Block,
    /// Whether anything but `Sp[...]` could reach a slot of the frame.
    pub sp_escapes: bool,
    /// An error has left part of it out.
    pub is_incomplete: bool,
}

#[derive(Default)]
pub struct Signature {
    /// `None` if it has no list, or if a type in the list has an error.
    pub parameters: Option<Vec<Parameter>>,
    pub is_variadic: bool,
    /// `None` unless they are declared.
    pub results: Option<Vec<Type>>,
    /// The indices of those that are `secret`.
    pub secret_results: Vec<usize>,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
}

impl Signature {
    pub fn parameter_words(&self) -> usize {
        self.parameters.iter().flatten().map(|parameter| parameter.ty.words()).sum()
    }

    pub fn parameter_scalars(&self) -> Vec<Scalar> {
        self.parameters.iter().flatten().map(|parameter| parameter.ty.scalar()).collect()
    }
}

pub struct Local {
    pub name: String,
    pub span: Span,
    pub ty: Qualified,
    /// It holds the result of a call within an expression.
    pub is_temporary: bool,
    pub is_in_memory: bool,
    /// The offsets of the scalars in it that the procedure uses, each of which is a variable unless it is in memory.
    pub pieces: BTreeSet<u32>,
    /// The offsets of its gcptrs, if it is in memory.
    pub roots: Vec<u32>,
}

pub struct Label {
    pub span: Span,
    /// The innermost around it.
    pub reserve: Option<ReserveId>,
}

pub struct Block {
    pub statements: Vec<Statement>,
    /// The closing brace.
    pub end: Span,
}

pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

/// Each makes the calls within its expressions first, from left to right.
pub enum StatementKind {
    Store(Vec<Store>),
    /// Adds a constant to Sp, which is named at this place.
    MoveSp(i32, Span),
    Label(LabelId),
    Goto(LabelId),
    If(Vec<(Test, Block)>, Option<Block>),
    Switch(Box<Switch>),
    Loop(Box<Loop>),
    Unrolled(Box<Unrolled>),
    Break,
    Continue,
    Return(Vec<Expr>),
    /// Each assignment is supplied with one result.
    Call(Box<Call>, Vec<Assignment>),
    /// All their arguments are evaluated before the first of these is made.
    Print(Vec<Call>),
    Jump(Box<Jump>),
    Reserve(Box<Reserve>),
    /// Reserves a local until the procedure ends. No `goto` crosses it.
    Allocate(LocalId, ReserveId),
    /// An error if control can get here. An index may be out of range where a constant condition rules it out.
    Fault(Box<Diagnostic>),
}

pub enum Store {
    Assign(Assignment),
    /// The value is supplied with what the target holds.
    Update(Assignment),
    /// A whole structure. `is_plain` says that nothing in it is a gcptr, `volatile`, `secret` or `public`.
    Copy {
        to: Place,
        from: Place,
        is_plain: bool,
    },
    /// Puts zeros in some bytes of a local.
    Clear(LocalId, Range<u32>),
}

/// An integer is truncated or zero-extended to its target's width.
pub struct Assignment {
    pub target: Place,
    pub value: Expr,
}

pub struct Test {
    pub condition: Condition,
    pub likely: Option<bool>,
}

pub enum Condition {
    /// With the errors that evaluating it would be, as in `StatementKind::Fault`.
    Value(Expr, Vec<Diagnostic>),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
}

pub struct Switch {
    pub value: Expr,
    /// Each value with the index of its arm, ascending.
    pub cases: Vec<(u64, usize)>,
    pub arms: Vec<Block>,
    pub default: Option<Block>,
    /// The source promises that the value has an arm.
    pub is_exhaustive: bool,
}

pub struct Loop {
    pub test: Option<Test>,
    pub body: Block,
    pub step: Vec<Statement>,
}

/// An `inline for`.
pub struct Unrolled {
    /// The last only gives the counters their final values.
    pub iterations: Vec<Block>,
    /// It has a `break` or a `continue` of its own.
    pub has_exits: bool,
}

pub struct Reserve {
    pub id: ReserveId,
    pub words: Option<(u64, Span)>,
    /// Supplied with the address of the words.
    pub pointer: Option<Assignment>,
    pub pointer_use: PointerUse,
    pub span: Span,
    pub body: Block,
}

/// What a `reserve` block does to its pointer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PointerUse {
    Fixed,
    /// Only adds to it and subtracts from it, so it still points into the stack.
    Stepped,
    /// Makes it an ordinary variable.
    Replaced,
}

pub struct Call {
    pub kind: CallKind,
    pub arguments: Vec<Argument>,
    pub results: Vec<Scalar>,
    /// The indices of those that are `secret`.
    pub secret_results: Vec<usize>,
    /// Present if an expression takes a first result that the callee does not declare.
    pub undeclared: Option<Taken>,
    pub never_returns: bool,
    pub span: Span,
}

pub enum CallKind {
    Call(Callee),
    XCall(Callee),
    C { callee: Callee, is_variadic: bool },
    Prim(Prim),
}

impl CallKind {
    pub fn callee(&self) -> Option<&Callee> {
        match self {
            CallKind::Call(callee) | CallKind::XCall(callee) | CallKind::C { callee, .. } => Some(callee),
            CallKind::Prim(_) => None,
        }
    }
}

pub struct Callee {
    pub address: Expr,
    /// Present if the source names the procedure, and the compilation has it.
    pub known: Option<Symbol>,
    /// The procedure that is named as the first argument of `try`.
    pub onward: Option<Symbol>,
}

pub struct Argument {
    pub value: Expr,
    /// Its parameter is a gcptr.
    pub is_root: bool,
}

pub struct Jump {
    /// `None` for the address in `Sp[0]`, which makes it a return.
    pub callee: Option<Callee>,
    pub callee_span: Span,
    pub arguments: JumpArguments,
}

pub enum JumpArguments {
    Values(Vec<Argument>),
    /// The registers that are named, unless it is all of them, and how many of the first are passed.
    Registers(Option<Vec<(usize, Span)>>, usize),
}

/// Something that can be read and assigned.
pub struct Place {
    pub location: Location,
    pub ty: Qualified,
    /// As it is written. The type may make the access volatile too.
    pub order: Option<MemoryOrder>,
    pub is_unaligned: bool,
    /// A field, an element or a variable in memory, which is read as a word if it is narrower.
    pub is_promoted: bool,
    pub span: Span,
}

pub enum Location {
    Register(Register),
    /// With an offset in bytes.
    Local(LocalId, u32),
    /// An address, and an offset from it.
    Memory(Expr, u32),
    /// At this distance from Sp.
    Slot(i32),
}

impl Place {
    pub fn new(location: Location, ty: impl Into<Qualified>, span: Span) -> Self {
        Self { location, ty: ty.into(), order: None, is_unaligned: false, is_promoted: false, span }
    }

    /// Its distance from Sp, if it is a plain access to whole words of the stack.
    pub fn whole_slot(&self) -> Option<i32> {
        let Location::Slot(distance) = self.location else { return None };
        (self.order.is_none() && !self.is_unaligned && self.ty.ty.bits() >= 32 && distance % 4 == 0).then_some(distance)
    }

    pub fn address(&self) -> Option<&Expr> {
        if let Location::Memory(address, _) = &self.location { Some(address) } else { None }
    }
}

/// A value that is known when compiling, or else when linking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constant {
    /// The bits of an integer or a float, zero-extended.
    Bits(u64),
    Address(Symbol, i32),
}

pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
    pub has_call: bool,
    pub origin: Origin,
}

/// Where a value has come from, if that says something of its sign.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Computed,
    /// From a place of this type.
    Promoted(Type),
    /// From `%sx32` or its like, at this place.
    SignExtended(Span),
    /// From a negative constant that has a name but no type, perhaps with a narrow place. In C it would be signed.
    Negative,
}

pub enum ExprKind {
    Constant(Constant),
    Read(Box<Place>),
    /// The address of a local that is in memory.
    LocalAddress(LocalId),
    /// The address of a return point.
    Label(LabelId),
    /// The address of the context block, which only the runtime can name.
    Context,
    /// The operands fit the operator's signature, and are evaluated in order.
    Apply(Operator, Vec<Expr>),
    /// A call, and the local that holds its first result.
    Call(Box<Call>, LocalId),
    /// The value that the enclosing statement supplies.
    Supplied,
    /// It has had an error.
    Error,
}

impl Constant {
    pub fn as_rvalue(self, builder: &mut Builder, ty: Scalar) -> Rvalue {
        match self {
            Constant::Bits(bits) => Rvalue::constant(builder, ty, bits),
            Constant::Address(symbol, offset) => {
                Rvalue::new(ty, &[builder.function.immediate(ValueDef::Address(symbol, offset))])
            }
        }
    }
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type, span: Span) -> Self {
        let has_call = match &kind {
            ExprKind::Call(..) => true,
            ExprKind::Apply(_, operands) => operands.iter().any(|operand| operand.has_call),
            ExprKind::Read(place) => place.address().is_some_and(|address| address.has_call),
            _ => false,
        };
        Self { kind, ty, span, has_call, origin: Origin::Computed }
    }

    /// The constant with these bits, less those that the type has no room for.
    pub fn number(bits: u64, ty: Type, span: Span) -> Self {
        Self::new(ExprKind::Constant(Constant::Bits(bits & ty.scalar().mask())), ty, span)
    }

    pub fn address(symbol: Symbol, span: Span) -> Self {
        Self::new(ExprKind::Constant(Constant::Address(symbol, 0)), Type::WORD, span)
    }

    pub fn as_constant(&self) -> Option<Constant> {
        if let ExprKind::Constant(constant) = self.kind { Some(constant) } else { None }
    }

    pub fn as_number(&self) -> Option<u64> {
        if let ExprKind::Constant(Constant::Bits(bits)) = self.kind { Some(bits) } else { None }
    }

    pub fn as_symbol(&self) -> Option<Symbol> {
        if let ExprKind::Constant(Constant::Address(symbol, 0)) = self.kind { Some(symbol) } else { None }
    }

    /// The same bits as another type of the same width.
    pub fn retyped(self, ty: Type) -> Self {
        Self { ty, ..self }
    }
}
