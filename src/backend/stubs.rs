//! The runtime's few procedures that Cmm cannot express, because they follow no calling convention.

use crate::backend::code::{Item, Procedure};
use crate::base::source::Span;
use crate::ir::{Convention, Definition, Globals, Module, Size};
use crate::options::{Options, Product};
use crate::target::abi::{CHECK_STUB, CSignature, GROW_IN_FRAME_STUB, RUNTIME_PREFIX, STACK_STUBS, context};
use crate::target::{Address, AluOp, CallKind, Callee, CompareOp, Cond, Inst, Label, Op, Operand, Reg, names};

const R0: Reg = Reg(0);
const R1: Reg = Reg(1);

/// What C may destroy and a stack check may not; r12 keeps the machine stack aligned.
const SAVED: [Reg; 6] = [R0, R1, Reg(2), Reg(3), Reg::IP, Reg::LR];
const SAVED_BYTES: u32 = 4 * SAVED.len() as u32;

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
    let find_context = |to: Reg, above: u32| match name == GROW_IN_FRAME_STUB {
        true => load(to, above as i32),
        false => Inst::new(Op::Alu(AluOp::Add, Operand::Imm(above)), &[to], &[Reg::SP]),
    };
    let (failed, too_low) = (Label(0), Label(1));
    let check = [
        load(Reg::IP, context::SP_LIM),
        Inst::new(Op::Compare(CompareOp::Cmp, Operand::Reg), &[], &[Reg::CMM_SP, Reg::IP]),
        Inst::new(Op::Branch(too_low), &[], &[]).when(Cond::Mi),
        Inst::new(Op::Jump(None, CallKind::C), &[], &[Reg::LR]),
    ];
    let check = check.map(Item::Inst).into_iter().chain([Item::Label(too_low)]).filter(|_| name == CHECK_STUB);
    let restored = [&SAVED[..SAVED.len() - 1], &[Reg::PC, Reg::SP]].concat();
    let succeed = [
        Inst::new(Op::Push, &[Reg::SP], &[&[Reg::SP], &SAVED[..]].concat()),
        copy(R0, Reg::CMM_SP),
        find_context(R1, SAVED_BYTES),
        Inst::new(Op::Call(Some(runtime(globals, "grow_stack")), CallKind::C), &[R0], &[R0, R1]),
        Inst::new(Op::BranchIfZero(Cond::Eq, failed), &[], &[R0]),
        copy(Reg::CMM_SP, R0),
        Inst::new(Op::LoadMultiple { write_back: true }, &restored, &[Reg::SP]),
    ];
    // `overflow` reads Sp[0] as any procedure does, so Sp must be some valid address.
    let fail = [
        find_context(Reg::CMM_SP, SAVED_BYTES),
        copy(Reg::SP, Reg::CMM_SP),
        Inst::new(Op::Jump(Some(runtime(globals, "overflow")), CallKind::Cmm), &[], &[Reg::CMM_SP]),
    ];
    let items = check.chain(succeed.map(Item::Inst)).chain([Item::Label(failed)]).chain(fail.map(Item::Inst));
    define(globals, name, items, SAVED_BYTES)
}

fn fault(globals: &mut Globals) -> Procedure {
    let report = Inst::new(Op::Jump(Some(runtime(globals, "report_fault")), CallKind::C), &[], &[R0]);
    define(globals, names::FAULT, [load(R0, STACKED_PC), report].map(Item::Inst), 0)
}

fn copy(to: Reg, from: Reg) -> Inst {
    Inst::new(Op::Mov(Operand::Reg), &[to], &[from])
}

fn load(to: Reg, above_sp: i32) -> Inst {
    Inst::new(Op::Load { size: Size::Word, signed: false, address: Address::Offset(above_sp) }, &[to], &[Reg::SP])
}

fn runtime(globals: &mut Globals, name: &str) -> Callee {
    Callee::Public(globals.find_or_declare(&format!("{RUNTIME_PREFIX}{name}")))
}

fn define(globals: &mut Globals, name: &str, code: impl IntoIterator<Item = Item>, machine_frame: u32) -> Procedure {
    let symbol = globals.find_or_declare(name);
    globals.symbols[symbol].definition = Definition::Procedure;
    globals.symbols[symbol].exported = true;
    Procedure {
        symbol,
        name: name.to_owned(),
        span: Span::default(),
        convention: Convention::C(CSignature::new(&[], &[], false)),
        items: [Item::PublicEntry].into_iter().chain(code).collect(),
        variables: Default::default(),
        machine_frame,
        saved_bytes: 0,
        wiped_bytes: 0,
        stack_need: Some(0),
        jumps_indirectly: false,
        clobbers: 0,
    }
}
