//! What a procedure does with addresses in the explicit stack: how deep its frame is, and whether that escapes.

use crate::ir::{Analysis, Function, InstData, Op, StackValues, Terminator, Value, constant_step};

#[derive(Clone, Copy, Default)]
pub struct FrameUse {
    /// It may touch or reveal its return address or what lies above, or may leave with another Sp than it came with.
    pub looks_above: bool,
    /// Some stack address is used for more than an access at a constant offset.
    pub escapes: bool,
    pub makes_xcalls: bool,
    pub stores_roots: bool,
    /// The furthest that one of its addresses is from the entry Sp.
    pub depth: u32,
}

impl Analysis<Function> for FrameUse {
    fn compute(function: &Function) -> Self {
        let stack = function.stack_values();
        let is_opaque = function.return_points().next().is_some() || !stack.is_constant;
        let stores_roots = function.attributes.has_root_slots;
        let mut found = Self { looks_above: is_opaque, escapes: is_opaque, stores_roots, ..Self::default() };
        for &block in &function.cfg().order {
            function.body(block).for_each(|inst| found.note_inst(function, &stack, inst));
            found.note_exit(function, &stack, &function.blocks[block].terminator);
        }
        found
    }
}

impl FrameUse {
    pub fn of(function: &Function) -> Self {
        *function.analysis()
    }

    /// Whether it would work the same from any Sp, even one that does not point at a return address.
    pub fn is_self_contained(self) -> bool {
        self.returns_plainly() && !self.stores_roots
    }

    /// Whether it goes back to its caller only by its own returns and jumps, and they go nowhere else.
    pub fn returns_plainly(self) -> bool {
        !self.looks_above && !self.makes_xcalls
    }

    fn note_escape(&mut self, stack: &StackValues, value: Value) {
        self.escapes |= stack.is_address(value);
        self.looks_above |= stack.entry_offset(value).is_some_and(|offset| offset >= 0);
    }

    fn note_inst(&mut self, function: &Function, stack: &StackValues, inst: &InstData) {
        let offsets = inst.args.iter().filter_map(|&arg| stack.entry_offset(arg));
        let extra = inst.op.access().map_or(0, |access| access.offset);
        self.depth = offsets.map(|offset| offset.wrapping_add(extra).unsigned_abs()).fold(self.depth, u32::max);
        let reaches = |value, bytes| stack.entry_offset(value).map(|offset| offset.saturating_add(bytes) > 0);
        // A stack address escapes from any operand but a call's Sp and the base of an access at a constant offset.
        let others: &[Value] = match (&inst.op, inst.cmm_call(), inst.op.access()) {
            (Op::Claim(_), ..) => &[],
            _ if constant_step(function, inst).is_some() => &[],
            (op, Some(call), _) => {
                let is_xcall = matches!(op, Op::XCall(..));
                self.makes_xcalls |= is_xcall;
                self.looks_above |= reaches(call.sp, if is_xcall { 4 } else { 0 }) != Some(false);
                [call.callee].iter().chain(call.roots).for_each(|&arg| self.note_escape(stack, arg));
                call.words
            }
            (Op::SetSp | Op::InStack, ..) => {
                (self.looks_above, self.escapes) = (true, true);
                &inst.args
            }
            (.., Some(access)) => {
                self.stores_roots |= access.root;
                let is_above = reaches(inst.args[0], access.offset.saturating_add(access.size.bytes() as i32));
                self.looks_above |= is_above == Some(true);
                if is_above.is_some() { &inst.args[1..] } else { &inst.args }
            }
            _ => &inst.args,
        };
        others.iter().for_each(|&arg| self.note_escape(stack, arg));
    }

    fn note_exit(&mut self, function: &Function, stack: &StackValues, terminator: &Terminator) {
        self.looks_above |= terminator.sp().is_some_and(|sp| stack.entry_offset(sp) != Some(0));
        let words = terminator.cmm_exit().map_or(&terminator.args[..], |exit| exit.words);
        let callee = terminator.jump().map(|jump| jump.callee);
        words.iter().chain(&callee).for_each(|&arg| self.note_escape(stack, arg));
        for edge in &terminator.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            let untracked = passed.filter(|&(_, &param)| stack.exact(param).is_none());
            untracked.for_each(|(&arg, _)| self.note_escape(stack, arg));
        }
    }
}
