//! A procedure in SSA form.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::cache::{Analysis, Cache, Tracked, Versions};
use super::{Access, Exit, Frame, FrameMap, Op, Size, Symbol, Trace, Value, Variable};
use crate::base::{Qualified, Scalar, Span};
use crate::target::abi::CSignature;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

pub type Values = SmallVec<[Value; 4]>;

/// Where a value comes from. All but `Result` and `Param` are *immediate*: interned, in no block, and never live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueDef {
    Result(Inst),
    Param(Block),
    Const(u32),
    /// A symbol's address plus an offset. A procedure's address has its Thumb bit.
    Address(Symbol, i32),
    /// The address of a return point: a target of the root block's `Exit::Enter`.
    Label(Block),
    /// Any word: a register that nothing has set.
    Undefined,
}

#[derive(Clone, Debug)]
pub struct InstData {
    pub op: Op,
    pub args: Values,
    pub results: SmallVec<[Value; 2]>,
    pub span: Span,
    /// Written in an `exact` procedure: neither it nor its result takes part in algebra.
    pub exact: bool,
}

impl InstData {
    /// Its access, if that is of at most a word, and may be removed, moved or merged.
    pub fn plain_access(&self) -> Option<Access> {
        self.op.access().filter(|access| !access.volatile && access.size != Size::Double && !self.exact)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub args: Values,
}

impl Edge {
    pub fn to(target: Block) -> Self {
        Self { target, args: Values::new() }
    }

    pub fn new(target: Block, args: &[Value]) -> Self {
        Self { target, args: args.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Terminator {
    pub exit: Exit,
    pub args: Values,
    pub edges: Vec<Edge>,
    pub span: Span,
}

impl Terminator {
    pub fn new(exit: Exit, args: &[Value], edges: Vec<Edge>, span: Span) -> Self {
        Self { exit, args: args.into(), edges, span }
    }

    pub fn goto(edge: Edge, span: Span) -> Self {
        Self::new(Exit::Goto, &[], vec![edge], span)
    }

    /// Its own arguments, then those of its edges.
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        self.args.iter().chain(self.edges.iter().flat_map(|edge| &edge.args)).copied()
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}

#[derive(Clone, Debug)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
}

/// How a procedure is entered and left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Convention {
    /// The entry's parameters are Sp and up to ten words. Leaves by `XRet` or `XJump`.
    Cmm,
    /// Needs neither Sp nor the context block (`stack::leaves`). Takes up to ten words, and leaves by `Return`.
    Leaf,
    /// `foreign "C"`: the parameters are the signature's argument words. Leaves by `Return`.
    C(CSignature),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inlining {
    #[default]
    Default,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub inlining: Inlining,
    /// Declared `secret`.
    pub secret: bool,
    /// It is `secret`, or has a secret variable. A helper that is only given secrets is neither.
    pub declares_secrets: bool,
    /// An argument, or a result of one of its calls, may be secret. This and the next are from `middle::secrets`.
    pub receives_secrets: bool,
    /// One of its values may be secret, so the back end must keep to what the constant-time check can follow.
    pub handles_secrets: bool,
    /// A C entry that handles secrets, and clears what is left of them as it returns.
    pub wipes: bool,
    /// The program has its address as a value, so a call through a pointer may reach it.
    pub callback: bool,
    /// As the language defines it, decided on the source.
    pub bounded: bool,
    /// The program could tell where its frame is, and how large. See `stack::exposure`.
    pub exposes_frame: bool,
    /// A slot is a root during one of its calls. No store need show that: a callee may fill the slot.
    pub has_root_slots: bool,
    /// Part of the runtime, which is trusted to switch stacks without checks.
    pub runtime: bool,
}

/// What the passes of `stack/` find out about a procedure, for the back end.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// The bytes of Cmm stack that it and its callees need below its return address, if it is bounded.
    pub stack_need: Option<u32>,
    /// The part of that which its public entry checks for. See `stack::needs`.
    pub checked_need: u32,
    /// The same for an unbounded procedure whose callers check for it, without the callees that check for themselves.
    pub prepaid: Option<u32>,
    /// Something enters it by its address, with the return address in `Sp[0]`.
    pub public_entry: bool,
    /// Something in the module calls it directly, with the return address in lr.
    pub linked_entry: bool,
    /// A root scan may find its address on a stack.
    pub may_be_scanned: bool,
    /// No collector is in sight, so its calls may share frame maps, though a scan then takes longer.
    pub shares_maps: bool,
    /// It may return to an address that no caller gave it.
    pub returns_through_pointer: bool,
    /// It is a C entry whose own frame is no part of the Cmm stack. See `stack::frames::detached`.
    pub is_detached: bool,
    /// The bytes of the machine frame below `Op::EntryStack`: a C entry's Cmm stack, or else only reserved words.
    pub entry_stack: u32,
    /// The bytes above it, which are the Cmm stack of a detached entry.
    pub callee_stack: u32,
    /// The registers that a leaf keeps for its callers.
    pub leaf_saves: u16,
    /// The size of a C entry's context block.
    pub context_bytes: u32,
    /// How much of a context block it, and all that it leads to, may use. See `stack::contexts`.
    pub context_reach: u32,
    /// Whether anything may read the first words of a C entry's context block.
    pub fills_context: bool,
    pub return_points: Vec<ReturnPoint>,
    /// The results of the selections whose conditions may be secret, from `middle::secrets`.
    pub secret_selections: FxHashSet<Value>,
}

#[derive(Clone, Debug)]
pub struct ReturnPoint {
    pub block: Block,
    pub map: Option<FrameMap>,
}

/// How a return point finds the stack. It is decided on the first SSA form, and no pass changes it.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Its Sp's distance from the procedure's entry Sp, if that is constant.
    pub offset: Option<i32>,
    pub frame: Option<Frame>,
}

/// What `Op::Bind` names: a scalar of the source, a piece of an aggregate, or one that the compiler has made.
#[derive(Clone, Debug)]
pub struct VariableInfo {
    /// For messages and listings: `x`, `s.next` or `a[3]`.
    pub name: String,
    pub ty: Scalar,
    pub is_parameter: bool,
    pub span: Span,
}

/// A local variable as the source declares it, for a debugger.
#[derive(Clone, Debug)]
pub struct DeclaredVariable {
    pub name: String,
    pub ty: Qualified,
    pub is_parameter: bool,
    pub span: Span,
    pub storage: Storage,
}

#[derive(Clone, Debug)]
pub enum Storage {
    /// Each with its offset, ascending. A scalar is one piece, and an aggregate may lack those that nothing uses.
    Pieces(Vec<(u32, Variable)>),
    /// It is reserved. This variable is bound to its address once, as Sp is lowered for it; the stack may move later.
    Reserved(Variable),
    /// It is `static` or `const`, and has a block of data.
    Data(Symbol),
}

impl Storage {
    pub fn pieces(&self) -> &[(u32, Variable)] {
        if let Self::Pieces(pieces) = self { pieces } else { &[] }
    }
}

/// A procedure. Blocks and instructions that cannot be reached from `root` are garbage, and passes ignore them.
#[derive(Clone)]
pub struct Function {
    pub symbol: Symbol,
    /// As the source spells it; the symbol may have a prefix.
    pub name: String,
    pub span: Span,
    pub convention: Convention,
    pub attributes: Attributes,
    pub interface: Interface,
    /// The entry, unless it ends in `Exit::Enter`. No edge but `Enter`'s leads to the root or to an entry.
    pub root: Block,
    pub blocks: Tracked<PrimaryMap<Block, BlockData>>,
    pub insts: Tracked<PrimaryMap<Inst, InstData>>,
    pub values: Tracked<PrimaryMap<Value, ValueDef>>,
    pub variables: PrimaryMap<Variable, VariableInfo>,
    pub declared: Vec<DeclaredVariable>,
    pub trace: Option<Box<Trace>>,
    /// The variable that a value was first assigned to, for listings.
    pub value_names: SecondaryMap<Value, Option<Variable>>,
    pub arrivals: Tracked<SecondaryMap<Block, Option<Arrival>>>,
    immediates: FxHashMap<ValueDef, Value>,
    cache: Cache<Function>,
}

impl Function {
    /// A procedure with one empty block, its root.
    pub fn new(symbol: Symbol, name: String, span: Span, convention: Convention) -> Self {
        let mut function = Self {
            symbol,
            name,
            span,
            convention,
            attributes: Attributes::default(),
            interface: Interface::default(),
            root: Block::from_u32(0),
            blocks: Tracked::default(),
            insts: Tracked::default(),
            values: Tracked::default(),
            variables: PrimaryMap::new(),
            declared: Vec::new(),
            trace: None,
            value_names: SecondaryMap::new(),
            arrivals: Tracked::default(),
            immediates: FxHashMap::default(),
            cache: Cache::default(),
        };
        function.add_block();
        function
    }

    /// An analysis of the procedure as it now is, computed only if no earlier result still holds. A pass may keep the
    /// handle while it edits: it then describes the procedure as it was.
    pub fn analysis<A: Analysis<Self>>(&self) -> Arc<A> {
        self.cache.get(self, self.versions())
    }

    /// Whether an analysis has been asked for since the last edit. An empty one so marks a pass's work as done.
    pub fn has_analysis<A: Analysis<Self>>(&self) -> bool {
        self.cache.find::<A>(self, self.versions()).is_some()
    }

    /// Whether the cached result of an analysis, if there is one, is what computing it again gives.
    pub(super) fn cache_agrees<A: Analysis<Self> + PartialEq>(&self) -> bool {
        self.cache.find::<A>(self, self.versions()).is_none_or(|cached| *cached == A::compute(self))
    }

    /// Covers all that an analysis may read.
    fn versions(&self) -> Versions {
        let Self { blocks, insts, values, arrivals, .. } = self;
        let (root, is_cmm) = (self.root.as_u32().into(), (self.convention == Convention::Cmm).into());
        [blocks.version(), insts.version(), values.version(), arrivals.version(), root, is_cmm]
    }

    /// The scalars that a debugger shows, in the order of their declarations.
    pub fn declared_pieces(&self) -> impl Iterator<Item = Variable> {
        self.declared.iter().flat_map(|declared| declared.storage.pieces()).map(|&(_, variable)| variable)
    }

    /// A new block that ends in `Exit::Unreachable`.
    pub fn add_block(&mut self) -> Block {
        let terminator = Terminator::new(Exit::Unreachable, &[], Vec::new(), Span::default());
        self.blocks.push(BlockData { params: Vec::new(), insts: Vec::new(), terminator })
    }

    pub fn add_param(&mut self, block: Block) -> Value {
        let value = self.values.push(ValueDef::Param(block));
        self.blocks[block].params.push(value);
        value
    }

    /// A new instruction, in no block yet.
    pub fn add_inst(&mut self, op: Op, args: &[Value], results: usize, span: Span) -> Inst {
        let inst = self.insts.next_key();
        let results = (0..results).map(|_| self.values.push(ValueDef::Result(inst))).collect();
        self.insts.push(InstData { op, args: args.into(), results, span, exact: false })
    }

    /// A new instruction at the end of a block.
    pub fn append(&mut self, block: Block, op: Op, args: &[Value], results: usize, span: Span) -> Inst {
        let inst = self.add_inst(op, args, results, span);
        self.blocks[block].insts.push(inst);
        inst
    }

    /// Makes a value the result of `op` of a new one, at the end of a block. Gives the new one, which the caller puts
    /// in the old one's place among its definition's results or parameters.
    pub fn define_through(&mut self, block: Block, op: Op, value: Value, span: Span) -> Value {
        let def = self.values[value];
        let operand = self.values.push(def);
        let inst = self.append(block, op, &[operand], 0, span);
        self.insts[inst].results.push(value);
        self.values[value] = ValueDef::Result(inst);
        operand
    }

    /// Puts a root that ends in `Exit::Enter` above the entry, unless there is one.
    pub fn add_entering_root(&mut self) {
        if self.root == self.entry() {
            let entries = Terminator::new(Exit::Enter, &[], vec![Edge::to(self.root)], self.span);
            self.root = self.add_block();
            self.blocks[self.root].terminator = entries;
        }
    }

    /// An instruction's first result.
    pub fn result(&self, inst: Inst) -> Value {
        self.insts[inst].results[0]
    }

    pub fn immediate(&mut self, def: ValueDef) -> Value {
        debug_assert!(!matches!(def, ValueDef::Result(_) | ValueDef::Param(_)));
        *self.immediates.entry(def).or_insert_with(|| self.values.push(def))
    }

    pub fn constant(&mut self, word: u32) -> Value {
        self.immediate(ValueDef::Const(word))
    }

    pub fn is_immediate(&self, value: Value) -> bool {
        !matches!(self.values[value], ValueDef::Result(_) | ValueDef::Param(_))
    }

    /// Whether any instruction makes a secret, counting those that are garbage.
    pub fn has_secret_marks(&self) -> bool {
        self.insts.values().any(|inst| inst.op.makes_secret())
    }

    pub fn as_constant(&self, value: Value) -> Option<u32> {
        if let ValueDef::Const(word) = self.values[value] { Some(word) } else { None }
    }

    /// The symbol whose very address this is: the callee of a direct call.
    pub fn as_symbol(&self, value: Value) -> Option<Symbol> {
        if let ValueDef::Address(symbol, 0) = self.values[value] { Some(symbol) } else { None }
    }

    /// The instruction that computes a value.
    pub fn definition(&self, value: Value) -> Option<&InstData> {
        if let ValueDef::Result(inst) = self.values[value] { Some(&self.insts[inst]) } else { None }
    }

    /// The block at which calls enter.
    pub fn entry(&self) -> Block {
        let terminator = &self.blocks[self.root].terminator;
        if terminator.exit == Exit::Enter { terminator.edges[0].target } else { self.root }
    }

    /// The blocks that are entered through their stored addresses.
    pub fn return_points(&self) -> impl Iterator<Item = Block> + '_ {
        let terminator = &self.blocks[self.root].terminator;
        let edges = if terminator.exit == Exit::Enter { &terminator.edges[1..] } else { &[] };
        edges.iter().map(|edge| edge.target)
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        self.blocks[block].terminator.edges.iter().map(|edge| edge.target)
    }

    pub fn body(&self, block: Block) -> impl DoubleEndedIterator<Item = &InstData> + ExactSizeIterator + Clone {
        self.blocks[block].insts.iter().map(|&inst| &self.insts[inst])
    }

    /// The operands of a block's instructions, and then of its terminator and edges.
    pub fn uses(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        self.body(block).flat_map(|inst| &inst.args).copied().chain(self.blocks[block].terminator.uses())
    }

    /// A block's parameters, and then its instructions' results.
    pub fn definitions(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        self.blocks[block].params.iter().chain(self.body(block).flat_map(|inst| &inst.results)).copied()
    }

    /// A table with a default entry for each value. Filling an empty one would extend it at nearly every step.
    pub fn value_table<T: Clone + Default>(&self) -> SecondaryMap<Value, T> {
        let mut table = SecondaryMap::new();
        table.resize(self.values.len());
        table
    }

    /// The same for each block.
    pub fn block_table<T: Clone + Default>(&self) -> SecondaryMap<Block, T> {
        let mut table = SecondaryMap::new();
        table.resize(self.blocks.len());
        table
    }

    /// Gives a block these instructions. If it has them already, that is no edit, and the analyses are kept.
    pub fn set_insts(&mut self, block: Block, insts: &[Inst]) {
        if self.blocks[block].insts != insts {
            insts.clone_into(&mut self.blocks[block].insts);
        }
    }

    pub fn use_counts(&self, blocks: &[Block]) -> SecondaryMap<Value, u32> {
        let mut counts = self.value_table();
        blocks.iter().for_each(|&block| self.uses(block).for_each(|value| counts[value] += 1));
        counts
    }

    /// Which of these blocks defines each value. An immediate has none.
    pub fn defining_blocks(&self, blocks: &[Block]) -> SecondaryMap<Value, Option<Block>> {
        let mut defining = self.value_table();
        for &block in blocks {
            self.definitions(block).for_each(|value| defining[value] = Some(block));
        }
        defining
    }

    pub fn edge(&self, from: Block, index: usize) -> &Edge {
        &self.blocks[from].terminator.edges[index]
    }

    pub fn edge_mut(&mut self, from: Block, index: usize) -> &mut Edge {
        &mut self.blocks[from].terminator.edges[index]
    }

    /// Replaces every use of every value by what `replacement` gives for it.
    pub fn substitute(&mut self, mut replacement: impl FnMut(Value) -> Value) {
        for block in self.blocks.values_mut() {
            for &inst in &block.insts {
                self.insts[inst].args.iter_mut().for_each(|arg| *arg = replacement(*arg));
            }
            block.terminator.uses_mut().for_each(|arg| *arg = replacement(*arg));
        }
    }
}
