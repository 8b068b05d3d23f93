//! Alias analysis: which accesses may touch the same bytes, and what any other instruction may read or write.
//!
//! Cmm has no types to go by. Two addresses with one root are compared as sums (`addresses`), so `W_[p]` and
//! `W_[p + 4]` are apart. Otherwise they are apart if they lead into different objects (`origins`): `W_[p]` may overlap
//! `W_[q]`, but neither the frame nor a block of data whose address goes nowhere. A call touches what its callee's
//! `Effects` say. Without the module's facts, as at `-O1`, only constant addresses have known objects.

use std::sync::Arc;

use smallvec::SmallVec;

use super::addresses::{AddressBase, AddressRoot, AddressSum, UNBOUNDED_BYTES};
use super::frame_use::FrameUse;
use super::origins::{Anchor, Origin, Origins, effects_of, operand_uses};
use super::patterns::block_prim;
use crate::ir::{
    Base, Convention, DataId, Function, Globals, InstData, Op, PointerUse, Reach, SectionKind, Sources, StackValues,
    Value, ValueDef,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MemoryLocation {
    address: AddressSum,
    bytes: u32,
    reach: Reach,
    /// The block of data that it is sure to lie in.
    block: Option<DataId>,
}

impl MemoryLocation {
    pub fn base(&self) -> AddressBase {
        self.address.base
    }

    /// Its distance from its base.
    pub fn offset(&self) -> i32 {
        self.address.offset
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    pub fn block(&self) -> Option<DataId> {
        self.block
    }

    /// Its distance from Sp on entry, if it lies wholly below the return address.
    pub fn in_own_frame(self) -> Option<i32> {
        self.entry_offset().filter(|&offset| offset <= -(self.bytes as i32))
    }

    /// The bytes of the procedure's own frame that it may lie in, from the entry Sp.
    pub fn frame_bytes(self) -> Option<std::ops::Range<i32>> {
        match self.entry_offset() {
            Some(offset) => Some(offset..offset.saturating_add(self.bytes as i32)),
            None => self.reach.sources.intersects(Sources::FRAME).then_some(i32::MIN..0),
        }
    }

    fn entry_offset(&self) -> Option<i32> {
        (self.base().root == AddressRoot::Stack(Base::Entry) && self.base().is_root_alone()).then_some(self.offset())
    }

    /// How far into this location another lies, if it is wholly inside.
    pub fn position_of(&self, other: &Self) -> Option<u32> {
        let position = other.offset().wrapping_sub(self.offset()) as u32;
        (position <= self.bytes.checked_sub(other.bytes)? && self.base() == other.base()).then_some(position)
    }

    pub fn covers(self, other: Self) -> bool {
        self.position_of(&other).is_some()
    }

    /// Whether a store to one may change the other.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.base() == other.base() {
            return (1 - other.bytes as i32..self.bytes as i32).contains(&other.offset().wrapping_sub(self.offset()));
        }
        let are_apart = match (self.base().root, other.base().root) {
            _ if !self.reach.overlaps(other.reach) => true,
            _ if self.block.zip(other.block).is_some_and(|(own, their)| own != their) => true,
            (AddressRoot::Context, AddressRoot::Stack(_)) | (AddressRoot::Stack(_), AddressRoot::Context) => true,
            (own, their) => own == their && self.address.misses(self.bytes, &other.address, other.bytes),
        };
        !are_apart
    }
}

/// All that one instruction may read, or all that it may write.
#[derive(Default)]
pub struct Footprint {
    pub locations: SmallVec<[MemoryLocation; 1]>,
    pub reach: Reach,
    /// A Cmm callee owns the stack below this distance from Sp on entry.
    callee_frame: Option<i32>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.locations.is_empty() && self.reach == Reach::default() && self.callee_frame.is_none()
    }

    pub fn touches(&self, location: &MemoryLocation) -> bool {
        let is_callees = |sp: i32| {
            location.reach.sources.intersects(Sources::FRAME)
                && location.entry_offset().is_none_or(|offset| offset < sp)
        };
        self.reach.overlaps(location.reach)
            || self.locations.iter().any(|own| own.may_overlap(location))
            || self.callee_frame.is_some_and(is_callees)
    }
}

pub struct Aliases<'a> {
    pub globals: &'a Globals,
    pub stack: Arc<StackValues>,
    pub frame: FrameUse,
    origins: Origins,
    /// The foreign addresses that may lead into the frame.
    frame_seen_by: Sources,
    /// An index may lead from its frame on into its caller's slots. One into a `reserve` block may not.
    indexes_above: bool,
}

impl<'a> Aliases<'a> {
    pub fn new(function: &Function, globals: &'a Globals) -> Self {
        let (frame, stack) = (FrameUse::of(function), function.stack_values());
        let is_thorough = globals.memory.seen_by.is_some() && !function.attributes.runtime;
        let origins = if is_thorough { Origins::new(function, globals, &stack) } else { Origins::default() };
        let frame_seen_by = match () {
            () if !frame.escapes => Sources::NONE,
            () if !is_thorough || !frame.is_self_contained() => Sources::FOREIGN,
            // The parameters are older than the frame.
            () if origins.leaks_frame(function, globals) => Sources::LOADED,
            () => Sources::NONE,
        };
        let indexes_above = frame.looks_above || function.attributes.exposes_frame;
        Self { globals, stack, frame, origins, frame_seen_by, indexes_above }
    }

    /// Where a load or store goes.
    pub fn location(&self, function: &Function, inst: &InstData) -> Option<MemoryLocation> {
        let access = inst.op.access()?;
        Some(self.location_at(function, inst.args[0], access.offset, access.size.bytes()))
    }

    fn location_at(&self, function: &Function, address: Value, offset: i32, bytes: u32) -> MemoryLocation {
        let sum = AddressSum::of(function, self.globals, &self.stack, address);
        self.locate(function, AddressSum { offset: sum.offset.wrapping_add(offset), ..sum }, bytes)
    }

    /// The same location, named by other values, as on an edge that passes them to the parameters in its address.
    pub fn substituted(
        &self,
        function: &Function,
        location: MemoryLocation,
        replacement: impl Fn(Value) -> Value,
    ) -> MemoryLocation {
        let address = location.address.substituted(function, self.globals, &self.stack, replacement);
        self.locate(function, address, location.bytes)
    }

    fn locate(&self, function: &Function, address: AddressSum, bytes: u32) -> MemoryLocation {
        let mut location = MemoryLocation { address, bytes, reach: Reach::default(), block: None };
        let origin = match address.base.root {
            AddressRoot::Context if address.base.is_root_alone() => {
                location.reach = Reach { sources: Sources::CONTEXT, seen_by: Sources::FOREIGN };
                return location;
            }
            AddressRoot::Stack(_) if location.in_own_frame().is_some() => {
                location.reach = Reach { sources: Sources::FRAME, seen_by: self.frame_seen_by };
                return location;
            }
            AddressRoot::Data(block) if self.is_within(block, &location) => Origin::at(Anchor::Data(block)),
            _ => self.origin_of_sum(function, address.base),
        };
        location.reach = self.reach_from(origin);
        if let (Some(Anchor::Data(block)), false) = (origin.anchor, location.reach.is_unbounded()) {
            location.block = Some(block);
        }
        location
    }

    /// Whether the bounds of a location's terms keep it in the block that is its root.
    fn is_within(&self, block: DataId, location: &MemoryLocation) -> bool {
        let most: i64 = location.base().terms().map(|term| i64::from(term.most)).sum();
        let end = i64::from(location.offset()) + most + i64::from(location.bytes);
        location.offset() >= 0 && end <= i64::from(self.globals.data[block].size.min(UNBOUNDED_BYTES))
    }

    fn origin_of_sum(&self, function: &Function, base: AddressBase) -> Origin {
        let root = match base.root {
            AddressRoot::Zero => Origin::from(Sources::NONE),
            AddressRoot::Stack(Base::Entry) => Origin::at(Anchor::Frame),
            AddressRoot::Stack(_) | AddressRoot::Context => Origin::from(Sources::ALL),
            AddressRoot::Data(block) => Origin::at(Anchor::Data(block)),
            AddressRoot::External(_) => Origin::from(Sources::OUTSIDE),
        };
        base.terms().fold(root, |sum, term| {
            let origin = self.origins.of(function, self.globals, term.value);
            sum.plus(if term.scale == 1 { origin } else { origin.mixed() })
        })
    }

    /// What an address may lead to: only its anchor, if nothing that is added may cancel that.
    fn reach_from(&self, origin: Origin) -> Reach {
        let seen_by = match origin.anchor {
            Some(Anchor::Frame) if !self.indexes_above => self.frame_seen_by,
            Some(Anchor::Data(block)) => {
                let known = self.globals.memory.seen_by.as_ref();
                known.map_or(Sources::FOREIGN, |blocks| blocks[block.as_u32() as usize])
            }
            _ => return self.unbounded(origin.sources()),
        };
        match origin.anchor {
            Some(anchor) if origin.rest.intersects(anchor.source() | seen_by) => self.unbounded(origin.sources()),
            // No store changes it.
            Some(Anchor::Data(block)) if self.globals.data[block].section == SectionKind::ReadOnly => Reach::default(),
            anchor => Reach { sources: anchor.map_or(Sources::NONE, Anchor::source), seen_by },
        }
    }

    fn unbounded(&self, sources: Sources) -> Reach {
        Reach::unbounded(if self.frame.escapes { sources } else { sources.without(Sources::FRAME) })
    }

    /// Whether an address is one of the procedure's arguments, plus a number that no address has a part in.
    pub fn is_in_argument(&self, function: &Function, address: Value) -> bool {
        self.origins.of(function, self.globals, address) == Origin::at(Anchor::Argument)
    }

    pub fn may_read(&self, function: &Function, inst: &InstData, location: MemoryLocation) -> bool {
        self.reads(function, inst).touches(&location)
    }

    pub fn reads(&self, function: &Function, inst: &InstData) -> Footprint {
        self.footprint(function, inst, PointerUse::READ)
    }

    pub fn writes(&self, function: &Function, inst: &InstData) -> Footprint {
        self.footprint(function, inst, PointerUse::WRITTEN)
    }

    /// `way` is `READ` or `WRITTEN`.
    pub fn footprint(&self, function: &Function, inst: &InstData, way: PointerUse) -> Footprint {
        let mut footprint = Footprint::default();
        match &inst.op {
            Op::Load(access) | Op::XLoad(access) | Op::Store(access) | Op::XStore(access) => {
                if access.volatile || inst.op.is_store() == (way == PointerUse::WRITTEN) {
                    footprint.locations.extend(self.location(function, inst));
                }
                if access.volatile {
                    footprint.reach = self.shared_memory();
                }
            }
            Op::Call(_) | Op::XCall(..) => {
                footprint.reach = self.reach_of_call(function, inst, way);
                let sp = inst.sp().and_then(|sp| self.stack.entry_offset(sp));
                footprint.callee_frame = Some(sp.unwrap_or(i32::MAX));
            }
            _ if let Some((.., length)) = block_prim(inst) => {
                let bytes = function.as_constant(length).map_or(UNBOUNDED_BYTES, |n| n.min(UNBOUNDED_BYTES));
                let blocks = operand_uses(function, self.globals, inst).filter(|(_, used)| used.intersects(way));
                footprint.locations.extend(blocks.map(|(start, _)| self.location_at(function, start, 0, bytes)));
            }
            // It may become a check that throws, and whoever catches that may look at memory.
            Op::Claim(_) if !function.attributes.bounded && way == PointerUse::READ => {
                footprint.reach = self.shared_memory();
            }
            Op::SetSp | Op::LeafCall => footprint.reach = Reach::ANYTHING,
            op if is_barrier(op) => footprint.reach = self.shared_memory(),
            _ => {}
        }
        footprint
    }

    /// What a handler, another thread or C may touch. A root scan finds the frame without being given its address.
    fn shared_memory(&self) -> Reach {
        let hidden = if self.frame.stores_roots { Sources::NONE } else { Sources::FRAME };
        Reach::unbounded(Sources::ALL.without(hidden))
    }

    fn reach_of_call(&self, function: &Function, inst: &InstData, way: PointerUse) -> Reach {
        let effects = effects_of(function, self.globals, inst.args[0]);
        let (Op::Call(_), Some(effects)) = (&inst.op, effects) else { return Reach::ANYTHING };
        let own = if way == PointerUse::READ { effects.reads } else { effects.writes };
        // A stack check may come before the call, and change SpLim.
        let mut reach = Reach { sources: own.sources.without(Sources::PARAMETERS) | Sources::CONTEXT, ..own };
        if self.frame.stores_roots {
            reach.sources |= Sources::FRAME;
        }
        // Where Sp is not constant, that check is just before the call, and may throw.
        if way == PointerUse::READ && !self.stack.is_constant {
            reach |= self.shared_memory();
        }
        if own.sources.intersects(Sources::PARAMETERS) {
            let is_used = |used: PointerUse| used.intersects(way | PointerUse::ESCAPES);
            for (arg, _) in operand_uses(function, self.globals, inst).skip(1).filter(|&(_, used)| is_used(used)) {
                let origin = self.origins.of(function, self.globals, arg);
                reach |= self.reach_from(if own.is_unbounded() { origin.mixed() } else { origin });
            }
        }
        reach
    }

    /// Whether the procedure may get a stack check of its own. That may be put at the start of any block, and whoever
    /// catches its throw may look at memory.
    pub fn may_overflow(&self, function: &Function) -> bool {
        let is_taken = function.attributes.callback || self.globals.symbols[function.symbol].exported;
        let has_calls = || function.cfg().order.iter().any(|&block| function.cmm_calls(block).next().is_some());
        let has_claim = || function.cfg().insts(function).any(|inst| matches!(inst.op, Op::Claim(_)));
        function.convention == Convention::Cmm
            && (!function.attributes.bounded || is_taken)
            && (self.frame.depth > 0 || has_calls() || has_claim())
    }

    /// Whether a value can probably stay in a register across an instruction.
    pub fn keeps_registers(&self, function: &Function, inst: &InstData) -> bool {
        match inst.op {
            Op::Call(_) => effects_of(function, self.globals, inst.args[0]).is_some_and(|effects| effects.is_leaf),
            Op::XCall(..) => false,
            _ => true,
        }
    }

    /// Whether a load may be replaced by this stored value. A stack address or label may not: once loaded it is a
    /// plain word, and forwarding it would change what the analyses of the stack see.
    pub fn can_forward(&self, function: &Function, stored: Value) -> bool {
        !self.stack.is_address(stored) && !matches!(function.values[stored], ValueDef::Label(_))
    }

    /// Whether it is in a frame whose address never escapes.
    pub fn is_private(&self, location: MemoryLocation) -> bool {
        location.in_own_frame().is_some() && !self.frame.escapes
    }
}

/// Whether control may stop here, or more memory than one location may be touched, or the order of accesses matters.
pub fn is_barrier(op: &Op) -> bool {
    match op.access() {
        Some(access) => access.volatile,
        None => !op.is_pure() && !matches!(op, Op::Claim { .. } | Op::InStack | Op::Bind { .. }),
    }
}
