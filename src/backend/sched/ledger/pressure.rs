//! How many registers are taken at each point of a region, and by how much that exceeds their number.
//!
//! A count is a byte, offset so that its top bit is set once every register is taken. So a range is counted or changed
//! eight points at a time, in one word. The search spends much of its time here.

use std::ops::Range;

const ONES: u64 = u64::MAX / 255;
const FULL: u8 = 128;

pub struct Pressure {
    /// With a word to spare at the end.
    counts: Vec<u8>,
    /// The sum over all points of the registers that are lacking.
    pub excess: i32,
    /// A count has come near to wrapping, so the change must be taken back.
    pub is_swamped: bool,
    committed: Vec<u8>,
    committed_excess: i32,
    /// Covers the points at which the two differ.
    changed: Range<usize>,
}

/// The first point of each word of a range, with a one in each of the word's bytes that belongs to the range.
fn words(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (start..end).step_by(8).map(move |at| (at, ONES >> (8 * (at + 8).saturating_sub(end))))
}

fn full_among(word: u64, ones: u64) -> i32 {
    ((word >> 7 & ones).wrapping_mul(ONES) >> 56) as i32
}

fn lacking(count: u8) -> i32 {
    count.saturating_sub(FULL).into()
}

impl Pressure {
    pub fn new(points: usize, registers: u8) -> Self {
        let counts = vec![FULL - registers; points + 8];
        Self {
            committed: counts.clone(),
            counts,
            excess: 0,
            is_swamped: false,
            committed_excess: 0,
            changed: points..0,
        }
    }

    fn word(&self, at: usize) -> u64 {
        u64::from_le_bytes(*self.counts[at..].first_chunk().expect("there is a word to spare"))
    }

    fn note_change(&mut self, points: &Range<usize>) {
        self.changed = self.changed.start.min(points.start)..self.changed.end.max(points.end);
    }

    /// How many of these points have no register free. It stops counting once there are `enough`.
    #[inline]
    pub fn full(&self, points: Range<usize>, enough: i32) -> i32 {
        let mut full = 0;
        for (at, ones) in words(points) {
            full += full_among(self.word(at), ones);
            if full >= enough {
                break;
            }
        }
        full
    }

    /// The same for the two points of the instruction at a position.
    pub fn full_around(&self, at: usize) -> i32 {
        self.counts[2 * at..2 * at + 2].iter().map(|&count| i32::from(count >= FULL)).sum()
    }

    /// Takes one register throughout a range, or gives it back.
    #[inline]
    pub fn change(&mut self, points: Range<usize>, takes: bool) {
        self.note_change(&points);
        for (at, ones) in words(points) {
            let old = self.word(at);
            let new = if takes { old.wrapping_add(ones) } else { old.wrapping_sub(ones) };
            self.excess += if takes { full_among(old, ones) } else { -full_among(new, ones) };
            self.is_swamped |= (new >> 7 & new >> 6 & ones) != 0;
            self.counts[at..at + 8].copy_from_slice(&new.to_le_bytes());
        }
    }

    /// The counts of a range, which only mean something beside each other.
    pub fn counts(&self, points: Range<usize>) -> &[u8] {
        &self.counts[points]
    }

    pub fn replace(&mut self, first: usize, counts: &[u8]) {
        let points = first..first + counts.len();
        self.note_change(&points);
        let old = &mut self.counts[points];
        self.excess += old.iter().zip(counts).map(|(&old, &new)| lacking(new) - lacking(old)).sum::<i32>();
        old.copy_from_slice(counts);
    }

    pub fn commit(&mut self) {
        let changed = self.take_changed();
        self.committed[changed.clone()].copy_from_slice(&self.counts[changed]);
        self.committed_excess = self.excess;
    }

    pub fn roll_back(&mut self) {
        let changed = self.take_changed();
        self.counts[changed.clone()].copy_from_slice(&self.committed[changed]);
        (self.excess, self.is_swamped) = (self.committed_excess, false);
    }

    fn take_changed(&mut self) -> Range<usize> {
        let Range { start, end } = std::mem::replace(&mut self.changed, self.counts.len()..0);
        start.min(end)..end
    }
}
