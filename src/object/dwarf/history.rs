//! The changes of call-frame rules and of variables' locations through a procedure.

use std::collections::BTreeMap;

use gimli::write::{CallFrameInstruction, Expression, FrameDescriptionEntry, Location};

use super::facts::{Fact, KnownFacts};
use super::flow::{self, Changes, Moment};
use super::frames;
use super::locals::Locals;
use super::stack_path::StackPath;
use super::writer::address;
use crate::backend::code::Procedure;
use crate::backend::code::StackPosition::Machine;
use crate::ir::Symbol;
use crate::ir::dataflow::Lattice;
use crate::object::program::Program;
use crate::target::{Callee, Inst, Op};

/// What has a location list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    FrameBase,
    /// By its index among those that the procedure declares.
    Variable(usize),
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
}

impl<'a> History<'a> {
    /// `endings` gathers what is known wherever a shared ending is jumped to. Each comes after its users.
    pub fn of(
        program: &'a Program,
        index: usize,
        endings: &mut BTreeMap<Symbol, KnownFacts>,
        mut locals: Option<Locals>,
        stacks_move: bool,
    ) -> Self {
        let (procedure, section) = (&program.procedures[index], &program.sections[index]);
        let frame = FrameDescriptionEntry::new(address(index, 0), section.size);
        let (rules, open, closed) = Default::default();
        let mut history = Self { procedure, stacks_move, frame, rules, open, closed };
        // An entry may serve as a return point. A debugger then finds no rule for the byte before, and stops there.
        history.note_rules(0, &KnownFacts::default());
        let mut last = 0;
        flow::interpret(
            procedure,
            endings.remove(&procedure.symbol),
            locals.is_some(),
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
                if let Some(locals) = &mut locals {
                    for (variable, location) in locals.visit(item, known, &changes) {
                        history.locate(last, Subject::Variable(variable), location);
                    }
                    history.locate(
                        last,
                        Subject::FrameBase,
                        StackPath::to(known, Machine(0)).map(StackPath::expression),
                    );
                }
            },
        );
        let open: Vec<Subject> = history.open.keys().copied().collect();
        open.into_iter().for_each(|subject| history.locate(section.size, subject, None));
        history
    }

    fn note_rules(&mut self, offset: u32, known: &KnownFacts) {
        let rules = frames::rules(self.procedure, known, self.stacks_move);
        for (_, rule) in rules.iter().enumerate().filter(|&(column, rule)| self.rules.get(column) != Some(rule)) {
            self.frame.add_instruction(offset, rule.clone());
        }
        self.rules = rules;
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
