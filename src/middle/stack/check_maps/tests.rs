//! Plants faults in layouts and maps, to show that the checks find them.

use super::{check_layouts, check_maps};
use crate::front::syntax::Input;
use crate::ir::{Context, FrameMap, Function, Module, Op};
use crate::options::Level;
use crate::pipeline::testing::{after, lowered, options};

/// Two return points with one slot and different roots, and a call with both a stored and a saved root.
const SOURCE: &str = "f(P_ p, W_ n) {
      Sp = Sp - 12; Sp[4] = p; Sp[8] = n + 1; Sp[0] = first;
      if (n) { jump g(); } jump h();
    first:
      p = Sp[4]; Sp[4] = R1 + 1; Sp[8] = p; Sp[0] = second;
      if (R1) { jump g(); } jump h();
    second:
      (P_ q) = call g(); call h(); Sp = Sp + 12;
      return (q);
    }";

fn module(pass: &str) -> Module {
    after(pass, &lowered(Input::Text { name: "test.cmm", text: SOURCE.as_bytes() }), Level::O1)
}

fn passes(check: fn(&Function, &Context) -> Result<(), String>, module: &Module) -> bool {
    check(&module.functions[0], &Context { globals: &module.globals, options: &options(Level::O1) }).is_ok()
}

#[test]
fn any_slot_that_is_wrong_in_a_layout_is_found() {
    let right = module("lower");
    assert!(passes(check_layouts, &right));
    let roots: Vec<&[i32]> = right.globals.frames.values().map(|layout| &layout.roots[..]).collect();
    assert_eq!(roots, [[-4], [-8]]);
    for (frame, slot) in right.globals.frames.keys().flat_map(|frame| [(frame, -4), (frame, -8)]) {
        let mut wrong = right.clone();
        let roots = &mut wrong.globals.frames[frame].roots;
        *roots = if *roots == [slot] { vec![] } else { vec![-8, -4] };
        assert!(!passes(check_layouts, &wrong), "{frame} at {slot}");
    }
}

#[test]
fn any_bit_that_is_wrong_in_a_map_is_found() {
    fn maps(module: &mut Module) -> Vec<&mut FrameMap> {
        let Function { insts, interface, .. } = &mut module.functions[0];
        let calls = insts.values_mut().filter_map(|inst| match &mut inst.op {
            Op::XCall(_, map) => map.as_deref_mut(),
            _ => None,
        });
        calls.chain(interface.return_points.iter_mut().flat_map(|point| &mut point.map)).collect()
    }
    let mut right = module("ssa");
    assert!(passes(check_maps, &right));
    let sizes: Vec<u32> = maps(&mut right).iter().map(|map| map.words).collect();
    assert_eq!(sizes, [5, 5, 3, 3]);
    for (index, word) in (0..sizes.len()).flat_map(|index| (0..=sizes[index]).map(move |word| (index, word))) {
        let mut wrong = right.clone();
        let map = maps(&mut wrong).swap_remove(index);
        match map.roots.binary_search(&word) {
            _ if word == map.words => map.words += 1,
            Ok(at) => _ = map.roots.remove(at),
            Err(at) => map.roots.insert(at, word),
        }
        assert!(!passes(check_maps, &wrong), "map {index}, word {word}");
    }
}
