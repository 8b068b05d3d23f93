//! Writes the result of the taint analysis into the IR, as marks on values.
//!
//! The back end and the check of the machine code must know which values are secret too, but they follow secrets only
//! through registers and direct calls. So wherever a secret comes from memory or from any other call, it is marked
//! where it appears: a load gets `Access::secret`, and any other value a `Classify`.
//!
//! ```text
//! W_[cell] = k;          store [@cell], k
//! W_ x = W_[cell];       x = load [@cell] secret
//! ```
//!
//! To the check of the machine code any leak is an internal error, so it must find none that this check has let pass:
//!
//! - A secret that leads to a warning is not marked.
//! - A mark in a helper holds for all its callers. Where one of them passes only public data, its results get a
//!   `Declassify`.
//! - The secret arguments of an indirect call get a `Declassify`, since the optimiser may make the call direct.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::divide;
use super::flat::{FlatCallee, FlatProgram, IrCall};
use super::graph::{FlowGraph, Grade, Node};
use crate::base::Span;
use crate::ir::{Block, Function, Inst, InstData, Op, Terminator, Value, Values};
use crate::target::Core;

/// The changes to one procedure.
#[derive(Clone, Default)]
pub struct Marks {
    secret_loads: FxHashSet<Value>,
    /// The results and parameters that are to come from a `Classify` or a `Declassify`.
    copies: FxHashMap<Value, Op>,
    declassified_arguments: FxHashSet<(IrCall, Value)>,
    pub(super) divisions: FxHashSet<Inst>,
}

/// `stays_secret` says which nodes the later stages are to take for secret.
pub fn choose(program: &FlatProgram, graph: &FlowGraph, stays_secret: impl Fn(Node) -> bool) -> Vec<Marks> {
    let mut all = vec![Marks::default(); program.procedures.len()];
    let mut seeds = Vec::new();
    for procedure in &program.procedures {
        let marks = &mut all[procedure.position];
        let secrets = |nodes: &[Node]| procedure.values(nodes.iter().copied().filter(|&node| stays_secret(node)));
        for inst in procedure.function.cfg().insts(procedure.function) {
            let results = procedure.nodes(&inst.results);
            if inst.op.is_load() {
                marks.secret_loads.extend(secrets(&results));
            } else if let Op::Atomic(..) = inst.op {
                marks.mark(secrets(&results), Op::Classify);
            } else if inst.op == Op::Classify {
                seeds.extend(results);
            }
        }
        procedure.return_point_words().for_each(|params| marks.mark(secrets(&params), Op::Classify));
        for call in procedure.calls() {
            match call.target {
                FlatCallee::Known(callee, Grade::Plain) if !program.procedures[callee].is_runtime() => continue,
                FlatCallee::Known(callee, grade) if grade != Grade::Plain => {
                    let started = &program.procedures[callee];
                    let param = started.params.iter().copied().take(1).filter(|&param| stays_secret(param));
                    all[callee].mark(started.values(param), Op::Classify);
                }
                _ => {}
            }
            let marks = &mut all[procedure.position];
            marks.mark(secrets(&call.results), Op::Classify);
            if !matches!(call.target, FlatCallee::Unseen { is_indirect: false, .. }) {
                marks.declassified_arguments.extend(secrets(&call.args).iter().map(|&arg| (call.location, arg)));
            }
        }
    }
    for (procedure, marks) in program.procedures.iter().zip(&all) {
        seeds.extend(marks.secret_loads.iter().chain(marks.copies.keys()).map(|&value| procedure.node(value)));
    }

    // A direct callee may get its results from a jump to unseen code. No mark can follow a jump, so the caller has it.
    let followed = graph.propagate(&seeds, Grade::Plain);
    for (procedure, marks) in program.procedures.iter().zip(&mut all) {
        let results = procedure.calls().flat_map(|call| call.results.clone());
        let missed = procedure.values(results.filter(|&it| stays_secret(it) && !followed.contains(it)));
        seeds.extend(procedure.nodes(&missed));
        marks.mark(missed, Op::Classify);
    }

    // What the later stages could find to be secret, even after optimisation, though it is not to be.
    let visible = graph.propagate(&seeds, Grade::Indirect);
    for (procedure, marks) in program.procedures.iter().zip(&mut all) {
        let incoming = procedure.calls().map(|call| call.results.clone()).chain(procedure.return_point_words());
        let mistaken = incoming.flatten().filter(|&it| visible.contains(it) && !stays_secret(it));
        marks.mark(procedure.values(mistaken), Op::Declassify);
    }
    all
}

impl Marks {
    fn mark(&mut self, values: Vec<Value>, op: Op) {
        self.copies.extend(values.into_iter().map(|value| (value, op.clone())));
    }

    pub fn apply(&self, function: &mut Function, core: &Core) {
        let order = &function.cfg().order;
        for &block in order {
            let insts = std::mem::take(&mut function.blocks[block].insts);
            let params = function.blocks[block].params.clone().into_iter();
            function.blocks[block].params = params.map(|it| self.copy(function, block, it, function.span)).collect();
            for inst in insts {
                let InstData { args, results, span, .. } = function.insts[inst].clone();
                function.insts[inst].args = self.declassify(function, block, IrCall::Inst(inst), args, span);
                function.blocks[block].insts.push(inst);
                function.insts[inst].results = results.iter().map(|&it| self.copy(function, block, it, span)).collect();
                if let Some(access) = function.insts[inst].op.access_mut() {
                    access.secret = results.iter().any(|result| self.secret_loads.contains(result));
                    access.public = false;
                }
            }
            let Terminator { args, span, .. } = &function.blocks[block].terminator;
            let args = self.declassify(function, block, IrCall::Exit(block), args.clone(), *span);
            function.blocks[block].terminator.args = args;
        }
        drop_redundant_marks(function, order);
        if !self.divisions.is_empty() {
            divide::replace(function, order, &self.divisions, core);
        }
    }

    /// If a value is to be marked, makes it the marked copy of a new one. Gives the one to define in its place.
    fn copy(&self, function: &mut Function, block: Block, value: Value, span: Span) -> Value {
        self.copies.get(&value).map_or(value, |op| function.define_through(block, op.clone(), value, span))
    }

    /// Gives a call's operands, with a declassified copy for each argument that is to have one. Roots are no arguments.
    fn declassify(&self, function: &mut Function, block: Block, at: IrCall, mut args: Values, span: Span) -> Values {
        let roots = if let IrCall::Inst(inst) = at { function.insts[inst].roots().count() } else { 0 };
        for arg in args.iter_mut().rev().skip(roots).filter(|arg| self.declassified_arguments.contains(&(at, **arg))) {
            let mark = function.append(block, Op::Declassify, &[*arg], 1, span);
            *arg = function.result(mark);
        }
        args
    }
}

/// Bypasses each `Classify` of a value that is secret already, which would only hide patterns from the optimiser.
fn drop_redundant_marks(function: &mut Function, order: &[Block]) {
    let mut is_secret = SecondaryMap::<Value, bool>::new();
    let mut replacements = SecondaryMap::<Value, Option<Value>>::new();
    for &block in order {
        for inst in function.body(block) {
            let inherits =
                inst.op.is_pure() && inst.op != Op::Declassify && inst.args.iter().any(|&arg| is_secret[arg]);
            inst.results.iter().for_each(|&result| is_secret[result] = inherits || inst.op.makes_secret());
            if inherits && inst.op == Op::Classify {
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
