//! Loops that only copy or fill memory, an element at a time. Several iterations can be made at once, by words.
//!
//! ```text
//! before:  bits8[d] = bits8[s]; bits8[d + 1] = bits8[s + 1]; ... bits8[d + 7] = bits8[s + 7];
//! after:   x = W_^[s]; y = W_^[s + 4]; W_^[d] = x; W_^[d + 4] = y;
//! ```
//!
//! Exactly the same bytes are read and written. A copy is the same only if no iteration reads what an earlier one of
//! the same group wrote, so the distance between its pointers is tested on entry.

use super::affine::InductionVariable;
use super::canonical::{CanonicalLoop, set_branch};
use super::chains::{Chain, Unroller};
use crate::ir::{Access, Block, Comparison, Edge, Exit, Function, InstData, Op, Size, Terminator, Value, Values};
use crate::middle::opt::analysis::{low_mask, split_offset};
use crate::middle::opt::edit::add_forwarder;
use crate::middle::opt::rule::applied;

/// The bytes that one iteration moves. Each doubling is another test on entry, unless the trip count is constant.
const USUAL_BYTES: u32 = 8;
const MOST_BYTES: u32 = 16;

/// An access that moves by its own size in each iteration.
#[derive(Clone, Copy)]
struct Stream {
    pointer: InductionVariable,
    /// With its offset from the pointer.
    access: Access,
}

enum Source {
    Copy(Stream),
    Fill(Value),
}

pub struct Idiom {
    to: Stream,
    source: Source,
    /// For each of the header's parameters.
    steps: Vec<u32>,
}

impl Stream {
    fn of(function: &Function, lp: &CanonicalLoop, inst: &InstData) -> Option<Self> {
        let (Op::Load(access) | Op::Store(access)) = inst.op else { return None };
        let (param, lead) = split_offset(function, inst.args[0]);
        let pointer = lp.induction_variable(function, param)?;
        let plain = Access { unaligned: access.unaligned, ..Access::new(access.size, access.offset) };
        let is_dense = pointer.stride() == access.size.bytes() && access.size != Size::Double;
        let access = Access { offset: access.offset.wrapping_add_unsigned(lead), ..plain };
        (inst.op.access() == Some(plain) && is_dense && !inst.exact).then_some(Self { pointer, access })
    }

    /// The widest accesses that cover its next iterations, from the lowest address up.
    fn pieces(self, iterations: u32) -> Vec<Access> {
        let (element, bytes) = (self.access.size.bytes(), iterations * self.access.size.bytes());
        let size = if bytes == 2 { Size::Half } else { Size::Word };
        let lowest = self.access.offset.wrapping_sub_unsigned(if self.pointer.rises() { 0 } else { bytes - element });
        let unaligned = self.access.unaligned || size != self.access.size;
        let piece = |at: u32| Access { unaligned, ..Access::new(size, lowest.wrapping_add_unsigned(at)) };
        (0..bytes).step_by(size.bytes() as usize).map(piece).collect()
    }
}

impl Idiom {
    pub fn of(function: &Function, lp: &CanonicalLoop) -> Option<Self> {
        let &[block] = lp.blocks() else { return None };
        let step = |&param: &Value| lp.induction_variable(function, param).map(|variable| variable.step);
        let steps = function.blocks[block].params.iter().map(step).collect::<Option<_>>()?;
        let accesses: Vec<&InstData> = function.body(block).filter(|inst| !inst.op.is_pure()).collect();
        let (store, loads) = accesses.split_last().filter(|(last, _)| last.op.is_store())?;
        let (to, stored) = (Stream::of(function, lp, store)?, store.args[1]);
        let source = match loads {
            // Words are stored a cycle each as they are.
            [] if to.access.size != Size::Word && !lp.definitions(function).contains(&stored) => Source::Fill(stored),
            [load] if load.results[..] == [stored] => {
                Source::Copy(Stream::of(function, lp, load).filter(|from| from.pointer.step == to.pointer.step)?)
            }
            _ => return None,
        };
        let is_read_later = matches!(source, Source::Copy(_)) && function.use_counts(&lp.cfg.order)[stored] > 1;
        (!is_read_later && !function.attributes.handles_secrets).then_some(Self { to, source, steps })
    }

    /// How many iterations the loop makes at once.
    pub fn factor(&self, trip_count: Option<u32>) -> u32 {
        let element = self.to.access.size.bytes();
        let is_long = trip_count.is_some_and(|trips| trips >= 2 * MOST_BYTES / element) || element == 4;
        (if is_long { MOST_BYTES } else { USUAL_BYTES }) / element
    }

    /// The accesses of all the iterations, and then the last one without its own, for its variables and its test.
    pub fn chain(&self, unroller: &mut Unroller, iterations: u32) -> Chain {
        let last = unroller.chain(1, None);
        if iterations == 1 {
            return last;
        }
        let (function, lp) = (&mut *unroller.function, unroller.lp);
        let insts = std::mem::take(&mut function.blocks[last.entry].insts);
        function.blocks[last.entry].insts = insts.into_iter().filter(|&it| function.insts[it].op.is_pure()).collect();

        let entry = add_forwarder(function, last.entry);
        let params = function.blocks[entry].params.clone();
        let own = |stream: Stream| {
            let position = function.blocks[lp.header].params.iter().position(|&it| it == stream.pointer.param);
            params[position.expect("a pointer is a parameter of the header")]
        };
        let to = own(self.to);
        let words: Values = match self.source {
            Source::Copy(stream) => {
                applied();
                let (from, ir) = (own(stream), &mut lp.builder(function, entry));
                stream.pieces(iterations).into_iter().map(|piece| ir.emit(Op::Load(piece), &[from], 1)[0]).collect()
            }
            Source::Fill(element) => {
                applied();
                let (mask, ir) = (low_mask(8 * self.to.access.size.bytes()), &mut lp.builder(function, lp.preheader));
                let element = ir.and(element, mask);
                Values::from_slice(&[ir.mul(element, u32::MAX / mask)])
            }
        };
        let ir = &mut lp.builder(function, entry);
        for (piece, &word) in self.to.pieces(iterations).into_iter().zip(words.iter().cycle()) {
            ir.emit(Op::Store(piece), &[to, word], 0);
        }
        let skip = |(&param, step): (&Value, &u32)| ir.add(param, step.wrapping_mul(iterations - 1));
        let args = params.iter().zip(&self.steps).map(skip).collect();
        ir.function.blocks[entry].terminator = Terminator::goto(Edge { target: last.entry, args }, ir.span);
        Chain { entry, ..last }
    }

    /// Leads the way into the loop to `wide`, which makes up to `factor` iterations at once, where that is the same.
    pub fn enter(&self, unroller: &mut Unroller, wide: Block, factor: u32) {
        let Source::Copy(from) = self.source else { return unroller.enter_at(wide) };
        let (function, lp) = (&mut *unroller.function, unroller.lp);
        let ir = &mut lp.builder(function, lp.preheader);
        let [to, from] = [self.to, from].map(|stream| ir.add(stream.pointer.start, stream.access.offset as u32));
        let ahead = if self.to.pointer.rises() { ir.sub(to, from) } else { ir.sub(from, to) };
        let is_apart = ir.compare(Comparison::GeU, ahead, factor * self.to.access.size.bytes());
        let entry = function.edge(lp.preheader, 0).clone();
        set_branch(function, lp.preheader, is_apart, Edge::new(wide, &entry.args), entry);
        function.blocks[lp.preheader].terminator.exit = Exit::Branch { likely: Some(true) };
    }
}
