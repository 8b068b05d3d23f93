//! Constructors of the instructions that the back end adds once registers are allocated.

use crate::target::{
    Address, AluOp, CompareOp, Constant, Inst, Label, Op, Operand, Reg, Size, SystemOp, fits_addition, move_immediate,
    registers,
};

pub fn copy(to: Reg, from: Reg) -> Inst {
    Inst::new(Op::Mov(Operand::Reg), &[to], &[from])
}

pub fn compare(first: Reg, second: Reg) -> Inst {
    Inst::new(Op::Compare(CompareOp::Cmp, Operand::Reg), &[], &[first, second])
}

pub fn branch(target: Label) -> Inst {
    Inst::new(Op::Branch(target), &[], &[])
}

pub fn load_constant(register: Reg, constant: Constant) -> Inst {
    let op = match constant {
        Constant::Word(word) => move_immediate(word).unwrap_or(Op::Literal(constant)),
        Constant::Label(label) => Op::AddressOf(label),
        Constant::Address(..) => Op::Literal(constant),
    };
    Inst::new(op, &[register], &[])
}

pub fn load_word(register: Reg, base: Reg, offset: i32) -> Inst {
    Inst::new(Op::Load { size: Size::Word, signed: false, address: Address::Offset(offset) }, &[register], &[base])
}

pub fn store_word(register: Reg, base: Reg, offset: i32) -> Inst {
    Inst::new(Op::Store { size: Size::Word, address: Address::Offset(offset) }, &[], &[base, register])
}

pub fn system(op: SystemOp) -> Inst {
    Inst::new(Op::System(op), &[], &[])
}

pub fn read_special(to: Reg, special: u8) -> Inst {
    Inst::new(Op::System(SystemOp::ReadSpecial(special)), &[to], &[])
}

pub fn write_special(special: u8, from: Reg) -> Inst {
    Inst::new(Op::System(SystemOp::WriteSpecial(special)), &[], &[from])
}

pub fn push(set: u16) -> Inst {
    let uses: Vec<Reg> = std::iter::once(Reg::SP).chain(registers(set)).collect();
    Inst::new(Op::Push, &[Reg::SP], &uses)
}

pub fn pop(set: u16) -> Inst {
    let defs: Vec<Reg> = registers(set).chain([Reg::SP]).collect();
    Inst::new(Op::LoadMultiple { write_back: true }, &defs, &[Reg::SP])
}

/// Leaves the flags alone. A large constant is added eight bits at a time, high ones first, so sp stays aligned.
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

pub fn move_sp(bytes: i32) -> Vec<Inst> {
    if bytes == 0 { Vec::new() } else { add_constant(Reg::SP, Reg::SP, bytes) }
}
