//! The edges between procedures, and the sinks where a secret is given to code that is not followed.

use super::super::graph::{Grade, Site};
use super::super::memory::{Input, Presumption, Region, hop, origin};
use super::super::pointers::{CALLERS_STACK, Object, Targets, pointer_number};
use super::super::program::{Call, Callee, Node, Place};
use super::super::roles::DISTANCE;
use super::super::services::Handling;
use super::super::sinks::{Leak, PRESUMED, Receiver};
use super::Tracer;
use crate::base::source::Span;
use crate::front::check::frames::Destination;
use crate::front::check::instructions;
use crate::ir::stack_values::exit_sp;
use crate::ir::{Block, Definition, Op, RoutineKind};
use crate::target::abi::MAX_WORDS;

impl Tracer<'_> {
    /// Joins the present procedure to the callers that do not name it, and to its own return points.
    pub(super) fn ways_in(&mut self) {
        let procedure = self.procedure();
        if self.is_in_runtime() {
            return;
        }
        for point in procedure.function.return_points() {
            let params = procedure.nodes(&procedure.function.blocks[point].params[1..]);
            procedure.results.iter().zip(&params).for_each(|(&from, &to)| self.join(&[from], &[to], Grade::Direct));
            self.join(&[self.hub.strays], &params, Grade::Indirect);
        }
        if procedure.is_root {
            let site = self.memory.graph.site();
            let outside = self.unnamed_caller(site, &Targets::of(Object::Outside(self.position)).into());
            self.bind(site, self.position, CALLERS_STACK, outside, Span::default());
        }
        if procedure.is_address_taken {
            let site = self.memory.graph.site();
            self.unnamed_caller(site, &Targets::unknown().into());
            let stack = Binding {
                initial: self.hub.stack_before,
                during: self.hub.stack_before,
                writable: self.memory.source,
                after: self.hub.stack_after,
            };
            self.bind(site, self.position, CALLERS_STACK, stack, Span::default());
            let reached = self.memory.input(self.position, Input::Reached);
            self.memory.graph.enter(site, self.hub.reached, reached, Grade::Stored, None);
            for (index, &param) in procedure.params.iter().enumerate() {
                self.memory.graph.enter(site, self.hub.strays, (param, argument_bit(index)), Grade::Stored, None);
            }
            let given = hop(procedure.function.span, "this procedure returns it, and its address is taken");
            for &result in &procedure.results {
                self.memory.graph.edge(result, self.hub.results, Grade::Indirect, given);
            }
        }
    }

    /// Lets every parameter point into a region.
    fn unnamed_caller(&mut self, site: Site, region: &Region) -> Binding {
        let [during, after] = [(); 2].map(|()| self.memory.graph.shared_node());
        self.memory.read(self.position, region, during, Presumption::None, None);
        self.memory.write(self.position, after, region, None);
        // What comes from outside the program is public on entry, whatever an earlier call has stored in it.
        let initial = if region.targets.is_unknown { during } else { self.memory.graph.node() };
        let binding = Binding { initial, during, writable: self.memory.source, after };
        for number in 0..self.procedure().params.len().min(CALLERS_STACK) {
            self.bind(site, self.position, number, binding, Span::default());
        }
        binding
    }

    /// Joins the memory that a call passes to the callee's nodes for it.
    fn bind(&mut self, site: Site, callee: usize, number: usize, binding: Binding, span: Span) {
        let [initial, contents, writable] = [Input::Initial(number), Input::Contents(number), Input::Writable(number)]
            .map(|input| self.memory.input(callee, input));
        let (output, graph) = (self.memory.output(callee, number), &mut self.memory.graph);
        let hop = |text| if span.is_nowhere() { None } else { hop(span, text) };
        graph.enter(site, binding.initial, initial, Grade::Stored, hop("its address is passed on here"));
        graph.enter(site, binding.during, contents, Grade::Stored, hop("its address is passed on here"));
        graph.enter(site, binding.writable, writable, Grade::Plain, None);
        graph.leave(site, output, binding.after, Grade::Stored, hop("this call stores it"));
    }

    /// Binds the memory that a call passes, each region with its `pointer_number`.
    fn lend(&mut self, site: Site, callee: usize, regions: &[(usize, Region)], span: Span) {
        let initials: Vec<Node> = regions.iter().map(|(_, region)| self.contents(region, span)).collect();
        if !self.is_in_loop {
            self.memory.advance();
        }
        self.memory.has_stored = true;
        for ((number, region), initial) in regions.iter().zip(initials) {
            let [writable, after] = [(); 2].map(|()| self.memory.graph.node());
            self.memory.if_writable(self.position, &region.targets, writable, Grade::Plain, None);
            self.memory.write(self.position, after, region, None);
            let binding = Binding { initial, during: self.contents(region, span), writable, after };
            self.bind(site, callee, *number, binding, span);
        }
    }

    /// A node that is secret where a `secret` procedure has reached this call.
    fn reached(&mut self, span: Span) -> Node {
        if !self.procedure().function.attributes.secret {
            return self.memory.input(self.position, Input::Reached).0;
        }
        let node = self.memory.graph.node();
        self.memory.graph.edge(self.memory.source, node, Grade::Stored, Some(origin(span, PRESUMED)));
        node
    }

    pub(super) fn call(&mut self, call: &Call) {
        self.sink(&[call.target], Leak::CallTarget, call.span);
        match call.callee {
            Callee::Named(position) => self.enter(call, position, Grade::Plain),
            Callee::Started { position, is_direct } => {
                self.enter(call, position, if is_direct { Grade::Direct } else { Grade::Stored })
            }
            Callee::Routine(kind) => self.routine(call, kind),
            _ if self.is_in_runtime() => {}
            Callee::Service { handling, follows } => self.service(call, handling, follows),
            Callee::Unseen { is_indirect, is_vouched } => {
                match (is_vouched, is_indirect) {
                    (true, _) => self.vouched(call),
                    (false, true) => self.hand_over(&call.args, Receiver::Indirect, call.span),
                    (false, false) => self.hand_over(&call.args, Receiver::Import, call.span),
                }
                if !is_indirect && !is_vouched {
                    self.hand_over_slots(call);
                }
                if is_indirect || call.args.iter().any(|&argument| self.is_procedure(argument)) {
                    self.call_by_address(call);
                    self.relay(self.hub.results, &call.results, call.span);
                }
            }
        }
        self.memory.has_stored = true;
    }

    fn enter(&mut self, call: &Call, position: usize, grade: Grade) {
        let (callee, span, graph) = (&self.program.procedures[position], call.span, &mut self.memory.graph);
        let site = graph.site();
        for (index, (&argument, &param)) in call.args.iter().zip(&callee.params).enumerate() {
            graph.enter(site, argument, (param, argument_bit(index)), grade, hop(span, "it is passed on here"));
        }
        for (&theirs, &ours) in callee.results.iter().zip(&call.results) {
            let grade = if ours == self.program.thread_result { Grade::Stored } else { grade };
            graph.leave(site, theirs, ours, grade, hop(span, "this call gives it"));
        }
        if callee.function.attributes.runtime {
            let observed = graph.node();
            graph.leave(site, self.observed[position], observed, Grade::Plain, None);
            self.sink(&[observed], Leak::RuntimeCall, span);
            if !self.is_in_runtime() {
                self.hand_over(&call.args, Receiver::Other, span);
            }
            return;
        }
        let (reached, theirs) = (self.reached(span), self.memory.input(position, Input::Reached));
        self.memory.graph.enter(site, reached, theirs, Grade::Stored, hop(span, "it reaches this call"));
        let targets = |argument: &Node| self.pointers.targets(*argument);
        let has_table = call.args.iter().flat_map(|argument| &targets(argument).objects).any(|o| o.is_read_only());
        let mut regions = Vec::new();
        for (index, targets) in call.args.iter().map(targets).enumerate().take(callee.params.len()) {
            if !targets.is_empty() {
                regions.push((pointer_number(index), targets.clone().into()));
            } else if !has_table {
                // A small number may be a low address, unless there is a table that it can index.
                let writable = self.memory.input(position, Input::Writable(pointer_number(index)));
                self.memory.graph.enter(site, self.memory.source, writable, Grade::Plain, None);
            }
        }
        regions.extend(call.passes_sp.then(|| (CALLERS_STACK, Targets::stack(self.position).into())));
        // A thread runs later.
        self.memory.has_stored |= call.results.contains(&self.program.thread_result);
        self.lend(site, position, &regions, span);
    }

    fn routine(&mut self, call: &Call, kind: RoutineKind) {
        let (args, span) = (&call.args[..], call.span);
        self.sink(args, Leak::Routine, span);
        match kind {
            _ if self.is_in_runtime() => {}
            RoutineKind::Arithmetic | RoutineKind::Division | RoutineKind::Fill => {}
            RoutineKind::Copy => {
                let copied = self.contents(&self.pointee(args[1]), span);
                self.memory.write(self.position, copied, &self.pointee(args[0]), hop(span, "it is copied here"));
            }
            RoutineKind::Compare => {
                let compared = [args[0], args[1]].map(|address| self.contents(&self.pointee(address), span));
                self.sink(&compared, Leak::Routine, span);
            }
        }
    }

    fn service(&mut self, call: &Call, handling: Handling, follows: bool) {
        let span = call.span;
        for (word, &argument) in call.args.iter().enumerate() {
            if Some(word) != handling.carried {
                self.sink(&[argument], Leak::RuntimeCall, span);
            } else if !follows {
                self.sink(&[argument], Leak::Unseen(Receiver::Other), span);
            }
            if Some(word) == handling.passes_on && !follows {
                self.hand_over(&[argument], Receiver::Other, span);
            }
            if word == 0 && handling.reads_memory && !self.is_declassified(argument) {
                let read = self.contents(&self.pointee(argument), span);
                self.sink(&[read], Leak::RuntimeCall, span);
            }
        }
        if handling.calls_back && !follows {
            self.call_by_address(call);
        }
        if let (true, false, Some(&first)) = (handling.relays_result, follows, call.results.first()) {
            self.relay(self.hub.results, &[first], span);
            if handling.starts.is_none() {
                self.relay(self.program.thread_result, &[first], span);
            }
        }
    }

    fn relay(&mut self, from: Node, results: &[Node], span: Span) {
        for &result in results {
            self.memory.graph.edge(from, result, Grade::Indirect, hop(span, "this may give it"));
        }
    }

    /// The callee may be any procedure whose address is taken.
    fn call_by_address(&mut self, call: &Call) {
        let (span, reached) = (call.span, self.reached(call.span));
        self.memory.graph.edge(reached, self.hub.reached, Grade::Stored, hop(span, "it reaches this call"));
        if call.passes_sp {
            self.lend_stack(span);
        }
    }

    /// Whether an argument is a procedure of the program, which the callee may call back.
    fn is_procedure(&self, argument: Node) -> bool {
        let procedure = self.procedure();
        let symbol = procedure.value(argument).and_then(|value| procedure.function.as_symbol(value));
        symbol.is_some_and(|symbol| self.program.globals.symbols[symbol].definition == Definition::Procedure)
    }

    /// The callee of an xcall finds the caller's slots just above its Sp, and may take them as arguments.
    fn hand_over_slots(&mut self, call: &Call) {
        let function = self.procedure().function;
        if matches!(call.place, Place::Inst(inst) if matches!(function.insts[inst].op, Op::XCall(..))) {
            let (frame, slots) = (Targets::of(Object::Frame(self.position)).into(), self.memory.graph.node());
            self.memory.read(self.position, &frame, slots, Presumption::None, None);
            self.sink(&[slots], Leak::UnseenByAddress(Receiver::Import), call.span);
        }
    }

    fn lend_stack(&mut self, span: Span) {
        let stack = Targets::stack(self.position).into();
        let slots = self.contents(&stack, span);
        self.memory.graph.edge(slots, self.hub.stack_before, Grade::Stored, hop(span, "it is on the stack here"));
        self.memory.write(self.position, self.hub.stack_after, &stack, hop(span, "this call may store it"));
    }

    /// `%declassify` of an argument says that the callee may know it, and what it leads to.
    fn is_declassified(&self, argument: Node) -> bool {
        let procedure = self.procedure();
        let definition = procedure.value(argument).and_then(|value| procedure.function.definition(value));
        definition.is_some_and(|inst| inst.op == Op::Declassify)
    }

    /// The memory that an argument may let a callee reach.
    fn lent(&self, argument: Node) -> Option<Region> {
        if self.is_declassified(argument) || self.pointers.roles.of(argument) == DISTANCE {
            return None;
        }
        // A large constant is likelier to be a number.
        let mut targets = self.pointers.targets(argument).clone();
        targets
            .objects
            .retain(|&mut object| !matches!(object, Object::Absolute | Object::ReadOnly | Object::ReadOnlyTable));
        (!targets.is_empty()).then(|| targets.into())
    }

    pub(super) fn hand_over(&mut self, words: &[Node], receiver: Receiver, span: Span) {
        self.sink(words, Leak::Unseen(receiver), span);
        for &word in words {
            let Some(region) = self.lent(word) else { continue };
            let contents = self.contents(&region, span);
            if self.pointers.may_link(&region.targets) {
                self.join(&[self.hub.linked], &[contents], Grade::Stored);
            }
            self.sink(&[contents], Leak::UnseenByAddress(receiver), span);
        }
    }

    /// All that such a callee gives or stores may come from all that it is given.
    fn vouched(&mut self, call: &Call) {
        let (mixed, span) = (self.memory.graph.node(), call.span);
        self.join(&call.args, &[mixed], Grade::Stored);
        for &argument in &call.args {
            let Some(region) = self.lent(argument) else { continue };
            self.memory.read(self.position, &region, mixed, self.presumption(span), None);
            let stored = hop(span, "this call may store it");
            self.memory.write(self.position, mixed, &region, stored);
            if self.pointers.may_link(&region.targets) {
                self.join(&[self.hub.linked], &[mixed], Grade::Stored);
                self.memory.write(self.position, mixed, &Targets::unknown().into(), stored);
            }
        }
        for &result in &call.results {
            self.memory.graph.edge(mixed, result, Grade::Stored, hop(span, "this call may give it"));
        }
    }

    /// A return or a jump, whose words may go elsewhere than to the caller.
    pub(super) fn leave(&mut self, block: Block, words: &[Node], destination: Destination) {
        let procedure = self.procedure();
        let Some(sp) = exit_sp(procedure.function, block).filter(|_| !self.is_in_runtime()) else { return };
        let (span, stack) = (procedure.function.blocks[block].terminator.span, &procedure.analysis.stack);
        if let Some((base, offset)) = stack.exact(sp) {
            let address = self.slot(base, offset);
            self.sink(&[address], Leak::ReturnAddress, span);
        }
        let sets_address = |(_, inst): (_, &crate::ir::InstData)| {
            matches!(inst.op, Op::XStore(access) if access.offset == 0) && inst.args[0] == sp
        };
        match destination {
            Destination::Caller | Destination::ReturnPoint(_) | Destination::Nowhere(_) => return,
            // A frame of variable size has been popped.
            Destination::Unknown
                if !stack.place(sp).is_some_and(|place| place.switched)
                    && !instructions(procedure.function, block).any(sets_address) =>
            {
                return;
            }
            Destination::Stored(_) => self.hand_over(words, Receiver::Other, span),
            Destination::Above | Destination::Unknown => {
                for &word in words {
                    self.memory.graph.edge(word, self.hub.strays, Grade::Indirect, hop(span, "it is returned here"));
                }
            }
        }
        if destination != Destination::Above {
            let reached = self.reached(span);
            self.join(&[reached], &[self.hub.reached], Grade::Stored);
            self.lend_stack(span);
            self.relay(self.hub.results, &procedure.results, span);
        }
    }
}

/// A caller's nodes for the memory at one address that it passes.
#[derive(Clone, Copy)]
struct Binding {
    initial: Node,
    during: Node,
    writable: Node,
    after: Node,
}

/// A C function's last words share a bit.
fn argument_bit(index: usize) -> u8 {
    index.min(MAX_WORDS - 1) as u8
}
