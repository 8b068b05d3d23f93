//! What a program prints, with each object as the number that it holds.

use super::{Callee, Program, Slot, Statement, Transfer, Word};

/// How many throws a program may make, so that its retries end.
pub const THROWS: u32 = 12;

struct Machine<'a> {
    program: &'a Program,
    hash: u32,
    choices: u32,
    objects: u32,
    throws: u32,
}

/// An error is a throw to the label in that slot.
type Outcome = Result<(), Slot>;

pub fn output(program: &Program) -> String {
    let mut machine = Machine { program, hash: 0, choices: program.choices, objects: 0, throws: THROWS };
    let first = machine.make();
    machine.call(0, first);
    format!("{:08x}", machine.hash)
}

impl Machine<'_> {
    fn mix(&mut self, word: u32) {
        self.hash = self.hash.wrapping_mul(31).wrapping_add(word);
    }

    fn choose(&mut self) -> bool {
        self.choices = self.choices.rotate_left(1);
        self.choices & 1 != 0
    }

    fn make(&mut self) -> u32 {
        self.objects += 1;
        self.objects
    }

    fn call(&mut self, procedure: usize, argument: u32) {
        self.block(&self.program.procedures[procedure], &mut vec![0, argument])
            .expect("throws stay in their procedure");
    }

    fn block(&mut self, statements: &[Statement], frame: &mut Vec<u32>) -> Outcome {
        statements.iter().try_for_each(|statement| self.statement(statement, frame))
    }

    /// Gives whether the body threw to the first of its own words.
    fn pushed(&mut self, words: usize, body: &[Statement], frame: &mut Vec<u32>) -> Result<bool, Slot> {
        let own = frame.len();
        frame.resize(own + words, 0);
        let outcome = self.block(body, frame);
        frame.truncate(own);
        if outcome == Err(own) { Ok(true) } else { outcome.map(|()| false) }
    }

    fn statement(&mut self, statement: &Statement, frame: &mut Vec<u32>) -> Outcome {
        match *statement {
            Statement::Store(slot, Word::Object, _) => frame[slot] = self.make(),
            Statement::Store(slot, Word::CopyOf(from), _) => frame[slot] = frame[from],
            Statement::Store(slot, Word::Null | Word::Decoy, _) => frame[slot] = 0,
            Statement::ReadPointer(slot) | Statement::ReadDecoy(slot) => self.mix(frame[slot]),
            Statement::Transfer(callee, how) => self.transfer(callee, how, frame)?,
            Statement::Push(words, ref body) => _ = self.pushed(words, body, frame)?,
            Statement::If(ref yes, ref no) => {
                let arm = if self.choose() { yes } else { no };
                self.block(arm, frame)?;
            }
            Statement::Loop(ref body) => (0..2).try_for_each(|_| self.pushed(1, body, frame).map(drop))?,
            Statement::Try(ref body, ref handler) => {
                if self.pushed(1, body, frame)? {
                    self.block(handler, frame)?;
                }
            }
            Statement::Retry(ref body) => while self.pushed(1, body, frame)? {},
            Statement::Fork(ref arms) => {
                let (layout, reads) = &arms[usize::from(!self.choose())];
                self.block(layout, frame)?;
                self.block(reads, frame)?;
            }
            Statement::UseStack(_, words) => self.mix(words * (words - 1) / 2),
        }
        Ok(())
    }

    fn transfer(&mut self, callee: Callee, how: Transfer, frame: &[u32]) -> Outcome {
        let after = match how {
            Transfer::CallKeeping => Some(self.make()),
            Transfer::Selected | Transfer::Merged => Some(self.choose().into()),
            _ => None,
        };
        match callee {
            Callee::Collector(_) => {}
            Callee::Procedure(index, slot) => self.call(index, frame[slot]),
            Callee::Thrower(slot) if self.choose() && self.throws > 0 => {
                self.throws -= 1;
                return Err(slot);
            }
            Callee::Thrower(_) => {}
        }
        after.into_iter().for_each(|word| self.mix(word));
        Ok(())
    }
}
