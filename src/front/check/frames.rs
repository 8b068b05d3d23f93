//! What `Sp[0]` holds where a procedure leaves or makes an xcall, as far as Sp's distance from its entry value is known.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Analysis, CallKind, Facts, instructions};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::source::Span;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{Base, StackValues, exit_sp};
use crate::ir::{Block, Convention, Exit, Function, InstData, Op, Value, ValueDef};

/// The furthest that Sp or a slot may be from Sp's entry value, so that distances can be added in 32 bits.
pub const MAX_DISTANCE: u32 = 1 << 28;

/// Where a `return` or `jump` sends its results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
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

/// Each block that leaves the procedure.
pub struct Exits(pub Vec<(Block, Destination)>);

struct Search<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    stack: &'a StackValues,
    /// The distances at which a store is known to write.
    written: FxHashSet<i32>,
}

impl Exits {
    pub fn new(function: &Function, cfg: &Cfg, stack: &StackValues) -> Self {
        let insts = cfg.order.iter().flat_map(|&block| instructions(function, block));
        let stores = insts.filter(|(_, inst)| inst.op.is_store());
        let written = stores.filter_map(|(_, inst)| stack.entry_slot(inst)).collect();
        let search = Search { function, cfg, stack, written };
        let exits = cfg.order.iter().filter_map(|&block| Some((block, stack.entry_offset(exit_sp(function, block)?))));
        let mut by_offset: BTreeMap<i32, Vec<Block>> = BTreeMap::new();
        for (block, offset) in exits.clone().filter_map(|(block, offset)| Some((block, offset?))) {
            by_offset.entry(offset).or_default().push(block);
        }
        let known: FxHashMap<Block, Destination> =
            by_offset.iter().flat_map(|(&offset, exits)| search.destinations(offset, exits)).collect();
        Self(exits.map(|(block, _)| (block, known.get(&block).copied().unwrap_or(Destination::Unknown))).collect())
    }
}

/// What some path has left in a slot.
#[derive(Clone, Copy, Default, PartialEq)]
struct Found {
    /// The procedure's own return address.
    own: bool,
    label: Option<Option<Block>>,
    other: Option<Span>,
    /// A write that may or may not be to this slot.
    perhaps: Option<Span>,
}

impl Found {
    fn or(self, more: Self) -> Self {
        let (other, perhaps) = (self.other.or(more.other), self.perhaps.or(more.perhaps));
        let label = match (self.label, more.label) {
            (Some(a), Some(b)) if a != b => Some(None),
            (a, b) => a.or(b),
        };
        Self { own: self.own | more.own, label, other, perhaps }
    }

    fn destination(self, offset: i32) -> Destination {
        match self {
            Self { other: Some(span), .. } => Destination::Stored(span),
            Self { own: true, .. } => Destination::Caller,
            Self { label: Some(point), .. } if offset < 0 => Destination::ReturnPoint(point),
            Self { label: None, .. } if offset == 0 => Destination::Caller,
            _ if offset >= 0 => Destination::Above,
            _ => self.perhaps.map_or(Destination::Nowhere(offset.unsigned_abs()), Destination::Stored),
        }
    }
}

impl Search<'_> {
    /// Whether an instruction could write a slot that cannot be told.
    fn may_write_any_slot(&self, inst: &InstData) -> bool {
        let in_stack = |values: &[Value]| values.iter().any(|&value| self.stack.place(value).is_some());
        match inst.op {
            Op::Store(_) | Op::XStore(_) | Op::Atomic(..) => {
                self.stack.entry_slot(inst).is_none() && in_stack(&inst.args[..1])
            }
            Op::Call(_) | Op::XCall(..) => in_stack(&inst.args[2..]),
            Op::CCall(_) => in_stack(&inst.args),
            _ => false,
        }
    }

    /// Looks back from the exits that have Sp at one offset, for the stores that can reach their `Sp[0]`.
    fn destinations(&self, offset: i32, exits: &[Block]) -> Vec<(Block, Destination)> {
        let function = self.function;
        let mut at_end: FxHashMap<Block, Found> = FxHashMap::default();
        let mut feeds: FxHashMap<Block, Vec<Block>> = FxHashMap::default();
        let mut pending = if offset >= 0 && !self.written.contains(&offset) { Vec::new() } else { exits.to_vec() };
        let mut searched = Vec::new();
        while let Some(block) = pending.pop() {
            let Entry::Vacant(entry) = at_end.entry(block) else { continue };
            let (found, is_overwritten) = self.search_block(block, offset);
            entry.insert(found);
            searched.push(block);
            let first = pending.len();
            match block {
                _ if is_overwritten || block == function.entry() => {}
                // A return point finds the frame as any of the jumps left it.
                _ if block == function.root => {
                    pending.extend(self.cfg.order.iter().filter(|&&from| exit_sp(function, from).is_some()));
                }
                _ => pending.extend(self.cfg.predecessors(block)),
            }
            pending[first..].iter().for_each(|&from| feeds.entry(from).or_default().push(block));
        }
        while let Some(block) = searched.pop() {
            for &next in feeds.get(&block).into_iter().flatten() {
                let joined = at_end[&next].or(at_end[&block]);
                searched.extend((at_end.insert(next, joined) != Some(joined)).then_some(next));
            }
        }
        exits.iter().map(|&exit| (exit, at_end.get(&exit).copied().unwrap_or_default().destination(offset))).collect()
    }

    /// What a block leaves in a slot, and whether that replaces what was there.
    fn search_block(&self, block: Block, offset: i32) -> (Found, bool) {
        let mut found = Found::default();
        for (_, inst) in instructions(self.function, block).rev() {
            if inst.op.is_store() && self.stack.entry_slot(inst) == Some(offset) {
                let is_own_address = |load: &InstData| load.op.is_load() && self.stack.entry_slot(load) == Some(0);
                match self.function.values[inst.args[1]] {
                    ValueDef::Label(point) => found.label = Some(Some(point)),
                    _ if self.function.definition(inst.args[1]).is_some_and(is_own_address) => found.own = true,
                    _ => found.other = Some(inst.span),
                }
                return (found, true);
            }
            if matches!(inst.op, Op::XCall(..)) && self.stack.entry_offset(inst.args[1]) == Some(offset) {
                return (found, true);
            }
            found.perhaps = found.perhaps.or(self.may_write_any_slot(inst).then_some(inst.span));
        }
        (found, false)
    }
}

/// Whether a procedure can tell that its stored return points have become xcalls, which store addresses of their own,
/// or none: it takes such a label's address elsewhere too, or uses the slot again.
pub fn needs_stored_points(function: &Function, facts: &Facts) -> bool {
    if facts.paired_points.is_empty() {
        return false;
    }
    let points: FxHashSet<Block> = function.return_points().collect();
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let pairs = facts.calls.iter().filter(|site| site.kind == CallKind::StoredReturn);
    let mut slots: FxHashSet<_> = pairs.filter_map(|site| stack.exact(function.insts[site.inst].args[1])).collect();
    // An xcall over the procedure's own return address is an error however it is written.
    slots.remove(&(Base::Entry, 0));
    let is_such_slot = |address: Value, offset: i32| {
        stack.exact(address).is_some_and(|(base, distance)| slots.contains(&(base, distance.wrapping_add(offset))))
    };
    let reads_slot = |inst: &InstData| {
        inst.op.access().is_some_and(|access| inst.op.is_load() && is_such_slot(inst.args[0], access.offset))
    };
    // A `return` that finds nothing else there has forgotten to pop its frame, which stays an error.
    let leaves_through_slot = |&(block, destination): &(Block, Destination)| {
        let is_return = matches!(function.blocks[block].terminator.exit, Exit::XRet { .. });
        let is_fault = is_return && matches!(destination, Destination::Nowhere(_));
        !is_fault && exit_sp(function, block).is_some_and(|sp| is_such_slot(sp, 0))
    };
    facts.paired_points.iter().any(|point| points.contains(point))
        || cfg.order.iter().flat_map(|&block| instructions(function, block)).any(|(_, inst)| reads_slot(inst))
        || Exits::new(function, &cfg, &stack).0.iter().any(leaves_through_slot)
}

fn too_far(function: &Function, analysis: &Analysis) -> Option<Diagnostic> {
    let stack = &analysis.stack;
    let is_too_far = |inst: &InstData| {
        let sp = inst.results.first().copied().filter(|&result| stack.serves_as_sp(result));
        let slot = inst.op.access().map(|access| (inst.args[0], access.offset));
        let mut places = sp.map(|sp| (sp, 0)).into_iter().chain(slot);
        places.any(|(address, offset)| {
            stack
                .exact(address)
                .is_some_and(|(_, distance)| distance.wrapping_add(offset).unsigned_abs() > MAX_DISTANCE)
        })
    };
    let mut insts = analysis.cfg.order.iter().flat_map(|&block| instructions(function, block));
    let (_, inst) = insts.find(|(_, inst)| is_too_far(inst))?;
    let message = format!("a procedure's stack may reach up to {} MiB from `Sp` on entry", MAX_DISTANCE >> 20);
    Some(Diagnostic::error(inst.span, message).label("this is further"))
}

pub fn check(function: &Function, analysis: &Analysis, diagnostics: &mut Diagnostics) {
    if let Some(error) = too_far(function, analysis) {
        return diagnostics.push(error);
    }
    for site in analysis.facts.calls.iter().filter(|site| analysis.cfg.is_reachable(site.block)) {
        let call = &function.insts[site.inst];
        let offset = analysis.stack.entry_offset(*call.args.get(1).unwrap_or(&call.args[0]));
        let is_c_entry = function.convention != Convention::Cmm;
        if matches!(call.op, Op::XCall(..)) && offset.is_some_and(|offset| offset > -4 && (offset < 4 || is_c_entry)) {
            let message = match is_c_entry {
                true => "this `xcall` has no word of stack for its return address".to_owned(),
                false => format!("this call would overwrite the return address of `{}`", function.name),
            };
            diagnostics.push(
                Diagnostic::error(call.span, message)
                    .label("`Sp[0]` is not free here")
                    .help("make room with `Sp = Sp - 4;` before it, and give it back with `Sp = Sp + 4;`"),
            );
        }
    }
    for &(block, destination) in &analysis.exits.0 {
        let (Destination::Nowhere(bytes), exit) = (destination, &function.blocks[block].terminator) else { continue };
        let what = if matches!(exit.exit, Exit::XRet { .. }) { "return" } else { "jump" };
        diagnostics.push(
            Diagnostic::error(exit.span, format!("`Sp[0]` holds no return address at this {what}"))
                .label(format!("`Sp` is {bytes} bytes below its value on entry"))
                .help(format!("pop the frame first with `Sp = Sp + {bytes};`, or store a return point in `Sp[0]`")),
        );
    }
}
