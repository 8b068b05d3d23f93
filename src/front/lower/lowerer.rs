//! The state of lowering one procedure. The files beside this one add its methods, each for a part of the language.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::arith::Arith;
use super::declarations::{Declarations, PointerUse};
use super::scope::{Scope, SourceUnit};
use crate::base::{Diagnostic, Span};
use crate::front::check::Facts;
use crate::ir::{
    Block, Builder, Convention, Edge, Exit, Function, Inst, SsaBuilder, Symbol, Terminator, Value, ValueDef, Variable,
};

/// Stands for an error that is already among the diagnostics.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Lowering<T> = Result<T, Reported>;

/// A word that the source can assign, which SSA construction treats as a variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SsaVar {
    Sp,
    Register(usize),
    Word(Variable, u8),
}

pub struct OpenLoop {
    pub next_iteration: Block,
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
}

pub struct Lowerer<'a, 's> {
    pub scope: &'s mut Scope<'a>,
    pub unit: SourceUnit,
    pub function: Function,
    /// Where code goes. After a jump it is a block that nothing leads to, since dead code is checked too.
    pub block: Block,
    pub ssa: SsaBuilder<SsaVar>,
    pub declarations: Declarations<'a>,
    pub facts: Facts,
    /// The label that each return point leads to.
    pub entered_labels: SecondaryMap<Block, Option<usize>>,
    pub loops: Vec<OpenLoop>,
    pub reserves: Vec<OpenReserve>,
    pub gc_variables: Vec<Variable>,
    /// For the block that follows a `call`, the call and its own block. Filled only if there are `gc_variables`.
    pub calls_before: SecondaryMap<Block, Option<(Inst, Block)>>,
    /// A `break` here would, in C, leave a `switch`.
    pub is_in_switch: bool,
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
    pub fn for_constants(scope: &'s mut Scope<'a>, unit: SourceUnit) -> Self {
        Self::new(scope, unit, Function::new(Symbol::from_u32(0), String::new(), Span::default(), Convention::Cmm))
    }

    pub fn new(scope: &'s mut Scope<'a>, unit: SourceUnit, function: Function) -> Self {
        Self {
            scope,
            unit,
            block: function.root,
            function,
            ssa: SsaBuilder::default(),
            declarations: Declarations::default(),
            facts: Facts::default(),
            entered_labels: SecondaryMap::new(),
            loops: Vec::new(),
            reserves: Vec::new(),
            gc_variables: Vec::new(),
            calls_before: SecondaryMap::new(),
            is_in_switch: false,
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

    pub fn fail<T>(&mut self, error: Diagnostic) -> Lowering<T> {
        Err(self.report(error))
    }

    pub fn builder(&mut self, span: Span) -> Builder<'_> {
        Builder::new(&mut self.function, self.block, span, self.is_exact)
    }

    pub fn arith(&mut self, span: Span) -> Arith<'a, '_> {
        let ir = Builder::new(&mut self.function, self.block, span, self.is_exact);
        Arith { ir, scope: self.scope, remarks: &mut self.facts.remarks }
    }

    pub fn undefined(&mut self) -> Value {
        self.function.immediate(ValueDef::Undefined)
    }

    pub fn address_of(&mut self, symbol: Symbol) -> Value {
        self.function.immediate(ValueDef::Address(symbol, 0))
    }

    pub fn get(&mut self, slot: SsaVar) -> Value {
        self.reads += 1;
        self.ssa.read(&mut self.function, self.block, slot)
    }

    pub fn set(&mut self, slot: SsaVar, value: Value) {
        self.ssa.define(self.block, slot, value);
    }

    pub fn is_c_entry(&self) -> bool {
        self.function.convention != Convention::Cmm
    }

    /// Ends the current block, and goes on in `next`.
    fn end_block(&mut self, terminator: Terminator, next: Block) {
        self.function.blocks[self.block].terminator = terminator;
        self.block = next;
    }

    /// Ends the current block, and goes on in one that nothing leads to.
    pub fn leave(&mut self, exit: Exit, args: &[Value], edges: Vec<Edge>, span: Span) {
        let dead = self.function.add_block();
        self.end_block(Terminator::new(exit, args, edges, span), dead);
    }

    /// Goes to `no` if the word is 0 and else to `yes`, and on in `next`.
    pub fn branch_then(&mut self, word: Value, likely: Option<bool>, [yes, no]: [Block; 2], next: Block, span: Span) {
        let edges = vec![Edge::to(yes), Edge::to(no)];
        self.end_block(Terminator::new(Exit::Branch { likely }, &[word], edges, span), next);
    }

    pub fn goto(&mut self, target: Block, span: Span) {
        self.leave(Exit::Goto, &[], vec![Edge::to(target)], span);
    }

    /// Goes to `target`, and on in `next`.
    pub fn goto_then(&mut self, target: Block, next: Block, span: Span) {
        self.end_block(Terminator::goto(Edge::to(target), span), next);
    }
}
