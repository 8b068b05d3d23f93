//! What the source says of a procedure and its SSA form does not show. Lowering records it.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::base::{Diagnostic, Scalar, Span, Type};
use crate::ir::{Block, Cfg, Inst, Symbol, Variable};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Local {
    Variable(Variable),
    /// `R1` is 0.
    Register(usize),
}

/// A use or a definition of a local.
#[derive(Clone, Copy)]
pub struct LocalAccess {
    pub block: Block,
    /// Orders the accesses and calls of a block.
    pub time: u32,
    pub span: Span,
    pub is_write: bool,
    /// The `Op::Bind` that holds the value that a variable is given.
    pub bind: Option<Inst>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SiteKind {
    Call,
    XCall,
    /// An xcall that is written as a stored return point and a `jump`.
    StoredReturn,
    Foreign,
}

/// A call that the source makes itself.
#[derive(Clone, Copy, PartialEq)]
pub struct CallSite {
    pub inst: Inst,
    pub block: Block,
    pub time: u32,
    pub kind: SiteKind,
}

pub struct Reserve {
    /// The `Op::Bind` that holds the address of its words.
    pub bind: Option<Inst>,
    pub bytes: u32,
    /// The offsets of a local's gcptrs.
    pub roots: Vec<u32>,
    /// The instructions of its block.
    pub insts: Range<Inst>,
    pub span: Span,
}

/// An argument of a pointer's type that is not `gc`.
pub struct PointerArgument {
    pub block: Block,
    /// `None` for the block's jump.
    pub call: Option<Inst>,
    pub word: usize,
    pub span: Span,
}

/// A call of a computed address.
pub struct IndirectCall {
    pub inst: Inst,
    pub arguments: Vec<Scalar>,
    pub undeclared: Option<Taken>,
}

/// A call of a known procedure that takes some results.
pub struct WantedResults {
    pub callee: Symbol,
    pub words: usize,
    pub first: Scalar,
    pub undeclared: Option<Taken>,
    pub span: Span,
}

/// What an expression does with a result that its callee does not declare, and that is therefore a `W_`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    /// Computes with it or prints it, so a sign or a pointer's type would matter.
    AsOperand,
    /// Only hands it on to something that has a type.
    AsBits,
}

/// Runs of instructions that the taint analysis treats specially. Each list is in order.
#[derive(Default)]
pub struct Remarks {
    /// Those of each 64-bit division by a constant.
    pub wide_divisions: Vec<Range<Inst>>,
    /// Those of each `%constant_time`.
    pub vouched_targets: Vec<Range<Inst>>,
}

/// Whether an instruction is in one of some ranges, which are in order and apart.
pub fn covers(ranges: &[Range<Inst>], inst: Inst) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= inst)).is_some_and(|range| range.contains(&inst))
}

#[derive(Default)]
pub struct Facts {
    /// An error has left part of the procedure out, so its flow is not to be trusted.
    pub is_incomplete: bool,
    pub is_pinned: bool,
    pub parameters: Vec<Scalar>,
    /// The most words that a `return` gives.
    pub returned_words: usize,
    pub first_result: Option<(Scalar, Span)>,
    /// The first results of its `return`s that are no `W_`, each type once.
    pub typed_results: Vec<Type>,
    /// Errors, if their blocks can be reached.
    pub faults: Vec<(Block, Diagnostic)>,
    /// The block that reaches the body's closing brace, and where that is.
    pub closing_brace: Option<(Block, Span)>,
    /// Where a `foreign "C"` procedure's jumps go, if that is known.
    pub jumps: Vec<Option<Symbol>>,
    pub wanted_results: Vec<WantedResults>,
    pub indirect_calls: Vec<IndirectCall>,
    pub reserves: Vec<Reserve>,
    /// The variables of a pointer's type that is not `gc`.
    pub pointer_variables: FxHashSet<Variable>,
    pub pointer_arguments: Vec<PointerArgument>,
    /// The return points of the `StoredReturn` calls.
    pub paired_points: Vec<Block>,
    /// In order of time. Those of one block are adjacent.
    pub accesses: BTreeMap<Local, Vec<LocalAccess>>,
    pub calls: Vec<CallSite>,
    pub remarks: Remarks,
    clock: u32,
}

impl Facts {
    pub fn read(&mut self, local: Local, block: Block, span: Span) {
        let time = self.tick();
        self.accesses.entry(local).or_default().push(LocalAccess { block, time, span, is_write: false, bind: None });
    }

    pub fn write(&mut self, local: Local, block: Block, span: Span, bind: Option<Inst>) {
        let time = self.tick();
        self.accesses.entry(local).or_default().push(LocalAccess { block, time, span, is_write: true, bind });
    }

    pub fn call(&mut self, inst: Inst, block: Block, kind: SiteKind) {
        let time = self.tick();
        self.calls.push(CallSite { inst, block, time, kind });
    }

    /// The reachable blocks at whose start a local holds a value that may be read.
    pub fn live_in(&self, local: Local, cfg: &Cfg) -> Vec<Block> {
        let accesses = self.accesses.get(&local).map_or(&[][..], Vec::as_slice);
        let firsts = accesses.chunk_by(|a, b| a.block == b.block).map(|run| run[0]);
        let exposed = firsts.filter(|first| !first.is_write && cfg.is_reachable(first.block));
        let mut live: Vec<Block> = exposed.map(|first| first.block).collect();
        let mut is_settled: FxHashSet<Block> = accesses.iter().map(|access| access.block).collect();
        let mut next = 0;
        while let Some(&block) = live.get(next) {
            live.extend(cfg.predecessors(block).iter().filter(|&&from| is_settled.insert(from)));
            next += 1;
        }
        live
    }

    fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }
}
