//! The edges between procedures, and the sinks where a secret is passed to code that the check cannot see.
//!
//! A direct call has edges of its own for the arguments, for the memory behind each of them, and for the results:
//!
//! ```text
//! copy(W_ to, W_ from) { W_[to] = W_[from]; }     input `from` -> the load -> output `to`
//! call copy(a, key);                              key's block -> input `from`; output `to` -> a's block
//! ```
//!
//! An indirect call may enter any procedure whose address is taken. Such calls all meet those procedures in a few
//! global nodes, such as `Node::INDIRECT_RESULTS`, which keeps the graph linear in the size of the program.

use super::FlowBuilder;
use super::memory::{ALL, INDEXED, Input, NodeKey};
use crate::base::Span;
use crate::front::check::exits::ExitTarget;
use crate::front::check::secrets::flat::{FlatCall, FlatCallee, IrCall};
use crate::front::check::secrets::graph::{CallId, Grade, Node, Note, note, origin};
use crate::front::check::secrets::objects::{CALLERS_STACK, MemObject, Pointees, formal_number};
use crate::front::check::secrets::roles::DISTANCE;
use crate::front::check::secrets::sinks::{Leak, PRESUMED};
use crate::front::check::services::Handling;
use crate::ir::{Block, Definition, InstData, Op, RoutineKind};
use crate::target::abi::MAX_WORDS;

const REACHES: &str = "it reaches this call";

/// A caller's nodes for the memory behind one pointer that it passes. They match the callee's `Input`s and output.
#[derive(Clone, Copy)]
struct PassedMemory {
    initial: Node,
    contents: Node,
    writable: Node,
    after: Node,
}

impl FlowBuilder<'_> {
    /// Connects the present procedure to the callers that do not name it, and to its own return points.
    pub(super) fn implicit_callers(&mut self) {
        let (procedure, position) = (self.procedure, self.procedure.position);
        for params in procedure.return_point_words() {
            let returned = procedure.results.iter().zip(&params);
            returned.for_each(|(&from, &to)| self.graph.edge(from, to, Grade::Direct, None));
            self.graph.connect(&[Node::NON_LOCAL_RESULTS], &params, Grade::Indirect, None);
        }
        if procedure.is_root {
            let (id, outside) = self.implicit_call(&Pointees::of(MemObject::Outside(position)));
            self.bind(id, position, CALLERS_STACK, outside, Span::default());
        }
        if procedure.is_address_taken {
            let (id, _) = self.implicit_call(&Pointees::unknown());
            let (contents, after) = (Node::INDIRECT_STACK_IN, Node::INDIRECT_STACK_OUT);
            let stack = PassedMemory { initial: contents, contents, writable: Node::SOURCE, after };
            self.bind(id, position, CALLERS_STACK, stack, Span::default());
            let reached = self.input(position, Input::Reached);
            self.graph.call_edge(id, Node::INDIRECT_REACHED, reached, Grade::Stored, None);
            for (index, &param) in procedure.params.iter().enumerate() {
                self.graph.call_edge(id, Node::NON_LOCAL_RESULTS, (param, argument_bit(index)), Grade::Stored, None);
            }
            let returned = note(procedure.function.span, "this procedure returns it, and its address is taken");
            self.graph.connect(&procedure.results, &[Node::INDIRECT_RESULTS], Grade::Indirect, returned);
        }
    }

    /// A call of the present procedure in which every parameter may point into this memory.
    fn implicit_call(&mut self, pointees: &Pointees) -> (CallId, PassedMemory) {
        let (id, contents, after) = (self.graph.call(), self.graph.global_node(), self.graph.global_node());
        self.read(pointees, ALL, contents, None);
        self.write(after, pointees, INDEXED, None);
        // What comes from outside the program is public on entry, whatever an earlier call has stored in it.
        let initial = if pointees.is_unknown() { contents } else { self.graph.node() };
        let memory = PassedMemory { initial, contents, writable: Node::SOURCE, after };
        for number in 0..self.procedure.params.len().min(CALLERS_STACK) {
            self.bind(id, self.procedure.position, number, memory, Span::default());
        }
        (id, memory)
    }

    /// Connects the memory that a call passes to one of the callee's formal pointers.
    fn bind(&mut self, id: CallId, callee: usize, number: usize, memory: PassedMemory, span: Span) {
        let inputs = [Input::Initial, Input::Contents, Input::Writable];
        let [initial, contents, writable] = inputs.map(|input| self.input(callee, input(number)));
        let output = self.node(NodeKey::Output(callee, number));
        let note = |text| if span.is_nowhere() { None } else { note(span, text) };
        self.graph.call_edge(id, memory.initial, initial, Grade::Stored, note("its address is passed on here"));
        self.graph.call_edge(id, memory.contents, contents, Grade::Stored, note("its address is passed on here"));
        self.graph.call_edge(id, memory.writable, writable, Grade::Plain, None);
        self.graph.return_edge(id, output, memory.after, Grade::Stored, note("this call stores it"));
    }

    /// A node that is tainted where a `secret` procedure has reached this call.
    fn reached(&mut self, span: Span) -> Node {
        if !self.procedure.function.attributes.secret {
            return self.node(NodeKey::Input(self.procedure.position, Input::Reached));
        }
        let node = self.graph.node();
        self.graph.edge(Node::SOURCE, node, Grade::Stored, origin(span, PRESUMED));
        node
    }

    pub(super) fn call(&mut self, call: &FlatCall) {
        self.sink(&[call.address], Leak::CALL_TARGET, call.span);
        match call.target {
            FlatCallee::Known(callee, grade) => self.known_call(call, callee, grade),
            FlatCallee::Routine(kind) => self.routine(&call.args, kind, call.span),
            _ if self.procedure.is_runtime() => {}
            FlatCallee::Service(model) => self.service(call, model),
            FlatCallee::Unseen { is_indirect, is_vouched } => {
                match (is_vouched, is_indirect) {
                    (true, _) => self.vouched_call(call),
                    (false, true) => self.pass_to_unseen(&call.args, Leak::INDIRECT_CALL, call.span),
                    (false, false) => self.imported_call(call),
                }
                if is_indirect || call.args.iter().any(|&argument| self.is_procedure(argument)) {
                    self.indirect_call(call.passes_sp, call.span, note(call.span, REACHES));
                    self.indirect_results(Node::INDIRECT_RESULTS, &call.results, call.span);
                }
            }
        }
        self.has_stored = true;
    }

    fn known_call(&mut self, call: &FlatCall, position: usize, grade: Grade) {
        let (callee, span, id) = (&self.program.procedures[position], call.span, self.graph.call());
        for (index, (&argument, &param)) in call.args.iter().zip(&callee.params).enumerate() {
            self.graph.call_edge(id, argument, (param, argument_bit(index)), grade, note(span, "it is passed on here"));
        }
        let grade = if call.starts_thread() { Grade::Stored } else { grade };
        for (&theirs, &ours) in callee.results.iter().zip(&call.results) {
            self.graph.return_edge(id, theirs, ours, grade, note(span, "this call gives it"));
        }
        if callee.is_runtime() {
            let (theirs, ours) = (self.node(NodeKey::Sinks(position)), self.graph.node());
            self.graph.return_edge(id, theirs, ours, Grade::Plain, None);
            self.sink(&[ours], Leak::RUNTIME_CALL, span);
            if !self.procedure.is_runtime() {
                self.pass_to_unseen(&call.args, Leak::UNSEEN, span);
            }
            return;
        }
        let (ours, theirs) = (self.reached(span), self.input(position, Input::Reached));
        self.graph.call_edge(id, ours, theirs, Grade::Stored, note(span, REACHES));
        self.pass_memory(call, id, position);
    }

    /// Binds the memory behind each argument, and the caller's stack.
    fn pass_memory(&mut self, call: &FlatCall, id: CallId, callee: usize) {
        let (sets, stack, span) = (&self.points_to.sets, Pointees::stack(self.procedure.position), call.span);
        let has_table = call.args.iter().flat_map(|&arg| &sets[arg].objects).any(|object| object.is_read_only());
        let mut pointers = Vec::new();
        for (index, &arg) in call.args.iter().enumerate().take(self.program.procedures[callee].params.len()) {
            if !sets[arg].is_empty() {
                pointers.push((formal_number(index), &sets[arg]));
            } else if !has_table {
                // A small number may be a low address, unless there is a table that it can index.
                let writable = self.input(callee, Input::Writable(formal_number(index)));
                self.graph.call_edge(id, Node::SOURCE, writable, Grade::Plain, None);
            }
        }
        if call.passes_sp {
            pointers.push((CALLERS_STACK, &stack));
        }
        // A thread runs later, so it may see any store.
        self.has_stored |= call.starts_thread();
        let initials: Vec<Node> = pointers.iter().map(|(_, pointees)| self.contents(pointees, span)).collect();
        self.begin_store();
        for ((number, pointees), initial) in pointers.into_iter().zip(initials) {
            let (writable, after) = (self.graph.node(), self.graph.node());
            self.taint_if_writable(pointees, writable, Grade::Plain, None);
            self.write(after, pointees, INDEXED, None);
            let contents = self.contents(pointees, span);
            self.bind(id, callee, number, PassedMemory { initial, contents, writable, after }, span);
        }
    }

    fn routine(&mut self, args: &[Node], kind: RoutineKind, span: Span) {
        self.sink(args, Leak::ROUTINE, span);
        match kind {
            _ if self.procedure.is_runtime() => {}
            RoutineKind::Arithmetic | RoutineKind::Division | RoutineKind::Fill => {}
            RoutineKind::Copy | RoutineKind::Move => {
                let copied = self.contents(&self.dereference(args[1]), span);
                self.write(copied, &self.dereference(args[0]), INDEXED, note(span, "it is copied here"));
            }
            RoutineKind::Compare => {
                let compared = [args[0], args[1]].map(|address| self.contents(&self.dereference(address), span));
                self.sink(&compared, Leak::ROUTINE, span);
            }
        }
    }

    fn service(&mut self, call: &FlatCall, model: Handling) {
        let span = call.span;
        for (word, &argument) in call.args.iter().enumerate() {
            if Some(word) != model.payload {
                self.sink(&[argument], Leak::RUNTIME_CALL, span);
            } else if model.prints {
                self.sink(&[argument], Leak::UNSEEN, span);
            }
            if Some(word) == model.escaping {
                self.pass_to_unseen(&[argument], Leak::UNSEEN, span);
            }
            if word == 0 && model.reads_memory && !self.is_declassified(argument) {
                let contents = self.contents(&self.dereference(argument), span);
                self.sink(&[contents], Leak::RUNTIME_CALL, span);
            }
        }
        if model.calls_back {
            self.indirect_call(call.passes_sp, call.span, note(call.span, REACHES));
        }
        if let (true, Some(&first)) = (model.relays_result, call.results.first()) {
            self.indirect_results(Node::INDIRECT_RESULTS, &[first], span);
            if model.starts.is_none() {
                self.indirect_results(Node::THREAD_RESULT, &[first], span);
            }
        }
    }

    /// The callee may be any procedure whose address is taken.
    fn indirect_call(&mut self, passes_sp: bool, span: Span, how: Option<Note>) {
        let reached = self.reached(span);
        self.graph.edge(reached, Node::INDIRECT_REACHED, Grade::Stored, how);
        if passes_sp {
            let stack = Pointees::stack(self.procedure.position);
            let slots = self.contents(&stack, span);
            self.graph.edge(slots, Node::INDIRECT_STACK_IN, Grade::Stored, note(span, "it is on the stack here"));
            self.write(Node::INDIRECT_STACK_OUT, &stack, INDEXED, note(span, "this call may store it"));
        }
    }

    fn indirect_results(&mut self, from: Node, results: &[Node], span: Span) {
        self.graph.connect(&[from], results, Grade::Indirect, note(span, "this may give it"));
    }

    /// Whether an argument is a procedure of the program, which the callee may call back.
    fn is_procedure(&self, argument: Node) -> bool {
        let symbol = self.procedure.value(argument).and_then(|value| self.procedure.function.as_symbol(value));
        symbol.is_some_and(|symbol| self.program.globals.symbols[symbol].definition == Definition::Procedure)
    }

    /// `%declassify` of an argument says that the callee may know it, and what it points to.
    fn is_declassified(&self, argument: Node) -> bool {
        let definition = self.procedure.value(argument).and_then(|value| self.procedure.function.definition(value));
        definition.is_some_and(|inst| inst.op == Op::Declassify)
    }

    /// The memory that an argument may expose to unseen code.
    fn exposed(&self, argument: Node) -> Option<Pointees> {
        // A large constant is likelier to be a number.
        let mut pointees = self.points_to.sets[argument].clone();
        let hidden = [MemObject::Absolute, MemObject::ReadOnly, MemObject::ReadOnlyTable];
        pointees.objects.retain(|object| !hidden.contains(object));
        let is_distance = self.points_to.roles.of(argument) == DISTANCE;
        if pointees.is_empty() || is_distance || self.is_declassified(argument) { None } else { Some(pointees) }
    }

    pub(super) fn pass_to_unseen(&mut self, words: &[Node], leak: Leak, span: Span) {
        self.sink(words, leak, span);
        for &word in words {
            let Some(pointees) = self.exposed(word) else { continue };
            let contents = self.contents(&pointees, span);
            if self.points_to.may_hold_pointers(&pointees) {
                self.graph.edge(Node::STORED_POINTEES, contents, Grade::Stored, None);
            }
            self.sink(&[contents], leak.by_address(), span);
        }
    }

    fn imported_call(&mut self, call: &FlatCall) {
        self.pass_to_unseen(&call.args, Leak::IMPORTED_CALL, call.span);
        // The callee of an xcall finds the caller's slots just above its Sp, and may take them as arguments.
        let function = self.procedure.function;
        if matches!(call.location, IrCall::Inst(inst) if matches!(function.insts[inst].op, Op::XCall(..))) {
            let slots = self.graph.node();
            self.read(&Pointees::of(MemObject::Frame(self.procedure.position)), ALL, slots, None);
            self.sink(&[slots], Leak::IMPORTED_CALL.by_address(), call.span);
        }
    }

    /// A `constant_time` callee is no sink, but all that it returns or stores may come from all that it is given.
    fn vouched_call(&mut self, call: &FlatCall) {
        let (mixed, span) = (self.graph.node(), call.span);
        let stored = note(span, "this call may store it");
        self.graph.connect(&call.args, &[mixed], Grade::Stored, None);
        for &argument in &call.args {
            let Some(pointees) = self.exposed(argument) else { continue };
            self.read_for_callee(&pointees, mixed, span);
            self.write(mixed, &pointees, INDEXED, stored);
            if self.points_to.may_hold_pointers(&pointees) {
                self.graph.edge(Node::STORED_POINTEES, mixed, Grade::Stored, None);
                self.graph.edge(mixed, Node::UNKNOWN_STORES, Grade::Stored, stored);
            }
        }
        self.graph.connect(&[mixed], &call.results, Grade::Stored, note(span, "this call may give it"));
    }

    /// A return or a jump, whose words may go elsewhere than to the caller.
    pub(super) fn exit(&mut self, block: Block, words: &[Node], destination: ExitTarget) {
        let (procedure, exit) = (self.procedure, &self.procedure.function.blocks[block].terminator);
        let (Some(sp), span, false) = (exit.sp(), exit.span, procedure.is_runtime()) else { return };
        if let Some((base, offset)) = procedure.stack.exact(sp) {
            let address = self.node(NodeKey::Slot(procedure.position, base, offset));
            self.sink(&[address], Leak::RETURN_ADDRESS, span);
        }
        let sets_address = |inst: &InstData| matches!(inst.op, Op::XStore(at) if at.offset == 0) && inst.args[0] == sp;
        let is_switched = procedure.stack.address(sp).is_some_and(|sp| sp.switched);
        let returned = note(span, "it is returned here");
        match destination {
            ExitTarget::Caller | ExitTarget::ReturnPoint(_) | ExitTarget::Nowhere(_) => return,
            // A frame of variable size has been popped.
            ExitTarget::Unknown if !is_switched && !procedure.function.body(block).any(sets_address) => return,
            ExitTarget::Stored(_) => self.pass_to_unseen(words, Leak::UNSEEN, span),
            ExitTarget::Above | ExitTarget::Unknown => {
                self.graph.connect(words, &[Node::NON_LOCAL_RESULTS], Grade::Indirect, returned);
            }
        }
        // The return address may be that of a procedure, which makes this an indirect jump.
        if destination != ExitTarget::Above {
            self.indirect_call(true, span, None);
            self.indirect_results(Node::INDIRECT_RESULTS, &procedure.results, span);
        }
    }
}

/// A C function's last words share a bit.
fn argument_bit(index: usize) -> u8 {
    index.min(MAX_WORDS - 1) as u8
}
