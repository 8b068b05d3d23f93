//! What the slots of a frame may hold at one point of a procedure: the lattice of `root_slots`.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::ir::Block;

/// A set of these bits, one for each thing that some path has left in a slot.
pub type SlotContent = u8;

pub const GCPTR: SlotContent = 1;
/// Any other word, or nothing.
pub const PLAIN: SlotContent = 2;
/// A plain word, but only by way of a doubtful path.
pub const DOUBTFUL: SlotContent = 4;
/// It was no root during a call that may have collected.
pub const STALE: SlotContent = 8;
pub const CONSTANT: SlotContent = 16;
/// A callee, or a store by an index, may have written it since.
pub const EXPOSED: SlotContent = 32;

/// The contents of the slots that are followed. Most blocks change none, and share them.
#[derive(Clone, PartialEq)]
pub struct TrackedSlots(Rc<Vec<SlotContent>>);

impl TrackedSlots {
    pub fn get(&self, index: usize) -> SlotContent {
        self.0[index]
    }

    fn update(&mut self, indices: std::ops::Range<usize>, change: &impl Fn(usize, SlotContent) -> SlotContent) {
        if indices.clone().any(|index| change(index, self.0[index]) != self.0[index]) {
            let words = Rc::make_mut(&mut self.0);
            indices.for_each(|index| words[index] = change(index, words[index]));
        }
    }

    fn join(&mut self, other: &Self) {
        if !Rc::ptr_eq(&self.0, &other.0) {
            self.update(0..other.0.len(), &|index, content| content | other.0[index]);
        }
    }
}

/// A label that some paths have stored.
#[derive(Clone, PartialEq)]
pub struct StoredLabel {
    /// On all of them it has been returned to, or popped.
    pub is_spent: bool,
    /// The slots on those paths alone, if they differ from `FrameState::words`.
    words: Option<TrackedSlots>,
}

#[derive(Clone, PartialEq)]
pub struct FrameState {
    pub words: TrackedSlots,
    /// By slot and return point.
    pub labels: Rc<BTreeMap<(i32, Block), StoredLabel>>,
    /// Stands for all the slots in which gcptrs were stored by an index.
    pub indexed: SlotContent,
    /// The words from this offset up are as the procedure was given them.
    pub intact: i32,
    /// Sp has been raised to this offset on every path.
    pub popped: i32,
}

impl FrameState {
    pub fn on_entry(slots: usize) -> Self {
        let words = TrackedSlots(Rc::new(vec![PLAIN; slots]));
        Self { words, labels: Rc::default(), indexed: 0, intact: 0, popped: 0 }
    }

    pub fn update(&mut self, indices: std::ops::Range<usize>, change: impl Fn(usize, SlotContent) -> SlotContent) {
        self.words.update(indices.clone(), &change);
        if !indices.is_empty() && self.labels.values().any(|label| label.words.is_some()) {
            let views = Rc::make_mut(&mut self.labels).values_mut().filter_map(|label| label.words.as_mut());
            views.for_each(|words| words.update(indices.clone(), &change));
        }
    }

    pub fn labels_in(&self, slots: std::ops::Range<i32>) -> impl Iterator<Item = ((i32, Block), &StoredLabel)> {
        let first = Block::from_u32(0);
        self.labels.range((slots.start, first)..(slots.end, first)).map(|(&key, label)| (key, label))
    }

    pub fn store_label(&mut self, slot: i32, point: Block, is_spent: bool) {
        Rc::make_mut(&mut self.labels).insert((slot, point), StoredLabel { is_spent, words: None });
    }

    pub fn remove_labels(&mut self, slots: std::ops::Range<i32>) {
        for key in self.labels_in(slots).map(|(key, _)| key).collect::<Vec<_>>() {
            Rc::make_mut(&mut self.labels).remove(&key);
        }
    }

    pub fn spend_labels(&mut self, slots: std::ops::Range<i32>) {
        for key in self.labels_in(slots).filter(|(_, label)| !label.is_spent).map(|(key, _)| key).collect::<Vec<_>>() {
            Rc::make_mut(&mut self.labels).entry(key).and_modify(|label| label.is_spent = true);
        }
    }

    /// The labels from `lowest` up at which a callee may come back, each with whether that is doubtful.
    ///
    /// A return point passes the choice on to the labels above it. So those above one that sees the same slots are left
    /// out, which keeps a deep nest of handlers from taking cubic time.
    pub fn choices(&self, lowest: i32, is_doubtful: bool) -> Vec<(i32, Block, bool)> {
        let mut choices = Vec::new();
        // For certain choices and for doubtful ones, the highest slot that needs a path of its own.
        let mut last = [i32::MAX; 2];
        for ((slot, point), label) in self.labels_in(lowest..i32::MAX) {
            let is_doubtful = is_doubtful || label.is_spent;
            if slot <= last[usize::from(is_doubtful)] {
                choices.push((slot, point, is_doubtful));
                if label.words.is_none() {
                    last[usize::from(is_doubtful)..].iter_mut().for_each(|last| *last = slot.min(*last));
                }
            }
        }
        choices
    }

    /// The state without the labels from this slot down.
    pub fn above(&self, slot: i32) -> Self {
        let labels = self.labels_in(slot + 1..i32::MAX).map(|(key, label)| (key, label.clone()));
        Self { labels: Rc::new(labels.collect()), ..self.clone() }
    }

    /// The slots on the paths that have stored this label.
    pub fn words_given(&self, slot: i32, point: Block) -> TrackedSlots {
        self.labels[&(slot, point)].words.as_ref().unwrap_or(&self.words).clone()
    }

    /// Gives whether it has changed.
    pub fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.words.join(&other.words);
        // With the same labels on both sides, those that have no slots of their own follow `words`.
        if self.labels != other.labels {
            let mut labels = BTreeMap::<(i32, Block), StoredLabel>::new();
            for side in [&before, other] {
                for (&key, label) in side.labels.iter() {
                    let words = label.words.as_ref().unwrap_or(&side.words);
                    let joined = labels.entry(key).or_insert(StoredLabel { words: Some(words.clone()), ..*label });
                    joined.is_spent &= label.is_spent;
                    joined.words.iter_mut().for_each(|joined| joined.join(words));
                }
            }
            labels.values_mut().for_each(|label| _ = label.words.take_if(|words| *words == self.words));
            self.labels = Rc::new(labels);
        }
        self.indexed |= other.indexed;
        self.intact = self.intact.max(other.intact);
        self.popped = self.popped.min(other.popped);
        *self != before
    }
}
