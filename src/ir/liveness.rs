//! Which values are live where. Immediates never are.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::cfg::Cfg;
use super::{Block, Function, Inst, InstData, Op, Value, dataflow};

/// An instruction, and the values that live across it, sorted.
type Crossing = (Inst, Vec<Value>);

pub struct Liveness {
    live_in: SecondaryMap<Block, Vec<Value>>,
    binds_count: bool,
}

impl Liveness {
    /// As the language sees it: an `Op::Bind` keeps nothing alive.
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        Self::compute(function, cfg, false)
    }

    /// As the back end sees it, where an `Op::Bind` needs its value.
    pub fn with_binds(function: &Function, cfg: &Cfg) -> Self {
        Self::compute(function, cfg, true)
    }

    fn compute(function: &Function, cfg: &Cfg, binds_count: bool) -> Self {
        let mut liveness = Self { live_in: SecondaryMap::new(), binds_count };
        let defining = function.defining_blocks(&cfg.order);
        let mut exposed: Vec<(Value, Block)> = Vec::new();
        for &block in &cfg.order {
            let operands = function.body(block).flat_map(|inst| liveness.reads(inst)).copied();
            let read = operands.chain(function.blocks[block].terminator.uses());
            let from_elsewhere = |&value: &Value| !function.is_immediate(value) && defining[value] != Some(block);
            exposed.extend(read.filter(from_elsewhere).map(|value| (value, block)));
        }
        liveness.live_in = dataflow::live_in(cfg, exposed, |value, block| defining[value] == Some(block));
        liveness
    }

    fn reads<'a>(&self, inst: &'a InstData) -> &'a [Value] {
        if matches!(inst.op, Op::Bind { .. }) && !self.binds_count { &[] } else { &inst.args }
    }

    /// Sorted, and without the block's own parameters.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }

    /// What is live just before a block's terminator.
    pub fn live_at_end(&self, function: &Function, block: Block) -> FxHashSet<Value> {
        let read = function.blocks[block].terminator.uses().filter(|&value| !function.is_immediate(value));
        function.successors(block).flat_map(|next| self.live_in(next)).copied().chain(read).collect()
    }

    /// `across` for every reachable block.
    pub fn all_across(&self, function: &Function, wanted: impl Fn(&InstData) -> bool) -> Vec<Crossing> {
        function.cfg().order.iter().flat_map(|&block| self.across(function, block, &wanted)).collect()
    }

    /// One for each instruction of a block that `wanted` picks, in order.
    pub fn across(&self, function: &Function, block: Block, wanted: impl Fn(&InstData) -> bool) -> Vec<Crossing> {
        let insts = &function.blocks[block].insts;
        let Some(first) = insts.iter().position(|&inst| wanted(&function.insts[inst])) else { return Vec::new() };
        let mut live = self.live_at_end(function, block);
        let mut found = Vec::new();
        for &inst in insts[first..].iter().rev() {
            let data = &function.insts[inst];
            for result in &data.results {
                live.remove(result);
            }
            if wanted(data) {
                let mut values: Vec<Value> = live.iter().copied().collect();
                values.sort_unstable();
                found.push((inst, values));
            }
            live.extend(self.reads(data).iter().filter(|&&value| !function.is_immediate(value)));
        }
        found.reverse();
        found
    }
}
