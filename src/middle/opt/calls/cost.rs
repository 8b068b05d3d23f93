//! The inliner's cost model: how many bytes a copy of a procedure would add at a site, and how many cycles it saves.
//!
//! The copy is evaluated on the site's constant arguments. What cannot run then costs nothing, and what becomes
//! constant is also saved. Bytes are averages over the 16-bit and 32-bit forms.

use std::ops::AddAssign;

use cranelift_entity::SecondaryMap;

use super::facts::{Evaluation, Fact, Facts};
use crate::ir::{BinaryOp, Block, Exit, Function, InstData, Op, Value, ValueDef, constant_step};
use crate::middle::opt::analysis::{FrameUse, block_prim};
use crate::target::fits_addition;

/// What a site passes for one parameter, as far as the cost depends on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Argument {
    Unknown,
    Immediate(ValueDef),
    /// An address in the caller's frame, whose words may become variables once no callee is given it.
    Frame,
}

impl Argument {
    pub fn of(caller: &Function, word: Value) -> Self {
        match caller.values[word] {
            def @ (ValueDef::Const(_) | ValueDef::Address(..)) => Self::Immediate(def),
            _ if caller.stack_values().entry_offset(word).is_some() => Self::Frame,
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub bytes: f32,
    /// For one call.
    pub saved_cycles: f32,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.saved_cycles += other.saved_cycles;
    }
}

/// A `bl`, and the move of an argument or a result, which is often in its register already.
const CALL_BYTES: f32 = 4.0;
const MOVE_BYTES: f32 = 1.5;

/// A constant that no instruction can hold: a load, and its share of a literal.
const LITERAL_BYTES: f32 = 4.0;

/// The entry and return of a procedure that needs no frame, and what a frame adds, on both sides of the call.
const LEAF: Cost = Cost { bytes: 3.0, saved_cycles: 6.0 };
const FRAME: Cost = Cost { bytes: 8.0, saved_cycles: 10.0 };

/// What is saved when a call through a pointer becomes direct, or a block prim gets a constant length.
const RESOLVED_CALL_CYCLES: f32 = 20.0;

/// A guess of more iterations than this, in a callee, is not worth acting on.
const MOST_ITERATIONS: f32 = 8.0;

/// Whether a procedure is likely to have a frame of its own.
fn has_frame(function: &Function) -> bool {
    FrameUse::of(function).depth > 0 || function.cfg().insts(function).any(|inst| inst.op.call_info().is_some())
}

/// The bytes of a procedure that is not inlined.
pub fn procedure_bytes(function: &Function) -> f32 {
    let frame = if has_frame(function) { FRAME.bytes } else { 0.0 };
    body(function, &[]).bytes + LEAF.bytes + frame
}

/// What changes if a copy takes the place of a call with these arguments.
pub fn inlining_cost(callee: &Function, arguments: &[Argument]) -> Cost {
    let passing = |argument: &Argument| match argument {
        Argument::Unknown => MOVE_BYTES,
        Argument::Immediate(def) => 2.0 + literal_bytes(*def),
        Argument::Frame => 2.0,
    };
    let mut cost = body(callee, arguments);
    cost.bytes -= CALL_BYTES + MOVE_BYTES + arguments.iter().map(passing).sum::<f32>();
    cost.saved_cycles += LEAF.saved_cycles + arguments.len() as f32;
    if has_frame(callee) {
        cost.saved_cycles += FRAME.saved_cycles;
    }
    cost
}

fn literal_bytes(def: ValueDef) -> f32 {
    match def {
        ValueDef::Const(word) if !fits_addition(word) && !fits_addition(!word) => LITERAL_BYTES,
        ValueDef::Address(..) => LITERAL_BYTES,
        _ => 0.0,
    }
}

fn body(function: &Function, arguments: &[Argument]) -> Cost {
    let fact =
        |argument: &Argument| if let Argument::Immediate(def) = argument { Fact::of(*def) } else { Fact::default() };
    let evaluation = Evaluation::new(function, &arguments.iter().map(fact).collect::<Facts>(), |_| Some(Facts::new()));
    let params = function.blocks[function.entry()].params.iter().skip(1);
    let mut in_frame: SecondaryMap<Value, bool> =
        params.zip(arguments).map(|(&param, &argument)| (param, argument == Argument::Frame)).collect();
    for &(block, _) in &evaluation.blocks {
        let passed = function.body(block).flat_map(|inst| inst.args.iter().skip(inst.op.access().is_some().into()));
        passed.for_each(|&value| in_frame[value] = false);
    }
    let copy = Copy { function, evaluation: &evaluation, in_frame };
    let (frequency, mut total, mut returns) = (function.frequencies(), Cost::default(), 0);
    for &(block, _) in &evaluation.blocks {
        let mut cost = copy.exit(block);
        function.body(block).for_each(|inst| cost += copy.inst(inst));
        cost.saved_cycles *= frequency[block].min(MOST_ITERATIONS);
        total += cost;
        returns += usize::from(function.blocks[block].terminator.cmm_exit().is_some());
    }
    // All returns but one become branches.
    total.bytes += 2.0 * returns.saturating_sub(1) as f32;
    total
}

struct Copy<'a> {
    function: &'a Function,
    evaluation: &'a Evaluation,
    /// The parameters that point into the caller's frame, and are only loaded from and stored to.
    in_frame: SecondaryMap<Value, bool>,
}

impl Copy<'_> {
    fn immediate(&self, value: Value) -> Option<ValueDef> {
        self.evaluation.facts[value].immediate()
    }

    fn becomes_immediate(&self, value: Value) -> bool {
        !self.function.is_immediate(value) && self.immediate(value).is_some()
    }

    /// To put these values in registers that are not of the allocator's choice.
    fn moves(&self, values: &[Value]) -> f32 {
        values.iter().map(|&value| self.immediate(value).map_or(MOVE_BYTES, |def| 2.0 + literal_bytes(def))).sum()
    }

    fn call(&self, callee: Value, words: &[Value]) -> Cost {
        let saved_cycles = if self.becomes_immediate(callee) { RESOLVED_CALL_CYCLES } else { 0.0 };
        Cost { bytes: CALL_BYTES + MOVE_BYTES + self.moves(words), saved_cycles }
    }

    fn inst(&self, inst: &InstData) -> Cost {
        if inst.op.is_pure() && inst.results.iter().all(|&result| self.immediate(result).is_some()) {
            return Cost { bytes: 0.0, saved_cycles: 1.0 };
        }
        if let Some(call) = inst.call() {
            let mut cost = self.call(call.callee, call.words);
            if block_prim(inst).is_some_and(|(.., length)| self.becomes_immediate(length)) {
                cost.saved_cycles += RESOLVED_CALL_CYCLES;
            }
            return cost;
        }
        let moves_sp = |(from, _)| self.function.stack_values().is_address(from);
        let bytes = match inst.op {
            Op::Claim(_) | Op::Context | Op::Classify | Op::Declassify | Op::InStack | Op::SetSp => 0.0,
            _ if constant_step(self.function, inst).is_some_and(moves_sp) => 0.0,
            _ if inst.op.access().is_some() && self.in_frame[inst.args[0]] => {
                return Cost { bytes: 1.0, saved_cycles: 2.0 };
            }
            Op::Store(_) if self.immediate(inst.args[1]).is_some() => 4.0,
            Op::Load(_) | Op::Store(_) | Op::XLoad(_) | Op::XStore(_) => 2.5,
            Op::Binary(BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Sar) | Op::Compare(_) | Op::Unary(_) => 2.0,
            Op::Binary(_) => 3.0,
            Op::Select => 6.0,
            _ => 4.0,
        };
        let literals: f32 = inst.args.iter().filter_map(|&arg| self.immediate(arg)).map(literal_bytes).sum();
        // A constant operand frees a register, and often allows a cheaper operation.
        let is_eased = inst.args.iter().any(|&arg| self.becomes_immediate(arg));
        Cost { bytes: bytes + literals, saved_cycles: if is_eased { 0.5 } else { 0.0 } }
    }

    fn exit(&self, block: Block) -> Cost {
        let terminator = &self.function.blocks[block].terminator;
        if let Some(jump) = terminator.jump() {
            return self.call(jump.callee, jump.words);
        }
        if self.evaluation.chosen_edge(self.function, block).is_some() {
            return Cost { bytes: 0.0, saved_cycles: 2.0 };
        }
        let constants = terminator.uses().filter_map(|value| self.immediate(value));
        let bytes = match terminator.exit {
            Exit::Branch { .. } => 2.5,
            Exit::Switch => 4.0 + terminator.edges.len() as f32,
            Exit::Goto => 1.0,
            _ => 0.0,
        };
        Cost { bytes: bytes + constants.map(|def| 2.0 + literal_bytes(def)).sum::<f32>(), saved_cycles: 0.0 }
    }
}
