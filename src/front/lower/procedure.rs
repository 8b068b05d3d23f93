//! The state of lowering one procedure; its way in, and its ways out.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::arith::{Arith, Operand, Type};
use super::declarations::{Declarations, PointerUse};
use super::roots::Roots;
use super::scope::{Realm, Scope, Unit, has_modifier};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::front::check::{self, Facts};
use crate::front::syntax::ast::{self, Body, Modifier};
use crate::ir::ssa::SsaBuilder;
use crate::ir::{
    Block, Builder, Convention, Edge, Exit, Function, Inlining, Op, Symbol, Terminator, Value, ValueDef, Variable,
    VariableInfo,
};
use crate::target::abi::{MAX_WORDS, REGISTER_WORDS};

/// Stands for an error that is already among the diagnostics.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Lowering<T> = Result<T, Reported>;

/// A word that the source can assign.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Sp,
    Register(usize),
    Word(Variable, u8),
}

/// Where a label leads.
#[derive(Clone, Copy, Default)]
pub struct LabelBlocks {
    pub body: Option<Block>,
    /// The way in from outside, once the label has been used as a value.
    pub entry: Option<Block>,
}

pub struct OpenLoop {
    pub next_turn: Block,
    pub after: Block,
    /// How many `reserve` blocks are open around it.
    pub reserves: usize,
}

pub struct OpenReserve {
    /// Its index in the declarations and in the facts.
    pub index: usize,
    pub bytes: u32,
    pub pointer: Option<Variable>,
    pub pointer_use: PointerUse,
    pub span: Span,
}

pub struct Lowerer<'a, 's> {
    pub scope: &'s mut Scope<'a>,
    pub unit: Unit,
    pub function: Function,
    /// Where code goes. After a jump it is a block that nothing leads to, since dead code is checked too.
    pub block: Block,
    pub ssa: SsaBuilder<Slot>,
    pub declarations: Declarations<'a>,
    pub facts: Facts,
    pub labels: Vec<LabelBlocks>,
    /// The label that each return point leads to.
    pub entered_labels: SecondaryMap<Block, Option<usize>>,
    pub loops: Vec<OpenLoop>,
    pub reserves: Vec<OpenReserve>,
    pub roots: Roots,
    /// The `switch` that a `break` here would leave in C.
    pub innermost_switch: Option<Span>,
    /// Names that have been assigned without a declaration, so that reading them needs no second error.
    pub undeclared: FxHashSet<String>,
    /// Counts reads of variables, to tell a constant as written from one that a variable happens to hold.
    pub reads: u32,
    pub is_exact: bool,
    /// Whether a stored return point and a `jump` become an xcall.
    pub makes_xcalls: bool,
}

impl<'a, 's> Lowerer<'a, 's> {
    /// One with no procedure, for constant expressions.
    pub fn for_constants(scope: &'s mut Scope<'a>, unit: Unit) -> Self {
        Self::new(scope, unit, Function::new(Symbol::from_u32(0), String::new(), Span::default(), Convention::Cmm))
    }

    fn new(scope: &'s mut Scope<'a>, unit: Unit, function: Function) -> Self {
        Self {
            scope,
            unit,
            block: function.root,
            function,
            ssa: SsaBuilder::default(),
            declarations: Declarations::default(),
            facts: Facts::default(),
            labels: Vec::new(),
            entered_labels: SecondaryMap::new(),
            loops: Vec::new(),
            reserves: Vec::new(),
            roots: Roots::default(),
            innermost_switch: None,
            undeclared: FxHashSet::default(),
            reads: 0,
            is_exact: false,
            makes_xcalls: true,
        }
    }

    pub fn report(&mut self, diagnostic: Diagnostic) -> Reported {
        self.scope.diagnostics.push(diagnostic);
        Reported
    }

    pub fn builder(&mut self, span: Span) -> Builder<'_> {
        Builder::new(&mut self.function, self.block, span, self.is_exact)
    }

    pub fn arith(&mut self, span: Span) -> Arith<'_> {
        let options = self.scope.options;
        let builder = Builder::new(&mut self.function, self.block, span, self.is_exact);
        Arith::new(builder, options, self.scope, &mut self.facts.remarks)
    }

    pub fn undefined(&mut self) -> Value {
        self.function.immediate(ValueDef::Undefined)
    }

    pub fn address_of(&mut self, symbol: Symbol) -> Value {
        self.function.immediate(ValueDef::Address(symbol, 0))
    }

    pub fn get(&mut self, slot: Slot) -> Value {
        self.reads += 1;
        self.ssa.read(&mut self.function, self.block, slot)
    }

    pub fn set(&mut self, slot: Slot, value: Value) {
        self.ssa.define(self.block, slot, value);
    }

    pub fn is_c_entry(&self) -> bool {
        self.function.convention != Convention::Cmm
    }

    /// Ends the current block, and goes on in `next`.
    pub fn end_block(&mut self, terminator: Terminator, next: Block) {
        self.function.blocks[self.block].terminator = terminator;
        self.block = next;
    }

    /// Ends the current block, and goes on in one that nothing leads to.
    pub fn leave(&mut self, exit: Exit, args: &[Value], edges: Vec<Edge>, span: Span) {
        let dead = self.function.add_block();
        self.end_block(Terminator::new(exit, args, edges, span), dead);
    }

    pub fn goto(&mut self, target: Block, span: Span) {
        self.leave(Exit::Goto, &[], vec![Edge::to(target)], span);
    }

    /// Goes to `target`, and on in `next`.
    pub fn goto_then(&mut self, target: Block, next: Block, span: Span) {
        self.end_block(Terminator::goto(Edge::to(target), span), next);
    }

    fn read_head(&mut self, source: &'a ast::Procedure) {
        let attributes = &mut self.function.attributes;
        attributes.secret = has_modifier(source, Modifier::Secret);
        attributes.runtime = self.unit.realm == Realm::Runtime;
        self.is_exact = has_modifier(source, Modifier::Exact);
        self.facts.is_pinned = has_modifier(source, Modifier::Pinned);
        for &(modifier, span) in &source.modifiers {
            let inlining = match modifier {
                Modifier::Inline => Inlining::Always,
                Modifier::NoInline => Inlining::Never,
                _ => continue,
            };
            let earlier = std::mem::replace(&mut self.function.attributes.inlining, inlining);
            if earlier != Inlining::Default && earlier != inlining {
                self.report(Diagnostic::error(span, "a procedure cannot be both `inline` and `noinline`"));
            }
        }
        if let Some(convention) = &source.convention {
            self.check_convention(convention);
            let types: Vec<Type> = source.parameters.iter().flatten().map(|parameter| parameter.ty).collect();
            self.function.convention = Convention::C(self.c_signature(&types, None, false));
        }
    }

    fn declare(&mut self, source: &'a ast::Procedure, body: &'a [ast::Statement]) {
        self.declarations = Declarations::gather(source, body, &mut self.scope.diagnostics);
        self.labels = vec![LabelBlocks::default(); self.declarations.labels.len()];
        for local in &self.declarations.locals {
            let (name, span) = (local.name.text.clone(), local.name.span);
            let info = VariableInfo { name, ty: local.ty.variable_type(), is_parameter: local.is_parameter, span };
            let variable = self.function.variables.push(info);
            self.roots.variables.extend((local.ty == Type::GcPtr).then_some(variable));
        }
    }

    /// Gives the current block the parameters of a way in from Cmm, and gives their words.
    fn enter_from_cmm(&mut self) -> Vec<Value> {
        let sp = self.function.add_param(self.block);
        let words: Vec<Value> = (0..REGISTER_WORDS).map(|_| self.function.add_param(self.block)).collect();
        self.set(Slot::Sp, sp);
        words.iter().enumerate().for_each(|(index, &word)| self.set(Slot::Register(index), word));
        words
    }

    fn enter(&mut self, source: &'a ast::Procedure) {
        let (parameters, span) = (source.parameters.as_deref().unwrap_or_default(), source.name.span);
        let count = parameter_words(parameters);
        let mut words;
        if self.is_c_entry() {
            self.check_c_word_count(count, span);
            words = (0..count).map(|_| self.function.add_param(self.block)).collect();
            let sp = self.builder(span).emit(Op::EntryStack, &[], 1)[0];
            self.set(Slot::Sp, sp);
        } else {
            _ = self.check_word_count(count, "parameters", span);
            words = self.enter_from_cmm();
            self.load_extra_words(&mut words, count, span);
        }
        self.facts.parameter_words = count;
        self.clear_gc_variables();
        let mut rest = &words[..];
        for parameter in parameters {
            let own = rest.split_off(..parameter.ty.words()).unwrap_or_default();
            let value = self.arith(parameter.name.span).receive(parameter.ty, own);
            _ = self.assign_name(&parameter.name.text, parameter.name.span, Ok(value), parameter.name.span);
        }
        if self.facts.is_pinned {
            self.call_runtime("check_pinned", 0, span);
        }
    }

    pub fn check_word_count(&mut self, words: usize, what: &str, span: Span) -> Lowering<()> {
        if words <= MAX_WORDS {
            return Ok(());
        }
        let error = Diagnostic::error(span, format!("these {what} take {words} words, but the limit is {MAX_WORDS}"));
        Err(self.report(error.help("pass the address of a block of memory")))
    }

    /// The block at which a label is entered from outside.
    pub fn return_point(&mut self, label: usize) -> Block {
        if let Some(entry) = self.labels[label].entry {
            return entry;
        }
        let (entry, body) = (self.function.add_block(), self.label_block(label));
        let (resume, span) = (std::mem::replace(&mut self.block, entry), self.declarations.labels[label].name.span);
        self.enter_from_cmm();
        self.goto_then(body, resume, span);
        self.labels[label].entry = Some(entry);
        self.entered_labels[entry] = Some(label);
        entry
    }

    pub fn label_block(&mut self, label: usize) -> Block {
        *self.labels[label].body.get_or_insert_with(|| self.function.add_block())
    }

    /// Leaves the procedure with these results.
    pub fn return_values(&mut self, values: &[Operand], span: Span) -> Lowering<()> {
        if let Some(first) = values.first() {
            self.note_result(first.ty, span)?;
        }
        let mut words: Vec<Value> = values.iter().flat_map(|value| value.words()).copied().collect();
        if self.is_c_entry() {
            if values.len() > 1 {
                let error = Diagnostic::error(span, "a `foreign \"C\"` procedure returns at most one value");
                return Err(self.report(error.help("store the others through pointers")));
            }
            self.leave(Exit::Return, &words, Vec::new(), span);
            return Ok(());
        }
        self.check_word_count(words.len(), "results", span)?;
        self.facts.returned_words = self.facts.returned_words.max(words.len());
        self.release_reserves(0, span);
        self.store_extra_words(&mut words, span);
        words.insert(0, self.get(Slot::Sp));
        self.leave(Exit::XRet { linked: false }, &words, Vec::new(), span);
        Ok(())
    }

    /// C expects its result in one place, so all of a C function's `return`s must agree.
    fn note_result(&mut self, ty: Type, span: Span) -> Lowering<()> {
        let (first, first_span) = *self.facts.first_result.get_or_insert((ty, span));
        if self.is_c_entry() && first.c_type() != ty.c_type() {
            let error = Diagnostic::error(span, format!("`{}` returns values of two types to C", self.function.name))
                .label(format!("`{ty}` here"))
                .related(first_span, format!("`{first}` here"))
                .help("convert one of them; a literal takes a type as in `0::bits64`");
            return Err(self.report(error));
        }
        if self.is_c_entry() && ty.bits() > first.bits() {
            self.facts.first_result = Some((ty, span));
        }
        Ok(())
    }

    /// Closes the SSA form. Only labels whose addresses reachable code takes are return points.
    fn finish(mut self) -> (Function, Facts) {
        let entries: Vec<Block> = self.labels.iter().filter_map(|label| label.entry).collect();
        if !entries.is_empty() {
            self.function.add_entering_root();
            crate::ir::dead_code::find_return_points(&mut self.function);
        }
        self.add_roots();
        for (value, slot) in self.ssa.finish(&mut self.function) {
            if let Slot::Word(variable, _) = slot {
                self.function.value_names[value] = Some(variable);
            }
        }
        (self.function, self.facts)
    }
}

pub fn lower_procedure<'a>(
    scope: &mut Scope<'a>,
    unit: Unit,
    symbol: Symbol,
    source: &'a ast::Procedure,
) -> (Function, Facts) {
    let (function, facts) = lower_once(scope, unit, symbol, source, true);
    if !check::needs_stored_points(&function, &facts) {
        return (function, facts);
    }
    // The second time brings no new messages.
    let diagnostics = std::mem::take(&mut scope.diagnostics);
    let as_written = lower_once(scope, unit, symbol, source, false);
    scope.diagnostics = diagnostics;
    as_written
}

fn lower_once<'a>(
    scope: &mut Scope<'a>,
    unit: Unit,
    symbol: Symbol,
    source: &'a ast::Procedure,
    makes_xcalls: bool,
) -> (Function, Facts) {
    let name = &source.name;
    let mut lowerer = Lowerer::new(scope, unit, Function::new(symbol, name.text.clone(), name.span, Convention::Cmm));
    let (body, end) = match &source.body {
        Body::Block(block) => (&block.statements[..], block.end),
        Body::Absent(span) => {
            lowerer.report(
                Diagnostic::error(*span, format!("`{}` has no body", name.text))
                    .note("there are no prototypes: a name may be used before its definition, or without one")
                    .help(format!("leave this out, or write `import {};`", name.text)),
            );
            (&[][..], *span)
        }
        Body::Broken => (&[][..], name.span),
    };
    lowerer.facts.is_incomplete = !matches!(source.body, Body::Block(_));
    lowerer.makes_xcalls = makes_xcalls;
    lowerer.read_head(source);
    lowerer.declare(source, body);
    lowerer.enter(source);
    lowerer.statements(body);
    // In `main`, no result means 0.
    lowerer.facts.closing_brace = (name.text != "main").then_some((lowerer.block, end));
    _ = lowerer.return_values(&[], end);
    lowerer.finish()
}

pub fn parameter_words(parameters: &[ast::Parameter]) -> usize {
    parameters.iter().map(|parameter| parameter.ty.words()).sum()
}
