//! Warns of a plain pointer into a collected object that outlives a collection, which moves the object and not it.
//!
//! ```text
//! append(&node->next, x);                  passed to a call that may collect
//! W_ *p = &node->value; make(); *p = 1;    kept across one, which `locals` finds
//! ```
//!
//! A word is not followed, since it may well be only a number.

use rustc_hash::FxHashSet;

use super::facts::PointerArgument;
use super::program::{Procedure, Program};
use crate::base::{Diagnostic, Scalar};
use crate::ir::labels::merges;
use crate::ir::{BinaryOp, CmmCall, Function, Inst, InstData, Op, Symbol, Value};

pub const NO_ROOT: &str = "a pointer that is not `gc` is no root, so it does not follow its object";

/// Through how many procedures in turn a returned pointer is surely followed.
const MOST_RETURNS: usize = 4;

type CallTest<'a> = &'a dyn Fn(&Function, CmmCall) -> bool;

pub struct InteriorPointers<'a> {
    procedure: &'a Procedure<'a>,
    may_collect: CallTest<'a>,
    /// The gcptrs, and the values that are computed from them.
    derived: FxHashSet<Value>,
}

impl<'a> InteriorPointers<'a> {
    pub fn new(procedure: &'a Procedure<'a>, givers: &FxHashSet<Symbol>, may_collect: CallTest<'a>) -> Self {
        let Procedure { function, facts, .. } = procedure;
        let has_pointers = !facts.pointer_variables.is_empty() || !facts.pointer_arguments.is_empty();
        let derived = if has_pointers && !function.attributes.runtime {
            derived(procedure, givers)
        } else {
            FxHashSet::default()
        };
        Self { procedure, may_collect, derived }
    }

    /// Whether an `Op::Bind` gives a pointer variable such an address.
    pub fn is_bound_by(&self, bind: Inst) -> bool {
        let Procedure { function, facts, .. } = self.procedure;
        let bind = &function.insts[bind];
        matches!(bind.op, Op::Bind { variable, .. } if facts.pointer_variables.contains(&variable))
            && self.derived.contains(&bind.args[0])
    }

    pub fn may_outdate(&self, call: CmmCall) -> bool {
        !self.derived.is_empty() && (self.may_collect)(self.procedure.function, call)
    }

    pub fn check_arguments(&self) -> impl Iterator<Item = Diagnostic> {
        let Procedure { function, facts, .. } = self.procedure;
        facts.pointer_arguments.iter().filter_map(|&PointerArgument { block, call, word, span }| {
            let call = call.map_or(function.blocks[block].terminator.jump(), |call| function.insts[call].cmm_call())?;
            (self.derived.contains(call.words.get(word)?) && self.may_outdate(call)).then(|| {
                Diagnostic::warning(span, "this points into an object that the callee may move")
                    .note(NO_ROOT)
                    .help("pass the object itself, or have the callee return the value to store")
            })
        })
    }
}

/// The procedures whose first result is such a pointer.
pub fn givers(program: &Program) -> FxHashSet<Symbol> {
    let gives_pointer = |it: &&Procedure| {
        !it.function.attributes.runtime && it.facts.typed_results.iter().any(|ty| ty.is_plain_pointer())
    };
    let mut givers = FxHashSet::default();
    for _ in 0..MOST_RETURNS {
        let count = givers.len();
        for procedure @ Procedure { function, cfg, .. } in program.procedures.iter().filter(gives_pointer) {
            let derived = derived(procedure, &givers);
            let mut results =
                cfg.order.iter().filter_map(|&block| function.blocks[block].terminator.xret()?.words.first());
            if results.any(|result| derived.contains(result)) {
                givers.insert(function.symbol);
            }
        }
        if givers.len() == count {
            break;
        }
    }
    givers
}

fn derived(Procedure { function, cfg, .. }: &Procedure, givers: &FxHashSet<Symbol>) -> FxHashSet<Value> {
    let given = |inst: &InstData| {
        let callee = function.as_symbol(inst.cmm_call()?.callee)?;
        inst.results.get(1).copied().filter(|_| givers.contains(&callee))
    };
    let gcptrs = cfg.insts(function).filter_map(|inst| taken_as_gcptr(function, inst).or_else(|| given(inst)));
    let mut pending: Vec<Value> = gcptrs.filter(|&value| !function.is_immediate(value)).collect();
    let mut derived: FxHashSet<Value> = pending.iter().copied().collect();
    if pending.is_empty() {
        return derived;
    }
    let mut leads_to = merges(function, cfg);
    for inst in cfg.insts(function) {
        let addresses = match inst.op {
            Op::Binary(BinaryOp::Add) => &inst.args[..],
            Op::Binary(BinaryOp::Sub) => &inst.args[..1],
            _ => continue,
        };
        addresses.iter().for_each(|&address| leads_to.entry(address).or_default().push(inst.results[0]));
    }
    while let Some(value) = pending.pop() {
        pending.extend(leads_to.get(&value).into_iter().flatten().filter(|&&next| derived.insert(next)));
    }
    derived
}

/// The value that an instruction gives to a `gcptr` variable, or loads as one.
pub fn taken_as_gcptr(function: &Function, inst: &InstData) -> Option<Value> {
    match inst.op {
        Op::Bind { variable, .. } if function.variables[variable].ty == Scalar::GcPtr => Some(inst.args[0]),
        Op::Load(access) | Op::XLoad(access) if access.root => Some(inst.results[0]),
        _ => None,
    }
}
