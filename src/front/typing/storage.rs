//! Decides where each local that is in memory is reserved. It stays so until the procedure ends.
//!
//! That is before the first statement of the outermost block that names it, so an early return needs none of its stack.
//! If a `goto` crosses that place, it moves up to the nearest one that none crosses:
//!
//! ```text
//! if (n == 0) { return (0); }
//!                                  <-  `a` is reserved here
//! again: n -= 1;
//! W_ a[8]; a[n] = 1;
//! if (n != 0) goto again;
//! ```

use super::typer::Typer;
use crate::base::{Diagnostic, Type};
use crate::front::leaves::leaves;
use crate::front::tree::{LocalId, Statement, StatementKind};

/// Each is a store as the local is reserved, and an entry in each frame map.
const MAX_RESERVED_GCPTRS: u64 = 4096;

impl Typer<'_, '_> {
    /// Joins what each statement of the outermost block has become.
    pub fn allocate_locals(&mut self, outermost: Vec<Vec<Statement>>) -> Vec<Statement> {
        let starts = self.uncrossed_starts(outermost.len());
        let in_memory = self.body.locals.iter().filter(|(_, local)| local.is_in_memory);
        let mut waiting: Vec<(usize, LocalId)> =
            in_memory.filter_map(|(id, _)| Some((*starts.get(self.body.states[id].first_position?)?, id))).collect();
        waiting.sort_unstable_by(|a, b| b.cmp(a));
        let (mut statements, mut innermost) = (Vec::new(), Vec::new());
        for (position, typed) in outermost.into_iter().enumerate() {
            let mut last = innermost.last().copied().flatten();
            while let Some((_, local)) = waiting.pop_if(|next| next.0 == position) {
                let reserve = *last.insert(self.body.reserves.push(Some(local)));
                self.find_roots(local);
                statements.push(Statement {
                    kind: StatementKind::Allocate(local, reserve),
                    span: self.body.locals[local].span,
                });
            }
            innermost.push(last);
            statements.extend(typed);
        }
        for id in self.body.locals.keys() {
            let (local, clearings) = (&self.body.locals[id], self.body.states[id].clearings);
            let stores =
                if local.is_in_memory { local.roots.len() * (clearings + 1) } else { local.pieces.len() * clearings };
            if stores > 0 && self.count_expanded(stores, local.span).is_err() {
                self.body.is_incomplete = true;
                return Vec::new();
            }
        }
        for (id, label) in self.body.labels.iter_mut() {
            label.reserve = label.reserve.or(innermost.get(self.body.label_positions[id]).copied().flatten());
        }
        statements
    }

    /// For each statement, the last one up to it whose start no `goto` crosses.
    fn uncrossed_starts(&self, count: usize) -> Vec<usize> {
        let mut changes = vec![0i32; count + 1];
        for &(from, label) in &self.body.gotos {
            let to = self.body.label_positions[label];
            changes[from.min(to) + 1] += 1;
            changes[from.max(to) + 1] -= 1;
        }
        let (mut crossings, mut last) = (0, 0);
        let start = |position: usize| {
            crossings += changes[position];
            last = if crossings == 0 { position } else { last };
            last
        };
        (0..count).map(start).collect()
    }

    fn find_roots(&mut self, id: LocalId) {
        let local = &self.body.locals[id];
        if self.contents(local.ty.ty).gcptrs > MAX_RESERVED_GCPTRS {
            let message = format!("a local may hold up to {MAX_RESERVED_GCPTRS} gcptrs");
            self.report(Diagnostic::error(local.span, message).help("take the memory from `gc_alloc`"));
            return;
        }
        let roots = leaves(self.types(), local.ty, |ty: Type| self.contents(ty).gcptrs > 0);
        self.body.locals[id].roots = roots.iter().map(|root| root.offset).collect();
    }
}
