//! Calls of Cmm procedures and of prims, and what jumps and C calls share with them.

use super::lowerer::{Lowerer, Lowering, SsaVar};
use crate::base::{Scalar, Span};
use crate::front::arith::{Prim, PrimParameter, Rvalue};
use crate::front::check::{IndirectCall, Local, PointerArgument, SiteKind, Taken, WantedResults};
use crate::front::tree::{Argument, Call, CallKind, Callee, PointerUse};
use crate::ir::{Access, CallInfo, Exit, Inst, Op, Value, Variable};
use crate::target::abi::{REGISTER_WORDS, context};

/// A call or jump whose target and arguments have been lowered.
pub struct PreparedCall {
    pub address: Value,
    /// Until `check::bounds` decides, `bounded` says only that the callee is reached directly.
    pub info: CallInfo,
    pub words: Vec<Value>,
    /// The words that are plain pointers.
    pub pointers: Vec<(usize, Span)>,
}

impl Lowerer<'_, '_> {
    /// Makes the calls in its callee and its arguments, and then the call itself.
    pub fn call(&mut self, call: &Call) -> Lowering<Vec<Rvalue>> {
        self.make_inner_calls(call)?;
        let results = match &call.kind {
            CallKind::Call(callee) => self.cmm_call(call, callee, SiteKind::Call),
            CallKind::XCall(callee) => self.cmm_call(call, callee, SiteKind::XCall),
            CallKind::C { callee, is_variadic } => self.c_call(call, callee, *is_variadic),
            CallKind::Prim(prim) => self.prim(call, *prim),
        }?;
        Ok(self.with_secrets(results, &call.secret_results, call.span))
    }

    /// Classifies the values at these indices.
    pub fn with_secrets(&mut self, mut values: Vec<Rvalue>, indices: &[usize], span: Span) -> Vec<Rvalue> {
        for (_, value) in values.iter_mut().enumerate().filter(|(index, _)| indices.contains(index)) {
            *value = self.arith(span).classify(*value);
        }
        values
    }

    /// For when its results have been assigned.
    pub fn end_call(&mut self, call: &Call) {
        if call.never_returns {
            self.leave(Exit::Unreachable, &[], Vec::new(), call.span);
        }
    }

    fn make_inner_calls(&mut self, call: &Call) -> Lowering<()> {
        let arguments = call.arguments.iter().map(|argument| &argument.value);
        call.kind
            .callee()
            .map(|callee| &callee.address)
            .into_iter()
            .chain(arguments)
            .try_for_each(|it| self.make_calls(it))
    }

    pub fn print(&mut self, calls: &[Call]) -> Lowering<()> {
        calls.iter().try_for_each(|call| self.make_inner_calls(call))?;
        let prepare =
            |call: &Call| Some((self.prepare_call(call.kind.callee()?, &call.arguments, call.span), call.span));
        for (prepared, span) in calls.iter().filter_map(prepare).collect::<Vec<_>>() {
            self.emit_call(prepared?, SiteKind::Call, 0, span);
        }
        Ok(())
    }

    pub fn arguments(&mut self, arguments: &[Argument]) -> Lowering<Vec<Rvalue>> {
        let lower = |argument: &Argument| {
            let value = self.value(&argument.value)?;
            if argument.is_root {
                self.note_gcptr_load(value.low());
            }
            Ok(value)
        };
        arguments.iter().map(lower).collect()
    }

    /// `try` is as bounded as its procedure, so it is direct only if that is named.
    pub fn call_info(&self, callee: &Callee) -> CallInfo {
        let service = callee.known.and_then(|symbol| self.scope.callees[symbol]?.service);
        let promised = callee.address.as_symbol().filter(|&symbol| self.scope.globals.promises[symbol].is_some());
        let is_try = service.is_some_and(|it| it.name == "try");
        let is_direct = if is_try { callee.onward } else { callee.known.or(promised) }.is_some();
        CallInfo { bounded: is_direct, onward: callee.onward, ..CallInfo::default() }
    }

    pub fn prepare_call(&mut self, callee: &Callee, arguments: &[Argument], span: Span) -> Lowering<PreparedCall> {
        let address = self.value(&callee.address)?.low();
        let words = Rvalue::all_words(&self.arguments(arguments)?);
        self.check_word_count(words.len(), "arguments", span)?;
        let types = arguments.iter().flat_map(|it| std::iter::repeat_n(&it.value, it.value.ty.words())).enumerate();
        let pointers = types.filter(|(_, it)| it.ty.is_plain_pointer()).map(|(word, it)| (word, it.span)).collect();
        Ok(PreparedCall { address, info: self.call_info(callee), words, pointers })
    }

    /// Has `check` see that a known callee gives these results.
    pub fn want_results(&mut self, callee: &Callee, results: &[Scalar], undeclared: Option<Taken>, span: Span) {
        if let Some((callee, &first)) = callee.known.zip(results.first()) {
            let words = results.iter().map(|ty| ty.words()).sum();
            self.facts.wanted_results.push(WantedResults { callee, words, first, undeclared, span });
        }
    }

    fn cmm_call(&mut self, call: &Call, callee: &Callee, kind: SiteKind) -> Lowering<Vec<Rvalue>> {
        let (wanted, span) = (call.results.iter().map(|ty| ty.words()).sum(), call.span);
        let prepared = self.prepare_call(callee, &call.arguments, span)?;
        self.check_word_count(wanted, "results", span)?;
        if kind == SiteKind::XCall {
            self.written_sp(span)?;
        }
        self.want_results(callee, &call.results, call.undeclared, span);
        let mut words = &self.emit_call(prepared, kind, wanted, span)[..];
        if let (None, Some(site)) = (callee.known, self.facts.calls.last()) {
            let arguments = call.arguments.iter().map(|argument| argument.value.ty.scalar()).collect();
            self.facts.indirect_calls.push(IndirectCall { inst: site.inst, arguments, undeclared: call.undeclared });
        }
        Ok(call.results.iter().map(|&ty| self.arith(span).receive(ty, &mut words)).collect())
    }

    fn prim(&mut self, call: &Call, prim: Prim) -> Lowering<Vec<Rvalue>> {
        let (mut arguments, span) = (self.arguments(&call.arguments)?, call.span);
        if let Some(at) = prim.signature().0.iter().position(|&parameter| parameter == PrimParameter::Alignment) {
            let promised = call.arguments[at].value.as_number().unwrap_or(1);
            arguments[at] = Rvalue::constant(&mut self.builder(span), Scalar::Bits32, promised);
        }
        let (first, secret) = (self.function.insts.next_key(), self.function.attributes.secret);
        let results = self.arith(span).prim(prim, &arguments, secret);
        for argument in arguments.iter().skip(1).filter(|argument| argument.ty == Scalar::GcPtr) {
            self.note_gcptr_stores(first, argument.low());
        }
        let mut arith = self.arith(span);
        Ok(results.into_iter().zip(&call.results).map(|(value, &ty)| arith.resize(value, ty)).collect())
    }

    /// Gives `wanted` result words.
    pub fn emit_call(&mut self, prepared: PreparedCall, kind: SiteKind, wanted: usize, span: Span) -> Vec<Value> {
        let PreparedCall { address, info, mut words, pointers } = prepared;
        let sp = self.get(SsaVar::Sp);
        let stepped = self.stepped_pointers(sp, span);
        self.store_extra_words(&mut words, span);
        let args = [&[address, sp], &words[..]].concat();
        let op = if kind == SiteKind::Call { Op::Call(info) } else { Op::XCall(info, None) };
        let inst = self.function.append(self.block, op, &args, 1 + wanted.min(REGISTER_WORDS), span);
        self.note_call(inst, kind);
        self.note_pointers(Some(inst), pointers);

        let results = self.function.insts[inst].results.clone();
        self.set(SsaVar::Sp, results[0]);
        let mut words = results[1..].to_vec();
        self.load_extra_words(&mut words, wanted, span);
        if kind == SiteKind::Call {
            self.split_after_call(inst, span);
        }
        for (variable, distance) in stepped {
            let pointer = self.builder(span).add(results[0], distance);
            self.set(SsaVar::Word(variable, 0), pointer);
            self.facts.write(Local::Variable(variable), self.block, span, None);
        }
        words
    }

    /// The pointers that open `reserve` blocks add to or subtract from, each with its distance from Sp. A call may move
    /// the stack, and the distance lets the pointer be recomputed afterwards.
    fn stepped_pointers(&mut self, sp: Value, span: Span) -> Vec<(Variable, Value)> {
        let stepped = self.reserves.iter().filter(|reserve| reserve.pointer_use == PointerUse::Stepped);
        let variables: Vec<Variable> = stepped.filter_map(|reserve| reserve.pointer).collect();
        let with_distance = |variable| {
            let pointer = self.get(SsaVar::Word(variable, 0));
            (variable, self.builder(span).sub(pointer, sp))
        };
        variables.into_iter().map(with_distance).collect()
    }

    /// For a call, or else for the jump that is about to end the block.
    pub fn note_pointers(&mut self, call: Option<Inst>, pointers: Vec<(usize, Span)>) {
        let argument = |(word, span)| PointerArgument { block: self.block, call, word, span };
        self.facts.pointer_arguments.extend(pointers.into_iter().map(argument));
    }

    /// Records a call, after which the R registers are dead.
    pub fn note_call(&mut self, inst: Inst, kind: SiteKind) {
        self.facts.call(inst, self.block, kind);
        let undefined = self.undefined();
        (0..REGISTER_WORDS).for_each(|index| self.set(SsaVar::Register(index), undefined));
    }

    /// A call that the compiler makes itself, of a procedure that neither moves the stack nor collects.
    pub fn call_runtime(&mut self, name: &str, results: usize, span: Span) -> Vec<Value> {
        let symbol = self.scope.runtime(name);
        let args = [self.address_of(symbol), self.get(SsaVar::Sp)];
        let info = CallInfo { bounded: true, ..CallInfo::default() };
        self.builder(span).emit(Op::Call(info), &args, 1 + results)[1..].to_vec()
    }

    /// Moves the words that no register is left for to the context block.
    pub fn store_extra_words(&mut self, words: &mut Vec<Value>, span: Span) {
        if words.len() > REGISTER_WORDS {
            let block = self.context(span);
            for (index, word) in words.drain(REGISTER_WORDS..).enumerate() {
                self.builder(span).emit(Op::Store(extra_word(index)), &[block, word], 0);
            }
        }
    }

    /// Adds words from the context block to those from registers, until there are `wanted`.
    pub fn load_extra_words(&mut self, words: &mut Vec<Value>, wanted: usize, span: Span) {
        if wanted > REGISTER_WORDS {
            let block = self.context(span);
            for index in 0..wanted - REGISTER_WORDS {
                words.push(self.builder(span).emit(Op::Load(extra_word(index)), &[block], 1)[0]);
            }
        }
    }
}

fn extra_word(index: usize) -> Access {
    Access::word(context::EXTRA_WORDS + 4 * index as i32)
}
