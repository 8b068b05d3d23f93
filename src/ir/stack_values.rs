//! Which values point into the Cmm stack, and how far they are from the Sp that the procedure was entered with.
//!
//! Distances are logical: the Sp that a call gives back is at the distance of the Sp that it took, though the stack may
//! have moved. Where Sp takes a value at no constant distance, that value becomes a *base* of its own.
//!
//! ```text
//! v1 = add v0, -8       Entry - 8
//! v2 = call @g(v1)      Entry - 8
//! v3 = sub v2, n        in the stack, at no constant distance
//! v4 = setsp v3         Moved(v4) + 0
//! ```
//!
//! The method is optimistic. A walk from the entry gives each block parameter the address of its first argument, and a
//! return point the address at which its label is stored. Parameters that another edge contradicts are marked as
//! merges, and the walk is repeated until none is. Once a return point has an `Arrival`, that gives its Sp.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::blocks::mark;
use super::labels::Labels;
use super::{Analysis, BinaryOp, Block, Convention, Function, InstData, Op, Value, ValueDef};
use crate::target::abi::context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// Sp on entry.
    Entry,
    /// An Sp that moved by an amount that is not constant, or differs between paths.
    Moved(Value),
    /// An Sp that does not come from Sp: the program has switched stacks.
    Switched(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackAddress {
    pub base: Base,
    /// Bytes from the base, if constant.
    pub offset: Option<i32>,
    /// On a stack that the procedure has switched to.
    pub switched: bool,
    /// On some paths the value is no stack address at all.
    pub uncertain: bool,
}

impl StackAddress {
    const ENTRY: Self = Self::at(Base::Entry, false);

    const fn at(base: Base, switched: bool) -> Self {
        Self { base, offset: Some(0), switched, uncertain: false }
    }

    fn plus(self, bytes: Option<i32>) -> Self {
        Self { offset: self.offset.zip(bytes).map(|(offset, bytes)| offset.wrapping_add(bytes)), ..self }
    }

    /// An address that covers both; `None` is a value that is no stack address.
    fn join(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        match (a, b) {
            _ if a == b => a,
            (Some(a), Some(b)) => Some(Self {
                base: if a.base == b.base { a.base } else { Base::Entry },
                offset: None,
                switched: a.switched && b.switched,
                uncertain: a.uncertain || b.uncertain,
            }),
            _ => a.or(b).map(|address| Self { offset: None, uncertain: true, ..address }),
        }
    }
}

#[derive(PartialEq)]
pub struct StackValues {
    addresses: SecondaryMap<Value, Option<StackAddress>>,
    serves_as_sp: SecondaryMap<Value, bool>,
    /// Whether Sp is always at a constant distance from its entry value.
    pub is_constant: bool,
}

impl Function {
    pub fn stack_values(&self) -> Arc<StackValues> {
        self.analysis()
    }
}

impl Analysis<Function> for StackValues {
    fn compute(function: &Function) -> Self {
        let is_decided = function.return_points().all(|point| function.arrivals[point].is_some());
        let labels = if is_decided { Labels::default() } else { Labels::new(function, &function.cfg()) };
        let mut walk = Walk { labels, serves_as_sp: find_sp_values(function), ..Walk::default() };
        while walk.run(function) {}
        let is_constant = walk.addresses.values().flatten().all(|address| address.base == Base::Entry);
        Self { addresses: walk.addresses, serves_as_sp: walk.serves_as_sp, is_constant }
    }
}

impl StackValues {
    /// Whether a value is, or leads by constant steps to, an operand that is taken as Sp.
    pub fn serves_as_sp(&self, value: Value) -> bool {
        self.serves_as_sp[value]
    }

    pub fn address(&self, value: Value) -> Option<StackAddress> {
        self.addresses[value]
    }

    /// Whether a value points into a stack, at least on some paths.
    pub fn is_address(&self, value: Value) -> bool {
        self.addresses[value].is_some()
    }

    /// The base and the constant distance from it.
    pub fn exact(&self, value: Value) -> Option<(Base, i32)> {
        self.addresses[value].and_then(|address| Some((address.base, address.offset?)))
    }

    /// The constant distance from Sp on entry.
    pub fn entry_offset(&self, value: Value) -> Option<i32> {
        self.exact(value).filter(|&(base, _)| base == Base::Entry).map(|(_, offset)| offset)
    }

    /// The constant distance from Sp on entry at which a load or store works.
    pub fn entry_slot(&self, inst: &InstData) -> Option<i32> {
        let access = inst.op.access()?;
        Some(self.entry_offset(inst.args[0])?.wrapping_add(access.offset))
    }
}

/// The operand and constant of `x + c` or `x - c`.
pub fn constant_step(function: &Function, inst: &InstData) -> Option<(Value, i32)> {
    let constant = |index: usize| function.as_constant(inst.args[index]).map(|word| word as i32);
    match inst.op {
        Op::Binary(BinaryOp::Add) => (0..2).find_map(|index| Some((inst.args[index], constant(1 - index)?))),
        Op::Binary(BinaryOp::Sub) => Some((inst.args[0], constant(1)?.wrapping_neg())),
        _ => None,
    }
}

/// Whether a load or store is of `SpLim`, in the context block.
pub fn accesses_sp_limit(function: &Function, inst: &InstData) -> bool {
    inst.op.access().is_some_and(|access| access.offset == context::SP_LIM)
        && function.definition(inst.args[0]).is_some_and(|base| base.op == Op::Context)
}

/// The address among the operands of some arithmetic, if the result may be an address near it.
pub fn nearby_operand(function: &Function, inst: &InstData, is_address: impl Fn(Value) -> bool) -> Option<Value> {
    let keeps_high_bits = |&arg: &Value| function.as_constant(arg).is_none_or(|mask| mask >> 31 != 0);
    let stays_near = match inst.op {
        Op::Binary(BinaryOp::Add | BinaryOp::Or) | Op::Classify | Op::Declassify => true,
        Op::Binary(BinaryOp::Sub) => !is_address(inst.args[1]),
        Op::Binary(BinaryOp::And) => inst.args.iter().all(keeps_high_bits),
        _ => false,
    };
    inst.args.iter().copied().find(|&arg| stays_near && is_address(arg))
}

/// The values used as Sp, and those they come from by constant steps; not a pointer that merely walks over the stack.
fn find_sp_values(function: &Function) -> SecondaryMap<Value, bool> {
    let cfg = function.cfg();
    let mut pending: Vec<Value> = Vec::new();
    for &block in &cfg.order {
        let sp = |inst: &InstData| if inst.op == Op::SetSp { Some(inst.results[0]) } else { inst.sp() };
        pending.extend(function.body(block).filter_map(sp));
        pending.extend(function.blocks[block].terminator.sp());
    }
    pending.extend(function.return_points().filter_map(|point| function.blocks[point].params.first()));
    mark(pending, |value, pending| match function.values[value] {
        ValueDef::Result(inst) => pending.extend(constant_step(function, &function.insts[inst]).map(|step| step.0)),
        ValueDef::Param(block) => {
            let index = function.blocks[block].params.iter().position(|&param| param == value);
            let edges = cfg.predecessors(block).iter().flat_map(|&from| &function.blocks[from].terminator.edges);
            pending.extend(edges.filter(|edge| edge.target == block).filter_map(|edge| edge.args.get(index?)));
        }
        _ => {}
    })
}

#[derive(Default)]
struct Walk {
    /// Empty once the return points' addresses are decided.
    labels: Labels,
    serves_as_sp: SecondaryMap<Value, bool>,
    /// The join of what reaches each parameter known to be a merge. It lasts from one walk to the next.
    merged: SecondaryMap<Value, Option<StackAddress>>,
    addresses: SecondaryMap<Value, Option<StackAddress>>,
    /// What has reached each parameter in this walk.
    arrived: SecondaryMap<Value, Option<StackAddress>>,
    reached: SecondaryMap<Block, bool>,
    pending: Vec<Block>,
    contradicted: bool,
}

impl Walk {
    /// Gives whether an assumption was contradicted.
    fn run(&mut self, function: &Function) -> bool {
        self.addresses.clear();
        self.reached = function.block_table();
        let entry = function.entry();
        if function.convention == Convention::Cmm {
            self.addresses[function.blocks[entry].params[0]] = Some(StackAddress::ENTRY);
        }
        self.pending.push(entry);
        let mut points = function.return_points();
        loop {
            while let Some(block) = self.pending.pop() {
                self.visit(function, block);
            }
            let Some(point) = points.find(|&point| !self.reached[point]) else { break };
            let offset = function.arrivals[point].and_then(|arrival| arrival.offset);
            self.reach_return_point(function, point, Some(StackAddress::ENTRY.plus(offset)));
        }
        std::mem::take(&mut self.contradicted)
    }

    fn visit(&mut self, function: &Function, block: Block) {
        for inst in function.body(block) {
            if let Some(&result) = inst.results.first() {
                let address = self.result_address(function, inst);
                self.settle(result, address);
            }
            if !self.labels.is_empty() {
                self.follow_labels(function, inst);
            }
        }
        let terminator = &function.blocks[block].terminator;
        for point in terminator.args.iter().flat_map(|&value| self.labels.of(value)).copied().collect::<Vec<_>>() {
            self.reach_return_point(function, point, None);
        }
        for edge in &terminator.edges {
            let addresses: SmallVec<[_; 8]> = edge.args.iter().map(|&arg| self.addresses[arg]).collect();
            self.reach(function, edge.target, &addresses);
        }
    }

    /// A label that is stored fixes its return point's Sp. One that is put to any other use may turn up anywhere.
    fn follow_labels(&mut self, function: &Function, inst: &InstData) {
        if matches!(inst.op, Op::Bind { .. } | Op::Select | Op::Compare(_)) {
            return;
        }
        for (index, &arg) in inst.args.iter().enumerate() {
            for point in self.labels.of(arg).to_vec() {
                let access = inst.op.access().zip(self.addresses[inst.args[0]]);
                let slot = access.map(|(access, address)| address.plus(Some(access.offset)));
                self.reach_return_point(function, point, if index == 1 { slot } else { None });
            }
        }
    }

    fn reach_return_point(&mut self, function: &Function, point: Block, slot: Option<StackAddress>) {
        let sp = slot.filter(|slot| slot.base == Base::Entry).unwrap_or(StackAddress::ENTRY.plus(None));
        self.reach(function, point, &[Some(sp)]);
    }

    fn reach(&mut self, function: &Function, block: Block, arguments: &[Option<StackAddress>]) {
        let first = !std::mem::replace(&mut self.reached[block], true);
        for (&param, &argument) in function.blocks[block].params.iter().zip(arguments) {
            if first {
                let merged = self.merged[param];
                self.arrived[param] = if merged.is_some() { StackAddress::join(merged, argument) } else { argument };
                self.settle(param, self.arrived[param]);
                continue;
            }
            let joined = StackAddress::join(self.arrived[param], argument);
            if joined != self.arrived[param] {
                self.arrived[param] = joined;
                self.merged[param] = joined;
                self.contradicted = true;
            }
        }
        if first {
            self.pending.push(block);
        }
    }

    /// An Sp at no constant distance from a base is a base.
    fn settle(&mut self, value: Value, address: Option<StackAddress>) {
        let settled = match address {
            _ if !self.serves_as_sp[value] => address,
            Some(StackAddress { offset: Some(_), .. }) => address,
            Some(address) => Some(StackAddress::at(Base::Moved(value), address.switched)),
            None => Some(StackAddress::at(Base::Switched(value), true)),
        };
        // Few values are addresses, so the table need not grow for the others.
        if settled.is_some() || self.addresses[value].is_some() {
            self.addresses[value] = settled;
        }
    }

    fn result_address(&self, function: &Function, inst: &InstData) -> Option<StackAddress> {
        let argument = |index: usize| self.addresses[inst.args[index]];
        if !matches!(inst.op, Op::EntryStack | Op::InStack)
            && inst.args.iter().all(|&arg| self.addresses[arg].is_none())
        {
            return None;
        }
        if let Some((from, step)) = constant_step(function, inst) {
            return self.addresses[from].map(|address| address.plus(Some(step)));
        }
        match inst.op {
            Op::EntryStack => Some(StackAddress::ENTRY),
            Op::SetSp | Op::StackCheck => argument(0),
            Op::Call(_) | Op::XCall(..) => self.addresses[inst.sp()?],
            Op::Select => StackAddress::join(argument(1), argument(2)),
            Op::InStack => Some(StackAddress::ENTRY.plus(None)),
            _ => {
                let near = nearby_operand(function, inst, |value| self.addresses[value].is_some())?;
                Some(self.addresses[near]?.plus(None))
            }
        }
    }
}
