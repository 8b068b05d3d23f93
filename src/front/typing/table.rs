//! The signature of a call through a `const` table, so that `table[i](x)` is typed as `table[0](x)` is.
//!
//! That needs all the procedures that the indices can reach to be declared alike. `check::tables` follows many more
//! forms, but only once the procedure has been typed.

use super::typer::{DeclaredProcedure, Typer};
use crate::base::gcd;
use crate::front::arith::Operator;
use crate::front::tree::{Constant, Expr, ExprKind, Location};
use crate::ir::Symbol;

impl<'a> Typer<'a, '_> {
    /// A procedure that is declared as all are that this callee can be.
    pub fn typical_entry(&mut self, callee: &Expr) -> Option<DeclaredProcedure<'a>> {
        let ExprKind::Read(place) = &callee.kind else { return None };
        let Location::Memory(address, offset) = &place.location else { return None };
        let key @ (symbol, start, stride) = indexed_words(address, *offset)?;
        if let Some(&found) = self.known.typical_entries.get(&key) {
            return found;
        }
        let addresses = &self.read_only_block(symbol, callee.span).ok()??.addresses;
        let entries: Vec<Symbol> = addresses.iter().filter(|it| it.at % stride == start).map(|it| it.symbol).collect();
        let entries: Option<Vec<_>> = entries.into_iter().map(|entry| self.scope.declaration(entry)).collect();
        let entries = entries.unwrap_or_default();
        let found = entries
            .first()
            .copied()
            .filter(|&first| entries.iter().all(|&other| self.are_declared_alike(first, other)));
        self.known.typical_entries.insert(key, found);
        found
    }

    fn are_declared_alike(&mut self, a: DeclaredProcedure<'a>, b: DeclaredProcedure<'a>) -> bool {
        let (first, second) = (self.visible_signature(a), self.visible_signature(b));
        a.1.is_foreign() == b.1.is_foreign()
            && first.parameters.is_some() == second.parameters.is_some()
            && first.results.is_some() == second.results.is_some()
            && first.secret_results == second.secret_results
            && self.agree(&first, &second)
    }
}

/// For a symbol plus scaled indices: the symbol, the least offset that it can have, and the stride between those.
fn indexed_words(mut address: &Expr, mut offset: u32) -> Option<(Symbol, u32, u32)> {
    let mut stride = 0;
    loop {
        address = match &address.kind {
            ExprKind::Constant(Constant::Address(symbol, distance)) => {
                return Some((*symbol, offset.wrapping_add_signed(*distance).checked_rem(stride)?, stride));
            }
            ExprKind::Apply(Operator::Add, sides) => {
                match &sides[1].kind {
                    ExprKind::Apply(Operator::Mul, factors) => {
                        stride = gcd(stride.into(), factors[1].as_number()? as i64) as u32
                    }
                    _ => offset = offset.wrapping_add(sides[1].as_number()? as u32),
                }
                &sides[0]
            }
            _ => return None,
        };
    }
}
