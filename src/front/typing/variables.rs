//! Variables that have blocks of data: those of the top level, and a procedure's `static` ones and `const` tables.

use super::initialiser::{FirstValue, Part};
use super::typer::{Definitions, Image, Typer, Typing, depends_on_itself};
use super::types::{ConstOf, Site};
use crate::base::{Diagnostic, Qualified, Scalar, Span};
use crate::front::scope::{Namespace, Reported, Scope, VariableSource};
use crate::front::syntax::ast::{Declarator, Name};
use crate::front::tree::Constant;
use crate::ir::{DataBlock, DataId, Definition, GlobalVariable, Linkage, SectionKind, Symbol, ValueDef};
use crate::options::Product;

/// A word's, so that an array of bytes can be read and copied by words.
const LEAST_AGGREGATE_ALIGNMENT: u32 = 4;

impl<'a> Typer<'a, '_> {
    pub fn variable_type(&mut self, source: VariableSource<'a>, used_at: Span) -> Typing<Qualified> {
        let name = &source.declarator.name;
        let work = |typer: &mut Typer<'a, '_>| typer.data_type(source, Site::TopLevel);
        self.once(|known| &mut known.variable_types, (source.unit, name), || depends_on_itself(name, used_at), work)
    }

    pub fn data_type(&mut self, source: VariableSource<'a>, site: Site) -> Typing<Qualified> {
        let Declarator { shape, value, .. } = source.declarator;
        let const_of = if source.is_read_only() { ConstOf::Name } else { ConstOf::Neither };
        self.declared_type(source.specifier, shape, value.as_ref(), site, const_of)
    }

    /// Fills the block of a variable of the top level.
    pub fn define_variable(&mut self, symbol: Symbol, source: VariableSource<'a>) -> Typing<()> {
        self.fill_variable(symbol, source, source.declarator.name.span)
    }

    fn fill_variable(&mut self, symbol: Symbol, source: VariableSource<'a>, used_at: Span) -> Typing<()> {
        let Declarator { name, value, .. } = source.declarator;
        let work = |typer: &mut Typer<'a, '_>| {
            let ty = typer.variable_type(source, name.span)?;
            let is_in_runtime = source.unit.namespace != Namespace::Program;
            typer.scope.globals.variables.push(GlobalVariable { symbol, name: name.text.clone(), ty, is_in_runtime });
            let parts = value.as_ref().map(|value| typer.first_values(ty, value, &name.text)).transpose()?;
            let image = typer.image(parts, ty, name)?;
            typer.write_variable(symbol, ty, &image, name.span)
        };
        self.once(|known| &mut known.contents, (source.unit, name), || depends_on_itself(name, used_at), work)
    }

    pub fn image(&mut self, parts: Option<Vec<Part<FirstValue>>>, ty: Qualified, name: &Name) -> Typing<Image> {
        if parts.is_none() && ty.qualifiers.is_const {
            return self.fail(Diagnostic::error(name.span, format!("the constant `{}` has no value", name.text)));
        }
        let what = format!("the first value of `{}`", name.text);
        let entry = |Part { offset, ty, value }: Part<FirstValue>| match value {
            FirstValue::Scalar(value) => Ok((offset, ty.ty.scalar(), self.data_constant(&value, ty.ty, &what)?)),
            FirstValue::Copy(place) => Err(self.not_constant(place.span, &what)),
        };
        let image: Vec<_> = parts.into_iter().flatten().map(entry).collect();
        let mut image = image.into_iter().collect::<Typing<Image>>()?;
        image.sort_by_key(|entry| entry.0);
        Ok(image)
    }

    pub fn write_variable(&mut self, symbol: Symbol, ty: Qualified, image: &Image, span: Span) -> Typing<()> {
        let (block, size) = (self.block_of(symbol), self.types().size(ty.ty));
        let align = self.types().align(ty.ty).max(if ty.ty.is_aggregate() { LEAST_AGGREGATE_ALIGNMENT } else { 1 });
        let section = match ty.qualifiers.is_const {
            true => SectionKind::ReadOnly,
            false if image.iter().all(|entry| entry.2 == Constant::Bits(0)) => SectionKind::Bss,
            false => SectionKind::Data,
        };
        self.count_bytes(self.known.stored_bytes, size.into(), align, &section, span)?;
        if self.is_past_data_limit() {
            return Err(Reported);
        }
        let is_private = self.scope.options.product == Product::Image
            || self.scope.globals.symbols[symbol].linkage == Linkage::Local;
        if is_private
            && self.unit.namespace == Namespace::Program
            && !ty.qualifiers.is_const
            && self.contents(ty.ty).gcptrs > 0
        {
            self.known.gc_holders.push(symbol);
        }
        let data = &mut self.scope.globals.data[block];
        (data.section, data.size, data.align) = (section, size, align);
        image.iter().for_each(|&(at, ty, constant)| _ = self.write_constant(block, at, ty, constant));
        Ok(())
    }

    fn block_of(&self, symbol: Symbol) -> DataId {
        let Definition::Data { block, .. } = self.scope.globals.symbols[symbol].definition else {
            unreachable!("a variable is given a block with its symbol")
        };
        block
    }

    /// The contents of a `const` variable.
    pub fn read_only_block(&mut self, symbol: Symbol, used_at: Span) -> Typing<Option<&DataBlock>> {
        match self.scope.variables[symbol] {
            Some(source) if source.is_read_only() => self.fill_variable(symbol, source, used_at)?,
            _ if self.known.read_only.contains(&symbol) => {}
            _ => return Ok(None),
        }
        Ok(Some(&self.scope.globals.data[self.block_of(symbol)]))
    }

    /// What a scalar at this offset from a symbol holds, if that is a `const` variable's.
    pub fn read_only_value(&mut self, symbol: Symbol, at: u32, ty: Scalar, used_at: Span) -> Typing<Option<Constant>> {
        let Some(data) = self.read_only_block(symbol, used_at)? else { return Ok(None) };
        if u64::from(at) + u64::from(ty.bytes()) > data.size.into() {
            return Ok(None);
        }
        let word = |start: u32| data.first_value(&(start..start + ty.bytes().min(4)));
        Ok(match (word(at), if ty.words() == 2 { word(at + 4) } else { Some(ValueDef::Const(0)) }) {
            (Some(ValueDef::Const(low)), Some(ValueDef::Const(high))) => {
                Some(Constant::Bits(u64::from(high) << 32 | u64::from(low)))
            }
            (Some(ValueDef::Address(symbol, offset)), _) if ty.is_assignable_to(Scalar::Bits32) => {
                Some(Constant::Address(symbol, offset))
            }
            _ => None,
        })
    }

    /// An `extern` declaration must agree with the definition, if the program has one, and with the file's others.
    pub fn check_extern(&mut self, source: VariableSource<'a>) -> Typing<()> {
        let Declarator { name, value, .. } = source.declarator;
        if let Some(value) = value {
            let error = Diagnostic::error(value.span(), "an `extern` variable has its value where it is defined");
            return self.fail(error.help("to define it here, write `global`"));
        }
        let symbol = self.scope.defines(self.unit, &name.text).then(|| self.scope.look_up(self.unit, &name.text, true));
        let definition = symbol.flatten().and_then(|symbol| self.scope.variables[symbol]);
        let other = definition.or(self.scope.extern_variable(self.unit, &name.text)).ok_or(Reported)?;
        let (own, theirs) = (self.variable_type(source, name.span)?, self.variable_type(other, name.span)?);
        if own.qualifiers == theirs.qualifiers && self.is_same_type(own.ty, theirs.ty) {
            return Ok(());
        }
        let error = Diagnostic::error(name.span, format!("`{}` is declared with two types", name.text));
        let error = error.label(format!("`{}` here", self.spell(own)));
        self.fail(error.related(other.declarator.name.span, format!("`{}` here", self.spell(theirs))))
    }
}

/// A variable whose address is never taken cannot have been given to `gc_root`.
pub fn warn_of_missing_roots(scope: &mut Scope, known: &Definitions) {
    if !known.uses_collector {
        return;
    }
    for &symbol in known.gc_holders.iter().filter(|symbol| !known.addressed.contains(symbol)) {
        let info = &scope.globals.symbols[symbol];
        let warning = Diagnostic::warning(info.span, format!("`{}` holds a gcptr, but is no root", info.name))
            .note("a collection would leave it pointing to where its object was");
        scope.diagnostics.push(warning.help("give the address of each gcptr in it to `gc_root`"));
    }
}
