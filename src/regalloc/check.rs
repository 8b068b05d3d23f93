//! Confirms an allocation, in the manner of regalloc2's checker.
//!
//! It follows which virtual registers each physical register and spill word holds, on all paths, and requires that
//! every instruction finds its operands where it reads them and meets the processor's constraints.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Allocation, Location, Move, Step};
use crate::ir::Block;
use crate::machine::{ALLOCATABLE, Edge, Function, Node, clobbers, clobbers_early, registers, set_of, tied_use};
use crate::thumb::Reg;

/// The names that each location's word goes by.
type Contents = FxHashMap<Location, SmallVec<[Reg; 2]>>;

pub fn check(function: &Function, allocation: &Allocation) -> Result<(), String> {
    let cfg = function.cfg();
    let mut at_start = SecondaryMap::<Block, Option<Contents>>::new();
    at_start[function.root] = Some(Contents::default());
    let mut is_stale = SecondaryMap::<Block, bool>::with_default(true);
    // The contents only shrink from one round to the next, so an operand that is missing once stays missing.
    while cfg.order.iter().any(|&block| is_stale[block]) {
        for &block in &cfg.order {
            if !std::mem::replace(&mut is_stale[block], false) {
                continue;
            }
            let mut contents = at_start[block].clone().unwrap_or_default();
            run_block(function, block, &allocation.steps[block], &mut contents)
                .map_err(|fault| format!("{block}: {fault}"))?;
            for edge in &function.blocks[block].edges {
                let arriving = rename(function, edge, &contents);
                is_stale[edge.target] |= meet(&mut at_start[edge.target], arriving);
            }
        }
    }
    Ok(())
}

fn run_block(function: &Function, block: Block, steps: &[Step], contents: &mut Contents) -> Result<(), String> {
    let nodes = &function.blocks[block].nodes;
    let mut expected = (0..nodes.len()).filter(|&index| !nodes[index].is_advice());
    for step in steps {
        match step {
            Step::Node { index, defs, uses } if expected.next() == Some(*index) => {
                run_node(&nodes[*index], defs, uses, contents)?
            }
            Step::Node { index, .. } => return Err(format!("instruction {index} is out of order")),
            Step::Moves(moves) => {
                let &[Move { to, from }] = &moves[..] else { return Err("a parallel move is left".to_owned()) };
                let names = if let Location::Remade(value) = from {
                    smallvec![value]
                } else {
                    contents.get(&from).cloned().unwrap_or_default()
                };
                contents.insert(to, names);
            }
        }
    }
    match (expected.next(), steps.last()) {
        (None, Some(Step::Node { .. })) => Ok(()),
        _ => Err("the block does not end with its exit".to_owned()),
    }
}

fn run_node(node: &Node, defs: &[Reg], uses: &[Reg], contents: &mut Contents) -> Result<(), String> {
    let inst = &node.inst;
    let fault =
        |what: &str| Err(format!("{:?} {:?} <- {:?} in {defs:?} <- {uses:?}: {what}", inst.op, inst.defs, inst.uses));
    let holds = |(value, &register): (&Reg, &Reg)| {
        contents.get(&Location::Register(register)).is_some_and(|names| names.contains(value))
    };
    if uses.len() != inst.uses.len() || !inst.uses.iter().zip(uses).all(holds) {
        return fault("an operand is not in its register");
    }
    if set_of(defs).count_ones() as usize != inst.defs.len() || (set_of(defs) | set_of(uses)) & !ALLOCATABLE != 0 {
        return fault("a register is shared or reserved");
    }
    if node.pins.as_ref().is_some_and(|pins| pins.defs[..] != *defs || pins.uses[..] != *uses)
        || (0..defs.len()).any(|def| tied_use(inst, def).is_some_and(|tied| uses[tied] != defs[def]))
        || clobbers_early(inst) && set_of(defs) & set_of(uses) != 0
    {
        return fault("a constraint is broken");
    }
    registers(clobbers(inst)).for_each(|register| drop(contents.remove(&Location::Register(register))));
    // A value from an earlier turn of a loop cannot be mistaken for this one: the first turn's path lacks it.
    for (&value, &register) in inst.defs.iter().zip(defs) {
        contents.insert(Location::Register(register), smallvec![value]);
    }
    Ok(())
}

fn rename(function: &Function, edge: &Edge, contents: &Contents) -> Contents {
    let params = &function.blocks[edge.target].params;
    let mut renamed = contents.clone();
    for names in renamed.values_mut() {
        let gained: SmallVec<[Reg; 2]> =
            params.iter().zip(&edge.args).filter(|(_, arg)| names.contains(arg)).map(|(&param, _)| param).collect();
        names.retain(|name| !params.contains(name));
        names.extend(gained);
    }
    renamed
}

/// Keeps what both agree on, and gives whether anything changed.
fn meet(known: &mut Option<Contents>, arriving: Contents) -> bool {
    let Some(known) = known else {
        *known = Some(arriving);
        return true;
    };
    let mut changed = false;
    known.retain(|location, names| {
        let before = names.len();
        names.retain(|name| arriving.get(location).is_some_and(|others| others.contains(name)));
        changed |= names.len() != before;
        !names.is_empty()
    });
    changed
}
