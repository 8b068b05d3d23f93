//! Where a procedure uses the stack, and how many bytes of it that takes with its callees: its *need*.
//!
//! A call through a table needs what the table's neediest procedure does, so a threaded interpreter's handlers all have
//! one need. To check for that in each would slow the many that use no stack. But a jump that leaves no address into
//! the stack in use (a *handover*) may leave the check to the public entry that it goes to. A procedure's *checked
//! need* leaves out such jumps through tables. Whoever counts on the stack not to move has checked for the whole need.

use cranelift_entity::SecondaryMap;

use crate::ir::{
    Base, Block, CallInfo, CmmCall, Definition, Function, Globals, Inst, InstData, Module, Op, Symbol, Table, Value,
};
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
    /// A bounded one that is indirect.
    pub table: Option<Table>,
    is_handover: bool,
}

/// Every use of the stack that may be the first to touch some word. A load at or above its base never is.
pub fn stack_uses(function: &Function) -> Vec<StackUse> {
    let (stack, mut uses) = (function.stack_values(), Vec::new());
    let lends = |words: &[Value]| words.iter().any(|&word| stack.is_address(word));
    // What an xcall or a return point is given may be an address too.
    let lets_address_out = |inst: &InstData| match inst.call() {
        Some(_) if matches!(inst.op, Op::XCall(..)) => true,
        Some(call) => lends(call.words),
        None => (inst.op.is_store() || matches!(inst.op, Op::Atomic(..))) && lends(&inst.args[1..]),
    };
    let keeps_addresses = function.entry() == function.root && !function.cfg().insts(function).any(lets_address_out);
    for &block in &function.cfg().order {
        let mut note = |inst: Option<Inst>, address: Value, extra: i32, call: Option<CmmCall>| {
            if let Some((base, offset)) = stack.exact(address) {
                let callee = call.and_then(|call| Some((function.as_symbol(call.callee)?, call.info)));
                let (table, offset) = (call.and_then(|call| function.table_of(call)), offset.wrapping_add(extra));
                let is_handover = inst.is_none()
                    && (base, offset) == (Base::Entry, 0)
                    && keeps_addresses
                    && call.is_some_and(|jump| !lends(jump.words));
                uses.push(StackUse { block, inst, address, base, offset, callee, table, is_handover });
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

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Need {
    pub whole: u32,
    pub checked: u32,
}

impl Need {
    pub fn all_checked(bytes: u32) -> Self {
        Self { whole: bytes, checked: bytes }
    }
}

#[derive(Default)]
pub struct Needs {
    /// Of each procedure that a direct call is sure to reach. It is 0 for one that checks for itself.
    pub procedures: SecondaryMap<Symbol, Option<Need>>,
    pub tables: SecondaryMap<Table, u32>,
    promised: SecondaryMap<Symbol, Option<u32>>,
}

impl Needs {
    pub fn of(module: &Module) -> Self {
        let need = |at: usize| {
            let interface = &module.functions[at].interface;
            let prepaid = Need::all_checked(interface.prepaid.unwrap_or(0));
            interface.stack_need.map_or(prepaid, |whole| Need { whole, checked: interface.checked_need })
        };
        let procedures = module.strong_positions().iter().map(|(symbol, at)| (symbol, at.map(need))).collect();
        let promised = module.globals.promises.iter().map(|(symbol, it)| (symbol, it.map(|it| it.bytes))).collect();
        let mut needs = Self { procedures, tables: SecondaryMap::new(), promised };
        for table in module.globals.tables.keys() {
            needs.tables[table] = needs.of_entries(&module.globals, table);
        }
        needs
    }

    /// A bounded procedure that the module lacks is promised to be so, or else is the runtime's.
    fn of_import(&self, symbol: Symbol) -> u32 {
        self.promised[symbol].unwrap_or(RUNTIME_CALL_BUDGET)
    }

    /// The most that a table's procedures need. Some may have been dropped.
    pub fn of_entries(&self, globals: &Globals, table: Table) -> u32 {
        let need = |&entry: &Symbol| match self.procedures[entry] {
            Some(need) => need.whole,
            None if globals.symbols[entry].definition == Definition::External => self.of_import(entry),
            None => 0,
        };
        globals.tables[table].iter().map(need).max().unwrap_or(0)
    }

    /// What a use's callee takes below the use's own offset.
    pub fn of_callee(&self, used: &StackUse) -> Need {
        let need = match (used.callee, used.table) {
            (Some((callee, info)), _) => {
                let unseen = |symbol| Need::all_checked(if info.bounded { self.of_import(symbol) } else { 0 });
                let need = |symbol: Symbol| self.procedures[symbol].unwrap_or_else(|| unseen(symbol));
                let with_onward = |onward| Need::all_checked(need(callee).whole.saturating_add(need(onward).whole));
                info.onward.map_or(need(callee), with_onward)
            }
            (None, table) => Need { whole: table.map_or(0, |table| self.tables[table]), checked: 0 },
        };
        if used.is_handover { need } else { Need::all_checked(need.whole) }
    }

    /// The lowest offset that a check must cover for a use and its callee.
    pub fn lowest(&self, used: &StackUse) -> i64 {
        i64::from(used.offset) - i64::from(self.of_callee(used).checked)
    }

    /// The bytes below the entry Sp that a check must cover for these uses.
    pub fn below_entry<'a>(&self, uses: impl IntoIterator<Item = &'a StackUse>) -> u32 {
        bytes_below_entry(uses, |used| self.lowest(used))
    }

    /// Of a procedure that has these uses.
    pub fn of_uses(&self, uses: &[StackUse]) -> Need {
        let whole = bytes_below_entry(uses, |used| i64::from(used.offset) - i64::from(self.of_callee(used).whole));
        Need { whole, checked: self.below_entry(uses) }
    }
}

fn bytes_below_entry<'a>(uses: impl IntoIterator<Item = &'a StackUse>, lowest: impl Fn(&StackUse) -> i64) -> u32 {
    let lowest = uses.into_iter().filter(|used| used.base == Base::Entry).map(lowest).min();
    ((-lowest.unwrap_or(0)).clamp(0, LARGEST_NEED) as u32).next_multiple_of(4)
}
