//! What each read of a variable or register can find there: nothing, a value that a call has destroyed, or an address
//! that a move of the stack has made stale.
//!
//! This works on the source's variables rather than on SSA values, so a constant is no more alive after an xcall than
//! anything else. For each local, a walk back from its reads finds the blocks that it is live into, and the states of
//! its assignments then flow forwards through only those. The time taken is the sum of the live ranges.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Analysis;
use super::facts::{CallKind, CallSite, Local, Touch};
use super::moves::Moves;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::source::Span;
use crate::ir::{Block, Convention, Function};

/// What a local may hold, on some path. The spans are those of assignments.
#[derive(Clone, Copy, Default)]
struct State {
    is_unset: bool,
    set: Option<Span>,
    /// A return point has been entered since, at this label.
    entered: Option<Span>,
    destroyed: Option<(Span, CallSite)>,
    in_stack: Option<Span>,
    stale: Option<(Span, CallSite)>,
}

impl State {
    /// Gives whether it has gained anything.
    fn join(&mut self, other: &State) -> bool {
        fn gain<T: Copy>(own: &mut Option<T>, other: Option<T>) -> bool {
            own.is_none() && other.is_some() && std::mem::replace(own, other).is_none()
        }
        let gains_unset = other.is_unset && !std::mem::replace(&mut self.is_unset, true);
        gains_unset
            | gain(&mut self.set, other.set)
            | gain(&mut self.entered, other.entered)
            | gain(&mut self.destroyed, other.destroyed)
            | gain(&mut self.in_stack, other.in_stack)
            | gain(&mut self.stale, other.stale)
    }
}

/// Some of each block's calls, in order.
type Calls = SecondaryMap<Block, Vec<CallSite>>;

struct Checker<'a> {
    function: &'a Function,
    analysis: &'a Analysis<'a>,
    moves: &'a Moves<'a>,
    all_calls: Calls,
    xcalls: Calls,
    moving_calls: Calls,
}

pub fn check(function: &Function, analysis: &Analysis, moves: &Moves, diagnostics: &mut Diagnostics) {
    let gather = |wanted: &dyn Fn(&CallSite) -> bool| {
        let mut calls = Calls::new();
        analysis.facts.calls.iter().filter(|site| wanted(site)).for_each(|&site| calls[site.block].push(site));
        calls
    };
    let checker = Checker {
        function,
        analysis,
        moves,
        all_calls: gather(&|_| true),
        xcalls: gather(&|site| matches!(site.kind, CallKind::XCall | CallKind::StoredReturn)),
        moving_calls: gather(&|site| moves.may_move(&function.insts[site.inst])),
    };
    diagnostics.extend(analysis.facts.touches.iter().filter_map(|(&local, touches)| checker.check(local, touches)));
}

/// The calls strictly between two times.
fn between(calls: &[CallSite], after: u32, before: u32) -> &[CallSite] {
    &calls[calls.partition_point(|site| site.time <= after)..calls.partition_point(|site| site.time < before)]
}

impl Checker<'_> {
    /// Gives a local's first error, or else its first warning.
    fn check(&self, local: Local, touches: &[Touch]) -> Option<Diagnostic> {
        let cfg = &self.analysis.cfg;
        let runs = || touches.chunk_by(|a, b| a.block == b.block).filter(|run| cfg.is_reachable(run[0].block));
        let by_block: FxHashMap<Block, &[Touch]> = runs().map(|run| (run[0].block, run)).collect();

        let mut live_in: FxHashMap<Block, State> = FxHashMap::default();
        let mut sources: Vec<Block> = runs().map(|run| run[0].block).collect();
        for block in self.analysis.facts.live_in(local, cfg) {
            let from_outside = self.state_from_outside(local, block);
            live_in.insert(block, from_outside.unwrap_or_default());
            sources.extend(from_outside.map(|_| block));
        }

        let mut pending = if live_in.is_empty() { Vec::new() } else { sources };
        while let Some(block) = pending.pop() {
            let (before, run) = (live_in.get(&block).copied(), by_block.get(&block).copied());
            let after = self.transfer(local, block, before.unwrap_or_default(), run.unwrap_or_default(), |_, _| {});
            let gains = |next: &Block| live_in.get_mut(next).is_some_and(|state| state.join(&after));
            pending.extend(self.function.successors(block).filter(gains));
        }

        let (mut error, mut warning) = (None, None);
        for run in runs() {
            let before = live_in.get(&run[0].block).copied().unwrap_or_default();
            self.transfer(local, run[0].block, before, run, |state, read| {
                error = error.take().or_else(|| self.error(local, state, read, touches));
                warning = warning.take().or_else(|| state.is_unset.then(|| self.maybe_unset(local, state, read)));
            });
        }
        error.or(warning)
    }

    /// The state at the procedure's entry and at its return points.
    fn state_from_outside(&self, local: Local, block: Block) -> Option<State> {
        let function = self.function;
        let is_entry = block == function.entry();
        let is_return_point =
            function.root != function.entry() && self.analysis.cfg.predecessors(block) == [function.root];
        if !is_entry && !is_return_point {
            return None;
        }
        Some(match local {
            Local::Register(_) if function.convention == Convention::Cmm => {
                State { set: Some(function.span), ..State::default() }
            }
            _ if is_entry => State { is_unset: true, ..State::default() },
            _ => State { entered: Some(function.blocks[block].terminator.span), ..State::default() },
        })
    }

    fn transfer(
        &self,
        local: Local,
        block: Block,
        mut state: State,
        run: &[Touch],
        mut on_read: impl FnMut(&State, Span),
    ) -> State {
        let mut time = 0;
        for touch in run {
            self.pass_calls(local, block, &mut state, time, touch.time);
            time = touch.time;
            if !touch.is_write {
                on_read(&state, touch.span);
                continue;
            }
            let is_address = touch.bind.is_some_and(|bind| self.moves.is_movable(self.function.insts[bind].args[0]));
            state = State { set: Some(touch.span), in_stack: is_address.then_some(touch.span), ..State::default() };
        }
        self.pass_calls(local, block, &mut state, time, u32::MAX);
        state
    }

    fn pass_calls(&self, local: Local, block: Block, state: &mut State, after: u32, before: u32) {
        if let Local::Register(_) = local {
            if let Some(&site) = between(&self.all_calls[block], after, before).last() {
                let span = self.function.insts[site.inst].span;
                let destroyed = (site.kind != CallKind::StoredReturn).then_some((span, site));
                *state = State { set: Some(span), destroyed, ..State::default() };
            }
            return;
        }
        let first = |calls: &Calls| between(&calls[block], after, before).first().copied();
        state.destroyed = state.destroyed.or(state.set.zip(first(&self.xcalls)));
        state.stale = state.stale.or(state.in_stack.zip(first(&self.moving_calls)));
    }

    fn name(&self, local: Local) -> String {
        match local {
            Local::Variable(variable) => self.function.variables[variable].name.clone(),
            Local::Register(index) => format!("R{}", index + 1),
        }
    }

    fn error(&self, local: Local, state: &State, read: Span, touches: &[Touch]) -> Option<Diagnostic> {
        const SAVE_IT: &str = "store it in a slot such as `Sp[4]` before, and load it after";
        const ONLY_REGISTERS: &str = "only `Sp` and the R registers are set at a return point";
        let span_of = |site: CallSite| self.function.insts[site.inst].span;
        let mut writes = touches.iter().filter(|touch| touch.is_write);
        let live_into = |definition| {
            Diagnostic::error(read, format!("`{}` is live into a return point", self.name(local)))
                .label("used here")
                .related(definition, "set here")
                .note(ONLY_REGISTERS)
                .help(SAVE_IT)
        };
        if let Some((definition, site)) = state.destroyed {
            let name = self.name(local);
            return Some(match (local, site.kind) {
                (Local::Register(_), _) => Diagnostic::error(read, format!("`{name}` is dead after a call"))
                    .label("used here")
                    .related(span_of(site), "the call")
                    .help("keep its value in a variable, or take a result with `(W_ x) = call ...`"),
                (_, CallKind::StoredReturn) => live_into(definition).related(span_of(site), "this jump returns there"),
                _ => Diagnostic::error(span_of(site), format!("`{name}` is live across an `xcall`"))
                    .label("no local survives this")
                    .related(definition, "set here")
                    .related(read, "used here")
                    .help(format!("{SAVE_IT}; or write `call`, which does that")),
            });
        }
        if let Some((label, write)) = state.entered.zip(writes.clone().next()) {
            return Some(live_into(state.set.unwrap_or(write.span)).related(label, "the return point"));
        }
        if let Some((definition, site)) = state.stale {
            let message = format!("`{}` points into the stack, which this call may move", self.name(local));
            let error =
                Diagnostic::error(span_of(site), message).related(definition, "set here").related(read, "used here");
            let error = self.moves.explain(error, &self.function.insts[site.inst]);
            return Some(error.help("compute the address again after the call, or make the procedure `pinned`"));
        }
        // An assignment that a constant condition rules out leaves it at a warning, as in `if (DEBUG) { x = 1; }`.
        if state.set.is_some() || writes.any(|write| !self.analysis.cfg.is_reachable(write.block)) {
            return None;
        }
        let error = Diagnostic::error(read, format!("`{}` is read, but no path has set it", self.name(local)));
        Some(match local {
            Local::Variable(variable) => error.related(self.function.variables[variable].span, "declared here"),
            Local::Register(_) => error.note("a `foreign \"C\"` procedure gets its arguments as parameters"),
        })
    }

    fn maybe_unset(&self, local: Local, state: &State, read: Span) -> Diagnostic {
        let warning =
            Diagnostic::warning(read, format!("`{}` is read, but only some paths have set it", self.name(local)));
        state.set.into_iter().fold(warning, |warning, set| warning.related(set, "set here"))
    }
}
