//! Removes the marks of secrecy that the machine code's check does not need.

use crate::ir::dead_code::remove_dead_code;
use crate::ir::{Function, Op};

/// The source's check declassifies what is stored, in case the optimiser forwards it to a load. Once that is over,
/// the mark only costs a copy.
pub fn drop_marks_on_stores(function: &mut Function) {
    let mut has_changed = false;
    for inst in function.insts.keys() {
        for index in 1..if function.insts[inst].op.is_store() { function.insts[inst].args.len() } else { 0 } {
            let mark = function.definition(function.insts[inst].args[index]).filter(|mark| mark.op == Op::Declassify);
            if let Some(value) = mark.map(|mark| mark.args[0]) {
                function.insts[inst].args[index] = value;
                has_changed = true;
            }
        }
    }
    if has_changed {
        remove_dead_code(function);
    }
}
