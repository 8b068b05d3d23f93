//! For size, replaces the calls of `memcpy` or `memset` with loops.
//!
//! A loop is about as long as a call. So if a few loops can replace all calls of a routine, it need not be linked.

use cranelift_entity::SecondaryMap;

use super::uses::MentionCounts;
use crate::ir::{
    Block, BlockAccesses, Builder, Comparison, Edge, Exit, Function, Inst, Module, RoutineKind, Symbol, Terminator,
    Value,
};
use crate::middle::opt::analysis::constant_block_prim;
use crate::middle::opt::rule::applied;

/// A loop takes several times the routine's cycles, so it must be short. Many would add up to the routine's bytes.
const LONGEST_LOOP: u32 = 256;
const MOST_LOOPS: usize = 16;

pub fn spare_routines(module: &mut Module, is_near_secrets: &SecondaryMap<Symbol, bool>) {
    let (mut sites, mut loops) = (Vec::new(), SecondaryMap::<Symbol, usize>::new());
    for (node, function) in module.functions.iter().enumerate().filter(|(_, own)| !is_near_secrets[own.symbol]) {
        for &block in &function.cfg().order {
            // Last first, since a loop splits its block.
            for &inst in function.blocks[block].insts.iter().rev() {
                let data = &function.insts[inst];
                if let Some((RoutineKind::Copy | RoutineKind::Fill, _, 4..=LONGEST_LOOP)) =
                    constant_block_prim(function, data)
                    && let Some(routine) = function.direct_callee(data)
                {
                    sites.push((routine, node, block, inst));
                    loops[routine] += 1;
                }
            }
        }
    }
    let mentions = MentionCounts::new(module);
    sites.retain(|&(routine, ..)| loops[routine] == mentions.of(routine) as usize && loops[routine] <= MOST_LOOPS);
    sites.into_iter().for_each(|(_, node, block, inst)| make_loop(&mut module.functions[node], block, inst));
}

/// Copies or fills the bytes after the last whole word, and then the words from the last one down.
fn make_loop(function: &mut Function, block: Block, inst: Inst) {
    applied();
    let data = function.insts[inst].clone();
    let (kind, [to, source], length) = constant_block_prim(function, &data).expect("the site has one");
    let (body, after) = (function.add_block(), function.add_block());
    function.split_block(block, inst, after);
    function.blocks[block].insts.pop();
    let (end, whole) = (function.add_param(body), function.constant(length & !3));
    let mut ir = Builder::new(function, block, data.span, false);
    let pattern = (kind == RoutineKind::Fill).then(|| BlockAccesses::pattern(&mut ir, source));
    let transfer = |ir: &mut Builder, offset: Value, bytes: u32| {
        let (pieces, to) = (BlockAccesses::new(bytes, 1, 2).expect("it is at most a word"), ir.add(to, offset));
        if let Some(pattern) = pattern {
            return pieces.fill(ir, to, pattern);
        }
        let from = ir.add(source, offset);
        pieces.copy(ir, to, from, false, false);
    };
    transfer(&mut ir, whole, length & 3);
    ir.block = body;
    let offset = ir.sub(end, 4);
    transfer(&mut ir, offset, 4);
    let goes_on = ir.compare(Comparison::Ne, offset, 0);
    let edges = vec![Edge::new(body, &[offset]), Edge::to(after)];
    function.blocks[body].terminator = Terminator::new(Exit::Branch { likely: None }, &[goes_on], edges, data.span);
    function.blocks[block].terminator = Terminator::goto(Edge::new(body, &[whole]), data.span);
}
