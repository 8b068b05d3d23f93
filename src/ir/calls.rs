//! The operands and results of calls, jumps and returns, by name.

mod block_prims;

use std::ops::Range;

pub use self::block_prims::BlockAccesses;
use super::function::{Block, Function, InstData, Terminator, ValueDef, Values};
use super::globals::Table;
use super::op::{CallInfo, Exit, Op};
use crate::base::{Symbol, Value};

/// What all four kinds of call have: `Call`, `XCall`, `LeafCall` and `CCall`.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub callee: Value,
    /// The arguments, without Sp and roots.
    pub words: &'a [Value],
    /// The results, without Sp and roots.
    pub results: &'a [Value],
}

/// The operands of a `Call`, an `XCall` or an `XJump`.
#[derive(Clone, Copy)]
pub struct CmmCall<'a> {
    pub callee: Value,
    pub sp: Value,
    pub words: &'a [Value],
    /// The gcptrs that live across a `Call`.
    pub roots: &'a [Value],
    pub info: CallInfo,
}

/// The results of a `Call` or an `XCall`. `InstData::roots` has the roots.
#[derive(Clone, Copy)]
pub struct CmmResults<'a> {
    pub sp: Value,
    pub words: &'a [Value],
}

/// What an `XRet` or an `XJump` hands on.
#[derive(Clone, Copy)]
pub struct CmmExit<'a> {
    pub sp: Value,
    pub words: &'a [Value],
    /// The return address, if the exit is `linked`.
    pub link: Option<Value>,
}

impl InstData {
    pub fn call(&self) -> Option<Call<'_>> {
        let words = &self.args[self.word_positions()?];
        let results = self.cmm_results().map_or(&self.results[..], |results| results.words);
        Some(Call { callee: self.args[0], words, results })
    }

    pub fn cmm_call(&self) -> Option<CmmCall<'_>> {
        let info = self.op.call_info()?;
        let (words, roots) = split_roots(&self.args[2..], info);
        Some(CmmCall { callee: self.args[0], sp: self.args[1], words, roots, info })
    }

    pub fn cmm_results(&self) -> Option<CmmResults<'_>> {
        let info = self.op.call_info()?;
        let (words, _) = split_roots(&self.results[1..], info);
        Some(CmmResults { sp: self.results[0], words })
    }

    /// Where a call's words are in `args`, for a pass that changes them.
    pub fn word_positions(&self) -> Option<Range<usize>> {
        match self.op {
            Op::Call(info) | Op::XCall(info, _) => Some(2..self.args.len() - usize::from(info.roots)),
            Op::LeafCall | Op::CCall(_) => Some(1..self.args.len()),
            _ => None,
        }
    }

    /// Each gcptr that lives across a `Call`, before and after it. Any other instruction has none.
    pub fn roots(&self) -> impl DoubleEndedIterator<Item = (Value, Value)> + ExactSizeIterator + '_ {
        let info = self.op.call_info().unwrap_or_default();
        let (before, after) = (split_roots(&self.args, info).1, split_roots(&self.results, info).1);
        before.iter().copied().zip(after.iter().copied())
    }

    /// Keeps the roots of a `Call` whose values after it `keep` accepts.
    pub fn retain_roots(&mut self, keep: impl Fn(Value) -> bool) {
        let Op::Call(info) = &mut self.op else { return };
        let count = usize::from(std::mem::take(&mut info.roots));
        let before: Values = self.args.drain(self.args.len() - count..).collect();
        let after: Values = self.results.drain(self.results.len() - count..).collect();
        for (before, after) in before.into_iter().zip(after).filter(|&(_, after)| keep(after)) {
            self.args.push(before);
            self.results.push(after);
            info.roots += 1;
        }
    }

    /// The operand that is taken as Sp, by a call or any other instruction.
    pub fn sp(&self) -> Option<Value> {
        self.sp_position().map(|position| self.args[position])
    }

    pub fn sp_position(&self) -> Option<usize> {
        match self.op {
            Op::XLoad(_) | Op::XStore(_) | Op::StackCheck | Op::Claim(_) => Some(0),
            Op::Call(_) | Op::XCall(..) => Some(1),
            _ => None,
        }
    }
}

fn split_roots(values: &[Value], info: CallInfo) -> (&[Value], &[Value]) {
    values.split_at(values.len() - usize::from(info.roots))
}

impl Terminator {
    pub fn jump(&self) -> Option<CmmCall<'_>> {
        let Exit::XJump { info, .. } = self.exit else { return None };
        let CmmExit { sp, words, .. } = self.cmm_exit()?;
        Some(CmmCall { callee: self.args[0], sp, words, roots: &[], info })
    }

    pub fn xret(&self) -> Option<CmmExit<'_>> {
        if matches!(self.exit, Exit::XRet { .. }) { self.cmm_exit() } else { None }
    }

    pub fn cmm_exit(&self) -> Option<CmmExit<'_>> {
        let words = self.word_positions()?;
        let (sp, link) = (self.args[words.start - 1], self.args.get(words.end).copied());
        Some(CmmExit { sp, words: &self.args[words], link })
    }

    /// Where the words of an `XRet` or an `XJump` are in `args`, for a pass that changes them.
    pub fn word_positions(&self) -> Option<Range<usize>> {
        match self.exit {
            Exit::XRet { linked } => Some(1..self.args.len() - usize::from(linked)),
            Exit::XJump { linked, .. } => Some(2..self.args.len() - usize::from(linked)),
            _ => None,
        }
    }

    /// The Sp with which an `XRet` or an `XJump` leaves.
    pub fn sp(&self) -> Option<Value> {
        self.cmm_exit().map(|exit| exit.sp)
    }
}

impl Function {
    /// A block's calls of Cmm procedures, and then its jump.
    pub fn cmm_calls(&self, block: Block) -> impl Iterator<Item = CmmCall<'_>> {
        self.body(block).filter_map(InstData::cmm_call).chain(self.blocks[block].terminator.jump())
    }

    /// Lets `update` change the `CallInfo` of each Cmm call and jump, given its callee.
    pub fn update_call_infos(&mut self, mut update: impl FnMut(Value, ValueDef, &mut CallInfo)) {
        for inst in self.insts.values_mut() {
            if let Op::Call(info) | Op::XCall(info, _) = &mut inst.op {
                update(inst.args[0], self.values[inst.args[0]], info);
            }
        }
        for exit in self.blocks.values_mut().map(|block| &mut block.terminator) {
            if let Exit::XJump { info, .. } = &mut exit.exit {
                update(exit.args[0], self.values[exit.args[0]], info);
            }
        }
    }

    /// The table of a call that is still indirect.
    pub fn table_of(&self, call: CmmCall) -> Option<Table> {
        if self.as_symbol(call.callee).is_some() { None } else { call.info.table.expand() }
    }

    /// The callee of a direct call of any kind.
    pub fn direct_callee(&self, inst: &InstData) -> Option<Symbol> {
        self.as_symbol(inst.call()?.callee)
    }
}
