//! Splits an offset that no load or store can hold into a round part, which one addition can hold, and the rest.
//! Neighbouring fields of a large record then share one base.
//!
//! ```text
//! before:  W_[p + 18364] = W_[p + 18368];
//! after:   q = p + 16384; W_[q + 1980] = W_[q + 1984];
//! ```

use cranelift_entity::SecondaryMap;

use crate::ir::BinaryOp::Add;
use crate::ir::{Context, Function, Op, Size};
use crate::middle::opt::analysis::{binary_operands, call_free_regions, low_mask};
use crate::middle::opt::rule::applied;
use crate::options::tuning;
use crate::target::{LONGEST_NARROW_OFFSET, OFFSETS, fits_addition};

pub fn split_far_offsets(function: &mut Function, context: &Context) -> bool {
    let (cfg, stack, starts) = (function.cfg(), function.stack_values(), call_free_regions(function));
    let bits_of = |longest: i32| longest.ilog2() + 1;
    let most_bits = bits_of(*OFFSETS.end());
    let fewest_bits = if tuning::FOR_SIZE[context.level()] { bits_of(LONGEST_NARROW_OFFSET) } else { most_bits };
    let mut made_in = SecondaryMap::new();
    let mut changed = false;
    for &block in &cfg.order {
        let mut region = starts[block];
        let mut added = Vec::new();
        for (index, inst) in function.blocks[block].insts.clone().into_iter().enumerate() {
            let data = &function.insts[inst];
            data.results.iter().for_each(|&result| made_in[result] = region);
            if let Op::Load(access) | Op::Store(access) = data.op
                && let Some((base, step)) = binary_operands(function, data.args[0], Add)
                && let Some(step) = function.as_constant(step)
                && let total = step.wrapping_add_signed(access.offset)
                && !is_cheap(step)
                && made_in[data.args[0]] == region
                && access.size != Size::Double
                && stack.exact(base).is_none()
                && let Some(round) =
                    (fewest_bits..=most_bits).map(|bits| total & !low_mask(bits)).find(|&it| is_cheap(it))
            {
                applied();
                let (span, args) = (data.span, [base, function.constant(round)]);
                let sum = function.add_inst(Op::Binary(Add), &args, 1, span);
                function.insts[inst].args[0] = function.result(sum);
                function.insts[inst].op.access_mut().into_iter().for_each(|it| it.offset = (total - round) as i32);
                added.push((index, sum));
            }
            region = region.after(function, inst);
        }
        if !added.is_empty() {
            added.extend(function.blocks[block].insts.iter().copied().enumerate());
            added.sort_by_key(|&(index, _)| index);
            function.blocks[block].insts = added.into_iter().map(|(_, inst)| inst).collect();
            changed = true;
        }
    }
    changed
}

fn is_cheap(addend: u32) -> bool {
    fits_addition(addend) || fits_addition(addend.wrapping_neg())
}
