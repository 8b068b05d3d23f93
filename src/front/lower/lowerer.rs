//! The state of lowering one procedure. The files beside this one add its methods, each for a part of the language.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::base::{Diagnostic, Span};
use crate::front::arith::{Arith, Rvalue};
use crate::front::check::Facts;
use crate::front::scope::{Reported, Scope, SourceUnit};
use crate::front::tree::{self, LabelId, LocalId, PointerUse, ReserveId};
use crate::ir::{
    Block, Builder, Convention, Edge, Exit, Function, Inst, SsaBuilder, Symbol, Terminator, Value, ValueDef, Variable,
};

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
    pub id: ReserveId,
    /// Its index in the facts.
    pub index: usize,
    /// Its bytes, and those of all that are open around it.
    pub total: u32,
    pub pointer: Option<Variable>,
    pub pointer_use: PointerUse,
}

#[derive(Clone, Copy, Default)]
pub struct LabelBlocks {
    /// Where it leads, once lowering has needed that.
    pub body: Option<Block>,
    /// Its entry as a return point, once it has been used as a value.
    pub entry: Option<Block>,
}

/// A local that is in memory.
#[derive(Clone, Copy, Default)]
pub struct Reserved {
    /// What is bound to its address.
    pub pointer: Option<Variable>,
    /// Its place among the open reserves, once it has been reserved.
    pub depth: Option<usize>,
    /// A parameter's value, which waits to be stored.
    pub argument: Option<Rvalue>,
}

#[derive(Clone, Copy, Default)]
pub struct VariableTraits {
    pub is_secret: bool,
    pub is_temporary: bool,
}

pub struct Lowerer<'a, 's> {
    pub scope: &'s mut Scope<'a>,
    pub unit: SourceUnit,
    pub tree: &'s tree::Procedure,
    pub function: Function,
    /// Where code goes. After a jump it is a block that nothing leads to, since dead code is checked too.
    pub block: Block,
    pub ssa: SsaBuilder<SsaVar>,
    pub facts: Facts,
    /// The variable for each scalar of a local that is not in memory, by its offset.
    pub pieces: FxHashMap<(LocalId, u32), Variable>,
    pub reserved: SecondaryMap<LocalId, Reserved>,
    pub traits: SecondaryMap<Variable, VariableTraits>,
    pub labels: SecondaryMap<LabelId, LabelBlocks>,
    /// The label that each return point leads to.
    pub entered_labels: SecondaryMap<Block, Option<LabelId>>,
    pub loops: Vec<OpenLoop>,
    pub reserves: Vec<OpenReserve>,
    pub gc_variables: Vec<Variable>,
    /// For the block that follows a `call`, the call and its own block. Filled only if there are `gc_variables`.
    pub calls_before: SecondaryMap<Block, Option<(Inst, Block)>>,
    /// What `ExprKind::Supplied` stands for.
    pub supplied: Option<Rvalue>,
    /// Counts reads of variables, to tell a constant as written from one that a variable happens to hold.
    pub reads: u32,
    pub is_exact: bool,
    /// Whether a stored return point and a `jump` become an xcall.
    pub makes_xcalls: bool,
}

impl<'a, 's> Lowerer<'a, 's> {
    pub fn new(scope: &'s mut Scope<'a>, unit: SourceUnit, tree: &'s tree::Procedure, function: Function) -> Self {
        Self {
            scope,
            unit,
            tree,
            block: function.root,
            function,
            ssa: SsaBuilder::default(),
            facts: Facts::default(),
            pieces: FxHashMap::default(),
            reserved: SecondaryMap::new(),
            traits: SecondaryMap::new(),
            labels: SecondaryMap::new(),
            entered_labels: SecondaryMap::new(),
            loops: Vec::new(),
            reserves: Vec::new(),
            gc_variables: Vec::new(),
            calls_before: SecondaryMap::new(),
            supplied: None,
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
