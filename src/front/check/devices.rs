//! Warns of a plain access to a device, which the optimiser may repeat, move or drop.

use std::ops::RangeInclusive;

use super::program::Procedure;
use crate::base::Diagnostic;
use crate::ir::{Function, InstData, Value, constant_step};

/// The peripheral and system regions of the Cortex-M memory map.
const DEVICES: [RangeInclusive<u32>; 2] = [0x4000_0000..=0x5fff_ffff, 0xe000_0000..=u32::MAX];

/// How many additions are followed back to a constant.
const MOST_STEPS: usize = 8;

pub fn check<'a>(Procedure { function, cfg, .. }: &'a Procedure) -> impl Iterator<Item = Diagnostic> + 'a {
    let mut last = None;
    let accesses = cfg.insts(function).filter(|inst| is_plain_access_to_device(function, inst));
    // A 64-bit access is two instructions, and `x += 1` a load and a store.
    accesses.filter(move |inst| last.replace(inst.span) != Some(inst.span)).map(|inst| {
        Diagnostic::warning(inst.span, "this access to a device is not `volatile`")
            .note("a plain access may be moved, merged or dropped, so a loop that polls may never end")
            .help("write `%volatile` before it, or declare the structure or the pointer's target `volatile`")
    })
}

fn is_plain_access_to_device(function: &Function, inst: &InstData) -> bool {
    let Some(access) = inst.op.access().filter(|access| !access.volatile) else { return false };
    constant_address(function, inst.args[0], access.offset).is_some_and(|at| DEVICES.iter().any(|it| it.contains(&at)))
}

fn constant_address(function: &Function, mut address: Value, mut offset: i32) -> Option<u32> {
    for _ in 0..MOST_STEPS {
        if let Some(base) = function.as_constant(address) {
            return Some(base.wrapping_add_signed(offset));
        }
        let (from, step) = constant_step(function, function.definition(address)?)?;
        (address, offset) = (from, offset.wrapping_add(step));
    }
    None
}
