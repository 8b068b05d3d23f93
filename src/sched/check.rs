//! Confirms a schedule by running each block symbolically before and after it.
//!
//! A value is a hash of its operation and operands, except that `eor` is the exclusive or of its operands' values, so
//! that a value solved from a later one comes out equal. A load's value also covers the stores and barriers before it
//! that may affect it, and a store's the stores that it may overwrite. Both runs must give every original register the
//! same value, and make the same stores and the same sequence of barriers.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::machine::{Effect, Function, Node};
use crate::thumb::{AluOp, Cond, Op, Operand, Reg};

fn hash(what: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
struct Run<'a> {
    values: FxHashMap<Reg, u64>,
    flags: u64,
    /// Everything up to the last barrier.
    history: u64,
    /// Since then.
    stores: Vec<(&'a Node, u64)>,
}

pub fn check(before: &Function, after: &Function) -> Result<(), String> {
    for (block, data) in &before.blocks {
        let nodes = &after.blocks[block].nodes;
        if data.nodes == *nodes {
            continue;
        }
        let (old, new) = (Run::of(&data.nodes), Run::of(nodes));
        let defs = data.nodes.iter().flat_map(|node| &node.inst.defs);
        if let Some(def) = defs.into_iter().find(|def| old.values.get(def) != new.values.get(def)) {
            return Err(format!("{block}: {def} has another value after scheduling"));
        }
        if old.history != new.history {
            return Err(format!("{block}: its effects differ after scheduling"));
        }
    }
    Ok(())
}

impl<'a> Run<'a> {
    fn of(nodes: &'a [Node]) -> Self {
        let mut run = Self::default();
        nodes.iter().filter(|node| !node.is_advice()).for_each(|node| run.execute(node));
        run
    }

    fn execute(&mut self, node: &'a Node) {
        let inst = &node.inst;
        let operands: Vec<u64> =
            inst.uses.iter().map(|used| self.values.get(used).copied().unwrap_or_else(|| hash(used))).collect();
        // A sum, since stores that cannot overlap may come in any order.
        let conflicting = self.stores.iter().filter(|(store, _)| store.conflicts_with(node));
        let memory = (inst.effect() != Effect::None)
            .then(|| conflicting.fold(self.history, |sum, (_, store)| sum.wrapping_add(*store)));
        let outcome = hash((&inst.op, inst.cond, &operands, inst.reads_flags().then_some(self.flags), memory));
        for (index, &def) in inst.defs.iter().enumerate() {
            let is_xor = inst.op == Op::Alu(AluOp::Eor, Operand::Reg) && inst.cond == Cond::Always;
            self.values.insert(def, if is_xor { operands[0] ^ operands[1] } else { hash((outcome, index)) });
        }
        if inst.writes_flags() {
            self.flags = outcome;
        }
        match inst.effect() {
            Effect::Store => self.stores.push((node, outcome)),
            Effect::Barrier => {
                self.history = outcome;
                self.stores.clear();
            }
            Effect::None | Effect::MayTrap | Effect::Load => {}
        }
    }
}
