//! Checks the invariants of the IR, which every pass must keep:
//!
//! - each instruction and exit has the operands, results and edges that its operation documents;
//! - each value is defined once, where `Function::values` says, and its definition dominates its uses;
//! - an edge has an argument for each parameter, and only `Exit::Enter` leads to a block entered from outside;
//! - entries and exits fit the procedure's convention;
//! - each cached analysis is what computing it again gives;
//! - nothing is live across an xcall. Nothing is live into a return point either, as only the empty root dominates one.

use cranelift_entity::SecondaryMap;

use super::call_graph::References;
use super::cfg::Cfg;
use super::liveness::Liveness;
use super::loops::{Frequencies, Loops};
use super::stack_values::StackValues;
use super::{
    AtomicOp, Block, Convention, Exit, FloatOp, Function, Globals, Inst, InstData, Op, Precision, Size, SystemOp,
    Value, ValueDef, print,
};
use crate::target::abi::REGISTER_WORDS;

/// Gives the first fault, with a listing of the procedure.
pub fn function(function: &Function, globals: &Globals) -> Result<(), String> {
    let cfg = function.cfg();
    let mut verifier = Verifier { function, globals, cfg: &cfg, defining: SecondaryMap::new() };
    verifier.run().map_err(|(block, fault)| {
        format!("block{}: {fault}\n{}", cfg.position(block), print::function(function, globals))
    })
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if $holds {
        } else {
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
        if !function.insts.values().any(is_xcall) {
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
            Convention::Cmm => (1..=REGISTER_WORDS + 1).contains(&count),
            Convention::Leaf => count <= REGISTER_WORDS,
            Convention::C(signature) => count == signature.arguments.len(),
        };
        ensure!(fits, "the entry's {count} parameters do not fit its convention");
        for point in function.return_points() {
            let count = function.blocks[point].params.len();
            ensure!((1..=REGISTER_WORDS + 1).contains(&count), "a return point has {count} parameters");
        }
        let entries = [function.root, function.entry()].into_iter().chain(function.return_points());
        for block in entries {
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
            self.inst(inst, block)?;
        }
        function.blocks[block].terminator.uses().try_for_each(|value| self.read(value, block))
    }

    fn inst(&mut self, inst: Inst, block: Block) -> Result<(), String> {
        let data = &self.function.insts[inst];
        let (args, results) = (data.args.len(), data.results.len());
        ensure!(has_arity(&data.op, args, results), "{:?} has {args} operands and {results} results", data.op);
        data.args.iter().try_for_each(|&arg| self.read(arg, block))?;
        data.results.iter().try_for_each(|&result| self.define(result, ValueDef::Result(inst), block))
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
        let passes_registers = |others: usize| is_cmm && (others..=others + REGISTER_WORDS).contains(&args);
        let fits = match exit {
            Exit::Goto => (args, edges) == (0, 1),
            Exit::Branch { .. } => (args, edges) == (1, 2),
            Exit::Switch => args == 1 && edges > 0,
            Exit::XRet { linked } => edges == 0 && passes_registers(1 + usize::from(linked)),
            Exit::XJump { linked, .. } => edges == 0 && passes_registers(2 + usize::from(linked)),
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

pub(crate) fn has_arity(op: &Op, args: usize, results: usize) -> bool {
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
            let fits =
                |count: usize, others: usize| (others + roots..=others + roots + REGISTER_WORDS).contains(&count);
            return fits(args, 2) && fits(results, 1);
        }
        Op::LeafCall => return (1..=REGISTER_WORDS + 1).contains(&args) && results <= REGISTER_WORDS,
        Op::CCall(call) => {
            return args == 1 + call.signature.arguments.len() && results <= call.signature.results.len();
        }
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
        FloatOp::FromInt => (1, words),
        FloatOp::ToInt => (words, 1),
        FloatOp::Resize => (3 - words, words),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::base::source::Span;
    use crate::ir::{BinaryOp, CallInfo, Edge, Terminator};

    /// Verifies `f(Sp, x)`, whose body `build` writes, giving the operands of its `xret`.
    fn fault(build: impl FnOnce(&mut Function, Value, Value) -> (Block, Vec<Value>)) -> Option<String> {
        let mut globals = Globals::default();
        let mut f = Function::new(globals.find_or_declare("f"), "f".into(), Span::default(), Convention::Cmm);
        let (sp, x) = (f.add_param(f.root), f.add_param(f.root));
        let (last, returned) = build(&mut f, sp, x);
        f.blocks[last].terminator = Terminator::new(Exit::XRet { linked: false }, &returned, vec![], Span::default());
        function(&f, &globals).err().map(|text| text.lines().next().unwrap().to_owned())
    }

    fn xcall(f: &mut Function, sp: Value, x: Value) -> Vec<Value> {
        let call = f.append(f.root, Op::XCall(CallInfo::default(), None), &[x, sp], 2, Span::default());
        f.insts[call].results.to_vec()
    }

    #[test]
    fn only_results_survive_an_xcall() {
        assert_eq!(fault(|f, sp, x| (f.root, xcall(f, sp, x))), None);
        let stale = fault(|f, sp, x| (f.root, vec![xcall(f, sp, x)[0], x]));
        assert_eq!(stale.unwrap(), "block0: v1 is live across an xcall");
    }

    #[test]
    fn a_definition_must_dominate_its_uses() {
        let found = fault(|f, sp, x| {
            let (root, arm, join, span) = (f.root, f.add_block(), f.add_block(), Span::default());
            let edges = vec![Edge::to(arm), Edge::to(join)];
            f.blocks[root].terminator = Terminator::new(Exit::Branch { likely: None }, &[x], edges, span);
            let sum = f.append(arm, Op::Binary(BinaryOp::Add), &[x, x], 1, span);
            f.blocks[arm].terminator = Terminator::goto(Edge::to(join), span);
            (join, vec![sp, f.result(sum)])
        });
        assert_eq!(found.unwrap(), "block2: the definition of v2 does not dominate its use");
    }

    #[test]
    fn analyses_last_until_an_edit_that_affects_them() {
        let found = fault(|f, sp, _| {
            let (cfg, stack) = (f.cfg(), f.stack_values());
            assert!(Arc::ptr_eq(&stack, &f.stack_values()));
            let four = f.constant(4);
            let step = f.append(f.root, Op::Binary(BinaryOp::Add), &[sp, four], 1, Span::default());
            assert_eq!(f.stack_values().entry_offset(f.result(step)), Some(4));
            assert!(Arc::ptr_eq(&cfg, &f.cfg()));
            let (root, next) = (f.root, f.add_block());
            f.blocks[root].terminator = Terminator::goto(Edge::to(next), Span::default());
            assert_eq!((cfg.order.len(), f.cfg().order.len()), (1, 2));
            (next, vec![sp])
        });
        assert_eq!(found, None);
    }

    #[test]
    fn edges_match_parameters() {
        let found = fault(|f, sp, x| {
            let (root, next) = (f.root, f.add_block());
            f.blocks[root].terminator = Terminator::goto(Edge::new(next, &[x]), Span::default());
            (next, vec![sp])
        });
        assert_eq!(found.unwrap(), "block0: an edge has 1 arguments for 0 parameters");
    }
}
