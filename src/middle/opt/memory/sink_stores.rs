//! Merges the stores to one address that all ways into a block end with. The arms may then be empty, or fit for
//! if-conversion.
//!
//! ```text
//! before:  if (c) { W_[p] = x + 1; } else { W_[p] = y; }
//! after:   if (c) { t = x + 1; } else { t = y; } W_[p] = t;
//! ```

use crate::ir::{Block, Context, Exit, Function, Inst};
use crate::middle::opt::analysis::Aliases;
use crate::middle::opt::rule::applied;

/// How far back in an arm its last store is looked for.
const MOST_PASSED: usize = 8;

pub fn sink_stores(function: &mut Function, context: &Context) -> bool {
    let (cfg, mut aliases, mut changed) = (function.cfg(), None, false);
    for &join in &cfg.order {
        let arms = cfg.predecessors(join);
        let is_arm = |&arm: &Block| function.blocks[arm].terminator.exit == Exit::Goto && !cfg.dominates(join, arm);
        if arms.len() < 2 || !arms.iter().all(is_arm) {
            continue;
        }
        while let Some(stores) = alike_stores(function, arms) {
            let aliases = aliases.get_or_insert_with(|| Aliases::new(function, context.globals));
            if !arms.iter().zip(&stores).all(|(&arm, &store)| may_end_block(function, aliases, arm, store)) {
                break;
            }
            applied();
            for (&arm, &store) in arms.iter().zip(&stores) {
                let stored = function.insts[store].args[1];
                function.blocks[arm].insts.retain(|&inst| inst != store);
                function.edge_mut(arm, 0).args.push(stored);
            }
            // Each arm uses the address, so it is defined above them all.
            function.insts[stores[0]].args[1] = function.add_param(join);
            function.blur(&stores[..1]);
            function.blocks[join].insts.insert(0, stores[0]);
            changed = true;
        }
    }
    changed
}

/// The last store of each arm, if they differ only in what they store.
fn alike_stores(function: &Function, arms: &[Block]) -> Option<Vec<Inst>> {
    let last_store = |&arm: &Block| {
        let mut last = function.blocks[arm].insts.iter().rev().take(MOST_PASSED).copied();
        last.find(|&inst| function.insts[inst].op.is_store())
    };
    let stores: Vec<Inst> = arms.iter().map(last_store).collect::<Option<_>>()?;
    let target = |store: Inst| (&function.insts[store].op, function.insts[store].args[0]);
    stores.iter().all(|&store| target(store) == target(stores[0])).then_some(stores)
}

fn may_end_block(function: &Function, aliases: &Aliases, arm: Block, store: Inst) -> bool {
    let data = &function.insts[store];
    let Some((access, written)) = data.plain_access().zip(aliases.location(function, data)) else { return false };
    let mut later = function.blocks[arm].insts.iter().rev().take_while(|&&inst| inst != store);
    let may_pass = |&inst: &Inst| {
        let other = &function.insts[inst];
        !other.op.has_effect() && !aliases.may_read(function, other, written)
    };
    !access.root && aliases.can_forward(function, data.args[1]) && later.all(may_pass)
}
