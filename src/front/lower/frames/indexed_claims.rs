//! Claims the words below Sp that a procedure reaches by a constant negative offset and an index.
//!
//! An access at a constant offset shows how much stack it uses. One through a computed address does not, so the
//! constant part of that address is claimed: 128 bytes for `W_[Sp - 128 + i]`, for `Sp[i - 128]`, for a pointer that
//! walks from or to `Sp - 128`, and for a call that is given one.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::check::{Facts, MAX_DISTANCE, covers};
use crate::ir::{
    Base, BinaryOp, Builder, Function, Inst, InstData, Op, SpMove, Value, ValueDef, constant_step, entry_blocks, eval,
    incoming_edges, nearby_operand,
};

/// How many operations of an index are searched for its constant part.
const DEEPEST_INDEX: u32 = 8;

/// Where Sp has been lowered for an array, a larger constant in its index is a bias, as in `Sp[4 * (id - 100000)]`.
const LARGEST_OVERHANG: i32 = 4096;

pub fn claim_indexed_words(function: &mut Function, facts: &Facts) {
    let uses = computed_uses(function, facts);
    if uses.is_empty() {
        return;
    }
    let lowest = lowest_from_origins(function, uses);
    for &block in &function.cfg().order {
        let claim = |function: &mut Function, values: &[Value], span| {
            for (&origin, &offset) in values.iter().filter_map(|value| lowest.get_key_value(value)) {
                let mut builder = Builder::new(function, block, span, false);
                let address = builder.add(origin, (offset & !3) as u32);
                builder.emit(Op::Claim(SpMove::Down), &[address], 0);
            }
        };
        let insts = std::mem::take(&mut function.blocks[block].insts);
        claim(function, &function.blocks[block].params.clone(), function.span);
        for inst in insts {
            function.blocks[block].insts.push(inst);
            let InstData { results, span, .. } = function.insts[inst].clone();
            claim(function, &results, span);
        }
    }
}

/// The addresses into the stack that are used other than at a constant offset, each with its access's offset.
fn computed_uses(function: &Function, facts: &Facts) -> Vec<(Value, i32)> {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    // A `reserve` block has claimed all that it may use. The blocks are in order, outer ones first.
    let mut reserves: Vec<std::ops::Range<Inst>> = facts.reserves.iter().map(|reserve| reserve.insts.clone()).collect();
    reserves.dedup_by(|inner, outer| outer.contains(&inner.start));
    let is_reserved = |inst: Inst| covers(&reserves, inst);
    let is_computed = |value: Value| stack.address(value).is_some_and(|address| address.offset.is_none());
    let mut uses = Vec::new();
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).filter(|&&inst| !is_reserved(inst)) {
        let InstData { op, args, .. } = &function.insts[inst];
        let addresses = match (op, op.access()) {
            (_, Some(access)) if is_computed(args[0]) => {
                uses.push((args[0], access.offset));
                continue;
            }
            (Op::Atomic(..), _) => &args[..1],
            (Op::CCall(_) | Op::Call(_), _) => function.insts[inst].call().map_or(&[][..], |call| call.words),
            (Op::Compare(_), _) if is_computed(args[0]) => &args[1..],
            (Op::Compare(_), _) if is_computed(args[1]) => &args[..1],
            _ => continue,
        };
        let addresses = addresses.iter().copied().chain(function.insts[inst].roots().map(|root| root.0));
        uses.extend(addresses.filter(|&address| stack.is_address(address)).map(|address| (address, 0)));
    }
    uses
}

/// The lowest negative offset from each *origin*: each value of Sp that one of these addresses is computed from.
fn lowest_from_origins(function: &Function, uses: Vec<(Value, i32)>) -> FxHashMap<Value, i32> {
    let (cfg, stack) = (function.cfg(), function.stack_values());
    let (incoming, entries) = (incoming_edges(function, &cfg.order), entry_blocks(function));
    let claims = cfg.insts(function).filter(|inst| inst.op == Op::Claim(SpMove::Down));
    let claimed: FxHashSet<Value> = claims.map(|claim| claim.args[0]).collect();
    let mut index = SecondaryMap::<Value, usize>::new();
    for &block in &cfg.order {
        function.blocks[block].params.iter().enumerate().for_each(|(at, &param)| index[param] = at);
    }
    let is_address = |value: Value| stack.is_address(value);
    let starts = |param: Value| match function.values[param] {
        ValueDef::Param(block) if !entries[block] => {
            let edges = incoming[block].iter().filter(|&&(from, _)| cfg.position(from) < cfg.position(block));
            edges.map(|&(from, edge)| function.edge(from, edge).args[index[param]]).collect()
        }
        _ => Vec::new(),
    };
    let mut terms = Terms { function, starts: &starts, known: FxHashMap::default() };
    let is_lowered = |value: Value| stack.exact(value).is_some_and(|(base, offset)| base != Base::Entry || offset < 0);
    let mut pending: Vec<_> = uses.into_iter().map(|(value, offset)| (value, offset, false)).collect();
    let (mut seen, mut lowest) = (FxHashMap::<Value, i32>::default(), FxHashMap::default());
    while let Some((value, mut offset, is_indexed)) = pending.pop() {
        if is_indexed && is_lowered(value) && offset < -LARGEST_OVERHANG {
            offset = 0;
        }
        if !is_address(value) || seen.get(&value).is_some_and(|&earlier| earlier <= offset) {
            continue;
        }
        seen.insert(value, offset);
        let is_indexed = stack.exact(value).is_none();
        let is_sp = stack.exact(value).is_some() && stack.serves_as_sp(value);
        let is_on_own_stack = !is_indexed && stack.address(value).is_some_and(|address| address.switched);
        let mut found_origin = || {
            if offset < 0 && offset.unsigned_abs() <= MAX_DISTANCE && stack.exact(value).is_some() {
                lowest.insert(value, offset);
            }
        };
        match function.values[value] {
            // On a stack of the program's own, `SpLim` may be set at any time before the first use. So only an address
            // that is computed for the use is claimed, and where it is computed.
            _ if is_on_own_stack && (is_sp || offset.unsigned_abs() > MAX_DISTANCE) => {}
            _ if is_on_own_stack => _ = lowest.insert(value, offset.min(0)),
            _ if claimed.contains(&value) => found_origin(),
            ValueDef::Param(block) if is_sp || entries[block] => found_origin(),
            ValueDef::Param(_) => pending.extend(starts(value).into_iter().map(|start| (start, offset, is_indexed))),
            ValueDef::Result(inst) => {
                let inst = &function.insts[inst];
                if let Some((from, step)) = constant_step(function, inst) {
                    pending.push((from, offset.wrapping_add(step), is_indexed));
                } else if inst.op == Op::Select {
                    pending.extend(inst.args[1..].iter().map(|&arg| (arg, offset, is_indexed)));
                } else if let Some(from) = nearby_operand(function, inst, is_address) {
                    pending.push((from, offset.wrapping_add(terms.without(inst, Some(from), DEEPEST_INDEX)[0]), true));
                } else {
                    found_origin();
                }
            }
            _ => {}
        }
    }
    lowest
}

/// An index's least and greatest constant term over its initial values: -12 for `4 * (i - 3)` if i starts at 0.
struct Terms<'a> {
    function: &'a Function,
    /// What a block parameter is given on the edges that are not back edges.
    starts: &'a dyn Fn(Value) -> Vec<Value>,
    known: FxHashMap<Value, [i32; 2]>,
}

impl Terms<'_> {
    fn of(&mut self, value: Value, depth: u32) -> [i32; 2] {
        if let Some(&terms) = self.known.get(&value) {
            return terms;
        }
        let terms = match self.function.values[value] {
            ValueDef::Const(word) => [word as i32; 2],
            ValueDef::Result(inst) if depth > 0 => self.without(&self.function.insts[inst], None, depth - 1),
            ValueDef::Param(_) if depth > 0 => self.of_any(&(self.starts)(value), depth - 1),
            _ => [0; 2],
        };
        *self.known.entry(value).or_insert(terms)
    }

    fn of_any(&mut self, values: &[Value], depth: u32) -> [i32; 2] {
        let all = values.iter().map(|&value| self.of(value, depth));
        all.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default()
    }

    /// Of an instruction's result, but for its operand `address`.
    fn without(&mut self, inst: &InstData, address: Option<Value>, depth: u32) -> [i32; 2] {
        let op = match inst.op {
            Op::Select => return self.of_any(&inst.args[1..], depth),
            Op::Binary(op) => op,
            _ => return [0; 2],
        };
        let [a, b] =
            [inst.args[0], inst.args[1]].map(|arg| if Some(arg) == address { [0; 2] } else { self.of(arg, depth) });
        let [first, second] = match (op, self.function.as_constant(inst.args[1])) {
            (BinaryOp::Add, _) => [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])],
            (BinaryOp::Sub, _) => [a[0].wrapping_sub(b[1]), a[1].wrapping_sub(b[0])],
            (BinaryOp::Mul | BinaryOp::Shl, Some(word)) | (BinaryOp::And, Some(word @ 0x8000_0000..)) => {
                a.map(|term| eval::binary(op, term as u32, word) as i32)
            }
            _ => [0; 2],
        };
        [first.min(second), first.max(second)]
    }
}
