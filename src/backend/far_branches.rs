//! Shortens far branches, for size, by leading them through a near jump to the same place.
//!
//! The jump is one that is there already, or a new one where control never falls through, if enough branches share it.
//! A table gets jumps for the targets that lie beyond a byte's reach, so that it can be a `tbb`.
//!
//! ```text
//!     bne.w fail              bne 1f
//!     ...                     ...
//!     cmp r0, #0              cbz r0, 1f
//!     beq.w fail              bx lr
//!     bx lr               1:  b fail
//! ```
//!
//! Distances are estimates. A wrong one costs bytes, as the assembler still gives each branch a form that reaches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::code::build::branch;
use crate::backend::code::{Item, NARROW, Procedure, WIDE};
use crate::ir::Module;
use crate::options::Options;
use crate::target::{Cond, Inst, Label, Op};

/// From a 16-bit branch to its target, less a little for the jumps that are yet to be added.
const ZERO_TEST_REACH: RangeInclusive<i32> = 4..=128;
const CONDITIONAL_REACH: RangeInclusive<i32> = -248..=254;
const JUMP_REACH: RangeInclusive<i32> = -2020..=2020;
/// From a `tbb` to its targets.
const BYTE_TABLE_REACH: i32 = 500;

/// Sizes and distances depend on one another, and are near enough after so many rounds.
const ESTIMATES: usize = 3;

#[expect(clippy::ptr_arg, reason = "the pass table fixes the signature")]
pub fn shorten_far_branches(procedures: &mut Vec<Procedure>, module: &mut Module, _: &Options) {
    for (procedure, _) in procedures.iter_mut().zip(&module.functions).filter(|(_, source)| !source.attributes.runtime)
    {
        Relays::new(procedure).serve_tables();
        Relays::new(procedure).serve_branches();
    }
}

/// The bytes of a branch whose target is so far ahead.
fn branch_bytes(inst: &Inst, distance: i32) -> u32 {
    let by_reach = |reach: RangeInclusive<i32>| if reach.contains(&distance) { NARROW } else { WIDE };
    match inst.op {
        Op::BranchIfZero(..) if inst.uses[0].is_low() && ZERO_TEST_REACH.contains(&distance) => NARROW,
        Op::BranchIfZero(..) => inst.finished_bytes() + by_reach(CONDITIONAL_REACH),
        _ => by_reach(if inst.cond == Cond::Always { JUMP_REACH } else { CONDITIONAL_REACH }),
    }
}

struct Relays<'a> {
    procedure: &'a mut Procedure,
    /// Of each item, and of the end.
    offsets: Vec<i32>,
    labels: FxHashMap<Label, usize>,
    next_label: u32,
    /// The items to put before the item with each index.
    added: BTreeMap<usize, Vec<Item>>,
}

impl<'a> Relays<'a> {
    fn new(procedure: &'a mut Procedure) -> Self {
        let labels = procedure.label_positions();
        let (offsets, next_label) = (vec![0; procedure.items.len() + 1], procedure.unused_label().0);
        let mut relays = Self { procedure, offsets, labels, next_label, added: BTreeMap::new() };
        for round in 0..ESTIMATES {
            let sizes = (0..relays.procedure.items.len()).map(|index| relays.bytes(index, round > 0) as i32);
            relays.offsets = std::iter::once(0)
                .chain(sizes)
                .scan(0, |end, size| {
                    *end += size;
                    Some(*end)
                })
                .collect();
        }
        relays
    }

    fn distance(&self, index: usize, label: Label) -> i32 {
        self.offsets[self.labels[&label]] - self.offsets[index]
    }

    fn bytes(&self, index: usize, has_offsets: bool) -> u32 {
        let items = &self.procedure.items;
        let Item::Inst(inst) = &items[index] else { return 0 };
        let follows_plain = items[..index].last().and_then(Item::inst).is_none_or(|before| before.cond == Cond::Always);
        match &inst.op {
            &(Op::Branch(label) | Op::BranchIfZero(_, label)) if has_offsets => {
                branch_bytes(inst, self.distance(index, label))
            }
            Op::Branch(_) => NARROW,
            Op::Table(targets) => {
                let is_near = targets.iter().all(|&target| self.distance(index, target) <= BYTE_TABLE_REACH);
                WIDE + (targets.len() as u32 * if is_near { 1 } else { 2 }).next_multiple_of(2)
            }
            Op::FrameMap(Some(map)) if map.words > 8 => NARROW * (3 + map.roots.len() as u32),
            _ => inst.finished_bytes() + if inst.cond != Cond::Always && follows_plain { NARROW } else { 0 },
        }
    }

    /// Puts a new label before an item, and there a jump to `target` if one is given.
    fn add(&mut self, index: usize, target: Option<Label>) -> Label {
        let label = Label(self.next_label);
        self.next_label += 1;
        let span =
            self.procedure.items[..index].last().and_then(Item::inst).map_or(self.procedure.span, |inst| inst.span);
        let jump = target.map(|target| Item::Inst(branch(target).at(span)));
        self.added.entry(index).or_default().extend(std::iter::once(Item::Label(label)).chain(jump));
        label
    }

    fn redirect(&mut self, index: usize, new: impl Fn(Label) -> Label) {
        let Item::Inst(inst) = &mut self.procedure.items[index] else { return };
        match &mut inst.op {
            Op::Branch(label) | Op::BranchIfZero(_, label) => *label = new(*label),
            Op::Table(labels) => labels.iter_mut().for_each(|label| *label = new(*label)),
            _ => {}
        }
    }

    fn serve_tables(mut self) {
        for index in 0..self.procedure.items.len() {
            let Some(Inst { op: Op::Table(targets), .. }) = self.procedure.items[index].inst() else { continue };
            let (entries, mut seen) = (targets.len() as i32, FxHashSet::default());
            let mut targets: Vec<(i32, Label)> = targets
                .iter()
                .filter(|&&target| seen.insert(target))
                .map(|&target| (self.distance(index + 1, target), target))
                .collect();
            // The farthest get a jump, until the rest are in reach.
            targets.sort_by_key(|&(distance, _)| -distance);
            let (mut count, mut bytes) = (0, 0);
            while let Some(&(distance, target)) = targets.get(count)
                && entries + bytes + distance > BYTE_TABLE_REACH
            {
                (count, bytes) = (count + 1, bytes + branch_bytes(&branch(target), distance) as i32);
            }
            if bytes >= entries || entries + bytes > BYTE_TABLE_REACH {
                continue;
            }
            let relayed = targets[..count].iter();
            let relays: FxHashMap<_, _> =
                relayed.map(|&(_, target)| (target, self.add(index + 1, Some(target)))).collect();
            self.redirect(index, |label| relays.get(&label).copied().unwrap_or(label));
        }
        self.finish();
    }

    fn serve_branches(mut self) {
        let items = &self.procedure.items;
        let mut branches = BTreeMap::<Label, Vec<usize>>::new();
        // The items that nothing falls into. A call through `Sp[0]` returns to the item after its jump.
        let mut gaps = Vec::new();
        for (index, inst) in items.iter().enumerate().filter_map(|(index, item)| Some((index, item.inst()?))) {
            if let Op::Branch(label) | Op::BranchIfZero(_, label) = inst.op {
                branches.entry(label).or_default().push(index);
            }
            if inst.leaves() && inst.cond == Cond::Always && matches!(items.get(index + 1), None | Some(Item::Label(_)))
            {
                gaps.push(index + 1);
            }
        }
        branches.into_iter().for_each(|(target, sources)| self.serve_target(target, &sources, &gaps));
        self.finish();
    }

    /// What a branch to the target saves if it goes to this item instead.
    fn saving(&self, source: usize, target: Label, relay: usize) -> i32 {
        let Item::Inst(inst) = &self.procedure.items[source] else { return 0 };
        let relayed = branch_bytes(inst, self.offsets[relay] - self.offsets[source]);
        branch_bytes(inst, self.distance(source, target)).saturating_sub(relayed) as i32
    }

    /// Those of the ascending items that a 16-bit branch from this one might reach.
    fn near<'b>(&self, items: &'b [usize], index: usize, reach: &RangeInclusive<i32>) -> &'b [usize] {
        let after =
            |distance: i32| items.partition_point(|&other| self.offsets[other] - self.offsets[index] < distance);
        &items[after(*reach.start())..after(*reach.end() + 1)]
    }

    fn serve_target(&mut self, target: Label, sources: &[usize], gaps: &[usize]) {
        let is_jump = |&index: &usize| {
            self.procedure.items[index]
                .inst()
                .is_some_and(|inst| inst.cond == Cond::Always && matches!(inst.op, Op::Branch(_)))
        };
        let jumps: Vec<usize> = sources.iter().copied().filter(is_jump).collect();
        // A jump that others lead to keeps its own target, so no branch passes through more than one.
        let mut relays = FxHashMap::<usize, Label>::default();
        let (mut is_done, mut waiting) = (FxHashSet::default(), Vec::new());
        let tests = sources.iter().filter(|source| jumps.binary_search(source).is_err());
        for &source in tests.chain(&jumps) {
            if self.offsets[source + 1] - self.offsets[source] == NARROW as i32 || relays.contains_key(&source) {
                continue;
            }
            let usable = self
                .near(&jumps, source, &JUMP_REACH)
                .iter()
                .filter(|&&jump| jump != source && !is_done.contains(&jump));
            let best = usable.map(|&jump| (self.saving(source, target, jump), relays.contains_key(&jump), jump)).max();
            if let Some((1.., _, jump)) = best {
                let label = relays.get(&jump).copied().unwrap_or_else(|| self.add(jump, None));
                relays.insert(jump, label);
                is_done.insert(source);
                self.redirect(source, |_| label);
            } else if jumps.binary_search(&source).is_err() {
                waiting.push(source);
            }
        }
        for &source in &waiting {
            if is_done.contains(&source) {
                continue;
            }
            let helped = |gap: usize| {
                let others =
                    self.near(&waiting, gap, &CONDITIONAL_REACH).iter().filter(|other| !is_done.contains(other));
                others
                    .map(|&other| (other, self.saving(other, target, gap)))
                    .filter(|&(_, saving)| saving > 0)
                    .collect::<Vec<_>>()
            };
            let gain = |gap: usize| {
                let cost = branch_bytes(&branch(target), self.distance(gap, target)) as i32;
                helped(gap).iter().map(|&(_, saving)| saving).sum::<i32>() - cost
            };
            let usable =
                self.near(gaps, source, &CONDITIONAL_REACH).iter().filter(|&&gap| self.saving(source, target, gap) > 0);
            let Some((1.., gap)) = usable.map(|&gap| (gain(gap), gap)).max() else { continue };
            let (helped, label) = (helped(gap), self.add(gap, Some(target)));
            for (other, _) in helped {
                is_done.insert(other);
                self.redirect(other, |_| label);
            }
        }
    }

    fn finish(mut self) {
        for (index, item) in std::mem::take(&mut self.procedure.items).into_iter().enumerate() {
            self.procedure.items.extend(self.added.remove(&index).into_iter().flatten().chain([item]));
        }
        self.procedure.items.extend(self.added.into_values().flatten());
    }
}
