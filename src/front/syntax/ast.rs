//! The tree of one source file, after preprocessing.
//!
//! The grammar is looser than the language, so that the checker can say what is wrong in words: any expression may
//! stand left of `=`, every kind of call has the same shape, and registers are plain names.
//!
//! The tree's depth is bounded (see `limits`), so passes may recurse over it.

pub use crate::base::Scalar as Type;
use crate::base::Span;

#[derive(Default)]
pub struct File {
    pub items: Vec<Item>,
    /// After a syntax error: definitions may be missing, so a name that nothing defines is no further error.
    pub is_partial: bool,
}

/// An identifier. Registers such as `Sp` and `R1` are identifiers too.
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A string literal with its escapes decoded, and no NUL added.
pub struct StringLiteral {
    pub bytes: Vec<u8>,
    pub span: Span,
}

pub struct Import {
    pub name: Name,
    /// `import constant_time f;`: the program vouches that its time depends on no secret.
    pub is_constant_time: bool,
}

pub enum Item {
    Procedure(Procedure),
    Section(Section),
    Import(Vec<Import>),
    /// Means nothing: every name is global unless it is `static`.
    Export,
    /// A top-level variable, which is an error.
    Variables(Declaration),
    /// GHC's `CLOSURE(...);`, or a procedure headed by `INFO_TABLE*(...)`: just that word.
    Ghc(Name),
}

pub struct Procedure {
    pub modifiers: Vec<(Modifier, Span)>,
    /// The `"C"` of `foreign "C"`.
    pub convention: Option<StringLiteral>,
    pub name: Name,
    /// `None` in a low-level procedure, which has no list.
    pub parameters: Option<Vec<Parameter>>,
    pub body: Body,
}

impl Procedure {
    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.iter().any(|written| written.0 == modifier)
    }

    pub fn is_foreign(&self) -> bool {
        self.convention.is_some()
    }

    pub fn parameter_types(&self) -> Vec<Type> {
        self.parameters.iter().flatten().map(|parameter| parameter.ty).collect()
    }
}

pub enum Body {
    Block(Block),
    /// A `;` in place of the body. GHC reads that as an empty body, not as a prototype.
    Absent(Span),
    /// The body has a syntax error, which has been reported.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    Inline,
    NoInline,
    Static,
    Exact,
    Secret,
    Pinned,
}

pub struct Parameter {
    pub is_secret: bool,
    pub ty: Type,
    pub name: Name,
}

pub struct Section {
    pub name: StringLiteral,
    pub items: Vec<Datum>,
}

pub struct Datum {
    pub kind: DatumKind,
    pub span: Span,
}

pub enum DatumKind {
    /// `name:`, or `static name:`.
    Label { name: Name, is_static: bool },
    /// `align bytes;`
    Align(Expr),
    /// `type e;`, or `type;` for a zero.
    Scalar(Type, Option<Expr>),
    /// `type[n];`, `type[] "text";`, `type[] { a, b };`, and the last two with a length.
    Array { ty: Type, length: Option<Expr>, contents: Option<Contents> },
    /// GHC's `CLOSURE(...)`.
    Ghc(Name),
}

pub enum Contents {
    String(StringLiteral),
    List(Vec<Expr>),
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

/// Empty statements are left out of the tree.
pub enum StatementKind {
    Declare(Declaration),
    /// `target = value;`, or with an operator, `target += value;`. A store's target is an `ExprKind::Memory`.
    Assign(Expr, Option<BinaryOperator>, Expr),
    Label(Name),
    Goto(Name),
    /// `if`, an arm for each `else if`, and the `else`. `if c goto l;` has a block of that one statement.
    If(Vec<IfArm>, Option<Block>),
    Switch(Box<Switch>),
    /// `for`, and `while`, which has only a condition.
    Loop(Box<Loop>),
    Break,
    Continue,
    Block(Block),
    Return(Vec<Expr>),
    Call(Box<Call>),
    Jump(Expr, JumpArguments),
    /// `reserve words = pointer { ... }`. With `;` for a body, the block is empty.
    Reserve(Expr, Name, Block),
    /// `NAME(...);` or `NAME(...) { ... }`: GHC's `push` or one of its RTS macros, or a call that lacks `call`.
    Macro(Name),
    /// GHC's `unwind ...;`: just that word.
    Ghc(Name),
}

pub struct Declaration {
    pub is_secret: bool,
    pub ty: Type,
    /// Each name with its initialiser.
    pub variables: Vec<(Name, Option<Expr>)>,
}

pub struct IfArm {
    pub condition: Expr,
    pub likely: Option<bool>,
    pub body: Block,
}

pub struct Switch {
    pub range: Option<(Expr, Expr)>,
    pub value: Expr,
    /// `case 1: goto l;` has a block of that one statement.
    pub arms: Vec<SwitchArm>,
    pub default: Option<Block>,
}

pub struct SwitchArm {
    pub cases: Vec<Expr>,
    pub body: Block,
}

pub struct Loop {
    /// Declarations and assignments.
    pub start: Vec<Statement>,
    pub condition: Option<Expr>,
    pub likely: Option<bool>,
    /// Assignments.
    pub step: Vec<Statement>,
    pub body: Block,
}

pub struct Call {
    pub results: Vec<CallResult>,
    pub form: CallForm,
    pub arguments: Vec<Argument>,
    /// For `...`: how many arguments stand before it, and where it is.
    pub variadic_from: Option<(usize, Span)>,
    /// `"safe"`, `"unsafe"` or `"interruptible"`, as written.
    pub safety: Option<StringLiteral>,
    pub never_returns: bool,
}

/// The keyword of a call, with what it calls.
pub enum CallForm {
    Call(Expr),
    XCall(Expr),
    Foreign(StringLiteral, Expr),
    /// `prim %name`. The text has no `%`.
    Prim(Name),
}

pub struct CallResult {
    pub hint: Option<StringLiteral>,
    pub is_secret: bool,
    /// Present if this declares the variable.
    pub ty: Option<Type>,
    pub name: Name,
}

pub struct Argument {
    pub value: Expr,
    pub hint: Option<StringLiteral>,
}

pub enum JumpArguments {
    /// `jump f(a, b);`
    Values(Vec<Expr>),
    /// `jump f [R1, R2];`. GHC's `GP_ARG_REGS` and similar macros arrive here as names.
    Registers(Vec<Name>),
    /// `jump f [*];`
    AllRegisters,
    /// GHC's `jump f(frame)(arguments);`, with the span of the frame.
    GhcFrame(Span),
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    /// The expression inside any parentheses.
    pub fn unwrapped(&self) -> &Expr {
        if let ExprKind::Parenthesised(inner) = &self.kind { inner.unwrapped() } else { self }
    }
}

pub enum ExprKind {
    /// A number or a character, with the type after `::`.
    Integer(u64, Option<Type>),
    Float(FloatLiteral, Option<Type>),
    String(Vec<u8>),
    Name(String),
    /// `&name`.
    AddressOf(Name),
    /// `(e)`, kept so that a warning about precedence can see the parentheses.
    Parenthesised(Box<Expr>),
    Unary(UnaryOperator, Box<Expr>),
    Binary(BinaryOperator, Box<Expr>, Box<Expr>),
    /// `%name(a, b)` or ``a `name` b``. The text has no `%`.
    Primitive(Name, Vec<Expr>),
    /// `type[e]`, or `Sp[e]`, which arrives as `bits32[Sp + e]`.
    Memory(Box<Memory>),
}

/// A float literal, rounded once to each width.
#[derive(Clone, Copy)]
pub struct FloatLiteral {
    pub single: f32,
    pub double: f64,
}

pub struct Memory {
    pub ty: Type,
    pub address: Expr,
    /// `type^[e]`.
    pub is_unaligned: bool,
    /// `%public type[e]`.
    pub is_public: bool,
    /// The grammar admits one only on a whole side of an assignment or a whole initialiser, except that GHC's
    /// `type![e]`, which is `Relaxed`, may stand anywhere.
    pub order: Option<MemoryOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryOrder {
    Relaxed,
    Acquire,
    Release,
    SeqCst,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Negate,
    Complement,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOperator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    And,
    Xor,
    Or,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `&&`, which associates to the right.
    LogicalAnd,
    /// `||`, which associates to the right.
    LogicalOr,
}
