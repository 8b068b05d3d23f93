//! Passes that look across calls.

mod arguments;
mod inline;
mod slots;
mod splice;
mod tail_recursion;

use cranelift_entity::SecondaryMap;

use super::analysis::{FrameUse, body};
use super::global_dce::for_each_reference;
use crate::ir::blocks::reachable;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::StackValues;
use crate::ir::{Block, Convention, Exit, Function, Linkage, Module, Symbol, Value, Values};

pub use self::arguments::propagate_arguments;
pub use self::inline::inline;
pub use self::slots::forward_slots;
pub use self::tail_recursion::make_tail_calls;

/// The Cmm procedures whose code is final, and how each is used.
#[derive(Default)]
struct Graph {
    /// Positions in `Module::functions`.
    index: SecondaryMap<Symbol, Option<usize>>,
    /// Mentions of any kind, an export included.
    references: SecondaryMap<Symbol, u32>,
    /// The mentions in the procedure itself.
    own_references: SecondaryMap<Symbol, u32>,
    /// The mentions that are the callee of a call or jump.
    calls: SecondaryMap<Symbol, u32>,
}

impl Graph {
    fn new(module: &Module) -> Self {
        let mut graph = Self::default();
        for (index, function) in module.functions.iter().enumerate() {
            let info = &module.globals.symbols[function.symbol];
            if function.convention == Convention::Cmm && info.linkage != Linkage::Weak {
                graph.index[function.symbol] = Some(index);
            }
            graph.references[function.symbol] += u32::from(info.exported);
            for_each_reference(function, |symbol| {
                graph.references[symbol] += 1;
                graph.own_references[symbol] += u32::from(symbol == function.symbol);
            });
            callees(function).into_iter().flatten().for_each(|symbol| graph.calls[symbol] += 1);
        }
        let addresses = module.globals.data.values().flat_map(|data| &data.addresses);
        addresses.for_each(|address| graph.references[address.symbol] += 1);
        graph
    }

    /// Whether every use of a procedure is a call or jump in this module.
    fn is_closed(&self, symbol: Symbol) -> bool {
        self.index[symbol].is_some() && self.references[symbol] == self.calls[symbol]
    }
}

/// The operands `(callee, Sp, words...)` of each call and jump to a Cmm procedure in a block, without roots.
fn transfers(function: &Function, block: Block) -> impl Iterator<Item = &[Value]> {
    let calls = body(function, block)
        .filter_map(|inst| Some(&inst.args[..inst.args.len() - usize::from(inst.op.call_info()?.roots)]));
    let terminator = &function.blocks[block].terminator;
    calls.chain(matches!(terminator.exit, Exit::XJump { .. }).then_some(&terminator.args[..]))
}

/// Gives each direct call and jump the operands, if any, that `change` makes of its callee, operands and root count.
fn rewrite_transfers(
    function: &mut Function,
    mut change: impl FnMut(&mut Function, Symbol, &[Value], usize) -> Option<Values>,
) {
    let mut rewritten = |function: &mut Function, args: Values, roots: u16| {
        let callee = function.as_symbol(args[0]);
        callee.and_then(|callee| change(function, callee, &args, roots.into())).unwrap_or(args)
    };
    for block in reachable(function) {
        for inst in function.blocks[block].insts.clone() {
            if let Some(info) = function.insts[inst].op.call_info() {
                function.insts[inst].args = rewritten(function, function.insts[inst].args.clone(), info.roots);
            }
        }
        if let Exit::XJump { .. } = function.blocks[block].terminator.exit {
            function.blocks[block].terminator.args =
                rewritten(function, function.blocks[block].terminator.args.clone(), 0);
        }
    }
}

/// The target of each call and jump to a Cmm procedure; `None` for one through a pointer.
fn callees(function: &Function) -> Vec<Option<Symbol>> {
    let all = reachable(function).into_iter().flat_map(|block| transfers(function, block));
    all.map(|args| function.as_symbol(args[0])).collect()
}

fn frame_use(function: &Function) -> FrameUse {
    let cfg = Cfg::new(function);
    FrameUse::new(function, &cfg, &StackValues::new(function, &cfg))
}
