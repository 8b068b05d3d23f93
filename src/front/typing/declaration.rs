//! Declarations in procedures.

use super::assignment::MOST_COPIED_PIECES;
use super::initialiser::{FirstValue, Part};
use super::locals::is_scoped;
use super::statement::Output;
use super::typer::{Binding, Image, Typer, Typing};
use super::types::Site;
use crate::base::{Diagnostic, Qualified, Qualifiers};
use crate::front::scope::VariableSource;
use crate::front::syntax::ast::{self, Declarator, Initialiser, MemoryOrder, Modifier, Name};
use crate::front::tree::{Assignment, LocalId, Location, Place, PointerUse, StatementKind, Store};
use crate::ir::{DeclaredVariable, Storage};

impl<'a> Typer<'a, '_> {
    pub fn declaration(&mut self, declaration: &'a ast::Declaration, output: &mut Output) -> Typing<()> {
        let mut outcome = Ok(());
        for declarator in &declaration.variables {
            let source = VariableSource { unit: self.unit, specifier: &declaration.specifier, declarator };
            let Declarator { shape, name, value } = declarator;
            let statement = match is_scoped(source) {
                true => self.scoped_declaration(source),
                false => self.redeclared(name, (source.specifier, shape, value.as_ref())).and_then(|place| {
                    value.as_ref().map(|value| self.initialise(place, value, &name.text)).transpose()
                }),
            };
            match statement {
                Ok(statement) => statement.into_iter().for_each(|kind| self.emit(output, kind, name.span)),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    fn initialise(&mut self, place: Place, value: &'a Initialiser, name: &str) -> Typing<StatementKind> {
        match (value, place.ty.ty) {
            (Initialiser::Value(source), ty) if !ty.is_aggregate() => {
                let value = self.expression(source, Some(ty));
                let assignment = self.assignment(place, value, PointerUse::Replaced)?;
                Ok(self.plain_store(assignment))
            }
            _ => self.first_values(place.ty, value, name).and_then(|parts| self.store_parts(place, parts)),
        }
    }

    /// Gives a local its first values, and zeros for the rest.
    fn store_parts(&mut self, whole: Place, parts: Vec<Part<FirstValue>>) -> Typing<StatementKind> {
        let Location::Local(local, _) = whole.location else { unreachable!("a declaration names a local") };
        let (scalars, size) = (self.contents(whole.ty.ty).scalars, self.types().size(whole.ty.ty));
        let mut stores = Vec::new();
        if parts.iter().map(|part| self.contents(part.ty.ty).scalars).sum::<u64>() < scalars {
            let mut filled: Vec<_> =
                parts.iter().map(|part| part.offset..part.offset + self.types().size(part.ty.ty)).collect();
            filled.sort_unstable_by_key(|range| range.start);
            let ends = [0].into_iter().chain(filled.iter().map(|range| range.end));
            let gaps = ends.zip(filled.iter().map(|range| range.start).chain([size])).filter(|gap| gap.0 < gap.1);
            stores.extend(gaps.map(|(start, end)| Store::Clear(local, start..end)));
            self.body.states[local].clearings += 1;
            // So that a debugger can show the whole of a small one.
            if scalars <= MOST_COPIED_PIECES {
                self.use_whole(local, 0, whole.ty, false);
            }
        }
        for Part { offset, ty, value } in parts {
            let target = Place { is_promoted: true, ..Place::new(Location::Local(local, offset), ty, whole.span) };
            stores.push(match value {
                FirstValue::Copy(from) => self.copy(target, from)?,
                FirstValue::Scalar(value) => {
                    self.check_access(&target, MemoryOrder::Acquire)?;
                    Store::Assign(Assignment { target, value })
                }
            });
        }
        Ok(StatementKind::Store(stores))
    }

    /// A constant, a `static` variable or a `const` table. A `const` whose value is not constant is a local that
    /// nothing else assigns.
    fn scoped_declaration(&mut self, source: VariableSource<'a>) -> Typing<Option<StatementKind>> {
        let name = &source.declarator.name;
        let outcome = match source.names_constant() {
            true => self.local_constant(source),
            false => self.local_data(source),
        };
        self.bind(name, outcome.as_ref().map_or(Binding::Refused, |outcome| outcome.0));
        outcome.map(|outcome| outcome.1)
    }

    fn local_constant(&mut self, source: VariableSource<'a>) -> Typing<(Binding, Option<StatementKind>)> {
        let value = match self.constant_value(source, Site::Local)? {
            Ok(constant) => return Ok((Binding::Constant(constant), None)),
            Err(value) if source.specifier.has(Modifier::Static) => {
                return Err(self.not_constant(value.span, "this value"));
            }
            Err(value) => value,
        };
        let ty = Qualified { ty: value.ty, qualifiers: Qualifiers { is_const: true, ..Qualifiers::default() } };
        let (local, place) = self.read_only_local(&source.declarator.name, ty)?;
        let assignment = self.assignment(place, Ok(value), PointerUse::Replaced)?;
        Ok((Binding::Local(local), Some(self.plain_store(assignment))))
    }

    /// The iterations of an `inline for` share one.
    fn read_only_local(&mut self, name: &'a Name, ty: Qualified) -> Typing<(LocalId, Place)> {
        let local = match self.body.made.get(&std::ptr::from_ref(name)) {
            Some(&(Binding::Local(local), _)) if self.body.locals[local].ty == ty => local,
            _ => self.add_local(name.text.clone(), ty, name.span),
        };
        self.body.made.insert(name, (Binding::Local(local), Image::new()));
        Ok((local, self.local_place(local, name.span)?))
    }

    fn local_data(&mut self, source: VariableSource<'a>) -> Typing<(Binding, Option<StatementKind>)> {
        let Declarator { name, value, .. } = source.declarator;
        let ty = self.data_type(source, Site::Local)?;
        let parts = value.as_ref().map(|value| self.first_values(ty, value, &name.text)).transpose()?;
        let is_constant =
            |part: &Part<FirstValue>| matches!(&part.value, FirstValue::Scalar(it) if it.as_constant().is_some());
        let parts = match parts {
            Some(parts) if !source.specifier.has(Modifier::Static) && !parts.iter().all(is_constant) => {
                let (local, place) = self.read_only_local(name, ty)?;
                return Ok((Binding::Local(local), Some(self.store_parts(place, parts)?)));
            }
            parts => parts,
        };
        let image = self.image(parts, ty, name)?;
        // The iterations of an `inline for` share a variable, and a table if it is the same for each.
        if let Some((earlier @ Binding::Data(_, earlier_type), earlier_image)) =
            self.body.made.get(&std::ptr::from_ref(name))
        {
            match *earlier_type == ty && *earlier_image == image {
                true => return Ok((*earlier, None)),
                false if ty.qualifiers.is_const => {}
                false => {
                    return self.fail(Diagnostic::error(name.span, "a `static` variable cannot depend on a counter"));
                }
            }
        }
        let symbol = self.scope.local_data(name);
        self.write_variable(symbol, ty, &image, name.span)?;
        self.known.read_only.extend(ty.qualifiers.is_const.then_some(symbol));
        if self.body.made.insert(name, (Binding::Data(symbol, ty), image)).is_none() {
            let (name, span, storage) = (name.text.clone(), name.span, Storage::Data(symbol));
            self.body.data.push(DeclaredVariable { name, ty, is_parameter: false, span, storage });
        }
        Ok((Binding::Data(symbol, ty), None))
    }

    pub fn local_enum(&mut self, list: &'a ast::Enum) -> Typing<()> {
        let (mut last, mut outcome) = (None, Ok(()));
        for (name, value) in &list.constants {
            let constant = self.enumerator(name, value.as_ref(), last);
            self.bind(name, constant.map_or(Binding::Refused, Binding::Constant));
            (last, outcome) = (Some(constant), outcome.and(constant.map(drop)));
        }
        outcome
    }
}
