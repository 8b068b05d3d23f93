//! The tester's own tree of a program. Like everything here, it shares no code with the compiler.
//!
//! Whatever must stay together for a program to be legal, such as lowering Sp and raising it again, is one node, so
//! that the shrinker may remove any statement.

/// Bytes of memory that a program starts with, filled from its seed.
pub const ARENA_BYTES: usize = 256;

/// The line of a program that ends up in an empty loop, which the harness prints for it.
pub const PARKED: &str = "parked";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer(u32),
    Float(u32),
    /// A word whose value depends on the layout, and so reaches nothing but addresses and their comparisons.
    Pointer,
    /// The address of a procedure, which is only passed on and called.
    Code,
}

pub const WORD: Type = Type::Integer(32);

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::Integer(bits) | Type::Float(bits) => bits,
            Type::Pointer | Type::Code => 32,
        }
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.bits() / 8)
    }

    pub fn words(self) -> u32 {
        self.bits().div_ceil(32)
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

#[derive(Clone)]
pub struct Program {
    pub seed: u64,
    /// It runs with `CCR.DIV_0_TRP` set, and so must never divide by zero.
    pub traps_division: bool,
    pub start: Start,
    pub blocks: Vec<Block>,
    /// The last takes nothing and gives a word.
    pub procedures: Vec<Procedure>,
}

/// The stack that a program runs on. The harness knows these by their numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// A new thread's, which is small and moves.
    Thread,
    FixedThread,
    CEntry,
}

/// Data that only its own program uses.
#[derive(Clone)]
pub struct Block {
    pub section: &'static str,
    pub is_static: bool,
    /// Constants, and addresses of data or procedures.
    pub items: Vec<Expr>,
}

impl Block {
    /// The bytes before an item, or before the end.
    pub fn offset(&self, item: usize) -> u64 {
        self.items[..item].iter().map(|item| item.ty.bytes()).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.offset(self.items.len())
    }
}

#[derive(Clone, Default)]
pub struct Procedure {
    pub modifiers: Vec<&'static str>,
    pub is_c: bool,
    /// Parameters come first, then slots.
    pub variables: Vec<Variable>,
    pub parameter_count: usize,
    /// Words of the caller's frame, from `Sp[4]` up, which the procedure uses as variables.
    pub slot_count: usize,
    pub body: Vec<Statement>,
    /// What the last statement returns.
    pub results: Vec<Expr>,
}

/// An index into a procedure's variables.
pub type Var = usize;

#[derive(Clone)]
pub struct Variable {
    pub ty: Type,
    pub is_gcptr: bool,
    /// Unused for a parameter or a slot. It reads no variable.
    pub initial: Expr,
}

#[derive(Clone)]
pub enum Statement {
    Assign(Var, Expr),
    Store {
        ty: Type,
        access: Access,
        address: Expr,
        value: Expr,
    },
    If {
        condition: Expr,
        likely: Option<bool>,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    /// With `highest`, the range from 0 to that is stated.
    Switch {
        value: Expr,
        highest: Option<u64>,
        arms: Vec<(Vec<u64>, Vec<Statement>)>,
        default: Option<Vec<Statement>>,
    },
    /// `step` holds only assignments. With no step and no body, it parks the program if its condition holds.
    Loop {
        condition: Expr,
        step: Vec<Statement>,
        body: Vec<Statement>,
    },
    Break,
    Continue,
    Label(usize),
    /// To a label in the same list of statements, or in one that encloses it.
    Goto(usize),
    Return(Vec<Expr>),
    /// `slots` are copied to the callee's slots and back.
    Call {
        style: CallStyle,
        callee: Expr,
        arguments: Vec<Expr>,
        slots: Vec<Var>,
        results: Vec<Var>,
    },
    /// `bits` is the width that ends its name, or 0.
    Prim {
        name: &'static str,
        bits: u32,
        arguments: Vec<Expr>,
        results: Vec<Var>,
    },
    /// Stack memory that `Kind::Frame` points at. Only reserved frames nest within a procedure.
    Frame {
        style: FrameStyle,
        bytes: u64,
        body: Vec<Statement>,
    },
    /// A recursion this deep, which moves the stack if it has not been as deep before.
    Descend(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Plain,
    Unaligned,
    Volatile,
    Atomic,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CallStyle {
    pub transfer: Transfer,
    /// A named callee is reached through an address loaded from memory.
    pub is_indirect: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    Call,
    /// With every variable saved in a frame around it.
    XCall,
    /// The same, as a stored label and a jump.
    ReturnPoint,
    Jump,
    C,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FrameStyle {
    Reserve,
    LowerSp,
    /// Sp is lowered further, by some bits of a word that the body leaves alone.
    Dynamic(Var),
}

#[derive(Clone)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
    pub operands: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The bits of the value. For a pointer, its offset in the arena.
    Constant(u64),
    Variable(Var),
    /// The open frame at this depth, counted from the outermost.
    Frame(usize),
    /// A label before an item of a block, or at its end.
    Data {
        block: usize,
        item: usize,
    },
    Procedure(usize),
    Load(Access),
    /// A `%op` without the width that ends a conversion's name, or `&&`, `||` or `!`.
    Operation(&'static str),
}

pub fn constant(ty: Type, bits: u64) -> Expr {
    Expr { ty, kind: Kind::Constant(bits & ty.mask()), operands: vec![] }
}

pub fn word(bits: u64) -> Expr {
    constant(WORD, bits)
}

pub fn frame(depth: usize) -> Expr {
    Expr { ty: Type::Pointer, kind: Kind::Frame(depth), operands: vec![] }
}

pub fn data(block: usize, item: usize) -> Expr {
    Expr { ty: Type::Pointer, kind: Kind::Data { block, item }, operands: vec![] }
}

pub fn code(procedure: usize) -> Expr {
    Expr { ty: Type::Code, kind: Kind::Procedure(procedure), operands: vec![] }
}

pub fn load(ty: Type, address: Expr) -> Expr {
    Expr { ty, kind: Kind::Load(Access::Plain), operands: vec![address] }
}

pub fn operation<const N: usize>(name: &'static str, ty: Type, operands: [Expr; N]) -> Expr {
    Expr { ty, kind: Kind::Operation(name), operands: operands.into() }
}

impl Expr {
    /// An operation whose result has this operand's type.
    pub fn with(self, name: &'static str, other: Expr) -> Expr {
        operation(name, self.ty, [self, other])
    }

    /// The same with a constant, which is a word if it counts bits or bytes.
    pub fn by(self, name: &'static str, value: u64) -> Expr {
        let is_count = self.ty == Type::Pointer || matches!(name, "shl" | "shrl" | "shra" | "rotl" | "rotr");
        let ty = if is_count { WORD } else { self.ty };
        self.with(name, constant(ty, value))
    }

    /// The comparison of this with another operand.
    pub fn is(self, name: &'static str, other: Expr) -> Expr {
        operation(name, WORD, [self, other])
    }

    /// An integer, extended by `zx` or `sx`, or truncated.
    pub fn resized(self, name: &'static str, ty: Type) -> Expr {
        match self.ty.bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => operation(name, ty, [self]),
            std::cmp::Ordering::Equal => self,
            std::cmp::Ordering::Greater => operation("lobits", ty, [self]),
        }
    }
}

impl Statement {
    pub fn bodies(&mut self) -> Vec<&mut Vec<Statement>> {
        match self {
            Statement::If { then, otherwise, .. } => vec![then, otherwise],
            Statement::Switch { arms, default, .. } => arms.iter_mut().map(|arm| &mut arm.1).chain(default).collect(),
            Statement::Loop { step, body, .. } => vec![body, step],
            Statement::Frame { body, .. } => vec![body],
            _ => vec![],
        }
    }

    /// Its own expressions, not those of its bodies.
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        match self {
            Statement::Assign(_, value) | Statement::Switch { value, .. } => vec![value],
            Statement::If { condition, .. } | Statement::Loop { condition, .. } => vec![condition],
            Statement::Store { address, value, .. } => vec![address, value],
            // The length and alignment of a block operation stay as they are.
            Statement::Prim { name, arguments, .. } => {
                arguments.iter_mut().take(if name.starts_with("mem") { 2 } else { 4 }).collect()
            }
            Statement::Return(values) => values.iter_mut().collect(),
            Statement::Call { callee, arguments, .. } => arguments.iter_mut().chain([callee]).collect(),
            _ => vec![],
        }
    }
}
