//! Speculation: what may run on a path where the source does not run it, or ahead of something that it follows there.
//!
//! Every pass that moves an instruction up asks here. Arithmetic always may run early, and an effect never. In between
//! are loads, which may fault, and divisions, which trap on zero if the firmware has set `CCR.DIV_0_TRP`. Such an
//! instruction moves only if it is proved harmless, or if it is sure to run anyway with no barrier on the way. A call
//! or a loop on the way may not end, and a volatile store may be what turns the trap off.
//!
//! ```text
//! for (...) { if (d != 0) { W_[p] = x / d; } }      the division stays under its guard
//! for (...) { if (d != 0) { W_[p] = x / 10; } }     it may go before the loop
//! for (...) { W_[p] = x / d; }                      so may this one, once the loop is known to run
//! ```

use super::addresses::data_bytes;
use super::known_bits::nearby_bits;
use super::patterns::{as_comparison, both_ways};
use crate::ir::{
    Access, BinaryOp, Block, Cfg, Comparison, Exit, Function, Globals, InstData, Op, RoutineKind, SectionKind, Value,
    eval,
};
use crate::target::Cost;

/// How many instructions back a divisor's bits are followed, and how many blocks up its guard is looked for.
const BITS_DEPTH: u32 = 3;
const GUARDS_CONSULTED: usize = 12;

/// What a pass knows of the point to which an instruction would move. The default knows nothing.
#[derive(Clone, Copy, Default)]
pub struct InsertionPoint<'a> {
    /// From there, control is sure to reach the instruction, and passes no barrier.
    pub reaches_it: bool,
    /// The block, in which the tests that lead to it hold.
    pub block: Option<(&'a Cfg, Block)>,
    /// For the bounds of data.
    pub globals: Option<&'a Globals>,
}

/// Whether running an instruction at `to` can do no harm that the program would not have done. That its operands are
/// available there, and that a load finds the same value, is for the pass to see to.
pub fn can_speculate(function: &Function, inst: &InstData, to: InsertionPoint) -> bool {
    let is_not_zero = |&word: &Value| {
        nearby_bits(function, word, BITS_DEPTH).ones != 0
            || to.block.is_some_and(|(cfg, block)| is_guarded(function, cfg, block, word))
    };
    let is_readable = |access| to.globals.is_some_and(|it| is_dereferenceable(function, it, inst.args[0], access));
    match &inst.op {
        Op::Binary(BinaryOp::DivU | BinaryOp::DivS) => to.reaches_it || is_not_zero(&inst.args[1]),
        // The divisor is the last two words.
        Op::CCall(call) if call.routine == Some(RoutineKind::Division) => {
            to.reaches_it || inst.args[inst.args.len() - 2..].iter().any(is_not_zero)
        }
        Op::Load(access) | Op::XLoad(access) if !access.volatile => to.reaches_it || is_readable(*access),
        // What follows may branch on its result, which is still secret on a path that does not come to it.
        Op::Declassify => to.reaches_it,
        _ => !has_hazard(inst),
    }
}

/// Whether an instruction may run in vain anywhere, and then takes a cycle at most.
pub fn is_cheap_to_speculate(inst: &InstData) -> bool {
    let is_quick = match inst.op {
        Op::Intrinsic(intrinsic) => inst.results.len() <= 1 && intrinsic.row().record.cost == Cost::Alu(1),
        ref op => matches!(op, Op::Binary(_) | Op::Unary(_) | Op::Compare(_) | Op::Select),
    };
    is_quick && !inst.exact && !has_hazard(inst)
}

/// Whether an instruction can trap, fault or have an effect, so that its operands matter even if its results do not.
pub fn has_hazard(inst: &InstData) -> bool {
    use BinaryOp::*;
    match &inst.op {
        Op::Binary(Add | Sub | Mul | And | Or | Xor | Shl | Shr | Sar | Rotr) => false,
        Op::Unary(_) | Op::Compare(_) | Op::Select | Op::AddCarry | Op::SubBorrow => false,
        // The FPU's exceptions only set flags.
        Op::MulWide { .. } | Op::MulAccumulate { .. } | Op::Intrinsic(_) | Op::Float(..) => false,
        Op::Context | Op::EntryStack | Op::Classify | Op::Declassify => false,
        Op::CCall(call) => call.routine != Some(RoutineKind::Arithmetic),
        _ => true,
    }
}

/// Whether a branch on the way to a block goes the other way when `word` is 0.
fn is_guarded(function: &Function, cfg: &Cfg, block: Block, word: Value) -> bool {
    cfg.dominators(block).take(GUARDS_CONSULTED).any(|block| {
        let &[from] = cfg.predecessors(block) else { return false };
        let branch = &function.blocks[from].terminator;
        matches!(branch.exit, Exit::Branch { .. })
            && truth_at_zero(function, branch.args[0], word)
                .is_some_and(|holds| branch.edges[usize::from(!holds)].target != block)
    })
}

/// What a condition is if `word` is 0, where that decides it.
fn truth_at_zero(function: &Function, condition: Value, word: Value) -> Option<bool> {
    if condition == word {
        return Some(false);
    }
    match both_ways(as_comparison(function, condition)?).into_iter().find(|&(_, tested, _)| tested == word)? {
        (Comparison::GtU, ..) => Some(false),
        (Comparison::LeU, ..) => Some(true),
        (comparison, _, other) => Some(eval::compare(comparison, 0, function.as_constant(other)?)),
    }
}

/// Whether an access is aligned and inside the module's own data. A section that the source names may be a device's.
fn is_dereferenceable(function: &Function, globals: &Globals, address: Value, access: Access) -> bool {
    data_bytes(function, globals, address, access).is_some_and(|(block, bytes)| {
        let (block, size) = (&globals.data[block], access.size.bytes());
        !matches!(block.section, SectionKind::Named(_)) && bytes.start % size == 0 && block.align >= size
    })
}
