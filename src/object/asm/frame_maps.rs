//! The short forms of frame maps. `docs/architecture.md` has the format, and `runtime/roots.cmm` reads it.

use crate::ir::FrameMap;
use crate::target::{CompareOp, Inst, Op, Operand, Reg};

/// The upper bytes of `cmp r6, #pattern` and `cmp r7, #words`. Straight after a call, code seldom has either.
pub const WITH_ROOTS: u32 = 0x2e;
pub const ROOTLESS: u32 = 0x2f;

/// The one instruction that stands for a map, unless it needs the long form.
pub fn short_form(map: Option<&FrameMap>) -> Option<Inst> {
    let (form, byte) = match map.filter(|map| map.words <= u16::MAX.into()) {
        None => (WITH_ROOTS, 0),
        Some(map) if map.roots.is_empty() && (1..=255).contains(&map.words) => (ROOTLESS, map.words),
        Some(map) if (1..=8).contains(&map.words) && map.roots.iter().all(|root| (1..map.words).contains(root)) => {
            (WITH_ROOTS, map.roots.iter().fold(1 << (map.words - 1), |bits, root| bits | 1 << (root - 1)))
        }
        Some(_) => return None,
    };
    Some(Inst::new(Op::Compare(CompareOp::Cmp, Operand::Imm(byte)), &[], &[Reg(form & 7)]))
}
