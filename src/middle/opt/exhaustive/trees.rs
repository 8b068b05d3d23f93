//! Small expressions of two inputs, through the passes that rewrite arithmetic.

use rand_xoshiro::Xoshiro128PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rayon::prelude::*;

use self::Tree::Word;
use super::judge::Judge;
use crate::base::Span;
use crate::ir::test_operands::{ENDS, OpSignature, arithmetic, comparisons, constants, edge_words, tuples};
use crate::ir::{
    BinaryOp, Context, Convention, Exit, Function, Intrinsic, Module, Op, Terminator, UnaryOp, Value, Values,
};
use crate::middle::opt::demanded_bits::remove_idle_masks;
use crate::middle::opt::simplify::simplify;
use crate::middle::opt::strength::reduce_strength;
use crate::options::Level;
use crate::pipeline::testing::options;

const SAMPLED_TREES: u64 = 10_000;

/// -0, 1, infinity and a NaN in single precision, and the high word of 1 in double.
const FLOATS: [u32; 6] = [0, 0x8000_0000, 0x3f80_0000, 0x7f80_0000, 0x7fc0_0001, 0x3ff0_0000];

#[derive(Clone)]
enum Tree {
    Input(usize),
    Word(u32),
    /// As an operand it stands for its first result, and as a root for all of them.
    Apply(Op, Vec<Tree>, usize),
    /// One result of an operation alone.
    Pick(Box<Tree>, usize),
}

const X: Tree = Tree::Input(0);
const Y: Tree = Tree::Input(1);

fn apply<const N: usize>(op: Op, operands: [&Tree; N]) -> Tree {
    Tree::Apply(op, operands.map(Tree::clone).into(), 1)
}

fn binary(op: BinaryOp, a: &Tree, b: &Tree) -> Tree {
    apply(Op::Binary(op), [a, b])
}

fn leaves(words: &[u32]) -> Vec<Tree> {
    [X, Y].into_iter().chain(words.iter().copied().map(Word)).collect()
}

/// The operations on integers that take so many operands and give one result.
fn integer_ops(operands: usize) -> Vec<Op> {
    let fits = |it: &OpSignature| (it.operands, it.results) == (operands, 1) && !matches!(it.op, Op::Float(..));
    arithmetic().into_iter().filter(|it| fits(it) && !is_opaque(&it.op)).map(|it| it.op).collect()
}

/// The simplifier folds these and no more, so they are tried alone.
fn is_opaque(op: &Op) -> bool {
    use Intrinsic::*;
    matches!(op, Op::Intrinsic(intrinsic) if !matches!(intrinsic, Clz | Rbit | Rev | Rev16 | Revsh | Umaal | Smulwb))
}

pub fn check_all() {
    single_operations();
    pairs_of_operations();
    joined_operations();
    every_count();
    masked_operations();
    selections();
    let ops: Vec<OpSignature> = arithmetic().into_iter().filter(|it| !is_opaque(&it.op)).collect();
    (0..SAMPLED_TREES).into_par_iter().for_each(|seed| check(&sample(&ops, seed)));
}

/// Every operation on every list of leaves, with all of its results in use and with each alone.
fn single_operations() {
    arithmetic().into_par_iter().for_each(|OpSignature { op, operands, results }| {
        let choices = match (&op, operands) {
            (Op::Float(..), ..=3) => leaves(&FLOATS),
            (Op::Float(..), 4) => leaves(&[0, FLOATS[1], FLOATS[5]]),
            _ if is_opaque(&op) => leaves(&[0x8000_7fff]),
            (_, ..=2) => leaves(&edge_words()),
            (_, 3) => [leaves(&ENDS), [1, 0xffff].map(|mask| binary(BinaryOp::And, &X, &Word(mask))).into()].concat(),
            (_, 4) => leaves(&[0, 1, u32::MAX]),
            _ => leaves(&[0]),
        };
        for operands in tuples(&choices, operands) {
            let whole = Tree::Apply(op.clone(), operands, results);
            if results > 1 {
                (0..results).for_each(|index| check(&[Tree::Pick(whole.clone().into(), index)]));
            }
            check(&[whole]);
        }
    });
}

/// Each unary and binary operation on `operand` and a leaf. A constant is on the left only where it would stay there.
fn operations_on(operand: &Tree, others: &[Tree]) -> Vec<Tree> {
    let mut trees: Vec<Tree> = integer_ops(1).into_iter().map(|op| apply(op, [operand])).collect();
    for op in integer_ops(2) {
        let is_ordered = matches!(op, Op::Binary(op) if !op.is_commutative());
        // These constants are special only as shift counts, so comparisons skip them.
        let is_count = |other: &&Tree| matches!(other, Word(3..=32));
        for other in others.iter().filter(|other| !(matches!(op, Op::Compare(_)) && is_count(other))) {
            trees.push(apply(op.clone(), [operand, other]));
            if is_ordered || matches!(other, Tree::Input(_)) {
                trees.push(apply(op.clone(), [other, operand]));
            }
        }
    }
    trees
}

fn pairs_of_operations() {
    let others = leaves(&constants());
    // An outer operation never sees an inner one that the simplifier rewrites.
    let mut inner = operations_on(&X, &others);
    inner.retain(|tree| {
        let (module, before, _) = procedure(std::slice::from_ref(tree));
        let mut after = before.clone();
        simplify(&mut after, &Context { globals: &module.globals, options: &options(Level::O2) });
        has_same_code(&before, &after)
    });
    inner.par_iter().for_each(|inner| operations_on(inner, &others).into_iter().for_each(|tree| check(&[tree])));
}

/// `(x op c) op (x op d)`, and the same with y, for constants that are equal, add up to 32, or neither. Some are
/// joined with y once more.
fn joined_operations() {
    let outer = integer_ops(2);
    let inner: Vec<Op> = outer.iter().filter(|op| matches!(op, Op::Binary(_))).cloned().collect();
    tuples(&inner, 2).par_bridge().for_each(|ops| {
        for (c, d, second) in [(8, 8, &X), (8, 8, &Y), (8, 24, &X), (8, 24, &Y), (3, 30, &X), (0xff, 7, &Y)] {
            let a = apply(ops[0].clone(), [&X, &Word(c)]);
            let b = apply(ops[1].clone(), [second, &Word(d)]);
            for op in &outer {
                let joined = apply(op.clone(), [&a, &b]);
                if (c, d) == (3, 30) {
                    check(&[apply(op.clone(), [&joined, &Y])]);
                }
                check(&[joined]);
            }
        }
    });
}

/// Each shift by each count, under each operation with the same count or one beside it.
fn every_count() {
    (1..32).into_par_iter().for_each(|count| {
        let near = [count - 1, count, count + 1, 32 - count].map(Word);
        for shift in [BinaryOp::Shl, BinaryOp::Shr, BinaryOp::Sar, BinaryOp::Rotr] {
            operations_on(&binary(shift, &X, &near[1]), &near).into_iter().for_each(|tree| check(&[tree]));
        }
    });
}

/// Operations of which only some bits are seen, on an operand of which only some have been changed.
fn masked_operations() {
    let masks = [1, 0xff, 0x100, 0xffff_ff00, 0x7fff_ffff, 0x8000_0000].map(Word);
    let mut changed: Vec<Tree> = masks.iter().map(|mask| binary(BinaryOp::And, &X, mask)).collect();
    changed.extend([1, 0x80, 0x8000_0000].map(|bit| binary(BinaryOp::Or, &X, &Word(bit))));
    changed.extend([0x1f, 0x7f].map(|mask| binary(BinaryOp::And, &X, &Word(mask))));
    changed.extend([UnaryOp::SignExtend8, UnaryOp::SignExtend16].map(|op| apply(Op::Unary(op), [&X])));
    changed.par_iter().for_each(|operand| {
        for tree in operations_on(operand, &[Y, Word(1), Word(8), Word(31)]) {
            masks.iter().for_each(|mask| check(&[binary(BinaryOp::And, &tree, mask)]));
            let shifted_out = binary(BinaryOp::Add, &binary(BinaryOp::Shl, &tree, &Word(8)), &Y);
            check(&[binary(BinaryOp::And, &shifted_out, &masks[1])]);
        }
    });
}

/// Selections under every comparison: one within another, as clamps are, and one whose result is compared.
fn selections() {
    let words = [3, 4, u32::MAX].map(Word);
    tuples(&comparisons(), 2).par_bridge().for_each(|tests| {
        let test = |index: usize, a: &Tree, b: &Tree| apply(Op::Compare(tests[index]), [a, b]);
        for words in tuples(&words, 3) {
            let choose = |otherwise: &Tree| apply(Op::Select, [&test(0, &X, &words[0]), &words[1], otherwise]);
            for (tested, otherwise) in [(&X, &X), (&Y, &X), (&X, &Y), (&Y, &Y)] {
                check(&[apply(Op::Select, [&test(1, tested, &words[2]), &Word(9), &choose(otherwise)])]);
            }
            check(&[test(1, &choose(&Word(4)), &words[2])]);
        }
    });
}

/// Deeper trees with shared parts. Each has only a few operations and constants, so that they recur as rules need.
fn sample(ops: &[OpSignature], seed: u64) -> Vec<Tree> {
    let mut random = Xoshiro128PlusPlus::seed_from_u64(seed);
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let binaries: Vec<&OpSignature> = ops.iter().filter(|it| matches!(it.op, Op::Binary(_))).collect();
    let palette = [binaries[below(binaries.len())], binaries[below(binaries.len())], &ops[below(ops.len())]];
    let words = edge_words();
    let (first, second) = (words[below(words.len())], words[below(words.len())]);
    let leaves = leaves(&[first, second, [0, 32u32.wrapping_sub(first), first.wrapping_neg(), !first][below(4)]]);
    let mut made: Vec<Tree> = vec![X, Y];
    for _ in 0..3 + below(3) {
        let OpSignature { op, operands, results } = palette[below(palette.len())].clone();
        let mut operand = |index: usize| match below(4) {
            0 => made[made.len() - 1 - index % 2].clone(),
            1 => made[below(made.len())].clone(),
            _ if index == 0 => made[below(made.len())].clone(),
            _ => leaves[below(leaves.len())].clone(),
        };
        let whole = Tree::Apply(op, (0..operands).map(&mut operand).collect(), results);
        made.push(Tree::Pick(whole.into(), below(results)));
    }
    let [a, b] = [1, 2].map(|back| &made[made.len() - back]);
    let root = apply(palette[0].op.clone(), [a, b]);
    if below(4) == 0 { vec![root, made[below(made.len())].clone()] } else { vec![root] }
}

/// Appends a tree's instructions just as they are, and notes its constants.
fn emit(tree: &Tree, function: &mut Function, words: &mut Vec<u32>) -> Values {
    let value = match tree {
        Tree::Input(index) => function.blocks[function.root].params[*index],
        Word(word) => {
            words.push(*word);
            function.constant(*word)
        }
        Tree::Pick(whole, index) => emit(whole, function, words)[*index],
        Tree::Apply(op, operands, results) => {
            let args: Values = operands.iter().map(|operand| emit(operand, function, words)[0]).collect();
            let inst = function.append(function.root, op.clone(), &args, *results, Span::default());
            return function.insts[inst].results[..].into();
        }
    };
    [value][..].into()
}

/// For x, the edges and the words at and beside which the tree's constants cancel; for y, a few of those.
fn inputs(words: &[u32], reads_y: bool) -> Vec<Vec<u32>> {
    let mut near = words.to_vec();
    if let [c, .., d] = *words {
        near.extend([d.wrapping_sub(c), c.wrapping_sub(d), c.wrapping_add(d), c ^ d]);
    }
    let beside = near.into_iter().flat_map(|word| [word.wrapping_sub(1), word, word.wrapping_add(1)]);
    let mut firsts: Vec<u32> = edge_words().into_iter().chain(beside).collect();
    firsts.sort_unstable();
    firsts.dedup();
    let partners = (0..).map(|index| firsts[(7 * index + 3) % firsts.len()]);
    let mut pairs: Vec<Vec<u32>> = firsts.iter().zip(partners).map(|(&x, y)| vec![x, y]).collect();
    if reads_y {
        pairs.extend(firsts.iter().map(|&x| vec![x, x]));
        pairs.extend(tuples(&[&ENDS[..], &[0xcafe_f08d]].concat(), 2));
    }
    pairs
}

/// A procedure of x and y that returns the trees, with an empty module that names it, and its constants.
fn procedure(roots: &[Tree]) -> (Module, Function, Vec<u32>) {
    let (mut module, span) = (Module::default(), Span::default());
    let mut function = Function::new(module.globals.find_or_declare("f"), "f".into(), span, Convention::Leaf);
    let (root, mut words) = (function.root, Vec::new());
    for _ in [X, Y] {
        function.add_param(root);
    }
    let results: Vec<Value> = roots.iter().flat_map(|tree| emit(tree, &mut function, &mut words)).collect();
    function.blocks[root].terminator = Terminator::new(Exit::Return, &results, Vec::new(), span);
    (module, function, words)
}

fn has_same_code(a: &Function, b: &Function) -> bool {
    let [old, new] = [a, b].map(|function| function.body(a.root).map(|inst| (&inst.op, &inst.args)));
    old.eq(new) && a.blocks[a.root].terminator.args == b.blocks[b.root].terminator.args
}

fn check(roots: &[Tree]) {
    let (module, before, words) = procedure(roots);
    let (mut after, options) = (before.clone(), options(Level::O2));
    let context = &Context { globals: &module.globals, options: &options };
    remove_idle_masks(&mut after, context);
    simplify(&mut after, context);
    reduce_strength(&mut after, context);
    if !has_same_code(&before, &after) {
        let y = before.blocks[before.root].params[1];
        let reads_y = before.body(before.root).any(|inst| inst.args.contains(&y));
        Judge::new(&module, &module).compare(&before, &after, &inputs(&words, reads_y));
    }
}
