//! Writes what the check has found into the code, for the back end and for the check of the machine code.
//!
//! Those follow only registers and direct calls. So each secret that comes from memory or from unseen code is marked
//! where it appears, and secrecy is ended wherever they would otherwise find a leak that this check lets pass:
//!
//! - A secret that leads to a warning is not marked.
//! - A mark holds for every call of its procedure, so a public caller's results are declassified.
//! - The arguments of an indirect call are declassified, since the optimiser may find out its target.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flows::Flows;
use super::graph::{Grade, Reached};
use super::program::{Call, Callee, Node, Place, Procedure, Program};
use crate::base::source::Span;
use crate::front::check::instructions;
use crate::ir::{Block, Function, Op, Value, Values};

/// The changes to one procedure.
#[derive(Default)]
pub struct Marks {
    secret_loads: FxHashSet<Value>,
    /// `Classify` or `Declassify`, for results of calls and for parameters.
    copies: FxHashMap<Value, Op>,
    hidden_arguments: FxHashSet<(Place, Value)>,
}

pub fn choose(program: &Program, flows: &Flows, direct: &Reached, secret: &Reached) -> Vec<Marks> {
    let leaks = flows.sinks.iter().map(|sink| sink.node).filter(|&node| secret.contains(node));
    let leads_to_warning = flows.graph.leading_to(leaks.collect(), Grade::Indirect);
    let is_kept = |node: Node| direct.contains(node) || secret.contains(node) && !leads_to_warning[node];
    let mut all: Vec<Marks> = program.procedures.iter().map(|_| Marks::default()).collect();

    let mut seeds = Vec::new();
    for (position, procedure) in program.procedures.iter().enumerate() {
        let kept = |nodes: &[Node]| -> Vec<Value> {
            nodes.iter().filter(|&&node| is_kept(node)).filter_map(|&node| procedure.value(node)).collect()
        };
        for (_, inst) in procedure.analysis.cfg.order.iter().flat_map(|&block| instructions(procedure.function, block))
        {
            let results = procedure.nodes(&inst.results);
            match inst.op {
                Op::Load(_) | Op::XLoad(_) => all[position].secret_loads.extend(kept(&results)),
                Op::Atomic(..) => all[position].classify(kept(&results)),
                Op::Classify => seeds.extend(results),
                _ => {}
            }
        }
        all[position].classify(kept(&point_parameters(procedure)));
        for call in procedure.calls().filter(|call| !is_plain(program, call)) {
            all[position].classify(kept(&call.results));
            if !matches!(call.callee, Callee::Unseen { is_indirect: false, .. }) {
                all[position].hidden_arguments.extend(kept(&call.args).into_iter().map(|value| (call.place, value)));
            }
            if let Callee::Started { position, .. } = call.callee {
                let started = &program.procedures[position];
                all[position].classify(
                    started.params.first().filter(|&&first| is_kept(first)).and_then(|&first| started.value(first)),
                );
            }
        }
    }
    for (procedure, marks) in program.procedures.iter().zip(&all) {
        seeds.extend(marks.secret_loads.iter().chain(marks.copies.keys()).map(|&value| procedure.node(value)));
    }

    // A named callee may get its results from an unseen one by a jump, where no mark can stand.
    let seen = flows.graph.search(seeds.iter().copied(), Grade::Plain);
    for (procedure, marks) in program.procedures.iter().zip(&mut all) {
        for &result in procedure.calls().flat_map(|call| &call.results) {
            if let (true, false, Some(value)) = (is_kept(result), seen.contains(result), procedure.value(result)) {
                marks.classify([value]);
                seeds.push(result);
            }
        }
    }

    let visible = flows.graph.search(seeds, Grade::Indirect);
    for (procedure, marks) in program.procedures.iter().zip(&mut all) {
        let arrivals = procedure.calls().flat_map(|call| call.results.clone()).chain(point_parameters(procedure));
        let public = arrivals.filter(|&node| visible.contains(node) && !is_kept(node));
        marks.copies.extend(public.filter_map(|node| Some((procedure.value(node)?, Op::Declassify))));
    }
    all
}

/// Whether the later stages see this call as the check does.
fn is_plain(program: &Program, call: &Call) -> bool {
    matches!(call.callee, Callee::Named(position) if !program.procedures[position].function.attributes.runtime)
}

fn point_parameters(procedure: &Procedure) -> Vec<Node> {
    let function = procedure.function;
    function.return_points().flat_map(|point| procedure.nodes(&function.blocks[point].params[1..])).collect()
}

impl Marks {
    fn classify(&mut self, values: impl IntoIterator<Item = Value>) {
        self.copies.extend(values.into_iter().map(|value| (value, Op::Classify)));
    }

    pub fn apply(&self, function: &mut Function, order: &[Block]) {
        for &block in order {
            let insts = std::mem::take(&mut function.blocks[block].insts);
            for index in 0..function.blocks[block].params.len() {
                let param = function.blocks[block].params[index];
                function.blocks[block].params[index] = self.copy(function, block, param, function.span);
            }
            for inst in insts {
                let (args, span) = (function.insts[inst].args.clone(), function.insts[inst].span);
                function.insts[inst].args = self.hide(function, block, Place::Inst(inst), args, span);
                function.blocks[block].insts.push(inst);
                for index in 0..function.insts[inst].results.len() {
                    let result = function.insts[inst].results[index];
                    function.insts[inst].results[index] = self.copy(function, block, result, span);
                }
                let data = &mut function.insts[inst];
                if let Some(access) = data.op.access_mut() {
                    access.secret = data.results.iter().any(|result| self.secret_loads.contains(result));
                    access.public = false;
                }
            }
            let exit = &function.blocks[block].terminator;
            let (args, span) = (exit.args.clone(), exit.span);
            function.blocks[block].terminator.args = self.hide(function, block, Place::Exit(block), args, span);
        }
        drop_needless_marks(function, order);
    }

    /// Makes a value the marked copy of a new one, if it is to be marked, and gives the one to define in its place.
    fn copy(&self, function: &mut Function, block: Block, value: Value, span: Span) -> Value {
        let Some(op) = self.copies.get(&value) else { return value };
        function.define_through(block, op.clone(), value, span)
    }

    fn hide(&self, function: &mut Function, block: Block, place: Place, mut args: Values, span: Span) -> Values {
        let roots = match place {
            Place::Inst(inst) => function.insts[inst].op.call_info().map_or(0, |info| info.roots.into()),
            Place::Exit(_) => 0,
        };
        for arg in args.iter_mut().rev().skip(roots).filter(|arg| self.hidden_arguments.contains(&(place, **arg))) {
            let mark = function.append(block, Op::Declassify, &[*arg], 1, span);
            *arg = function.result(mark);
        }
        args
    }
}

/// Assigning a secret to a secret variable changes nothing, and the mark would stand in the way of patterns.
fn drop_needless_marks(function: &mut Function, order: &[Block]) {
    let mut is_secret = SecondaryMap::<Value, bool>::new();
    let mut replacements = SecondaryMap::<Value, Option<Value>>::new();
    for &block in order {
        for (_, inst) in instructions(function, block) {
            let follows = inst.op.is_pure() && inst.op != Op::Declassify && inst.args.iter().any(|&arg| is_secret[arg]);
            inst.results.iter().for_each(|&result| is_secret[result] = follows || inst.op.makes_secret());
            if follows && inst.op == Op::Classify {
                replacements[inst.results[0]] = replacements[inst.args[0]].or(Some(inst.args[0]));
            }
        }
        for edge in &function.blocks[block].terminator.edges {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                is_secret[param] |= is_secret[arg];
            }
        }
    }
    function.substitute(|value| replacements[value].unwrap_or(value));
}
