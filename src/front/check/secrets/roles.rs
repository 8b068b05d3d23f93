//! Tells addresses from the indices that are added to them.
//!
//! Cmm has no pointer type, so in `table + i` either operand could be the address. This finds the roles that each value
//! has in any call of its procedure. Where one operand is always an address, and the other never comes from one, the
//! sum points where the first does.

use cranelift_entity::SecondaryMap;

use super::program::{Callee, Node, Procedure, Program, Step};
use super::worklist::Worklist;
use crate::ir::{BinaryOp, Convention, Definition, InstData, Op, Value, ValueDef};

/// A set of the three roles below.
pub type Role = u8;

/// Of data or a frame, with anything added.
pub const ADDRESS: Role = 1;
/// Computed from an address in another way, so that it may lead from one object to another, as `to - from` does.
pub const DISTANCE: Role = 2;
/// A number, or an address that comes from memory or from outside the program.
pub const OTHER: Role = 4;

pub struct Roles(SecondaryMap<Node, Role>);

impl Roles {
    pub fn new(program: &Program, worklist: &Worklist) -> Self {
        let mut roles = Roles(SecondaryMap::new());
        program.procedures.iter().for_each(|procedure| roles.seed(program, procedure));
        worklist.run(program, |procedure, step, changed| {
            let mut add = |roles: &mut Roles, node: Node, role: Role| {
                changed.extend((role & !roles.0[node] != 0).then_some(node));
                roles.0[node] |= role;
            };
            let procedure = &program.procedures[procedure];
            match step {
                &Step::Copy { from, to } => {
                    let role = roles.0[from];
                    add(&mut roles, to, role);
                }
                &Step::Inst(inst) => {
                    let inst = &procedure.function.insts[inst];
                    let role = roles.of_result(procedure, inst);
                    inst.results.iter().for_each(|&result| add(&mut roles, procedure.node(result), role));
                }
                Step::Call(call) => match (call.entered(), call.callee) {
                    (Some(position), _) => {
                        let callee = &program.procedures[position];
                        let inwards = call.args.iter().zip(&callee.params);
                        for (&from, &to) in inwards.chain(callee.results.iter().zip(&call.results)) {
                            let role = roles.0[from];
                            add(&mut roles, to, role);
                        }
                    }
                    (None, callee) => {
                        let allocates = matches!(callee, Callee::Service { handling, .. } if handling.allocates);
                        let role = if allocates { ADDRESS } else { OTHER };
                        call.results.iter().for_each(|&result| add(&mut roles, result, role));
                    }
                },
                Step::Branch(_) | Step::Leave { .. } => {}
            }
        });
        roles
    }

    pub fn of(&self, node: Node) -> Role {
        self.0[node]
    }

    fn seed(&mut self, program: &Program, procedure: &Procedure) {
        let function = procedure.function;
        for (value, &def) in function.values.iter() {
            self.0[procedure.node(value)] = match def {
                ValueDef::Address(symbol, _) => match program.globals.symbols[symbol].definition {
                    Definition::Data { .. } => ADDRESS,
                    // A linker's symbol may stand for a size.
                    _ => OTHER,
                },
                ValueDef::Const(_) | ValueDef::Label(_) | ValueDef::Undefined => OTHER,
                ValueDef::Param(_) | ValueDef::Result(_) => 0,
            };
        }
        if procedure.is_root || procedure.is_address_taken {
            procedure.params.iter().for_each(|&param| self.0[param] = OTHER);
        }
        if function.attributes.runtime {
            procedure.results.iter().for_each(|&result| self.0[result] = OTHER);
        }
        for point in function.return_points() {
            function.blocks[point].params.iter().for_each(|&param| self.0[procedure.node(param)] = OTHER);
        }
        if function.convention == Convention::Cmm {
            for block in function.return_points().chain([function.entry()]) {
                self.0[procedure.node(function.blocks[block].params[0])] = ADDRESS;
            }
        }
    }

    fn of_result(&self, procedure: &Procedure, inst: &InstData) -> Role {
        let role = |index: usize| self.0[procedure.node(inst.args[index])];
        let when = |condition: bool, role: Role| if condition { role } else { 0 };
        match inst.op {
            Op::EntryStack | Op::InStack => ADDRESS,
            Op::Classify | Op::Declassify | Op::SetSp => role(0),
            Op::Select => role(1) | role(2),
            _ if gives_number(procedure, inst) || !inst.op.is_pure() => OTHER,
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

    /// Whether, in the sum of these two, the first is surely no more than an index.
    pub fn is_index(&self, procedure: &Procedure, value: Value, other: Value) -> bool {
        let is_base = match self.0[procedure.node(other)] {
            ADDRESS => true,
            _ => is_scaled(procedure, value) && !is_scaled(procedure, other) && !is_constant(procedure, other),
        };
        is_base && self.0[procedure.node(value)] == OTHER
    }
}

fn is_constant(procedure: &Procedure, value: Value) -> bool {
    procedure.function.as_constant(value).is_some_and(|word| !may_be_address(word))
}

/// Whether a value is made as `WDS(i)` is. `p >> 2 << 2` aligns an address instead.
fn is_scaled(procedure: &Procedure, value: Value) -> bool {
    let function = procedure.function;
    function.definition(value).is_some_and(|inst| {
        let undoes = |inner: &InstData| inner.op == Op::Binary(BinaryOp::Shr) && inner.args[1] == inst.args[1];
        let divides =
            |inner: &InstData| inner.op == Op::Binary(BinaryOp::DivU) || inner.op == Op::Binary(BinaryOp::Shr);
        match inst.op {
            Op::Binary(BinaryOp::Shl) => !function.definition(inst.args[0]).is_some_and(undoes),
            Op::Binary(BinaryOp::Mul) => {
                is_constant(procedure, inst.args[1]) && !function.definition(inst.args[0]).is_some_and(divides)
            }
            _ => false,
        }
    })
}

/// Constants near 0 are taken for counts and offsets.
pub fn may_be_address(word: u32) -> bool {
    (word as i32).unsigned_abs() > 0xffff
}

/// Whether the result has too little of its operands to be an address.
pub fn gives_number(procedure: &Procedure, inst: &InstData) -> bool {
    let is_short_mask = |&arg: &Value| procedure.function.as_constant(arg).is_some_and(|mask| mask <= 0xffff);
    match inst.op {
        Op::Compare(_) | Op::Float(..) | Op::Context => true,
        Op::Binary(BinaryOp::And) => inst.args.iter().any(is_short_mask),
        _ => false,
    }
}
