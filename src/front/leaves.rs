//! The scalars that an array or a structure is made of.

use crate::base::{Qualified, Type, Types};

/// A scalar within an aggregate, with the qualifiers of all that it is part of.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub offset: u32,
    pub ty: Qualified,
}

/// In order of offset. Parts of a type that `is_wanted` refuses are not searched.
pub fn leaves(types: &Types, whole: Qualified, is_wanted: impl Fn(Type) -> bool) -> Vec<Leaf> {
    let (mut found, mut pending) = (Vec::new(), vec![Leaf { offset: 0, ty: whole }]);
    while let Some(Leaf { offset, ty: outer }) = pending.pop() {
        let part = |distance: u32, own: Qualified| Leaf { offset: offset + distance, ty: within(outer, own) };
        match outer.ty {
            ty if !is_wanted(ty) => {}
            Type::Array { element, length } => {
                let stride = types.size(types[element].ty);
                pending.extend((0..length).rev().map(|index| part(index * stride, types[element])));
            }
            Type::Struct(id) => pending.extend(types.structs[id].fields.iter().rev().map(|it| part(it.offset, it.ty))),
            _ => found.push(Leaf { offset, ty: outer }),
        }
    }
    found
}

/// The type of the scalar at an offset, and the way to it, such as `[2].next`.
pub fn leaf_at(types: &Types, mut ty: Qualified, mut offset: u32) -> (Qualified, String) {
    let mut path = String::new();
    loop {
        match ty.ty {
            Type::Array { element, .. } => {
                let stride = types.size(types[element].ty);
                path += &format!("[{}]", offset / stride);
                (ty, offset) = (within(ty, types[element]), offset % stride);
            }
            Type::Struct(id) => {
                let fields = &types.structs[id].fields;
                let field = &fields[fields.partition_point(|field| field.offset <= offset) - 1];
                path += &format!(".{}", field.name);
                (ty, offset) = (within(ty, field.ty), offset - field.offset);
            }
            _ => return (ty, path),
        }
    }
}

/// The type of a field or an element, as part of something that has qualifiers of its own.
pub fn within(whole: Qualified, part: Qualified) -> Qualified {
    Qualified { ty: part.ty, qualifiers: whole.qualifiers.with(part.qualifiers) }
}
