//! Which values may be made live across a call or a stack check.
//!
//! What is computed from an address in the stack goes stale when the stack moves. A gcptr needs no care: a call gives
//! its roots back as new values, so nothing after it is computed from the old ones.

use cranelift_entity::EntityRef;

use super::call_free_regions::Crossing;
use crate::ir::{Function, Op, Value};

/// A snapshot.
pub struct Survivors {
    /// Whether each value is computed from an address in the stack, and the stack may move.
    moves_with_stack: Vec<bool>,
}

impl Survivors {
    pub fn new(function: &Function) -> Self {
        let cfg = function.cfg();
        if cfg.insts(function).all(|inst| Crossing::of(function, inst) < Crossing::MovingCall) {
            return Self { moves_with_stack: vec![false; function.values.len()] };
        }
        let stack = function.stack_values();
        let mut moves_with_stack: Vec<bool> = function.values.keys().map(|value| stack.is_address(value)).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                for inst in function.body(block).filter(|inst| inst.op.is_pure()) {
                    // A thread may resume under another context block.
                    if inst.op == Op::Context || inst.args.iter().any(|arg| moves_with_stack[arg.index()]) {
                        inst.results.iter().for_each(|result| moves_with_stack[result.index()] = true);
                    }
                }
                for edge in &function.blocks[block].terminator.edges {
                    for (arg, param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                        if moves_with_stack[arg.index()] && !moves_with_stack[param.index()] {
                            moves_with_stack[param.index()] = true;
                            changed |= cfg.position(edge.target) <= cfg.position(block);
                        }
                    }
                }
            }
        }
        Self { moves_with_stack }
    }

    /// A value that is newer than the snapshot may be anything.
    pub fn allows(&self, value: Value, crossing: Crossing) -> bool {
        match crossing {
            Crossing::Nothing | Crossing::Call => true,
            Crossing::MovingCall => self.moves_with_stack.get(value.index()) == Some(&false),
            Crossing::XCall => false,
        }
    }
}
