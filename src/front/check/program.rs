//! The module as the checks see it: each procedure with its facts and the analyses that several checks need.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use super::exits::Exits;
use super::facts::Facts;
use super::services::Service;
use crate::base::Span;
use crate::ir::{
    Block, Call, CallInfo, Cfg, CmmCall, Function, InstData, Module, Op, StackValues, Symbol, Table, Value,
};
use crate::target::abi::{REGISTER_WORDS, context};

pub struct Program<'a> {
    pub module: &'a Module,
    pub procedures: Vec<Procedure<'a>>,
    pub positions: SecondaryMap<Symbol, Option<usize>>,
    pub services: SecondaryMap<Symbol, Option<&'a Service>>,
}

pub struct Procedure<'a> {
    pub function: &'a Function,
    pub facts: &'a Facts,
    pub cfg: Arc<Cfg>,
    pub stack: Arc<StackValues>,
    pub exits: Exits,
}

/// A call of any kind, or a jump.
#[derive(Clone, Copy)]
pub struct CallPlace<'a> {
    pub block: Block,
    pub callee: Value,
    pub words: &'a [Value],
    /// The default, for a call of C.
    pub info: CallInfo,
    pub span: Span,
}

impl<'a> Procedure<'a> {
    /// Those that can be reached.
    pub fn calls(&self) -> impl Iterator<Item = CallPlace<'a>> + '_ {
        let function = self.function;
        self.cfg.order.iter().flat_map(move |&block| {
            let calls = function.body(block).filter_map(move |inst| {
                let (Call { callee, words, .. }, info) = (inst.call()?, inst.op.call_info().unwrap_or_default());
                Some(CallPlace { block, callee, words, info, span: inst.span })
            });
            let exit = &function.blocks[block].terminator;
            let jump = |CmmCall { callee, words, info, .. }| CallPlace { block, callee, words, info, span: exit.span };
            calls.chain(exit.jump().map(jump))
        })
    }
}

impl<'a> Program<'a> {
    pub fn new(module: &'a Module, facts: &'a [Facts], promised: &'a [Service]) -> Self {
        let analyse = |(function, facts): (&'a Function, _)| {
            let (cfg, stack) = (function.cfg(), function.stack_values());
            Procedure { function, facts, cfg, stack, exits: Exits::new(function) }
        };
        let procedures = module.functions.iter().zip(facts).map(analyse).collect();
        let mut services = SecondaryMap::new();
        promised.iter().for_each(|service| services[service.symbol] = Some(service));
        Self { module, procedures, positions: module.positions(), services }
    }

    /// The position of a procedure that is not the runtime's, whose code an object lacks. Images are judged alike.
    pub fn own_position(&self, symbol: Symbol) -> Option<usize> {
        self.positions[symbol].filter(|&position| !self.module.functions[position].attributes.runtime)
    }

    /// Where a table is in a graph whose first nodes are the procedures.
    pub fn table_node(&self, table: Table) -> usize {
        self.procedures.len() + table.as_u32() as usize
    }
}

/// Arguments and results past the tenth are *extra words*, which travel in the context block. Lowering stores and loads
/// them in order, in the block of their call. This gives the index of the one that an instruction accesses, if any.
pub fn extra_word(function: &Function, inst: &InstData) -> Option<usize> {
    let offset = usize::try_from(inst.op.access()?.offset.checked_sub(context::EXTRA_WORDS)?).ok()?;
    (function.definition(inst.args[0])?.op == Op::Context).then_some(offset / 4)
}

/// All the words of a call or a return: those in registers and, if these are full, the extra ones.
pub fn with_extra<T: Copy, Words: FromIterator<T>>(registers: impl ExactSizeIterator<Item = T>, extra: &[T]) -> Words {
    let extra = if registers.len() == REGISTER_WORDS { extra } else { &[] };
    registers.chain(extra.iter().copied()).collect()
}
