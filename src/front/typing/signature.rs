//! The parameters and results of procedures and of prototypes.

use std::rc::Rc;

use super::typer::{DeclaredProcedure, Typer, Typing, depends_on_itself};
use super::types::Site;
use crate::base::{Diagnostic, Qualified, Scalar, Type};
use crate::front::scope::{Namespace, Reported, SourceUnit};
use crate::front::syntax::ast::{self, BaseType, Modifier};
use crate::front::tree::{Parameter, Signature};

impl<'a> Typer<'a, '_> {
    /// A list in which a type has an error counts as not given.
    pub fn signature(&mut self, unit: SourceUnit, source: &'a ast::Procedure) -> Rc<Signature> {
        let cycle = || depends_on_itself(&source.name, source.name.span);
        let work = |typer: &mut Typer<'a, '_>| Ok(Rc::new(typer.resolve_signature(source)));
        self.once(|known| &mut known.signatures, (unit, &source.name), cycle, work).unwrap_or_default()
    }

    fn resolve_signature(&mut self, source: &'a ast::Procedure) -> Signature {
        let mut types = |list: &'a Vec<ast::Parameter>| {
            let types: Vec<_> = list.iter().map(|parameter| Ok(self.parameter_type(parameter)?.ty)).collect();
            types.into_iter().collect::<Typing<Vec<Type>>>().ok()
        };
        let parameters = source.parameters.as_ref().and_then(|list| Some(named(list, types(list)?)));
        let results = source.results.as_ref().and_then(types);
        if let (true, Some(second)) = (source.is_foreign(), source.results.iter().flatten().nth(1)) {
            self.report(Diagnostic::error(second.ty.specifier.span, "a C function gives at most one result"));
        }
        if let Some(span) = source.ellipsis
            && !source.is_foreign()
        {
            self.report(
                Diagnostic::error(span, "only a C function can be variadic").help("write `import foreign \"C\"`"),
            );
        }
        let is_secret = |(_, result): &(usize, &ast::Parameter)| match result.ty.shape.stars.last() {
            Some(star) => star.find(Modifier::Secret).is_some(),
            None => result.ty.specifier.has(Modifier::Secret),
        };
        let secret_results = source.results.iter().flatten().enumerate().filter(is_secret).map(|it| it.0).collect();
        Signature { parameters, is_variadic: source.ellipsis.is_some(), results, secret_results }
    }

    pub fn parameter_type(&mut self, parameter: &'a ast::Parameter) -> Typing<Qualified> {
        let ty = self.type_name(&parameter.ty, Site::Parameter)?;
        if !ty.ty.is_aggregate() {
            return Ok(ty);
        }
        let error = Diagnostic::error(parameter.ty.specifier.span, "a structure cannot be passed or returned whole");
        self.fail(error.help(format!("pass its address, as a `{} *`", self.spell(ty.ty))))
    }

    /// The signature as this file sees it. The runtime's own types are no part of what it promises, so to a program its
    /// procedures take and give words.
    pub fn visible_signature(&mut self, (unit, source): DeclaredProcedure<'a>) -> Rc<Signature> {
        if unit.namespace == self.unit.namespace || unit.namespace == Namespace::Program {
            return self.signature(unit, source);
        }
        let parameters = source.parameters.as_ref().map(|list| named(list, list.iter().map(erased).collect()));
        Rc::new(Signature { parameters, ..Signature::default() })
    }

    /// A prototype must agree with the definition, if the program has one, and with the file's other prototypes.
    pub fn check_prototype(&mut self, prototype: &'a ast::Procedure) -> Typing<()> {
        let name = &prototype.name;
        prototype.convention.iter().for_each(|convention| self.check_convention(convention));
        let own = self.signature(self.unit, prototype);
        let (unit, other) = match self.scope.defines(self.unit, &name.text) {
            true => {
                let symbol = self.scope.look_up(self.unit, &name.text, true).ok_or(Reported)?;
                let Some(known) = self.scope.callees[symbol] else {
                    let error = Diagnostic::error(name.span, format!("`{}` is not a procedure", name.text));
                    return self.fail(error);
                };
                (known.unit, known.source)
            }
            false => (self.unit, self.scope.prototype(self.unit, &name.text).ok_or(Reported)?),
        };
        let theirs = self.signature(unit, other);
        if self.agree(&own, &theirs) && prototype.is_foreign() == other.is_foreign() {
            return Ok(());
        }
        let error = Diagnostic::error(name.span, format!("`{}` is declared in two different ways", name.text));
        self.fail(error.related(other.name.span, "the other"))
    }

    /// A list that only one of them has is no difference.
    pub fn agree(&mut self, a: &Signature, b: &Signature) -> bool {
        let types = |signature: &Signature| Some(signature.parameters.as_ref()?.iter().map(|it| it.ty).collect());
        let mut agree = |a: Option<Vec<Type>>, b: Option<Vec<Type>>| {
            a.zip(b).is_none_or(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(|(&a, b)| self.is_same_type(a, b)))
        };
        agree(types(a), types(b)) && agree(a.results.clone(), b.results.clone()) && a.is_variadic == b.is_variadic
    }

    pub fn check_convention(&mut self, convention: &ast::StringLiteral) {
        if convention.bytes != b"C" {
            let text = String::from_utf8_lossy(&convention.bytes);
            let error = Diagnostic::error(convention.span, format!("there is no calling convention {text:?}"));
            self.report(error.help("write `foreign \"C\"`"));
        }
    }
}

fn named(list: &[ast::Parameter], types: Vec<Type>) -> Vec<Parameter> {
    let name = |parameter: &ast::Parameter| parameter.name.as_ref().map_or("_".to_owned(), |name| name.text.clone());
    list.iter().zip(types).map(|(parameter, ty)| Parameter { name: name(parameter), ty }).collect()
}

/// A parameter's or a result's type with no sign and no target.
pub fn erased(parameter: &ast::Parameter) -> Type {
    let ast::TypeName { specifier, shape } = &parameter.ty;
    Type::Plain(match &specifier.base {
        _ if specifier.has(Modifier::Gc) && shape.stars.len() == 1 => Scalar::GcPtr,
        _ if !shape.stars.is_empty() || !shape.lengths.is_empty() => Scalar::Bits32,
        BaseType::Keyword(ty) => ty.scalar(),
        BaseType::Named(name) => Type::signed_named(&name.text).map_or(Scalar::Bits32, Type::scalar),
        BaseType::Absent => Scalar::Bits32,
    })
}
