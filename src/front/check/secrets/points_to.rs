//! Points-to and escape analysis: which objects each value may be an address in.
//!
//! It is inclusion-based, and context-sensitive through summaries: a procedure's sets are in terms of its own
//! parameters, and each call puts its arguments in their place, so one helper can serve many buffers. Addresses are not
//! followed through memory. An object whose address is stored, or passed to unseen code, has *escaped*; an address that
//! is loaded is *unknown*, and may be in any escaped object.
//!
//! ```text
//! next(W_ p) { return (p + 4); }              the result points where parameter 0 does
//! (W_ q) = call next(key); W_[slot] = q;      q points into key's block, which escapes
//! ```

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashSet;

use super::flat::{FlatCall, FlatCallee, FlatProcedure, FlatProgram, Statement};
use super::graph::Node;
use super::objects::{CALLERS_STACK, MemObject, Pointees, formal_number};
use super::roles::{ADDRESS, DISTANCE, OTHER, Roles, gives_number, may_be_address};
use super::worklist::Worklist;
use crate::front::check::exits::ExitTarget;
use crate::ir::{BinaryOp, DataId, Definition, InstData, Op, Size, Symbol, Value, ValueDef, constant_step};

pub struct PointsTo<'a> {
    program: &'a FlatProgram<'a>,
    worklist: Worklist<'a>,
    pub roles: Roles,
    pub sets: SecondaryMap<Node, Pointees>,
    pub escaped: FxHashSet<MemObject>,
    /// The objects in which a pointer is stored.
    holds_pointers: FxHashSet<MemObject>,
    /// A pointer is stored through a formal or unknown pointer, so any writable object may hold one.
    any_holds_pointers: bool,
    blocks: PrimaryMap<DataId, MemObject>,
}

impl<'a> PointsTo<'a> {
    pub fn new(program: &'a FlatProgram) -> Self {
        let (worklist, globals) = (Worklist::new(program), program.globals);
        let mut this = Self {
            program,
            roles: Roles::new(program, worklist.clone()),
            worklist,
            sets: SecondaryMap::new(),
            escaped: FxHashSet::from_iter([MemObject::Absolute]),
            holds_pointers: FxHashSet::from_iter([MemObject::Descriptor]),
            any_holds_pointers: false,
            blocks: globals.data.keys().map(|block| MemObject::of_block(globals, block)).collect(),
        };
        for (id, block) in &globals.data {
            for address in block.addresses.iter().filter(|held| !globals.is_handle(held.symbol, held.offset)) {
                this.escaped.insert(this.object(address.symbol));
                this.holds_pointers.insert(MemObject::Data(id));
            }
        }
        program.procedures.iter().for_each(|procedure| this.seed(procedure));
        while let Some((procedure, statement)) = this.worklist.pop() {
            this.apply(procedure, statement);
        }
        for procedure in program.procedures.iter().filter(|procedure| !procedure.is_runtime()) {
            if this.sets[procedure.escaped].has_formals() {
                this.escaped.insert(MemObject::Outside(procedure.position));
            }
            this.find_stored_pointers(procedure);
        }
        this
    }

    pub fn object(&self, symbol: Symbol) -> MemObject {
        match self.program.globals.symbols[symbol].definition {
            Definition::Data { block, .. } => self.blocks[block],
            Definition::Procedure => MemObject::ReadOnly,
            Definition::External => MemObject::External(symbol),
        }
    }

    /// Whether a stored word counts as a pointer: it is an address, or a parameter plus a constant. Anything else that
    /// is computed from a parameter is taken for data.
    pub fn is_pointer(&self, procedure: &FlatProcedure, word: Value) -> bool {
        let (function, node) = (procedure.function, procedure.node(word));
        let step = function.definition(word).and_then(|inst| constant_step(function, inst));
        let is_parameter = matches!(function.values[step.map_or(word, |(from, _)| from)], ValueDef::Param(_));
        self.roles.of(node) & ADDRESS != 0 || is_parameter && self.sets[node].has_formals()
    }

    pub fn may_hold_pointers(&self, pointees: &Pointees) -> bool {
        self.any_holds_pointers && (pointees.has_formals() || pointees.has_writable())
            || pointees.objects.iter().any(|object| self.holds_pointers.contains(object))
    }

    fn find_stored_pointers(&mut self, procedure: &FlatProcedure) {
        for store in procedure.function.insts.values().filter(|inst| inst.op.is_store()) {
            let (into, word) = (&self.sets[procedure.node(store.args[0])], store.args[1]);
            if self.is_pointer(procedure, word) {
                self.holds_pointers.extend(&into.objects);
            }
            self.any_holds_pointers |= self.roles.of(procedure.node(word)) & ADDRESS != 0 && into.is_symbolic();
        }
    }

    fn seed(&mut self, procedure: &FlatProcedure) {
        for (value, &def) in procedure.function.values.iter() {
            self.sets[procedure.node(value)] = match def {
                // A handle is what `chan_new` would give, and does not lead to its neighbours in the block.
                ValueDef::Address(symbol, offset) if self.program.globals.is_handle(symbol, offset) => {
                    Pointees::unknown()
                }
                ValueDef::Address(symbol, _) => Pointees::of(self.object(symbol)),
                ValueDef::Const(word) if may_be_address(word) => Pointees::of(MemObject::Absolute),
                _ => continue,
            };
        }
        for (index, &param) in procedure.params.iter().enumerate() {
            self.sets[param] = Pointees::formal(formal_number(index));
        }
        procedure.return_point_words().flatten().for_each(|param| self.sets[param] = Pointees::unknown());
        for sp in procedure.incoming_sps() {
            self.sets[procedure.node(sp)] = in_stack(procedure, sp).unwrap_or(Pointees::stack(procedure.position));
        }
    }

    fn union(&self, nodes: &[Node]) -> Pointees {
        nodes.iter().fold(Pointees::default(), |all, &node| all.union(&self.sets[node]))
    }

    fn add(&mut self, node: Node, new: &Pointees) {
        if self.sets[node].merge(new, &mut self.escaped) {
            self.worklist.push_readers(node);
        }
    }

    fn escape(&mut self, procedure: &FlatProcedure, pointees: Pointees) {
        self.add(procedure.escaped, &pointees.only_formals());
        self.escaped.extend(pointees.objects);
    }

    fn apply(&mut self, procedure: &FlatProcedure, statement: &Statement) {
        match statement {
            &Statement::Copy { from, to } => self.add(to, &self.union(&[from])),
            &Statement::Inst(inst) => {
                let inst = &procedure.function.insts[inst];
                let known = inst.results.first().and_then(|&result| in_stack(procedure, result));
                let pointees = known.unwrap_or_else(|| self.instruction(procedure, inst));
                inst.results.iter().for_each(|&result| self.add(procedure.node(result), &pointees));
            }
            Statement::Call(call) => self.call(procedure, call),
            Statement::Exit { words, destination, .. } => {
                if procedure.is_address_taken || *destination != ExitTarget::Caller {
                    self.escape(procedure, self.union(words));
                }
            }
            Statement::Branch(_) => {}
        }
    }

    /// Gives what its results may point to.
    fn instruction(&mut self, procedure: &FlatProcedure, inst: &InstData) -> Pointees {
        let (function, args) = (procedure.function, procedure.nodes(&inst.args));
        let is_constant = |index: usize| function.as_constant(inst.args[index]).is_some();
        match inst.op {
            Op::InStack => Pointees::stack(procedure.position),
            Op::Load(access) if access.size < Size::Word => Pointees::default(),
            Op::Load(_) if is_constant(0) => Pointees::unknown(),
            Op::Load(_) | Op::XLoad(_) => {
                let from = &self.sets[args[0]];
                let is_table = |object: &MemObject| *object == MemObject::ReadOnlyTable;
                let only_tables = !from.is_symbolic() && from.objects.iter().all(is_table);
                let loaded = if only_tables { Pointees::default() } else { Pointees::unknown() };
                let has_table = from.objects.iter().any(is_table);
                if has_table { loaded.union(&Pointees::of(MemObject::ReadOnly)) } else { loaded }
            }
            Op::SetSp | Op::Claim(_) => self.union(&args),
            // Anything else that is not pure may store its operands, and give what it has loaded.
            _ if !inst.op.is_pure() => {
                let has_address = inst.op.is_store() || matches!(inst.op, Op::Atomic(..));
                self.escape(procedure, self.union(if has_address { &args[1..] } else { &args }));
                Pointees::unknown()
            }
            _ if gives_number(function, inst) => Pointees::default(),
            Op::Binary(BinaryOp::Add | BinaryOp::Or) => {
                let mut sum = Pointees::default();
                for (at, term) in args.iter().map(|&arg| &self.sets[arg]).enumerate() {
                    let is_index = self.roles.is_index(procedure, inst.args[at], inst.args[1 - at]);
                    sum = if is_index { sum.with_index(term) } else { sum.union(term) };
                }
                if args.iter().any(|&arg| self.roles.of(arg) & DISTANCE != 0) { sum.rebased() } else { sum }
            }
            Op::Binary(BinaryOp::Sub) if self.roles.of(args[1]) == OTHER => {
                self.union(&args[..1]).with_index(&self.sets[args[1]])
            }
            Op::Binary(BinaryOp::Sub | BinaryOp::Xor) => self.union(&args).rebased(),
            Op::Binary(BinaryOp::And) if is_constant(1) => self.union(&args[..1]),
            Op::Select => self.union(&args[1..]),
            _ => self.union(&args),
        }
    }

    fn call(&mut self, caller: &FlatProcedure, call: &FlatCall) {
        let results = match call.target {
            FlatCallee::Known(callee, _) if !self.program.procedures[callee].is_runtime() => {
                return self.apply_summary(caller, call, &self.program.procedures[callee]);
            }
            FlatCallee::Routine(_) => self.union(&call.args),
            FlatCallee::Service(model) if model.allocates => {
                let block = |result| Pointees::of(MemObject::Heap(result));
                return call.results.iter().for_each(|&result| self.add(result, &block(result)));
            }
            FlatCallee::Service(model) => {
                let escaping = model.escaping.and_then(|word| call.args.get(word).copied());
                self.escape(caller, self.union(escaping.as_slice()));
                Pointees::unknown()
            }
            FlatCallee::Unseen { .. } | FlatCallee::Known(..) => {
                let passed = self.union(&call.args);
                self.escape(caller, passed.clone());
                let is_vouched = matches!(call.target, FlatCallee::Unseen { is_indirect: false, is_vouched: true });
                if is_vouched { passed.union(&Pointees::unknown()) } else { Pointees::unknown() }
            }
        };
        call.results.iter().for_each(|&result| self.add(result, &results));
    }

    fn apply_summary(&mut self, caller: &FlatProcedure, call: &FlatCall, callee: &FlatProcedure) {
        let stack = Pointees::stack(caller.position);
        let instantiate = |this: &Self, node: Node| {
            let actuals = call.args.iter().enumerate().map(|(index, &arg)| (formal_number(index), &this.sets[arg]));
            this.sets[node].instantiate(callee.position, actuals.chain([(CALLERS_STACK, &stack)]))
        };
        self.escape(caller, instantiate(self, callee.escaped));
        // A thread keeps its argument after the call, and any thread may get its result.
        if call.starts_thread() {
            self.escape(caller, self.union(&call.args));
            return self.escape(caller, instantiate(self, callee.results[0]));
        }
        for (&theirs, &ours) in callee.results.iter().zip(&call.results) {
            self.add(ours, &instantiate(self, theirs));
        }
    }
}

/// What a value points to if it is at a constant distance from Sp on entry.
fn in_stack(procedure: &FlatProcedure, value: Value) -> Option<Pointees> {
    let is_own = procedure.stack.entry_offset(value)? < 0;
    Some(if is_own { Pointees::of(MemObject::Frame(procedure.position)) } else { Pointees::stack(procedure.position) })
}
