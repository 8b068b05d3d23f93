//! Static estimates of how much a call matters: within its procedure, and across procedures.

use cranelift_entity::SecondaryMap;

use super::uses::ProcedureUses;
use crate::ir::{Block, Exit, Function, Module, Symbol};

/// How much hotter a loop's body is taken to be than what is around it.
const LOOP_HEAT: f32 = 8.0;

/// Nearly every procedure of a large program is under some loops, so further ones tell nothing.
const HOTTEST: f32 = 64.0;

/// About how often each block runs for one entry, and 0 if it can only lead to a call that never returns.
///
/// Predicted frequencies make every arm of a long chain of tests look cold, though some arm is hot. So this is the
/// geometric mean of the frequency and of what the depth of loops alone would say.
pub fn block_heats(function: &Function) -> SecondaryMap<Block, f32> {
    let (cfg, loops, frequency) = (function.cfg(), function.loops(), function.frequencies());
    let mut is_doomed = SecondaryMap::<Block, bool>::new();
    let mut heats = SecondaryMap::new();
    for &block in cfg.order.iter().rev() {
        is_doomed[block] = match cfg.successors(block) {
            [] => function.blocks[block].terminator.exit == Exit::Unreachable,
            successors => successors.iter().all(|&next| is_doomed[next]),
        };
        if !is_doomed[block] {
            heats[block] = (frequency[block] * LOOP_HEAT.powi(loops.depth(block) as i32)).sqrt().min(HOTTEST);
        }
    }
    heats
}

/// How much more a saved cycle is worth at a site than at one that runs once. The estimates are rough, and rougher
/// across procedures, so each counts for less than in proportion.
pub fn weight(site_heat: f32, entry_heat: f32) -> f32 {
    (site_heat * entry_heat.sqrt()).sqrt()
}

/// About how often each procedure is entered, and at least once. One that unknown code calls may be in a loop there.
pub fn entry_heats(module: &Module, uses: &ProcedureUses, callees_first: &[usize]) -> SecondaryMap<Symbol, f32> {
    let mut entries = SecondaryMap::<Symbol, f32>::new();
    for function in callees_first.iter().rev().map(|&node| &module.functions[node]) {
        let is_callback = function.attributes.callback && !uses.are_all_calls(function.symbol);
        let own = entries[function.symbol].clamp(if is_callback { LOOP_HEAT } else { 1.0 }, HOTTEST);
        entries[function.symbol] = own;
        let heats = block_heats(function);
        for &block in &function.cfg().order {
            for callee in function.cmm_calls(block).filter_map(|call| function.as_symbol(call.callee)) {
                entries[callee] = HOTTEST.min(entries[callee] + own * heats[block]);
            }
        }
    }
    entries
}
