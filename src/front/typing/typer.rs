//! The state of typing. The files beside this one add its methods, each for a part of the language.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Diagnostic, Qualified, Scalar, Span, StructId, Type, Types, with_article};
use crate::front::scope::{Reported, Scope, SourceUnit};
use crate::front::syntax::ast::{self, FloatLiteral, Name};
use crate::front::tree::{Constant, Label, LabelId, Local, LocalId, PointerUse, ReserveId, Signature};
use crate::ir::{DeclaredVariable, Function, Symbol};

pub type Typing<T> = Result<T, Reported>;

/// How deep the recursion may be where one definition asks for another, in levels of an expression. It leaves room on
/// the stack for the deepest expression that the parser accepts.
const MOST_DEPTH: usize = 12_000;

/// What one definition adds to that depth.
const DEFINITION_DEPTH: usize = 10;

pub struct Typer<'a, 's> {
    pub scope: &'s mut Scope<'a>,
    pub known: &'s mut Definitions<'a>,
    pub unit: SourceUnit,
    pub body: BodyState<'a>,
}

/// A definition or a prototype, with its file.
pub type DeclaredProcedure<'a> = (SourceUnit, &'a ast::Procedure);

/// Each outcome by the address of the name that is defined. `None` marks one that is being worked out.
pub type Memo<T> = FxHashMap<*const Name, Option<Typing<T>>>;

/// What has been worked out about the top level of a compilation.
#[derive(Default)]
pub struct Definitions<'a> {
    pub constants: Memo<NamedConstant>,
    pub variable_types: Memo<Qualified>,
    pub contents: Memo<()>,
    pub layouts: Memo<()>,
    pub signatures: Memo<Rc<Signature>>,
    pub struct_ids: FxHashMap<*const Name, StructId>,
    pub structs: PrimaryMap<StructId, StructSource<'a>>,
    pub fields: FxHashMap<(StructId, &'a str), usize>,
    /// The variables whose elements are constants.
    pub read_only: FxHashSet<Symbol>,
    /// For the words of a table from an offset on, at a stride, a procedure that is declared as they all are.
    pub typical_entries: FxHashMap<(Symbol, u32, u32), Option<DeclaredProcedure<'a>>>,
    /// The program's variables that hold gcptrs and that no other object can name, and those whose addresses it takes.
    pub gc_holders: Vec<Symbol>,
    pub addressed: FxHashSet<Symbol>,
    pub uses_collector: bool,
    /// What the program's blocks of data put in the output.
    pub stored_bytes: u64,
    /// The operations that the compiler has written out, for `inline for` and for whole aggregates.
    pub expanded: usize,
    pub has_refused_expansion: bool,
    /// How deep the recursion is, in levels of an expression.
    pub depth: usize,
    /// Where the evaluator applies operators.
    pub scratch: Option<Function>,
}

pub struct StructSource<'a> {
    pub unit: SourceUnit,
    pub source: &'a ast::Struct,
    pub contents: Contents,
}

/// What a type is made of.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub scalars: u64,
    pub gcptrs: u64,
    /// A part of it is `secret`.
    pub has_secret: bool,
    /// A part of it is `volatile` or `public`, which only memory can be.
    pub is_in_memory: bool,
    /// How many structures and arrays it has within one another.
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub enum NamedConstant {
    Integer(Exact),
    Float(FloatLiteral),
    Typed(Constant, Type),
}

/// An integer that has no width yet.
#[derive(Clone, Copy)]
pub struct Exact {
    pub value: i128,
    /// It comes from a `~`, so the ones above a type's width stand for nothing.
    pub is_mask: bool,
}

/// What a variable starts with, in order of offset.
pub type Image = Vec<(u32, Scalar, Constant)>;

/// What a name stands for in a procedure.
#[derive(Clone, Copy)]
pub enum Binding {
    Local(LocalId),
    Label(LabelId),
    Constant(NamedConstant),
    /// The counter of an `inline for`, with the variable that has its value after the loop.
    Counter(Constant, Type),
    Data(Symbol, Qualified),
    /// Its declaration has had an error.
    Refused,
}

/// What is known of a local beside what the tree holds.
#[derive(Clone, Copy, Default)]
pub struct LocalState<'a> {
    /// Its first declaration, until its type has been worked out.
    pub pending: Option<(&'a ast::Specifier, &'a ast::Shape, Option<&'a ast::Initialiser>)>,
    pub is_refused: bool,
    /// The first statement of the outermost block that names it.
    pub first_position: Option<usize>,
    /// How many times zeros are put in what its first values leave out.
    pub clearings: usize,
    /// It has the name of a variable or a constant of the top level, and no warning has said so.
    pub hides: bool,
    /// The `%sx32` whose result was the last thing assigned to it.
    pub sign_extension: Option<Span>,
}

/// The procedure that is being typed. At the top level it is empty.
#[derive(Default)]
pub struct BodyState<'a> {
    pub name: &'a str,
    pub signature: Rc<Signature>,
    /// The flat scope of its variables and labels.
    pub names: FxHashMap<&'a str, Binding>,
    /// Constants, counters and data, which hide those until their block ends. The innermost is last.
    pub scoped: FxHashMap<&'a str, Vec<Binding>>,
    pub scoped_names: Vec<&'a str>,
    /// What such a declaration has made, which the next iteration of an `inline for` may use again.
    pub made: FxHashMap<*const Name, (Binding, Image)>,
    pub locals: PrimaryMap<LocalId, Local>,
    pub states: SecondaryMap<LocalId, LocalState<'a>>,
    pub data: Vec<DeclaredVariable>,
    pub labels: PrimaryMap<LabelId, Label>,
    pub label_names: PrimaryMap<LabelId, &'a Name>,
    /// Counts the statements of the outermost block.
    pub position: usize,
    pub label_positions: SecondaryMap<LabelId, usize>,
    pub gotos: Vec<(usize, LabelId)>,
    pub reserves: PrimaryMap<ReserveId, Option<LocalId>>,
    pub open_reserves: Vec<(ReserveId, Option<LocalId>, PointerUse)>,
    /// The variables that the open `for` loops declare.
    pub loop_variables: Vec<&'a Name>,
    /// For each open loop, whether it has a `break` or `continue`.
    pub loops: Vec<bool>,
    /// A `break` here would, in C, leave a `switch`.
    pub is_in_switch: bool,
    /// How many `inline for` loops are open, and how many iterations all have had.
    pub open_expansions: usize,
    pub iterations: usize,
    /// Errors in the current statement that count only if it can be reached.
    pub faults: Vec<Diagnostic>,
    /// The operand of `sizeof` is being typed.
    pub is_unevaluated: bool,
    /// The sizes and offsets of the current statement, so that nested ones are worked out once.
    pub sizes: FxHashMap<*const ast::Call, Typing<u32>>,
    /// Uses of Sp as a value, which let it escape.
    pub sp_reads: usize,
    /// Names that have been assigned without a declaration, so that reading them needs no second error.
    pub undeclared: FxHashSet<String>,
    pub is_in_procedure: bool,
    pub is_secret: bool,
    pub is_incomplete: bool,
}

impl<'a, 's> Typer<'a, 's> {
    pub fn new(scope: &'s mut Scope<'a>, known: &'s mut Definitions<'a>, unit: SourceUnit) -> Self {
        Self { scope, known, unit, body: BodyState::default() }
    }

    pub fn report(&mut self, diagnostic: Diagnostic) -> Reported {
        self.scope.diagnostics.push(diagnostic);
        Reported
    }

    pub fn fail<T>(&mut self, error: Diagnostic) -> Typing<T> {
        Err(self.report(error))
    }

    pub fn types(&self) -> &Types {
        &self.scope.globals.types
    }

    pub fn spell(&self, ty: impl Into<Qualified>) -> String {
        self.types().spell(ty)
    }

    /// As in "an `int32`".
    pub fn a(&self, ty: impl Into<Qualified>) -> String {
        with_article(&self.spell(ty))
    }

    /// One level deeper in an expression.
    pub fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.known.depth += 1;
        self.known.expanded += usize::from(self.body.open_expansions > 0);
        let outcome = work(self);
        self.known.depth -= 1;
        outcome
    }

    /// Works something out about a definition of the top level, in its own file, unless that has been done. If it is
    /// being done, the definition depends on itself, and `cycle` gives the error.
    pub fn once<T: Clone>(
        &mut self,
        memo: for<'k> fn(&'k mut Definitions<'a>) -> &'k mut Memo<T>,
        (unit, name): (SourceUnit, &'a Name),
        cycle: impl FnOnce() -> Diagnostic,
        work: impl FnOnce(&mut Typer<'a, '_>) -> Typing<T>,
    ) -> Typing<T> {
        match memo(self.known).entry(name) {
            Entry::Occupied(entry) => return entry.get().clone().unwrap_or_else(|| self.fail(cycle())),
            Entry::Vacant(entry) => entry.insert(None),
        };
        self.known.depth += DEFINITION_DEPTH;
        let outcome = if self.known.depth > MOST_DEPTH {
            let message = format!("`{}` is needed by too long a chain of other definitions", name.text);
            self.fail(Diagnostic::error(name.span, message).help("put each definition before those that use it"))
        } else {
            work(&mut Typer::new(self.scope, self.known, unit))
        };
        self.known.depth -= DEFINITION_DEPTH;
        memo(self.known).insert(name, Some(outcome.clone()));
        outcome
    }
}

/// The error for a definition that is needed, at `used_at`, in order to work it out.
pub fn depends_on_itself(name: &Name, used_at: Span) -> Diagnostic {
    let error = Diagnostic::error(used_at, format!("`{}` is defined in terms of itself", name.text));
    if used_at == name.span { error } else { error.related(name.span, "defined here") }
}
