//! What is known, at one point in a procedure, of the contents of registers and stack slots.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use crate::backend::code::StackPosition;
use crate::ir::dataflow::Lattice;
use crate::ir::{Symbol, Value, Variable};
use crate::target::Reg;

/// Something that has a word in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Reg(Reg),
    Slot(StackPosition),
    /// Holds a variable whose value is constant, which the code rematerialises for each use.
    Immediate(Immediate),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Immediate {
    Word(u32),
    Address(Symbol, i32),
}

/// What a word is. Two holders with the same fact have the same contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    ReturnAddress,
    /// What the caller had in this register.
    Saved(Reg),
    Address(StackPosition),
    Immediate(Immediate),
    /// A name for an otherwise unknown word: the one that the item of this index last copied out of this holder.
    Copied(u32, Holder),
    Variable(Variable, u8),
    /// In optimised code, a value of the SSA form as it was last computed.
    Value(Value),
}

impl Fact {
    pub fn immediate(self) -> Option<Immediate> {
        if let Fact::Immediate(immediate) = self { Some(immediate) } else { None }
    }

    pub fn variable(self) -> Option<(Variable, u8)> {
        if let Fact::Variable(variable, word) = self { Some((variable, word)) } else { None }
    }
}

/// The most facts that one holder is given, and the most holders that one fact is looked for or put in.
pub const MOST_ALIASES: usize = 64;

const FIRST_HOLDER: Holder = Holder::Reg(Reg(0));
const FIRST_FACT: Fact = Fact::ReturnAddress;

pub type FactList = SmallVec<[Fact; 2]>;

/// A set of pairs, kept in both orders.
#[derive(Clone, Debug, Default)]
pub struct KnownFacts {
    by_holder: BTreeSet<(Holder, Fact)>,
    by_fact: BTreeSet<(Fact, Holder)>,
    /// The facts that have gained or lost a holder since `take_changes`.
    changes: Vec<Fact>,
}

impl KnownFacts {
    pub fn add(&mut self, holder: Holder, fact: Fact) {
        if self.by_holder.insert((holder, fact)) {
            self.by_fact.insert((fact, holder));
            self.changes.push(fact);
        }
    }

    fn remove_all(&mut self, pairs: Vec<(Holder, Fact)>) {
        for (holder, fact) in pairs {
            self.by_holder.remove(&(holder, fact));
            self.by_fact.remove(&(fact, holder));
            self.changes.push(fact);
        }
    }

    pub fn take_changes(&mut self) -> Vec<Fact> {
        std::mem::take(&mut self.changes)
    }

    pub fn size(&self) -> usize {
        self.by_holder.len()
    }

    /// Forgets facts that serve only to find variables, until at most this many pairs are left. The copies and
    /// constants in slots go first, and then the variables that were declared last.
    pub fn trim(&mut self, most: usize) {
        if self.size() > most {
            let is_copy = |fact: Fact| matches!(fact, Fact::Copied(..) | Fact::Immediate(_));
            self.retain(|holder, fact| !(matches!(holder, Holder::Slot(_)) && is_copy(fact)));
            let variables =
                self.by_fact.iter().rev().take_while(|pair| matches!(pair.0, Fact::Variable(..) | Fact::Value(_)));
            let excess = variables.take(self.size().saturating_sub(most));
            self.remove_all(excess.map(|&(fact, holder)| (holder, fact)).collect());
        }
    }

    pub fn facts_of(&self, holder: Holder) -> FactList {
        let pairs = self.by_holder.range((holder, FIRST_FACT)..);
        pairs.take_while(|pair| pair.0 == holder).map(|pair| pair.1).collect()
    }

    /// Registers come first.
    pub fn holders_of(&self, fact: Fact) -> impl Iterator<Item = Holder> {
        self.by_fact.range((fact, FIRST_HOLDER)..).take_while(move |pair| pair.0 == fact).map(|pair| pair.1)
    }

    /// Each holder that has an address in the same stack as this one, with that address's offset.
    pub fn addresses_beside(&self, address: StackPosition) -> impl Iterator<Item = (Holder, i32)> {
        let lowest = address.with_offset(i32::MIN);
        self.by_fact.range((Fact::Address(lowest), FIRST_HOLDER)..).map_while(move |&(fact, holder)| match fact {
            Fact::Address(own) if own.with_offset(i32::MIN) == lowest => Some((holder, own.offset())),
            _ => None,
        })
    }

    pub fn address_in(&self, register: Reg) -> Option<StackPosition> {
        let facts = self.facts_of(Holder::Reg(register));
        facts.iter().find_map(|&fact| if let Fact::Address(address) = fact { Some(address) } else { None })
    }

    /// The words of variables that have a holder, once for each holder.
    pub fn variables(&self) -> impl Iterator<Item = (Variable, u8)> {
        let pairs = self.by_fact.range((Fact::Variable(Variable::from_u32(0), 0), FIRST_HOLDER)..);
        pairs.map_while(|pair| pair.0.variable())
    }

    /// Those that are in a slot of the Cmm stack.
    pub fn variables_in_cmm_stack(&self) -> impl Iterator<Item = (Variable, u8)> {
        let pairs = self.by_holder.range((Holder::Slot(StackPosition::Cmm(i32::MIN)), FIRST_FACT)..);
        let in_stack = pairs.take_while(|pair| matches!(pair.0, Holder::Slot(..)));
        in_stack.filter_map(|pair| pair.1.variable())
    }

    /// A write that may or may not happen leaves only what holds either way.
    pub fn write(&mut self, holder: Holder, facts: &[Fact], is_certain: bool) {
        let old = self.facts_of(holder).into_iter();
        self.remove_all(old.filter(|fact| !facts.contains(fact)).map(|fact| (holder, fact)).collect());
        if is_certain {
            facts.iter().for_each(|&fact| self.add(holder, fact));
        }
    }

    /// A variable or a value is now in a register, and in every holder that is known to equal that.
    pub fn bind(&mut self, bound: Fact, register: Option<Reg>) {
        let source = register.map(Holder::Reg);
        let facts = source.map_or_else(FactList::new, |source| self.facts_of(source));
        let copies = facts.iter().flat_map(|&fact| self.holders_of(fact).take(MOST_ALIASES));
        let constants = facts.iter().filter_map(|fact| fact.immediate().map(Holder::Immediate));
        let mut equal: Vec<Holder> = copies.chain(source).chain(constants).collect();
        equal.sort_unstable();
        equal.dedup();
        self.forget(bound);
        for holder in equal.into_iter().take(MOST_ALIASES) {
            if self.facts_of(holder).len() < MOST_ALIASES {
                self.add(holder, bound);
            }
        }
    }

    pub fn forget(&mut self, fact: Fact) {
        self.remove_all(self.holders_of(fact).map(|holder| (holder, fact)).collect());
    }

    pub fn retain(&mut self, keep: impl Fn(Holder, Fact) -> bool) {
        self.remove_all(self.by_holder.iter().copied().filter(|&(holder, fact)| !keep(holder, fact)).collect());
    }
}

impl Lattice for KnownFacts {
    fn join(&mut self, other: &Self) -> bool {
        self.remove_all(self.by_holder.difference(&other.by_holder).copied().collect());
        !self.take_changes().is_empty()
    }
}
