//! From an allocation to a procedure's final instructions.
//!
//! `frame` lays out the machine frame and expands what depends on it, as late as `wrap` allows. `redundant`, `peephole` and `transfers` improve
//! each block, `tails` and `branches` simplify the graph and order it, and `emit` writes it out with the procedure's entries.

mod branches;
mod emit;
mod frame;
mod peephole;
mod redundant;
mod tails;
mod transfers;
mod wrap;

use cranelift_entity::SecondaryMap;

pub use self::branches::{duplicate_tails, hoist_edge_moves, lay_out, predicate, skip_empty_blocks};
pub use self::emit::emit;
pub use self::frame::{add_constant, load_word, make_frame, pop, push, store_word};
pub use self::peephole::{fold_steps, join_it_blocks, shorten_bit_tests, shorten_hot_bit_tests};
pub use self::redundant::drop_repeated_spills;
pub use self::tails::merge_tails;
pub use self::transfers::{group_loads, merge_accesses};
use crate::backend::mir::{self, MemoryRef, Node, Object};
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::{Allocation, Location, Move, Step};
use crate::ir::{self, Block, Convention};
use crate::options::{Level, tuning};
use crate::target::abi::CPlace;
use crate::target::immediates::move_immediate;
use crate::target::{Area, Cond, Constant, Fpu, Inst, Memory, Op, Operand, Pseudo, Reg, Vfp, set_of};

#[derive(Clone, Default)]
pub struct CodeBlock {
    /// The last one leaves the block.
    pub nodes: Vec<Node>,
    /// Each with how often it is taken. A conditional branch takes the first.
    pub edges: Vec<(Block, f32)>,
    /// The registers that are read after a block that leaves the procedure.
    results: u16,
}

/// A procedure on physical registers, as a graph of blocks.
pub struct Code<'a> {
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
    pub blocks: SecondaryMap<Block, CodeBlock>,
    /// The blocks that are left: in reverse postorder, and then as `lay_out` puts them.
    pub order: Vec<Block>,
    /// The entry, then the return points.
    entries: Vec<Block>,
    pub frequency: SecondaryMap<Block, f32>,
    /// No block has this number or a higher one.
    label_count: u32,
    callee_saved: u16,
    outgoing_bytes: u32,
    /// Known once `make_frame` has run.
    frame: frame::Summary,
}

/// The registers that an instruction may change.
fn writes(inst: &Inst) -> u16 {
    set_of(&inst.defs) | inst.clobbers()
}

fn reads(inst: &Inst) -> u16 {
    set_of(&inst.uses) | if inst.cond == Cond::Always { 0 } else { set_of(&inst.defs) }
}

fn live_before(inst: &Inst, live_after: u16) -> u16 {
    live_after & !writes(inst) | reads(inst)
}

fn load_constant(register: Reg, constant: Constant) -> Inst {
    let op = match constant {
        Constant::Word(word) => move_immediate(word).unwrap_or(Op::Literal(constant)),
        Constant::Label(label) => Op::AddressOf(label),
        Constant::Address(..) => Op::Literal(constant),
    };
    Inst::new(op, &[register], &[])
}

/// Puts each operand's register in its place, and makes instructions of the allocator's moves.
pub fn rewrite_registers<'a>(
    function: &mir::Function,
    allocation: &Allocation,
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
) -> Code<'a> {
    let mut order = function.cfg().order;
    order.retain(|&block| block != source.root || block == source.entry());
    let homes = spill_homes(source, function, allocation, module);
    let mut blocks = SecondaryMap::<Block, CodeBlock>::new();
    for &block in &order {
        let data = &function.blocks[block];
        let mut nodes: Vec<Node> = Vec::with_capacity(allocation.steps[block].len());
        // Moves take the position in the source of the instruction that they prepare.
        let mut span = source.span;
        for step in allocation.steps[block].iter().rev() {
            match step {
                Step::Node { index, defs, uses } => {
                    let mut node = data.nodes[*index].clone();
                    let inst = &mut node.inst;
                    inst.variable = inst.defs.first().and_then(|def| function.registers[def.index()].variable);
                    let keeps_old_value = inst.cond != Cond::Always && !defs.is_empty() && inst.tied_use(0).is_some();
                    (inst.defs, inst.uses, span) =
                        (defs.clone(), uses[..uses.len() - usize::from(keeps_old_value)].into(), inst.span);
                    nodes.push(node);
                }
                Step::Moves(moves) => nodes.extend(moves.iter().filter_map(|&step| {
                    let mut node = move_node(step, function, &homes, source.attributes.handles_secrets)?;
                    node.inst.span = span;
                    Some(node)
                })),
            }
        }
        nodes.reverse();
        keep_maps_at_return_addresses(&mut nodes);
        let results = if data.edges.is_empty() { nodes.last().map_or(0, |exit| set_of(&exit.inst.uses)) } else { 0 };
        let taken = |target: Block| {
            if data.edges.len() == 1 { function.frequency[block] } else { function.frequency[target] }
        };
        blocks[block] = CodeBlock {
            nodes,
            edges: data.edges.iter().map(|edge| (edge.target, taken(edge.target))).collect(),
            results,
        };
    }
    let entries = std::iter::once(source.entry()).chain(source.return_points()).collect();
    Code {
        source,
        module,
        callee_saved: function.callee_saved,
        outgoing_bytes: function.outgoing_bytes,
        frame: frame::Summary::default(),
        blocks,
        order,
        entries,
        frequency: function.frequency.clone(),
        label_count: function.blocks.len() as u32,
    }
}

impl Code<'_> {
    fn level(&self) -> Level {
        self.module.options.level
    }

    fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.order.iter().flat_map(|&block| &self.blocks[block].nodes).map(|node| &node.inst)
    }

    fn live_out(&self, live_in: &SecondaryMap<Block, u16>, block: Block) -> u16 {
        self.blocks[block]
            .edges
            .iter()
            .fold(self.blocks[block].results | Reg::SP.bit(), |set, &(target, _)| set | live_in[target])
    }

    fn live_registers(&self) -> SecondaryMap<Block, u16> {
        let mut live_in = SecondaryMap::<Block, u16>::new();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in self.order.iter().rev() {
                let live = self.blocks[block]
                    .nodes
                    .iter()
                    .rfold(self.live_out(&live_in, block), |live, node| live_before(&node.inst, live));
                changed |= std::mem::replace(&mut live_in[block], live) != live;
            }
        }
        live_in
    }
}

/// Such an argument may stay in its s register to the end, with no instruction to show it.
fn takes_floats(source: &ir::Function) -> bool {
    matches!(&source.convention, Convention::C(own) if own.arguments.iter().any(|place| matches!(place, CPlace::Float(_))))
}

#[derive(Clone, Copy)]
enum SpillHome {
    Frame(i32),
    Fpu(u8),
}

/// The busiest words come first: in s0 to s15 if nothing else needs those, then at the shortest offsets.
fn spill_homes(
    source: &ir::Function,
    function: &mir::Function,
    allocation: &Allocation,
    module: &ModuleInfo,
) -> Vec<SpillHome> {
    let mut nodes = function.blocks.values().flat_map(|data| &data.nodes);
    let fpu_is_idle = module.options.target.fpu != Fpu::None
        && !takes_floats(source)
        && tuning::SPILLS_TO_FPU[module.options.level]
        && !source.attributes.runtime
        && !nodes.any(|node| matches!(node.inst.op, Op::Vfp(_)) || node.inst.clobbers() != 0);
    let mut words: Vec<usize> = (0..allocation.spill_words as usize).collect();
    if fpu_is_idle || words.len() > 256 {
        let mut traffic = vec![0.0; words.len()];
        for (block, steps) in allocation.steps.iter() {
            for step in steps {
                if let Step::Moves(moves) = step
                    && let [Move { from: Location::Slot(word), .. }] = moves[..]
                {
                    traffic[word as usize] += function.frequency[block];
                }
            }
        }
        words.sort_by(|&a, &b| f32::total_cmp(&traffic[b], &traffic[a]));
    }
    let in_fpu = if fpu_is_idle { 16 } else { 0 };
    let mut homes = vec![SpillHome::Frame(0); words.len()];
    for (rank, word) in words.into_iter().enumerate() {
        homes[word] =
            if rank < in_fpu { SpillHome::Fpu(rank as u8) } else { SpillHome::Frame(4 * (rank - in_fpu) as i32) };
    }
    homes
}

fn move_node(step: Move, function: &mir::Function, homes: &[SpillHome], has_secrets: bool) -> Option<Node> {
    let spill = |home: SpillHome, defs: &[Reg], uses: &[Reg]| {
        let (op, offset) = match (home, defs) {
            (SpillHome::Fpu(number), []) => (Op::Vfp(Vfp::FromCore(number)), None),
            (SpillHome::Fpu(number), _) => (Op::Vfp(Vfp::ToCore(number)), None),
            (SpillHome::Frame(offset), []) => (Op::Pseudo(Pseudo::FrameStore(Area::Spills, offset)), Some(offset)),
            (SpillHome::Frame(offset), _) => (Op::Pseudo(Pseudo::FrameLoad(Area::Spills, offset)), Some(offset)),
        };
        let memory_ref = MemoryRef { object: Some(Object::Frame(Area::Spills)), base: None, offset, bytes: 4 };
        Node {
            memory_ref,
            ..Node::new(Inst { memory: Memory { spill: true, ..Memory::default() }, ..Inst::new(op, defs, uses) })
        }
    };
    Some(match (step.to, step.from) {
        (Location::Register(to), Location::Register(from)) => {
            Node::new(Inst::new(Op::Mov(Operand::Reg), &[to], &[from]))
        }
        (Location::Register(to), Location::Slot(word)) => spill(homes[word as usize], &[to], &[]),
        (Location::Slot(word), Location::Register(from)) => spill(homes[word as usize], &[], &[from]),
        (Location::Register(to), Location::Remade(value)) => Node::new(match function.constant(value)? {
            Pseudo::Constant(constant) => load_constant(to, constant),
            // Whatever the register holds, the program does not depend on it.
            Pseudo::Undefined => has_secrets.then(|| Inst::new(Op::Secrecy { secret: false }, &[to], &[to]))?,
            address => Inst::new(Op::Pseudo(address), &[to], &[]),
        }),
        _ => unreachable!("the allocator moves through a register"),
    })
}

/// The allocator may have put stores between a call and its map.
fn keep_maps_at_return_addresses(nodes: &mut [Node]) {
    let mut return_address = 0;
    for index in 0..nodes.len() {
        match nodes[index].inst.op {
            Op::Call(..) | Op::Pseudo(Pseudo::Entry) => return_address = index + 1,
            Op::FrameMap(_) => nodes[return_address..=index].rotate_right(1),
            _ => {}
        }
    }
}
