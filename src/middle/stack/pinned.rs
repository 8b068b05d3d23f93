//! Makes the checks of `pinned` procedures rarer and cheaper.
//!
//! Lowering begins such a procedure with a C call of the runtime's `check_pinned`. A stack that cannot move never
//! becomes one that can, so a check is needless after another, and in all that only C entries or checked code call:
//!
//! ```text
//! foreign "C" f() { call g(); }      pinned static g() { call h(); }      pinned static h() { ... }      no checks
//! k() { call g(); }                  with this too, g checks, and h still does not
//! ```
//!
//! A procedure that exposes its frame may switch stacks, so nothing is concluded in it.

use cranelift_entity::SecondaryMap;

use crate::base::graph::reached;
use crate::ir::{
    Access, Block, Builder, CallGraph, Edge, Exit, Function, Globals, Inst, InstData, Mention, Module, Op, Symbol,
    Terminator, has_unknown_callers,
};
use crate::options::{Options, Product};
use crate::target::abi::{RUNTIME_PREFIX, context};

fn check_symbol(globals: &Globals) -> Option<Symbol> {
    globals.find(&format!("{RUNTIME_PREFIX}check_pinned"))
}

pub fn drop_pinned_checks(module: &mut Module, _: &Options) {
    let Some(check) = check_symbol(&module.globals) else { return };
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    let unchecked: Vec<Vec<Symbol>> = module.functions.iter_mut().map(|own| drop_repeats(own, check)).collect();
    let is_unknown = has_unknown_callers(module);
    let starts = (0..unchecked.len()).filter(|&at| is_unknown[at] || module.functions[at].attributes.exposes_frame);
    let callees = |at: usize| unchecked[at].iter().filter_map(|&callee| graph.position(callee));
    let may_move = reached(unchecked.len(), starts, callees);
    for (function, _) in module.functions.iter_mut().zip(may_move).filter(|&(_, may_move)| !may_move) {
        for (block, inst) in checks(function, check) {
            function.blocks[block].insts.retain(|&other| other != inst);
        }
    }
}

fn checks(function: &Function, check: Symbol) -> Vec<(Block, Inst)> {
    let cfg = function.cfg();
    let insts = cfg.order.iter().flat_map(|&block| function.blocks[block].insts.iter().map(move |&it| (block, it)));
    insts.filter(|&(_, inst)| function.direct_callee(&function.insts[inst]) == Some(check)).collect()
}

/// Drops the checks that another dominates, and gives the callees of the calls that none does.
fn drop_repeats(function: &mut Function, check: Symbol) -> Vec<Symbol> {
    let (cfg, mut callees) = (function.cfg(), Vec::new());
    let mut ends_checked = SecondaryMap::<Block, bool>::new();
    for &block in &cfg.order {
        let mut is_checked = cfg.dominators(block).nth(1).is_some_and(|above| ends_checked[above]);
        let mut kept = function.blocks[block].insts.clone();
        kept.retain(|&inst| {
            let callee = function.direct_callee(&function.insts[inst]);
            if is_checked {
                return callee != Some(check);
            }
            is_checked = callee == Some(check) && !function.attributes.exposes_frame;
            callees.extend(callee);
            true
        });
        if kept.len() < function.blocks[block].insts.len() {
            function.blocks[block].insts = kept;
        }
        ends_checked[block] = is_checked;
        let jump = if is_checked { None } else { function.blocks[block].terminator.jump() };
        callees.extend(jump.and_then(|jump| function.as_symbol(jump.callee)));
    }
    callees
}

/// Skips each check where the context block shows that the stack is still its C entry's own. An image's are left
/// alone, since what checks there runs in threads.
pub fn guard_pinned_checks(module: &mut Module, options: &Options) {
    let (Product::Object, Some(check)) = (options.product, check_symbol(&module.globals)) else { return };
    for function in &mut module.functions {
        // The last first, so that the others stay in their blocks.
        checks(function, check).into_iter().rev().for_each(|(block, inst)| guard(function, block, inst));
    }
}

fn guard(function: &mut Function, block: Block, check: Inst) {
    let (slow, after) = (function.add_block(), function.add_block());
    let InstData { span, ref args, .. } = function.insts[check];
    let context = args[1];
    function.split_block(block, check, after);
    function.blocks[slow].insts = Vec::from_iter(function.blocks[block].insts.pop());
    function.blocks[slow].terminator = Terminator::goto(Edge::to(after), span);
    let mut ir = Builder::new(function, block, span, false);
    let top = ir.emit(Op::Load(Access::word(context::ENTRY_TOP)), &[context], 1)[0];
    let runtime_has_run = ir.and(top, 1);
    let edges = vec![Edge::to(slow), Edge::to(after)];
    function.blocks[block].terminator =
        Terminator::new(Exit::Branch { likely: Some(false) }, &[runtime_has_run], edges, span);
}
