//! The rounds of a cipher: many words that rotate, mix and spill.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

const TRIPS: u64 = 3;

impl Generator<'_> {
    /// A loop over a state of words, with a round key from a table. The near miss writes the table as it goes.
    pub(super) fn cipher_rounds(&mut self, list: &mut Vec<Statement>) {
        let words = if self.chance(40) { 14 + self.below(6) } else { 2 + self.below(5) };
        let state: Vec<Expr> = (0..words).map(|_| self.steady(WORD, |input| input)).collect();
        let section = self.pick(&["rodata", "rodata", "data"]);
        let keys = (0..=TRIPS).map(|_| self.constant(WORD)).collect();
        let table = self.new_block(section, keys);
        let key = self.own_with(data(table, 0), list);
        let trips = self.maybe_hidden(85, word(TRIPS), list);
        self.count_to(trips, list, |this, index, body| {
            for _ in 0..words + this.below(words) {
                let [target, one, other] = [(); 3].map(|()| this.rng.pick(&state).clone());
                match this.below(12) {
                    0 => body.push(assign(&target, one.with("xor", load(WORD, key.clone())))),
                    1 if section == "data" => body.push(store(data(table, this.rng.below(TRIPS as usize)), one)),
                    1 => body.push(this.accumulation(one)),
                    2 => body.push(guarded(index.clone().by("and", 1), vec![assign(&target, this.turned(one))])),
                    3 => this.maybe_interrupt(50, body),
                    4 | 5 => this.sums_with_common_terms([target, one, other], body),
                    _ => body.push(assign(&target, this.mixed(one, other))),
                }
            }
            body.push(advance(&key, "add", 4));
        });
        let turned: Vec<Expr> = state.into_iter().map(|word| self.turned(word)).collect();
        let sum = turned.into_iter().fold(word(0), |sum, value| sum.by("mul", 3).with("add", value));
        list.push(self.accumulation(sum));
    }

    fn turned(&mut self, value: Expr) -> Expr {
        if self.chance(60) {
            value.by(self.pick(&["rotl", "rotr"]), self.pick(&[1, 4, 8, 13, 16, 24, 31]))
        } else {
            value
        }
    }

    fn mixed(&mut self, one: Expr, other: Expr) -> Expr {
        let (one, other) = (self.turned(one), self.turned(other));
        let mixed = match self.below(8) {
            0 => one.with(self.pick(&["add", "sub"]), other),
            1 => one
                .by(self.pick(&["and", "or", "xor"]), self.pick(&[0xff, 0xf0f0_f0f0, 0x3fc, 0x1234_5678]))
                .with("xor", other),
            2 | 3 => one
                .clone()
                .with("xor", self.turned(one).with(self.pick(&["and", "or"]), operation("com", WORD, [other]))),
            _ => one.with("xor", other),
        };
        self.turned(mixed)
    }

    /// Three words, each of which is then the sum of the other two, though no instruction says so.
    fn sums_with_common_terms(&mut self, [a, b, c]: [Expr; 3], list: &mut Vec<Statement>) {
        let pairs = [(&a, &b), (&b, &c), (&a, &c)];
        let [ab, bc, ac] = pairs.map(|(one, other)| self.own_with(one.clone().with("xor", other.clone()), list));
        list.extend([assign(&a, ab.with("add", a.clone())), assign(&b, bc), assign(&c, ac)]);
    }
}
