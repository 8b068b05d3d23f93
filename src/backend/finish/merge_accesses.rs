//! Merges the accesses of neighbouring words into `ldm`, `stm`, `ldrd` and `strd`.
//!
//! A run of n loads takes n + 1 cycles, as an `ldm` of them does, and a store takes one cycle alone but more in an
//! `stm`. So, except for size, only whole runs of loads are merged. A step of the base goes too. At `-Os`:
//!
//! ```text
//! str r1, [r0]            stm r0!, {r1, r2}
//! str r2, [r0, #4]
//! add r0, r0, #8
//! ```

use super::graph::Code;
use super::write_back::pointer_step;
use crate::backend::mir::Node;
use crate::options::{Options, tuning};
use crate::target::timing::{Timing, Unit};
use crate::target::{Address, Cond, Inst, Op, Reg, Size, is_in_reach, is_narrow_word_access};

pub fn merge_accesses(code: &mut Code) {
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        let mut is_gone = vec![false; nodes.len()];
        let mut start = 0;
        while start < nodes.len() {
            start += merge(nodes, &mut is_gone, start, code.module.options);
        }
        code.blocks[block].remove(&is_gone);
    }
}

/// Whether it loads, the base, the offset and the register of an aligned word's access that may be merged.
fn word_access(inst: &Inst) -> Option<(bool, Reg, i32, Reg)> {
    let (loads, offset, register) = match inst.op {
        Op::Load { size: Size::Word, address: Address::Offset(offset), .. } => (true, offset, inst.defs[0]),
        Op::Store { size: Size::Word, address: Address::Offset(offset) } => (false, offset, inst.uses[1]),
        _ => return None,
    };
    let is_plain = inst.cond == Cond::Always && !inst.memory.volatile && !inst.memory.unaligned && offset % 4 == 0;
    (is_plain && register != Reg::PC && register != Reg::SP).then_some((loads, inst.uses[0], offset, register))
}

/// The offsets and registers of the first accesses, as long as they cover adjacent words and could be made at once.
fn neighbours(nodes: &[Node], loads: bool, base: Reg) -> Vec<(i32, Reg)> {
    let mut run: Vec<(i32, Reg)> = Vec::new();
    for node in nodes {
        let Some((other_loads, other_base, offset, register)) = word_access(&node.inst) else { break };
        let is_alike = (other_loads, other_base) == (loads, base) && node.inst.memory == nodes[0].inst.memory;
        let is_next = run.iter().all(|&(at, _)| at != offset) && run.iter().any(|&(at, _)| at.abs_diff(offset) == 4);
        let clashes = loads && run.iter().any(|&(_, loaded)| loaded == base || loaded == register);
        if !run.is_empty() && (!is_alike || !is_next || clashes) {
            break;
        }
        run.push((offset, register));
    }
    run
}

/// Merges what it can of the run of accesses at `start`, and gives how many nodes it has dealt with.
fn merge(nodes: &mut [Node], is_gone: &mut [bool], start: usize, options: &Options) -> usize {
    let Some((loads, base, ..)) = word_access(&nodes[start].inst) else { return 1 };
    let run = neighbours(&nodes[start..], loads, base);
    let is_load = |node: &Node| Timing::of(&node.inst, options.target.cpu).unit == Unit::Load;
    let is_free = |length: usize| {
        let mut beside = nodes[..start].last().into_iter().chain(nodes.get(start + length));
        tuning::FOR_SIZE[options.level] || loads && !beside.any(is_load)
    };
    let mut sorted = run.clone();
    sorted.sort();
    let (count, listed): (usize, Vec<Reg>) = (run.len(), sorted.iter().map(|&(_, register)| register).collect());
    let is_narrow = listed.iter().chain([&base]).all(|register| register.is_low());
    let holds_base = listed.contains(&base);
    let steps = !holds_base && pointer_step(&nodes[start + count].inst) == Some((base, 4 * count as i32));

    let is_worth_a_list = count > 2 || count == 2 && (steps || !is_narrow || loads && holds_base);
    let fits_a_list = sorted[0].0 == 0 && listed.is_sorted_by(|a, b| a < b);
    let (op, moved, write_back) = if is_worth_a_list && fits_a_list && (is_free(count) || steps && !loads) {
        let op = if loads { Op::LoadMultiple { write_back: steps } } else { Op::StoreMultiple { write_back: steps } };
        (op, listed, steps)
    } else if count >= 2 && is_free(2) {
        let (low, high) = (run[0].min(run[1]), run[0].max(run[1]));
        let is_short = [low, high].iter().all(|&(offset, register)| is_narrow_word_access(register, base, offset));
        if is_short || !is_in_reach(Size::Double, low.0) || loads && (low.1 == base || high.1 == base) {
            return 1;
        }
        let (size, address) = (Size::Double, Address::Offset(low.0));
        let op = if loads { Op::Load { size, signed: false, address } } else { Op::Store { size, address } };
        (op, vec![low.1, high.1], false)
    } else {
        return 1;
    };
    let (loaded, stored): (&[Reg], &[Reg]) = if loads { (&moved, &[]) } else { (&[], &moved) };
    let inst = &mut nodes[start].inst;
    (inst.op, inst.defs, inst.uses, inst.variable) = (op, loaded.into(), [&[base], stored].concat().into(), None);
    inst.defs.extend(write_back.then_some(base));
    let length = moved.len() + usize::from(write_back);
    is_gone[start + 1..start + length].fill(true);
    length
}
