//! Tail merging (cross-jumping) and head merging, for size: blocks that end alike share one copy of their ending, and
//! what both arms of a branch begin with moves above it.
//!
//! Blocks are grouped by their exits. From there backwards, the instruction that most of a group can end with is
//! taken, if need be from above others that it commutes with, for as long as the same blocks share it. Those then jump
//! to the copy, and so form a group of their own. Flags never outlive a block, and a call stays with its frame map.
//!
//! ```text
//! 1:  movs r2, #0             1:  movs r1, #9
//!     movs r1, #9                 b 3f
//!     bl f                    2:  movs r1, #11
//!     b 4f                    3:  movs r2, #0
//! 2:  movs r1, #11                bl f
//!     movs r2, #0                 b 4f
//!     bl f
//!     b 4f
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::empty_blocks::{join_blocks, skip_empty_blocks};
use super::graph::{Code, CodeBlock, goto, is_goto};
use super::motion::{Live, commute, is_fixed, place_before_branch, shared};
use crate::backend::code::{InstKey, NARROW};
use crate::backend::mir::Node;
use crate::ir::Block;
use crate::target::{Cond, Inst, Op, Provenance, Reg};

/// Merged blocks give their predecessors equal exits, so each round can uncover more.
const MOST_ROUNDS: usize = 8;

/// A group is taken so many blocks at a time.
const LARGEST_GROUP: usize = 256;

/// A common instruction is looked for among so many at the end, or the start, of each block.
const REACH: usize = 8;

/// So many instructions move above one branch in a round.
const MOST_HOISTED: usize = 32;

pub fn cross_jump(code: &mut Code) {
    for _ in 0..MOST_ROUNDS {
        join_blocks(code);
        let changed = merge_groups(code) | hoist_heads(code);
        skip_empty_blocks(code);
        if !changed {
            break;
        }
    }
}

/// Where a block goes, in terms that do not depend on the sense of its test.
#[derive(PartialEq, Eq, Hash)]
enum ExitKey<'a> {
    Fork(Cond, &'a [Reg], [Block; 2]),
    /// With `ends_open`, since two calls that never return may find sp at different depths. Each instruction must
    /// have one depth, for a debugger to find the caller's.
    Trap(bool),
    Other(InstKey<'a>),
}

fn exit_key<'a>(code: &'a Code, block: Block) -> ExitKey<'a> {
    let exit = code.exit(block);
    if exit.op == Op::Trap {
        return ExitKey::Trap(code.blocks[block].ends_open);
    }
    let Some([taken, other]) = code.fork(block) else { return ExitKey::Other(exit.key()) };
    let cond = if let Op::BranchIfZero(cond, _) = exit.op { cond } else { exit.cond };
    let (cond, targets) = if taken < other { (cond, [taken, other]) } else { (cond.negated(), [other, taken]) };
    ExitKey::Fork(cond, &exit.uses, targets)
}

/// The values with each key, in the order in which the keys first come.
fn group_by_key<K: Eq + std::hash::Hash, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<Vec<V>> {
    let (mut numbers, mut groups) = (FxHashMap::default(), Vec::<Vec<V>>::new());
    for (key, value) in pairs {
        let number = *numbers.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(value);
    }
    groups
}

fn merge_groups(code: &mut Code) -> bool {
    let groups = group_by_key(code.order.iter().map(|&block| (exit_key(code, block), block)));
    let mut pending: Vec<Vec<Block>> = groups.iter().flat_map(|all| all.chunks(LARGEST_GROUP)).map(Vec::from).collect();
    // In the order, a new block goes just after the last of those that share it.
    let mut follower = SecondaryMap::<Block, Option<Block>>::new();
    let blocks_before = code.label_count;
    while let Some(mut group) = pending.pop() {
        if group.len() < 2 {
            continue;
        }
        let ending = Ending::find(code, &group);
        let sharers: Vec<Block> = ending.sharers.iter().map(|sharer| sharer.block).collect();
        group.retain(|block| !sharers.contains(block));
        pending.push(group);
        if ending.pays {
            let tail = ending.share(code);
            follower[tail] = follower[sharers[sharers.len() - 1]].replace(tail);
            pending.push(sharers);
        }
    }
    let with_followers = |&block: &Block| std::iter::successors(Some(block), |&block| follower[block]);
    code.order = code.order.iter().flat_map(with_followers).collect();
    code.label_count > blocks_before
}

/// A block, less the instructions that it shares.
#[derive(Clone)]
struct Sharer {
    block: Block,
    /// Those from here on are shared, and so are the `holes` before it.
    end: usize,
    holes: Vec<usize>,
}

impl Sharer {
    /// The last instructions that are left, from the end.
    fn left(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.end).rev().filter(|index| !self.holes.contains(index))
    }

    fn take(&mut self, index: usize) {
        self.holes.push(index);
        self.end = { self.left().next() }.map_or(0, |last| last + 1);
        self.holes.retain(|&hole| hole < self.end);
    }
}

/// What some blocks of a group have in common before their exit.
struct Ending {
    sharers: Vec<Sharer>,
    /// From the last to the first.
    nodes: Vec<Node>,
    pays: bool,
}

impl Ending {
    /// The longest ending of the most blocks that gain by one. If none does, gives some that are not worth another try.
    fn find(code: &Code, group: &[Block]) -> Self {
        let mut sharers: Vec<Sharer> =
            group.iter().map(|&block| Sharer { block, end: code.body(block).len(), holes: Vec::new() }).collect();
        let mut live = Live::default().before(code.exit(group[0]));
        let (mut nodes, mut bytes) = (Vec::<Node>::new(), 0);
        let mut best: Option<(Vec<Sharer>, usize)> = None;
        while let Some(places) = commonest_last(code, &sharers, live.flags) {
            if best.is_some() && places.len() < sharers.len() {
                break;
            }
            let node = &code.body(sharers[places[0].0].block)[places[0].1];
            sharers = places.iter().map(|&(sharer, _)| sharers[sharer].clone()).collect();
            sharers.iter_mut().zip(&places).for_each(|(sharer, &(_, index))| sharer.take(index));
            (bytes, live) = (bytes + node.inst.bytes(live.flags), live.before(&node.inst));
            nodes.push(shared(node.clone()));
            if !live.flags && !matches!(node.inst.op, Op::FrameMap(_)) && gain(code, &sharers, bytes) > 0 {
                best = Some((sharers.clone(), nodes.len()));
            }
        }
        if let Some((sharers, length)) = best {
            nodes.truncate(length);
            return Self { sharers, nodes, pays: true };
        }
        // An exit may be worth sharing alone.
        if nodes.is_empty() && !live.flags && !is_goto(code.exit(group[0])) {
            return Self { pays: gain(code, &sharers, 0) > 0, sharers, nodes };
        }
        Self { sharers, nodes, pays: false }
    }

    /// Makes the block that holds it, and leads the sharers there.
    fn share(self, code: &mut Code) -> Block {
        let first = &code.blocks[self.sharers[0].block];
        let mut exit = first.nodes[first.nodes.len() - 1].clone();
        exit.inst.provenance = Provenance::Shared;
        let nodes = self.nodes.into_iter().rev().chain([exit]).collect();
        let edges = first.edges.iter().map(|&(target, _)| (target, 0.0)).collect();
        let tail = code.add_block(CodeBlock { nodes, edges, results: 0, ends_open: first.ends_open }, 0.0);
        for sharer in self.sharers {
            let (jump, frequency) = (goto(tail, code.exit(sharer.block)), code.frequency[sharer.block]);
            let CodeBlock { mut nodes, edges, results, .. } = std::mem::take(&mut code.blocks[sharer.block]);
            nodes.truncate(sharer.end);
            let mut indices = 0..;
            nodes.retain(|_| indices.next().is_some_and(|index| !sharer.holes.contains(&index)));
            nodes.push(jump);
            code.blocks[sharer.block] = CodeBlock { nodes, edges: vec![(tail, frequency)], ..CodeBlock::default() };
            code.frequency[tail] += frequency;
            let shared = &mut code.blocks[tail];
            shared.results |= results;
            for (target, weight) in edges {
                shared.edges.iter_mut().find(|edge| edge.0 == target).into_iter().for_each(|edge| edge.1 += weight);
            }
        }
        tail
    }
}

/// The bytes that are saved if blocks share their exit and so many bytes before it. All but one must jump to the copy,
/// unless that was their exit or nothing is left of them.
fn gain(code: &Code, sharers: &[Sharer], bytes: u32) -> u32 {
    let (exit, others) = (code.exit(sharers[0].block), sharers.len() as u32 - 1);
    let kept = sharers.iter().filter(|sharer| sharer.end > 0 || code.is_entry[sharer.block]).count() as u32;
    let jumps = if is_goto(exit) { others } else { kept.min(others) };
    (others * (bytes + exit.bytes(false))).saturating_sub(jumps * NARROW)
}

/// The instruction that most of the blocks, and at least two, can end with: which those are, and where they have it.
/// Where the flags are live, nothing moves.
fn commonest_last(code: &Code, sharers: &[Sharer], flags_are_live: bool) -> Option<Vec<(usize, usize)>> {
    let reach = if flags_are_live { 1 } else { REACH };
    let places = sharers.iter().enumerate().flat_map(|(number, sharer)| {
        let inst = move |index: usize| &code.body(sharer.block)[index].inst;
        let can_sink = move |&index: &usize| {
            let mut below = sharer.left().take_while(|&other| other > index);
            below.all(|other| commute(inst(index), inst(other)) && inst(index).key() != inst(other).key())
        };
        sharer.left().take(reach).filter(can_sink).map(move |index| (inst(index).key(), (number, index)))
    });
    group_by_key(places).into_iter().rev().max_by_key(Vec::len).filter(|places| places.len() > 1)
}

fn hoist_heads(code: &mut Code) -> bool {
    let (ways, mut changed) = (code.ways_in(), false);
    for block in code.order.clone().into_iter().rev() {
        let Some(arms) = code.fork(block).filter(|arms| arms.iter().all(|&arm| ways[arm] == 1)) else { continue };
        for _ in 0..MOST_HOISTED {
            let Some((places, place)) = common_head(code, block, arms) else { break };
            let [node, _] = [0, 1].map(|side| code.blocks[arms[side]].nodes.remove(places[side]));
            code.blocks[block].nodes.insert(place, shared(node));
            changed = true;
        }
    }
    changed
}

/// Where each arm has an instruction that can move above the branch, and where it goes there.
fn common_head(code: &Code, block: Block, arms: [Block; 2]) -> Option<([usize; 2], usize)> {
    let rising = |arm: Block| {
        let body = code.body(arm);
        let can_rise = move |&index: &usize| body[..index].iter().all(|above| commute(&above.inst, &body[index].inst));
        (0..body.len().min(REACH)).filter(can_rise).map(move |index| (index, &body[index]))
    };
    let (nodes, tested) = (&code.blocks[block].nodes, code.exit(block).reads());
    let passes_branch =
        |inst: &Inst| !is_fixed(inst) && !inst.writes_flags() && !inst.reads_flags() && inst.writes() & tested == 0;
    rising(arms[0]).filter(|(_, node)| passes_branch(&node.inst)).find_map(|(first, node)| {
        let (second, _) = rising(arms[1]).find(|(_, other)| other.inst.key() == node.inst.key())?;
        Some(([first, second], place_before_branch(nodes, node)))
    })
}
