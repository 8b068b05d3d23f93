//! Global allocation of FPU registers: a single float that outlives its block gets an s register, if that saves moves.
//!
//! It is priority-based allocation over live ranges. A value's range has one segment in each block where it is live; a
//! constant's covers a loop that uses it. The values that save most choose first. Each takes a register in which none
//! of its segments overlaps another's, if possible one that coalesces it with a value across an edge. Calls destroy
//! all of s0 to s15, so no range may span one.
//!
//! ```text
//! loop: s0 = vmov sum          loop: s15 = vadd s15, s0
//!       s0 = vadd s0, s1
//!       sum = vmov s0
//! ```

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::mir;
use crate::ir::{
    Block, Cfg, Convention, Exit, FloatOp, Function, InstData, Liveness, Loop, Loops, Op, Precision, Value, ValueDef,
    entry_blocks,
};
use crate::options::{Options, tuning};
use crate::target::abi::CPlace;
use crate::target::{self, Fpu};

/// s0 to s5 are left for the three operands of a double operation, and s16 upwards would have to be saved for C.
const ASSIGNABLE: u16 = 0xffc0;

/// Bounds the work on a large procedure.
const MOST_CANDIDATES: usize = 256;

#[derive(Default)]
pub struct FpuAllocation {
    of_value: FxHashMap<Value, u8>,
    /// The constants that are at hand throughout each block.
    constants: SecondaryMap<Block, Vec<(Value, u8)>>,
    /// The constants to load at the end of each block that leads into a loop.
    pub preloads: SecondaryMap<Block, Vec<(Value, u8)>>,
    segments: SecondaryMap<Block, Vec<(LiveSegment, u8)>>,
}

/// Parameters are at position 0, and instructions count from 1. A value may begin where another ends.
type LiveSegment = Range<usize>;

/// A value, or a constant in a loop.
type LiveRangeKey = (Value, Option<Loop>);

type Segments = Vec<(Block, LiveSegment)>;

impl FpuAllocation {
    pub fn new(function: &Function) -> Self {
        let (cfg, loops) = (&function.cfg(), &function.loops());
        let mut allocation = Self::default();
        if cfg.order.len() < 2 || !function.insts.values().any(|inst| matches!(inst.op, Op::Float(..))) {
            return allocation;
        }
        let links = links(function);
        let mut candidates = Vec::from_iter(savings(function, &links));
        let liveness = Liveness::with_binds(function, cfg);
        let global: FxHashSet<Value> = cfg.order.iter().flat_map(|&block| liveness.live_in(block)).copied().collect();
        let outlives_block = |value| global.contains(&value) || links.contains_key(&value);
        candidates.retain(|&((value, id), saved)| saved > 0.0 && (id.is_some() || outlives_block(value)));
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        candidates.truncate(MOST_CANDIDATES);
        let mut ranges = live_ranges(function, &liveness, &candidates);
        for ((value, id), _) in candidates {
            if let Some(id) = id {
                allocation.keep_constant(cfg, loops, value, id);
            } else if let Some(segments) = ranges.remove(&value) {
                let linked = links.get(&value).into_iter().flatten().filter_map(|other| allocation.of_value.get(other));
                let register = allocation.take(&segments, linked.fold(0, |set, register| set | 1 << register));
                allocation.of_value.extend(register.map(|register| (value, register)));
            }
        }
        allocation
    }

    /// The register that holds a value wherever this block uses it.
    pub fn register(&self, value: Value, block: Block) -> Option<u8> {
        let constant = || self.constants[block].iter().find(|&&(held, _)| held == value).map(|&(_, register)| register);
        self.of_value.get(&value).copied().or_else(constant)
    }

    /// The registers that are assigned to some value anywhere in a block.
    pub fn taken(&self, block: Block) -> u16 {
        self.segments[block].iter().fold(0, |set, (_, register)| set | 1 << register)
    }

    fn take(&mut self, segments: &[(Block, LiveSegment)], wanted: u16) -> Option<u8> {
        let rivals = segments.iter().flat_map(|(block, segment)| {
            let overlaps = move |other: &LiveSegment| segment.start < other.end && other.start < segment.end;
            self.segments[*block].iter().filter(move |(other, _)| overlaps(other))
        });
        let free = rivals.fold(ASSIGNABLE, |set, (_, register)| set & !(1 << register));
        let register = if free & wanted != 0 { free & wanted } else { free }.checked_ilog2()? as u8;
        segments.iter().for_each(|(block, segment)| self.segments[*block].push((segment.clone(), register)));
        Some(register)
    }

    fn keep_constant(&mut self, cfg: &Cfg, loops: &Loops, constant: Value, id: Loop) {
        let blocks = &loops.all[id].blocks;
        let segments: Segments = blocks.iter().map(|&block| (block, 0..usize::MAX)).collect();
        if let Some(register) = self.take(&segments, 0) {
            blocks.iter().for_each(|&block| self.constants[block].push((constant, register)));
            entering_blocks(cfg, loops, id).for_each(|block| self.preloads[block].push((constant, register)));
        }
    }
}

fn entering_blocks<'a>(cfg: &'a Cfg, loops: &'a Loops, id: Loop) -> impl Iterator<Item = Block> + 'a {
    cfg.predecessors(loops.all[id].header).iter().copied().filter(move |&from| !loops.contains(id, from))
}

fn is_call(inst: &InstData) -> bool {
    inst.op.is_call() || inst.op == Op::StackCheck
}

/// Whether an instruction's operands are single floats, and whether its result is one.
pub fn takes_and_gives_singles(inst: &InstData) -> (bool, bool) {
    let Op::Float(op, precision) = inst.op else { return (false, false) };
    let is_single = precision == Precision::Single;
    match op {
        FloatOp::Eq | FloatOp::Lt | FloatOp::Le | FloatOp::ToInt | FloatOp::ToUnsigned => (is_single, false),
        FloatOp::FromInt | FloatOp::FromUnsigned => (false, is_single),
        FloatOp::Resize => (!is_single, is_single),
        _ => (is_single, is_single),
    }
}

/// For each single float that an edge passes or receives, the values at the other ends.
fn links(function: &Function) -> FxHashMap<Value, Vec<Value>> {
    let mut all: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut pending: Vec<Value> = Vec::new();
    for &block in &function.cfg().order {
        for edge in &function.blocks[block].terminator.edges {
            for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                if !function.is_immediate(arg) {
                    all.entry(arg).or_default().push(param);
                    all.entry(param).or_default().push(arg);
                }
            }
        }
        for inst in function.body(block) {
            let (takes, gives) = takes_and_gives_singles(inst);
            if takes {
                pending.extend(&inst.args);
            }
            if gives {
                pending.extend(&inst.results);
            }
        }
    }
    let mut floats = FxHashMap::default();
    while let Some(value) = pending.pop() {
        if let Some(others) = all.remove(&value) {
            pending.extend(&others);
            floats.insert(value, others);
        }
    }
    floats
}

/// The moves between the core and the FPU that a register would save each value, less those that it would add.
fn savings(function: &Function, links: &FxHashMap<Value, Vec<Value>>) -> FxHashMap<LiveRangeKey, f32> {
    let (cfg, loops, frequency) = (&function.cfg(), &function.loops(), function.frequencies());
    let can_preload = |id: Loop| {
        !loops.all[id].blocks.iter().any(|&block| function.body(block).any(is_call))
            && entering_blocks(cfg, loops, id).all(|from| function.blocks[from].terminator.exit == Exit::Goto)
    };
    let preloadable: FxHashSet<Loop> = loops.all.keys().filter(|&id| can_preload(id)).collect();
    let is_entry = entry_blocks(function);
    let mut saved: FxHashMap<LiveRangeKey, f32> = FxHashMap::default();
    for &block in &cfg.order {
        let outermost = loops.around(block).filter(|id| preloadable.contains(id)).last();
        let mut note = |value: Value, moves: f32| {
            let id = match function.values[value] {
                ValueDef::Result(_) | ValueDef::Param(_) => None,
                ValueDef::Const(_) if moves > 0.0 && outermost.is_some() => outermost,
                _ => return,
            };
            *saved.entry((value, id)).or_default() += moves * frequency[block];
        };
        for inst in function.body(block) {
            let (takes, gives) = takes_and_gives_singles(inst);
            let operands = &inst.args[..inst.args.len() - usize::from(inst.op.is_store())];
            operands.iter().for_each(|&arg| note(arg, if takes { 1.0 } else { -1.0 }));
            if !inst.op.is_load() {
                inst.results.iter().for_each(|&result| note(result, if gives { 1.0 } else { -1.0 }));
            }
        }
        let data = &function.blocks[block];
        if is_entry[block] {
            data.params.iter().for_each(|&param| note(param, -1.0));
        }
        let passed = data.terminator.edges.iter().flat_map(|edge| &edge.args);
        passed.filter(|arg| links.contains_key(arg)).for_each(|&arg| note(arg, 0.5));
    }
    saved
}

/// The live ranges of those wanted values that cross no call.
fn live_ranges(function: &Function, live: &Liveness, wanted: &[(LiveRangeKey, f32)]) -> FxHashMap<Value, Segments> {
    let mut all: FxHashMap<Value, Segments> = wanted.iter().map(|&((value, _), _)| (value, Vec::new())).collect();
    for &block in &function.cfg().order {
        let insts = || (1..).zip(function.body(block));
        let mut ends: FxHashMap<Value, usize> =
            insts().flat_map(|(position, inst)| inst.args.iter().map(move |&arg| (arg, position))).collect();
        ends.extend(live.live_at_end(function, block).into_iter().map(|value| (value, usize::MAX)));
        let calls: Vec<usize> = insts().filter(|(_, inst)| is_call(inst)).map(|(position, _)| position).collect();
        let arriving = live.live_in(block).iter().chain(&function.blocks[block].params).map(|&value| (value, 0));
        let made = insts().flat_map(|(position, inst)| inst.results.iter().map(move |&result| (result, position)));
        for (value, start) in arriving.chain(made) {
            let segment = start..ends.get(&value).copied().unwrap_or(start + 1);
            if calls.get(calls.partition_point(|&call| call <= start)).is_some_and(|&call| call < segment.end) {
                all.remove(&value);
            }
            all.entry(value).and_modify(|segments| segments.push((block, segment)));
        }
    }
    all
}

/// How many of the FPU's registers may take spills: s0 to s15, if nothing else needs them.
pub fn spill_slots(source: &Function, function: &mir::Function, options: &Options) -> u8 {
    // A float argument may stay in its s register to the end, with no instruction to show that the register is in use.
    let arguments = if let Convention::C(signature) = &source.convention { &signature.arguments[..] } else { &[] };
    let takes_floats = arguments.iter().any(|place| matches!(place, CPlace::Float(_)));
    let allowed = options.target.fpu != Fpu::None && tuning::SPILLS_TO_FPU[options.level] && !source.attributes.runtime;
    let mut insts = function.blocks.values().flat_map(|data| &data.nodes).map(|node| &node.inst);
    let is_busy = takes_floats || insts.any(|inst| matches!(inst.op, target::Op::Vfp(_)) || inst.clobbers() != 0);
    if allowed && !is_busy { 16 } else { 0 }
}
