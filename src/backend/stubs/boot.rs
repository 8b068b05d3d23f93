//! An image's first instructions, and its handler of exceptions that have no other. Neither can count on a stack.

use super::{STACKED_PC, c_stacks, define, runtime};
use crate::backend::code::build::{
    add_constant, branch, compare, load_constant, load_word, store_word, system, write_special,
};
use crate::backend::code::{Item, Procedure};
use crate::ir::{Definition, Globals};
use crate::target::names::{self, EARLY_HOOK, STACK_BOTTOM, STACK_TOP, VECTOR_TABLE};
use crate::target::special::{BASEPRI, CONTROL, FAULTMASK, MSP, MSPLIM, PSPLIM};
use crate::target::{
    AluOp, CallKind, Callee, CompareOp, Cond, Constant, Feature, Flags, Inst, Label, Op, Operand, Reg, SystemOp, Target,
};

/// The system control space, and the offsets in it of the registers that start-up writes.
const SYSTEM_CONTROL: u32 = 0xe000_e000;
const SYSTICK_CONTROL: i32 = 0x10;
const CLEAR_ENABLED: i32 = 0x180;
const CLEAR_PENDING: i32 = 0x280;
/// The system control block is within that, and the rest count from there.
const BLOCK: i32 = 0xd00;
const INTERRUPT_CONTROL: i32 = 0x04;
const VTOR: i32 = 0x08;
const SLEEP_CONTROL: i32 = 0x10;
const CONFIGURATION: i32 = 0x14;
const SYSTICK_AND_PENDSV_PRIORITIES: i32 = 0x20;
const FAULT_STATUS: i32 = 0x28;
const COPROCESSOR_ACCESS: i32 = 0x88;
const FLOAT_CONTEXT_CONTROL: i32 = 0x234;
const FLOAT_DEFAULTS: i32 = 0x23c;

const UNPEND_SYSTICK_AND_PENDSV: u32 = 1 << 25 | 1 << 27;
/// Of unaligned accesses, and of division by zero.
const TRAPS: u32 = 1 << 3 | 1 << 4;
/// Exceptions keep sp a multiple of 8. The first Cortex-M3s start without it.
const ALIGNS_STACK: u32 = 1 << 9;
/// Exceptions save the FPU's registers, lazily.
const SAVES_FLOATS: u32 = 0xc000_0000;
/// Full access to coprocessors 10 and 11.
const FPU_ACCESS: u32 = 0xf << 20;
const STACK_LIMIT_FAULT: u32 = 1 << 20;

fn address(globals: &mut Globals, register: Reg, name: &str) -> Inst {
    load_constant(register, Constant::Address(globals.find_or_declare(name), 0))
}

/// No flag is live where the stubs use this or `change`, so they may have the short forms that set them.
fn number(register: Reg, number: u32) -> Inst {
    Inst { flags: Flags::Dead, ..load_constant(register, Constant::Word(number)) }
}

fn change(op: AluOp, register: Reg, by: u32) -> Inst {
    Inst { flags: Flags::Dead, ..Inst::new(Op::Alu(op, Operand::Imm(by)), &[register], &[register]) }
}

/// Puts the core as a reset leaves it, since a bootloader may have left it otherwise, but with interrupts masked.
/// Then it calls the program's hook, and goes on to the runtime's `reset`. It touches no RAM.
pub fn start(globals: &mut Globals, target: Target) -> Procedure {
    let [zero, value, base, word] = [0, 1, 2, 3].map(Reg);
    let limits = if target.core().stack_limits { &[MSPLIM, PSPLIM][..] } else { &[] };

    let mut before = vec![system(SystemOp::MaskInterrupts), number(zero, 0)];
    before.extend(limits.iter().chain(&[CONTROL, BASEPRI, FAULTMASK]).map(|&special| write_special(special, zero)));
    before.extend([number(base, SYSTEM_CONTROL), store_word(zero, base, SYSTICK_CONTROL), number(value, u32::MAX)]);
    before.extend(add_constant(word, base, 4 * target.core().interrupts.div_ceil(32) as i32));

    let next_word = Label(0);
    let mut rest = vec![change(AluOp::Sub, word, 4)];
    rest.extend([CLEAR_ENABLED, CLEAR_PENDING].map(|offset| store_word(value, word, offset)));
    rest.extend([compare(word, base), branch(next_word).when(Cond::Ne)]);
    rest.extend(add_constant(base, base, BLOCK));
    rest.extend([number(value, UNPEND_SYSTICK_AND_PENDSV), store_word(value, base, INTERRUPT_CONTROL)]);
    rest.extend([SLEEP_CONTROL, SYSTICK_AND_PENDSV_PRIORITIES].map(|offset| store_word(zero, base, offset)));
    rest.extend([
        load_word(value, base, CONFIGURATION),
        change(AluOp::Bic, value, TRAPS),
        change(AluOp::Orr, value, ALIGNS_STACK),
    ]);
    rest.push(store_word(value, base, CONFIGURATION));
    rest.extend([address(globals, value, VECTOR_TABLE), store_word(value, base, VTOR)]);
    rest.extend([load_word(value, value, 0), write_special(MSP, value)]);
    if target.core().stack_limits {
        rest.extend([address(globals, value, STACK_BOTTOM), write_special(MSPLIM, value)]);
    }
    if target.has(Feature::Fpu) {
        rest.extend([number(value, FPU_ACCESS), store_word(value, base, COPROCESSOR_ACCESS)]);
        rest.extend([number(value, SAVES_FLOATS), store_word(value, base, FLOAT_CONTEXT_CONTROL)]);
        rest.extend([store_word(zero, base, FLOAT_DEFAULTS), system(SystemOp::Dsb)]);
    }
    // For CONTROL and the FPU. `reset` has a barrier for the other stores before it unmasks interrupts.
    rest.push(system(SystemOp::Isb));
    let hook = globals.find(EARLY_HOOK).filter(|&hook| globals.symbols[hook].definition == Definition::Procedure);
    rest.extend(hook.map(|hook| Inst::new(Op::Call(Some(Callee::Public(hook)), CallKind::C), &[], &[])));
    rest.push(Inst::new(Op::Jump(Some(runtime(globals, "reset")), CallKind::C), &[], &[]));
    let items =
        before.into_iter().map(Item::Inst).chain([Item::Label(next_word)]).chain(rest.into_iter().map(Item::Inst));
    define(globals, names::START, items)
}

/// Gives `report_fault` the address of the interrupted instruction. If the machine stack has overflowed, that may not
/// have been saved: it gives an odd number instead, and the stack from its top again.
pub fn fault(globals: &mut Globals, target: Target) -> Procedure {
    let (argument, has_frame, report) = (Reg(0), Label(1), Label(2));
    let mut overflow = if target.core().stack_limits {
        let status = Constant::Word(SYSTEM_CONTROL + (BLOCK + FAULT_STATUS) as u32);
        let test = Inst::new(Op::Compare(CompareOp::Tst, Operand::Imm(STACK_LIMIT_FAULT)), &[], &[argument]);
        vec![load_constant(argument, status), load_word(argument, argument, 0), test, branch(has_frame).when(Cond::Eq)]
    } else {
        vec![address(globals, argument, STACK_BOTTOM), compare(Reg::SP, argument), branch(has_frame).when(Cond::Hs)]
    };
    overflow.extend([
        address(globals, argument, STACK_TOP),
        write_special(MSP, argument),
        number(argument, 1),
        branch(report),
    ]);
    let jump = Inst::new(Op::Jump(Some(runtime(globals, "report_fault")), CallKind::C), &[], &[argument]);
    let rest = [
        Item::Label(has_frame),
        Item::Inst(load_word(argument, Reg::SP, STACKED_PC)),
        Item::Label(report),
        Item::Inst(jump),
    ];
    let items = c_stacks::divert_fault(globals).into_iter().chain(overflow.into_iter().map(Item::Inst)).chain(rest);
    define(globals, names::FAULT, items)
}
