//! Stack slot colouring: two slots share a word if neither is written while the other still has a read to come.
//!
//! Both the Cmm frame and the machine frame use it. The reads and writes are numbered through all blocks in reverse
//! postorder, so a slot's lifetime is a list of intervals. Slots that are copied to each other are coalesced first.
//! Then each, in order of their starts, takes the first word that is free for all its lifetime.
//!
//! ```text
//! write a; write b; read a; write c; read b; read c      a and c share word 0, and b has word 1
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::cfg::Cfg;
use super::{Block, dataflow};
use crate::base::graph::leader;

#[derive(Clone, Copy, Debug)]
pub enum SlotEvent {
    Read(usize),
    Write(usize),
}

pub type SlotEvents = SecondaryMap<Block, Vec<SlotEvent>>;

pub struct Packing {
    /// Each slot's word.
    pub word: Vec<u32>,
    pub words: u32,
    /// The writes that nothing reads, by block and index among its events. They must be dropped.
    pub dead_writes: FxHashSet<(Block, usize)>,
}

/// Sorted, disjoint, half-open.
pub type Segments = Vec<(u32, u32)>;

/// The first words, if they are better than the others.
#[derive(Default)]
pub struct Favoured {
    pub words: usize,
    /// Each in turn takes one of them, if one is free.
    pub slots: Vec<usize>,
}

/// Holes in lifetimes are worth searching only while there are this few words.
const WORDS_SEARCHED: usize = 64;

/// `copies` are pairs of slots that had best share a word, the most important first.
pub fn pack(cfg: &Cfg, events: &SlotEvents, slots: usize, copies: &[(usize, usize)], favoured: &Favoured) -> Packing {
    let (mut lifetimes, dead_writes) = lifetimes(cfg, events, slots);
    let mut merged: Vec<usize> = (0..slots).collect();
    copies.iter().for_each(|&pair| merge_unless_overlapping(&mut merged, &mut lifetimes, pair));

    let mut word = vec![0; slots];
    let mut occupied = vec![Segments::new(); favoured.words];
    for &slot in &favoured.slots {
        let slot = leader(&mut merged, slot);
        let is_free = |taken: &Segments| !lifetimes[slot].is_empty() && !overlap(taken, &lifetimes[slot]);
        if let Some(chosen) = occupied.iter().position(is_free) {
            absorb(&mut occupied[chosen], &std::mem::take(&mut lifetimes[slot]));
            word[slot] = chosen as u32;
        }
    }
    let first = occupied.iter().filter(|taken| !taken.is_empty()).count();

    let mut order: Vec<usize> = (0..slots).filter(|&slot| !lifetimes[slot].is_empty()).collect();
    order.sort_by_key(|&slot| lifetimes[slot][0]);
    let mut occupied: Vec<Segments> = Vec::new();
    let mut by_end: BinaryHeap<Reverse<(u32, usize)>> = BinaryHeap::new();
    for slot in order {
        let lifetime = &lifetimes[slot];
        let among_first = occupied.iter().take(WORDS_SEARCHED).position(|taken| !overlap(taken, lifetime));
        let chosen = among_first.unwrap_or_else(|| {
            let ended = by_end.peek().is_some_and(|&Reverse((end, _))| end <= lifetime[0].0);
            ended.then(|| by_end.pop()).flatten().map_or(occupied.len(), |Reverse((_, free))| free)
        });
        occupied.resize(occupied.len().max(chosen + 1), Vec::new());
        occupied[chosen].retain(|&(_, end)| end > lifetime[0].0);
        absorb(&mut occupied[chosen], lifetime);
        if chosen >= WORDS_SEARCHED {
            by_end.push(Reverse((lifetime[lifetime.len() - 1].1, chosen)));
        }
        word[slot] = (first + chosen) as u32;
    }
    let word = (0..slots).map(|slot| word[leader(&mut merged, slot)]).collect();
    Packing { word, words: (first + occupied.len()) as u32, dead_writes }
}

/// Unites two sets of a union-find forest, whose leaders hold their lifetimes.
pub fn merge_unless_overlapping(parents: &mut [usize], lifetimes: &mut [Segments], (a, b): (usize, usize)) {
    let (mut a, mut b) = (leader(parents, a), leader(parents, b));
    if a != b && !overlap(&lifetimes[a], &lifetimes[b]) {
        if lifetimes[a].len() < lifetimes[b].len() {
            std::mem::swap(&mut a, &mut b);
        }
        let moved = std::mem::take(&mut lifetimes[b]);
        absorb(&mut lifetimes[a], &moved);
        parents[b] = a;
    }
}

fn absorb(into: &mut Segments, more: &Segments) {
    let first = more.first().map_or(into.len(), |first| into.partition_point(|segment| segment < first));
    into.extend(more);
    into[first..].sort();
}

fn overlap(a: &Segments, b: &Segments) -> bool {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    short.iter().any(|&(start, end)| {
        long.get(long.partition_point(|&(_, other_end)| other_end <= start)).is_some_and(|other| other.0 < end)
    })
}

fn lifetimes(cfg: &Cfg, events: &SlotEvents, slots: usize) -> (Vec<Segments>, FxHashSet<(Block, usize)>) {
    let mut written: FxHashSet<(Block, usize)> = FxHashSet::default();
    let mut exposed: Vec<(usize, Block)> = Vec::new();
    for &block in &cfg.order {
        for &event in &events[block] {
            match event {
                SlotEvent::Read(slot) if !written.contains(&(block, slot)) => exposed.push((slot, block)),
                SlotEvent::Read(_) => {}
                SlotEvent::Write(slot) => drop(written.insert((block, slot))),
            }
        }
    }
    let live_in = dataflow::live_in(cfg, exposed, |slot, block| written.contains(&(block, slot)));

    let mut lifetimes: Vec<Segments> = vec![Vec::new(); slots];
    let mut dead_writes = FxHashSet::default();
    // Backwards, so that each slot's segments come in order and those that touch can be joined.
    let mut add = |slot: usize, from: u32, until: u32| match lifetimes[slot].last_mut() {
        Some(later) if later.0 == until => later.0 = from,
        _ => lifetimes[slot].push((from, until)),
    };
    let mut live_until = vec![None; slots];
    let mut end: u32 = cfg.order.iter().map(|&block| events[block].len() as u32 + 1).sum();
    for &block in cfg.order.iter().rev() {
        let start = end - events[block].len() as u32 - 1;
        let mut live: Vec<usize> = cfg.successors(block).iter().flat_map(|&next| &live_in[next]).copied().collect();
        live.iter().for_each(|&slot| live_until[slot] = Some(end));
        for (index, &event) in events[block].iter().enumerate().rev() {
            let here = start + index as u32 + 1;
            match event {
                SlotEvent::Read(slot) => {
                    live_until[slot].get_or_insert(here);
                    live.push(slot);
                }
                SlotEvent::Write(slot) => match live_until[slot].take() {
                    Some(until) => add(slot, here - 1, until),
                    None => drop(dead_writes.insert((block, index))),
                },
            }
        }
        for slot in live {
            live_until[slot].take().into_iter().for_each(|until| add(slot, start, until));
        }
        end = start;
    }
    lifetimes.iter_mut().for_each(|lifetime| lifetime.reverse());
    (lifetimes, dead_writes)
}
