//! Confirms an allocation: on all paths, each instruction finds its operands where it reads them, in legal registers.
//!
//! One pass over each block finds where the contents of each location came from. An operand that was made in the block
//! is checked at once. Any other becomes a *claim*, such as "r2 holds v7 at the start of this block", which is followed
//! backwards through each predecessor's moves and each edge's arguments, until it meets the definition that settles it.
//! A claim that reaches the root is false. That also catches a value left from an earlier iteration of a loop: the
//! path of the first iteration lacks it. The work is the sum of the values' live ranges, in blocks.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{AllocatedOp, Allocation, Move, ValueLoc};
use crate::backend::mir::{Edge, Function, Node};
use crate::ir::Block;
use crate::target::abi::ALLOCATABLE;
use crate::target::{Inst, Reg, registers, set_of};

#[derive(Clone, Copy)]
enum Held {
    /// What this location held at the start of the block.
    Initial(ValueLoc),
    Value(Reg),
    Clobbered,
}

struct AllocationChecker<'a> {
    function: &'a Function,
    /// Of the locations that a block has written so far, which in the end is all that it does.
    contents: SecondaryMap<Block, FxHashMap<ValueLoc, Held>>,
    /// Each says what a location holds at the start of a block.
    claims: Vec<(Block, ValueLoc, Reg)>,
    /// For a location and a value, a bit for each of 64 blocks in which that claim has been made.
    claimed: FxHashMap<(ValueLoc, Reg, u32), u64>,
}

pub fn check(function: &Function, allocation: &Allocation) -> Result<(), String> {
    let contents = SecondaryMap::new();
    let mut checker = AllocationChecker { function, contents, claims: Vec::new(), claimed: FxHashMap::default() };
    let mut incoming = SecondaryMap::<Block, Vec<(Block, &Edge)>>::new();
    let mut parameters = vec![None; function.registers.len()];
    let mut pending = vec![function.root];
    while let Some(block) = pending.pop() {
        checker.run_block(block, allocation).map_err(|fault| format!("{block}: {fault}"))?;
        for (index, param) in function.blocks[block].params.iter().enumerate() {
            parameters[param.index()] = Some((block, index));
        }
        for edge in &function.blocks[block].edges {
            if incoming[edge.target].is_empty() && edge.target != function.root {
                pending.push(edge.target);
            }
            incoming[edge.target].push((block, edge));
        }
    }
    while let Some((block, location, value)) = checker.claims.pop() {
        let holds_after = |&(from, edge): &(Block, &Edge)| match parameters[value.index()] {
            Some((owner, index)) if owner == block => checker.claim(from, location, edge.args[index]),
            _ => checker.claim(from, location, value),
        };
        if block == function.root || !incoming[block].iter().all(holds_after) {
            return Err(format!("{block}: {value} is expected in {location:?}, where some path does not leave it"));
        }
    }
    Ok(())
}

impl AllocationChecker<'_> {
    fn contents(&self, block: Block, location: ValueLoc) -> Held {
        match location {
            ValueLoc::Rematerialised(value) if self.function.constant(value).is_some() => Held::Value(value),
            ValueLoc::Rematerialised(_) => Held::Clobbered,
            _ => self.contents[block].get(&location).copied().unwrap_or(Held::Initial(location)),
        }
    }

    /// Gives false if the block shows that the location does not hold the value. What it leaves open becomes a claim.
    fn claim(&mut self, block: Block, location: ValueLoc, value: Reg) -> bool {
        match self.contents(block, location) {
            Held::Value(held) => held == value,
            Held::Clobbered => false,
            Held::Initial(source) => {
                let bits = self.claimed.entry((source, value, block.as_u32() / 64)).or_default();
                let bit = 1 << (block.as_u32() % 64);
                if *bits & bit == 0 {
                    *bits |= bit;
                    self.claims.push((block, source, value));
                }
                true
            }
        }
    }

    fn run_block(&mut self, block: Block, allocation: &Allocation) -> Result<(), String> {
        let (nodes, ops) = (&self.function.blocks[block].nodes, &allocation.ops[block]);
        let mut expected = (0..nodes.len()).filter(|&index| !nodes[index].is_advice());
        for op in ops {
            match op {
                AllocatedOp::Node { index, defs, uses } if expected.next() == Some(*index) => {
                    self.run_node(block, &nodes[*index], defs, uses)?
                }
                AllocatedOp::Node { index, .. } => return Err(format!("instruction {index} is out of order")),
                AllocatedOp::Moves(moves) => {
                    let &[Move { to, from }] = &moves[..] else { return Err("a parallel move is left".to_owned()) };
                    let is_possible = match to {
                        ValueLoc::Register(register) => register.bit() & ALLOCATABLE != 0,
                        ValueLoc::Slot(word) => word < allocation.spill_words && matches!(from, ValueLoc::Register(_)),
                        ValueLoc::Rematerialised(_) => false,
                    };
                    if !is_possible {
                        return Err(format!("there can be no move from {from:?} to {to:?}"));
                    }
                    let moved = self.contents(block, from);
                    self.contents[block].insert(to, moved);
                }
            }
        }
        match (expected.next(), ops.last()) {
            (None, Some(AllocatedOp::Node { .. })) => Ok(()),
            _ => Err("the block does not end with its exit".to_owned()),
        }
    }

    fn run_node(&mut self, block: Block, node: &Node, defs: &[Reg], uses: &[Reg]) -> Result<(), String> {
        let inst = &node.inst;
        let Inst { op, defs: results, uses: operands, .. } = inst;
        let fault = |what: &str| Err(format!("{op:?} {results:?} <- {operands:?} in {defs:?} <- {uses:?}: {what}"));
        let may_hold = |(&value, &register): (&Reg, &Reg)| self.claim(block, ValueLoc::Register(register), value);
        if uses.len() != inst.uses.len() || !inst.uses.iter().zip(uses).all(may_hold) {
            return fault("an operand is not in its register");
        }
        if set_of(defs).count_ones() as usize != inst.defs.len() || (set_of(defs) | set_of(uses)) & !ALLOCATABLE != 0 {
            return fault("a register is shared or reserved");
        }
        if node.pins.as_ref().is_some_and(|pins| pins.defs[..] != *defs || pins.uses[..] != *uses)
            || (0..defs.len()).any(|def| inst.tied_use(def).is_some_and(|tied| uses[tied] != defs[def]))
            || inst.clobbers_early() && set_of(defs) & set_of(uses) != 0
        {
            return fault("a constraint is broken");
        }
        let clobbered = registers(inst.clobbers()).map(|register| (register, Held::Clobbered));
        let defined = defs.iter().zip(&inst.defs).map(|(&register, &value)| (register, Held::Value(value)));
        let written = clobbered.chain(defined).map(|(register, held)| (ValueLoc::Register(register), held));
        self.contents[block].extend(written);
        Ok(())
    }
}
