//! Leaves values rotated, where their users can make up for that at no cost.
//!
//! An instruction can rotate one of its operands for free, and rotation commutes with bitwise operations. So of two
//! rotated operands, one's rotation may stay *pending* in the result, for its own users to apply. That goes on from
//! operation to operation and round loops, until something needs a value as it really is.
//!
//! ```text
//! before:                     do { x = %rotr(x, 3) ^ %rotr(y, 10); ... } while (...);
//! after:   t = %rotl(x, 10);  do { t = %rotr(t, 3) ^ y;            ... } while (...);   x = %rotr(t, 10);
//! ```
//!
//! `graph` finds the values that may have a pending rotation, `solve` chooses the rotations, and this file writes them
//! out. Each free rotation becomes an instruction with one user, which selection then folds.

mod graph;
mod solve;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::edit::{Replacements, compute_param};
use super::rule::applied;
use crate::ir::BinaryOp::{Rotr, Xor};
use crate::ir::{Block, Builder, Context, Function, Op, Value};
use graph::{Arrival, Graph, Operand, Role, Term};

pub fn leave_rotated(function: &mut Function, context: &Context) {
    if !function.cfg().insts(function).any(|inst| inst.op == Op::Binary(Rotr) && !inst.exact) {
        return;
    }
    let graph = Graph::new(function, context.level());
    let pending = solve::pending_rotations(&graph, context.level());
    let mut writer =
        Writer { graph: &graph, pending: &pending, held: SecondaryMap::new(), idle: Replacements::default() };
    let cfg = function.cfg();
    cfg.order.iter().for_each(|&block| writer.write_block(function, block));
    writer.write_edges(function);
    writer.idle.apply(function);
    super::remove_dead_code(function, context);
}

struct Writer<'a> {
    graph: &'a Graph,
    /// By node.
    pending: &'a [u32],
    /// For a value with a pending rotation, the one that is computed in its place.
    held: SecondaryMap<Value, Option<Value>>,
    /// The rotations that have cancelled.
    idle: Replacements,
}

impl Writer<'_> {
    fn source(&self, term: Term) -> Value {
        term.node.and(self.held[term.root]).unwrap_or(term.root)
    }

    /// A term's value, with a rotation left pending.
    fn rotated(&self, ir: &mut Builder, term: Term, pending: u32) -> Value {
        match term.rotation(self.pending).wrapping_sub(pending) % 32 {
            0 => self.source(term),
            count => ir.binary(Rotr, self.source(term), count),
        }
    }

    fn write_block(&mut self, function: &mut Function, block: Block) {
        let insts = std::mem::take(&mut function.blocks[block].insts);
        for (position, param) in function.blocks[block].params.clone().into_iter().enumerate() {
            if let Some(pending @ 1..) = self.graph.node_of[param].map(|node| self.pending[node]) {
                applied();
                let (count, span) = (function.constant(pending), function.blocks[block].terminator.span);
                let real = function.add_inst(Op::Binary(Rotr), &[param, count], 0, span);
                compute_param(function, block, position, real);
                self.held[param] = Some(function.blocks[block].params[position]);
            }
        }
        for inst in insts {
            let span = function.insts[inst].span;
            let Some(role) = &self.graph.roles[inst] else {
                function.blocks[block].insts.push(inst);
                continue;
            };
            let result = function.insts[inst].results[0];
            let pending = self.graph.node_of[result].map_or(0, |node| self.pending[node]);
            let ir = &mut Builder::new(function, block, span, false);
            let args: Vec<Value> = match *role {
                Role::Rotation(term) => {
                    let count = term.rotation(self.pending);
                    if count == 0 {
                        applied();
                        self.idle.set(ir.function, result, self.source(term));
                    }
                    vec![self.source(term), ir.constant(count)]
                }
                Role::Masked(term, mask) => {
                    vec![self.rotated(ir, term, pending), ir.constant(mask.rotate_left(pending))]
                }
                Role::Operands(ref operands) => {
                    operands.iter().map(|&operand| self.operand(ir, operand, pending)).collect()
                }
            };
            function.insts[inst].args[..args.len()].copy_from_slice(&args);
            function.blocks[block].insts.push(inst);
            if pending != 0 {
                applied();
                let held = function.define_through(block, Op::Binary(Rotr), result, span);
                let (count, real) =
                    (function.constant(pending), *function.blocks[block].insts.last().expect("it is new"));
                function.insts[real].args.push(count);
                (function.insts[inst].results[0], self.held[result]) = (held, Some(held));
            }
        }
    }

    fn operand(&self, ir: &mut Builder, Operand { term, is_complemented }: Operand, pending: u32) -> Value {
        let rotated = self.rotated(ir, term, pending);
        if is_complemented { ir.binary(Xor, rotated, u32::MAX) } else { rotated }
    }

    fn write_edges(&self, function: &mut Function) {
        let nodes = self.graph.nodes.iter().zip(self.pending);
        let arrivals = nodes.flat_map(|(node, &pending)| node.arrivals().iter().map(move |arrival| (arrival, pending)));
        let mut splits = FxHashMap::default();
        for (&Arrival { from, edge, term, is_split, weight, .. }, pending) in arrivals.clone() {
            if is_split && weight > 0.0 && term.rotation(self.pending) != pending {
                splits.entry((from, edge)).or_insert_with(|| function.split_edge(from, edge));
            }
        }
        for (&Arrival { from, edge, position, term, .. }, pending) in arrivals {
            let (from, edge) = splits.get(&(from, edge)).map_or((from, edge), |&block| (block, 0));
            let span = function.blocks[from].terminator.span;
            let passed = self.rotated(&mut Builder::new(function, from, span, false), term, pending);
            function.edge_mut(from, edge).args[position] = passed;
        }
    }
}
