//! Decides what to inline. Callees come before their callers, so each is judged, and copied, as it is after its own
//! inlining and cleaning.

use cranelift_entity::SecondaryMap;

use super::splice::{splice_call, splice_jump};
use super::tail_recursion::{Seed, base_case, loop_recursion};
use super::{Graph, callees, frame_use, rewrite_transfers, transfers};
use crate::base::graph::components;
use crate::ir::blocks::reachable;
use crate::ir::cfg::Cfg;
use crate::ir::loops::{Loops, frequencies};
use crate::ir::stack_values::StackValues;
use crate::ir::{Block, CallInfo, Context, Exit, Function, Inlining, Module, Op, SpMove, Symbol, Value};
use crate::middle::opt::analysis::{FrameUse, size};
use crate::middle::opt::clean::clean;
use crate::middle::opt::duplicate_returns::duplicate_returns;
use crate::middle::opt::global_dce::for_each_reference;
use crate::options::{Level, Options, tuning};
use crate::target::abi::RUNTIME_PREFIX;

/// A chain of procedures that are each called once would otherwise be copied a quadratic number of times.
const DEEPEST_CHAIN: u32 = 8;

/// Sizes of a caller past which it takes in only what shrinks it, and not even what says `inline`.
const LARGE_CALLER: usize = 3000;
const LARGEST_CALLER: usize = 30_000;

/// In bytes. A chain of larger ones could add up to more than an offset holds.
const LARGEST_FRAME: u32 = 1 << 16;

/// What a recursive procedure may come to by being inlined into itself.
const LARGEST_SELF_INLINED: usize = 130;

/// What callers need to know of a finished procedure.
#[derive(Clone)]
struct Summary {
    size: usize,
    frame: FrameUse,
    has_calls: bool,
    has_indirect_calls: bool,
    is_recursive: bool,
    /// It is the runtime's, and reads or writes state that growing a stack, or a throw, must not come between.
    is_indivisible: bool,
    chain: u32,
}

impl Summary {
    fn new(function: &Function, chain: u32) -> Self {
        let callees = callees(function);
        let mut accesses = function.insts.values().filter_map(|inst| inst.op.access());
        Self {
            size: size(function, &reachable(function)),
            frame: frame_use(function),
            has_calls: !callees.is_empty(),
            has_indirect_calls: callees.contains(&None),
            is_recursive: callees.contains(&Some(function.symbol)),
            is_indivisible: function.attributes.runtime && accesses.any(|access| !access.volatile),
            chain,
        }
    }
}

/// A call at a position in a block, or the jump that ends it.
struct Site {
    block: Block,
    position: Option<usize>,
    callee: Symbol,
    info: CallInfo,
    words: usize,
    constants: usize,
    /// The symbols among the words.
    passed: Vec<Symbol>,
    /// For one entry of the caller.
    frequency: f32,
    has_entry_sp: bool,
}

pub fn inline(module: &mut Module, options: &Options) {
    let graph = Graph::new(module);
    let context = Context { globals: &module.globals, options };
    let mut summaries = SecondaryMap::<Symbol, Option<Summary>>::new();
    let mut seeds = SecondaryMap::<Symbol, Option<Seed>>::new();
    let keeps_depth = watches_overflow(module);
    for index in callees_first(&module.functions, &graph) {
        let original = &module.functions[index];
        let stand_in = Function::new(original.symbol, String::new(), original.span, original.convention.clone());
        let mut function = std::mem::replace(&mut module.functions[index], stand_in);
        let inliner =
            Inliner { functions: &module.functions, graph: &graph, summaries: &summaries, level: options.level };
        let mut chain = inliner.inline_into(&mut function);
        if chain > 0 {
            let indirect = |function: &Function| callees(function).into_iter().filter(Option::is_none).count();
            let before = indirect(&function);
            clean(&mut function, &context);
            // A procedure that was passed to a callee is now called directly.
            if indirect(&function) < before {
                chain = chain.max(inliner.inline_into(&mut function));
                clean(&mut function, &context);
            }
        }
        if graph.index[function.symbol].is_some() {
            let mut summary = Summary::new(&function, chain);
            if summary.is_recursive {
                seeds[function.symbol] = unwind_recursion(&mut function, &graph, &context, keeps_depth);
                summary = Summary::new(&function, chain);
                // Its callers are given the new argument only at the end, so their calls must last until then.
                summary.is_recursive |= seeds[function.symbol].is_some();
            }
            summaries[function.symbol] = Some(summary);
        }
        module.functions[index] = function;
    }
    for function in &mut module.functions {
        let caller = function.symbol;
        rewrite_transfers(function, |function, callee, args, roots| {
            seeds[callee].filter(|_| callee != caller).map(|seed| seed.sow(function, args, roots))
        });
    }
}

/// Whether the program limits its stacks or catches exceptions, and so may count on deep recursion to overflow. Any
/// mention counts, in code or in data: an address may be called from anywhere.
fn watches_overflow(module: &Module) -> bool {
    let watchers = ["set_stack_limit", "try"].map(|name| module.globals.find(&format!("{RUNTIME_PREFIX}{name}")));
    let mut is_mentioned = false;
    let mut note = |symbol: Symbol| is_mentioned |= watchers.contains(&Some(symbol));
    for function in module.functions.iter().filter(|function| !function.attributes.runtime) {
        for_each_reference(function, &mut note);
    }
    module.globals.data.values().flat_map(|data| &data.addresses).for_each(|address| note(address.symbol));
    is_mentioned
}

/// A procedure that is passed counts as called. In a cycle, some caller has to come first.
fn callees_first(functions: &[Function], graph: &Graph) -> Vec<usize> {
    let called = |index: usize| {
        let function = &functions[index];
        let operands = reachable(function).into_iter().flat_map(|block| transfers(function, block)).flatten();
        operands.filter_map(|&operand| graph.index[function.as_symbol(operand)?]).collect::<Vec<_>>().into_iter()
    };
    components(functions.len(), called).into_iter().flat_map(|members| members.into_iter().rev()).collect()
}

/// Last first within a block, so that splicing one leaves the positions of the rest as they are.
fn sites(function: &Function) -> Vec<Site> {
    if callees(function).is_empty() {
        return Vec::new();
    }
    let cfg = Cfg::new(function);
    let frequency = frequencies(function, &cfg, &Loops::new(&cfg));
    let stack = StackValues::new(function, &cfg);
    let mut sites = Vec::new();
    for &block in &cfg.order {
        let mut note = |position, info: CallInfo, args: &[Value]| {
            let words = &args[2..args.len() - usize::from(info.roots)];
            sites.extend(function.as_symbol(args[0]).filter(|_| info.onward.is_none()).map(|callee| Site {
                block,
                position,
                callee,
                info,
                words: words.len(),
                constants: words.iter().filter(|&&word| function.is_immediate(word)).count(),
                passed: words.iter().filter_map(|&word| function.as_symbol(word)).collect(),
                frequency: frequency[block],
                has_entry_sp: stack.entry_offset(args[1]) == Some(0),
            }));
        };
        let data = &function.blocks[block];
        if let Exit::XJump { info, .. } = data.terminator.exit {
            note(None, info, &data.terminator.args);
        }
        for (position, inst) in data.insts.iter().map(|&inst| &function.insts[inst]).enumerate().rev() {
            if let Op::Call(info) = inst.op {
                note(Some(position), info, &inst.args);
            }
        }
    }
    sites
}

fn splice(function: &mut Function, site: &Site, callee: &Function) {
    match site.position {
        Some(position) => splice_call(function, site.block, position, callee),
        None => splice_jump(function, site.block, callee),
    }
}

/// Makes the caller's stack check come before a site, rather than somewhere in the code that replaces it.
fn claim_stack(function: &mut Function, site: &mut Site) {
    let data = &function.blocks[site.block];
    let (position, sp, span) = match site.position {
        Some(at) => (at, function.insts[data.insts[at]].args[1], function.insts[data.insts[at]].span),
        None => (data.insts.len(), data.terminator.args[1], data.terminator.span),
    };
    let claim = function.add_inst(Op::Claim(SpMove::Down), &[sp], 0, span);
    function.blocks[site.block].insts.insert(position, claim);
    site.position = site.position.map(|at| at + 1);
}

struct Inliner<'a> {
    functions: &'a [Function],
    graph: &'a Graph,
    summaries: &'a SecondaryMap<Symbol, Option<Summary>>,
    level: Level,
}

impl Inliner<'_> {
    /// Gives the length of the longest chain of procedures now inlined in it.
    fn inline_into(&self, caller: &mut Function) -> u32 {
        let sites = sites(caller);
        if sites.is_empty() {
            return 0;
        }
        let frame = frame_use(caller);
        let (mut grown, mut chain) = (size(caller, &reachable(caller)), 0);
        for mut site in sites {
            let (Some(index), Some(summary)) = (self.graph.index[site.callee], &self.summaries[site.callee]) else {
                continue;
            };
            let callee = &self.functions[index];
            if is_allowed(caller, frame, &site, callee, summary) && self.pays(grown, &site, callee, summary) {
                if summary.is_indivisible && !caller.attributes.runtime {
                    claim_stack(caller, &mut site);
                }
                splice(caller, &site, callee);
                grown += summary.size;
                chain = chain.max(summary.chain + 1);
            }
        }
        chain
    }

    fn pays(&self, caller_size: usize, site: &Site, callee: &Function, summary: &Summary) -> bool {
        let replaced = site.words + if site.position.is_some() { 3 } else { 1 };
        let is_only_use = self.graph.references[site.callee] == 1 + self.graph.own_references[site.callee]
            && summary.chain < DEEPEST_CHAIN;
        let allowance = match site.frequency {
            ..0.1 => 0,
            ..2.0 => tuning::INLINE_GROWTH[self.level],
            _ => tuning::INLINE_GROWTH_IN_LOOPS[self.level],
        };
        // Constant arguments usually make part of the copy fold away.
        let allowance = allowance + allowance * site.constants.min(2) / 4;
        match callee.attributes.inlining {
            Inlining::Never => false,
            _ if summary.size <= replaced => true,
            Inlining::Always => caller_size + summary.size <= LARGEST_CALLER,
            _ if caller_size + summary.size > LARGE_CALLER => false,
            // A cold callee's calls and spills would enlarge the frame of the paths that matter.
            _ if is_only_use && (site.frequency >= 0.1 || tuning::FOR_SIZE[self.level]) => true,
            _ if summary.has_indirect_calls && site.passed.iter().any(|&word| self.graph.index[word].is_some()) => {
                summary.size <= replaced + 3 * allowance
            }
            // A call costs little beside the calls that its callee makes.
            _ => summary.size <= replaced + if summary.has_calls { allowance / 4 } else { allowance },
        }
    }
}

fn is_allowed(caller: &Function, frame: FrameUse, site: &Site, callee: &Function, summary: &Summary) -> bool {
    // What only the runtime is trusted with must stay in the runtime, and must not come to cover a user's code.
    let keeps_trust = match (caller.attributes.runtime, callee.attributes.runtime) {
        (false, true) => !summary.frame.looks_above && !summary.frame.makes_xcalls && !summary.has_indirect_calls,
        (in_runtime, from_runtime) => in_runtime == from_runtime,
    };
    let fits = match site.position {
        Some(_) => summary.frame.is_self_contained() && (site.info.roots == 0 || !summary.has_calls),
        // The frame maps of the callee's calls count up to the caller's return address.
        None => !summary.has_calls || (site.has_entry_sp && (!frame.looks_above || caller.attributes.runtime)),
    };
    keeps_trust
        && fits
        && summary.frame.depth <= LARGEST_FRAME
        && !summary.is_recursive
        && callee.entry() == callee.root
}

/// Makes a loop of what it can, and lets the calls that remain skip the base case, which is half of them or more.
fn unwind_recursion(function: &mut Function, graph: &Graph, context: &Context, keeps_depth: bool) -> Option<Seed> {
    let level = context.options.level;
    duplicate_returns(function, context);
    clean(function, context);
    let is_fast = tuning::INLINES_BASE_CASE[level] && function.attributes.inlining != Inlining::Never;
    let seed = loop_recursion(function, graph.is_closed(function.symbol), keeps_depth);
    clean(function, context);
    let Some(guard) = base_case(function).filter(|_| is_fast && frame_use(function).is_self_contained()) else {
        return seed;
    };
    let whole = function.clone();
    let each = size(&whole, &reachable(&whole));
    for _ in 0..tuning::SELF_INLINING[level] {
        if size(function, &reachable(function)) + each * own_calls(function).len() <= LARGEST_SELF_INLINED {
            replace_own_calls(function, &whole, context);
        }
    }
    replace_own_calls(function, &guard, context);
    seed
}

fn own_calls(function: &Function) -> Vec<Site> {
    let is_own = |site: &Site| site.callee == function.symbol && site.position.is_some() && site.info.roots == 0;
    sites(function).into_iter().filter(is_own).collect()
}

fn replace_own_calls(function: &mut Function, copy: &Function, context: &Context) {
    own_calls(function).iter().for_each(|site| splice(function, site, copy));
    clean(function, context);
}
