//! What follows in a procedure from what is known of its arguments and of its callees' results.
//!
//! One walk in reverse postorder finds the blocks that can run and the known bits of each value. It knows nothing of a
//! parameter that a backward edge leads to, and so never has to go round again.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::ir::{Block, CmmCall, Exit, Function, Inst, Op, Symbol, Value, ValueDef};
use crate::middle::opt::analysis::{KnownBits, transfer};

/// What is known of a word. The default knows nothing.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Fact {
    pub bits: KnownBits,
    address: Option<(Symbol, i32)>,
}

/// Of the arguments or results of a call, without Sp. Nothing is known of any further words.
pub type Facts = SmallVec<[Fact; 4]>;

impl Fact {
    pub fn of(def: ValueDef) -> Self {
        match def {
            ValueDef::Const(word) => Self { bits: KnownBits::constant(word), address: None },
            ValueDef::Address(symbol, offset) => Self { address: Some((symbol, offset)), ..Self::default() },
            _ => Self::default(),
        }
    }

    /// What is known of a word that is one or the other.
    pub fn either(self, other: Self) -> Self {
        Self {
            bits: self.bits.either(other.bits),
            address: if self.address == other.address { self.address } else { None },
        }
    }

    pub fn immediate(self) -> Option<ValueDef> {
        let address = self.address.map(|(symbol, offset)| ValueDef::Address(symbol, offset));
        address.or(self.bits.as_constant().map(ValueDef::Const))
    }
}

pub struct Evaluation {
    pub facts: SecondaryMap<Value, Fact>,
    /// The blocks that can run, in reverse postorder, each with its first call that never returns.
    pub blocks: Vec<(Block, Option<Inst>)>,
}

impl Evaluation {
    /// `results` gives `None` for a `call` that never returns.
    pub fn new(function: &Function, arguments: &[Fact], results: impl Fn(CmmCall) -> Option<Facts>) -> Self {
        let cfg = function.cfg();
        let facts = function.values.iter().map(|(value, &def)| (value, Fact::of(def))).collect();
        let mut found = Self { facts, blocks: Vec::new() };
        let words = function.blocks[function.entry()].params.iter().skip(1);
        words.zip(arguments).for_each(|(&param, &fact)| found.facts[param] = fact);
        let mut is_reached = SecondaryMap::<Block, bool>::new();
        is_reached[function.root] = true;
        for (position, &block) in cfg.order.iter().enumerate() {
            for &from in cfg.predecessors(block).iter().filter(|&&from| cfg.position(from) >= position) {
                // An irreducible cycle may be entered further on.
                is_reached[block] |= !cfg.dominates(block, from);
                function.blocks[block].params.iter().for_each(|&param| found.facts[param] = Fact::default());
            }
            if !is_reached[block] {
                continue;
            }
            let mut insts = function.blocks[block].insts.iter().copied();
            let last = insts.find(|&inst| !found.run(function, inst, &results));
            found.blocks.push((block, last));
            let chosen = found.chosen_edge(function, block);
            for (index, edge) in function.blocks[block].terminator.edges.iter().enumerate() {
                if last.is_some() || chosen.is_some_and(|it| it != index) || cfg.position(edge.target) <= position {
                    continue;
                }
                let is_first = !std::mem::replace(&mut is_reached[edge.target], true);
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    let passed = found.facts[arg];
                    found.facts[param] = if is_first { passed } else { passed.either(found.facts[param]) };
                }
            }
        }
        found
    }

    /// Gives whether control goes on.
    fn run(&mut self, function: &Function, inst: Inst, results: impl Fn(CmmCall) -> Option<Facts>) -> bool {
        let inst = &function.insts[inst];
        if let (Op::Call(_), Some(call), Some(given)) = (&inst.op, inst.cmm_call(), inst.cmm_results()) {
            let Some(facts) = results(call) else { return false };
            given.words.iter().zip(facts).for_each(|(&word, fact)| self.facts[word] = fact);
        } else if !inst.exact && !inst.results.is_empty() {
            let args: SmallVec<[KnownBits; 4]> = inst.args.iter().map(|&arg| self.facts[arg].bits).collect();
            inst.results
                .iter()
                .zip(transfer(&inst.op, &args))
                .for_each(|(&result, bits)| self.facts[result].bits = bits);
        }
        true
    }

    pub fn of_all(&self, words: &[Value]) -> Facts {
        words.iter().map(|&word| self.facts[word]).collect()
    }

    /// The edge that a branch or switch must take. A switch's may be out of range.
    pub fn chosen_edge(&self, function: &Function, block: Block) -> Option<usize> {
        let terminator = &function.blocks[block].terminator;
        let operand = self.facts[*terminator.args.first()?].bits;
        match terminator.exit {
            Exit::Branch { .. } => operand.truth().map(|taken| usize::from(!taken)),
            Exit::Switch => operand.as_constant().map(|index| index as usize),
            _ => None,
        }
    }
}
