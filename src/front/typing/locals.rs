//! A procedure's names. Variables and labels share one flat scope, which is gathered before anything is typed. A
//! constant, a counter or a `static` variable is seen only from its declaration to the end of its block, as in C.

use super::typer::{Binding, LocalState, Typer, Typing};
use super::types::{ConstOf, Site};
use crate::base::{Diagnostic, Qualified, Span, Type};
use crate::front::builtins;
use crate::front::scope::{Reported, VariableSource};
use crate::front::syntax::ast::{
    self, BaseType, Initialiser, Modifier, Name, Receiver, Shape, Specifier, StatementKind,
};
use crate::front::tree::{Label, Local, LocalId, Location, Place};

/// One name's part of a declaration.
type Declared<'a> = (&'a Specifier, &'a Shape, Option<&'a Initialiser>);

impl<'a> Typer<'a, '_> {
    pub fn add_local(&mut self, name: String, ty: Qualified, span: Span) -> LocalId {
        let (pieces, roots) = Default::default();
        let local =
            self.body.locals.push(Local { name, span, ty, is_temporary: false, is_in_memory: false, pieces, roots });
        self.give_type(local, ty);
        local
    }

    /// An access to a `volatile` or `public` place is an access to memory.
    fn give_type(&mut self, local: LocalId, ty: Qualified) {
        let has_such_part = self.contents(ty.ty).is_in_memory;
        let local = &mut self.body.locals[local];
        local.ty = ty;
        local.is_in_memory |= ty.qualifiers.is_volatile || ty.qualifiers.is_public || has_such_part;
    }

    pub fn declare_parameter(&mut self, parameter: &'a ast::Parameter) -> LocalId {
        let name = parameter.name.as_ref().expect("the grammar names a definition's parameters");
        let ty = self.parameter_type(parameter);
        let local = self.add_local(name.text.clone(), ty.unwrap_or(Type::WORD.into()), name.span);
        self.body.states[local] =
            LocalState { is_refused: ty.is_err(), first_position: Some(0), ..LocalState::default() };
        self.scope.diagnostics.extend(builtins::refuse_as_name(name));
        if let Binding::Local(first) = *self.body.names.entry(&name.text).or_insert(Binding::Local(local))
            && first != local
        {
            let error = Diagnostic::error(name.span, format!("two parameters are called `{}`", name.text));
            self.report(error.related(self.body.locals[first].span, "the first"));
        }
        local
    }

    /// With `expanded`, they are in an `inline for`.
    pub fn gather(&mut self, statements: &'a [ast::Statement], expanded: bool) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Declare(ast::Declaration { specifier, variables }) => {
                    for declarator in variables {
                        if !is_scoped(VariableSource { unit: self.unit, specifier, declarator }) {
                            self.gather_variable(
                                &declarator.name,
                                (specifier, &declarator.shape, declarator.value.as_ref()),
                            );
                        }
                    }
                }
                StatementKind::Label(name) => self.gather_label(name, expanded),
                StatementKind::If(arms, otherwise) => {
                    let blocks = arms.iter().map(|arm| &arm.body).chain(otherwise);
                    blocks.for_each(|block| self.gather(&block.statements, expanded));
                }
                StatementKind::Switch(switch) => {
                    let blocks = switch.arms.iter().map(|arm| &arm.body).chain(&switch.default);
                    blocks.for_each(|block| self.gather(&block.statements, expanded));
                }
                StatementKind::Loop(repeated) => {
                    self.gather(&repeated.start, expanded);
                    self.gather(&repeated.body.statements, expanded || repeated.is_inline);
                }
                StatementKind::Block(block) | StatementKind::Reserve(_, _, block) => {
                    self.gather(&block.statements, expanded)
                }
                StatementKind::Call(call) => {
                    for result in &call.results {
                        if let Receiver::Declared(ty, name) = &result.receiver {
                            self.gather_variable(name, (&ty.specifier, &ty.shape, None));
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn gather_variable(&mut self, name: &'a Name, declared: Declared<'a>) {
        match self.body.names.get(name.text.as_str()) {
            None => {
                self.scope.diagnostics.extend(builtins::refuse_as_name(name));
                let local = self.add_local(name.text.clone(), Type::WORD.into(), name.span);
                self.body.states[local].pending = Some(declared);
                self.body.states[local].hides = self.scope.has_type(self.unit, &name.text);
                self.body.names.insert(&name.text, Binding::Local(local));
            }
            Some(&label @ Binding::Label(_)) => _ = self.clash(name, label, "is both a label and a variable"),
            Some(_) => {}
        }
    }

    fn gather_label(&mut self, name: &'a Name, expanded: bool) {
        match (self.body.names.get(name.text.as_str()), expanded) {
            (Some(&first @ Binding::Label(_)), _) => _ = self.clash(name, first, "labels two places"),
            (Some(&first), _) => _ = self.clash(name, first, "is both a variable and a label"),
            (None, true) => {
                let error = Diagnostic::error(name.span, "a label in an `inline for` would label each iteration");
                self.report(error.help("write `continue`, `break` or an `if`"));
                self.body.names.insert(&name.text, Binding::Refused);
            }
            (None, false) => {
                self.scope.diagnostics.extend(builtins::refuse_as_name(name));
                self.body.label_names.push(name);
                let label = self.body.labels.push(Label { span: name.span, reserve: None });
                self.body.names.insert(&name.text, Binding::Label(label));
            }
        }
    }

    fn clash(&mut self, name: &Name, first: Binding, problem: &str) -> Reported {
        let first = match first {
            Binding::Local(local) => self.body.locals[local].span,
            Binding::Label(label) => self.body.labels[label].span,
            _ => return Reported,
        };
        let error = Diagnostic::error(name.span, format!("`{}` {problem}", name.text));
        self.report(error.related(first, "first declared here").help("rename one of them"))
    }

    /// It is worked out where the local is first met, since an array's length may be a constant of the procedure.
    pub fn local_type(&mut self, local: LocalId) -> Typing<Qualified> {
        if let Some(declared) = self.body.states[local].pending.take() {
            // Until it is known, a use in its own declaration fails.
            self.body.states[local].is_refused = true;
            match self.flat_type(declared) {
                Ok(ty) => {
                    self.body.states[local].is_refused = false;
                    self.give_type(local, ty);
                }
                Err(_) if !self.scope.diagnostics.has_errors() => {
                    let Local { name, span, .. } = &self.body.locals[local];
                    self.report(Diagnostic::error(*span, format!("`{name}` is defined in terms of itself")));
                }
                Err(_) => {}
            }
        }
        if self.body.states[local].is_refused { Err(Reported) } else { Ok(self.body.locals[local].ty) }
    }

    /// With a first value, `const Uart *u` may be C's pointer to constants or a constant pointer, as at the top level.
    fn flat_type(&mut self, (specifier, shape, value): Declared<'a>) -> Typing<Qualified> {
        let const_of = if value.is_some() { ConstOf::Neither } else { ConstOf::Target };
        let (was_unevaluated, faults) = (std::mem::take(&mut self.body.is_unevaluated), self.body.faults.len());
        let ty = self.declared_type(specifier, shape, value, Site::Local, const_of);
        self.body.is_unevaluated = was_unevaluated;
        self.scope.diagnostics.extend(self.body.faults.drain(faults..));
        ty
    }

    pub fn local_place(&mut self, local: LocalId, span: Span) -> Typing<Place> {
        let ty = self.local_type(local)?;
        self.body.states[local].first_position.get_or_insert(self.body.position);
        Ok(Place::new(Location::Local(local, 0), ty, span))
    }

    /// The variable of the flat scope that a declaration names, if its type is that of the first.
    pub fn redeclared(&mut self, name: &'a Name, declared: Declared<'a>) -> Typing<Place> {
        let Some(&Binding::Local(local)) = self.body.names.get(name.text.as_str()) else { return Err(Reported) };
        if !matches!(self.binding(&name.text), Some(Binding::Local(seen)) if seen == local) {
            let error = Diagnostic::error(name.span, format!("`{}` is a constant or a counter here", name.text));
            return self.fail(error.help("choose another name"));
        }
        if self.body.states[local].hides {
            self.bind_name(&name.text, Binding::Local(local));
        }
        let (first, again) = (self.local_type(local)?, self.flat_type(declared)?);
        // `secret` on any declaration of a variable counts for all.
        let merged = Qualified { qualifiers: first.qualifiers.with(again.qualifiers), ..first };
        let secret = |mut ty: Qualified| {
            ty.qualifiers.is_secret = true;
            ty
        };
        if secret(first).qualifiers != secret(again).qualifiers || !self.is_same_type(first.ty, again.ty) {
            let error = Diagnostic::error(name.span, format!("`{}` is declared again with another type", name.text));
            let error = error.label(format!("`{}` here", self.spell(again)));
            let error = error.related(self.body.locals[local].span, format!("`{}` here", self.spell(first)));
            return self.fail(
                error.help("rename one of them").note("a procedure has one scope, so both name the same variable"),
            );
        }
        self.body.locals[local].ty = merged;
        self.local_place(local, name.span)
    }

    /// Outside the block of its declaration, C would take the name for the one of the top level.
    pub fn warn_of_hiding(&mut self, name: &str, local: LocalId, span: Span) {
        if self.body.states[local].hides && self.body.scoped.get(name).is_none_or(Vec::is_empty) {
            self.body.states[local].hides = false;
            let warning =
                Diagnostic::warning(span, format!("this is the local `{name}`, not the one of the top level"))
                    .related(self.body.locals[local].span, "declared here")
                    .note("a procedure has one scope");
            self.report(warning.help("rename the local"));
        }
    }

    /// In C, a loop that declares the variable of one around it has another.
    pub fn note_loop_variables(&mut self, start: &'a [ast::Statement]) {
        let [ast::Statement { kind: StatementKind::Declare(declaration), .. }] = start else { return };
        if let [ast::Declarator { name, .. }, ..] = &declaration.variables[..] {
            if let Some(outer) = self.body.loop_variables.iter().find(|outer| outer.text == name.text) {
                let warning = Diagnostic::warning(
                    name.span,
                    format!("`{}` is also the variable of a loop around this", name.text),
                );
                self.report(
                    warning
                        .related(outer.span, "that loop")
                        .note("a procedure has one scope")
                        .help("rename one of them"),
                );
            }
            self.body.loop_variables.push(name);
        }
    }

    /// Gives a name a meaning until its block ends.
    pub fn bind(&mut self, name: &'a Name, binding: Binding) {
        self.scope.diagnostics.extend(builtins::refuse_as_name(name));
        if let Some(&label @ Binding::Label(_)) = self.body.names.get(name.text.as_str()) {
            self.clash(name, label, "is also a label");
        }
        self.bind_name(&name.text, binding);
    }

    /// The same for a counter, which shares its name with a variable.
    pub fn bind_name(&mut self, name: &'a str, binding: Binding) {
        self.body.scoped.entry(name).or_default().push(binding);
        self.body.scoped_names.push(name);
    }

    /// Runs some work, and then forgets the names that it has bound.
    pub fn in_block<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.body.scoped_names.len();
        let outcome = work(self);
        for name in self.body.scoped_names.split_off(outer) {
            self.body.scoped.entry(name).or_default().pop();
        }
        outcome
    }
}

/// Whether a declaration in a procedure belongs to its block.
pub fn is_scoped(source: VariableSource) -> bool {
    let is_constant = source.is_const_pointer() || source.specifier.has(Modifier::Const) && !source.is_pointer();
    is_constant || source.specifier.has(Modifier::Static) || matches!(source.specifier.base, BaseType::Absent)
}
