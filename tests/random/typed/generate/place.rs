//! Places, and pointers to them.

use super::Generator;
use crate::typed::program::*;

/// A way from a variable to a place, with its indices still to be chosen.
#[derive(Clone)]
pub struct Route {
    pub root: Var,
    pub steps: Vec<Step>,
    pub ty: Type,
    pub is_writable: bool,
    pub is_addressable: bool,
    /// The place is static data.
    pub is_lasting: bool,
    /// Its variable must stay out of memory, so its indices are constants.
    pub is_split: bool,
    /// With constant indices, its value is a constant.
    pub is_constant: bool,
    /// A loop's counter is less than this.
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Field(usize),
    /// Whether the index must be a constant.
    Element(bool),
    /// Whether the pointer is lasting.
    Target(bool),
}

impl Generator {
    pub fn route_to(&self, root: Var) -> Route {
        let Variable { ty, class, .. } = &self.program.variables[root];
        let is_split = class.is_local() && self.context.uses_sp;
        let is_writable = !matches!(class, Class::Const | Class::ConstLocal);
        Route {
            root,
            steps: vec![],
            ty: ty.clone(),
            is_writable,
            is_addressable: is_writable && !is_split && (ty.is_number() || ty.is_aggregate() || !class.is_local()),
            is_lasting: !class.is_local(),
            is_split,
            is_constant: *class == Class::Const && !self.program.contains(ty, &|part| self.is_volatile(part)),
            limit: None,
        }
    }

    /// Brings a place into scope, with all that it leads to.
    pub fn reveal(&mut self, route: Route) {
        let onward = |step, ty: &Type| Route { steps: [&route.steps[..], &[step]].concat(), ty: ty.clone(), ..route };
        let pointers = route.steps.iter().filter(|step| matches!(step, Step::Target(_))).count();
        let next = match &route.ty {
            Type::Array(element, _) => vec![onward(Step::Element(route.is_split), element)],
            Type::Struct(index) => {
                let fields = self.program.structures[*index].fields.iter().enumerate();
                fields.map(|(field, ty)| onward(Step::Field(field), ty)).collect()
            }
            Type::Pointer(..) | Type::Gc if pointers < 2 => {
                let is_addressable = route.ty != Type::Gc;
                let is_lasting = is_addressable && self.holds_lasting(&route);
                let target = onward(Step::Target(is_lasting), route.ty.inner());
                let (is_writable, is_split, is_constant) = (true, false, false);
                vec![Route { is_writable, is_addressable, is_lasting, is_split, is_constant, ..target }]
            }
            _ => vec![],
        };
        self.scope.push(route);
        next.into_iter().for_each(|route| self.reveal(route));
    }

    /// Whether this is a scalar local, which keeps its narrow type.
    pub fn is_variable(&self, route: &Route) -> bool {
        route.steps.is_empty() && matches!(self.program.variables[route.root].class, Class::Local | Class::ConstLocal)
    }

    /// Whether the pointer in a place is lasting.
    pub fn holds_lasting(&self, route: &Route) -> bool {
        !self.is_variable(route) || self.current().convention != Convention::Bounded
    }

    /// One of the routes that are wanted. Locals are preferred, since static data has many more routes.
    pub fn route(&mut self, is_wanted: impl Fn(&Self, &Route) -> bool) -> Option<Route> {
        let mut wanted = Vec::from_iter((0..self.scope.len()).filter(|&index| is_wanted(self, &self.scope[index])));
        let is_local = |index: &usize| self.program.variables[self.scope[*index].root].class.is_local();
        if self.rng.below(3) != 0 && wanted.iter().any(is_local) {
            wanted.retain(is_local);
        }
        self.any_of(wanted).map(|index| self.scope[index].clone())
    }

    pub fn variable(&self, variable: Var) -> Expr {
        expr(Kind::Variable(variable), &self.program.variables[variable].ty, [])
    }

    pub fn place(&mut self, route: &Route, depth: usize) -> Expr {
        let mut place = self.variable(route.root);
        for &step in &route.steps {
            let (ty, inner) = (place.ty.clone(), place.ty.inner().clone());
            place = match (step, &ty) {
                (Step::Field(field), _) => expr(Kind::Field(field), self.program.parts(&ty)[field].1, [place]),
                (Step::Element(true), &Type::Array(_, length)) => {
                    expr(Kind::Element, &inner, [place, self.constantly(|this| this.index(length, depth))])
                }
                (_, &Type::Array(_, length)) => expr(Kind::Element, &inner, [place, self.index(length, depth)]),
                _ => {
                    let is_computed = depth > 0 && self.one_in(3);
                    let computed = is_computed.then(|| self.scalar(&ty, step == Step::Target(true), depth - 1));
                    let pointer = computed.flatten().unwrap_or_else(|| expr(Kind::Read, &ty, [place]));
                    self.target(pointer, depth)
                }
            };
        }
        place
    }

    fn target(&mut self, pointer: Expr, depth: usize) -> Expr {
        let ty = pointer.ty.inner().clone();
        match (self.rng.below(4), &pointer.ty) {
            (0, &Type::Pointer(_, reach)) => {
                let backwards = self.negative_index(reach, depth);
                expr(Kind::Element, &ty, [pointer.by("+", reach - 1), backwards])
            }
            (1 | 2, &Type::Pointer(_, reach)) => expr(Kind::Element, &ty, [pointer, self.index(reach, depth)]),
            _ => expr(Kind::Target, &ty, [pointer]),
        }
    }

    /// An integer of any type, from 0 and below the length.
    pub fn index(&mut self, length: u64, depth: usize) -> Expr {
        let is_constant = self.context.is_constant;
        let counter = self.route(|_, route| route.limit.is_some() && (route.is_constant || !is_constant));
        match (self.rng.below(4), counter) {
            (0 | 1, Some(counter)) => {
                let value = self.read(&counter, 0);
                if counter.limit <= Some(length) { value } else { value.by("%", length) }
            }
            (1..=3, _) if depth > 0 => {
                let (ty, last) = (self.integer_type(), self.integer_type());
                let plain = Type::Integer { bits: ty.bits(), is_signed: false };
                self.number(&ty, depth - 1).to(&plain).by("%", length).to(&last)
            }
            _ => {
                let number = self.below(length);
                self.untyped_number(&WORD, number)
            }
        }
    }

    /// A signed integer, from 0 down and above minus the length.
    fn negative_index(&mut self, length: u64, depth: usize) -> Expr {
        let ty = Type::Integer { bits: self.integer_type().bits(), is_signed: true };
        expr(Kind::Prefix("-"), &ty, [expr(Kind::Convert, &ty, [self.index(length, depth)])])
    }

    /// The value in a place, as the type that the language reads it as.
    pub fn read(&mut self, route: &Route, depth: usize) -> Expr {
        let place = self.accessed(route, depth, &["%volatile", "%acquire", "%relaxed"]);
        let is_in_procedure = self.program.variables[route.root].home.is_some();
        let is_own_constant = route.is_constant && route.steps.is_empty() && is_in_procedure;
        let keeps_type = self.is_variable(route) || is_own_constant || place.kind == Kind::Raw;
        expr(Kind::Read, &if keeps_type { place.ty.clone() } else { place.ty.promoted() }, [place])
    }

    /// A field or an element with the width of this narrow integer, read as a word.
    pub fn narrow_part(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let is_alike = |other: &Type| other.is_integer() && other.bits() == ty.bits() && ty.bits() < 32;
        let route = self.route(|_, route| is_alike(&route.ty) && !route.steps.is_empty())?;
        Some(expr(Kind::Read, &route.ty.promoted(), [self.place(&route, depth)]))
    }

    /// A scalar's place, perhaps with one of these marks, or as some of its bytes in the untyped notation.
    pub fn accessed(&mut self, route: &Route, depth: usize, marks: &[&'static str]) -> Expr {
        let place = self.place(route, depth);
        let is_in_memory = route.is_addressable && !self.is_variable(route) && !self.context.is_constant;
        match self.rng.below(12) {
            0 if is_in_memory && place.ty.is_number() => {
                let is_atomic = place.ty.is_integer() && place.ty.bits() <= 32;
                let mark = if is_atomic { self.rng.pick(marks) } else { marks[0] };
                expr(Kind::Marked(mark), &route.ty, [place])
            }
            1 | 2 if is_in_memory && place.ty.is_integer() => self.raw(place),
            _ => place,
        }
    }

    /// The offset comes from `offsetof`, or from the tester's own layout.
    fn raw(&mut self, place: Expr) -> Expr {
        let ty = Type::Integer { bits: self.integer_type().bits().min(place.ty.bits()), is_signed: self.one_in(2) };
        let within = self.below((place.ty.bits() / ty.bits()).into()) * self.program.size(&ty);
        let (whole, bytes) = match place.kind {
            Kind::Field(field) => {
                let whole = place.operands.into_iter().next().unwrap();
                let offset = match self.one_in(2) {
                    true => literal(&WORD, self.program.parts(&whole.ty)[field].0),
                    false => expr(Kind::Offsetof(whole.ty.clone(), vec![field]), &WORD, []),
                };
                (whole, offset.by("+", within))
            }
            _ => (place, untyped(literal(&WORD, within))),
        };
        expr(Kind::Raw, &ty, [address(whole), bytes])
    }

    /// An array that pointers may point into.
    pub fn array(&mut self, is_lasting: bool, is_wanted: impl Fn(&Type, u64) -> bool) -> Option<Route> {
        self.route(|this, route| {
            matches!(&route.ty, Type::Array(element, length) if is_wanted(element, *length))
                && this.may_point_to(route, is_lasting)
        })
    }

    fn may_point_to(&self, route: &Route, is_lasting: bool) -> bool {
        let has_constant_address = || !route.steps.iter().any(|step| matches!(step, Step::Target(_)));
        route.is_addressable
            && (route.is_lasting || !is_lasting)
            && (!self.context.is_constant || has_constant_address())
    }

    pub fn pointer(&mut self, target: &Type, reach: u64, is_lasting: bool, depth: usize) -> Option<Expr> {
        let is_held = |this: &Self, route: &Route| {
            matches!(&route.ty, Type::Pointer(inner, own) if **inner == *target && *own >= reach)
                && (!is_lasting || this.holds_lasting(route))
        };
        let is_single = |this: &Self, route: &Route| route.ty == *target && this.may_point_to(route, is_lasting);
        if self.one_in(3)
            && !self.context.is_constant
            && let Some(route) = self.route(is_held)
        {
            let pointer = self.read(&route, depth);
            return Some(self.moved_on(pointer, reach, depth));
        }
        let array = self.array(is_lasting, |element, length| element == target && length >= reach);
        if reach == 1
            && (array.is_none() || self.one_in(2))
            && let Some(route) = self.route(is_single)
        {
            return Some(address(self.place(&route, depth)));
        }
        let first = decay(self.place(&array?, depth));
        Some(self.moved_on(first, reach, depth))
    }

    /// A pointer at or after this one, with this much reach left.
    pub fn moved_on(&mut self, pointer: Expr, reach: u64, depth: usize) -> Expr {
        let Type::Pointer(target, own) = pointer.ty.clone() else { unreachable!("only a pointer has a reach") };
        let (choices, ty) = (own - reach + 1, Type::Pointer(target.clone(), reach));
        let moved = match self.rng.below(8) {
            0 => pointer.with("+", self.index(choices, depth)),
            1 => self.index(choices, depth).with("+", pointer),
            2 => pointer.by("+", choices - 1).with("-", self.index(choices, depth)),
            3 => pointer.by("+", choices - 1).with("+", self.negative_index(choices, depth)),
            4 => address(expr(Kind::Element, &target, [pointer, self.index(choices, depth)])),
            5 if !matches!(*target, Type::Array(..) | Type::Gc) => expr(Kind::Cast, &ty, [pointer]),
            _ => return pointer,
        };
        Expr { ty, ..moved }
    }
}

fn address(place: Expr) -> Expr {
    expr(Kind::Address, &Type::Pointer(Box::new(place.ty.clone()), 1), [place])
}

pub fn decay(array: Expr) -> Expr {
    let Type::Array(element, length) = array.ty.clone() else { unreachable!("only an array decays") };
    expr(Kind::Decay, &Type::Pointer(element, length), [array])
}
