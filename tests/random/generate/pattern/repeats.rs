//! Code that is written several times, and could be there once.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::program::*;

impl Generator<'_> {
    /// Arms that begin and end with the same statements, and may leave the procedure in the same way. Each arm runs.
    pub(super) fn common_ends(&mut self, list: &mut Vec<Statement>) {
        let arm_count = 2 + self.below(3);
        self.sweep(word(0), arm_count, list, |this, index, body| {
            let lengths = [this.below(3), 1 + this.below(2)];
            let [head, mut tail] = lengths.map(|length| this.straight(length));
            if this.chance(25) {
                this.early_exit(&mut tail);
            }
            let mut arms = vec![];
            for case in 0..arm_count {
                let length = this.below(2);
                arms.push((
                    vec![case],
                    [this.near_copy(25, &head), this.straight(length), this.near_copy(30, &tail)].concat(),
                ));
            }
            let default = arms.pop().map(|arm| arm.1);
            // The head may change what is tested.
            let tested = this.target(WORD, &[]);
            let value = if this.chance(30) { this.read(tested) } else { index.clone() };
            if var(&value) == tested {
                body.push(assign(&value, index.clone()));
            }
            body.push(this.switch_or_chain(&value, arms, default));
        });
    }

    pub(super) fn repeated_sequence(&mut self, list: &mut Vec<Statement>) {
        let length = 1 + self.below(3);
        let sequence = self.straight(length);
        for _ in 0..3 + self.below(2) {
            let copy = self.near_copy(20, &sequence);
            list.extend(if self.chance(40) { vec![guarded(self.condition(), copy)] } else { copy });
            // This keeps the optimiser from reusing what the last copy computed.
            list.push(Statement::Prim { name: "dmb", bits: 0, arguments: vec![], results: vec![] });
        }
    }

    /// Procedures that share a stretch of code, with few or many values live across it, and differ around it.
    pub(super) fn shared_stretch(&mut self, list: &mut Vec<Statement>) {
        let types = vec![WORD; self.pick(&[2, 3, 4, 8, 13])];
        let first = self.helper(&types, |this, given, body| {
            this.scope.read_only.clear();
            let length = 2 + this.below(3);
            body.extend(this.straight(length));
            vec![given.iter().fold(this.digest(), |sum, value| sum.by("rotl", 3).with("add", value.clone()))]
        });
        self.finished[first].modifiers.retain(|&modifier| modifier != "noinline");
        self.finished[first].modifiers.push("noinline");
        for _ in 0..3 {
            let (twin, change) = (self.twin_of(first), Expr { kind: Kind::Variable(self.rng.below(2)), ..word(0) });
            let change = advance(&change, self.pick(&["add", "xor", "mul"]), 1 + self.below(9));
            let body = &mut self.finished[twin].body;
            body.insert(*self.rng.pick(&[0, body.len()]), change);
            let arguments = types.iter().map(|&ty| self.leaf(ty)).collect();
            let result = self.result_of(twin, arguments, list);
            list.push(self.accumulation(result));
        }
    }

    /// So many tests that leave for the same two places that most are out of a short branch's reach.
    pub(super) fn distant_exits(&mut self, list: &mut Vec<Statement>) {
        let (labels, count) = ([(); 2].map(|()| self.new_label()), self.pick::<u64>(&[6, 6, 12, 12, 24, 70]));
        let first = self.pick(&[0, count / 2, count - 3]);
        self.sweep(word(first.wrapping_neg()), 4, list, |this, value, body| {
            for step in 0..count {
                let (name, bound) =
                    this.pick(&[("eq", step.wrapping_neg()), ("eq", step.wrapping_neg()), ("lt", !200), ("gt", step)]);
                body.push(guarded(value.clone().is(name, word(bound)), vec![Statement::Goto(this.pick(&labels))]));
                body.push(this.update_in_place());
            }
            for label in labels {
                body.extend([this.accumulation(word(label as u64)), Statement::Label(label)]);
            }
        });
    }
}
