//! Makes a well-typed program from a seed.
//!
//! Each program turns on a random subset of the features, so that those it has are dense enough to meet one another
//! (swarm testing: Groce and others, 2012). Inputs come from the arena, which the compiler cannot see into, and every
//! variable is folded into a result or a store at the end of its procedure.

mod build;
mod call;
mod control;
mod data;
mod expression;
mod pattern;
mod statement;

use self::data::Plan;
use self::pattern::Family;
use crate::evaluate;
use crate::program::*;
use crate::rng::Rng;

/// The program of a seed, and the line that it prints.
pub fn program(seed: u64) -> (Program, String) {
    let mut rng = Rng::new(seed);
    let features = Features::choose(&mut rng);
    loop {
        let mut generator = Generator {
            rng: &mut rng,
            features,
            finished: vec![],
            summaries: vec![],
            callable: vec![],
            blocks: vec![],
            plans: vec![],
            scope: Scope::default(),
        };
        for _ in 0..features.blocks {
            generator.plan_block();
        }
        for _ in 0..features.callees {
            generator.procedure(false);
        }
        generator.procedure(true);
        let Generator { blocks, finished: procedures, .. } = generator;
        let program = Program { seed, traps_division: features.guards, start: features.start, blocks, procedures };
        if let Some(output) = evaluate::output(&program) {
            return (program, output);
        }
    }
}

#[derive(Clone, Copy)]
struct Features {
    narrow: bool,
    wide: bool,
    floats: bool,
    memory: bool,
    branches: bool,
    loops: bool,
    gotos: bool,
    /// Tests of the same values, one under another.
    facts: bool,
    /// Guards around what would fault. Division by zero then traps.
    guards: bool,
    prims: bool,
    explicit_stack: bool,
    /// More variables than registers.
    pressure: bool,
    many_words: bool,
    families: Option<[Family; 2]>,
    start: Start,
    /// Blocks of data that any statement may use.
    blocks: usize,
    callees: usize,
    /// Statements in a procedure, about.
    size: usize,
}

impl Features {
    fn choose(rng: &mut Rng) -> Features {
        let mut chance = |percent| rng.below(100) < percent;
        Features {
            narrow: chance(50),
            wide: chance(35),
            floats: chance(25),
            memory: chance(70),
            branches: chance(75),
            loops: chance(65),
            gotos: chance(30),
            facts: chance(25),
            guards: chance(30),
            prims: chance(30),
            explicit_stack: chance(40),
            pressure: chance(20),
            many_words: chance(15),
            families: Family::choose(rng),
            start: *rng.pick(&[
                Start::Thread,
                Start::Thread,
                Start::Thread,
                Start::FixedThread,
                Start::CEntry,
                Start::CEntry,
            ]),
            blocks: *rng.pick(&[0, 0, 0, 1, 2, 3, 5]),
            callees: *rng.pick(&[0, 0, 0, 0, 1, 1, 1, 1, 2, 3]),
            size: *rng.pick(&[2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 8, 16]),
        }
    }
}

struct Generator<'a> {
    rng: &'a mut Rng,
    features: Features,
    finished: Vec<Procedure>,
    /// One for each finished procedure.
    summaries: Vec<Summary>,
    /// The procedures that any statement may call. The others belong to patterns.
    callable: Vec<usize>,
    blocks: Vec<Block>,
    /// One for each of the first blocks. The others belong to patterns.
    plans: Vec<Plan>,
    scope: Scope,
}

/// What the callers of a procedure go by.
#[derive(Clone)]
struct Summary {
    /// It is certain to use a constant amount of stack.
    is_bounded: bool,
    is_recursive: bool,
    /// For each parameter, a constant that nearly all calls pass.
    usual_arguments: Vec<Option<Expr>>,
}

/// The procedure being made, and what may be written at the current point.
#[derive(Default)]
struct Scope {
    procedure: Procedure,
    result_types: Vec<Type>,
    /// Statements still to make.
    budget: usize,
    depth: usize,
    /// Counters and the like, which only their own loop assigns.
    read_only: Vec<Var>,
    /// Pointers and procedures that only their own pattern knows how to use.
    private: Vec<Var>,
    /// Expressions that may be repeated, for the optimiser to find.
    earlier: Vec<Expr>,
    label_count: usize,
    is_unbounded: bool,
    /// It will be called where only a bounded procedure may be.
    is_confined: bool,
    /// A parameter that falls at each recursive call.
    recursion: Option<Var>,
    exits: Exits,
    /// The open frames, from the outermost.
    frames: Vec<Frame>,
}

/// The ways out of the current statement.
#[derive(Clone, Default)]
struct Exits {
    is_in_loop: bool,
    /// Labels further on.
    labels: Vec<usize>,
    /// Sp is lowered, so the procedure may not end here.
    is_held: bool,
}

#[derive(Clone, Copy)]
struct Frame {
    style: FrameStyle,
    bytes: u64,
    /// Its address is passed to callees, so all calls must be bounded unless the procedure is pinned.
    is_lent: bool,
}

/// A pointer variable or parameter may be used at offsets up to this.
const WINDOW: u64 = 32;

impl Generator<'_> {
    fn below(&mut self, limit: u64) -> u64 {
        self.rng.bits() % limit
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.rng.pick(choices)
    }

    fn integer_type(&mut self) -> Type {
        match self.below(10) {
            0..=2 if self.features.narrow => Type::Integer(self.pick(&[8, 16])),
            3..=5 if self.features.wide => Type::Integer(64),
            _ => WORD,
        }
    }

    fn float_type(&mut self) -> Type {
        Type::Float(self.pick(&[32, 32, 64]))
    }

    fn any_type(&mut self) -> Type {
        if self.features.floats && self.chance(40) { self.float_type() } else { self.integer_type() }
    }

    /// A value from the arena.
    fn input(&mut self, ty: Type) -> Expr {
        load(ty, self.constant(Type::Pointer))
    }

    fn new_variable(&mut self, ty: Type) -> Var {
        let initial = match ty {
            _ if self.chance(20) => self.constant(ty),
            Type::Code => constant(ty, 0),
            Type::Pointer => constant(ty, 0).with("add", self.input(WORD).by("and", 0x7c)),
            Type::Float(_) => operation("i2f", ty, [self.input(Type::Integer(16))]),
            Type::Integer(_) => self.input(ty),
        };
        let is_gcptr = ty == WORD && self.features.explicit_stack && self.chance(15);
        self.scope.procedure.variables.push(Variable { ty, is_gcptr, initial });
        self.scope.procedure.variables.len() - 1
    }

    fn read(&self, variable: Var) -> Expr {
        Expr { ty: self.scope.procedure.variables[variable].ty, kind: Kind::Variable(variable), operands: vec![] }
    }

    fn variables_of(&self, ty: Type) -> Vec<Var> {
        let variables = &self.scope.procedure.variables;
        (0..variables.len())
            .filter(|&variable| variables[variable].ty == ty && !self.scope.private.contains(&variable))
            .collect()
    }

    fn is_slot(&self, variable: Var) -> bool {
        let Procedure { parameter_count, slot_count, .. } = self.scope.procedure;
        (parameter_count..parameter_count + slot_count).contains(&variable)
    }

    /// A variable to assign, which is not among those taken. It is made if there is none.
    fn target(&mut self, ty: Type, taken: &[Var]) -> Var {
        let mut choices = self.variables_of(ty);
        choices.retain(|variable| !self.scope.read_only.contains(variable) && !taken.contains(variable));
        if choices.is_empty() { self.new_variable(ty) } else { self.pick(&choices) }
    }

    /// Distinct variables that can stand in a list of results.
    fn receivers(&mut self, types: &[Type]) -> Vec<Var> {
        let mut taken: Vec<_> =
            (0..self.scope.procedure.variables.len()).filter(|&variable| self.is_slot(variable)).collect();
        let slot_count = taken.len();
        for &ty in types {
            taken.push(self.target(ty, &taken));
        }
        taken.split_off(slot_count)
    }

    fn procedure(&mut self, is_entry: bool) {
        self.scope = Scope { budget: self.features.size, result_types: vec![WORD], ..Scope::default() };
        if !is_entry {
            self.signature();
        }
        self.choose_linkage();
        let locals = if self.features.pressure && self.chance(70) { 10 + self.below(10) } else { 1 + self.below(3) };
        for _ in 0..locals {
            let ty = if self.features.memory && self.chance(15) { Type::Pointer } else { self.any_type() };
            self.new_variable(ty);
        }
        let mut body = vec![];
        // Chance alone would leave many small programs without one.
        if is_entry && let Some([family, _]) = self.features.families {
            self.pattern(family, &mut body);
        }
        // A call to the latest procedure keeps all of them reachable.
        let mut latest = self.callable.last().copied();
        while self.scope.budget > 0 || latest.is_some() {
            match latest.take_if(|_| self.scope.budget == 0 || self.chance(20)) {
                Some(callee) => self.call(callee, &mut body),
                None => self.statement(&mut body),
            }
        }
        if let Some(depth) = self.scope.recursion {
            let recursion = self.recursive_call(depth);
            body.insert(self.pick(&[0, body.len()]), recursion);
        }
        if is_entry {
            self.read_blocks(&mut body);
        }
        let results = self.final_results(&mut body, is_entry);
        let index = self.finish(body, results);
        self.callable.push(index);
    }

    fn choose_linkage(&mut self) {
        if self.chance(70) {
            self.scope.procedure.modifiers.push("static");
        }
        if self.features.start != Start::Thread && self.chance(40) {
            self.scope.procedure.modifiers.push("pinned");
        }
    }

    /// Ends the current procedure, and gives its index.
    fn finish(&mut self, body: Vec<Statement>, results: Vec<Expr>) -> usize {
        let usual_arguments = self.parameter_types().into_iter().map(|ty| self.usual_argument(ty)).collect();
        let (is_bounded, is_recursive) = (!self.scope.is_unbounded, self.scope.recursion.is_some());
        self.summaries.push(Summary { is_bounded, is_recursive, usual_arguments });
        self.finished.push(Procedure { body, results, ..std::mem::take(&mut self.scope.procedure) });
        self.finished.len() - 1
    }

    fn parameter_types(&self) -> Vec<Type> {
        let Procedure { variables, parameter_count, .. } = &self.scope.procedure;
        variables[..*parameter_count].iter().map(|parameter| parameter.ty).collect()
    }

    fn signature(&mut self) {
        let is_c = self.chance(20);
        let most = if self.features.many_words || is_c && self.chance(50) { 13 } else { 4 };
        if !is_c && self.chance(25) {
            let depth = self.new_variable(WORD);
            self.scope.read_only.push(depth);
            (self.scope.recursion, self.scope.is_unbounded) = (Some(depth), true);
        }
        for _ in 0..self.below(most + 1) {
            let ty = if self.features.memory && self.chance(25) { Type::Pointer } else { self.any_type() };
            self.new_variable(ty);
        }
        let parameter_count = self.scope.procedure.variables.len();
        let has_slots = self.features.explicit_stack && !is_c && self.scope.recursion.is_none() && self.chance(30);
        let slot_count = if has_slots { 1 + self.below(2) as usize } else { 0 };
        for _ in 0..slot_count {
            self.new_variable(WORD);
        }
        let result_count = if is_c { self.pick(&[0, 1, 1, 1]) } else { self.below(most) };
        self.scope.result_types = match self.callable.last().map(|&last| &self.finished[last]) {
            // Equal results allow a jump.
            Some(last) if !is_c && self.rng.below(2) == 0 => last.results.iter().map(|result| result.ty).collect(),
            _ if self.rng.below(3) == 0 => vec![WORD],
            _ => (0..result_count).map(|_| self.any_type()).collect(),
        };
        let modifiers = self
            .pick::<&[_]>(&[&[], &[], &[], &[], &["noinline"], &["noinline"], &["noinline"], &["inline"], &["exact"]])
            .to_vec();
        let variables = std::mem::take(&mut self.scope.procedure.variables);
        self.scope.procedure =
            Procedure { modifiers, is_c, variables, parameter_count, slot_count, ..Procedure::default() };
    }

    /// The results at the procedure's end. Most variables go into the first, or else into a store.
    fn final_results(&mut self, body: &mut Vec<Statement>, is_entry: bool) -> Vec<Expr> {
        let (mut results, digest) = (self.results(), self.digest());
        match results.first_mut() {
            Some(first) if first.ty == WORD && (is_entry || self.chance(85)) => *first = digest,
            _ => body.push(build::store(self.constant(Type::Pointer), digest)),
        }
        results
    }

    /// A word that depends on most variables.
    fn digest(&mut self) -> Expr {
        let mut digest = constant(WORD, 1);
        for variable in 0..self.scope.procedure.variables.len() {
            let value = match self.read(variable) {
                // A counter that nothing reads afterwards may be replaced.
                _ if self.chance(if self.scope.read_only.contains(&variable) { 75 } else { 10 }) => continue,
                Expr { ty: Type::Pointer | Type::Code, .. } => continue,
                float @ Expr { ty: Type::Float(bits), .. } => operation("f2w_bitcast", Type::Integer(bits), [float]),
                integer => integer,
            };
            if value.ty.bits() == 64 {
                digest = digest.with("sub", value.clone().by("shrl", 32).resized("zx", WORD));
            }
            digest = digest.with(["add", "xor"][variable % 2], value.resized("zx", WORD));
        }
        digest
    }

    fn results(&mut self) -> Vec<Expr> {
        let types = self.scope.result_types.clone();
        let result = |ty| if self.chance(15) { constant(ty, self.pick(&[0, 0, 1])) } else { self.expression(ty, 1) };
        types.into_iter().map(result).collect()
    }
}
