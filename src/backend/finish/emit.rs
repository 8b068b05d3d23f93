//! Writes the blocks out in order, after the procedure's entries, and expands what needs labels of its own.

use cranelift_entity::SecondaryMap;

use super::frame::stack_check;
use super::graph::Code;
use crate::backend::code::build::{add_constant, branch, compare, load_word, store_word};
use crate::backend::code::{Item, Procedure};
use crate::backend::mir::label;
use crate::backend::module_info::ModuleInfo;
use crate::base::Span;
use crate::ir::{self, AtomicOp, Block, Convention, Size, SystemOp};
use crate::options::tuning;
use crate::target::abi::UNBOUNDED_NEED;
use crate::target::{AluOp, CallKind, Callee, Cond, FlagUse, Flags, Inst, Label, Op, Operand, Pseudo, Reg, names};

struct ItemWriter {
    items: Vec<Item>,
    next_label: u32,
    span: Span,
}

pub fn emit(mut code: Code) -> Procedure {
    Procedure {
        items: items(&mut code),
        span: code.source.span,
        variables: code.source.variables.clone(),
        stack_need: code.source.interface.stack_need,
        jumps_indirectly: jumps_indirectly(code.source, code.module),
        calls_indirectly: calls_indirectly(code.source, code.module),
        is_callback: code.source.attributes.callback,
        shares_maps: code.source.interface.shares_maps,
        ..code.procedure
    }
}

/// A call through a table of the module's own procedures goes only where its caller has an address for.
fn is_through_own_table(call: ir::CmmCall, module: &ModuleInfo) -> bool {
    call.info.table.expand().is_some_and(|table| module.is_own_table[table])
}

fn jumps_indirectly(function: &ir::Function, module: &ModuleInfo) -> bool {
    let goes_elsewhere = match function.attributes.runtime {
        true => names::THREAD_HOSTS.contains(&function.name.as_str()) || function.name == names::RESUME,
        false => function.interface.returns_through_pointer,
    };
    let mut jumps = function.blocks.values().filter_map(|block| block.terminator.jump());
    goes_elsewhere || jumps.any(|jump| function.as_symbol(jump.callee).is_none() && !is_through_own_table(jump, module))
}

/// The call that `try` makes counts in its caller, where the pointer is mostly a constant.
fn calls_indirectly(function: &ir::Function, module: &ModuleInfo) -> bool {
    let is_indirect = |call: ir::CmmCall| match function.as_symbol(call.callee) {
        Some(callee) if module.globals.symbols[callee].name != names::TRY => false,
        Some(_) => call.words.first().is_some_and(|&first| !function.is_immediate(first)),
        None => !is_through_own_table(call, module),
    };
    !function.attributes.runtime && function.cfg().order.iter().any(|&block| function.cmm_calls(block).any(is_indirect))
}

fn items(code: &mut Code) -> Vec<Item> {
    let Code { source, module, order: ref layout, .. } = *code;
    let aligns = tuning::ALIGNS_TARGETS[code.level()];
    let mut jumps_to = SecondaryMap::<Block, f32>::new();
    for (index, &block) in layout.iter().enumerate() {
        free_dead_flags(code.blocks[block].nodes.iter_mut().map(|node| &mut node.inst));
        let taken = code.blocks[block].edges.iter().filter(|(target, _)| layout.get(index + 1) != Some(target));
        taken.for_each(|&(target, weight)| jumps_to[target] += weight);
    }

    let mut writer = ItemWriter { items: Vec::new(), next_label: code.label_count, span: source.span };
    writer.entries(source, module, &code.blocks[layout[0]].nodes[0].inst);
    for (index, &block) in layout.iter().enumerate() {
        if aligns && jumps_to[block] > 2.0 && 2.0 * jumps_to[block] > code.frequency[block] {
            writer.items.push(Item::Align);
        }
        writer.items.push(Item::Label(label(block)));
        if code.is_entry[block] && block != source.entry() {
            writer.items.push(Item::ReturnPoint(source.arrivals[block].and_then(|arrival| arrival.offset)));
        }
        let data = &code.blocks[block];
        let (exit, body) = data.nodes.split_last().expect("a block has an exit");
        body.iter().for_each(|node| writer.inst(&node.inst));
        writer.span = exit.inst.span;
        let next = layout.get(index + 1).copied();
        let last = match (&exit.inst.op, &data.edges[..]) {
            (Op::Branch(_) | Op::BranchIfZero(..), &[(taken, first), (other, second)]) => {
                debug_assert_eq!(exit.inst.targets(), [label(taken)], "a branch names its first edge");
                let inverts = next == Some(taken) || next != Some(other) && second > first;
                let (to, otherwise) = if inverts { (label(other), taken) } else { (label(taken), other) };
                let sense = |cond: Cond| if inverts { cond.negated() } else { cond };
                writer.push(match exit.inst.op {
                    Op::BranchIfZero(cond, _) => Inst { op: Op::BranchIfZero(sense(cond), to), ..exit.inst.clone() },
                    _ => branch(to).when(sense(exit.inst.cond)),
                });
                Some(otherwise)
            }
            (Op::Branch(_), _) => data.successors().next(),
            _ => {
                writer.push(exit.inst.clone());
                None
            }
        };
        if let Some(target) = last.filter(|&target| Some(target) != next) {
            writer.push(branch(label(target)));
        }
    }
    writer.items
}

/// Lets the assembler choose 16-bit forms that set the flags, wherever nothing reads those afterwards.
fn free_dead_flags<'a>(insts: impl DoubleEndedIterator<Item = &'a mut Inst>) {
    let mut are_live = false;
    for inst in insts.rev() {
        let has_choice = matches!(inst.record().flags, FlagUse::Optional | FlagUse::Carry);
        if has_choice && !are_live && inst.cond == Cond::Always {
            inst.flags = Flags::Dead;
        }
        are_live = inst.reads_flags() || are_live && !inst.writes_flags();
    }
}

impl ItemWriter {
    fn push(&mut self, inst: Inst) {
        self.items.push(Item::Inst(inst.at(self.span)));
    }

    fn new_label(&mut self) -> Label {
        self.next_label += 1;
        Label(self.next_label - 1)
    }

    fn entries(&mut self, source: &ir::Function, module: &ModuleInfo, first: &Inst) {
        let interface = &source.interface;
        if matches!(source.convention, Convention::C(_)) {
            return self.items.push(Item::PublicEntry);
        }
        let is_linked = interface.linked_entry || source.convention == Convention::Leaf;
        if interface.public_entry {
            let words = interface.stack_need.map_or(u32::MAX, |need| need / 4).min(UNBOUNDED_NEED.into());
            self.items.extend([Item::Halfword(words as u16), Item::PublicEntry]);
            // Callers of the linked entry have made room for a bounded procedure. Others may not have.
            let need = interface.checked_need as i32;
            if is_linked && need > 0 {
                let sp = Reg::CMM_SP;
                let mut insts = add_constant(sp, sp, -need);
                insts.extend(stack_check(Reg::SP, source.symbol, module).into_iter().chain(add_constant(sp, sp, need)));
                free_dead_flags(insts.iter_mut());
                insts.into_iter().for_each(|inst| self.push(inst));
            }
            let may_look_like_map = matches!(first.op, Op::Compare(..) | Op::Branch(_) | Op::BranchIfZero(..));
            if is_linked {
                self.push(load_word(Reg::LR, Reg::CMM_SP, 0));
            } else if interface.may_be_scanned && may_look_like_map {
                // A root scan that finds this address on a stack must not take the instruction for a frame map.
                self.push(Inst::new(Op::System(SystemOp::Nop), &[], &[]));
            }
        }
        if is_linked {
            self.items.push(Item::LinkedEntry);
        }
    }

    fn inst(&mut self, inst: &Inst) {
        self.span = inst.span;
        match inst.op {
            Op::Call(callee @ (None | Some(Callee::Public(_))), CallKind::Cmm) => {
                let back = self.new_label();
                self.push(Inst::new(Op::AddressOf(back), &[Reg::LR], &[]));
                self.push(store_word(Reg::LR, Reg::CMM_SP, 0));
                self.push(Inst { op: Op::Jump(callee, CallKind::Cmm), ..inst.clone() });
                self.items.extend([Item::AfterCall, Item::Label(back)]);
            }
            Op::Pseudo(Pseudo::Atomic(op, size)) => self.atomic(op, size, inst),
            Op::Intrinsic(pair) if let Some(first) = pair.before_sel() => {
                let (compared, chosen) = inst.uses.split_at(2);
                self.push(Inst::new(Op::Intrinsic(first), &inst.defs, compared).when(inst.cond));
                self.push(Inst::new(Op::SelectLanes, &inst.defs, &[&inst.defs, chosen].concat()).when(inst.cond));
            }
            _ => self.push(inst.clone()),
        }
    }

    /// An exception between the two exclusive accesses fails the store, so the sequence repeats until it succeeds.
    fn atomic(&mut self, op: AtomicOp, size: Size, inst: &Inst) {
        let &[previous, new, status] = &inst.defs[..] else { unreachable!("an atomic operation has three defs") };
        let (address, operand) = (inst.uses[0], inst.uses[inst.uses.len() - 1]);
        let (again, done) = (self.new_label(), self.new_label());
        self.items.push(Item::Label(again));
        self.push(Inst::new(Op::LoadExclusive(size), &[previous], &[address]));
        let alu = match op {
            AtomicOp::Add => Some(AluOp::Add),
            AtomicOp::Sub => Some(AluOp::Sub),
            AtomicOp::And | AtomicOp::Nand => Some(AluOp::And),
            AtomicOp::Or => Some(AluOp::Orr),
            AtomicOp::Xor => Some(AluOp::Eor),
            AtomicOp::Exchange | AtomicOp::CompareExchange => None,
        };
        let mut compute = |op: Op, uses: &[Reg]| self.push(Inst { flags: Flags::Dead, ..Inst::new(op, &[new], uses) });
        if let Some(alu) = alu {
            compute(Op::Alu(alu, Operand::Reg), &[previous, operand]);
        }
        if op == AtomicOp::Nand {
            compute(Op::Mvn(Operand::Reg), &[new]);
        }
        if op == AtomicOp::CompareExchange {
            self.push(compare(previous, inst.uses[1]));
            self.push(branch(done).when(Cond::Ne));
        }
        let stored = if alu.is_some() { new } else { operand };
        self.push(Inst::new(Op::StoreExclusive(size), &[status], &[address, stored]));
        self.push(Inst::new(Op::BranchIfZero(Cond::Ne, again), &[], &[status]));
        self.items.push(Item::Label(done));
    }
}
