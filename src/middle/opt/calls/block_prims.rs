//! Expands the block prims whose lengths have become constant, or are longer than lowering expands.
//!
//! ```text
//! before:  n = 6; prim %memcpy(p, q, n, 1);
//! after:   x = W_^[q]; y = bits16^[q + 4]; W_^[p] = x; bits16^[p + 4] = y;
//! ```
//!
//! A comparison is expanded only if its result is just tested against 0. The check of secrets has not marked the loads
//! that are made here, so code that secrets may reach keeps its calls.

use cranelift_entity::SecondaryMap;

use super::block_loops::spare_routines;
use super::uses::near_secrets;
use crate::ir::{
    BlockAccesses, Builder, Comparison, Context, Exit, Function, InstData, Module, Op, RoutineKind, Value,
};
use crate::middle::opt::analysis::constant_block_prim;
use crate::middle::opt::clean::clean;
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::options::{Options, tuning};

/// The most words that are compared, or moved between blocks that may overlap: those are all in registers at once.
const MOST_COMPARED: usize = 4;
const MOST_MOVED: usize = 8;

/// So many words of the frame are worth expanding at any level, since the frame may then become variables.
const FRAME_WORDS: usize = 4;

pub fn expand_block_prims(module: &mut Module, options: &Options) {
    let is_near_secrets = near_secrets(module);
    let context = Context { globals: &module.globals, options };
    for function in module.functions.iter_mut().filter(|function| !is_near_secrets[function.symbol]) {
        if expand(function, &context) {
            clean(function, &context);
        }
    }
    if tuning::FOR_SIZE[options.level] {
        spare_routines(module, &is_near_secrets);
    }
}

pub fn expand(function: &mut Function, context: &Context) -> bool {
    let cfg = function.cfg();
    if !cfg.insts(function).any(|inst| constant_block_prim(function, inst).is_some()) {
        return false;
    }
    let (stack, is_number) = (function.stack_values(), used_as_numbers(function));
    let (mut replacements, mut changed) = (Replacements::default(), false);
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            let expansion = constant_block_prim(function, &data).and_then(|(kind, operands, length)| {
                let in_frame = operands.iter().any(|&operand| stack.entry_offset(operand).is_some());
                let most = tuning::BLOCK_PRIM_WORDS[context.level()].max(if in_frame { FRAME_WORDS } else { 0 });
                // Without unaligned accesses, each word will be split into bytes.
                let most = if context.options.target.unaligned { most } else { most.min(FRAME_WORDS) };
                let most = match kind {
                    RoutineKind::Compare if is_number[data.results[0]] => 0,
                    RoutineKind::Compare => MOST_COMPARED.min(most / 2),
                    RoutineKind::Move => MOST_MOVED.min(most),
                    _ => most,
                };
                Some((kind, operands, BlockAccesses::new(length, 1, most)?))
            });
            let Some((kind, [first, second], pieces)) = expansion else {
                function.blocks[block].insts.push(inst);
                continue;
            };
            applied();
            let (mut ir, mut result) = (Builder::new(function, block, data.span, false), first);
            match kind {
                RoutineKind::Copy | RoutineKind::Move => {
                    pieces.copy(&mut ir, first, second, kind == RoutineKind::Move, false)
                }
                RoutineKind::Fill => {
                    let pattern = BlockAccesses::pattern(&mut ir, second);
                    pieces.fill(&mut ir, first, pattern);
                }
                _ => result = pieces.difference(&mut ir, [first, second]),
            }
            replacements.set(function, data.results[0], result);
            changed = true;
        }
    }
    replacements.apply(function);
    changed
}

/// The values of which more is asked than whether they are 0.
fn used_as_numbers(function: &Function) -> SecondaryMap<Value, bool> {
    let mut is_number = SecondaryMap::new();
    for &block in &function.cfg().order {
        let is_test = |inst: &InstData| {
            matches!(inst.op, Op::Compare(Comparison::Eq | Comparison::Ne))
                && function.as_constant(inst.args[1]) == Some(0)
        };
        let operands = function.body(block).filter(|inst| !is_test(inst)).flat_map(|inst| &inst.args).copied();
        let terminator = &function.blocks[block].terminator;
        let passed = terminator.uses().skip(matches!(terminator.exit, Exit::Branch { .. }).into());
        operands.chain(passed).for_each(|value| is_number[value] = true);
    }
    is_number
}
