//! Random programs with types: signed integers, structures, arrays, pointers, constants and calls in expressions.
//!
//! They have a tree of their own, since each of their expressions has a source type and may have effects. They are
//! built, run and shrunk as the untyped programs are.

mod evaluate;
mod generate;
mod print;
mod program;
mod shrink;

use crate::run::{Case, Family};
use crate::shrink::Editor;
use program::Program;

impl Family for Program {
    const NAME: &str = "typed";
    const PROGRAMS_IN_AN_IMAGE: u64 = 25;
    const FLAGS: [&str; 2] = [" -DCMM_STRESS_GC -DCMM_STRESS_STACKS", " -DCMM_STRESS_GC"];

    fn generate(seed: u64) -> (Self, String) {
        generate::program(seed)
    }

    fn seed(&self) -> u64 {
        self.seed
    }

    fn source(cases: &[Case<Self>]) -> String {
        print::source(cases)
    }

    fn output(&self) -> Option<String> {
        print::declares_its_locals(self).then(|| evaluate::output(self))?
    }

    fn edited(&self, editor: &mut Editor) -> Option<Self> {
        shrink::edited(self, editor)
    }
}

/// The text of one program.
pub fn source(seed: u64) -> String {
    let (program, output) = generate::program(seed);
    print::source(&[Case { program, output }])
}

#[test]
fn typed_programs_agree_with_the_evaluator() {
    crate::check_family::<Program>(25);
}
