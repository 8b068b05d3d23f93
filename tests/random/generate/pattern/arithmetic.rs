//! Arithmetic that is long as C writes it, and short on the machine.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

const HALF: Type = Type::Integer(16);
const WIDE: Type = Type::Integer(64);

impl Generator<'_> {
    /// Appends a loop that gives three words of the arena, other ones each time, to `make`, and keeps what it makes.
    pub(super) fn on_inputs(&mut self, list: &mut Vec<Statement>, make: impl FnOnce(&mut Self, [Expr; 3]) -> Expr) {
        let trips = self.hidden(word(8), list);
        self.count_to(trips, list, |this, index, body| {
            let inputs = [(); 3].map(|()| {
                let address = this.constant(Type::Pointer).with("add", index.clone().by("mul", 4));
                this.own_with(load(WORD, address), body)
            });
            let value = make(this, inputs);
            let statement = [this.accumulation(value)];
            body.extend(this.near_copy(35, &statement));
        });
    }

    /// A signed half of a word, or something that is nearly one.
    pub(super) fn half(&mut self, value: Expr) -> Expr {
        match self.below(10) {
            0..=2 => value.by("shra", self.pick(&[16, 16, 16, 15, 17])),
            3 | 4 => word(self.pick(&[181, 23170, 32767, 32768, !32767, !32768, !1000])),
            5 => value.by("and", 0xffff),
            _ => value.resized("zx", HALF).resized("sx", WORD),
        }
    }

    fn widened(&mut self, value: Expr, extend: &'static str) -> Expr {
        if self.chance(8) { self.leaf(WIDE) } else { value.resized(extend, WIDE) }
    }

    /// Products of halves and of words, their high parts, and sums of them with their carries.
    pub(super) fn products(&mut self, list: &mut Vec<Statement>) {
        self.on_inputs(list, |this, [a, b, c]| {
            let (extend, sum) = (this.pick(&["zx", "sx"]), this.pick(&["add", "add", "sub"]));
            let product = this.widened(a.clone(), extend).with("mul", this.widened(b.clone(), extend));
            match this.below(7) {
                0 => c.with(sum, this.half(a).with("mul", this.half(b))),
                1 => {
                    let (half, count) = (this.half(a), this.pick(&[15, 15, 16, 14, 1]));
                    let high = half.clone().with("mul", b.clone().by("shra", 16)).by("shl", 16 - count);
                    high.with("add", half.with("mul", b.by("and", 0xffff)).by("shra", count))
                }
                2 => {
                    let product = a.resized("sx", WIDE).with("mul", this.half(b).resized("sx", WIDE));
                    c.with(sum, product.by("shra", this.pick(&[16, 16, 15])).resized("zx", WORD))
                }
                3 => c.with(sum, product.by(this.pick(&["shrl", "shra"]), 32).resized("zx", WORD)),
                4 => this.leaf(WIDE).with(sum, product).with("add", this.widened(c, extend)),
                _ => {
                    let [one, other] = if this.chance(50) { [a, b] } else { [this.leaf(WIDE), product] };
                    let total = one.clone().with(sum, other.clone());
                    let carry = total.clone().is("ltu", if this.chance(50) { one } else { other });
                    total.clone().with("xor", c.with("add", carry).resized("zx", total.ty))
                }
            }
        });
    }

    /// Rotations, masks, byte swaps and saturations, spelled with shifts.
    pub(super) fn bit_idioms(&mut self, list: &mut Vec<Statement>) {
        self.on_inputs(list, |this, [a, b, _]| {
            let (count, bits) = (b.clone().by("and", 31), this.pick(&[7, 8, 15, 16]));
            let (most, join) = ((1 << bits) - 1, this.pick(&["or", "or", "xor", "add"]));
            match this.below(6) {
                0 => a.clone().with("shl", count).with(join, a.with("shrl", operation("neg", WORD, [b]).by("and", 31))),
                1 => a.with("and", word(1).with("shl", count).by("sub", 1)),
                2 => a.with("and", this.constant(WORD)).by(this.pick(&["shrl", "shra", "shl"]), this.below(32)),
                3 => {
                    let top = this.pick(&[8, 24, 24]);
                    let byte = |from| a.clone().by("shrl", from).by("and", 0xff).by("shl", top - from);
                    (0..=top).step_by(8).map(byte).reduce(|all, byte| all.with(join, byte)).unwrap()
                }
                4 => {
                    let limit = operation("com", WORD, [a.clone()]).by("shra", 31).by("and", most);
                    select(a.clone().by("and", !most), limit, a)
                }
                _ => {
                    let is_beyond = a.clone().by("add", most + 1).is("gtu", word(2 * most + 1));
                    select(is_beyond, a.clone().by("shra", 31).by("xor", most), a)
                }
            }
        });
    }

    /// A sum of scaled terms, some repeated and some invariant, which may index the arena.
    pub(super) fn long_sum(&mut self, list: &mut Vec<Statement>) {
        let invariants = [(); 2].map(|()| self.steady(WORD, |input| input.by("and", 1)));
        self.on_inputs(list, |this, [a, b, _]| {
            if this.chance(50) {
                return this.sum_of(&[&invariants[..], &[a, b]].concat(), 3);
            }
            let terms = [&invariants[..], &[a.by("and", 1)]].concat();
            let [first, second] = [1, 2].map(|depth| this.sum_of(&terms, depth));
            load(BYTE, arena(128).with("add", first).with(this.pick(&["add", "sub"]), second))
        });
    }

    fn sum_of(&mut self, terms: &[Expr], depth: u32) -> Expr {
        if depth == 0 {
            return if self.chance(25) { word(self.below(4)) } else { self.rng.pick(terms).clone() };
        }
        let sum = self.sum_of(terms, depth - 1).with(self.pick(&["add", "add", "sub"]), self.sum_of(terms, depth - 1));
        match self.below(4) {
            0 => sum.by("shl", 1 + self.below(2)),
            1 => sum.by("mul", self.pick(&[3, 4, u64::MAX])),
            _ => sum,
        }
    }
}
