//! At `-O0` and `-Og`, keeps variables after their last use, so that a debugger can still show them.
//!
//! Each gets one more `Op::Bind` of its current value wherever that value's life could end: before the next assignment,
//! an xcall, an exit, and the jump back in a loop. The pass runs with or without `-g`, which must not change the code.
//! Nothing is kept across an xcall; nor are gcptrs, which would hold on to garbage, nor stack addresses, which move.
//!
//! ```text
//! bind x, v1              bind x, v1
//! v2 = mul v1, v1         v2 = mul v1, v1
//! xret v0, v2             bind x, v1
//!                         xret v0, v2
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::base::Scalar;
use crate::ir::{Cfg, Context, Exit, Function, Inst, InstData, Op, SsaBuilder, Terminator, ValueDef, Variable};
use crate::options::tuning;

/// A word of a variable.
type Key = (Variable, u8);

/// The most words to keep. In a procedure of many blocks they are fewer, so that their product stays under `BUDGET`.
const MOST_WORDS: usize = 64;
const BUDGET: usize = 20_000;

pub fn keep_variables_alive(function: &mut Function, context: &Context) {
    if function.attributes.runtime {
        return;
    }
    let cfg = function.cfg();
    unbind_excess_roots(function, &cfg);
    let (keys, may_overwrite) = (worth_keeping(function, &cfg), !tuning::AS_WRITTEN[context.level()]);
    let (mut ssa, mut added) = (SsaBuilder::default(), SecondaryMap::<Inst, bool>::new());
    for &block in &cfg.order {
        let mut bind = |function: &mut Function, ssa: &mut SsaBuilder<Key>, (variable, word), span| {
            let value = ssa.read(function, block, (variable, word));
            added[function.append(block, Op::Bind { variable, word }, &[value], 0, span)] = true;
        };
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let span = function.insts[inst].span;
            match function.insts[inst].op {
                Op::Bind { variable, word: word @ 1.. } => {
                    ssa.define(block, (variable, word), function.insts[inst].args[0])
                }
                Op::Bind { variable, word } if keys.contains(&(variable, word)) => {
                    // If the old value ends just before the new one is computed, both can have one register.
                    let value = function.insts[inst].args[0];
                    let computes_it = |last: &mut Inst| {
                        let InstData { op, results, .. } = &function.insts[*last];
                        may_overwrite && results[..] == [value] && !op.is_call()
                    };
                    let last = function.blocks[block].insts.pop_if(computes_it);
                    let words = keys.iter().filter(|key| key.0 == variable);
                    words.for_each(|&key| bind(function, &mut ssa, key, span));
                    function.blocks[block].insts.extend(last);
                    ssa.define(block, (variable, word), value);
                }
                Op::XCall(..) => {
                    let undefined = function.immediate(ValueDef::Undefined);
                    keys.iter().for_each(|&key| bind(function, &mut ssa, key, span));
                    keys.iter().for_each(|&key| ssa.define(block, key, undefined));
                }
                _ => {}
            }
            function.blocks[block].insts.push(inst);
        }
        let Terminator { exit, span, .. } = function.blocks[block].terminator;
        let loops = cfg.successors(block).iter().any(|&next| cfg.position(next) <= cfg.position(block));
        if exit != Exit::Enter && (cfg.successors(block).is_empty() || loops) {
            keys.iter().for_each(|&key| bind(function, &mut ssa, key, span));
        }
    }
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
    let declared: FxHashSet<Variable> = function.declared_pieces().collect();
    keys.retain(|(variable, _)| declared.contains(variable));
    keys.retain(|&(variable, _)| !in_stack[variable] && function.variables[variable].ty != Scalar::GcPtr);
    keys.sort_unstable();
    keys.dedup();
    keys.truncate(MOST_WORDS.min(BUDGET / points));
    keys
}
