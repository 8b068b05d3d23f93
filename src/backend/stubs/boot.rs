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
    CallKind, Callee, CompareOp, Cond, Constant, Feature, Inst, Label, Op, Operand, Reg, SystemOp, Target,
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
const SYSTICK_AND_PENDSV_PRIORITIES: i32 = 0x20;
const FAULT_STATUS: i32 = 0x28;
const COPROCESSOR_ACCESS: i32 = 0x88;

const UNPEND_SYSTICK_AND_PENDSV: u32 = 1 << 25 | 1 << 27;
/// Full access to coprocessors 10 and 11.
const FPU_ACCESS: u32 = 0xf << 20;
const STACK_LIMIT_FAULT: u32 = 1 << 20;

fn address(globals: &mut Globals, register: Reg, name: &str) -> Inst {
    load_constant(register, Constant::Address(globals.find_or_declare(name), 0))
}

/// Puts the core as a reset leaves it, since a bootloader may have left it otherwise, but with interrupts masked.
/// Then it calls the program's hook, and goes on to the runtime's `reset`. It touches no RAM.
pub fn start(globals: &mut Globals, target: Target) -> Procedure {
    let [zero, value, base, word] = [0, 1, 2, 3].map(Reg);
    let number = |register, number| load_constant(register, Constant::Word(number));
    let limits = if target.core().stack_limits { &[MSPLIM, PSPLIM][..] } else { &[] };

    let mut before = vec![system(SystemOp::MaskInterrupts), number(zero, 0)];
    before.extend(limits.iter().chain(&[CONTROL, BASEPRI, FAULTMASK]).map(|&special| write_special(special, zero)));
    before.extend([number(base, SYSTEM_CONTROL), store_word(zero, base, SYSTICK_CONTROL), number(value, u32::MAX)]);
    before.extend(add_constant(word, base, 4 * target.core().interrupts.div_ceil(32) as i32));

    let next_word = Label(0);
    let mut rest = add_constant(word, word, -4);
    rest.extend([CLEAR_ENABLED, CLEAR_PENDING].map(|offset| store_word(value, word, offset)));
    rest.extend([compare(word, base), branch(next_word).when(Cond::Ne)]);
    rest.extend(add_constant(base, base, BLOCK));
    rest.extend([number(value, UNPEND_SYSTICK_AND_PENDSV), store_word(value, base, INTERRUPT_CONTROL)]);
    rest.extend([SLEEP_CONTROL, SYSTICK_AND_PENDSV_PRIORITIES].map(|offset| store_word(zero, base, offset)));
    rest.extend([address(globals, value, VECTOR_TABLE), store_word(value, base, VTOR)]);
    rest.extend([load_word(value, value, 0), write_special(MSP, value)]);
    if target.core().stack_limits {
        rest.extend([address(globals, value, STACK_BOTTOM), write_special(MSPLIM, value)]);
    }
    if target.has(Feature::Fpu) {
        rest.extend([number(value, FPU_ACCESS), store_word(value, base, COPROCESSOR_ACCESS)]);
    }
    rest.extend([SystemOp::Dsb, SystemOp::Isb].map(system));
    let hook = globals.find(EARLY_HOOK).filter(|&hook| globals.symbols[hook].definition == Definition::Procedure);
    rest.extend(hook.map(|hook| Inst::new(Op::Call(Some(Callee::Public(hook)), CallKind::C), &[], &[])));
    rest.push(Inst::new(Op::Jump(Some(runtime(globals, "reset")), CallKind::C), &[], &[]));
    let items =
        before.into_iter().map(Item::Inst).chain([Item::Label(next_word)]).chain(rest.into_iter().map(Item::Inst));
    define(globals, names::START, items)
}

/// Gives `report_fault` the address of the interrupted instruction. If the machine stack has overflowed, that may not
/// have been saved, and the report needs the stack from its top again.
pub fn fault(globals: &mut Globals, target: Target) -> Procedure {
    let (first, second, overflowed) = (Reg(0), Reg(1), Label(1));
    let mut items = c_stacks::divert_fault(globals);
    let mut code = if target.core().stack_limits {
        let status = SYSTEM_CONTROL + (BLOCK + FAULT_STATUS) as u32;
        let test = Inst::new(Op::Compare(CompareOp::Tst, Operand::Imm(STACK_LIMIT_FAULT)), &[], &[first]);
        vec![
            load_constant(first, Constant::Word(status)),
            load_word(first, first, 0),
            test,
            branch(overflowed).when(Cond::Ne),
        ]
    } else {
        vec![address(globals, first, STACK_BOTTOM), compare(Reg::SP, first), branch(overflowed).when(Cond::Lo)]
    };
    let jump =
        |globals: &mut Globals, name, uses| Inst::new(Op::Jump(Some(runtime(globals, name)), CallKind::C), &[], uses);
    let with_address = [first];
    code.extend([load_word(first, Reg::SP, STACKED_PC), jump(globals, "report_fault", &with_address)]);
    items.extend(code.into_iter().map(Item::Inst).chain([Item::Label(overflowed)]));
    items.extend(
        [address(globals, second, STACK_TOP), write_special(MSP, second), jump(globals, "report_overflow", &[])]
            .map(Item::Inst),
    );
    define(globals, names::FAULT, items)
}
