//! Addresses as sums: a root, up to two scaled values, and a constant.
//!
//! ```text
//! p + ((i + 1) << 2)      p * 1 + i * 4 + 4
//! table + 8 + i * 12      table + i * 12 + 8
//! ```
//!
//! Two addresses with one root can then be compared without knowing the values. Common terms cancel, and each of the
//! others is a multiple of its scale and may have a bound. Sums are modulo 2^32, as the program's are.

use std::ops::Range;

use smallvec::SmallVec;

use super::known_bits::nearby_bits;
use crate::ir::{
    Access, Base, BinaryOp, DataId, Function, Globals, Op, StackValues, Symbol, Value, ValueDef, constant_step,
    data_label,
};

/// How many instructions back an address is taken apart, and a term's bits are followed.
const MOST_STEPS: usize = 24;
const BITS_DEPTH: u32 = 2;

/// More than any object's size, and small enough that a few such distances do not wrap.
pub const UNBOUNDED_BYTES: u32 = 1 << 29;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AddressRoot {
    Zero,
    Stack(Base),
    Context,
    Data(DataId),
    External(Symbol),
}

/// `value * scale`
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AddressTerm {
    pub value: Value,
    pub scale: u32,
    /// A bound on the product, or `UNBOUNDED_BYTES`.
    pub most: u32,
}

/// All of an address but its constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AddressBase {
    pub root: AddressRoot,
    terms: [Option<AddressTerm>; 2],
}

impl AddressBase {
    pub fn terms(&self) -> impl Iterator<Item = AddressTerm> + '_ {
        self.terms.iter().flatten().copied()
    }

    pub fn is_root_alone(&self) -> bool {
        self.terms[0].is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AddressSum {
    pub base: AddressBase,
    pub offset: i32,
}

type Terms = SmallVec<[(Value, u32); 4]>;

impl AddressSum {
    pub fn of(function: &Function, globals: &Globals, stack: &StackValues, address: Value) -> Self {
        Self::of_terms(function, globals, stack, AddressRoot::Zero, &[(address, 1)], 0)
    }

    /// The same address, with other values for those of its terms.
    pub fn substituted(
        self,
        function: &Function,
        globals: &Globals,
        stack: &StackValues,
        replacement: impl Fn(Value) -> Value,
    ) -> Self {
        let terms: Terms = self.base.terms().map(|term| (replacement(term.value), term.scale)).collect();
        Self::of_terms(function, globals, stack, self.base.root, &terms, self.offset as u32)
    }

    fn of_terms(
        function: &Function,
        globals: &Globals,
        stack: &StackValues,
        mut root: AddressRoot,
        terms: &[(Value, u32)],
        mut offset: u32,
    ) -> Self {
        let (mut pending, mut kept, mut steps) = (Terms::from(terms), Terms::new(), 0);
        while let Some((value, scale)) = pending.pop() {
            steps += 1;
            let mut add = |constant: u32| offset = offset.wrapping_add(constant.wrapping_mul(scale));
            if let Some(word) = function.as_constant(value) {
                add(word);
            } else if let (AddressRoot::Zero, 1, Some(found)) = (root, scale, as_root(function, globals, stack, value))
            {
                root = found.0;
                add(found.1 as u32);
            } else if let (..MOST_STEPS, Some((inner, factor, constant))) = (steps, as_linear(function, value)) {
                pending.push((inner, scale.wrapping_mul(factor)));
                add(constant);
            } else if let Some(sum) = function.definition(value).filter(|inst| inst.op == Op::Binary(BinaryOp::Add))
                && steps < MOST_STEPS
                && pending.is_empty()
                && kept.is_empty()
            {
                pending.extend(sum.args.iter().map(|&arg| (arg, scale)));
            } else {
                kept.push((value, scale));
            }
        }
        kept.sort_unstable();
        let term = |index: usize| {
            let &(value, scale) = kept.get(index)?;
            let is_pointer = scale == 1 && kept.len() == 1 && root == AddressRoot::Zero;
            let most = if is_pointer { u32::MAX } else { nearby_bits(function, value, BITS_DEPTH).possible() };
            Some(AddressTerm { value, scale, most: most.saturating_mul(scale).min(UNBOUNDED_BYTES) })
        };
        Self { base: AddressBase { root, terms: [term(0), term(1)] }, offset: offset as i32 }
    }

    /// Whether so many bytes here are sure to miss so many at another address with the same root.
    pub fn misses(&self, bytes: u32, other: &Self, other_bytes: u32) -> bool {
        let (mut theirs, mut own) = (other.base.terms, self.base.terms);
        for term in &mut own {
            let key = |term: &Option<AddressTerm>| term.map(|term| (term.value, term.scale));
            if let Some(same) = theirs.iter_mut().find(|their| key(their) == key(term)) {
                (*term, *same) = (None, None);
            }
        }
        let distance = other.offset.wrapping_sub(self.offset);
        let terms = || own.iter().chain(&theirs).flatten();
        if terms().all(|term| term.most < UNBOUNDED_BYTES) {
            let most = |terms: &[Option<AddressTerm>]| terms.iter().flatten().map(|it| i64::from(it.most)).sum::<i64>();
            let (least, greatest) = (i64::from(distance) - most(&own), i64::from(distance) + most(&theirs));
            if least >= i64::from(bytes) || greatest <= -i64::from(other_bytes) {
                return true;
            }
        }
        // Only a power of two still divides a product that has wrapped.
        let stride = 1u64 << terms().fold(0, |all, term| all | term.scale).trailing_zeros();
        let phase = u64::from(distance as u32) % stride;
        phase >= u64::from(bytes) && phase + u64::from(other_bytes) <= stride
    }
}

/// The root that a value is a constant distance from.
fn as_root(function: &Function, globals: &Globals, stack: &StackValues, value: Value) -> Option<(AddressRoot, i32)> {
    match (stack.exact(value), function.values[value]) {
        (Some((base, offset)), _) => Some((AddressRoot::Stack(base), offset)),
        (_, ValueDef::Address(symbol, distance)) => Some(match data_label(globals, symbol) {
            Some((block, offset)) => (AddressRoot::Data(block), distance.wrapping_add_unsigned(offset)),
            None => (AddressRoot::External(symbol), distance),
        }),
        (_, ValueDef::Result(inst)) if function.insts[inst].op == Op::Context => Some((AddressRoot::Context, 0)),
        _ => None,
    }
}

/// The bytes of a block of data that an access at a constant address touches, if they all lie in it.
pub fn data_bytes(
    function: &Function,
    globals: &Globals,
    address: Value,
    access: Access,
) -> Option<(DataId, Range<u32>)> {
    let ValueDef::Address(symbol, distance) = function.values[address] else { return None };
    let (block, offset) = data_label(globals, symbol)?;
    let start = offset.wrapping_add_signed(distance).wrapping_add_signed(access.offset);
    let end = start.checked_add(access.size.bytes()).filter(|&end| end <= globals.data[block].size)?;
    Some((block, start..end))
}

/// A value as `inner * factor + constant`. Telling addresses apart is no algebra, so it looks into `exact` code too.
fn as_linear(function: &Function, value: Value) -> Option<(Value, u32, u32)> {
    let inst = function.definition(value)?;
    if let Some((inner, step)) = constant_step(function, inst) {
        return Some((inner, 1, step as u32));
    }
    let Op::Binary(op) = inst.op else { return None };
    let (inner, constant) = (inst.args[0], function.as_constant(inst.args[1])?);
    match op {
        BinaryOp::Shl if constant < 32 => Some((inner, 1 << constant, 0)),
        BinaryOp::Mul => Some((inner, constant, 0)),
        BinaryOp::Or if nearby_bits(function, inner, BITS_DEPTH).possible() & constant == 0 => {
            Some((inner, 1, constant))
        }
        _ => None,
    }
}
