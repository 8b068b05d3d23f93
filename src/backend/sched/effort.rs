//! How long each region is searched, and which of the results are kept.
//!
//! `-O2` makes one short search. `-O3` makes the same one, and then climbs a ladder of ever longer searches, as far as
//! `--effort` reaches. A plan's price is only an estimate, so what each search finds is compiled to the end and timed
//! by a `Judge`, and is kept only if it is faster. No rung depends on how many follow it. So more effort tries all that
//! less would, and never ends with slower code.

use rayon::prelude::*;

use super::advice;
use super::plan::{CYCLE, Plan};
use super::region::Region;
use super::search::anneal;
use crate::backend::finish::Cycles;
use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::options::tuning;

/// Takes a scheduled procedure through the remaining passes. It gives nothing if one of them fails.
pub type Judge<'a> = dyn Fn(&Function) -> Option<Cycles> + Sync + 'a;

/// The short search's moves for a region. The room for improvement grows with the spills, times their number and the
/// region's length. Other cycles are easy to find: they get moves for each instruction, up to a number of those.
const MOVES_PER_SPILL: u64 = 100;
const MOVES_PER_CYCLE: u64 = 10;
const MOST_COUNTED: u64 = 25;

/// The most for each two instructions, since a short region has few orders.
const MOVES_PER_PAIR: u64 = 8;

/// The most for a whole procedure. This bounds the compile time.
const MOST_MOVES: u64 = 400_000;

/// How many times longer a search is at an effort of 100.
const FULL_EFFORT: u64 = 6;

/// The searches of one rung. They do not depend on the number of cores, so neither does the output.
const RUNS: u64 = 2;

/// The short search begins with a part of its moves. It goes on only if that saves this many cycles, and this part of
/// the price: otherwise all the moves would find little more.
const TRIAL_SHARE: u64 = 16;
const SHORTEST_TRIAL: u64 = 2000;
const LEAST_GAIN: i32 = 6 * CYCLE;
const LEAST_GAIN_SHARE: i32 = 16;

/// With more spills, a trial shows too little of what all the moves would find.
const MOST_TRIED_SPILLS: u32 = 12;

/// Runs that all end alike have found what there is to find, if they made so many moves for each instruction, and as
/// many again for each spill.
const CONVINCING_MOVES: u64 = 30;

/// For each spill, by how much a plan's price may mislead. One that is within that of the best is judged too.
const DOUBT: i32 = CYCLE / 32;

/// The efforts at which a rung is reached: 1, 3, 10, 30, 100 and so on.
fn rungs(effort: u32) -> impl Iterator<Item = u64> + Clone {
    (0..).map(|rung| [1, 3][rung as usize % 2] * 10_u64.pow(rung / 2)).take_while(move |&rung| rung <= effort.into())
}

pub struct Searches<'a> {
    /// Not yet scheduled.
    pub function: &'a Function,
    pub regions: &'a [Region],
    pub starts: &'a [Plan],
    pub module: &'a ModuleInfo<'a>,
}

/// By region. One with no plan stays as it is written.
type Choice = Vec<Option<Plan>>;

impl Searches<'_> {
    pub fn best(&self, judge: &Judge) -> Function {
        let level = self.module.options.level;
        let budgets = self.budgets();
        let short = |(at, &moves): (usize, &u64)| match tuning::SEARCHES[level] {
            _ if !self.regions[at].is_pressing => None,
            true => Some(self.short_search(at, moves)),
            false => Some(self.starts[at].clone()),
        };
        let choice: Choice = budgets.par_iter().enumerate().map(short).collect();
        self.scheduled(&if tuning::SEARCH_IS_LONG[level] { self.climb(choice, &budgets, judge) } else { choice })
    }

    fn scheduled(&self, choice: &Choice) -> Function {
        let plans: Vec<(&Region, &Plan)> =
            self.regions.iter().zip(choice).filter_map(|(region, plan)| Some((region, plan.as_ref()?))).collect();
        let mut function = self.function.clone();
        advice::apply(&mut function, &plans);
        function
    }

    fn wish(&self, at: usize) -> u64 {
        let (spills, cycles) = (u64::from(self.starts[at].spills), (self.starts[at].price / CYCLE) as u64);
        let length = self.regions[at].len() as u64;
        let moves =
            MOVES_PER_SPILL * spills * (spills + length / 8) + MOVES_PER_CYCLE * cycles * MOST_COUNTED.min(length);
        moves.min(MOVES_PER_PAIR * length * length)
    }

    /// The moves of each region's short search. If there are not enough for all, the hottest get most.
    fn budgets(&self) -> Vec<u64> {
        let all = || 0..self.regions.len();
        let pressing = || all().filter(|&at| self.regions[at].is_pressing);
        let weight =
            |at: usize| f64::from(self.function.frequency[self.regions[at].block]) * f64::from(self.starts[at].price);
        let total: f64 = pressing().map(weight).sum();
        let is_short = pressing().map(|at| self.wish(at)).sum::<u64>() > MOST_MOVES;
        let share = |at: usize| if is_short { (MOST_MOVES as f64 * weight(at) / total) as u64 } else { MOST_MOVES };
        all().map(|at| self.wish(at).min(share(at))).collect()
    }

    fn search(&self, at: usize, from: &Plan, moves: u64, run: u64) -> Plan {
        anneal(&self.regions[at], from, moves, self.module.options.seed.rotate_left(32) ^ run)
    }

    fn short_search(&self, at: usize, moves: u64) -> Plan {
        let (start, trial) = (&self.starts[at], SHORTEST_TRIAL.max(moves / TRIAL_SHARE).min(moves));
        let mut best = start.clone();
        for moves in [trial, moves - trial].into_iter().filter(|&moves| moves > 0) {
            let found = self.search(at, &best, moves, 0);
            best = best.or_cheaper(found);
            if start.price - best.price < LEAST_GAIN.max(start.price / LEAST_GAIN_SHARE)
                && start.spills <= MOST_TRIED_SPILLS
            {
                break;
            }
        }
        best
    }

    fn climb(&self, choice: Choice, budgets: &[u64], judge: &Judge) -> Choice {
        let ModuleInfo { options, progress, .. } = self.module;
        let moves = |at: usize, rung: u64| budgets[at] * FULL_EFFORT * rung / 100;
        let work = |rung: u64| (0..budgets.len()).map(|at| moves(at, rung)).sum::<u64>();
        progress.inc_length(rungs(options.effort).map(work).sum());

        let start = |(plan, start): (&Option<Plan>, &Plan)| plan.as_ref().unwrap_or(start).clone();
        let mut cheapest: Vec<Plan> = choice.iter().zip(self.starts).map(start).collect();
        let mut is_settled = vec![false; budgets.len()];
        let mut champion = Champion { searches: self, judge, choice, cycles: None };
        let is_new =
            |(start, plan): &(&Plan, &Option<Plan>)| plan.as_ref().is_some_and(|plan| plan.order != start.order);
        let unsearched = self.starts.iter().zip(&champion.choice).map(|pair| is_new(&pair).then(|| pair.0.clone()));
        champion.challenge(unsearched.collect());
        for rung in rungs(options.effort) {
            // One run goes on from the cheapest plan so far, and the others start afresh.
            let run = |run: u64| -> Choice {
                let from = |at: usize| if run == 0 { &cheapest[at] } else { &self.starts[at] };
                let is_searched = |at: usize| !is_settled[at] && moves(at, rung) > 0;
                let search =
                    |at: usize| is_searched(at).then(|| self.search(at, from(at), moves(at, rung), rung * RUNS + run));
                (0..budgets.len()).into_par_iter().map(search).collect()
            };
            let runs: Vec<Choice> = (0..RUNS).into_par_iter().map(run).collect();
            for (at, is_settled) in is_settled.iter_mut().enumerate() {
                let agrees = |found: &Choice| found[at].as_ref().is_some_and(|plan| plan.price == cheapest[at].price);
                let enough = self.regions[at].len() as u64 * CONVINCING_MOVES * u64::from(1 + cheapest[at].spills);
                *is_settled |= moves(at, rung) >= enough && runs.iter().all(agrees);
            }
            for mut found in runs {
                for (plan, cheapest) in found.iter_mut().zip(&mut cheapest) {
                    plan.take_if(|plan| plan.price >= cheapest.price + DOUBT * cheapest.spills as i32);
                    if let Some(plan) = plan.as_ref().filter(|plan| plan.price < cheapest.price) {
                        *cheapest = plan.clone();
                    }
                }
                champion.challenge(found);
            }
            progress.inc(work(rung));
        }
        champion.choice
    }
}

/// The fastest choice so far.
struct Champion<'a> {
    searches: &'a Searches<'a>,
    judge: &'a Judge<'a>,
    choice: Choice,
    /// Once it has been judged.
    cycles: Option<Cycles>,
}

impl Champion<'_> {
    /// Tries new plans for some regions: all together, and then those alone whose blocks have gained.
    fn challenge(&mut self, mut plans: Choice) {
        if plans.iter().all(Option::is_none) {
            return;
        }
        let (regions, former) = (self.searches.regions, self.choice.clone());
        self.cycles = self.cycles.take().or_else(|| (self.judge)(&self.searches.scheduled(&former)));
        let Some((before, after)) = self.cycles.clone().zip(self.try_with(&former, &plans)) else { return };
        let has_gained = |region: &Region| after.by_block[region.block] < before.by_block[region.block];
        let dropped = plans.iter_mut().zip(regions).filter_map(|(plan, region)| plan.take_if(|_| !has_gained(region)));
        if dropped.count() > 0 && plans.iter().any(Option::is_some) {
            self.try_with(&former, &plans);
        }
    }

    fn try_with(&mut self, former: &Choice, plans: &Choice) -> Option<Cycles> {
        let choice: Choice =
            plans.iter().zip(former).map(|(new, old)| new.as_ref().or(old.as_ref()).cloned()).collect();
        let cycles = (self.judge)(&self.searches.scheduled(&choice))?;
        if cycles.is_better_than(self.cycles.as_ref()?) {
            (self.choice, self.cycles) = (choice, Some(cycles.clone()));
        }
        Some(cycles)
    }
}
