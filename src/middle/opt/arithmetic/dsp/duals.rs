//! Joins two products that between them take all four halves of two words.
//!
//! ```text
//! c + %smulbb(a, b) + d + %smultt(a, b)      becomes  c + %smuad(a, b) + d + 0
//! %smulbb(a, 5) - %smultb(a, 7)              becomes  %smuad(a, 0xfff90005) - 0
//! smlaltt(a, b, smlalbb(a, b, sum))          becomes  %smlald(a, b, sum)
//! ```

use crate::ir::BinaryOp::*;
use crate::ir::{InstData, Intrinsic, Op, Value};
use crate::middle::opt::arithmetic::stretch::Stretch;
use crate::middle::opt::rule::{Rewrite, rewrite};
use crate::target::intrinsics::HalfSum;

/// Each factor's word, and whether it is the top of that.
type Factors = [(Value, bool); 2];

fn factors(inst: &InstData, sum: HalfSum) -> Option<Factors> {
    let Op::Intrinsic(intrinsic) = inst.op else { return None };
    let product = intrinsic.as_half_product().filter(|it| it.sum == sum && !it.takes_word && !inst.exact)?;
    Some([0, 1].map(|index| (inst.args[index], product.tops[index])))
}

pub fn join_products(stretch: &mut Stretch) {
    let mut is_done = vec![false; stretch.insts.len()];
    for position in (0..stretch.insts.len()).rev() {
        match stretch.at(position) {
            inst if is_done[position] || inst.exact => {}
            InstData { op: Op::Binary(Add | Sub), results, .. } => {
                let sum = stretch.sum(results[0], position, &|_| false);
                sum.nodes.iter().for_each(|&node| is_done[node] = true);
                let product = |value| factors(stretch.private(value)?, HalfSum::None);
                let mut terms: Vec<_> = sum.terms.iter().filter_map(|it| Some((*it, product(it.value)?))).collect();
                // What takes the place of a positive term can be accumulated.
                terms.sort_by_key(|(term, _)| (term.is_negative(), term.position));
                let terms = terms.into_iter().map(|(term, of)| Some((term.value, term.factor, of))).collect();
                if join_terms(stretch, terms) {
                    // Only the whole sum keeps its value.
                    for node in sum.nodes.into_iter().filter(|&node| node != position) {
                        stretch.function.untrace(stretch.at(node).results[0]);
                    }
                }
            }
            _ => join_long(stretch, position).into_iter().for_each(|first| is_done[first.into_inner()] = true),
        }
    }
}

/// Takes each term's value, the multiple of it that is added, and its factors. Gives whether it has joined any.
fn join_terms(stretch: &mut Stretch, mut terms: Vec<Option<(Value, u32, Factors)>>) -> bool {
    let count = terms.len();
    for (first, second) in (0..count).flat_map(|first| (0..count).map(move |second| (first, second))) {
        if let (Some((kept, times, own)), Some((dropped, other_times, other))) = (terms[first], terms[second])
            && first != second
            && [times, times.wrapping_neg()].contains(&other_times)
            && join(stretch, (kept, own), (dropped, other), times != other_times).is_some()
        {
            (terms[first], terms[second]) = (None, None);
        }
    }
    terms.contains(&None)
}

fn join(stretch: &mut Stretch, kept: (Value, Factors), dropped: (Value, Factors), subtracts: bool) -> Rewrite<()> {
    let (args, exchanges, subtracts) = dual(stretch, kept.1, dropped.1, subtracts)?;
    let forms = [[Intrinsic::Smuad, Intrinsic::Smuadx], [Intrinsic::Smusd, Intrinsic::Smusdx]];
    [kept.0, dropped.0].into_iter().for_each(|product| stretch.function.untrace(product));
    stretch.substitute(stretch.position(kept.0)?, forms[usize::from(subtracts)][usize::from(exchanges)], &args);
    let zero = stretch.function.constant(0);
    stretch.replace(dropped.0, zero);
    rewrite(())
}

/// Gives the position of the first of the two.
fn join_long(stretch: &mut Stretch, position: usize) -> Rewrite<usize> {
    let second = stretch.at(position);
    let own = factors(second, HalfSum::Long)?;
    let first = stretch.private(second.args[2]).filter(|first| first.results[..] == second.args[2..])?;
    let (other, first_position) = (factors(first, HalfSum::Long)?, stretch.position(second.args[2])?);
    let sum = stretch.private(second.args[3]).map(|_| [first.args[2], first.args[3]])?;
    let (args, exchanges, _) = dual(stretch, own, other, false)?;
    stretch.substitute(position, if exchanges { Intrinsic::Smlaldx } else { Intrinsic::Smlald }, &[args, sum].concat());
    rewrite(first_position)
}

/// The operands of the instruction for the sum or the difference of two products, whether it exchanges the halves of
/// the second, and whether it subtracts.
fn dual(stretch: &mut Stretch, own: Factors, other: Factors, subtracts: bool) -> Option<([Value; 2], bool, bool)> {
    let opposite = |(word, is_top): (Value, bool)| (word, !is_top);
    let constant = |(word, is_top): (Value, bool)| Some((stretch.known(word)? >> (16 * u32::from(is_top))) as i16);
    if let (Some(first), Some(second)) = (constant(own[1]), constant(other[1])) {
        let second = if subtracts { second.checked_neg()? } else { second };
        let pair = (u32::from(first as u16) | u32::from(second as u16) << 16).rotate_left(16 * u32::from(own[0].1));
        return (other[0] == opposite(own[0])).then(|| ([own[0].0, stretch.function.constant(pair)], false, false));
    }
    // The instruction subtracts the product that has the top of its first operand.
    [own, [own[1], own[0]]].into_iter().find_map(|[a, b]| {
        let is_other = [[a, b], [b, a]].iter().any(|order| order.map(opposite) == other);
        (is_other && !(subtracts && a.1)).then_some(([a.0, b.0], a.1 != b.1, subtracts))
    })
}
