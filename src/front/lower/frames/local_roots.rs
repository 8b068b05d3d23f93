//! The gcptrs of a local in memory are roots by their type, whatever is stored there.
//!
//! `root_slots` judges a slot by its last store, and `%memcpy` or `W_[&a[1]] = x` makes plain ones. So each is marked as
//! the store of a gcptr. One that fills only a part of the slot, or is atomic, is followed by a load and a marked store.

use rustc_hash::FxHashMap;

use crate::front::check::Facts;
use crate::ir::{Access, Function, Inst, InstData, Op, Size};

pub fn keep_roots(function: &mut Function, facts: &Facts) {
    // Each slot with the instruction that reserves it, which it then is until the procedure ends.
    let (stack, mut roots) = (function.stack_values(), FxHashMap::<i32, Inst>::default());
    for reserve in facts.reserves.iter().filter(|reserve| !reserve.roots.is_empty()) {
        let Some(start) = reserve.bind.and_then(|bind| stack.entry_offset(function.insts[bind].args[0])) else {
            continue;
        };
        roots.extend(reserve.roots.iter().map(|&offset| (start.wrapping_add_unsigned(offset), reserve.insts.start)));
    }
    if roots.is_empty() {
        return;
    }
    for &block in &function.cfg().order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            function.blocks[block].insts.push(inst);
            let Some((offset, size)) = written(&function.insts[inst]) else { continue };
            let InstData { ref args, span, .. } = function.insts[inst];
            let address = args[0];
            let Some(base) = stack.entry_offset(address) else { continue };
            let first = base.wrapping_add(offset);
            let slots = (first & !3..first.saturating_add(size.bytes() as i32)).step_by(4);
            for slot in slots.filter(|slot| roots.get(slot).is_some_and(|&start| inst >= start)) {
                match function.insts[inst].op.access_mut() {
                    Some(access) if slot == first && size == Size::Word => access.root = true,
                    _ => {
                        let whole = Access::word(slot - base);
                        let load = function.append(block, Op::Load(whole), &[address], 1, span);
                        let args = [address, function.insts[load].results[0]];
                        function.append(block, Op::Store(Access { root: true, ..whole }), &args, 0, span);
                    }
                }
            }
        }
    }
}

/// What an instruction writes, as an offset from its first operand and a size.
fn written(inst: &InstData) -> Option<(i32, Size)> {
    match inst.op {
        Op::Store(access) | Op::XStore(access) => Some((access.offset, access.size)),
        Op::Atomic(_, size) => Some((0, size)),
        _ => None,
    }
}
