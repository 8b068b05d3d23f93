//! What a name stands for: a local, a register, a label, a constant, a variable in memory or a symbol.

use super::operand::{Inferred, Operand};
use super::typer::{Binding, NamedConstant, Typer, Typing};
use super::types::type_for_c_type;
use crate::base::{Diagnostic, Qualified, Span, Type};
use crate::front::builtins::{self, Register};
use crate::front::ghc;
use crate::front::scope::{Namespace, Reported};
use crate::front::syntax::ast::Name;
use crate::front::tree::{Expr, ExprKind, LabelId, Location, Place};
use crate::ir::Symbol;
use crate::options::Product;
use crate::target::names;

/// Past this many errors, nobody reads the suggestions, and each takes a search of all names.
const MAX_SUGGESTIONS: usize = 100;

/// A variable whose own name has more dots than this is not found before a field's.
const MOST_DOTS: usize = 16;

/// Where a name stands, which decides between a label and a symbol that share it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Value,
    /// The whole value that is stored in a slot of the stack.
    StackSlot,
    Callee,
    CFunction,
}

impl<'a> Typer<'a, '_> {
    pub fn binding(&self, name: &str) -> Option<Binding> {
        self.body.scoped.get(name).and_then(|stack| stack.last()).or_else(|| self.body.names.get(name)).copied()
    }

    /// Whether the program has given a name a meaning, so that a word of the language gives way.
    pub fn is_own_name(&self, name: &str) -> bool {
        self.binding(name).is_some_and(|binding| !matches!(binding, Binding::Label(_)))
            || self.scope.is_claimed(self.unit, name)
    }

    pub fn is_constant_name(&self, name: &str) -> bool {
        match self.binding(name) {
            Some(binding) => matches!(binding, Binding::Constant(_) | Binding::Counter(..)),
            None => {
                self.scope.constant(self.unit, name).is_some() || self.scope.builtin_constant(self.unit, name).is_some()
            }
        }
    }

    pub fn name(&mut self, name: &str, position: Position, span: Span) -> Typing<Operand> {
        match self.binding(name) {
            Some(Binding::Local(local)) => {
                self.warn_of_hiding(name, local, span);
                return self.local_place(local, span).map(Operand::Place);
            }
            Some(Binding::Data(symbol, ty)) => return Ok(Operand::Place(variable_at(symbol, ty, span))),
            Some(Binding::Refused) => return Err(Reported),
            Some(Binding::Label(label)) if self.label_wins(name, position) => {
                return Ok(Expr::new(ExprKind::Label(label), Type::WORD, span).into());
            }
            _ => {}
        }
        if let Some(register) = Register::named(name) {
            return Ok(Operand::Place(Place::new(Location::Register(register), Type::WORD, span)));
        }
        if let Some(constant) = self.constant_named(name, span) {
            return Ok(match constant? {
                NamedConstant::Typed(value, ty) => {
                    let value = Expr::new(ExprKind::Constant(value), ty, span);
                    // A procedure's own stays narrow, as it would if its value were not constant.
                    if matches!(self.binding(name), None | Some(Binding::Label(_))) {
                        self.promoted(value)
                    } else {
                        value
                    }
                    .into()
                }
                untyped => Operand::Value(Inferred::Untyped { is_float: matches!(untyped, NamedConstant::Float(_)) }),
            });
        }
        if self.unit.namespace == Namespace::Runtime && name == "Context" {
            return Ok(Expr::new(ExprKind::Context, self.context_type(), span).into());
        }
        if let Some((variable, path)) = self.split_path(name)? {
            let whole = self.name(variable, Position::Value, span)?;
            return self.fields_of(whole, path, span, span).map(Operand::Place);
        }
        self.top_level_name(name, position, span)
    }

    fn context_type(&mut self) -> Type {
        let block = self.named_type("ContextBlock");
        block.map_or(Type::WORD, |block| self.scope.globals.types.pointer_to(block.into(), false))
    }

    /// A name with a dot that nothing declares may be a variable and a path to one of its fields.
    pub fn split_path<'n>(&mut self, name: &'n str) -> Typing<Option<(&'n str, &'n str)>> {
        let dots: Vec<usize> = name.match_indices('.').map(|(at, _)| at).take(MOST_DOTS).collect();
        if dots.is_empty() || self.is_own_name(name) {
            return Ok(None);
        }
        for (variable, path) in dots.into_iter().rev().map(|at| (&name[..at], &name[at + 1..])) {
            let may_have_fields = match self.binding(variable) {
                // Beside a variable `p` with no fields, `p.x` may be another object's symbol.
                Some(Binding::Local(local)) => !matches!(self.local_type(local)?.ty, Type::Plain(_)),
                Some(Binding::Label(_)) | None => self.scope.has_type(self.unit, variable),
                Some(_) => true,
            };
            if may_have_fields {
                return Ok(Some((variable, path)));
            }
        }
        Ok(None)
    }

    fn top_level_name(&mut self, name: &str, position: Position, span: Span) -> Typing<Operand> {
        if let Some(error) = ghc::value(name, span)
            && !self.scope.defines(self.unit, name)
        {
            return self.fail(error);
        }
        if let Some(word) = self.scope.builtin_constant(self.unit, name) {
            return Ok(Expr::number(word.into(), Type::WORD, span).into());
        }
        if self.scope.is_refused(self.unit, name) {
            return Err(Reported);
        }
        let must_be_defined = self.scope.options.product == Product::Image && self.unit.namespace == Namespace::Program;
        let symbol = match self.scope.look_up(self.unit, name, position == Position::CFunction) {
            Some(symbol) => symbol,
            None if !must_be_defined || names::DEFINED.contains(&name) => {
                self.warn_of_type_as_symbol(name, position, span);
                self.scope.declare_external(name, span)
            }
            None => return Err(self.undefined_name(name, position, span)),
        };
        // To a program, a variable of the runtime's is only an address.
        let definition = self.scope.variables[symbol].filter(|source| source.unit.namespace == self.unit.namespace);
        match definition.or_else(|| self.scope.extern_variable(self.unit, name)) {
            Some(source) => Ok(Operand::Place(variable_at(symbol, self.variable_type(source, span)?, span))),
            None => Ok(Expr::address(symbol, span).into()),
        }
    }

    /// In an object, C's cast `(int32) -x` would be a subtraction from another object's symbol.
    fn warn_of_type_as_symbol(&mut self, name: &str, position: Position, span: Span) {
        let is_type = Type::signed_named(name).is_some() || self.scope.structure(self.unit, name).is_some();
        if position == Position::Value
            && (is_type || matches!(name, "true" | "false"))
            && !self.is_own_name(name)
            && let Some(help) = self.hint_for_name(name)
        {
            self.report(
                Diagnostic::warning(span, format!("`{name}` is taken for a symbol of another object")).help(help),
            );
        }
    }

    /// To GHC a label is never a value, so there a name that is also a symbol's means the symbol.
    fn label_wins(&self, name: &str, position: Position) -> bool {
        match position {
            Position::StackSlot => true,
            Position::Value => !self.scope.defines(self.unit, name),
            Position::Callee => !self.scope.defines(self.unit, name) && builtins::service(name).is_none(),
            Position::CFunction => false,
        }
    }

    fn undefined_name(&mut self, name: &str, position: Position, span: Span) -> Reported {
        if self.scope.is_partial || self.body.undeclared.contains(name) {
            return Reported;
        }
        let error = Diagnostic::error(span, format!("nothing defines `{name}`"));
        let locals = || self.body.names.keys().chain(&self.body.scoped_names).copied();
        let error = if let Some((hidden, reason)) = self.scope.hidden_definition(name) {
            error.related(hidden, reason)
        } else if position == Position::CFunction && builtins::service(name).is_some() {
            error.help(format!("the runtime's `{name}` is a Cmm procedure: write `call {name}(...)`"))
        } else if let Some(help) = self.hint_for_name(name) {
            error.help(help)
        } else if let Some(nearest) = self.nearest(name, locals().chain(self.scope.visible_names(self.unit))) {
            error.help(format!("did you mean `{nearest}`?"))
        } else if position == Position::CFunction {
            error.help("an image has no C library; to link with C, make an object with `-c`")
        } else {
            error
        };
        self.report(error)
    }

    /// What to write for a name that C or GHC would know.
    fn hint_for_name(&self, name: &str) -> Option<String> {
        let whole = name.split_once('.').map(|(whole, _)| whole);
        let hint = match name {
            "true" | "false" => "write 1 or 0",
            "printf" | "puts" | "putchar" => {
                "an image has no C library: write `print(\"x = {}\\n\", x);`, or make an object with `-c`"
            }
            "memcpy" | "memmove" | "memset" | "memcmp" => {
                return Some(format!("write `prim %{name}(..., alignment);`"));
            }
            "print" | "sizeof" | "offsetof" => return Some(format!("write `{name}(...)`, with no `call` before it")),
            _ if Type::signed_named(name).is_some() => return Some(format!("to convert a value, write `{name}(...)`")),
            _ if self.scope.structure(self.unit, name).is_some() => {
                return Some(format!("it is a type; to change a pointer's type, write `({name} *) p`"));
            }
            _ if whole.is_some_and(|whole| self.binding(whole).is_some()) => {
                "only a structure has fields: declare it as `Node n`, or as `Node *n` and write `->`"
            }
            _ if name.starts_with("stg_") => "GHC's runtime is not here: define it, or use cmmc's own",
            _ if name.ends_with("_t") => return type_for_c_type(name),
            _ => return None,
        };
        Some(hint.into())
    }

    pub fn nearest<'n>(&self, name: &str, candidates: impl Iterator<Item = &'n str>) -> Option<&'n str> {
        if self.scope.diagnostics.error_count() < MAX_SUGGESTIONS { builtins::nearest(name, candidates) } else { None }
    }

    pub fn find_label(&mut self, name: &Name) -> Typing<LabelId> {
        let text = name.text.as_str();
        match self.body.names.get(text) {
            Some(&Binding::Label(label)) => return Ok(label),
            Some(Binding::Refused) => return Err(Reported),
            _ => {}
        }
        let error = Diagnostic::error(name.span, format!("`{}` has no label `{text}`", self.body.name));
        let labels = self.body.label_names.values().map(|label| label.text.as_str());
        let is_defined = self.binding(text).is_some() || self.scope.defines(self.unit, text);
        self.fail(match self.nearest(text, labels) {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None if is_defined => error.help(format!("write `jump {text}(...);`")),
            None => error,
        })
    }

    /// The place that a name stands for on the left of `=`.
    pub fn assigned_name(&mut self, name: &str, span: Span) -> Typing<Place> {
        let error = |what: &str| Diagnostic::error(span, format!("`{name}` is {what}, so it cannot be assigned"));
        let error = match (self.binding(name), Register::named(name)) {
            (Some(Binding::Label(_)), _) => error("a label"),
            (Some(Binding::Counter(..)), _) => error("the counter of an `inline for`"),
            (None, Some(Register::SpTop)) => Diagnostic::error(span, "`SpTop` cannot be assigned"),
            _ if self.is_constant_name(name) => error("a constant"),
            (None, None) if !self.scope.has_type(self.unit, name) && self.split_path(name)?.is_none() => {
                match self.scope.defines(self.unit, name) {
                    true => error("an address").help(format!("to store at that address, write `W_[{name}] = ...;`")),
                    false => self.no_variable(name, span),
                }
            }
            _ => match self.name(name, Position::Value, span)? {
                Operand::Place(place) => return Ok(place),
                Operand::Value(_) => error("an address"),
            },
        };
        self.fail(error)
    }

    fn no_variable(&mut self, name: &str, span: Span) -> Diagnostic {
        if let Some(error) = ghc::value(name, span) {
            return error;
        }
        self.body.undeclared.insert(name.to_owned());
        let error = Diagnostic::error(span, format!("there is no variable `{name}`"));
        let locals = self.body.locals.values().filter(|local| !local.is_temporary).map(|local| local.name.as_str());
        let globals = self.scope.visible_names(self.unit).filter(|name| self.scope.has_type(self.unit, name));
        match (self.scope.hidden_definition(name), name.contains('.').then(|| self.hint_for_name(name)).flatten()) {
            (Some((hidden, reason)), _) => error.related(hidden, reason),
            (_, Some(hint)) => error.help(hint),
            _ => error.help(match self.nearest(name, locals.chain(globals.map(|name| -> &str { name }))) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("declare it with its type, as in `W_ {name}`"),
            }),
        }
    }
}

fn variable_at(symbol: Symbol, ty: Qualified, span: Span) -> Place {
    Place { is_promoted: true, ..Place::new(Location::Memory(Expr::address(symbol, span), 0), ty, span) }
}
