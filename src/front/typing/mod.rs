//! Resolves names, checks types and evaluates constants: from the syntax tree to the typed `tree`, and to blocks of data.
//!
//! Definitions may come in any order, so each of the top level is worked out when it is first needed, and remembered
//! (`typer`). An error is reported once, and whatever depends on it gives up in silence.
//!
//! | File | |
//! |---|---|
//! | `types`, `structs`, `signature`, `promise` | from declarations to types, layouts, signatures and promised bounds |
//! | `literal`, `constant` | literals and named constants; the evaluator |
//! | `initialiser`, `data`, `variables` | first values, sections, and variables that have blocks of data |
//! | `placement`, `interrupts` | where named sections go in an image; handlers that go by their interrupts' names |
//! | `operand`, `names`, `place`, `expression`, `application`, `pointer`, `conversion` | expressions |
//! | `signs`, `secrecy` | warnings where a sign or a pointer's secrecy is lost |
//! | `call`, `callee`, `table`, `foreign`, `prim`, `jump`, `builtin`, `format` | calls, and the words that look like calls |
//! | `body`, `locals`, `statement`, `declaration`, `assignment`, `switch`, `unroll`, `storage` | procedures |

mod application;
mod assignment;
mod body;
mod builtin;
mod call;
mod callee;
mod constant;
mod conversion;
mod data;
mod declaration;
mod expression;
mod foreign;
mod format;
mod handles;
mod initialiser;
mod interrupts;
mod jump;
mod literal;
mod locals;
mod names;
mod operand;
mod place;
mod placement;
mod pointer;
mod prim;
mod promise;
mod secrecy;
mod signature;
mod signs;
mod statement;
mod storage;
mod structs;
mod switch;
mod table;
mod typer;
mod types;
mod unroll;
mod variables;

pub use interrupts::name_handlers;
pub use typer::Definitions;
use typer::Typer;

use super::scope::{ConstantSource, KnownProcedure, Scope, VariableSource};
use super::syntax::ast::{self, Item, Modifier};
use super::tree;

/// Does all that the scope has queued but for procedures. Sections are laid out first, since the distance between two
/// labels is a constant.
pub fn define_data<'a>(scope: &mut Scope<'a>, known: &mut Definitions<'a>) {
    loop {
        let mut contents = Vec::new();
        while let Some((unit, block, section)) = scope.waiting_sections.pop_front() {
            contents.push((unit, block, Typer::new(scope, known, unit).lay_out(block, section)));
        }
        if !contents.is_empty() {
            contents.into_iter().for_each(|(unit, block, items)| Typer::new(scope, known, unit).fill(block, items));
        } else if let Some((unit, file)) = scope.waiting_files.pop_front() {
            file.items.iter().for_each(|item| Typer::new(scope, known, unit).check_item(item));
        } else if let Some(symbol) = scope.waiting_variables.pop_front() {
            let Some(source) = scope.variables[symbol] else { continue };
            _ = Typer::new(scope, known, source.unit).define_variable(symbol, source);
        } else {
            return;
        }
    }
}

/// Gives the warnings that need the whole program to have been typed.
pub fn finish(scope: &mut Scope, known: &Definitions) {
    variables::warn_of_missing_roots(scope, known);
}

pub fn type_procedure<'a>(
    scope: &mut Scope<'a>,
    known: &mut Definitions<'a>,
    procedure: KnownProcedure<'a>,
) -> tree::Procedure {
    let mut typer = Typer::new(scope, known, procedure.unit);
    if let Some(section) = &procedure.source.section {
        _ = typer.place_procedure(procedure.symbol, section);
    }
    typer.procedure(procedure.source)
}

impl<'a> Typer<'a, '_> {
    /// Checks a definition that has no symbol, and so is in no queue.
    fn check_item(&mut self, item: &'a Item) {
        match item {
            Item::Struct(structure) => self.check_struct(structure),
            Item::Enum(list) => self.check_enum(list),
            Item::Prototype(prototype) => _ = self.check_prototype(prototype),
            Item::Promise(promise) => _ = self.record_promises(promise),
            Item::Assertion(call, span) => _ = self.static_assert(call, *span),
            Item::Variables(ast::Declaration { specifier, variables }) => {
                for declarator in variables {
                    let source = VariableSource { unit: self.unit, specifier, declarator };
                    if specifier.has(Modifier::Extern) {
                        _ = self.check_extern(source);
                    } else if source.names_constant() {
                        _ = self.named_constant(ConstantSource::Declared(source), declarator.name.span);
                    }
                }
            }
            Item::Procedure(_) | Item::Section(_) | Item::Import(_) | Item::Export | Item::Ghc(_) => {}
        }
    }
}
