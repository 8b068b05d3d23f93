//! Addresses into the stack must not outlive a move of it. `locals` checks those that variables hold.

use rustc_hash::FxHashSet;

use super::facts::{CallKind, Reserve};
use super::{Addresses, Analysis, Unbounded, extra_word, instructions};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::source::Span;
use crate::ir::liveness::Liveness;
use crate::ir::stack_values::Base;
use crate::ir::stack_weights::Weight;
use crate::ir::{Block, CallInfo, Definition, Exit, Function, Globals, Inst, InstData, Op, Terminator, Value};

const USE_THE_HEAP: &str = "take the memory from `alloc`, or make the procedure `pinned` and run it with `spawn_fixed`";

pub struct Moves<'a> {
    function: &'a Function,
    analysis: &'a Analysis<'a>,
    globals: &'a Globals,
    unbounded: &'a Unbounded,
    /// Addresses into the stack that come from a call's results.
    given_back: &'a Addresses,
    is_exempt: bool,
}

impl<'a> Moves<'a> {
    pub fn new(
        function: &'a Function,
        analysis: &'a Analysis,
        globals: &'a Globals,
        unbounded: &'a Unbounded,
        given_back: &'a Addresses,
    ) -> Self {
        Self {
            function,
            analysis,
            globals,
            unbounded,
            given_back,
            is_exempt: analysis.facts.is_pinned || function.attributes.runtime,
        }
    }

    /// Whether a value may point into a stack that can move.
    pub fn is_movable(&self, value: Value) -> bool {
        let is_derived_from_sp = self.analysis.stack.place(value).is_some_and(|place| !place.switched);
        !self.is_exempt && (is_derived_from_sp || self.given_back.contains_key(&value))
    }

    pub fn may_move(&self, inst: &InstData) -> bool {
        inst.op.call_info().is_some_and(|info| !info.bounded && self.is_movable(inst.args[1]))
    }

    /// Adds why a call is not bounded.
    pub fn explain(&self, error: Diagnostic, call: &InstData) -> Diagnostic {
        self.explain_transfer(error, call.args[0], call.op.call_info().unwrap_or_default())
    }

    fn explain_transfer(&self, error: Diagnostic, callee: Value, info: CallInfo) -> Diagnostic {
        let symbol = info.onward.or(self.function.as_symbol(callee));
        let reason = symbol.and_then(|symbol| self.unbounded.explain(self.globals, symbol));
        let is_external = symbol.is_some_and(|symbol| self.globals.symbols[symbol].definition == Definition::External);
        let unknown = if is_external { "its callee is not in this compilation" } else { "it is indirect" };
        let error = error.note(format!("the call is not bounded: {}", reason.as_deref().unwrap_or(unknown)));
        match symbol.and_then(|symbol| self.unbounded.place(symbol)).filter(|&place| place != error.span) {
            Some(place) => error.related(place, "the stack has no bound from here"),
            None => error,
        }
    }

    pub fn check(&self, diagnostics: &mut Diagnostics) {
        if self.is_exempt {
            return;
        }
        for &block in &self.analysis.cfg.order {
            self.check_arguments(block, diagnostics);
        }
        if !self.analysis.facts.reserves.is_empty() {
            self.check_escapes(diagnostics);
        }
        if !self.analysis.stack.is_constant {
            diagnostics.extend(self.uncertain_address());
        }
    }

    fn check_arguments(&self, block: Block, diagnostics: &mut Diagnostics) {
        let mut check = |args: &[Value], info: CallInfo, in_context: bool, span: Span| {
            let words = &args[2..args.len() - usize::from(info.roots)];
            let passes_address = in_context || words.iter().any(|&word| self.is_movable(word));
            if passes_address && !info.bounded && self.is_movable(args[1]) {
                let error =
                    Diagnostic::error(span, "an address into the stack is passed to a call that may move the stack");
                diagnostics.push(self.explain_transfer(error, args[0], info).help(USE_THE_HEAP));
            }
        };
        let mut in_context = false;
        for (_, inst) in instructions(self.function, block) {
            in_context |=
                inst.op.is_store() && extra_word(self.function, inst).is_some() && self.is_movable(inst.args[1]);
            if let Some(info) = inst.op.call_info() {
                check(&inst.args, info, std::mem::take(&mut in_context), inst.span);
            }
        }
        let exit = &self.function.blocks[block].terminator;
        if let Exit::XJump { info, .. } = exit.exit {
            check(&exit.args, info, in_context, exit.span);
        }
        diagnostics.extend(self.dangling_address(exit));
    }

    fn dangling_address(&self, exit: &Terminator) -> Option<Diagnostic> {
        let (what, help, args) = match exit.exit {
            Exit::XJump { info, .. } if info.bounded => ("jump", "write `call`, and then `return`", &exit.args[1..]),
            Exit::XRet { .. } => ("return", "let the caller `reserve` them, or take them from `alloc`", &exit.args[..]),
            _ => return None,
        };
        let stack = &self.analysis.stack;
        let sp = stack.entry_offset(args[0])?;
        args[1..].iter().any(|&word| stack.entry_offset(word).is_some_and(|word| word < sp)).then(|| {
            Diagnostic::warning(exit.span, format!("this {what} passes the address of words that it gives back"))
                .note("words below `Sp` belong to the code that runs next")
                .help(help)
        })
    }

    /// Once the address of reserved words is out of sight, their block may make no call that could move them.
    fn check_escapes(&self, diagnostics: &mut Diagnostics) {
        let facts = self.analysis.facts;
        let c_calls: FxHashSet<Inst> =
            facts.calls.iter().filter(|site| site.kind == CallKind::Foreign).map(|site| site.inst).collect();
        let mut seen = FxHashSet::default();
        for &block in &self.analysis.cfg.order {
            for (position, (id, inst)) in instructions(self.function, block).enumerate() {
                let how = match inst.op {
                    Op::Store(_) | Op::XStore(_) | Op::Atomic(..) if extra_word(self.function, inst).is_none() => {
                        "stored"
                    }
                    Op::CCall(_) if c_calls.contains(&id) => "handed to C",
                    _ => continue,
                };
                let addresses = inst.args[1..].iter().filter(|&&value| self.is_movable(value));
                for reserve in addresses.filter_map(|&value| self.reserve_of(value, id)) {
                    let Some(call) = self.moving_call_after(reserve, block, position, &mut seen) else { continue };
                    let error = Diagnostic::error(
                        call.span,
                        format!("this call may move reserved words whose address was {how}"),
                    )
                    .related(inst.span, format!("{how} here"))
                    .related(reserve.span, "reserved here");
                    diagnostics.push(self.explain(error, call).help(USE_THE_HEAP));
                }
            }
        }
    }

    /// The `reserve` around an instruction that an address points into: the outermost, if that cannot be told.
    fn reserve_of(&self, mut address: Value, inst: Inst) -> Option<&'a Reserve> {
        let stack = &self.analysis.stack;
        let mut around = self.analysis.facts.reserves.iter().filter(|reserve| reserve.insts.contains(&inst));
        let (base, offset) = loop {
            let operands = self.function.definition(address).map(|inst| &inst.args[..]).unwrap_or_default();
            match (stack.exact(address), operands.iter().find(|&&operand| stack.place(operand).is_some())) {
                (Some(exact), _) => break exact,
                (None, Some(&operand)) => address = operand,
                (None, None) => return around.next(),
            }
        };
        around.find(|reserve| {
            let start = reserve.bind.and_then(|bind| stack.exact(self.function.insts[bind].args[0]));
            start.is_some_and(|start| start.0 == base && offset.wrapping_sub(start.1) as u32 <= reserve.bytes)
        })
    }

    /// `seen` holds the instructions that earlier searches have passed, each with its `reserve`.
    fn moving_call_after(
        &self,
        reserve: &Reserve,
        block: Block,
        position: usize,
        seen: &mut FxHashSet<(Inst, Inst)>,
    ) -> Option<&'a InstData> {
        let (mut entered, mut pending) = (FxHashSet::default(), vec![(block, position + 1)]);
        'blocks: while let Some((block, first)) = pending.pop() {
            for &inst in &self.function.blocks[block].insts[first..] {
                if !reserve.insts.contains(&inst) || !seen.insert((reserve.insts.start, inst)) {
                    continue 'blocks;
                }
                if self.may_move(&self.function.insts[inst]) {
                    return Some(&self.function.insts[inst]);
                }
            }
            pending.extend(self.function.successors(block).filter(|&next| entered.insert(next)).map(|next| (next, 0)));
        }
        None
    }

    /// Where Sp moves by a variable amount the stack may move too, and live addresses are adjusted. That cannot be done
    /// for a value that is an address only on some paths.
    fn uncertain_address(&self) -> Option<Diagnostic> {
        let (function, Analysis { cfg, stack, .. }) = (self.function, self.analysis);
        let has_moved = |&value: &Value| {
            stack.serves_as_sp(value) && stack.place(value).is_some_and(|place| matches!(place.base, Base::Moved(_)))
        };
        let is_uncertain = |&value: &Value| {
            self.is_movable(value) && stack.place(value).is_some_and(|place| place.uncertain)
                || self.given_back.get(&value) == Some(&Weight::MAYBE_ADDRESS)
        };
        if !function.values.keys().any(|value| is_uncertain(&value)) {
            return None;
        }
        let liveness = Liveness::new(function, cfg);
        let mut crossings = cfg
            .order
            .iter()
            .flat_map(|&block| liveness.across(function, block, |inst| inst.results.iter().any(has_moved)));
        let (inst, value) = crossings.find_map(|(inst, live)| Some((inst, live.into_iter().find(is_uncertain)?)))?;
        let name = function.value_names[value].map(|variable| format!("`{}`", function.variables[variable].name));
        let message = format!(
            "{} points into the stack on some paths only, and the stack may move here",
            name.as_deref().unwrap_or("a value")
        );
        Some(
            Diagnostic::error(function.insts[inst].span, message)
                .note("`Sp` has moved by an amount that is not constant, so it is checked again")
                .help("keep a distance such as `SpTop - address` instead, or make the procedure `pinned`"),
        )
    }
}
