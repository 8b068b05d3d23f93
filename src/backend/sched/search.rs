//! Simulated annealing over a region's plan.
//!
//! Few single moves save a whole spill, so a search that only allowed plans which fit the registers would have little to
//! go by. This one allows any pressure, for a toll on each register that is lacking at each point. A move that shortens
//! a live range then gains at once. The toll rises as the search cools, until the plan fits.
//!
//! All the arithmetic is on integers, so every host finds the same plan.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::ledger::Ledger;
use super::moves::{Mover, Shift};
use super::plan::{CYCLE, Id, Plan};
use super::region::Region;
use super::supply::Terms;

/// The temperature and the toll stay the same throughout a step.
const STEPS: i32 = 256;

/// The temperature falls evenly.
const HOT: i32 = 5 * CYCLE / 16;
const COLD: i32 = CYCLE / 9;

/// With no spills, it starts this much hotter: to merge two runs of loads, a search must first break one up. With so
/// many spills it is half as much, since heat also undoes the order's overall shape.
const EXTRA_HEAT: i32 = CYCLE / 2;
const COOLING_SPILLS: i32 = 12;

/// The first toll, for a search with one move for each instruction. A longer search starts lower in proportion: it
/// roams further, and has the time to come back to a plan that fits.
const FIRST_TOLL: u64 = 8 * CYCLE as u64;

/// The toll rises with the square of the time, to this many times the first. In the last steps it rises much faster, to where nothing is worth it.
const TOLL_GROWTH: i32 = 10;
const LAST_STEPS: i32 = 72;
const FINAL_TOLL: i32 = 5 * CYCLE / 2;

/// Of 100 moves, so many leave the order as it is. Of the others, so many go to another mention of an operand.
const RESUPPLIES: usize = 8;
const AIMED_SHIFTS: usize = 60;

/// The most neighbours that a shift starts with, and the furthest that it goes.
const LONGEST_SHIFT: usize = 6;
const FURTHEST_SHIFT: usize = 256;

type Random = Xoshiro256PlusPlus;

fn below(random: &mut Random, limit: usize) -> usize {
    ((u64::from(random.next_u32()) * limit as u64) >> 32) as usize
}

/// The temperature and the toll.
fn climate(step: i32, hot: i32, first_toll: i32) -> (i32, i32) {
    let temperature = hot + (COLD - hot) * step / STEPS;
    let toll = FINAL_TOLL.min(first_toll + (TOLL_GROWTH - 1) * first_toll * step * step / (STEPS * STEPS));
    let late = (step + LAST_STEPS - STEPS).max(0);
    (temperature - temperature * late / (2 * LAST_STEPS), toll + (FINAL_TOLL - toll) * late.pow(3) / LAST_STEPS.pow(3))
}

/// Gives the best plan that it has found, which may be worse than `start`. Early plans that are no better do not count.
pub fn anneal(region: &Region, start: &Plan, moves: u64, seed: u64) -> Plan {
    let (mut mover, random) = (Mover::new(Ledger::of(region, start)), &mut Random::seed_from_u64(seed));
    let mut best: Option<Plan> = None;
    let first_toll = (FIRST_TOLL * region.len() as u64 / moves).clamp(1, CYCLE as u64 / 2) as i32;
    let hot = HOT + EXTRA_HEAT * COOLING_SPILLS / (COOLING_SPILLS + start.spills as i32);
    let moves_before = |step: i32| moves * step as u64 / STEPS as u64;
    for step in 0..STEPS {
        let (temperature, toll) = climate(step, hot, first_toll);
        let terms = Terms::new(toll);
        for _ in moves_before(step)..moves_before(step + 1) {
            let before = mover.ledger.energy(toll);
            if !make_move(&mut mover, terms, random) {
                continue;
            }
            let (ledger, after) = (&mover.ledger, mover.ledger.energy(toll));
            let stays = after <= before || after - before <= tolerance(random, temperature);
            let counts = stays && after == ledger.price && (after < start.price || step >= STEPS / 2);
            if counts && best.as_ref().is_none_or(|best| after < best.price) {
                best = Some(ledger.plan());
            }
            mover.ledger.keep_if(stays);
        }
        if best.as_ref().is_some_and(|best| best.price == 0) {
            break;
        }
    }
    debug_assert!(mover.ledger.is_sound(), "the price of a plan has drifted");
    mover.resupply_all();
    let last = mover.ledger.plan();
    match best {
        Some(best) => best.or_cheaper(last),
        None => last,
    }
}

/// Gives whether it has changed anything.
fn make_move(mover: &mut Mover, mut terms: Terms, random: &mut Random) -> bool {
    let region = mover.ledger.region;
    if below(random, 100) >= RESUPPLIES || region.values.is_empty() {
        return random_shift(&mover.ledger, random).is_some_and(|shift| mover.shift(shift, terms));
    }
    let changes_slot = region.fpu_slots > 0 && below(random, 2) == 0;
    if !changes_slot {
        terms.bias = below(random, 4 * CYCLE as usize) as i32 - 3 * CYCLE / 2;
    }
    mover.resupply(below(random, region.values.len()) as Id, changes_slot, terms);
    true
}

fn random_shift(ledger: &Ledger, random: &mut Random) -> Option<Shift> {
    let (at, goes_up) = (1 + below(random, ledger.region.len()), below(random, 2) == 0);
    let length = if below(random, 2) == 0 { 1 } else { 1 + below(random, LONGEST_SHIFT) };
    let distance = if below(random, 100) < AIMED_SHIFTS {
        let inst = ledger.region.inst(ledger.order[at]);
        let (uses, defs) = (inst.uses.get(), inst.defs.get());
        let &value = uses.iter().chain(defs).nth(below(random, uses.len() + defs.len()))?;
        let other = ledger.region.value(value).neighbour(ledger.mention_from(value, at), goes_up)?;
        // To just before it or just after it.
        (ledger.at(other).abs_diff(at) + below(random, 4)).saturating_sub(3).max(1)
    } else {
        let scale = 2 << below(random, ledger.region.len().min(FURTHEST_SHIFT).ilog2() as usize);
        1 + below(random, scale)
    };
    let start = at.saturating_sub(below(random, length)).max(1);
    (distance <= FURTHEST_SHIFT).then_some(Shift { start, length, distance, goes_up })
}

/// Exponentially distributed about the temperature, through a piecewise linear logarithm.
fn tolerance(random: &mut Random, temperature: i32) -> i32 {
    let bits = random.next_u64();
    let log2_in_256ths = 256 * u64::from(bits.leading_zeros()) + (bits & 255);
    const LN_2_IN_256THS: u64 = 177;
    ((log2_in_256ths * LN_2_IN_256THS * temperature as u64) >> 16) as i32
}
