//! Runs a program by walking its tree.
//!
//! It gives `None` for a program that runs too long or whose output the language leaves open: an access out of bounds
//! or misaligned, memory read before it is written, the bits of a NaN or of an address, a division that traps. The generator and the
//! shrinker need only aim at valid programs, and discard their misses.

use crate::operations::{apply, float, pure_prim};
use crate::program::*;

const MOST_STATEMENTS: u32 = 6000;
const MOST_CALL_DEPTH: u32 = 70;
/// The distance between two objects. The first is empty, the second is the arena, and the program's blocks follow.
const SPACING: u64 = 4096;
const ARENA: u64 = SPACING;

/// The line that the program prints: its result, and a hash of the arena.
pub fn output(program: &Program) -> Option<String> {
    let mut machine = Machine { program, objects: vec![], fuel: MOST_STATEMENTS, depth: 0, is_parked: false };
    machine.allocate(0);
    machine.allocate(ARENA_BYTES as u64);
    program.blocks.iter().try_for_each(|block| machine.initialise(block))?;
    let words = (ARENA..ARENA + ARENA_BYTES as u64).step_by(4);
    let mut state = program.seed as u32;
    for address in words.clone() {
        state = state.wrapping_mul(1664525).wrapping_add(1013904223);
        let word = (state ^ state >> 15) as i32 >> (state >> 8 & state >> 16 & 31);
        machine.store(address, WORD, 4, word as u64)?;
    }
    let Some(results) = machine.call(program.procedures.len() - 1, &mut vec![]) else {
        return machine.is_parked.then(|| PARKED.into());
    };
    let mut hash = 0u32;
    for address in words {
        hash = (hash.rotate_left(5) ^ machine.load(address, WORD, 4)? as u32).wrapping_mul(0x01000193);
    }
    Some(format!("{:08x} {hash:08x}", results[0]))
}

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Unwritten,
    Holds(u8),
    /// One of the four bytes of an address, which mean something only together.
    PartOf {
        address: u32,
        ty: Type,
        index: u8,
    },
}

struct Object {
    bytes: Vec<Byte>,
    is_read_only: bool,
}

struct Machine<'a> {
    program: &'a Program,
    /// A frame that has ended is left empty, so that its addresses stay invalid.
    objects: Vec<Object>,
    fuel: u32,
    depth: u32,
    is_parked: bool,
}

#[derive(Default)]
struct Activation {
    values: Vec<u64>,
    frames: Vec<u64>,
}

pub enum Flow {
    Next,
    Break,
    Continue,
    Goto(usize),
    Return(Vec<u64>),
}

impl Machine<'_> {
    fn allocate(&mut self, bytes: u64) -> u64 {
        self.objects.push(Object { bytes: vec![Byte::Unwritten; bytes as usize], is_read_only: false });
        (self.objects.len() as u64 - 1) * SPACING
    }

    fn object(&mut self, address: u64) -> Option<&mut Object> {
        self.objects.get_mut((address / SPACING) as usize)
    }

    fn initialise(&mut self, block: &Block) -> Option<()> {
        let address = self.allocate(block.bytes());
        for (index, item) in block.items.iter().enumerate() {
            let value = self.value(item, &Activation::default())?;
            self.store(address + block.offset(index), item.ty, 1, value)?;
        }
        self.object(address)?.is_read_only = block.section == "rodata";
        Some(())
    }

    fn bytes(&mut self, address: u64, length: u64, alignment: u64) -> Option<&mut [Byte]> {
        let offset = (address % SPACING) as usize;
        let bytes = self.object(address)?.bytes.get_mut(offset..offset + length as usize)?;
        address.is_multiple_of(alignment).then_some(bytes)
    }

    fn read(&mut self, address: u64, length: u64, alignment: u64) -> Option<Vec<u8>> {
        let value = |byte: &Byte| if let Byte::Holds(value) = *byte { Some(value) } else { None };
        self.bytes(address, length, alignment)?.iter().map(value).collect()
    }

    fn write(&mut self, address: u64, bytes: &[Byte], alignment: u64) -> Option<()> {
        self.bytes(address, bytes.len() as u64, alignment)?.copy_from_slice(bytes);
        (!self.object(address)?.is_read_only).then_some(())
    }

    fn load(&mut self, address: u64, ty: Type, alignment: u64) -> Option<u64> {
        if matches!(ty, Type::Pointer | Type::Code) {
            let bytes = self.bytes(address, ty.bytes(), alignment)?;
            let Byte::PartOf { address: held, .. } = bytes[0] else { return None };
            return (*bytes == bytes_of(held.into(), ty)).then_some(held.into());
        }
        Some(self.read(address, ty.bytes(), alignment)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn store(&mut self, address: u64, ty: Type, alignment: u64, value: u64) -> Option<()> {
        if matches!(ty, Type::Float(_)) && float(value, ty).is_nan() {
            return None;
        }
        self.write(address, &bytes_of(value, ty), alignment)
    }

    /// `inputs` are the parameters and slots, and hold their last values afterwards.
    fn call(&mut self, callee: usize, inputs: &mut Vec<u64>) -> Option<Vec<u64>> {
        let procedure = &self.program.procedures[callee];
        self.depth = Some(self.depth + 1).filter(|&depth| depth < MOST_CALL_DEPTH)?;
        let mut activation = Activation { values: std::mem::take(inputs), frames: vec![] };
        for variable in &procedure.variables[activation.values.len()..] {
            let value = self.value(&variable.initial, &activation)?;
            activation.values.push(value);
        }
        let results = match self.run(&procedure.body, &mut activation)? {
            Flow::Next => self.values(&procedure.results, &activation)?,
            Flow::Return(results) => results,
            _ => return None,
        };
        self.depth -= 1;
        *inputs = activation.values;
        Some(results)
    }

    fn run(&mut self, statements: &[Statement], activation: &mut Activation) -> Option<Flow> {
        let mut next = 0;
        while let Some(statement) = statements.get(next) {
            next += 1;
            match self.step(statement, activation)? {
                Flow::Next => {}
                Flow::Goto(label) => {
                    match statements.iter().position(|other| matches!(other, Statement::Label(here) if *here == label))
                    {
                        Some(position) => next = position,
                        None => return Some(Flow::Goto(label)),
                    }
                }
                other => return Some(other),
            }
        }
        Some(Flow::Next)
    }

    fn step(&mut self, statement: &Statement, activation: &mut Activation) -> Option<Flow> {
        self.fuel = self.fuel.checked_sub(1)?;
        match statement {
            Statement::Assign(variable, value) => activation.values[*variable] = self.value(value, activation)?,
            Statement::Store { ty, access, address, value } => {
                let (address, value) = (self.value(address, activation)?, self.value(value, activation)?);
                self.store(address, *ty, alignment(*ty, *access), value)?;
            }
            Statement::If { condition, then, otherwise, .. } => {
                let chosen = if self.value(condition, activation)? != 0 { then } else { otherwise };
                return self.run(chosen, activation);
            }
            Statement::Switch { value, highest, arms, default } => {
                let value = self.value(value, activation)?;
                let arm = arms.iter().find(|(cases, _)| cases.contains(&value)).map(|arm| &arm.1);
                return match arm.or(default.as_ref()) {
                    Some(body) => self.run(body, activation),
                    None => highest.is_none().then_some(Flow::Next),
                };
            }
            Statement::Loop { condition, step, body } => {
                while self.value(condition, activation)? != 0 {
                    self.fuel = self.fuel.checked_sub(1)?;
                    if body.is_empty() && step.is_empty() {
                        self.is_parked = true;
                        return None;
                    }
                    match self.run(body, activation)? {
                        Flow::Next | Flow::Continue => self.run(step, activation)?,
                        Flow::Break => break,
                        other => return Some(other),
                    };
                }
            }
            Statement::Break => return Some(Flow::Break),
            Statement::Continue => return Some(Flow::Continue),
            Statement::Goto(label) => return Some(Flow::Goto(*label)),
            Statement::Return(values) => return self.values(values, activation).map(Flow::Return),
            Statement::Call { style, callee, arguments, slots, results } => {
                let mut inputs = self.values(arguments, activation)?;
                inputs.extend(slots.iter().map(|&slot| activation.values[slot]));
                let callee = self.value(callee, activation)?.checked_sub(1)?;
                let returned = self.call(callee as usize, &mut inputs)?;
                if style.transfer == Transfer::Jump {
                    return Some(Flow::Return(returned));
                }
                activation.assign(slots, &inputs[arguments.len()..]);
                activation.assign(results, &returned);
            }
            Statement::Prim { name, arguments, results, .. } => {
                let values = self.values(arguments, activation)?;
                let ty = arguments.last().map_or(WORD, |last| last.ty);
                let mask = if *name == "popcnt" { WORD.mask() } else { ty.mask() };
                let given: Vec<_> = self.prim(name, ty, &values)?.iter().map(|value| value & mask).collect();
                activation.assign(results, &given);
            }
            Statement::Frame { bytes, body, .. } => {
                let address = self.allocate(*bytes);
                activation.frames.push(address);
                let flow = self.run(body, activation);
                activation.frames.pop();
                self.object(address)?.bytes.clear();
                return flow;
            }
            Statement::Label(_) | Statement::Descend(_) => {}
        }
        Some(Flow::Next)
    }

    /// `ty` is the type of the last argument.
    fn prim(&mut self, name: &str, ty: Type, arguments: &[u64]) -> Option<Vec<u64>> {
        match (name, arguments) {
            ("memcpy", &[to, from, length, _]) if to.abs_diff(from) < length => return None,
            ("memcpy" | "memmove", &[to, from, length, alignment]) => {
                let bytes = self.bytes(from, length, alignment)?.to_vec();
                self.write(to, &bytes, alignment)?;
            }
            ("memset", &[to, byte, length, alignment]) => {
                self.bytes(to, length, alignment)?;
                self.write(to, &vec![Byte::Holds(byte as u8); length as usize], alignment)?;
            }
            ("memcmp", &[left, right, length, alignment]) => {
                let order = self.read(left, length, alignment)?.cmp(&self.read(right, length, alignment)?);
                return Some(vec![order as i64 as u64]);
            }
            (_, &[address, operand, ..]) if name.starts_with("fetch_") || name.ends_with("xchg") => {
                let old = self.load(address, ty, ty.bytes())?;
                let new = match name {
                    "xchg" => operand,
                    "cmpxchg" if old == operand => arguments[2],
                    "cmpxchg" => old,
                    "fetch_nand" => !(old & operand),
                    _ => apply(&name["fetch_".len()..], ty, ty, &[old, operand])?,
                };
                self.store(address, ty, ty.bytes(), new)?;
                return Some(vec![old]);
            }
            _ => return pure_prim(name, ty, arguments),
        }
        Some(vec![])
    }

    fn values(&mut self, exprs: &[Expr], activation: &Activation) -> Option<Vec<u64>> {
        exprs.iter().map(|expr| self.value(expr, activation)).collect()
    }

    fn value(&mut self, expr: &Expr, activation: &Activation) -> Option<u64> {
        match expr.kind {
            Kind::Constant(offset) if expr.ty == Type::Pointer => Some(ARENA + offset),
            Kind::Constant(bits) => Some(bits),
            Kind::Variable(variable) => Some(activation.values[variable]),
            Kind::Frame(depth) => Some(activation.frames[depth]),
            Kind::Data { block, item } => {
                Some(ARENA + (1 + block as u64) * SPACING + self.program.blocks[block].offset(item))
            }
            Kind::Procedure(index) => Some(1 + index as u64),
            Kind::Load(access) => {
                let address = self.value(&expr.operands[0], activation)?;
                self.load(address, expr.ty, alignment(expr.ty, access))
            }
            Kind::Operation(name @ ("&&" | "||")) => {
                let holds = self.value(&expr.operands[0], activation)? != 0;
                if holds == (name == "||") { Some(holds.into()) } else { self.value(&expr.operands[1], activation) }
            }
            Kind::Operation(name) => {
                let mut operands = [0; 4];
                for (value, operand) in operands.iter_mut().zip(&expr.operands) {
                    *value = self.value(operand, activation)?;
                }
                if self.program.traps_division && matches!(name, "divu" | "modu" | "quot" | "rem") && operands[1] == 0 {
                    return None;
                }
                apply(name, expr.operands[0].ty, expr.ty, &operands)
            }
        }
    }
}

impl Activation {
    fn assign(&mut self, variables: &[Var], values: &[u64]) {
        for (&variable, &value) in variables.iter().zip(values) {
            self.values[variable] = value;
        }
    }
}

fn bytes_of(value: u64, ty: Type) -> Vec<Byte> {
    let byte = |index| match ty {
        Type::Pointer | Type::Code => Byte::PartOf { address: value as u32, ty, index },
        _ => Byte::Holds((value >> (8 * index)) as u8),
    };
    (0..ty.bytes() as u8).map(byte).collect()
}

fn alignment(ty: Type, access: Access) -> u64 {
    if access == Access::Unaligned { 1 } else { ty.bytes().min(4) }
}
