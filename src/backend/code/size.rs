//! How many bytes an instruction on physical registers is likely to take. Only the assembler knows for certain, so
//! nothing but the size of the code may depend on this.

use crate::target::{
    Address, AluOp, CompareOp, Cond, FlagUse, Flags, Inst, LOW_REGISTERS, Narrow, Op, Operand, Reg, Size,
    is_narrow_word_access, set_of,
};

/// A short branch, an `it`, or any other 16-bit instruction.
pub const NARROW: u32 = 2;
pub const WIDE: u32 = 4;

impl Inst {
    /// Without any `it`, literal or table. A branch is taken to be near.
    pub fn bytes(&self, flags_are_live: bool) -> u32 {
        match self.op {
            Op::Bind { .. } => 0,
            Op::Secrecy { .. } if self.defs == self.uses => 0,
            Op::Intrinsic(intrinsic) if intrinsic.before_sel().is_some() => 2 * WIDE,
            _ if self.is_narrow(flags_are_live) => NARROW,
            _ => WIDE,
        }
    }

    /// The same in finished code, where the instruction itself says whether the flags are live.
    pub fn finished_bytes(&self) -> u32 {
        self.bytes(self.flags == Flags::Keep)
    }

    fn is_narrow(&self, flags_are_live: bool) -> bool {
        let operands = set_of(&self.defs) | set_of(&self.uses);
        let is_low_but = |others: u16| operands & !(LOW_REGISTERS | others) == 0;
        let (is_low, sets) = (is_low_but(0), self.flags == Flags::Set);
        let overwrites = |count| self.defs.first().is_some_and(|def| self.uses.iter().take(count).any(|at| at == def));
        match self.op {
            Op::Mov(Operand::Reg) => return !sets || is_low,
            Op::Alu(AluOp::Add, Operand::Reg) if !sets && overwrites(2) => return true,
            Op::Alu(op @ (AluOp::Add | AluOp::Sub), Operand::Imm(bytes)) if self.uses[0] == Reg::SP => {
                let is_in_reach = if overwrites(1) { bytes < 512 } else { op == AluOp::Add && bytes < 1024 };
                return is_in_reach && bytes % 4 == 0 && is_low_but(Reg::SP.bit()) && !sets;
            }
            Op::Load { size: Size::Word, address: Address::Offset(offset), .. } => {
                return is_narrow_word_access(self.defs[0], self.uses[0], offset);
            }
            Op::Store { size: Size::Word, address: Address::Offset(offset) } => {
                return is_narrow_word_access(self.uses[1], self.uses[0], offset);
            }
            Op::Push => return is_low_but(Reg::SP.bit() | Reg::LR.bit()),
            Op::LoadMultiple { write_back: true } if self.uses[0] == Reg::SP => {
                return is_low_but(Reg::SP.bit() | Reg::PC.bit());
            }
            Op::LoadMultiple { .. } | Op::StoreMultiple { .. } => return is_low && self.defs.contains(&self.uses[0]),
            Op::Alu(AluOp::Rsb, Operand::Reg) => return is_low && (sets || !flags_are_live),
            Op::Literal(_) => return is_low,
            Op::Compare(CompareOp::Cmp, Operand::Reg) | Op::Call(None, _) | Op::Jump(None, _) => return true,
            Op::Branch(_) | Op::Trap | Op::FrameMap(_) | Op::Secrecy { .. } => return true,
            _ => {}
        }
        // The 16-bit forms set the flags outside an IT block, and leave them inside one.
        let record = self.record();
        let suits_flags = !matches!(record.flags, FlagUse::Optional | FlagUse::Carry)
            || if self.cond == Cond::Always { sets || !flags_are_live } else { !sets };
        let suits_registers = match record.narrow {
            Narrow::Low | Narrow::LowOrInPlace => true,
            Narrow::InPlace => overwrites(1),
            Narrow::Commuting => overwrites(2),
            Narrow::Either | Narrow::Same => false,
        };
        is_low && suits_flags && suits_registers
    }
}
