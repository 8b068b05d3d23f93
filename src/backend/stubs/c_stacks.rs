//! The stubs that move the processor on to a thread's C stack and off it (see `runtime/c_calls.cmm`).
//!
//! Their indirect transfers are of the Cmm kind, which the call graph does not follow. So nothing that runs on a C
//! stack counts against the machine stack.

use super::{define, runtime};
use crate::backend::code::build::{copy, load_word, read_special, store_word, system, write_special};
use crate::backend::code::{Item, Procedure};
use crate::ir::Globals;
use crate::target::abi::machine_state;
use crate::target::names::{CALL_ON_STACK, LOAD_FLOATS, SAVE_FLOATS, SWITCH_STACKS};
use crate::target::special::{CONTROL, PRIMASK, PSP, PSPLIM};
use crate::target::{AluOp, CallKind, Callee, Cond, Inst, Label, Op, Operand, Reg, SystemOp, Target};

/// In CONTROL.
const USES_PSP: u32 = 2;

/// The last two of `switch_stacks`' six arguments. C calls preserve both.
const TARGET: Reg = Reg(4);
const STATE: Reg = Reg(5);

// A soft-float archive may be linked into firmware that has an FPU, so these do not go through the encoder.
/// `vstmia r0!, {s16-s31}`; `vmrs r1, fpscr`; `str r1, [r0]`
const SAVING: [u16; 5] = [0xeca0, 0x8a10, 0xeef1, 0x1a10, 0x6001];
/// `vldmia r0!, {s16-s31}`; `ldr r1, [r0]`; `vmsr fpscr, r1`
const LOADING: [u16; 5] = [0xecb0, 0x8a10, 0x6801, 0xeee1, 0x1a10];

/// Those that the runtime names.
pub fn stubs(globals: &mut Globals, target: Target) -> Vec<Procedure> {
    let mut stubs = Vec::new();
    if globals.find(SWITCH_STACKS).is_some() {
        stubs.extend([switch_stacks(globals, target), call_on_stack(globals)]);
    }
    for (name, code) in [(SAVE_FLOATS, SAVING), (LOAD_FLOATS, LOADING)] {
        if globals.find(name).is_some() {
            let back = Item::Inst(Inst::new(Op::Jump(None, CallKind::C), &[], &[Reg::LR]));
            stubs.push(define(globals, name, code.map(Item::Halfword).into_iter().chain([back])));
        }
    }
    stubs
}

/// `(a, b, c, d, target, state)`: exchanges CONTROL, PSP and PSPLIM with `state`, and jumps to `target(a, b, c, d)`.
/// It passes through MSP, so that even an NMI finds a sound stack, and masks interrupts, so that no RTOS sees that.
fn switch_stacks(globals: &mut Globals, target: Target) -> Procedure {
    let [mask, old, new, control] = [Reg(6), Reg(8), Reg(10), Reg(11)];
    let mut code = vec![
        load_word(control, STATE, machine_state::CONTROL),
        read_special(mask, PRIMASK),
        read_special(old, CONTROL),
        store_word(old, STATE, machine_state::CONTROL),
        Inst::new(Op::Alu(AluOp::Bic, Operand::Imm(USES_PSP)), &[old], &[old]),
        system(SystemOp::MaskInterrupts),
        write_special(CONTROL, old),
        system(SystemOp::Isb),
    ];
    let limit = target.core().stack_limits.then_some((PSPLIM, machine_state::LIMIT));
    for (special, offset) in limit.into_iter().chain([(PSP, machine_state::POINTER)]) {
        code.extend([read_special(old, special), load_word(new, STATE, offset), store_word(old, STATE, offset)]);
        code.push(write_special(special, new));
    }
    code.extend([write_special(CONTROL, control), system(SystemOp::Isb), write_special(PRIMASK, mask)]);
    code.push(Inst::new(Op::Jump(None, CallKind::Cmm), &[], &[TARGET]));
    define(globals, SWITCH_STACKS, code.into_iter().map(Item::Inst))
}

/// `(argument, function, target, state)`: calls the C function, and goes on as `switch_stacks(result, state, ...)`.
fn call_on_stack(globals: &mut Globals) -> Procedure {
    let exchange = Callee::Public(globals.find_or_declare(SWITCH_STACKS));
    let code = [
        copy(TARGET, Reg(2)),
        copy(STATE, Reg(3)),
        Inst::new(Op::Call(None, CallKind::Cmm), &[Reg(0)], &[Reg(0), Reg(1)]),
        copy(Reg(1), STATE),
        Inst::new(Op::Jump(Some(exchange), CallKind::Cmm), &[], &[]),
    ];
    define(globals, CALL_ON_STACK, code.map(Item::Inst))
}

/// The first instructions of an image's handler of faults. The frame of a fault in a C stack is not on MSP.
pub fn divert_fault(globals: &mut Globals) -> Vec<Item> {
    if globals.find(SWITCH_STACKS).is_none() {
        return Vec::new();
    }
    let (on_main_stack, frame_is_on_psp) = (Label(0), Operand::Imm(4));
    vec![
        Item::Inst(Inst::new(Op::Alu(AluOp::And, frame_is_on_psp), &[Reg(0)], &[Reg::LR])),
        Item::Inst(Inst::new(Op::BranchIfZero(Cond::Eq, on_main_stack), &[], &[Reg(0)])),
        Item::Inst(Inst::new(Op::Jump(Some(runtime(globals, "report_fault_in_c")), CallKind::C), &[], &[])),
        Item::Label(on_main_stack),
    ]
}
