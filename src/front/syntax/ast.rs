//! The tree of one source file, after preprocessing.
//!
//! The grammar is looser than the language, so that the checker can say what is wrong in words: any expression may
//! stand left of `=`, every kind of call has the same shape, and registers are plain names.
//!
//! The tree's depth is bounded (see `limits`), so passes may recurse over it.

use crate::base::{HandleKind, Span, Type};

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

/// `bounded(limits)` in an `import`, with the names that it is said of.
pub struct Promise {
    pub limits: Vec<Expr>,
    pub names: Vec<Name>,
}

pub enum Item {
    Procedure(Procedure),
    Section(Section),
    Import(Vec<Import>),
    /// `import foreign "C" f(W_ x) -> int32;`, or the same for a Cmm procedure. It has no body.
    Prototype(Procedure),
    /// The import that it is part of is an item too.
    Promise(Promise),
    /// Means nothing: every name is global unless it is `static`.
    Export,
    /// Variables or constants.
    Variables(Declaration),
    Struct(Struct),
    Enum(Enum),
    /// `static_assert(...);`, which among statements is a plain call.
    Assertion(Box<Call>, Span),
    /// GHC's `CLOSURE(...);`, or a procedure headed by `INFO_TABLE*(...)`: just that word.
    Ghc(Name),
}

pub struct Procedure {
    /// The name in `section ".ramfunc" f() { }`.
    pub section: Option<StringLiteral>,
    pub modifiers: Modifiers,
    /// The `"C"` of `foreign "C"`.
    pub convention: Option<StringLiteral>,
    pub name: Name,
    /// `None` in a low-level procedure, which has no list.
    pub parameters: Option<Vec<Parameter>>,
    /// A prototype's `...`.
    pub ellipsis: Option<Span>,
    /// What follows `->`.
    pub results: Option<Vec<Parameter>>,
    pub body: Body,
}

impl Procedure {
    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.find(modifier).is_some()
    }

    pub fn is_foreign(&self) -> bool {
        self.convention.is_some()
    }
}

pub enum Body {
    Block(Block),
    /// A `;` in place of the body. GHC reads that as an empty body, not as a prototype.
    Absent(Span),
    /// The body has a syntax error, which has been reported.
    Broken,
}

/// A word before a procedure or a type. The grammar takes any of them in either place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    Inline,
    NoInline,
    Exact,
    Pinned,
    Static,
    Global,
    Extern,
    Const,
    Volatile,
    Secret,
    Public,
    Gc,
}

#[derive(Default)]
pub struct Modifiers(pub Vec<(Modifier, Span)>);

impl Modifiers {
    pub fn find(&self, modifier: Modifier) -> Option<Span> {
        self.0.iter().find(|written| written.0 == modifier).map(|written| written.1)
    }
}

/// What the variables of one declaration share: the `static volatile Uart` of `static volatile Uart *a, *b;`.
pub struct Specifier {
    pub modifiers: Modifiers,
    pub base: BaseType,
    pub span: Span,
}

impl Specifier {
    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.find(modifier).is_some()
    }
}

pub enum BaseType {
    Keyword(Type),
    /// A structure, or one of the signed types, whose names are not reserved.
    Named(Name),
    /// As in `const RATE = 1000;`.
    Absent,
}

/// What stands around a declared name: the `*` and the `[4]` of `W_ *rows[4]`.
#[derive(Default)]
pub struct Shape {
    /// The modifiers after each `*`.
    pub stars: Vec<Modifiers>,
    /// Each with its `[`.
    pub lengths: Vec<(Option<Expr>, Span)>,
    /// What follows a field's `at`.
    pub offset: Option<Box<Expr>>,
}

pub struct TypeName {
    pub specifier: Specifier,
    pub shape: Shape,
}

/// Also a declared result. Only a definition's parameters need names.
pub struct Parameter {
    pub ty: TypeName,
    pub name: Option<Name>,
}

pub struct Struct {
    pub modifiers: Modifiers,
    pub name: Name,
    /// `None` for `struct Handle;`.
    pub fields: Option<Vec<Declaration>>,
    /// A syntax error may have hidden some fields.
    pub is_partial: bool,
}

pub struct Enum {
    pub name: Option<Name>,
    pub constants: Vec<(Name, Option<Expr>)>,
    pub span: Span,
}

pub struct Section {
    pub name: StringLiteral,
    /// What follows `at`.
    pub address: Option<Expr>,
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
    /// `channel(capacity);` or `semaphore(permits);`
    Handle(HandleKind, Expr),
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
    Enum(Enum),
    /// `target = value;`, or with an operator, `target += value;`.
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
    /// `callee(...) { ... }`, which is an error: GHC's `push`, or a misspelt keyword.
    CallWithBlock(Expr),
    /// GHC's `unwind ...;`: just that word.
    Ghc(Name),
}

pub struct Declaration {
    pub specifier: Specifier,
    pub variables: Vec<Declarator>,
}

pub struct Declarator {
    pub shape: Shape,
    pub name: Name,
    pub value: Option<Initialiser>,
}

pub enum Initialiser {
    Value(Expr),
    List(Vec<(Vec<Designator>, Initialiser)>, Span),
}

impl Initialiser {
    pub fn span(&self) -> Span {
        match self {
            Initialiser::Value(value) => value.span,
            Initialiser::List(_, span) => *span,
        }
    }
}

/// One step of what stands before a `=` in a list of first values.
pub enum Designator {
    Field(Name),
    Index(Expr),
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
    /// `inline for`.
    pub is_inline: bool,
    /// Declarations, assignments and calls.
    pub start: Vec<Statement>,
    pub condition: Option<Expr>,
    pub likely: Option<bool>,
    /// Assignments and calls.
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
    /// No keyword: the callee decides whether it is a C call. `print`, `sizeof` and `int32(x)` have this form too.
    Plain(Expr),
    Call(Expr),
    XCall(Expr),
    Foreign(StringLiteral, Expr),
    /// `prim %name`. The text has no `%`.
    Prim(Name),
}

pub struct CallResult {
    pub hint: Option<StringLiteral>,
    pub receiver: Receiver,
}

pub enum Receiver {
    Declared(TypeName, Name),
    Assigned(Expr),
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
    /// The `/` or `%` of a product that has one outside any parentheses.
    pub fn division(&self) -> Option<BinaryOperator> {
        match &self.kind {
            ExprKind::Binary(operator @ (BinaryOperator::Divide | BinaryOperator::Remainder), ..) => Some(*operator),
            ExprKind::Binary(BinaryOperator::Multiply, left, _) => left.division(),
            _ => None,
        }
    }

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
    AddressOf(Box<Expr>),
    /// `*e`.
    Dereference(Box<Expr>),
    /// `a[i]`, and `int16[e]`.
    Index(Box<Expr>, Box<Expr>),
    /// `e.name` or `e->name`. The name may be a path such as `a.b`, and so may an `ExprKind::Name`.
    Field(Box<Expr>, Selector, Box<Name>),
    /// A plain call, with no list of results.
    Call(Box<Call>),
    /// `W_(e)`.
    Conversion(Type, Box<Expr>),
    /// `(Node *) e`.
    Cast(Box<TypeName>, Box<Expr>),
    /// An operand of `sizeof` or `offsetof` that can only be a type.
    Type(Box<TypeName>),
    /// An access after `%volatile`, `%public` or the like.
    Marked(Mark, Box<Expr>),
    /// `(e)`, kept so that a warning about precedence can see the parentheses.
    Parenthesised(Box<Expr>),
    Unary(UnaryOperator, Box<Expr>),
    Binary(BinaryOperator, Box<Expr>, Box<Expr>),
    /// `%name(a, b)` or ``a `name` b``. The text has no `%`.
    Primitive(Box<Name>, Vec<Expr>),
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
    /// GHC's `type![e]`.
    pub is_relaxed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selector {
    Dot,
    Arrow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Order(MemoryOrder),
    Public,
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
