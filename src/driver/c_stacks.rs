//! Warns of a `call_c` whose stack is smaller than its function can need.

use crate::base::{Diagnostic, Diagnostics};
use crate::front::check::CStack;
use crate::object::link::MachineStack;
use crate::object::program::Program;

pub fn check(program: &Program, stacks: &[CStack]) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let needs = MachineStack::new(program);
    for &CStack { function, bytes, span } in stacks {
        let need = needs.need(function);
        if need.bytes > bytes {
            let name = &program.globals.symbols[function].name;
            let figure = format!("{}{}", if need.uncounted.is_some() { "at least " } else { "" }, need.bytes);
            let message = format!("`{name}` can need {figure} bytes of stack, but this gives it {bytes}");
            diagnostics.push(Diagnostic::warning(span, message).note("overflowing the stack is a panic"));
        }
    }
    diagnostics
}
