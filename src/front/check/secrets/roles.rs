//! Pointer inference: tells base addresses from the indices that are added to them.
//!
//! Cmm has no pointer type, so either operand of a sum could be the address. This context-insensitive analysis finds
//! the roles that each value has in any call of its procedure. Where one operand is always an address and the other
//! never comes from one, the sum points only where the first does:
//!
//! ```text
//! (W_ i) = call next();      i is OTHER: for all that is known, it could point anywhere
//! W_[table + i]              table is ADDRESS, so i is an index, and this reads only table's block
//! ```

use cranelift_entity::SecondaryMap;

use super::flat::{FlatCallee, FlatProcedure, FlatProgram, Statement};
use super::graph::Node;
use super::worklist::Worklist;
use crate::ir::{BinaryOp, Definition, Function, Globals, InstData, Op, Value, ValueDef};

/// A set of the three roles below.
pub type Role = u8;

/// The address of data or of a frame, with anything added.
pub const ADDRESS: Role = 1;
/// Computed from an address in another way, so that it may lead from one object to another, as `to - from` does.
pub const DISTANCE: Role = 2;
/// A number, or an address that comes from memory or from outside the program.
pub const OTHER: Role = 4;

pub struct Roles(SecondaryMap<Node, Role>);

impl Roles {
    pub fn new(program: &FlatProgram, mut worklist: Worklist) -> Self {
        let mut roles = Roles(SecondaryMap::new());
        program.procedures.iter().for_each(|procedure| roles.seed(program.globals, procedure));
        while let Some((procedure, statement)) = worklist.pop() {
            match statement {
                &Statement::Copy { from, to } => roles.add(&[to], roles.of(from), &mut worklist),
                &Statement::Inst(inst) => {
                    let inst = &procedure.function.insts[inst];
                    roles.add(&procedure.nodes(&inst.results), roles.of_result(procedure, inst), &mut worklist);
                }
                Statement::Call(call) => match call.target {
                    FlatCallee::Known(callee, _) => {
                        let callee = &program.procedures[callee];
                        let inwards = call.args.iter().zip(&callee.params);
                        for (&from, &to) in inwards.chain(callee.results.iter().zip(&call.results)) {
                            roles.add(&[to], roles.of(from), &mut worklist);
                        }
                    }
                    FlatCallee::Service(model) if model.allocates => roles.add(&call.results, ADDRESS, &mut worklist),
                    _ => roles.add(&call.results, OTHER, &mut worklist),
                },
                Statement::Branch(_) | Statement::Exit { .. } => {}
            }
        }
        roles
    }

    pub fn of(&self, node: Node) -> Role {
        self.0[node]
    }

    fn add(&mut self, nodes: &[Node], role: Role, worklist: &mut Worklist) {
        for &node in nodes {
            if role & !self.0[node] != 0 {
                self.0[node] |= role;
                worklist.push_readers(node);
            }
        }
    }

    fn seed(&mut self, globals: &Globals, procedure: &FlatProcedure) {
        let is_data = |symbol| matches!(globals.symbols[symbol].definition, Definition::Data { .. });
        for (value, &def) in procedure.function.values.iter() {
            self.0[procedure.node(value)] = match def {
                ValueDef::Address(symbol, offset) if is_data(symbol) && !globals.is_handle(symbol, offset) => ADDRESS,
                // A linker's symbol may stand for a size.
                ValueDef::Address(..) | ValueDef::Const(_) | ValueDef::Label(_) | ValueDef::Undefined => OTHER,
                ValueDef::Param(_) | ValueDef::Result(_) => 0,
            };
        }
        if procedure.is_root || procedure.is_address_taken {
            procedure.params.iter().for_each(|&param| self.0[param] = OTHER);
        }
        if procedure.is_runtime() {
            procedure.results.iter().for_each(|&result| self.0[result] = OTHER);
        }
        procedure.return_point_words().flatten().for_each(|param| self.0[param] = OTHER);
        procedure.incoming_sps().for_each(|sp| self.0[procedure.node(sp)] = ADDRESS);
    }

    fn of_result(&self, procedure: &FlatProcedure, inst: &InstData) -> Role {
        let role = |index: usize| self.0[procedure.node(inst.args[index])];
        let when = |condition: bool, role: Role| if condition { role } else { 0 };
        match inst.op {
            Op::EntryStack | Op::InStack => ADDRESS,
            Op::Classify | Op::Declassify | Op::SetSp => role(0),
            Op::Select => role(1) | role(2),
            _ if gives_number(procedure.function, inst) || !inst.op.is_pure() => OTHER,
            Op::Binary(BinaryOp::Add | BinaryOp::Or) => {
                let (a, b) = (role(0), role(1));
                let neither_is_address = a & !ADDRESS != 0 && b & !ADDRESS != 0;
                (a | b) & ADDRESS | when(neither_is_address, (a | b) & !ADDRESS)
            }
            Op::Binary(BinaryOp::Sub) => when(role(1) & OTHER != 0, role(0)) | when(role(1) & !OTHER != 0, DISTANCE),
            Op::Binary(BinaryOp::And) if procedure.function.as_constant(inst.args[1]).is_some() => role(0),
            _ => OTHER | when((0..inst.args.len()).any(|index| role(index) & !OTHER != 0), DISTANCE),
        }
    }

    /// Whether `value` is surely only an index in its sum with `other`.
    pub fn is_index(&self, procedure: &FlatProcedure, value: Value, other: Value) -> bool {
        let function = procedure.function;
        let other_is_base = self.0[procedure.node(other)] == ADDRESS
            || is_scaled(function, value) && !is_scaled(function, other) && !is_small_constant(function, other);
        other_is_base && self.0[procedure.node(value)] == OTHER
    }
}

fn is_small_constant(function: &Function, value: Value) -> bool {
    function.as_constant(value).is_some_and(|word| !may_be_address(word))
}

/// Whether a value is multiplied by an element's size, as `WDS(i)` is. `p >> 2 << 2` aligns an address instead.
fn is_scaled(function: &Function, value: Value) -> bool {
    use BinaryOp::{DivU, Mul, Shl, Shr};
    let Some(InstData { op: Op::Binary(op), args, .. }) = function.definition(value) else { return false };
    let inner = |op| function.definition(args[0]).filter(|inner| inner.op == Op::Binary(op));
    match op {
        Shl => inner(Shr).is_none_or(|shift| shift.args[1] != args[1]),
        Mul => is_small_constant(function, args[1]) && inner(DivU).or(inner(Shr)).is_none(),
        _ => false,
    }
}

/// Constants near 0 are taken for counts and offsets.
pub fn may_be_address(word: u32) -> bool {
    (word as i32).unsigned_abs() > 0xffff
}

/// Whether the result keeps too little of its operands to be an address.
pub fn gives_number(function: &Function, inst: &InstData) -> bool {
    let is_short_mask = |&arg: &Value| function.as_constant(arg).is_some_and(|mask| mask <= 0xffff);
    matches!(inst.op, Op::Compare(_) | Op::Float(..) | Op::Context)
        || inst.op == Op::Binary(BinaryOp::And) && inst.args.iter().any(is_short_mask)
}
