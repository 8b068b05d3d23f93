//! Chooses the edges that fall through: a path cover of the greatest weight, nearly.
//!
//! Each block has at most one follower and follows at most one block, which is a matching. A greedy one (Pettis and
//! Hansen) is improved along short alternating paths. It may have cycles. Each is cut where that loses least, counting
//! the ways in and out that the cut opens, and this is what rotates a loop:
//!
//! ```text
//! test:  cmp; bcs done                     b test
//!        body                       again: body
//!        b test                     test:  cmp; bcc again
//! done:                             done:
//! ```

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::ir::Block;

/// An edge, with what it gains if it falls through.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: Block,
    pub to: Block,
    pub gain: f32,
}

/// The most links that one improvement adds. A block has two ways out at most, so the search hardly branches.
const LONGEST_PATH: usize = 6;

/// Cutting a cycle may close the one around it. After so many rounds the cuts are not mended.
const ROUNDS: usize = 8;

#[derive(Default)]
struct Matching {
    /// The links that are still allowed.
    leaving: SecondaryMap<Block, SmallVec<[Link; 2]>>,
    arriving: SecondaryMap<Block, SmallVec<[Link; 2]>>,
    next: SecondaryMap<Block, Option<Link>>,
    previous: SecondaryMap<Block, Option<Link>>,
}

/// Every block is in one chain. Of two links that gain the same, the earlier is preferred.
pub fn chains(blocks: &[Block], mut links: Vec<Link>) -> Vec<Vec<Block>> {
    let mut matching = Matching::default();
    links.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    for link in links {
        matching.leaving[link.from].push(link);
        matching.arriving[link.to].push(link);
        if matching.next[link.from].is_none() && matching.previous[link.to].is_none() {
            matching.add(link);
        }
    }
    for round in 0..=ROUNDS {
        blocks.iter().chain(blocks).for_each(|&block| matching.improve(block));
        if !matching.cut_cycles(blocks) || round == ROUNDS {
            break;
        }
    }
    let heads = blocks.iter().filter(|&&block| matching.previous[block].is_none());
    heads.map(|&head| std::iter::successors(Some(head), |&block| Some(matching.next[block]?.to)).collect()).collect()
}

fn gain(link: Option<Link>) -> f32 {
    link.map_or(0.0, |link| link.gain)
}

impl Matching {
    fn add(&mut self, link: Link) {
        self.next[link.from].into_iter().chain(self.previous[link.to]).for_each(|old| self.remove(old));
        (self.next[link.from], self.previous[link.to]) = (Some(link), Some(link));
    }

    fn remove(&mut self, link: Link) {
        (self.next[link.from], self.previous[link.to]) = (None, None);
    }

    /// Gives a block another follower, whose former leader takes another in turn, if that gains in all.
    fn improve(&mut self, block: Block) {
        let (mut best, mut path) = ((0.0, SmallVec::new()), SmallVec::new());
        self.extend(block, -gain(self.next[block]), &mut path, &mut best);
        best.1.into_iter().for_each(|link| self.add(link));
    }

    fn extend(&self, block: Block, so_far: f32, path: &mut Path, best: &mut (f32, Path)) {
        for &link in &self.leaving[block] {
            let rival = self.previous[link.to];
            if rival.is_some_and(|rival| rival.from == block) || path.iter().any(|taken| taken.to == link.to) {
                continue;
            }
            // The first block of the path has given up its follower already.
            let rival = rival.filter(|rival| path.first().is_none_or(|first| first.from != rival.from));
            let total = so_far + link.gain - gain(rival);
            path.push(link);
            if total > best.0 + link.gain / 4096.0 {
                *best = (total, path.clone());
            }
            if let Some(rival) = rival.filter(|_| path.len() < LONGEST_PATH) {
                self.extend(rival.from, total, path, best);
            }
            path.pop();
        }
    }

    /// Forbids one link of each cycle, and gives whether there was any.
    fn cut_cycles(&mut self, blocks: &[Block]) -> bool {
        let mut reached_from = SecondaryMap::<Block, Option<Block>>::new();
        let mut cuts = Vec::new();
        for &start in blocks {
            let mut cycle = Vec::new();
            let mut block = start;
            while let (None, Some(link)) = (reached_from[block], self.next[block]) {
                reached_from[block] = Some(start);
                cycle.push(link);
                block = link.to;
            }
            if block != start {
                continue;
            }
            let is_outside = |block: Block| reached_from[block] != Some(start);
            let loss = |cut: &Link| {
                let exits = self.leaving[cut.from].iter().filter(|link| is_outside(link.to));
                let entries = self.arriving[cut.to].iter().filter(|link| is_outside(link.from));
                let exit = exits.map(|link| link.gain - gain(self.previous[link.to])).fold(0.0, f32::max);
                let entry = entries.map(|link| link.gain - gain(self.next[link.from])).fold(0.0, f32::max);
                cut.gain - exit - entry
            };
            cuts.extend(cycle.into_iter().rev().min_by(|a, b| loss(a).total_cmp(&loss(b))));
        }
        for &cut in &cuts {
            self.remove(cut);
            self.leaving[cut.from].retain(|link| link.to != cut.to);
            self.arriving[cut.to].retain(|link| link.from != cut.from);
        }
        !cuts.is_empty()
    }
}

type Path = SmallVec<[Link; LONGEST_PATH]>;
