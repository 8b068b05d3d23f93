//! Blocks of data. Each is read by some procedures and written by some, which may be none.

use super::{Generator, WINDOW};
use crate::program::*;

/// Who may use a block. Procedures are bits, in the order in which they are made; a helper counts as its maker.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    readers: u32,
    writers: u32,
    /// Its address may go wherever a pointer may, and so anybody may read and write it that way.
    is_lent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Read,
    Write,
    Update,
}

impl Generator<'_> {
    pub(super) fn new_block(&mut self, section: &'static str, items: Vec<Expr>) -> usize {
        let is_static = self.chance(85);
        self.blocks.push(Block { section, is_static, items });
        self.blocks.len() - 1
    }

    /// A block of integers that may be written. Its items are aligned if it is.
    pub(super) fn variable_block(&mut self, bytes: u64) -> usize {
        let (is_zero, usual) = (self.chance(40), Type::Integer(self.pick(&[8, 16, 32, 32, 32, 64])));
        let (mut items, mut offset) = (vec![], 0);
        while offset < bytes {
            let mut ty = if self.chance(80) { usual } else { Type::Integer(self.pick(&[8, 16, 32])) };
            while !offset.is_multiple_of(ty.bytes()) || offset + ty.bytes() > bytes {
                ty = Type::Integer(ty.bits() / 2);
            }
            items.push(if is_zero { constant(ty, 0) } else { self.constant(ty) });
            offset += ty.bytes();
        }
        self.new_block(if is_zero { "bss" } else { "data" }, items)
    }

    pub(super) fn plan_block(&mut self) {
        let [readers, writers] = [15, 25].map(|percent_unused| match self.chance(percent_unused) {
            true => 0,
            false if self.chance(30) => 1 << self.rng.below(self.features.callees + 1),
            false => u32::MAX,
        });
        let is_lent = self.chance(20);
        let bytes = if is_lent { WINDOW } else { self.pick(&[1, 2, 4, 4, 4, 4, 8, 8, 12, 16, 32]) };
        let block = self.variable_block(bytes);
        if writers == 0 && !is_lent && self.chance(25) {
            self.blocks[block].section = "rodata";
        }
        self.plans.push(Plan { readers, writers, is_lent });
    }

    /// The address of a block that serves as any other pointer.
    pub(super) fn lent_block(&mut self) -> Option<Expr> {
        let lent: Vec<_> = (0..self.plans.len()).filter(|&block| self.plans[block].is_lent).collect();
        (!lent.is_empty()).then(|| data(self.pick(&lent), 0))
    }

    /// A label in a block that the current procedure may use so, and the room after it.
    pub(super) fn place_in_block(&mut self, ty: Type, purpose: Use) -> Option<(Expr, u64)> {
        let this = 1 << self.callable.len();
        let suits = |&block: &usize| {
            let Plan { readers, writers, .. } = self.plans[block];
            let is_allowed =
                (purpose == Use::Write || readers & this != 0) && (purpose == Use::Read || writers & this != 0);
            is_allowed && self.blocks[block].bytes() >= ty.bytes()
        };
        let suitable: Vec<_> = (0..self.plans.len()).filter(suits).collect();
        let index = (!suitable.is_empty()).then(|| self.pick(&suitable))?;
        let block = &self.blocks[index];
        let item = self.rng.below(block.items.len());
        let room = block.bytes() - block.offset(item);
        let is_inner = block.offset(item).is_multiple_of(4) && room >= ty.bytes() && self.rng.below(4) == 0;
        Some(if is_inner { (data(index, item), room) } else { (data(index, 0), block.bytes()) })
    }

    /// Folds a few items of the blocks that the entry may read into its variables.
    pub(super) fn read_blocks(&mut self, list: &mut Vec<Statement>) {
        for index in (0..self.plans.len()).flat_map(|index| [index; 2]) {
            if self.plans[index].readers & 1 << self.callable.len() != 0 {
                let block = &self.blocks[index];
                let item = self.rng.below(block.items.len());
                let value = load(block.items[item].ty, data(index, 0).by("add", block.offset(item)));
                list.push(self.accumulation(value));
            }
        }
    }
}
