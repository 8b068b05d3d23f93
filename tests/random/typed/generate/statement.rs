//! Statements, and the locals that they declare.

use super::place::{Route, decay};
use super::{Context, Generator, HASH};
use crate::typed::program::*;

/// How many scalars a procedure mixes into the hash as it ends, and how many the entry does.
const OBSERVED: [usize; 2] = [4, 24];

impl Generator {
    pub fn statements(&mut self, most: usize, depth: usize) -> Vec<Statement> {
        let count = most / 2 + 1 + self.rng.below(most.div_ceil(2));
        (0..count).flat_map(|_| self.statement(depth).unwrap_or_else(|| vec![self.mix_any()])).collect()
    }

    fn block(&mut self, depth: usize, change: impl FnOnce(&mut Context)) -> Vec<Statement> {
        self.within(change, |this| this.statements(3, depth - 1))
    }

    fn statement(&mut self, depth: usize) -> Option<Vec<Statement>> {
        let statement = match self.rng.below(if depth == 0 { 17 } else { 26 }) {
            0..=3 => self.declaration()?,
            4..=7 => self.assignment()?,
            8 => self.copy()?,
            9..=11 => self.call_statement()?,
            12 => {
                let item = |this: &mut Self| {
                    let ty = this.integer_type();
                    // Whether narrow memory shows a word's digits is left open.
                    (ty.bits() > 16 && this.one_in(3), expr(Kind::Convert, &ty, [this.number(&ty, 2)]))
                };
                Statement::Print((0..1 + self.rng.below(2)).map(|_| item(self)).collect())
            }
            13 | 14 => Statement::If(self.condition(0), vec![self.exit()?], vec![]),
            15 if self.may_collect() => return self.collection(),
            15 | 16 => return None,
            17 | 18 => {
                let (condition, then) = (self.condition(2), self.block(depth, |_| {}));
                Statement::If(condition, then, if self.one_in(2) { self.block(depth, |_| {}) } else { vec![] })
            }
            19..=21 => self.counted_loop(depth),
            22 if self.one_in(2) => self.pointer_loop(depth)?,
            22 => self.switch(depth),
            23 | 24 if !self.context.is_in_inline_loop => return Some(self.gotos(depth)),
            _ => self.stack_block(depth)?,
        };
        Some(vec![statement])
    }

    pub fn hash(&self) -> Expr {
        expr(Kind::Read, &WORD, [self.variable(HASH)])
    }

    fn mix(&self, mut value: Expr) -> Statement {
        let plain = Type::Integer { bits: value.ty.bits(), is_signed: false };
        if !value.ty.is_integer() {
            value = expr(Kind::Named("f2w_bitcast"), &plain, [value]);
        }
        if plain.bits() == 64 {
            value = value.clone().to(&WORD).with("+", value.by(">>", 32).to(&WORD));
        }
        Statement::Assign(self.variable(HASH), None, self.hash().by("*", 31).with("+", value.to(&WORD)))
    }

    fn mix_any(&mut self) -> Statement {
        let ty = self.number_type();
        let value = self.number(&ty, 3);
        self.mix(value)
    }

    /// Statements that show what the locals hold, and for the entry what all memory does.
    pub fn observations(&mut self, is_entry: bool) -> Vec<Statement> {
        let is_shown = |route: &&Route| {
            route.is_writable && route.ty.is_number() && (is_entry || self.program.variables[route.root].home.is_some())
        };
        let mut routes = Vec::from_iter(self.scope.iter().filter(is_shown).cloned());
        while routes.len() > OBSERVED[usize::from(is_entry)] {
            routes.swap_remove(self.rng.below(routes.len()));
        }
        let show = |route| {
            let value = self.read(route, 0);
            self.mix(value)
        };
        routes.iter().map(show).collect()
    }

    pub fn results(&mut self) -> Vec<Expr> {
        let Procedure { result_types, declares_results, .. } = self.current().clone();
        let result = |ty| if declares_results { self.scalar(ty, true, 2).unwrap() } else { self.number(ty, 2) };
        result_types.iter().map(result).collect()
    }

    fn declaration(&mut self) -> Option<Statement> {
        let (may_collect, convention) = (self.may_collect(), self.current().convention);
        let ty = if self.one_in(3) { self.parameter_type(convention) } else { self.any_type(may_collect, 2) };
        let may_split = !self.program.contains(&ty, &|part| self.is_volatile(part));
        if self.context.uses_sp && !may_split {
            return None;
        }
        let value = match ty {
            Type::Struct(_) if self.one_in(3) => self.route(|_, it| it.ty == ty).map(|it| self.place(&it, 1))?,
            Type::Struct(_) | Type::Array(..) => self.first_value(&ty, false),
            _ => self.scalar(&ty, convention != Convention::Bounded, 2)?,
        };
        let class = if ty.is_number() && self.one_in(6) { Class::ConstLocal } else { Class::Local };
        let variable = self.add_variable(&ty, class, None);
        let mut route = self.route_to(variable);
        if may_split && self.one_in(2) {
            (route.is_split, route.is_addressable) = (true, false);
        }
        self.reveal(route);
        Some(Statement::Declare(variable, value))
    }

    fn assignment(&mut self) -> Option<Statement> {
        let route = self.route(|_, route| route.is_writable && !route.ty.is_aggregate())?;
        if route.ty.is_number() && self.one_in(3) {
            let ty = if self.is_variable(&route) { route.ty.clone() } else { route.ty.promoted() };
            let (place, (sign, operand)) = (self.place(&route, 2), self.operation(&ty, 2));
            return Some(Statement::Assign(place, Some(sign), operand));
        }
        let place = self.accessed(&route, 2, &["%volatile", "%release", "%relaxed"]);
        let value = match self.is_variable(&route) {
            true if self.one_in(2)
                && let Some(part) = self.narrow_part(&route.ty, 1) =>
            {
                expr(Kind::Implicit, &route.ty, [part])
            }
            true => self.scalar(&route.ty, self.holds_lasting(&route), 3)?,
            false => self.stored(&place.ty, 2),
        };
        Some(Statement::Assign(place, None, value))
    }

    /// A local that holds nodes, and a collection after which one of them is read. A root that was lost then shows.
    fn collection(&mut self) -> Option<Vec<Statement>> {
        let length = 1 + self.below(3);
        let ty = if self.one_in(2) { NODE } else { Type::Array(Box::new(Type::Gc), length) };
        let holder = self.add_variable(&ty, Class::Local, None);
        let mut statements = match ty == NODE || self.context.uses_sp {
            true => vec![Statement::Declare(holder, self.first_value(&ty, false))],
            false => self.filled_by_loop(holder, length),
        };
        self.reveal(self.route_to(holder));
        let root = self.route(|_, route| route.ty == Type::Gc && (route.root == holder || route.steps.len() < 2))?;
        let nodes = [expr(Kind::Make, &Type::Gc, [self.number(&INT32, 1)]), self.read(&root, 1)];
        let [fresh, old] = nodes.map(|node| {
            let number = expr(Kind::Field(3), &INT32, [expr(Kind::Target, &NODE, [node])]);
            expr(Kind::Read, &INT32, [number])
        });
        statements.push(self.mix(old.with("-", fresh)));
        Some(statements)
    }

    /// No store is at a constant offset, so only the array's type makes its elements roots.
    fn filled_by_loop(&mut self, array: Var, length: u64) -> Vec<Statement> {
        let (counter, whole) = (self.add_variable(&WORD, Class::Local, None), self.variable(array));
        let index = expr(Kind::Read, &WORD, [self.variable(counter)]);
        let declaration = Statement::Declare(array, expr(Kind::Unset, &whole.ty, []));
        let [start, end, step] = [0, length, 1].map(|number| literal(&WORD, number));
        let node = expr(Kind::Make, &Type::Gc, [self.number(&INT32, 1)]);
        let body = vec![Statement::Assign(expr(Kind::Element, &Type::Gc, [whole, index.clone()]), None, node)];
        vec![
            declaration,
            Statement::For { is_inline: false, counter, start, condition: index.is("<", end), step, body },
        ]
    }

    fn copy(&mut self) -> Option<Statement> {
        let to = self.route(|_, route| route.is_writable && matches!(route.ty, Type::Struct(_)))?;
        let from = self.route(|_, route| route.ty == to.ty)?;
        Some(Statement::Assign(self.place(&to, 2), None, self.place(&from, 2)))
    }

    fn call_statement(&mut self) -> Option<Statement> {
        let callee = self.callee(|_| true)?;
        let Procedure { convention, result_types, declares_results, .. } = self.program.procedures[callee].clone();
        // Otherwise each place says what the result is.
        let is_declared = declares_results && self.tables.iter().all(|table| table.1 != callee);
        let mut places = vec![];
        for ty in &result_types {
            let takes = |this: &Self, route: &Route| {
                let is_converted = is_declared && ty.is_integer() && route.ty.is_integer() && !this.is_variable(route);
                route.is_writable && (route.ty == *ty || is_converted)
            };
            let Some(route) = self.route(takes) else { break };
            places.push(self.place(&route, 1));
        }
        let word = if convention != Convention::C && self.one_in(3) { "call" } else { "" };
        Some(Statement::Call(word, self.call(callee, false, 2)?, places))
    }

    fn exit(&mut self) -> Option<Statement> {
        let Procedure { convention, result_types, .. } = self.current().clone();
        // What the entry has done would be lost with the rest of it, but for the hash.
        let is_entry = self.context.is_entry;
        Some(match self.rng.below(6) {
            _ if self.context.is_confined => return None,
            0 | 1 if self.context.is_in_loop => Statement::Break,
            2 | 3 if self.context.is_in_loop => Statement::Continue,
            _ if !self.context.exits.is_empty() && !self.one_in(4) => {
                Statement::Goto(*self.rng.pick(&self.context.exits))
            }
            0 if is_entry => Statement::Return(vec![self.hash()]),
            _ if is_entry => return None,
            0..=2 if convention != Convention::C => {
                let callee = self.callee(|it| it.convention != Convention::C && it.result_types == result_types)?;
                Statement::Call("jump", self.call(callee, true, 1)?, vec![])
            }
            _ => Statement::Return(self.results()),
        })
    }

    /// The counter stays in scope after the loop, with the value that it ended with.
    fn counted_loop(&mut self, depth: usize) -> Statement {
        let (ty, is_inline, limit) = (self.integer_type(), self.one_in(2), 1 + self.below(4));
        let counter = self.add_variable(&ty, Class::Local, None);
        let route = Route { is_writable: false, is_addressable: false, ..self.route_to(counter) };
        let (start, sign, end, step) = match ty.is_signed() && self.one_in(2) {
            true => (limit - 1, ">=", 0, u64::MAX),
            false => (self.below(2), "<", limit, 1 + self.below(4) / 3),
        };
        let [start, end, step] = [start, end, step].map(|bits| self.untyped_number(&ty, bits));
        let mut condition = self.read(&route, 0).is(sign, end);
        if !is_inline && self.one_in(4) {
            condition = condition.is("&&", self.condition(0));
        }
        let body = self.loop_body(Route { is_constant: is_inline, limit: Some(limit), ..route.clone() }, depth);
        self.reveal(route);
        Statement::For { is_inline, counter, start, condition, step, body }
    }

    fn loop_body(&mut self, counter: Route, depth: usize) -> Vec<Statement> {
        let is_inline = counter.is_constant;
        let enter = |context: &mut Context| {
            (context.is_in_loop, context.is_in_inline_loop) = (true, context.is_in_inline_loop || is_inline);
        };
        self.within(enter, |this| {
            this.reveal(counter);
            this.statements(3, depth - 1)
        })
    }

    fn pointer_loop(&mut self, depth: usize) -> Option<Statement> {
        let is_lasting = self.current().convention != Convention::Bounded;
        let array = self.array(is_lasting, |element, _| !matches!(element, Type::Array(..) | Type::Gc))?;
        let start = decay(self.place(&array, 0));
        let Type::Array(element, length) = array.ty else { return None };
        let counter = self.add_variable(&Type::Pointer(element, 1), Class::Local, None);
        let route = Route { is_writable: false, ..self.route_to(counter) };
        let condition = self.read(&route, 0).is(self.rng.pick::<&str>(&["<", "!="]), start.clone().by("+", length));
        let (step, body) = (untyped(literal(&WORD, 1)), self.loop_body(route, depth));
        Some(Statement::For { is_inline: false, counter, start, condition, step, body })
    }

    fn switch(&mut self, depth: usize) -> Statement {
        let ty = self.integer_type();
        let (value, least) = (self.number(&ty, 2).by("%", 3), if ty.is_signed() { -2i64 } else { 0 });
        let mut cases = Vec::from_iter((least..3).map(|case| Some(self.untyped_number(&ty, case as u64))));
        cases.retain(|_| self.one_in(2));
        cases.push(None);
        Statement::Switch(value, cases.into_iter().map(|case| (case, self.block(depth, |_| {}))).collect())
    }

    /// Statements that a `goto` skips or repeats. They are in the enclosing list, so it crosses their declarations.
    fn gotos(&mut self, depth: usize) -> Vec<Statement> {
        self.labels += 1;
        let label = self.labels;
        let jump = |condition| Statement::If(condition, vec![Statement::Goto(label)], vec![]);
        if self.one_in(2) {
            let skip = jump(self.condition(0));
            return [vec![skip], self.block(depth, |it| it.exits.push(label)), vec![Statement::Label(label)]].concat();
        }
        let count = self.add_variable(&WORD, Class::Local, None);
        let head = vec![Statement::Declare(count, literal(&WORD, 2)), Statement::Label(label)];
        let step = Statement::Assign(self.variable(count), Some("-"), literal(&WORD, 1));
        let again = jump(expr(Kind::Read, &WORD, [self.variable(count)]));
        [head, self.statements(3, depth - 1), vec![step, again]].concat()
    }

    /// The untyped ways to use the stack, around typed statements.
    fn stack_block(&mut self, depth: usize) -> Option<Statement> {
        if self.context.uses_sp {
            let route = self.route(|this, route| route.ty == WORD && route.is_writable && this.is_variable(route))?;
            return Some(Statement::Save(route.root, self.block(depth, |context| context.is_confined = true)));
        }
        let ty = self.number_type();
        let (value, variable) = (self.stored(&ty, 1), self.add_variable(&ty, Class::Reserved, None));
        let make = |this: &mut Self| {
            this.reveal(this.route_to(variable));
            this.statements(3, depth - 1)
        };
        Some(Statement::Reserve(variable, value, self.within(|_| {}, make)))
    }
}
