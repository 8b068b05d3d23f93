//! Frame lowering: lays out the machine frame, adds prologues and epilogues, and expands the accesses of the frame.
//!
//! ```text
//! incoming arguments
//! saved registers       \  a C entry's or a leaf's, from entry to return
//! Cmm stack, context    /  or, for a leaf, only its reserved words
//! spills                \  the working part
//! outgoing arguments    /  <- sp
//! ```
//!
//! sp must point at the context block at every Cmm transfer. So a procedure that makes one *opens* the working part
//! where it first needs it, and closes it before the transfer. Any other has it open throughout.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::graph::Code;
use super::write_back::pointer_step;
use crate::backend::code::build::{add_constant, compare, load_constant, load_word, move_sp, pop, push, store_word};
use crate::backend::mir::{MemoryRef, Node, Object};
use crate::backend::module_info::ModuleInfo;
use crate::base::Span;
use crate::ir::{self, Block, Convention};
use crate::options::tuning;
use crate::target::abi::{ALLOCATABLE, CHECK_STUB, CONTEXT_SCRATCH, GROW_IN_FRAME_STUB, GROW_STUB, context};
use crate::target::{
    Address, Area, CallKind, Callee, Cond, Constant, Inst, OFFSETS, Op, Pseudo, Reg, Size, SystemOp, WRITE_BACK_STEPS,
    registers, set_of,
};

/// A frame's sizes, in bytes, and the state of the block that is being expanded.
struct FrameLowering<'a> {
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
    /// The registers that the prologue pushes.
    saved: u16,
    outgoing: u32,
    /// The spills of a detached C entry, which live across its calls, and so lie above the context block.
    lasting_spills: u32,
    working: u32,
    /// A C entry's context and Cmm stack, and any padding.
    lasting: u32,
    /// Whether the working part is opened and closed.
    makes_transfers: bool,
    /// Whether the block being expanded runs before the frame is made.
    is_frameless: bool,
    out: Vec<Node>,
    span: Span,
}

fn is_transfer(inst: &Inst, source: &ir::Function) -> bool {
    matches!(inst.op, Op::Call(_, CallKind::Cmm) | Op::Jump(_, CallKind::Cmm))
        || inst.op == Op::Pseudo(Pseudo::Return) && source.convention == Convention::Cmm
}

fn frame_operand(inst: &Inst) -> Option<(Area, i32)> {
    use Pseudo::{FrameAddress, FrameLoad, FrameStore};
    match inst.op {
        Op::Pseudo(FrameLoad(area, at) | FrameStore(area, at) | FrameAddress(area, at)) => Some((area, at)),
        _ => None,
    }
}

/// The blocks that start with the working part open: those that any edge enters so. All edges out of a block agree.
fn open_blocks(code: &Code, frame: &FrameLowering) -> SecondaryMap<Block, bool> {
    let mut starts_open = SecondaryMap::with_default(!frame.makes_transfers);
    let mut changed = frame.makes_transfers && frame.working > 0;
    let after = |is_open, inst| (is_open || frame.uses_working_part(inst)) && !is_transfer(inst, code.source);
    while std::mem::take(&mut changed) {
        for &block in &code.order {
            let data = &code.blocks[block];
            let ends_open = data.nodes.iter().map(|node| &node.inst).fold(starts_open[block], after);
            if ends_open || data.successors().any(|target| starts_open[target]) {
                data.successors().for_each(|target| changed |= !std::mem::replace(&mut starts_open[target], true));
            }
        }
    }
    starts_open
}

/// Shrink-wrapping: finds the paths of a C entry or a leaf that return before they need its frame. Gives the prologue
/// block, and by index the blocks that have a frame; `None` unless one edge leads to all those.
fn shrink_wrap(code: &Code, saved: u16) -> Option<(Block, Vec<bool>)> {
    let needs_frame = |Node { inst, .. }: &Node| {
        let calls = matches!(inst.op, Op::Call(..) | Op::Pseudo(Pseudo::StackCheck));
        calls || inst.writes() & saved != 0 || frame_operand(inst).is_some()
    };
    let has_frame = code.reached_from(|block| code.blocks[block].nodes.iter().any(needs_frame));
    let frameless = code.order.iter().filter(|block| !has_frame[block.index()]);
    let mut entered = frameless.flat_map(|&block| code.blocks[block].successors()).filter(|to| has_frame[to.index()]);
    let (prologue, None) = (entered.next()?, entered.next()) else { return None };
    (code.ways_in()[prologue] == 1).then_some((prologue, has_frame))
}

pub fn make_frame(code: &mut Code) {
    let source = code.source;
    let mut frame = FrameLowering::new(code);
    let tail_clobbers = |inst: &Inst| if let Op::Jump(_, kind) = inst.op { kind.clobbers() } else { 0 };
    let after_entry = code.insts().filter(|inst| inst.op != Op::Pseudo(Pseudo::Entry));
    let written = after_entry.fold(0, |set, inst| set | inst.writes() | tail_clobbers(inst));
    let starts_open = open_blocks(code, &frame);
    let may_wrap = tuning::SHRINK_WRAPS_SAVES[code.level()] && !source.interface.fills_context;
    let wrapping = if may_wrap && !frame.makes_transfers { shrink_wrap(code, frame.saved) } else { None };
    for &block in &code.order {
        let data = &mut code.blocks[block];
        frame.is_frameless = wrapping.as_ref().is_some_and(|(_, has_frame)| !has_frame[block.index()]);
        if wrapping.as_ref().is_some_and(|&(prologue, _)| prologue == block) {
            frame.span = data.nodes[0].inst.span;
            frame.prologue();
        }
        let must_end_open = data.successors().any(|target| starts_open[target]);
        let (mut is_open, count) = (starts_open[block], data.nodes.len());
        for (index, node) in std::mem::take(&mut data.nodes).into_iter().enumerate() {
            frame.span = node.inst.span;
            let is_wanted = frame.uses_working_part(&node.inst) || index + 1 == count && must_end_open;
            let is_exit =
                matches!(node.inst.op, Op::Pseudo(Pseudo::Return) | Op::Jump(_, CallKind::C | CallKind::Leaf(_)));
            let must_close = is_transfer(&node.inst, source) || is_exit && frame.makes_transfers;
            let will_be_open = (is_open || is_wanted) && !must_close;
            if will_be_open != is_open {
                frame.extend(move_sp(if will_be_open { -(frame.working as i32) } else { frame.working as i32 }));
                is_open = will_be_open;
            }
            frame.expand(node, is_open);
        }
        (data.nodes, data.ends_open) = (std::mem::take(&mut frame.out), is_open);
    }
    let clobbers = written & ALLOCATABLE & !code.callee_saved;
    // A leaf's callers count on every register that it does not destroy.
    let kept = if source.convention == Convention::Leaf { ALLOCATABLE & !clobbers } else { code.callee_saved };
    code.blocks.values_mut().filter(|data| data.edges.is_empty()).for_each(|data| data.results |= kept);
    code.procedure.clobbers = clobbers;
    if let Some(notes) = &mut code.procedure.debug_notes {
        notes.entry_stack = frame.offset(Area::EntryStack, 0, false) - frame.offset(Area::Incoming, 0, false);
    }
    code.procedure.saved_bytes = 4 * frame.saved.count_ones();
    let bytes = code.procedure.saved_bytes + frame.lasting + frame.working;
    // Borrowing a register to reach a far slot takes one more word.
    code.procedure.machine_frame = bytes + if bytes > 4000 { 4 } else { 0 };
}

impl<'a> FrameLowering<'a> {
    fn new(code: &Code<'a>) -> Self {
        let Code { source, module, .. } = *code;
        let spill_end = |inst| if let Some((Area::Spills, at)) = frame_operand(inst) { at as u32 + 4 } else { 0 };
        let spills = code.insts().map(spill_end).max().unwrap_or(0);
        let checks = code.insts().any(|inst| inst.op == Op::Pseudo(Pseudo::StackCheck));
        let calls = checks || code.insts().any(|inst| matches!(inst.op, Op::Call(..)));
        let is_cmm = source.convention == Convention::Cmm;
        let makes_transfers = is_cmm || code.insts().any(|inst| is_transfer(inst, source));
        // A check in an open frame passes the context's address in the lowest word.
        let outgoing = code.outgoing_bytes.max(if checks && spills > 0 { 4 } else { 0 });
        let lasting_spills = if source.interface.callee_stack > 0 { spills } else { 0 };
        let working = (outgoing + spills - lasting_spills).next_multiple_of(if makes_transfers { 8 } else { 4 });

        let interface = &source.interface;
        let scratch = if interface.fills_context { CONTEXT_SCRATCH } else { 0 };
        let mut saved = code.insts().fold(scratch, |set, inst| set | inst.writes()) & code.callee_saved;
        let mut lasting = interface.context_bytes + lasting_spills + interface.entry_stack + interface.callee_stack;
        if saved != 0 && tuning::FOR_SIZE[module.options.level] {
            saved |= Reg::LR.bit();
        }
        // The AAPCS wants sp eight-aligned at calls.
        let is_aligned = (4 * saved.count_ones() + lasting + working).is_multiple_of(8);
        if !is_cmm && calls && !is_aligned {
            match registers(code.callee_saved & !saved).next() {
                Some(spare) if lasting + working == 0 => saved |= spare.bit(),
                _ => lasting += 4,
            }
        }
        let (is_frameless, out, span) = (false, Vec::new(), source.span);
        Self {
            source,
            module,
            saved,
            outgoing,
            lasting_spills,
            working,
            lasting,
            makes_transfers,
            is_frameless,
            out,
            span,
        }
    }

    fn uses_working_part(&self, inst: &Inst) -> bool {
        frame_operand(inst)
            .is_some_and(|(area, _)| area == Area::Outgoing || area == Area::Spills && self.lasting_spills == 0)
    }

    fn push(&mut self, inst: Inst) {
        self.out.push(Node::new(inst.at(self.span)));
    }

    fn extend(&mut self, insts: Vec<Inst>) {
        insts.into_iter().for_each(|inst| self.push(inst));
    }

    fn offset(&self, area: Area, offset: i32, is_open: bool) -> i32 {
        let context = if is_open { self.working } else { 0 };
        let above_context = context + self.source.interface.context_bytes;
        let start = match area {
            Area::Outgoing => 0,
            Area::Spills if self.lasting_spills > 0 => above_context,
            Area::Spills => self.outgoing,
            Area::Context => context,
            Area::EntryStack => above_context + self.lasting_spills + self.source.interface.entry_stack,
            Area::Incoming => context + self.lasting + 4 * self.saved.count_ones(),
        };
        offset.wrapping_add(start as i32)
    }

    fn expand(&mut self, mut node: Node, is_open: bool) {
        let offset = frame_operand(&node.inst).map_or(0, |(area, offset)| self.offset(area, offset, is_open));
        let is_cmm = self.source.convention == Convention::Cmm;
        match node.inst.op {
            Op::Pseudo(Pseudo::Entry) if self.is_frameless => {}
            Op::Pseudo(Pseudo::Entry) => self.prologue(),
            Op::Pseudo(Pseudo::FrameAddress(..)) => self.extend(add_constant(node.inst.defs[0], Reg::SP, offset)),
            Op::Pseudo(Pseudo::FrameLoad(..) | Pseudo::FrameStore(..)) => self.access(node, offset),
            Op::Pseudo(Pseudo::StackCheck) => {
                let context = self.offset(Area::Context, 0, is_open);
                let base = if context == 0 { Reg::SP } else { Reg::LR };
                if context != 0 {
                    self.extend(add_constant(base, Reg::SP, context));
                    self.push(store_word(base, Reg::SP, 0));
                }
                self.extend(stack_check(base, self.source.symbol, self.module));
            }
            Op::System(op @ (SystemOp::PushContext | SystemOp::PopContext)) => {
                assert!(self.working == 0, "`{}` moves the context block, and has a machine frame", self.source.name);
                let bytes = self.module.level_context_bytes as i32;
                self.extend(move_sp(if op == SystemOp::PushContext { -bytes } else { bytes }));
            }
            Op::Pseudo(Pseudo::Return) if is_cmm => self.pop_frame_into(Reg::PC),
            Op::Pseudo(Pseudo::Return) => self.epilogue(&node.inst, true),
            Op::Jump(Some(Callee::Linked(_)), CallKind::Cmm) if !node.inst.uses.contains(&Reg::LR) => {
                self.pop_frame_into(Reg::LR);
                node.inst.uses.push(Reg::LR);
                self.out.push(node);
            }
            Op::Jump(_, CallKind::C | CallKind::Leaf(_)) => {
                self.epilogue(&node.inst, false);
                self.out.push(node);
            }
            _ => self.out.push(node),
        }
    }

    /// Loads the return address from `Sp[0]`. If the block has just raised Sp, the load does that too.
    fn pop_frame_into(&mut self, to: Reg) {
        let (sp, mut load) = (Reg::CMM_SP, load_word(to, Reg::CMM_SP, 0));
        let last = self.out.iter().rposition(|node| (node.inst.reads() | node.inst.writes()) & sp.bit() != 0);
        if let Some(last) = last
            && let Some((_, step)) = pointer_step(&self.out[last].inst)
            && WRITE_BACK_STEPS.contains(&step)
        {
            self.out.remove(last);
            load.op = Op::Load { size: Size::Word, signed: false, address: Address::PreIndex(step) };
            load.defs.push(sp);
        }
        self.push(load);
    }

    /// A word that is out of reach is addressed through the loaded register, or for a store through a borrowed one.
    fn access(&mut self, mut node: Node, offset: i32) {
        let loaded = node.inst.defs.first().copied();
        let (mut base, mut rest, mut borrowed) = (Reg::SP, offset, None);
        if !(0..=*OFFSETS.end()).contains(&offset) {
            borrowed = if loaded.is_none() { registers(ALLOCATABLE & !set_of(&node.inst.uses)).next() } else { None };
            borrowed.into_iter().for_each(|register| self.push(push(register.bit())));
            (base, rest) = (loaded.or(borrowed).unwrap_or(Reg::IP), 0);
            self.extend(add_constant(base, Reg::SP, offset + if borrowed.is_some() { 4 } else { 0 }));
        }
        let real = loaded.map_or_else(|| store_word(node.inst.uses[0], base, rest), |to| load_word(to, base, rest));
        (node.inst.op, node.inst.uses) = (real.op, real.uses);
        self.out.push(node);
        borrowed.into_iter().for_each(|register| self.push(pop(register.bit())));
    }

    /// The bytes that a C entry or a leaf takes for its whole run, below its saved registers.
    fn standing_bytes(&self) -> i32 {
        (self.lasting + if self.makes_transfers { 0 } else { self.working }) as i32
    }

    fn prologue(&mut self) {
        if self.saved != 0 {
            self.push(push(self.saved));
        }
        self.extend(move_sp(-self.standing_bytes()));
        if !self.source.interface.fills_context {
            return;
        }
        let is_open = !self.makes_transfers;
        let ir::Interface { entry_stack, callee_stack, .. } = self.source.interface;
        let top = self.offset(Area::EntryStack, callee_stack as i32, is_open);
        let bytes = if callee_stack > 0 { callee_stack } else { entry_stack };
        let scratch: Vec<Reg> = registers(CONTEXT_SCRATCH).collect();
        self.extend(add_constant(scratch[0], Reg::SP, top - bytes as i32));
        self.push(load_constant(scratch[1], Constant::Word(0)));
        self.extend(add_constant(scratch[2], Reg::SP, top));
        for (register, word) in scratch.into_iter().zip([context::SP_LIM, context::CALM, context::ENTRY_TOP]) {
            let memory_ref = MemoryRef { object: Some(Object::Frame(Area::Context)), ..MemoryRef::ANYWHERE };
            let store = Inst::new(Op::Pseudo(Pseudo::FrameStore(Area::Context, word)), &[], &[register]);
            self.expand(Node { memory_ref, ..Node::new(store.at(self.span)) }, is_open);
        }
    }

    fn epilogue(&mut self, exit: &Inst, returns: bool) {
        let (saved, standing) = if self.is_frameless { (0, 0) } else { (self.saved, self.standing_bytes()) };
        self.extend(move_sp(standing));
        let pops_pc = returns && saved & Reg::LR.bit() != 0;
        if saved != 0 {
            self.push(pop(if pops_pc { saved & !Reg::LR.bit() | Reg::PC.bit() } else { saved }));
        }
        if returns && !pops_pc {
            let kind = if self.source.convention == Convention::Leaf { CallKind::Leaf(0) } else { CallKind::C };
            self.push(Inst::new(Op::Jump(None, kind), &[], &[&exit.uses[..], &[Reg::LR]].concat()));
        }
    }
}

/// The caller may have paid for a procedure of a table, and count on the stack staying where it is. So where every
/// check is made to fail, an odd Sp asks the runtime to move the stack only if it must.
pub fn stack_check(context_base: Reg, procedure: ir::Symbol, module: &ModuleInfo) -> Vec<Inst> {
    let (check, sp) = (compare_with_limit(context_base, module), Reg::CMM_SP);
    if module.options.stresses_stacks && module.globals.tables.values().any(|table| table.contains(&procedure)) {
        return [add_constant(sp, sp, 1), check, add_constant(sp, sp, -1)].concat();
    }
    check
}

/// The sign of the difference decides, so an Sp that has wrapped below zero fails too.
fn compare_with_limit(context_base: Reg, module: &ModuleInfo) -> Vec<Inst> {
    let callee = |stub: &str| Some(Callee::Public(module.stub(stub)));
    let call = |stub: &str| Inst::new(Op::Call(callee(stub), CallKind::Grow), &[Reg::CMM_SP], &[Reg::CMM_SP]);
    if context_base == Reg::SP && tuning::FOR_SIZE[module.options.level] {
        return vec![call(CHECK_STUB)];
    }
    let grow = call(if context_base == Reg::SP { GROW_STUB } else { GROW_IN_FRAME_STUB });
    let mut load_limit = load_word(Reg::LR, context_base, context::SP_LIM);
    load_limit.memory.volatile = true;
    vec![load_limit, compare(Reg::CMM_SP, Reg::LR), grow.when(Cond::Mi)]
}
