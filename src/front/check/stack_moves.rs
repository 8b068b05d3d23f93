//! A stack that grows is moved, so no address into it may outlive a call that is not bounded. `locals` checks the
//! addresses that variables hold, and this file the others:
//!
//! ```text
//! reserve 8 = p { call walk(p); }                  passed to a call that may move the stack
//! reserve 8 = p { W_[cell] = p; call walk(0); }    escapes to memory before such a call
//! reserve 8 = p { return (p); }                    dangles, which is only a warning
//! ```

use rustc_hash::FxHashSet;

use super::bounds::Unbounded;
use super::escapes::Addresses;
use super::facts::{Reserve, SiteKind};
use super::program::{Procedure, extra_word};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::ir::stack_weights::Weight;
use crate::ir::{Base, Block, CmmCall, CmmExit, Definition, Globals, Inst, InstData, Liveness, Op, Terminator, Value};

const USE_THE_HEAP: &str = "take the memory from `alloc`, or make the procedure `pinned` and run it with `spawn_fixed`";

/// The instructions that earlier searches have passed, each after the first instruction of its `reserve`.
type Seen = FxHashSet<(Inst, Inst)>;

pub struct StackMoves<'a> {
    pub procedure: &'a Procedure<'a>,
    pub globals: &'a Globals,
    pub unbounded: &'a Unbounded,
    /// The addresses into the stack that come from a call's results.
    pub returned: &'a Addresses,
}

impl<'a> StackMoves<'a> {
    fn is_exempt(&self) -> bool {
        self.procedure.facts.is_pinned || self.procedure.function.attributes.runtime
    }

    /// Whether a value may point into a stack that can move.
    pub fn is_movable(&self, value: Value) -> bool {
        let is_derived_from_sp = self.procedure.stack.address(value).is_some_and(|it| !it.switched);
        !self.is_exempt() && (is_derived_from_sp || self.returned.contains_key(&value))
    }

    fn is_bounded(&self, call: &CmmCall) -> bool {
        self.unbounded.allows(self.procedure.function.values[call.callee], call.info)
    }

    pub fn may_move(&self, call: &CmmCall) -> bool {
        self.is_movable(call.sp) && !self.is_bounded(call)
    }

    /// Adds why a call is not bounded.
    pub fn explain(&self, error: Diagnostic, call: CmmCall) -> Diagnostic {
        let symbol = call.info.onward.or(self.procedure.function.as_symbol(call.callee));
        let table = call.info.table.expand();
        let reason = match table {
            Some(table) => self.unbounded.explain_table(self.globals, table),
            None => symbol.and_then(|symbol| self.unbounded.explain(self.globals, symbol)),
        };
        let symbol = symbol.or_else(|| self.unbounded.unbounded_entry(table?));
        let is_external = symbol.is_some_and(|symbol| self.globals.symbols[symbol].definition == Definition::External);
        let unknown = if is_external { "its callee is not in this compilation" } else { "it is indirect" };
        let error = error.note(format!("the call is not bounded: {}", reason.as_deref().unwrap_or(unknown)));
        let Some((.., cause)) = symbol.and_then(|symbol| self.unbounded.trace(symbol)) else { return error };
        if cause == error.span { error } else { error.related(cause, "the stack has no bound from here") }
    }

    pub fn check(&self, diagnostics: &mut Diagnostics) {
        if self.is_exempt() {
            return;
        }
        let Procedure { function, facts, cfg, stack, .. } = self.procedure;
        for &block in &cfg.order {
            let mut in_extra_words = false;
            for inst in function.body(block) {
                let stores_extra_word = inst.op.is_store() && extra_word(function, inst).is_some();
                in_extra_words |= stores_extra_word && self.is_movable(inst.args[1]);
                if let Some(call) = inst.cmm_call() {
                    diagnostics.extend(self.passed_address(call, std::mem::take(&mut in_extra_words), inst.span));
                }
            }
            let exit = &function.blocks[block].terminator;
            diagnostics.extend(exit.jump().and_then(|jump| self.passed_address(jump, in_extra_words, exit.span)));
            diagnostics.extend(self.dangling_address(exit));
        }
        if !facts.reserves.is_empty() {
            self.check_escapes(diagnostics);
        }
        if !stack.is_constant {
            diagnostics.extend(self.uncertain_address());
        }
    }

    fn passed_address(&self, call: CmmCall, in_extra_words: bool, span: Span) -> Option<Diagnostic> {
        let passes_address = in_extra_words || call.words.iter().any(|&word| self.is_movable(word));
        let message = "an address into the stack is passed to a call that may move the stack";
        let error = || self.explain(Diagnostic::error(span, message), call).help(USE_THE_HEAP);
        (passes_address && self.may_move(&call)).then(error)
    }

    fn dangling_address(&self, exit: &Terminator) -> Option<Diagnostic> {
        let (CmmExit { sp, words, .. }, stack) = (exit.cmm_exit()?, &self.procedure.stack);
        let (what, help) = match exit.jump() {
            Some(jump) if self.is_bounded(&jump) => ("jump", "write `call`, and then `return`"),
            Some(_) => return None,
            None => ("return", "let the caller `reserve` them, or take them from `alloc`"),
        };
        let sp = stack.entry_offset(sp)?;
        let dangles = words.iter().any(|&word| stack.entry_offset(word).is_some_and(|word| word < sp));
        let message = || format!("this {what} passes the address of words that it gives back");
        let note = "words below `Sp` belong to the code that runs next";
        dangles.then(|| Diagnostic::warning(exit.span, message()).note(note).help(help))
    }

    /// Once the address of reserved words has escaped, their `reserve` may make no call that could move them.
    fn check_escapes(&self, diagnostics: &mut Diagnostics) {
        let Procedure { function, facts, cfg, .. } = self.procedure;
        let c_calls = facts.calls.iter().filter(|site| site.kind == SiteKind::Foreign);
        let c_calls: FxHashSet<Inst> = c_calls.map(|site| site.inst).collect();
        let mut seen = FxHashSet::default();
        for &block in &cfg.order {
            for (index, &id) in function.blocks[block].insts.iter().enumerate() {
                let inst = &function.insts[id];
                let is_store = inst.op.is_store() || matches!(inst.op, Op::Atomic(..));
                let (how, words) = match inst.call() {
                    Some(call) if c_calls.contains(&id) => ("handed to C", call.words),
                    _ if is_store && extra_word(function, inst).is_none() => ("stored", &inst.args[1..]),
                    _ => continue,
                };
                let addresses = words.iter().filter(|&&value| self.is_movable(value));
                for reserve in addresses.filter_map(|&value| self.reserve_of(value, id)) {
                    let Some((call, span)) = self.moving_call(reserve, (block, index + 1), &mut seen) else { continue };
                    let message = format!("this call may move reserved words whose address was {how}");
                    let error = Diagnostic::error(span, message).related(inst.span, format!("{how} here"));
                    let error = error.related(reserve.span, "reserved here");
                    diagnostics.push(self.explain(error, call).help(USE_THE_HEAP));
                }
            }
        }
    }

    /// The `reserve` around an instruction that an address points into: the outermost, if that cannot be told.
    fn reserve_of(&self, mut address: Value, inst: Inst) -> Option<&'a Reserve> {
        let Procedure { function, facts, stack, .. } = self.procedure;
        let mut around = facts.reserves.iter().filter(|reserve| reserve.insts.contains(&inst));
        let (base, offset) = loop {
            let operands = function.definition(address).map(|inst| &inst.args[..]).unwrap_or_default();
            match (stack.exact(address), operands.iter().find(|&&operand| stack.is_address(operand))) {
                (Some(exact), _) => break exact,
                (None, Some(&operand)) => address = operand,
                (None, None) => return around.next(),
            }
        };
        around.find(|reserve| {
            let start = reserve.bind.and_then(|bind| stack.exact(function.insts[bind].args[0]));
            start.is_some_and(|start| start.0 == base && offset.wrapping_sub(start.1) as u32 <= reserve.bytes)
        })
    }

    /// A call within a `reserve` that may move the stack, on a path from a block and an index in it.
    fn moving_call(&self, reserve: &Reserve, start: (Block, usize), seen: &mut Seen) -> Option<(CmmCall<'a>, Span)> {
        let function = self.procedure.function;
        let (mut entered, mut pending) = (FxHashSet::default(), vec![start]);
        'blocks: while let Some((block, first)) = pending.pop() {
            for &inst in &function.blocks[block].insts[first..] {
                if !reserve.insts.contains(&inst) || !seen.insert((reserve.insts.start, inst)) {
                    continue 'blocks;
                }
                if let Some(call) = function.insts[inst].cmm_call().filter(|call| self.may_move(call)) {
                    return Some((call, function.insts[inst].span));
                }
            }
            pending.extend(function.successors(block).filter(|&next| entered.insert(next)).map(|next| (next, 0)));
        }
        None
    }

    /// Where Sp moves by a variable amount the stack may move too, and live addresses are adjusted. That cannot be done
    /// for a value that is an address only on some paths.
    fn uncertain_address(&self) -> Option<Diagnostic> {
        let Procedure { function, cfg, stack, .. } = self.procedure;
        let is_moved = |value| stack.address(value).is_some_and(|it| matches!(it.base, Base::Moved(_)));
        let is_uncertain = |&value: &Value| {
            self.is_movable(value) && stack.address(value).is_some_and(|it| it.uncertain)
                || self.returned.get(&value) == Some(&Weight::MAYBE_ADDRESS)
        };
        if !function.values.keys().any(|value| is_uncertain(&value)) {
            return None;
        }
        let liveness = Liveness::new(function, cfg);
        let moves_sp = |inst: &InstData| inst.results.iter().any(|&value| stack.serves_as_sp(value) && is_moved(value));
        let mut crossings = cfg.order.iter().flat_map(|&block| liveness.across(function, block, moves_sp));
        let (inst, value) = crossings.find_map(|(inst, live)| Some((inst, live.into_iter().find(is_uncertain)?)))?;
        let quoted = |variable| format!("`{}`", function.variables[variable].name);
        let name = function.value_names[value].map_or("a value".to_owned(), quoted);
        let message = format!("{name} points into the stack on some paths only, and the stack may move here");
        let note = "`Sp` has moved by an amount that is not constant, so it is checked again";
        let help = "keep a distance such as `SpTop - address` instead, or make the procedure `pinned`";
        Some(Diagnostic::error(function.insts[inst].span, message).note(note).help(help))
    }
}
