//! The tester's own tree of a typed program, and the layout of its types by the AAPCS.
//!
//! No procedure is recursive, so one table holds the variables of all of them.

#[derive(Clone, PartialEq)]
pub enum Type {
    Integer {
        bits: u32,
        is_signed: bool,
    },
    Float(u32),
    /// With the number of elements that it is sure to reach, which only the generator knows of.
    Pointer(Box<Type>, u64),
    /// `gc Node *`, and never null.
    Gc,
    /// The address of a procedure.
    Code,
    Array(Box<Type>, u64),
    Struct(usize),
}

pub const WORD: Type = Type::Integer { bits: 32, is_signed: false };
pub const INT32: Type = Type::Integer { bits: 32, is_signed: true };
/// The first structure of each program is the harness's.
pub const NODE: Type = Type::Struct(0);

impl Type {
    /// Of a scalar.
    pub fn bits(&self) -> u32 {
        if let Type::Integer { bits, .. } | Type::Float(bits) = self { *bits } else { 32 }
    }

    pub fn mask(&self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_signed(&self) -> bool {
        matches!(self, Type::Integer { is_signed: true, .. })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Type::Integer { .. })
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Integer { .. } | Type::Float(_))
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self, Type::Array(..) | Type::Struct(_))
    }

    /// The type that memory of this type is read as.
    pub fn promoted(&self) -> Type {
        if self.bits() < 32 { Type::Integer { bits: 32, is_signed: self.is_signed() } } else { self.clone() }
    }

    /// What an integer of this type means by these bits.
    pub fn number(&self, bits: u64) -> i128 {
        let is_negative = self.is_signed() && bits >> (self.bits() - 1) != 0;
        i128::from(bits) - (i128::from(is_negative) << self.bits())
    }

    /// The element of an array, or what a pointer points to.
    pub fn inner(&self) -> &Type {
        if let Type::Pointer(inner, _) | Type::Array(inner, _) = self { inner } else { &NODE }
    }
}

#[derive(Clone, Default)]
pub struct Program {
    pub seed: u64,
    pub structures: Vec<Structure>,
    pub variables: Vec<Variable>,
    /// Callees come first. The last gives a word, and does not read its one parameter.
    pub procedures: Vec<Procedure>,
}

#[derive(Clone)]
pub struct Structure {
    pub fields: Vec<Type>,
    pub is_volatile: bool,
    pub volatile_field: Option<usize>,
}

impl Program {
    pub fn alignment(&self, ty: &Type) -> u64 {
        match ty {
            Type::Array(element, _) => self.alignment(element),
            Type::Struct(index) => self.structures[*index].fields.iter().map(|it| self.alignment(it)).max().unwrap(),
            _ => self.size(ty),
        }
    }

    pub fn size(&self, ty: &Type) -> u64 {
        match ty {
            Type::Array(element, length) => self.size(element) * length,
            Type::Struct(_) => {
                let (offset, last) = self.parts(ty).pop().unwrap();
                (offset + self.size(last)).next_multiple_of(self.alignment(ty))
            }
            _ => u64::from(ty.bits() / 8),
        }
    }

    /// The fields or elements, with their offsets.
    pub fn parts<'a>(&'a self, ty: &'a Type) -> Vec<(u64, &'a Type)> {
        let types = match ty {
            Type::Array(element, length) => vec![&**element; *length as usize],
            Type::Struct(index) => self.structures[*index].fields.iter().collect(),
            _ => vec![],
        };
        let mut end = 0u64;
        let place = |part| {
            let offset = end.next_multiple_of(self.alignment(part));
            end = offset + self.size(part);
            (offset, part)
        };
        types.into_iter().map(place).collect()
    }

    /// Whether a type is, or has at any depth, a part like this.
    pub fn contains(&self, ty: &Type, is_like: &impl Fn(&Type) -> bool) -> bool {
        is_like(ty)
            || match ty {
                Type::Array(element, _) => self.contains(element, is_like),
                Type::Struct(index) => self.structures[*index].fields.iter().any(|it| self.contains(it, is_like)),
                _ => false,
            }
    }
}

pub type Var = usize;

#[derive(Clone)]
pub struct Variable {
    pub ty: Type,
    pub class: Class,
    /// The procedure in which it is declared.
    pub home: Option<usize>,
    /// Of one that is set before the program starts.
    pub initial: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Local,
    ConstLocal,
    /// What the pointer of a `reserve` block points to.
    Reserved,
    Static,
    Global,
    Const,
    UntypedConst,
    Enumerator,
}

impl Class {
    pub fn is_local(self) -> bool {
        matches!(self, Class::Local | Class::ConstLocal | Class::Reserved)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    Bounded,
    /// It may recurse in the harness, which moves the stack.
    Moving,
    C,
}

#[derive(Clone)]
pub struct Procedure {
    pub modifiers: &'static str,
    pub convention: Convention,
    pub parameters: Vec<Var>,
    pub result_types: Vec<Type>,
    pub declares_results: bool,
    pub body: Vec<Statement>,
    /// What the last statement returns.
    pub results: Vec<Expr>,
}

#[derive(Clone)]
pub enum Statement {
    Declare(Var, Expr),
    /// With the operator of a compound assignment.
    Assign(Expr, Option<&'static str>, Expr),
    /// The word before the call (none, `call` or `jump`), the call, and the places that take its results.
    Call(&'static str, Expr, Vec<Expr>),
    If(Expr, Vec<Statement>, Vec<Statement>),
    /// The arm with no case is the default.
    Switch(Expr, Vec<(Option<Expr>, Vec<Statement>)>),
    /// The counter has the step added to it.
    For {
        is_inline: bool,
        counter: Var,
        start: Expr,
        condition: Expr,
        step: Expr,
        body: Vec<Statement>,
    },
    Break,
    Continue,
    Label(usize),
    /// To a label in the same list of statements, or in one that encloses it.
    Goto(usize),
    Return(Vec<Expr>),
    /// Integers, each in hexadecimal if it says so.
    Print(Vec<(bool, Expr)>),
    Reserve(Var, Expr, Vec<Statement>),
    /// A word is saved in a slot of Sp for a body that nothing leaves early.
    Save(Var, Vec<Statement>),
}

#[derive(Clone)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
    pub operands: Vec<Expr>,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    // Places.
    Variable(Var),
    Field(usize),
    /// Of an array's place or a pointer's value.
    Element,
    Target,
    /// `type[W_(pointer) + bytes]`.
    Raw,
    /// The same place, with a word such as `%volatile` before it.
    Marked(&'static str),

    // Values.
    Literal(u64),
    /// A literal, a constant or a size, written with no type, in a context that gives it this one.
    Untyped,
    Sizeof(Type),
    SizeofPlace,
    /// A structure, and the numbers of the parts that lead from it.
    Offsetof(Type, Vec<usize>),
    Read,
    Address,
    /// An array that stands for its first element's address.
    Decay,
    Convert,
    /// A conversion between a narrow variable and narrow memory, which is not written.
    Implicit,
    /// `(T *) W_(pointer)`.
    Cast,
    Infix(&'static str),
    Prefix(&'static str),
    /// A `%op`, without the width that ends a conversion's name.
    Named(&'static str),
    Procedure(usize),
    /// The callee is the first operand.
    Call,
    /// The harness's procedures.
    Make,
    Descend(u32),
    /// A first value in braces: which part each operand is for.
    List(Vec<usize>),
    /// In place of a first value.
    Unset,
}

pub fn expr<const N: usize>(kind: Kind, ty: &Type, operands: [Expr; N]) -> Expr {
    Expr { ty: ty.clone(), kind, operands: operands.into() }
}

pub fn literal(ty: &Type, bits: u64) -> Expr {
    expr(Kind::Literal(bits & ty.mask()), ty, [])
}

pub fn untyped(value: Expr) -> Expr {
    expr(Kind::Untyped, &value.ty.clone(), [value])
}

impl Expr {
    pub fn to(self, ty: &Type) -> Expr {
        if self.ty == *ty { self } else { expr(Kind::Convert, ty, [self]) }
    }

    /// An operation whose result has this operand's type.
    pub fn with(self, sign: &'static str, other: Expr) -> Expr {
        expr(Kind::Infix(sign), &self.ty.clone(), [self, other])
    }

    pub fn by(self, sign: &'static str, number: u64) -> Expr {
        let other = untyped(literal(if self.ty.is_integer() { &self.ty } else { &WORD }, number));
        self.with(sign, other)
    }

    pub fn is(self, sign: &'static str, other: Expr) -> Expr {
        expr(Kind::Infix(sign), &WORD, [self, other])
    }
}
