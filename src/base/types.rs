//! The source's types. The IR has only words, but a C header and a debugger need these too.

use std::fmt;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::source::Span;

/// How a value is held in registers and in memory. Every type but an array or a structure has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bits8,
    Bits16,
    Bits32,
    Bits64,
    Float32,
    Float64,
    GcPtr,
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Scalar::Bits8 => 8,
            Scalar::Bits16 => 16,
            Scalar::Bits32 | Scalar::Float32 | Scalar::GcPtr => 32,
            Scalar::Bits64 | Scalar::Float64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    pub fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::Float32 | Scalar::Float64)
    }

    /// The integer of the same width, as which a gcptr takes part in arithmetic.
    pub fn as_integer(self) -> Scalar {
        match self {
            Scalar::Float32 | Scalar::GcPtr => Scalar::Bits32,
            Scalar::Float64 => Scalar::Bits64,
            integer => integer,
        }
    }

    /// The bits that a value can have set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_assignable_to(self, to: Scalar) -> bool {
        self.is_float() == to.is_float() && self.bits() == to.bits()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::GcPtr => out.write_str("gcptr"),
            _ => write!(out, "{}{}", if self.is_float() { "float" } else { "bits" }, self.bits()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StructId(u32);
entity_impl!(StructId, "struct");

/// A pointer's target or an array's element, which `Types` interns so that a `Type` is small.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inner(u32);
entity_impl!(Inner, "type");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Plain(Scalar),
    /// `int8` to `int64`.
    Signed(Scalar),
    Pointer {
        target: Inner,
        is_gc: bool,
    },
    /// Its elements have the qualifiers of the whole, and none of their own. A length of 0 is unknown.
    Array {
        element: Inner,
        length: u32,
    },
    Struct(StructId),
}

impl Type {
    pub const WORD: Type = Type::Plain(Scalar::Bits32);
    pub const INT32: Type = Type::Signed(Scalar::Bits32);

    /// The signed type of this name. These names are not reserved, as the other types' are.
    pub fn signed_named(name: &str) -> Option<Type> {
        let width = ["int8", "int16", "int32", "int64"].iter().position(|&own| own == name)?;
        Some(Type::Signed([Scalar::Bits8, Scalar::Bits16, Scalar::Bits32, Scalar::Bits64][width]))
    }

    /// How its values are held. An array or a structure is handled by its address.
    pub fn scalar(self) -> Scalar {
        match self {
            Type::Plain(scalar) | Type::Signed(scalar) => scalar,
            Type::Pointer { is_gc: true, .. } => Scalar::GcPtr,
            Type::Pointer { .. } | Type::Array { .. } | Type::Struct(_) => Scalar::Bits32,
        }
    }

    pub fn is_aggregate(self) -> bool {
        matches!(self, Type::Array { .. } | Type::Struct(_))
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::Signed(_))
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Type::Pointer { .. })
    }

    /// A pointer that is no root.
    pub fn is_plain_pointer(self) -> bool {
        matches!(self, Type::Pointer { is_gc: false, .. })
    }

    pub fn is_float(self) -> bool {
        self.scalar().is_float()
    }

    pub fn bits(self) -> u32 {
        self.scalar().bits()
    }

    pub fn words(self) -> usize {
        self.scalar().words()
    }
}

/// What a declaration says of the memory that holds a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qualifiers {
    pub is_const: bool,
    pub is_volatile: bool,
    pub is_secret: bool,
    pub is_public: bool,
}

impl Qualifiers {
    /// Those of a part of this memory that has some of its own. Of `secret` and `public`, the part's word counts.
    pub fn with(self, part: Qualifiers) -> Qualifiers {
        Qualifiers {
            is_const: self.is_const || part.is_const,
            is_volatile: self.is_volatile || part.is_volatile,
            is_secret: part.is_secret || self.is_secret && !part.is_public,
            is_public: part.is_public || self.is_public && !part.is_secret,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Qualified {
    pub ty: Type,
    pub qualifiers: Qualifiers,
}

impl From<Type> for Qualified {
    fn from(ty: Type) -> Self {
        Self { ty, qualifiers: Qualifiers::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    /// With the qualifiers that stand before the whole structure.
    pub ty: Qualified,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Struct {
    pub name: String,
    pub span: Span,
    /// In order of offset, unless it `is_register_block`. There are none if it is only declared, as `struct Handle;` is.
    pub fields: Vec<Field>,
    pub size: u32,
    pub align: u32,
    /// It has a field with an offset of its own, at any depth. Such fields may overlap, so no variable has this type.
    pub is_register_block: bool,
    pub is_in_runtime: bool,
}

/// An `enum` at the top level. It is no type, but a debugger can name its constants.
#[derive(Clone, Debug)]
pub struct Enumeration {
    pub name: Option<String>,
    pub span: Span,
    pub constants: Vec<(String, i128)>,
    pub is_in_runtime: bool,
}

/// The types of one compilation. Each file has structures of its own, so several may share a name.
#[derive(Clone, Debug, Default)]
pub struct Types {
    pub structs: PrimaryMap<StructId, Struct>,
    pub enumerations: Vec<Enumeration>,
    inner: PrimaryMap<Inner, Qualified>,
    interned: FxHashMap<Qualified, Inner>,
}

impl std::ops::Index<Inner> for Types {
    type Output = Qualified;

    fn index(&self, inner: Inner) -> &Qualified {
        &self.inner[inner]
    }
}

impl Types {
    fn intern(&mut self, ty: Qualified) -> Inner {
        *self.interned.entry(ty).or_insert_with(|| self.inner.push(ty))
    }

    pub fn pointer_to(&mut self, target: Qualified, is_gc: bool) -> Type {
        Type::Pointer { target: self.intern(target), is_gc }
    }

    pub fn array_of(&mut self, element: Type, length: u32) -> Type {
        Type::Array { element: self.intern(element.into()), length }
    }

    /// In bytes. The front end refuses a type whose size would not fit.
    pub fn size(&self, ty: Type) -> u32 {
        match ty {
            Type::Array { element, length } => self.size(self[element].ty) * length,
            Type::Struct(id) => self.structs[id].size,
            _ => ty.scalar().bytes(),
        }
    }

    /// Whether it is one, or an array of them.
    pub fn is_register_block(&self, ty: Type) -> bool {
        match ty {
            Type::Array { element, .. } => self.is_register_block(self[element].ty),
            Type::Struct(id) => self.structs[id].is_register_block,
            _ => false,
        }
    }

    /// As the AAPCS has it.
    pub fn align(&self, ty: Type) -> u32 {
        match ty {
            Type::Array { element, .. } => self.align(self[element].ty),
            Type::Struct(id) => self.structs[id].align,
            _ => ty.scalar().bytes(),
        }
    }

    /// As the source would write it with no name, such as `volatile Uart *` or `int16[4][2]`.
    pub fn spell(&self, ty: impl Into<Qualified>) -> String {
        self.declare(ty.into(), String::new(), &|Qualified { ty, qualifiers }| {
            let Qualifiers { is_const, is_volatile, is_secret, is_public } = qualifiers;
            let words =
                [(is_const, "const "), (is_volatile, "volatile "), (is_secret, "secret "), (is_public, "public ")];
            let words: String = words.iter().filter(|word| word.0).map(|word| word.1).collect();
            match ty {
                Type::Plain(scalar) => (format!("{words}{scalar}"), String::new()),
                Type::Signed(scalar) => (format!("{words}int{}", scalar.bits()), String::new()),
                Type::Struct(id) => (format!("{words}{}", self.structs[id].name), String::new()),
                _ => (if ty.scalar() == Scalar::GcPtr { "gc " } else { "" }.to_owned(), words),
            }
        })
    }

    /// A declaration in C's manner, with `declarator` as the name. For each type in it but an array, `words` gives what
    /// stands at the start, and what follows the star if it is a pointer.
    pub fn declare(&self, ty: Qualified, declarator: String, words: &impl Fn(Qualified) -> (String, String)) -> String {
        match ty.ty {
            Type::Array { element, length } => {
                let inside = if declarator.starts_with('*') { format!("({declarator})") } else { declarator };
                let length = if length == 0 { String::new() } else { length.to_string() };
                self.declare(Qualified { ty: self[element].ty, ..ty }, format!("{inside}[{length}]"), words)
            }
            Type::Pointer { target, .. } => {
                let (start, after_star) = words(ty);
                start + &self.declare(self[target], format!("*{after_star}{declarator}").trim_end().to_owned(), words)
            }
            _ if declarator.is_empty() || declarator.starts_with('[') => words(ty).0 + &declarator,
            _ => format!("{} {declarator}", words(ty).0),
        }
    }
}

/// What a data item can make of the runtime's, with its label as the handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleKind {
    Channel,
    Semaphore,
}

impl std::fmt::Display for HandleKind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(if *self == Self::Channel { "channel" } else { "semaphore" })
    }
}
