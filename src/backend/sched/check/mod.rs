//! Confirms a schedule by running each block symbolically before and after it.
//!
//! A value is a hash of its operation and operands, except that `eor` is the exclusive or of its operands' values, so
//! that a value rematerialised by undoing one comes out equal. A load's value also covers the stores and barriers
//! before it that may affect it, and a store's the stores that it may overwrite. Both runs must give every original
//! register the same value, and make the same stores and the same sequence of barriers.
//!
//! A mistake must be made twice to pass, so nothing here may use `mir::dependences` or the target's records, as the
//! scheduler does. `semantics` says again what each operation reads and writes, and `memory` which accesses overlap.

mod memory;
mod semantics;

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::backend::mir::{Function, Node};
use crate::target::{AluOp, Cond, Op, Operand, Reg};
use memory::Stores;
use semantics::{Behaviour, Semantics};

/// Mixed once more, since hashes are added up, and the sums of Fx's own would coincide.
fn hash(what: impl Hash) -> u64 {
    let product = u128::from(FxBuildHasher.hash_one(what) ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

pub fn check(before: &Function, after: &Function) -> Result<(), String> {
    let (mut old, mut new) = (vec![None; before.registers.len()], vec![None; after.registers.len()]);
    for (block, data) in &before.blocks {
        let scheduled = &after.blocks[block];
        if data.params != scheduled.params || data.edges != scheduled.edges {
            return Err(format!("{block}: its parameters or edges differ after scheduling"));
        }
        if data.nodes == scheduled.nodes {
            continue;
        }
        let same_effects = run(&data.nodes, &mut old) == run(&scheduled.nodes, &mut new);
        let mut defs = data.nodes.iter().flat_map(|node| &node.inst.defs);
        if let Some(def) = defs.find(|def| old[def.index()] != new[def.index()]) {
            return Err(format!("{block}: {def} has another value after scheduling"));
        }
        if !same_effects {
            return Err(format!("{block}: its effects differ after scheduling"));
        }
    }
    Ok(())
}

/// Sets the value of each register that the nodes define, and gives a hash of their effects.
fn run(nodes: &[Node], values: &mut [Option<u64>]) -> (u64, u64) {
    // `history` is everything up to the last barrier, and `stores` are those since.
    let (mut flags, mut history, mut stores) = (0, 0, Stores::default());
    for Node { inst, memory_ref, .. } in nodes {
        let Semantics { behaviour, reads_flags, writes_flags } = Semantics::of(inst);
        let memory = match behaviour {
            Behaviour::Advice => continue,
            Behaviour::Pure => None,
            Behaviour::MayTrap => Some((history, 0)),
            Behaviour::Load | Behaviour::Store => Some((history, stores.overlapping(memory_ref))),
            Behaviour::Barrier => Some((history, stores.all)),
        };
        let value = |used: &Reg| values[used.index()].unwrap_or_else(|| hash(used));
        let operands: SmallVec<[u64; 4]> = inst.uses.iter().map(value).collect();
        let outcome = hash((&inst.op, inst.cond, inst.flags, &operands, reads_flags.then_some(flags), memory));
        let is_xor = inst.op == Op::Alu(AluOp::Eor, Operand::Reg) && inst.cond == Cond::Always;
        for (index, def) in inst.defs.iter().enumerate() {
            values[def.index()] = Some(if is_xor { operands[0] ^ operands[1] } else { hash((outcome, index)) });
        }
        if writes_flags {
            flags = outcome;
        }
        match behaviour {
            Behaviour::Store => stores.add(memory_ref, outcome),
            Behaviour::Barrier => (history, stores) = (outcome, Stores::default()),
            Behaviour::Advice | Behaviour::Pure | Behaviour::MayTrap | Behaviour::Load => {}
        }
    }
    (history, stores.all)
}
