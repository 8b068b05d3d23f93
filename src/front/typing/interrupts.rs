//! What a program's constants say of its chip's interrupts. An SVD file gives such constants, but any file may.
//!
//! ```text
//! const USART1_IRQn = 37;         `USART1_IRQHandler` or `USART1_Handler` goes into the vector of interrupt 37
//! const CMM_INTERRUPTS = 82;      the table has a vector for so many
//! ```

use rustc_hash::FxHashMap;

use super::typer::{Definitions, NamedConstant, Typer};
use crate::base::{Diagnostic, Span};
use crate::front::scope::{Namespace, Scope, SourceUnit};
use crate::front::syntax::ast::Modifier;
use crate::front::tree::Constant;
use crate::ir::Symbol;
use crate::target::names::{self, FIRST_INTERRUPT, MOST_INTERRUPTS};

/// Records the vector of each handler that goes by its interrupt's name, and the number of interrupts.
pub fn name_handlers<'a>(scope: &mut Scope<'a>, known: &mut Definitions<'a>) {
    let units = scope.program_units();
    let counts = units.clone().filter_map(|unit| number(scope, known, unit, names::INTERRUPT_COUNT, MOST_INTERRUPTS));
    scope.globals.interrupts = counts.max().map(|count| count as u32);

    let own = scope.callees.values().flatten().filter(|it| it.unit.namespace == Namespace::Program);
    let entries = Vec::from_iter(own.filter(|it| it.source.is_foreign() && !it.source.has(Modifier::Static)).copied());
    let mut owners: FxHashMap<usize, Symbol> =
        entries.iter().filter_map(|it| Some((names::vector_of(&it.source.name.text)?, it.symbol))).collect();
    for entry in entries.iter().filter(|entry| names::vector_of(&entry.source.name.text).is_none()) {
        let name = &entry.source.name;
        let Some(constant) = names::interrupt_handled_by(&name.text).map(names::interrupt_constant) else { continue };
        // A file of handlers need not include the SVD file itself.
        let unit = [entry.unit].into_iter().chain(units.clone()).find(|&it| scope.constant(it, &constant).is_some());
        let Some(number) = unit.and_then(|unit| number(scope, known, unit, &constant, MOST_INTERRUPTS - 1)) else {
            continue;
        };
        let owner = *owners.entry(FIRST_INTERRUPT + number).or_insert(entry.symbol);
        if owner == entry.symbol {
            scope.globals.named_handlers.insert(owner, FIRST_INTERRUPT + number);
            scope.globals.symbols[owner].exported = true;
        } else if scope.globals.named_handlers.contains_key(&owner) {
            let error = Diagnostic::error(name.span, format!("interrupt {number} has two handlers"))
                .related(scope.globals.symbols[owner].span, "the first")
                .help(format!("keep one, or call both from `IRQ{number}_Handler`"));
            scope.diagnostics.push(error);
            // So that it gets no warning as well.
            scope.globals.named_handlers.insert(entry.symbol, FIRST_INTERRUPT + number);
        }
    }
}

/// The value of a file's constant, if it has one of that name that is an integer from 0 to `most`.
fn number<'a>(
    scope: &mut Scope<'a>,
    known: &mut Definitions<'a>,
    unit: SourceUnit,
    name: &str,
    most: usize,
) -> Option<usize> {
    let source = scope.constant(unit, name)?;
    let value = match Typer::new(scope, known, unit).named_constant(source, Span::default()).ok()? {
        NamedConstant::Integer(exact) => exact.value,
        NamedConstant::Typed(Constant::Bits(bits), ty) if !ty.is_float() => bits.into(),
        _ => return None,
    };
    usize::try_from(value).ok().filter(|&value| value <= most)
}
