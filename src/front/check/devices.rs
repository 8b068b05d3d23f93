//! Warns of a plain access to a device, which the optimiser may repeat, move or drop, and of a misaligned one.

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
    let warnings = cfg.insts(function).filter_map(|inst| warning(function, inst));
    // A 64-bit access is two instructions, and `x += 1` a load and a store.
    warnings.filter(move |warning| last.replace(warning.span) != Some(warning.span))
}

fn warning(function: &Function, inst: &InstData) -> Option<Diagnostic> {
    let access = inst.op.access()?;
    let address = constant_address(function, inst.args[0], access.offset)?;
    if !DEVICES.iter().any(|devices| devices.contains(&address)) {
        None
    } else if !access.volatile {
        let warning = Diagnostic::warning(inst.span, "this access to a device is not `volatile`")
            .note("a plain access may be moved, merged or dropped, so a loop that polls may never end");
        Some(warning.help("write `%volatile` before it, or declare the structure or the pointer's target `volatile`"))
    } else if address % access.size.bytes().min(4) != 0 && !access.unaligned {
        let message =
            format!("this access of {} bytes to a device, at {address:#x}, is misaligned", access.size.bytes());
        let warning = Diagnostic::warning(inst.span, message).note("it may fault, or reach the registers beside it");
        Some(warning.help("check the register's width in the chip's manual, and write as in `bits8[&UART->DATA]`"))
    } else {
        None
    }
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
