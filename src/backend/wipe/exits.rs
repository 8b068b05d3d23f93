//! Gives a C procedure one `bx lr` that every return to its caller passes, with sp and r4-r11 already restored.

use crate::backend::code::build::{branch, load_word, move_sp, pop, push, store_word};
use crate::backend::code::{Item, Procedure};
use crate::base::Span;
use crate::ir::Convention;
use crate::target::abi::{CPlace, CSignature};
use crate::target::{CallKind, Callee, Cond, Inst, Op, Reg};

/// r4 keeps sp aligned.
const LINK_AND_PADDING: u16 = Reg(4).bit() | Reg::LR.bit();
const LINK_BYTES: u32 = 8;

pub struct SoleReturn {
    /// The index of the `bx lr`.
    pub item: usize,
    /// The bytes at the top of the frame that only ever hold the caller's registers.
    pub saved_bytes: u32,
}

/// Makes the procedure's entry its linked one, and adds a public one that calls that.
pub fn wrap(procedure: &mut Procedure) -> SoleReturn {
    let own = signature(procedure);
    let copied = own.stack_bytes.next_multiple_of(8) as i32;
    let mut insts = [vec![push(LINK_AND_PADDING)], move_sp(-copied)].concat();
    for offset in (0..own.stack_bytes as i32).step_by(4) {
        insts.push(load_word(Reg::IP, Reg::SP, copied + LINK_BYTES as i32 + offset));
        insts.push(store_word(Reg::IP, Reg::SP, offset));
    }
    let call = Op::Call(Some(Callee::Linked(procedure.symbol)), CallKind::C);
    insts.push(Inst::new(call, &core_registers(&own.results), &core_registers(&own.arguments)));
    insts.extend(move_sp(copied).into_iter().chain([pop(LINK_AND_PADDING), return_to_lr(own)]));

    let (item, span) = (insts.len(), procedure.span);
    procedure.items.splice(1..1, at_span(insts, span).chain([Item::LinkedEntry]));
    procedure.machine_frame += LINK_BYTES + copied as u32;
    SoleReturn { item, saved_bytes: LINK_BYTES }
}

/// Leads all returns to the last, and makes calls of the tail calls. Gives `None` if the procedure never returns.
pub fn merge(procedure: &mut Procedure) -> Option<SoleReturn> {
    let is_exit = |inst: &Inst| matches!(inst.op, Op::Jump(_, CallKind::C)) || inst.defs.contains(&Reg::PC);
    let last = procedure.items.iter().rposition(|item| item.inst().is_some_and(is_exit))?;
    let (shared, own) = (procedure.unused_label(), signature(procedure).clone());
    let mut exit = SoleReturn { item: 0, saved_bytes: procedure.saved_bytes };
    for (index, item) in std::mem::take(&mut procedure.items).into_iter().enumerate() {
        let Some(inst) = item.inst().filter(|inst| is_exit(inst)) else {
            procedure.items.push(item);
            continue;
        };
        let restore = match inst.op {
            _ if inst.returns_to_lr() => Vec::new(),
            Op::Jump(callee, kind) => {
                procedure.machine_frame = procedure.machine_frame.max(LINK_BYTES);
                exit.saved_bytes = 0;
                let call = Inst::new(Op::Call(callee, kind), &core_registers(&own.results), &inst.uses);
                vec![push(LINK_AND_PADDING), call, pop(LINK_AND_PADDING)]
            }
            _ => {
                let defs = inst.defs.iter().map(|&def| if def == Reg::PC { Reg::LR } else { def }).collect();
                vec![Inst { defs, ..inst.clone() }]
            }
        };
        assert!(inst.leaves() && inst.cond == Cond::Always, "a return is never conditional");
        procedure.items.extend(at_span(restore, inst.span));
        if index == last {
            procedure.items.push(Item::Label(shared));
            exit.item = procedure.items.len();
        }
        let onward = if index == last { return_to_lr(&own) } else { branch(shared) };
        procedure.items.push(Item::Inst(onward.at(inst.span)));
    }
    Some(exit)
}

pub fn signature(procedure: &Procedure) -> &CSignature {
    let Convention::C(signature) = &procedure.convention else { unreachable!("only C procedures wipe") };
    signature
}

pub fn core_registers(places: &[CPlace]) -> Vec<Reg> {
    let core = |place: &CPlace| if let CPlace::Core(number) = *place { Some(Reg(number.into())) } else { None };
    places.iter().filter_map(core).collect()
}

pub fn at_span(insts: Vec<Inst>, span: Span) -> impl Iterator<Item = Item> {
    insts.into_iter().map(move |inst| Item::Inst(inst.at(span)))
}

fn return_to_lr(signature: &CSignature) -> Inst {
    Inst::new(Op::Jump(None, CallKind::C), &[], &[core_registers(&signature.results), vec![Reg::LR]].concat())
}
