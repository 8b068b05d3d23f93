//! Procedures whose calls can all be seen.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

impl Generator<'_> {
    /// Procedures from a word to a word, which are alike or nearly so.
    fn siblings(&mut self, count: usize) -> Vec<usize> {
        let first = self.helper(&[WORD], |this, given, body| {
            body.push(this.accumulation(given[0].clone()));
            let length = 1 + this.below(3);
            body.extend(this.straight(length));
            vec![this.digest()]
        });
        let copies = (1..count).map(|_| self.twin_of(first));
        [first].into_iter().chain(copies).collect()
    }

    pub(super) fn twin_of(&mut self, original: usize) -> usize {
        let mut twin = self.finished[original].clone();
        twin.body = self.near_copy(60, &twin.body);
        self.finished.push(twin);
        self.summaries.push(self.summaries[original].clone());
        self.finished.len() - 1
    }

    pub(super) fn twin_procedures(&mut self, list: &mut Vec<Statement>) {
        if let Some(&original) = self.callable.last()
            && self.chance(40)
        {
            let twin = self.twin_of(original);
            return [original, twin].into_iter().for_each(|callee| self.call(callee, list));
        }
        let mut twins = self.siblings(2);
        // These are twins only if their callees are.
        if self.chance(30) {
            for twin in &mut twins {
                *twin = self.helper(&[WORD], |this, given, body| {
                    vec![this.result_of(*twin, given.to_vec(), body).by("mul", 5)]
                });
            }
        }
        for twin in twins {
            let argument = self.leaf(WORD);
            let result = self.result_of(twin, vec![argument], list);
            list.push(self.accumulation(result));
        }
    }

    /// A procedure that calls what it is given: always the same one, or a choice, or an entry of a table.
    pub(super) fn procedure_argument(&mut self, list: &mut Vec<Statement>) {
        if self.must_stay_bounded() {
            return self.twin_procedures(list);
        }
        let choices: Vec<_> = self.siblings(2).into_iter().map(code).collect();
        let section = self.pick(&["data", "rodata"]);
        let table = data(self.new_block(section, choices.clone()), 0);
        let applier = self.helper(&[Type::Code, WORD], |this, given, body| {
            let (value, trips) = (this.own_with(given[1].clone(), body), word(1 + this.below(2)));
            this.count_to(trips, body, |this, _, body| {
                body.push(this.invoke(given[0].clone(), vec![value.clone()], std::slice::from_ref(&value)));
            });
            vec![value]
        });
        for _ in 0..=self.below(3) {
            if section == "data" && self.chance(25) {
                list.push(guarded(self.condition(), vec![store(table.clone(), choices[1].clone())]));
            }
            let callee = match self.below(8) {
                0 => choices[1].clone(),
                1 => select(self.comparison(0), choices[0].clone(), choices[1].clone()),
                2 => load(Type::Code, table.clone().with("add", self.leaf(WORD).by("and", 4))),
                3 | 4 => load(Type::Code, table.clone()),
                _ => choices[0].clone(),
            };
            let (argument, result) = (self.other(WORD, 0), [self.own(WORD)]);
            list.push(match self.chance(70) {
                true => self.invoke(code(applier), vec![callee, argument], &result),
                false => self.invoke(callee, vec![argument], &result),
            });
            list.push(self.accumulation(result[0].clone()));
        }
    }

    /// A procedure that tests a parameter, for which its callers pass constants. Its second result is nearly always
    /// one constant or one parameter, and a caller may ignore either.
    pub(super) fn mode_argument(&mut self, list: &mut Vec<Statement>) {
        let ty = self.integer_type();
        let modes = [constant(ty, 0), constant(ty, 1), self.constant(ty)];
        let callee = self.helper(&[WORD, ty, WORD], |this, given, body| {
            let usual = if this.chance(50) { this.constant(WORD) } else { given[2].clone() };
            body.push(this.accumulation(given[0].clone()));
            for _ in 0..2 {
                let mode = this.rng.pick(&modes).clone();
                let (condition, mut then) = (this.compared(&[given[1].clone(), mode]), this.straight(1));
                if this.chance(50) {
                    then.push(Statement::Return(vec![
                        this.digest(),
                        if this.chance(70) { usual.clone() } else { this.other(WORD, 0) },
                    ]));
                }
                body.push(guarded(condition, then));
            }
            vec![this.digest(), usual]
        });
        let usual = [self.other(WORD, 0), self.rng.pick(&modes).clone(), self.other(WORD, 0)];
        let is_used = [(); 2].map(|()| self.chance(70));
        for _ in 0..2 + self.below(2) {
            let mut arguments = usual.to_vec();
            arguments[0] = self.leaf(WORD);
            if self.chance(35) {
                let mode = self.rng.pick(&modes).clone();
                arguments[1] = self.maybe_hidden(30, mode, list);
            }
            let results = [(); 2].map(|()| self.own(WORD));
            list.push(self.invoke(code(callee), arguments, &results));
            for (result, is_used) in results.into_iter().zip(is_used) {
                if is_used {
                    list.push(self.accumulation(result));
                }
            }
        }
    }

    /// A ring of small procedures. They hand one argument round, which at most one of them changes, and one of them
    /// may count its calls in memory.
    pub(super) fn mutual_recursion(&mut self, list: &mut Vec<Statement>) {
        if self.must_stay_bounded() {
            return self.mode_argument(list);
        }
        let (first, count, tally) = (self.finished.len(), 1 + self.rng.below(3), data(self.variable_block(4), 0));
        let [changer, counter] = [(); 2].map(|()| self.rng.below(count + 1));
        for member in 0..count {
            self.helper(&[WORD; 3], |this, given, body| {
                let [depth, handed, value] = given.to_vec().try_into().ok().unwrap();
                let base = if this.chance(50) { word(1) } else { handed.clone().with("xor", value.clone()) };
                body.push(guarded(depth.clone().is("eq", word(0)), vec![Statement::Return(vec![base])]));
                if member == counter {
                    body.push(store(tally.clone(), load(WORD, tally.clone()).with("add", handed.clone())));
                }
                let handed = if member == changer { handed.by("add", 1) } else { handed };
                let (arguments, result) = (vec![depth.by("sub", 1), handed, value.by("mul", 3)], this.own(WORD));
                let mut call =
                    this.invoke(code(first + (member + 1) % count), arguments, std::slice::from_ref(&result));
                if let Statement::Call { style, results, .. } = &mut call
                    && this.chance(20)
                {
                    (style.transfer, *results) = (Transfer::Jump, vec![]);
                }
                body.push(call);
                let other = if this.chance(30) { load(WORD, tally.clone()) } else { this.other(WORD, 0) };
                vec![if this.chance(25) {
                    result
                } else {
                    result.with(this.pick(&["add", "sub", "xor", "mul"]), other)
                }]
            });
        }
        let depth = word(self.pick(&[1, 2, 5, 20, 45]));
        let arguments = vec![self.maybe_hidden(60, depth, list), self.constant(WORD), self.leaf(WORD)];
        list.push(store(tally.clone(), self.other(WORD, 0)));
        let result = self.result_of(first, arguments, list);
        list.push(self.accumulation(result.with("add", load(WORD, tally))));
    }
}
