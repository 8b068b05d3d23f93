//! Machine outlining, for size: a sequence of instructions that the module repeats becomes a procedure of its own.
//!
//! `text` spells the finished code as one string of numbers, and says where a sequence may begin and end. `repeats`
//! finds the sequences that save the most. This file makes their procedures, in one of three forms:
//!
//! ```text
//! ldr r1, [r0, #12]       bl outlined..0      outlined..0:  ldr r1, [r0, #12]; subs r1, #16; str r1, [r0, #12]
//! subs r1, #16                                              bx lr
//! str r1, [r0, #12]
//!
//! movs r2, #4; bl f       bl outlined..1      outlined..1:  movs r2, #4; b.w f
//!
//! adds r7, #8             b.w outlined..2     outlined..2:  adds r7, #8; ldr pc, [r7]
//! ldr pc, [r7]
//! ```
//!
//! None takes any stack, so offsets from sp, frames and the sizes of stacks stay as they are. A further round finds the
//! sequences that end in a call which the round before has made.

mod repeats;
mod text;

use std::collections::BTreeMap;

use self::repeats::Repeat;
use self::text::{Form, Text};
use crate::backend::code::{Item, Procedure};
use crate::base::Span;
use crate::base::graph::reached;
use crate::ir::{CallGraph, Convention, Definition, Function, Linkage, Mention, Module, Symbol, SymbolInfo};
use crate::options::Options;
use crate::target::{CallKind, Callee, Inst, Op, Reg};

/// A third round finds next to nothing.
const ROUNDS: usize = 2;

pub fn outline(procedures: &mut Vec<Procedure>, module: &mut Module, _: &Options) {
    // The wipes and the constant-time check follow secrets through procedures that keep to a calling convention.
    if module.functions.iter().any(|own| own.attributes.declares_secrets || own.attributes.handles_secrets) {
        return;
    }
    // The runtime's cycles are promised. What drives a device or has a section, and all that it calls, may run from RAM
    // while flash is erased.
    let graph = CallGraph::new(module, &[Mention::CmmCall, Mention::CCall]);
    let drives_device = |own: &Function| {
        !own.attributes.runtime
            && own.cfg().insts(own).any(|inst| inst.op.access().is_some_and(|access| access.volatile))
    };
    let is_placed = |own: &Function| module.globals.code_sections.contains_key(&own.symbol);
    let drivers = (0..module.functions.len())
        .filter(|&at| drives_device(&module.functions[at]) || is_placed(&module.functions[at]));
    let may_be_in_ram = reached(module.functions.len(), drivers, |at| graph.callees[at].iter().copied());
    let is_source = |&at: &usize| !module.functions[at].attributes.runtime && !may_be_in_ram[at];
    let sources: Vec<usize> = (0..module.functions.len()).filter(is_source).collect();
    let first_new = procedures.len();
    for _ in 0..ROUNDS {
        let text = Text::new(procedures, &sources);
        // For each procedure, what takes the place of the items from one index to another.
        let mut edits: Vec<Vec<(usize, usize, Inst)>> = vec![Vec::new(); procedures.len()];
        for repeat in repeats::choose(&text) {
            let name = format!("outlined..{}", procedures.len() - first_new);
            let (linkage, definition, span) = (Linkage::Local, Definition::Procedure, Span::default());
            let symbol = module.globals.symbols.push(SymbolInfo {
                name: name.clone(),
                linkage,
                definition,
                exported: false,
                span,
            });
            let (procedure, transfer) = extract(&repeat, &text, procedures, symbol, &name);
            for &start in &repeat.starts {
                let (first, last) = (&text.letters[start], &text.letters[start + repeat.length - 1]);
                let caller = &mut procedures[first.procedure];
                let original = original(caller, first.item, last.item);
                edits[first.procedure].push((first.item, last.item, transfer.clone().at(original[0].span)));
                caller.outlined.insert(symbol, original);
            }
            procedures.push(procedure);
        }
        procedures.iter_mut().zip(edits).for_each(|(procedure, edits)| replace(procedure, edits));
    }
}

fn insts_between(procedure: &Procedure, first: usize, last: usize) -> impl Iterator<Item = &Inst> {
    procedure.items[first..=last].iter().filter_map(Item::inst)
}

/// Some of a procedure's instructions, as they were before any round.
fn original(procedure: &Procedure, first: usize, last: usize) -> Vec<Inst> {
    insts_between(procedure, first, last).flat_map(|inst| procedure.stands_for(inst)).cloned().collect()
}

/// The procedure for a sequence, and the instruction that leads to it.
fn extract(repeat: &Repeat, text: &Text, procedures: &[Procedure], symbol: Symbol, name: &str) -> (Procedure, Inst) {
    let (first, last) = (&text.letters[repeat.starts[0]], &text.letters[repeat.starts[0] + repeat.length - 1]);
    let (model, callee) = (&procedures[first.procedure], Some(Callee::Public(symbol)));
    let unplaced = |inst: &Inst| Inst { span: Span::default(), variable: None, ..inst.clone() };
    let mut insts: Vec<Inst> = insts_between(model, first.item, last.item).map(unplaced).collect();
    let mut clobbers = insts.iter().fold(0, |set, inst| set | inst.writes());
    let mut convention = Convention::Leaf;
    let op = match last.form {
        Form::Plain => {
            insts.push(Inst::new(Op::Jump(None, CallKind::Leaf(0)), &[], &[Reg::LR]));
            Op::Call(callee, CallKind::Leaf(clobbers))
        }
        Form::Thunk => {
            if let Some(call @ &mut Inst { op: Op::Call(target, kind), .. }) = insts.last_mut() {
                *call = Inst::new(Op::Jump(target, kind), &[], &call.uses);
            }
            Op::Call(callee, CallKind::Leaf(clobbers))
        }
        Form::Ending => {
            let callers = repeat.starts.iter().map(|&start| &procedures[text.letters[start].procedure]);
            (convention, clobbers) = (model.convention.clone(), callers.fold(0, |set, caller| set | caller.clobbers));
            let kind = match convention {
                Convention::Cmm => CallKind::Cmm,
                Convention::Leaf => CallKind::Leaf(clobbers),
                Convention::C(_) => CallKind::C,
            };
            Op::Jump(callee, kind)
        }
    };
    let entry = if convention == Convention::Leaf { Item::LinkedEntry } else { Item::PublicEntry };
    let items = std::iter::once(entry).chain(insts.into_iter().map(Item::Inst)).collect();
    let is_shared_ending = last.form == Form::Ending;
    (
        Procedure { clobbers, is_shared_ending, ..Procedure::new(symbol, name, convention, items) },
        Inst::new(op, &[], &[]),
    )
}

fn replace(procedure: &mut Procedure, edits: Vec<(usize, usize, Inst)>) {
    let mut edits: BTreeMap<usize, _> = edits.into_iter().map(|(first, last, inst)| (first, (last, inst))).collect();
    let mut resume = 0;
    for (index, item) in std::mem::take(&mut procedure.items).into_iter().enumerate() {
        if let Some((last, inst)) = edits.remove(&index) {
            procedure.items.push(Item::Inst(inst));
            resume = last + 1;
        } else if index >= resume {
            procedure.items.push(item);
        }
    }
}
