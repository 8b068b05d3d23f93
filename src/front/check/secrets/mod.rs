//! Follows secrets through the source, to every place where one could change how long the program takes.
//!
//! `program` numbers the values of all procedures. `roles` and `pointers` find the memory that each may point into.
//! `flows` then makes a `graph` of values and `memory`, and lists the `sinks`. A sink that a secret reaches through
//! variables, arguments and results alone is an error, and one that it reaches in any other way is a warning:
//!
//! ```text
//! put(W_ p, W_ x) { W_[p] = x; }                    x -> what put stores through p
//! f(secret W_ k) { call put(cell, k);               k -> x, so k -> cell's block
//!                  if (W_[cell]) { ... } }          cell's block -> the load -> a condition: a warning
//! ```
//!
//! Last, `marks` and `divide` prepare the code for the later stages.

mod divide;
mod flows;
mod graph;
mod lists;
mod marks;
mod memory;
mod pointers;
mod program;
mod roles;
mod services;
mod sinks;
mod worklist;

use std::ops::Range;

use rustc_hash::FxHashSet;

use self::flows::Flows;
use self::graph::{Grade, Reached};
use self::pointers::Pointers;
use self::program::{Procedure, Program, Step};
pub use self::services::{Handling, Start};
use self::sinks::Leak;
use super::{Analysis, Positions, Service};
use crate::base::diagnostic::Diagnostics;
use crate::ir::{Inst, Module};
use crate::target::{Cpu, Target};

/// What lowering tells this check of a procedure's instructions. Each list is in order.
#[derive(Default)]
pub struct Remarks {
    /// Those of each 64-bit division by a constant.
    pub wide_divisions: Vec<Range<Inst>>,
    /// Those of each `%constant_time`.
    pub vouched_targets: Vec<Range<Inst>>,
}

impl Remarks {
    fn is_in_wide_division(&self, inst: Inst) -> bool {
        covers(&self.wide_divisions, inst)
    }

    fn vouches(&self, inst: Inst) -> bool {
        covers(&self.vouched_targets, inst)
    }
}

fn covers(ranges: &[Range<Inst>], inst: Inst) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= inst)).is_some_and(|range| range.contains(&inst))
}

pub fn check(
    module: &mut Module,
    analyses: &[Analysis],
    positions: &Positions,
    services: &[Service],
    target: Target,
    diagnostics: &mut Diagnostics,
) {
    for function in &mut module.functions {
        function.attributes.declares_secrets =
            function.attributes.secret || function.insts.values().any(|inst| inst.op.makes_secret());
    }
    if !module.functions.iter().any(|function| function.attributes.declares_secrets) {
        return;
    }
    let program = Program::new(module, analyses, positions, services);
    let flows = Flows::new(&program, &Pointers::new(&program), target.cpu);
    let direct = flows.graph.search([flows.source], Grade::Direct);
    diagnostics.extend(sinks::errors(&flows.sinks, &flows.graph, &direct));
    if diagnostics.has_errors() {
        return;
    }
    let secret = flows.graph.search([flows.source], Grade::Stored);
    diagnostics.extend(sinks::warnings(&flows.sinks, &flows.graph, &secret));

    let marks = marks::choose(&program, &flows, &direct, &secret);
    let divisions: Vec<_> = program.procedures.iter().map(|each| secret_divisions(each, &secret, target.cpu)).collect();
    for (position, function) in module.functions.iter_mut().enumerate() {
        let order = &analyses[position].cfg.order;
        marks[position].apply(function, order);
        if !divisions[position].is_empty() {
            divide::replace(function, order, |inst| divisions[position].contains(&inst), target.cpu);
        }
    }
}

/// The instructions that divide a secret by a constant in variable time.
fn secret_divisions(procedure: &Procedure, secret: &Reached, cpu: Cpu) -> FxHashSet<Inst> {
    let function = procedure.function;
    let insts = procedure.steps.iter().filter_map(|step| if let &Step::Inst(inst) = step { Some(inst) } else { None });
    let is_chosen = |&inst: &Inst| {
        Leak::of(&function.insts[inst].op, cpu).is_some()
            && divide::is_by_constant(function, &procedure.analysis.facts.remarks, inst)
            && secret.contains(procedure.node(function.result(inst)))
    };
    insts.filter(is_chosen).collect()
}
