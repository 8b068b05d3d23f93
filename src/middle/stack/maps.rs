//! A call's frame map, from the roots that the program stored and those that the compiler saved.

use crate::ir::{FrameLayout, FrameMap};

/// What the encoding of a map can hold. A larger frame has none.
const MOST_WORDS: i32 = 65535;

/// `sp` is the xcall's Sp, and `saved` are the slots of the roots that the compiler saved, from the entry Sp.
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
