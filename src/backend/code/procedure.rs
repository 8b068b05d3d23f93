//! A procedure's finished instructions, in order: what the back end gives the assembler.

use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::debug_notes::DebugNotes;
use super::decode::{Action, CallOrJump};
use crate::base::Span;
use crate::ir::{Convention, Symbol, Variable, VariableInfo};
use crate::target::{Callee, Inst, Label, Op};

#[derive(Clone, Debug)]
pub enum Item {
    Label(Label),
    /// The procedure's symbol: where C enters, or Cmm with its return address in `Sp[0]`.
    PublicEntry,
    /// Where `Callee::Linked` leads. If there is no `PublicEntry`, this is the procedure's symbol; else it has a local
    /// function symbol of its own, unless the two coincide.
    LinkedEntry,
    /// A return point begins here: r7 is this many bytes from its value at the procedure's entry, if that is known.
    ReturnPoint(Option<i32>),
    /// The jump before it stored the next label's address in `Sp[0]`: it is a call, which returns here.
    AfterCall,
    /// The next instruction is the hot target of a branch, which costs a cycle more if it is wide and not 4-aligned.
    /// The assembler widens an earlier instruction, or pads, to spare that.
    Align,
    /// Data among the code.
    Halfword(u16),
    Inst(Inst),
}

impl Item {
    pub fn inst(&self) -> Option<&Inst> {
        if let Item::Inst(inst) = self { Some(inst) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Procedure {
    pub symbol: Symbol,
    pub name: String,
    pub span: Span,
    pub convention: Convention,
    /// Labels are numbered from 0, though not every number need be used.
    pub items: Vec<Item>,
    pub variables: PrimaryMap<Variable, VariableInfo>,
    pub debug_notes: Option<Box<DebugNotes>>,
    /// The most machine stack that it takes itself: saved registers, spills, and a C entry's context and Cmm stack.
    pub machine_frame: u32,
    /// The bytes at the top of that frame which hold its caller's registers.
    pub saved_bytes: u32,
    /// How far below its entry sp it clears the stack as it returns.
    pub wiped_bytes: u32,
    /// The bytes of Cmm stack that it and its callees need below its return address, if it is bounded.
    pub stack_need: Option<u32>,
    /// The registers that it may destroy, for a `Convention::Leaf`.
    pub clobbers: u16,
    /// It jumps or returns through a pointer, which its code does not tell from an ordinary return; or it is the
    /// runtime's, and threads or continuations run under it.
    pub jumps_indirectly: bool,
    /// It calls a Cmm procedure through a pointer, or gives one to `try`. That may reach any that `is_callback`.
    pub calls_indirectly: bool,
    pub is_callback: bool,
    /// Its calls may share frame maps.
    pub shares_maps: bool,
    /// For each piece of outlined code that it leads to, the instructions that were in its place.
    pub outlined: BTreeMap<Symbol, Vec<Inst>>,
    /// It is the outlined ending of other procedures, which jump to it with their frames still standing.
    pub is_shared_ending: bool,
}

impl Procedure {
    /// One that has no source and takes no stack.
    pub fn new(symbol: Symbol, name: &str, convention: Convention, items: Vec<Item>) -> Self {
        Self {
            symbol,
            name: name.to_owned(),
            span: Span::default(),
            convention,
            items,
            variables: PrimaryMap::new(),
            debug_notes: None,
            machine_frame: 0,
            saved_bytes: 0,
            wiped_bytes: 0,
            stack_need: Some(0),
            clobbers: 0,
            jumps_indirectly: false,
            calls_indirectly: false,
            is_callback: false,
            shares_maps: false,
            outlined: BTreeMap::new(),
            is_shared_ending: false,
        }
    }

    pub fn is_c(&self) -> bool {
        matches!(self.convention, Convention::C(_))
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.items.iter().filter_map(Item::inst)
    }

    /// The instructions among these items, each with its index and what it does.
    pub fn actions(&self, items: Range<usize>) -> impl Iterator<Item = (usize, &Inst, Action<'_>)> {
        items.filter_map(|index| {
            let inst = self.items[index].inst()?;
            let mut action = inst.action();
            if let Action::CallOrJump(transfer) = &mut action {
                transfer.is_call |= matches!(self.items.get(index + 1), Some(Item::AfterCall));
            }
            Some((index, inst, action))
        })
    }

    /// One of its instructions, or those that were outlined in its place.
    pub fn stands_for<'a>(&'a self, inst: &'a Inst) -> &'a [Inst] {
        let (Op::Call(Some(Callee::Public(to)), _) | Op::Jump(Some(Callee::Public(to)), _)) = inst.op else {
            return std::slice::from_ref(inst);
        };
        self.outlined.get(&to).map_or(std::slice::from_ref(inst), Vec::as_slice)
    }

    /// The index of its `Item::LinkedEntry`.
    pub fn linked_entry(&self) -> Option<usize> {
        self.items.iter().position(|item| matches!(item, Item::LinkedEntry))
    }

    /// The index of each label among the items.
    pub fn label_positions(&self) -> FxHashMap<Label, usize> {
        let label = |(at, item): (usize, &Item)| if let Item::Label(label) = *item { Some((label, at)) } else { None };
        self.items.iter().enumerate().filter_map(label).collect()
    }

    pub fn unused_label(&self) -> Label {
        let above = |item: &Item| if let Item::Label(label) = item { label.0 + 1 } else { 0 };
        Label(self.items.iter().map(above).max().unwrap_or(0))
    }

    /// Every call and tail call among the items from `start` on.
    pub fn transfers(&self, start: usize) -> impl Iterator<Item = CallOrJump> {
        self.actions(start..self.items.len()).filter_map(|(_, inst, action)| match action {
            Action::CallOrJump(transfer) if !inst.returns_to_lr() => Some(transfer),
            _ => None,
        })
    }
}
