//! Where a procedure uses the stack, and how many bytes of it that takes with its callees: its *need*.

use cranelift_entity::SecondaryMap;

use crate::ir::{Base, Block, CallInfo, CmmCall, Function, Inst, Module, Op, Symbol, Value};
use crate::target::abi::RUNTIME_CALL_BUDGET;

/// No stack can be larger than this, so the check of such a need fails as it should.
pub const LARGEST_NEED: i64 = 0x7000_0000;

/// A point at which a procedure uses the stack.
pub struct StackUse {
    pub block: Block,
    /// `None` for the block's exit.
    pub inst: Option<Inst>,
    /// The operand through which it is used, and that operand's base.
    pub address: Value,
    pub base: Base,
    /// The lowest offset that the procedure itself uses there.
    pub offset: i32,
    /// A direct call or jump.
    callee: Option<(Symbol, CallInfo)>,
}

/// Every use of the stack that may be the first to touch some word. A load at or above its base never is.
pub fn stack_uses(function: &Function) -> Vec<StackUse> {
    let (stack, mut uses) = (function.stack_values(), Vec::new());
    for &block in &function.cfg().order {
        let mut note = |inst: Option<Inst>, address: Value, extra: i32, call: Option<CmmCall>| {
            if let Some((base, offset)) = stack.exact(address) {
                let callee = call.and_then(|call| Some((function.as_symbol(call.callee)?, call.info)));
                uses.push(StackUse { block, inst, address, base, offset: offset.wrapping_add(extra), callee });
            }
        };
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            if let Some(access) = data.op.access() {
                let is_below_base = |(_, offset): (Base, i32)| offset.wrapping_add(access.offset) < 0;
                if data.op.is_store() || stack.exact(data.args[0]).is_some_and(is_below_base) {
                    note(Some(inst), data.args[0], access.offset, None);
                }
            } else if let (Op::XCall(..) | Op::Claim(_), Some(sp)) = (&data.op, data.sp()) {
                note(Some(inst), sp, 0, data.cmm_call());
            }
        }
        if let Some(jump) = function.blocks[block].terminator.jump() {
            note(None, jump.sp, 0, Some(jump));
        }
    }
    uses
}

/// The need of each procedure that a direct call is sure to reach. It is 0 for one that checks for itself.
#[derive(Default)]
pub struct Needs(pub SecondaryMap<Symbol, Option<u32>>);

impl Needs {
    pub fn of(module: &Module) -> Self {
        let interface = |at: usize| &module.functions[at].interface;
        let need = |at: usize| interface(at).stack_need.or(interface(at).prepaid).unwrap_or(0);
        Self(module.strong_positions().iter().map(|(symbol, at)| (symbol, at.map(need))).collect())
    }

    /// What a use's callee takes below the use's own offset.
    pub fn of_callee(&self, used: &StackUse) -> u32 {
        let Some((callee, info)) = used.callee else { return 0 };
        // A bounded callee that the module lacks is the runtime's.
        let need = |symbol: Symbol| self.0[symbol].unwrap_or(if info.bounded { RUNTIME_CALL_BUDGET } else { 0 });
        need(callee).saturating_add(info.onward.map_or(0, need))
    }

    /// The lowest offset that a use and its callee reach.
    pub fn lowest(&self, used: &StackUse) -> i64 {
        i64::from(used.offset) - i64::from(self.of_callee(used))
    }

    /// The bytes below the entry Sp that these uses take.
    pub fn below_entry<'a>(&self, uses: impl IntoIterator<Item = &'a StackUse>) -> u32 {
        let lowest = uses.into_iter().filter(|used| used.base == Base::Entry).map(|used| self.lowest(used)).min();
        ((-lowest.unwrap_or(0)).clamp(0, LARGEST_NEED) as u32).next_multiple_of(4)
    }
}
