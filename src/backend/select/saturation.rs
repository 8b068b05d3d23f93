//! Recognises a saturation, in whichever way the source spells it.
//!
//! ```text
//! %select(x > 255, %select(%lt(x, 0), 0, 255), x)     usat #8
//! %select(x & ~255, %shra(~x, 31) & 255, x)           usat #8
//! %select(%lt(x, 0), 0, x)                            usat #31
//! ```
//!
//! A tree of selections that only compares `x` with constants, and gives `x` or a constant, divides the words into
//! intervals in each of which it is `x` or one constant. So is a saturation. If the two agree at both ends of every
//! interval, they are the same function.

use rustc_hash::FxHashSet;

use super::Selector;
use crate::ir::{self, BinaryOp, Comparison, Function, InstData, Intrinsic, Value, eval};
use crate::target::Op;

/// Bounds the depth of a tree. It has few operands at each level, so that bounds the work.
const DEPTH: u32 = 5;

impl Selector<'_> {
    /// Gives whether the selection is a saturation, and so has its instruction.
    pub(super) fn saturate(&mut self, select: &InstData) -> bool {
        let result = select.results[0];
        let found = passed_on(self.source, result, DEPTH).into_iter().find_map(|x| {
            let mut tree =
                Tree { function: self.source, x, bounds: vec![0, i32::MIN as u32], nodes: FxHashSet::default() };
            let (signed, bits) =
                if tree.is_piecewise(result, DEPTH) { tree.as_saturation(result)? } else { return None };
            let nodes = tree.nodes.iter().filter_map(|&node| self.source.definition(node));
            Some((x, signed, bits, nodes.flat_map(|inst| &inst.args).filter(|&&arg| arg == x).count()))
        });
        let Some((x, signed, bits, uses)) = found else { return false };
        let is_private = self.usage[x].count as usize == uses && self.usage[x].defining_block == Some(self.block);
        let saturation = Intrinsic::saturation(signed, bits);
        let (saturation, from) = self.with_shift(saturation, x).filter(|_| is_private).unwrap_or((saturation, x));
        self.compute(result, Op::Intrinsic(saturation), &[from]);
        true
    }
}

/// The values that a selection may give unchanged, the innermost first.
fn passed_on(function: &Function, select: Value, depth: u32) -> Vec<Value> {
    let (Some(InstData { op: ir::Op::Select, args, exact: false, .. }), 1..) = (function.definition(select), depth)
    else {
        return Vec::new();
    };
    let arms = args[1..].iter().filter(|&&arm| !function.is_immediate(arm));
    arms.flat_map(|&arm| passed_on(function, arm, depth - 1).into_iter().chain([arm])).collect()
}

struct Tree<'a> {
    function: &'a Function,
    x: Value,
    /// Each interval begins at one of these, or just after one.
    bounds: Vec<u32>,
    nodes: FxHashSet<Value>,
}

impl<'a> Tree<'a> {
    fn node(&mut self, value: Value, depth: u32) -> Option<&'a InstData> {
        let inst = self.function.definition(value).filter(|inst| depth > 0 && !inst.exact && value != self.x)?;
        self.nodes.insert(value);
        Some(inst)
    }

    /// The `c` of `x op c`.
    fn applied_to_x(&mut self, value: Value, op: BinaryOp) -> Option<u32> {
        let inst =
            self.function.definition(value).filter(|inst| inst.op == ir::Op::Binary(op) && inst.args[0] == self.x)?;
        self.node(value, 1)?;
        self.function.as_constant(inst.args[1])
    }

    /// Whether a value is `x` or a constant in each interval.
    fn is_piecewise(&mut self, value: Value, depth: u32) -> bool {
        match self.node(value, depth) {
            Some(InstData { op: ir::Op::Select, args, .. }) => {
                self.has_fixed_truth(args[0], depth - 1)
                    && args[1..].iter().all(|&arm| self.is_piecewise(arm, depth - 1))
            }
            _ => value == self.x || self.is_step(value, depth),
        }
    }

    /// Whether it is 0 in all of an interval or in none of it.
    fn has_fixed_truth(&mut self, value: Value, depth: u32) -> bool {
        match self.applied_to_x(value, BinaryOp::And) {
            Some(high_bits) if high_bits.wrapping_neg().is_power_of_two() => {
                self.bounds.push(!high_bits);
                true
            }
            _ => self.is_step(value, depth),
        }
    }

    /// Whether it is a constant in each interval.
    fn is_step(&mut self, value: Value, depth: u32) -> bool {
        let Some(InstData { op, args, .. }) = self.node(value, depth) else {
            return self.function.as_constant(value).is_some();
        };
        match (op, args.get(1).and_then(|&arg| self.function.as_constant(arg))) {
            (ir::Op::Compare(Comparison::Eq | Comparison::Ne), Some(0)) if self.has_fixed_truth(args[0], depth - 1) => {
                true
            }
            (ir::Op::Compare(_), Some(limit)) => {
                let step = self.applied_to_x(args[0], BinaryOp::Add);
                self.bounds.extend([limit, 0, i32::MIN as u32].map(|word| word.wrapping_sub(step.unwrap_or(0))));
                step.is_some() || self.is_piecewise(args[0], depth - 1)
            }
            (ir::Op::Binary(BinaryOp::Sar | BinaryOp::Shr), Some(31)) => {
                self.applied_to_x(args[0], BinaryOp::Xor).is_some() || self.is_piecewise(args[0], depth - 1)
            }
            (ir::Op::Binary(_) | ir::Op::Select, _) => args.iter().all(|&arg| self.is_step(arg, depth - 1)),
            _ => false,
        }
    }

    fn at(&self, value: Value, x: u32) -> Option<u32> {
        if value == self.x {
            return Some(x);
        }
        let Some(inst) = self.function.definition(value) else { return self.function.as_constant(value) };
        let args: Vec<u32> = inst.args.iter().map(|&arg| self.at(arg, x)).collect::<Option<_>>()?;
        Some(eval::operation(&inst.op, &args)?[0])
    }

    /// Whether the saturation is signed, and to how many bits.
    fn as_saturation(&self, root: Value) -> Option<(bool, u8)> {
        let (low, high) = (self.at(root, i32::MIN as u32)? as i32, self.at(root, i32::MAX as u32)? as i32);
        let signed = low == !high;
        if high <= 0 || high & high.wrapping_add(1) != 0 || !signed && low != 0 {
            return None;
        }
        let bounds = self.bounds.iter().copied().chain([low as u32, high as u32]);
        let mut ends = bounds.flat_map(|bound| [bound.wrapping_sub(1), bound, bound.wrapping_add(1)]);
        let agree = ends.all(|x| self.at(root, x) == Some((x as i32).clamp(low, high) as u32));
        agree.then_some((signed, high.count_ones() as u8 + u8::from(signed)))
    }
}
