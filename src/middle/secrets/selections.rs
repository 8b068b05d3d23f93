//! Finds the selections whose conditions may be secret in the optimised code, so that they become plain moves.
//!
//! It follows the marks as the check of the machine code will, but joins all calls of a procedure.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::ir::{Cfg, Convention, Exit, Function, Module, Op, Symbol, Value};
use crate::options::Options;
use crate::target::abi::REGISTER_WORDS;

/// A procedure's position, and the index of one of its values. Its results come after these.
type Word = (usize, usize);

struct Flows<'a> {
    functions: &'a [Function],
    positions: SecondaryMap<Symbol, Option<usize>>,
    edges: Vec<(Word, Word)>,
    secrets: Vec<Word>,
    /// Each selection's procedure, condition and result.
    selections: Vec<(usize, Value, Value)>,
}

pub fn find_secret_selections(module: &mut Module, _: &Options) {
    if !module.functions.iter().any(|function| function.attributes.handles_secrets) {
        return;
    }
    let functions = &module.functions[..];
    let (positions, edges, secrets, selections) = Default::default();
    let mut flows = Flows { functions, positions, edges, secrets, selections };
    functions.iter().enumerate().for_each(|(position, function)| flows.positions[function.symbol] = Some(position));
    (0..functions.len()).for_each(|position| flows.gather(position));

    let Flows { mut edges, secrets: mut pending, selections, .. } = flows;
    edges.sort_unstable();
    let mut is_secret: Vec<_> = functions.iter().map(|each| vec![false; each.values.len() + REGISTER_WORDS]).collect();
    while let Some(word) = pending.pop() {
        if !std::mem::replace(&mut is_secret[word.0][word.1], true) {
            let onward = edges[edges.partition_point(|edge| edge.0 < word)..].iter().take_while(|edge| edge.0 == word);
            pending.extend(onward.map(|edge| edge.1));
        }
    }
    for (position, condition, result) in selections {
        if is_secret[position][condition.index()] {
            module.functions[position].interface.secret_selections.insert(result);
        }
    }
}

fn words(position: usize, values: &[Value]) -> impl DoubleEndedIterator<Item = Word> + '_ {
    values.iter().map(move |value| (position, value.index()))
}

impl Flows<'_> {
    fn results(&self, position: usize) -> impl Iterator<Item = Word> + use<> {
        let first = self.functions[position].values.len();
        (first..first + REGISTER_WORDS).map(move |index| (position, index))
    }

    fn call(&mut self, position: usize, target: Value, args: &[Value], results: impl Iterator<Item = Word>) {
        let Some(at) = self.functions[position].as_symbol(target).and_then(|symbol| self.positions[symbol]) else {
            return;
        };
        let callee = &self.functions[at];
        let params = &callee.blocks[callee.entry()].params[usize::from(callee.convention == Convention::Cmm)..];
        self.edges.extend(words(position, args).zip(words(at, params)).chain(self.results(at).zip(results)));
    }

    fn gather(&mut self, position: usize) {
        let function = &self.functions[position];
        let words = |values| words(position, values);
        for data in Cfg::new(function).order.iter().map(|&block| &function.blocks[block]) {
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                let (args, results) = (&inst.args[..], &inst.results[..]);
                match &inst.op {
                    Op::Call(info) | Op::XCall(info, _) => {
                        let roots = words(args).rev().zip(words(results).rev()).take(info.roots.into());
                        self.edges.extend(roots);
                        self.call(position, args[0], &args[2..], words(&results[1..]));
                    }
                    Op::CCall(_) => self.call(position, args[0], &args[1..], words(results)),
                    op if op.makes_secret() => self.secrets.extend(words(results)),
                    op if op.is_pure() && *op != Op::Declassify => {
                        self.edges.extend(words(args).flat_map(|from| words(results).map(move |to| (from, to))));
                        self.selections.extend((*op == Op::Select).then(|| (position, args[0], results[0])));
                    }
                    _ => {}
                }
            }
            let exit = &data.terminator;
            match exit.exit {
                Exit::XRet { .. } => self.edges.extend(words(&exit.args[1..]).zip(self.results(position))),
                Exit::Return => self.edges.extend(words(&exit.args).zip(self.results(position))),
                Exit::XJump { .. } => self.call(position, exit.args[0], &exit.args[2..], self.results(position)),
                _ => {}
            }
            for edge in &exit.edges {
                self.edges.extend(words(&edge.args).zip(words(&function.blocks[edge.target].params)));
            }
        }
    }
}
