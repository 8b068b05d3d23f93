//! Promotes the words of a frame whose address never escapes to SSA values (mem2reg). It takes all of them or none.
//!
//! ```text
//! before:  reserve 1 = p { W_[p] = 1; if (x) { W_[p] = x; } return (W_[p]); }
//! after:   t = 1; if (x) { t = x; } return (t);
//! ```

use rustc_hash::FxHashSet;

use crate::ir::{Cfg, Function, InstData, Op, Size, SsaBuilder};
use crate::middle::opt::analysis::Aliases;
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;

/// More would only be spilled again.
const MOST_WORDS: usize = 32;

/// Gives whether it did, which leaves the procedure without a frame.
pub fn promote_frame(function: &mut Function, cfg: &Cfg, aliases: &Aliases, secrets: &SecretValues) -> bool {
    if aliases.frame.escapes || !aliases.frame.is_self_contained() {
        return false;
    }
    let slot = |function: &Function, inst: &InstData| aliases.location(function, inst)?.in_own_frame();
    let mut slots = FxHashSet::default();
    for inst in cfg.insts(function) {
        if inst.cmm_call().is_some_and(|call| aliases.stack.entry_offset(call.sp) != Some(0)) {
            return false;
        }
        if let Some((offset, access)) = slot(function, inst).zip(inst.op.access()) {
            if access.volatile
                || access.size != Size::Word
                || offset % 4 != 0
                || inst.exact
                || secrets.is_moved_by(inst)
            {
                return false;
            }
            slots.insert(offset);
        }
    }
    if slots.is_empty() || slots.len() > MOST_WORDS {
        return false;
    }

    applied();
    let mut variables = SsaBuilder::default();
    let mut replacements = Replacements::default();
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = &function.insts[inst];
            match slot(function, data) {
                Some(at) if data.op.is_store() => variables.define(block, at, replacements.resolve(data.args[1])),
                Some(offset) => {
                    let (loaded, value) = (data.results[0], variables.read(function, block, offset));
                    replacements.set(function, loaded, value);
                }
                // The frame is gone, and so is the need to claim it.
                None if matches!(data.op, Op::Claim(_)) && aliases.stack.entry_offset(data.args[0]) != Some(0) => {}
                None => function.blocks[block].insts.push(inst),
            }
        }
    }
    replacements.apply(function);
    variables.finish(function);
    true
}
