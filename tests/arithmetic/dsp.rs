//! The DSP operators, against a model on whole numbers.

use super::{Case, Random, Row, case, mask, run_as};

/// Lane `index` of a word, with a sign or without.
fn lane(word: u64, width: u32, index: u32, signed: bool) -> i64 {
    let bits = (word >> (width * index) & mask(width)) as i64;
    if signed && bits >= 1 << (width - 1) { bits - (1 << width) } else { bits }
}

fn half(word: u64, index: u32) -> i64 {
    lane(word, 16, index, true)
}

fn int(word: u64) -> i64 {
    lane(word, 32, 0, true)
}

fn clamp(number: i64, bits: u32, signed: bool) -> i64 {
    if signed { number.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { number.clamp(0, (1 << bits) - 1) }
}

fn pack(width: u32, lane: impl Fn(u32) -> i64) -> i64 {
    (0..32 / width).map(|index| (lane(index) & mask(width) as i64) << (width * index)).sum()
}

fn word(expression: &str, host: impl Fn(Row) -> i64 + 'static) -> Case {
    case(expression, 32, move |row| host(row) as u64)
}

/// Widening the result shows that its type is signed.
fn signed_word(expression: &str, host: impl Fn(Row) -> i64 + 'static) -> Case {
    case(&format!("int64({expression})"), 64, move |row| int(host(row) as u64) as u64)
}

fn parallel_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for name in ["add8", "sub8", "add16", "sub16", "asx", "sax"] {
        let width = if name.ends_with('8') { 8 } else { 16 };
        let outcome = move |a, b, index, signed| {
            let other = if name.ends_with('x') { 1 - index } else { index };
            let adds = name.starts_with("add") || (name, index) == ("asx", 1) || (name, index) == ("sax", 0);
            lane(a, width, index, signed) + lane(b, width, other, signed) * if adds { 1 } else { -1 }
        };
        for prefix in ["s", "q", "sh", "u", "uq", "uh"] {
            let signed = !prefix.starts_with('u');
            let finish = move |number: i64| match prefix {
                "q" | "uq" => clamp(number, width, signed),
                "sh" | "uh" => number.div_euclid(2),
                _ => number,
            };
            cases.push(word(&format!("%{prefix}{name}(a, b)"), move |[a, b, _]| {
                pack(width, |index| finish(outcome(a, b, index, signed)))
            }));
        }
        for (prefix, signed) in [("s", true), ("u", false)].into_iter().filter(|_| !name.ends_with('x')) {
            let least = if !signed && name.starts_with("add") { 1 << width } else { 0 };
            cases.push(word(&format!("%{prefix}{name}_sel(a, b, c, ~c + a)"), move |[a, b, c]| {
                let chosen = |index| if outcome(a, b, index, signed) >= least { c } else { (!c).wrapping_add(a) };
                pack(width, |index| lane(chosen(index), width, index, false))
            }));
        }
    }
    let distance = |a, b| (0..4).map(|index| (lane(a, 8, index, false) - lane(b, 8, index, false)).abs()).sum::<i64>();
    cases.push(word("%usad8(a, b)", move |[a, b, _]| distance(a, b)));
    cases.push(word("%usada8(a, b, c)", move |[a, b, c]| distance(a, b) + int(c)));
    cases
}

fn product_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut with_and_without_addend = |plain: String, adding: String, host: std::rc::Rc<dyn Fn(u64, u64) -> i64>| {
        let copy = host.clone();
        cases.push(signed_word(&format!("%{plain}(a, b)"), move |[a, b, _]| copy(a, b)));
        cases.push(signed_word(&format!("%{adding}(a, b, c)"), move |[a, b, c]| host(a, b) + int(c)));
    };
    let mut add = |plain, adding, host| with_and_without_addend(plain, adding, host);
    for (y, m) in [("b", 0), ("t", 1)] {
        for (x, n) in [("b", 0), ("t", 1)] {
            add(format!("smul{x}{y}"), format!("smla{x}{y}"), std::rc::Rc::new(move |a, b| half(a, n) * half(b, m)));
        }
        add(format!("smulw{y}"), format!("smlaw{y}"), std::rc::Rc::new(move |a, b| (int(a) * half(b, m)) >> 16));
    }
    let duals = [("a", 1), ("s", -1)].map(|sign| [(sign, "", 0), (sign, "x", 1)]).concat();
    let dual = |a, b, sign: i64, first: u32| half(a, 0) * half(b, first) + sign * half(a, 1) * half(b, 1 - first);
    for &((k, sign), x, first) in &duals {
        add(format!("smu{k}d{x}"), format!("sml{k}d{x}"), std::rc::Rc::new(move |a, b| dual(a, b, sign, first)));
    }
    let roundings = [("", 0), ("r", 1 << 31)];
    for (r, round) in roundings {
        add(format!("smmul{r}"), format!("smmla{r}"), std::rc::Rc::new(move |a, b| (int(a) * int(b) + round) >> 32));
    }
    for (r, round) in roundings {
        let host = move |[a, b, c]: Row| (int(c) << 32).wrapping_add(round - int(a) * int(b)) >> 32;
        cases.push(signed_word(&format!("%smmls{r}(a, b, c)"), host));
    }
    for ((k, sign), x, first) in duals {
        let call = format!("%sml{k}ld{x}(a, b, %zx64(c ^ b) << 32 | %zx64(c))");
        let host = move |[a, b, c]: Row| (((c ^ b) << 32 | c) as i64).wrapping_add(dual(a, b, sign, first));
        cases.push(case(&format!("{call} ^ {call} >> 63"), 64, move |row| (host(row) ^ host(row) >> 63) as u64));
    }
    cases
}

fn saturating_cases() -> Vec<Case> {
    let saturated = |number| clamp(number, 32, true);
    let mut cases = vec![
        signed_word("%qadd(a, b)", move |[a, b, _]| saturated(int(a) + int(b))),
        signed_word("%qsub(a, b)", move |[a, b, _]| saturated(int(a) - int(b))),
        signed_word("%qdbl(a)", move |[a, ..]| saturated(2 * int(a))),
        word("%qadd(%qdbl(b), a)", move |[a, b, _]| saturated(int(a) + saturated(2 * int(b)))),
        word("%qsub(a, %qdbl(b))", move |[a, b, _]| saturated(int(a) - saturated(2 * int(b)))),
        word("%qsub(%qdbl(b), a)", move |[a, b, _]| saturated(saturated(2 * int(b)) - int(a))),
        word("%ssat(%shra(a, 15), 16)", |[a, ..]| clamp(int(a) >> 15, 16, true)),
        word("%ssat(a >> 15, 16)", |[a, ..]| clamp(a as i64 >> 15, 16, true)),
        word("%usat(a << 3, 9)", |[a, ..]| clamp(int(a << 3), 9, false)),
    ];
    for (signed, prefix) in [(true, "s"), (false, "u")] {
        for bits in [0, 8, 31].map(|bits| bits + u32::from(signed)) {
            cases.push(signed_word(&format!("%{prefix}sat(a, {bits})"), move |[a, ..]| clamp(int(a), bits, signed)));
            let bits = bits.min(15 + u32::from(signed));
            let host = move |[a, ..]: Row| pack(16, |index| clamp(half(a, index), bits, signed));
            cases.push(word(&format!("%{prefix}sat16(a, {bits})"), host));
        }
    }
    cases
}

fn packing_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (bt, tb) in [(0, 0), (5, 16), (16, 20), (31, 32)] {
        cases.push(word(&format!("%pkhbt(a, b, {bt})"), move |[a, b, _]| {
            pack(16, |at| half([a, b << bt][at as usize], at))
        }));
        let host = move |[a, b, _]: Row| pack(16, |at| half([(int(b) >> tb) as u64, a][at as usize], at));
        cases.push(word(&format!("%pkhtb(a, b, {tb})"), host));
    }
    for (signed, prefix) in [(true, "s"), (false, "u")] {
        for (operand, first) in [("b", 0), ("%rotr(b, 8)", 1)] {
            let byte = move |b, index| lane(b, 8, first + 2 * index, signed);
            cases.push(word(&format!("%{prefix}xtb16({operand})"), move |[_, b, _]| pack(16, |at| byte(b, at))));
            let host = move |[a, b, _]: Row| pack(16, |at| half(a, at) + byte(b, at));
            cases.push(word(&format!("%{prefix}xtab16(a, {operand})"), host));
        }
    }
    cases
}

/// Words whose bytes, whose halves or which themselves are at edges, and often equal or opposite to another's.
fn operands(random: &mut Random) -> Row {
    let width = 8 << random.below(3);
    (0..32 / width).fold([0; 3], |words, _| {
        let mut lanes = random.integers(width);
        for lane in &mut lanes {
            if random.below(4) == 0 {
                *lane = mask(width - 1) + u64::from(random.below(2));
            }
        }
        if random.below(8) == 0 {
            lanes[1] = (!lanes[0]).wrapping_add(random.below(2).into()) & mask(width);
        }
        [0, 1, 2].map(|at| words[at] << width | lanes[at])
    })
}

#[test]
fn operators() {
    let cases =
        Vec::from_iter([parallel_cases(), product_cases(), saturating_cases(), packing_cases()].into_iter().flatten());
    run_as("dsp", ("bits", 32), &cases, operands, &[("mps2-an386", &["-O2"]), ("mps2-an385", &["-O1"])]);
}
