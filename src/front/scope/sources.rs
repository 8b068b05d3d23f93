//! The declarations of variables and constants, and which of the two a declaration makes.

use super::SourceUnit;
use crate::base::Type;
use crate::front::syntax::ast::{self, BaseType, Modifier};

/// One name of a declaration.
#[derive(Clone, Copy)]
pub struct VariableSource<'a> {
    pub unit: SourceUnit,
    pub specifier: &'a ast::Specifier,
    pub declarator: &'a ast::Declarator,
}

#[derive(Clone, Copy)]
pub enum ConstantSource<'a> {
    Declared(VariableSource<'a>),
    /// With its position in the list.
    Enumerator(&'a ast::Enum, usize),
}

impl VariableSource<'_> {
    pub fn is_pointer(self) -> bool {
        !self.declarator.shape.stars.is_empty() && self.declarator.shape.lengths.is_empty()
    }

    pub fn is_aggregate(self) -> bool {
        let shape = &self.declarator.shape;
        let is_struct =
            matches!(&self.specifier.base, BaseType::Named(name) if Type::signed_named(&name.text).is_none());
        !shape.lengths.is_empty() || is_struct && shape.stars.is_empty()
    }

    /// Whether a `const` follows the last `*`.
    pub fn is_const_pointer(self) -> bool {
        self.declarator.shape.stars.last().is_some_and(|star| star.find(Modifier::Const).is_some())
    }

    /// At the top level `const` belongs to the declared name. But `static const bits8 *next;` is a variable, as in C.
    pub fn is_read_only(self) -> bool {
        let has_storage =
            [Modifier::Static, Modifier::Global, Modifier::Extern].into_iter().any(|it| self.specifier.has(it));
        self.is_const_pointer() || self.specifier.has(Modifier::Const) && !(self.is_pointer() && has_storage)
    }

    /// Whether it is a read-only scalar that needs no memory.
    pub fn names_constant(self) -> bool {
        let is_loaded = [Modifier::Volatile, Modifier::Secret].into_iter().any(|it| self.specifier.has(it));
        let needs_memory =
            self.is_aggregate() || self.specifier.has(Modifier::Global) || is_loaded && !self.is_pointer();
        self.is_read_only() && !needs_memory
    }
}
