//! The sharing of frame maps.
//!
//! A map with no roots says only how large the frame is, which is mostly the same at all of a procedure's calls. A `bl`
//! may then go without one: a root scan steps through the instructions that follow it, as far as the next such map.
//!
//! ```text
//! bl f; cmp r7, #5; mov r1, r0; bl g; cmp r7, #5        bl f; mov r1, r0; bl g; cmp r7, #5
//! ```
//!
//! So no data may lie on the way, nor an instruction that looks like another map. That is known only once pools are
//! placed, and dropping maps then only brings loads nearer to their entries.

use super::frame_maps::{ROOTLESS, WITH_ROOTS};
use super::pieces::{Piece, PieceKind, Pieces};
use crate::backend::code::Procedure;
use crate::target::{CallKind, Cond, Op};

pub fn share_maps(pieces: &mut Pieces, procedure: &Procedure) {
    if !procedure.shares_maps {
        return;
    }
    let op = |piece: &Piece| procedure.items[piece.item as usize].inst().map(|inst| &inst.op);
    // What a scan from the next piece would find, and whether that piece itself may be taken for a map.
    let (mut found, mut is_before_lookalike) = (None, true);
    for index in (0..pieces.list.len()).rev() {
        let piece = &pieces.list[index];
        let bits = if let PieceKind::Fixed(encoded) = &piece.kind { Some(encoded.encoding.bits) } else { None };
        let follows_link = || {
            let before = pieces.list[..index].iter().rfind(|piece| !matches!(piece.kind, PieceKind::Label(_)));
            before.is_some_and(|call| {
                let has_link = matches!(call.kind, PieceKind::Fixed(_) | PieceKind::SelfCall(..));
                has_link && matches!(op(call), Some(Op::Call(Some(_), CallKind::Cmm)))
            })
        };
        let is_map = bits.is_some() && matches!(op(piece), Some(Op::FrameMap(_)));
        if is_map && bits == found && !is_before_lookalike && follows_link() {
            pieces.list[index].kind = PieceKind::Label(pieces.new_label());
            continue;
        }
        match (&piece.kind, bits) {
            (PieceKind::Label(_), _) => {}
            (PieceKind::Align { .. }, _) => is_before_lookalike = true,
            (_, Some(bits)) => {
                is_before_lookalike = [WITH_ROOTS, ROOTLESS].contains(&(bits >> 8)) || bits >> 11 == 0b11100;
                // No frame is empty, so a scan passes `cmp r7, #0`. It stops at any other real comparison of r7, unless
                // that is widened for alignment, so nothing may rely on one.
                if bits >> 8 == ROOTLESS && bits & 0xff != 0 {
                    found = is_map.then_some(bits);
                }
            }
            (PieceKind::Branch(cond, _), _) => is_before_lookalike = *cond == Cond::Always,
            (PieceKind::BranchIfZero(_, register, _), _) => is_before_lookalike = register.0 >= WITH_ROOTS & 7,
            (PieceKind::SelfCall(..) | PieceKind::Literal { .. } | PieceKind::AddressOf(..), _) => {
                is_before_lookalike = false;
            }
            _ => (found, is_before_lookalike) = (None, true),
        }
    }
}
