//! What is known of a procedure's frame before `root_slots` follows its paths.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::lattice::FrameState;
use crate::front::check::taken_as_gcptr;
use crate::ir::labels::{Labels, merges};
use crate::ir::{Cfg, Function, InstData, StackValues, Value, ValueDef, constant_step, nearby_operand};

pub struct FrameShape<'a> {
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    pub stack: &'a StackValues,
    pub labels: Labels,
    /// The offsets at which a gcptr is stored or read, ascending.
    pub slots: Vec<i32>,
    /// The values that are taken as gcptrs.
    pub gcptrs: FxHashSet<Value>,
    pub constants: FxHashSet<Value>,
    /// The offsets, from 0 up, at which it leaves through a return address that it was given.
    pub exits: BTreeSet<i32>,
}

impl<'a> FrameShape<'a> {
    pub fn new(function: &'a Function, cfg: &'a Cfg, stack: &'a StackValues) -> Self {
        let insts = || cfg.insts(function);
        let gcptrs: FxHashSet<Value> = insts().filter_map(|inst| taken_as_gcptr(function, inst)).collect();
        let is_of_gcptr = |inst: &&InstData| {
            inst.op.access().is_some_and(|access| access.root) || inst.op.is_load() && gcptrs.contains(&inst.results[0])
        };
        let slots = insts().filter(is_of_gcptr).filter_map(|inst| stack.entry_slot(inst)).filter(|slot| slot % 4 == 0);
        let slots: Vec<i32> = slots.collect::<BTreeSet<i32>>().into_iter().collect();

        let exits = cfg.order.iter().filter_map(|&block| stack.entry_offset(function.blocks[block].terminator.sp()?));
        let mut exits: BTreeSet<i32> = exits.filter(|&offset| offset >= 0).collect();
        let stored = insts().filter(|inst| inst.op.is_store()).filter_map(|inst| stack.entry_slot(inst));
        stored.filter(|&slot| slot > 0).for_each(|slot| _ = exits.remove(&slot));
        let constants = if slots.is_empty() { FxHashSet::default() } else { constants(function, cfg) };
        Self { function, cfg, stack, labels: Labels::new(function, cfg), slots, gcptrs, constants, exits }
    }

    /// The indices of the slots that overlap these bytes.
    pub fn indices(&self, bytes: Range<i32>) -> Range<usize> {
        let start = self.slots.partition_point(|&slot| slot + 4 <= bytes.start);
        start..self.slots.partition_point(|&slot| slot < bytes.end).max(start)
    }

    /// The offset that an index is added to, without and with that of a field of the element.
    pub fn first_element(&self, access: &InstData) -> Option<[i32; 2]> {
        let is_address = |value: Value| self.stack.is_address(value);
        let back = |&value: &Value| nearby_operand(self.function, self.function.definition(value)?, is_address);
        let step = |value| Some(constant_step(self.function, self.function.definition(value)?)?.1);
        let mut field = access.op.access()?.offset;
        for value in std::iter::successors(Some(access.args[0]), back).take(8) {
            if let Some(first) = self.stack.entry_offset(value) {
                return Some([first, first.wrapping_add(field)]);
            }
            field = field.wrapping_add(step(value).unwrap_or(0));
        }
        None
    }

    /// Where the return address is that ends a frame which reaches down to `lowest`.
    ///
    /// That is offset 0, unless the procedure itself serves as a return address: it then pops its own word, and its
    /// frame ends at the next return address above. That is a word through which it exits or, if no exit shows one, the
    /// word that it has popped up to.
    pub fn top(&self, state: &FrameState, lowest: i32) -> Option<i32> {
        let lowest = lowest.max(state.intact);
        match self.exits.range(lowest..).next() {
            Some(&exit) if exit <= state.popped => Some(exit),
            _ if lowest == 0 && (state.popped == 0 || !self.exits.is_empty()) => Some(0),
            None if lowest <= state.popped => Some(state.popped),
            _ => None,
        }
    }
}

/// The values that are constants or addresses on every path, though not always the same one.
fn constants(function: &Function, cfg: &Cfg) -> FxHashSet<Value> {
    let merges = merges(function, cfg);
    let is_literal = |def: &ValueDef| matches!(def, ValueDef::Const(_) | ValueDef::Address(..) | ValueDef::Label(_));
    let literals = function.values.iter().filter(|(_, def)| is_literal(def)).map(|(value, _)| value);
    let mut constants: FxHashSet<Value> = literals.chain(merges.values().flatten().copied()).collect();
    let mut pending: Vec<Value> = merges.keys().copied().filter(|input| !constants.contains(input)).collect();
    while let Some(value) = pending.pop() {
        pending.extend(merges.get(&value).into_iter().flatten().filter(|merged| constants.remove(merged)));
    }
    constants
}
