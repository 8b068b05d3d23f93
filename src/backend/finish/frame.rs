//! The machine frame.
//!
//! ```text
//! incoming arguments
//! saved registers       \  a C entry's or a leaf's, from entry to return
//! Cmm stack, context    /
//! spills                \  the working part
//! outgoing arguments    /  <- sp
//! ```
//!
//! sp must point at the context block at every Cmm transfer. So a procedure that makes one *opens* the working part
//! where it first needs it, and closes it before the transfer. Any other has it open throughout.

use cranelift_entity::SecondaryMap;

use super::wrap::shrink_wrap;
use super::{Code, load_constant, writes};
use crate::backend::mir::{MemoryRef, Node, Object};
use crate::backend::module_info::ModuleInfo;
use crate::base::source::Span;
use crate::ir::{self, Block, Convention, Size};
use crate::options::tuning;
use crate::target::abi::{ALLOCATABLE, CHECK_STUB, CONTEXT_SCRATCH, GROW_IN_FRAME_STUB, GROW_STUB, context};
use crate::target::immediates::{OFFSETS, fits_addition};
use crate::target::{
    Address, AluOp, Area, CallKind, Callee, Constant, Inst, Memory, Op, Operand, Pseudo, Reg, registers, set_of,
};

#[derive(Default)]
pub struct Summary {
    pub bytes: u32,
    pub saved_bytes: u32,
    pub clobbers: u16,
}

struct Layout<'a> {
    source: &'a ir::Function,
    module: &'a ModuleInfo<'a>,
    saved: u16,
    outgoing: u32,
    working: u32,
    /// The context, the Cmm stack and padding.
    lasting: u32,
    /// Whether the working part is opened and closed.
    makes_transfers: bool,
    /// Whether the block being expanded runs before the frame is made.
    is_bare: bool,
    out: Vec<Node>,
    span: Span,
}

fn is_transfer(inst: &Inst, source: &ir::Function) -> bool {
    matches!(inst.op, Op::Call(_, CallKind::Cmm) | Op::Jump(_, CallKind::Cmm))
        || inst.op == Op::Pseudo(Pseudo::Return) && source.convention == Convention::Cmm
}

fn frame_operand(inst: &Inst) -> Option<(Area, i32)> {
    match inst.op {
        Op::Pseudo(
            Pseudo::FrameLoad(area, offset) | Pseudo::FrameStore(area, offset) | Pseudo::FrameAddress(area, offset),
        ) => Some((area, offset)),
        _ => None,
    }
}

fn uses_working_part(inst: &Inst) -> bool {
    matches!(frame_operand(inst), Some((Area::Spills | Area::Outgoing, _)))
}

pub fn make_frame(code: &mut Code) {
    let source = code.source;
    let mut layout = Layout::new(code);
    let tail_clobbers = |inst: &Inst| if let Op::Jump(_, kind) = inst.op { kind.clobbers() } else { 0 };
    let written = code
        .insts()
        .filter(|inst| inst.op != Op::Pseudo(Pseudo::Entry))
        .fold(0, |set, inst| set | writes(inst) | tail_clobbers(inst));

    // A block starts open if any way into it is, and all the ways out of a block agree.
    let mut starts_open = SecondaryMap::<Block, bool>::with_default(!layout.makes_transfers);
    let mut changed = layout.makes_transfers && layout.working > 0;
    while std::mem::take(&mut changed) {
        for &block in &code.order {
            let step = |is_open: bool, node: &Node| {
                (is_open || uses_working_part(&node.inst)) && !is_transfer(&node.inst, source)
            };
            let must_end_open = code.blocks[block].edges.iter().any(|&(target, _)| starts_open[target]);
            if must_end_open || code.blocks[block].nodes.iter().fold(starts_open[block], step) {
                code.blocks[block]
                    .edges
                    .iter()
                    .for_each(|&(target, _)| changed |= !std::mem::replace(&mut starts_open[target], true));
            }
        }
    }
    let may_wrap =
        tuning::SHRINK_WRAPS_SAVES[code.level()] && !(layout.makes_transfers || source.interface.fills_context);
    let needs_frame = |inst: &Inst| {
        writes(inst) & layout.saved != 0
            || frame_operand(inst).is_some()
            || matches!(inst.op, Op::Call(..) | Op::Pseudo(Pseudo::StackCheck))
    };
    let wrapping = may_wrap.then(|| shrink_wrap(code, needs_frame)).flatten();
    for &block in &code.order {
        let data = &mut code.blocks[block];
        layout.is_bare = wrapping.as_ref().is_some_and(|wrapping| wrapping.is_bare[block]);
        if wrapping.as_ref().is_some_and(|wrapping| wrapping.door == block) {
            layout.span = data.nodes[0].inst.span;
            layout.prologue();
        }
        let must_end_open = data.edges.iter().any(|&(target, _)| starts_open[target]);
        let (mut is_open, count) = (starts_open[block], data.nodes.len());
        for (index, node) in std::mem::take(&mut data.nodes).into_iter().enumerate() {
            layout.span = node.inst.span;
            let is_wanted = uses_working_part(&node.inst) || index + 1 == count && must_end_open;
            let is_exit =
                matches!(node.inst.op, Op::Pseudo(Pseudo::Return) | Op::Jump(_, CallKind::C | CallKind::Leaf(_)));
            let must_close = is_transfer(&node.inst, source) || is_exit && layout.makes_transfers;
            let will_be_open = (is_open || is_wanted) && !must_close;
            if will_be_open != is_open {
                layout.move_sp(if will_be_open { -(layout.working as i32) } else { layout.working as i32 });
                is_open = will_be_open;
            }
            layout.expand(node, is_open);
        }
        data.nodes = std::mem::take(&mut layout.out);
    }
    let clobbers = written & ALLOCATABLE & !code.callee_saved;
    // A leaf's callers count on every register that it does not destroy.
    let kept = if source.convention == Convention::Leaf { ALLOCATABLE & !clobbers } else { code.callee_saved };
    code.blocks.values_mut().filter(|data| data.edges.is_empty()).for_each(|data| data.results |= kept);
    let saved_bytes = 4 * layout.saved.count_ones();
    // Borrowing a register to reach a far slot takes one more word.
    let bytes = saved_bytes + layout.lasting + layout.working;
    code.frame = Summary { bytes: bytes + if bytes > 4000 { 4 } else { 0 }, saved_bytes, clobbers };
}

impl<'a> Layout<'a> {
    fn new(code: &Code<'a>) -> Self {
        let Code { source, module, .. } = *code;
        let spill_end = code
            .insts()
            .filter_map(frame_operand)
            .filter(|&(area, _)| area == Area::Spills)
            .map(|(_, offset)| offset as u32 + 4);
        let spills = spill_end.max().unwrap_or(0);
        let checks = code.insts().any(|inst| inst.op == Op::Pseudo(Pseudo::StackCheck));
        let calls = checks || code.insts().any(|inst| matches!(inst.op, Op::Call(..)));
        let makes_transfers =
            source.convention == Convention::Cmm || code.insts().any(|inst| is_transfer(inst, source));
        // A check in an open frame passes the context's address in the lowest word.
        let outgoing = code.outgoing_bytes.max(if checks && spills > 0 { 4 } else { 0 });
        let working = (outgoing + spills).next_multiple_of(if makes_transfers { 8 } else { 4 });

        let interface = &source.interface;
        let mut saved = code
            .insts()
            .fold(if interface.fills_context { CONTEXT_SCRATCH } else { 0 }, |set, inst| set | writes(inst))
            & code.callee_saved;
        let mut lasting = interface.context_bytes + interface.entry_stack;
        if saved != 0 && tuning::FOR_SIZE[module.options.level] {
            saved |= Reg::LR.bit();
        }
        // The AAPCS wants sp eight-aligned at calls.
        if source.convention != Convention::Cmm
            && calls
            && !(4 * saved.count_ones() + lasting + working).is_multiple_of(8)
        {
            match registers(code.callee_saved & !saved).next().filter(|_| lasting + working == 0) {
                Some(spare) => saved |= spare.bit(),
                None => lasting += 4,
            }
        }
        Self {
            source,
            module,
            saved,
            outgoing,
            working,
            lasting,
            makes_transfers,
            is_bare: false,
            out: Vec::new(),
            span: source.span,
        }
    }

    fn push(&mut self, inst: Inst) {
        self.out.push(Node::new(inst.at(self.span)));
    }

    fn offset(&self, area: Area, offset: i32, is_open: bool) -> i32 {
        let context = if is_open { self.working } else { 0 };
        let start = match area {
            Area::Outgoing => 0,
            Area::Spills => self.outgoing,
            Area::Context => context,
            Area::EntryStack => context + self.source.interface.context_bytes + self.source.interface.entry_stack,
            Area::Incoming => context + self.lasting + 4 * self.saved.count_ones(),
        };
        offset.wrapping_add(start as i32)
    }

    fn expand(&mut self, mut node: Node, is_open: bool) {
        let offset = frame_operand(&node.inst).map_or(0, |(area, offset)| self.offset(area, offset, is_open));
        match node.inst.op {
            Op::Pseudo(Pseudo::Entry) if self.is_bare => {}
            Op::Pseudo(Pseudo::Entry) => self.prologue(),
            Op::Pseudo(Pseudo::FrameAddress(..)) => self.add(node.inst.defs[0], Reg::SP, offset),
            Op::Pseudo(Pseudo::FrameLoad(..) | Pseudo::FrameStore(..)) => self.access(node, offset),
            Op::Pseudo(Pseudo::StackCheck) => {
                let context = self.offset(Area::Context, 0, is_open);
                let mut base = Reg::SP;
                if context != 0 {
                    base = Reg::LR;
                    self.add(base, Reg::SP, context);
                    self.push(store_word(base, Reg::SP, 0));
                }
                stack_check(base, self.module).into_iter().for_each(|inst| self.push(inst));
            }
            Op::Pseudo(Pseudo::Return) if self.source.convention == Convention::Cmm => {
                self.push(load_word(Reg::PC, Reg::CMM_SP, 0))
            }
            Op::Pseudo(Pseudo::Return) => self.epilogue(&node.inst, true),
            Op::Jump(Some(Callee::Linked(_)), CallKind::Cmm) if !node.inst.uses.contains(&Reg::LR) => {
                self.push(load_word(Reg::LR, Reg::CMM_SP, 0));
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

    /// `to = from + bytes`, leaving the flags alone.
    fn add(&mut self, to: Reg, from: Reg, bytes: i32) {
        add_constant(to, from, bytes).into_iter().for_each(|inst| self.push(inst));
    }

    fn move_sp(&mut self, bytes: i32) {
        if bytes != 0 {
            self.add(Reg::SP, Reg::SP, bytes);
        }
    }

    fn access(&mut self, mut node: Node, offset: i32) {
        let loaded = node.inst.defs.first().copied();
        let (mut base, mut rest, mut borrowed) = (Reg::SP, offset, None);
        if !(0..=*OFFSETS.end()).contains(&offset) {
            borrowed = registers(ALLOCATABLE & !set_of(&node.inst.uses)).next().filter(|_| loaded.is_none());
            borrowed.into_iter().for_each(|register| self.push(push(register.bit())));
            (base, rest) = (loaded.or(borrowed).unwrap_or(Reg::IP), 0);
            self.add(base, Reg::SP, offset + if borrowed.is_some() { 4 } else { 0 });
        }
        let real =
            loaded.map_or_else(|| store_word(node.inst.uses[0], base, rest), |loaded| load_word(loaded, base, rest));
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
        self.move_sp(-self.standing_bytes());
        if self.source.interface.fills_context {
            let offset = |layout: &Self, area: Area, offset: i32| layout.offset(area, offset, !layout.makes_transfers);
            self.add(Reg(4), Reg::SP, offset(self, Area::EntryStack, -(self.source.interface.entry_stack as i32)));
            self.push(load_constant(Reg(5), Constant::Word(0)));
            self.add(Reg(6), Reg::SP, offset(self, Area::EntryStack, 0));
            for (register, word) in [(4, context::SP_LIM), (5, context::CALM), (6, context::ENTRY_TOP)] {
                self.store(Reg(register), offset(self, Area::Context, word), Area::Context);
            }
        }
    }

    fn store(&mut self, register: Reg, offset: i32, area: Area) {
        let memory_ref = MemoryRef { object: Some(Object::Frame(area)), ..MemoryRef::ANYWHERE };
        let memory = Memory { spill: area != Area::Context, ..Memory::default() };
        let store = Inst::new(Op::Pseudo(Pseudo::FrameStore(area, offset)), &[], &[register]).at(self.span);
        self.access(Node { memory_ref, ..Node::new(Inst { memory, ..store }) }, offset);
    }

    fn epilogue(&mut self, exit: &Inst, returns: bool) {
        let source = self.source;
        let (saved, standing) = if self.is_bare { (0, 0) } else { (self.saved, self.standing_bytes()) };
        self.move_sp(standing);
        let pops_pc = returns && saved & Reg::LR.bit() != 0;
        if saved != 0 {
            self.push(pop(if pops_pc { saved & !Reg::LR.bit() | Reg::PC.bit() } else { saved }));
        }
        if returns && !pops_pc {
            let kind = if source.convention == Convention::Leaf { CallKind::Leaf(0) } else { CallKind::C };
            self.push(Inst::new(Op::Jump(None, kind), &[], &[&exit.uses[..], &[Reg::LR]].concat()));
        }
    }
}

pub fn load_word(register: Reg, base: Reg, offset: i32) -> Inst {
    Inst::new(Op::Load { size: Size::Word, signed: false, address: Address::Offset(offset) }, &[register], &[base])
}

pub fn store_word(register: Reg, base: Reg, offset: i32) -> Inst {
    Inst::new(Op::Store { size: Size::Word, address: Address::Offset(offset) }, &[], &[base, register])
}

pub fn push(set: u16) -> Inst {
    let uses: Vec<Reg> = std::iter::once(Reg::SP).chain(registers(set)).collect();
    Inst::new(Op::Push, &[Reg::SP], &uses)
}

pub fn pop(set: u16) -> Inst {
    let defs: Vec<Reg> = registers(set).chain([Reg::SP]).collect();
    Inst::new(Op::LoadMultiple { write_back: true }, &defs, &[Reg::SP])
}

/// In pieces of eight bits if need be. The high pieces come first, so sp stays aligned.
pub fn add_constant(to: Reg, mut from: Reg, bytes: i32) -> Vec<Inst> {
    let (op, mut left) = (if bytes < 0 { AluOp::Sub } else { AluOp::Add }, bytes.unsigned_abs());
    let mut insts = Vec::new();
    while left != 0 || insts.is_empty() {
        let piece = if fits_addition(left) { left } else { left & 0xff00_0000 >> left.leading_zeros() };
        insts.push(Inst::new(Op::Alu(op, Operand::Imm(piece)), &[to], &[from]));
        (left, from) = (left - piece, to);
    }
    insts
}

/// The sign of the difference decides, so an Sp that has wrapped below zero fails too.
pub fn stack_check(context_base: Reg, module: &ModuleInfo) -> Vec<Inst> {
    let volatile = Memory { volatile: true, ..Memory::default() };
    let call = |stub: &str| {
        Inst::new(Op::Call(Some(Callee::Public(module.stub(stub))), CallKind::Grow), &[Reg::CMM_SP], &[Reg::CMM_SP])
    };
    if context_base == Reg::SP && tuning::FOR_SIZE[module.options.level] {
        return vec![call(CHECK_STUB)];
    }
    let grow = call(if context_base == Reg::SP { GROW_STUB } else { GROW_IN_FRAME_STUB });
    vec![
        Inst { memory: volatile, ..load_word(Reg::LR, context_base, context::SP_LIM) },
        Inst::new(Op::Compare(crate::target::CompareOp::Cmp, Operand::Reg), &[], &[Reg::CMM_SP, Reg::LR]),
        grow.when(crate::target::Cond::Mi),
    ]
}
