//! Checks the invariants of the IR, which every pass must keep:
//!
//! - each instruction and exit has the operands, results and edges that its operation documents;
//! - each value is defined once, where `Function::values` says, and its definition dominates its uses;
//! - an edge has an argument for each parameter, and only `Exit::Enter` leads to a block entered from outside;
//! - entries and exits fit the procedure's convention;
//! - each cached analysis is what computing it again gives;
//! - nothing is live across an xcall, but in a detached C entry. Nothing is live into a return point either, as only
//!   the empty root dominates one.

use cranelift_entity::SecondaryMap;

use super::call_graph::References;
use super::cfg::Cfg;
use super::liveness::Liveness;
use super::loops::{Frequencies, Loops};
use super::stack_values::StackValues;
use super::{Block, Convention, Exit, Function, Globals, InstData, Op, Value, ValueDef, print};
use crate::target::abi::REGISTER_WORDS;
use crate::target::{AtomicOp, FloatOp, Precision, Size, SystemOp};

/// Gives the first fault, with a listing of the procedure.
pub fn function(function: &Function, globals: &Globals) -> Result<(), String> {
    let cfg = function.cfg();
    let mut verifier = Verifier { function, globals, cfg: &cfg, defining: SecondaryMap::new() };
    let Err((block, fault)) = verifier.run() else { return Ok(()) };
    Err(format!("block{}: {fault}\n{}", cfg.position(block), print::function(function, globals)))
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

struct Verifier<'a> {
    function: &'a Function,
    globals: &'a Globals,
    cfg: &'a Cfg,
    /// The block of each definition met so far.
    defining: SecondaryMap<Value, Option<Block>>,
}

impl Verifier<'_> {
    fn run(&mut self) -> Result<(), (Block, String)> {
        let (function, cfg) = (self.function, self.cfg);
        cached_analyses(function).and_then(|()| self.entries()).map_err(|fault| (function.root, fault))?;
        for &block in &cfg.order {
            self.block(block).and_then(|()| self.exit(block)).map_err(|fault| (block, fault))?;
        }
        let is_xcall = |inst: &InstData| matches!(inst.op, Op::XCall(..));
        if function.interface.is_detached || !function.insts.values().any(is_xcall) {
            return Ok(());
        }
        let liveness = Liveness::new(function, cfg);
        for &block in &cfg.order {
            let crossing = liveness.across(function, block, is_xcall);
            if let Some(&value) = crossing.iter().find_map(|(_, live)| live.first()) {
                return Err((block, format!("{} is live across an xcall", self.describe(value))));
            }
        }
        Ok(())
    }

    fn describe(&self, value: Value) -> String {
        print::value(self.function, self.globals, value)
    }

    fn entries(&self) -> Result<(), String> {
        let function = self.function;
        let count = function.blocks[function.entry()].params.len();
        let fits = match &function.convention {
            Convention::Cmm => passes_words(count, 1),
            Convention::Leaf => count <= REGISTER_WORDS,
            Convention::C(signature) => count == signature.arguments.len(),
        };
        ensure!(fits, "the entry's {count} parameters do not fit its convention");
        for point in function.return_points() {
            let count = function.blocks[point].params.len();
            ensure!(passes_words(count, 1), "a return point has {count} parameters");
        }
        for block in [function.root, function.entry()].into_iter().chain(function.return_points()) {
            let expected = usize::from(block != function.root);
            ensure!(self.cfg.predecessors(block).len() == expected, "an edge leads to a block entered from outside");
        }
        Ok(())
    }

    fn block(&mut self, block: Block) -> Result<(), String> {
        let function = self.function;
        for &param in &function.blocks[block].params {
            self.define(param, ValueDef::Param(block), block)?;
        }
        for &inst in &function.blocks[block].insts {
            let InstData { op, args, results, .. } = &function.insts[inst];
            let (inputs, outputs) = (args.len(), results.len());
            ensure!(has_arity(op, inputs, outputs), "{op:?} has {inputs} operands and {outputs} results");
            args.iter().try_for_each(|&arg| self.read(arg, block))?;
            results.iter().try_for_each(|&result| self.define(result, ValueDef::Result(inst), block))?;
        }
        function.blocks[block].terminator.uses().try_for_each(|value| self.read(value, block))
    }

    fn define(&mut self, value: Value, def: ValueDef, block: Block) -> Result<(), String> {
        ensure!(self.function.values[value] == def, "{} is recorded as defined elsewhere", self.describe(value));
        ensure!(self.defining[value].replace(block).is_none(), "{} is defined twice", self.describe(value));
        Ok(())
    }

    fn read(&self, value: Value, block: Block) -> Result<(), String> {
        match self.function.values[value] {
            ValueDef::Result(_) | ValueDef::Param(_) => {
                let dominated = self.defining[value].is_some_and(|defining| self.cfg.dominates(defining, block));
                ensure!(dominated, "the definition of {} does not dominate its use", self.describe(value));
            }
            ValueDef::Label(label) => {
                let root = self.function.root;
                let is_entered = self.function.entry() != root && self.cfg.predecessors(label) == [root];
                ensure!(is_entered && label != self.function.entry(), "a label is no return point");
            }
            ValueDef::Address(symbol, _) => ensure!(self.globals.symbols.is_valid(symbol), "{symbol} does not exist"),
            ValueDef::Const(_) | ValueDef::Undefined => {}
        }
        Ok(())
    }

    fn exit(&self, block: Block) -> Result<(), String> {
        let function = self.function;
        let data = &function.blocks[block];
        let (exit, args, edges) = (data.terminator.exit, data.terminator.args.len(), data.terminator.edges.len());
        let is_cmm = function.convention == Convention::Cmm;
        let fits = match exit {
            Exit::Goto => (args, edges) == (0, 1),
            Exit::Branch { .. } => (args, edges) == (1, 2),
            Exit::Switch => args == 1 && edges > 0,
            Exit::XRet { linked } => is_cmm && edges == 0 && passes_words(args, 1 + usize::from(linked)),
            Exit::XJump { linked, .. } => is_cmm && edges == 0 && passes_words(args, 2 + usize::from(linked)),
            Exit::Return => match &function.convention {
                Convention::Cmm => false,
                Convention::Leaf => edges == 0 && args <= REGISTER_WORDS,
                Convention::C(signature) => edges == 0 && args <= signature.results.len(),
            },
            Exit::Enter => block == function.root && data.params.is_empty() && data.insts.is_empty() && edges > 0,
            Exit::Unreachable => (args, edges) == (0, 0),
        };
        ensure!(fits, "{exit:?} with {args} operands and {edges} edges does not fit here");
        for edge in &data.terminator.edges {
            let expected = if exit == Exit::Enter { 0 } else { function.blocks[edge.target].params.len() };
            ensure!(edge.args.len() == expected, "an edge has {} arguments for {expected} parameters", edge.args.len());
        }
        Ok(())
    }
}

fn cached_analyses(function: &Function) -> Result<(), String> {
    ensure!(function.cache_agrees::<Cfg>(), "the cached CFG is stale");
    ensure!(function.cache_agrees::<Loops>(), "the cached loops are stale");
    ensure!(function.cache_agrees::<Frequencies>(), "the cached frequencies are stale");
    ensure!(function.cache_agrees::<StackValues>(), "the cached stack values are stale");
    ensure!(function.cache_agrees::<References>(), "the cached references are stale");
    Ok(())
}

/// Whether `count` values are so many `others`, and words that fit in registers.
fn passes_words(count: usize, others: usize) -> bool {
    (others..=others + REGISTER_WORDS).contains(&count)
}

pub(super) fn has_arity(op: &Op, args: usize, results: usize) -> bool {
    let words = |size: Size| if size == Size::Double { 2 } else { 1 };
    let expected = match op {
        Op::Binary(_) | Op::Compare(_) => (2, 1),
        Op::Unary(_) | Op::SetSp | Op::InStack | Op::StackCheck | Op::Classify | Op::Declassify => (1, 1),
        Op::Select => (3, 1),
        Op::AddCarry | Op::SubBorrow => (3, 2),
        Op::MulWide { .. } => (2, 2),
        Op::MulAccumulate { .. } => (4, 2),
        Op::Intrinsic(intrinsic) => (intrinsic.row().uses.len(), intrinsic.row().defs.len()),
        Op::Float(op, precision) => float_arity(*op, *precision),
        Op::Load(access) | Op::XLoad(access) => (1, words(access.size)),
        Op::Store(access) | Op::XStore(access) => (1 + words(access.size), 0),
        Op::Atomic(op, _) => (2 + usize::from(*op == AtomicOp::CompareExchange), 1),
        Op::System(SystemOp::ReadSpecial(_)) | Op::Context | Op::EntryStack | Op::ReturnAddress => (0, 1),
        Op::System(SystemOp::WriteSpecial(_)) | Op::Bind { .. } | Op::Claim(_) => (1, 0),
        Op::System(SystemOp::Semihost) => (2, 1),
        Op::System(_) => (0, 0),
        Op::Call(info) | Op::XCall(info, _) => {
            let roots = usize::from(info.roots);
            return passes_words(args, 2 + roots) && passes_words(results, 1 + roots);
        }
        Op::LeafCall => return passes_words(args, 1) && passes_words(results, 0),
        Op::CCall(call) => (1 + call.signature.arguments.len(), results.min(call.signature.results.len())),
    };
    (args, results) == expected
}

fn float_arity(op: FloatOp, precision: Precision) -> (usize, usize) {
    let words = precision.words();
    match op {
        FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div => (2 * words, words),
        FloatOp::Sqrt => (words, words),
        FloatOp::MulAdd => (3 * words, words),
        FloatOp::Eq | FloatOp::Lt | FloatOp::Le => (2 * words, 1),
        FloatOp::FromInt | FloatOp::FromUnsigned => (1, words),
        FloatOp::ToInt | FloatOp::ToUnsigned => (words, 1),
        FloatOp::Resize => (3 - words, words),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::base::Span;
    use crate::ir::{BinaryOp, Edge, Module, Op, Terminator, parse};

    fn procedure(body: &str) -> Module {
        parse::module(&format!("procedure f {{\n start(v0, v1):\n {body}\n }}")).unwrap()
    }

    fn verify(module: &Module) -> Result<(), String> {
        super::function(&module.functions[0], &module.globals).map_err(|text| text.lines().next().unwrap().into())
    }

    #[test]
    fn broken_invariants_are_found() {
        assert_eq!(verify(&procedure("v2, v3 = xcall v1(v0)\n xret v2, v3")), Ok(()));
        let skips_sum = "branch v1, arm, join\n arm:\n v2 = add v1, v1\n goto join\n join:\n xret v0, v2";
        for (body, fault) in [
            ("v2, v3 = xcall v1(v0)\n xret v2, v1", "block0: v1 is live across an xcall"),
            (skips_sum, "block2: the definition of v2 does not dominate its use"),
            ("goto next(v1)\n next:\n xret v0", "block0: an edge has 1 arguments for 0 parameters"),
        ] {
            assert_eq!(verify(&procedure(body)).unwrap_err(), fault);
        }
    }

    #[test]
    fn analyses_last_until_an_edit_that_affects_them() {
        let mut module = procedure("xret v0");
        let f = &mut module.functions[0];
        let (cfg, stack) = (f.cfg(), f.stack_values());
        assert!(Arc::ptr_eq(&stack, &f.stack_values()));
        let (sp, four) = (f.blocks[f.root].params[0], f.constant(4));
        let step = f.append(f.root, Op::Binary(BinaryOp::Add), &[sp, four], 1, Span::default());
        assert_eq!(f.stack_values().entry_offset(f.result(step)), Some(4));
        assert!(Arc::ptr_eq(&cfg, &f.cfg()));
        let next = f.add_block();
        f.blocks[f.root].terminator = Terminator::goto(Edge::to(next), Span::default());
        assert_eq!((cfg.order.len(), f.cfg().order.len()), (1, 2));
        assert_eq!(verify(&module), Ok(()));
    }
}
