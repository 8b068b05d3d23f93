//! Shortens `tst` of one bit, or of the lowest bits, to a 16-bit shift into a dead register.
//!
//! ```text
//! tst r0, #4              lsls r1, r0, #29
//! bne 1f                  bmi 1f
//! ```

use super::graph::Code;
use crate::backend::mir::{Node, flag_readers};
use crate::target::{CompareOp, Cond, Inst, LOW_REGISTERS, Op, Operand, Reg, Shift, registers};

/// Runs of a block for each entry of its procedure.
const HOT: f32 = 16.0;

/// Runs before the frame is made, when a dead register may also be one that has to be saved for it. A hot loop repays
/// that, as an `it` is free after a 16-bit instruction.
pub fn shorten_hot_bit_tests(code: &mut Code) {
    let live_out = code.live_registers().live_out;
    for &block in code.order.iter().filter(|&&block| code.frequency[block] >= HOT) {
        shorten_in_block(&mut code.blocks[block].nodes, live_out[block] | Reg::CMM_SP.bit());
    }
}

pub fn shorten_bit_tests(code: &mut Code) {
    let live_out = code.live_registers().live_out;
    code.order.iter().for_each(|&block| shorten_in_block(&mut code.blocks[block].nodes, live_out[block]));
}

fn shorten_in_block(nodes: &mut [Node], mut live: u16) {
    for index in (0..nodes.len()).rev() {
        let inst = &nodes[index].inst;
        let scratch = registers(!live & LOW_REGISTERS).next();
        live = live & !inst.writes() | inst.reads();
        let Op::Compare(CompareOp::Tst, Operand::Imm(mask @ 1..0x8000_0000)) = inst.op else { continue };
        let Some(scratch) = scratch else { continue };
        let is_low_mask = mask & (mask + 1) == 0;
        let tests_zero = || flag_readers(&nodes[index + 1..]).all(|inst| matches!(inst.cond, Cond::Eq | Cond::Ne));
        if !(inst.uses[0].is_low() && (is_low_mask || mask.is_power_of_two()) && tests_zero()) {
            continue;
        }
        let shift = Op::Mov(Operand::Shifted(Shift::Lsl, mask.leading_zeros() as u8));
        nodes[index].inst = Inst::new(shift, &[scratch], &inst.uses).setting_flags().at(inst.span);
        if is_low_mask {
            continue;
        }
        // The one bit is now the sign.
        for node in &mut nodes[index + 1..] {
            if let Cond::Eq | Cond::Ne = node.inst.cond {
                node.inst.cond = if node.inst.cond == Cond::Eq { Cond::Pl } else { Cond::Mi };
            }
            if node.inst.writes_flags() {
                break;
            }
        }
    }
}
