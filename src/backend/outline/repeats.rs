//! Finds the repeated sequences of a text, and chooses among them.
//!
//! The places where equal sequences of n letters begin are split by the next letter, and a place that is left alone
//! drops out. That walks the branching part of the text's suffix trie, to a bounded depth. Then the sequence that saves
//! the most is taken, again and again. Taking one can only lessen what another saves, so a gain is recomputed only when
//! it comes to the top of the heap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::text::{Form, Text};
use crate::backend::code::{NARROW, WIDE};

/// In instructions. A longer repeat is outlined in parts.
const LONGEST: usize = 48;

pub struct Repeat {
    /// Ascending.
    pub starts: Vec<usize>,
    pub length: usize,
}

/// Sequences whose places do not overlap.
pub fn choose(text: &Text) -> Vec<Repeat> {
    let mut chooser = Chooser::new(text);
    let candidates = chooser.candidates();
    let ranked = candidates.iter().enumerate().map(|(index, repeat)| (chooser.gain(repeat), Reverse(index)));
    let mut heap: BinaryHeap<_> = ranked.collect();
    let mut chosen = Vec::new();
    while let Some((promised, Reverse(index))) = heap.pop() {
        let repeat = chooser.free_part(&candidates[index]);
        match chooser.gain(&repeat) {
            ..=0 => {}
            gain if gain < promised => heap.push((gain, Reverse(index))),
            _ => {
                repeat.starts.iter().for_each(|&start| chooser.is_taken[start..start + repeat.length].fill(true));
                chosen.push(repeat);
            }
        }
    }
    chosen
}

struct Chooser<'a> {
    text: &'a Text,
    /// Sums over the letters before each: of `bytes_here`, of `bytes_outlined`, and of those that allow no call.
    sums: Vec<[u32; 3]>,
    is_taken: Vec<bool>,
}

impl<'a> Chooser<'a> {
    fn new(text: &'a Text) -> Self {
        let mut sums = vec![[0; 3]];
        for (index, letter) in text.letters.iter().enumerate() {
            let [here, outlined, barred] = sums[index];
            sums.push([
                here + letter.bytes_here,
                outlined + letter.bytes_outlined,
                barred + u32::from(!letter.allows_call),
            ]);
        }
        Self { text, sums, is_taken: vec![false; text.letters.len()] }
    }

    fn sums_over(&self, start: usize, length: usize) -> [u32; 3] {
        std::array::from_fn(|column| self.sums[start + length][column] - self.sums[start][column])
    }

    /// Every sequence that would save bytes if it were the only one.
    fn candidates(&self) -> Vec<Repeat> {
        let letters = &self.text.letters;
        let starts = (0..letters.len()).filter(|&start| letters[start].may_begin).collect();
        let (mut pending, mut found) = (vec![Repeat { starts, length: 0 }], Vec::new());
        while let Some(Repeat { mut starts, length }) = pending.pop() {
            starts.retain(|&start| length == 0 || letters.get(start + length).is_some_and(|next| next.continues));
            let next = |start: &usize| letters[start + length].number;
            starts.sort_by_key(next);
            for same in starts.chunk_by(|a, b| next(a) == next(b)).filter(|same| same.len() > 1) {
                let length = length + 1;
                let is_usable = |&start: &usize| {
                    let ([bytes, _, barred], last) = (self.sums_over(start, length), &letters[start + length - 1]);
                    bytes > WIDE && last.may_end && (last.form == Form::Ending || barred == 0)
                };
                let usable = Repeat { starts: same.iter().copied().filter(is_usable).collect(), length };
                if self.gain(&usable) > 0 {
                    found.push(usable);
                }
                if length < LONGEST {
                    pending.push(Repeat { starts: same.to_vec(), length });
                }
            }
        }
        found
    }

    /// The places of a sequence that overlap neither one another nor any that is taken.
    fn free_part(&self, &Repeat { ref starts, length }: &Repeat) -> Repeat {
        let mut free: Vec<usize> = Vec::new();
        for &start in starts {
            if free.last().is_none_or(|last| last + length <= start)
                && !self.is_taken[start..start + length].contains(&true)
            {
                free.push(start);
            }
        }
        Repeat { starts: free, length }
    }

    fn gain(&self, &Repeat { ref starts, length }: &Repeat) -> i32 {
        let Some(&first) = starts.first() else { return 0 };
        let saved: u32 = starts.iter().map(|&start| self.sums_over(start, length)[0] - WIDE).sum();
        let way_back = if self.text.letters[first + length - 1].form == Form::Plain { NARROW } else { 0 };
        saved as i32 - (self.sums_over(first, length)[1] + way_back) as i32
    }
}
