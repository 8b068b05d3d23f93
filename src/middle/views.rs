//! For `-g`, notes which value each variable has at each place in the source, before any pass can change that.
//!
//! A variable has what it was last bound to. At a join it has the parameter that each edge passes its value to, or else
//! the value that all edges agree on, or else none. Where instructions share a span, only what all agree on is kept.
//!
//! ```text
//! block0:     bind i, 0; goto block1(0)
//! block1(v1): v2 = add v1, 1              i = v1
//!             bind i, v2
//!             goto block1(v2)             i = v2
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::Span;
use crate::ir::{
    Block, Context, Function, InstData, Op, SourceViews, Storage, Trace, Value, ValueDef, Variable, View, entry_blocks,
    incoming_edges,
};
use crate::options::tuning;

/// The words that are followed, times the procedure's instructions. Those that were declared first are preferred.
const BUDGET: usize = 500_000;
const FEWEST_WORDS: usize = 16;

/// Each sweep settles one more level of loops. If these are not enough, only the settled view is made.
const MOST_SWEEPS: usize = 12;

/// A value for each of `SourceViews::words`.
type State = Vec<Option<Value>>;

pub fn trace_variables(function: &mut Function, context: &Context) {
    if !context.options.debug || function.attributes.runtime {
        return;
    }
    let mut source = SourceViews { reserved: reserved_offsets(function), ..SourceViews::default() };
    // Where the binds stay in the code, a debugger needs no views.
    if !tuning::FOR_DEBUGGING[context.level()] {
        source.words = followed_words(function);
    }
    let follower = Follower { function, words: &source.words };
    let (first, settled) = follower.first_and_only_values();
    (source.entry, source.settled) = (source.views.push(first), source.views.push(settled));
    if let Some(starts) = follower.solve() {
        add_views(&mut source, function, starts);
    }
    // Any other address in the stack goes stale when that moves.
    let stack = function.stack_values();
    for held in source.views.values_mut().flatten() {
        source.frame_addresses.extend(held.and_then(|value| Some((value, stack.entry_offset(value)?))));
        held.take_if(|value| stack.is_address(*value) && stack.entry_offset(*value).is_none());
    }
    function.trace = Some(Box::new(Trace::new(source)));
}

fn bound(inst: &InstData) -> Option<((Variable, u8), Value)> {
    if let Op::Bind { variable, word } = inst.op { Some(((variable, word), inst.args[0])) } else { None }
}

fn reserved_offsets(function: &Function) -> FxHashMap<Variable, i32> {
    let address = |storage: &Storage| if let Storage::Reserved(address) = *storage { Some(address) } else { None };
    let addresses: FxHashSet<Variable> = function.declared.iter().filter_map(|own| address(&own.storage)).collect();
    let (stack, mut offsets) = (function.stack_values(), FxHashMap::default());
    for ((variable, _), value) in function.cfg().insts(function).filter_map(bound) {
        if addresses.contains(&variable) {
            let offset = stack.entry_offset(value);
            offsets.entry(variable).or_insert(offset).take_if(|earlier| Some(*earlier) != offset);
        }
    }
    offsets.into_iter().filter_map(|(variable, offset)| Some((variable, offset?))).collect()
}

fn followed_words(function: &Function) -> Vec<(Variable, u8)> {
    let words = |variable: Variable| (0..function.variables[variable].ty.words() as u8).map(move |at| (variable, at));
    let most = (BUDGET / (function.insts.len() + function.blocks.len())).max(FEWEST_WORDS);
    let mut followed: Vec<_> = function.declared_pieces().flat_map(words).take(most).collect();
    followed.sort_unstable();
    followed.dedup();
    followed
}

struct Follower<'a> {
    function: &'a Function,
    words: &'a [(Variable, u8)],
}

impl Follower<'_> {
    /// The index of the word that an instruction assigns, and its new value.
    fn assigned(&self, inst: &InstData) -> Option<(usize, Value)> {
        let (word, value) = bound(inst)?;
        Some((self.words.binary_search(&word).ok()?, value))
    }

    /// Gives whether the state may have changed.
    fn step(&self, inst: &InstData, state: &mut State) -> bool {
        self.assigned(inst).map(|(index, value)| state[index] = Some(value)).is_some()
    }

    /// Each parameter's first value; and the value of each word that one instruction assigns, at most once.
    fn first_and_only_values(&self) -> (State, State) {
        let (function, count) = (self.function, self.words.len());
        let (mut first, mut only, mut is_assigned) = (vec![None; count], vec![None; count], vec![false; count]);
        // A return point may be entered again and again, though no edge shows it.
        let (loops, may_repeat) = (function.loops(), function.return_points().next().is_some());
        for &block in &function.cfg().order {
            let runs_once = block == function.entry() || loops.depth(block) == 0 && !may_repeat;
            for (index, value) in function.body(block).filter_map(|inst| self.assigned(inst)) {
                let is_first = !std::mem::replace(&mut is_assigned[index], true);
                only[index] = (is_first && runs_once).then_some(value);
                if is_first && block == function.entry() && function.variables[self.words[index].0].is_parameter {
                    first[index] = Some(value);
                }
            }
        }
        (first, only)
    }

    /// The state at the start of each block. The sweeps are optimistic, so only a fixed point is true.
    fn solve(&self) -> Option<SecondaryMap<Block, State>> {
        let (function, cfg) = (self.function, self.function.cfg());
        let (incoming, is_entry) = (incoming_edges(function, &cfg.order), entry_blocks(function));
        let (mut starts, mut ends) = (function.block_table::<State>(), function.block_table::<Option<State>>());
        for _ in 0..MOST_SWEEPS {
            let mut is_settled = true;
            for &block in &cfg.order {
                let edges = if is_entry[block] { &[] } else { &incoming[block][..] };
                let arrival = |&(from, index): &(Block, usize)| {
                    Some((ends[from].as_ref()?, &function.edge(from, index).args[..]))
                };
                let mut state = self.join(block, &edges.iter().filter_map(arrival).collect::<Vec<_>>());
                starts[block] = state.clone();
                function.body(block).for_each(|inst| _ = self.step(inst, &mut state));
                is_settled &= ends[block].as_ref() == Some(&state);
                ends[block] = Some(state);
            }
            if is_settled {
                return Some(starts);
            }
        }
        None
    }

    /// `arrivals` has the state and the arguments of each edge.
    fn join(&self, block: Block, arrivals: &[(&State, &[Value])]) -> State {
        let Some(&(first, _)) = arrivals.first() else { return vec![None; self.words.len()] };
        let mut state = first.clone();
        arrivals[1..].iter().for_each(|(other, _)| keep_common(&mut state, other));
        let mut has_param = vec![false; state.len()];
        for (position, &param) in self.function.blocks[block].params.iter().enumerate() {
            let Some(variable) = self.function.value_names[param] else { continue };
            let is_passed = |&index: &usize| {
                let is_unset = |arg: Value| self.function.values[arg] == ValueDef::Undefined;
                arrivals
                    .iter()
                    .all(|(own, args)| own[index].map_or(is_unset(args[position]), |it| it == args[position]))
            };
            let words = [0, 1].into_iter().filter_map(|word| self.words.binary_search(&(variable, word)).ok());
            if let Some(index) = words.filter(is_passed).find(|&index| !has_param[index]) {
                (state[index], has_param[index]) = (Some(param), true);
            }
        }
        state
    }
}

fn keep_common(state: &mut State, other: &State) {
    state.iter_mut().zip(other).filter(|(own, other)| *own != *other).for_each(|(own, _)| *own = None);
}

/// A view lasts from a block's start or an assignment to the next. A span that lies in several gets one of its own.
fn add_views(source: &mut SourceViews, function: &Function, mut starts: SecondaryMap<Block, State>) {
    let SourceViews { words, views, by_span, .. } = source;
    let (follower, mut has_own_view) = (Follower { function, words }, FxHashSet::default());
    let mut note = |span: Span, state: &State, current: &mut Option<View>| {
        if span.is_nowhere() || span == function.span {
            return;
        }
        let view = *current.get_or_insert_with(|| views.push(state.clone()));
        let known = by_span.entry(span).or_insert(view);
        if *known != view {
            if has_own_view.insert(span) {
                *known = views.push(views[*known].clone());
            }
            keep_common(&mut views[*known], state);
        }
    };
    for &block in &function.cfg().order {
        let (mut state, mut current) = (std::mem::take(&mut starts[block]), None);
        for inst in function.body(block) {
            if follower.step(inst, &mut state) {
                current = None;
            } else if bound(inst).is_none() {
                note(inst.span, &state, &mut current);
            }
        }
        note(function.blocks[block].terminator.span, &state, &mut current);
    }
}
