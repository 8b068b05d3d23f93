//! One frame for all calls, below everything that the program itself uses.
//!
//! A value that is stored once survives any number of calls, and is reloaded only when it is next read. Each block is
//! rewritten from the state that `spill_placement` chooses for its start. Then each edge gets the stores and reloads
//! that make its source's state match its target's. Last, packing the slots decides the offsets and frame maps.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::spill_placement::{SpillPlacement, SpillState, SpillStates};
use super::xcalls::{Across, SPILLED, SPILLED_ROOT, emit_in_frame, make_xcall, set_map};
use crate::ir::slots::{Favoured, SlotEvent, SlotEvents, pack};
use crate::ir::{
    Access, Block, Cfg, Context, Function, Globals, Inst, InstData, Liveness, Op, SsaBuilder, StackValues, Value,
    ValueDef,
};
use crate::middle::stack::rewriter::Rewriter;

pub fn make_frame(function: &mut Function, context: &Context, liveness: &Liveness, across: &Across) {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let used_offsets = cfg.insts(function).filter_map(|inst| match inst.op {
        Op::Call(_) | Op::Claim(_) => stack.entry_offset(inst.sp()?),
        _ => stack.entry_slot(inst),
    });
    let floor = used_offsets.min().unwrap_or(0) & !3;
    let mut frame = SharedFrame {
        placement: &SpillPlacement::new(function, &cfg, liveness, across, context.level()),
        rewriter: Rewriter::new(function),
        ssa: SsaBuilder::default(),
        across,
        slots: FxHashMap::default(),
        slot_count: 0,
        events: SecondaryMap::new(),
        accesses: Vec::new(),
        copies: Vec::new(),
        calls: Vec::new(),
    };
    frame.spill_and_reload(&cfg);
    frame.lay_out(&cfg, context.globals, &stack, floor);
    frame.ssa.finish(function);
}

struct SharedFrame<'a> {
    rewriter: Rewriter<'a>,
    ssa: SsaBuilder<Value>,
    across: &'a Across,
    placement: &'a SpillPlacement<'a>,
    /// The slot of each stored value. A root's is that of the value that the call gives back for it.
    slots: FxHashMap<Value, usize>,
    slot_count: usize,
    events: SlotEvents,
    /// The loads and stores whose offsets are still to be filled in, each with its slot and event.
    accesses: Vec<(Inst, usize, (Block, usize))>,
    /// The stores of a parameter whose argument is in a slot too, with the two slots. Those may come to be one word.
    copies: Vec<(Inst, (usize, usize))>,
    /// Each call with the slots of its roots, and the additions that lower Sp for it and raise it again.
    calls: Vec<(Inst, Vec<usize>, [Inst; 2])>,
}

impl SharedFrame<'_> {
    fn spill_and_reload(&mut self, cfg: &Cfg) {
        let mut starts = SecondaryMap::<Block, SpillStates>::new();
        let mut ends = SecondaryMap::<Block, Option<SpillStates>>::new();
        for &block in &cfg.order {
            starts[block] = self.placement.at_start(block, &ends);
            let mut state = starts[block].clone();
            for param in self.rewriter.function.blocks[block].params.clone() {
                self.define(block, &mut state, param, self.placement.of_param(block, param, &ends));
            }
            ends[block] = Some(self.rewrite(block, state));
        }
        for &block in &cfg.order {
            let (Some(state), &[target]) = (&mut ends[block], cfg.successors(block)) else { continue };
            self.rewriter.span = self.rewriter.function.blocks[block].terminator.span;
            for (&value, wanted) in &starts[target] {
                if wanted.stored {
                    self.ensure_stored(block, state, value);
                }
                if wanted.in_register {
                    self.read(block, state, value);
                }
            }
            self.write_through(block, target, state);
            self.rewriter.close(block);
        }
    }

    /// Puts the arguments of a block's only edge in the slots of the parameters that are written through. All are read
    /// before any is written, as one parameter may be passed to another.
    fn write_through(&mut self, block: Block, target: Block, state: &mut SpillStates) {
        let mut stores = Vec::new();
        for (position, param) in self.rewriter.function.blocks[target].params.clone().into_iter().enumerate() {
            if !self.placement.written_through.contains_key(&param) {
                continue;
            }
            let arg = self.rewriter.function.edge(block, 0).args[position];
            let source = state.get(&arg).is_some_and(|at| at.stored).then(|| self.slot_of(arg));
            self.events[block].extend(source.map(SlotEvent::Read));
            let current = self.read(block, state, arg);
            self.rewriter.function.edge_mut(block, 0).args[position] = current;
            stores.push((self.slot_of(param), current, source));
        }
        for (slot, value, source) in stores {
            if self.rewriter.function.values[value] == ValueDef::Undefined {
                self.events[block].push(SlotEvent::Write(slot));
                continue;
            }
            let store = self.access(block, SPILLED, slot, Some(value));
            self.copies.extend(source.map(|source| (store, (slot, source))));
        }
    }

    fn rewrite(&mut self, block: Block, mut state: SpillStates) -> SpillStates {
        let insts = self.rewriter.open(block);
        let function = &*self.rewriter.function;
        self.rewriter.span =
            insts.first().map_or(function.blocks[block].terminator.span, |&it| function.insts[it].span);
        self.store_early(block, &state.keys().copied().collect::<Vec<_>>(), &mut state);
        for inst in insts {
            let data = self.rewriter.function.insts[inst].clone();
            self.rewriter.span = data.span;
            // Stores come first, so that their values need no register while the arguments are reloaded.
            for &value in self.across.get(&inst).into_iter().flatten() {
                self.ensure_stored(block, &mut state, value);
            }
            let args = data.args.iter().map(|&arg| self.read(block, &mut state, arg)).collect();
            self.rewriter.function.insts[inst].args = args;
            if let Some(values) = self.across.get(&inst) {
                state = values.iter().map(|&value| (value, SpillState { in_register: false, stored: true })).collect();
                self.call(block, inst, &data);
            } else {
                self.rewriter.insts.push(inst);
                // A reload is no larger than the move that keeping a value across any other call mostly takes.
                if data.op.is_call() && self.placement.for_size {
                    state.values_mut().for_each(|at| at.in_register &= !at.stored);
                }
            }
            for &result in &data.results {
                self.define(block, &mut state, result, SpillState { in_register: true, stored: false });
            }
            self.store_early(block, &data.results, &mut state);
        }
        let mut terminator = self.rewriter.function.blocks[block].terminator.clone();
        self.rewriter.span = terminator.span;
        terminator.args.iter_mut().for_each(|value| *value = self.read(block, &mut state, *value));
        for edge in &mut terminator.edges {
            for (arg, param) in edge.args.iter_mut().zip(self.rewriter.function.blocks[edge.target].params.clone()) {
                if !self.placement.written_through.contains_key(&param) {
                    *arg = self.read(block, &mut state, *arg);
                }
            }
        }
        self.rewriter.function.blocks[block].terminator = terminator;
        self.rewriter.close(block);
        state
    }

    fn define(&mut self, block: Block, state: &mut SpillStates, value: Value, at: SpillState) {
        if self.placement.spilled.contains(&value) {
            self.ssa.define(block, value, value);
            state.insert(value, at);
        }
    }

    fn store_early(&mut self, block: Block, values: &[Value], state: &mut SpillStates) {
        let placement = self.placement;
        let due = values.iter().filter(|value| placement.stored_in.get(value) == Some(&block));
        due.for_each(|&value| self.ensure_stored(block, state, value));
    }

    fn read(&mut self, block: Block, state: &mut SpillStates, value: Value) -> Value {
        let Some(own) = state.get_mut(&value) else { return value };
        if !std::mem::replace(&mut own.in_register, true) {
            let slot = self.slot_of(value);
            let load = self.access(block, SPILLED, slot, None);
            let reloaded = self.rewriter.function.result(load);
            self.rewriter.function.value_names[reloaded] = self.rewriter.function.value_names[value];
            self.ssa.define(block, value, reloaded);
        }
        self.ssa.read(self.rewriter.function, block, value)
    }

    fn ensure_stored(&mut self, block: Block, state: &mut SpillStates, value: Value) {
        if state.get_mut(&value).is_some_and(|own| !std::mem::replace(&mut own.stored, true)) {
            let (slot, current) = (self.slot_of(value), self.ssa.read(self.rewriter.function, block, value));
            self.access(block, SPILLED, slot, Some(current));
        }
    }

    fn slot_of(&mut self, value: Value) -> usize {
        *self.slots.entry(value).or_insert_with(|| {
            self.slot_count += 1;
            self.slot_count - 1
        })
    }

    /// Emits a store of `stored`, or else a load.
    fn access(&mut self, block: Block, access: Access, slot: usize, stored: Option<Value>) -> Inst {
        let frame = self.rewriter.value(Op::EntryStack, &[]);
        let (inst, event) = match stored {
            Some(value) => (self.rewriter.inst(Op::XStore(access), &[frame, value], 0), SlotEvent::Write(slot)),
            None => (self.rewriter.inst(Op::XLoad(access), &[frame], 1), SlotEvent::Read(slot)),
        };
        self.accesses.push((inst, slot, (block, self.events[block].len())));
        self.events[block].push(event);
        inst
    }

    fn call(&mut self, block: Block, call: Inst, original: &InstData) {
        let roots = make_xcall(self.rewriter.function, call);
        let mut slots: Vec<usize> = Vec::new();
        for (&(before, after), (original, _)) in roots.iter().zip(original.roots().rev()) {
            // A root that an earlier call gave back is still in its slot, if no call lies between the two.
            let crosses_call = self.placement.spilled.contains(&original);
            let kept = self.slots.get(&original).copied().filter(|slot| !crosses_call && !slots.contains(slot));
            slots.push(kept.unwrap_or_else(|| {
                let slot = self.slot_count;
                self.slot_count += 1;
                self.access(block, SPILLED_ROOT, slot, Some(before));
                slot
            }));
            if !self.placement.spilled.contains(&after) {
                self.slots.insert(after, slots[slots.len() - 1]);
            }
        }
        let steps = emit_in_frame(&mut self.rewriter, call, 0);
        for (&(_, after), &slot) in roots.iter().zip(&slots) {
            let load = self.access(block, SPILLED_ROOT, slot, None);
            self.rewriter.give_result(load, after);
        }
        self.calls.push((call, slots, steps));
    }

    fn lay_out(&mut self, cfg: &Cfg, globals: &Globals, stack: &StackValues, floor: i32) {
        let copies: Vec<(usize, usize)> = self.copies.iter().map(|&(_, slots)| slots).collect();
        let packing = pack(cfg, &self.events, self.slot_count, &copies, &Favoured::default());
        let offset = |slot: usize| floor - 4 * (packing.word[slot] as i32 + 1);
        let function = &mut *self.rewriter.function;
        let mut dead = SecondaryMap::<Inst, bool>::new();
        for &(inst, slot, event) in &self.accesses {
            dead[inst] = packing.dead_writes.contains(&event);
            function.insts[inst].op.access_mut().into_iter().for_each(|access| access.offset = offset(slot));
        }
        self.copies.iter().for_each(|&(store, (to, from))| dead[store] |= packing.word[to] == packing.word[from]);
        function.blocks.values_mut().for_each(|block| block.insts.retain(|&inst| !dead[inst]));
        let sp = floor - 4 * (packing.words as i32 + 1);
        for (call, roots, [lower, raise]) in &self.calls {
            let own = stack.entry_offset(function.insts[*lower].args[0]).expect("Sp is at a constant distance");
            function.insts[*lower].args[1] = function.constant((sp - own) as u32);
            function.insts[*raise].args[1] = function.constant((own - sp) as u32);
            let roots: Vec<i32> = roots.iter().map(|&slot| offset(slot)).collect();
            set_map(function, globals, *call, Some(sp), &roots);
        }
    }
}
