//! Runs a program, and records what an observer of its time could see.

use super::program::{BLOCKS, Expression, Pointer, Program, Statement, TABLE, VARIABLES, WORDS};

pub struct Run {
    /// What the program prints.
    pub hash: u32,
    /// Every condition, address and length, and the operands of every division by a variable.
    pub trace: Vec<u32>,
}

struct Machine<'a> {
    program: &'a Program,
    /// The blocks, the table, the key's block, and then the frames.
    buffers: Vec<[u32; WORDS as usize]>,
    linked: usize,
    trace: Vec<u32>,
}

struct Locals {
    pointers: [usize; 2],
    variables: [u32; VARIABLES],
    frame: usize,
    returned: usize,
}

pub fn run(program: &Program, key: u32) -> Run {
    let mut buffers = vec![[0; WORDS as usize]; BLOCKS + 2];
    (buffers[BLOCKS], buffers[BLOCKS + 1][0]) = (TABLE, key);
    let mut machine = Machine { program, buffers, linked: 0, trace: Vec::new() };
    let result = machine.call(program.procedures.len() - 1, [0, 1], [key, 3]);
    let words = machine.buffers[..BLOCKS].iter().flatten();
    Run { hash: words.fold(result, |hash, &word| hash.wrapping_mul(31).wrapping_add(word)), trace: machine.trace }
}

impl Machine<'_> {
    fn call(&mut self, callee: usize, pointers: [usize; 2], [v0, v1]: [u32; 2]) -> u32 {
        let procedure = &self.program.procedures[callee];
        let frame = self.buffers.len();
        let mut locals = Locals { pointers, variables: [v0, v1, 0, 1, 2, 3], frame, returned: pointers[0] };
        self.buffers.push([0; WORDS as usize]);
        self.block(&procedure.body, &mut locals);
        let result = self.value(&procedure.result, &locals);
        self.buffers.pop();
        result
    }

    fn observe(&mut self, word: u32) -> u32 {
        self.trace.push(word);
        word
    }

    fn block(&mut self, statements: &[Statement], locals: &mut Locals) {
        for statement in statements {
            match statement {
                Statement::Assign(to, e) | Statement::Park(to, e) => locals.variables[*to] = self.value(e, locals),
                Statement::Store(to, index, e) => *self.word(to, index, locals) = self.value(e, locals),
                Statement::Exchange(old, at, e) => {
                    let new = self.value(e, locals);
                    locals.variables[*old] = std::mem::replace(self.word(at, &Expression::Constant(0), locals), new);
                }
                Statement::Copy { to, from, words } => {
                    let (to, from, words) =
                        (self.buffer(to, locals), self.buffer(from, locals), self.value(words, locals));
                    let (count, source) = (self.observe(words % WORDS) as usize, self.buffers[from]);
                    self.buffers[to][..count].copy_from_slice(&source[..count]);
                }
                Statement::Link(to) => self.linked = self.buffer(to, locals),
                Statement::Point(to) => locals.returned = self.buffer(to, locals),
                Statement::If(condition, body) => {
                    let condition = self.value(condition, locals);
                    if self.observe(condition & 1) != 0 {
                        self.block(body, locals);
                    }
                }
                Statement::Twice(body) => (0..2).for_each(|_| self.block(body, locals)),
                Statement::Call { result, callee, pointers, values, .. } => {
                    let pointers = pointers.each_ref().map(|pointer| self.buffer(pointer, locals));
                    let values = values.each_ref().map(|value| self.value(value, locals));
                    locals.variables[*result] = self.call(*callee, pointers, values);
                }
            }
        }
    }

    fn buffer(&self, pointer: &Pointer, locals: &Locals) -> usize {
        match *pointer {
            Pointer::Parameter(index) => locals.pointers[index],
            Pointer::Block(block) => block,
            Pointer::Frame => locals.frame,
            Pointer::Table => BLOCKS,
            Pointer::Key => BLOCKS + 1,
            Pointer::Linked => self.linked,
            Pointer::Returned => locals.returned,
        }
    }

    fn word(&mut self, pointer: &Pointer, index: &Expression, locals: &Locals) -> &mut u32 {
        let (buffer, index) = (self.buffer(pointer, locals), self.value(index, locals) % WORDS);
        self.observe(buffer as u32 * WORDS + index);
        &mut self.buffers[buffer][index as usize]
    }

    fn value(&mut self, expression: &Expression, locals: &Locals) -> u32 {
        match expression {
            Expression::Constant(word) => *word,
            Expression::Variable(variable) => locals.variables[*variable],
            Expression::Load { from, index, .. } => *self.word(from, index, locals),
            Expression::Select(all) => {
                let [condition, a, b] = all.each_ref().map(|each| self.value(each, locals));
                if condition & 1 != 0 { a } else { b }
            }
            Expression::Binary(operator, left, right) => {
                let (a, b) = (self.value(left, locals), self.value(right, locals));
                if *operator == '/' && !matches!(**right, Expression::Constant(_)) {
                    self.trace.extend([a, b]);
                }
                match operator {
                    '+' => a.wrapping_add(b),
                    '^' => a ^ b,
                    '*' => a.wrapping_mul(b),
                    '<' => u32::from(a < b),
                    '/' => a.checked_div(b).unwrap_or(0),
                    _ => a.checked_rem(b).unwrap_or(a),
                }
            }
        }
    }
}
