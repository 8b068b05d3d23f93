//! Expands the block prims whose lengths have become constant, or are longer than lowering expands.
//!
//! ```text
//! before:  n = 6; prim %memcpy(p, q, n, 1);
//! after:   x = W_^[q]; y = bits16^[q + 4]; W_^[p] = x; bits16^[p + 4] = y;
//! ```
//!
//! For size, short loops replace `memcpy` or `memset` if they can replace every call of it.
//!
//! A comparison is expanded only if its result is just tested against 0. The check of secrets has not marked the loads
//! that are made here, so code that secrets may reach keeps its calls.

use cranelift_entity::SecondaryMap;

use crate::base::graph::reached;
use crate::ir::{
    Block, BlockAccesses, Builder, CallGraph, Comparison, Context, Edge, Exit, Function, Globals, Inst, InstData,
    Mention, Module, Op, RoutineKind, Symbol, Terminator, Value,
};
use crate::middle::opt::clean::clean;
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::options::{Options, tuning};

/// The most words that are compared, or moved between blocks that may overlap: those are all in registers at once.
const MOST_COMPARED: usize = 4;
const MOST_MOVED: usize = 8;

/// So many words of the frame are worth expanding at any level, since the frame may then become variables.
const FRAME_WORDS: usize = 4;

/// A loop takes several times the routine's cycles, so it must be short. Many would add up to the routine's bytes.
const LONGEST_LOOP: u32 = 256;
const MOST_LOOPS: usize = 16;

pub fn expand_block_prims(module: &mut Module, options: &Options) {
    let is_near_secrets = near_secrets(module);
    let context = Context { globals: &module.globals, options };
    for function in module.functions.iter_mut().filter(|function| !is_near_secrets[function.symbol]) {
        if expand(function, &context) {
            clean(function, &context);
        }
    }
    if tuning::FOR_SIZE[options.level] {
        spare_routines(module, &is_near_secrets);
    }
}

/// A loop is about as long as a call. So if a few loops can replace all calls of a routine, it need not be linked.
fn spare_routines(module: &mut Module, is_near_secrets: &SecondaryMap<Symbol, bool>) {
    let (mut sites, mut loops) = (Vec::new(), SecondaryMap::<Symbol, usize>::new());
    let mut mentions = SecondaryMap::<Symbol, usize>::new();
    module.globals.addresses_in_data().for_each(|symbol| mentions[symbol] += 1);
    for (node, function) in module.functions.iter().enumerate() {
        function.references().symbols().for_each(|symbol| mentions[symbol] += 1);
        if is_near_secrets[function.symbol] {
            continue;
        }
        for &block in &function.cfg().order {
            // Last first, since a loop splits its block.
            for &inst in function.blocks[block].insts.iter().rev() {
                let data = &function.insts[inst];
                if let Some((kind, _, 4..=LONGEST_LOOP)) = constant_prim(function, data)
                    && let Some(routine) = function.direct_callee(data)
                    && (kind == RoutineKind::Fill || is_memcpy(&module.globals, routine))
                {
                    sites.push((routine, node, block, inst));
                    loops[routine] += 1;
                }
            }
        }
    }
    sites.retain(|&(routine, ..)| loops[routine] == mentions[routine] && loops[routine] <= MOST_LOOPS);
    sites.into_iter().for_each(|(_, node, block, inst)| make_loop(&mut module.functions[node], block, inst));
}

/// Copies or fills the bytes after the last whole word, and then the words from the last one down.
fn make_loop(function: &mut Function, block: Block, inst: Inst) {
    applied();
    let data = function.insts[inst].clone();
    let (kind, [to, source], length) = constant_prim(function, &data).expect("the site has one");
    let (body, after) = (function.add_block(), function.add_block());
    let position = function.blocks[block].insts.iter().position(|&other| other == inst).expect("it is in its block");
    function.blocks[after].insts = function.blocks[block].insts.drain(position..).skip(1).collect();
    function.blocks[after].terminator = function.blocks[block].terminator.clone();
    let (end, whole) = (function.add_param(body), function.constant(length & !3));
    let mut ir = Builder::new(function, block, data.span, false);
    let pattern = BlockAccesses::pattern(&mut ir, source);
    let transfer = |ir: &mut Builder, offset: Value, bytes: u32| {
        let (pieces, to) = (BlockAccesses::new(bytes, 1, 2).expect("it is at most a word"), ir.add(to, offset));
        if kind == RoutineKind::Fill {
            return pieces.fill(ir, to, pattern);
        }
        let from = ir.add(source, offset);
        pieces.copy(ir, to, from, false, false);
    };
    transfer(&mut ir, whole, length & 3);
    ir.block = body;
    let offset = ir.sub(end, 4);
    transfer(&mut ir, offset, 4);
    let goes_on = ir.compare(Comparison::Ne, offset, 0);
    let edges = vec![Edge::new(body, &[offset]), Edge::to(after)];
    function.blocks[body].terminator = Terminator::new(Exit::Branch { likely: None }, &[goes_on], edges, data.span);
    function.blocks[block].terminator = Terminator::goto(Edge::new(body, &[whole]), data.span);
}

fn is_memcpy(globals: &Globals, routine: Symbol) -> bool {
    globals.symbols[routine].name.ends_with("memcpy")
}

fn constant_prim(function: &Function, inst: &InstData) -> Option<(RoutineKind, [Value; 2], u32)> {
    let (Some((kind, operands, length)), false) = (block_prim(inst), inst.exact) else { return None };
    Some((kind, operands, function.as_constant(length)?))
}

/// The procedures that have secrets, and all that they may call.
pub fn near_secrets(module: &Module) -> SecondaryMap<Symbol, bool> {
    let has_secrets = |function: &Function| {
        let own = function.attributes;
        own.handles_secrets || own.declares_secrets || own.wipes || function.has_secret_marks()
    };
    let graph = CallGraph::new(module, &[Mention::CmmCall, Mention::CCall, Mention::Onward, Mention::Address]);
    let nodes = 0..module.functions.len();
    let starts = nodes.clone().filter(|&node| has_secrets(&module.functions[node]));
    let is_near = reached(nodes.len(), starts, |node| graph.callees[node].iter().copied());
    let reaches_all = nodes.clone().any(|node| is_near[node] && graph.references[node].has_indirect_calls);
    nodes.map(|node| (module.functions[node].symbol, is_near[node] || reaches_all)).collect()
}

/// The kind of a block prim's call, its two blocks or its block and byte, and its length.
pub fn block_prim(inst: &InstData) -> Option<(RoutineKind, [Value; 2], Value)> {
    let (Op::CCall(call), &[_, first, second, length]) = (&inst.op, &inst.args[..]) else { return None };
    let kind = call.routine?;
    matches!(kind, RoutineKind::Copy | RoutineKind::Fill | RoutineKind::Compare).then_some((
        kind,
        [first, second],
        length,
    ))
}

pub fn expand(function: &mut Function, context: &Context) -> bool {
    let cfg = function.cfg();
    if !cfg.insts(function).any(|inst| constant_prim(function, inst).is_some()) {
        return false;
    }
    let (stack, is_number) = (function.stack_values(), used_as_numbers(function));
    let (mut replacements, mut changed) = (Replacements::default(), false);
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            let expansion = constant_prim(function, &data).and_then(|(kind, operands, length)| {
                let may_overlap = !is_memcpy(context.globals, function.direct_callee(&data)?);
                let in_frame = operands.iter().any(|&operand| stack.entry_offset(operand).is_some());
                let most = tuning::BLOCK_PRIM_WORDS[context.level()].max(if in_frame { FRAME_WORDS } else { 0 });
                // Without unaligned accesses, each word will be split into bytes.
                let most = if context.options.target.unaligned { most } else { most.min(FRAME_WORDS) };
                let most = match kind {
                    RoutineKind::Compare if is_number[data.results[0]] => 0,
                    RoutineKind::Compare => MOST_COMPARED.min(most / 2),
                    RoutineKind::Copy if may_overlap => MOST_MOVED.min(most),
                    _ => most,
                };
                Some((kind, operands, may_overlap, BlockAccesses::new(length, 1, most)?))
            });
            let Some((kind, [first, second], may_overlap, pieces)) = expansion else {
                function.blocks[block].insts.push(inst);
                continue;
            };
            applied();
            let (mut ir, mut result) = (Builder::new(function, block, data.span, false), first);
            match kind {
                RoutineKind::Copy => pieces.copy(&mut ir, first, second, may_overlap, false),
                RoutineKind::Fill => {
                    let pattern = BlockAccesses::pattern(&mut ir, second);
                    pieces.fill(&mut ir, first, pattern);
                }
                _ => result = pieces.difference(&mut ir, [first, second]),
            }
            replacements.set(function, data.results[0], result);
            changed = true;
        }
    }
    replacements.apply(function);
    changed
}

/// The values of which more is asked than whether they are 0.
fn used_as_numbers(function: &Function) -> SecondaryMap<Value, bool> {
    let mut is_number = SecondaryMap::new();
    for &block in &function.cfg().order {
        let is_test = |inst: &InstData| {
            matches!(inst.op, Op::Compare(Comparison::Eq | Comparison::Ne))
                && function.as_constant(inst.args[1]) == Some(0)
        };
        let operands = function.body(block).filter(|inst| !is_test(inst)).flat_map(|inst| &inst.args).copied();
        let terminator = &function.blocks[block].terminator;
        let passed = terminator.uses().skip(matches!(terminator.exit, Exit::Branch { .. }).into());
        operands.chain(passed).for_each(|value| is_number[value] = true);
    }
    is_number
}
