//! Calls to C, and prims, which GHC writes in the same way.

use super::arith::{Operand, Operator, Parameter, Prim, Type, special_register, special_register_names};
use super::names::Position;
use super::procedure::{Lowerer, Lowering};
use super::scope::Realm;
use super::{builtins, ghc};
use crate::base::diagnostic::{Diagnostic, count};
use crate::base::source::Span;
use crate::front::check::{CallKind, WantedResults};
use crate::front::syntax::ast::{self, Expr, ExprKind, Name, StringLiteral};
use crate::ir::{CCallInfo, CEffect, Op};
use crate::options::Options;
use crate::target::FloatAbi;
use crate::target::abi::{CSignature, CType};

/// The most argument words of a C function, which keeps them within reach of the machine's stack pointer.
const MAX_C_WORDS: usize = 255;

pub fn signature(arguments: &[Type], result: Option<Type>, is_variadic: bool, options: &Options) -> CSignature {
    let arguments: Vec<CType> = arguments.iter().map(|ty| ty.c_type()).collect();
    let float_registers = options.target.float_abi == FloatAbi::Hard && !is_variadic;
    CSignature::new(&arguments, result.map(Type::c_type).as_slice(), float_registers)
}

impl<'a> Lowerer<'a, '_> {
    pub fn c_signature(&mut self, arguments: &[Type], result: Option<Type>, is_variadic: bool) -> CSignature {
        let has_float = arguments.iter().chain(&result).any(|ty| ty.is_float());
        self.scope.passes_c_floats |= has_float && !is_variadic && self.unit.realm == Realm::Program;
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
        if let Some(written) =
            written.filter(|written| !choices.iter().any(|choice| choice.as_bytes() == written.bytes))
        {
            let message = format!("{:?} is not {what}", String::from_utf8_lossy(&written.bytes));
            let choices: Vec<String> = choices.iter().map(|choice| format!("{choice:?}")).collect();
            self.report(Diagnostic::error(written.span, message).help(format!("write {}", choices.join(" or "))));
        }
    }

    pub fn c_call(
        &mut self,
        call: &'a ast::Call,
        convention: &StringLiteral,
        callee: &'a Expr,
        types: &[Type],
        span: Span,
    ) -> Lowering<Vec<Operand>> {
        self.check_convention(convention);
        self.check_choice(call.safety.as_ref(), "a safety", &["safe", "unsafe", "interruptible"]);
        let hints =
            call.arguments.iter().map(|argument| &argument.hint).chain(call.results.iter().map(|result| &result.hint));
        hints.for_each(|hint| self.check_choice(hint.as_ref(), "a hint", &["ptr", "signed"]));
        if let Some(second) = call.results.get(1) {
            return Err(self.report(Diagnostic::error(second.name.span, "a C function gives at most one result")));
        }
        let target = self.target(callee, Position::CFunction);
        let sources: Vec<&Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
        let mut values = self.arguments(target, &sources, span)?;
        let target = target?;
        for (index, (value, argument)) in values.iter_mut().zip(&call.arguments).enumerate() {
            let span = argument.value.span;
            if value.ty.bits() < 32 && argument.hint.as_ref().is_some_and(|hint| hint.bytes == b"signed") {
                *value = self.arith(span).apply(Operator::SignExtend(Type::Bits32), &[*value]);
            }
            if value.ty == Type::Float32 && call.variadic_from.is_some_and(|(fixed, _)| index >= fixed) {
                let warning =
                    Diagnostic::warning(span, "C reads a variadic float as a `float64`, but this is a `float32`");
                self.report(warning.help("convert it with `%f2f64(...)`"));
            }
        }

        let (argument_types, result): (Vec<Type>, _) =
            (values.iter().map(|value| value.ty).collect(), types.first().copied());
        let signature = self.c_signature(&argument_types, result, call.variadic_from.is_some());
        self.check_c_word_count(signature.arguments.len(), span);
        if let Some((callee, known)) = target.known {
            let declared: Vec<Type> = known.source.parameters.iter().flatten().map(|parameter| parameter.ty).collect();
            if self::signature(&declared, None, false, self.scope.options).arguments != signature.arguments {
                let name = &known.source.name;
                let error = Diagnostic::error(span, format!("`{}` expects arguments of other types", name.text));
                return Err(self.report(error.related(name.span, "defined here")));
            }
            self.facts.wanted_results.extend(result.map(|first| WantedResults {
                callee,
                words: first.words(),
                first,
                span,
            }));
        }
        let words = values.iter().flat_map(|value| value.words()).copied();
        let (args, results): (Vec<_>, _) =
            (std::iter::once(target.address).chain(words).collect(), signature.results.len());
        let op = Op::CCall(Box::new(CCallInfo { signature, effect: CEffect::Any, routine: None }));
        let inst = self.function.append(self.block, op, &args, results, span);
        self.note_call(inst, CallKind::Foreign);
        let words = self.function.insts[inst].results.clone();
        Ok(self.receive_all(types, &words, span))
    }

    pub fn prim(&mut self, call: &'a ast::Call, name: &Name, types: &[Type], span: Span) -> Lowering<Vec<Operand>> {
        let text = name.text.as_str();
        let prim = Prim::named(text).ok_or_else(|| self.report(unknown_prim(name)))?;
        let (parameters, gives) = (prim.parameters(), prim.results().len());
        if call.arguments.len() != parameters.len() {
            let wanted = count(parameters.len(), "argument");
            let message = format!("`%{text}` takes {wanted}, but is given {}", call.arguments.len());
            return Err(self.report(Diagnostic::error(span, message)));
        }
        if let Some(extra) = call.results.get(gives) {
            let message = format!("`%{text}` gives {}, not {}", count(gives, "result"), types.len());
            return Err(self.report(Diagnostic::error(extra.name.span, message)));
        }
        let arguments = call.arguments.iter().zip(parameters);
        let arguments: Vec<_> =
            arguments.map(|(argument, parameter)| self.prim_argument(&argument.value, parameter)).collect();
        let (arguments, secret) =
            (arguments.into_iter().collect::<Lowering<Vec<_>>>()?, self.function.attributes.secret);
        let first = self.function.insts.next_key();
        let results = self.arith(span).prim(prim, &arguments, secret);
        for argument in arguments.iter().skip(1).filter(|argument| argument.ty == Type::GcPtr) {
            self.note_gcptr_stores(first, argument.low());
        }
        let mut arith = self.arith(span);
        // GHC checks no prim's types, so an integer takes the width of its variable.
        let fit = |(value, &ty): (Operand, &Type)| {
            if value.ty.is_float() || ty.is_float() { value } else { arith.resize(value, ty) }
        };
        Ok(results.into_iter().zip(types).map(fit).collect())
    }

    fn prim_argument(&mut self, argument: &'a Expr, parameter: Parameter) -> Lowering<Operand> {
        let word = match (parameter, &argument.kind) {
            (Parameter::Value(ty), _) if ty.is_float() => return self.typed(argument, ty, "this argument"),
            (Parameter::Value(ty), _) => return self.integer(argument, Some(ty), "this argument"),
            (Parameter::Alignment, _) if self.is_constant(argument) => self.alignment(argument)?,
            // GHC lets a variable through, which promises nothing.
            (Parameter::Alignment, _) => self.integer(argument, None, "an alignment").map(|_| 1)?,
            (Parameter::SpecialRegister, kind) => {
                let number = match kind {
                    ExprKind::String(name) => special_register(&String::from_utf8_lossy(name)),
                    _ => None,
                };
                let Some(number) = number else {
                    let names: Vec<_> = special_register_names().collect();
                    let error = Diagnostic::error(argument.span, "this is not a special register's name in quotes");
                    return Err(self.report(error.note(format!("they are {}", names.join(", ")))));
                };
                number.into()
            }
        };
        Ok(Operand::constant(&mut self.builder(argument.span), Type::Bits32, word))
    }
}

fn unknown_prim(name: &Name) -> Diagnostic {
    let text = &name.text;
    ghc::prim(name).unwrap_or_else(|| {
        let error = Diagnostic::error(name.span, format!("there is no prim `%{text}`"));
        match (Operator::named(text), builtins::nearest(text, Prim::names())) {
            (Some(_), _) => error.help(format!("it is an operator: write `r = %{text}(...);`")),
            (None, Some(nearest)) => error.help(format!("did you mean `%{nearest}`?")),
            (None, None) => error,
        }
    })
}
