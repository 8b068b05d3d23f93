//! The instructions of a wipe.
//!
//! ```text
//!     sub sp, #depth            @ nothing is written below sp, and sp stays put, so unwinding works throughout
//!     movs r2, #0 ...           @ registers first: an interrupt during the stores then saves no secret
//!     str r2, [sp, #4] ...      @ the words that do not fill an iteration
//!     add r3, sp, #8
//!     add r12, sp, #end
//! 1:  str r2, [r3, #0] ... str r2, [r3, #60]
//!     adds r3, #64
//!     cmp r3, r12
//!     bne 1b
//!     add sp, #depth
//! ```
//!
//! On the M3 and M4 a `str` takes one cycle and needs one register of zeros; an `stm` takes one more than its words.

use super::exits::{at_span, core_registers, signature};
use super::residue::{Residue, singles_among};
use crate::backend::code::build::{add_constant, branch, compare, copy, move_sp, store_word};
use crate::backend::code::{Item, Procedure};
use crate::ir::SystemOp;
use crate::options::{Options, tuning};
use crate::target::abi::CPlace;
use crate::target::special::APSR;
use crate::target::{AluOp, Cond, Flags, Inst, Op, Operand, Reg, Vfp};

/// A C result takes at most r0 and r1.
const ZERO: Reg = Reg(2);
const CURSOR: Reg = Reg(3);
const END: Reg = Reg::IP;

/// NZCV and QC; the cumulative exceptions. The rest of FPSCR is its caller's choice of modes.
const FLOAT_FLAGS: [u32; 2] = [0xf800_0000, 0x9f];

/// No stack is deeper, and any offset within it fits an `i32`.
const DEEPEST: u32 = 0x7fff_fffc;

/// Puts a wipe before the return at `item`. It leaves the highest `spared` bytes of the frame.
pub fn insert(procedure: &mut Procedure, item: usize, residue: Residue, spared: u32, options: &Options) {
    let Item::Inst(Inst { span, .. }) = procedure.items[item] else { unreachable!("an exit is an instruction") };
    let depth = residue.depth.min(DEEPEST).next_multiple_of(4) as i32;
    let bytes = depth - spared as i32;
    let lowered = if bytes == 0 { 0 } else { depth };
    let step = tuning::WIPE_STEP[options.level];
    // A loop of fewer than three iterations is hardly shorter than its stores.
    let unrolled = if bytes < 3 * step { bytes } else { bytes % step };
    let stores = |base: Reg, bytes: i32| (0..bytes).step_by(4).map(move |offset| store_word(ZERO, base, offset));

    let mut insts = move_sp(-lowered);
    insts.extend(clear_registers(residue, &signature(procedure).results, options));
    insts.extend(stores(Reg::SP, unrolled));
    let mut items: Vec<Item> = at_span(insts, span).collect();
    if unrolled < bytes {
        let again = procedure.unused_label();
        let bounds = [add_constant(CURSOR, Reg::SP, unrolled), add_constant(END, Reg::SP, bytes)];
        items.extend(at_span(bounds.concat(), span));
        items.push(Item::Label(again));
        let advance = Inst::new(Op::Alu(AluOp::Add, Operand::Imm(step as u32)), &[CURSOR], &[CURSOR]).setting_flags();
        let body = stores(CURSOR, step).chain([advance, compare(CURSOR, END), branch(again).when(Cond::Ne)]);
        items.extend(at_span(body.collect(), span));
    }
    items.extend(at_span(move_sp(lowered), span));
    procedure.items.splice(item..item, items);
    procedure.wiped_bytes = depth as u32;
}

/// Clears the scratch registers and the flags. lr needs no clearing: it holds the return address by now.
fn clear_registers(residue: Residue, results: &[CPlace], options: &Options) -> Vec<Inst> {
    let mut insts = Vec::new();
    if residue.float_flags {
        insts.push(Inst::new(Op::Vfp(Vfp::ReadStatus), &[ZERO], &[]));
        insts.extend(FLOAT_FLAGS.map(|bits| Inst::new(Op::Alu(AluOp::Bic, Operand::Imm(bits)), &[ZERO], &[ZERO])));
        insts.push(Inst::new(Op::Vfp(Vfp::WriteStatus), &[], &[ZERO]));
    }
    let kept = core_registers(results);
    assert!(!kept.contains(&ZERO), "a C procedure has at most two words of results");
    for register in [Reg(0), Reg(1), ZERO].into_iter().filter(|register| !kept.contains(register)) {
        insts.push(Inst { flags: Flags::Dead, ..Inst::new(Op::Mov(Operand::Imm(0)), &[register], &[]) });
    }
    insts.push(copy(END, ZERO));
    // An addition sets all of NZCV.
    insts.push(Inst::new(Op::Alu(AluOp::Add, Operand::Imm(0)), &[CURSOR], &[ZERO]).setting_flags());
    if residue.sticky_flags {
        let write = if options.target.dsp { Op::WriteFlags } else { Op::System(SystemOp::WriteSpecial(APSR)) };
        insts.push(Inst::new(write, &[], &[ZERO]));
    }
    let singles = residue.singles & !singles_among(results);
    for pair in 0..8 {
        insts.extend(match singles >> (2 * pair) & 3 {
            0 => None,
            3 => Some(Inst::new(Op::Vfp(Vfp::FromCorePair(pair)), &[], &[ZERO, ZERO])),
            half => Some(Inst::new(Op::Vfp(Vfp::FromCore(2 * pair + u8::from(half == 2))), &[], &[ZERO])),
        });
    }
    insts
}
