//! What is known, at one point in a procedure, of the contents of registers and stack slots.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use crate::ir::{Symbol, Variable};
use crate::target::Reg;

/// The two stacks. Offsets count from their pointers' values at the procedure's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stack {
    Machine,
    Cmm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Reg(Reg),
    Slot(Stack, i32),
    /// The place of a variable whose value is constant, which the code makes anew for each use.
    Immediate(Immediate),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Immediate {
    Word(u32),
    Address(Symbol, i32),
}

/// Places of which the same fact holds have the same contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    ReturnAddress,
    /// What the caller had in this register.
    Saved(Reg),
    Address(Stack, i32),
    Immediate(Immediate),
    /// What the item of this index last copied out of this place, of which nothing else was known.
    Copied(u32, Place),
    Variable(Variable, u8),
}

impl Fact {
    pub fn immediate(self) -> Option<Immediate> {
        if let Fact::Immediate(immediate) = self { Some(immediate) } else { None }
    }

    pub fn variable(self) -> Option<Variable> {
        if let Fact::Variable(variable, _) = self { Some(variable) } else { None }
    }
}

const FIRST_PLACE: Place = Place::Reg(Reg(0));
const FIRST_FACT: Fact = Fact::ReturnAddress;

pub type Facts = SmallVec<[Fact; 2]>;

/// A set of pairs, kept in both orders.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    by_place: BTreeSet<(Place, Fact)>,
    by_fact: BTreeSet<(Fact, Place)>,
    /// The facts that have gained or lost a place since `take_changes`.
    changes: Vec<Fact>,
}

impl Knowledge {
    pub fn add(&mut self, place: Place, fact: Fact) {
        if self.by_place.insert((place, fact)) {
            self.by_fact.insert((fact, place));
            self.changes.push(fact);
        }
    }

    fn remove_all(&mut self, pairs: Vec<(Place, Fact)>) {
        for (place, fact) in pairs {
            self.by_place.remove(&(place, fact));
            self.by_fact.remove(&(fact, place));
            self.changes.push(fact);
        }
    }

    pub fn take_changes(&mut self) -> Vec<Fact> {
        std::mem::take(&mut self.changes)
    }

    pub fn size(&self) -> usize {
        self.by_place.len()
    }

    /// Forgets what serves only to find variables, until at most this many pairs are left: first what links slots, and then
    /// the variables that were declared last.
    pub fn trim(&mut self, most: usize) {
        if self.size() > most {
            self.retain(|place, fact| {
                !matches!((place, fact), (Place::Slot(..), Fact::Copied(..) | Fact::Immediate(_)))
            });
            let last = self.by_fact.iter().rev().take_while(|pair| matches!(pair.0, Fact::Variable(..)));
            self.remove_all(last.take(self.size().saturating_sub(most)).map(|&(fact, place)| (place, fact)).collect());
        }
    }

    pub fn facts_of(&self, place: Place) -> Facts {
        let pairs = self.by_place.range((place, FIRST_FACT)..);
        pairs.take_while(|pair| pair.0 == place).map(|pair| pair.1).collect()
    }

    /// Registers come first.
    pub fn places_of(&self, fact: Fact) -> impl Iterator<Item = Place> {
        self.by_fact.range((fact, FIRST_PLACE)..).take_while(move |pair| pair.0 == fact).map(|pair| pair.1)
    }

    /// Each place that holds an address in a stack, with that address's offset.
    pub fn addresses_in(&self, stack: Stack) -> impl Iterator<Item = (Place, i32)> {
        let pairs = self.by_fact.range((Fact::Address(stack, i32::MIN), FIRST_PLACE)..);
        pairs.map_while(move |&(fact, place)| match fact {
            Fact::Address(own, offset) if own == stack => Some((place, offset)),
            _ => None,
        })
    }

    /// The variables that have a place, once for each place and word.
    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        let pairs = self.by_fact.range((Fact::Variable(Variable::from_u32(0), 0), FIRST_PLACE)..);
        pairs.filter_map(|pair| pair.0.variable())
    }

    /// The variables that have a word in a slot of the Cmm stack.
    pub fn variables_in_cmm_stack(&self) -> impl Iterator<Item = Variable> {
        let pairs = self.by_place.range((Place::Slot(Stack::Cmm, i32::MIN), FIRST_FACT)..);
        let in_stack = pairs.take_while(|pair| matches!(pair.0, Place::Slot(..)));
        in_stack.filter_map(|pair| pair.1.variable())
    }

    /// A write that may or may not happen leaves only what holds either way.
    pub fn write(&mut self, place: Place, facts: &[Fact], is_certain: bool) {
        let old = self.facts_of(place).into_iter();
        self.remove_all(old.filter(|fact| !facts.contains(fact)).map(|fact| (place, fact)).collect());
        if is_certain {
            facts.iter().for_each(|&fact| self.add(place, fact));
        }
    }

    pub fn forget(&mut self, fact: Fact) {
        self.remove_all(self.places_of(fact).map(|place| (place, fact)).collect());
    }

    pub fn retain(&mut self, keep: impl Fn(Place, Fact) -> bool) {
        self.remove_all(self.by_place.iter().copied().filter(|&(place, fact)| !keep(place, fact)).collect());
    }

    /// Keeps what also holds in `other`, and tells whether anything went.
    pub fn meet(&mut self, other: &Knowledge) -> bool {
        let lost: Vec<(Place, Fact)> = self.by_place.difference(&other.by_place).copied().collect();
        self.remove_all(lost);
        !self.take_changes().is_empty()
    }
}
