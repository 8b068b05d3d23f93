//! The program as the analyses of secrets see it: each value has a `Node`, and each procedure is a list of statements.
//!
//! Calls, jumps and the runtime's starts of named procedures all become a `FlatCall`. Extra words become ordinary
//! arguments and results, and the arguments of edges become copies.
//!
//! ```text
//! jump g(x);             Call g(x) -> r...; Copy r... -> this procedure's results; Exit
//! call spawn(h, x);      Call h(x) -> THREAD_RESULT; Call spawn(h, x)
//! ```

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::smallvec;

use super::graph::{Grade, Node, Nodes};
use crate::base::{Span, graph};
use crate::front::check::exits::ExitTarget;
use crate::front::check::facts::{Facts, covers};
use crate::front::check::program::{Procedure, Program, extra_word, with_extra};
use crate::front::check::services::{Handling, Start};
use crate::ir::{
    Block, Convention, Exit, Function, Globals, Inst, Linkage, Op, RoutineKind, StackValues, Symbol, Value, ValueDef,
};
use crate::target::abi::REGISTER_WORDS;

#[derive(Clone, Copy)]
pub enum FlatCallee {
    /// The procedure at a position, and the grade of the call's edges: `Plain`, unless the runtime starts it.
    Known(usize, Grade),
    /// One of the runtime's procedures, called by the program.
    Service(Handling),
    /// A routine that stands in for an operator or a prim.
    Routine(RoutineKind),
    /// Code that the check cannot see. `is_vouched` says that the program has declared it `constant_time`.
    Unseen { is_indirect: bool, is_vouched: bool },
}

/// Where a call or jump is in its procedure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum IrCall {
    Inst(Inst),
    Exit(Block),
}

pub struct FlatCall {
    pub location: IrCall,
    pub target: FlatCallee,
    /// The callee's address.
    pub address: Node,
    /// Whether the callee can reach its caller's slots.
    pub passes_sp: bool,
    pub args: Nodes,
    pub results: Nodes,
    pub span: Span,
}

impl FlatCall {
    pub fn known_callee(&self) -> Option<usize> {
        if let FlatCallee::Known(position, _) = self.target { Some(position) } else { None }
    }

    pub fn starts_thread(&self) -> bool {
        self.results[..] == [Node::THREAD_RESULT]
    }
}

pub enum Statement {
    /// What an edge, an extra word or an exit hands on, or a value that lives across a call.
    Copy { from: Node, to: Node },
    /// Any instruction that is neither a call nor an access of an extra word.
    Inst(Inst),
    /// A call, a jump, or the runtime's start of a named procedure.
    Call(FlatCall),
    /// The end of a block that branches.
    Branch(Block),
    /// The end of a block that returns or jumps, with the words that come to its return address.
    Exit { block: Block, words: Nodes, destination: ExitTarget },
}

pub struct FlatProcedure<'a> {
    pub position: usize,
    pub function: &'a Function,
    pub facts: &'a Facts,
    pub stack: &'a StackValues,
    first_node: usize,
    pub params: Nodes,
    pub results: Nodes,
    /// Points to all that it stores the address of, or passes to unseen code.
    pub escaped: Node,
    /// In reverse postorder of their blocks.
    pub statements: Vec<Statement>,
    /// For a statement at which a loop begins, the index at which that loop ends; for any other, 0.
    pub loop_ends: Vec<usize>,
    /// It may be called by code that is not in the program, or nothing calls it.
    pub is_root: bool,
    /// The program may call it through a pointer.
    pub is_address_taken: bool,
}

impl FlatProcedure<'_> {
    pub fn is_runtime(&self) -> bool {
        self.function.attributes.runtime
    }

    pub fn node(&self, value: Value) -> Node {
        Node::new(self.first_node + value.index())
    }

    pub fn nodes(&self, values: &[Value]) -> Nodes {
        values.iter().map(|&value| self.node(value)).collect()
    }

    pub fn value(&self, node: Node) -> Option<Value> {
        node.index().checked_sub(self.first_node).filter(|&index| index < self.function.values.len()).map(Value::new)
    }

    pub fn values(&self, nodes: impl Iterator<Item = Node>) -> Vec<Value> {
        nodes.filter_map(|node| self.value(node)).collect()
    }

    pub fn insts(&self) -> impl Iterator<Item = Inst> {
        self.statements.iter().filter_map(|it| if let &Statement::Inst(inst) = it { Some(inst) } else { None })
    }

    pub fn calls(&self) -> impl Iterator<Item = &FlatCall> {
        self.statements.iter().filter_map(|it| if let Statement::Call(call) = it { Some(call) } else { None })
    }

    /// The parameters of each return point, without Sp.
    pub fn return_point_words(&self) -> impl Iterator<Item = Nodes> {
        self.function.return_points().map(|point| self.nodes(&self.function.blocks[point].params[1..]))
    }

    /// The Sp of its entry and of each return point.
    pub fn incoming_sps(&self) -> impl Iterator<Item = Value> {
        let entry = (self.function.convention == Convention::Cmm).then(|| self.function.entry());
        self.function.return_points().chain(entry).map(|block| self.function.blocks[block].params[0])
    }

    fn copy_value(&mut self, from: Value, to: Value) {
        self.statements.push(Statement::Copy { from: self.node(from), to: self.node(to) });
    }
}

pub struct FlatProgram<'a> {
    pub globals: &'a Globals,
    pub procedures: Vec<FlatProcedure<'a>>,
    pub node_count: usize,
}

impl<'a> FlatProgram<'a> {
    pub fn new(program: &'a Program) -> Self {
        let (globals, functions) = (&program.module.globals, program.module.functions.iter());
        let extra = functions.flat_map(|function| function.insts.values().filter_map(|it| extra_word(function, it)));
        let extra_words = extra.max().map_or(0, |last| last + 1);
        let mut is_address_taken = SecondaryMap::new();
        globals.addresses_in_data().for_each(|symbol| is_address_taken[symbol] = true);
        let mut flattener = Flattener { program, extra_words, is_address_taken, node_count: Node::PREDEFINED };
        let mut procedures = Vec::from_iter((0..program.procedures.len()).map(|position| flattener.flatten(position)));
        let has_callers = has_callers(&procedures);
        for (procedure, has_callers) in procedures.iter_mut().zip(has_callers) {
            let symbol = procedure.function.symbol;
            procedure.is_address_taken = flattener.is_address_taken[symbol];
            procedure.is_root = globals.symbols[symbol].exported || !has_callers;
        }
        Self { globals, procedures, node_count: flattener.node_count }
    }
}

/// For each procedure, whether a call from outside its cycle of recursion leads to it.
fn has_callers(procedures: &[FlatProcedure]) -> Vec<bool> {
    let callees = |position: usize| procedures[position].calls().filter_map(FlatCall::known_callee);
    let mut is_called = vec![false; procedures.len()];
    for members in graph::components(procedures.len(), callees).iter().rev() {
        let is_entered = members.iter().any(|&member| is_called[member]);
        members.iter().flat_map(|&member| callees(member)).for_each(|callee| is_called[callee] = true);
        members.iter().for_each(|&member| is_called[member] = is_entered);
    }
    is_called
}

struct Flattener<'a> {
    program: &'a Program<'a>,
    /// The most that any procedure takes or gives.
    extra_words: usize,
    /// Unlike in `ir::call_graph`, naming a procedure to `spawn` or `try` is a call of it, and does not count here.
    is_address_taken: SecondaryMap<Symbol, bool>,
    node_count: usize,
}

impl<'a> Flattener<'a> {
    fn fresh(&mut self, count: usize) -> Nodes {
        self.node_count += count;
        (self.node_count - count..self.node_count).map(Node::new).collect()
    }

    fn flatten(&mut self, position: usize) -> FlatProcedure<'a> {
        let Procedure { function, facts, cfg, stack, exits } = &self.program.procedures[position];
        let first_node = self.node_count;
        self.node_count += function.values.len();
        let mut procedure = FlatProcedure {
            position,
            function,
            facts,
            stack,
            first_node,
            params: Nodes::new(),
            results: self.fresh(REGISTER_WORDS + self.extra_words),
            escaped: self.fresh(1)[0],
            statements: Vec::new(),
            loop_ends: Vec::new(),
            is_root: false,
            is_address_taken: false,
        };
        let is_cmm = function.convention == Convention::Cmm;
        let extra_params = self.fresh(if is_cmm { self.extra_words } else { 0 });
        procedure.params = procedure.nodes(&function.blocks[function.entry()].params[usize::from(is_cmm)..]);
        procedure.params.extend_from_slice(&extra_params);

        let mut starts = SecondaryMap::<Block, Option<usize>>::new();
        for &block in &cfg.order {
            starts[block] = Some(procedure.statements.len());
            let mut extra = if block == function.entry() { extra_params.clone() } else { Nodes::new() };
            function.blocks[block].insts.iter().for_each(|&inst| self.instruction(&mut procedure, inst, &mut extra));
            self.terminator(&mut procedure, block, exits.destinations[block], &extra);
            let end = procedure.statements.len();
            procedure.loop_ends.resize(end + 1, 0);
            let back_edges = function.successors(block).filter_map(|successor| starts[successor]);
            back_edges.for_each(|start| procedure.loop_ends[start] = end);
        }
        // A return point may follow any jump.
        if function.return_points().next().is_some() {
            procedure.loop_ends[0] = procedure.statements.len();
        }
        procedure
    }

    fn take_addresses(&mut self, function: &Function, values: impl IntoIterator<Item = Value>) {
        for value in values {
            if let ValueDef::Address(symbol, _) = function.values[value] {
                self.is_address_taken[symbol] |= !function.attributes.runtime;
            }
        }
    }

    /// `extra` has the extra words that the context block now holds.
    fn instruction(&mut self, procedure: &mut FlatProcedure, id: Inst, extra: &mut Nodes) {
        let (function, inst) = (procedure.function, &procedure.function.insts[id]);
        if let Some(call) = inst.call() {
            let (mut args, mut results) = (procedure.nodes(call.words), procedure.nodes(call.results));
            if let (Some(before), Some(after)) = (inst.cmm_call(), inst.cmm_results()) {
                inst.roots().chain([(before.sp, after.sp)]).for_each(|(from, to)| procedure.copy_value(from, to));
                args = with_extra(args.into_iter(), extra);
                *extra = self.fresh(if results.len() == REGISTER_WORDS { self.extra_words } else { 0 });
                results.extend_from_slice(extra);
            }
            let routine = if let Op::CCall(info) = &inst.op { info.routine } else { None };
            let target = routine.map_or_else(|| self.resolve(procedure, call.callee), FlatCallee::Routine);
            let (location, address, passes_sp) = (IrCall::Inst(id), procedure.node(call.callee), inst.sp().is_some());
            self.call(procedure, FlatCall { location, target, address, passes_sp, args, results, span: inst.span });
        } else if !matches!(inst.op, Op::Bind { .. }) {
            self.take_addresses(function, inst.args.iter().copied());
            match extra_word(function, inst) {
                Some(index) if inst.op.is_load() => {
                    let to = procedure.node(inst.results[0]);
                    procedure.statements.extend(extra.get(index).map(|&from| Statement::Copy { from, to }));
                }
                Some(index) => {
                    // The store of the first one begins a new list.
                    let word = procedure.node(inst.args[1]);
                    extra.resize(index, word);
                    extra.push(word);
                }
                None => procedure.statements.push(Statement::Inst(id)),
            }
        }
    }

    fn terminator(&mut self, procedure: &mut FlatProcedure, block: Block, destination: ExitTarget, extra: &[Node]) {
        let (function, exit) = (procedure.function, &procedure.function.blocks[block].terminator);
        let words = if let Some(jump) = exit.jump() {
            let (target, address) = (self.resolve(procedure, jump.callee), procedure.node(jump.callee));
            let (location, args) = (IrCall::Exit(block), with_extra(procedure.nodes(jump.words).into_iter(), extra));
            let (words, span) = (self.fresh(procedure.results.len()), exit.span);
            let call = FlatCall { location, target, address, passes_sp: true, args, results: words.clone(), span };
            self.call(procedure, call);
            words
        } else {
            self.take_addresses(function, exit.uses());
            for edge in &exit.edges {
                let params = &function.blocks[edge.target].params;
                edge.args.iter().zip(params).for_each(|(&arg, &param)| procedure.copy_value(arg, param));
            }
            match (exit.exit, exit.xret()) {
                (_, Some(xret)) => with_extra(procedure.nodes(xret.words).into_iter(), extra),
                (Exit::Return, _) => procedure.nodes(&exit.args),
                (Exit::Goto | Exit::Enter | Exit::Unreachable, _) => return,
                _ => return procedure.statements.push(Statement::Branch(block)),
            }
        };
        let copies = words.iter().zip(&procedure.results).map(|(&from, &to)| Statement::Copy { from, to });
        procedure.statements.extend(copies);
        procedure.statements.push(Statement::Exit { block, words, destination });
    }

    /// The position of the procedure that a value names, unless it is weak, or a hook that the runtime calls.
    fn position(&self, caller: &Function, value: Value) -> Option<usize> {
        let (symbol, module) = (caller.as_symbol(value)?, self.program.module);
        let position = self.program.positions[symbol]?;
        let is_hook = caller.attributes.runtime && !module.functions[position].attributes.runtime;
        if is_hook || module.globals.symbols[symbol].linkage == Linkage::Weak { None } else { Some(position) }
    }

    fn resolve(&self, caller: &FlatProcedure, callee: Value) -> FlatCallee {
        let (function, globals) = (caller.function, &self.program.module.globals);
        let Some(symbol) = function.as_symbol(callee) else {
            let vouched = &caller.facts.remarks.vouched_targets;
            let is_vouched = matches!(function.values[callee], ValueDef::Result(inst) if covers(vouched, inst));
            return FlatCallee::Unseen { is_indirect: true, is_vouched };
        };
        let is_vouched = || globals.constant_time.contains(&globals.symbols[symbol].name);
        match (self.program.services[symbol], self.position(function, callee)) {
            (Some(service), _) if !caller.is_runtime() => FlatCallee::Service(service.handling),
            (_, Some(position)) => FlatCallee::Known(position, Grade::Plain),
            _ => FlatCallee::Unseen { is_indirect: false, is_vouched: is_vouched() },
        }
    }

    /// Adds a call. If it has the runtime start a named procedure, a call of that procedure goes before it, and takes
    /// over all that the service does with that procedure and its argument.
    fn call(&mut self, procedure: &mut FlatProcedure, mut call: FlatCall) {
        let (function, mut args) = (procedure.function, procedure.values(call.args.iter().copied()));
        if let FlatCallee::Service(model @ Handling { starts: Some(start), .. }) = call.target
            && let Some(&[started, argument, ref more @ ..]) = call.args.get(model.started..)
            && let Some(position) = procedure.value(started).and_then(|started| self.position(function, started))
        {
            let is_plain = more.is_empty() && model.started == 0;
            let target = FlatCallee::Known(position, if is_plain { Grade::Direct } else { Grade::Stored });
            let results = match start {
                Start::Call => call.results.iter().copied().take(1).collect(),
                Start::Thread => smallvec![Node::THREAD_RESULT],
            };
            let started = FlatCall { target, passes_sp: false, args: smallvec![argument], results, ..call };
            procedure.statements.push(Statement::Call(started));
            let rest = Handling { escaping: None, calls_back: false, relays_result: false, ..model };
            call.target = FlatCallee::Service(rest);
            args.remove(model.started);
        }
        if !matches!(call.target, FlatCallee::Routine(_)) {
            self.take_addresses(function, args);
        }
        procedure.statements.push(Statement::Call(call));
    }
}
