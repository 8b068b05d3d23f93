//! Choices of constants, and tests whose answers follow from earlier ones.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::generate::expression::COMPARISONS;
use crate::program::*;

impl Generator<'_> {
    /// A switch, or nearly the same as a chain of tests.
    pub(super) fn switch_or_chain(
        &mut self,
        value: &Expr,
        arms: Vec<(Vec<u64>, Vec<Statement>)>,
        default: Option<Vec<Statement>>,
    ) -> Statement {
        if self.chance(60) {
            return Statement::Switch { value: value.clone(), highest: None, arms, default };
        }
        let mut chain = default.unwrap_or_default();
        for (cases, body) in arms.into_iter().rev() {
            let name = if self.chance(90) { "eq" } else { self.pick(&["le", "leu"]) };
            let tests = cases.into_iter().map(|case| value.clone().is(name, constant(value.ty, case)));
            chain = vec![branch(tests.reduce(|any, test| any.is("||", test)).unwrap(), body, chain)];
        }
        chain.remove(0)
    }

    /// An integer at or near which something changes: a sign, a width, or the length of an instruction.
    fn edge(&mut self, ty: Type) -> u64 {
        self.pick(&[
            0,
            0,
            0,
            3,
            32,
            48,
            128,
            256,
            0x8000,
            0x1_0000,
            1 << 31,
            1 << 32,
            u64::MAX - 127,
            ty.mask() / 2 + 1,
        ]) & ty.mask()
    }

    /// Cases that only choose constants, which may lie on a line, or fit a few bits. Every case is tried.
    pub(super) fn constant_choice(&mut self, list: &mut Vec<Statement>) {
        let (ty, span) = (self.integer_type(), self.pick(&[3, 4, 6, 9, 14, 33]));
        let (lowest, stride) =
            (self.edge(ty).wrapping_sub(self.pick(&[0, 0, 2])), if span < 9 { self.pick(&[1, 1, 1, 2, 4]) } else { 1 });
        self.sweep(constant(ty, lowest.wrapping_sub(2)), span * stride + 4, list, |this, value, body| {
            let (density, mut arms) = (if span > 14 { 20 } else { this.pick(&[60, 100]) }, vec![]);
            let cases = (0..span).filter(|&case| case == 0 || case == span - 1 || this.chance(density));
            for case in cases.collect::<Vec<_>>() {
                arms.push((vec![lowest.wrapping_add(case * stride) & ty.mask()], vec![]));
            }
            if this.chance(25) {
                arms = vec![(arms.into_iter().flat_map(|arm| arm.0).collect(), vec![])];
            }
            let (mut default, mut chosen) = (vec![], vec![]);
            for _ in 0..=this.below(2) {
                let before = this.any_integer(0);
                let variable = this.own_with(before, body);
                let (slope, mask) =
                    (this.pick(&[1, 4, u64::MAX]), this.pick(&[0, 0, 1, 15, 0xff, 0x1ff, 0xffff, u64::MAX]));
                let bias = this.pick(&[0, 0, 7, (mask / 2 + 1).wrapping_neg()]);
                for (cases, arm) in &mut arms {
                    let is_on_line = mask == 0 && this.chance(95);
                    let bits = if is_on_line { cases[0].wrapping_mul(slope) } else { this.rng.bits() & mask };
                    arm.push(assign(&variable, constant(variable.ty, bits.wrapping_add(bias))));
                }
                default.push(assign(&variable, this.other(variable.ty, 0)));
                chosen.push(variable);
            }
            if this.chance(15) {
                let odd = this.rng.below(arms.len());
                arms[odd].1.extend(this.straight(1));
            }
            if this.chance(25) {
                let pointer = this.own_with(arena(0), body);
                let places = [data(this.variable_block(4), 0), arena(8), arena(20)];
                arms.iter_mut().for_each(|arm| arm.1.push(assign(&pointer, this.rng.pick(&places).clone())));
                chosen.push(load(WORD, pointer));
            }
            if this.chance(30) {
                let again = this.compared(&[value.clone(), constant(ty, lowest.wrapping_add(span / 2))]);
                default.push(guarded(again, vec![this.accumulation(value.clone())]));
            }
            let default = this.chance(60).then_some(default);
            body.push(this.switch_or_chain(value, arms, default));
            body.extend(chosen.into_iter().map(|value| this.accumulation(value)));
        });
    }

    /// A value for which of two conditions hold, made by branches, by arithmetic or by a callee.
    fn flag(&mut self, [first, second]: [Expr; 2], list: &mut Vec<Statement>) -> Expr {
        let [yes, no] =
            self.pick(&[[1, 0], [1, 0], [0, 1], [u64::MAX, 0], [0, u64::MAX - 21], [256, 0], [2, 1]]).map(word);
        match self.below(6) {
            0 => select(first, yes, no),
            1 => first.with(self.pick(&["and", "or", "xor", "add", "sub"]), second),
            2 => operation("neg", WORD, [first]).with("and", self.other(WORD, 0)),
            3 => {
                let callee = self.helper(&[WORD; 2], |this, given, body| {
                    body.push(guarded(given[0].clone(), vec![Statement::Return(vec![yes.clone()])]));
                    body.extend(this.straight(1));
                    body.push(guarded(given[1].clone(), vec![Statement::Return(vec![no])]));
                    vec![if this.chance(50) { yes } else { this.digest() }]
                });
                self.result_of(callee, vec![first, second], list)
            }
            _ => {
                let flag = self.own_with(no, list);
                let value = if self.chance(50) { yes } else { second };
                let then = [self.straight(1), vec![assign(&flag, value)]].concat();
                list.push(guarded(first, then));
                flag
            }
        }
    }

    /// A test whose outcome is kept in a value, which is tested later.
    pub(super) fn test_through_value(&mut self, list: &mut Vec<Statement>) {
        let ty = self.integer_type();
        let edge = self.edge(ty);
        self.sweep(constant(ty, edge.wrapping_sub(2)), 5, list, |this, value, body| {
            let operands = [value.clone(), constant(ty, edge)];
            let conditions = [(); 2].map(|()| this.compared(&operands));
            let flag = this.flag(conditions, body).resized("zx", this.pick(&[WORD, WORD, BYTE]));
            let flag = this.own_with(flag, body);
            for _ in 0..=this.below(2) {
                this.maybe_interrupt(30, body);
                let bound = constant(flag.ty, this.below(2));
                let condition = if this.chance(50) { flag.clone() } else { this.compared(&[flag.clone(), bound]) };
                let [then, otherwise] =
                    [flag.clone(), this.compared(&operands)].map(|seen| vec![this.accumulation(seen.by("add", 5))]);
                body.push(branch(condition, then, otherwise));
            }
        });
    }

    /// A comparison that gives -1, 0 or 1, and tests of that.
    pub(super) fn three_way(&mut self, list: &mut Vec<Statement>) {
        let (ty, (less, greater)) = (
            self.integer_type(),
            self.pick(&[("lt", "gt"), ("ltu", "gtu"), ("lt", "ne"), ("ltu", "gt"), ("le", "gt")]),
        );
        let edge = self.edge(ty);
        let other = self.maybe_hidden(80, constant(ty, edge), list);
        let callee = self.helper(&[ty; 2], |this, given, body| {
            let [is_less, is_greater] = [less, greater].map(|name| given[0].clone().is(name, given[1].clone()));
            vec![match this.below(4) {
                0 => is_greater.with("sub", is_less),
                1 => select(is_less, word(u64::MAX), is_greater),
                2 => given[0].clone().resized("zx", WORD).with("sub", given[1].clone().resized("zx", WORD)),
                _ => {
                    body.push(guarded(is_less, vec![Statement::Return(vec![word(u64::MAX)])]));
                    is_greater
                }
            }]
        });
        self.finished[callee].modifiers.retain(|&modifier| modifier != "noinline");
        let far = self.pick(&[0, 0, ty.mask() / 2 + 1]);
        self.sweep(constant(ty, (edge ^ far).wrapping_sub(2)), 5, list, |this, value, body| {
            let order = this.result_of(callee, vec![value.clone(), other], body);
            let mut tests = vec![this.accumulation(word(1))];
            for arm in 2..4 {
                tests =
                    vec![branch(this.compared(&[order.clone(), word(0)]), vec![this.accumulation(word(arm))], tests)];
            }
            body.extend(tests);
        });
    }

    /// Under tests of a value against constants, operations that could be simpler if it is in some range.
    pub(super) fn range_from_branch(&mut self, list: &mut Vec<Statement>) {
        let ty = if self.chance(70) { WORD } else { self.integer_type() };
        let (edge, other_edge) = (self.edge(ty), self.edge(ty));
        self.sweep(constant(ty, edge.wrapping_sub(4)), 9, list, |this, value, body| {
            let near = |this: &mut Self, edge: u64| constant(ty, edge.wrapping_add(this.below(5)).wrapping_sub(2));
            let [then, otherwise] = [3, 1].map(|count| {
                let mut arm = vec![];
                for _ in 0..count {
                    let moved = value.clone().by("add", this.pick(&[0, 0, 1, 2, u64::MAX, edge.wrapping_neg()]));
                    let (part, extend) = (Type::Integer(this.pick(&[8, 16])), this.pick(&["zx", "sx"]));
                    let seen = match this.below(7) {
                        0 | 1 => moved.resized("zx", part).resized(extend, ty),
                        2 => moved.by("and", edge.wrapping_sub(1)),
                        3 => moved.by(this.pick(&["quot", "rem", "modu", "shra"]), this.pick(&[2, 3, 4])),
                        4 => moved.resized(extend, Type::Integer(64)).by("add", 1),
                        5 => moved
                            .by("mul", this.pick(&[2, u64::MAX]))
                            .is(this.pick(&COMPARISONS), near(this, edge.wrapping_mul(2))),
                        _ => moved.is(this.pick(&COMPARISONS), near(this, edge)),
                    };
                    arm.push(this.accumulation(seen));
                }
                arm
            });
            let mut condition = value.clone().is(this.pick(&COMPARISONS), near(this, edge));
            match this.below(4) {
                0 => condition = value.clone().with("sub", near(this, edge)).is("ltu", constant(ty, 1 + this.below(4))),
                1 | 2 => {
                    let bound = this.pick(&[edge, other_edge]);
                    let second = value.clone().is(this.pick(&COMPARISONS), near(this, bound));
                    condition = condition.is(this.pick(&["&&", "&&", "||", "and", "or"]), second);
                }
                _ => {}
            }
            body.push(branch(condition, then, otherwise));
        });
    }

    /// A value that is held between two bounds, which may be those of a narrower integer, signed or not.
    pub(super) fn clamp(&mut self, list: &mut Vec<Statement>) {
        let high = (1u64 << self.pick(&[4, 7, 8, 15, 16])) - self.pick(&[1, 1, 1, 1, 0]);
        let low = self.pick(&[0, 0, !high, !high, high.wrapping_neg(), 1]);
        let first = word(self.pick(&[low, high, 1 << 31]).wrapping_sub(2));
        self.sweep(first, 5, list, |this, value, body| {
            let held = this.own_with(value.clone(), body);
            let mut limits =
                [(low, this.pick(&["lt", "lt", "le", "ltu"])), (high, this.pick(&["gt", "gt", "ge", "gtu"]))];
            limits.rotate_left(this.rng.below(2));
            for (bound, name) in limits {
                let tested = if this.chance(50) { value } else { &held };
                let is_beyond = tested.clone().is(name, word(bound).by("add", this.chance(15).into()));
                body.push(match this.chance(50) {
                    true => assign(&held, select(is_beyond, word(bound), held.clone())),
                    false => guarded(is_beyond, vec![assign(&held, word(bound))]),
                });
            }
            body.push(this.accumulation(held));
        });
    }
}
