//! Checks each finished frame map: it ends at the return address, and its roots are those that lowering decided and
//! the gcptrs that the compiler saved. Such a gcptr may be reloaded only if every map since its store had it.

use fixedbitset::FixedBitSet;

use super::{Checked, Slots};
use crate::ir::{Block, Context, Frame, FrameMap, Function, Op, StackValues, Value, dataflow};

pub fn check_maps(function: &Function, context: &Context) -> Checked {
    let has_maps = function.insts.values().any(|inst| matches!(inst.op, Op::XCall(..)));
    if !has_maps && function.interface.return_points.is_empty() {
        return Ok(());
    }
    let slots = Slots::new(function, |access| access.saved && access.root);
    let checker = MapChecker { function, context, stack: &function.stack_values(), slots };
    let mut lost = FixedBitSet::with_capacity(checker.slots.0.len());
    lost.insert_range(..);
    for point in &function.interface.return_points {
        let frame = function.arrivals[point.block].and_then(|arrival| arrival.frame);
        checker.check_map(point.map.as_ref(), frame, function.blocks[point.block].params[0], &mut lost.clone())?;
    }
    // Slots only ever join this set, so a fault that shows before it has settled is a real one.
    dataflow::forward(&function.cfg(), lost, |block, lost| checker.visit(block, lost)).map(drop)
}

struct MapChecker<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    stack: &'a StackValues,
    /// Where the compiler saves gcptrs.
    slots: Slots,
}

impl MapChecker<'_> {
    /// `lost` has the slots that may not hold a saved gcptr that the collector has kept up to date.
    fn visit(&self, block: Block, lost: &mut FixedBitSet) -> Checked {
        for inst in self.function.body(block) {
            if let (Op::XCall(info, map), Some(sp)) = (&inst.op, inst.sp()) {
                self.check_map(map.as_deref(), info.frame, sp, lost)?;
            }
            let Some((access, slot)) = inst.op.access().zip(self.stack.entry_slot(inst)) else { continue };
            let is_saved_gcptr = access.saved && access.root;
            if inst.op.is_store() {
                lost.set_range(self.slots.touched(inst, slot), !is_saved_gcptr);
            } else if is_saved_gcptr && self.slots.index(slot).is_none_or(|index| lost[index]) {
                let slot = format!("the slot at {slot} from the entry Sp");
                return Err(format!("a gcptr is reloaded from {slot}, which was no root"));
            }
        }
        Ok(())
    }

    /// Checks one map. Afterwards every slot is lost but those that it lists.
    fn check_map(&self, map: Option<&FrameMap>, frame: Option<Frame>, sp: Value, lost: &mut FixedBitSet) -> Checked {
        let map = map.ok_or("a call has not been given a frame map")?;
        let Some(layout) = frame.map(|frame| &self.context.globals.frames[frame]) else {
            return if map.words == 0 { Ok(()) } else { Err("a frame whose roots are not known has a map".into()) };
        };
        // An Sp that was saved across a call on another stack comes back as a plain word, which cannot be followed.
        let Some(sp) = self.stack.entry_offset(sp) else {
            return if map.words > 0 { Ok(()) } else { Err("a frame that had a constant size has lost it".into()) };
        };
        let bytes = layout.top - sp;
        if map.words == 0 && (bytes % 4 != 0 || bytes / 4 > u16::MAX.into()) {
            return Ok(());
        }
        if i64::from(bytes) != 4 * i64::from(map.words) {
            return Err(format!("a frame of {bytes} bytes has a map of {} words", map.words));
        }
        let mut stored = layout.roots.iter().peekable();
        let mut kept = FixedBitSet::with_capacity(lost.len());
        for slot in map.roots.iter().map(|&root| sp + 4 * root as i32) {
            if stored.next_if_eq(&&slot).is_none() {
                let index = self.slots.index(slot).filter(|&index| !lost[index] && !kept[index] && slot > sp);
                kept.insert(index.ok_or_else(|| format!("the root at {slot} from the entry Sp may hold no gcptr"))?);
            }
        }
        if let Some(slot) = stored.next() {
            return Err(format!("a map lacks the root at {slot} from the entry Sp"));
        }
        kept.toggle_range(..);
        *lost = kept;
        Ok(())
    }
}
