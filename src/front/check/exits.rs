//! Where each `return` and `jump` sends its results, which is to the address in `Sp[0]`.
//!
//! This is a search for reaching definitions. For each constant distance of Sp at an exit, a walk back from those exits
//! finds the stores that can reach that slot, and what they store then flows forwards again.
//!
//! ```text
//! Sp = Sp - 4; Sp[0] = k; jump g();      to the return point k
//! k: Sp = Sp + 4; return (R1);           to the caller
//! ```

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::Span;
use crate::ir::{Block, Function, InstData, Op, StackValues, Value, ValueDef};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitTarget {
    /// To the procedure's own return address.
    Caller,
    /// To a word of its caller's frame.
    Above,
    /// To one of its own labels, which is named if it is the same on all paths.
    ReturnPoint(Option<Block>),
    /// To some other address that it has stored, here.
    Stored(Span),
    /// Sp is at no constant distance.
    Unknown,
    /// Sp is this far below its entry value, at a word that holds nothing.
    Nowhere(u32),
}

pub struct Exits {
    /// The blocks that end in a Cmm `return` or `jump`, in reverse postorder.
    blocks: Vec<Block>,
    /// Any other block counts as going to the caller, as a C function's `return` does.
    pub destinations: SecondaryMap<Block, ExitTarget>,
}

impl Exits {
    pub fn new(function: &Function) -> Self {
        let (cfg, stack) = (function.cfg(), function.stack_values());
        let mut exits = Self { blocks: Vec::new(), destinations: SecondaryMap::with_default(ExitTarget::Caller) };
        let mut by_offset: BTreeMap<i32, Vec<Block>> = BTreeMap::new();
        let mut written = FxHashSet::default();
        for &block in &cfg.order {
            let stores = function.body(block).filter(|inst| inst.op.is_store());
            written.extend(stores.filter_map(|store| stack.entry_slot(store)));
            let Some(sp) = function.blocks[block].terminator.sp() else { continue };
            exits.blocks.push(block);
            match stack.entry_offset(sp) {
                Some(offset) => by_offset.entry(offset).or_default().push(block),
                None => exits.destinations[block] = ExitTarget::Unknown,
            }
        }
        for (offset, blocks) in by_offset {
            let is_untouched = offset >= 0 && !written.contains(&offset);
            let at_end = if is_untouched { FxHashMap::default() } else { exits.search(function, offset, &blocks) };
            let destination = |block| at_end.get(&block).copied().unwrap_or_default().destination(offset);
            blocks.into_iter().for_each(|block| exits.destinations[block] = destination(block));
        }
        exits
    }

    pub fn iter(&self) -> impl Iterator<Item = (Block, ExitTarget)> {
        self.blocks.iter().map(|&block| (block, self.destinations[block]))
    }

    /// What the slot at an offset may hold at the end of some blocks, and of those that lead to them.
    fn search(&self, function: &Function, offset: i32, starts: &[Block]) -> FxHashMap<Block, SlotContents> {
        let (cfg, stack) = (function.cfg(), function.stack_values());
        let mut at_end = FxHashMap::default();
        let mut flows_to: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
        let (mut backwards, mut forwards) = (starts.to_vec(), Vec::new());
        while let Some(block) = backwards.pop() {
            let Entry::Vacant(entry) = at_end.entry(block) else { continue };
            let (contents, is_overwritten) = left_by(function, &stack, block, offset);
            entry.insert(contents);
            forwards.push(block);
            if !is_overwritten && block != function.entry() {
                // A return point finds the frame as any of the exits left it.
                let earlier = if block == function.root { &self.blocks } else { cfg.predecessors(block) };
                earlier.iter().for_each(|&from| flows_to.entry(from).or_default().push(block));
                backwards.extend(earlier);
            }
        }
        while let Some(block) = forwards.pop() {
            for &next in flows_to.get(&block).into_iter().flatten() {
                let joined = at_end[&next].join(at_end[&block]);
                if at_end.insert(next, joined) != Some(joined) {
                    forwards.push(next);
                }
            }
        }
        at_end
    }
}

/// What some path has left in a slot.
#[derive(Clone, Copy, Default, PartialEq)]
struct SlotContents {
    own_return_address: bool,
    /// A label, which is named if it is the only one.
    label: Option<Option<Block>>,
    other: Option<Span>,
    /// A write that may or may not be to this slot.
    possible_write: Option<Span>,
}

impl SlotContents {
    fn join(self, more: Self) -> Self {
        let labels_differ = self.label.zip(more.label).is_some_and(|(a, b)| a != b);
        Self {
            own_return_address: self.own_return_address | more.own_return_address,
            label: if labels_differ { Some(None) } else { self.label.or(more.label) },
            other: self.other.or(more.other),
            possible_write: self.possible_write.or(more.possible_write),
        }
    }

    fn destination(self, offset: i32) -> ExitTarget {
        match self {
            Self { other: Some(span), .. } => ExitTarget::Stored(span),
            Self { own_return_address: true, .. } => ExitTarget::Caller,
            Self { label: Some(point), .. } if offset < 0 => ExitTarget::ReturnPoint(point),
            Self { label: None, .. } if offset == 0 => ExitTarget::Caller,
            _ if offset >= 0 => ExitTarget::Above,
            _ => self.possible_write.map_or(ExitTarget::Nowhere(offset.unsigned_abs()), ExitTarget::Stored),
        }
    }
}

/// What a block leaves in a slot, and whether that replaces what was there.
fn left_by(function: &Function, stack: &StackValues, block: Block, offset: i32) -> (SlotContents, bool) {
    let mut contents = SlotContents::default();
    for inst in function.body(block).rev() {
        if inst.op.is_store() && stack.entry_slot(inst) == Some(offset) {
            let is_own_address = |load: &InstData| load.op.is_load() && stack.entry_slot(load) == Some(0);
            match (function.values[inst.args[1]], function.definition(inst.args[1])) {
                (ValueDef::Label(point), _) => contents.label = Some(Some(point)),
                (_, Some(load)) if is_own_address(load) => contents.own_return_address = true,
                _ => contents.other = Some(inst.span),
            }
            return (contents, true);
        }
        if matches!(inst.op, Op::XCall(..)) && inst.sp().and_then(|sp| stack.entry_offset(sp)) == Some(offset) {
            return (contents, true);
        }
        if may_write_any_slot(stack, inst) {
            contents.possible_write.get_or_insert(inst.span);
        }
    }
    (contents, false)
}

fn may_write_any_slot(stack: &StackValues, inst: &InstData) -> bool {
    let in_stack = |values: &[Value]| values.iter().any(|&value| stack.is_address(value));
    if inst.op.is_store() || matches!(inst.op, Op::Atomic(..)) {
        return stack.entry_slot(inst).is_none() && stack.is_address(inst.args[0]);
    }
    let Some(call) = inst.cmm_call() else { return inst.op.is_call() && in_stack(&inst.args) };
    in_stack(call.words) || in_stack(call.roots)
}
