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
}
