//! Checks each finished frame map: it ends at the return address, and its roots are those that lowering decided and
//! the gcptrs that the compiler saved. Such a gcptr may be reloaded only if every map since its store had it.

use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;

use super::Slots;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::StackValues;
use crate::ir::{Block, Context, Frame, FrameMap, Function, Op};

pub fn check_maps(function: &Function, context: &Context) -> Result<(), String> {
    let has_maps = function.insts.values().any(|inst| matches!(inst.op, Op::XCall(..)));
    if !has_maps && function.interface.return_points.is_empty() {
        return Ok(());
    }
    let cfg = Cfg::new(function);
    let stack = StackValues::new(function, &cfg);
    let checker = Checker {
        function,
        context,
        slots: Slots::new(function, &cfg, &stack, |access| access.saved && access.root),
        stack,
    };
    let mut lost = FixedBitSet::with_capacity(checker.slots.0.len());
    lost.insert_range(..);
    for point in &function.interface.return_points {
        let frame = function.arrivals[point.block].and_then(|arrival| arrival.frame);
        let sp = checker.stack.entry_offset(function.blocks[point.block].params[0]);
        checker.pass_map(point.map.as_ref(), frame, sp, &mut lost.clone())?;
    }
    // Slots only ever join this set, so a fault that shows before it has settled is one.
    let mut lost_at = SecondaryMap::<Block, FixedBitSet>::with_default(FixedBitSet::with_capacity(lost.len()));
    lost_at[function.root] = lost;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &cfg.order {
            let mut lost = lost_at[block].clone();
            checker.visit(block, &mut lost)?;
            for next in function.successors(block) {
                changed |= !lost.is_subset(&lost_at[next]) && cfg.position(next) <= cfg.position(block);
                lost_at[next].union_with(&lost);
            }
        }
    }
    Ok(())
}

struct Checker<'a> {
    function: &'a Function,
    context: &'a Context<'a>,
    stack: StackValues,
    /// Where the compiler saves gcptrs.
    slots: Slots,
}

impl Checker<'_> {
    /// `lost` has the slots that may not hold a saved gcptr that the collector has kept up to date.
    fn visit(&self, block: Block, lost: &mut FixedBitSet) -> Result<(), String> {
        for inst in self.function.blocks[block].insts.iter().map(|&inst| &self.function.insts[inst]) {
            if let Op::XCall(info, map) = &inst.op {
                self.pass_map(map.as_deref(), info.frame, self.stack.entry_offset(inst.args[1]), lost)?;
            }
            let Some((access, slot)) = inst.op.access().zip(self.stack.entry_slot(inst)) else { continue };
            let is_saved_gcptr = access.saved && access.root;
            if inst.op.is_store() {
                lost.set_range(self.slots.touched(inst, slot), !is_saved_gcptr);
            } else if is_saved_gcptr && self.slots.index(slot).is_none_or(|index| lost[index]) {
                return Err(format!(
                    "a gcptr is reloaded from the slot at {slot} from the entry Sp, which was no root"
                ));
            }
        }
        Ok(())
    }

    fn pass_map(
        &self,
        map: Option<&FrameMap>,
        frame: Option<Frame>,
        sp: Option<i32>,
        lost: &mut FixedBitSet,
    ) -> Result<(), String> {
        let map = map.ok_or("a call has not been given a frame map")?;
        let Some(layout) = frame.map(|frame| &self.context.globals.frames[frame]) else {
            return if map.words == 0 { Ok(()) } else { Err("a frame whose roots are not known has a map".into()) };
        };
        // An Sp that was saved across a call on another stack comes back as a plain word, which cannot be followed.
        let Some(sp) = sp else {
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
