//! Inlining, bottom-up: callees come before their callers, so each is judged and copied as it is after its own inlining
//! and cleaning. Tail-recursion elimination and the inlining of base cases run here too, as each procedure is finished.
//!
//! ```text
//! before:  static twice(x) { return (x << 1); }    (a) = call twice(a); return (a + 1);
//! after:                                           return ((a << 1) + 1);
//! ```
//!
//! The first run inlines little more than what shrinks the program. The second ranks all the sites that are left by the
//! bytes that they add for each cycle that they save, and takes the best that the level's budget allows.
//!
//! A caller is simplified after each round of inlining, and its sites are then judged again: a call through a pointer
//! may have become direct, and an argument constant. `Inliner::pays` has the policy.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::base_case::inline_recursion;
use super::block_prims::expand;
use super::cost::{Argument, Cost, inlining_cost, procedure_bytes};
use super::heat::{entry_heats, weight};
use super::inline_rules::{InlineSummary, is_allowed};
use super::splice::{InlineSite, inline_sites};
use super::tail_recursion::{Accumulator, remove_tail_recursion};
use super::uses::{
    MentionCounts, ProcedureUses, all_cmm_calls, callees_first, change_arguments, may_expect_overflow, near_secrets,
};
use crate::ir::{Context, Function, Inlining, Mention, Module, Symbol};
use crate::middle::opt::analysis::{FrameUse, size};
use crate::middle::opt::clean::clean;
use crate::middle::opt::duplicate_returns::duplicate_returns;
use crate::middle::opt::jump_threading::thread_jumps;
use crate::options::{Options, tuning};

/// A chain of procedures that are each called once would otherwise be copied a quadratic number of times.
const DEEPEST_CHAIN: u32 = 8;

/// For one caller. Each can uncover more, but rarely after these.
const MOST_ROUNDS: usize = 4;

/// Past the first size, a caller takes in only what shrinks it or says `inline`; past the second, only what shrinks it.
const LARGE_CALLER: usize = 3000;
const LARGEST_CALLER: usize = 30_000;

/// A larger callee is not evaluated for each site's arguments, which bounds the work for a site.
const LARGEST_EVALUATED: usize = 1000;

/// A larger procedure is hardly copied for its size, so its jumps can wait to be threaded.
const LARGEST_THREADED: usize = 200;

/// The share of the level's bytes for a cycle that the first run may spend, with no budget.
const FIRST_SHARE: f32 = 1.0 / 32.0;

/// The share that the runtime may spend, in both runs. It is linked into every image, so its bytes count for more.
const RUNTIME_SHARE: f32 = 0.25;

/// A callee may have grown since the sites were ranked. The second run stops at this multiple of its budget.
const MOST_OVERSPENT: f32 = 1.5;

/// The heat below which a site is cold.
const COLD: f32 = 0.2;

pub fn inline(module: &mut Module, options: &Options) {
    inline_all(module, options, true);
}

/// Every procedure has been simplified, so a call that closes a cycle may be inlined too.
pub fn inline_again(module: &mut Module, options: &Options) {
    inline_all(module, options, false);
}

fn inline_all(module: &mut Module, options: &Options, is_first: bool) {
    let (order, keeps_depth) = (callees_first(module), may_expect_overflow(module));
    let uses = ProcedureUses::new(module);
    let mut inliner = Inliner {
        context: &Context { globals: &module.globals, options },
        heats: entry_heats(module, &uses, &order),
        mentions: MentionCounts::new(module),
        is_near_secrets: near_secrets(module),
        passed: passed_arguments(module),
        uses,
        summaries: SecondaryMap::new(),
        costs: SecondaryMap::new(),
        functions: &mut module.functions,
        rate: FIRST_SHARE * tuning::INLINE_BYTES_PER_CYCLE[options.level],
        bytes_left: f32::INFINITY,
    };
    if !is_first {
        order.iter().for_each(|&index| inliner.summarise(index, 0));
        inliner.plan_growth();
    }
    let mut accumulators = SecondaryMap::<Symbol, Option<Accumulator>>::new();
    for index in order {
        let Function { symbol, span, ref convention, .. } = inliner.functions[index];
        if inliner.mentions.of(symbol) == 0 {
            continue;
        }
        let stand_in = Function::new(symbol, String::new(), span, convention.clone());
        let mut function = std::mem::replace(&mut inliner.functions[index], stand_in);
        inliner.summaries[symbol] = None;
        let chain = inliner.inline_into(&mut function);
        let is_recursive = function.references().all.contains(&(symbol, Mention::CmmCall));
        if is_first && is_recursive && inliner.uses.position[symbol].is_some() {
            let context = inliner.context;
            duplicate_returns(&mut function, context);
            clean(&mut function, context);
            accumulators[symbol] =
                remove_tail_recursion(&mut function, inliner.uses.are_all_calls(symbol), keeps_depth);
            clean(&mut function, context);
            inline_recursion(&mut function, context);
            inliner.mentions.recount(&function);
        }
        inliner.functions[index] = function;
        // Its callers are given the new argument only at the end, so their calls must last until then.
        if accumulators[symbol].is_none() {
            inliner.summarise(index, chain);
        }
    }
    if accumulators.values().any(Option::is_some) {
        for function in &mut module.functions {
            change_arguments(function, |function, callee, words| match accumulators[callee] {
                Some(accumulator) if callee != function.symbol => accumulator.pass_identity(function, words),
                _ => {}
            });
        }
    }
}

/// The arguments at each site of each procedure.
fn passed_arguments(module: &Module) -> SecondaryMap<Symbol, Vec<Vec<Argument>>> {
    let mut passed = SecondaryMap::<Symbol, Vec<_>>::new();
    for function in &module.functions {
        for call in all_cmm_calls(function) {
            if let Some(callee) = function.as_symbol(call.callee) {
                passed[callee].push(call.words.iter().map(|&word| Argument::of(function, word)).collect());
            }
        }
    }
    passed
}

struct Inliner<'a> {
    context: &'a Context<'a>,
    functions: &'a mut [Function],
    uses: ProcedureUses,
    mentions: MentionCounts,
    heats: SecondaryMap<Symbol, f32>,
    is_near_secrets: SecondaryMap<Symbol, bool>,
    /// As they were before any inlining.
    passed: SecondaryMap<Symbol, Vec<Vec<Argument>>>,
    /// Of the procedures that may be copied as they now are.
    summaries: SecondaryMap<Symbol, Option<InlineSummary>>,
    costs: SecondaryMap<Symbol, FxHashMap<Vec<Argument>, Cost>>,
    /// The highest price that a site may have.
    rate: f32,
    bytes_left: f32,
}

impl Inliner<'_> {
    /// Sets the highest price at which all the sites that are no dearer fit in the budget.
    fn plan_growth(&mut self) {
        let level = self.context.level();
        self.rate = tuning::INLINE_BYTES_PER_CYCLE[level];
        if self.rate == 0.0 {
            return;
        }
        let (mut offers, mut total) = (Vec::new(), 0.0);
        for node in 0..self.functions.len() {
            let caller = &self.functions[node];
            // The runtime's code must not depend on what the program spends.
            if caller.attributes.runtime {
                continue;
            }
            total += procedure_bytes(caller);
            let (frame, entry_heat) = (FrameUse::of(caller), self.heats[caller.symbol]);
            for site in inline_sites(caller) {
                let caller = &self.functions[node];
                if let (Some(index), Some(summary)) = (self.uses.position[site.callee], self.summaries[site.callee])
                    && summary.attributes.inlining == Inlining::Default
                    && is_allowed(caller, frame, &site, &summary)
                {
                    let cost = self.cost(index, &summary, arguments_at(caller, &site));
                    offers.push((price(cost, &site, entry_heat), cost.bytes.max(0.0)));
                }
            }
        }
        offers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (share, allowance) = tuning::INLINE_BUDGET[level];
        let mut left = share * total + allowance;
        self.bytes_left = MOST_OVERSPENT * left;
        for (price, bytes) in offers {
            left -= bytes;
            if left < 0.0 {
                self.rate = self.rate.min(price);
                break;
            }
        }
    }

    fn summarise(&mut self, index: usize, chain: u32) {
        let symbol = self.functions[index].symbol;
        if self.uses.position[symbol].is_none() {
            return;
        }
        self.costs[symbol].clear();
        let mut summary = InlineSummary::new(&self.functions[index], chain);
        let sites = self.passed[symbol].clone();
        let are_all_seen = self.uses.are_all_calls(symbol) && sites.len() >= self.mentions.of(symbol) as usize;
        if tuning::INLINES_THOROUGHLY[self.context.level()] && are_all_seen && sites.len() > 1 {
            let growth: f32 = sites.into_iter().map(|arguments| self.cost(index, &summary, arguments).bytes).sum();
            summary.shrinks_if_all_inlined = growth < procedure_bytes(&self.functions[index]);
        }
        self.summaries[symbol] = Some(summary);
    }

    fn cost(&mut self, index: usize, summary: &InlineSummary, mut arguments: Vec<Argument>) -> Cost {
        if summary.size > LARGEST_EVALUATED {
            arguments.fill(Argument::Unknown);
        }
        let callee = &self.functions[index];
        *self.costs[callee.symbol].entry(arguments).or_insert_with_key(|arguments| inlining_cost(callee, arguments))
    }

    /// Gives the length of the longest chain of procedures now inlined in it.
    fn inline_into(&mut self, caller: &mut Function) -> u32 {
        let mut chain = 0;
        if self.expand_block_prims(caller) {
            self.mentions.recount(caller);
        }
        for round in 0..MOST_ROUNDS {
            let Some(longest) = self.inline_round(caller, round == 0) else { break };
            chain = chain.max(longest);
            clean(caller, self.context);
            self.expand_block_prims(caller);
            let may_be_copied = tuning::INLINES_THOROUGHLY[self.context.level()]
                && size(caller, &caller.cfg().order) < LARGEST_THREADED;
            if may_be_copied && thread_jumps(caller, self.context) {
                clean(caller, self.context);
            }
            self.mentions.recount(caller);
        }
        chain
    }

    fn expand_block_prims(&self, function: &mut Function) -> bool {
        let is_public = !self.is_near_secrets[function.symbol] && !function.has_secret_marks();
        let changed = is_public && expand(function, self.context);
        if changed {
            clean(function, self.context);
        }
        changed
    }

    /// Gives the length of the longest chain that it has inlined, if any.
    fn inline_round(&mut self, caller: &mut Function, is_first: bool) -> Option<u32> {
        let sites = inline_sites(caller);
        if sites.is_empty() {
            return None;
        }
        let (frame, mut grown) = (FrameUse::of(caller), size(caller, &caller.cfg().order));
        let mut chosen = Vec::new();
        for site in sites {
            let (Some(index), Some(summary)) = (self.uses.position[site.callee], self.summaries[site.callee]) else {
                continue;
            };
            if is_allowed(caller, frame, &site, &summary) && self.pays(caller, grown, &site, index, &summary) {
                grown += summary.size;
                chosen.push((site, index, summary));
            }
        }
        // A callee whose frame escapes would keep the caller's in memory too, so that gets its chance first.
        if is_first && frame.depth > 0 && chosen.iter().any(|(.., summary)| !summary.frame.escapes) {
            chosen.retain(|(.., summary)| !summary.frame.escapes);
        }
        for (site, index, summary) in &mut chosen {
            if summary.is_indivisible && !caller.attributes.runtime {
                site.claim_stack(caller);
            }
            site.splice(caller, &self.functions[*index]);
            self.is_near_secrets[caller.symbol] |= self.is_near_secrets[site.callee];
        }
        chosen.iter().map(|(.., summary)| summary.chain + 1).max()
    }

    fn pays(
        &mut self,
        caller: &Function,
        grown: usize,
        site: &InlineSite,
        index: usize,
        summary: &InlineSummary,
    ) -> bool {
        let level = self.context.level();
        let is_only_use = self.mentions.of(site.callee) == 1 && summary.chain < DEEPEST_CHAIN;
        let cost = self.cost(index, summary, arguments_at(caller, site));
        match summary.attributes.inlining {
            Inlining::Never => false,
            Inlining::Default if site.is_call() && summary.has_large_frame() => false,
            _ if cost.bytes <= 0.0 => true,
            Inlining::Always => grown + summary.size <= LARGEST_CALLER,
            _ if grown + summary.size > LARGE_CALLER => false,
            _ if summary.shrinks_if_all_inlined && !is_only_use => true,
            // A cold callee's calls and spills would enlarge the frame of the paths that matter.
            _ if is_only_use && (site.heat >= COLD || tuning::FOR_SIZE[level]) => true,
            _ if caller.attributes.runtime => {
                price(cost, site, 1.0) <= RUNTIME_SHARE * tuning::INLINE_BYTES_PER_CYCLE[level]
            }
            _ if price(cost, site, self.heats[caller.symbol]) > self.rate || cost.bytes > self.bytes_left => false,
            _ => {
                self.bytes_left -= cost.bytes;
                true
            }
        }
    }
}

fn arguments_at(caller: &Function, site: &InlineSite) -> Vec<Argument> {
    site.words.iter().map(|&word| Argument::of(caller, word)).collect()
}

/// The bytes that inlining adds for each cycle that it saves, where the cycles of a hot site count for more.
fn price(cost: Cost, site: &InlineSite, entry_heat: f32) -> f32 {
    cost.bytes.max(f32::MIN_POSITIVE) / (weight(site.heat, entry_heat) * cost.saved_cycles)
}
