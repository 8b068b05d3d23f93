//! Calls of every kind, within the rules about bounded stacks.

use super::{Generator, WINDOW};
use crate::program::*;

impl Generator<'_> {
    /// A C entry has a fixed stack, and a frame whose address escapes must not move.
    pub(super) fn must_stay_bounded(&self) -> bool {
        let is_lending = self.scope.frames.iter().any(|frame| frame.is_lent);
        self.scope.procedure.is_c
            || self.scope.is_confined
            || is_lending && !self.scope.procedure.modifiers.contains(&"pinned")
    }

    /// Appends a call of any procedure that statements may call, if there is one.
    pub(super) fn any_call(&mut self, list: &mut Vec<Statement>) {
        if !self.callable.is_empty() {
            let callee = *self.rng.pick(&self.callable);
            self.call(callee, list);
        }
    }

    /// Appends a call, if the callee can be called from here.
    pub(super) fn call(&mut self, callee: usize, list: &mut Vec<Statement>) {
        let Procedure { is_c, slot_count, ref results, .. } = self.finished[callee];
        let mut result_types: Vec<_> = results.iter().map(|result| result.ty).collect();
        let can_lower_sp = self.scope.frames.iter().all(|frame| frame.style != FrameStyle::Reserve);
        if self.must_stay_bounded() && !self.summaries[callee].is_bounded || slot_count > 0 && !can_lower_sp {
            return;
        }
        if self.chance(15) {
            result_types.truncate(self.rng.below(result_types.len() + 1));
        }
        let fits_registers = result_types.iter().map(|ty| ty.words()).sum::<u32>() <= 10;
        let transfer = match self.below(4) {
            _ if is_c => Transfer::C,
            0 | 1 if slot_count == 0 => Transfer::Call,
            _ if !can_lower_sp || !self.features.explicit_stack => Transfer::Call,
            0 | 2 if fits_registers && !self.scope.procedure.is_c => Transfer::ReturnPoint,
            _ => Transfer::XCall,
        };
        let style = self.style(transfer, callee);
        let arguments = self.arguments(callee, true);
        let mut slots = self.receivers(&[vec![WORD; slot_count], result_types].concat());
        let results = slots.split_off(slot_count);
        // The callee stores plain words in its slots.
        slots.iter().for_each(|&slot| self.scope.procedure.variables[slot].is_gcptr = false);
        list.push(Statement::Call { style, callee: code(callee), arguments, slots, results });
    }

    /// A jump to a procedure with the same results, if there is one.
    pub(super) fn jump(&mut self) -> Option<Statement> {
        let callee = self.callable.iter().copied().rfind(|&index| {
            let Procedure { is_c, slot_count, results, .. } = &self.finished[index];
            let has_same_results = results.iter().map(|result| result.ty).eq(self.scope.result_types.iter().copied());
            !is_c
                && *slot_count == 0
                && has_same_results
                && (self.summaries[index].is_bounded || !self.must_stay_bounded())
        })?;
        let (style, arguments) = (self.style(Transfer::Jump, callee), self.arguments(callee, false));
        Some(Statement::Call { style, callee: code(callee), arguments, slots: vec![], results: vec![] })
    }

    fn style(&mut self, transfer: Transfer, callee: usize) -> CallStyle {
        let is_indirect = !self.must_stay_bounded() && self.chance(15);
        self.scope.is_unbounded |= is_indirect || !self.summaries[callee].is_bounded;
        CallStyle { transfer, is_indirect }
    }

    fn arguments(&mut self, callee: usize, may_lend: bool) -> Vec<Expr> {
        let procedure = &self.finished[callee];
        let types: Vec<_> =
            procedure.variables[..procedure.parameter_count].iter().map(|parameter| parameter.ty).collect();
        let mut arguments = self.values_of(&types);
        for (argument, usual) in arguments.iter_mut().zip(self.summaries[callee].usual_arguments.clone()) {
            if let Some(usual) = usual
                && self.chance(90)
            {
                *argument = usual;
            }
        }
        if self.summaries[callee].is_recursive {
            arguments[0] = if self.chance(50) {
                constant(WORD, self.pick(&[0, 1, 2, 5, 20]))
            } else {
                self.leaf(WORD).by("and", 7)
            };
        }
        if may_lend
            && let Some(depth) = self.scope.frames.iter().rposition(|frame| frame.is_lent && frame.bytes >= WINDOW)
        {
            for pointer in arguments.iter_mut().filter(|argument| argument.ty == Type::Pointer) {
                *pointer = frame(depth);
            }
        }
        arguments
    }

    pub(super) fn usual_argument(&mut self, ty: Type) -> Option<Expr> {
        match ty {
            _ if self.chance(70) => None,
            Type::Pointer => self.lent_block(),
            _ => Some(self.constant(ty)),
        }
    }

    fn values_of(&mut self, types: &[Type]) -> Vec<Expr> {
        types.iter().map(|&ty| if self.chance(70) { self.leaf(ty) } else { self.other(ty, 1) }).collect()
    }

    /// The procedure calls itself while its first parameter is not 0.
    pub(super) fn recursive_call(&mut self, depth: Var) -> Statement {
        let mut arguments = self.values_of(&self.parameter_types());
        for (parameter, argument) in arguments.iter_mut().enumerate() {
            if self.chance(40) {
                *argument = self.read(parameter);
            }
        }
        arguments[0] = self.read(depth).by("sub", 1);
        let transfer = self.pick(&[Transfer::Call, Transfer::Call, Transfer::Jump, Transfer::XCall]);
        let results =
            if transfer == Transfer::Jump { vec![] } else { self.receivers(&self.scope.result_types.clone()) };
        let style = CallStyle { transfer, is_indirect: false };
        let call = Statement::Call { style, callee: code(self.finished.len()), arguments, slots: vec![], results };
        let condition = operation("ne", WORD, [self.read(depth), constant(WORD, 0)]);
        Statement::If { condition, likely: None, then: vec![call], otherwise: vec![] }
    }
}
