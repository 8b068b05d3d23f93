//! Builds the graph and lists the sinks, one procedure at a time. `calls` has the part that joins procedures.

mod calls;

use rustc_hash::FxHashMap;

use super::graph::{Grade, Graph};
use super::memory::{Memory, Presumption, Region, hop, origin};
use super::pointers::{Object, Pointers, Targets};
use super::program::{Node, Procedure, Program, Step};
use super::sinks::{Leak, PRESUMED, Receiver, Sink};
use crate::base::source::Span;
use crate::ir::stack_values::Base;
use crate::ir::{Access, AtomicOp, Definition, Inst, InstData, Op, SystemOp, ValueDef};
use crate::target::Cpu;
use crate::target::abi::{RUNTIME_PREFIX, context};

pub struct Flows {
    pub graph: Graph,
    /// Every secret comes from here.
    pub source: Node,
    pub sinks: Vec<Sink>,
}

/// What passes between the procedures that are entered by their addresses and the code that enters them.
struct Hub {
    results: Node,
    /// Words that are returned to some other place than the caller's return address.
    strays: Node,
    /// That a `secret` procedure makes such a call.
    reached: Node,
    /// The callers' slots, before and after.
    stack_before: Node,
    stack_after: Node,
    /// What the addresses that are plainly stored in memory lead to.
    linked: Node,
}

struct Tracer<'a> {
    program: &'a Program<'a>,
    pointers: &'a Pointers,
    cpu: Cpu,
    memory: Memory<'a>,
    sinks: Vec<Sink>,
    hub: Hub,
    /// For each of the runtime's procedures, an output that stands for all its sinks.
    observed: Vec<Node>,
    position: usize,
    is_in_loop: bool,
    /// What the present procedure stores in each slot, which it may return through.
    slots: FxHashMap<(Base, i32), Node>,
}

impl Flows {
    pub fn new(program: &Program, pointers: &Pointers, cpu: Cpu) -> Self {
        let mut memory = Memory::new(program, pointers);
        let graph = &mut memory.graph;
        let [strays, reached, stack_before, stack_after, linked] = [(); 5].map(|()| graph.shared_node());
        let hub = Hub { results: graph.shared_node(), strays, reached, stack_before, stack_after, linked };
        graph.share(program.thread_result);
        let observed = program.procedures.iter().map(|_| graph.node()).collect();
        let (sinks, slots) = Default::default();
        let mut tracer =
            Tracer { program, pointers, cpu, memory, sinks, hub, observed, position: 0, is_in_loop: false, slots };
        for address in program.globals.data.values().flat_map(|block| &block.addresses) {
            let region = Targets::of(pointers.object(program.globals, address.symbol)).into();
            tracer.memory.read(0, &region, linked, Presumption::None, None);
        }
        for position in 0..program.procedures.len() {
            (tracer.position, tracer.slots) = (position, FxHashMap::default());
            tracer.trace();
        }
        Flows { source: tracer.memory.source, graph: tracer.memory.graph, sinks: tracer.sinks }
    }
}

impl<'a> Tracer<'a> {
    fn procedure(&self) -> &'a Procedure<'a> {
        &self.program.procedures[self.position]
    }

    /// The runtime's memory is not followed: it holds a secret only after a warning.
    fn is_in_runtime(&self) -> bool {
        self.procedure().function.attributes.runtime
    }

    fn trace(&mut self) {
        let procedure = self.procedure();
        self.ways_in();
        self.memory.has_stored = false;
        let mut loop_end = 0;
        for (index, step) in procedure.steps.iter().enumerate() {
            if index >= loop_end {
                self.memory.advance();
            }
            loop_end = loop_end.max(procedure.loop_ends[index]);
            self.is_in_loop = index < loop_end;
            self.memory.has_stored |= self.is_in_loop;
            match step {
                &Step::Copy { from, to } => self.memory.graph.edge(from, to, Grade::Plain, None),
                &Step::Inst(inst) => self.instruction(inst),
                Step::Call(call) => self.call(call),
                &Step::Branch(block) => {
                    let exit = &procedure.function.blocks[block].terminator;
                    self.sink(&procedure.nodes(&exit.args), Leak::Condition, exit.span);
                }
                Step::Leave { block, words, destination } => self.leave(*block, words, *destination),
            }
        }
    }

    fn sink(&mut self, nodes: &[Node], leak: Leak, span: Span) {
        for &node in nodes {
            match self.is_in_runtime() {
                true => self.memory.graph.edge(node, self.observed[self.position], Grade::Plain, None),
                false => self.sinks.push(Sink { node, leak, span }),
            }
        }
    }

    fn join(&mut self, from: &[Node], to: &[Node], grade: Grade) {
        for &from in from {
            to.iter().for_each(|&to| self.memory.graph.edge(from, to, grade, None));
        }
    }

    fn instruction(&mut self, id: Inst) {
        let procedure = self.procedure();
        let (inst, remarks) = (&procedure.function.insts[id], &procedure.analysis.facts.remarks);
        let (args, results, span) = (procedure.nodes(&inst.args), procedure.nodes(&inst.results), inst.span);
        match &inst.op {
            op if op.access().is_some() || matches!(op, Op::Atomic(..)) => {
                self.sink(&args[..1], Leak::Address, span);
                if !self.is_in_runtime() {
                    self.access(inst, &args[1..], &results);
                }
            }
            Op::SetSp => self.sink(&args, Leak::StackPointer, span),
            Op::System(_) if self.is_in_runtime() => {}
            Op::System(SystemOp::Semihost) => self.hand_over(&args, Receiver::Other, span),
            Op::System(_) => self.sink(&args, Leak::Unseen(Receiver::Other), span),
            Op::Declassify if !remarks.vouches(id) => {}
            op => {
                if *op == Op::Classify {
                    let origin = Some(origin(span, "it comes from here"));
                    self.memory.graph.edge(self.memory.source, results[0], Grade::Plain, origin);
                }
                if let Some(leak) = Leak::of(op, self.cpu)
                    && !super::divide::is_by_constant(procedure.function, remarks, id)
                {
                    self.sink(&args, leak, span);
                }
                self.join(&args, &results, Grade::Plain);
            }
        }
    }

    /// How memory is taken that the present procedure has something else read: a callee, or a block prim.
    fn presumption(&self, span: Span) -> Presumption {
        match self.procedure().function.attributes.secret {
            true => Presumption::Secret(Grade::Stored, origin(span, PRESUMED)),
            false => Presumption::IfReached,
        }
    }

    /// A new node for what a region holds.
    fn contents(&mut self, region: &Region, span: Span) -> Node {
        let node = self.memory.graph.node();
        self.memory.read(self.position, region, node, self.presumption(span), None);
        node
    }

    /// All that an address may lead to, where it is surely used as one.
    fn pointee(&self, address: Node) -> Region {
        let targets = self.pointers.targets(address);
        if targets.is_empty() { Targets::of(Object::Absolute) } else { targets.clone() }.into()
    }

    fn region(&self, inst: &InstData, access: Access) -> Region {
        let (procedure, globals) = (self.procedure(), self.program.globals);
        let address = inst.args[0];
        let (targets, offset) =
            match (procedure.analysis.stack.entry_offset(address), procedure.function.values[address]) {
                (Some(offset), _) => (Targets::slot(self.position, offset.wrapping_add(access.offset)), offset),
                (_, ValueDef::Const(word)) => (Targets::of(Object::Absolute), word as i32),
                (_, ValueDef::Address(symbol, offset)) => {
                    let start = match globals.symbols[symbol].definition {
                        Definition::Data { offset, .. } => offset,
                        _ => 0,
                    };
                    (Targets::of(self.pointers.object(globals, symbol)), offset.wrapping_add_unsigned(start))
                }
                _ => return self.pointee(procedure.node(address)),
            };
        let first = offset.wrapping_add(access.offset);
        let words = Some(first >> 2..=first.saturating_add_unsigned(access.size.bytes() - 1) >> 2);
        Region { is_device: access.volatile && targets.objects[..] == [Object::Absolute], targets, words }
    }

    /// A load, a store or an atomic operation.
    fn access(&mut self, inst: &InstData, stored: &[Node], loaded: &[Node]) {
        let (procedure, span) = (self.procedure(), inst.span);
        if procedure.function.definition(inst.args[0]).is_some_and(|address| address.op == Op::Context) {
            if inst.op.access().is_some_and(|access| access.offset == context::SP_LIM) {
                self.sink(stored, Leak::Unseen(Receiver::Other), span);
            }
            return;
        }
        let access = match inst.op {
            Op::Atomic(_, size) => Access { secret: procedure.function.attributes.secret, ..Access::new(size, 0) },
            _ => inst.op.access().unwrap_or(Access::word(0)),
        };
        let region = self.region(inst, access);
        for &to in loaded.iter().filter(|_| !access.public) {
            let presumption = self.presumption_of_load(inst, access);
            self.memory.read(self.position, &region, to, presumption, hop(span, "it is loaded here"));
        }
        if !stored.is_empty() && !self.is_in_loop {
            self.memory.advance();
        }
        for &from in stored {
            self.memory.write(self.position, from, &region, hop(span, "it is stored here"));
            if procedure.value(from).is_some_and(|word| self.pointers.is_plain_address(procedure, word)) {
                let linked = self.contents(&self.pointee(from), span);
                self.memory.graph.edge(linked, self.hub.linked, Grade::Stored, hop(span, "its address is stored here"));
            }
        }
        if let (Some((base, offset)), Some(&word)) = (procedure.analysis.stack.exact(inst.args[0]), stored.first()) {
            let slot = self.slot(base, offset.wrapping_add(access.offset));
            self.memory.graph.edge(word, slot, Grade::Stored, hop(span, "it is stored here"));
        }
        if access.public {
            self.sink(stored, Leak::PublicMemory, span);
        }
        if let Op::Atomic(AtomicOp::CompareExchange, _) = inst.op {
            self.sink(&[stored[0], loaded[0]], Leak::CompareExchange, span);
        }
    }

    fn slot(&mut self, base: Base, offset: i32) -> Node {
        *self.slots.entry((base, offset)).or_insert_with(|| self.memory.graph.node())
    }

    fn presumption_of_load(&self, inst: &InstData, access: Access) -> Presumption {
        let procedure = self.procedure();
        let slot = procedure.analysis.stack.entry_slot(inst);
        let is_register = matches!(procedure.function.values[inst.args[0]], ValueDef::Address(symbol, _)
            if self.program.globals.symbols[symbol].name.starts_with(RUNTIME_PREFIX));
        match () {
            // The return address, `Hp` and `HpLim`.
            _ if slot == Some(0) || is_register => Presumption::None,
            _ if access.secret => Presumption::Secret(Grade::Plain, origin(inst.span, "it comes from here")),
            // A helper's own slots are its variables, and every store to them is seen.
            _ if matches!(inst.op, Op::XLoad(_)) && slot.is_some_and(|slot| slot < 0) => Presumption::None,
            _ => Presumption::IfReached,
        }
    }
}
