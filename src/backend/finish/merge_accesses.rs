//! Merges the accesses of neighbouring words into `ldm`, `stm`, `ldrd` and `strd`, also past other instructions.
//!
//! Each access is tried with every run of neighbours that follow it, made at the first one's place or at the last's.
//! The choice is by bytes at `-Os`, and otherwise by the timing model: a run of n loads takes n + 1 cycles, as an `ldm`
//! of them does, while a store takes one cycle alone but more in an `stm`. A step of the base goes too.
//!
//! ```text
//! str r1, [r0]            adds r2, #1
//! adds r2, #1             stm r0!, {r1, r2}
//! str r2, [r0, #4]
//! add r0, r0, #8
//! ```

use super::cycles::straight_cycles;
use super::graph::Code;
use super::motion::{Live, commute, live_after_each, with_unknown_place};
use super::write_back::pointer_step;
use crate::backend::code::build::add_constant;
use crate::backend::mir::Node;
use crate::options::tuning;
use crate::target::{Address, Cond, Cpu, Inst, LOW_REGISTERS, Op, Reg, Size, is_in_reach, registers, set_of};

/// How far after an access its neighbours are looked for.
const REACH: usize = 20;

pub fn merge_accesses(code: &mut Code) {
    let (live_out, cpu) = (code.live_registers().live_out, code.module.options.target.cpu);
    let for_size = tuning::FOR_SIZE[code.level()];
    // The constant-time check finds a spill slot only from the stack pointer.
    let may_rebase = for_size && !code.source.attributes.handles_secrets;
    for &block in &code.order {
        let nodes = &mut code.blocks[block].nodes;
        if nodes.iter().filter(|node| WordAccess::of(&node.inst, 0).is_some()).nth(1).is_none() {
            continue;
        }
        let live = live_after_each(nodes, live_out[block]);
        let mut merger = Merger { nodes: nodes.drain(..).map(Some).collect(), live, cpu, for_size, may_rebase };
        for index in 0..merger.nodes.len() {
            if let Some(merge) = merger.best_merge(index) {
                merger.apply(merge);
            }
        }
        nodes.extend(merger.nodes.into_iter().flatten());
    }
}

/// An access of an aligned word that may be merged.
#[derive(Clone, Copy)]
struct WordAccess {
    index: usize,
    loads: bool,
    base: Reg,
    offset: i32,
    register: Reg,
}

impl WordAccess {
    fn of(inst: &Inst, index: usize) -> Option<Self> {
        let (loads, offset, register) = match inst.op {
            Op::Load { size: Size::Word, address: Address::Offset(offset), .. } => (true, offset, inst.defs[0]),
            Op::Store { size: Size::Word, address: Address::Offset(offset) } => (false, offset, inst.uses[1]),
            _ => return None,
        };
        let is_plain = inst.cond == Cond::Always && !inst.memory.volatile && !inst.memory.unaligned && offset % 4 == 0;
        let is_general = register != Reg::PC && register != Reg::SP;
        (is_plain && is_general).then(|| Self { index, loads, base: inst.uses[0], offset, register })
    }
}

/// Some instructions, by index and ascending, and those that stand for them all at the place of one.
struct Merge {
    members: Vec<usize>,
    place: usize,
    insts: Vec<Inst>,
}

struct Merger {
    /// A merge leaves gaps.
    nodes: Vec<Option<Node>>,
    live: Vec<Live>,
    cpu: Cpu,
    for_size: bool,
    may_rebase: bool,
}

impl Merger {
    fn insts(&self, range: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = (usize, &Inst)> {
        range.filter_map(|index| Some((index, &self.nodes.get(index)?.as_ref()?.inst)))
    }

    /// The nearest access of each word that is like this one, up to where the base changes, by offset.
    fn alike(&self, first: WordAccess) -> Vec<WordAccess> {
        let (mut found, mut memory) = (Vec::<WordAccess>::new(), None);
        for (index, inst) in self.insts(first.index..first.index + REACH) {
            if let Some(access) = WordAccess::of(inst, index)
                && (access.loads, access.base, inst.memory)
                    == (first.loads, first.base, *memory.get_or_insert(inst.memory))
                && found.iter().all(|other| other.offset != access.offset)
            {
                found.push(access);
            }
            if inst.writes() & first.base.bit() != 0 {
                break;
            }
        }
        found.sort_by_key(|access| access.offset);
        found
    }

    fn best_merge(&self, index: usize) -> Option<Merge> {
        let alike = self.alike(WordAccess::of(&self.nodes[index].as_ref()?.inst, index)?);
        let own = alike.iter().position(|access| access.index == index)?;
        let mut merges = Vec::new();
        for (low, high) in (0..=own).flat_map(|low| (own.max(low + 1)..alike.len()).map(move |high| (low, high))) {
            let run = &alike[low..=high];
            let is_dense = run[high - low].offset - run[0].offset == 4 * (high - low) as i32;
            if is_dense && (run.len() == 2 || run.is_sorted_by(|a, b| a.register < b.register)) {
                self.add_merges(run, &mut merges);
            }
        }
        let gains = merges.into_iter().rev().map(|merge| (self.gain(&merge), merge));
        gains.filter(|&(gain, _)| gain > (0, 0)).max_by_key(|&(gain, _)| gain).map(|(_, merge)| merge)
    }

    /// Adds every way to make a run of accesses at once.
    fn add_merges(&self, run: &[WordAccess], merges: &mut Vec<Merge>) {
        let WordAccess { loads, base, offset, .. } = run[0];
        let moved: Vec<Reg> = run.iter().map(|access| access.register).collect();
        let mut members: Vec<usize> = run.iter().map(|access| access.index).collect();
        members.sort_unstable();
        let (first, last) = (members[0], members[members.len() - 1]);
        let (is_list, holds_base) = (moved.is_sorted_by(|a, b| a < b), moved.contains(&base));
        let access = |op: Op, base: Reg, write_back: bool| {
            let (loaded, stored): (&[Reg], &[Reg]) = if loads { (&moved, &[]) } else { (&[], &moved) };
            let mut inst = Inst::new(op, loaded, &[&[base], stored].concat());
            inst.defs.extend(write_back.then_some(base));
            inst
        };
        let list = |base: Reg, write_back: bool| {
            let op = if loads { Op::LoadMultiple { write_back } } else { Op::StoreMultiple { write_back } };
            access(op, base, write_back)
        };
        let next_user =
            self.insts(last + 1..last + REACH).find(|(_, inst)| (inst.reads() | inst.writes()) & base.bit() != 0);
        let step = next_user.filter(|(_, inst)| pointer_step(inst) == Some((base, 4 * moved.len() as i32)));
        for place in [first, last].into_iter().filter(|&place| self.can_gather(&members, place)) {
            let mut add = |members: &[usize], insts| merges.push(Merge { members: members.to_vec(), place, insts });
            let may_pair = !loads || moved[0] != moved[1] && !(moved[0] == base && self.cpu.core().ldrd_erratum);
            if moved.len() == 2 && is_in_reach(Size::Double, offset) && may_pair {
                let (size, address) = (Size::Double, Address::Offset(offset));
                let op = if loads { Op::Load { size, signed: false, address } } else { Op::Store { size, address } };
                add(&members, vec![access(op, base, false)]);
            }
            if !is_list {
                continue;
            }
            // The 16-bit forms change their base.
            let dead = LOW_REGISTERS & !Reg::CMM_SP.bit() & !self.live_after_merge(&members, place) & !set_of(&moved);
            if offset == 0 {
                add(&members, vec![list(base, dead & base.bit() != 0)]);
                if let (Some((step, _)), false) = (step, holds_base) {
                    let members = [&members[..], &[step]].concat();
                    if self.can_gather(&members, place) {
                        add(&members, vec![list(base, true)]);
                    }
                }
            }
            let scratches = dead | if loads { set_of(&moved) & !Reg::CMM_SP.bit() } else { 0 };
            for scratch in registers(if self.may_rebase && moved.len() > 2 { scratches } else { 0 }) {
                let write_back = dead & scratch.bit() != 0;
                add(&members, [add_constant(scratch, base, offset), vec![list(scratch, write_back)]].concat());
            }
        }
    }

    /// Whether each member can move to the place, past all that are not members.
    fn can_gather(&self, members: &[usize], place: usize) -> bool {
        members.iter().flat_map(|&member| self.insts(member..member + 1)).all(|(member, inst)| {
            let between = self.insts(member.min(place)..member.max(place));
            between.filter(|(index, _)| !members.contains(index)).all(|(_, other)| commute(inst, other))
        })
    }

    fn live_after_merge(&self, members: &[usize], place: usize) -> u16 {
        let last = members[members.len() - 1];
        let others = self.insts(place..last).rev().filter(|(index, _)| !members.contains(index));
        others.fold(self.live[last], |live, (_, inst)| live.before(inst)).registers
    }

    /// What a merge saves of what matters more at this level, and then of the other.
    fn gain(&self, Merge { members, place, insts }: &Merge) -> (i32, i32) {
        let (first, last) = (members[0], members[members.len() - 1]);
        let start = self.insts(first.saturating_sub(REACH)..first).next_back().map_or(first, |(index, _)| index);
        let end = self.insts(last + 1..last + REACH).next().map_or(last, |(index, _)| index) + 1;
        let merged = self.insts(start..end).flat_map(|(index, inst)| {
            let own = if members.contains(&index) { &[] } else { std::slice::from_ref(inst) };
            (if index == *place { &insts[..] } else { own }).iter().map(move |inst| (index, inst))
        });
        let (old, new) = (self.cost(self.insts(start..end)), self.cost(merged));
        let (bytes, cycles) = (old.0 - new.0, old.1 - new.1);
        if self.for_size { (bytes, 0) } else { (cycles, bytes) }
    }

    /// Bytes and cycles.
    fn cost<'a>(&self, insts: impl Iterator<Item = (usize, &'a Inst)>) -> (i32, i32) {
        let insts: Vec<(&Inst, bool)> = insts.map(|(index, inst)| (inst, self.live[index].flags)).collect();
        let bytes: u32 = insts.iter().map(|(inst, flags_are_live)| inst.bytes(*flags_are_live)).sum();
        (bytes as i32, straight_cycles(insts, self.cpu) as i32)
    }

    fn apply(&mut self, Merge { members, place, insts }: Merge) {
        let (first, last) = (members[0], members[members.len() - 1]);
        let mut nodes = Vec::new();
        for index in first..=last {
            let Some(node) = self.nodes[index].take() else { continue };
            if index == place {
                nodes.extend(insts.iter().map(|inst| {
                    let memory = if inst.added_constant().is_some() { inst.memory } else { node.inst.memory };
                    with_unknown_place(Node {
                        inst: Inst { memory, span: node.inst.span, ..inst.clone() },
                        ..node.clone()
                    })
                }));
            } else if !members.contains(&index) {
                nodes.push(node);
            }
        }
        // The gaps go first, so that what is left is still to be visited.
        let mut live = self.live[last];
        for index in (first..=last).rev() {
            (self.nodes[index], self.live[index]) = (nodes.pop(), live);
            live = self.nodes[index].as_ref().map_or(live, |node| live.before(&node.inst));
        }
    }
}
