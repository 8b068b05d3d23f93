//! Escape analysis for the explicit stack: what a procedure does with addresses into it.

use super::blocks::body;
use crate::ir::cfg::Cfg;
use crate::ir::stack_values::{StackValues, constant_step, exit_sp};
use crate::ir::{Block, Exit, Function, InstData, Op, Value};

#[derive(Clone, Copy, Default)]
pub struct FrameUse {
    /// It may touch or reveal its return address or what lies above, or may leave with another Sp than it came with.
    pub looks_above: bool,
    /// Some stack address is used for more than an access at a constant place.
    pub escapes: bool,
    pub makes_xcalls: bool,
    pub stores_roots: bool,
    /// The furthest that one of its addresses is from the entry Sp.
    pub depth: u32,
}

impl FrameUse {
    pub fn new(function: &Function, cfg: &Cfg, stack: &StackValues) -> Self {
        let mut found = Self::default();
        if function.return_points().next().is_some() || !stack.is_constant {
            (found.looks_above, found.escapes) = (true, true);
        }
        for &block in &cfg.order {
            body(function, block).for_each(|inst| found.note_inst(function, stack, inst));
            found.note_exit(function, stack, block);
        }
        found
    }

    /// Whether it would work the same from any Sp, even one that does not point at a return address.
    pub fn is_self_contained(self) -> bool {
        !self.looks_above && !self.makes_xcalls && !self.stores_roots
    }

    fn note_escape(&mut self, stack: &StackValues, value: Value) {
        self.escapes |= stack.place(value).is_some();
        self.looks_above |= stack.entry_offset(value).is_some_and(|offset| offset >= 0);
    }

    fn note_inst(&mut self, function: &Function, stack: &StackValues, inst: &InstData) {
        let offsets = inst.args.iter().filter_map(|&arg| stack.entry_offset(arg));
        let extra = inst.op.access().map_or(0, |access| access.offset);
        self.depth = offsets.map(|offset| offset.wrapping_add(extra).unsigned_abs()).fold(self.depth, u32::max);
        let reaches =
            |value: Value, bytes: i32| stack.entry_offset(value).map(|offset| offset.saturating_add(bytes) > 0);
        // The operand whose use is accounted for here. A stack address in any other escapes.
        let understood = match inst.op {
            Op::Claim { .. } => return,
            _ if constant_step(function, inst).is_some() => return,
            Op::Call(_) | Op::XCall(..) => {
                let is_xcall = matches!(inst.op, Op::XCall(..));
                self.makes_xcalls |= is_xcall;
                self.looks_above |= reaches(inst.args[1], if is_xcall { 4 } else { 0 }) != Some(false);
                Some(1)
            }
            Op::SetSp | Op::InStack => {
                (self.looks_above, self.escapes) = (true, true);
                None
            }
            _ => inst.op.access().and_then(|access| {
                self.stores_roots |= access.root;
                self.looks_above |= reaches(inst.args[0], access.offset.saturating_add(access.size.bytes() as i32))?;
                Some(0)
            }),
        };
        let others = inst.args.iter().enumerate().filter(|(index, _)| Some(*index) != understood);
        others.for_each(|(_, &arg)| self.note_escape(stack, arg));
    }

    fn note_exit(&mut self, function: &Function, stack: &StackValues, block: Block) {
        let terminator = &function.blocks[block].terminator;
        self.looks_above |= exit_sp(function, block).is_some_and(|sp| stack.entry_offset(sp) != Some(0));
        let understood = match terminator.exit {
            Exit::XRet { .. } => Some(0),
            Exit::XJump { .. } => Some(1),
            _ => None,
        };
        let others = terminator.args.iter().enumerate().filter(|(index, _)| Some(*index) != understood);
        others.for_each(|(_, &arg)| self.note_escape(stack, arg));
        for edge in &terminator.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            passed
                .filter(|(_, param)| stack.exact(**param).is_none())
                .for_each(|(&arg, _)| self.note_escape(stack, arg));
        }
    }
}
