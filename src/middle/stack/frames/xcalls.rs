//! What both kinds of frame do to make an xcall of a call.

use rustc_hash::FxHashMap;

use crate::ir::{Access, BinaryOp, FrameLayout, FrameMap, Function, Globals, Inst, Op, Value, ValueDef};
use crate::middle::stack::rewriter::Rewriter;

/// For each `Call`, the values that must be spilled across it, apart from its roots.
pub type Across = FxHashMap<Inst, Vec<Value>>;

/// What the encoding of a map can hold. A larger frame has none.
const MOST_WORDS: i32 = 65535;

pub const SPILLED: Access = Access { saved: true, ..Access::word(0) };
pub const SPILLED_ROOT: Access = Access { root: true, ..SPILLED };

/// Makes a `Call` an `XCall`. Gives its roots, each as it is before and after the call, the last one first.
pub fn make_xcall(function: &mut Function, call: Inst) -> Vec<(Value, Value)> {
    let data = &mut function.insts[call];
    let roots = data.roots().rev().collect();
    data.retain_roots(|_| false);
    data.op = Op::XCall(data.op.call_info().expect("it is a `Call`"), None);
    roots
}

/// Emits an xcall between two additions, which lower Sp by `bytes` and raise it again, and gives them.
pub fn emit_in_frame(rewriter: &mut Rewriter, call: Inst, bytes: i32) -> [Inst; 2] {
    let function = &mut *rewriter.function;
    let position = function.insts[call].sp_position().expect("an xcall takes Sp");
    let (sp, old_result) = (function.insts[call].args[position], function.result(call));
    let (down, up) = (function.constant(-bytes as u32), function.constant(bytes as u32));
    let new_result = function.values.push(ValueDef::Result(call));
    let lower = rewriter.inst(Op::Binary(BinaryOp::Add), &[sp, down], 1);
    rewriter.function.insts[call].args[position] = rewriter.function.result(lower);
    rewriter.give_result(call, new_result);
    rewriter.insts.push(call);
    let raise = rewriter.inst(Op::Binary(BinaryOp::Add), &[new_result, up], 1);
    rewriter.give_result(raise, old_result);
    [lower, raise]
}

pub fn set_map(function: &mut Function, globals: &Globals, call: Inst, sp: Option<i32>, saved: &[i32]) {
    if let Op::XCall(info, map) = &mut function.insts[call].op {
        *map = Some(Box::new(frame_map(info.frame.map(|frame| &globals.frames[frame]), sp, saved)));
    }
}

/// The roots are those that the program stored, in `layout`, and those that the compiler spilled, in the slots `saved`.
/// These and the xcall's `sp` are offsets from the entry Sp.
pub fn frame_map(layout: Option<&FrameLayout>, sp: Option<i32>, saved: &[i32]) -> FrameMap {
    let none = FrameMap { words: 0, roots: Vec::new() };
    let Some((layout, sp)) = layout.zip(sp) else { return none };
    let bytes = layout.top - sp;
    if !(4..=4 * MOST_WORDS).contains(&bytes) || bytes % 4 != 0 {
        return none;
    }
    let mut roots: Vec<u32> = layout.roots.iter().chain(saved).map(|slot| slot.abs_diff(sp) / 4).collect();
    roots.sort_unstable();
    FrameMap { words: bytes.unsigned_abs() / 4, roots }
}
