//! What the back end knows of the whole program, and one procedure on its way through it.

pub mod code;
pub mod constant_time;
pub mod finish;
pub mod mir;
pub mod regalloc;
pub mod sched;
pub mod select;
pub mod stubs;
#[cfg(test)]
mod tests;
pub mod wipe;

use cranelift_entity::SecondaryMap;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::code::Procedure;
use crate::backend::regalloc::Allocation;
use crate::ir::{self, Convention, DataId, Definition, Globals, Linkage, Module, Op, Symbol};
use crate::options::{Level, Options};

pub struct Program<'a> {
    pub globals: &'a Globals,
    pub options: &'a Options,
    progress: ProgressBar,
    linked: FxHashSet<Symbol>,
    /// The runtime's symbols, by name.
    runtime: FxHashMap<&'a str, Symbol>,
    /// The first symbol of each data block, with its offset.
    anchors: SecondaryMap<DataId, Option<(Symbol, u32)>>,
    /// Of the leaves that have been compiled.
    clobbers: FxHashMap<Symbol, u16>,
}

impl<'a> Program<'a> {
    pub fn new(module: &'a Module, options: &'a Options) -> Self {
        let mut anchors = SecondaryMap::<DataId, Option<(Symbol, u32)>>::new();
        for (symbol, info) in module.globals.symbols.iter().filter(|(_, info)| info.linkage != Linkage::Weak) {
            if let Definition::Data { block, offset } = info.definition {
                anchors[block] = anchors[block].or(Some((symbol, offset)));
            }
        }
        let linked = module.functions.iter().filter(|function| function.interface.linked_entry);
        let names = module.globals.symbols.iter().map(|(symbol, info)| (info.name.as_str(), symbol));
        Self {
            runtime: names.filter(|(name, _)| name.starts_with(crate::target::abi::RUNTIME_PREFIX)).collect(),
            globals: &module.globals,
            options,
            linked: linked.map(|function| function.symbol).collect(),
            progress: progress_bar(options),
            anchors,
            clobbers: FxHashMap::default(),
        }
    }

    pub fn has_linked_entry(&self, symbol: Symbol) -> bool {
        self.linked.contains(&symbol)
    }

    /// The symbol from which a symbol's whole block is addressed, and the distance between the two.
    pub fn anchor(&self, symbol: Symbol) -> (Symbol, i32) {
        let info = &self.globals.symbols[symbol];
        match info.definition {
            Definition::Data { block, offset } if info.linkage != Linkage::Weak => {
                self.anchors[block].map_or((symbol, 0), |(anchor, start)| (anchor, offset.wrapping_sub(start) as i32))
            }
            _ => (symbol, 0),
        }
    }

    pub fn stub(&self, name: &str) -> Symbol {
        *self.runtime.get(name).expect("the growth stubs are declared with the checks")
    }

    pub fn leaf_clobbers(&self, leaf: Option<Symbol>) -> u16 {
        *leaf.and_then(|leaf| self.clobbers.get(&leaf)).expect("a leaf is compiled before its callers")
    }

    /// Whether all the leaves that a procedure calls have been compiled.
    pub fn is_ready_for(&self, function: &ir::Function) -> bool {
        let blocks = ir::cfg::Cfg::new(function).order;
        let insts = blocks.iter().flat_map(|&block| &function.blocks[block].insts).map(|&inst| &function.insts[inst]);
        let mut leaves =
            insts.filter(|inst| inst.op == Op::LeafCall).filter_map(|call| function.as_symbol(call.args[0]));
        leaves.all(|leaf| self.clobbers.contains_key(&leaf))
    }

    pub fn note(&mut self, stage: &Stage) {
        if let Stage::Finished(procedure @ Procedure { convention: Convention::Leaf, .. }) = stage {
            self.clobbers.insert(procedure.symbol, procedure.clobbers);
        }
    }
}

/// Of `-O3`'s search. It shows only on a terminal.
fn progress_bar(options: &Options) -> ProgressBar {
    match ProgressStyle::with_template("scheduling {wide_bar} {percent:>3}%") {
        Ok(style) if options.level == Level::O3 => {
            ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
        }
        _ => ProgressBar::hidden(),
    }
}

/// Each pass of the back end takes a procedure from one stage to the next.
pub enum Stage {
    Source,
    Selected(mir::Function),
    Allocated(mir::Function, Allocation),
    Finished(Procedure),
}

impl Stage {
    pub fn into_procedure(self) -> Option<Procedure> {
        if let Stage::Finished(procedure) = self { Some(procedure) } else { None }
    }
}

pub type Outcome = Result<Stage, String>;

const OUT_OF_ORDER: &str = "the passes of the back end are out of order";

pub fn select(_: Stage, source: &ir::Function, program: &Program) -> Outcome {
    Ok(Stage::Selected(crate::backend::select::select(source, program)))
}

pub fn schedule(stage: Stage, source: &ir::Function, program: &Program) -> Outcome {
    let Stage::Selected(mut function) = stage else { return Err(OUT_OF_ORDER.to_owned()) };
    let before = function.clone();
    sched::schedule(&mut function, program.options, source.attributes.handles_secrets, &program.progress);
    sched::check(&before, &function)?;
    Ok(Stage::Selected(function))
}

pub fn allocate(stage: Stage, _: &ir::Function, program: &Program) -> Outcome {
    let Stage::Selected(function) = stage else { return Err(OUT_OF_ORDER.to_owned()) };
    let allocation = regalloc::allocate(&function, program.options.level);
    regalloc::check(&function, &allocation)?;
    Ok(Stage::Allocated(function, allocation))
}

pub fn finish(stage: Stage, source: &ir::Function, program: &Program) -> Outcome {
    let Stage::Allocated(function, allocation) = stage else { return Err(OUT_OF_ORDER.to_owned()) };
    Ok(Stage::Finished(crate::backend::finish::finish(source, &function, &allocation, program)))
}

impl std::fmt::Display for Stage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Stage::Source => Ok(()),
            Stage::Selected(function) => function.fmt(out),
            Stage::Allocated(function, allocation) => function.cfg().order.into_iter().try_for_each(|block| {
                writeln!(out, "{block}:")?;
                allocation.steps[block].iter().try_for_each(|step| match step {
                    regalloc::Step::Node { index, defs, uses } => {
                        writeln!(out, "    {defs:?} = {:?} {uses:?}", function.blocks[block].nodes[*index].inst.op)
                    }
                    regalloc::Step::Moves(moves) => {
                        moves.iter().try_for_each(|step| writeln!(out, "    {:?} = {:?}", step.to, step.from))
                    }
                })
            }),
            Stage::Finished(procedure) => procedure.items.iter().try_for_each(|item| match item {
                crate::backend::code::Item::Inst(inst) => {
                    writeln!(out, "    {:?} = {:?} {:?} {:?}", inst.defs, inst.op, inst.uses, inst.cond)
                }
                other => writeln!(out, "{other:?}"),
            }),
        }
    }
}
