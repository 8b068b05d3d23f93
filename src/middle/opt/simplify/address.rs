//! Addressing modes: moves the constant part of an address into its access. Also folds loads of read-only data.

use super::Simplifier;
use crate::ir::{BinaryOp, Inst, Op, SectionKind, Value, ValueDef, constant_step, eval};
use crate::middle::opt::analysis::data_bytes;
use crate::middle::opt::rule::{Rewrite, applied, rewrite};
use crate::options::tuning;
use crate::target::{LONGEST_NARROW_OFFSET, OFFSETS};

impl Simplifier<'_> {
    /// The longest offset worth using where the address is in a register anyway.
    pub(super) fn longest_offset(&self) -> i32 {
        if tuning::FOR_SIZE[self.context.level()] { LONGEST_NARROW_OFFSET } else { *OFFSETS.end() }
    }

    /// An offset is an addressing mode rather than algebra, so this applies to `exact` code too.
    pub(super) fn fold_address(&mut self, inst: Inst) {
        let data = &self.function.insts[inst];
        let (Some(access), address) = (data.op.access(), data.args[0]) else { return };
        let is_slot = matches!(data.op, Op::XLoad(_) | Op::XStore(_));
        let Some((base, step)) = self.split_address(address) else { return };
        let offset = access.offset.wrapping_add(step);
        let shortest = if is_slot || tuning::FOR_SIZE[self.context.level()] { 0 } else { *OFFSETS.start() };
        let is_near = (shortest..=self.longest_offset()).contains(&offset);
        if is_near || (self.is_unshared(address) && OFFSETS.contains(&offset)) {
            applied();
            self.uses[base] += 1;
            let data = &mut self.function.insts[inst];
            data.args[0] = base;
            data.op.access_mut().into_iter().for_each(|access| access.offset = offset);
        }
    }

    /// A base that other accesses are likely to share, and the address's distance from it.
    fn split_address(&mut self, address: Value) -> Option<(Value, i32)> {
        if !self.reaches_operands(address) || self.replaces_its_operand(address) {
            return None;
        }
        let sum = self.function.definition(address)?;
        constant_step(self.function, sum).or_else(|| self.split_index(address))
    }

    /// Turns `base + ((index + c) << n)` into `base + (index << n)` and `c << n`.
    fn split_index(&mut self, address: Value) -> Option<(Value, i32)> {
        let (base, scaled) = self.operands(address, BinaryOp::Add)?;
        let (sum, count) = self.with_constant(scaled, BinaryOp::Shl).unwrap_or((scaled, 0));
        let (index, step) = self.with_constant(sum, BinaryOp::Add)?;
        let step = eval::binary(BinaryOp::Shl, step, count) as i32;
        let is_private = self.is_unshared(scaled) && self.is_unshared(sum) && self.is_in_this_block(sum);
        if !is_private || !OFFSETS.contains(&step) {
            return None;
        }
        applied();
        let scaled = self.binary(BinaryOp::Shl, index, count);
        Some((self.binary(BinaryOp::Add, base, scaled), step))
    }

    pub(super) fn read_constant_data(&mut self, inst: Inst) -> Rewrite {
        let data = &self.function.insts[inst];
        let (Op::Load(_), Some(access)) = (&data.op, data.plain_access()) else { return None };
        let (block, bytes) = data_bytes(self.function, self.context.globals, data.args[0], access)?;
        let block = &self.context.globals.data[block];
        if block.section != SectionKind::ReadOnly {
            return None;
        }
        match block.first_value(&bytes)? {
            ValueDef::Const(word) => rewrite(self.constant(word)),
            address => rewrite(self.function.immediate(address)),
        }
    }
}
