//! Builds the value-flow graph and lists the sinks, one procedure at a time.
//!
//! Each statement adds edges from what it reads to what it defines, and a sink for each operand that its time depends
//! on. This file handles instructions; `memory` has the nodes for memory, and `calls` the edges between procedures.
//!
//! ```text
//! W_ y = x ^ k;            x -> y, k -> y
//! W_[cell + 4] = y;        y -> word 1 of cell
//! W_ z = W_[cell + i];     all of cell -> z; the address is a sink
//! ```

mod calls;
mod memory;

use rustc_hash::FxHashMap;

use self::memory::{ALL, Field, INDEXED, NodeKey};
use super::divide;
use super::flat::{FlatProcedure, FlatProgram, Statement};
use super::graph::{FlowGraph, Grade, Node, note, origin};
use super::objects::{CALLERS_STACK, MemObject, Pointees};
use super::points_to::PointsTo;
use super::sinks::{Leak, Sink};
use crate::base::Span;
use crate::front::check::facts::covers;
use crate::ir::{Access, AtomicOp, Definition, Inst, InstData, Op, SystemOp, ValueDef};
use crate::target::Core;
use crate::target::abi::{RUNTIME_PREFIX, context};

struct FlowBuilder<'a> {
    program: &'a FlatProgram<'a>,
    points_to: &'a PointsTo<'a>,
    core: &'a Core,
    graph: FlowGraph,
    sinks: Vec<Sink>,
    /// The newest version of each, with the epoch in which it was made.
    nodes: FxHashMap<NodeKey, (Node, u32)>,
    epoch: u32,
    /// The present procedure. The fields after it describe the present statement.
    procedure: &'a FlatProcedure<'a>,
    is_in_loop: bool,
    /// The procedure may have stored something by now.
    has_stored: bool,
}

/// The program must have a procedure.
pub fn build(program: &FlatProgram, points_to: &PointsTo, core: &Core) -> (FlowGraph, Vec<Sink>) {
    let mut builder = FlowBuilder {
        program,
        points_to,
        core,
        graph: FlowGraph::new(program.node_count),
        sinks: Vec::new(),
        nodes: FxHashMap::default(),
        epoch: 0,
        procedure: &program.procedures[0],
        is_in_loop: false,
        has_stored: false,
    };
    builder.graph.edge(Node::UNKNOWN_STORES, Node::UNKNOWN_LOADS, Grade::Stored, None);
    for symbol in program.globals.addresses_in_data() {
        builder.read(&Pointees::of(points_to.object(symbol)), ALL, Node::STORED_POINTEES, None);
    }
    program.procedures.iter().for_each(|procedure| builder.add_procedure(procedure));
    (builder.graph, builder.sinks)
}

impl<'a> FlowBuilder<'a> {
    fn add_procedure(&mut self, procedure: &'a FlatProcedure) {
        self.procedure = procedure;
        if !procedure.is_runtime() {
            self.implicit_callers();
        }
        self.has_stored = false;
        let mut loop_end = 0;
        for (index, statement) in procedure.statements.iter().enumerate() {
            self.epoch += u32::from(index >= loop_end);
            loop_end = loop_end.max(procedure.loop_ends[index]);
            self.is_in_loop = index < loop_end;
            self.has_stored |= self.is_in_loop;
            match statement {
                &Statement::Copy { from, to } => self.graph.edge(from, to, Grade::Plain, None),
                &Statement::Inst(inst) => self.instruction(inst),
                Statement::Call(call) => self.call(call),
                &Statement::Branch(block) => {
                    let exit = &procedure.function.blocks[block].terminator;
                    self.sink(&procedure.nodes(&exit.args), Leak::CONDITION, exit.span);
                }
                Statement::Exit { block, words, destination } => self.exit(*block, words, *destination),
            }
        }
    }

    /// A sink inside the runtime is reported at the program's call that leads to it.
    fn sink(&mut self, nodes: &[Node], leak: Leak, span: Span) {
        if self.procedure.is_runtime() {
            let sinks = self.node(NodeKey::Sinks(self.procedure.position));
            self.graph.connect(nodes, &[sinks], Grade::Plain, None);
        } else {
            self.sinks.extend(nodes.iter().map(|&node| Sink { node, leak, span }));
        }
    }

    fn instruction(&mut self, id: Inst) {
        let procedure = self.procedure;
        let (inst, secret) = (&procedure.function.insts[id], procedure.function.attributes.secret);
        let (args, results, span) = (procedure.nodes(&inst.args), procedure.nodes(&inst.results), inst.span);
        if let Some(leak) = Leak::of(&inst.op, self.core)
            && !divide::is_by_constant(procedure, id)
        {
            self.sink(&args, leak, span);
        }
        match inst.op {
            Op::Load(access) | Op::Store(access) | Op::XLoad(access) | Op::XStore(access) => self.access(inst, access),
            Op::Atomic(_, size) => self.access(inst, Access { secret, ..Access::new(size, 0) }),
            Op::SetSp => self.sink(&args, Leak::STACK_POINTER, span),
            Op::System(_) if procedure.is_runtime() => {}
            Op::System(SystemOp::Semihost) => self.pass_to_unseen(&args, Leak::UNSEEN, span),
            Op::System(_) => self.sink(&args, Leak::UNSEEN, span),
            // `%constant_time` is lowered to a `Declassify` too, but a secret call target stays a leak.
            Op::Declassify if !covers(&procedure.facts.remarks.vouched_targets, id) => {}
            Op::Classify => {
                self.graph.edge(Node::SOURCE, results[0], Grade::Plain, origin(span, "it comes from here"));
                self.graph.edge(args[0], results[0], Grade::Plain, None);
            }
            Op::Claim(_) => {}
            ref op if op.is_pure() || *op == Op::InStack => self.graph.connect(&args, &results, Grade::Plain, None),
            ref op => unreachable!("the taint analysis has no rule for {op:?}"),
        }
    }

    /// What a value points to, where it is surely used as an address.
    fn dereference(&self, address: Node) -> Pointees {
        let pointees = &self.points_to.sets[address];
        if pointees.is_empty() { Pointees::of(MemObject::Absolute) } else { pointees.clone() }
    }

    /// The object that an access touches and the offset in that, if both are constant.
    fn exact_location(&self, inst: &InstData, access: Access) -> Option<(Pointees, i32)> {
        let (procedure, address) = (self.procedure, inst.args[0]);
        let (pointees, offset) = match (procedure.stack.entry_offset(address), procedure.function.values[address]) {
            // The return address counts as part of the procedure's own frame.
            (Some(offset), _) if offset.wrapping_add(access.offset) >= 4 => (Pointees::formal(CALLERS_STACK), offset),
            (Some(offset), _) => (Pointees::of(MemObject::Frame(procedure.position)), offset),
            (_, ValueDef::Const(word)) => (Pointees::of(MemObject::Absolute), word as i32),
            (_, ValueDef::Address(symbol, offset)) => {
                let definition = self.program.globals.symbols[symbol].definition;
                let start = if let Definition::Data { offset, .. } = definition { offset } else { 0 };
                (Pointees::of(self.points_to.object(symbol)), offset.wrapping_add_unsigned(start))
            }
            _ => return None,
        };
        Some((pointees, offset.wrapping_add(access.offset)))
    }

    /// A load, a store or an atomic operation.
    fn access(&mut self, inst: &InstData, access: Access) {
        let (procedure, address, span) = (self.procedure, inst.args[0], inst.span);
        let (stored, loaded) = (procedure.nodes(&inst.args[1..]), procedure.nodes(&inst.results));
        self.sink(&[procedure.node(address)], Leak::ADDRESS, span);
        // The runtime's memory is not followed: a secret gets there only after a warning.
        if procedure.is_runtime() {
            return;
        }
        if procedure.function.definition(address).is_some_and(|address| address.op == Op::Context) {
            if access.offset == context::SP_LIM {
                self.sink(&stored, Leak::UNSEEN, span);
            }
            return;
        }
        let (pointees, read, written) = match self.exact_location(inst, access) {
            Some((pointees, offset)) => {
                let last = offset.saturating_add_unsigned(access.size.bytes() - 1);
                let words: Vec<Field> = (offset >> 2..=last >> 2).map(Field::Word).collect();
                // A device's register holds only what is stored at this very address.
                let is_device = access.volatile && pointees.objects[..] == [MemObject::Absolute];
                (pointees, if is_device { words.clone() } else { [&words, INDEXED].concat() }, words)
            }
            None => (self.dereference(procedure.node(address)), ALL.to_vec(), INDEXED.to_vec()),
        };
        if !access.public {
            loaded.iter().for_each(|&to| self.load(inst, access, &pointees, &read, to));
        }
        if stored.is_empty() {
            return;
        }
        self.begin_store();
        for (&word, &from) in inst.args[1..].iter().zip(&stored) {
            self.write(from, &pointees, &written, note(span, "it is stored here"));
            if self.points_to.is_pointer(procedure, word) {
                let contents = self.contents(&self.dereference(from), span);
                let how = note(span, "its address is stored here");
                self.graph.edge(contents, Node::STORED_POINTEES, Grade::Stored, how);
            }
        }
        if let Some((base, offset)) = procedure.stack.exact(address) {
            let slot = self.node(NodeKey::Slot(procedure.position, base, offset.wrapping_add(access.offset)));
            self.graph.edge(stored[0], slot, Grade::Stored, note(span, "it is stored here"));
        }
        if access.public {
            self.sink(&stored, Leak::PUBLIC_MEMORY, span);
        }
        if let Op::Atomic(AtomicOp::CompareExchange, _) = inst.op {
            self.sink(&[stored[0], loaded[0]], Leak::COMPARE_EXCHANGE, span);
        }
    }

    /// Besides what is seen to be stored there, writable memory is presumed secret in and below a `secret` procedure.
    fn load(&mut self, inst: &InstData, access: Access, pointees: &Pointees, fields: &[Field], to: Node) {
        let loaded = note(inst.span, "it is loaded here");
        self.read(pointees, fields, to, loaded);
        let is_heap_register = matches!(self.procedure.function.values[inst.args[0]], ValueDef::Address(symbol, _)
            if self.program.globals.symbols[symbol].name.starts_with(RUNTIME_PREFIX));
        let from_here = origin(inst.span, "it comes from here");
        match self.procedure.stack.entry_slot(inst) {
            // The return address, `Hp` and `HpLim` are public.
            slot if slot == Some(0) || is_heap_register => {}
            _ if access.secret => self.taint_if_writable(pointees, to, Grade::Plain, from_here),
            // A helper's own slots are its variables, and every store to them is seen.
            Some(..0) if matches!(inst.op, Op::XLoad(_)) => {}
            _ => self.taint_if_reached(pointees, to, loaded),
        }
    }
}
