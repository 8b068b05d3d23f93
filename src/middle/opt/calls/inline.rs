//! Inlining, bottom-up: callees come before their callers, so each is judged and copied as it is after its own inlining
//! and cleaning. Tail-recursion elimination and the inlining of base cases run here too, as each procedure is finished.
//!
//! ```text
//! before:  static twice(x) { return (x << 1); }    (a) = call twice(a); return (a + 1);
//! after:                                           return ((a << 1) + 1);
//! ```
//!
//! `is_allowed` has the rules, and `Inliner::pays` the cost model.

use std::iter::once;

use cranelift_entity::SecondaryMap;

use super::base_case::inline_recursion;
use super::splice::{InlineSite, inline_sites};
use super::tail_recursion::{Accumulator, remove_tail_recursion};
use super::uses::{ProcedureUses, all_cmm_calls, change_arguments};
use crate::base::graph::components;
use crate::ir::{Attributes, Context, Function, Inlining, Mention, Module, Symbol, Value};
use crate::middle::opt::analysis::{FrameUse, size};
use crate::middle::opt::clean::clean;
use crate::middle::opt::duplicate_returns::duplicate_returns;
use crate::options::{Level, Options, tuning};
use crate::target::abi::RUNTIME_PREFIX;

/// A chain of procedures that are each called once would otherwise be copied a quadratic number of times.
const DEEPEST_CHAIN: u32 = 8;

/// Past the first size, a caller takes in only what shrinks it or says `inline`; past the second, only what shrinks it.
const LARGE_CALLER: usize = 3000;
const LARGEST_CALLER: usize = 30_000;

/// In bytes. A chain of larger ones could add up to more than an offset holds.
const LARGEST_FRAME: u32 = 1 << 16;

/// The frequencies below which a site is cold, and from which it counts as being in a loop.
const COLD: f32 = 0.1;
const HOT: f32 = 2.0;

/// What callers need to know of a finished procedure.
#[derive(Clone)]
struct InlineSummary {
    attributes: Attributes,
    has_return_points: bool,
    size: usize,
    frame: FrameUse,
    has_calls: bool,
    has_indirect_calls: bool,
    is_recursive: bool,
    /// It works on the runtime's state, so a stack check, which may grow the stack or throw, must not land inside it.
    is_indivisible: bool,
    /// The longest chain of procedures that are inlined in it.
    chain: u32,
}

impl InlineSummary {
    fn new(function: &Function, chain: u32) -> Self {
        let references = function.references();
        let mut accesses = function.insts.values().filter_map(|inst| inst.op.access());
        Self {
            attributes: function.attributes,
            has_return_points: function.entry() != function.root,
            size: size(function, &function.cfg().order),
            frame: FrameUse::of(function),
            has_calls: all_cmm_calls(function).next().is_some(),
            has_indirect_calls: references.has_indirect_calls,
            is_recursive: references.all.contains(&(function.symbol, Mention::CmmCall)),
            is_indivisible: function.attributes.runtime && accesses.any(|access| !access.volatile),
            chain,
        }
    }
}

pub fn inline(module: &mut Module, options: &Options) {
    let uses = ProcedureUses::new(module);
    let context = Context { globals: &module.globals, options };
    let mut summaries = SecondaryMap::<Symbol, Option<InlineSummary>>::new();
    let mut accumulators = SecondaryMap::<Symbol, Option<Accumulator>>::new();
    let (keeps_depth, level) = (may_expect_overflow(module), options.level);
    for index in callees_first(&module.functions, &uses) {
        let Function { symbol, span, ref convention, .. } = module.functions[index];
        let stand_in = Function::new(symbol, String::new(), span, convention.clone());
        let mut function = std::mem::replace(&mut module.functions[index], stand_in);
        let inliner = Inliner { functions: &module.functions, uses: &uses, summaries: &summaries, level };
        let mut chain = inliner.inline_into(&mut function);
        if chain > 0 {
            let before = indirect_calls(&function);
            clean(&mut function, &context);
            // A procedure that was passed to a callee is now called directly.
            if indirect_calls(&function) < before {
                chain = chain.max(inliner.inline_into(&mut function));
                clean(&mut function, &context);
            }
        }
        if uses.position[symbol].is_some() {
            let mut summary = InlineSummary::new(&function, chain);
            if summary.is_recursive {
                duplicate_returns(&mut function, &context);
                clean(&mut function, &context);
                accumulators[symbol] = remove_tail_recursion(&mut function, uses.are_all_calls(symbol), keeps_depth);
                clean(&mut function, &context);
                inline_recursion(&mut function, &context);
                summary = InlineSummary::new(&function, chain);
                // Its callers are given the new argument only at the end, so their calls must last until then.
                summary.is_recursive |= accumulators[symbol].is_some();
            }
            summaries[symbol] = Some(summary);
        }
        module.functions[index] = function;
    }
    for function in &mut module.functions {
        change_arguments(function, |function, callee, words| match accumulators[callee] {
            Some(accumulator) if callee != function.symbol => accumulator.pass_identity(function, words),
            _ => {}
        });
    }
}

fn indirect_calls(function: &Function) -> usize {
    all_cmm_calls(function).filter(|call| function.as_symbol(call.callee).is_none()).count()
}

/// Whether the program limits its stacks or catches exceptions, and so may count on deep recursion to overflow. Any
/// mention counts, in code or in data: an address may be called from anywhere.
fn may_expect_overflow(module: &Module) -> bool {
    let watchers = ["set_stack_limit", "try"].map(|name| module.globals.find(&format!("{RUNTIME_PREFIX}{name}")));
    let is_watcher = |symbol: Symbol| watchers.contains(&Some(symbol));
    let mut program = module.functions.iter().filter(|function| !function.attributes.runtime);
    program.any(|function| function.references().symbols().any(is_watcher))
        || module.globals.addresses_in_data().any(is_watcher)
}

/// A procedure that is passed as an argument counts as called. In a cycle, some caller has to come first.
fn callees_first(functions: &[Function], uses: &ProcedureUses) -> Vec<usize> {
    let called = |index: usize| {
        let function = &functions[index];
        let operands = all_cmm_calls(function).flat_map(|call| once(call.callee).chain(call.words.iter().copied()));
        operands.filter_map(|operand| uses.position[function.as_symbol(operand)?])
    };
    components(functions.len(), called).into_iter().flat_map(|members| members.into_iter().rev()).collect()
}

struct Inliner<'a> {
    functions: &'a [Function],
    uses: &'a ProcedureUses,
    summaries: &'a SecondaryMap<Symbol, Option<InlineSummary>>,
    level: Level,
}

impl Inliner<'_> {
    /// Gives the length of the longest chain of procedures now inlined in it.
    fn inline_into(&self, caller: &mut Function) -> u32 {
        let sites = inline_sites(caller);
        if sites.is_empty() {
            return 0;
        }
        let frame = FrameUse::of(caller);
        let (mut grown, mut chain) = (size(caller, &caller.cfg().order), 0);
        for mut site in sites {
            let Some(index) = self.uses.position[site.callee] else { continue };
            let Some(summary) = &self.summaries[site.callee] else { continue };
            if is_allowed(caller, frame, &site, summary) && self.pays(caller, grown, &site, summary) {
                if summary.is_indivisible && !caller.attributes.runtime {
                    site.claim_stack(caller);
                }
                site.splice(caller, &self.functions[index]);
                grown += summary.size;
                chain = chain.max(summary.chain + 1);
            }
        }
        chain
    }

    fn pays(&self, caller: &Function, grown: usize, site: &InlineSite, summary: &InlineSummary) -> bool {
        let replaced = site.words.len() + if site.is_call() { 3 } else { 1 };
        let is_only_use = self.uses.outside[site.callee] == 1 && summary.chain < DEEPEST_CHAIN;
        let allowance = match site.frequency {
            ..COLD => 0,
            ..HOT => tuning::INLINE_GROWTH[self.level],
            _ => tuning::INLINE_GROWTH_IN_LOOPS[self.level],
        };
        // Constant arguments usually make part of the copy fold away.
        let constants = site.words.iter().filter(|&&word| caller.is_immediate(word)).count();
        let allowance = allowance + allowance * constants.min(2) / 4;
        let is_procedure = |&word: &Value| caller.as_symbol(word).is_some_and(|it| self.uses.position[it].is_some());
        let passes_procedure = site.words.iter().any(is_procedure);
        match summary.attributes.inlining {
            Inlining::Never => false,
            _ if summary.size <= replaced => true,
            Inlining::Always => grown + summary.size <= LARGEST_CALLER,
            _ if grown + summary.size > LARGE_CALLER => false,
            // A cold callee's calls and spills would enlarge the frame of the paths that matter.
            _ if is_only_use && (site.frequency >= COLD || tuning::FOR_SIZE[self.level]) => true,
            // Its indirect call may become a direct one, and be inlined too.
            _ if summary.has_indirect_calls && passes_procedure => summary.size <= replaced + 3 * allowance,
            // A call costs little beside the calls that its callee makes.
            _ => summary.size <= replaced + if summary.has_calls { allowance / 4 } else { allowance },
        }
    }
}

fn is_allowed(caller: &Function, frame: FrameUse, site: &InlineSite, summary: &InlineSummary) -> bool {
    // The runtime may use the stack without checks. Code that does so must stay in it, and other code must stay out.
    let keeps_trust = match (caller.attributes.runtime, summary.attributes.runtime) {
        (false, true) => !summary.frame.looks_above && !summary.frame.makes_xcalls && !summary.has_indirect_calls,
        (in_runtime, from_runtime) => in_runtime == from_runtime,
    };
    let fits = match site.is_call() {
        true => summary.frame.is_self_contained() && !(site.has_roots && summary.has_calls),
        // The frame maps of the callee's calls count up to the caller's return address.
        false => !summary.has_calls || (site.has_entry_sp && (!frame.looks_above || caller.attributes.runtime)),
    };
    keeps_trust && fits && summary.frame.depth <= LARGEST_FRAME && !summary.is_recursive && !summary.has_return_points
}
