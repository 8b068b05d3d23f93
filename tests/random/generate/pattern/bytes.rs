//! Work on memory in small pieces that could be done in larger ones.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

/// A part of an integer: where it is in memory, and its lowest bit.
#[derive(Clone, Copy)]
struct Piece {
    offset: u64,
    shift: u64,
}

impl Generator<'_> {
    /// The type of a whole, that of its pieces, and the pieces: in either byte order, and perhaps with one out of place.
    fn pieces(&mut self) -> (Type, Type, Vec<Piece>) {
        let (whole, part, count) = self.pick(&[
            (32, 8, 4),
            (32, 8, 4),
            (32, 8, 4),
            (32, 8, 2),
            (32, 8, 3),
            (16, 8, 2),
            (32, 16, 2),
            (64, 8, 8),
            (64, 32, 2),
        ]);
        let (step, is_big_endian) = (u64::from(part / 8), self.chance(40));
        let (start, lowest) = (step * self.below(4), 8 * self.below((u64::from(whole / 8) - step * count) + 1));
        let piece = |index| Piece {
            offset: start + step * index,
            shift: lowest + 8 * step * if is_big_endian { count - 1 - index } else { index },
        };
        let mut pieces: Vec<_> = (0..count).map(piece).collect();
        let [one, other] = [(); 2].map(|()| self.rng.below(pieces.len()));
        match self.below(12) {
            0 => pieces[one].offset += step,
            1 => pieces[one].shift = pieces[other].shift,
            2 => pieces[one].shift ^= 1,
            3 | 4 => pieces.swap(one, other),
            5 | 6 => pieces.reverse(),
            _ => {}
        }
        (Type::Integer(whole), Type::Integer(part), pieces)
    }

    /// A store among the first bytes at `base`, by way of an address that may not show it.
    fn store_near(&mut self, base: &Expr, list: &mut Vec<Statement>) {
        let offset = word(self.below(8));
        let address = base.clone().with("add", self.maybe_hidden(50, offset, list));
        list.push(store(address, self.expression(WORD, 1).resized("zx", BYTE)));
    }

    pub(super) fn word_from_pieces(&mut self, list: &mut Vec<Statement>) {
        let (base, (whole, part, pieces)) = (self.leaf(Type::Pointer), self.pieces());
        let (join, sum) = (self.pick(&["or", "or", "or", "add", "xor"]), self.own_with(constant(whole, 0), list));
        for Piece { offset, shift } in pieces {
            let piece = self.own_with(load(part, base.clone().by("add", offset)), list);
            let widened = piece.resized(if self.chance(7) { "sx" } else { "zx" }, whole);
            list.push(assign(&sum, sum.clone().with(join, widened.by("shl", shift))));
            if self.chance(7) {
                self.store_near(&base, list);
            }
        }
        list.push(self.accumulation(sum));
    }

    pub(super) fn word_into_pieces(&mut self, list: &mut Vec<Statement>) {
        let (base, (whole, part, pieces)) = (self.leaf(Type::Pointer), self.pieces());
        let (value, right) = (self.other(whole, 1), self.pick(&["shrl", "shrl", "shra"]));
        // A value that is loaded anew for each piece may be changed by the stores.
        let value = if self.chance(15) { load(whole, base.clone()) } else { self.own_with(value, list) };
        for Piece { offset, shift } in pieces {
            list.push(store(base.clone().by("add", offset), value.clone().by(right, shift).resized("zx", part)));
            match self.below(20) {
                0 => self.store_near(&base, list),
                1 => {
                    let offset = word(self.below(8));
                    let address = base.clone().with("add", self.maybe_hidden(50, offset, list));
                    list.push(self.accumulation(load(BYTE, address)));
                }
                _ => {}
            }
        }
        list.push(self.accumulation(load(WORD, base)));
    }

    /// A loop that copies, combines or fills, upwards or downwards, with a source that may overlap its destination.
    pub(super) fn copy_loop(&mut self, list: &mut Vec<Statement>) {
        let ty = Type::Integer(self.pick(&[8, 8, 8, 16, 32, 32]));
        let (count, stride) = (self.below(21), ty.bytes() * self.pick(&[1, 1, 1, 1, 1, 1, 1, 2]));
        let (count, spread) = (count.min(64 / stride), self.pick(&[3, 6, 20 / ty.bytes() + 1]));
        let [to, from] = [0, self.pick(&[0, 0, 0, 80])].map(|far| {
            let offset = word(far + ty.bytes() * self.below(spread));
            arena(8).with("add", self.maybe_hidden(60, offset, list))
        });
        let (is_down, is_walking) = (self.chance(25), self.chance(50));
        let (first, direction) = if is_down { (count * stride, "sub") } else { (0, "add") };
        let [to, from] = [to, from].map(|base| self.own_with(base.by("add", first), list));
        let filler = if self.chance(50) {
            constant(ty, self.pick(&[0, u64::MAX, 0x5a5a_5a5a, 0x5a5a, 0x5a]))
        } else {
            self.leaf(ty)
        };
        let count = self.maybe_hidden(60, word(count), list);
        self.count_to(count, list, |this, index, body| {
            let at = |base: &Expr| {
                if is_walking { base.clone() } else { base.clone().with(direction, index.clone().by("mul", stride)) }
            };
            let value = match this.below(8) {
                0 | 1 => filler,
                2 => load(ty, at(&to)).with(this.pick(&["xor", "add"]), load(ty, at(&from))),
                3 => load(ty, from.clone()),
                _ => load(ty, at(&from)),
            };
            body.push(store(at(&to), value));
            if this.chance(15) {
                body.push(this.accumulation(load(ty, at(&from))));
            }
            if is_walking {
                body.extend([&to, &from].map(|pointer| advance(pointer, direction, stride)));
            }
        });
        if self.chance(40) {
            list.push(self.accumulation(load(ty, to)));
        }
    }

    /// A loop that ends at a byte of some kind or at a difference, and whose position is used afterwards.
    pub(super) fn search_loop(&mut self, list: &mut Vec<Statement>) {
        let (start, length) = (self.below(100), self.below(14));
        list.push(store(arena(start + length), constant(BYTE, 0)));
        let (index, pointer) = (self.own_with(word(0), list), self.own_with(arena(start), list));
        let here = load(BYTE, if self.chance(50) { pointer.clone() } else { arena(start).with("add", index.clone()) });
        let is_found = match self.below(3) {
            0 => here.clone().is("ne", load(BYTE, arena(start + self.below(2)).with("add", index.clone()))),
            1 => here.clone().by("and", 7).is("eq", constant(BYTE, self.below(8))),
            _ => here.clone().resized("sx", WORD).is("lt", word(self.below(100).wrapping_neg())),
        };
        let condition = match self.chance(50) {
            true => here.is("ne", constant(BYTE, 0)),
            false => index.clone().is("ltu", self.maybe_hidden(70, word(length), list)),
        };
        let exit = [self.straight(1), vec![Statement::Break]].concat();
        let step = vec![advance(&index, "add", 1), advance(&pointer, "add", 1)];
        list.push(Statement::Loop { condition, step, body: vec![guarded(is_found, exit)] });
        let found = if self.chance(50) { index } else { load(BYTE, pointer) };
        list.push(self.accumulation(found));
    }

    /// Loads and stores of neighbouring words in any order, perhaps far from their base, which then moves on.
    pub(super) fn neighbouring_words(&mut self, list: &mut Vec<Statement>) {
        let far = self.pick(&[0, 0, 0, 0, 120, 1016, 4088, 18368, 248u64.wrapping_neg(), 1016u64.wrapping_neg()]);
        let start = self.constant(Type::Pointer);
        let base = start.clone().with("sub", self.hidden(word(far), list));
        let (base, count) = (self.own_with(base, list), 2 + self.below(5));
        let values: Vec<_> = (0..count).map(|_| self.steady(WORD, |input| input)).collect();
        for is_load in self.pick(&[[true, false], [true, false], [false, true], [false, false]]) {
            let mut order: Vec<_> = (0..values.len()).collect();
            if self.chance(40) {
                order.swap(0, self.rng.below(values.len()));
            }
            let skipped = self.pick(&[0, 0, 4, 8]);
            for index in order {
                let (address, value) =
                    (base.clone().by("add", far.wrapping_add(skipped + 4 * index as u64)), &values[index]);
                list.push(if is_load { assign(value, load(WORD, address)) } else { store(address, value.clone()) });
                match self.below(16) {
                    0 => self.store_near(&start, list),
                    1 => list.push(self.accumulation(load(WORD, start.clone().by("add", 4)))),
                    2 => list.push(advance(value, "xor", 0x55)),
                    _ => {}
                }
            }
            if self.chance(40) {
                list.push(advance(&base, "add", 4 * self.pick(&[count, count, 1]).min(4)));
            }
        }
        list.extend(values.into_iter().map(|value| self.accumulation(value)));
    }
}
