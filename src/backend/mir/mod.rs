//! A procedure as Thumb-2 instructions in SSA form, on virtual registers.
//!
//! Critical edges are split, so a block with several edges passes no arguments. The flags are an implicit value that
//! never outlives its block. Constants are virtual registers with no definition: the allocator rematerialises them
//! where they are needed and keeps them while there is room, which hoists them out of loops.

mod dependences;

pub use dependences::{MemoryRef, Object, flag_readers, starts_with_zero_test};

use cranelift_entity::{PrimaryMap, SecondaryMap};

use crate::ir::{Block, Cfg, Value, Variable};
use crate::target::{Inst, Label, Op, Pseudo, Reg, Regs};

pub fn label(block: Block) -> Label {
    Label(block.as_u32())
}

/// The physical register that each operand must be in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pins {
    pub defs: Regs,
    pub uses: Regs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub inst: Inst,
    pub pins: Option<Box<Pins>>,
    pub memory_ref: MemoryRef,
    /// From an `exact` procedure, so not to be derived from other values.
    pub exact: bool,
}

impl Node {
    pub fn new(inst: Inst) -> Self {
        Self { inst, pins: None, memory_ref: MemoryRef::ANYWHERE, exact: false }
    }

    /// Whether it only advises the allocator.
    pub fn is_advice(&self) -> bool {
        matches!(self.inst.op, Op::Pseudo(Pseudo::Evict | Pseudo::Fetch))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub args: Vec<Reg>,
}

/// A block's number is also its label.
#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Vec<Reg>,
    /// The last one leaves the block. A conditional branch takes the first edge, and else the second.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// For a loop's header: the values that the scheduler has planned to find in registers.
    pub planned_entry: Option<Vec<Reg>>,
}

#[derive(Clone, Debug, Default)]
pub struct VirtualRegister {
    /// The operation that rematerialises it, if it is a constant.
    pub constant: Option<Pseudo>,
    pub variable: Option<Variable>,
    /// What it holds, for a debugger.
    pub value: Option<Value>,
    /// The scheduler has counted on its spill slot being a register of the FPU.
    pub spills_to_fpu: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub root: Block,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub frequency: SecondaryMap<Block, f32>,
    /// By number; the first sixteen entries are unused.
    pub registers: Vec<VirtualRegister>,
    /// The registers that cost a save and a restore if they are used at all.
    pub callee_saved: u16,
    /// Bytes of stack arguments for C functions.
    pub outgoing_bytes: u32,
    /// How many of the spill area's first words are the FPU's registers, from s0 on.
    pub fpu_slots: u8,
}

impl Function {
    pub fn cfg(&self) -> Cfg {
        Cfg::from_successors(self.root, |block| self.blocks[block].edges.iter().map(|edge| edge.target))
    }

    pub fn new_register(&mut self, info: VirtualRegister) -> Reg {
        self.registers.push(info);
        Reg(self.registers.len() as u32 - 1)
    }

    /// The operands that must be in registers beforehand. A constant that is pinned to a register, or that the
    /// instruction overwrites, is made in place.
    pub fn register_operands<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = Reg> + 'a {
        let inst = &node.inst;
        let is_placed =
            |index| node.pins.is_some() || (0..inst.defs.len()).any(|def| inst.tied_use(def) == Some(index));
        let uses = inst.uses.iter().copied().enumerate();
        uses.filter(move |&(index, used)| self.constant(used).is_none() || !is_placed(index)).map(|(_, used)| used)
    }

    pub fn constant(&self, register: Reg) -> Option<Pseudo> {
        self.registers[register.index()].constant
    }
}
