//! The layout of structures, which is the AAPCS's: each field at the next multiple of its alignment, and the size a
//! multiple of the largest.
//!
//! ```text
//! struct Sample { bits8 flags; int16 celsius; bits64 time; bits8 last; };      offsets 0, 2, 8 and 16; size 24
//! ```
//!
//! A device's registers follow no such rule, so a field of a `volatile` structure may give its offset with `at`.

use super::typer::{Contents, StructSource, Typer, Typing};
use super::types::{ConstOf, Site};
use crate::base::{Diagnostic, Field, Qualified, Qualifiers, Scalar, Span, Struct, StructId, Type};
use crate::front::leaves::within;
use crate::front::scope::{Namespace, Reported, SourceUnit, defined_twice};
use crate::front::syntax::ast::{self, Declarator, Modifier};

impl<'a> Typer<'a, '_> {
    /// A pointer to a structure needs only this, and not the layout.
    pub fn struct_id(&mut self, unit: SourceUnit, source: &'a ast::Struct) -> StructId {
        *self.known.struct_ids.entry(&source.name).or_insert_with(|| {
            let (name, span) = (source.name.text.clone(), source.name.span);
            let is_in_runtime = unit.namespace != Namespace::Program;
            self.known.structs.push(StructSource { unit, source, contents: Contents::default() });
            self.scope.globals.types.structs.push(Struct { name, span, is_in_runtime, ..Struct::default() })
        })
    }

    pub fn check_struct(&mut self, source: &'a ast::Struct) {
        let is_first = self.scope.structure(self.unit, &source.name.text).is_some_and(|it| std::ptr::eq(it, source));
        if is_first && source.fields.is_some() {
            let id = self.struct_id(self.unit, source);
            _ = self.complete(Type::Struct(id), source.name.span);
        }
    }

    /// Makes sure that a type has its size, for a use at this place. An array has had it since it was made.
    pub fn complete(&mut self, ty: Type, used_at: Span) -> Typing<()> {
        let Type::Struct(id) = ty else { return Ok(()) };
        let StructSource { unit, source, .. } = self.known.structs[id];
        let name = &source.name;
        let Some(fields) = &source.fields else {
            let error = Diagnostic::error(used_at, format!("the fields of `{}` are not known here", name.text));
            return self.fail(error.related(name.span, "declared without them"));
        };
        let cycle = || {
            let error = Diagnostic::error(used_at, format!("the structure `{}` contains itself", name.text));
            error.related(name.span, "defined here").help(format!("hold a pointer to it: `{} *`", name.text))
        };
        self.once(|known| &mut known.layouts, (unit, name), cycle, |typer| typer.lay_out_struct(id, source, fields))
    }

    fn lay_out_struct(&mut self, id: StructId, source: &'a ast::Struct, fields: &'a [ast::Declaration]) -> Typing<()> {
        let is_qualifier = |modifier| matches!(modifier, Modifier::Volatile | Modifier::Secret | Modifier::Public);
        if let Some(&(modifier, span)) = source.modifiers.0.iter().find(|written| !is_qualifier(written.0)) {
            return self.fail(Diagnostic::error(span, format!("a structure cannot be `{modifier}`")));
        }
        let whole = Qualified { ty: Type::Struct(id), qualifiers: self.qualifiers(&source.modifiers)? };
        let all: Vec<_> = fields.iter().flat_map(|it| it.variables.iter().map(|each| (&it.specifier, each))).collect();
        let (mut laid_out, mut size, mut align, mut contents) = (Vec::new(), 0u64, 1, Contents::default());
        let (mut end, mut is_register_block) = (0u64, false);
        let mut outcome = if source.is_partial { Err(Reported) } else { Ok(()) };
        for (index, &(specifier, declarator)) in all.iter().enumerate() {
            if let Some(first) = self.known.fields.insert((id, &declarator.name.text), index) {
                outcome = self.fail(defined_twice(&declarator.name, &all[first].1.name));
            }
            let given = declarator.shape.offset.as_ref().map(|offset| self.field_offset(offset, whole)).transpose();
            let (Ok(ty), Ok(given)) = (self.field_type(specifier, declarator, index + 1 == all.len()), given) else {
                outcome = Err(Reported);
                continue;
            };
            let (ty, ast::Name { text, span }) = (within(whole, ty), &declarator.name);
            let offset = given.unwrap_or(end.next_multiple_of(self.types().align(ty.ty).into()));
            end = offset + u64::from(self.types().size(ty.ty));
            (size, align) = (size.max(end), align.max(self.types().align(ty.ty)));
            is_register_block |= given.is_some() || self.types().is_register_block(ty.ty);
            self.check_size(size, *span)?;
            contents.add(self.contents(ty.ty), ty.qualifiers);
            laid_out.push(Field { name: text.clone(), offset: offset as u32, ty, span: *span });
        }
        outcome?;
        if size == 0 {
            return self.fail(Diagnostic::error(source.name.span, format!("`{}` has no bytes", source.name.text)));
        }
        self.check_depth(contents.depth, source.name.span)?;
        self.known.structs[id].contents = contents;
        let layout = &mut self.scope.globals.types.structs[id];
        (layout.fields, layout.size, layout.align) = (laid_out, size.next_multiple_of(align.into()) as u32, align);
        layout.is_register_block = is_register_block;
        Ok(())
    }

    fn field_offset(&mut self, source: &'a ast::Expr, whole: Qualified) -> Typing<u64> {
        if !whole.qualifiers.is_volatile {
            let error = Diagnostic::error(source.span, "only a field of a `volatile` structure can give its offset");
            return self.fail(error.note("`at` is for a device's registers"));
        }
        let offset = self.signed_number(source, "a field's offset")?;
        let wrong = || Diagnostic::error(source.span, format!("a field cannot be at offset {offset}"));
        u32::try_from(offset).map(u64::from).map_err(|_| self.report(wrong()))
    }

    /// For what would treat a structure as so many scalars.
    pub fn refuse_register_block(&mut self, ty: Type, span: Span, what: &str) -> Typing<()> {
        if !self.types().is_register_block(ty) {
            return Ok(());
        }
        let message = format!("`{}` is a block of registers, so {what}", self.spell(ty));
        self.fail(Diagnostic::error(span, message).help("use a pointer to it, and name each register"))
    }

    fn field_type(&mut self, specifier: &'a ast::Specifier, field: &'a Declarator, is_last: bool) -> Typing<Qualified> {
        let error = match (&field.value, field.shape.lengths.first()) {
            (Some(value), _) => Diagnostic::error(value.span(), "a field has no first value of its own"),
            (_, Some((None, span))) if !is_last => {
                Diagnostic::error(*span, "only the last field can leave out its length")
            }
            _ if field.name.text.contains('.') => {
                Diagnostic::error(field.name.span, "a field's name cannot have a `.`")
            }
            _ => return self.declared_type(specifier, &field.shape, None, Site::Field, ConstOf::Target),
        };
        self.fail(error)
    }

    /// A field's offset and type.
    pub fn field(&mut self, id: StructId, name: &str, span: Span) -> Typing<(u32, Qualified)> {
        self.complete(Type::Struct(id), span)?;
        let structure = &self.types().structs[id];
        if let Some(&index) = self.known.fields.get(&(id, name)) {
            return Ok((structure.fields[index].offset, structure.fields[index].ty));
        }
        let error = Diagnostic::error(span, format!("`{}` has no field `{name}`", structure.name));
        let names = || structure.fields.iter().map(|field| field.name.as_str());
        let error = match self.nearest(name, names()) {
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None => error.related(structure.span, "defined here"),
        };
        self.fail(error)
    }

    /// For a type that is complete.
    pub fn contents(&self, ty: Type) -> Contents {
        match ty {
            Type::Struct(id) => self.known.structs[id].contents,
            Type::Array { element, length } => {
                let (each, length) = (self.contents(self.types()[element].ty), u64::from(length));
                Contents { scalars: each.scalars * length, gcptrs: each.gcptrs * length, depth: each.depth + 1, ..each }
            }
            _ => Contents { scalars: 1, gcptrs: (ty.scalar() == Scalar::GcPtr).into(), ..Contents::default() },
        }
    }

    /// Whether two types are one. Each file has its own structures, and two of them are one if they look alike.
    pub fn is_same_type(&mut self, a: Type, b: Type) -> bool {
        self.are_alike(a, b, true)
    }

    fn are_alike(&mut self, a: Type, b: Type, compares_fields: bool) -> bool {
        match (a, b) {
            _ if a == b => true,
            (Type::Pointer { target: a, is_gc }, Type::Pointer { target: b, is_gc: other }) => {
                is_gc == other && self.are_parts_alike(self.types()[a], self.types()[b], compares_fields)
            }
            (Type::Array { element: a, length }, Type::Array { element: b, length: other }) => {
                (length == other || length.min(other) == 0)
                    && self.are_parts_alike(self.types()[a], self.types()[b], compares_fields)
            }
            (Type::Struct(a), Type::Struct(b)) => {
                let [first, second] = [a, b].map(|id| self.known.structs[id].source);
                let is_opaque = first.fields.is_none() || second.fields.is_none();
                first.name.text == second.name.text && (is_opaque || !compares_fields || self.have_same_fields(a, b))
            }
            _ => false,
        }
    }

    fn are_parts_alike(&mut self, a: Qualified, b: Qualified, compares_fields: bool) -> bool {
        let [first, second] = [a, b].map(|part| Qualifiers { is_const: false, ..part.qualifiers });
        first == second && self.are_alike(a.ty, b.ty, compares_fields)
    }

    fn have_same_fields(&mut self, a: StructId, b: StructId) -> bool {
        if [a, b].iter().any(|&id| self.complete(Type::Struct(id), self.types().structs[id].span).is_err()) {
            return true;
        }
        let [a, b] = [a, b].map(|id| self.types().structs[id].clone());
        let is_same = |(a, b): (&Field, &Field)| {
            a.name == b.name && a.offset == b.offset && self.are_parts_alike(a.ty, b.ty, false)
        };
        a.size == b.size && a.fields.len() == b.fields.len() && a.fields.iter().zip(&b.fields).all(is_same)
    }
}

impl Contents {
    fn add(&mut self, field: Contents, qualifiers: Qualifiers) {
        self.scalars += field.scalars;
        self.gcptrs += field.gcptrs;
        self.is_in_memory |= field.is_in_memory || qualifiers.is_volatile || qualifiers.is_public;
        self.has_secret |= field.has_secret || qualifiers.is_secret;
        self.depth = self.depth.max(field.depth + 1);
    }
}
