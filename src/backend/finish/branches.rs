//! Simplifies the graph of finished blocks, and chooses their order.

use cranelift_entity::SecondaryMap;

use super::{Code, reads, writes};
use crate::backend::mir::{Node, label};
use crate::ir::Block;
use crate::ir::cfg::Cfg;
use crate::options::tuning;
use crate::target::{CompareOp, Cond, Inst, Op, Operand};

pub fn is_goto(inst: &Inst) -> bool {
    matches!(inst.op, Op::Branch(_)) && inst.cond == Cond::Always
}

pub fn goto(target: Block, like: &Inst) -> Node {
    Node::new(Inst::new(Op::Branch(label(target)), &[], &[]).at(like.span))
}

impl Code<'_> {
    pub(super) fn exit(&self, block: Block) -> &Inst {
        &self.blocks[block].nodes[self.blocks[block].nodes.len() - 1].inst
    }

    fn body(&self, block: Block) -> &[Node] {
        &self.blocks[block].nodes[..self.blocks[block].nodes.len() - 1]
    }

    /// The two targets of a conditional branch.
    fn fork(&self, block: Block) -> Option<[Block; 2]> {
        let [(taken, _), (other, _)] = self.blocks[block].edges[..] else { return None };
        matches!(self.exit(block).op, Op::Branch(_) | Op::BranchIfZero(..)).then_some([taken, other])
    }

    pub(super) fn ways_in(&self) -> SecondaryMap<Block, u32> {
        let mut ways = SecondaryMap::new();
        self.entries.iter().for_each(|&entry| ways[entry] += 2);
        self.order.iter().flat_map(|&block| &self.blocks[block].edges).for_each(|&(target, _)| ways[target] += 1);
        ways
    }

    pub(super) fn drop_unreachable(&mut self) {
        let root = Block::from_u32(self.order.iter().map(|block| block.as_u32()).max().unwrap_or(0) + 1);
        let cfg = Cfg::from_successors(root, |block| {
            let entries = if block == root { &self.entries[..] } else { &[] };
            entries
                .iter()
                .copied()
                .chain(self.blocks[block].edges.iter().filter(move |_| block != root).map(|&(target, _)| target))
        });
        self.order.retain(|&block| cfg.is_reachable(block));
    }
}

/// Edges lead past the blocks that only jump on. From here the edges, not the branches' labels, name the targets.
pub fn skip_empty_blocks(code: &mut Code) {
    let mut forward = SecondaryMap::<Block, Option<Block>>::new();
    for &block in code.order.iter().rev() {
        if let ([], true) = (code.body(block), is_goto(code.exit(block))) {
            let target = code.blocks[block].edges[0].0;
            forward[block] = Some(forward[target].unwrap_or(target)).filter(|&target| target != block);
        }
    }
    for &block in &code.order {
        let data = &mut code.blocks[block];
        data.edges.iter_mut().for_each(|(target, _)| *target = forward[*target].unwrap_or(*target));
        let exit = data.nodes.len() - 1;
        match (&mut data.nodes[exit].inst.op, &data.edges[..]) {
            (Op::Table(labels), _) => labels
                .iter_mut()
                .for_each(|label| label.0 = forward[Block::from_u32(label.0)].map_or(label.0, Block::as_u32)),
            (_, &[(taken, first), (other, second)]) if taken == other => {
                data.nodes[exit] = goto(taken, &data.nodes[exit].inst);
                data.edges = vec![(taken, first + second)];
            }
            _ => {}
        }
    }
    code.drop_unreachable();
}

/// Moves the copies on a hot edge above its branch if the other edge does not mind, which spares the edge a jump.
pub fn hoist_edge_moves(code: &mut Code) {
    let (live_in, ways) = (code.live_registers(), code.ways_in());
    for block in code.order.clone() {
        let Some(targets) = code.fork(block) else { continue };
        for (hot, cold) in [(0, 1), (1, 0)] {
            let (edges, body) = (&code.blocks[block].edges, code.body(targets[hot]));
            let untouchable = live_in[targets[cold]] | reads(code.exit(block));
            let is_harmless = |node: &Node| {
                let is_copy = matches!(node.inst.op, Op::Mov(_) | Op::Literal(_))
                    || matches!(node.inst.op, Op::Load { .. })
                        && node.inst.memory.spill
                        && node.inst.uses[0] == crate::target::Reg::SP;
                is_copy
                    && !node.inst.writes_flags()
                    && !node.inst.reads_flags()
                    && writes(&node.inst) & untouchable == 0
            };
            if ways[targets[hot]] == 1
                && edges[hot].1 > 2.0 * edges[cold].1
                && is_goto(code.exit(targets[hot]))
                && body.iter().all(is_harmless)
            {
                let (moved, exit) = (body.to_vec(), code.blocks[block].nodes.len() - 1);
                code.blocks[targets[hot]].nodes.drain(..moved.len());
                code.blocks[block].nodes.splice(exit..exit, moved);
            }
        }
    }
    skip_empty_blocks(code);
}

/// Turns branches round a few instructions into IT blocks.
pub fn predicate(code: &mut Code) {
    let ways = code.ways_in();
    for block in code.order.clone().into_iter().rev() {
        let Some([taken, other]) = code.fork(block) else { continue };
        let can_predicate = |node: &Node| {
            let inst = &node.inst;
            let is_simple = matches!(
                inst.op,
                Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Extend { .. } | Op::Load { .. } | Op::Store { .. }
            );
            is_simple
                && !inst.writes_flags()
                && !inst.reads_flags()
                && !inst.defs.iter().any(|def| def.0 == 13 || def.0 == 15)
        };
        // An arm's instructions, and the block at which it goes on.
        let arm = |start: Block| match ways[start] == 1
            && is_goto(code.exit(start))
            && code.body(start).iter().all(can_predicate)
        {
            true => (code.body(start), code.blocks[start].edges[0].0),
            false => (&[][..], start),
        };
        let ((first, join), (second, other_join)) = (arm(taken), arm(other));
        let weights = (code.blocks[block].edges[0].1, code.blocks[block].edges[1].1);
        let skipped = (first.len() as f32 * weights.1 + second.len() as f32 * weights.0) / (weights.0 + weights.1);
        let is_diamond = !first.is_empty() && !second.is_empty();
        let has_compare = matches!(code.exit(block).op, Op::Branch(_));
        let saved = if is_diamond { 2.5 } else { 1.5 } - if has_compare { 0.0 } else { 1.0 };
        if join != other_join
            || first.len() + second.len() > 4
            || skipped >= saved
            || tuning::FOR_SIZE[code.level()] && !has_compare
        {
            continue;
        }
        let exit = code.exit(block).clone();
        let (cond, compare) = match exit.op {
            Op::BranchIfZero(cond, _) => {
                (cond, Some(Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(0)), &[], &exit.uses).at(exit.span)))
            }
            _ => (exit.cond, None),
        };
        let under = |nodes: &[Node], cond: Cond| {
            nodes
                .iter()
                .map(move |node| Node { inst: node.inst.clone().when(cond), ..node.clone() })
                .collect::<Vec<_>>()
        };
        let arms = [under(first, cond), under(second, cond.negated())].concat();
        let data = &mut code.blocks[block];
        data.nodes.pop();
        data.nodes.extend(compare.map(Node::new).into_iter().chain(arms).chain([goto(join, &exit)]));
        data.edges = vec![(join, weights.0 + weights.1)];
    }
    code.drop_unreachable();
}

/// Chains blocks along their busiest edges (Pettis and Hansen), and puts the entry first and the cold chains last.
pub fn lay_out(code: &mut Code) {
    let mut position = SecondaryMap::<Block, usize>::new();
    code.order.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    let is_table = |block: Block| matches!(code.exit(block).op, Op::Table(_));
    // A table reaches forwards only, so nothing may be pulled in front of one.
    let has_table = code.order.iter().any(|&block| is_table(block));
    let mut edges: Vec<(f32, Block, Block)> = Vec::new();
    for &block in code.order.iter().filter(|&&block| !is_table(block)) {
        let is_jump = code.blocks[block].edges.len() == 1;
        let lightest = code.blocks[block].edges.iter().map(|&(_, weight)| weight).fold(f32::MAX, f32::min);
        for &(target, weight) in &code.blocks[block].edges {
            let is_backward = position[target] <= position[block];
            if !is_backward || is_jump && !has_table {
                // For size, a cycle is best broken at a branch that can fall through to the loop's exit instead.
                let weight = if tuning::FOR_SIZE[code.level()] { lightest + weight / 64.0 } else { weight };
                edges.push((weight * if is_jump { 1.2 } else { 1.0 }, block, target));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0).then(position[a.2].cmp(&position[b.2])));
    let mut next = SecondaryMap::<Block, Option<Block>>::new();
    let mut is_follower = SecondaryMap::<Block, bool>::new();
    // For a chain's first block its last, and the other way round.
    let mut other_end = SecondaryMap::<Block, Option<Block>>::new();
    let mut is_entry = SecondaryMap::<Block, bool>::new();
    code.entries.iter().for_each(|&entry| is_entry[entry] = true);
    for (_, from, to) in edges {
        let (head, tail) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !is_follower[to] && head != to && !is_entry[to] {
            (next[from], is_follower[to]) = (Some(to), true);
            (other_end[head], other_end[tail]) = (Some(tail), Some(head));
        }
    }
    let chain = |head: Block| std::iter::successors(Some(head), |&block| next[block]);
    let mut heads: Vec<Block> = code.order.iter().copied().filter(|&block| !is_follower[block]).collect();
    heads.sort_by_cached_key(|&head| {
        let is_cold = !has_table && chain(head).all(|block| code.frequency[block] < 0.1);
        (head != code.entries[0], is_cold, chain(head).map(|block| position[block]).min())
    });
    code.order = heads.into_iter().flat_map(chain).collect();
}

/// Replaces a jump to a short block with a copy of it, where the copy needs no jump of its own on its usual way out.
pub fn duplicate_tails(code: &mut Code) {
    let (longest_return, longest_test) = (tuning::COPIED_EXIT[code.level()], tuning::COPIED_TEST[code.level()]);
    for (index, &block) in code.order.iter().enumerate() {
        let &[(target, weight)] = &code.blocks[block].edges[..] else { continue };
        let mut copy = code.blocks[target].clone();
        let longest = match code.fork(target) {
            Some(_) if weight > 1.0 => longest_test,
            None if copy.edges.is_empty() => longest_return,
            _ => 0,
        };
        let jumps = is_goto(code.exit(block)) && code.order.get(index + 1) != Some(&target);
        if jumps && copy.nodes.len() <= longest {
            let total: f32 = copy.edges.iter().map(|(_, share)| share).sum();
            copy.edges.iter_mut().for_each(|(_, share)| *share *= weight / total);
            copy.nodes.splice(..0, code.body(block).iter().cloned());
            code.blocks[block] = copy;
        }
    }
}
