//! Addresses into the stack that come back among a callee's results: those lent to it, and those that it takes from Sp.
//!
//! Whether `a - b` is an address depends on whether b is one, so a callee is followed once for each pattern of
//! addresses among its arguments. A cycle of callees starts from "gives nothing" and is followed until its results
//! settle. Memory is not followed, but for the words past the tenth.

use rustc_hash::FxHashMap;

use super::frames::Destination;
use super::{Analysis, Positions, extra_word, instructions};
use crate::ir::stack_weights::{StackWeights, Weight};
use crate::ir::{Block, CallInfo, Convention, Exit, Function, InstData, Module, Op, Symbol, Value};
use crate::target::abi::{REGISTER_WORDS, RUNTIME_PREFIX};

/// How many calls deep an address is followed. Past that, any result may be one.
const MAX_DEPTH: usize = 1000;

/// The values that may point into the stack, each with its weight.
pub type Addresses = FxHashMap<Value, Weight>;

/// A procedure, with the weights of its Sp and of its argument words.
type Context = (usize, Weight, Vec<Weight>);

#[derive(Clone, Default, PartialEq)]
struct Outcome {
    /// A word that is missing is `Unset`.
    returned: Vec<Weight>,
    thrown: Weight,
}

impl Outcome {
    fn all(weight: Weight) -> Self {
        Self { returned: vec![weight; crate::target::abi::MAX_WORDS], thrown: Weight::Unset }
    }

    fn add(&mut self, returned: &[Weight], thrown: Weight) {
        self.returned.resize(self.returned.len().max(returned.len()), Weight::Unset);
        self.returned.iter_mut().zip(returned).for_each(|(own, &other)| *own = own.join(other));
        self.thrown = self.thrown.join(thrown);
    }
}

#[derive(Default)]
struct Entry {
    outcome: Outcome,
    /// The last round in which it was followed.
    round: u32,
    is_open: bool,
    /// A cycle has used its outcome before that was complete.
    was_assumed: bool,
}

struct Loans<'a> {
    module: &'a Module,
    analyses: &'a [Analysis<'a>],
    positions: &'a Positions,
    throw: Option<Symbol>,
    entries: FxHashMap<Context, Entry>,
    round: u32,
    is_settled: bool,
    depth: usize,
}

/// For each procedure, the addresses that `StackValues` does not know to be any.
pub fn given_back(module: &Module, analyses: &[Analysis], positions: &Positions) -> Vec<Addresses> {
    let throw = module.globals.find(&format!("{RUNTIME_PREFIX}throw"));
    let mut loans = Loans {
        module,
        analyses,
        positions,
        throw,
        entries: FxHashMap::default(),
        round: 0,
        is_settled: false,
        depth: 0,
    };
    let callees = |position: usize| {
        let function = &module.functions[position];
        let symbols = function.values.keys().filter_map(|value| function.as_symbol(value));
        symbols.filter_map(|symbol| positions[symbol])
    };
    let callees_first = crate::base::graph::components(analyses.len(), callees).concat();
    let mut found = vec![Addresses::default(); analyses.len()];
    while !std::mem::replace(&mut loans.is_settled, true) {
        loans.round += 1;
        for &position in callees_first.iter().filter(|&&position| !module.functions[position].attributes.runtime) {
            loans.outcome((position, Weight::ADDRESS, Vec::new()));
            let (weights, _) = loans.follow(&(position, Weight::ADDRESS, Vec::new()));
            let values = module.functions[position].values.keys().map(|value| (value, weights.of(value)));
            let is_news = |&(value, weight): &(Value, Weight)| {
                weight.may_be_address() && analyses[position].stack.place(value).is_none()
            };
            found[position] = values.filter(is_news).collect();
        }
    }
    found
}

impl<'a> Loans<'a> {
    fn outcome(&mut self, context: Context) -> Outcome {
        let entry = self.entries.entry(context.clone()).or_default();
        if entry.round == self.round {
            entry.was_assumed |= entry.is_open;
            return entry.outcome.clone();
        }
        if self.depth == MAX_DEPTH {
            return Outcome::all(if context.2.is_empty() { Weight::PLAIN } else { Weight::MAYBE_ADDRESS });
        }
        (entry.round, entry.is_open, entry.was_assumed) = (self.round, true, false);
        self.depth += 1;
        let (_, found) = self.follow(&context);
        self.depth -= 1;
        let entry = self.entries.entry(context).or_default();
        let before = entry.outcome.clone();
        entry.outcome.add(&found.returned, found.thrown);
        entry.is_open = false;
        self.is_settled &= !entry.was_assumed || entry.outcome == before;
        entry.outcome.clone()
    }

    fn follow(&mut self, context: &Context) -> (StackWeights<'a>, Outcome) {
        let mut arriving = FxHashMap::<Block, Outcome>::default();
        loop {
            let addresses = |arriving: &FxHashMap<Block, Outcome>| {
                let words = arriving.values().flat_map(|words| &words.returned);
                words
                    .map(|&word| usize::from(word.may_be_address()) + usize::from(word == Weight::MAYBE_ADDRESS))
                    .sum::<usize>()
            };
            let before = addresses(&arriving);
            let found = self.follow_once(context, &mut arriving);
            if addresses(&arriving) == before {
                return found;
            }
        }
    }

    /// `arriving` has the words that the procedure's jumps are so far known to bring to its return points.
    fn follow_once(
        &mut self,
        &(position, sp, ref arguments): &Context,
        arriving: &mut FxHashMap<Block, Outcome>,
    ) -> (StackWeights<'a>, Outcome) {
        let (function, Analysis { cfg, stack, exits, .. }) =
            (&self.module.functions[position], &self.analyses[position]);
        let destinations: FxHashMap<Block, Destination> = exits.0.iter().copied().collect();
        let mut weights = StackWeights::unsolved(function, stack, false, sp);
        let entries = arriving.iter().map(|(&point, words)| (point, &words.returned));
        for (entry, words) in entries.chain([(function.entry(), arguments)]) {
            let params = &function.blocks[entry].params[usize::from(function.convention == Convention::Cmm)..];
            let addresses = params.iter().zip(words).filter(|(_, weight)| weight.may_be_address());
            addresses.for_each(|(&param, &weight)| weights.set(param, weight));
        }
        loop {
            let (mut outcome, mut changed) = (Outcome::default(), false);
            for &block in &cfg.order {
                // Those in the context block. Lowering loads and stores them in the block of their call.
                let mut words = if block == function.entry() { arguments.clone() } else { Vec::new() };
                for (_, inst) in instructions(function, block) {
                    weights.visit(inst);
                    let thrown = self.visit(function, inst, &mut weights, &mut words);
                    outcome.add(&[], thrown);
                }
                let exit = &function.blocks[block].terminator;
                let own = |registers: &[Value]| Outcome {
                    returned: passed(&weights, registers, &words),
                    thrown: Weight::Unset,
                };
                let left = match exit.exit {
                    Exit::Return => own(&exit.args),
                    Exit::XRet { .. } => own(&exit.args[1..]),
                    Exit::XJump { info, .. } => self.transfer(function, &weights, &exit.args, info, &words),
                    _ => Outcome::default(),
                };
                match destinations.get(&block) {
                    None | Some(Destination::Caller | Destination::Unknown) => outcome.add(&left.returned, left.thrown),
                    Some(&Destination::ReturnPoint(Some(point))) => {
                        arriving.entry(point).or_default().add(&left.returned, Weight::Unset);
                        outcome.add(&[], left.thrown);
                    }
                    Some(Destination::Stored(_)) => outcome.add(&Outcome::all(Weight::PLAIN).returned, left.thrown),
                    Some(_) => outcome.add(&[], left.thrown),
                }
                changed |= weights.visit_edges(cfg, block);
            }
            if !changed {
                return (weights, outcome);
            }
        }
    }

    /// Follows what `StackWeights` cannot see. Gives the weight of what the instruction may throw.
    fn visit(
        &mut self,
        function: &Function,
        inst: &InstData,
        weights: &mut StackWeights,
        words: &mut Vec<Weight>,
    ) -> Weight {
        let (outcome, results) = match (&inst.op, extra_word(function, inst)) {
            (Op::Load(_), Some(word)) => {
                weights.set(inst.results[0], words.get(word).copied().unwrap_or(Weight::PLAIN));
                return Weight::Unset;
            }
            (Op::Store(_), Some(word)) => {
                words.resize(word, Weight::PLAIN);
                words.push(weights.of(inst.args[1]));
                return Weight::Unset;
            }
            (&Op::Call(info) | &Op::XCall(info, _), _) => {
                let roots = usize::from(info.roots);
                let outcome = self.transfer(function, weights, &inst.args[..inst.args.len() - roots], info, words);
                words.clone_from(&outcome.returned);
                (outcome, &inst.results[1..inst.results.len() - roots])
            }
            // A C entry has a stack of its own.
            (Op::CCall(_), _) => {
                let arguments = passed(weights, &inst.args[1..], &[]);
                (self.enter(function.as_symbol(inst.args[0]), Weight::PLAIN, arguments), &inst.results[..])
            }
            _ => return Weight::Unset,
        };
        for (word, &result) in results.iter().enumerate() {
            weights.set(result, outcome.returned.get(word).copied().unwrap_or_default());
        }
        outcome.thrown
    }

    /// `args` are the callee, Sp and the words in registers.
    fn transfer(
        &mut self,
        caller: &Function,
        weights: &StackWeights,
        args: &[Value],
        info: CallInfo,
        words: &[Weight],
    ) -> Outcome {
        let (callee, sp) = (caller.as_symbol(args[0]), weights.of(args[1]));
        let arguments = passed(weights, &args[2..], words);
        if callee.is_some() && callee == self.throw {
            return Outcome { returned: Vec::new(), thrown: arguments.first().copied().unwrap_or_default() };
        }
        if info.onward.is_none() {
            return self.enter(callee, sp, arguments);
        }
        // `try` gives its procedure's first result, or what that throws.
        let tried = self.enter(info.onward, sp, arguments[1..].to_vec());
        let value = tried.returned.first().copied().unwrap_or_default().join(tried.thrown);
        Outcome { returned: vec![value, Weight::PLAIN], thrown: Weight::Unset }
    }

    fn enter(&mut self, callee: Option<Symbol>, sp: Weight, mut arguments: Vec<Weight>) -> Outcome {
        // An object does not have the runtime's code, and is judged as an image is.
        let position = callee.and_then(|callee| self.positions[callee]);
        let Some(position) = position.filter(|&position| !self.module.functions[position].attributes.runtime) else {
            return Outcome::all(Weight::PLAIN);
        };
        for weight in &mut arguments {
            *weight = match *weight {
                Weight::ADDRESS => Weight::ADDRESS,
                other if other.may_be_address() => Weight::MAYBE_ADDRESS,
                _ => Weight::PLAIN,
            };
        }
        arguments.truncate(arguments.iter().rposition(|&weight| weight != Weight::PLAIN).map_or(0, |last| last + 1));
        self.outcome((position, sp, arguments))
    }
}

/// The weights of the words in these registers and, if they are all in use, in the context block.
fn passed(weights: &StackWeights, registers: &[Value], words: &[Weight]) -> Vec<Weight> {
    let extra = words.iter().copied().skip(if registers.len() == REGISTER_WORDS { REGISTER_WORDS } else { usize::MAX });
    registers.iter().map(|&value| weights.of(value)).chain(extra).collect()
}
