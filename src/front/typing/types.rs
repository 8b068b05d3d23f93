//! From the words of a declaration to a type.

use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Qualified, Qualifiers, Span, Type};
use crate::front::scope::Reported;
use crate::front::syntax::ast::{BaseType, Expr, Initialiser, Modifier, Modifiers, Name, Shape, Specifier, TypeName};

/// The largest array or structure, which is that of a block of data.
pub const MAX_TYPE_BYTES: u64 = 1 << 31;

/// Structures and arrays within one another, which bounds the recursion over a type.
pub const MAX_TYPE_DEPTH: usize = 1000;

/// Where a declaration stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    TopLevel,
    Local,
    Parameter,
    Field,
    /// A declared result, or an operand of `sizeof`.
    Unnamed,
}

/// What a `const` at the start of a pointer's declaration is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConstOf {
    /// As in C.
    Target,
    /// As in `const Uart *UART0 = 0x40004000;`.
    Name,
    /// It could be meant either way, so neither is held to it.
    Neither,
}

impl<'a> Typer<'a, '_> {
    pub fn type_name(&mut self, name: &'a TypeName, site: Site) -> Typing<Qualified> {
        self.declared_type(&name.specifier, &name.shape, None, site, ConstOf::Target)
    }

    /// `value` gives an array its length, if that is left out.
    pub fn declared_type(
        &mut self,
        specifier: &'a Specifier,
        shape: &'a Shape,
        value: Option<&'a Initialiser>,
        site: Site,
        const_of: ConstOf,
    ) -> Typing<Qualified> {
        self.check_storage(&specifier.modifiers, site)?;
        let mut ty = Qualified { qualifiers: self.qualifiers(&specifier.modifiers)?, ty: self.base_type(specifier)? };
        let is_const = ty.qualifiers.is_const;
        ty.qualifiers.is_const &= const_of == ConstOf::Target || shape.stars.is_empty();
        let mut gc = specifier.modifiers.find(Modifier::Gc);
        for star in &shape.stars {
            self.check_storage(star, Site::Unnamed)?;
            let is_gc = gc.take().is_some() || star.find(Modifier::Gc).is_some();
            ty = Qualified { ty: self.scope.globals.types.pointer_to(ty, is_gc), qualifiers: self.qualifiers(star)? };
        }
        if let Some(span) = gc {
            let error = Diagnostic::error(span, "`gc` goes with a pointer");
            return self.fail(error.help("write `gc Node *p`, or `gcptr p` for one with no type"));
        }
        ty.qualifiers.is_const |= is_const && const_of == ConstOf::Name;
        for (index, (length, span)) in shape.lengths.iter().enumerate().rev() {
            self.complete(ty.ty, specifier.span)?;
            let length = match (length, value) {
                (Some(length), _) => self.array_length(length, site == Site::Field && index == 0)?,
                (None, Some(value)) if index == 0 => {
                    self.refuse_register_block(ty.ty, specifier.span, "it has no first values")?;
                    self.implied_length(ty, value)?
                }
                (None, None)
                    if index == 0
                        && (site != Site::Local && site != Site::TopLevel || specifier.has(Modifier::Extern)) =>
                {
                    0
                }
                _ => {
                    let error = Diagnostic::error(*span, "this array has no length");
                    return self.fail(error.help("write one, as in `[8]`, or give its elements: `= { 1, 2 }`"));
                }
            };
            ty = match site {
                Site::Parameter if index == 0 => self.scope.globals.types.pointer_to(ty, false).into(),
                _ => Qualified { ty: self.array_of(ty.ty, length, *span)?, ..ty },
            };
        }
        if site != Site::Unnamed {
            self.complete(ty.ty, specifier.span)?;
        }
        if matches!(site, Site::TopLevel | Site::Local) && !specifier.has(Modifier::Extern) {
            self.refuse_register_block(ty.ty, specifier.span, "no variable can have that type")?;
        }
        Ok(ty)
    }

    /// Only a field may have no elements, as padding that is computed may.
    fn array_length(&mut self, length: &'a Expr, may_be_empty: bool) -> Typing<u64> {
        let count = self.signed_number(length, "an array's length")?;
        if count < i128::from(!may_be_empty) {
            return self.fail(Diagnostic::error(length.span, format!("an array cannot have {count} elements")));
        }
        Ok(count as u64)
    }

    pub fn array_of(&mut self, element: Type, length: u64, span: Span) -> Typing<Type> {
        self.check_size(length.saturating_mul(self.types().size(element).into()), span)?;
        self.check_depth(self.contents(element).depth + 1, span)?;
        Ok(self.scope.globals.types.array_of(element, length as u32))
    }

    pub fn check_size(&mut self, bytes: u64, span: Span) -> Typing<()> {
        if bytes <= MAX_TYPE_BYTES {
            return Ok(());
        }
        let message = format!("an array or a structure may take up to {} GiB", MAX_TYPE_BYTES >> 30);
        self.fail(Diagnostic::error(span, message).label("the limit is passed here"))
    }

    pub fn check_depth(&mut self, depth: usize, span: Span) -> Typing<()> {
        if depth <= MAX_TYPE_DEPTH {
            return Ok(());
        }
        self.fail(Diagnostic::error(span, format!("arrays and structures are nested more than {MAX_TYPE_DEPTH} deep")))
    }

    pub fn check_storage(&mut self, modifiers: &Modifiers, site: Site) -> Typing<()> {
        use Modifier::*;
        let mut storage = None;
        for &(modifier, span) in &modifiers.0 {
            let error = |message| Diagnostic::error(span, message);
            let error = match modifier {
                Const | Volatile | Secret | Public | Gc => continue,
                Inline | NoInline | Exact | Pinned => error(format!("only a procedure can be `{modifier}`")),
                _ if site != Site::TopLevel && (site, modifier) != (Site::Local, Static) => {
                    error(format!("only a variable of the top level can be `{modifier}`"))
                }
                _ => match storage.replace(modifier) {
                    Some(first) if first != modifier => {
                        error(format!("this cannot be both `{first}` and `{modifier}`"))
                    }
                    _ => continue,
                },
            };
            return self.fail(error);
        }
        Ok(())
    }

    pub fn qualifiers(&mut self, modifiers: &Modifiers) -> Typing<Qualifiers> {
        if let (Some(_), Some(span)) = (modifiers.find(Modifier::Secret), modifiers.find(Modifier::Public)) {
            return self.fail(Diagnostic::error(span, "this cannot be both `secret` and `public`"));
        }
        let words = [Modifier::Const, Modifier::Volatile, Modifier::Secret, Modifier::Public];
        let [is_const, is_volatile, is_secret, is_public] = words.map(|word| modifiers.find(word).is_some());
        Ok(Qualifiers { is_const, is_volatile, is_secret, is_public })
    }

    fn base_type(&mut self, specifier: &'a Specifier) -> Typing<Type> {
        match &specifier.base {
            BaseType::Keyword(ty) => Ok(*ty),
            BaseType::Named(name) => self.named_type(&name.text).ok_or_else(|| self.unknown_type(name)),
            BaseType::Absent => {
                let error = Diagnostic::error(specifier.span, "this declaration has no type");
                self.fail(error.help("write one, such as `W_`; only a `const` can do without"))
            }
        }
    }

    /// Types have names of their own, so a variable may be called as its structure is.
    pub fn named_type(&mut self, name: &str) -> Option<Type> {
        let structure = self.scope.structure(self.unit, name);
        Type::signed_named(name).or_else(|| Some(Type::Struct(self.struct_id(self.unit, structure?))))
    }

    fn unknown_type(&mut self, name: &Name) -> Reported {
        const KEYWORDS: [&str; 13] = [
            "call", "xcall", "jump", "goto", "return", "switch", "reserve", "static", "inline", "noinline", "secret",
            "const", "volatile",
        ];
        const TYPES: [&str; 11] =
            ["bits8", "bits16", "bits32", "bits64", "int8", "int16", "int32", "int64", "float32", "float64", "gcptr"];
        let text = name.text.as_str();
        if self.scope.is_partial {
            return Reported;
        }
        let error = Diagnostic::error(name.span, format!("`{text}` is not a type"));
        let types = || self.scope.structure_names(self.unit).chain(TYPES);
        let error = if let Some(ours) = type_for_c_type(text) {
            error.help(ours)
        } else if let Some(span) = self.scope.any_structure(text) {
            error.related(span, "a structure belongs to its file; to share it, put it in a header")
        } else if let Some(near) = self.nearest(text, types()) {
            error.help(format!("did you mean `{near}`?"))
        } else if let Some(near) = self.nearest(text, KEYWORDS.into_iter()) {
            Diagnostic::error(name.span, format!("unknown word `{text}`")).help(format!("did you mean `{near}`?"))
        } else {
            let help = "the types are `bits8` to `bits64` (`W_` is `bits32`), `int8` to `int64`, `float32`, `float64`, \
                        `gcptr` and structures; an `enum` only names constants";
            error.help(help)
        };
        self.report(error)
    }
}

/// What to write for one of C's types.
pub fn type_for_c_type(name: &str) -> Option<String> {
    let width = |prefix| name.strip_prefix(prefix).map(|rest| rest.trim_end_matches("_t"));
    let sized = |prefix| width(prefix).filter(|bits| ["8", "16", "32", "64"].contains(bits));
    let ours = match name {
        _ if let Some(bits) = sized("uint").or(sized("u")) => format!("bits{bits}"),
        _ if let Some(bits) = sized("int").or(sized("i")) => format!("int{bits}"),
        "int" | "long" | "signed" | "intptr_t" | "ptrdiff_t" => "int32".into(),
        "unsigned" | "size_t" | "uintptr_t" | "bool" => "W_".into(),
        "short" => "int16".into(),
        "char" => "bits8".into(),
        "float" => "float32".into(),
        "double" => "float64".into(),
        "void" => return Some("a pointer to anything is a `W_`, and an empty list is `()`".into()),
        _ => return None,
    };
    Some(format!("write `{ours}`"))
}
