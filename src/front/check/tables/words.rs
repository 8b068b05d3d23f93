//! Sets of words, and what arithmetic, merges and loads from read-only data make of them.
//!
//! Sets are interned and each operation is remembered, so a table is read once however many calls go through it.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};

use super::progression::{LARGEST_STEP, Progression};
use crate::ir::{BinaryOp, DataAddress, DataId, Globals, SectionKind, Symbol, ValueDef, data_label};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SetId(u32);
entity_impl!(SetId);

impl SetId {
    /// No word at all: nothing has reached the value yet.
    pub const EMPTY: Self = Self(0);
    /// Any word, which is taken for an index if it is added to an address.
    pub const ANY: Self = Self(1);
    /// Any word, which may also lead from one block to another, as the distance between them does.
    pub const WILD: Self = Self(2);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pointee {
    pub symbol: Symbol,
    /// It was found under another label of the block than the one that the load's address came from.
    pub is_stray: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Words {
    pub numbers: Option<Progression>,
    /// Each with the offsets that may have been added to it.
    pub addresses: BTreeMap<Pointee, Progression>,
    /// Some are just as they were loaded from read-only data.
    pub are_loaded: bool,
    /// One of those is an odd number.
    pub has_odd_entry: bool,
    /// They may also be words under other labels, of which only the addresses are listed.
    has_strays: bool,
    is_wild: bool,
}

impl Words {
    fn of_numbers(numbers: Progression) -> Self {
        Self { numbers: Some(numbers), ..Self::default() }
    }

    fn has_own_addresses(&self) -> bool {
        self.addresses.keys().any(|pointee| !pointee.is_stray)
    }

    fn add_numbers(&mut self, more: Progression) {
        self.numbers = Some(self.numbers.map_or(more, |known| known.either(more)));
    }

    fn add_address(&mut self, pointee: Pointee, more: Progression) {
        self.addresses.entry(pointee).and_modify(|known| *known = known.either(more)).or_insert(more);
    }

    /// A null pointer among addresses stays one when a field's offset or a scaled index is added to it.
    fn advanced(&self, step: Progression) -> Self {
        let is_index = step.stride % 4 == 0 && step.offset.abs() <= LARGEST_STEP;
        let stays_null = is_index && self.numbers == Some(Progression::ZERO);
        Self {
            numbers: self.numbers.map(|numbers| if stays_null { numbers } else { numbers.plus(step) }),
            addresses: self.addresses.iter().map(|(&pointee, offsets)| (pointee, offsets.plus(step))).collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Operation {
    Binary(BinaryOp, SetId, SetId),
    Merge(Vec<SetId>),
    Load(SetId, i32),
}

/// Where a read-only block has its labels and its addresses, each ascending.
#[derive(Clone, Default)]
struct BlockIndex {
    labels: Vec<u32>,
    addresses: Vec<DataAddress>,
}

pub struct Sets<'a> {
    globals: &'a Globals,
    blocks: SecondaryMap<DataId, BlockIndex>,
    sets: PrimaryMap<SetId, Rc<Words>>,
    ids: FxHashMap<Rc<Words>, SetId>,
    results: FxHashMap<Operation, SetId>,
}

/// The block and offset of a label whose data never changes.
pub fn read_only_label(globals: &Globals, symbol: Symbol) -> Option<(DataId, u32)> {
    data_label(globals, symbol).filter(|&(block, _)| globals.data[block].section == SectionKind::ReadOnly)
}

impl<'a> Sets<'a> {
    pub fn new(globals: &'a Globals) -> Self {
        let mut blocks = SecondaryMap::<DataId, BlockIndex>::new();
        for (block, offset) in globals.symbols.keys().filter_map(|symbol| read_only_label(globals, symbol)) {
            blocks[block].labels.push(offset);
        }
        for (block, index) in blocks.iter_mut().filter(|(_, index)| !index.labels.is_empty()) {
            index.labels.sort_unstable();
            index.addresses.clone_from(&globals.data[block].addresses);
            index.addresses.sort_by_key(|address| address.at);
        }
        let mut this =
            Self { globals, blocks, sets: PrimaryMap::new(), ids: Default::default(), results: Default::default() };
        let any = Words::of_numbers(Progression::ANY);
        let fixed = [Words::default(), any.clone(), Words { is_wild: true, ..any }].map(|words| this.intern(words));
        debug_assert!(fixed == [SetId::EMPTY, SetId::ANY, SetId::WILD]);
        this
    }

    pub fn words(&self, set: SetId) -> &Words {
        &self.sets[set]
    }

    fn intern(&mut self, words: Words) -> SetId {
        *self.ids.entry(Rc::new(words)).or_insert_with_key(|words| self.sets.push(words.clone()))
    }

    /// `compute` gives new words, or else one of the fixed sets.
    fn remembered(&mut self, operation: Operation, compute: impl FnOnce(&Self) -> Result<Words, SetId>) -> SetId {
        if let Some(&known) = self.results.get(&operation) {
            return known;
        }
        let result = compute(self).map_or_else(|fixed| fixed, |words| self.intern(words));
        self.results.insert(operation, result);
        result
    }

    pub fn immediate(&mut self, def: ValueDef) -> SetId {
        match def {
            ValueDef::Const(word) => self.intern(Words::of_numbers(Progression::exactly(word as i32))),
            ValueDef::Address(symbol, offset) => {
                let addresses = [(Pointee { symbol, is_stray: false }, Progression::exactly(offset))].into();
                self.intern(Words { addresses, ..Words::default() })
            }
            ValueDef::Undefined => SetId::EMPTY,
            _ => SetId::ANY,
        }
    }

    pub fn merge(&mut self, mut inputs: Vec<SetId>) -> SetId {
        inputs.sort_unstable();
        inputs.dedup();
        match inputs[..] {
            [only] | [SetId::EMPTY, only] => return only,
            _ if inputs.contains(&SetId::WILD) => return SetId::WILD,
            _ => {}
        }
        self.remembered(Operation::Merge(inputs.clone()), |this| {
            let mut merged = Words::default();
            for words in inputs.into_iter().map(|input| this.words(input)) {
                words.numbers.into_iter().for_each(|numbers| merged.add_numbers(numbers));
                words.addresses.iter().for_each(|(&pointee, &offsets)| merged.add_address(pointee, offsets));
                merged.has_strays |= words.has_strays;
                merged.are_loaded |= words.are_loaded;
                merged.has_odd_entry |= words.has_odd_entry;
            }
            Ok(merged)
        })
    }

    pub fn binary(&mut self, op: BinaryOp, a: SetId, b: SetId) -> SetId {
        if a == SetId::EMPTY || b == SetId::EMPTY {
            return SetId::EMPTY;
        }
        self.remembered(Operation::Binary(op, a, b), |this| {
            let (a, b) = (this.words(a), this.words(b));
            let as_number = |words: &Words| match words.has_own_addresses() || words.has_strays {
                true => Progression::ANY,
                false => words.numbers.unwrap_or(Progression::ANY),
            };
            match (op, a.has_own_addresses(), b.has_own_addresses()) {
                (BinaryOp::Add | BinaryOp::Sub, ..) if a.is_wild || b.is_wild => Err(SetId::WILD),
                (BinaryOp::Add, true, true) | (BinaryOp::Sub, _, true) => Err(SetId::WILD),
                (BinaryOp::Add, true, false) => Ok(a.advanced(as_number(b))),
                (BinaryOp::Add, false, true) => Ok(b.advanced(as_number(a))),
                (BinaryOp::Sub, true, false) => Ok(a.advanced(as_number(b).negated())),
                _ => Ok(Words::of_numbers(as_number(a).binary(op, as_number(b)))),
            }
        })
    }

    /// The words at some addresses plus an offset. A null pointer among them is taken never to be used.
    pub fn load(&mut self, from: SetId, offset: i32) -> SetId {
        if from == SetId::EMPTY {
            return SetId::EMPTY;
        }
        self.remembered(Operation::Load(from, offset), |this| {
            let from = this.words(from);
            if !from.has_own_addresses() || from.numbers.is_some_and(|numbers| numbers != Progression::ZERO) {
                return Err(SetId::ANY);
            }
            let (mut loaded, mut scanned) = (Words { are_loaded: true, ..Words::default() }, FxHashSet::default());
            for (&Pointee { symbol, is_stray }, offsets) in &from.addresses {
                let offsets = offsets.plus(Progression::exactly(offset));
                let label = read_only_label(this.globals, symbol);
                let is_read = label.is_some_and(|label| this.read(label, offsets, is_stray, &mut loaded, &mut scanned));
                if !is_read && !is_stray {
                    return Err(SetId::ANY);
                }
            }
            Ok(loaded)
        })
    }

    /// Adds the words at some offsets from a label, and gives whether there is any such word. `scanned` has the words
    /// whose addresses have been added as strays.
    fn read(
        &self,
        (block, label): (DataId, u32),
        offsets: Progression,
        is_stray: bool,
        loaded: &mut Words,
        scanned: &mut FxHashSet<(DataId, Progression)>,
    ) -> bool {
        let (size, labels) = (self.globals.data[block].size, &self.blocks[block].labels);
        let places = offsets.plus(Progression::exactly(label as i32)).within(size);
        let starts = |from: u32, to: u32| {
            let (from, to) = (i64::from(from), i64::from(to).min(i64::from(size) - 3));
            let (first, end) = match places.stride {
                0 => (places.offset.max(from), to.min(places.offset + 1)),
                stride => (from + (places.offset - from).rem_euclid(stride), to),
            };
            (first..end).step_by(places.stride.max(1) as usize).map(|at| at as u32)
        };
        let next = labels.get(labels.partition_point(|&other| other <= label)).copied().unwrap_or(size);
        // An address that finds no word under its own label, such as one at the end, is meant for the others.
        let is_elsewhere = starts(label, next).next().is_none();
        let (from, to) = if is_elsewhere { (0, size) } else { (label, next) };
        if !is_stray {
            starts(from, to).for_each(|at| self.read_word(block, at, false, loaded));
        }
        if (is_stray || (from, to) != (0, size) && places.stride != 0) && scanned.insert((block, places)) {
            loaded.has_strays = true;
            starts(0, size).for_each(|at| self.read_word(block, at, true, loaded));
        }
        starts(from, to).next().is_some()
    }

    /// A word that holds only a part of an address is no use as a callee or as a pointer, and is left out.
    fn read_word(&self, block: DataId, at: u32, is_stray: bool, loaded: &mut Words) {
        let addresses = &self.blocks[block].addresses;
        match addresses.get(addresses.partition_point(|held| held.at + 4 <= at)).filter(|held| held.at < at + 4) {
            Some(held) if held.at == at => {
                loaded.add_address(Pointee { symbol: held.symbol, is_stray }, Progression::exactly(held.offset));
            }
            None if !is_stray => {
                let byte = |index: u32| self.globals.data[block].bytes.get((at + index) as usize).copied().unwrap_or(0);
                let word = i32::from_le_bytes([0, 1, 2, 3].map(byte));
                loaded.add_numbers(Progression::exactly(word));
                loaded.has_odd_entry |= word & 1 == 1;
            }
            _ => {}
        }
    }
}
