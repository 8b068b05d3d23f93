//! A local search for better registers, which tries to grant one wish at a time.
//!
//! A web that takes another register displaces the webs that interfere with it there. Two ways to mend that are tried:
//!
//! - They take its old register, and so on, along a whole Kempe chain.
//! - Each takes the best register that is free for it, or else displaces others in turn (Hack and Goos).
//!
//! Neither may move a web that a convention pins. A change stays if it lowers the cost. In a thorough search it also
//! stays if the cost is the same, which opens the way for others.

use smallvec::SmallVec;

use super::webs::{Affinity, Interference, Web};
use crate::options::{Level, tuning};
use crate::target::{LOW_REGISTERS, Narrow, Reg, registers};

/// The most webs that one change may displace, other than along a chain.
const MOST_DISPLACED: usize = 24;

#[derive(Default)]
pub struct Recolouring {
    pub graph: Interference,
    allowed: u16,
    longest_chain: usize,
    depth: usize,
    neighbours: Vec<Vec<Web>>,
    terms_of: Vec<SmallVec<[u32; 4]>>,
    /// The number of the last trial that each web and each term was in.
    web_marks: Vec<u32>,
    term_marks: Vec<u32>,
    trials: u32,
    /// The webs that the trial has changed, each with its other register.
    changed: Vec<(Web, Reg)>,
    affected: Vec<u32>,
    /// The steps that are left for a thorough search.
    budget: isize,
}

impl Recolouring {
    pub fn new(mut graph: Interference, allowed: u16, level: Level) -> Self {
        let count = graph.colour.len();
        let (mut neighbours, mut terms_of) = (vec![Vec::new(); count], vec![SmallVec::new(); count]);
        let budget = (tuning::RECOLOURING_WORK[level] * graph.conflicts.len()) as isize;
        for (a, b) in std::mem::take(&mut graph.conflicts) {
            for (web, other) in [(a, b), (b, a)].into_iter().filter(|&(web, _)| !graph.pinned[web as usize]) {
                neighbours[web as usize].push(other);
            }
        }
        for (index, term) in graph.terms.iter().enumerate() {
            term.webs.iter().for_each(|&web| terms_of[web as usize].push(index as u32));
        }
        let (web_marks, term_marks) = (vec![0; count], vec![0; graph.terms.len()]);
        let (longest_chain, depth) = (tuning::LONGEST_KEMPE_CHAIN[level], tuning::DISPLACEMENT_DEPTH[level]);
        Self {
            graph,
            allowed,
            longest_chain,
            depth,
            neighbours,
            terms_of,
            web_marks,
            term_marks,
            budget,
            ..Self::default()
        }
    }

    /// Tries to grant each wish, the weightiest first. Gives whether anything changed.
    pub fn improve(&mut self, takes_ties: bool) -> bool {
        let mut order: Vec<usize> = (0..self.graph.terms.len()).collect();
        order.sort_by(|&a, &b| self.graph.terms[b].weight.total_cmp(&self.graph.terms[a].weight));
        let mut has_changed = false;
        for term in order {
            for (web, register) in self.best_change(term, takes_ties) {
                (self.graph.colour[web as usize], has_changed) = (register, true);
            }
        }
        has_changed
    }

    /// The registers that might grant a wish, each with the web that would take it.
    fn proposals(&self, term: &Affinity) -> SmallVec<[(Web, Reg); 16]> {
        let colour = |web: Web| self.graph.colour[web as usize];
        let mut proposals: SmallVec<[(Web, Reg); 16]> = SmallVec::new();
        if term.wish != Narrow::Low {
            let (first, others) = (term.webs[0], term.webs[1..].iter());
            proposals.extend(others.flat_map(|&other| [(first, colour(other)), (other, colour(first))]));
        }
        // Only a thorough search spends time on trying every low register.
        if term.wish != Narrow::Same && self.depth > 0 {
            let high = term.webs.iter().filter(|&&web| !colour(web).is_low());
            proposals.extend(high.flat_map(|&web| registers(self.allowed & LOW_REGISTERS).map(move |low| (web, low))));
        }
        proposals.retain(|&mut (web, register)| !self.graph.pinned[web as usize] && colour(web) != register);
        proposals
    }

    /// Once the budget is spent, it is the first chain that gains anything.
    fn best_change(&mut self, term: usize, takes_ties: bool) -> Vec<(Web, Reg)> {
        let (mut best_gain, mut best) = (0.0, Vec::new());
        if self.graph.cost(&self.graph.terms[term]) == 0.0 {
            return best;
        }
        let is_thorough = self.budget > 0;
        for (web, register) in self.proposals(&self.graph.terms[term]) {
            for is_chain in [true, false] {
                self.trials += 1;
                self.changed.clear();
                let is_valid =
                    if is_chain { self.exchange(web, register) } else { self.force(web, register, self.depth) };
                let is_granted = is_valid && self.graph.cost(&self.graph.terms[term]) == 0.0;
                let gain = self.undo(is_valid);
                if gain > best_gain || gain == 0.0 && is_granted && takes_ties && is_thorough && best.is_empty() {
                    (best_gain, best) = (gain, self.changed.clone());
                }
                // If the register was free, both ways are the same.
                if !is_thorough || is_valid && self.changed.len() == 1 {
                    break;
                }
            }
            if !is_thorough && !best.is_empty() {
                break;
            }
        }
        best
    }

    fn set(&mut self, web: Web, register: Reg) {
        self.web_marks[web as usize] = self.trials;
        self.changed.push((web, std::mem::replace(&mut self.graph.colour[web as usize], register)));
    }

    /// Takes the trial back, and leaves its registers in `changed`. Gives what it gained, if it was valid.
    fn undo(&mut self, is_valid: bool) -> f32 {
        self.affected.clear();
        if is_valid {
            for &term in self.changed.iter().flat_map(|&(web, _)| &self.terms_of[web as usize]) {
                if std::mem::replace(&mut self.term_marks[term as usize], self.trials) != self.trials {
                    self.affected.push(term);
                }
            }
        }
        self.budget -= 4 * self.affected.len() as isize;
        let after = self.cost_of(&self.affected);
        for (web, register) in &mut self.changed {
            std::mem::swap(&mut self.graph.colour[*web as usize], register);
        }
        let before = self.cost_of(&self.affected);
        if (before - after).abs() <= before / 65536.0 { 0.0 } else { before - after }
    }

    fn cost_of(&self, terms: &[u32]) -> f32 {
        terms.iter().map(|&term| self.graph.cost(&self.graph.terms[term as usize])).sum()
    }

    fn is_moved(&self, web: Web) -> bool {
        self.web_marks[web as usize] == self.trials
    }

    /// Exchanges two registers along the Kempe chain of a web that has one of them.
    fn exchange(&mut self, start: Web, other: Reg) -> bool {
        self.set(start, other);
        let mut next = 0;
        while let Some(&(web, old)) = self.changed.get(next) {
            let (new, count) = (self.graph.colour[web as usize], self.neighbours[web as usize].len());
            if self.changed.len() > self.longest_chain || count > 32 * self.longest_chain {
                return false;
            }
            self.budget -= count as isize;
            for index in 0..count {
                let neighbour = self.neighbours[web as usize][index];
                if self.graph.colour[neighbour as usize] == new && !self.is_moved(neighbour) {
                    if self.graph.pinned[neighbour as usize] {
                        return false;
                    }
                    self.set(neighbour, old);
                }
            }
            next += 1;
        }
        true
    }

    /// Gives a web a register, and finds others for the webs that it displaces.
    fn force(&mut self, web: Web, register: Reg, depth: usize) -> bool {
        self.set(web, register);
        self.budget -= self.neighbours[web as usize].len() as isize;
        for index in 0..self.neighbours[web as usize].len() {
            let neighbour = self.neighbours[web as usize][index];
            if self.graph.colour[neighbour as usize] != register {
                continue;
            }
            if self.graph.pinned[neighbour as usize] || self.is_moved(neighbour) || self.changed.len() > MOST_DISPLACED
            {
                return false;
            }
            match self.refuge(neighbour) {
                Some((free, true)) => self.set(neighbour, free),
                Some((taken, false)) if depth > 1 && self.force(neighbour, taken, depth - 1) => {}
                _ => return false,
            }
        }
        true
    }

    /// The best register for a displaced web, and whether it is free.
    fn refuge(&mut self, web: Web) -> Option<(Reg, bool)> {
        let (mut holders, mut barred) = ([0_u32; 16], 0);
        for &neighbour in &self.neighbours[web as usize] {
            let register = self.graph.colour[neighbour as usize];
            holders[register.index()] += 1;
            barred |=
                if self.graph.pinned[neighbour as usize] || self.is_moved(neighbour) { register.bit() } else { 0 };
        }
        let own = self.graph.colour[web as usize];
        let fewest = registers(self.allowed & !barred).map(|register| holders[register.index()]).min()?;
        let mut best = (f32::MAX, own);
        for register in registers(self.allowed & !barred).filter(|register| holders[register.index()] == fewest) {
            self.graph.colour[web as usize] = register;
            let cost = self.cost_of(&self.terms_of[web as usize]);
            best = if cost < best.0 { (cost, register) } else { best };
            self.budget -= 2 * self.terms_of[web as usize].len() as isize;
        }
        self.graph.colour[web as usize] = own;
        self.budget -= self.neighbours[web as usize].len() as isize;
        Some((best.1, fewest == 0))
    }
}
