//! The DSP operators, on a core that has the instructions and on one that has not.

#[path = "../support/dsp.rs"]
mod model;

use model::{FORMULAS, Formula, Gives};

use super::{Case, Random, Row, case, mask, run_as};

/// Widening a result, or shifting a long one, shows whether its type is signed.
fn case_of(formula: &'static Formula) -> Case {
    let third = if formula.gives == Gives::Int64 { "(%zx64(c ^ b) << 32 | %zx64(c))" } else { "c" };
    let text = formula.spelled(&["a", "b", third, "(~c ^ a)"]);
    let model = move |a, b, c| (formula.model)([a, b, c, (!c ^ a) & mask(32)]);
    match formula.gives {
        Gives::Bits32 => case(&format!("int64({text})"), 64, move |[a, b, c]| model(a, b, c) as u32 as u64),
        Gives::Int32 => case(&format!("int64({text})"), 64, move |[a, b, c]| model(a, b, c) as i32 as u64),
        Gives::Int64 => case(&format!("({text}) ^ ({text}) >> 63"), 64, move |[a, b, c]| {
            let sum = model(a, b, (c ^ b) << 32 | c);
            (sum ^ sum >> 63) as u64
        }),
    }
}

/// Words whose bytes, whose halves or which themselves are at edges, and often equal or opposite to another's.
fn operands(random: &mut Random) -> Row {
    let width = 8 << random.below(3);
    (0..32 / width).fold([0; 3], |words, _| {
        let mut lanes = random.integers(width);
        for lane in &mut lanes {
            if random.below(4) == 0 {
                *lane = mask(width - 1) + u64::from(random.below(2));
            }
        }
        if random.below(8) == 0 {
            lanes[1] = (!lanes[0]).wrapping_add(random.below(2).into()) & mask(width);
        }
        [0, 1, 2].map(|at| words[at] << width | lanes[at])
    })
}

#[test]
fn operators() {
    let cases: Vec<Case> = FORMULAS.iter().map(case_of).collect();
    run_as("dsp", ("bits", 32), &cases, operands, &[("mps2-an386", &["-O2"]), ("mps2-an385", &["-O1"])]);
}
