//! Writes a region's chosen order back into its block, with the simulation's decisions as advice to the allocator.
//!
//! A rematerialised value gets a new name, so the block stays in SSA form.

use super::region::Region;
use super::search::Schedule;
use super::simulate::{Simulator, SpillEvent};
use crate::backend::mir::{Function, Node};
use crate::target::{Inst, Op, Pseudo, Reg};

/// A block's regions are side by side, and in order.
pub fn apply(function: &mut Function, regions: &[Region], schedules: &[Schedule]) {
    let mut schedules = schedules.iter().rev();
    for of_block in regions.chunk_by(|a, b| a.block == b.block).rev() {
        let block = of_block[0].block;
        let mut rest = std::mem::take(&mut function.blocks[block].nodes);
        let mut parts = Vec::new();
        for (region, schedule) in of_block.iter().rev().zip(&mut schedules) {
            parts.push(rest.split_off(region.range.end));
            parts.push(planned(function, region, schedule, &rest.split_off(region.range.start)));
        }
        rest.extend(parts.into_iter().rev().flatten());
        function.blocks[block].nodes = rest;
    }
}

fn planned(function: &mut Function, region: &Region, schedule: &Schedule, original: &[Node]) -> Vec<Node> {
    let mut simulator = Simulator::new(region);
    simulator.events = Some(Vec::new());
    simulator.price(&schedule.order, &schedule.boundary);
    let mut events = simulator.events.take().unwrap_or_default();
    events.sort_by_key(|&(position, _)| position);
    let is_tight = events.iter().any(|(_, event)| matches!(event, SpillEvent::Evict(_)));

    let mut names: Vec<Reg> = region.values.iter().map(|value| value.register).collect();
    let mut name_in_slot: Vec<Option<Reg>> = vec![None; names.len()];
    let renamed = |inst: usize, names: &[Reg]| {
        let mut node = original[inst].clone();
        for used in &mut node.inst.uses {
            let id = region.insts[inst].uses.get().iter().find(|&&id| region.values[usize::from(id)].register == *used);
            *used = id.map_or(*used, |&id| names[usize::from(id)]);
        }
        node
    };
    let advice = |advice: Pseudo, value: Reg| Node::new(Inst::new(Op::Pseudo(advice), &[], &[value]));

    let mut nodes = Vec::with_capacity(original.len() + events.len());
    let mut events = events.into_iter().peekable();
    for (position, &inst) in schedule.order.iter().enumerate() {
        while let Some((_, event)) = events.next_if(|&(before, _)| usize::from(before) == position) {
            match event {
                SpillEvent::Evict(value) => nodes.push(advice(Pseudo::Evict, names[usize::from(value)])),
                SpillEvent::Fetch(value) => {
                    let value = usize::from(value);
                    names[value] = *name_in_slot[value].get_or_insert(names[value]);
                    nodes.push(advice(Pseudo::Fetch, names[value]));
                }
                SpillEvent::Rematerialise(value, remat) => {
                    let value = usize::from(value);
                    let (register, remat) = (region.values[value].register, &region.values[value].remats[remat]);
                    let mut node = renamed(usize::from(remat.inst), &names);
                    if remat.inverts {
                        node.inst.uses = remat.operands.get().iter().map(|&id| names[usize::from(id)]).collect();
                    }
                    names[value] = function.new_register(function.registers[register.index()].clone());
                    node.inst.defs[0] = names[value];
                    nodes.push(node);
                }
            }
        }
        nodes.push(renamed(usize::from(inst), &names));
    }
    if region.carried.is_some() && is_tight {
        function.blocks[region.block].planned_entry =
            Some(schedule.boundary.entry.iter().map(|&id| region.values[usize::from(id)].register).collect());
    }
    nodes
}
