//! What a loop does to memory and to the values that live through it.

use rustc_hash::FxHashMap;

use super::canonical::CanonicalLoop;
use crate::ir::{Block, Function, Inst, InstData, Op};
use crate::middle::opt::analysis::{Aliases, Crossing, Footprint, MemoryLocation};

/// With more instructions that touch memory, a loop is taken to write all of it. This bounds the comparisons.
const MOST_COMPARED: usize = 400;

pub struct LoopEffects<'a> {
    aliases: &'a Aliases<'a>,
    /// All that is not pure, in reverse postorder.
    pub insts: Vec<(Block, Inst)>,
    written: FxHashMap<Inst, Footprint>,
    pub crossing: Crossing,
    /// Whether a value can stay in a register across each of its calls.
    pub keeps_registers: bool,
    has_claim: bool,
}

impl<'a> LoopEffects<'a> {
    pub fn new(function: &Function, lp: &CanonicalLoop, aliases: &'a Aliases<'a>) -> Self {
        let insts: Vec<_> = lp.insts(function).filter(|&(_, inst)| !function.insts[inst].op.is_pure()).collect();
        let all = || insts.iter().map(|&(_, inst)| &function.insts[inst]);
        let written =
            insts.iter().take(MOST_COMPARED).map(|it| (it.1, aliases.writes(function, &function.insts[it.1])));
        Self {
            aliases,
            written: written.collect(),
            crossing: all().map(|inst| Crossing::of(function, inst)).max().unwrap_or(Crossing::Nothing),
            keeps_registers: all().all(|inst| inst.cmm_call().is_none() || aliases.keeps_registers(function, inst)),
            has_claim: all().any(|inst| matches!(inst.op, Op::Claim(_))),
            insts,
        }
    }

    /// Where an access goes, if it may leave the loop at all. Words of the stack that the loop claims are not the
    /// procedure's outside it.
    pub fn movable_location(&self, function: &Function, access: &InstData) -> Option<MemoryLocation> {
        let location = self.aliases.location(function, access)?;
        let is_claimed = self.has_claim && self.aliases.stack.is_address(access.args[0]);
        (!is_claimed && self.insts.len() <= MOST_COMPARED).then_some(location)
    }

    /// Whether some of `insts` may write a `movable_location`.
    pub fn writes(&self, among: &[(Block, Inst)], location: MemoryLocation) -> bool {
        among.iter().any(|(_, inst)| self.written[inst].touches(&location))
    }

    pub fn reads(&self, function: &Function, among: &[(Block, Inst)], location: MemoryLocation) -> bool {
        among.iter().any(|&(_, inst)| self.aliases.may_read(function, &function.insts[inst], location))
    }
}
