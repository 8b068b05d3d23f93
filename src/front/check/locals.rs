//! Reaching definitions for the source's variables and R registers. A read must not find nothing, a value that a call
//! has destroyed, or an address that a move of the stack or a collection has made stale.
//!
//! ```text
//! W_ x = 1; Sp = Sp - 4; xcall g(); Sp = Sp + 4; return (x);      "`x` is live across an `xcall`"
//! ```
//!
//! SSA values would not do: there x is a constant, and nothing is live. A walk back from a local's reads finds the
//! blocks that it is live into, and its states flow forwards through only those, in time linear in its live range.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::c_roots::BlockingC;
use super::facts::{CallSite, Local, LocalAccess, SiteKind};
use super::interior::{InteriorPointers, NO_ROOT};
use super::program::Procedure;
use super::stack_moves::StackMoves;
use crate::base::{Diagnostic, Diagnostics, Scalar, Span};
use crate::ir::{Block, Convention, Function};

/// What a local may hold, on some path. The spans are those of assignments.
#[derive(Clone, Copy, Default, PartialEq)]
struct LocalState {
    is_unset: bool,
    set: Option<Span>,
    /// A return point has been entered since, at this label.
    entered: Option<Span>,
    destroyed: Option<(Span, CallSite)>,
    in_stack: Option<Span>,
    stale: Option<(Span, CallSite)>,
    in_object: Option<Span>,
    collected: Option<(Span, CallSite)>,
    hidden: Option<(Span, CallSite)>,
}

impl LocalState {
    /// Gives whether it has gained anything.
    fn join(&mut self, other: &Self) -> bool {
        let joined = Self {
            is_unset: self.is_unset | other.is_unset,
            set: self.set.or(other.set),
            entered: self.entered.or(other.entered),
            destroyed: self.destroyed.or(other.destroyed),
            in_stack: self.in_stack.or(other.in_stack),
            stale: self.stale.or(other.stale),
            in_object: self.in_object.or(other.in_object),
            collected: self.collected.or(other.collected),
            hidden: self.hidden.or(other.hidden),
        };
        std::mem::replace(self, joined) != joined
    }
}

/// Some of each block's calls, in order.
type Calls = SecondaryMap<Block, Vec<CallSite>>;
type OnRead<'a> = &'a mut dyn FnMut(&LocalState, Span);

struct LocalsCheck<'a> {
    function: &'a Function,
    procedure: &'a Procedure<'a>,
    moves: &'a StackMoves<'a>,
    interior: &'a InteriorPointers<'a>,
    all_calls: Calls,
    xcalls: Calls,
    moving_calls: Calls,
    collecting_calls: Calls,
    hiding_calls: Calls,
}

pub fn check<'a>(
    procedure: &'a Procedure,
    moves: &'a StackMoves,
    interior: &'a InteriorPointers<'a>,
    blocking_c: Option<&BlockingC>,
    diagnostics: &mut Diagnostics,
) {
    let Procedure { function, facts, .. } = procedure;
    let gather = |wanted: &dyn Fn(&CallSite) -> bool| {
        let mut calls = Calls::new();
        facts.calls.iter().filter(|site| wanted(site)).for_each(|&site| calls[site.block].push(site));
        calls
    };
    let all_calls = gather(&|_| true);
    let xcalls = gather(&|site| matches!(site.kind, SiteKind::XCall | SiteKind::StoredReturn));
    let moving_calls = gather(&|site| function.insts[site.inst].cmm_call().is_some_and(|call| moves.may_move(&call)));
    let collecting_calls =
        gather(&|site| function.insts[site.inst].cmm_call().is_some_and(|call| interior.may_outdate(call)));
    let hiding_calls = gather(&|site| blocking_c.is_some_and(|it| it.hides_roots(function, site)));
    let check = LocalsCheck {
        function,
        procedure,
        moves,
        interior,
        all_calls,
        xcalls,
        moving_calls,
        collecting_calls,
        hiding_calls,
    };
    diagnostics.extend(facts.accesses.iter().filter_map(|(&local, accesses)| check.local(local, accesses)));
}

/// The calls strictly between two times.
fn between(calls: &[CallSite], after: u32, before: u32) -> &[CallSite] {
    &calls[calls.partition_point(|site| site.time <= after)..calls.partition_point(|site| site.time < before)]
}

impl LocalsCheck<'_> {
    /// Gives a local's first error, or else its first warning.
    fn local(&self, local: Local, accesses: &[LocalAccess]) -> Option<Diagnostic> {
        let cfg = &self.procedure.cfg;
        let runs = || accesses.chunk_by(|a, b| a.block == b.block).filter(|run| cfg.is_reachable(run[0].block));
        let by_block: FxHashMap<Block, &[LocalAccess]> = runs().map(|run| (run[0].block, run)).collect();

        let mut live_in: FxHashMap<Block, LocalState> = FxHashMap::default();
        let mut sources: Vec<Block> = runs().map(|run| run[0].block).collect();
        for block in self.procedure.facts.live_in(local, cfg) {
            let from_outside = self.state_from_outside(local, block);
            live_in.insert(block, from_outside.unwrap_or_default());
            if from_outside.is_some() {
                sources.push(block);
            }
        }

        let mut worklist = if live_in.is_empty() { Vec::new() } else { sources };
        while let Some(block) = worklist.pop() {
            let mut after = live_in.get(&block).copied().unwrap_or_default();
            self.transfer(local, block, &mut after, by_block.get(&block).copied().unwrap_or_default(), &mut |_, _| {});
            let gains = |next: &Block| live_in.get_mut(next).is_some_and(|state| state.join(&after));
            worklist.extend(self.function.successors(block).filter(gains));
        }

        let (mut error, mut warning) = (None, None);
        for run in runs() {
            let mut state = live_in.get(&run[0].block).copied().unwrap_or_default();
            self.transfer(local, run[0].block, &mut state, run, &mut |state, read| {
                error = error.take().or_else(|| self.error(local, state, read, accesses));
                warning = warning.take().or_else(|| self.warning(local, state, read));
            });
        }
        error.or(warning)
    }

    /// The state at the procedure's entry and at its return points.
    fn state_from_outside(&self, local: Local, block: Block) -> Option<LocalState> {
        let function = self.function;
        let is_entry = block == function.entry();
        let has_return_points = function.root != function.entry();
        if !is_entry && (!has_return_points || self.procedure.cfg.predecessors(block) != [function.root]) {
            return None;
        }
        Some(match local {
            Local::Register(_) if function.convention == Convention::Cmm => {
                LocalState { set: Some(function.span), ..LocalState::default() }
            }
            _ if is_entry => LocalState { is_unset: true, ..LocalState::default() },
            _ => LocalState { entered: Some(function.blocks[block].terminator.span), ..LocalState::default() },
        })
    }

    fn transfer(&self, local: Local, block: Block, state: &mut LocalState, run: &[LocalAccess], on_read: OnRead) {
        let mut time = 0;
        for access in run {
            self.pass_calls(local, block, state, time, access.time);
            time = access.time;
            if !access.is_write {
                on_read(state, access.span);
                continue;
            }
            let is_address = access.bind.is_some_and(|bind| self.moves.is_movable(self.function.insts[bind].args[0]));
            let set = Some(access.span);
            let in_object = set.filter(|_| access.bind.is_some_and(|bind| self.interior.is_bound_by(bind)));
            *state = LocalState { set, in_stack: set.filter(|_| is_address), in_object, ..LocalState::default() };
        }
        self.pass_calls(local, block, state, time, u32::MAX);
    }

    fn pass_calls(&self, local: Local, block: Block, state: &mut LocalState, after: u32, before: u32) {
        if let Local::Register(_) = local {
            if let Some(&site) = between(&self.all_calls[block], after, before).last() {
                let span = self.function.insts[site.inst].span;
                let destroyed = (site.kind != SiteKind::StoredReturn).then_some((span, site));
                *state = LocalState { set: Some(span), destroyed, ..LocalState::default() };
            }
            return;
        }
        let first = |calls: &Calls| between(&calls[block], after, before).first().copied();
        state.destroyed = state.destroyed.or(state.set.zip(first(&self.xcalls)));
        state.stale = state.stale.or(state.in_stack.zip(first(&self.moving_calls)));
        state.collected = state.collected.or(state.in_object.zip(first(&self.collecting_calls)));
        if matches!(local, Local::Variable(variable) if self.function.variables[variable].ty == Scalar::GcPtr) {
            state.hidden = state.hidden.or(state.set.zip(first(&self.hiding_calls)));
        }
    }

    /// A message that begins with a local's name.
    fn about(&self, local: Local, rest: &str) -> String {
        match local {
            Local::Variable(variable) => format!("`{}` {rest}", self.function.variables[variable].name),
            Local::Register(index) => format!("`R{}` {rest}", index + 1),
        }
    }

    fn error(&self, local: Local, state: &LocalState, read: Span, accesses: &[LocalAccess]) -> Option<Diagnostic> {
        const SAVE_IT: &str = "store it in a slot such as `Sp[4]` before, and load it after";
        const KEEP: &str = "keep its value in a variable, or take a result with `(W_ x) = call ...`";
        let span_of = |site: CallSite| self.function.insts[site.inst].span;
        let error = |span, fault| Diagnostic::error(span, self.about(local, fault));
        let used = |fault| error(read, fault).label("used here");
        let across = |site, set, fault| error(span_of(site), fault).related(set, "set here").related(read, "used here");
        let live_into = |set| {
            let error = used("is live into a return point").related(set, "set here");
            error.note("only `Sp` and the R registers are set at a return point").help(SAVE_IT)
        };
        if let Some((set, site)) = state.destroyed {
            return Some(match (local, site.kind) {
                (Local::Register(_), _) => used("is dead after a call").related(span_of(site), "the call").help(KEEP),
                (_, SiteKind::StoredReturn) => live_into(set).related(span_of(site), "this jump returns there"),
                _ => across(site, set, "is live across an `xcall`")
                    .label("no local survives this")
                    .help(format!("{SAVE_IT}; or write `call`, which does that")),
            });
        }
        let mut writes = accesses.iter().filter(|access| access.is_write);
        if let Some((label, write)) = state.entered.zip(writes.clone().next()) {
            return Some(live_into(state.set.unwrap_or(write.span)).related(label, "the return point"));
        }
        if let Some((set, site)) = state.stale {
            let error = across(site, set, "points into the stack, which this call may move");
            let error = self.moves.explain(error, self.function.insts[site.inst].cmm_call()?);
            return Some(error.help("compute the address again after the call, or make the procedure `pinned`"));
        }
        // An assignment that a constant condition rules out leaves it at a warning, as in `if (DEBUG) { x = 1; }`.
        if state.set.is_some() || writes.any(|write| !self.procedure.cfg.is_reachable(write.block)) {
            return None;
        }
        let error = error(read, "is read, but no path has set it");
        Some(match local {
            Local::Variable(variable) => error.related(self.function.variables[variable].span, "declared here"),
            Local::Register(_) => error.note("a `foreign \"C\"` procedure gets its arguments as parameters"),
        })
    }

    fn warning(&self, local: Local, state: &LocalState, read: Span) -> Option<Diagnostic> {
        if let Some((set, site)) = state.collected {
            let message = self.about(local, "points into an object that this call may move");
            let warning = Diagnostic::warning(self.function.insts[site.inst].span, message).note(NO_ROOT);
            let warning = warning.related(set, "set here").related(read, "used here");
            return Some(warning.help("compute the address again after the call"));
        }
        if let Some((set, site)) = state.hidden {
            let message = self.about(local, "is no root while C code under this call blocks");
            let warning = Diagnostic::warning(self.function.insts[site.inst].span, message);
            let warning = warning.related(set, "set here").related(read, "used here");
            return Some(warning.help("keep it in a variable that has been given to `gc_root`"));
        }
        let message = state.is_unset.then(|| self.about(local, "is read, but only some paths have set it"))?;
        let warning = Diagnostic::warning(read, message);
        Some(if let Some(set) = state.set { warning.related(set, "set here") } else { warning })
    }
}
