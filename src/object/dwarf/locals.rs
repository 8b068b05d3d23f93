//! Where each of a procedure's declared variables is, as the facts change from one instruction to the next.
//!
//! Where the code has kept its binds, the facts name the variables themselves. Elsewhere they name values, and the
//! view of the instruction's place in the source says which of those each variable has (`ir/trace.rs`).

use cranelift_entity::SecondaryMap;
use gimli::constants as dw;
use gimli::write::Expression;
use rustc_hash::FxHashMap;

use super::facts::{Fact, Holder, Immediate, KnownFacts};
use super::flow::Changes;
use super::stack_path::{StackPath, register};
use super::writer::symbol_address;
use crate::backend::code::StackPosition::{self, Cmm, Machine};
use crate::backend::code::{DebugNotes, Item, Procedure};
use crate::base::Types;
use crate::ir::{Convention, Storage, Symbol, Value, ValueClaim, ValueDef, Variable, View};
use crate::target::{Cond, Effect, Inst, Op, Provenance, Reg};

/// How many words one procedure may look for. After that its variables are shown as optimised out.
const MOST_LOOKUPS: usize = 3_000_000;

/// Where a debugger finds a word, or what that is.
#[derive(Clone, Copy, PartialEq)]
enum Spot {
    Reg(Reg),
    /// From the frame base, which is the entry sp, and so stays the same when sp moves.
    InMachineFrame(i32),
    InStack(StackPath),
    Immediate(Immediate),
    StackAddress(StackPath),
}

/// The index of a declared variable, and its new location.
pub type Moves = Vec<(usize, Option<Expression>)>;

pub struct Locals<'a> {
    procedure: &'a Procedure,
    notes: &'a DebugNotes,
    types: &'a Types,
    /// For each symbol, the section that defines it.
    defining: &'a SecondaryMap<Symbol, Option<usize>>,
    /// The index of the declared variable that each is a piece of.
    owners: SecondaryMap<Variable, Option<usize>>,
    /// For each value of the first SSA form, those that stand for it.
    claims: FxHashMap<Value, Vec<(Value, &'a ValueClaim)>>,
    /// The variables in the frame that a debugger can trust, each with its offset from the entry Sp.
    reserved: Vec<(usize, i32)>,
    /// The first item after the stores that put parameters there, and whether the last visit was past it.
    stored: usize,
    is_stored: bool,
    is_frame_whole: bool,
    /// The first item past the prologue.
    body: usize,
    view: Option<View>,
    /// How the two stacks are found now.
    stacks: [Option<StackPath>; 2],
    spots: FxHashMap<(Variable, u8), Spot>,
    lookups: usize,
}

impl<'a> Locals<'a> {
    pub fn new(
        procedure: &'a Procedure,
        notes: &'a DebugNotes,
        types: &'a Types,
        defining: &'a SecondaryMap<Symbol, Option<usize>>,
    ) -> Self {
        let (trace, mut owners, mut reserved) = (&notes.trace, SecondaryMap::new(), Vec::new());
        for (index, declared) in notes.declared.iter().enumerate() {
            declared.storage.pieces().iter().for_each(|&(_, variable)| owners[variable] = Some(index));
            if let Storage::Reserved(address) = declared.storage
                && let Some(&offset) = trace.source.reserved.get(&address)
                && trace.keeps(offset..offset.saturating_add_unsigned(types.size(declared.ty.ty)))
            {
                reserved.push((index, offset));
            }
        }
        let mut claims = FxHashMap::<Value, Vec<_>>::default();
        for (&value, own) in &trace.claims {
            own.iter().for_each(|claim| claims.entry(claim.source).or_default().push((value, claim)));
        }
        claims.values_mut().for_each(|own| own.sort_by_key(|&(value, _)| value));
        let parameters = reserved.iter().map(|&(index, _)| &notes.declared[index]).filter(|own| own.is_parameter);
        let spans: Vec<_> = parameters.map(|own| own.span).collect();
        let stores_one = |inst: &Inst| inst.effect() == Effect::Store && spans.contains(&inst.span);
        let last_store = procedure.items.iter().rposition(|item| item.inst().is_some_and(stores_one));
        let ends_prologue = |item: &Item| item.inst().is_some_and(|inst| inst.span != procedure.span);
        Self {
            procedure,
            notes,
            types,
            defining,
            owners,
            claims,
            reserved,
            stored: last_store.map_or(usize::MAX, |last| last + 1),
            is_stored: false,
            is_frame_whole: trace.keeps(i32::MIN..0),
            body: procedure.items.iter().position(ends_prologue).unwrap_or(procedure.items.len()),
            view: None,
            stacks: [None; 2],
            spots: FxHashMap::default(),
            lookups: 0,
        }
    }

    /// Gives the variables whose locations may differ from those at the last visit.
    pub fn visit(&mut self, item: usize, known: &KnownFacts, changes: &Changes) -> Moves {
        if self.lookups > MOST_LOOKUPS {
            return Moves::new();
        }
        let (view, stacks) = (self.view_at(item), [Cmm(0), Machine(0)].map(|top| StackPath::to(known, top)));
        let has_new_view = self.view.replace(view) != Some(view);
        let has_moved = std::mem::replace(&mut self.stacks, stacks) != stacks;
        let mut words: Vec<(Variable, u8)> = match changes {
            Changes::All => self.spots.keys().copied().chain(known.variables()).collect(),
            Changes::Of(facts) => facts.iter().filter_map(|fact| fact.variable()).collect(),
        };
        if has_moved {
            words.extend(known.variables_in_cmm_stack());
        }
        let keeps_values =
            matches!(changes, Changes::Of(facts) if !facts.iter().any(|it| matches!(it, Fact::Value(_))));
        if has_new_view || has_moved || !keeps_values {
            words.extend(&self.notes.trace.source.words);
        }
        self.lookups += words.len();

        let mut owners = Vec::new();
        for word in words {
            let spot = self.find(known, view, word);
            let earlier = if let Some(spot) = spot { self.spots.insert(word, spot) } else { self.spots.remove(&word) };
            if earlier != spot {
                owners.extend(self.owners[word.0]);
            }
        }
        owners.sort_unstable();
        owners.dedup();
        self.lookups += owners.iter().map(|&index| self.notes.declared[index].storage.pieces().len()).sum::<usize>();
        let mut moves: Moves = owners.into_iter().map(|index| (index, self.pieces(index))).collect();
        if std::mem::replace(&mut self.is_stored, item >= self.stored) != self.is_stored || has_moved {
            let place = |index: usize, offset: i32| {
                let is_there = self.is_stored || !self.notes.declared[index].is_parameter;
                if is_there { self.in_slot(known, self.in_frame(offset)).map(Spot::expression) } else { None }
            };
            moves.extend(self.reserved.iter().map(|&(index, offset)| (index, place(index, offset))));
            self.lookups += self.reserved.len();
        }
        if self.lookups > MOST_LOOKUPS {
            return (0..self.notes.declared.len()).map(|index| (index, None)).collect();
        }
        moves
    }

    fn view_at(&self, item: usize) -> View {
        let trace = &self.notes.trace;
        let Some(inst) = self.procedure.items[item].inst() else { return trace.source.settled };
        let may_be_skipped = inst.cond != Cond::Always && !matches!(inst.op, Op::Branch(_));
        match inst.provenance {
            _ if item < self.body => trace.source.entry,
            Provenance::Shared => trace.source.settled,
            _ if may_be_skipped => trace.source.settled,
            Provenance::Made | Provenance::Allocated { .. } => trace.view_at(inst.span),
        }
    }

    fn find(&self, known: &KnownFacts, view: View, word: (Variable, u8)) -> Option<Spot> {
        let source = &self.notes.trace.source;
        let Ok(index) = source.words.binary_search(&word) else {
            return self.holder_of(known, Fact::Variable(word.0, word.1));
        };
        let value = source.views[view][index]?;
        if let Some(&offset) = source.frame_addresses.get(&value) {
            let path = if self.is_frame_whole { StackPath::to(known, self.in_frame(offset)) } else { None };
            return path.map(Spot::StackAddress);
        }
        let mut claims = self.claims.get(&value)?.iter().filter(|(_, claim)| claim.holds_in(view));
        claims.find_map(|(value, _)| match self.notes.immediates.get(value) {
            Some(&ValueDef::Const(word)) => self.immediate(Immediate::Word(word)),
            Some(&ValueDef::Address(symbol, offset)) => self.immediate(Immediate::Address(symbol, offset)),
            _ => self.holder_of(known, Fact::Value(*value)),
        })
    }

    /// A register is preferred, since a debugger's assignment to the variable is likeliest to take effect there.
    fn holder_of(&self, known: &KnownFacts, fact: Fact) -> Option<Spot> {
        known.holders_of(fact).find_map(|holder| match holder {
            Holder::Reg(own) => Some(Spot::Reg(own)),
            Holder::Slot(slot) => self.in_slot(known, slot),
            Holder::Immediate(immediate) => self.immediate(immediate),
        })
    }

    /// To name a symbol that the code does not would have a linker look for it.
    fn immediate(&self, immediate: Immediate) -> Option<Spot> {
        let is_missing = matches!(immediate, Immediate::Address(symbol, _) if self.defining[symbol].is_none());
        (!is_missing).then_some(Spot::Immediate(immediate))
    }

    fn in_slot(&self, known: &KnownFacts, slot: StackPosition) -> Option<Spot> {
        match slot {
            Machine(offset) => Some(Spot::InMachineFrame(offset)),
            Cmm(_) => StackPath::to(known, slot).map(Spot::InStack),
        }
    }

    /// `offset` is from the entry Sp, which only a Cmm procedure is given.
    fn in_frame(&self, offset: i32) -> StackPosition {
        if self.procedure.convention == Convention::Cmm {
            Cmm(offset)
        } else {
            Machine(self.notes.entry_stack + offset)
        }
    }

    /// A piece with no location is optimised out, and so is the whole if none has one.
    fn pieces(&self, index: usize) -> Option<Expression> {
        let declared = &self.notes.declared[index];
        let (size, mut whole, mut end) = (self.types.size(declared.ty.ty), Expression::new(), 0);
        for &(offset, variable) in declared.storage.pieces() {
            let bytes = self.procedure.variables[variable].ty.bytes();
            let spots = (0..bytes.div_ceil(4) as u8).map(|word| self.spots.get(&(variable, word)));
            let Some(spots) = spots.collect::<Option<Vec<_>>>() else { continue };
            if offset > end {
                whole.op_piece((offset - end).into());
            }
            for spot in spots {
                spot.append_to(&mut whole);
                if bytes.min(4) < size {
                    whole.op_piece(bytes.min(4).into());
                }
            }
            end = offset + bytes;
        }
        if end < size {
            whole.op_piece((size - end).into());
        }
        (end > 0).then_some(whole)
    }
}

impl Spot {
    fn append_to(self, location: &mut Expression) {
        match self {
            Spot::Reg(own) => location.op_reg(register(own)),
            Spot::InMachineFrame(offset) => location.op_fbreg(offset.into()),
            Spot::InStack(path) | Spot::StackAddress(path) => path.append_to(location),
            Spot::Immediate(Immediate::Word(value)) => location.op_constu(value.into()),
            Spot::Immediate(Immediate::Address(symbol, at)) => location.op_addr(symbol_address(symbol, at)),
        }
        if matches!(self, Spot::Immediate(_) | Spot::StackAddress(_)) {
            location.op(dw::DW_OP_stack_value);
        }
    }

    fn expression(self) -> Expression {
        let mut expression = Expression::new();
        self.append_to(&mut expression);
        expression
    }
}
