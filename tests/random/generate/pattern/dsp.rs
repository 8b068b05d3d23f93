//! The DSP operators, their plain spellings, and arithmetic on carries.

use crate::dsp::{FORMULAS, Gives};
use crate::generate::Generator;
use crate::program::*;

const WIDE: Type = Type::Integer(64);

impl Generator<'_> {
    /// A few formulas, each of which may take the results of those before it, or their halves.
    pub(super) fn dsp_formulas(&mut self, list: &mut Vec<Statement>) {
        self.on_inputs(list, |this, inputs| {
            let mut words = inputs.to_vec();
            let mut total = word(0);
            for _ in 0..2 + this.below(3) {
                let value = this.formula(&words);
                let folded = if value.ty == WIDE { value.clone().with("xor", value.by("shrl", 32)) } else { value };
                total = total.with(this.pick(&["add", "sub", "xor"]), folded.clone().resized("zx", WORD));
                if words.len() == inputs.len() {
                    words.push(folded.resized("zx", WORD));
                }
            }
            total
        });
    }

    fn formula(&mut self, words: &[Expr]) -> Expr {
        let formula = self.rng.pick(&FORMULAS[..]);
        let ty = if formula.gives == Gives::Int64 { WIDE } else { WORD };
        // A word's halves may be both factors.
        let words = if self.chance(20) { &words[..1] } else { words };
        let operands = (0..4).filter(|index| formula.text.contains(&format!("${index}"))).map(|index| {
            let input = self.rng.pick(words).clone();
            match self.below(6) {
                _ if index == 2 && ty == WIDE => input.resized("sx", WIDE).with("mul", self.constant(WIDE)),
                0 | 1 => self.half(input),
                2 => self.constant(WORD),
                _ => input,
            }
        });
        Expr { ty, kind: Kind::Operation(&formula.text), operands: operands.collect() }
    }
}
