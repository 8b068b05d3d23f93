//! Values: numbers, conditions, calls and first values.

use super::Generator;
use super::place::decay;
use crate::operations::rounded;
use crate::typed::program::*;

const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

impl Generator {
    /// Mostly small numbers, and those beside a power of two, where conversions and roundings change.
    fn bits_of(&mut self, ty: &Type) -> u64 {
        let power = 1u64 << self.rng.pick(&[7, 8, 15, 16, 24, 31, 32, 53, 63]);
        if let Type::Float(bits) = *ty {
            let size = match self.rng.below(8) {
                0..=2 => power as f64 + self.rng.pick(&[-1024.0, -128.0, -1.0, -0.5, 0.0, 0.5, 1.0]),
                3 => *self.rng.pick(&[0.0, 0.99, 1e-40, 18446744073709551616.0, 3e38]),
                _ => self.below(4000) as f64 / 16.0,
            };
            return rounded(if self.one_in(3) { -size } else { size }, crate::program::Type::Float(bits));
        }
        let size = match self.rng.below(5) {
            0 => power + self.below(3) - 1,
            // Just past a tie of float32, which rounding twice gets wrong.
            1 if ty.bits() == 64 => power + (power >> 24) + self.below(2),
            1 | 2 => self.rng.bits() >> self.below(40),
            _ => self.below(12),
        };
        (if self.one_in(3) { size.wrapping_neg() } else { size }) & ty.mask()
    }

    /// A literal with no type, or a constant that behaves as one.
    pub fn untyped_number(&mut self, ty: &Type, bits: u64) -> Expr {
        let written = untyped(literal(ty, bits));
        let class = match self.rng.below(10) {
            0 => Class::UntypedConst,
            1 if ty.is_integer() && ty.number(bits & ty.mask()).abs() < 1 << 30 => Class::Enumerator,
            _ => return written,
        };
        let constant = self.add_variable(ty, class, Some(written));
        if self.one_in(2) {
            self.program.variables[constant].home = None;
        }
        untyped(expr(Kind::Read, ty, [self.variable(constant)]))
    }

    /// A number for a context that gives it a type. An integer may have the other sign.
    pub fn operand(&mut self, ty: &Type, depth: usize) -> Expr {
        match self.rng.below(8) {
            0 | 1 => {
                let bits = self.bits_of(ty);
                self.untyped_number(ty, bits)
            }
            2 if ty.is_integer() => self.number(&Type::Integer { bits: ty.bits(), is_signed: !ty.is_signed() }, depth),
            _ => self.number(ty, depth),
        }
    }

    pub fn scalar(&mut self, ty: &Type, is_lasting: bool, depth: usize) -> Option<Expr> {
        if ty.is_number() {
            return Some(self.operand(ty, depth));
        }
        if self.one_in(4)
            && let Some(call) = self.call_giving(|result| result == ty, depth)
        {
            return Some(call);
        }
        if let Type::Pointer(target, reach) = ty {
            return self.pointer(target, *reach, is_lasting, depth);
        }
        Some(match self.route(|_, route| route.ty == Type::Gc) {
            Some(route) if !self.one_in(4) => self.read(&route, depth),
            _ => expr(Kind::Make, ty, [self.operand(&INT32, depth.saturating_sub(1))]),
        })
    }

    /// A value for memory, which takes an integer of any width.
    pub fn stored(&mut self, ty: &Type, depth: usize) -> Expr {
        if ty.is_integer() && self.one_in(2) {
            let other = self.integer_type();
            return self.number(&other, depth);
        }
        self.scalar(ty, true, depth).expect("each pointer type of memory has an array to point to")
    }

    /// Parts that are left out are zero, so no pointer is.
    pub fn first_value(&mut self, ty: &Type, is_part: bool) -> Expr {
        if !ty.is_aggregate() {
            let is_stored = is_part && !self.context.is_constant;
            return if is_stored { self.stored(ty, 1) } else { self.scalar(ty, true, 1).unwrap() };
        }
        let parts = Vec::from_iter(self.program.parts(ty).into_iter().map(|part| part.1.clone()));
        let one_in = *self.rng.pick(&[1, 1, 2, 8]);
        let mut positions = Vec::from_iter(0..parts.len());
        positions.retain(|&position| self.holds_addresses(&parts[position]) || self.one_in(one_in));
        if self.context.is_constant && self.one_in(4) {
            positions.reverse();
        }
        let operands = positions.iter().map(|&position| self.first_value(&parts[position], true)).collect();
        Expr { ty: ty.clone(), kind: Kind::List(positions), operands }
    }

    /// A number of exactly this type.
    pub fn number(&mut self, ty: &Type, depth: usize) -> Expr {
        let inner = depth.saturating_sub(1);
        let made = match self.rng.below(if depth == 0 { 5 } else { 18 }) {
            0 => None,
            1..=4 => self.loaded(ty, depth),
            5 | 6 => {
                let from = self.number_type();
                Some(expr(Kind::Convert, ty, [self.number(&from, inner)]))
            }
            7..=9 => self.call_giving(Type::is_number, depth),
            10 => self.rare_number(ty, inner),
            11 => Some(self.comparison(inner)),
            12 => {
                let sign = if ty.is_integer() && self.one_in(2) { "~" } else { "-" };
                Some(expr(Kind::Prefix(sign), ty, [self.number(ty, inner)]))
            }
            _ => {
                let left = self.number(ty, inner);
                let (sign, right) = self.operation(ty, inner);
                let is_shift = matches!(sign, "<<" | ">>");
                let result = if right.ty.is_signed() && !is_shift { &right.ty } else { ty }.clone();
                let is_swapped = matches!(sign, "-" | "*" | "&") && self.one_in(3);
                Some(expr(Kind::Infix(sign), &result, if is_swapped { [right, left] } else { [left, right] }))
            }
        };
        made.map_or_else(|| literal(ty, self.bits_of(ty)), |value| value.to(ty))
    }

    fn loaded(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let (is_constant, is_exact) = (self.context.is_constant, self.one_in(2));
        let route = self.route(|_, route| {
            let fits = if is_exact { route.ty == *ty || route.ty.promoted() == *ty } else { route.ty.is_number() };
            fits && (route.is_constant || !is_constant)
        })?;
        Some(self.read(&route, depth))
    }

    /// An infix operator for a left operand of this type, and its right operand.
    pub fn operation(&mut self, ty: &Type, depth: usize) -> (&'static str, Expr) {
        let signs = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", ">>"];
        let sign = *self.rng.pick(if ty.is_integer() { &signs } else { &signs[..4] });
        let right = match sign {
            "<<" | ">>" if self.one_in(2) => untyped(literal(ty, self.below(ty.bits().into()))),
            "<<" | ">>" => {
                let count = Type::Integer { bits: ty.bits(), is_signed: sign == ">>" && self.one_in(2) };
                self.number(&count, depth).by("&", (ty.bits() - 1).into())
            }
            "/" | "%" if ty.is_integer() && self.one_in(2) => {
                let divisor = self.bits_of(ty).max(1);
                self.untyped_number(ty, divisor)
            }
            // A constant may not be divided by zero.
            "/" | "%" if ty.is_integer() && self.context.is_constant => self.number(ty, depth).by("|", 1),
            _ => self.operand(ty, depth),
        };
        (sign, right)
    }

    fn rare_number(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let (integer, is_constant) = (self.integer_type(), self.context.is_constant);
        // A `%op` means the same whatever its operands' signs. Its result is converted, so its own sign does not matter.
        let named = |name, result: &Type, operands: Vec<Expr>| {
            let value = Expr { ty: result.clone(), kind: Kind::Named(name), operands };
            expr(Kind::Convert, result, [value])
        };
        Some(match self.rng.below(11) {
            0 => {
                let from = if ty.is_integer() && self.one_in(2) { &Type::Float(64) } else { &integer };
                let bits = self.bits_of(from);
                expr(Kind::Convert, ty, [self.untyped_number(from, bits)])
            }
            1 => {
                let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(f64::to_bits);
                literal(&Type::Float(64), *self.rng.pick(&special)).to(&integer)
            }
            2 => {
                let name = *self.rng.pick(&["quot", "divu", "modu", "rem", "add"]);
                named(name, &integer, vec![self.number(&integer, depth), self.number(&integer, depth).by("|", 1)])
            }
            3 => {
                let wide = Type::Integer { bits: 64, is_signed: self.one_in(2) };
                named(*self.rng.pick(&["sx", "zx"]), &wide, vec![self.number(&integer, depth)])
            }
            4 => {
                let operands = vec![self.comparison(depth), self.number(&integer, depth), self.number(&integer, depth)];
                named("select", &integer, operands)
            }
            7 | 8 if !is_constant => {
                let route = self.route(|this, it| this.is_variable(it) && it.ty.is_integer() && it.ty.bits() < 32)?;
                let widened = expr(Kind::Implicit, &route.ty.promoted(), [self.read(&route, 0)]);
                let part = self.narrow_part(&route.ty, depth)?;
                let result = if route.ty.is_signed() { INT32 } else { part.ty.clone() };
                expr(Kind::Infix(self.rng.pick::<&str>(&["+", "*", "/"])), &result, [widened, part])
            }
            5 | 6 if !is_constant => self.two_pointers("-", &INT32, depth)?,
            _ => expr(Kind::Convert, &WORD, [self.size_or_offset()?]),
        })
    }

    fn size_or_offset(&mut self) -> Option<Expr> {
        let whole = Type::Struct(self.rng.below(self.program.structures.len()));
        let kind = match self.rng.below(3) {
            0 => Kind::Sizeof(self.any_type(true, 0)),
            1 => {
                // Its calls are not made.
                let route = self.route(|_, route| route.ty.is_aggregate() || !route.steps.is_empty())?;
                return Some(untyped(expr(Kind::SizeofPlace, &WORD, [self.place(&route, 1)])));
            }
            _ => {
                let (mut ty, mut path) = (&whole, vec![]);
                while ty.is_aggregate() && (path.is_empty() || self.rng.below(4) != 0) {
                    let parts = self.program.parts(ty);
                    let part = self.rng.below(parts.len());
                    path.push(part);
                    ty = parts[part].1;
                }
                Kind::Offsetof(whole, path)
            }
        };
        Some(untyped(expr(kind, &WORD, [])))
    }

    /// An operation on two pointers into one array.
    fn two_pointers(&mut self, sign: &'static str, result: &Type, depth: usize) -> Option<Expr> {
        let array = self.array(false, |element, _| *element != Type::Gc)?;
        let first = decay(self.place(&array, 0));
        Some(expr(Kind::Infix(sign), result, [self.moved_on(first.clone(), 1, depth), self.moved_on(first, 1, depth)]))
    }

    fn comparison(&mut self, depth: usize) -> Expr {
        let (sign, ty) = (*self.rng.pick(&COMPARISONS), self.number_type());
        let rare = match self.rng.below(10) {
            _ if self.context.is_constant => None,
            0 => self.two_pointers(sign, &WORD, depth),
            1 if self.may_collect() => {
                let (left, right) = (self.scalar(&Type::Gc, false, depth), self.scalar(&Type::Gc, false, depth));
                left.zip(right).map(|(left, right)| left.is("==", right))
            }
            _ => None,
        };
        rare.unwrap_or_else(|| self.number(&ty, depth).is(sign, self.operand(&ty, depth)))
    }

    pub fn may_collect(&self) -> bool {
        self.has_collector && self.current().convention != Convention::C
    }

    pub fn condition(&mut self, depth: usize) -> Expr {
        match self.rng.below(if depth == 0 { 4 } else { 7 }) {
            0 => {
                let ty = self.integer_type();
                self.number(&ty, 2)
            }
            1..=3 => self.comparison(1),
            4 => expr(Kind::Prefix("!"), &WORD, [self.condition(depth - 1)]),
            _ => self.condition(depth - 1).is(self.rng.pick::<&str>(&["&&", "||"]), self.condition(depth - 1)),
        }
    }

    fn call_giving(&mut self, is_wanted: impl Fn(&Type) -> bool, depth: usize) -> Option<Expr> {
        if depth == 0 || self.context.is_constant {
            return None;
        }
        if is_wanted(&WORD) && self.current().convention == Convention::Moving && self.one_in(4) {
            return Some(expr(Kind::Descend(1 + self.below(60) as u32), &WORD, []));
        }
        let callee = self.callee(|procedure| procedure.result_types.first().is_some_and(&is_wanted))?;
        self.call(callee, false, depth - 1)
    }

    pub fn callee(&mut self, is_wanted: impl Fn(&Procedure) -> bool) -> Option<usize> {
        let (caller, earlier) = self.program.procedures.split_last()?;
        let may_call =
            |callee: &Procedure| callee.convention != Convention::Moving || caller.convention == Convention::Moving;
        self.any_of(
            (0..earlier.len()).filter(|&index| may_call(&earlier[index]) && is_wanted(&earlier[index])).collect(),
        )
    }

    /// `is_last` is a call that outlives its caller's frame.
    pub fn call(&mut self, callee: usize, is_last: bool, depth: usize) -> Option<Expr> {
        let Procedure { convention, parameters, result_types, .. } = &self.program.procedures[callee];
        let types = Vec::from_iter(parameters.iter().map(|&parameter| self.program.variables[parameter].ty.clone()));
        let (is_lasting, ty) =
            (is_last || *convention != Convention::Bounded, result_types.first().unwrap_or(&WORD).clone());
        let table = self.tables.iter().find(|table| table.1 == callee).map(|table| table.0);
        let mut operands = vec![match table {
            Some(table) => {
                let entry = expr(Kind::Element, &Type::Code, [self.variable(table), self.index(2, depth + 1)]);
                expr(Kind::Read, &Type::Code, [entry])
            }
            None => expr(Kind::Procedure(callee), &Type::Code, []),
        }];
        for ty in &types {
            // A callee that is not named gives its arguments no types.
            let is_exact = table.is_some() && ty.is_number();
            operands.push(if is_exact { self.number(ty, depth) } else { self.scalar(ty, is_lasting, depth)? });
        }
        Some(Expr { ty, kind: Kind::Call, operands })
    }
}
