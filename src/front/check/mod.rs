//! The checks that need a procedure's flow or the whole program, made on the first SSA form.
//!
//! Nothing has been optimised yet, so what is legal never depends on the level.

mod bounds;
mod facts;
mod frames;
mod lent;
mod locals;
mod moves;
mod results;
mod secrets;

pub use bounds::Unbounded;
pub use facts::{CallKind, Facts, Local, Reserve, WantedResults};
pub use frames::{MAX_DISTANCE, needs_stored_points};
pub use lent::Addresses;
pub use results::Returns;
pub use secrets::{Handling, Remarks, Start};

use cranelift_entity::SecondaryMap;

use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::StackValues;
use crate::ir::{Block, Function, Inst, InstData, Module, Op, Symbol};
use crate::target::Target;
use crate::target::abi::{REGISTER_WORDS, context};

/// What the checks find out for later stages.
pub struct Findings {
    pub unbounded: Unbounded,
    pub returns: SecondaryMap<Symbol, Returns>,
    /// For each procedure, the addresses into its stack that come from its calls' results.
    pub given_back: Vec<Addresses>,
}

/// What is promised of one of the runtime's procedures, whose code an object does not have.
pub struct Service {
    pub symbol: Symbol,
    pub returns: Returns,
    pub handling: Handling,
    /// It may scan for roots, or let other code run that does.
    pub may_scan: bool,
}

/// What several checks need to know of one procedure.
struct Analysis<'a> {
    facts: &'a Facts,
    cfg: Cfg,
    stack: StackValues,
    exits: frames::Exits,
}

/// The position of each procedure in `Module::functions`.
type Positions = SecondaryMap<Symbol, Option<usize>>;

/// `facts` run parallel to the module's procedures. Decides `Attributes::bounded` and every `CallInfo::bounded`.
pub fn check_module(
    module: &mut Module,
    facts: &[Facts],
    services: &[Service],
    target: Target,
    diagnostics: &mut Diagnostics,
) -> Findings {
    let mut positions = Positions::new();
    let mut analyses = Vec::new();
    for (position, (function, facts)) in module.functions.iter().zip(facts).enumerate() {
        positions[function.symbol] = Some(position);
        let cfg = Cfg::new(function);
        let stack = StackValues::new(function, &cfg);
        let exits = frames::Exits::new(function, &cfg, &stack);
        analyses.push(Analysis { facts, cfg, stack, exits });
    }
    let returns = results::find(module, &analyses, &positions, services);
    let unbounded = bounds::decide(module, &analyses, &positions);
    let given_back = lent::given_back(module, &analyses, &positions);
    for (position, (function, analysis)) in module.functions.iter().zip(&analyses).enumerate() {
        results::check(module, analysis.facts, &positions, &returns, diagnostics);
        if analysis.facts.is_incomplete {
            continue;
        }
        let moves = moves::Moves::new(function, analysis, &module.globals, &unbounded, &given_back[position]);
        check_closing_brace(function, analysis, diagnostics);
        locals::check(function, analysis, &moves, diagnostics);
        frames::check(function, analysis, diagnostics);
        moves.check(diagnostics);
    }
    secrets::check(module, &analyses, &positions, services, target, diagnostics);
    Findings { unbounded, returns, given_back }
}

fn check_closing_brace(function: &Function, analysis: &Analysis, diagnostics: &mut Diagnostics) {
    if let (Some((block, brace)), Some((_, result))) = (analysis.facts.closing_brace, analysis.facts.first_result)
        && analysis.cfg.is_reachable(block)
    {
        diagnostics.push(
            Diagnostic::error(brace, format!("`{}` can reach its end without returning a value", function.name))
                .related(result, "it returns one here")
                .help("end it with a `return`, or with `call panic(...)` if it cannot get here"),
        );
    }
}

/// A block's instructions, in order.
fn instructions(function: &Function, block: Block) -> impl DoubleEndedIterator<Item = (Inst, &InstData)> {
    function.blocks[block].insts.iter().map(|&inst| (inst, &function.insts[inst]))
}

/// Which argument or result word a load or store of the context block passes, if any.
fn extra_word(function: &Function, inst: &InstData) -> Option<usize> {
    let offset = usize::try_from(inst.op.access()?.offset.checked_sub(context::EXTRA_WORDS)?).ok()?;
    (function.definition(inst.args[0])?.op == Op::Context).then_some(REGISTER_WORDS + offset / 4)
}
