//! Writes a region's plan back into its block: the order, with the spills as advice to the allocator.
//!
//! `evict` follows a value's last mention before it is to give up its register, and `fetch` stands where it is
//! reloaded. A rematerialised value gets a new name, so the block stays in SSA form.

use super::plan::{Id, Plan, Restore, Supply};
use super::region::Region;
use crate::backend::mir::{Function, Node};
use crate::target::{Inst, Op, Pseudo, Reg};

/// A block's regions are side by side, and in order.
pub fn apply(function: &mut Function, plans: &[(&Region, &Plan)]) {
    for of_block in plans.chunk_by(|a, b| a.0.block == b.0.block).rev() {
        let block = of_block[0].0.block;
        let mut rest = std::mem::take(&mut function.blocks[block].nodes);
        let mut parts = Vec::new();
        for &(region, plan) in of_block.iter().rev() {
            parts.push(rest.split_off(region.range.end));
            parts.push(planned(function, region, plan, &rest.split_off(region.range.start)));
            note_boundary(function, region, plan);
        }
        rest.extend(parts.into_iter().rev().flatten());
        function.blocks[block].nodes = rest;
    }
}

/// What happens in one seam.
#[derive(Clone, Default)]
struct Events {
    /// The values that give up their registers after the instruction before it.
    evicted: Vec<Id>,
    /// Each value with its restore, and whether it is an address.
    restored: Vec<(Id, Restore, bool)>,
}

/// By position.
fn events(region: &Region, plan: &Plan) -> Vec<Events> {
    let mut position = vec![0; plan.order.len()];
    plan.order.iter().enumerate().for_each(|(at, &inst)| position[usize::from(inst)] = at);
    let mut events = vec![Events::default(); plan.order.len()];
    for (value, data) in (0..).zip(&region.values) {
        for pair in plan.mentions[data.mentions.clone()].windows(2).filter(|pair| pair[1].supply != Supply::Kept) {
            if pair[0].inst != region.entry() || !data.is_constant() && !region.is_loop {
                events[position[usize::from(pair[0].inst)] + 1].evicted.push(value);
            }
            if let Supply::Restored(restore) = pair[1].supply {
                events[position[usize::from(restore.before)]].restored.push((value, restore, pair[1].is_address));
            }
        }
    }
    for at in 0..events.len() {
        for (value, restore, _) in events[at].restored.clone() {
            for (operand, from) in held_operands(region, value, restore) {
                events[position[usize::from(from)] + 1].evicted.retain(|&evicted| evicted != operand);
            }
        }
    }
    // Rematerialisations free the operands that they hold, loads stay together, and an address needs time.
    let rank =
        |&(_, restore, is_address): &(Id, Restore, bool)| (restore.is_load, restore.remat.is_none(), !is_address);
    events.iter_mut().for_each(|events| events.restored.sort_by_key(rank));
    events
}

/// The operands that keep their registers only for a restore, each with the instruction that last mentions it.
fn held_operands(region: &Region, value: Id, restore: Restore) -> impl Iterator<Item = (Id, Id)> {
    let remat = restore.remat.map(|index| &region.value(value).remats[usize::from(index)]);
    let operands = remat.into_iter().flat_map(|remat| remat.operands.get());
    operands.zip(restore.holds).filter_map(|(&operand, from)| Some((operand, from?)))
}

fn planned(function: &mut Function, region: &Region, plan: &Plan, original: &[Node]) -> Vec<Node> {
    let mut names: Vec<Reg> = region.values.iter().map(|value| value.register).collect();
    let mut name_in_slot: Vec<Option<Reg>> = vec![None; names.len()];
    let renamed = |inst: Id, names: &[Reg]| {
        let mut node = original[usize::from(inst)].clone();
        for used in &mut node.inst.uses {
            let id = region.inst(inst).uses.get().iter().find(|&&id| region.value(id).register == *used);
            *used = id.map_or(*used, |&id| names[usize::from(id)]);
        }
        node
    };
    let advice = |advice: Pseudo, value: Reg| Node::new(Inst::new(Op::Pseudo(advice), &[], &[value]));

    let mut nodes = Vec::with_capacity(original.len());
    for (&inst, Events { evicted, restored }) in plan.order.iter().zip(events(region, plan)).skip(1) {
        if inst == region.exit() {
            break;
        }
        nodes.extend(evicted.into_iter().map(|value| advice(Pseudo::Evict, names[usize::from(value)])));
        for (value, restore, _) in restored {
            let (data, value) = (region.value(value), usize::from(value));
            let Some(remat) = restore.remat.map(|index| &data.remats[usize::from(index)]) else {
                names[value] = *name_in_slot[value].get_or_insert(names[value]);
                function.registers[names[value].index()].spills_to_fpu = plan.in_fpu[value];
                nodes.push(advice(Pseudo::Fetch, names[value]));
                continue;
            };
            let mut node = renamed(remat.inst, &names);
            if remat.is_sum {
                node.inst.uses = remat.operands.get().iter().map(|&id| names[usize::from(id)]).collect();
            }
            names[value] = function.new_register(function.registers[data.register.index()].clone());
            node.inst.defs[0] = names[value];
            nodes.push(node);
            let held = held_operands(region, value as Id, restore);
            nodes.extend(held.map(|(operand, _)| advice(Pseudo::Evict, names[usize::from(operand)])));
        }
        nodes.push(renamed(inst, &names));
    }
    nodes
}

/// Tells the allocator which values a loop that spills starts with in registers.
fn note_boundary(function: &mut Function, region: &Region, plan: &Plan) {
    if !region.is_loop || plan.mentions.iter().all(|mention| matches!(mention.supply, Supply::Defined | Supply::Kept)) {
        return;
    }
    let olds = region.links.iter().map(|link| region.value(link.old));
    let entering = olds.filter(|old| old.enters_in_register(&plan.mentions));
    function.blocks[region.block].planned_entry = Some(entering.map(|old| old.register).collect());
}
