//! Moves whole words where the source moves their bytes one by one, as code that serialises does.
//!
//! ```text
//! before:  x = bits8[p] << 8 | bits8[p + 1];    bits8[q] = y; bits8[q + 1] = y >> 8;
//! after:   x = %bswap(bits16^[p]) >> 16;        bits16^[q] = y;
//! ```
//!
//! `bytes` says where each byte of a value comes from. A run of them may be constants, or lie side by side, in either
//! order, in one word or in memory. One value then stands for the run: in place of the joins that put it together, or
//! as the operand of one store in place of several.
//!
//! A merged access may be unaligned. It stands where the last of its parts did, so nothing in between may conflict with
//! them. It touches just the bytes that they did. Accesses at addresses that are already constant stay apart, though
//! only `volatile` promises that. So do those of a procedure with secrets, whose marks are for the accesses as they
//! were written.

use std::ops::Range;

use super::bytes::{Byte, Provenances, ZERO};
use super::stretch::{Stretch, edit_stretches};
use crate::ir::BinaryOp::*;
use crate::ir::{Access, Context, Function, InstData, Intrinsic, Op, Size, Value, ValueDef};
use crate::middle::opt::analysis::{Aliases, is_barrier, low_mask};
use crate::middle::opt::rule::{Rewrite, applied, rewrite};

/// How many instructions apart the parts of an access may be.
const WINDOW: usize = 40;

pub fn merge_bytes(function: &mut Function, context: &Context) -> bool {
    let has_secrets = function.attributes.handles_secrets || function.has_secret_marks();
    let merges_accesses = context.options.target.unaligned && !has_secrets;
    let mut aliases = LazyAliases { context, made: None };
    edit_stretches(function, |stretch| {
        let provenances = Provenances::new(stretch);
        let is_done = vec![false; stretch.insts.len()];
        let mut merger = Merger { stretch, provenances, aliases: &mut aliases, merges_accesses, is_done };
        for position in (0..merger.is_done.len()).rev() {
            match merger.stretch.at(position) {
                inst if inst.exact || merger.is_done[position] => None,
                InstData { op: Op::Binary(Or | Xor | Add), .. } => merger.merge_join(position),
                InstData { op: Op::Store(_), .. } => merger.merge_stores(position),
                _ => None,
            };
        }
    })
}

/// Most procedures have nothing to merge.
struct LazyAliases<'a> {
    context: &'a Context<'a>,
    made: Option<Aliases<'a>>,
}

/// An access that may be merged, as a base and the bytes from it.
struct Part {
    position: usize,
    base: Value,
    access: Access,
}

/// Where a run of bytes is.
enum Source {
    Constant(u32),
    /// In a value, from this byte on.
    Word(Value, usize),
    /// In memory, where one load in the place of this one finds them.
    Memory(Part),
}

struct Merger<'m, 's, 'a> {
    stretch: &'m mut Stretch<'s>,
    provenances: Provenances,
    aliases: &'m mut LazyAliases<'a>,
    merges_accesses: bool,
    is_done: Vec<bool>,
}

impl Merger<'_, '_, '_> {
    fn merge_join(&mut self, position: usize) -> Rewrite<()> {
        let root = self.stretch.at(position).results[0];
        let provenance = self.provenances.of(self.stretch, root);
        let (bytes, is_set) = (provenance.bytes, |byte: &Byte| *byte != ZERO);
        let run = bytes.iter().position(is_set)?..bytes.iter().rposition(is_set)? + 1;
        if provenance.cost == 0 || run.len() % 2 != 0 {
            return None;
        }
        // Exchanging the bytes within each half is a reversal and a rotation.
        let halves_exchanged = [bytes[2], bytes[3], bytes[0], bytes[1]];
        let (source, is_reversed, rotates) = match self.source(&bytes[run.clone()]) {
            Some((source, is_reversed)) => (source, is_reversed, false),
            None => (self.source(&halves_exchanged).filter(|&(_, is_reversed)| is_reversed)?.0, true, true),
        };
        let is_loaded = matches!(source, Source::Memory(_));
        if !is_loaded && provenance.cost < 2 {
            return None;
        }
        let (mut value, is_clean) = self.fetch(source, is_reversed, if rotates { 4 } else { run.len() }, position);
        if rotates {
            applied();
            value = self.stretch.binary(position, Rotr, value, 16);
        } else if run.len() < 4 {
            value = if is_clean { value } else { self.stretch.binary(position, And, value, low_mask(16)) };
            value = self.stretch.binary(position, Shl, value, 8 * run.start as u32);
        }
        self.finish_operands(position);
        self.stretch.replace(root, value);
        rewrite(())
    }

    /// The joins that only lead to a merged one need not be looked at.
    fn finish_operands(&mut self, position: usize) {
        let mut pending = vec![position];
        while let Some(position) = pending.pop() {
            self.is_done[position] = true;
            let is_inner =
                |&&arg: &&Value| self.stretch.uses[arg] == 1 && self.provenances.of(self.stretch, arg).cost > 0;
            let inner = self.stretch.at(position).args.iter().filter(is_inner);
            pending.extend(inner.filter_map(|&arg| self.stretch.position(arg)));
        }
    }

    /// Merges the store at `last` with earlier ones.
    fn merge_stores(&mut self, last: usize) -> Rewrite<()> {
        let own = self.part(last).filter(|part| part.access.size < Size::Word)?;
        let earlier = (last.saturating_sub(WINDOW)..=last).rev().filter(|&at| !self.is_done[at]);
        let stores = earlier.filter(|&at| self.stretch.at(at).op.is_store()).filter_map(|at| self.part(at));
        let stores: Vec<Part> = stores.filter(|part| part.base == own.base).collect();
        let end = |part: &Part| part.access.offset + part.access.size.bytes() as i32;
        let spans = [4, 2]
            .into_iter()
            .flat_map(|length| (end(&own) - length..=own.access.offset).map(move |at| at..at + length));
        let mut spans: Vec<Range<i32>> = spans.collect();
        // Records are mostly aligned.
        spans.sort_by_key(|span| (std::cmp::Reverse(span.len()), span.start % span.len() as i32 != 0));
        for span in spans {
            let (mut at, mut parts, mut bytes) = (span.start, Vec::new(), Vec::new());
            while at < span.end
                && let Some(part) = stores.iter().find(|part| part.access.offset == at)
            {
                let stored = self.provenances.of(self.stretch, self.stretch.at(part.position).args[1]);
                bytes.extend(&stored.bytes[..part.access.size.bytes() as usize]);
                parts.push(part.position);
                at = end(part);
            }
            if at != span.end || parts.len() < 2 || !parts.contains(&last) {
                continue;
            }
            let Some((source, is_reversed)) = self.source(&bytes) else { continue };
            if is_reversed && parts.len() == 2 || !self.can_gather(&parts) {
                continue;
            }
            let (value, _) = self.fetch(source, is_reversed, bytes.len(), last);
            self.stretch.emit(last, Op::Store(merged(span.start, bytes.len())), &[own.base, value], 0);
            for position in parts {
                self.stretch.remove(position);
                self.is_done[position] = true;
            }
            return rewrite(());
        }
        None
    }

    fn part(&self, position: usize) -> Option<Part> {
        let inst = self.stretch.at(position);
        let (Op::Load(access) | Op::Store(access)) = inst.op else { return None };
        let is_plain = Access { unaligned: false, ..access } == Access::new(access.size, access.offset);
        let is_memory = !matches!(self.stretch.function.values[inst.args[0]], ValueDef::Const(_));
        let is_near = access.offset.checked_abs().is_some_and(|distance| distance < i32::MAX / 2);
        (is_plain && is_memory && is_near && !inst.exact && self.merges_accesses).then_some(Part {
            position,
            base: inst.args[0],
            access,
        })
    }

    /// Where two or four bytes are, and whether they are there in the reverse order.
    fn source(&mut self, bytes: &[Byte]) -> Option<(Source, bool)> {
        let constant =
            |word: u32, byte: &Byte| if let Byte::Known(low) = *byte { Some(word << 8 | u32::from(low)) } else { None };
        if let Some(word) = bytes.iter().rev().try_fold(0, constant) {
            return Some((Source::Constant(word), false));
        }
        let places =
            bytes.iter().map(|&byte| if let Byte::Of(value, index) = byte { Some((value, index)) } else { None });
        let places: Vec<(Value, usize)> = places.collect::<Option<_>>()?;
        let word = places[0].0;
        if places.iter().all(|&(value, _)| value == word) {
            let (start, is_reversed) = as_run(&Vec::from_iter(places.iter().map(|&(_, index)| index as i32)))?;
            return Some((Source::Word(word, start as usize), is_reversed));
        }
        let load = |value| if self.stretch.uses[value] == 1 { self.part(self.stretch.position(value)?) } else { None };
        let loads: Vec<Part> = places.iter().map(|&(value, _)| load(value)).collect::<Option<_>>()?;
        let offsets: Vec<i32> =
            loads.iter().zip(&places).map(|(load, &(_, index))| load.access.offset + index as i32).collect();
        let ((start, is_reversed), base) = (as_run(&offsets)?, loads[0].base);
        let positions: Vec<usize> = loads.iter().map(|load| load.position).collect();
        let whole = Part { position: *positions.iter().max()?, base, access: merged(start, bytes.len()) };
        (loads.iter().all(|load| load.base == base) && self.can_gather(&positions))
            .then_some((Source::Memory(whole), is_reversed))
    }

    /// Whether some loads, or some stores, may all move down to the last of them.
    fn can_gather(&mut self, parts: &[usize]) -> bool {
        let (Some(&first), Some(&last)) = (parts.iter().min(), parts.iter().max()) else { return false };
        if last - first > WINDOW {
            return false;
        }
        let (stretch, LazyAliases { context, made }) = (&*self.stretch, &mut *self.aliases);
        let function = &*stretch.function;
        let mut conflicts = |part: &InstData, other: &InstData| {
            if other.op.access().is_none() || part.op.is_load() && other.op.is_load() {
                return false;
            }
            let aliases = made.get_or_insert_with(|| Aliases::new(function, context.globals));
            let locations = aliases.location(function, part).zip(aliases.location(function, other));
            locations.is_none_or(|(a, b)| a.may_overlap(&b))
        };
        // An access that has moved down conflicts with nothing that it passed, so it can count as where it was.
        (first..last).filter(|at| !parts.contains(at)).all(|at| {
            let mut passing = parts.iter().filter(|&&part| part < at);
            !is_barrier(&stretch.at(at).op) && !passing.any(|&part| conflicts(stretch.at(part), stretch.at(at)))
        })
    }

    /// A value whose low bytes are a run, and whether its other bytes are 0.
    fn fetch(&mut self, source: Source, is_reversed: bool, length: usize, position: usize) -> (Value, bool) {
        let (word, start, is_clean) = match source {
            Source::Constant(word) => return (self.stretch.function.constant(word), true),
            Source::Word(word, start) => (word, start, false),
            Source::Memory(Part { position, base, access }) => {
                applied();
                (self.stretch.emit(position, Op::Load(access), &[base], 1)[0], 0, true)
            }
        };
        let (word, start) = match is_reversed {
            true => (self.stretch.emit(position, Op::Intrinsic(Intrinsic::Rev), &[word], 1)[0], 4 - start - length),
            false => (word, start),
        };
        (self.stretch.binary(position, Shr, word, 8 * start as u32), is_clean)
    }
}

fn merged(offset: i32, length: usize) -> Access {
    Access { unaligned: true, ..Access::new(if length == 2 { Size::Half } else { Size::Word }, offset) }
}

/// The least of numbers that rise or fall by one, and whether they fall.
fn as_run(numbers: &[i32]) -> Option<(i32, bool)> {
    let step = numbers[1] - numbers[0];
    let is_run = step.abs() == 1 && numbers.windows(2).all(|pair| pair[1] - pair[0] == step);
    is_run.then_some((numbers[0].min(numbers[numbers.len() - 1]), step < 0))
}
