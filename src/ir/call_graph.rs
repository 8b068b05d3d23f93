//! Which procedures call, or take the address of, which symbols.

use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};
use rayon::prelude::*;

use super::blocks::reachable;
use super::cache::Analysis;
use super::{Convention, DataId, Definition, Function, Globals, Module, Op, Symbol, Value, ValueDef};
use crate::base::graph;

/// How code mentions a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    /// As the callee of a `Call`, an `XCall`, a `LeafCall` or an `XJump`.
    CmmCall,
    CCall,
    /// As a call's `CallInfo::onward`.
    Onward,
    /// As any other operand.
    Address,
}

/// Every mention of a symbol in a procedure's reachable code, with the blocks in breadth-first order.
#[derive(Default, PartialEq)]
pub struct References {
    pub all: Vec<(Symbol, Mention)>,
    /// It calls or jumps to a Cmm procedure through a pointer.
    pub has_indirect_calls: bool,
}

impl Function {
    pub fn references(&self) -> Arc<References> {
        self.analysis()
    }
}

impl Analysis<Function> for References {
    fn compute(function: &Function) -> Self {
        let mut found = Self::default();
        for block in reachable(function) {
            for inst in function.body(block) {
                let kind = if let Op::CCall(_) = inst.op { Mention::CCall } else { Mention::CmmCall };
                found.add(function, inst.op.is_call().then_some(kind), inst.args.iter().copied());
                found.all.extend(inst.op.call_info().and_then(|info| Some((info.onward?, Mention::Onward))));
            }
            let terminator = &function.blocks[block].terminator;
            found.add(function, terminator.jump().and(Some(Mention::CmmCall)), terminator.uses());
            found.all.extend(terminator.jump().and_then(|jump| Some((jump.info.onward?, Mention::Onward))));
        }
        found
    }
}

impl References {
    /// With `call`, the first operand is a callee.
    fn add(&mut self, function: &Function, mut call: Option<Mention>, operands: impl Iterator<Item = Value>) {
        for operand in operands {
            let kind = call.take().unwrap_or(Mention::Address);
            self.has_indirect_calls |= kind == Mention::CmmCall && function.as_symbol(operand).is_none();
            if let ValueDef::Address(symbol, offset) = function.values[operand] {
                self.all.push((symbol, if offset == 0 { kind } else { Mention::Address }));
            }
        }
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + '_ {
        self.all.iter().map(|&(symbol, _)| symbol)
    }

    /// The symbols that are mentioned in one of these ways, once for each mention.
    pub fn of_kind<'a>(&'a self, kinds: &'a [Mention]) -> impl Iterator<Item = Symbol> + 'a {
        self.all.iter().filter(|(_, kind)| kinds.contains(kind)).map(|&(symbol, _)| symbol)
    }
}

/// A snapshot of a module. Its nodes are positions in `Module::functions`, and its edges the chosen kinds of mention.
pub struct CallGraph {
    pub references: Vec<Arc<References>>,
    /// One for each mention, in the order of `References`. A weak procedure is nobody's callee.
    pub callees: Vec<Vec<usize>>,
    pub callers: Vec<Vec<usize>>,
    positions: SecondaryMap<Symbol, Option<usize>>,
}

impl CallGraph {
    pub fn new(module: &Module, edges: &[Mention]) -> Self {
        let references: Vec<_> = module.functions.par_iter().map(Function::references).collect();
        let positions = module.strong_positions();
        let callees: Vec<Vec<usize>> =
            references.iter().map(|own| own.of_kind(edges).filter_map(|callee| positions[callee]).collect()).collect();
        let callers = graph::predecessors(&callees);
        Self { references, callees, callers, positions }
    }

    /// The procedure that a direct call is sure to reach: not one of another object, nor a weak one.
    pub fn position(&self, symbol: Symbol) -> Option<usize> {
        self.positions[symbol]
    }

    /// Whether a procedure calls or jumps to Cmm code that is not a node: through a pointer, weak, or external.
    pub fn calls_unknown_code(&self, node: usize) -> bool {
        let own = &self.references[node];
        own.has_indirect_calls || own.of_kind(&[Mention::CmmCall]).any(|callee| self.positions[callee].is_none())
    }

    /// The strongly connected components, callees first.
    pub fn components(&self) -> Vec<Vec<usize>> {
        graph::components(self.callees.len(), |node| self.callees[node].iter().copied())
    }

    /// For each procedure, whether it has a property or leads to one that has.
    pub fn leads_to(&self, has_property: impl Fn(usize) -> bool) -> Vec<bool> {
        let starts = (0..self.callers.len()).filter(|&node| has_property(node));
        graph::reached(self.callers.len(), starts, |node| self.callers[node].iter().copied())
    }
}

/// The symbols whose addresses are in data, or are taken by one of the procedures that `counts` picks.
pub fn address_taken(module: &Module, counts: impl Fn(&Function) -> bool) -> SecondaryMap<Symbol, bool> {
    let mut is_taken = SecondaryMap::new();
    module.globals.addresses_in_data().for_each(|symbol| is_taken[symbol] = true);
    for function in module.functions.iter().filter(|function| counts(function)) {
        function.references().of_kind(&[Mention::Address]).for_each(|symbol| is_taken[symbol] = true);
    }
    is_taken
}

/// The symbols that are exported, or whose addresses are in data, or that code mentions in one of these ways.
pub fn exported_or_mentioned(module: &Module, kinds: &[Mention]) -> SecondaryMap<Symbol, bool> {
    let mut is_seen: SecondaryMap<_, _> = module.globals.symbols.iter().map(|(id, info)| (id, info.exported)).collect();
    module.globals.addresses_in_data().for_each(|symbol| is_seen[symbol] = true);
    for function in &module.functions {
        function.references().of_kind(kinds).for_each(|symbol| is_seen[symbol] = true);
    }
    is_seen
}

/// Which Cmm procedures something other than a direct call or jump in this module may enter, by position.
pub fn has_unknown_callers(module: &Module) -> Vec<bool> {
    let is_seen = exported_or_mentioned(module, &[Mention::Address, Mention::CCall, Mention::Onward]);
    module.functions.iter().map(|own| !matches!(own.convention, Convention::C(_)) && is_seen[own.symbol]).collect()
}

/// The addresses that these procedures and all data hold, even in dead code, as each node's successors. The nodes are
/// the symbols, and then the blocks of data: a label leads to its block, which is kept or dropped whole.
pub fn address_graph<'a>(globals: &Globals, functions: impl Iterator<Item = &'a Function>) -> Vec<Vec<usize>> {
    let node_of = |block: DataId| globals.symbols.len() + block.index();
    let mut edges = vec![Vec::new(); node_of(globals.data.next_key())];
    for function in functions {
        let address = |def: &ValueDef| if let ValueDef::Address(symbol, _) = def { Some(symbol.index()) } else { None };
        edges[function.symbol.index()].extend(function.values.values().filter_map(address));
    }
    for (symbol, info) in &globals.symbols {
        if let Definition::Data { block, .. } = info.definition {
            edges[symbol.index()].push(node_of(block));
        }
    }
    for (block, data) in &globals.data {
        edges[node_of(block)].extend(data.addresses.iter().map(|address| address.symbol.index()));
    }
    edges
}
