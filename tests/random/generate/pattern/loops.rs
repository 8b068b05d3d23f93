//! Loops that can be counted, split, threaded or relieved of their stores.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::generate::control::Counting;
use crate::generate::data::Use;
use crate::generate::expression::COMPARISONS;
use crate::operations::apply;
use crate::program::*;

/// More trips than this would use up the evaluator's fuel.
const MOST_TRIPS: usize = 40;

impl Generator<'_> {
    /// A counter of any width that nears, reaches or passes a place where it, or its low word, wraps.
    pub(super) fn wrapping_counter(&mut self, list: &mut Vec<Statement>) {
        let ty = Type::Integer(self.pick(&[8, 8, 16, 32, 64, 64]));
        // C keeps a narrow counter in a word, or widens it for each test.
        let (seen_as, extend) = (if ty.bits() < 32 && self.chance(60) { WORD } else { ty }, self.pick(&["zx", "sx"]));
        let widened = |bits| apply(extend, ty, seen_as, &[bits]).unwrap();
        let is_tested_last = self.chance(30);
        let (first, last, stride, name) = loop {
            let edge = self.pick(&[0, 0, ty.mask() / 2 + 1, 1 << 32, 1 << 31, 256, 20]);
            let stride = self.pick::<u64>(&[1, 1, 1, 2, 3, 4, 7, 64]).wrapping_mul(self.pick(&[1, 1, u64::MAX]));
            let trips = self.below(12);
            let first = edge.wrapping_sub(stride.wrapping_mul(self.below(trips + 2))) & ty.mask();
            let last = widened(first.wrapping_add(stride.wrapping_mul(trips)) & ty.mask());
            let (last, name) =
                (last.wrapping_add(self.pick(&[0, 0, 1, u64::MAX])) & seen_as.mask(), self.pick(&COMPARISONS));
            let values = std::iter::successors(Some(first), |bits| Some(bits.wrapping_add(stride) & ty.mask()));
            let mut tested = values.skip(is_tested_last.into()).take(MOST_TRIPS);
            match tested.position(|bits| apply(name, seen_as, WORD, &[widened(bits), last]) == Some(0)) {
                Some(trips) if trips > 0 || self.chance(10) => break (first, last, stride, name),
                _ => {}
            }
        };
        let (first, last) =
            (self.maybe_hidden(30, constant(ty, first), list), self.maybe_hidden(35, constant(seen_as, last), list));
        let is_kept_wide = self.chance(50);
        let counter = self.own_with(if is_kept_wide { first.resized(extend, seen_as) } else { first }, list);
        let step =
            vec![assign(&counter, counter.clone().by("add", stride).resized("zx", ty).resized(extend, counter.ty))];
        let condition = counter.clone().resized(extend, seen_as).is(name, last);
        let mut body = vec![];
        for _ in 0..=self.below(2) {
            let value = match self.below(5) {
                0 => word(1),
                1 => load(BYTE, arena(0).with("add", counter.clone().resized("zx", BYTE).resized("zx", WORD))),
                2 => counter.clone().resized(self.pick(&["zx", "sx"]), Type::Integer(64)).by("mul", 12),
                _ => counter.clone().resized(self.pick(&["zx", "sx"]), WORD),
            };
            body.push(self.accumulation(value));
        }
        if is_tested_last {
            let body = [body, step, vec![guarded(not(condition), vec![Statement::Break])]].concat();
            list.push(Statement::Loop { condition: word(1), step: vec![], body });
        } else {
            list.push(Statement::Loop { condition, step, body });
        }
        if self.chance(50) {
            list.push(self.accumulation(counter));
        }
    }

    /// A nest whose inner loop starts, ends or steps by the outer counter, which may double or halve.
    pub(super) fn dependent_nest(&mut self, list: &mut Vec<Statement>) {
        let size = 1 + self.below(8);
        let limit = self.maybe_hidden(25, word(size), list);
        let (first, test, last, (direction, amount)) = match self.below(5) {
            0 => (word(1), "leu", limit.clone(), ("shl", 1)),
            1 => (limit.clone(), "ne", word(0), ("shrl", 1)),
            2 => (limit.clone(), "gt", word(0), ("sub", 1)),
            _ => (word(self.below(2)), "ltu", limit.clone(), ("add", 1)),
        };
        let (outer, inner) = (self.own_with(first, list), self.own(WORD));
        let (start, end, stride) = match self.below(5) {
            0 => (outer.clone().by("add", self.below(2)), limit, word(1)),
            1 => (word(0), limit.with("sub", outer.clone()), word(1)),
            2 => (word(0), limit, outer.clone().by("add", (direction == "add").into())),
            _ => (word(self.below(2)), outer.clone(), word(1)),
        };
        let ty = Type::Integer(self.pick(&[8, 16, 32, 32]));
        let indices = [
            inner.clone(),
            outer.clone(),
            outer.clone().with("add", inner.clone()),
            outer.clone().with("sub", inner.clone()),
        ];
        let [to, from] = [(); 2].map(|()| {
            arena(self.pick(&[64, 64, 128])).with("add", self.rng.pick(&indices).clone().by("mul", ty.bytes()))
        });
        let value = load(ty, to.clone()).by("mul", 3).with("add", load(ty, from));
        let mut work = vec![if self.chance(60) { store(to, value) } else { self.accumulation(value) }];
        if self.chance(25) {
            let exit = self.rng.pick(&[Statement::Break, Statement::Continue]).clone();
            work.insert(0, guarded(self.compared(&[inner.clone(), outer.clone()]), vec![exit]));
        }
        let condition = inner.clone().is(self.pick(&["ltu", "lt", "leu", "le"]), end);
        let step = vec![assign(&inner, inner.clone().with("add", stride))];
        let mut body = vec![assign(&inner, start), Statement::Loop { condition, step, body: work }];
        if self.chance(40) {
            body.push(self.accumulation(inner));
        }
        list.push(Statement::Loop {
            condition: outer.clone().is(test, last),
            step: vec![advance(&outer, direction, amount)],
            body,
        });
    }

    /// A loop that wears a value down to 0 and counts its trips, as one that counts bits or digits does.
    pub(super) fn bit_loop(&mut self, list: &mut Vec<Statement>) {
        let ty = self.integer_type();
        let start = if self.chance(15) { self.hidden(constant(ty, 0), list) } else { self.other(ty, 0) };
        let (value, count) = (self.own_with(start, list), self.own_with(word(0), list));
        let next = match self.below(5) {
            0 => value.clone().with("and", value.clone().by("sub", 1)),
            1 => value.clone().by("divu", 10),
            2 => value.clone().by("shl", self.pick(&[1, 4])),
            _ => value.clone().by("shrl", self.pick(&[1, 1, 7])),
        };
        let amount =
            if self.chance(70) { word(self.pick(&[1, 1, 3])) } else { value.clone().by("and", 1).resized("zx", WORD) };
        let (name, bound) = self.pick(&[("ne", 0), ("ne", 0), ("gtu", 1), ("gt", 0)]);
        let body = vec![assign(&count, count.clone().with("add", amount)), assign(&value, next)];
        list.push(Statement::Loop { condition: value.clone().is(name, constant(ty, bound)), step: vec![], body });
        list.push(self.accumulation(count.with("add", value.resized("zx", WORD).by("shl", 8))));
    }

    /// A loop that tests the same thing each time, unless something in the loop changes it.
    pub(super) fn invariant_condition(&mut self, list: &mut Vec<Statement>) {
        let Counting { start, condition, step, .. } = self.counting();
        let (variable, address) = (self.steady(WORD, |input| input), self.address(WORD, Access::Plain, Use::Update));
        let is_in_memory = self.chance(40);
        let tested = if is_in_memory { load(WORD, address.clone()) } else { variable.clone() }.by("and", 3);
        let body = self.loop_body(|this, body| {
            for _ in 0..=this.below(2) {
                let mut test = this.compared(&[tested.clone(), word(1)]);
                if this.chance(25) {
                    test = operation(this.pick(&["&&", "||"]), WORD, [this.comparison(0), test]);
                }
                let [then, otherwise] = [(); 2].map(|()| if this.chance(70) { this.straight(1) } else { this.body(1) });
                body.push(match this.below(6) {
                    0 => Statement::Switch {
                        value: tested.clone(),
                        highest: None,
                        arms: vec![(vec![0], then), (vec![1, 3], otherwise)],
                        default: None,
                    },
                    1 => guarded(test, [then, vec![Statement::Break]].concat()),
                    _ => branch(test, then, otherwise),
                });
            }
            if this.chance(25) {
                let mut change = vec![];
                if is_in_memory {
                    this.overwrite(address, &mut change)
                } else {
                    change.push(advance(&variable, "add", 1))
                }
                body.push(guarded(this.condition(), change));
            }
        });
        list.extend(start);
        list.push(Statement::Loop { condition, step, body });
    }

    /// A loop that stores to one place, always or sometimes, among its exits and among things that may look there.
    pub(super) fn store_with_exits(&mut self, list: &mut Vec<Statement>) {
        let (ty, label) = (self.integer_type(), self.new_label());
        let base = if self.chance(50) { data(self.variable_block(8), 0) } else { self.leaf(Type::Pointer) };
        let (place, trips) = (self.own_with(base, list), self.trips(WORD));
        let offset = word(self.pick(&[0, 0, 4]));
        let alias = place.clone().with("add", self.maybe_hidden(60, offset, list));
        self.count_to(trips, list, |this, index, body| {
            for turn in 0..3 + this.below(3) {
                let value =
                    if this.chance(70) { load(ty, place.clone()).by("mul", 3).by("add", 1) } else { this.other(ty, 1) };
                let (update, when) = (store(place.clone(), value), word(this.below(6)));
                match if turn == 1 { this.below(3) } else { this.below(10) } {
                    0 | 1 => body.push(update),
                    2 => body.push(guarded(this.compared(&[index.clone(), when]), vec![update])),
                    3..=5 => {
                        let exit =
                            this.rng.pick(&[Statement::Break, Statement::Continue, Statement::Goto(label)]).clone();
                        body.push(guarded(index.clone().is("eq", when), vec![exit]));
                    }
                    6 => this.early_exit(body),
                    7 if this.chance(50) => this.inspect(alias.clone(), body),
                    7 => this.overwrite(alias.clone(), body),
                    8 => this.count_to(word(2), body, |_, _, inner| inner.push(update)),
                    _ => body.extend(this.straight(1)),
                }
            }
        });
        list.extend([self.accumulation(word(1)), Statement::Label(label), self.accumulation(load(ty, place))]);
    }

    /// A loop around a switch on a state, which the arms mostly set to constants.
    pub(super) fn state_machine(&mut self, list: &mut Vec<Statement>) {
        let (ty, states, base) = (self.pick(&[WORD, WORD, BYTE]), 2 + self.below(4), self.pick(&[0, 0, 10]));
        let cell = self.chance(30).then(|| data(self.variable_block(4), 0));
        let state = cell.clone().map_or_else(|| self.own(ty), |cell| load(ty, cell));
        let set = |value| match &cell {
            Some(cell) => store(cell.clone(), value),
            None => assign(&state, value),
        };
        let first = self.maybe_hidden(40, constant(ty, base), list);
        list.push(set(first));
        let (text, trips) = (self.constant(Type::Pointer), self.hidden(word(14), list));
        self.count_to(trips, list, |this, index, body| {
            let input = this.own_with(load(BYTE, text.with("add", index.clone())), body);
            let mut arms = vec![];
            for current in 0..states {
                let [one, other] = [(); 2].map(|()| constant(ty, base + this.below(states + 1)));
                let (test, mut arm) =
                    (input.clone().by("and", 1 << this.below(4)), vec![this.accumulation(word(current))]);
                this.maybe_interrupt(15, &mut arm);
                arm.push(match this.below(7) {
                    0 => set(one),
                    1 => set(select(test, one, other)),
                    2 => set(state.clone().by("add", 1)),
                    3 => set(input.clone().by("and", 3).resized("zx", ty).by("add", base)),
                    4 => guarded(test, vec![set(one), Statement::Continue]),
                    _ => branch(test, vec![set(one)], vec![set(other)]),
                });
                arms.push((vec![base + current], arm));
            }
            let default = vec![this.accumulation(state.clone()), set(constant(ty, base))];
            body.push(this.switch_or_chain(&state, arms, Some(default)));
            if this.chance(40) {
                body.push(this.accumulation(state.clone()));
            }
        });
        list.push(self.accumulation(state));
    }

    /// A nest with more live values than registers, of which the inner loop uses a few, with calls on its rare paths.
    pub(super) fn crowded_nest(&mut self, list: &mut Vec<Statement>) {
        let values: Vec<_> = (0..8 + self.below(8)).map(|_| self.steady(WORD, |input| input)).collect();
        let callee = self.helper(&[WORD, WORD], |this, given, body| {
            body.extend(this.straight(1));
            vec![this.digest().with("add", given[0].clone()).with("xor", given[1].clone())]
        });
        let stir = |this: &mut Self, index: &Expr, used: &[Expr], list: &mut Vec<Statement>| {
            for _ in 0..2 + this.below(3) {
                let [target, one, other] = [(); 3].map(|()| this.rng.pick(used).clone());
                if this.chance(25) {
                    let (is_rare, then) = (
                        index.clone().is("eq", word(this.below(3))),
                        vec![this.invoke(code(callee), vec![one, other], &[target])],
                    );
                    list.push(Statement::If {
                        condition: is_rare,
                        likely: this.chance(50).then_some(false),
                        then,
                        otherwise: vec![],
                    });
                } else if this.chance(30) {
                    // Values change places, or one is replaced by a constant, on some trips or on all.
                    let (kept, last) = (this.own(WORD), this.other(WORD, 0));
                    let last = if this.chance(25) { last } else { kept.clone() };
                    let moves = vec![
                        assign(&kept, target.clone()),
                        assign(&target, one.clone()),
                        assign(&one, other.clone()),
                        assign(&other, last),
                    ];
                    list.extend(if this.chance(50) { vec![guarded(index.clone().by("and", 1), moves)] } else { moves });
                } else {
                    list.push(assign(&target, target.clone().with("add", one.with("xor", other.by("rotl", 5)))));
                }
            }
        };
        let [outer, inner] = [(); 2].map(|()| self.hidden(word(3), list));
        self.count_to(outer, list, |this, index, body| {
            for _ in 0..=this.below(2) {
                stir(this, index, &values, body);
                let used = &values[this.rng.below(values.len() - 3)..];
                this.count_to(inner.clone(), body, |this, index, body| stir(this, index, used, body));
            }
        });
        let sum = values.into_iter().fold(word(0), |sum, value| sum.by("rotl", 1).with("add", value));
        list.push(self.accumulation(sum));
    }

    /// A loop that loads what an earlier trip has loaded or stored, or passes values along a row of variables. It has
    /// further counters, which are read afterwards, and may leave early or act on its index.
    pub(super) fn carried_values(&mut self, list: &mut Vec<Statement>) {
        let (ty, trips) = (Type::Integer(self.pick(&[8, 16, 32, 32])), word(self.below(21)));
        let trips = if self.chance(20) { self.leaf(WORD).by("and", 3) } else { self.maybe_hidden(65, trips, list) };
        let [base, alias] = [0, ty.bytes() * self.below(3)]
            .map(|offset| arena(64).with("add", self.maybe_hidden(60, word(offset), list)));
        let row = [(); 3].map(|()| self.steady(ty, |input| input));
        let (follower, pace) = (self.steady(WORD, |input| input), self.other(WORD, 0));
        self.count_to(trips, list, |this, index, body| {
            let element =
                |base: &Expr, back: u64| base.clone().with("add", index.clone().by("sub", back).by("mul", ty.bytes()));
            for _ in 0..=this.below(3) {
                let earlier = load(ty, element(&base, this.below(3)));
                match this.below(8) {
                    0..=2 => body.push(store(element(&base, 0), earlier.by("mul", 3).with("add", row[0].clone()))),
                    3 => body.extend([
                        assign(&row[2], row[1].clone()),
                        assign(&row[1], row[0].clone()),
                        assign(&row[0], earlier),
                    ]),
                    4 => body.push(store(element(&alias, this.below(2)), row[2].clone())),
                    5 => body.push(guarded(earlier.by("and", 15).is("eq", constant(ty, 3)), vec![Statement::Break])),
                    6 => {
                        let arms = (0..3).map(|case| (vec![case], vec![this.accumulation(word(case))])).collect();
                        body.push(this.switch_or_chain(&index.clone().by("and", 3), arms, None));
                    }
                    _ => body.push(this.accumulation(earlier.with("sub", load(ty, element(&base, 0))))),
                }
            }
            body.insert(this.pick(&[0, body.len()]), assign(&follower, follower.clone().with("add", pace)));
        });
        list.extend(row.into_iter().chain([follower]).map(|value| self.accumulation(value)));
    }
}
