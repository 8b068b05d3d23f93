//! What a row of the pass table can be.

use super::machine::MachinePass;
use crate::backend::code::Procedure;
use crate::backend::constant_time::Leak;
use crate::ir::{Context, Function, Module};
use crate::options::{Level, Options};

type FunctionPass = fn(&mut Function, &Context);

pub enum Row {
    Pass(Pass),
    /// Rewrites in turn, and then a clean-up of each procedure that any of them changed.
    Then(FunctionPass, &'static [Row]),
    /// Rewrites in turn with a clean-up after each, again and again until one finds nothing.
    Repeat(FunctionPass, &'static [Row]),
    /// Rows that see only the runtime's procedures, and take `-O1`'s thresholds.
    RuntimeAlone(&'static [Row]),
}

pub struct Pass {
    pub name: &'static str,
    pub levels: &'static [Level],
    pub kind: PassKind,
}

#[derive(Clone, Copy)]
pub enum PassKind {
    Module(fn(&mut Module, &Options)),
    /// Runs on all procedures in parallel.
    Function(FunctionPass),
    /// The same, and gives whether it changed the procedure.
    Rewrite(fn(&mut Function, &Context) -> bool),
    Check(fn(&Function, &Context) -> Result<(), String>),
    Machine(MachinePass),
    /// Takes the code of `Module::functions` in their order, and then whatever earlier rows added.
    Finished(fn(&mut Vec<Procedure>, &mut Module, &Options)),
    CheckFinished(fn(&[Procedure], &Options) -> Result<(), Leak>),
}

impl PassKind {
    /// A check changes nothing, and so has no listing.
    pub fn is_check(self) -> bool {
        use MachinePass::{CheckAllocation, CheckSchedule};
        matches!(self, Self::Check(_) | Self::CheckFinished(_) | Self::Machine(CheckSchedule(_) | CheckAllocation(_)))
    }
}

/// The passes of these rows, in order.
pub fn flatten(rows: &'static [Row]) -> Vec<&'static Pass> {
    let passes = |row: &'static Row| match row {
        Row::Pass(pass) => vec![pass],
        Row::Then(_, rows) | Row::Repeat(_, rows) | Row::RuntimeAlone(rows) => flatten(rows),
    };
    rows.iter().flat_map(passes).collect()
}

pub const fn pass(name: &'static str, levels: &'static [Level], kind: PassKind) -> Row {
    Row::Pass(Pass { name, levels, kind })
}

pub const fn machine(name: &'static str, levels: &'static [Level], kind: MachinePass) -> Row {
    pass(name, levels, PassKind::Machine(kind))
}
