//! Follows secrets across calls. One caller's secret arguments do not make another caller's results secret.
//!
//! A path may return from callees and then enter others, but passes a whole call by a shortcut from its arguments to
//! its results (Horwitz, Reps and Binkley). That is too generous, so only what a plain search also finds counts.
//!
//! The optimiser may yet find the target of a call through a pointer. So such a call is taken to reach every procedure
//! whose address is taken.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::procedure::{for_each_flow, sources};
use crate::base::graph::reached;
use crate::ir::{Convention, Exit, Function, Module, Op, Symbol, Value, address_taken};
use crate::options::Options;
use crate::target::abi::REGISTER_WORDS;

/// The nodes for any argument, and for any result, of a call through a pointer.
const INDIRECT_ARGUMENT: usize = 0;
const INDIRECT_RESULT: usize = 1;

/// The nodes of a procedure are its results, then one for the arguments that it ignores, then its values.
struct FlowGraph<'a> {
    functions: &'a [Function],
    positions: SecondaryMap<Symbol, Option<usize>>,
    first_nodes: Vec<usize>,
    edges: Vec<(usize, usize, Crossing)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Crossing {
    None,
    Entry,
    Return,
    Shortcut,
}

/// Sets each procedure's `receives_secrets`, `handles_secrets` and `secret_selections`.
pub fn find_secrets(module: &mut Module, _: &Options) {
    if !module.functions.iter().any(Function::has_secret_marks) {
        return;
    }
    let graph = FlowGraph::new(module);
    let is_secret = graph.secret_nodes();
    let findings: Vec<_> = (0..module.functions.len()).map(|position| graph.findings(position, &is_secret)).collect();
    for (function, (receives, handles, selections)) in module.functions.iter_mut().zip(findings) {
        (function.attributes.receives_secrets, function.attributes.handles_secrets) = (receives, handles);
        function.interface.secret_selections = selections.into_iter().collect();
    }
}

impl<'a> FlowGraph<'a> {
    fn new(module: &'a Module) -> Self {
        let mut first_nodes = vec![INDIRECT_RESULT + 1];
        for function in &module.functions {
            first_nodes.push(first_nodes[first_nodes.len() - 1] + REGISTER_WORDS + 1 + function.values.len());
        }
        let mut graph =
            Self { functions: &module.functions, positions: module.positions(), first_nodes, edges: Vec::new() };
        let is_address_taken = address_taken(module, |_| true);
        for (position, function) in module.functions.iter().enumerate() {
            graph.add_procedure(position);
            if is_address_taken[function.symbol] {
                graph.edges.extend(
                    graph.parameters(position).into_iter().map(|node| (INDIRECT_ARGUMENT, node, Crossing::Entry)),
                );
                graph.edges.extend(graph.results(position).map(|node| (node, INDIRECT_RESULT, Crossing::Return)));
            }
        }
        graph.edges.sort_unstable();
        graph
    }

    fn results(&self, position: usize) -> std::ops::Range<usize> {
        self.first_nodes[position]..self.first_nodes[position] + REGISTER_WORDS
    }

    fn node(&self, position: usize, value: Value) -> usize {
        self.results(position).end + 1 + value.index()
    }

    fn nodes(&self, position: usize, values: &[Value]) -> Vec<usize> {
        values.iter().map(|&value| self.node(position, value)).collect()
    }

    /// Without Sp, and with the node for ignored arguments last: those are still in its registers.
    fn parameters(&self, position: usize) -> Vec<usize> {
        let function = &self.functions[position];
        let params = &function.blocks[function.entry()].params[usize::from(function.convention == Convention::Cmm)..];
        [self.nodes(position, params), vec![self.results(position).end]].concat()
    }

    fn add_procedure(&mut self, position: usize) {
        let function = &self.functions[position];
        let first = self.node(position, Value::new(0));
        for_each_flow(function, |from, to| self.edges.push((first + from.index(), first + to.index(), Crossing::None)));
        for &block in &function.cfg().order {
            for call in function.body(block).filter_map(|inst| inst.call()) {
                self.add_call(position, call.callee, call.words, self.nodes(position, call.results));
            }
            let terminator = &function.blocks[block].terminator;
            if let Some(jump) = terminator.jump() {
                self.add_call(position, jump.callee, jump.words, self.results(position).collect());
            }
            let returned = match terminator.xret() {
                Some(exit) => exit.words,
                None if terminator.exit == Exit::Return => &terminator.args,
                None => continue,
            };
            let pairs = self.nodes(position, returned).into_iter().zip(self.results(position));
            self.edges.extend(pairs.map(|(from, to)| (from, to, Crossing::None)));
        }
    }

    fn add_call(&mut self, caller: usize, callee: Value, words: &[Value], results: Vec<usize>) {
        let (parameters, returned) = match self.functions[caller].as_symbol(callee).map(|symbol| self.positions[symbol])
        {
            Some(Some(callee)) => (self.parameters(callee), self.results(callee).collect()),
            Some(None) => return,
            None => (vec![INDIRECT_ARGUMENT], vec![INDIRECT_RESULT; REGISTER_WORDS]),
        };
        for (index, argument) in self.nodes(caller, words).into_iter().enumerate() {
            self.edges.push((argument, parameters[index.min(parameters.len() - 1)], Crossing::Entry));
            self.edges.extend(results.iter().map(|&result| (argument, result, Crossing::Shortcut)));
        }
        self.edges.extend(returned.into_iter().zip(results).map(|(from, to)| (from, to, Crossing::Return)));
    }

    fn secret_nodes(&self) -> Vec<bool> {
        let marked = self.functions.iter().enumerate().flat_map(|(position, own)| self.nodes(position, &sources(own)));
        let count = self.first_nodes[self.functions.len()];
        let possible = self.search(marked.clone(), Crossing::Shortcut, &vec![true; count]);
        let in_callers = self.search(marked, Crossing::Entry, &possible);
        self.search((0..count).filter(|&node| in_callers[node]), Crossing::Return, &possible)
    }

    fn search(&self, starts: impl Iterator<Item = usize>, barred: Crossing, within: &[bool]) -> Vec<bool> {
        reached(within.len(), starts, |node| {
            let edges = self.edges[self.edges.partition_point(|edge| edge.0 < node)..].iter();
            let own = edges.take_while(move |edge| edge.0 == node);
            own.filter(|&&(_, to, crossing)| crossing != barred && within[to]).map(|edge| edge.1)
        })
    }

    /// Whether a procedure receives secrets, whether it has any, and its selections whose conditions may be secret.
    fn findings(&self, position: usize, is_secret: &[bool]) -> (bool, bool, Vec<Value>) {
        let (function, cfg) = (&self.functions[position], self.functions[position].cfg());
        let holds_secret = |value: &Value| is_secret[self.node(position, *value)];
        let receives = self.parameters(position).into_iter().any(|node| is_secret[node])
            || cfg.insts(function).filter_map(|inst| inst.call()).flat_map(|call| call.results).any(holds_secret);
        let handles = is_secret[self.first_nodes[position]..self.first_nodes[position + 1]].contains(&true);
        let selections = cfg.insts(function).filter(|inst| inst.op == Op::Select && holds_secret(&inst.args[0]));
        (receives, handles, selections.map(|inst| inst.results[0]).collect())
    }
}
