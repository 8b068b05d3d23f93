//! The checks that need a procedure's control flow or the whole program, made on the first SSA form.
//!
//! Nothing has been optimised yet, so what is legal never depends on the level.
//!
//! | File | |
//! |---|---|
//! | `facts`, `services`, `program` | the input: what lowering has recorded, models of the runtime, shared analyses |
//! | `exits`, `frames` | where each `return` and `jump` goes, and whether `Sp[0]` holds a return address there |
//! | `results` | how many words each procedure returns, and whether a caller takes more |
//! | `locals` | reads of variables and registers that are unset, destroyed by a call, or stale |
//! | `tables` | which procedures a call through read-only data can reach |
//! | `bounds` | which procedures need only a bounded stack, so that calling them cannot move it |
//! | `promises` | definitions that cannot keep what `import bounded` says of them |
//! | `priorities`, `restricted` | which procedures start at which priorities; what those and handlers may not reach |
//! | `escapes`, `stack_moves` | addresses into the stack that outlive a move of it |
//! | `effects`, `interior` | what a call may do to its caller's frame; pointers into objects that outlive a collection |
//! | `given_code`, `c_roots` | what `spawn` and `call_c` are given; C calls under the latter that hide their callers' gcptrs |
//! | `devices` | plain accesses to the addresses of devices |
//! | `secrets` | the taint analysis for constant-time code |

mod bounds;
mod c_roots;
mod devices;
mod effects;
mod escapes;
mod exits;
mod facts;
mod frames;
mod given_code;
mod interior;
mod locals;
mod priorities;
mod program;
mod promises;
mod restricted;
mod results;
mod secrets;
mod services;
mod stack_moves;
mod tables;

pub use bounds::Unbounded;
use cranelift_entity::SecondaryMap;
pub use effects::{EffectSummaries, FrameEffects, reaches_any_slot};
pub use escapes::Addresses;
pub use facts::{
    Facts, IndirectCall, Local, PointerArgument, Remarks, Reserve, SiteKind, Taken, WantedResults, covers,
};
pub use frames::{MAX_DISTANCE, needs_stored_points};
pub use given_code::CStack;
pub use interior::taken_as_gcptr;
pub use services::{Callers, Handling, Returns, Service};

use std::cell::LazyCell;

use rustc_hash::FxHashSet;

use self::interior::InteriorPointers;
use self::program::{Procedure, Program};
use self::stack_moves::StackMoves;
use crate::base::{Diagnostic, Diagnostics};
use crate::ir::{CmmCall, Function, Module, Symbol};
use crate::options::{Options, Product};

pub struct Findings {
    pub unbounded: Unbounded,
    pub returns: SecondaryMap<Symbol, Returns>,
    pub typed_results: results::TypedResults,
    /// For each procedure, the addresses into its stack that come from its calls' results.
    pub returned_addresses: Vec<Addresses>,
    pub c_stacks: Vec<CStack>,
}

/// `facts` run parallel to the module's procedures. The checks only read the module; afterwards it is marked with
/// which procedures and calls are bounded, which threads are urgent, and which values are secret.
pub fn check_module(
    module: &mut Module,
    facts: &[Facts],
    services: &[Service],
    Options { target, product, .. }: &Options,
    diagnostics: &mut Diagnostics,
) -> Findings {
    for function in &mut module.functions {
        function.attributes.declares_secrets = function.attributes.secret || function.has_secret_marks();
    }
    let bad_entries = tables::find(module, services, diagnostics);
    let program = Program::new(module, facts, services);
    let (returns, typed_results) = results::find(&program);
    let unbounded = bounds::find(&program, bad_entries);
    diagnostics.extend(promises::check(&program, &unbounded));
    let spawns = priorities::find(&program, diagnostics);
    if *product == Product::Image {
        priorities::check_vector(&program, diagnostics);
    }
    restricted::check_threads(&program, &spawns, &unbounded, diagnostics);
    restricted::check_handlers(&program, &returns, diagnostics);
    let returned_addresses = escapes::find(&program);
    let effects = LazyCell::new(|| EffectSummaries::new(module, services, *product));
    let blocking_c = c_roots::BlockingC::new(&program, || &effects);
    let givers = interior::givers(&program);
    let may_collect = |function: &Function, call: CmmCall| effects.of_call(function, call).scans;
    for (procedure, returned) in program.procedures.iter().zip(&returned_addresses) {
        let calls = procedure.facts.wanted_results.iter();
        diagnostics.extend(calls.clone().filter_map(|call| results::check_call(&program, call, &returns)));
        diagnostics.extend(calls.filter_map(|call| results::check_undeclared(&program, call, &typed_results)));
        let indirect = procedure.facts.indirect_calls.iter();
        diagnostics.extend(
            indirect.filter_map(|call| results::check_indirect(&program, procedure.function, call, &typed_results)),
        );
        diagnostics.extend(reached_faults(procedure));
        diagnostics.extend(devices::check(procedure));
        if !procedure.facts.is_incomplete {
            let moves = StackMoves { procedure, globals: &module.globals, unbounded: &unbounded, returned };
            diagnostics.extend(results::check_closing_brace(procedure));
            let interior = InteriorPointers::new(procedure, &givers, &may_collect);
            diagnostics.extend(interior.check_arguments());
            locals::check(procedure, &moves, &interior, blocking_c.as_ref(), diagnostics);
            frames::check(procedure, diagnostics);
            moves.check(diagnostics);
        }
    }
    let c_stacks = given_code::check(&program, diagnostics);
    let marks = secrets::check(&program, target.core(), diagnostics);

    module.globals.urgent_threads = priorities::live_threads(&program, &spawns);
    module.functions.iter_mut().for_each(|function| unbounded.mark(function));
    module.functions.iter_mut().zip(marks).for_each(|(function, marks)| marks.apply(function, target.core()));
    Findings { unbounded, returns, typed_results, returned_addresses, c_stacks }
}

/// An `inline for` may have one in each iteration, so only the first at each place is given.
fn reached_faults<'a>(Procedure { facts, cfg, .. }: &'a Procedure) -> impl Iterator<Item = Diagnostic> + 'a {
    let mut seen = FxHashSet::default();
    let reached = facts.faults.iter().filter(move |(block, fault)| cfg.is_reachable(*block) && seen.insert(fault.span));
    reached.map(|(_, fault)| fault.clone())
}
