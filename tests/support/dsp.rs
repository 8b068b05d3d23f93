//! The DSP operators and their plain spellings, each with a model on whole numbers.

use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    Bits32,
    Int32,
    /// Its third operand has 64 bits too.
    Int64,
}

type Operands = [u64; 4];

pub struct Formula {
    /// An expression of the words `$0` to `$3`, or of the first few.
    pub text: String,
    pub gives: Gives,
    /// Right in as many bits as the result has.
    pub model: Box<dyn Fn(Operands) -> i64 + Send + Sync>,
}

impl Formula {
    pub fn spelled(&self, operands: &[impl AsRef<str>]) -> String {
        let filled = |text: String, (index, operand): (usize, &str)| text.replace(&format!("${index}"), operand);
        operands.iter().map(AsRef::as_ref).enumerate().fold(self.text.clone(), filled)
    }
}

pub static FORMULAS: LazyLock<Vec<Formula>> = LazyLock::new(|| {
    let mut all = List(Vec::new());
    for add in [List::parallel, List::products, List::saturations, List::packings, List::spellings, List::carries] {
        add(&mut all);
    }
    all.0
});

fn lane(word: u64, width: u32, index: u32, signed: bool) -> i64 {
    let bits = (word >> (width * index)) as i64 & ((1 << width) - 1);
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
    (0..32 / width).map(|index| (lane(index) & ((1 << width) - 1)) << (width * index)).sum()
}

/// Each text is made by `format!`, and each model is a closure of the four operands.
macro_rules! add {
    ($list:expr, $gives:ident, $text:literal, |$operands:pat_param| $model:expr) => {
        $list.0.push(Formula { text: format!($text), gives: Gives::$gives, model: Box::new(move |$operands| $model) })
    };
}

struct List(Vec<Formula>);

#[rustfmt::skip]
impl List {
    fn parallel(&mut self) {
        for name in ["add8", "sub8", "add16", "sub16", "asx", "sax"] {
            let width = if name.ends_with('8') { 8 } else { 16 };
            let outcome = move |a, b, at, signed| {
                let other = if name.ends_with('x') { 1 - at } else { at };
                let adds = name.starts_with("add") || (name, at) == ("asx", 1) || (name, at) == ("sax", 0);
                lane(a, width, at, signed) + lane(b, width, other, signed) * if adds { 1 } else { -1 }
            };
            for prefix in ["s", "q", "sh", "u", "uq", "uh"] {
                let signed = !prefix.starts_with('u');
                let finish = move |number: i64| match prefix {
                    "q" | "uq" => clamp(number, width, signed),
                    "sh" | "uh" => number.div_euclid(2),
                    _ => number,
                };
                add!(self, Bits32, "%{prefix}{name}($0, $1)",
                    |[a, b, ..]| pack(width, |at| finish(outcome(a, b, at, signed))));
            }
            for (prefix, signed) in [("s", true), ("u", false)].into_iter().filter(|_| !name.ends_with('x')) {
                let least = if !signed && name.starts_with("add") { 1 << width } else { 0 };
                add!(self, Bits32, "%{prefix}{name}_sel($0, $1, $2, $3)", |[a, b, x, y]| {
                    pack(width, |at| lane(if outcome(a, b, at, signed) >= least { x } else { y }, width, at, false))
                });
            }
        }
        let distance = |a, b| (0..4).map(|at| (lane(a, 8, at, false) - lane(b, 8, at, false)).abs()).sum::<i64>();
        add!(self, Bits32, "%usad8($0, $1)", |[a, b, ..]| distance(a, b));
        add!(self, Bits32, "%usada8($0, $1, $2)", |[a, b, c, _]| distance(a, b) + int(c));
    }

    fn products(&mut self) {
        for (y, m) in [("b", 0), ("t", 1)] {
            for (x, n) in [("b", 0), ("t", 1)] {
                add!(self, Int32, "%smul{x}{y}($0, $1)", |[a, b, ..]| half(a, n) * half(b, m));
                add!(self, Int32, "%smla{x}{y}($0, $1, $2)", |[a, b, c, _]| half(a, n) * half(b, m) + int(c));
                add!(self, Int64, "int64(%smul{x}{y}($0, $1)) + $2",
                    |[a, b, c, _]| (c as i64).wrapping_add(half(a, n) * half(b, m)));
            }
            add!(self, Int32, "%smulw{y}($0, $1)", |[a, b, ..]| (int(a) * half(b, m)) >> 16);
            add!(self, Int32, "%smlaw{y}($0, $1, $2)", |[a, b, c, _]| ((int(a) * half(b, m)) >> 16) + int(c));
        }
        for (k, sign, x, first) in [("a", 1, "", 0), ("a", 1, "x", 1), ("s", -1, "", 0), ("s", -1, "x", 1)] {
            let dual = move |a, b| half(a, 0) * half(b, first) + sign * half(a, 1) * half(b, 1 - first);
            add!(self, Int32, "%smu{k}d{x}($0, $1)", |[a, b, ..]| dual(a, b));
            add!(self, Int32, "%sml{k}d{x}($0, $1, $2)", |[a, b, c, _]| dual(a, b) + int(c));
            add!(self, Int32, "%smu{k}d{x}($0, $1) + $2", |[a, b, c, _]| dual(a, b) + int(c));
            add!(self, Int64, "%sml{k}ld{x}($0, $1, $2)", |[a, b, c, _]| (c as i64).wrapping_add(dual(a, b)));
        }
        for (r, round) in [("", 0), ("r", 1 << 31)] {
            add!(self, Int32, "%smmul{r}($0, $1)", |[a, b, ..]| (int(a) * int(b) + round) >> 32);
            add!(self, Int32, "%smmla{r}($0, $1, $2)",
                |[a, b, c, _]| (int(c) << 32).wrapping_add(round + int(a) * int(b)) >> 32);
            add!(self, Int32, "%smmls{r}($0, $1, $2)",
                |[a, b, c, _]| (int(c) << 32).wrapping_add(round - int(a) * int(b)) >> 32);
        }
    }

    fn saturations(&mut self) {
        let saturated = |number| clamp(number, 32, true);
        add!(self, Int32, "%qadd($0, $1)", |[a, b, ..]| saturated(int(a) + int(b)));
        add!(self, Int32, "%qsub($0, $1)", |[a, b, ..]| saturated(int(a) - int(b)));
        add!(self, Int32, "%qdbl($0)", |[a, ..]| saturated(2 * int(a)));
        add!(self, Int32, "%qadd(%qdbl($1), $0)", |[a, b, ..]| saturated(int(a) + saturated(2 * int(b))));
        add!(self, Int32, "%qsub($0, %qdbl($1))", |[a, b, ..]| saturated(int(a) - saturated(2 * int(b))));
        add!(self, Int32, "%qsub(%qdbl($1), $0)", |[a, b, ..]| saturated(saturated(2 * int(b)) - int(a)));
        add!(self, Int32, "%ssat(%shra($0, 15), 16)", |[a, ..]| clamp(int(a) >> 15, 16, true));
        add!(self, Int32, "%ssat($0 >> 15, 16)", |[a, ..]| clamp(a as i64 >> 15, 16, true));
        add!(self, Bits32, "%usat($0 << 3, 9)", |[a, ..]| clamp(int(a << 3), 9, false));
        for (signed, unsigned) in [(1, 0), (9, 8), (32, 31)] {
            add!(self, Int32, "%ssat($0, {signed})", |[a, ..]| clamp(int(a), signed, true));
            add!(self, Bits32, "%usat($0, {unsigned})", |[a, ..]| clamp(int(a), unsigned, false));
            let (signed, unsigned) = (signed.min(16), unsigned.min(15));
            add!(self, Bits32, "%ssat16($0, {signed})", |[a, ..]| pack(16, |at| clamp(half(a, at), signed, true)));
            add!(self, Bits32, "%usat16($0, {unsigned})", |[a, ..]| pack(16, |at| clamp(half(a, at), unsigned, false)));
        }
    }

    fn packings(&mut self) {
        for (left, right) in [(0, 0), (5, 16), (16, 20), (31, 32)] {
            add!(self, Bits32, "%pkhbt($0, $1, {left})",
                |[a, b, ..]| pack(16, |at| half([a, b << left][at as usize], at)));
            add!(self, Bits32, "%pkhtb($0, $1, {right})",
                |[a, b, ..]| pack(16, |at| half([(int(b) >> right) as u64, a][at as usize], at)));
        }
        for (signed, prefix) in [(true, "s"), (false, "u")] {
            for (operand, first) in [("$0", 0), ("%rotr($0, 8)", 1)] {
                let byte = move |a, at| lane(a, 8, first + 2 * at, signed);
                add!(self, Bits32, "%{prefix}xtb16({operand})", |[a, ..]| pack(16, |at| byte(a, at)));
                add!(self, Bits32, "%{prefix}xtab16($1, {operand})",
                    |[a, b, ..]| pack(16, |at| half(b, at) + byte(a, at)));
            }
        }
    }

    fn spellings(&mut self) {
        let [low_a, low_b, top_a, top_b] = ["%sx32(%lobits16($0))", "%sx32(%lobits16($1))", "%shra($0, 16)", "%shra($1, 16)"];
        add!(self, Bits32, "$1 - {top_a} * 3329 ^ {top_a} * {low_b}",
            |[a, b, ..]| (int(b) - half(a, 1) * 3329) ^ (half(a, 1) * half(b, 0)));
        add!(self, Bits32, "$1 - {low_a} * -32768", |[a, b, ..]| int(b) + half(a, 0) * 32768);
        add!(self, Int32, "$1 - %smulbb($0, 0x18000) - %smultb($0, 0x1fffb)",
            |[a, b, ..]| int(b) + half(a, 0) * 32768 + half(a, 1) * 5);
        add!(self, Bits32, "(%shra($1 * {top_a}, 16) + 8) * 3329",
            |[a, b, ..]| (half((int(b) * half(a, 1)) as u64, 1) + 8) * 3329);
        add!(self, Bits32, "$2 - {low_a} * {top_b} + {low_b} * {top_a}",
            |[a, b, c, _]| int(c) - half(a, 0) * half(b, 1) + half(b, 0) * half(a, 1));
        add!(self, Bits32, "$1 + {top_a} * 77 - {low_a} * 1000",
            |[a, b, ..]| int(b) + half(a, 1) * 77 - half(a, 0) * 1000);
        add!(self, Int64, "int64($2) + %sx64({low_a} * {top_b}) + %sx64({top_a}) * %sx64({low_b})",
            |[a, b, c, _]| (c as i64).wrapping_add(half(a, 0) * half(b, 1) + half(a, 1) * half(b, 0)));
        add!(self, Bits32, "$2 + %lobits32(%sx64($0) * %sx64($1) + 0x80000000 >> 32)",
            |[a, b, c, _]| int(c) + ((int(a) * int(b) + (1 << 31)) >> 32));
        add!(self, Bits32, "$0 >> 7 & 0xffff | $1 & 0xffff0000",
            |[a, b, ..]| pack(16, |at| half([a >> 7, b][at as usize], at)));
        add!(self, Bits32, "$0 - $1 & 0xffff | ($0 >> 16) - ($1 >> 16) << 16",
            |[a, b, ..]| pack(16, |at| half(a, at) - half(b, at)));
        let sum = "%sx64($0) + %sx64($1)";
        add!(self, Bits32, "%lobits32(%select(%gt({sum}, 0x7fffffff), 0x7fffffff, %select(%lt({sum}, -0x80000000), -0x80000000, {sum})))",
            |[a, b, ..]| clamp(int(a) + int(b), 32, true));
    }

    /// Each sense of the carry flag, as a mask, as a word and as a term.
    fn carries(&mut self) {
        type Holds = fn(u64, u64) -> bool;
        let tests: [(&str, Holds); 8] = [
            ("$0 < $1", |a, b| a < b), ("$0 >= $1", |a, b| a >= b), ("$0 > $1", |a, b| a > b), ("$0 <= 255", |a, _| a <= 255),
            ("$0 < 0x7fff", |a, _| a < 0x7fff), ("$0 == 0", |a, _| a == 0), ("$0 != 0", |a, _| a != 0),
            ("%zx64($0) * 3 < %zx64($1) << 1", |a, b| 3 * a < 2 * b),
        ];
        for (test, holds) in tests {
            let bit = move |a, b| i64::from(holds(a, b));
            add!(self, Bits32, "$1 & -({test})", |[a, b, ..]| int(b) * bit(a, b));
            add!(self, Bits32, "$1 & ({test}) - 1", |[a, b, ..]| int(b) * (1 - bit(a, b)));
            add!(self, Bits32, "$1 + $2 + ({test})", |[a, b, c, _]| int(b) + int(c) + bit(a, b));
            add!(self, Bits32, "$1 - $2 - ({test})", |[a, b, c, _]| int(b) - int(c) - bit(a, b));
        }
    }
}
