//! Makes a typed program from a seed: its types, its variables and its procedures.
//!
//! The stack may move, so the generator keeps track of which addresses are *lasting*, that is, of static data. Only those
//! are stored in memory, returned, kept in a procedure that may move the stack, or passed to one or to C. Each pointer
//! type has a static array to point to, unless its target holds gcptrs, which static data never does.

mod expression;
mod place;
mod statement;

use super::evaluate;
use super::program::*;
use crate::rng::Rng;
use place::Route;

/// Everything that the program does is mixed into this variable.
const HASH: Var = 0;
/// Larger types would add time and nothing else.
const MOST_BYTES: u64 = 96;

struct Generator {
    rng: Rng,
    program: Program,
    /// The numbers that this program uses. With few, places more often have the type that is wanted.
    numbers: Vec<Type>,
    pointers: Vec<Type>,
    has_collector: bool,
    /// Read-only tables, each with the first of its procedures, which are all alike.
    tables: Vec<(Var, usize)>,
    /// Every place that can be named here.
    scope: Vec<Route>,
    labels: usize,
    context: Context,
}

/// Where in the program the generator is.
#[derive(Clone, Default)]
struct Context {
    home: Option<usize>,
    is_entry: bool,
    /// The procedure uses Sp, so none of its locals may be in memory.
    uses_sp: bool,
    is_constant: bool,
    is_in_loop: bool,
    is_in_inline_loop: bool,
    /// Sp is lowered, so nothing may leave the block.
    is_confined: bool,
    /// Labels further on.
    exits: Vec<usize>,
}

/// A valid program, and the line that it prints.
pub fn program(seed: u64) -> (Program, String) {
    let mut rng = Rng::new(seed);
    loop {
        let mut generator = Generator {
            program: Program { seed, ..Program::default() },
            has_collector: rng.below(2) == 0,
            rng: Rng::new(rng.bits()),
            numbers: vec![WORD, INT32],
            pointers: vec![],
            tables: vec![],
            scope: vec![],
            labels: 0,
            context: Context::default(),
        };
        generator.top_level();
        generator.procedures();
        if let Some(output) = evaluate::output(&generator.program) {
            return (generator.program, output);
        }
    }
}

impl Generator {
    fn one_in(&mut self, count: usize) -> bool {
        self.rng.below(count) == 0
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.rng.bits() % limit
    }

    fn any_of<T: Clone>(&mut self, choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| self.rng.pick(&choices).clone())
    }

    /// Runs `make` in a changed context. What it declares goes out of scope afterwards.
    fn within<T>(&mut self, change: impl FnOnce(&mut Context), make: impl FnOnce(&mut Self) -> T) -> T {
        let (context, visible) = (self.context.clone(), self.scope.len());
        change(&mut self.context);
        let made = make(self);
        self.context = context;
        self.scope.truncate(visible);
        made
    }

    fn constantly<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        self.within(|context| context.is_constant = true, make)
    }

    fn current(&self) -> &Procedure {
        self.program.procedures.last().unwrap()
    }

    fn holds_gcptrs(&self, ty: &Type) -> bool {
        self.program.contains(ty, &|part| *part == Type::Gc)
    }

    fn holds_addresses(&self, ty: &Type) -> bool {
        self.program.contains(ty, &|part| matches!(part, Type::Gc | Type::Pointer(..)))
    }

    fn is_volatile(&self, ty: &Type) -> bool {
        let has_mark = |structure: &Structure| structure.is_volatile || structure.volatile_field.is_some();
        matches!(ty, Type::Struct(index) if has_mark(&self.program.structures[*index]))
    }

    fn number_type(&mut self) -> Type {
        self.rng.pick(&self.numbers).clone()
    }

    fn integer_type(&mut self) -> Type {
        Some(self.number_type()).filter(Type::is_integer).unwrap_or(INT32)
    }

    /// A type that memory may have. If it is not local, it holds no gcptrs.
    fn any_type(&mut self, is_local: bool, depth: usize) -> Type {
        let ty = match self.rng.below(9) {
            0 | 1 if depth > 0 => Type::Array(Box::new(self.any_type(is_local, depth - 1)), 1 + self.below(5)),
            2..=4 => Type::Struct(self.rng.below(self.program.structures.len())),
            5 if !self.pointers.is_empty() => self.rng.pick(&self.pointers).clone(),
            6 => Type::Gc,
            _ => self.number_type(),
        };
        let is_refused = !(is_local && self.has_collector) && self.holds_gcptrs(&ty);
        if is_refused || self.program.size(&ty) > MOST_BYTES { self.any_type(is_local, depth) } else { ty }
    }

    fn add_variable(&mut self, ty: &Type, class: Class, initial: Option<Expr>) -> Var {
        self.program.variables.push(Variable { ty: ty.clone(), class, home: self.context.home, initial });
        self.program.variables.len() - 1
    }

    /// A constant, or a variable in data.
    fn define(&mut self, ty: &Type, class: Class) {
        let has_value = class == Class::Const || self.holds_addresses(ty) || !self.one_in(4);
        let initial = has_value.then(|| self.constantly(|this| this.first_value(ty, false)));
        let variable = self.add_variable(ty, class, initial);
        self.reveal(self.route_to(variable));
    }

    fn define_any(&mut self) {
        let ty = self.any_type(false, 2);
        // Before an array of pointers, `const` would be about their targets.
        let may_hold_addresses = matches!(ty, Type::Struct(_) | Type::Pointer(..));
        let class = match self.rng.below(3) {
            0 if !self.holds_addresses(&ty) || may_hold_addresses => Class::Const,
            1 if self.context.home.is_none() => Class::Global,
            _ => Class::Static,
        };
        self.define(&ty, class);
    }

    fn top_level(&mut self) {
        let integer = |bits, is_signed| Type::Integer { bits, is_signed };
        for _ in 0..1 + self.rng.below(6) {
            let (bits, is_signed) = (*self.rng.pick(&[8, 16, 64]), self.one_in(2));
            let ty = if self.one_in(4) { Type::Float(*self.rng.pick(&[32, 64])) } else { integer(bits, is_signed) };
            self.numbers.push(ty);
        }
        let pair = |ty| Type::Array(Box::new(ty), 2);
        let fields = vec![pair(Type::Gc), integer(16, true), pair(integer(8, false)), INT32];
        self.program.structures.push(Structure { fields, is_volatile: false, volatile_field: None });
        self.add_variable(&WORD, Class::Static, None);
        self.reveal(Route { is_writable: false, is_addressable: false, ..self.route_to(HASH) });

        for _ in 0..1 + self.rng.below(3) {
            let is_local = self.one_in(2);
            let fields = Vec::from_iter((0..1 + self.rng.below(5)).map(|_| self.any_type(is_local, 2)));
            let volatile_field = Some(self.rng.below(30)).filter(|&it| fields.get(it).is_some_and(Type::is_number));
            let is_volatile = self.one_in(12);
            self.program.structures.push(Structure { fields, is_volatile, volatile_field });

            let (target, reach) = (self.any_type(false, 0), 1 + self.below(3));
            let anchor = Type::Array(Box::new(target.clone()), reach + self.below(3));
            self.define(&anchor, Class::Static);
            self.pointers.push(Type::Pointer(Box::new(target), reach));
        }
        (0..2 + self.rng.below(4)).for_each(|_| self.define_any());
    }

    fn procedures(&mut self) {
        let mut conventions = [Convention::C, Convention::Bounded, Convention::Bounded, Convention::Moving].to_vec();
        conventions.retain(|_| !self.one_in(4));
        for convention in conventions {
            let parameters = Vec::from_iter((0..self.rng.below(5)).map(|_| self.parameter_type(convention)));
            if convention != Convention::C && self.one_in(4) {
                self.table(convention, &parameters);
            } else {
                let count = if convention == Convention::C { 1 } else { *self.rng.pick(&[0, 1, 1, 1, 2, 3]) };
                let results = (0..count).map(|_| self.scalar_type(convention)).collect();
                self.procedure(convention, &parameters, results, false);
            }
        }
        let convention = if self.one_in(3) { Convention::Bounded } else { Convention::Moving };
        self.procedure(convention, &[WORD], vec![WORD], true);
    }

    fn table(&mut self, convention: Convention, parameters: &[Type]) {
        let first = self.program.procedures.len();
        (0..2).for_each(|_| self.procedure(convention, parameters, vec![WORD], false));
        let ty = Type::Array(Box::new(Type::Code), 2);
        let members = [first, first + 1].map(|member| expr(Kind::Procedure(member), &Type::Code, []));
        let table = self.add_variable(&ty, Class::Const, Some(expr(Kind::List(vec![0, 1]), &ty, members)));
        self.tables.push((table, first));
    }

    fn scalar_type(&mut self, convention: Convention) -> Type {
        match self.rng.below(5) {
            0 => self.rng.pick(&self.pointers).clone(),
            1 if self.has_collector && convention != Convention::C => Type::Gc,
            _ => self.number_type(),
        }
    }

    fn parameter_type(&mut self, convention: Convention) -> Type {
        match self.any_type(true, 0) {
            target @ Type::Struct(_) if convention == Convention::Bounded => Type::Pointer(Box::new(target), 1),
            _ => self.scalar_type(convention),
        }
    }

    fn procedure(&mut self, convention: Convention, parameters: &[Type], result_types: Vec<Type>, is_entry: bool) {
        let (home, uses_sp) = (Some(self.program.procedures.len()), self.one_in(5));
        let modifiers =
            *self.rng.pick(&["", "static ", "noinline ", "static noinline ", "inline ", "section \".ramfunc\" "]);
        let declares_results = result_types.iter().any(|ty| *ty != WORD) || !result_types.is_empty() && self.one_in(2);
        self.program.procedures.push(Procedure {
            modifiers: if convention == Convention::C { "" } else { modifiers },
            convention,
            parameters: vec![],
            result_types,
            declares_results,
            body: vec![],
            results: vec![],
        });
        let make = |this: &mut Self| {
            let parameters = Vec::from_iter(parameters.iter().map(|ty| this.add_variable(ty, Class::Local, None)));
            parameters.iter().for_each(|&parameter| this.reveal(this.route_to(parameter)));
            (0..this.rng.below(2)).for_each(|_| this.define_any());
            let mut body = this.statements(if is_entry { 12 } else { 3 }, 2);
            body.extend(this.observations(is_entry));
            let results = if is_entry { vec![this.hash()] } else { this.results() };
            let procedure = this.program.procedures.last_mut().unwrap();
            (procedure.parameters, procedure.body, procedure.results) = (parameters, body, results);
        };
        self.within(|context| *context = Context { home, is_entry, uses_sp, ..Context::default() }, make);
    }
}
