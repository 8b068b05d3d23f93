//! Accesses that are apart, or the same, for reasons that take some proving.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

impl Generator<'_> {
    /// Accesses at indices that take every small value, and are kept apart by their strides or masks, or just fail to be.
    pub(super) fn indexed_neighbours(&mut self, list: &mut Vec<Statement>) {
        let base = if self.chance(40) {
            data(self.variable_block(128), 0)
        } else {
            arena(0).with("add", self.hidden(word(16), list))
        };
        let stride = self.pick(&[2, 4, 8, 8, 12]);
        self.sweep(word(0), 8, list, |this, index, body| {
            let scrambled = this.own_with(index.clone().by("mul", 5).by("shrl", 1), body);
            let places = [(); 3].map(|()| {
                let ty = Type::Integer(this.pick(&[8, 16, 32, 32]).min(8 * stride as u32));
                let scaled = match this.below(5) {
                    0 => word(stride * this.below(5)),
                    1 | 2 => index.clone().by("mul", stride),
                    _ => scrambled.clone().by("and", this.pick(&[1, 3, 3, 6])).by("mul", stride),
                };
                (ty, base.clone().with("add", scaled).by("add", ty.bytes() * this.below(stride / ty.bytes() + 1)))
            });
            for turn in [0, 1, 0, 2, 1, 0] {
                let (ty, address) = places[turn].clone();
                body.push(match this.chance(50) {
                    true => store(address, this.leaf(WORD).with("add", index.clone()).resized("zx", ty)),
                    false => this.accumulation(load(ty, address)),
                });
            }
        });
    }

    /// A load or store where paths join, of a place that some or all of them have used, or may have changed, or choose.
    pub(super) fn access_at_join(&mut self, list: &mut Vec<Statement>) {
        let (ty, start) = (self.integer_type(), self.leaf(Type::Pointer));
        let offset = word(self.pick(&[0, 0, 4]));
        let alias = start.clone().with("add", self.hidden(offset, list));
        let (place, alias) = (self.own_with(start.clone(), list), self.own_with(alias, list));
        let all_store = self.chance(40);
        self.sweep(word(0), 4, list, |this, index, body| {
            let mut arms = vec![];
            for case in 0..2 + this.below(3) {
                let mut arm = vec![];
                if this.chance(15) {
                    arm.push(assign(&place, start.clone().by("add", 8 * this.below(2))));
                }
                let stored = if this.chance(85) { ty } else { this.integer_type() };
                match this.below(3) {
                    0 if !all_store => arm.push(this.accumulation(load(stored, place.clone()))),
                    1 if !all_store => {}
                    _ => arm.push(store(place.clone(), this.other(stored, 1))),
                }
                match this.below(8) {
                    0 => this.overwrite(alias.clone(), &mut arm),
                    1 => this.inspect(alias.clone(), &mut arm),
                    _ => {}
                }
                arms.push((vec![case], arm));
            }
            let default = arms.pop().map(|arm| arm.1);
            body.push(this.switch_or_chain(index, arms, default));
            let last = if this.chance(75) {
                this.accumulation(load(ty, place.clone()))
            } else {
                store(place.clone(), this.leaf(ty))
            };
            body.insert(this.pick(&[0, body.len(), body.len()]), last);
        });
        list.push(self.accumulation(load(ty, place)));
    }
}
