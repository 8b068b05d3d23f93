//! The changes of call-frame rules and of variables' locations through a procedure.

use std::collections::BTreeMap;

use gimli::write::{CallFrameInstruction, Expression, FrameDescriptionEntry, Location};

use super::facts::{Fact, KnownFacts};
use super::flow::{self, Changes, Moment};
use super::frames;
use super::stack_path::StackPath;
use super::writer::address;
use crate::backend::code::Procedure;
use crate::backend::code::StackPosition::{Cmm, Machine};
use crate::ir::dataflow::Lattice;
use crate::ir::{Symbol, Variable};
use crate::object::program::Program;
use crate::target::{Callee, Inst, Op};

/// How many locations in the Cmm stack one procedure may work out again because Sp has moved.
const MOST_RELOCATED: usize = 200_000;

/// What has a location list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    FrameBase,
    Variable(Variable),
}

/// For each, the ranges of code in which its location does not change.
pub type LocationLists = BTreeMap<Subject, Vec<Location>>;

pub struct History<'a> {
    pub frame: FrameDescriptionEntry,
    pub closed: LocationLists,
    procedure: &'a Procedure,
    stacks_move: bool,
    rules: Vec<CallFrameInstruction>,
    /// Where each is now, and since which offset.
    open: BTreeMap<Subject, (u32, Expression)>,
    /// How the Cmm stack is found now.
    cmm_stack: Option<StackPath>,
    relocated: usize,
}

impl<'a> History<'a> {
    /// `endings` gathers what is known wherever a shared ending is jumped to. Each comes after its users.
    pub fn of(
        program: &'a Program,
        index: usize,
        endings: &mut BTreeMap<Symbol, KnownFacts>,
        with_variables: bool,
        stacks_move: bool,
    ) -> Self {
        let (procedure, section) = (&program.procedures[index], &program.sections[index]);
        let frame = FrameDescriptionEntry::new(address(index, 0), section.size);
        let (rules, open, closed) = Default::default();
        let mut history = Self { procedure, stacks_move, frame, rules, open, closed, cmm_stack: None, relocated: 0 };
        // An entry may serve as a return point. A debugger then finds no rule for the byte before, and stops there.
        history.note_rules(0, &KnownFacts::default());
        let mut last = 0;
        flow::interpret(
            procedure,
            endings.remove(&procedure.symbol),
            with_variables,
            &mut |item, moment, known, changes| {
                if let Some(&Inst { op: Op::Jump(Some(Callee::Public(to)), _), .. }) = procedure.items[item].inst()
                    && procedure.outlined.contains_key(&to)
                {
                    endings.entry(to).or_insert_with(|| known.clone()).join(known);
                }
                let start = section.item_offsets[item];
                let offset = match moment {
                    Moment::Before => start,
                    Moment::InCall => start + 1,
                    Moment::Awaited => start.saturating_sub(1),
                };
                last = offset.max(last);
                let is_of_frame =
                    |fact: &Fact| matches!(fact, Fact::ReturnAddress | Fact::Saved(_) | Fact::Address(..));
                if !matches!(&changes, Changes::Of(facts) if !facts.iter().any(is_of_frame)) {
                    history.note_rules(last, known);
                }
                if with_variables {
                    history.note_variables(last, known, changes);
                }
            },
        );
        history.note_variables(section.size, &KnownFacts::default(), Changes::All);
        history
    }

    fn note_rules(&mut self, offset: u32, known: &KnownFacts) {
        let rules = frames::rules(self.procedure, known, self.stacks_move);
        for (_, rule) in rules.iter().enumerate().filter(|&(column, rule)| self.rules.get(column) != Some(rule)) {
            self.frame.add_instruction(offset, rule.clone());
        }
        self.rules = rules;
    }

    fn note_variables(&mut self, offset: u32, known: &KnownFacts, changes: Changes) {
        let mut changed: Vec<Variable> = match changes {
            Changes::All => self.located().chain(known.variables()).collect(),
            Changes::Of(facts) => facts.into_iter().filter_map(Fact::variable).collect(),
        };
        let cmm_stack = StackPath::to(known, Cmm(0));
        if std::mem::replace(&mut self.cmm_stack, cmm_stack) != cmm_stack {
            if self.relocated < MOST_RELOCATED {
                changed.extend(known.variables_in_cmm_stack().inspect(|_| self.relocated += 1));
            } else {
                let lost: Vec<Variable> = self.located().collect();
                lost.into_iter().for_each(|variable| self.locate(offset, Subject::Variable(variable), None));
            }
        }
        changed.sort_unstable();
        changed.dedup();
        for variable in changed {
            let words = self.procedure.variables[variable].ty.words() as u8;
            self.locate(offset, Subject::Variable(variable), frames::location(known, variable, words));
        }
        self.locate(offset, Subject::FrameBase, StackPath::to(known, Machine(0)).map(StackPath::expression));
    }

    fn located(&self) -> impl Iterator<Item = Variable> {
        self.open.keys().filter_map(|subject| if let Subject::Variable(own) = *subject { Some(own) } else { None })
    }

    fn locate(&mut self, offset: u32, subject: Subject, now: Option<Expression>) {
        if self.open.get(&subject).map(|(_, before)| before) == now.as_ref() {
            return;
        }
        if let Some((since, data)) = self.open.remove(&subject).filter(|&(since, _)| since != offset) {
            let range = Location::OffsetPair { begin: since.into(), end: offset.into(), data };
            self.closed.entry(subject).or_default().push(range);
        }
        self.open.extend(now.map(|now| (subject, (offset, now))));
    }
}
