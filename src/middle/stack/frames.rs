//! Turns each `Call` into an `XCall`, by keeping the values that cross it in a frame below Sp.
//!
//! While Sp keeps a constant distance from its entry value, all calls share one frame below everything that the program
//! itself uses, so a value that is stored once survives any number of calls (see `residence`). Otherwise each call
//! stores what crosses it just below its own Sp, and reloads it straight afterwards.
//!
//! Addresses at a constant distance from a call's Sp are not stored at all: `rebase` derives them from the new Sp.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Rewriter;
use super::maps::frame_map;
use super::moves::Factors;
use super::rebase::rebase;
use super::residence::{Policy, Residence, Residences};
use crate::ir::cfg::Cfg;
use crate::ir::liveness::Liveness;
use crate::ir::slots::{SlotEvent, pack};
use crate::ir::ssa::SsaBuilder;
use crate::ir::stack_values::{StackValues, constant_step};
use crate::ir::{Access, Arrival, BinaryOp, Block, Context, Function, Globals, Inst, Op, ReturnPoint, Value, ValueDef};

pub fn make_frames(function: &mut Function, context: &Context) {
    function.split_critical_edges();
    let cfg = Cfg::new(function);
    remake_context_at_uses(function, &cfg);
    let stack = StackValues::new(function, &cfg);
    let liveness = Liveness::with_binds(function, &cfg);
    map_explicit_transfers(function, &cfg, &stack, context.globals);

    let mut across: FxHashMap<Inst, Vec<Value>> = FxHashMap::default();
    for &block in &cfg.order {
        for (call, mut values) in liveness.across(function, block, |inst| matches!(inst.op, Op::Call(_))) {
            let base = |value: Value| stack.exact(value).map(|(base, _)| base);
            let own = base(function.insts[call].args[1]);
            values.retain(|&value| base(value) != own);
            across.insert(call, values);
        }
    }
    if !across.is_empty() {
        let policy = Policy::new(function, &cfg, &liveness, &across);
        let floor = lowest_offset(function, &cfg, &stack);
        let factors = if stack.is_constant { Factors::default() } else { Factors::new(function, &cfg, &stack) };
        let mut frames = Frames {
            rewriter: Rewriter::new(function),
            ssa: SsaBuilder::default(),
            stack: &stack,
            globals: context.globals,
            factors: &factors,
            across: &across,
            policy: &policy,
            slots: FxHashMap::default(),
            slot_count: 0,
            events: SecondaryMap::new(),
            accesses: Vec::new(),
            calls: Vec::new(),
        };
        if stack.is_constant {
            frames.share_one_frame(&cfg, floor);
        } else {
            frames.make_one_for_each_call(&cfg);
        }
        frames.ssa.finish(function);
    }
    rebase(function);
}

/// A thread may resume under another context block, so its address is never kept across a call.
fn remake_context_at_uses(function: &mut Function, cfg: &Cfg) {
    let mut offsets: FxHashMap<Value, i32> = FxHashMap::default();
    let mut rewriter = Rewriter::new(function);
    let remake = |rewriter: &mut Rewriter, offsets: &FxHashMap<Value, i32>, value: Value| match offsets.get(&value) {
        Some(&offset) => {
            let context = rewriter.value(Op::Context, &[]);
            rewriter.plus(context, offset)
        }
        None => value,
    };
    for &block in &cfg.order {
        for inst in rewriter.open(block) {
            let data = &rewriter.function.insts[inst];
            let step = constant_step(rewriter.function, data);
            let stepped = step.and_then(|(from, step)| Some(offsets.get(&from)?.wrapping_add(step)));
            if let Some(offset) = stepped.or((data.op == Op::Context).then_some(0)) {
                offsets.insert(data.results[0], offset);
                continue;
            }
            rewriter.map_args(inst, |rewriter, value| remake(rewriter, &offsets, value));
            rewriter.insts.push(inst);
        }
        rewriter.map_exit_args(block, |rewriter, value| remake(rewriter, &offsets, value));
        rewriter.close(block);
    }
}

fn map_explicit_transfers(function: &mut Function, cfg: &Cfg, stack: &StackValues, globals: &Globals) {
    for inst in cfg.order.iter().flat_map(|&block| function.blocks[block].insts.clone()).collect::<Vec<_>>() {
        if let Op::XCall(..) = function.insts[inst].op {
            set_map(function, globals, inst, stack.entry_offset(function.insts[inst].args[1]), &[]);
        }
    }
    let describe = |block: Block| {
        let Arrival { offset, frame } = function.arrivals[block].expect("lowering has decided each return point");
        ReturnPoint { block, offset, map: Some(frame_map(frame.map(|frame| &globals.frames[frame]), offset, &[])) }
    };
    function.interface.return_points = function.return_points().map(describe).collect();
}

/// The lowest offset from the entry Sp that the program uses.
fn lowest_offset(function: &Function, cfg: &Cfg, stack: &StackValues) -> i32 {
    let insts = cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).map(|&inst| &function.insts[inst]);
    let offsets = insts.filter_map(|inst| match inst.op {
        Op::Call(_) => stack.entry_offset(inst.args[1]),
        Op::Claim { .. } => stack.entry_offset(inst.args[0]),
        _ => stack.entry_slot(inst),
    });
    offsets.min().unwrap_or(0) & !3
}

struct Frames<'a> {
    rewriter: Rewriter<'a>,
    ssa: SsaBuilder<Value>,
    stack: &'a StackValues,
    globals: &'a Globals,
    factors: &'a Factors,
    across: &'a FxHashMap<Inst, Vec<Value>>,
    policy: &'a Policy<'a>,
    /// The slot of each stored value. A root's is that of the value that the call gives back for it.
    slots: FxHashMap<Value, usize>,
    slot_count: usize,
    events: SecondaryMap<Block, Vec<SlotEvent>>,
    /// The loads and stores whose offsets are still to be filled in, each with its slot and event.
    accesses: Vec<(Inst, usize, (Block, usize))>,
    /// Each call with the slots of its roots, and the additions that lower Sp for it and raise it again.
    calls: Vec<(Inst, Vec<usize>, [Inst; 2])>,
}

impl Frames<'_> {
    fn share_one_frame(&mut self, cfg: &Cfg, floor: i32) {
        let mut starts = SecondaryMap::<Block, Residences>::new();
        let mut ends = SecondaryMap::<Block, Option<Residences>>::new();
        for &block in &cfg.order {
            starts[block] = self.policy.at_start(block, &ends);
            ends[block] = Some(self.rewrite(block, starts[block].clone()));
        }
        for &block in &cfg.order {
            let (Some(state), [edge]) = (&mut ends[block], &self.rewriter.function.blocks[block].terminator.edges[..])
            else {
                continue;
            };
            let target = edge.target;
            self.rewriter.span = self.rewriter.function.blocks[block].terminator.span;
            for (&value, wanted) in &starts[target] {
                if wanted.stored {
                    self.ensure_stored(block, state, value);
                }
                if wanted.at_hand {
                    self.read(block, state, value);
                }
            }
            self.rewriter.close(block);
        }
        self.lay_out(cfg, floor);
    }

    fn rewrite(&mut self, block: Block, mut state: Residences) -> Residences {
        for param in self.rewriter.function.blocks[block].params.clone() {
            self.define(block, &mut state, param);
        }
        for inst in self.rewriter.open(block) {
            let data = self.rewriter.function.insts[inst].clone();
            self.rewriter.span = data.span;
            // Stores come first, so that their values need no register while the arguments are reloaded.
            for &value in self.across.get(&inst).into_iter().flatten() {
                self.ensure_stored(block, &mut state, value);
            }
            self.rewriter.function.insts[inst].args =
                data.args.iter().map(|&arg| self.read(block, &mut state, arg)).collect();
            match self.across.get(&inst) {
                Some(values) => {
                    let stored = Residence { at_hand: false, stored: true };
                    state = values.iter().map(|&value| (value, stored)).collect();
                    self.call_in_shared_frame(block, inst, &data.args);
                }
                None => self.rewriter.insts.push(inst),
            }
            data.results.iter().for_each(|&result| self.define(block, &mut state, result));
        }
        let mut terminator = self.rewriter.function.blocks[block].terminator.clone();
        self.rewriter.span = terminator.span;
        terminator.uses_mut().for_each(|value| *value = self.read(block, &mut state, *value));
        self.rewriter.function.blocks[block].terminator = terminator;
        self.rewriter.close(block);
        state
    }

    fn define(&mut self, block: Block, state: &mut Residences, value: Value) {
        if self.policy.crossing.contains(&value) {
            self.ssa.define(block, value, value);
            state.insert(value, Residence::FRESH);
        }
    }

    fn read(&mut self, block: Block, state: &mut Residences, value: Value) -> Value {
        let Some(residence) = state.get_mut(&value) else { return value };
        if !std::mem::replace(&mut residence.at_hand, true) {
            let slot = self.slot_of(value);
            let load = self.access(block, SlotEvent::Read(slot), None);
            let reloaded = self.rewriter.function.result(load);
            self.rewriter.function.value_names[reloaded] = self.rewriter.function.value_names[value];
            self.ssa.define(block, value, reloaded);
        }
        self.ssa.read(self.rewriter.function, block, value)
    }

    fn ensure_stored(&mut self, block: Block, state: &mut Residences, value: Value) {
        if state.get_mut(&value).is_some_and(|residence| !std::mem::replace(&mut residence.stored, true)) {
            let (slot, current) = (self.slot_of(value), self.ssa.read(self.rewriter.function, block, value));
            self.access(block, SlotEvent::Write(slot), Some(current));
        }
    }

    fn slot_of(&mut self, value: Value) -> usize {
        *self.slots.entry(value).or_insert_with(|| {
            self.slot_count += 1;
            self.slot_count - 1
        })
    }

    fn access(&mut self, block: Block, event: SlotEvent, stored: Option<Value>) -> Inst {
        let (SlotEvent::Read(slot) | SlotEvent::Write(slot)) = event;
        let frame = self.rewriter.value(Op::EntryStack, &[]);
        let inst = match stored {
            Some(value) => self.rewriter.inst(Op::XStore(saved(0)), &[frame, value], 0),
            None => self.rewriter.inst(Op::XLoad(saved(0)), &[frame], 1),
        };
        self.accesses.push((inst, slot, (block, self.events[block].len())));
        self.events[block].push(event);
        inst
    }

    fn call_in_shared_frame(&mut self, block: Block, call: Inst, original_args: &[Value]) {
        let roots = self.take_roots(call);
        let mut slots: Vec<usize> = Vec::new();
        for (&(before, after), &original) in roots.iter().zip(original_args.iter().rev()) {
            // A root that an earlier call gave back is still in its slot, if no call lies between the two.
            let kept = self
                .slots
                .get(&original)
                .filter(|slot| !self.policy.crossing.contains(&original) && !slots.contains(slot));
            slots.push(kept.copied().unwrap_or_else(|| {
                let slot = self.slot_count;
                self.slot_count += 1;
                let store = self.access(block, SlotEvent::Write(slot), Some(before));
                self.rewriter.function.insts[store].op = Op::XStore(saved_root(0));
                slot
            }));
            if !self.policy.crossing.contains(&after) {
                self.slots.insert(after, slots[slots.len() - 1]);
            }
        }
        let steps = self.enter_and_leave(call, 0);
        for (&(_, after), &slot) in roots.iter().zip(&slots) {
            let load = self.access(block, SlotEvent::Read(slot), None);
            self.rewriter.function.insts[load].op = Op::XLoad(saved_root(0));
            self.rewriter.give_result(load, after);
        }
        self.calls.push((call, slots, steps));
    }

    /// Removes a call's roots, and gives each as it is before and after the call, the last one first.
    fn take_roots(&mut self, call: Inst) -> SmallVec<[(Value, Value); 4]> {
        let data = &mut self.rewriter.function.insts[call];
        let Op::Call(mut info) = data.op else { unreachable!("only a `Call` has values across it") };
        let count = std::mem::take(&mut info.roots);
        data.op = Op::XCall(info, None);
        (0..count).filter_map(|_| data.args.pop().zip(data.results.pop())).collect()
    }

    /// Emits a call between the additions that lower Sp by `bytes` and raise it again.
    fn enter_and_leave(&mut self, call: Inst, bytes: i32) -> [Inst; 2] {
        let function = &mut *self.rewriter.function;
        let (sp, old_result) = (function.insts[call].args[1], function.result(call));
        let (down, up) = (function.constant(-bytes as u32), function.constant(bytes as u32));
        let new_result = function.values.push(ValueDef::Result(call));
        let lower = self.rewriter.inst(Op::Binary(BinaryOp::Add), &[sp, down], 1);
        self.rewriter.function.insts[call].args[1] = self.rewriter.function.result(lower);
        self.rewriter.function.insts[call].results[0] = new_result;
        self.rewriter.insts.push(call);
        let raise = self.rewriter.inst(Op::Binary(BinaryOp::Add), &[new_result, up], 1);
        self.rewriter.give_result(raise, old_result);
        [lower, raise]
    }

    fn lay_out(&mut self, cfg: &Cfg, floor: i32) {
        let packing = pack(cfg, &self.events, self.slot_count, &[]);
        let offset = |slot: usize| floor - 4 * (packing.word[slot] as i32 + 1);
        let function = &mut *self.rewriter.function;
        let mut dead = SecondaryMap::<Inst, bool>::new();
        for &(inst, slot, event) in &self.accesses {
            dead[inst] = packing.dead_writes.contains(&event);
            function.insts[inst].op.access_mut().into_iter().for_each(|access| access.offset = offset(slot));
        }
        function.blocks.values_mut().for_each(|block| block.insts.retain(|&inst| !dead[inst]));
        let sp = floor - 4 * (packing.words as i32 + 1);
        for (call, roots, [lower, raise]) in &self.calls {
            let own = self.stack.entry_offset(function.insts[*lower].args[0]).expect("Sp is at a constant distance");
            function.insts[*lower].args[1] = function.constant((sp - own) as u32);
            function.insts[*raise].args[1] = function.constant((own - sp) as u32);
            let roots: Vec<i32> = roots.iter().map(|&slot| offset(slot)).collect();
            set_map(function, self.globals, *call, Some(sp), &roots);
        }
    }

    fn make_one_for_each_call(&mut self, cfg: &Cfg) {
        let mut ignored = Residences::new();
        for &block in &cfg.order {
            for param in self.rewriter.function.blocks[block].params.clone() {
                self.define(block, &mut ignored, param);
            }
            for inst in self.rewriter.open(block) {
                let data = self.rewriter.function.insts[inst].clone();
                self.rewriter.function.insts[inst].args =
                    data.args.iter().map(|&arg| self.current(block, arg)).collect();
                self.rewriter.span = data.span;
                match self.across.get(&inst) {
                    Some(values) => self.call_in_own_frame(block, inst, data.args[1], values),
                    None => self.rewriter.insts.push(inst),
                }
                data.results.iter().for_each(|&result| self.define(block, &mut ignored, result));
            }
            let mut terminator = self.rewriter.function.blocks[block].terminator.clone();
            terminator.uses_mut().for_each(|value| *value = self.current(block, *value));
            self.rewriter.function.blocks[block].terminator = terminator;
            self.rewriter.close(block);
        }
    }

    fn current(&mut self, block: Block, value: Value) -> Value {
        if self.policy.crossing.contains(&value) { self.ssa.read(self.rewriter.function, block, value) } else { value }
    }

    fn call_in_own_frame(&mut self, block: Block, call: Inst, original_sp: Value, values: &[Value]) {
        let roots = self.take_roots(call);
        let (sp, sp_after) = (self.rewriter.function.insts[call].args[1], self.rewriter.function.result(call));
        let slot = |index: usize| saved(-4 * (index as i32 + 1));
        // An address in the same stack is kept as a distance, so that it stays one to `stack_values` and follows moves.
        let (stack, factors) = (self.stack, self.factors);
        let factor = |value: Value| factors.of(value, stack.address(original_sp)?);
        for (index, &value) in values.iter().enumerate() {
            let mut word = self.current(block, value);
            if let Some(factor) = factor(value) {
                word = self.rewriter.plus_multiple(BinaryOp::Sub, word, sp, factor);
            }
            self.rewriter.inst(Op::XStore(slot(index)), &[sp, word], 0);
        }
        for (index, &(before, _)) in roots.iter().enumerate() {
            self.rewriter.inst(Op::XStore(saved_root(slot(values.len() + index).offset)), &[sp, before], 0);
        }
        let bytes = 4 * (values.len() + roots.len() + 1) as i32;
        self.enter_and_leave(call, bytes);
        for (index, &value) in values.iter().enumerate() {
            let mut word = self.rewriter.value(Op::XLoad(slot(index)), &[sp_after]);
            if let Some(factor) = factor(value) {
                word = self.rewriter.plus_multiple(BinaryOp::Add, word, sp_after, factor);
            }
            self.ssa.define(block, value, word);
        }
        for (index, &(_, after)) in roots.iter().enumerate() {
            let load = self.rewriter.inst(Op::XLoad(saved_root(slot(values.len() + index).offset)), &[sp_after], 1);
            self.rewriter.give_result(load, after);
        }
        let own = stack.entry_offset(original_sp);
        let offsets: Vec<i32> =
            (0..roots.len()).filter_map(|index| Some(own? + slot(values.len() + index).offset)).collect();
        set_map(self.rewriter.function, self.globals, call, own.map(|own| own - bytes), &offsets);
    }
}

fn saved(offset: i32) -> Access {
    Access { saved: true, ..Access::word(offset) }
}

fn saved_root(offset: i32) -> Access {
    Access { root: true, ..saved(offset) }
}

/// `sp` and `saved` are the xcall's Sp and the slots of the roots that the compiler saves, from the entry Sp.
fn set_map(function: &mut Function, globals: &Globals, call: Inst, sp: Option<i32>, saved: &[i32]) {
    if let Op::XCall(info, map) = &mut function.insts[call].op {
        *map = Some(Box::new(frame_map(info.frame.map(|frame| &globals.frames[frame]), sp, saved)));
    }
}
