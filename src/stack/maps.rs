//! Which of the slots that the program itself stored hold gcptrs, at each call and return point.
//!
//! A slot is a root if every path has stored a gcptr or a constant in it (a null pointer is a plain 0), and at least
//! one a gcptr. An xcall wipes the slots from its Sp downwards, and a `call` those below its Sp.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, exit_sp};
use crate::ir::{Block, FrameMap, Function, Inst, Op};

/// By offset from the entry Sp: true for a gcptr, false for a constant.
type Slots = BTreeMap<i32, bool>;

/// What the encoding of a map can hold. A larger frame has none.
const MOST_WORDS: i32 = 65535;

#[derive(Default)]
pub struct StoredRoots {
    at_calls: FxHashMap<Inst, Slots>,
    at_blocks: SecondaryMap<Block, Option<Slots>>,
}

impl StoredRoots {
    pub fn new(function: &Function, cfg: &Cfg, stack: &StackValues) -> Self {
        let mut roots = Self::default();
        if !function.insts.values().any(|inst| inst.op.access().is_some_and(|access| access.root)) {
            return roots;
        }
        roots.at_blocks[function.entry()] = Some(Slots::new());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                changed |= roots.visit(function, stack, block);
            }
        }
        roots
    }

    fn visit(&mut self, function: &Function, stack: &StackValues, block: Block) -> bool {
        let Some(mut slots) = self.at_blocks[block].clone() else { return false };
        let mut changed = false;
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            if let Some(access) = data.op.access().filter(|_| data.op.is_store()) {
                let Some(at) = stack.entry_slot(data) else {
                    continue;
                };
                slots.retain(|&slot, _| slot + 4 <= at || slot >= at.saturating_add(access.size.bytes() as i32));
                if at < 0 && matches!(data.op, Op::XStore(_)) && (access.root || function.is_immediate(data.args[1])) {
                    slots.insert(at, access.root);
                }
            } else if data.op == (Op::Claim { vacates: true }) {
                slots.retain(|&slot, _| stack.entry_offset(data.args[0]).is_none_or(|sp| slot >= sp));
            } else if let (Some(_), Some(sp)) =
                (data.op.call_info(), data.args.get(1).and_then(|&sp| stack.entry_offset(sp)))
            {
                slots.retain(|&slot, _| slot > sp || slot == sp && matches!(data.op, Op::Call(_)));
                self.at_calls.insert(inst, slots.clone());
                if matches!(data.op, Op::XCall(..)) {
                    changed |= self.reach_return_points(function, stack, sp, &slots);
                }
            }
        }
        if let Some(sp) = exit_sp(function, block).and_then(|sp| stack.entry_offset(sp)) {
            changed |= self.reach_return_points(function, stack, sp, &slots);
        }
        function.successors(block).fold(changed, |changed, next| self.reach(next, &slots) | changed)
    }

    /// A transfer with this Sp may come back at a return point whose label it stored at or above Sp.
    fn reach_return_points(&mut self, function: &Function, stack: &StackValues, sp: i32, slots: &Slots) -> bool {
        let mut changed = false;
        for point in function.return_points() {
            let offset = stack.entry_offset(function.blocks[point].params[0]);
            // A label is a constant, so its slot is among those that are followed.
            if let Some(offset) = offset.filter(|&offset| sp <= offset && slots.get(&offset) == Some(&false)) {
                changed |= self.reach(point, &slots.range(offset..).map(|(&slot, &root)| (slot, root)).collect());
            }
        }
        changed
    }

    fn reach(&mut self, block: Block, slots: &Slots) -> bool {
        let joined: Slots = match &self.at_blocks[block] {
            None => slots.clone(),
            Some(old) => old.iter().filter_map(|(&slot, &root)| Some((slot, root | slots.get(&slot)?))).collect(),
        };
        self.at_blocks[block].replace(joined.clone()) != Some(joined)
    }

    /// `sp` is the xcall's distance from the entry Sp, and `saved` are the offsets of the roots that the compiler saved.
    pub fn call_map(&self, call: Inst, sp: Option<i32>, saved: &[i32]) -> FrameMap {
        map(self.at_calls.get(&call), sp, saved)
    }

    pub fn return_point_map(&self, point: Block, sp: Option<i32>) -> FrameMap {
        map(self.at_blocks[point].as_ref(), sp, &[])
    }
}

fn map(stored: Option<&Slots>, sp: Option<i32>, saved: &[i32]) -> FrameMap {
    let none = FrameMap { words: 0, roots: Vec::new() };
    let Some(sp) = sp.filter(|&sp| (-4 * MOST_WORDS..0).contains(&sp) && sp % 4 == 0) else { return none };
    let stored = stored.into_iter().flatten().filter(|&(_, &root)| root).map(|(slot, _)| slot);
    let mut roots: Vec<u32> =
        stored.chain(saved).filter(|&&slot| slot > sp).map(|slot| slot.abs_diff(sp) / 4).collect();
    roots.sort_unstable();
    roots.dedup();
    FrameMap { words: sp.unsigned_abs() / 4, roots }
}
