//! Which procedures use a bounded amount of stack, and why the others do not.

use rustc_hash::FxHashMap;

use super::frames::Destination;
use super::{Analysis, CallKind, Positions, instructions};
use crate::base::graph;
use crate::base::source::Span;
use crate::ir::stack_values::{exit_sp, sp_operand};
use crate::ir::{CallInfo, Definition, Exit, Function, Globals, Module, Op, Symbol, Value};
use crate::target::abi::RUNTIME_PREFIX;

/// The most procedures that a message lists.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy)]
enum Cause {
    IndirectCall,
    /// It calls or jumps to something outside the compilation.
    External(Symbol),
    VariableSp,
    StoresProcedure,
    /// It leads back to itself through this one, in a cycle that takes stack at each turn.
    Cycle(Symbol),
    /// It calls or jumps to this one, which is not bounded.
    Callee(Symbol),
}

/// Why each procedure that is not bounded is not, and where that shows.
#[derive(Default)]
pub struct Unbounded(FxHashMap<Symbol, (Cause, Span)>);

impl Unbounded {
    /// The procedure in which the reason lies, and those that lead there.
    fn trace(&self, mut symbol: Symbol) -> Option<(Vec<Symbol>, Cause, Span)> {
        let mut chain = vec![symbol];
        loop {
            match *self.0.get(&symbol)? {
                (Cause::Callee(next), _) => symbol = next,
                (cause, span) => return Some((chain, cause, span)),
            }
            chain.push(symbol);
        }
    }

    pub fn place(&self, symbol: Symbol) -> Option<Span> {
        self.trace(symbol).map(|(_, _, span)| span)
    }

    /// A clause such as "`f` calls itself", if the procedure is not bounded.
    pub fn explain(&self, globals: &Globals, symbol: Symbol) -> Option<String> {
        let name = |symbol: Symbol| format!("`{}`", globals.symbols[symbol].name.trim_start_matches(RUNTIME_PREFIX));
        let list = |symbols: &[Symbol]| {
            let mut names: Vec<String> = symbols.iter().take(LONGEST_CHAIN).map(|&symbol| name(symbol)).collect();
            names.extend((symbols.len() > LONGEST_CHAIN).then(|| "...".to_owned()));
            names.join(" -> ")
        };
        let (chain, cause, _) = self.trace(symbol)?;
        let culprit = chain[chain.len() - 1];
        let fault = match cause {
            Cause::IndirectCall => "makes an indirect call or jump".to_owned(),
            Cause::External(callee) => format!("calls {}, which is not in this compilation", name(callee)),
            Cause::VariableSp => "moves `Sp` by an amount that is not constant".to_owned(),
            Cause::StoresProcedure => "stores another procedure as a return address".to_owned(),
            Cause::Cycle(next) if next == culprit => "calls itself".to_owned(),
            Cause::Cycle(next) | Cause::Callee(next) => format!("is in the cycle {}", list(&self.cycle(culprit, next))),
        };
        Some(match chain.len() {
            1 => format!("{} {fault}", name(culprit)),
            2 => format!("{} calls {}, which {fault}", name(symbol), name(culprit)),
            _ => format!("{}, and {} {fault}", list(&chain), name(culprit)),
        })
    }

    /// The others of a cycle lead to its first procedure.
    fn cycle(&self, first: Symbol, next: Symbol) -> Vec<Symbol> {
        let rest = self.trace(next).map(|(chain, ..)| chain).unwrap_or_default();
        std::iter::once(first).chain(rest).collect()
    }
}

/// A direct call or jump to a procedure of the module.
struct Link {
    callee: usize,
    span: Span,
    /// Whether the caller holds stack meanwhile.
    takes_stack: bool,
}

#[derive(Default)]
struct Node {
    links: Vec<Link>,
    fault: Option<(Cause, Span)>,
}

impl Node {
    fn new(function: &Function, analysis: &Analysis, module: &Module, positions: &Positions) -> Self {
        let mut node = Node::default();
        // The runtime's procedures are bounded by decree.
        if function.attributes.runtime {
            return node;
        }
        let stack = &analysis.stack;
        let has_return_points = function.return_points().next().is_some()
            || analysis.facts.calls.iter().any(|site| site.kind == CallKind::StoredReturn);
        for &block in &analysis.cfg.order {
            for (_, inst) in instructions(function, block) {
                let sp = if inst.op == Op::SetSp { Some(inst.results[0]) } else { sp_operand(inst) };
                if sp.is_some_and(|sp| stack.entry_offset(sp).is_none()) {
                    node.fault.get_or_insert((Cause::VariableSp, inst.span));
                }
                if let Some(info) = inst.op.call_info() {
                    node.add_transfer(function, module, positions, (inst.args[0], info), inst.span, true);
                }
                // The callee may choose any return address in the frame.
                if has_return_points
                    && matches!(inst.op, Op::XStore(_))
                    && function.as_symbol(inst.args[1]).is_some_and(|symbol| positions[symbol].is_some())
                {
                    node.fault.get_or_insert((Cause::StoresProcedure, inst.span));
                }
            }
        }
        for &(block, destination) in &analysis.exits.0 {
            let exit = &function.blocks[block].terminator;
            match destination {
                Destination::Unknown => _ = node.fault.get_or_insert((Cause::VariableSp, exit.span)),
                Destination::Stored(span) => _ = node.fault.get_or_insert((Cause::StoresProcedure, span)),
                _ => {}
            }
            if let Exit::XJump { info, .. } = exit.exit {
                let offset = exit_sp(function, block).and_then(|sp| stack.entry_offset(sp));
                let takes_stack = offset.is_none_or(|offset| offset < 0);
                node.add_transfer(function, module, positions, (exit.args[0], info), exit.span, takes_stack);
            }
        }
        if !stack.is_constant {
            node.fault.get_or_insert((Cause::VariableSp, function.span));
        }
        node
    }

    fn add_transfer(
        &mut self,
        function: &Function,
        module: &Module,
        positions: &Positions,
        (callee, info): (Value, CallInfo),
        span: Span,
        takes_stack: bool,
    ) {
        let symbol = function.as_symbol(callee);
        if !info.bounded {
            let external = symbol.filter(|&symbol| module.globals.symbols[symbol].definition == Definition::External);
            self.fault.get_or_insert((external.map_or(Cause::IndirectCall, Cause::External), span));
            return;
        }
        // A direct callee that the module lacks is the runtime's.
        self.links.extend(symbol.and_then(|symbol| positions[symbol]).map(|callee| Link { callee, span, takes_stack }));
        self.links.extend(info.onward.and_then(|symbol| positions[symbol]).map(|callee| Link {
            callee,
            span,
            takes_stack: true,
        }));
    }
}

/// On entry, `CallInfo::bounded` says whether a call is direct.
pub fn decide(module: &mut Module, analyses: &[Analysis], positions: &Positions) -> Unbounded {
    let functions = module.functions.iter().zip(analyses);
    let nodes: Vec<Node> =
        functions.map(|(function, analysis)| Node::new(function, analysis, module, positions)).collect();
    let symbols: Vec<Symbol> = module.functions.iter().map(|function| function.symbol).collect();
    let mut faults: Vec<Option<(Cause, Span)>> = vec![None; nodes.len()];
    for members in graph::components(nodes.len(), |node| nodes[node].links.iter().map(|link| link.callee)) {
        let mut callers: FxHashMap<usize, Vec<(usize, Span)>> =
            members.iter().map(|&node| (node, Vec::new())).collect();
        let links = || members.iter().flat_map(|&node| nodes[node].links.iter().map(move |link| (node, link)));
        for (node, link) in links() {
            callers.entry(link.callee).and_modify(|callers| callers.push((node, link.span)));
        }
        // One fault is enough for the whole component: the others lead to it by the shortest way.
        let cycle = links().find(|(_, link)| link.takes_stack && callers.contains_key(&link.callee));
        let first = cycle.map(|(node, link)| (node, (Cause::Cycle(symbols[link.callee]), link.span)));
        let first = first.or_else(|| members.iter().find_map(|&node| Some((node, nodes[node].fault?))));
        let onward = || links().find(|(_, link)| faults[link.callee].is_some());
        let first =
            first.or_else(|| onward().map(|(node, link)| (node, (Cause::Callee(symbols[link.callee]), link.span))));
        let mut pending = std::collections::VecDeque::from_iter(first);
        while let Some((node, fault)) = pending.pop_front() {
            if faults[node].is_none() {
                faults[node] = Some(fault);
                pending.extend(
                    callers[&node].iter().map(|&(caller, span)| (caller, (Cause::Callee(symbols[node]), span))),
                );
            }
        }
    }
    let unbounded =
        Unbounded(symbols.into_iter().zip(faults).filter_map(|(symbol, fault)| Some((symbol, fault?))).collect());
    module.functions.iter_mut().for_each(|function| mark(function, &unbounded));
    unbounded
}

fn mark(function: &mut Function, unbounded: &Unbounded) {
    function.attributes.bounded = !unbounded.0.contains_key(&function.symbol);
    let values = &function.values;
    let settle = |info: &mut CallInfo, callee: Value| {
        let crate::ir::ValueDef::Address(callee, _) = values[callee] else { return };
        info.bounded &= !info.onward.iter().chain([&callee]).any(|symbol| unbounded.0.contains_key(symbol));
    };
    for inst in function.insts.values_mut() {
        if let Op::Call(info) | Op::XCall(info, _) = &mut inst.op {
            settle(info, inst.args[0]);
        }
    }
    for exit in function.blocks.values_mut().map(|block| &mut block.terminator) {
        if let Exit::XJump { info, .. } = &mut exit.exit {
            settle(info, exit.args[0]);
        }
    }
}
