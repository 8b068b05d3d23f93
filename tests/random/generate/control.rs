//! Branches, switches, loops and gotos.

use super::Generator;
use super::build::guarded;
use crate::program::*;

/// The parts of a loop that make it end.
pub(super) struct Counting {
    pub start: Vec<Statement>,
    pub condition: Expr,
    pub step: Vec<Statement>,
    /// An address that moves with the count.
    element: Option<(Type, Expr)>,
}

impl Generator<'_> {
    pub(super) fn conditional(&mut self) -> Statement {
        let (condition, then) = (self.condition(), self.body(3));
        let otherwise = if self.chance(50) { self.body(2) } else { vec![] };
        Statement::If { condition, likely: self.chance(10).then(|| self.chance(50)), then, otherwise }
    }

    pub(super) fn switch(&mut self) -> Statement {
        let span = self.pick(&[4, 4, 8, 16]);
        let low_bits = self.any_integer(1).by("and", span - 1);
        let ty = low_bits.ty;
        let (stride, base) = match self.below(4) {
            0 => (self.below(1000) | 1, 0),
            1 => (1, self.pick(&[1, 100, 250, 0x7fff_fffe, u64::MAX - 2])),
            _ => (1, 0),
        };
        let is_plain = (stride, base) == (1, 0);
        let value = if is_plain { low_bits } else { low_bits.by("mul", stride).by("add", base) };
        let (highest, has_default) = ((is_plain && self.chance(40)).then_some(span - 1), self.chance(60));
        let is_promise = highest.is_some() && !has_default;
        let mut cases = vec![vec![]; 2 + self.rng.below(4)];
        for case in 0..span {
            if is_promise || self.chance(75) {
                let arm = self.rng.below(cases.len());
                cases[arm].push((case * stride).wrapping_add(base) & ty.mask());
            }
        }
        let arms = cases.into_iter().filter(|cases| !cases.is_empty()).map(|cases| (cases, self.body(1))).collect();
        Statement::Switch { value, highest, arms, default: has_default.then(|| self.body(1)) }
    }

    pub(super) fn early_exit(&mut self, list: &mut Vec<Statement>) {
        let exits = self.scope.exits.clone();
        let exit = match self.below(4) {
            0..=2 if !exits.labels.is_empty() => Statement::Goto(self.pick(&exits.labels)),
            0 | 1 if exits.is_in_loop => Statement::Break,
            2 if exits.is_in_loop => Statement::Continue,
            _ if exits.is_held => return,
            _ => self.jump().unwrap_or_else(|| Statement::Return(self.results())),
        };
        // Leaving the procedure hides all that it has computed, so that is made rarer.
        let condition = match exit {
            Statement::Return(_) => operation("&&", WORD, [self.comparison(0), self.comparison(1)]),
            _ => self.condition(),
        };
        list.push(guarded(condition, vec![exit]));
    }

    pub(super) fn counter(&mut self, ty: Type) -> Var {
        let counter = self.new_variable(ty);
        self.scope.procedure.variables[counter].initial = constant(ty, 0);
        self.scope.read_only.push(counter);
        counter
    }

    pub(super) fn new_label(&mut self) -> usize {
        self.scope.label_count += 1;
        self.scope.label_count
    }

    /// A count of iterations, which is often small or 0, and often unknown to the compiler.
    pub(super) fn trips(&mut self, ty: Type) -> Expr {
        let most = if self.scope.exits.is_in_loop { 3 } else { self.pick(&[7, 15]) };
        if self.chance(50) { constant(ty, self.below(most + 2)) } else { self.expression(ty, 1).by("and", most) }
    }

    pub(super) fn counting(&mut self) -> Counting {
        let element_type = self.integer_type();
        if self.features.memory && self.chance(30) {
            return self.walking(element_type);
        }
        let ty = if self.chance(70) { WORD } else { self.integer_type() };
        let (trips, stride) = (self.trips(ty), self.pick(&[1, 1, 1, 1, 2, 3, 4]));
        // Far from 0, the count passes or nears the ends of the signed and unsigned ranges.
        let low =
            if self.chance(70) { 0 } else { self.pick(&[1, 5, u64::MAX - 3, u64::MAX - 70, (ty.mask() >> 1) - 3]) };
        let (counter, limit) = (self.counter(ty), self.counter(ty));
        let distance = if stride == 1 { trips } else { trips.by("mul", stride) };
        let high = if low == 0 { distance } else { distance.by("add", low) };
        let is_down = self.chance(30);
        let (first, last, step, name) = match is_down {
            true => (high, constant(ty, low), "sub", self.pick(&["ne", "ne", "gtu", "gt", "ge"])),
            false => (constant(ty, low), high, "add", self.pick(&["ltu", "ltu", "ltu", "ne", "lt", "leu", "le"])),
        };
        let index = self.read(counter).resized("zx", WORD).by("mul", element_type.bytes().min(4));
        let has_element = self.features.memory && low <= 5 && stride <= 2;
        Counting {
            start: vec![Statement::Assign(limit, last), Statement::Assign(counter, first)],
            condition: operation(name, WORD, [self.read(counter), self.read(limit)]),
            step: vec![Statement::Assign(counter, self.read(counter).by(step, stride))],
            element: has_element.then(|| (element_type, constant(Type::Pointer, 4 * self.below(8)).with("add", index))),
        }
    }

    /// A pointer that walks up or down the arena.
    fn walking(&mut self, element_type: Type) -> Counting {
        let (base, trips) = (constant(Type::Pointer, 4 * self.below(12)), self.trips(WORD));
        let (pointer, end) = (self.counter(Type::Pointer), self.counter(Type::Pointer));
        // Other statements use pointer variables for words.
        let stride = element_type.bytes().max(4);
        let far = base.clone().with("add", trips.by("mul", stride));
        let (first, last, step, name) =
            if self.chance(25) { (far, base, "sub", "gtu") } else { (base, far, "add", "ltu") };
        Counting {
            start: vec![Statement::Assign(end, last), Statement::Assign(pointer, first)],
            condition: operation(self.pick(&[name, "ne"]), WORD, [self.read(pointer), self.read(end)]),
            step: vec![Statement::Assign(pointer, self.read(pointer).by(step, stride))],
            element: Some((element_type, self.read(pointer))),
        }
    }

    pub(super) fn repetition(&mut self, list: &mut Vec<Statement>) {
        let Counting { start, condition, mut step, element } = self.counting();
        let is_tested_last = self.features.gotos && self.chance(30);
        let was_in_loop = self.scope.exits.is_in_loop;
        self.scope.exits.is_in_loop |= !is_tested_last;
        let mut body = self.body(4);
        self.scope.exits.is_in_loop = was_in_loop;
        if let Some((ty, address)) = element {
            let (sum, extend) = (self.target(WORD, &[]), self.pick(&["zx", "sx"]));
            let loaded = load(ty, address.clone());
            body.insert(
                0,
                Statement::Assign(sum, self.read(sum).by("mul", 3).with("add", loaded.resized(extend, WORD))),
            );
            if self.chance(50) {
                let address = address.by("add", self.pick(&[0, 0, 4, 8, 64]));
                body.push(Statement::Store { ty, access: Access::Plain, address, value: self.expression(ty, 1) });
            }
        }
        if self.chance(25) {
            let follower = self.target(WORD, &[]);
            step.push(Statement::Assign(follower, self.read(follower).with("add", self.other(WORD, 0))));
        }
        list.extend(start);
        if is_tested_last {
            let top = self.new_label();
            let again = guarded(condition.clone(), vec![Statement::Goto(top)]);
            list.push(guarded(condition, [vec![Statement::Label(top)], body, step, vec![again]].concat()));
        } else {
            list.push(Statement::Loop { condition, step, body });
        }
    }

    /// Labelled pieces that go to one another at will, which makes loops with several entries. Fuel limits going back.
    pub(super) fn tangle(&mut self, list: &mut Vec<Statement>) {
        let fuel = self.counter(WORD);
        list.push(Statement::Assign(fuel, self.trips(WORD)));
        let labels: Vec<_> = (0..3 + self.below(2)).map(|_| self.new_label()).collect();
        list.push(guarded(self.condition(), vec![Statement::Goto(self.pick(&labels[1..labels.len() - 1]))]));
        let enclosing = self.scope.exits.labels.clone();
        for (index, &label) in labels.iter().enumerate() {
            list.push(Statement::Label(label));
            if index + 1 == labels.len() {
                break;
            }
            self.scope.exits.labels = [&enclosing, &labels[index + 1..]].concat();
            list.extend(self.body(2));
            if index + 2 < labels.len() && self.chance(50) {
                list.push(guarded(self.condition(), vec![Statement::Goto(self.pick(&labels[index + 2..]))]));
            } else {
                let has_fuel = operation("ne", WORD, [self.read(fuel), constant(WORD, 0)]);
                let condition =
                    if self.chance(50) { has_fuel } else { operation("&&", WORD, [has_fuel, self.condition()]) };
                let back = Statement::Goto(self.pick(&[labels[0], labels[0], label]));
                list.push(guarded(condition, vec![Statement::Assign(fuel, self.read(fuel).by("sub", 1)), back]));
            }
        }
        self.scope.exits.labels = enclosing;
    }
}
