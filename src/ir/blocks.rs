//! A procedure's blocks and their parameters, without the analyses of `cfg`.

use cranelift_entity::SecondaryMap;

use super::{Block, Function, Value};

/// The blocks that the root reaches, each after its dominators.
pub fn reachable(function: &Function) -> Vec<Block> {
    let mut seen = SecondaryMap::<Block, bool>::with_capacity(function.blocks.len());
    seen[function.root] = true;
    let mut blocks = vec![function.root];
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        blocks.extend(function.successors(block).filter(|&target| !std::mem::replace(&mut seen[target], true)));
        next += 1;
    }
    blocks
}

/// For each block, the edges into it from `blocks`, as the source and the edge's index there.
pub fn incoming_edges(function: &Function, blocks: &[Block]) -> SecondaryMap<Block, Vec<(Block, usize)>> {
    let mut incoming = SecondaryMap::<Block, Vec<_>>::with_capacity(function.blocks.len());
    for &block in blocks {
        function.successors(block).enumerate().for_each(|(index, target)| incoming[target].push((block, index)));
    }
    incoming
}

/// Which blocks get their parameters from the calling convention.
pub fn entry_blocks(function: &Function) -> SecondaryMap<Block, bool> {
    let mut entries = SecondaryMap::new();
    for block in [function.root, function.entry()].into_iter().chain(function.return_points()) {
        entries[block] = true;
    }
    entries
}

/// Removes the parameters that `keep` refuses, and their arguments on the edges that come in.
pub fn retain_params(function: &mut Function, block: Block, edges: &[(Block, usize)], keep: impl Fn(Value) -> bool) {
    if function.blocks[block].params.iter().all(|&param| keep(param)) {
        return;
    }
    let kept: Vec<bool> = function.blocks[block].params.iter().map(|&param| keep(param)).collect();
    function.blocks[block].params.retain(|&param| keep(param));
    for &(from, index) in edges {
        let mut flags = kept.iter();
        function.blocks[from].terminator.edges[index].args.retain(|_| flags.next() == Some(&true));
    }
}
