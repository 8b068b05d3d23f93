//! Points-to analysis within a procedure: which addresses each value is computed from.
//!
//! Cmm's pointers are plain words, so `table + i` may lead anywhere: `i` may be `p - table`. But a program cannot guess
//! where the linker puts a block of data, or where its frame is. If `i` does not depend on the address of `table`, the
//! sum can only be meant to lie in `table`. And an address that is not computed from that of `table` cannot.
//!
//! So each value is described as the address of one object, its *anchor*, plus something that depends on other sources:
//!
//! ```text
//! v1 = add @table, v0       anchor table, and parameters
//! v2 = sub v1, @table       no anchor, and parameters
//! v3 = sub v0, @table       no anchor, and parameters and table
//! ```
//!
//! Every operation but a comparison passes its operands' sources on. A block parameter joins its arguments, and the
//! blocks are visited until no loop's parameter changes.

use cranelift_entity::SecondaryMap;

use super::patterns::block_prim;
use crate::ir::{
    BinaryOp, Convention, DataId, Effects, Function, Globals, InstData, Op, PointerUse, RoutineKind, Sources,
    StackValues, Value, ValueDef, data_label,
};

/// Only long chains of parameters that a loop rotates take more. Nothing is then known.
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Frame,
    Data(DataId),
    /// Whatever one of the procedure's parameters points into. It may also be a mere number.
    Argument,
}

impl Anchor {
    pub fn source(self) -> Sources {
        match self {
            Self::Frame => Sources::FRAME,
            Self::Data(block) => Sources::data(block.as_u32()),
            Self::Argument => Sources::PARAMETERS,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub anchor: Option<Anchor>,
    pub rest: Sources,
}

impl Origin {
    const UNKNOWN: Self = Self::from(Sources::ALL);

    pub const fn from(rest: Sources) -> Self {
        Self { anchor: None, rest }
    }

    pub fn at(anchor: Anchor) -> Self {
        Self { anchor: Some(anchor), rest: Sources::NONE }
    }

    pub fn sources(self) -> Sources {
        self.anchor.map_or(self.rest, |anchor| anchor.source() | self.rest)
    }

    /// The origin of a value that depends on this one in any way.
    pub fn mixed(self) -> Self {
        Self::from(self.sources())
    }

    /// An object that is known to be one makes the better anchor.
    pub fn plus(self, other: Self) -> Self {
        let rank = |origin: Self| origin.anchor.map_or(0, |anchor| if anchor == Anchor::Argument { 1 } else { 2 });
        let (pointer, index) = if rank(self) >= rank(other) { (self, other) } else { (other, self) };
        let pointer = if rank(pointer) == rank(index) { pointer.mixed() } else { pointer };
        Self { rest: pointer.rest | index.sources(), ..pointer }
    }

    fn minus(self, other: Self) -> Self {
        if self.anchor == other.anchor && self.anchor != Some(Anchor::Argument) {
            return Self::from(self.rest | other.rest);
        }
        self.plus(other.mixed())
    }

    fn join(self, other: Self) -> Self {
        if self.anchor == other.anchor {
            return Self { rest: self.rest | other.rest, ..self };
        }
        Self::from(self.sources() | other.sources())
    }
}

/// A snapshot. A value that is made later may point anywhere, as all but immediates do in the default.
#[derive(Default)]
pub struct Origins(SecondaryMap<Value, Option<Origin>>);

impl Origins {
    pub fn new(function: &Function, globals: &Globals, stack: &StackValues) -> Self {
        let (cfg, mut origins) = (function.cfg(), Self(function.value_table()));
        for point in function.return_points() {
            function.blocks[point].params.iter().for_each(|&param| origins.0[param] = Some(Origin::UNKNOWN));
        }
        for (index, &param) in function.blocks[function.entry()].params.iter().enumerate() {
            let is_sp = index == 0 && function.convention == Convention::Cmm;
            origins.0[param] = Some(Origin::at(if is_sp { Anchor::Frame } else { Anchor::Argument }));
        }
        for _ in 0..MOST_ROUNDS {
            let mut again = false;
            for &block in &cfg.order {
                function.body(block).for_each(|inst| origins.visit(function, globals, stack, inst));
                for edge in &function.blocks[block].terminator.edges {
                    for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                        let arriving = origins.of(function, globals, arg);
                        let joined = Some(origins.0[param].map_or(arriving, |old| old.join(arriving)));
                        let is_new = std::mem::replace(&mut origins.0[param], joined) != joined;
                        again |= is_new && cfg.position(edge.target) <= cfg.position(block);
                    }
                }
            }
            if !again {
                return origins;
            }
        }
        Self::default()
    }

    pub fn of(&self, function: &Function, globals: &Globals, value: Value) -> Origin {
        match function.values[value] {
            ValueDef::Result(_) | ValueDef::Param(_) => self.0[value].unwrap_or(Origin::UNKNOWN),
            ValueDef::Address(symbol, _) => data_label(globals, symbol)
                .map_or(Origin::from(Sources::OUTSIDE), |(block, _)| Origin::at(Anchor::Data(block))),
            ValueDef::Const(_) | ValueDef::Label(_) | ValueDef::Undefined => Origin::from(Sources::NONE),
        }
    }

    fn visit(&mut self, function: &Function, globals: &Globals, stack: &StackValues, inst: &InstData) {
        let Some(&first) = inst.results.first() else { return };
        let of = |index: usize| self.of(function, globals, inst.args[index]);
        let mixed = |more| Origin::from((0..inst.args.len()).fold(more, |all, index| all | of(index).sources()));
        let origin = match inst.op {
            Op::Binary(BinaryOp::Add) => of(0).plus(of(1)),
            Op::Binary(BinaryOp::Sub) => of(0).minus(of(1)),
            Op::Select => of(1).join(of(2)),
            Op::Compare(_) => Origin::from(Sources::NONE),
            Op::Context => Origin::from(Sources::CONTEXT),
            Op::EntryStack => Origin::at(Anchor::Frame),
            Op::Load(_) | Op::XLoad(_) => Origin::from(Sources::LOADED),
            Op::SetSp | Op::InStack => Origin::UNKNOWN,
            _ if inst.op.is_pure() => mixed(Sources::NONE),
            _ => {
                let sources =
                    returned_operands(function, globals, inst).map(|arg| self.of(function, globals, arg).sources());
                Origin::from(sources.fold(Sources::LOADED, |all, more| all | more))
            }
        };
        inst.results.iter().for_each(|&result| self.0[result] = Some(origin));
        if inst.op.call_info().is_some() {
            let is_own = stack.entry_offset(first).is_some();
            self.0[first] = Some(if is_own { Origin::at(Anchor::Frame) } else { Origin::UNKNOWN });
            // A collector may have moved what they point to.
            inst.roots().for_each(|(_, after)| self.0[after] = Some(Origin::from(Sources::LOADED)));
        }
    }

    /// Whether an address in the frame may be stored, or be given to code that may keep it.
    pub fn leaks_frame(&self, function: &Function, globals: &Globals) -> bool {
        let leaks = |(value, used): (Value, PointerUse)| {
            used.intersects(PointerUse::ESCAPES)
                && self.of(function, globals, value).sources().intersects(Sources::FRAME)
        };
        let cfg = function.cfg();
        cfg.insts(function).filter(|inst| inst.op.has_effect()).any(|it| operand_uses(function, globals, it).any(leaks))
    }
}

/// What is known of a direct call of a Cmm procedure.
pub fn effects_of<'a>(function: &Function, globals: &'a Globals, callee: Value) -> Option<&'a Effects> {
    globals.memory.effects[function.as_symbol(callee)?].as_ref()
}

/// What a call or jump does with one of its words.
pub fn argument_use(effects: Option<&Effects>, index: usize) -> PointerUse {
    effects.and_then(|it| it.parameters.get(index)).map_or(PointerUse::ESCAPES, |&used| used | PointerUse::PASSED)
}

/// What an instruction that is not pure does with each operand.
pub fn operand_uses<'a>(
    function: &'a Function,
    globals: &'a Globals,
    inst: &'a InstData,
) -> impl Iterator<Item = (Value, PointerUse)> + 'a {
    let (words, effects) =
        (inst.word_positions(), inst.cmm_call().and_then(|it| effects_of(function, globals, it.callee)));
    let use_at = move |index: usize| match (&inst.op, index) {
        (Op::Load(_) | Op::XLoad(_), 0) => PointerUse::READ,
        (Op::Store(_) | Op::XStore(_), 0) => PointerUse::WRITTEN,
        (Op::Claim(_) | Op::Bind { .. }, _) => PointerUse::NONE,
        (Op::Call(_) | Op::XCall(..), 1..) => match &words {
            Some(words) if words.contains(&index) => argument_use(effects, index - words.start),
            // A root scan gives the roots to its visitor.
            Some(words) if index >= words.end => PointerUse::ESCAPES,
            _ => PointerUse::NONE,
        },
        (_, 1..) if let Some((kind, ..)) = block_prim(inst) => match (kind, index) {
            (RoutineKind::Fill, 2) => PointerUse::ESCAPES,
            (RoutineKind::Compare, 1) | (_, 2) => PointerUse::READ | PointerUse::ESCAPES.as_contents(),
            (_, 1) => PointerUse::WRITTEN | PointerUse::RETURNED,
            _ => PointerUse::NONE,
        },
        _ => PointerUse::ESCAPES,
    };
    inst.args.iter().enumerate().map(move |(index, &arg)| (arg, use_at(index)))
}

/// The operands on which the results of an instruction that is not pure may depend.
pub fn returned_operands<'a>(
    function: &'a Function,
    globals: &'a Globals,
    inst: &'a InstData,
) -> impl Iterator<Item = Value> {
    operand_uses(function, globals, inst).filter(|(_, used)| used.intersects(PointerUse::RETURNED)).map(|(arg, _)| arg)
}
