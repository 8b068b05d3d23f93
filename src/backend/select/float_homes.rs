//! Gives an s register of its own to each single float that outlives its block, where that saves moves.
//!
//! A value *stays* in each block where it is live, from one position to another; a constant stays throughout a loop that
//! uses it. The values that save most choose first, each taking a register in which none of its stays overlaps another's,
//! if possible one that an edge links it to. Calls destroy every such register, so no stay may span one.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::blocks::entry_blocks;
use crate::ir::cfg::Cfg;
use crate::ir::liveness::Liveness;
use crate::ir::loops::{Loop, Loops};
use crate::ir::{Block, Exit, FloatOp, Function, InstData, Op, Precision, Value, ValueDef};

/// s0 to s5 are left for the three operands of a double operation, and s16 upwards would have to be saved for C.
const HOMES: u16 = 0xffc0;

/// Bounds the work on a large procedure.
const MOST_CANDIDATES: usize = 256;

#[derive(Default)]
pub struct FloatHomes {
    of_value: FxHashMap<Value, u8>,
    /// The constants that are at hand throughout each block.
    constants: SecondaryMap<Block, Vec<(Value, u8)>>,
    /// The constants to load at the end of each block that leads into a loop.
    pub preloads: SecondaryMap<Block, Vec<(Value, u8)>>,
    stays: SecondaryMap<Block, Vec<(Stay, u8)>>,
}

/// Parameters are at position 0, and instructions count from 1. A value may begin where another ends.
#[derive(Clone, Copy)]
struct Stay {
    start: usize,
    end: usize,
}

const THROUGHOUT: Stay = Stay { start: 0, end: usize::MAX };

/// A value, or a constant in a loop.
type Candidate = (Value, Option<Loop>);

impl FloatHomes {
    pub fn new(function: &Function, cfg: &Cfg, loops: &Loops, frequency: &SecondaryMap<Block, f32>) -> Self {
        let mut homes = Self::default();
        if cfg.order.len() < 2 || !function.insts.values().any(|inst| matches!(inst.op, Op::Float(..))) {
            return homes;
        }
        let links = links(function, cfg);
        let mut candidates: Vec<(Candidate, f32)> =
            savings(function, cfg, loops, frequency, &links).into_iter().collect();
        let liveness = Liveness::with_binds(function, cfg);
        let travelling: FxHashSet<Value> =
            cfg.order.iter().flat_map(|&block| liveness.live_in(block)).copied().collect();
        candidates.retain(|&((value, id), saved)| {
            saved > 0.0 && (id.is_some() || travelling.contains(&value) || links.contains_key(&value))
        });
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        candidates.truncate(MOST_CANDIDATES);
        let mut stays = stays(function, cfg, &liveness, candidates.iter().map(|&((value, _), _)| value));
        for ((value, id), _) in candidates {
            match id {
                Some(id) => homes.keep_constant(cfg, loops, value, id),
                None => {
                    let Some(stays) = stays.remove(&value) else { continue };
                    let linked = links.get(&value).into_iter().flatten().filter_map(|other| homes.of_value.get(other));
                    let wanted = linked.fold(0, |set, register| set | 1 << register);
                    let register = homes.take(&stays, wanted);
                    homes.of_value.extend(register.map(|register| (value, register)));
                }
            }
        }
        homes
    }

    /// The register that holds a value wherever this block uses it.
    pub fn home(&self, value: Value, block: Block) -> Option<u8> {
        let constant = || self.constants[block].iter().find(|&&(held, _)| held == value).map(|&(_, register)| register);
        self.of_value.get(&value).copied().or_else(constant)
    }

    /// The registers that are some value's home anywhere in a block.
    pub fn taken(&self, block: Block) -> u16 {
        self.stays[block].iter().fold(0, |set, (_, register)| set | 1 << register)
    }

    fn take(&mut self, stays: &[(Block, Stay)], wanted: u16) -> Option<u8> {
        let rivals = stays.iter().flat_map(|&(block, stay)| {
            self.stays[block].iter().filter(move |(other, _)| stay.start < other.end && other.start < stay.end)
        });
        let free = rivals.fold(HOMES, |set, (_, register)| set & !(1 << register));
        let register = if free & wanted != 0 { free & wanted } else { free }.checked_ilog2()? as u8;
        stays.iter().for_each(|&(block, stay)| self.stays[block].push((stay, register)));
        Some(register)
    }

    fn keep_constant(&mut self, cfg: &Cfg, loops: &Loops, constant: Value, id: Loop) {
        let blocks = &loops.all[id].blocks;
        let stays: Vec<(Block, Stay)> = blocks.iter().map(|&block| (block, THROUGHOUT)).collect();
        if let Some(register) = self.take(&stays, 0) {
            blocks.iter().for_each(|&block| self.constants[block].push((constant, register)));
            ways_in(cfg, loops, id).for_each(|block| self.preloads[block].push((constant, register)));
        }
    }
}

fn ways_in<'a>(cfg: &'a Cfg, loops: &'a Loops, id: Loop) -> impl Iterator<Item = Block> + 'a {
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
        FloatOp::Eq | FloatOp::Lt | FloatOp::Le | FloatOp::ToInt => (is_single, false),
        FloatOp::FromInt => (false, is_single),
        FloatOp::Resize => (!is_single, is_single),
        _ => (is_single, is_single),
    }
}

/// For each single float that an edge passes or receives, the values at the other ends.
fn links(function: &Function, cfg: &Cfg) -> FxHashMap<Value, Vec<Value>> {
    let mut all: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut pending: Vec<Value> = Vec::new();
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        for edge in &data.terminator.edges {
            for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                if !function.is_immediate(arg) {
                    all.entry(arg).or_default().push(param);
                    all.entry(param).or_default().push(arg);
                }
            }
        }
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            let (takes, gives) = takes_and_gives_singles(inst);
            pending.extend(inst.args.iter().filter(|_| takes).chain(inst.results.iter().filter(|_| gives)));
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

/// The moves between the core and the FPU that a home would save each value, less those that it would add.
fn savings(
    function: &Function,
    cfg: &Cfg,
    loops: &Loops,
    frequency: &SecondaryMap<Block, f32>,
    links: &FxHashMap<Value, Vec<Value>>,
) -> FxHashMap<Candidate, f32> {
    let insts = |block: Block| function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]);
    let can_preload = |id: Loop| {
        !loops.all[id].blocks.iter().any(|&block| insts(block).any(is_call))
            && ways_in(cfg, loops, id).all(|from| function.blocks[from].terminator.exit == Exit::Goto)
    };
    let preloadable: FxHashSet<Loop> = loops.all.keys().filter(|&id| can_preload(id)).collect();
    let is_entry = entry_blocks(function);
    let mut saved: FxHashMap<Candidate, f32> = FxHashMap::default();
    for &block in &cfg.order {
        let outermost = loops.around(block).filter(|id| preloadable.contains(id)).last();
        let mut note = |value: Value, moves: f32| {
            let candidate = match function.values[value] {
                ValueDef::Result(_) | ValueDef::Param(_) => Some((value, None)),
                ValueDef::Const(_) if moves > 0.0 => outermost.map(|id| (value, Some(id))),
                _ => None,
            };
            candidate
                .into_iter()
                .for_each(|candidate| *saved.entry(candidate).or_default() += moves * frequency[block]);
        };
        for inst in insts(block) {
            let (takes, gives) = takes_and_gives_singles(inst);
            let operands = &inst.args[..inst.args.len() - usize::from(inst.op.is_store())];
            operands.iter().for_each(|&arg| note(arg, if takes { 1.0 } else { -1.0 }));
            inst.results
                .iter()
                .filter(|_| !inst.op.is_load())
                .for_each(|&result| note(result, if gives { 1.0 } else { -1.0 }));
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

/// Of the wanted values that cross no call.
fn stays(
    function: &Function,
    cfg: &Cfg,
    liveness: &Liveness,
    wanted: impl Iterator<Item = Value>,
) -> FxHashMap<Value, Vec<(Block, Stay)>> {
    let mut all: FxHashMap<Value, Vec<(Block, Stay)>> = wanted.map(|value| (value, Vec::new())).collect();
    for &block in &cfg.order {
        let data = &function.blocks[block];
        let insts = || (1..).zip(data.insts.iter().map(|&inst| &function.insts[inst]));
        let mut ends: FxHashMap<Value, usize> =
            insts().flat_map(|(position, inst)| inst.args.iter().map(move |&arg| (arg, position))).collect();
        ends.extend(liveness.live_at_end(function, block).into_iter().map(|value| (value, usize::MAX)));
        let calls: Vec<usize> = insts().filter(|(_, inst)| is_call(inst)).map(|(position, _)| position).collect();
        let arriving = liveness.live_in(block).iter().chain(&data.params).map(|&value| (value, 0));
        let made = insts().flat_map(|(position, inst)| inst.results.iter().map(move |&result| (result, position)));
        for (value, start) in arriving.chain(made) {
            let stay = Stay { start, end: ends.get(&value).copied().unwrap_or(start + 1) };
            if calls.get(calls.partition_point(|&call| call <= start)).is_some_and(|&call| call < stay.end) {
                all.remove(&value);
            }
            all.entry(value).and_modify(|stays| stays.push((block, stay)));
        }
    }
    all
}
