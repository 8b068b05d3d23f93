//! Warns of a procedure of an image that is named like a handler, and that no interrupt will ever run.

use cranelift_entity::EntityRef;

use super::features::reached_from;
use crate::base::Diagnostic;
use crate::front::builtins;
use crate::front::scope::Scope;
use crate::ir::{Convention, Function};
use crate::target::names::{self, FIRST_INTERRUPT};
use crate::target::spelled;

/// `is_live` says of each symbol whether the image leads to it.
pub fn warn_of_strays(scope: &mut Scope, program: &[Function], is_live: &[bool]) {
    let (globals, target) = (&scope.globals, scope.options.target);
    let handlers = program.iter().map(|it| it.symbol).filter(|&it| globals.vector_of(it).is_some());
    let is_under_handler = reached_from(globals, program, handlers);
    let mut warnings = Vec::new();
    for function in program {
        let (name, at, span) = (&function.name, function.symbol.index(), globals.symbols[function.symbol].span);
        let warning = || Diagnostic::warning(span, format!("`{name}` is in no vector, so no interrupt will run it"));
        let is_c = function.convention != Convention::Cmm;
        let lower_case = name.to_ascii_lowercase();
        let is_misspelt = is_c && (lower_case.ends_with("handler") || lower_case.ends_with("_isr"));
        match globals.vector_of(function.symbol) {
            Some(vector) if vector >= FIRST_INTERRUPT + target.core().interrupts as usize => {
                let most = target.core().interrupts;
                warnings.push(warning().note(format!("a {} has at most {most} interrupts", spelled(target.cpu))));
            }
            Some(_) => {}
            // `Error_Handler` is a common name for what `main` calls.
            None if name.ends_with(names::VENDORS_HANDLER) && !is_under_handler[at]
                || (name.ends_with("_Handler") || is_misspelt) && !is_live[at] =>
            {
                warnings.push(warning().help(advice(scope, name)));
            }
            None => {}
        }
    }
    scope.diagnostics.extend(warnings);
}

fn advice(scope: &Scope, name: &str) -> String {
    let units = scope.program_units();
    let interrupts = units.flat_map(|unit| scope.visible_names(unit)).filter_map(names::interrupt_numbered_by);
    let interrupts: Vec<&str> = interrupts.collect();
    if names::interrupt_handled_by(name).is_some_and(|own| interrupts.contains(&own)) {
        return "a handler is `foreign \"C\"` and not `static`, and `IRQn_Handler` comes before it".to_owned();
    }
    let of_core = names::EXCEPTIONS.iter().map(|exception| format!("{}_Handler", exception.0));
    let known = Vec::from_iter(interrupts.iter().map(|it| format!("{it}{}", names::VENDORS_HANDLER)).chain(of_core));
    // The endings that all of them share would make any two look alike.
    let stem =
        |name: &str| name.to_ascii_lowercase().replace("irqhandler", "").replace("handler", "").replace("isr", "");
    let is_close = |other: &&str| strsim::osa_distance(&stem(name), &stem(other)) <= 2;
    match builtins::nearest(name, known.iter().map(String::as_str).filter(is_close)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "include the chip's SVD file, which names its interrupts; or name it by number, as in `IRQ37_Handler`"
            .into(),
    }
}
