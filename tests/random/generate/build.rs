//! The pieces that patterns are put together from.

use super::{Exits, Generator, Scope};
use crate::program::*;

pub(super) const BYTE: Type = Type::Integer(8);

pub(super) fn not(condition: Expr) -> Expr {
    operation("!", WORD, [condition])
}

pub(super) fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    operation("select", then.ty, [condition, then, otherwise])
}

pub(super) fn arena(offset: u64) -> Expr {
    constant(Type::Pointer, offset)
}

pub(super) fn branch(condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement>) -> Statement {
    Statement::If { condition, likely: None, then, otherwise }
}

pub(super) fn guarded(condition: Expr, then: Vec<Statement>) -> Statement {
    branch(condition, then, vec![])
}

pub(super) fn store(address: Expr, value: Expr) -> Statement {
    Statement::Store { ty: value.ty, access: Access::Plain, address, value }
}

pub(super) fn block_prim(name: &'static str, arguments: [Expr; 4], results: Vec<Var>) -> Statement {
    Statement::Prim { name, bits: 0, arguments: arguments.into(), results }
}

/// The variable that an expression reads.
pub(super) fn var(variable: &Expr) -> Var {
    let Kind::Variable(variable) = variable.kind else { unreachable!("not a variable") };
    variable
}

pub(super) fn assign(variable: &Expr, value: Expr) -> Statement {
    Statement::Assign(var(variable), value)
}

/// `variable = variable NAME amount`.
pub(super) fn advance(variable: &Expr, name: &'static str, amount: u64) -> Statement {
    assign(variable, variable.clone().by(name, amount))
}

impl Generator<'_> {
    /// A new variable that no other statement assigns. Others may read it if it is a number.
    pub(super) fn own(&mut self, ty: Type) -> Expr {
        let variable = self.counter(ty);
        if matches!(ty, Type::Pointer | Type::Code) {
            self.scope.private.push(variable);
        }
        self.read(variable)
    }

    /// The same, with a value from here on.
    pub(super) fn own_with(&mut self, value: Expr, list: &mut Vec<Statement>) -> Expr {
        let variable = self.own(value.ty);
        list.push(assign(&variable, value));
        variable
    }

    /// A new variable that keeps the value which `shape` makes of an input, and so is invariant in every loop.
    pub(super) fn steady(&mut self, ty: Type, shape: impl FnOnce(Expr) -> Expr) -> Expr {
        let (variable, input) = (self.counter(ty), self.input(ty));
        self.scope.procedure.variables[variable].initial = shape(input);
        self.read(variable)
    }

    /// An integer constant that the compiler cannot see.
    pub(super) fn hidden(&mut self, value: Expr, list: &mut Vec<Statement>) -> Expr {
        let cell = data(self.new_block("data", vec![word(0)]), 0);
        let zero = self.own_with(Expr { kind: Kind::Load(Access::Volatile), ..load(WORD, cell) }, list);
        zero.resized("sx", value.ty).with("add", value)
    }

    /// The constant, which is hidden this often.
    pub(super) fn maybe_hidden(&mut self, percent: u64, value: Expr, list: &mut Vec<Statement>) -> Expr {
        if self.chance(percent) { self.hidden(value, list) } else { value }
    }

    /// Folds an integer into one of the procedure's words.
    pub(super) fn accumulation(&mut self, value: Expr) -> Statement {
        let sum = self.target(WORD, &[]);
        let value = match value.ty.bits() {
            64 => value.clone().with("sub", value.by("shrl", 29)),
            _ => value,
        };
        Statement::Assign(sum, self.read(sum).by("mul", 3).with("add", value.resized("zx", WORD)))
    }

    /// Appends a loop that counts from 0 to below `limit`. Its body is made from the counter.
    pub(super) fn count_to(
        &mut self,
        limit: Expr,
        list: &mut Vec<Statement>,
        make_body: impl FnOnce(&mut Self, &Expr, &mut Vec<Statement>),
    ) {
        let limit = if limit.operands.is_empty() { limit } else { self.own_with(limit, list) };
        let counter = self.own_with(word(0), list);
        let body = self.loop_body(|this, body| make_body(this, &counter, body));
        let condition = counter.clone().is(self.pick(&["ltu", "ltu", "lt", "ne"]), limit);
        list.push(Statement::Loop { condition, step: vec![advance(&counter, "add", 1)], body });
    }

    pub(super) fn loop_body(&mut self, make: impl FnOnce(&mut Self, &mut Vec<Statement>)) -> Vec<Statement> {
        let (mut body, was_in_loop) = (vec![], std::mem::replace(&mut self.scope.exits.is_in_loop, true));
        self.scope.depth += 1;
        make(self, &mut body);
        self.scope.depth -= 1;
        self.scope.exits.is_in_loop = was_in_loop;
        body
    }

    /// Appends a loop whose body sees `count` integers from `first` up, with nothing known of them.
    pub(super) fn sweep(
        &mut self,
        first: Expr,
        count: u64,
        list: &mut Vec<Statement>,
        make_body: impl FnOnce(&mut Self, &Expr, &mut Vec<Statement>),
    ) {
        let (first, count) = (self.hidden(first, list), self.hidden(word(count), list));
        self.count_to(count, list, |this, index, body| {
            let value = this.own_with(index.clone().resized("zx", first.ty).with("add", first), body);
            make_body(this, &value, body);
        });
    }

    /// Appends any statement, this often, to come between the parts of a pattern.
    pub(super) fn maybe_interrupt(&mut self, percent: u64, list: &mut Vec<Statement>) {
        if self.chance(percent) {
            list.extend(self.body(1));
        }
    }

    /// A procedure for one pattern. `make` is given the parameters and the body, and gives the results.
    pub(super) fn helper(
        &mut self,
        parameters: &[Type],
        make: impl FnOnce(&mut Self, &[Expr], &mut Vec<Statement>) -> Vec<Expr>,
    ) -> usize {
        let exits = Exits { is_held: true, ..Exits::default() };
        let inner = Scope { exits, is_confined: self.must_stay_bounded(), ..Scope::default() };
        let outer = std::mem::replace(&mut self.scope, inner);
        let parameters: Vec<_> = parameters.iter().map(|&ty| self.own(ty)).collect();
        self.scope.procedure.parameter_count = parameters.len();
        if self.chance(45) {
            self.scope.procedure.modifiers.push("noinline");
        }
        self.choose_linkage();
        let mut body = vec![];
        let results = make(self, &parameters, &mut body);
        let index = self.finish(body, results);
        self.scope = outer;
        index
    }

    /// A plain call of a helper, or of a procedure that is computed.
    pub(super) fn invoke(&mut self, callee: Expr, arguments: Vec<Expr>, results: &[Expr]) -> Statement {
        self.scope.is_unbounded |= match callee.kind {
            Kind::Procedure(index) => self.summaries.get(index).is_none_or(|summary| !summary.is_bounded),
            _ => true,
        };
        let style = CallStyle { transfer: Transfer::Call, is_indirect: false };
        Statement::Call { style, callee, arguments, slots: vec![], results: results.iter().map(var).collect() }
    }

    /// Appends a call that has one result, and gives that.
    pub(super) fn result_of(&mut self, callee: usize, arguments: Vec<Expr>, list: &mut Vec<Statement>) -> Expr {
        let result = self.own(self.finished[callee].results[0].ty);
        list.push(self.invoke(code(callee), arguments, std::slice::from_ref(&result)));
        result
    }

    /// Statements with no labels, which may therefore be copied.
    pub(super) fn straight(&mut self, count: u64) -> Vec<Statement> {
        let mut list = vec![];
        for _ in 0..count {
            match self.below(8) {
                0 | 1 => list.push(self.access()),
                2 if !self.callable.is_empty() => self.any_call(&mut list),
                3 => list.push(guarded(self.comparison(0), vec![self.assignment()])),
                _ => list.push(self.assignment()),
            }
        }
        list
    }

    /// A copy, which this often differs in one operator, constant or width.
    pub(super) fn near_copy(&mut self, percent: u64, original: &[Statement]) -> Vec<Statement> {
        let mut copy = original.to_vec();
        if self.chance(percent) {
            // A try may end at something that has no neighbour.
            _ = (0..8).any(|_| self.alter(&mut copy));
        }
        copy
    }

    fn alter(&mut self, statements: &mut [Statement]) -> bool {
        if statements.is_empty() {
            return false;
        }
        let statement = &mut statements[self.rng.below(statements.len())];
        if let Statement::Store { ty: ty @ Type::Integer(16..), .. } = statement
            && self.chance(20)
        {
            *ty = Type::Integer(ty.bits() / 2);
            return true;
        }
        let (bodies, expressions) = (statement.bodies().len(), statement.expressions().len());
        match self.rng.below((bodies + expressions).max(1)) {
            index if index < bodies => self.alter(statement.bodies().swap_remove(index)),
            index => expressions > 0 && self.alter_expression(statement.expressions().swap_remove(index - bodies)),
        }
    }

    fn alter_expression(&mut self, expr: &mut Expr) -> bool {
        const NEIGHBOURS: [[&str; 2]; 10] = [
            ["add", "sub"],
            ["xor", "or"],
            ["zx", "sx"],
            ["shrl", "shra"],
            ["divu", "quot"],
            ["eq", "ne"],
            ["lt", "ltu"],
            ["le", "leu"],
            ["gt", "ge"],
            ["gtu", "geu"],
        ];
        match (expr.ty, expr.kind) {
            (Type::Pointer, Kind::Constant(offset)) => expr.kind = Kind::Constant(offset ^ 4),
            (Type::Integer(_), Kind::Constant(bits)) => expr.kind = Kind::Constant(bits ^ 1),
            (Type::Integer(_), Kind::Operation(name))
                if self.chance(40)
                    && let Some(pair) = NEIGHBOURS.iter().find(|pair| pair.contains(&name)) =>
            {
                expr.kind = Kind::Operation(pair[usize::from(pair[0] == name)]);
            }
            (Type::Integer(_) | Type::Float(_), _) if !expr.operands.is_empty() => {
                let operand = self.rng.below(expr.operands.len());
                return self.alter_expression(&mut expr.operands[operand]);
            }
            _ => return false,
        }
        true
    }
}
