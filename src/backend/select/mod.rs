//! Instruction selection, by greedy pattern matching in one forward pass.
//!
//! Every operation gets an instruction. An operation also looks through its operands for a shift, a product, a
//! complement or an address sum that it can do itself, if `usage` says that no other user needs that in a register.
//! Instructions that are then left without readers go as dead code.
//!
//! ```text
//! v3 = shl v2, 2
//! v4 = add v1, v3        %19 = ldr [%17, %18, lsl #2]
//! v5 = load v4
//! ```

mod arithmetic;
mod bits;
mod calls;
mod carries;
mod conditions;
mod flags;
mod float;
mod fpu_allocation;
mod intrinsics;
mod memory;
mod multiply;
mod saturation;
mod usage;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::backend::mir::{self, Edge, Node, VirtualRegister, label};
use crate::backend::module_info::ModuleInfo;
use crate::base::Span;
use crate::ir::{self, BinaryOp, Block, Cfg, Convention, Exit, InstData, SystemOp, Value, ValueDef};
use crate::options::{Options, tuning};
use crate::target::{Area, Constant, Flags, Inst, Op, Pseudo, Reg, Regs, Shift, abi};
use calls::{words, words_and_sp};
use conditions::KnownFlags;
pub use flags::reuse_flags;
use float::FloatRegisters;
use fpu_allocation::FpuAllocation;
use usage::{UseKind, Uses, usage};

/// Needs critical edges to be split.
pub fn select(source: &ir::Function, module: &ModuleInfo) -> mir::Function {
    let cfg = source.cfg();
    let callee_saved = match source.convention {
        Convention::Cmm => 0,
        Convention::Leaf => abi::SAVED_BY_LEAF,
        Convention::C(_) => abi::SAVED_BY_C_ENTRY,
    };
    let is_for_debugging = tuning::FOR_DEBUGGING[module.options.level];
    let mut selector = Selector {
        source,
        module,
        options: module.options,
        usage: usage(source),
        is_entry: ir::entry_blocks(source),
        return_points: source.interface.return_points.iter().map(|point| (point.block, point)).collect(),
        out: mir::Function {
            root: source.root,
            blocks: source.blocks.keys().map(|_| mir::BlockData::default()).collect(),
            frequency: (*source.frequencies()).clone(),
            registers: vec![VirtualRegister::default(); 16],
            callee_saved,
            outgoing_bytes: 0,
            fpu_slots: 0,
        },
        registers: SecondaryMap::new(),
        shifted: SecondaryMap::new(),
        constants: FxHashMap::default(),
        definitions: FxHashMap::default(),
        block: source.root,
        span: source.span,
        exact: false,
        flags: KnownFlags::default(),
        floats: FloatRegisters::default(),
        fpu_allocation: if is_for_debugging { FpuAllocation::default() } else { FpuAllocation::new(source) },
    };
    cfg.order.iter().for_each(|&block| selector.select_block(block));
    remove_dead_instructions(&mut selector.out, &cfg);
    selector.out.fpu_slots = fpu_allocation::spill_slots(source, &selector.out, module.options);
    selector.out
}

struct Selector<'a> {
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
    options: &'a Options,
    usage: SecondaryMap<Value, Uses>,
    is_entry: SecondaryMap<Block, bool>,
    return_points: FxHashMap<Block, &'a ir::ReturnPoint>,
    out: mir::Function,
    registers: SecondaryMap<Value, Option<Reg>>,
    /// Values that an instruction can take as a shifted operand.
    shifted: SecondaryMap<Value, Option<(Reg, Shift, u8)>>,
    constants: FxHashMap<Pseudo, Reg>,
    /// The index of the node that defines each register of this block.
    definitions: FxHashMap<Reg, usize>,
    block: Block,
    span: Span,
    exact: bool,
    flags: KnownFlags,
    floats: FloatRegisters,
    fpu_allocation: FpuAllocation,
}

impl<'a> Selector<'a> {
    fn select_block(&mut self, block: Block) {
        let data = &self.source.blocks[block];
        (self.block, self.flags) = (block, KnownFlags::default());
        self.definitions.clear();
        self.begin_block_floats();
        if data.terminator.exit != Exit::Enter && self.is_entry[block] {
            self.enter(block);
            self.move_to_assigned(&data.params);
        } else {
            self.receive(&data.params);
        }
        let tail_call = self.tail_call(block);
        for (position, &inst) in data.insts.iter().enumerate().filter(|&(_, &inst)| Some(inst) != tail_call) {
            let inst = &self.source.insts[inst];
            (self.span, self.exact, self.floats.position) = (inst.span, inst.exact, position);
            self.select_inst(inst);
        }
        (self.span, self.exact) = (data.terminator.span, false);
        let pass = |edge: &ir::Edge| Edge { target: edge.target, args: self.pass_on_edge(edge) };
        let mut edges: Vec<Edge> = data.terminator.edges.iter().map(pass).collect();
        match data.terminator.exit {
            Exit::Goto | Exit::Enter => self.emit(Op::Branch(label(edges[0].target)), &[], &[]),
            Exit::Branch { .. } => self.branch(data.terminator.args[0], label(edges[0].target)),
            Exit::Switch => {
                let (index, scratch) = (self.register(data.terminator.args[0]), self.temporary());
                self.emit(Op::Table(edges.iter().map(|edge| label(edge.target)).collect()), &[scratch], &[index]);
                edges.sort_by_key(|edge| edge.target);
                edges.dedup();
            }
            Exit::Unreachable => self.emit(Op::Trap, &[], &[]),
            Exit::XRet { .. } | Exit::XJump { .. } | Exit::Return => self.leave(&data.terminator, tail_call),
        }
        self.out.blocks[block].edges = edges;
        self.end_block_floats();
    }

    fn receive(&mut self, params: &[Value]) {
        for &param in params {
            if let Some(assigned) = self.assigned(param) {
                self.copy_to_core(assigned, &[param]);
            } else {
                let register = self.define(param);
                self.out.blocks[self.block].params.push(register);
            }
        }
    }

    fn select_inst(&mut self, inst: &'a InstData) {
        let (results, args) = (&inst.results[..], &inst.args[..]);
        let sp_alone = |sp| words_and_sp(&[], sp);
        match inst.op {
            ir::Op::Binary(_) if self.frame_address(results[0]).is_some() => {}
            ir::Op::Binary(_) if self.change_sign(inst) => return,
            ir::Op::Binary(op) => self.binary(op, results[0], args[0], args[1]),
            ir::Op::Unary(op) => self.unary(op, results[0], args[0]),
            // Each user of a mere condition compares for itself.
            ir::Op::Compare(_) if self.usage[results[0]].are_all(UseKind::Condition) => {}
            ir::Op::Compare(comparison) => self.boolean(comparison, inst),
            ir::Op::Select if self.saturate(inst) || self.select_mask(inst) => {}
            ir::Op::Select => self.conditional_move(inst),
            ir::Op::AddCarry | ir::Op::SubBorrow => self.with_carry(inst),
            ir::Op::MulWide { signed } => self.long_multiply(signed, results, args),
            ir::Op::MulAccumulate { signed } => self.accumulating(Op::MlaLong { signed }, inst, 2),
            ir::Op::Intrinsic(intrinsic) => self.intrinsic(intrinsic, inst),
            ir::Op::Float(op, precision) => return self.float(op, precision, inst),
            ir::Op::Load(access) | ir::Op::XLoad(access) => return self.load(access, inst),
            ir::Op::Store(access) | ir::Op::XStore(access) => self.store(access, inst),
            ir::Op::Atomic(op, size) => {
                let defs = [self.define(results[0]), self.temporary(), self.temporary()];
                let uses = self.registers_of(args);
                self.emit(Op::Pseudo(Pseudo::Atomic(op, size)), &defs, &uses);
            }
            ir::Op::System(op @ SystemOp::Semihost) => self.pinned(Op::System(op), words(results), words(args)),
            ir::Op::System(op) => self.plain(Op::System(op), results, args),
            ir::Op::XCall(_, ref map) => self.xcall(inst, map.as_deref()),
            ir::Op::LeafCall | ir::Op::CCall(_) => self.machine_call(inst),
            ir::Op::StackCheck => self.pinned(Op::Pseudo(Pseudo::StackCheck), sp_alone(results[0]), sp_alone(args[0])),
            ir::Op::SetSp | ir::Op::InStack => self.registers[results[0]] = Some(self.register(args[0])),
            ir::Op::Classify => self.plain(Op::Secrecy { secret: true }, results, &args[..1]),
            ir::Op::Declassify => self.plain(Op::Secrecy { secret: false }, results, &args[..1]),
            ir::Op::Bind { .. } if self.source.values[args[0]] == ValueDef::Undefined => {}
            ir::Op::Bind { variable, word } => self.plain(Op::Bind { variable, word }, results, &args[..1]),
            ir::Op::Context | ir::Op::EntryStack | ir::Op::ReturnAddress | ir::Op::Claim { .. } => {}
            ir::Op::Call(_) => unreachable!("every call has its frame by now"),
        }
        self.move_to_assigned(results);
    }

    /// Emits an instruction whose operands are all values in registers.
    fn plain(&mut self, op: Op, results: &[Value], args: &[Value]) {
        let uses = self.registers_of(args);
        let defs: Regs = results.iter().map(|&result| self.define(result)).collect();
        self.emit(op, &defs, &uses);
    }

    /// Accumulators are the last arguments in the IR, and the first uses of an instruction.
    fn accumulating(&mut self, op: Op, inst: &InstData, accumulators: usize) {
        let (factors, sums) = inst.args.split_at(inst.args.len() - accumulators);
        self.plain(op, &inst.results, &[sums, factors].concat());
    }

    fn emit(&mut self, op: Op, defs: &[Reg], uses: &[Reg]) {
        self.push(Inst::new(op, defs, uses));
    }

    fn push(&mut self, inst: Inst) {
        self.push_node(Node::new(inst));
    }

    fn push_node(&mut self, mut node: Node) {
        (node.inst.span, node.exact) = (self.span, self.exact);
        if node.inst.writes_flags() {
            self.flags = KnownFlags::default();
        }
        let nodes = &mut self.out.blocks[self.block].nodes;
        self.definitions.extend(node.inst.defs.iter().map(|&def| (def, nodes.len())));
        nodes.push(node);
    }

    /// Emits the instruction that computes a value from other values.
    fn compute(&mut self, result: Value, op: Op, args: &[Value]) {
        self.plain(op, &[result], args);
    }

    fn compute_from(&mut self, result: Value, op: Op, uses: &[Reg]) {
        let def = self.define(result);
        self.emit(op, &[def], uses);
    }

    fn intermediate(&mut self, op: Op, uses: &[Reg]) -> Reg {
        let def = self.temporary();
        self.emit(op, &[def], uses);
        def
    }

    fn temporary(&mut self) -> Reg {
        self.out.new_register(VirtualRegister::default())
    }

    fn define(&mut self, value: Value) -> Reg {
        let info = VirtualRegister {
            variable: self.source.value_names[value],
            value: Some(value),
            ..VirtualRegister::default()
        };
        *self.registers[value].insert(self.out.new_register(info))
    }

    /// The virtual register of a constant. It has no definition: the allocator rematerialises it.
    fn constant_register(&mut self, constant: Pseudo) -> Reg {
        let info = VirtualRegister { constant: Some(constant), ..VirtualRegister::default() };
        *self.constants.entry(constant).or_insert_with(|| self.out.new_register(info))
    }

    fn word(&mut self, word: u32) -> Reg {
        self.constant_register(Pseudo::Constant(Constant::Word(word)))
    }

    fn register(&mut self, value: Value) -> Reg {
        let constant = match self.source.values[value] {
            ValueDef::Const(word) => Pseudo::Constant(Constant::Word(word)),
            ValueDef::Address(symbol, offset) => Pseudo::Constant(Constant::Address(symbol, offset)),
            ValueDef::Label(block) => Pseudo::Constant(Constant::Label(label(block))),
            ValueDef::Undefined => Pseudo::Undefined,
            ValueDef::Result(_) | ValueDef::Param(_) => match (self.registers[value], self.frame_address(value)) {
                (Some(register), _) => return register,
                (None, Some((area, offset))) => Pseudo::FrameAddress(area, offset),
                (None, None) => unreachable!("{value} is used before it is computed"),
            },
        };
        self.constant_register(constant)
    }

    fn registers_of(&mut self, values: &[Value]) -> Vec<Reg> {
        values.iter().map(|&value| self.register(value)).collect()
    }

    /// The place in the machine frame that a value is the address of.
    fn frame_address(&self, value: Value) -> Option<(Area, i32)> {
        let inst = self.source.definition(value)?;
        let (from, offset) = match ir::constant_step(self.source, inst) {
            Some((from, offset)) => (self.source.definition(from)?, offset),
            None => (inst, 0),
        };
        match from.op {
            ir::Op::Context => Some((Area::Context, offset)),
            ir::Op::EntryStack => Some((Area::EntryStack, offset)),
            _ => None,
        }
    }

    /// Whether a value is made in this block and has no other user, so that its user may compute it on the way.
    fn has_one_local_use(&self, value: Value) -> bool {
        self.usage[value].count == 1 && self.usage[value].defining_block == Some(self.block)
    }

    /// The operands of such a value, if it is this binary operation.
    fn absorbable(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        if self.has_one_local_use(value) { self.operands(value, op) } else { None }
    }

    fn operands(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        let inst = self.source.definition(value).filter(|inst| inst.op == ir::Op::Binary(op))?;
        Some((inst.args[0], inst.args[1]))
    }

    /// The same, if the second operand is a constant.
    fn by_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, u32)> {
        self.operands(value, op).and_then(|(a, b)| Some((a, self.source.as_constant(b)?)))
    }

    fn absorbable_by_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, u32)> {
        if self.has_one_local_use(value) { self.by_constant(value, op) } else { None }
    }
}

/// Removes the instructions whose results and flags nothing reads. Uses come after definitions in reverse postorder,
/// except for block arguments, which the middle end has left only where they are needed.
fn remove_dead_instructions(function: &mut mir::Function, cfg: &Cfg) {
    let mut is_read = vec![false; function.registers.len()];
    for &block in cfg.order.iter().rev() {
        let data = &mut function.blocks[block];
        data.edges.iter().flat_map(|edge| &edge.args).for_each(|arg| is_read[arg.index()] = true);
        let mut flags_are_read = false;
        data.nodes.reverse();
        data.nodes.retain_mut(|Node { inst, .. }| {
            let gives_flags = inst.flags == Flags::Set && flags_are_read;
            if inst.is_removable() && !gives_flags && !inst.defs.iter().any(|def| is_read[def.index()]) {
                return false;
            }
            if !gives_flags && matches!(inst.op, Op::Alu(..)) {
                inst.flags = Flags::Keep;
            }
            flags_are_read = inst.reads_flags() || flags_are_read && !inst.writes_flags();
            inst.uses.iter().for_each(|used| is_read[used.index()] = true);
            true
        });
        data.nodes.reverse();
    }
}
