//! Leaks planted in machine code, each beside the nearest code that does not leak.

use super::{Sink, check};
use crate::backend::code::{Item, Procedure};
use crate::ir::{Convention, FloatOp, Precision, Size, Symbol};
use crate::pipeline::testing::{inst, options};
use crate::target::{
    Address, AluOp, CallKind, Callee, CompareOp, Cond, Cpu, Inst, Label, Op, Operand, Reg, Shift, Vfp,
};

const SP: u32 = Reg::SP.0;
const END: Label = Label(0);

fn mov(to: u32, from: u32) -> Inst {
    inst(Op::Mov(Operand::Reg), &[to], &[from])
}

fn cmp(register: u32) -> Inst {
    inst(Op::Compare(CompareOp::Cmp, Operand::Imm(0)), &[], &[register])
}

fn cbz(register: u32) -> Inst {
    inst(Op::BranchIfZero(Cond::Eq, END), &[], &[register])
}

fn branch(cond: Cond) -> Inst {
    inst(Op::Branch(END), &[], &[]).when(cond)
}

fn load(to: u32, base: u32, offset: i32) -> Inst {
    inst(Op::Load { size: Size::Word, signed: false, address: Address::Offset(offset) }, &[to], &[base])
}

fn store(from: u32, base: u32, offset: i32) -> Inst {
    inst(Op::Store { size: Size::Word, address: Address::Offset(offset) }, &[], &[base, from])
}

fn spill(mut access: Inst) -> Inst {
    access.memory.spill = true;
    access
}

fn lower(pointer: u32, bytes: u32) -> Inst {
    inst(Op::Alu(AluOp::Sub, Operand::Imm(bytes)), &[pointer], &[pointer])
}

/// Calls the second procedure with r0 and r1, for a result in r0.
fn call() -> Inst {
    inst(Op::Call(Some(Callee::Linked(Symbol::from_u32(1))), CallKind::Cmm), &[0, 7], &[0, 1, 7])
}

fn procedure(number: u32, body: impl IntoIterator<Item = Item>) -> Procedure {
    let leave = inst(Op::Jump(None, CallKind::Cmm), &[], &[0, 7, Reg::LR.0]);
    let items = [Item::LinkedEntry].into_iter().chain(body).chain([Item::Label(END), Item::Inst(leave)]);
    Procedure::new(Symbol::from_u32(number), &format!("procedure{number}"), Convention::Cmm, items.collect())
}

fn items(code: &[Inst]) -> impl Iterator<Item = Item> + '_ {
    code.iter().cloned().map(Item::Inst)
}

/// How `code` leaks, if r0 is secret when it starts.
fn leak_with(cpu: Cpu, code: impl Iterator<Item = Item>, callee: &[Inst]) -> Option<Sink> {
    let classify = Item::Inst(inst(Op::Secrecy { secret: true }, &[0], &[0]));
    let procedures = [procedure(0, [classify].into_iter().chain(code)), procedure(1, items(callee))];
    let mut options = options(crate::options::Level::O2);
    options.target.cpu = cpu;
    check(&procedures, &options).err().map(|leak| leak.sink)
}

fn leak(code: &[Inst]) -> Option<Sink> {
    leak_with(Cpu::M4, items(code), &[])
}

#[test]
fn a_select_may_be_predicated_but_not_a_branch() {
    assert_eq!(leak(&[cmp(0), mov(1, 2).when(Cond::Ne)]), None);
    assert_eq!(leak(&[cmp(0), branch(Cond::Eq), mov(1, 2)]), Some(Sink::Branch));
    assert_eq!(leak(&[cmp(0), load(1, 2, 0).when(Cond::Ne)]), Some(Sink::Branch));
    assert_eq!(leak(&[cmp(0), mov(1, 2).when(Cond::Ne), cbz(1)]), Some(Sink::Branch));
}

#[test]
fn only_a_plain_move_may_have_a_secret_condition() {
    let under = |tested, op, uses: &[u32]| leak(&[cmp(tested), inst(op, &[1], uses).when(Cond::Ne)]);
    assert_eq!(under(0, Op::Mov(Operand::Imm(255)), &[]), None);
    for (op, uses) in [
        (Op::Mov(Operand::Imm(0x1fc0)), &[][..]),
        (Op::Mov(Operand::Shifted(Shift::Lsl, 3)), &[2]),
        (Op::Mvn(Operand::Reg), &[2]),
        (Op::Alu(AluOp::Add, Operand::Reg), &[1, 2]),
    ] {
        assert_eq!((under(0, op.clone(), uses), under(3, op, uses)), (Some(Sink::Predicate), None));
    }
}

#[test]
fn only_both_arms_overwrite_a_secret() {
    assert_eq!(leak(&[cmp(1), mov(0, 2).when(Cond::Eq), mov(0, 3).when(Cond::Ne), cbz(0)]), None);
    assert_eq!(leak(&[cmp(1), mov(0, 2).when(Cond::Eq), cbz(0)]), Some(Sink::Branch));
    assert_eq!(leak(&[cmp(1), mov(0, 2).when(Cond::Eq), cmp(2), mov(0, 3).when(Cond::Ne), cbz(0)]), Some(Sink::Branch));
}

#[test]
fn each_flag_has_its_own_source() {
    assert_eq!(leak(&[cmp(0), mov(1, 2).setting_flags(), branch(Cond::Eq)]), None);
    assert_eq!(leak(&[cmp(0), mov(1, 2).setting_flags(), branch(Cond::Lo)]), Some(Sink::Branch));
    let spread_carry = || inst(Op::Alu(AluOp::Sbc, Operand::Reg), &[0], &[0, 0]);
    assert_eq!(leak(&[cmp(1), spread_carry(), cbz(0)]), None);
    assert_eq!(leak(&[cmp(0), spread_carry(), cbz(0)]), Some(Sink::Branch));
}

#[test]
fn addresses_and_targets_are_observed() {
    assert_eq!(leak(&[store(0, 1, 0)]), None);
    assert_eq!(leak(&[store(1, 0, 0)]), Some(Sink::Address));
    let indexed = Op::Load { size: Size::Byte, signed: false, address: Address::Indexed(0) };
    assert_eq!(leak(&[inst(indexed, &[2], &[1, 0])]), Some(Sink::Address));
    assert_eq!(leak(&[inst(Op::Table([END].into()), &[1], &[0])]), Some(Sink::Branch));
    assert_eq!(leak(&[inst(Op::Call(None, CallKind::C), &[], &[0, 1])]), None);
    assert_eq!(leak(&[inst(Op::Call(None, CallKind::C), &[], &[1, 0])]), Some(Sink::CallTarget));
}

#[test]
fn variable_time_depends_on_the_core() {
    let multiply = [inst(Op::MulLong { signed: false }, &[2, 3], &[0, 1])];
    assert_eq!(leak(&multiply), None);
    assert_eq!(leak_with(Cpu::M3, items(&multiply), &[]), Some(Sink::VariableTime));
    assert_eq!(leak(&[inst(Op::Div { signed: false }, &[2], &[1, 0])]), Some(Sink::VariableTime));
}

#[test]
fn secrets_pass_through_the_fpu() {
    let put = || inst(Op::Vfp(Vfp::FromCore(3)), &[], &[0]);
    let get = |from| inst(Op::Vfp(Vfp::ToCore(from)), &[1], &[]);
    assert_eq!(leak(&[put(), get(2), cbz(1)]), None);
    assert_eq!(leak(&[put(), get(3), cbz(1)]), Some(Sink::Branch));
    let root = |precision| inst(Op::Vfp(Vfp::Compute { op: FloatOp::Sqrt, precision, d: 0, n: 0, m: 1 }), &[], &[]);
    assert_eq!(leak(&[put(), root(Precision::Single)]), None);
    assert_eq!(leak(&[put(), root(Precision::Double)]), Some(Sink::VariableTime));
}

#[test]
fn spill_slots_are_followed_and_other_memory_is_not() {
    for pointer in [SP, Reg::CMM_SP.0] {
        let (save, reload) = (|from| spill(store(from, pointer, -4)), || spill(load(1, pointer, 4)));
        assert_eq!(leak(&[save(0), lower(pointer, 8), call(), reload(), cbz(1)]), Some(Sink::Branch));
        assert_eq!(leak(&[save(0), save(2), lower(pointer, 8), call(), reload(), cbz(1)]), None);
        assert_eq!(leak(&[store(0, pointer, -4), load(1, pointer, -4), cbz(1)]), None);
    }
}

#[test]
fn callees_are_judged_by_each_calls_arguments() {
    let leak = |code: &[Inst], callee: &[Inst]| leak_with(Cpu::M4, items(code), callee);
    assert_eq!(leak(&[call()], &[cbz(1)]), None);
    assert_eq!(leak(&[call()], &[cbz(0)]), Some(Sink::Callee));
    assert_eq!(leak(&[call(), cbz(0)], &[]), Some(Sink::Branch));
    assert_eq!(leak(&[call(), mov(0, 2), call(), cbz(0)], &[]), None);
    let mut secret_load = load(0, 1, 0);
    secret_load.memory.secret = true;
    assert_eq!(leak(&[mov(0, 2), call(), cbz(0)], &[secret_load]), Some(Sink::Branch));
}

#[test]
fn code_after_a_call_through_a_pointer_is_checked() {
    let calling = |after| {
        let jump = [spill(store(0, 7, 4)), inst(Op::Jump(None, CallKind::Cmm), &[7], &[7, 2])];
        let rest = [spill(load(1, 7, 4)), cbz(1)];
        leak_with(Cpu::M4, items(&jump).chain(after).chain(items(&rest)), &[])
    };
    assert_eq!(calling(None), None);
    assert_eq!(calling(Some(Item::AfterCall)), Some(Sink::Branch));
}

#[test]
fn a_secret_travels_round_a_loop() {
    let looping = |source| {
        let body = [cbz(2), mov(2, 1), mov(1, source), inst(Op::Branch(Label(1)), &[], &[])];
        leak_with(Cpu::M4, [Item::Label(Label(1))].into_iter().chain(items(&body)), &[])
    };
    assert_eq!(looping(3), None);
    assert_eq!(looping(0), Some(Sink::Branch));
}

#[test]
fn declassifying_ends_secrecy() {
    assert_eq!(leak(&[inst(Op::Secrecy { secret: false }, &[1], &[0]), cbz(1)]), None);
    assert_eq!(leak(&[inst(Op::Secrecy { secret: false }, &[1], &[0]), cbz(0)]), Some(Sink::Branch));
}
