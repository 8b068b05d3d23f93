//! Makes programs that keep to a discipline under which nothing leaks, but for one slip if that is asked for.
//!
//! Even variables, blocks and pointer parameters may hold secrets, and odd ones may not. A procedure's frame is of
//! either kind. A *generic* procedure touches no secret but those that it is given, so public callers may use it too.

use super::program::{BLOCKS, Expression, Pointer, Procedure, Program, Statement, Transfer, VARIABLES, WORDS};
use crate::rng::Rng;

struct Generator {
    rng: Rng,
    /// There are `secret` procedures, so public memory is read with `%public`.
    has_secret_procedures: bool,
    is_typed: bool,
    procedures: Vec<Procedure>,
    is_generic: Vec<bool>,
    is_frame_secret: bool,
    is_in_secret_procedure: bool,
    is_in_loop: bool,
    /// How many more places that need something public get it before one does not.
    until_slip: Option<usize>,
}

pub fn program(seed: u64, slips: bool) -> Program {
    let mut rng = Rng::new(seed);
    let count = 2 + rng.below(3);
    let mut generator = Generator {
        has_secret_procedures: rng.below(3) == 0,
        is_typed: seed % 2 == 1,
        until_slip: slips.then(|| rng.below(6 * count)),
        rng,
        procedures: Vec::new(),
        is_generic: Vec::new(),
        is_frame_secret: false,
        is_in_secret_procedure: false,
        is_in_loop: false,
    };
    (0..count).for_each(|index| generator.procedure(index + 1 == count));
    Program { seed, is_typed: generator.is_typed, procedures: generator.procedures }
}

impl Generator {
    fn one_in(&mut self, count: usize) -> bool {
        self.rng.below(count) == 0
    }

    fn slips(&mut self) -> bool {
        let slips = self.until_slip == Some(0);
        self.until_slip = self.until_slip.and_then(|left| left.checked_sub(1));
        slips
    }

    /// Whether what goes to a place of this kind is secret. `%public` is believed, so no slip may belie it.
    fn flowing_to(&mut self, is_secret: bool) -> bool {
        is_secret || !self.has_secret_procedures && self.slips()
    }

    fn procedure(&mut self, is_entry: bool) {
        let is_generic = !is_entry && !self.has_secret_procedures && self.one_in(2);
        self.is_generic.push(is_generic);
        self.is_frame_secret = self.one_in(2);
        self.is_in_secret_procedure =
            self.has_secret_procedures && !is_entry && (self.procedures.is_empty() || self.one_in(2));
        let mut body = Vec::new();
        if is_entry {
            // So that most secret loads find something of the key.
            let spread = |word| {
                Expression::Binary('*', Box::new(Expression::Variable(0)), Box::new(Expression::Constant(2 * word + 1)))
            };
            body.extend(
                (0..WORDS).map(|word| Statement::Store(Pointer::Block(0), Expression::Constant(word), spread(word))),
            );
        }
        body.extend(self.block(5));
        if let Some(callee) = self.procedures.len().checked_sub(1).filter(|&callee| self.may_call(callee)) {
            body.push(self.call(callee));
        }
        body.extend(self.block(3));
        let (result, inlining) = (self.expression(true, 2), *self.rng.pick(&["", "", "inline", "noinline"]));
        self.procedures.push(Procedure { is_secret: self.is_in_secret_procedure, inlining, body, result });
    }

    fn is_in_generic(&self) -> bool {
        self.is_generic[self.procedures.len()]
    }

    fn may_call(&self, callee: usize) -> bool {
        self.is_generic[callee] || !self.is_in_generic()
    }

    fn block(&mut self, most: usize) -> Vec<Statement> {
        (0..1 + self.rng.below(most)).map(|_| self.statement(most / 2)).collect()
    }

    fn of_kind(&mut self, count: usize, is_secret: bool) -> usize {
        2 * self.rng.below(count / 2) + usize::from(!is_secret)
    }

    fn statement(&mut self, inner: usize) -> Statement {
        let is_secret = self.one_in(2);
        let variable = self.of_kind(VARIABLES, is_secret);
        match self.rng.below(12) {
            0 | 1 => Statement::Store(self.pointer(is_secret), self.observed(1), self.flowing(is_secret)),
            2 if is_secret || !self.has_secret_procedures => {
                Statement::Exchange(variable, self.pointer(is_secret), self.flowing(is_secret))
            }
            3 if is_secret || !self.has_secret_procedures => {
                let from = self.flowing_to(is_secret);
                Statement::Copy { to: self.pointer(is_secret), from: self.pointer(from), words: self.observed(1) }
            }
            4 if !self.is_in_generic() => {
                let is_secret = !self.flowing_to(false);
                Statement::Link(Pointer::Block(self.of_kind(BLOCKS, is_secret)))
            }
            5 => {
                let is_secret = !self.flowing_to(false);
                Statement::Point(self.pointer(is_secret))
            }
            6 => Statement::Park(variable, self.flowing(is_secret)),
            7 if inner > 0 => Statement::If(self.observed(2), self.block(inner)),
            8 if inner > 0 && !self.is_in_loop => {
                self.is_in_loop = true;
                let body = self.block(inner);
                self.is_in_loop = false;
                Statement::Twice(body)
            }
            9 | 10 if !self.procedures.is_empty() => match self.rng.below(self.procedures.len()) {
                callee if self.may_call(callee) => self.call(callee),
                _ => self.statement(inner),
            },
            _ => Statement::Assign(variable, self.flowing(is_secret)),
        }
    }

    fn call(&mut self, callee: usize) -> Statement {
        let is_secret = !self.is_generic[callee] || self.one_in(2);
        let first = match self.procedures[callee].is_secret && self.one_in(2) {
            true => Pointer::Key,
            false => self.pointer(is_secret),
        };
        let second = self.flowing_to(false);
        Statement::Call {
            result: self.of_kind(VARIABLES, is_secret),
            callee,
            transfer: *self.rng.pick(&[Transfer::Call, Transfer::Call, Transfer::Jump, Transfer::ManyWords]),
            pointers: [first, self.pointer(second)],
            values: [self.flowing(is_secret), self.flowing(false)],
        }
    }

    fn pointer(&mut self, is_secret: bool) -> Pointer {
        match self.rng.below(6) {
            0 | 1 if is_secret == self.is_frame_secret => Pointer::Frame,
            2 if !self.is_in_generic() => Pointer::Block(self.of_kind(BLOCKS, is_secret)),
            3 if is_secret && !self.is_in_generic() => Pointer::Linked,
            4 if is_secret => Pointer::Returned,
            _ => Pointer::Parameter(usize::from(!is_secret)),
        }
    }

    fn flowing(&mut self, is_secret: bool) -> Expression {
        match (is_secret, self.flowing_to(is_secret)) {
            (false, true) => self.load(true, 0),
            _ => self.expression(is_secret, 2),
        }
    }

    /// A value that shows in the program's time.
    fn observed(&mut self, depth: usize) -> Expression {
        if self.slips() { self.load(true, 0) } else { self.expression(false, depth) }
    }

    fn load(&mut self, is_secret: bool, depth: usize) -> Expression {
        let index = Box::new(if depth == 0 {
            Expression::Constant(self.rng.below(3) as u32)
        } else {
            self.observed(depth - 1)
        });
        match self.one_in(5) {
            true if !is_secret => Expression::Load { from: Pointer::Table, index, is_public: false },
            true if self.is_typed && !self.is_in_generic() => {
                Expression::Load { from: Pointer::Key, index, is_public: false }
            }
            _ => Expression::Load {
                from: self.pointer(is_secret),
                index,
                is_public: !is_secret && self.has_secret_procedures,
            },
        }
    }

    fn expression(&mut self, is_secret: bool, depth: usize) -> Expression {
        let operand = |this: &mut Self| {
            let is_secret = is_secret && !this.one_in(4);
            this.expression(is_secret, depth - 1)
        };
        match self.rng.below(if depth == 0 { 5 } else { 11 }) {
            0 => Expression::Constant(self.rng.bits() as u32 >> self.rng.below(32) | 1),
            1 | 2 => Expression::Variable(self.of_kind(VARIABLES, is_secret)),
            3..=5 => self.load(is_secret, depth),
            6 => Expression::Select(Box::new([operand(self), operand(self), operand(self)])),
            7 => {
                let divisor = Expression::Constant(*self.rng.pick(&[3, 7, 10, 3329, 8_380_417]));
                Expression::Binary(*self.rng.pick(&['/', '%']), Box::new(operand(self)), Box::new(divisor))
            }
            // The divisor is loaded, or the compiler might find it constant.
            8 => Expression::Binary('/', Box::new(self.observed(depth - 1)), Box::new(self.load(false, 0))),
            _ => Expression::Binary(
                *self.rng.pick(&['+', '^', '*', '<']),
                Box::new(operand(self)),
                Box::new(operand(self)),
            ),
        }
    }
}
