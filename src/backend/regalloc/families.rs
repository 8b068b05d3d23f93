//! Joins each block parameter with those of its arguments that are never live at the same time as it (Sreedhar's
//! congruence classes).
//!
//! A family shares one spill slot, so a value that is spilled passes along an edge for nothing. It is also spilled as a
//! whole, and prefers one register.

use rustc_hash::FxHashMap;

use super::next_use::NextUses;
use crate::backend::mir::Function;
use crate::base::graph::leader;
use crate::ir::Cfg;
use crate::ir::slots::{Segments, merge_unless_overlapping};
use crate::target::Reg;

pub struct Families(Vec<usize>);

impl Families {
    pub fn new(function: &Function, cfg: &Cfg, uses: &NextUses) -> Self {
        let mut copies: Vec<(f32, Reg, Reg)> = Vec::new();
        for &block in &cfg.order {
            for edge in &function.blocks[block].edges {
                let pairs = edge.args.iter().zip(&function.blocks[edge.target].params);
                let values = pairs.filter(|(arg, _)| function.constant(**arg).is_none());
                copies.extend(values.map(|(&arg, &param)| (function.frequency[block], arg, param)));
            }
        }
        let mut is_copied = vec![false; function.registers.len()];
        copies.iter().flat_map(|&(_, arg, param)| [arg, param]).for_each(|value| is_copied[value.index()] = true);
        let mut lifetimes = lifetimes(function, cfg, uses, &is_copied);
        let mut parents: Vec<usize> = (0..function.registers.len()).collect();
        copies.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, arg, param) in copies {
            merge_unless_overlapping(&mut parents, &mut lifetimes, (arg.index(), param.index()));
        }
        Self((0..parents.len()).map(|value| leader(&mut parents, value)).collect())
    }

    /// The number of one of the family's values.
    pub fn of(&self, value: Reg) -> usize {
        self.0[value.index()]
    }
}

/// A value lives from just after its definition up to its last use, and for one position if it has none.
fn lifetimes(function: &Function, cfg: &Cfg, uses: &NextUses, is_wanted: &[bool]) -> Vec<Segments> {
    let mut lifetimes = vec![Segments::new(); is_wanted.len()];
    let mut start = 0;
    for &block in &cfg.order {
        let nodes = &function.blocks[block].nodes;
        let end = start + nodes.len() as u32 + 1;
        let arriving = uses.at_start[block].iter().map(|&(value, _)| value).filter(|value| is_wanted[value.index()]);
        let mut here: FxHashMap<Reg, (u32, u32)> = arriving.map(|value| (value, (start, start + 1))).collect();
        for (node, after) in nodes.iter().zip(start + 1..) {
            node.inst.uses.iter().for_each(|used| _ = here.entry(*used).and_modify(|segment| segment.1 = after));
            here.extend(
                node.inst.defs.iter().filter(|def| is_wanted[def.index()]).map(|&def| (def, (after, after + 1))),
            );
        }
        uses.at_end[block].iter().for_each(|(value, _)| _ = here.entry(*value).and_modify(|segment| segment.1 = end));
        for (value, (from, until)) in here {
            match lifetimes[value.index()].last_mut() {
                Some(last) if last.1 == from => last.1 = until,
                _ => lifetimes[value.index()].push((from, until)),
            }
        }
        start = end;
    }
    lifetimes
}
