//! The runtime's few procedures that Cmm cannot express, because they follow no calling convention.

mod boot;
mod c_stacks;

use crate::backend::code::build::{
    add_constant, branch, compare, copy, load_constant, load_word, move_sp, pop, push, store_word, system,
};
use crate::backend::code::{Item, Procedure};
use crate::backend::module_info::level_context_bytes;
use crate::ir::{Convention, Definition, Globals, Module, Symbol};
use crate::options::{Options, Product};
use crate::target::abi::{
    BASIC_FRAME_BYTES, CHECK_STUB, CSignature, GROW_IN_FRAME_STUB, RUNTIME_PREFIX, SAVED_BY_PREEMPTION, STACK_STUBS,
    context, preemption_frame, scheduler,
};
use crate::target::{
    AluOp, CallKind, Callee, CompareOp, Cond, Constant, Inst, Label, Op, Operand, Reg, Shift, SystemOp, names,
};

const R0: Reg = Reg(0);
const R1: Reg = Reg(1);

/// Where the interrupted instruction's address is in an exception frame.
const STACKED_PC: i32 = 24;

/// Defines the stubs' symbols, and appends their code.
pub fn add_stubs(procedures: &mut Vec<Procedure>, module: &mut Module, options: &Options) {
    if options.product != Product::Object {
        procedures.extend(STACK_STUBS.map(|name| grow(&mut module.globals, name)));
        procedures.extend(c_stacks::stubs(&mut module.globals, options.target));
    }
    if options.product == Product::Image {
        procedures.extend([boot::start, boot::fault].map(|stub| stub(&mut module.globals, options.target)));
    }
    let preemption = module.globals.find(&format!("{RUNTIME_PREFIX}{}", names::PREEMPTION));
    if let Some(entry) = preemption.filter(|&entry| module.functions.iter().any(|own| own.symbol == entry)) {
        let name = if options.product == Product::Image { names::PENDSV } else { names::VECTOR };
        let context_bytes = level_context_bytes(module);
        let mut vector = preempt(&mut module.globals, name, entry, context_bytes);
        if options.product == Product::Runtime {
            vector.items.splice(1..1, refuse_plain_call(&mut module.globals));
        }
        procedures.push(vector);
    }
}

/// Calls `grow_stack(lowest address needed, context)`. If that gives 0, abandons the procedure for `overflow`.
fn grow(globals: &mut Globals, name: &str) -> Procedure {
    // All that C may destroy. A stack check need not keep r12, but it makes the count even and so keeps sp aligned.
    let saved = CallKind::C.clobbers();
    let saved_bytes = 4 * saved.count_ones();
    let find_context = |to: Reg| match name == GROW_IN_FRAME_STUB {
        true => load_word(to, Reg::SP, saved_bytes as i32),
        false => Inst::new(Op::Alu(AluOp::Add, Operand::Imm(saved_bytes)), &[to], &[Reg::SP]),
    };
    let (failed, too_low) = (Label(0), Label(1));
    let mut items = Vec::new();
    if name == CHECK_STUB {
        let check = [
            load_word(Reg::IP, Reg::SP, context::SP_LIM),
            compare(Reg::CMM_SP, Reg::IP),
            branch(too_low).when(Cond::Mi),
            Inst::new(Op::Jump(None, CallKind::C), &[], &[Reg::LR]),
        ];
        items.extend(check.map(Item::Inst).into_iter().chain([Item::Label(too_low)]));
    }
    let succeed = [
        push(saved),
        copy(R0, Reg::CMM_SP),
        find_context(R1),
        Inst::new(Op::Call(Some(runtime(globals, "grow_stack")), CallKind::C), &[R0], &[R0, R1]),
        Inst::new(Op::BranchIfZero(Cond::Eq, failed), &[], &[R0]),
        copy(Reg::CMM_SP, R0),
        pop(saved & !Reg::LR.bit() | Reg::PC.bit()),
    ];
    // `overflow` reads Sp[0] as any procedure does, so Sp must be some valid address.
    let fail = [
        find_context(Reg::CMM_SP),
        copy(Reg::SP, Reg::CMM_SP),
        Inst::new(Op::Jump(Some(runtime(globals, "overflow")), CallKind::Cmm), &[], &[Reg::CMM_SP]),
    ];
    items.extend(succeed.map(Item::Inst).into_iter().chain([Item::Label(failed)]).chain(fail.map(Item::Inst)));
    Procedure { machine_frame: saved_bytes, ..define(globals, name, items) }
}

/// The handler, of the lowest priority, that starts and ends a pre-emption (see `runtime/priorities.cmm`).
///
/// ```text
/// the interrupted code's exception frame       on whichever stack it used
/// r4-r12, and the EXC_RETURN for that frame
/// a context block                              <- sp, in the threads that pre-empt
/// a basic exception frame                      made up on the way in; pushed by the processor on the way out
/// ```
fn preempt(globals: &mut Globals, name: &str, entry: Symbol, context_bytes: u32) -> Procedure {
    const THUMB_STATE: u32 = 1 << 24;
    const BASIC_FRAME: u32 = 1 << 4;
    const PROCESS_STACK: u32 = 1 << 2;
    let [is_leaving, ready, ceiling] =
        [scheduler::IS_LEAVING, scheduler::READY, scheduler::CEILING].map(|offset| Reg(1 + offset as u32 / 4));
    let state = globals.find_or_declare(&format!("{RUNTIME_PREFIX}scheduler"));
    let below = (context_bytes + BASIC_FRAME_BYTES) as i32;
    let (look, enter) = (Label(0), Label(1));
    let change_return = |op, bit| Inst::new(Op::Alu(op, Operand::Imm(bit)), &[Reg::LR], &[Reg::LR]);
    let exception_return = || Inst::new(Op::Jump(None, CallKind::C), &[], &[Reg::LR]);

    let mut leave = vec![
        load_constant(R0, Constant::Address(state, 0)),
        Inst::new(Op::LoadMultiple { write_back: false }, &[is_leaving, ready, ceiling], &[R0]),
        Inst::new(Op::BranchIfZero(Cond::Eq, look), &[], &[is_leaving]),
        load_constant(is_leaving, Constant::Word(0)),
        store_word(is_leaving, R0, scheduler::IS_LEAVING),
    ];
    leave.extend(move_sp(below).into_iter().chain([pop(SAVED_BY_PREEMPTION)]));
    // Requests merge, and one may outlast its cause, so it looks every time.
    let test = vec![
        Inst::new(Op::ShiftBy(Shift::Lsr), &[ready], &[ready, ceiling]),
        Inst::new(Op::BranchIfZero(Cond::Ne, enter), &[], &[ready]),
        exception_return(),
    ];
    let mut make_frame = vec![push(SAVED_BY_PREEMPTION)];
    make_frame.extend(move_sp(-below));
    make_frame.extend([
        load_constant(R0, Constant::Address(entry, 0)),
        load_constant(R1, Constant::Word(THUMB_STATE)),
        Inst::new(Op::Alu(AluOp::Bic, Operand::Imm(1)), &[R0], &[R0]),
        store_word(R0, Reg::SP, STACKED_PC),
        store_word(R1, Reg::SP, STACKED_PC + 4),
    ]);
    // Sp must be some valid address.
    make_frame.extend(add_constant(Reg::CMM_SP, Reg::SP, BASIC_FRAME_BYTES as i32 + context::CURRENT));
    make_frame.extend([
        change_return(AluOp::Orr, BASIC_FRAME),
        change_return(AluOp::Bic, PROCESS_STACK),
        system(SystemOp::MaskInterrupts),
        exception_return(),
    ]);
    let part = |label: Option<Label>, code: Vec<Inst>| {
        label.map(Item::Label).into_iter().chain(code.into_iter().map(Item::Inst))
    };
    let items = part(None, leave).chain(part(Some(look), test)).chain(part(Some(enter), make_frame));
    Procedure { machine_frame: preemption_frame(context_bytes), ..define(globals, name, items) }
}

/// Firmware might call the vector from a handler of its own. Only an EXC_RETURN has all ones in its top byte.
fn refuse_plain_call(globals: &mut Globals) -> [Item; 4] {
    let is_handler = Label(2);
    [
        Item::Inst(Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(0xff00_0000)), &[], &[Reg::LR])),
        Item::Inst(branch(is_handler).when(Cond::Hs)),
        Item::Inst(Inst::new(Op::Jump(Some(runtime(globals, "refuse_called_vector")), CallKind::C), &[], &[])),
        Item::Label(is_handler),
    ]
}

fn runtime(globals: &mut Globals, name: &str) -> Callee {
    Callee::Public(globals.find_or_declare(&format!("{RUNTIME_PREFIX}{name}")))
}

fn define(globals: &mut Globals, name: &str, code: impl IntoIterator<Item = Item>) -> Procedure {
    let symbol = globals.find_or_declare(name);
    globals.symbols[symbol].definition = Definition::Procedure;
    globals.symbols[symbol].exported = true;
    let items = [Item::PublicEntry].into_iter().chain(code).collect();
    Procedure::new(symbol, name, Convention::C(CSignature::new(&[], &[], false)), items)
}
