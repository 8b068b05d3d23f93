//! Writes a region's chosen order back into its block, with the simulation's decisions as advice to the allocator.
//!
//! A recomputed value gets a new name, so the block stays in SSA form.

use super::region::Region;
use super::search::Candidate;
use super::simulate::{Event, Simulator};
use crate::machine::{Function, Node};
use crate::thumb::{Inst, Op, Pseudo, Reg};

pub fn apply(function: &mut Function, region: &Region, candidate: &Candidate) {
    let mut simulator = Simulator::new(region);
    simulator.events = Some(Vec::new());
    simulator.price(&candidate.order, &candidate.boundary);
    let mut events = simulator.events.take().unwrap_or_default();
    events.sort_by_key(|&(position, _)| position);
    let is_tight = events.iter().any(|(_, event)| matches!(event, Event::Evict(_)));

    let original: Vec<Node> = function.blocks[region.block].nodes[region.range.clone()].to_vec();
    let mut names: Vec<Reg> = region.values.iter().map(|value| value.register).collect();
    let mut name_in_slot: Vec<Option<Reg>> = vec![None; names.len()];
    let renamed = |step: usize, names: &[Reg]| {
        let mut node = original[step].clone();
        for used in &mut node.inst.uses {
            let id = region.steps[step].uses.get().iter().find(|&&id| region.values[usize::from(id)].register == *used);
            *used = id.map_or(*used, |&id| names[usize::from(id)]);
        }
        node
    };
    let advice = |advice: Pseudo, value: Reg| Node::new(Inst::new(Op::Pseudo(advice), &[], &[value]));

    let mut nodes = Vec::with_capacity(original.len() + events.len());
    let mut events = events.into_iter().peekable();
    for (position, &step) in candidate.order.iter().enumerate() {
        while let Some((_, event)) = events.next_if(|&(before, _)| usize::from(before) == position) {
            match event {
                Event::Evict(value) => nodes.push(advice(Pseudo::Evict, names[usize::from(value)])),
                Event::Fetch(value) => {
                    let value = usize::from(value);
                    names[value] = *name_in_slot[value].get_or_insert(names[value]);
                    nodes.push(advice(Pseudo::Fetch, names[value]));
                }
                Event::Remake(value, recipe) => {
                    let data = &region.values[usize::from(value)];
                    let recipe = &data.recipes[recipe];
                    let mut node = renamed(usize::from(recipe.step), &names);
                    if recipe.solves {
                        node.inst.uses =
                            recipe.operands.get().iter().map(|&operand| names[usize::from(operand)]).collect();
                    }
                    names[usize::from(value)] =
                        function.new_register(function.registers[data.register.index()].clone());
                    node.inst.defs[0] = names[usize::from(value)];
                    nodes.push(node);
                }
            }
        }
        nodes.push(renamed(usize::from(step), &names));
    }
    let block = &mut function.blocks[region.block];
    block.nodes.splice(region.range.clone(), nodes);
    if region.carried.is_some() && is_tight {
        block.planned_entry =
            Some(candidate.boundary.entry.iter().map(|&id| region.values[usize::from(id)].register).collect());
    }
}
