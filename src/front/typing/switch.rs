//! The value and the cases of a `switch`.

use rustc_hash::FxHashMap;

use super::literal::value_of;
use super::statement::Output;
use super::typer::{Exact, Typer, Typing};
use crate::base::{Diagnostic, Scalar, Type};
use crate::front::syntax::ast;
use crate::front::tree::{Expr, ExprKind, StatementKind, Switch};

impl<'a> Typer<'a, '_> {
    pub fn switch(&mut self, switch: &'a ast::Switch, output: &mut Output) -> StatementKind {
        let sp_reads = self.body.sp_reads;
        let value = self.integer(&switch.value, None, "the value of a `switch`");
        let ty = match value.as_ref().map(|value| value.ty) {
            Ok(signed @ Type::Signed(_)) => signed,
            other => Type::Plain(other.map_or(Scalar::Bits64, |ty| ty.scalar().as_integer())),
        };
        let range = switch.range.as_ref().map(|(low, high)| self.switch_range(low, high, ty)).transpose();
        self.body.is_incomplete |= value.is_err() || range.is_err();
        let mut value = value.unwrap_or_else(|_| Expr::new(ExprKind::Error, Type::WORD, switch.value.span));
        self.hand_on(&mut value, Type::WORD);
        let promise = if switch.default.is_none() { range.unwrap_or(None) } else { None };
        let cases = self.cases(switch, ty, promise);
        self.body.sp_reads = sp_reads;
        self.emit_faults(output);

        let outer = std::mem::replace(&mut self.body.is_in_switch, true);
        let arms = switch.arms.iter().map(|arm| self.block(&arm.body)).collect();
        let default = switch.default.as_ref().map(|body| self.block(body));
        self.body.is_in_switch = outer;
        StatementKind::Switch(Box::new(Switch { value, cases, arms, default, is_exhaustive: promise.is_some() }))
    }

    fn case_value(&mut self, expression: &'a ast::Expr, ty: Type, what: &str) -> Typing<i128> {
        let case = self.integer(expression, Some(ty), what)?;
        let bits = case.as_number().ok_or_else(|| self.not_constant(expression.span, what))?;
        let value = value_of(bits, case.ty);
        if !Exact::of(value).fits(ty.bits()) {
            return self.fail(Diagnostic::error(expression.span, format!("{value} does not fit {}", self.a(ty))));
        }
        Ok(value_of(value as u64 & ty.scalar().mask(), ty))
    }

    fn switch_range(&mut self, low: &'a ast::Expr, high: &'a ast::Expr, ty: Type) -> Typing<(i128, i128)> {
        let what = "the range of a `switch`";
        let range = (self.case_value(low, ty, what)?, self.case_value(high, ty, what)?);
        if range.0 > range.1 {
            let error = Diagnostic::error(low.span, format!("the range {} to {} is empty", range.0, range.1));
            return self.fail(if ty.is_signed() { error } else { error.note("a `switch` compares unsigned") });
        }
        Ok(range)
    }

    fn cases(&mut self, switch: &'a ast::Switch, ty: Type, promise: Option<(i128, i128)>) -> Vec<(u64, usize)> {
        let (mut seen, mut cases) = (FxHashMap::default(), Vec::new());
        for (index, arm) in switch.arms.iter().enumerate() {
            for case in &arm.cases {
                let Ok(value) = self.case_value(case, ty, "a case") else {
                    self.body.is_incomplete = true;
                    continue;
                };
                if let Some(first) = seen.insert(value, case.span) {
                    let error = Diagnostic::error(case.span, format!("there is already a case for {value}"));
                    self.report(error.related(first, "the earlier case"));
                    continue;
                }
                if let Some((low, high)) = promise.filter(|&(low, high)| value < low || value > high) {
                    let message = format!("{value} is outside the promised range, {low} to {high}");
                    self.report(Diagnostic::warning(case.span, message));
                }
                cases.push((value as u64 & ty.scalar().mask(), index));
            }
        }
        cases.sort_unstable();
        cases
    }
}
