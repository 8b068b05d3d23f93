//! In optimised code, the points from which a register is known to hold a value of the SSA form.
//!
//! An instruction's operands say so for that instruction. But a register has held what is read from it ever since it
//! was last written, so the mark moves back to there, or to the start of the block. That finds a block's parameters.
//!
//! ```text
//! loop:                   @ r2 holds v5 from here
//!     ldr r3, [r0]        @ r3 holds v6 after this
//!     add r2, r2, r3      @ reads v5 and v6
//! ```

use rustc_hash::FxHashMap;

use crate::backend::code::{DebugNotes, Held, Item, Procedure};
use crate::ir::Value;
use crate::target::{Cond, Op, registers};

#[derive(Default)]
pub struct Mark {
    /// Values that are defined anew here. A copy of a loop's header may follow its end with no join in between.
    pub renewed: Vec<Value>,
    pub before: Held,
    pub after: Held,
}

/// By the index of the item.
pub type Marks = FxHashMap<usize, Mark>;

pub fn marks(procedure: &Procedure, notes: &DebugNotes) -> Marks {
    let mut marks = Marks::default();
    // The block of the SSA form that the last instruction came from, and the first item of each register's contents.
    let (mut current, mut since) = (None, [0; 16]);
    // The same block, but past instructions that came from none.
    let mut latest = None;
    for (index, item) in procedure.items.iter().enumerate() {
        let Item::Inst(inst) = item else {
            current = None;
            continue;
        };
        let block = notes.block_of(inst);
        if std::mem::replace(&mut current, block) != block {
            since = [index; 16];
        }
        if let Some(block) = block
            && latest.replace(block) != Some(block)
        {
            marks.entry(index).or_default().renewed.extend(&notes.block_params[&block]);
        }
        let (read, written) = if inst.cond == Cond::Always { notes.operands(inst) } else { Default::default() };
        for (register, value) in read {
            marks.entry(since[register.index()]).or_default().before.push((register, value));
        }
        if !written.is_empty() {
            marks.entry(index).or_default().after = written;
        }
        let changed = if matches!(inst.op, Op::Call(..)) { u16::MAX } else { inst.writes() };
        registers(changed).for_each(|register| since[register.index()] = index + 1);
    }
    marks
}
