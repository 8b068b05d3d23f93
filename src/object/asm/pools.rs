//! Places literal pools.
//!
//! This runs before relaxation and takes every piece at its largest, so each load reaches its entry whatever sizes are
//! chosen later. A pool goes after a barrier: the last one that the waiting loads are likely to reach in their narrow
//! form. Where no barrier comes within the wide form's reach, it is an island, with a branch over it. Entries are in
//! the order of their first uses, which are at least a word apart, so only the first can be too far from its load.

use rustc_hash::FxHashMap;

use super::pieces::{Piece, PieceKind, Pieces};
use crate::target::{Cond, Constant, Label};

/// The wide load's reach, less the rounding of the pc, an island's branch and the padding.
const WIDE_REACH: u32 = 4095 - 12;

/// The narrow load's reach, less a margin for branches that turn out wide.
const LIKELY_NARROW_REACH: u32 = 960;

pub fn place(pieces: &mut Pieces) {
    if !pieces.list.iter().any(|piece| matches!(piece.kind, PieceKind::Literal { .. })) {
        return;
    }
    let list = std::mem::take(&mut pieces.list);
    let largest = |group: &[Piece]| (group.len(), group.iter().map(|piece| piece.kind.largest()).sum());
    let groups: Vec<(usize, u32)> = list.chunk_by(|_, next| next.glued).map(largest).collect();
    let runs = list.split_inclusive(|piece| piece.is_barrier);
    let runs: Vec<u32> = runs.map(|run| run.iter().map(|piece| piece.kind.size(0)).sum()).collect();
    let mut later_runs = runs.into_iter().skip(1);

    let entries = FxHashMap::default();
    let mut placer = PoolPlacer { pieces, most: 0, least: 0, waiting: Vec::new(), first_use: (0, 0), entries };
    let mut list = list.into_iter();
    for (count, largest) in groups {
        if !placer.waiting.is_empty() && placer.most + largest - placer.first_use.0 > WIDE_REACH {
            placer.flush(true);
        }
        for piece in list.by_ref().take(count) {
            let is_barrier = piece.is_barrier;
            placer.add(piece);
            if is_barrier {
                let next_barrier = placer.least + later_runs.next().unwrap_or(0);
                if next_barrier + 4 * placer.waiting.len() as u32 - placer.first_use.1 > LIKELY_NARROW_REACH {
                    placer.flush(true);
                }
            }
        }
    }
    placer.flush(false);
}

struct PoolPlacer<'a> {
    pieces: &'a mut Pieces,
    /// Bounds on the size of what has been placed.
    most: u32,
    least: u32,
    waiting: Vec<(Label, Constant)>,
    /// `most` and `least` at the first load that waits.
    first_use: (u32, u32),
    /// Each constant's latest entry, with `most` there once it is placed.
    entries: FxHashMap<Constant, (Label, Option<u32>)>,
}

impl PoolPlacer<'_> {
    fn add(&mut self, mut piece: Piece) {
        if let PieceKind::Literal { constant, entry, .. } = &mut piece.kind {
            *entry = Some(self.entry_for(*constant));
        }
        self.most += piece.kind.largest();
        self.least += piece.kind.size(0);
        self.pieces.list.push(piece);
    }

    fn entry_for(&mut self, constant: Constant) -> Label {
        if let Some(&(label, placed)) = self.entries.get(&constant)
            && placed.is_none_or(|placed| self.most - placed <= WIDE_REACH)
        {
            return label;
        }
        if self.waiting.is_empty() {
            self.first_use = (self.most, self.least);
        }
        let label = self.pieces.new_label();
        self.waiting.push((label, constant));
        self.entries.insert(constant, (label, None));
        label
    }

    fn flush(&mut self, code_follows: bool) {
        let (Some(last), false) = (self.pieces.list.last(), self.waiting.is_empty()) else { return };
        let (item, is_island) = (last.item, code_follows && !last.is_barrier);
        let piece = |kind| Piece::new(kind, item, true);
        let after = self.pieces.new_label();
        if is_island {
            self.add(piece(PieceKind::Branch(Cond::Always, after)));
        }
        self.add(piece(PieceKind::PoolStart));
        for (label, constant) in std::mem::take(&mut self.waiting) {
            self.entries.insert(constant, (label, Some(self.most)));
            self.add(piece(PieceKind::Label(label)));
            self.add(piece(PieceKind::Word(constant)));
        }
        if is_island {
            self.add(piece(PieceKind::Label(after)));
        }
    }
}
