//! Calls to C, and the signatures of `foreign "C"` procedures.

use super::lowerer::{Lowerer, Lowering};
use crate::base::{Diagnostic, Scalar, Span};
use crate::front::arith::{Rvalue, c_signature};
use crate::front::check::{Facts, Returns, SiteKind};
use crate::front::scope::Namespace;
use crate::front::tree::{Call, Callee};
use crate::ir::{CCallInfo, Convention, Exit, Function, Op, ValueDef};
use crate::options::Options;
use crate::target::abi::CSignature;

/// The most argument words of a C function, which keeps them within reach of the machine's stack pointer.
const MAX_C_WORDS: usize = 255;

impl Lowerer<'_, '_> {
    pub fn c_signature(&mut self, arguments: &[Scalar], result: Option<Scalar>, is_variadic: bool) -> CSignature {
        let has_float = arguments.iter().chain(&result).any(|ty| ty.is_float());
        self.scope.passes_c_floats |= has_float && !is_variadic && self.unit.namespace == Namespace::Program;
        c_signature(arguments, result, is_variadic, self.scope.options)
    }

    pub fn check_c_word_count(&mut self, words: usize, span: Span) {
        if words > MAX_C_WORDS {
            let message = format!("a C function takes up to {MAX_C_WORDS} argument words here, but these are {words}");
            self.report(Diagnostic::error(span, message));
        }
    }

    pub fn c_call(&mut self, call: &Call, callee: &Callee, is_variadic: bool) -> Lowering<Vec<Rvalue>> {
        let (address, values, span) = (self.value(&callee.address)?.low(), self.arguments(&call.arguments)?, call.span);
        let types: Vec<Scalar> = values.iter().map(|value| value.ty).collect();
        let result = call.results.first().copied();
        let signature = self.c_signature(&types, result, is_variadic);
        self.check_c_word_count(signature.arguments.len(), span);
        self.want_results(callee, &call.results, call.undeclared, span);
        let (args, results) = ([vec![address], Rvalue::all_words(&values)].concat(), signature.results.len());
        let op = Op::CCall(Box::new(CCallInfo::new(signature, None)));
        let inst = self.function.append(self.block, op, &args, results, span);
        self.note_call(inst, SiteKind::Foreign);
        let words = self.function.insts[inst].results.clone();
        Ok(result.iter().map(|&ty| self.arith(span).receive(ty, &mut &words[..])).collect())
    }
}

/// Gives a `foreign "C"` procedure the result that its `return`s, or else its jumps, give it. What a jump gives is
/// known only once every procedure has been lowered.
pub fn settle_result(function: &mut Function, facts: &Facts, returns: Returns, options: &Options) -> Option<Scalar> {
    let through_jumps = match returns {
        Returns::Never | Returns::Words(0, _) => None,
        Returns::Words(_, Some(ty)) => Some(ty),
        Returns::Words(_, None) | Returns::Unknown => Some(Scalar::Bits32),
    };
    let result = facts.first_result.map(|first| first.0).or(through_jumps);
    let places = c_signature(&[], result, false, options).results;
    let undefined = function.immediate(ValueDef::Undefined);
    for block in function.blocks.values_mut().filter(|block| block.terminator.exit == Exit::Return) {
        block.terminator.args.resize(places.len(), undefined);
    }
    if let Convention::C(signature) = &mut function.convention {
        signature.results = places;
    }
    result
}
