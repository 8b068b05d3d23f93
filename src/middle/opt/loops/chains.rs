//! Chains of copies of a loop's body, from which every kind of unrolling is built.

use super::canonical::CanonicalLoop;
use super::trip_count::ExitTest;
use crate::ir::{Block, Function};
use crate::middle::opt::duplicate::{Copies, Duplicator};
use crate::middle::opt::edit::keep_edge;

/// Iterations that follow one another. The first block has parameters like the loop's header.
pub struct Chain {
    pub entry: Block,
    /// The edge that the last iteration ends with. It still leads to the original header.
    pub onward: (Block, usize),
    pub last: Copies,
}

pub struct Unroller<'a> {
    pub function: &'a mut Function,
    pub duplicator: &'a mut Duplicator,
    pub lp: &'a CanonicalLoop,
}

impl Unroller<'_> {
    /// Only the last iteration makes the `passed` test, which the others are known to pass.
    pub fn chain(&mut self, iterations: u32, passed: Option<ExitTest>) -> Chain {
        let mut chain = self.iteration();
        for _ in 1..iterations {
            let next = self.iteration();
            self.lead(chain.onward, next.entry);
            passed.into_iter().for_each(|test| self.drop_test(&mut chain, test));
            chain = Chain { entry: chain.entry, ..next };
        }
        chain
    }

    fn iteration(&mut self) -> Chain {
        let last = self.duplicator.copy(self.function, self.lp.blocks());
        Chain { entry: last.blocks[&self.lp.header], onward: (last.blocks[&self.lp.latch], self.lp.back), last }
    }

    /// For a chain whose last iteration is known to pass the test too.
    pub fn drop_test(&mut self, chain: &mut Chain, test: ExitTest) {
        keep_edge(self.function, chain.last.blocks[&test.block], test.stay);
        if test.block == self.lp.latch {
            chain.onward.1 = 0;
        }
    }

    pub fn lead(&mut self, (from, index): (Block, usize), to: Block) {
        self.function.edge_mut(from, index).target = to;
    }

    /// Makes a chain a loop, and gives its header.
    pub fn close(&mut self, chain: Chain) -> Block {
        self.lead(chain.onward, chain.entry);
        chain.entry
    }

    /// Has a block take the place of the loop's header, for the way in.
    pub fn enter_at(&mut self, block: Block) {
        self.lead((self.lp.preheader, 0), block);
    }
}
