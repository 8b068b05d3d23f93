//! Runs a typed program by walking its tree. Every variable is memory here, whatever the compiler makes of it.
//!
//! A statement takes two walks: `make_calls` makes its calls from left to right and keeps their results, and then
//! `value` does the rest. `None` is a program that runs too long, or whose output the language leaves open.

use super::program::*;
use crate::evaluate::Flow;
use crate::operations::{apply, float, rounded};
use crate::program::Type as Scalar;
use std::collections::HashMap;

const MOST_STATEMENTS: u32 = 3000;
/// More would not fit in the collector's space.
const MOST_NODES: usize = 500;
/// The distance between two objects: first the variables, and then the nodes.
const SPACING: u64 = 1 << 16;

/// The line that the program prints, which ends with its result.
pub fn output(program: &Program) -> Option<String> {
    let objects = program.variables.iter().map(|it| vec![Byte::Holds(0); program.size(&it.ty) as usize]).collect();
    let mut machine = Machine { program, objects, results: HashMap::new(), line: String::new(), fuel: MOST_STATEMENTS };
    for (index, variable) in program.variables.iter().enumerate() {
        if let Some(initial) = &variable.initial {
            machine.assign(address_of(index), &variable.ty, initial)?;
        }
    }
    let result = machine.call(program.procedures.len() - 1, &[0])?[0];
    Some(format!("{}{result:08x}", machine.line))
}

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Unwritten,
    Holds(u8),
    /// Part of an address or a NaN, whose bits the language does not give.
    PartOf(u64),
}

struct Machine<'a> {
    program: &'a Program,
    objects: Vec<Vec<Byte>>,
    /// What each call last gave.
    results: HashMap<*const Expr, Vec<u64>>,
    line: String,
    fuel: u32,
}

fn address_of(object: usize) -> u64 {
    object as u64 * SPACING
}

impl Machine<'_> {
    fn bytes(&mut self, address: u64, ty: &Type) -> Option<&mut [Byte]> {
        let (offset, size) = ((address % SPACING) as usize, self.program.size(ty) as usize);
        self.objects.get_mut((address / SPACING) as usize)?.get_mut(offset..offset + size)
    }

    fn load(&mut self, address: u64, ty: &Type) -> Option<u64> {
        let bytes = self.bytes(address, ty)?;
        match bytes[0] {
            Byte::PartOf(whole) if !ty.is_integer() => bytes.iter().all(|byte| *byte == bytes[0]).then_some(whole),
            _ if !ty.is_number() => None,
            _ => bytes.iter().try_rfold(0, |value, byte| match *byte {
                Byte::Holds(byte) => Some(value << 8 | u64::from(byte)),
                _ => None,
            }),
        }
    }

    fn store(&mut self, address: u64, ty: &Type, value: u64) -> Option<()> {
        let has_bits = ty.is_integer() || ty.is_number() && !float(value, scalar(ty)).is_nan();
        for (index, byte) in self.bytes(address, ty)?.iter_mut().enumerate() {
            *byte = if has_bits { Byte::Holds((value >> (8 * index)) as u8) } else { Byte::PartOf(value) };
        }
        Some(())
    }

    /// Stores a value whose calls have been made.
    fn assign(&mut self, address: u64, ty: &Type, value: &Expr) -> Option<()> {
        match &value.kind {
            Kind::Unset => self.bytes(address, ty).map(|bytes| bytes.fill(Byte::Unwritten)),
            Kind::List(positions) => {
                self.bytes(address, ty)?.fill(Byte::Holds(0));
                let parts = self.program.parts(ty);
                let mut given = positions.iter().map(|&position| parts[position]).zip(&value.operands);
                given.try_for_each(|((offset, ty), value)| self.assign(address + offset, ty, value))
            }
            _ if ty.is_aggregate() => {
                let from = self.place(value)?;
                let bytes = self.bytes(from, ty)?.to_vec();
                self.bytes(address, ty)?.copy_from_slice(&bytes);
                Some(())
            }
            _ => {
                let bits = self.value(value)?;
                self.store(address, ty, convert(bits, &value.ty, ty))
            }
        }
    }

    fn declare(&mut self, variable: Var, value: &Expr) -> Option<()> {
        self.make_calls(value)?;
        self.assign(address_of(variable), &self.program.variables[variable].ty, value)
    }

    fn call(&mut self, callee: usize, arguments: &[u64]) -> Option<Vec<u64>> {
        let (procedure, variables) = (&self.program.procedures[callee], &self.program.variables);
        for (object, variable) in self.objects.iter_mut().zip(variables) {
            if variable.home == Some(callee) && variable.class.is_local() {
                object.fill(Byte::Unwritten);
            }
        }
        for (&parameter, &argument) in procedure.parameters.iter().zip(arguments) {
            self.store(address_of(parameter), &variables[parameter].ty, argument)?;
        }
        match self.run(&procedure.body)? {
            Flow::Next => self.values(&procedure.results),
            Flow::Return(results) => Some(results),
            _ => None,
        }
    }

    fn run(&mut self, statements: &[Statement]) -> Option<Flow> {
        let mut next = 0;
        while let Some(statement) = statements.get(next) {
            next += 1;
            match self.step(statement)? {
                Flow::Next => {}
                Flow::Goto(label) => {
                    match statements.iter().position(|it| matches!(it, Statement::Label(here) if *here == label)) {
                        Some(position) => next = position,
                        None => return Some(Flow::Goto(label)),
                    }
                }
                other => return Some(other),
            }
        }
        Some(Flow::Next)
    }

    fn step(&mut self, statement: &Statement) -> Option<Flow> {
        self.fuel = self.fuel.checked_sub(1)?;
        match statement {
            Statement::Declare(variable, value) => self.declare(*variable, value)?,
            Statement::Assign(place, sign, value) => {
                self.make_calls(place)?;
                self.make_calls(value)?;
                let address = self.place(place)?;
                match sign {
                    Some(sign) => self.update(address, &place.ty, sign, value)?,
                    None => self.assign(address, &place.ty, value)?,
                }
            }
            Statement::Call(word, call, places) => {
                places.iter().chain([call]).try_for_each(|expr| self.make_calls(expr))?;
                let results = self.results[&std::ptr::from_ref(call)].clone();
                if *word == "jump" {
                    return Some(Flow::Return(results));
                }
                self.receive(call, places, &results)?;
            }
            Statement::If(condition, then, otherwise) => {
                let chosen = if self.holds(condition)? { then } else { otherwise };
                return self.run(chosen);
            }
            Statement::Switch(value, arms) => {
                let value = self.values([value])?[0];
                let arm = arms.iter().find(|arm| arm.0.as_ref().is_none_or(|case| self.value(case) == Some(value)));
                return arm.map_or(Some(Flow::Next), |arm| self.run(&arm.1));
            }
            Statement::For { counter, start, condition, step, body, .. } => {
                self.declare(*counter, start)?;
                while self.holds(condition)? {
                    self.fuel = self.fuel.checked_sub(1)?;
                    match self.run(body)? {
                        Flow::Next | Flow::Continue => self.make_calls(step)?,
                        Flow::Break => break,
                        other => return Some(other),
                    }
                    self.update(address_of(*counter), &self.program.variables[*counter].ty, "+", step)?;
                }
            }
            Statement::Break => return Some(Flow::Break),
            Statement::Continue => return Some(Flow::Continue),
            Statement::Label(_) => {}
            Statement::Goto(label) => return Some(Flow::Goto(*label)),
            Statement::Return(values) => return self.values(values).map(Flow::Return),
            Statement::Print(items) => {
                for ((is_hex, item), bits) in items.iter().zip(self.values(items.iter().map(|item| &item.1))?) {
                    self.line += &if *is_hex { format!("{bits:x},") } else { format!("{},", item.ty.number(bits)) };
                }
            }
            Statement::Reserve(variable, value, body) => {
                self.declare(*variable, value)?;
                return self.run(body);
            }
            Statement::Save(variable, body) => {
                let saved = self.load(address_of(*variable), &WORD)?;
                self.run(body)?;
                self.store(address_of(*variable), &WORD, saved)?;
            }
        }
        Some(Flow::Next)
    }

    fn update(&mut self, address: u64, ty: &Type, sign: &str, operand: &Expr) -> Option<()> {
        let is_promoted = ty.is_integer() && operand.ty.bits() > ty.bits();
        let read_as = if is_promoted { ty.promoted() } else { ty.clone() };
        let (old, other) = (convert(self.load(address, ty)?, ty, &read_as), self.value(operand)?);
        let new = self.infix(sign, (&read_as, old), (&operand.ty, other))?;
        self.store(address, ty, new)
    }

    /// It is left open whether a place sees the results that have been stored before its own.
    fn receive(&mut self, call: &Expr, places: &[Expr], results: &[u64]) -> Option<()> {
        let addresses: Vec<_> = places.iter().map(|place| self.place(place)).collect::<Option<_>>()?;
        for (index, (place, &address)) in places.iter().zip(&addresses).enumerate() {
            let ty = match call.operands[0].kind {
                Kind::Procedure(callee) => &self.program.procedures[callee].result_types[index],
                _ => &call.ty,
            };
            if self.place(place)? != address || addresses[..index].contains(&address) {
                return None;
            }
            self.store(address, &place.ty, convert(results[index], ty, &place.ty))?;
        }
        Some(())
    }

    fn holds(&mut self, condition: &Expr) -> Option<bool> {
        Some(match (&condition.kind, &condition.operands[..]) {
            (Kind::Infix("&&"), [left, right]) => self.holds(left)? && self.holds(right)?,
            (Kind::Infix("||"), [left, right]) => self.holds(left)? || self.holds(right)?,
            (Kind::Prefix("!"), [operand]) => !self.holds(operand)?,
            _ => self.values([condition])?[0] != 0,
        })
    }

    /// Both walks, over all the expressions of a statement.
    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr> + Clone) -> Option<Vec<u64>> {
        exprs.clone().into_iter().try_for_each(|expr| self.make_calls(expr))?;
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    fn make_calls(&mut self, expr: &Expr) -> Option<()> {
        let results = match expr.kind {
            Kind::SizeofPlace => return Some(()),
            Kind::Call => {
                let operands = self.values(&expr.operands)?;
                self.call(operands[0] as usize, &operands[1..])?
            }
            Kind::Make => {
                let number = self.values(&expr.operands)?[0];
                vec![self.make(number)?]
            }
            _ => return expr.operands.iter().try_for_each(|operand| self.make_calls(operand)),
        };
        self.results.insert(expr, results);
        Some(())
    }

    fn make(&mut self, number: u64) -> Option<u64> {
        let node = address_of(self.objects.len());
        self.objects.push(vec![Byte::Holds(0); self.program.size(&NODE) as usize]);
        self.store(node, &Type::Gc, node)?;
        self.store(node + 4, &Type::Gc, node)?;
        self.store(node + 12, &INT32, number)?;
        (self.objects.len() < self.program.variables.len() + MOST_NODES).then_some(node)
    }

    fn place(&mut self, place: &Expr) -> Option<u64> {
        match (&place.kind, &place.operands[..]) {
            (Kind::Variable(variable), _) => Some(address_of(*variable)),
            (Kind::Field(field), [whole]) => Some(self.place(whole)? + self.program.parts(&whole.ty)[*field].0),
            (Kind::Element, [array, index]) if let Type::Array(element, length) = &array.ty => {
                let index = u64::try_from(index.ty.number(self.value(index)?)).ok().filter(|index| index < length)?;
                Some(self.place(array)? + index * self.program.size(element))
            }
            (Kind::Element, [pointer, index]) => {
                let (address, count) = (self.value(pointer)?, self.value(index)?);
                self.infix("+", (&pointer.ty, address), (&index.ty, count))
            }
            (Kind::Target, [pointer]) => self.value(pointer),
            (Kind::Raw, [pointer, bytes]) => Some(self.value(pointer)? + self.value(bytes)?),
            (_, operands) => self.place(&operands[0]),
        }
    }

    fn value(&mut self, expr: &Expr) -> Option<u64> {
        let ty = &expr.ty;
        Some(match (&expr.kind, &expr.operands[..]) {
            (Kind::Literal(bits), _) => *bits,
            (Kind::Procedure(index), _) => *index as u64,
            (Kind::Sizeof(ty), _) => self.program.size(ty),
            (Kind::SizeofPlace, [place]) => self.program.size(&place.ty),
            (Kind::Offsetof(whole, path), _) => {
                let into = |(offset, ty), &part: &usize| {
                    let (within, ty) = self.program.parts(ty)[part];
                    (offset + within, ty)
                };
                path.iter().fold((0, whole), into).0
            }
            (Kind::Read, [place]) => {
                let address = self.place(place)?;
                convert(self.load(address, &place.ty)?, &place.ty, ty)
            }
            (Kind::Address | Kind::Decay, [place]) => self.place(place)?,
            (Kind::Untyped | Kind::Convert | Kind::Implicit | Kind::Cast, [operand]) => {
                convert(self.value(operand)?, &operand.ty, ty)
            }
            (Kind::Call | Kind::Make, _) => self.results[&std::ptr::from_ref(expr)][0],
            (Kind::Descend(depth), _) => (1..=*depth).fold(1u32, |below, depth| below.rotate_left(1) ^ depth).into(),
            (Kind::Infix(sign), [left, right]) => {
                let (a, b) = (self.value(left)?, self.value(right)?);
                self.infix(sign, (&left.ty, a), (&right.ty, b))?
            }
            (Kind::Prefix("~"), [operand]) => !self.value(operand)? & ty.mask(),
            (Kind::Prefix(_), [operand]) if ty.is_integer() => self.value(operand)?.wrapping_neg() & ty.mask(),
            (Kind::Prefix(_), [operand]) => self.value(operand)? ^ 1 << (ty.bits() - 1),
            (Kind::Named(name), operands) => {
                let values: Vec<_> = operands.iter().map(|operand| self.value(operand)).collect::<Option<_>>()?;
                apply(name, scalar(&operands[0].ty), scalar(ty), &values)?
            }
            _ => unreachable!("a place is not a value"),
        })
    }

    fn infix(&self, sign: &str, (left, a): (&Type, u64), (right, b): (&Type, u64)) -> Option<u64> {
        let stride = || i128::from(self.program.size(left.inner()));
        match (left, right) {
            (Type::Integer { .. }, Type::Pointer(..)) => return self.infix(sign, (right, b), (left, a)),
            (Type::Pointer(..), Type::Integer { .. }) => {
                let bytes = right.number(b) * stride() * if sign == "-" { -1 } else { 1 };
                let offset = u64::try_from(i128::from(a % SPACING) + bytes).ok()?;
                let is_within = offset <= self.objects[(a / SPACING) as usize].len() as u64;
                return is_within.then(|| a - a % SPACING + offset);
            }
            (Type::Pointer(..), _) if a / SPACING != b / SPACING => return None,
            (Type::Pointer(..), _) if sign == "-" => {
                let bytes = i128::from(a) - i128::from(b);
                return (bytes % stride() == 0).then(|| (bytes / stride()) as u64 & INT32.mask());
            }
            _ => {}
        }
        let is_signed = left.is_signed() || right.is_signed() && sign != ">>";
        let [plain, signed, on_floats] = match sign {
            "+" => ["add", "add", "fadd"],
            "-" => ["sub", "sub", "fsub"],
            "*" => ["mul", "mul", "fmul"],
            "/" => ["divu", "quot", "fquot"],
            "%" => ["modu", "rem", ""],
            "&" => ["and"; 3],
            "|" => ["or"; 3],
            "^" => ["xor"; 3],
            "<<" => ["shl"; 3],
            ">>" => ["shrl", "shra", ""],
            "==" => ["eq", "eq", "feq"],
            "!=" => ["ne", "ne", "fne"],
            "<" => ["ltu", "lt", "flt"],
            "<=" => ["leu", "le", "fle"],
            ">" => ["gtu", "gt", "fgt"],
            _ => ["geu", "ge", "fge"],
        };
        let name = match left {
            Type::Float(_) => on_floats,
            _ if is_signed => signed,
            _ => plain,
        };
        apply(name, scalar(left), scalar(left), &[a, b])
    }
}

fn scalar(ty: &Type) -> Scalar {
    if let Type::Float(bits) = ty { Scalar::Float(*bits) } else { Scalar::Integer(ty.bits()) }
}

/// By value. An integer that does not fit is truncated, and a float goes to the nearest end of the range.
fn convert(bits: u64, from: &Type, to: &Type) -> u64 {
    match (from, to) {
        (Type::Integer { .. }, Type::Integer { .. }) => from.number(bits) as u64 & to.mask(),
        (Type::Integer { .. }, Type::Float(32)) => (from.number(bits) as f32).to_bits().into(),
        (Type::Integer { .. }, Type::Float(_)) => (from.number(bits) as f64).to_bits(),
        (Type::Float(_), Type::Float(_)) => rounded(float(bits, scalar(from)), scalar(to)),
        (Type::Float(_), Type::Integer { .. }) => {
            let most = i128::from(to.mask() >> u32::from(to.is_signed()));
            let least = if to.is_signed() { -most - 1 } else { 0 };
            (float(bits, scalar(from)) as i128).clamp(least, most) as u64 & to.mask()
        }
        _ => bits,
    }
}
