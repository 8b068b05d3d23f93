//! Expresses every address at a constant distance from an Sp through the Sp that is current where it is used.
//!
//! An xcall or a stack check may move the stack, and gives a new Sp. So each base of `stack_values` becomes a variable
//! that they assign. The entry base's variable holds the entry Sp plus a *bias*. The bias follows the xcalls, so a
//! procedure lowers Sp once, reaches its slots with short positive offsets, and raises it when it leaves:
//!
//! ```text
//! xstore [entry-4], x         v2 = add v0, -12
//! xcall @g(entry-12)          xstore [v2+8], x
//! x.8 = xload [entry-4]       v3 = xcall @g(v2)
//!                             x.8 = xload [v3+8]
//! ```
//!
//! The frame of a C entry or leaf is fixed, so its addresses stay `Op::EntryStack` plus a constant, counted from sp.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rewriter::Rewriter;
use crate::ir::dead_code::remove_dead_code;
use crate::ir::{
    Base, BinaryOp, Block, Convention, Function, Inst, InstData, Liveness, Op, SsaBuilder, StackValues, Value,
    constant_step, entry_blocks,
};

/// Needs critical edges to be split.
pub fn rebase(function: &mut Function) {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    if function.convention == Convention::Leaf && !cfg.insts(function).any(|inst| inst.op == Op::EntryStack) {
        return;
    }
    let (loops, frequency) = (function.loops(), function.frequencies());
    let across = Liveness::with_binds(function, &cfg).all_across(function, gives_new_sp);
    let (is_entry, is_entry_from_c) = (entry_blocks(function), function.convention != Convention::Cmm);
    // A parameter that is the same address on every edge is better derived where it is used.
    let params = cfg.order.iter().filter(|&&block| !is_entry[block]).flat_map(|&block| &function.blocks[block].params);
    let params = params.copied().filter(|&param| stack.entry_offset(param).is_some());
    let stale = across.into_iter().flat_map(|(_, values)| values).chain(params).collect();
    let call_bias = if is_entry_from_c || function.attributes.exposes_frame { None } else { call_bias(function) };
    let mut pass = Rebase {
        rewriter: Rewriter::new(function),
        ssa: SsaBuilder::default(),
        stack: &stack,
        stale,
        call_bias,
        is_entry_from_c,
        block: cfg.order[0],
        current: FxHashMap::default(),
        bias: 0,
    };
    let mut start_bias = SecondaryMap::<Block, i32>::new();
    let mut end_bias = SecondaryMap::<Block, Option<i32>>::new();
    for &block in &cfg.order {
        let earlier = cfg.predecessors(block).iter().filter_map(|&from| Some((frequency[from], end_bias[from]?)));
        let inherited = earlier.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, bias)| bias);
        let loop_blocks = loops.headed_by(block).map_or(&[][..], |id| &loops.all[id].blocks);
        let function = &*pass.rewriter.function;
        let in_loop = wanted_bias(&stack, loop_blocks.iter().flat_map(|&block| function.body(block)), inherited);
        start_bias[block] = in_loop.unwrap_or(inherited);
        end_bias[block] = Some(pass.rewrite(block, start_bias[block], is_entry[block]));
    }
    for &block in &cfg.order {
        let &[next] = cfg.successors(block) else { continue };
        let step = start_bias[next].wrapping_sub(end_bias[block].unwrap_or(0));
        if step != 0 && !is_entry_from_c {
            pass.rewriter.span = pass.rewriter.function.blocks[block].terminator.span;
            let sp = pass.ssa.read(pass.rewriter.function, block, Base::Entry);
            pass.ssa.define(block, Base::Entry, pass.rewriter.plus(sp, step));
            pass.rewriter.close(block);
        }
    }
    pass.ssa.finish(function);
    remove_dead_code(function);
}

fn gives_new_sp(inst: &InstData) -> bool {
    matches!(inst.op, Op::XCall(..) | Op::StackCheck)
}

/// The offset of the Sp that all xcalls take, if they have one frame.
fn call_bias(function: &Function) -> Option<i32> {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let mut offsets = cfg.insts(function).filter_map(InstData::cmm_call).map(|call| stack.entry_offset(call.sp));
    let first = offsets.next()?;
    if offsets.all(|offset| offset == first) { first } else { None }
}

/// The bias that suits these instructions: their first xcall's, or else one that no access is below.
fn wanted_bias<'a>(stack: &StackValues, insts: impl Iterator<Item = &'a InstData>, bias: i32) -> Option<i32> {
    let mut lowest = bias;
    for inst in insts {
        if gives_new_sp(inst) {
            return stack.entry_offset(inst.sp()?);
        }
        if let Some(slot) = stack.entry_slot(inst) {
            lowest = lowest.min(slot & !3);
        }
    }
    Some(lowest)
}

struct Rebase<'a> {
    rewriter: Rewriter<'a>,
    ssa: SsaBuilder<Base>,
    stack: &'a StackValues,
    /// The values that live across an xcall or a check, and so are out of date if they are addresses.
    stale: FxHashSet<Value>,
    /// If all calls have one frame, the bias that they need. It is taken as soon as the frame is in use.
    call_bias: Option<i32>,
    is_entry_from_c: bool,
    block: Block,
    /// The latest value of each base in this block, with its distance from the base.
    current: FxHashMap<Base, (Value, i32)>,
    /// The entry base's bias at the start of this block.
    bias: i32,
}

impl Rebase<'_> {
    /// Gives the bias at the block's end.
    fn rewrite(&mut self, block: Block, bias: i32, is_entry: bool) -> i32 {
        (self.block, self.bias) = (block, bias);
        for (index, param) in self.rewriter.function.blocks[block].params.clone().into_iter().enumerate() {
            self.note(param, is_entry && index == 0);
        }
        let insts = self.rewriter.open(block);
        for (position, &inst) in insts.iter().enumerate() {
            self.rewrite_inst(inst, &insts[position..]);
        }
        let mut terminator = self.rewriter.function.blocks[block].terminator.clone();
        let sp = terminator.sp();
        self.rewriter.span = terminator.span;
        terminator.uses_mut().for_each(|value| *value = self.operand(*value, Some(*value) == sp));
        self.rewriter.function.blocks[block].terminator = terminator;

        let mut bases: Vec<(Base, (Value, i32))> = self.current.drain().collect();
        bases.sort_by_key(|&(_, (value, _))| value);
        let mut end_bias = bias;
        for (base, (mut value, distance)) in bases {
            match base {
                Base::Entry => end_bias = distance,
                _ => value = self.rewriter.plus(value, distance.wrapping_neg()),
            }
            self.ssa.define(block, base, value);
        }
        self.rewriter.close(block);
        end_bias
    }

    fn rewrite_inst(&mut self, inst: Inst, rest: &[Inst]) {
        let data = self.rewriter.function.insts[inst].clone();
        self.rewriter.span = data.span;
        if (constant_step(self.rewriter.function, &data).is_some() || matches!(data.op, Op::EntryStack | Op::SetSp))
            && let result = data.results[0]
            && let Some((base, offset)) = self.stack.exact(result)
            && !is_base(base, result)
        {
            // Operands taken as Sp are derived afresh, so this serves only the program's own pointers.
            if !self.is_stale(result) {
                let (from, distance) = self.current(base);
                let step = self.rewriter.function.constant(offset.wrapping_sub(distance) as u32);
                let add = self.rewriter.inst(Op::Binary(BinaryOp::Add), &[from, step], 1);
                self.rewriter.give_result(add, result);
            }
            return;
        }
        for (index, &arg) in data.args.iter().enumerate() {
            self.rewriter.function.insts[inst].args[index] = match (index, data.op.access(), self.stack.exact(arg)) {
                (0, Some(access), Some((base, at))) => self.address(inst, base, at.wrapping_add(access.offset), rest),
                _ => self.operand(arg, Some(index) == data.sp_position()),
            };
        }
        self.rewriter.insts.push(inst);
        for (index, &result) in data.results.iter().enumerate() {
            self.note(result, index == 0 && gives_new_sp(&data));
        }
        let makes_frame = data.op == Op::StackCheck || data.op.is_store() && self.stack.entry_slot(&data) == Some(0);
        let checks_next =
            || rest[1..].iter().take(2).any(|&next| self.rewriter.function.insts[next].op == Op::StackCheck);
        if let Some(bias) = self.call_bias
            && makes_frame
            && !checks_next()
        {
            let (from, distance) = self.current(Base::Entry);
            let sp = self.rewriter.plus(from, bias.wrapping_sub(distance));
            self.current.insert(Base::Entry, (sp, bias));
        }
    }

    /// Gives an access its address operand, and sets its offset to match.
    fn address(&mut self, inst: Inst, base: Base, offset: i32, rest: &[Inst]) -> Value {
        let (mut from, mut distance) = self.current(base);
        if base == Base::Entry && offset < distance && !self.is_entry_from_c {
            let insts = rest.iter().map(|&inst| &self.rewriter.function.insts[inst]);
            if let Some(wanted) = wanted_bias(self.stack, insts, distance).filter(|&wanted| wanted <= offset) {
                (from, distance) = (self.rewriter.plus(from, wanted.wrapping_sub(distance)), wanted);
                self.current.insert(base, (from, distance));
            }
        }
        if let Some(access) = self.rewriter.function.insts[inst].op.access_mut() {
            access.offset = offset.wrapping_sub(distance);
        }
        from
    }

    fn operand(&mut self, value: Value, as_sp: bool) -> Value {
        match self.stack.exact(value) {
            Some((base, offset)) if as_sp || self.is_stale(value) => {
                let (from, distance) = self.current(base);
                self.rewriter.plus(from, offset.wrapping_sub(distance))
            }
            _ => value,
        }
    }

    fn is_stale(&self, value: Value) -> bool {
        self.stale.contains(&value) || self.is_entry_from_c && self.stack.entry_offset(value).is_some()
    }

    fn current(&mut self, base: Base) -> (Value, i32) {
        if base == Base::Entry && self.is_entry_from_c {
            return (self.rewriter.value(Op::EntryStack, &[]), 0);
        }
        let distance = if base == Base::Entry { self.bias } else { 0 };
        let latest = self.current.get(&base).copied();
        latest.unwrap_or_else(|| (self.ssa.read(self.rewriter.function, self.block, base), distance))
    }

    /// A new Sp, or the value that is a base, assigns its base's variable.
    fn note(&mut self, value: Value, is_new_sp: bool) {
        if let Some((base, offset)) = self.stack.exact(value).filter(|&(base, _)| is_new_sp || is_base(base, value)) {
            self.current.insert(base, (value, offset));
        }
    }
}

fn is_base(base: Base, value: Value) -> bool {
    base == Base::Moved(value) || base == Base::Switched(value)
}
