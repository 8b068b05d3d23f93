//! Finds the ways in which a region's values can be made again.
//!
//! A simple instruction or a load can be repeated. A value can also be the *sum* of two others under exclusive or:
//!
//! ```text
//! c = a ^ b;  d = a ^ x;  e = b ^ x           a is c ^ b, and e is c ^ d
//! ```
//!
//! To find those, each value gets a random number, but the result of an `eor` gets the exclusive or of its operands'.
//! Numbers of 128 bits then have a sum only if their values do, but for a chance below 2^-90.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Ids, NEVER, Region, Rematerialisation};
use crate::backend::mir::{Function, Node};
use crate::backend::sched::plan::Id;
use crate::ir::Cfg;
use crate::target::{AluOp, Effect, Intrinsic, Op, Operand};

/// Each is tried wherever the value is restored, and each blocker looked at.
const MOST_WAYS: usize = 8;
const MOST_BLOCKERS: usize = 32;

/// The terms of a sum are sought among so many neighbours, in the order in which `eor`s first mention them.
const SUM_REACH: usize = 64;

fn is_tied_down(Node { inst, .. }: &Node) -> bool {
    inst.effect() == Effect::Barrier || inst.reads_flags() || inst.writes_flags()
}

pub fn find_repetitions(region: &mut Region, nodes: &[Node]) {
    for (id, node) in (0..).zip(nodes).filter(|(_, node)| !is_tied_down(node)) {
        let (operands, is_load) = (region.inst(id).uses, region.inst(id).is_load);
        let is_simple = matches!(node.inst.op, Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Intrinsic(Intrinsic::Rev))
            || matches!(node.inst.op, Op::Extend { .. } | Op::Extract { .. });
        if let (&[def], true) = (region.inst(id).defs.get(), is_simple || is_load) {
            let later = region.successors[usize::from(id)].iter().copied();
            let blockers = later.filter(|&later| node.conflicts_with(&nodes[usize::from(later)])).collect();
            offer(region, def, Rematerialisation { inst: id, is_sum: false, is_load, operands, blockers });
        }
    }
}

pub fn find_sums(region: &mut Region, nodes: &[Node], summable: &[bool]) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut numbers: Vec<Option<u128>> = vec![None; region.values.len()];
    // Each value that an `eor` mentions, with its number and the first such instruction.
    let mut terms: Vec<(Id, u128, Id)> = Vec::new();
    let is_sum = |node: &Node| node.inst.op == Op::Alu(AluOp::Eor, Operand::Reg) && !node.exact && !is_tied_down(node);
    for (id, _) in (0..).zip(nodes).filter(|(_, node)| is_sum(node)) {
        let (&[a, b], &[def]) = (region.inst(id).uses.get(), region.inst(id).defs.get()) else { continue };
        let mut number = |value: Id, given: Option<u128>| {
            *numbers[usize::from(value)].get_or_insert_with(|| {
                let number =
                    given.unwrap_or_else(|| u128::from(random.next_u64()) << 64 | u128::from(random.next_u64()));
                terms.push((value, number, id));
                number
            })
        };
        let sum = number(a, None) ^ number(b, None);
        number(def, Some(sum));
    }
    let by_number: FxHashMap<u128, (Id, Id)> =
        terms.iter().map(|&(value, number, inst)| (number, (value, inst))).collect();
    for (index, &(a, a_number, _)) in terms.iter().enumerate() {
        for &(b, b_number, _) in terms[index + 1..].iter().take(SUM_REACH) {
            let Some(&(value, inst)) = by_number.get(&(a_number ^ b_number)) else { continue };
            let is_known = |remat: &Rematerialisation| {
                is_sum(&nodes[usize::from(remat.inst)]) && [a, b].iter().all(|term| remat.operands.get().contains(term))
            };
            let data = region.value(value);
            if summable[data.register.index()] && ![a, b].contains(&value) && !data.remats.iter().any(is_known) {
                let (operands, blockers) = (Ids::from_iter([a, b]), SmallVec::new());
                offer(region, value, Rematerialisation { inst, is_sum: true, is_load: false, operands, blockers });
            }
        }
    }
}

/// Rematerialising gives a value a new name, so one that is needed after the region is never rematerialised.
fn offer(region: &mut Region, value: Id, remat: Rematerialisation) {
    let data = region.value(value);
    if data.beyond != NEVER
        || data.is_constant()
        || data.remats.len() == MOST_WAYS
        || remat.blockers.len() > MOST_BLOCKERS
    {
        return;
    }
    for &operand in remat.operands.get() {
        let dependents = &mut region.values[usize::from(operand)].dependents;
        if !dependents.contains(&value) {
            dependents.push(value);
        }
    }
    remat.blockers.iter().for_each(|&blocker| region.insts[usize::from(blocker)].blocks.push(value));
    region.values[usize::from(value)].remats.push(remat);
}

/// By virtual register, whether it may be rematerialised as a sum.
///
/// To the constant-time check, `a` as `c ^ b` depends on `b`, which may be secret. So in a procedure that handles
/// secrets, only a value that is surely secret already is rematerialised in this way.
pub fn summable_registers(function: &Function, cfg: &Cfg, handles_secrets: bool) -> Vec<bool> {
    if !handles_secrets {
        return vec![true; function.registers.len()];
    }
    let mut is_secret = vec![false; function.registers.len()];
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        for inst in data.nodes.iter().map(|node| &node.inst) {
            let gives_secret = match inst.op {
                Op::Secrecy { secret } => secret,
                Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) => inst.uses.iter().any(|used| is_secret[used.index()]),
                _ => inst.memory.secret,
            };
            inst.defs.iter().for_each(|def| is_secret[def.index()] = gives_secret);
        }
        for edge in &data.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            passed.for_each(|(arg, param)| is_secret[param.index()] |= is_secret[arg.index()]);
        }
    }
    is_secret
}
