//! Solvers of dataflow problems, for the blocks of the IR and of machine code alike.
//!
//! `backward` and `forward` iterate to a fixed point with one state for each block, which suits a few registers or
//! slots. `live_in` follows one variable at a time, so its cost is the size of its answer however many there are.

use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;

use super::Block;
use super::cfg::Cfg;

/// What is known at a point. For a set, `join` is the union.
pub trait Lattice: Clone {
    /// Takes in what is known on another path, and gives whether that changed anything.
    fn join(&mut self, other: &Self) -> bool;
}

impl Lattice for u16 {
    fn join(&mut self, other: &Self) -> bool {
        std::mem::replace(self, *self | other) != *self
    }
}

impl Lattice for FixedBitSet {
    fn join(&mut self, other: &Self) -> bool {
        let grows = !other.is_subset(self);
        self.union_with(other);
        grows
    }
}

/// The least state at the start of each block of `order`. `transfer` makes it from the join of the successors' states.
/// The last call for each block sees the final states.
pub fn backward<S: Lattice + Default, I: IntoIterator<Item = Block>>(
    order: &[Block],
    successors: impl Fn(Block) -> I,
    mut transfer: impl FnMut(Block, S) -> S,
) -> SecondaryMap<Block, S> {
    let mut at_start = SecondaryMap::<Block, S>::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in order.iter().rev() {
            let mut at_end = S::default();
            successors(block).into_iter().for_each(|next| _ = at_end.join(&at_start[next]));
            changed |= at_start[block].join(&transfer(block, at_end));
        }
    }
    at_start
}

/// The state at the start of each reachable block. `transfer` takes a state from a block's start to its end, and may
/// stop the search with an error. The last call for each block sees the final state.
pub fn forward<S: Lattice, E>(
    cfg: &Cfg,
    at_root: S,
    mut transfer: impl FnMut(Block, &mut S) -> Result<(), E>,
) -> Result<SecondaryMap<Block, Option<S>>, E> {
    let mut at_start = SecondaryMap::<Block, Option<S>>::new();
    let mut is_stale = SecondaryMap::<Block, bool>::with_default(true);
    at_start[cfg.order[0]] = Some(at_root);
    while cfg.order.iter().any(|&block| is_stale[block]) {
        for &block in &cfg.order {
            if !std::mem::take(&mut is_stale[block]) {
                continue;
            }
            let mut state = at_start[block].clone().expect("a predecessor comes earlier in the order");
            transfer(block, &mut state)?;
            for &next in cfg.successors(block) {
                match &mut at_start[next] {
                    Some(known) => is_stale[next] |= known.join(&state),
                    unknown => *unknown = Some(state.clone()),
                }
            }
        }
    }
    Ok(at_start)
}

/// The variables that are live at the start of each block, sorted. `exposed` has the blocks that read a variable
/// before they write it, and `writes` says whether a block writes it at all.
pub fn live_in<V: Copy + Ord>(
    cfg: &Cfg,
    mut exposed: Vec<(V, Block)>,
    writes: impl Fn(V, Block) -> bool,
) -> SecondaryMap<Block, Vec<V>> {
    let mut live = SecondaryMap::<Block, Vec<V>>::new();
    let mut pending = Vec::new();
    exposed.sort_unstable();
    for (variable, block) in exposed {
        pending.push(block);
        while let Some(block) = pending.pop() {
            if live[block].last() != Some(&variable) {
                live[block].push(variable);
                pending.extend(cfg.predecessors(block).iter().filter(|&&from| !writes(variable, from)));
            }
        }
    }
    live
}
