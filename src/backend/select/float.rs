//! FPU instructions, with the allocation of FPU registers within a block.
//!
//! A float to which `fpu_allocation` has assigned a register is always in it. The other s registers are a cache of the
//! block's recent operands and results. Every float is also copied to a core register as soon as it is made, so
//! dropping it from the cache is always safe. The copies that nothing reads go as dead code.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Selector;
use super::fpu_allocation::takes_and_gives_singles;
use crate::ir::{self, BinaryOp, FloatOp, InstData, Precision, Value};
use crate::target::{Cond, Fpu, Op, Reg, Vfp};

const SINGLES: usize = 16;

/// The state of s0 to s15 within one block.
#[derive(Default)]
pub struct FloatRegisters {
    /// For each that is not reserved: the word in it, and when that was last used.
    held: [(Option<Value>, u32); SINGLES],
    clock: u32,
    /// Those that `FpuAllocation` has given to some value in this block.
    reserved: u16,
    /// Of the instruction being selected.
    pub position: usize,
    last_uses: FxHashMap<Value, usize>,
    /// The values that the block computes with as single floats.
    operands: FxHashSet<Value>,
    /// Copies in core registers that were made in other blocks, and that this block has made again.
    shadowed: Vec<(Value, Option<Reg>)>,
}

impl FloatRegisters {
    /// Takes a register or an aligned pair: one not needed from `needed_from` on, or else the least recently used.
    fn take(&mut self, words: &[Value], needed_from: usize) -> u8 {
        let is_needed = |value: Value| self.last_uses.get(&value).is_some_and(|&last| last >= needed_from);
        let count = words.len();
        let worth = |&(value, time): &(Option<Value>, u32)| (value.is_some_and(is_needed), time);
        let free = (0..SINGLES).step_by(count).filter(|first| self.reserved >> first & ((1 << count) - 1) == 0);
        let cheapest = free.min_by_key(|&first| self.held[first..first + count].iter().map(worth).max());
        let first = cheapest.expect("some registers are never reserved") as u8;
        self.hold(first, words);
        first
    }

    pub fn hold(&mut self, first: u8, words: &[Value]) {
        self.clock += 1;
        for (number, &word) in (usize::from(first)..).zip(words) {
            if self.reserved >> number & 1 == 0 {
                self.held[number] = (Some(word), self.clock);
            }
        }
    }

    fn find(&self, words: &[Value]) -> Option<u8> {
        let holds = |group: &[(Option<Value>, u32)]| group.iter().zip(words).all(|(held, &word)| held.0 == Some(word));
        Some((self.held.chunks(words.len()).position(holds)? * words.len()) as u8)
    }

    pub fn forget(&mut self) {
        self.held = Default::default();
    }
}

impl Selector<'_> {
    /// Makes core copies near their uses, since the first may be in a loop that has no need of it.
    pub(super) fn begin_block_floats(&mut self) {
        self.floats = FloatRegisters { reserved: self.fpu_allocation.taken(self.block), ..FloatRegisters::default() };
        if self.options.target.fpu == Fpu::None {
            return;
        }
        let data = &self.source.blocks[self.block];
        let insts = self.source.body(self.block).enumerate();
        let operands = insts.clone().filter(|(_, inst)| takes_and_gives_singles(inst).0);
        self.floats.operands = operands.flat_map(|(_, inst)| &inst.args).copied().collect();
        let in_insts = insts.flat_map(|(at, inst)| inst.args.iter().map(move |&arg| (arg, at)));
        for (value, position) in in_insts.chain(data.terminator.uses().map(|value| (value, data.insts.len()))) {
            let is_first = self.floats.last_uses.insert(value, position).is_none();
            let is_arriving = is_first && self.usage[value].defining_block.is_some_and(|block| block != self.block);
            if is_arriving && let Some(assigned) = self.assigned(value) {
                self.floats.shadowed.push((value, self.registers[value]));
                self.copy_to_core(assigned, &[value]);
            }
        }
    }

    pub(super) fn end_block_floats(&mut self) {
        self.floats.shadowed.drain(..).for_each(|(value, register)| self.registers[value] = register);
    }

    pub(super) fn assigned(&self, value: Value) -> Option<u8> {
        self.fpu_allocation.register(value, self.block)
    }

    /// The same for the words of a float. A double has no register of its own.
    fn assigned_single(&self, words: &[Value]) -> Option<u8> {
        if let &[word] = words { self.assigned(word) } else { None }
    }

    /// The s register that a word is in now.
    pub(super) fn single(&self, word: Value) -> Option<u8> {
        self.assigned(word).or_else(|| self.floats.find(&[word]))
    }

    /// Puts values that have just been made in the core into their assigned registers.
    pub(super) fn move_to_assigned(&mut self, values: &[Value]) {
        for &value in values {
            if let Some(assigned) = self.assigned(value) {
                self.copy_from_core(assigned, &[value]);
            }
        }
    }

    /// The register in which to make a word, if it is wanted as a float.
    pub(super) fn float_destination(&mut self, word: Value) -> Option<u8> {
        let is_operand = self.floats.operands.contains(&word);
        self.assigned(word).or_else(|| is_operand.then(|| self.floats.take(&[word], self.floats.position)))
    }

    /// Gives an edge's arguments for the parameters that live in the core, and moves the others.
    pub(super) fn pass_on_edge(&mut self, edge: &ir::Edge) -> Vec<Reg> {
        let (mut args, mut moves) = (Vec::new(), Vec::new());
        for (&arg, &param) in edge.args.iter().zip(&self.source.blocks[edge.target].params) {
            match self.fpu_allocation.register(param, edge.target) {
                Some(assigned) => moves.push((arg, assigned)),
                None => args.push(self.register(arg)),
            }
        }
        moves.extend(&self.fpu_allocation.preloads[self.block]);
        self.move_floats(&moves);
        args
    }

    /// Puts words in s registers, all at once. A cycle is broken by taking one word from the core.
    pub(super) fn move_floats(&mut self, moves: &[(Value, u8)]) {
        let mut pending: Vec<_> = moves.iter().map(|&(word, to)| (word, self.single(word), to)).collect();
        pending.retain(|&(_, from, to)| from != Some(to));
        while !pending.is_empty() {
            let ready = pending.iter().position(|&(.., to)| !pending.iter().any(|&(_, from, _)| from == Some(to)));
            match ready.map(|ready| pending.remove(ready)) {
                Some((_, Some(m), d)) => self.vfp(Vfp::Copy { d, m }),
                Some((word, None, to)) => self.copy_from_core(to, &[word]),
                None => pending.iter_mut().find(|(_, from, _)| from.is_some()).expect("there is a cycle").1 = None,
            }
        }
        if !moves.is_empty() {
            self.floats.forget();
        }
    }

    pub(super) fn float(&mut self, op: FloatOp, precision: Precision, inst: &InstData) {
        let takes_another_type = matches!(op, FloatOp::FromInt | FloatOp::FromUnsigned | FloatOp::Resize);
        let width = if takes_another_type { inst.args.len() } else { precision.words() };
        let operands: SmallVec<[u8; 3]> = inst.args.chunks(width).map(|words| self.in_fpu(words)).collect();
        let (n, m) = (operands[0] / width as u8, operands[operands.len().min(2) - 1] / width as u8);
        let compute = |d: u8| Vfp::Compute { op, precision, d, n, m };
        let comparisons = [(FloatOp::Eq, Cond::Eq), (FloatOp::Lt, Cond::Mi), (FloatOp::Le, Cond::Ls)];
        if let Some((_, cond)) = comparisons.into_iter().find(|&(comparison, _)| comparison == op) {
            self.vfp(compute(n));
            self.vfp(Vfp::ReadFlags);
            self.boolean_from_flags(inst.results[0], cond);
            return self.move_to_assigned(&inst.results);
        }
        let results = &inst.results[..];
        let assigned = self.assigned_single(results);
        let first = match (operands.get(2), assigned) {
            (Some(&accumulator), _) => self.accumulator(accumulator, assigned, results),
            (None, Some(assigned)) => assigned,
            (None, None) => self.floats.take(results, self.floats.position + 1),
        };
        self.vfp(compute(first / results.len() as u8));
        self.copy_to_core(first, results);
        for (m, &word) in (first..).zip(results) {
            if let Some(d) = self.assigned(word).filter(|&assigned| assigned != m) {
                self.vfp(Vfp::Copy { d, m });
            }
        }
    }

    /// Negates a float or takes its magnitude without leaving the FPU, if it is there and is wanted there.
    pub(super) fn change_sign(&mut self, inst: &InstData) -> bool {
        let negates = match (&inst.op, self.source.as_constant(inst.args[1])) {
            (ir::Op::Binary(BinaryOp::Xor), Some(0x8000_0000)) => true,
            (ir::Op::Binary(BinaryOp::And), Some(0x7fff_ffff)) => false,
            _ => return false,
        };
        let Some(m) = self.single(inst.args[0]) else { return false };
        let Some(d) = self.float_destination(inst.results[0]) else { return false };
        self.vfp(Vfp::Sign { negates, d, m });
        self.copy_to_core(d, &inst.results);
        true
    }

    /// The register in which a fused multiply-add may overwrite its addend, which is now in `addend`.
    fn accumulator(&mut self, addend: u8, assigned: Option<u8>, results: &[Value]) -> u8 {
        if assigned == Some(addend) || self.floats.reserved >> addend & 1 == 0 {
            self.floats.hold(addend, results);
            return addend;
        }
        let d = self.floats.take(results, self.floats.position);
        self.vfp(Vfp::Copy { d, m: addend });
        d
    }

    /// The first s register of a single or a double.
    fn in_fpu(&mut self, words: &[Value]) -> u8 {
        if let Some(first) = self.assigned_single(words).or_else(|| self.floats.find(words)) {
            self.floats.hold(first, words);
            return first;
        }
        let first = self.floats.take(words, self.floats.position);
        self.copy_from_core(first, words);
        first
    }

    /// Emits an instruction that names no core register.
    fn vfp(&mut self, op: Vfp) {
        self.emit(Op::Vfp(op), &[], &[]);
    }

    fn copy_from_core(&mut self, first: u8, words: &[Value]) {
        let op = if words.len() == 1 { Vfp::FromCore(first) } else { Vfp::FromCorePair(first / 2) };
        self.plain(Op::Vfp(op), &[], words);
    }

    pub(super) fn copy_to_core(&mut self, first: u8, words: &[Value]) {
        let op = if words.len() == 1 { Vfp::ToCore(first) } else { Vfp::ToCorePair(first / 2) };
        self.plain(Op::Vfp(op), words, &[]);
    }
}
