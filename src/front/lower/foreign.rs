//! Calls to C, and the signatures of `foreign "C"` procedures.

use super::arith::{Operator, Rvalue, Type};
use super::lowerer::{Lowerer, Lowering};
use super::names::Position;
use super::scope::Namespace;
use crate::base::{Diagnostic, Span};
use crate::front::check::{Facts, Returns, SiteKind, WantedResults};
use crate::front::syntax::ast::{Call, Expr, StringLiteral};
use crate::ir::{CCallInfo, Convention, Exit, Function, Op, ValueDef};
use crate::options::Options;
use crate::target::FloatAbi;
use crate::target::abi::{CSignature, CType};

/// The most argument words of a C function, which keeps them within reach of the machine's stack pointer.
const MAX_C_WORDS: usize = 255;

fn signature(arguments: &[Type], result: Option<Type>, is_variadic: bool, options: &Options) -> CSignature {
    let arguments: Vec<CType> = arguments.iter().map(|ty| ty.c_type()).collect();
    let float_registers = options.target.float_abi == FloatAbi::Hard && !is_variadic;
    CSignature::new(&arguments, result.map(Type::c_type).as_slice(), float_registers)
}

impl<'a> Lowerer<'a, '_> {
    pub fn c_signature(&mut self, arguments: &[Type], result: Option<Type>, is_variadic: bool) -> CSignature {
        let has_float = arguments.iter().chain(&result).any(|ty| ty.is_float());
        self.scope.passes_c_floats |= has_float && !is_variadic && self.unit.namespace == Namespace::Program;
        signature(arguments, result, is_variadic, self.scope.options)
    }

    pub fn check_convention(&mut self, convention: &StringLiteral) {
        if convention.bytes != b"C" {
            let text = String::from_utf8_lossy(&convention.bytes);
            let error = Diagnostic::error(convention.span, format!("there is no calling convention {text:?}"));
            self.report(error.help("write `foreign \"C\"`"));
        }
    }

    pub fn check_c_word_count(&mut self, words: usize, span: Span) {
        if words > MAX_C_WORDS {
            let message = format!("a C function takes up to {MAX_C_WORDS} argument words here, but these are {words}");
            self.report(Diagnostic::error(span, message));
        }
    }

    fn check_choice(&mut self, written: Option<&StringLiteral>, what: &str, choices: &[&str]) {
        let Some(written) = written else { return };
        if !choices.iter().any(|choice| choice.as_bytes() == written.bytes) {
            let message = format!("{:?} is not {what}", String::from_utf8_lossy(&written.bytes));
            let choices: Vec<String> = choices.iter().map(|choice| format!("{choice:?}")).collect();
            self.report(Diagnostic::error(written.span, message).help(format!("write {}", choices.join(" or "))));
        }
    }

    pub fn c_call(&mut self, call: &'a Call, callee: &'a Expr, types: &[Type], span: Span) -> Lowering<Vec<Rvalue>> {
        self.check_choice(call.safety.as_ref(), "a safety", &["safe", "unsafe", "interruptible"]);
        let hints = call.arguments.iter().map(|it| &it.hint).chain(call.results.iter().map(|it| &it.hint));
        hints.for_each(|hint| self.check_choice(hint.as_ref(), "a hint", &["ptr", "signed"]));
        if let Some(second) = call.results.get(1) {
            return self.fail(Diagnostic::error(second.name.span, "a C function gives at most one result"));
        }
        let target = self.target(callee, Position::CFunction);
        let sources: Vec<&Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
        let mut values = self.arguments(target.ok().and_then(|target| target.known), &sources, span)?;
        let target = target?;
        for (index, (value, argument)) in values.iter_mut().zip(&call.arguments).enumerate() {
            let span = argument.value.span;
            if value.ty.bits() < 32 && argument.hint.as_ref().is_some_and(|hint| hint.bytes == b"signed") {
                *value = self.arith(span).apply(Operator::SignExtend(Type::Bits32), &[*value]);
            }
            if value.ty == Type::Float32 && call.variadic_from.is_some_and(|(fixed, _)| index >= fixed) {
                let message = "C reads a variadic float as a `float64`, but this is a `float32`";
                self.report(Diagnostic::warning(span, message).help("convert it with `%f2f64(...)`"));
            }
        }

        let argument_types: Vec<Type> = values.iter().map(|value| value.ty).collect();
        let result = types.first().copied();
        let signature = self.c_signature(&argument_types, result, call.variadic_from.is_some());
        self.check_c_word_count(signature.arguments.len(), span);
        if let Some(known) = target.known {
            let declared = known.source.parameter_types();
            if self::signature(&declared, None, false, self.scope.options).arguments != signature.arguments {
                let name = &known.source.name;
                let error = Diagnostic::error(span, format!("`{}` expects arguments of other types", name.text));
                return self.fail(error.related(name.span, "defined here"));
            }
            let wanted = result.map(|first| WantedResults { callee: known.symbol, words: first.words(), first, span });
            self.facts.wanted_results.extend(wanted);
        }
        let (args, results) = ([vec![target.address], Rvalue::all_words(&values)].concat(), signature.results.len());
        let op = Op::CCall(Box::new(CCallInfo::new(signature, None)));
        let inst = self.function.append(self.block, op, &args, results, span);
        self.note_call(inst, SiteKind::Foreign);
        let words = self.function.insts[inst].results.clone();
        Ok(result.iter().map(|&ty| self.arith(span).receive(ty, &mut &words[..])).collect())
    }
}

/// Gives a `foreign "C"` procedure the result that its `return`s, or else its jumps, give it. What a jump gives is
/// known only once every procedure has been lowered.
pub fn settle_result(function: &mut Function, facts: &Facts, returns: Returns, options: &Options) -> Option<Type> {
    let through_jumps = match returns {
        Returns::Never | Returns::Words(0, _) => None,
        Returns::Words(_, Some(ty)) => Some(ty),
        Returns::Words(_, None) | Returns::Unknown => Some(Type::Bits32),
    };
    let result = facts.first_result.map(|first| first.0).or(through_jumps);
    let places = signature(&[], result, false, options).results;
    let undefined = function.immediate(ValueDef::Undefined);
    for block in function.blocks.values_mut().filter(|block| block.terminator.exit == Exit::Return) {
        block.terminator.args.resize(places.len(), undefined);
    }
    if let Convention::C(signature) = &mut function.convention {
        signature.results = places;
    }
    result
}
