//! The runtime's few procedures that Cmm cannot express, because they follow no calling convention.

use crate::backend::code::build::{branch, compare, copy, load_word, pop, push};
use crate::backend::code::{Item, Procedure};
use crate::ir::{Convention, Definition, Globals, Module};
use crate::options::{Options, Product};
use crate::target::abi::{CHECK_STUB, CSignature, GROW_IN_FRAME_STUB, RUNTIME_PREFIX, STACK_STUBS, context};
use crate::target::{AluOp, CallKind, Callee, Cond, Inst, Label, Op, Operand, Reg, names};

const R0: Reg = Reg(0);
const R1: Reg = Reg(1);

/// Where the interrupted instruction's address is in an exception frame.
const STACKED_PC: i32 = 24;

/// Defines the stubs' symbols, and appends their code.
pub fn add_stubs(procedures: &mut Vec<Procedure>, module: &mut Module, options: &Options) {
    if options.product != Product::Object {
        procedures.extend(STACK_STUBS.map(|name| grow(&mut module.globals, name)));
    }
    if options.product == Product::Image {
        procedures.push(fault(&mut module.globals));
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

fn fault(globals: &mut Globals) -> Procedure {
    let report = Inst::new(Op::Jump(Some(runtime(globals, "report_fault")), CallKind::C), &[], &[R0]);
    define(globals, names::FAULT, [load_word(R0, Reg::SP, STACKED_PC), report].map(Item::Inst))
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
