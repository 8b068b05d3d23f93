//! At `-O0`, keeps variables after their last use, so that a debugger can still show them.
//!
//! Each gets one more `Op::Bind` of its current value wherever that value's life could end: before the next assignment,
//! an xcall, an exit, and the jump back in a loop. The pass runs with or without `-g`, which must not change the code.
//! Nothing is kept across an xcall; nor are gcptrs, which would hold on to garbage, nor addresses in a stack that may move.
//!
//! ```text
//! bind x, v1              bind x, v1
//! v2 = mul v1, v1         v2 = mul v1, v1
//! xret v0, v2             bind x, v1
//!                         xret v0, v2
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::base::source::Span;
use crate::ir::cfg::Cfg;
use crate::ir::ssa::SsaBuilder;
use crate::ir::{Block, Context, Exit, Function, Inst, Op, ValueDef, Variable, VariableType};

/// A word of a variable.
type Key = (Variable, u8);

/// The most words to keep. In a procedure of many blocks they are fewer, so that their product stays under `BUDGET`.
const MOST_WORDS: usize = 64;
const BUDGET: usize = 20_000;

pub fn keep_variables_alive(function: &mut Function, _: &Context) {
    if function.attributes.runtime {
        return;
    }
    let cfg = function.cfg();
    unbind_excess_roots(function, &cfg);
    let keys = worth_keeping(function, &cfg);
    let mut keeper = Keeper { function, ssa: SsaBuilder::default(), added: SecondaryMap::new() };
    for &block in &cfg.order {
        let mut insts = Vec::new();
        for inst in std::mem::take(&mut keeper.function.blocks[block].insts) {
            let data = &keeper.function.insts[inst];
            match (&data.op, data.span) {
                (&Op::Bind { variable, word }, span) if keys.contains(&(variable, word)) => {
                    let value = data.args[0];
                    insts.push(keeper.bind(block, (variable, word), span));
                    keeper.ssa.define(block, (variable, word), value);
                }
                (Op::XCall(..), span) => {
                    let undefined = keeper.function.immediate(ValueDef::Undefined);
                    for &key in &keys {
                        insts.push(keeper.bind(block, key, span));
                        keeper.ssa.define(block, key, undefined);
                    }
                }
                _ => {}
            }
            insts.push(inst);
        }
        let terminator = &keeper.function.blocks[block].terminator;
        let loops = terminator.edges.iter().any(|edge| cfg.position(edge.target) <= cfg.position(block));
        if terminator.exit != Exit::Enter && (terminator.edges.is_empty() || loops) {
            let span = terminator.span;
            insts.extend(keys.iter().map(|&key| keeper.bind(block, key, span)));
        }
        keeper.function.blocks[block].insts = insts;
    }

    let Keeper { ssa, added, .. } = keeper;
    ssa.finish(function);
    for &block in &cfg.order {
        let Function { blocks, insts, values, .. } = function;
        blocks[block].insts.retain(|&inst| !added[inst] || values[insts[inst].args[0]] != ValueDef::Undefined);
    }
}

/// Binding a root after a call costs a load, so the code would grow with calls times roots. Only a call's first roots
/// stay bound. A debugger still finds the others in their slots, which a collector keeps up to date.
fn unbind_excess_roots(function: &mut Function, cfg: &Cfg) {
    let mut excess = FxHashSet::default();
    for &block in &cfg.order {
        function.blocks[block].insts.retain(|&inst| {
            let data = &function.insts[inst];
            excess.extend(data.roots().skip(MOST_WORDS).map(|(_, after)| after));
            !(matches!(data.op, Op::Bind { .. }) && excess.remove(&data.args[0]))
        });
    }
}

fn worth_keeping(function: &Function, cfg: &Cfg) -> Vec<Key> {
    let stack_values = function.stack_values();
    let (mut keys, mut in_stack, mut points) = (Vec::new(), SecondaryMap::<Variable, bool>::new(), cfg.order.len());
    for inst in cfg.insts(function) {
        match inst.op {
            Op::Bind { variable, word } => {
                keys.push((variable, word));
                in_stack[variable] |= stack_values.is_address(inst.args[0]);
            }
            Op::XCall(..) | Op::Call(_) => points += 1,
            _ => {}
        }
    }
    keys.retain(|&(variable, _)| !in_stack[variable] && function.variables[variable].ty != VariableType::GcPtr);
    keys.sort_unstable();
    keys.dedup();
    keys.truncate(MOST_WORDS.min(BUDGET / points));
    keys
}

struct Keeper<'a> {
    function: &'a mut Function,
    ssa: SsaBuilder<Key>,
    added: SecondaryMap<Inst, bool>,
}

impl Keeper<'_> {
    fn bind(&mut self, block: Block, (variable, word): Key, span: Span) -> Inst {
        let value = self.ssa.read(self.function, block, (variable, word));
        let inst = self.function.add_inst(Op::Bind { variable, word }, &[value], 0, span);
        self.added[inst] = true;
        inst
    }
}
