//! Groups loads so that they pipeline, and merges neighbouring words into `ldm`, `stm`, `ldrd` and `strd`.
//!
//! A run of n loads takes n + 1 cycles, as an `ldm` of them does, and a store takes one cycle alone but more in an
//! `stm`. So, except for size, only whole runs of loads are merged.

use super::peephole::{WINDOW, remove, step};
use super::{Code, reads, writes};
use crate::backend::mir::Node;
use crate::ir::Size;
use crate::options::{Options, tuning};
use crate::target::immediates::{is_in_reach, is_narrow_word_access};
use crate::target::timing::{Timing, Unit};
use crate::target::{Address, Cond, Cpu, Inst, Op, Reg};

pub fn group_loads(code: &mut Code) {
    for &block in &code.order {
        move_for_speed(&mut code.blocks[block].nodes, code.module.options.target.cpu);
    }
}

pub fn merge_accesses(code: &mut Code) {
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        let mut is_gone = vec![false; nodes.len()];
        let mut start = 0;
        while start < nodes.len() {
            start += merge(nodes, &mut is_gone, start, code.module.options);
        }
        remove(nodes, &is_gone);
    }
}

fn commute(a: &Node, b: &Node) -> bool {
    let (first, second) = (&a.inst, &b.inst);
    let flags_clash = |x: &Inst, y: &Inst| x.writes_flags() && (y.reads_flags() || y.writes_flags());
    let is_fixed = |inst: &Inst| {
        matches!(
            inst.op,
            Op::Call(..)
                | Op::Jump(..)
                | Op::FrameMap(_)
                | Op::Bind { .. }
                | Op::System(_)
                | Op::Pseudo(_)
                | Op::Secrecy { .. }
        ) || inst.cond != Cond::Always
            || inst.defs.contains(&Reg::SP)
    };
    writes(first) & (reads(second) | writes(second)) == 0
        && writes(second) & reads(first) == 0
        && !(flags_clash(first, second)
            || flags_clash(second, first)
            || is_fixed(first)
            || is_fixed(second)
            || a.conflicts_with(b))
}

/// Moves each instruction that stalls, or each run of loads, to the nearest place where the block takes fewer cycles.
fn move_for_speed(nodes: &mut [Node], cpu: Cpu) {
    let mut timings: Vec<Timing> = nodes.iter().map(|node| Timing::of(&node.inst, cpu)).collect();
    let exit = nodes.len() - 1;
    for index in 1..exit {
        let cost = |timings: &[Timing], at: usize, before: Option<usize>| {
            timings[at].after(before.map(|before| &timings[before])) as i32
        };
        if cost(&timings, index, Some(index - 1)) < 2 || timings[index].unit == Unit::Alu {
            continue;
        }
        let is_load = |at: usize| timings[at].unit == Unit::Load;
        let run_end = (index + 1..exit).find(|&at| !is_load(at) || !is_load(index)).unwrap_or(exit);
        // Exchanging `first..middle` with `middle..end` changes the cost at three joints.
        let gain = |first: usize, middle: usize, end: usize| {
            let before = first.checked_sub(1);
            let old = cost(&timings, first, before)
                + cost(&timings, middle, Some(middle - 1))
                + cost(&timings, end, Some(end - 1));
            old - cost(&timings, middle, before)
                - cost(&timings, first, Some(end - 1))
                - cost(&timings, end, Some(middle - 1))
        };
        let passes =
            |other: usize, moved: std::ops::Range<usize>| nodes[moved].iter().all(|node| commute(&nodes[other], node));
        let upwards = |moved: std::ops::Range<usize>| {
            let reachable =
                (moved.start.saturating_sub(WINDOW)..moved.start).rev().take_while(|&at| passes(at, moved.clone()));
            reachable
                .map(|first| (first, moved.start, moved.end))
                .find(|&(first, middle, end)| gain(first, middle, end) > 0)
        };
        let downwards = |moved: std::ops::Range<usize>| {
            let reachable = (moved.end..exit.min(moved.end + WINDOW)).take_while(|&at| passes(at, moved.clone()));
            reachable
                .map(|last| (moved.start, moved.end, last + 1))
                .find(|&(first, middle, end)| gain(first, middle, end) > 0)
        };
        let mut best = upwards(index..run_end).or_else(|| downwards(index..run_end));
        // Or the instruction before it gets out of the way, or one from below comes between the two.
        best = best.or_else(|| upwards(index - 1..index)).or_else(|| downwards(index - 1..index));
        best = best.or_else(|| (index + 1..exit.min(index + 6)).find_map(|filler| upwards(filler..filler + 1)));
        if let Some((first, middle, end)) = best {
            nodes[first..end].rotate_left(middle - first);
            timings[first..end].rotate_left(middle - first);
        }
    }
}

/// Whether it loads, the base, the offset and the register of an aligned word's access that may be merged.
fn word_access(inst: &Inst) -> Option<(bool, Reg, i32, Reg)> {
    let access = match inst.op {
        Op::Load { size: Size::Word, address: Address::Offset(offset), .. } => {
            (true, inst.uses[0], offset, inst.defs[0])
        }
        Op::Store { size: Size::Word, address: Address::Offset(offset) } => (false, inst.uses[0], offset, inst.uses[1]),
        _ => return None,
    };
    let is_plain = inst.cond == Cond::Always && !inst.memory.volatile && !inst.memory.unaligned;
    (is_plain && access.3 != Reg::PC && access.3 != Reg::SP && access.2 % 4 == 0).then_some(access)
}

/// The offsets and registers of the first accesses, as long as they cover adjacent words and could be made at once.
fn neighbours(nodes: &[Node], loads: bool, base: Reg) -> Vec<(i32, Reg)> {
    let mut run: Vec<(i32, Reg)> = Vec::new();
    for node in nodes {
        let is_alike = |&(other, from, ..): &(bool, Reg, i32, Reg)| {
            (other, from) == (loads, base) && node.inst.memory == nodes[0].inst.memory
        };
        let Some((_, _, offset, register)) = word_access(&node.inst).filter(is_alike) else { break };
        let is_next = run.iter().all(|&(at, _)| at != offset) && run.iter().any(|&(at, _)| at.abs_diff(offset) == 4);
        if !run.is_empty() && (!is_next || loads && run.iter().any(|&(_, loaded)| loaded == base || loaded == register))
        {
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
    let is_load = |at: Option<usize>| {
        at.and_then(|at| nodes.get(at))
            .is_some_and(|node| Timing::of(&node.inst, options.target.cpu).unit == Unit::Load)
    };
    let is_free = |length: usize| {
        tuning::FOR_SIZE[options.level] || loads && !is_load(start.checked_sub(1)) && !is_load(Some(start + length))
    };
    let mut sorted = run.clone();
    sorted.sort();
    let (count, listed): (usize, Vec<Reg>) = (run.len(), sorted.iter().map(|&(_, register)| register).collect());
    let is_narrow = listed.iter().chain([&base]).all(|register| register.is_low());
    let holds_base = listed.contains(&base);
    let steps = !holds_base && step(&nodes[start + count].inst) == Some((base, 4 * count as i32));

    let (op, defs, uses, length): (Op, Vec<Reg>, Vec<Reg>, usize);
    let is_worth_a_list = count > 2 || count == 2 && (steps || !is_narrow || loads && holds_base);
    if is_worth_a_list && sorted[0].0 == 0 && listed.is_sorted_by(|a, b| a < b) && (is_free(count) || steps && !loads) {
        let written: &[Reg] = if steps { &[base] } else { &[] };
        length = count + usize::from(steps);
        (op, defs, uses) = match loads {
            true => (Op::LoadMultiple { write_back: steps }, [&listed, written].concat(), vec![base]),
            false => (Op::StoreMultiple { write_back: steps }, written.to_vec(), [&[base], &listed[..]].concat()),
        };
    } else if count >= 2 && is_free(2) {
        let (low, high) = (run[0].min(run[1]), run[0].max(run[1]));
        let is_short = [low, high].iter().all(|&(offset, register)| is_narrow_word_access(register, base, offset));
        if is_short || !is_in_reach(Size::Double, low.0) || loads && (low.1 == base || high.1 == base) {
            return 1;
        }
        let address = Address::Offset(low.0);
        length = 2;
        (op, defs, uses) = match loads {
            true => (Op::Load { size: Size::Double, signed: false, address }, vec![low.1, high.1], vec![base]),
            false => (Op::Store { size: Size::Double, address }, Vec::new(), vec![base, low.1, high.1]),
        };
    } else {
        return 1;
    }
    let inst = &mut nodes[start].inst;
    (inst.op, inst.defs, inst.uses, inst.variable) = (op, defs.into(), uses.into(), None);
    is_gone[start + 1..start + length].fill(true);
    length
}
