//! Puts each operand's register in its place, and makes instructions of the allocator's moves.

use cranelift_entity::SecondaryMap;

use super::debug_notes::{begin_notes, note};
use super::graph::{Code, CodeBlock};
use super::spill_slots::{SpillSlot, place_spills};
use crate::backend::code::Procedure;
use crate::backend::code::build::{copy, load_constant};
use crate::backend::mir::{self, Node};
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::{AllocatedOp, Allocation, Move, ValueLoc};
use crate::ir::{self, Block};
use crate::target::{Cond, Inst, Op, Pseudo, set_of};

pub fn rewrite_registers<'a>(
    function: &mir::Function,
    allocation: &Allocation,
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
) -> Code<'a> {
    let mut order = function.cfg().order;
    order.retain(|&block| block != source.root || block == source.entry());
    let slots = place_spills(function, allocation);
    let mut blocks = SecondaryMap::<Block, CodeBlock>::new();
    let mut debug_notes = begin_notes(source);
    for &block in &order {
        let data = &function.blocks[block];
        let mut nodes: Vec<Node> = Vec::with_capacity(allocation.ops[block].len());
        // Moves take the position in the source of the instruction that they prepare.
        let mut span = source.span;
        for op in allocation.ops[block].iter().rev() {
            match op {
                AllocatedOp::Node { index, defs, uses } => {
                    let mut node = data.nodes[*index].clone();
                    let inst = &mut node.inst;
                    inst.variable = inst.defs.first().and_then(|def| function.registers[def.index()].variable);
                    let keeps_old_value = inst.cond != Cond::Always && !defs.is_empty() && inst.tied_use(0).is_some();
                    inst.defs = defs.clone();
                    inst.uses = uses[..uses.len() - usize::from(keeps_old_value)].into();
                    span = inst.span;
                    if let Some(notes) = &mut debug_notes {
                        note(notes, function, block, inst, Some(&data.nodes[*index].inst));
                    }
                    nodes.push(node);
                }
                AllocatedOp::Moves(moves) => nodes.extend(moves.iter().filter_map(|&one| {
                    let mut node = move_node(one, function, &slots, source.attributes.handles_secrets)?;
                    node.inst.span = span;
                    if let Some(notes) = &mut debug_notes {
                        note(notes, function, block, &mut node.inst, None);
                    }
                    Some(node)
                })),
            }
        }
        nodes.reverse();
        keep_maps_at_return_addresses(&mut nodes);
        let results = if data.edges.is_empty() { nodes.last().map_or(0, |exit| set_of(&exit.inst.uses)) } else { 0 };
        let taken = |target: Block| function.frequency[if data.edges.len() == 1 { block } else { target }];
        let edges = data.edges.iter().map(|edge| (edge.target, taken(edge.target))).collect();
        blocks[block] = CodeBlock { nodes, edges, results, ends_open: false };
    }
    let mut is_entry = SecondaryMap::new();
    source.return_points().chain([source.entry()]).for_each(|block| is_entry[block] = true);
    Code {
        source,
        module,
        callee_saved: function.callee_saved,
        outgoing_bytes: function.outgoing_bytes,
        procedure: Procedure {
            debug_notes,
            ..Procedure::new(source.symbol, &source.name, source.convention.clone(), Vec::new())
        },
        blocks,
        order,
        is_entry,
        frequency: function.frequency.clone(),
        label_count: function.blocks.len() as u32,
    }
}

fn move_node(one: Move, function: &mir::Function, slots: &[SpillSlot], has_secrets: bool) -> Option<Node> {
    Some(match (one.to, one.from) {
        (ValueLoc::Register(to), ValueLoc::Register(from)) => Node::new(copy(to, from)),
        (ValueLoc::Register(to), ValueLoc::Slot(word)) => slots[word as usize].access(&[to], &[]),
        (ValueLoc::Slot(word), ValueLoc::Register(from)) => slots[word as usize].access(&[], &[from]),
        (ValueLoc::Register(to), ValueLoc::Rematerialised(value)) => Node::new(match function.constant(value)? {
            Pseudo::Constant(constant) => load_constant(to, constant),
            // An undefined value takes no instruction, so its register may still hold a secret, which the constant-time
            // check would follow to the value's uses. The program does not depend on it, so it is declassified.
            Pseudo::Undefined => has_secrets.then(|| Inst::new(Op::Secrecy { secret: false }, &[to], &[to]))?,
            address => Inst::new(Op::Pseudo(address), &[to], &[]),
        }),
        _ => unreachable!("the allocator moves through a register"),
    })
}

/// The allocator may have put stores between a call and its map.
fn keep_maps_at_return_addresses(nodes: &mut [Node]) {
    let mut return_address = 0;
    for index in 0..nodes.len() {
        match nodes[index].inst.op {
            Op::Call(..) | Op::Pseudo(Pseudo::Entry) => return_address = index + 1,
            Op::FrameMap(_) => nodes[return_address..=index].rotate_right(1),
            _ => {}
        }
    }
}
