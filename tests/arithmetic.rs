//! Every operator at every type, run under QEMU against the host's arithmetic.
//!
//! Each operator meets a table of seeded operands, rich in edges, ties and cancellation. Some rows are also written
//! out with one or all operands as literals, which lowering treats differently. `ROWS` and `SEED` give other tables.

#[path = "arithmetic/dsp.rs"]
mod dsp;
mod support;

use std::fmt::Write;
use std::process::Command;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use support::{boot, cmmc, project, succeed};

/// The operands a, b and c.
type Row = [u64; 3];

/// Sets `r`, an integer of `bits` bits.
struct Case {
    statement: String,
    bits: u32,
    host: Box<dyn Fn(Row) -> u64>,
}

fn case(expression: &str, bits: u32, host: impl Fn(Row) -> u64 + 'static) -> Case {
    Case { statement: format!("r = {expression};"), bits, host: Box::new(host) }
}

fn mask(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - bits)
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

struct Random(Xoshiro256PlusPlus);

impl Random {
    fn below(&mut self, limit: u32) -> u32 {
        self.0.next_u32() % limit
    }

    fn pattern(&mut self, bits: u32) -> u64 {
        let (noise, cut, other_cut) = (self.0.next_u64(), self.below(bits + 1), self.below(bits + 1));
        let pattern = match self.below(7) {
            0 => u64::from(self.below(4)),
            1 => mask(cut).wrapping_add(self.below(3).into()),
            2 => mask(cut) ^ mask(other_cut),
            3 => noise & mask(cut),
            4 => noise & !mask(cut),
            _ => noise,
        };
        (if self.below(3) == 0 { !pattern } else { pattern }) & mask(bits)
    }

    fn integers(&mut self, bits: u32) -> Row {
        let [a, b, c] = [(); 3].map(|()| self.pattern(bits));
        let near = |x: u64, step: u32| x.wrapping_add(step.into()).wrapping_sub(1) & mask(bits);
        match self.below(8) {
            0 => [a, near(a, self.below(3)), c],
            1 => [near(b.wrapping_mul(c & mask(b.leading_zeros())), self.below(3)), b, c],
            _ => [a, b, c],
        }
    }

    fn floats(&mut self, bits: u32, product: fn(u64, u64) -> u64) -> Row {
        let fraction = if bits == 32 { 23 } else { 52 };
        let top = mask(bits - 1 - fraction) as u32;
        let mut last = self.below(top);
        let mut row = [(); 3].map(|()| {
            last = match self.below(10) {
                0 => [0, 0, 1, top - 1, top][self.below(5) as usize],
                1 | 2 => top / 2 + self.below(70) - 4,
                3 => (top / 2 + self.below(320)).saturating_sub(160),
                4 => (top / 2 + self.below(bits)).abs_diff(last + bits - 2),
                5 | 6 => (last + self.below(2 * bits)).saturating_sub(bits),
                7 => last,
                _ => self.below(top),
            }
            .min(top);
            let significand = if self.below(8) == 0 { 0 } else { self.pattern(fraction) };
            u64::from(self.below(2)) << (bits - 1) | u64::from(last) << fraction | significand
        });
        let nudge = u64::from(self.below(4)) | u64::from(self.below(2)) << (bits - 1);
        match self.below(8) {
            0 => row[1] = row[0] ^ nudge,
            1 | 2 => row[2] = product(row[0], row[1]) ^ nudge,
            3 => row[0] = product(row[1], row[1]) ^ nudge,
            _ => {}
        }
        row
    }
}

#[rustfmt::skip]
fn integer_cases(w: u32) -> Vec<Case> {
    let signed = move |x: u64| i128::from((x << (64 - w)) as i64 >> (64 - w));
    let quot = move |a, b| signed(a).checked_div(signed(b)).unwrap_or(0) as u64;
    let rem = move |a, b| signed(a).checked_rem(signed(b)).map_or(a, |rest| rest as u64);
    let rotl = move |a: u64, count: u64| a << (count % u64::from(w)) | a.unbounded_shr(w - count as u32 % w);
    let count = move |b: u64| b % u64::from(w);
    let mut cases = vec![
        case("a + b", w, |[a, b, _]| a.wrapping_add(b)),
        case("a - b", w, |[a, b, _]| a.wrapping_sub(b)),
        case("a * b + c", w, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        case("(-a) & b | ~c ^ a", w, |[a, b, c]| a.wrapping_neg() & b | !c ^ a),
        case("a / b", w, |[a, b, _]| a.checked_div(b).unwrap_or(0)),
        case("a % b", w, |[a, b, _]| a.checked_rem(b).unwrap_or(a)),
        case("%quot(a, b)", w, move |[a, b, _]| quot(a, b)),
        case("%rem(a, b)", w, move |[a, b, _]| rem(a, b)),
        case("%mulmayoflo(a, b) != 0", 32, move |[a, b, _]| (signed(a) * signed(b) != signed(a.wrapping_mul(b))).into()),
        case(&format!("a << b % {w}"), w, move |[a, b, _]| a << count(b)),
        case(&format!("a >> b % {w}"), w, move |[a, b, _]| a >> count(b)),
        case(&format!("%shra(a, b % {w})"), w, move |[a, b, _]| (signed(a) >> count(b)) as u64),
        case("%rotl(a, b)", w, move |[a, b, _]| rotl(a, b)),
        case("%rotr(a, b)", w, move |[a, b, _]| rotl(a, b.wrapping_neg())),
        case("%clz(a)", w, move |[a, ..]| (a.leading_zeros() - (64 - w)).into()),
        case("%ctz(a)", w, move |[a, ..]| a.trailing_zeros().min(w).into()),
        case("%popcnt(a)", w, |[a, ..]| a.count_ones().into()),
        case("%bswap(a)", w, move |[a, ..]| a.swap_bytes() >> (64 - w)),
        case("%rbit(a)", w, move |[a, ..]| a.reverse_bits() >> (64 - w)),
        case("%select(a, b, c)", w, |[a, b, c]| if a != 0 { b } else { c }),
        case("(a == b) + 2 * (a != b) + 4 * (a < b) + 8 * (a <= b) + 16 * (a > b) + 32 * (a >= b)", 32, |[a, b, _]| order(a, b)),
        case("%eq(a, b) + 2 * %ne(a, b) + 4 * %lt(a, b) + 8 * %le(a, b) + 16 * %gt(a, b) + 32 * %ge(a, b)", 32,
            move |[a, b, _]| order(signed(a), signed(b))),
        case("%sx16(a)", 16, move |[a, ..]| signed(a) as u64),
        case("%sx64(a) * %sx64(b) + %sx64(c)", 64, move |[a, b, c]| (signed(a) * signed(b) + signed(c)) as u64),
        case("%zx64(a) * %zx64(b) + %zx64(c) + %zx64(a)", 64, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c).wrapping_add(a)),
        case("%zx64(a) + %zx64(b) + %zx64(c < a)", 64, |[a, b, c]| a.wrapping_add(b).wrapping_add((c < a).into())),
        case("%f2w_bitcast(%i2f32(a))", 32, move |[a, ..]| (signed(a) as f32).to_bits().into()),
        case("%f2w_bitcast(%i2f64(a))", 64, move |[a, ..]| (signed(a) as f64).to_bits()),
    ];
    for d in [7, 10, mask(w) / 3, mask(w) - 2] {
        cases.push(case(&format!("a / {d}"), w, move |[a, ..]| a / d));
        cases.push(case(&format!("%rem(a, {d})"), w, move |[a, ..]| rem(a, d)));
    }
    let mut prim = |results: &str, call: &str, host: Box<dyn Fn(Row) -> u64>| {
        let statement = format!("bits{w} high, low, over; ({results}) = prim {call}; r = %zx64(high) << {w} | %zx64(low);");
        cases.push(Case { statement, bits: 64, host });
    };
    if w < 64 {
        prim("high, low", &format!("%mul2u_{w}(a, b)"), Box::new(|[a, b, _]| a * b));
        prim("over, high, low", &format!("%mul2_{w}(a, b)"), Box::new(move |[a, b, _]| (signed(a) * signed(b)) as u64 & mask(2 * w)));
    }
    if w == 32 {
        prim("low, high", "%addc(a, b, c & 2)", Box::new(|[a, b, c]| a + b + (c >> 1 & 1)));
        prim("low, high", "%subb(a, b, c & 1)", Box::new(|[a, b, c]| a.wrapping_sub(b + (c & 1)) & mask(33)));
        prim("high, low", "%umaal(a, b, c, a)", Box::new(|[a, b, c]| a * b + c + a));
    }
    cases
}

fn order<T: PartialOrd>(a: T, b: T) -> u64 {
    [a == b, a != b, a < b, a <= b, a > b, a >= b].iter().rev().fold(0, |bits, &holds| bits << 1 | u64::from(holds))
}

/// A float result's bits. Which NaN comes out is not fixed, so all count as all ones.
macro_rules! float_case {
    ($operand:ty, $result:ty, $statement:expr, $host:expr) => {{
        let (bits, host): (u32, fn($operand, $operand, $operand) -> $result) = (8 * size_of::<$result>() as u32, $host);
        let host = move |row: Row| {
            let [a, b, c] = row.map(|bits| <$operand>::from_bits(bits as _));
            Some(host(a, b, c)).filter(|x| !x.is_nan()).map_or(u64::MAX, |x| x.to_bits().into())
        };
        let statement = format!("float{bits} x; {}; r = %select(x == x, %f2w_bitcast(x), -1);", $statement);
        Case { statement, bits, host: Box::new(host) }
    }};
}

#[rustfmt::skip]
macro_rules! float_cases {
    ($f:ty, $w:literal) => {{
        let float = |bits: u64| <$f>::from_bits(bits as _);
        vec![
            float_case!($f, $f, "x = a + b", |a, b, _| a + b),
            float_case!($f, $f, "x = a - b", |a, b, _| a - b),
            float_case!($f, $f, "x = a * b", |a, b, _| a * b),
            float_case!($f, $f, "x = a / b", |a, b, _| a / b),
            float_case!($f, $f, "x = a * b + c", |a, b, c| a * b + c),
            float_case!($f, $f, "x = %fmadd(a, b, c)", |a, b, c| a.mul_add(b, c)),
            float_case!($f, $f, "x = %fmsub(a, b, c)", |a, b, c| a.mul_add(b, -c)),
            float_case!($f, $f, "x = %fnmadd(a, b, c)", |a, b, c| (-a).mul_add(b, c)),
            float_case!($f, $f, "x = %fnmsub(a, b, c)", |a, b, c| (-a).mul_add(b, -c)),
            float_case!($f, $f, concat!("(x) = prim %sqrt", $w, "f(a)"), |a, _, _| a.sqrt()),
            float_case!($f, $f, concat!("(x) = prim %fabs", $w, "f(a); x = -x"), |a, _, _| -a.abs()),
            float_case!($f, $f, "x = %fmin(a, b)", |a, b, _| if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_lt() { a } else { b }),
            float_case!($f, $f, "x = %fmax(a, b)", |a, b, _| if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_gt() { a } else { b }),
            float_case!($f, f32, "x = %f2f32(a)", |a, _, _| a as f32),
            float_case!($f, f64, "x = %f2f64(a)", |a, _, _| a as f64),
            case("(a == b) + 2 * (a != b) + 4 * (a < b) + 8 * (a <= b) + 16 * (a > b) + 32 * (a >= b)", 32,
                move |[a, b, _]| order(float(a), float(b))),
            case("%f2i8(a)", 8, move |[a, ..]| float(a) as i8 as u64),
            case("%f2i16(a)", 16, move |[a, ..]| float(a) as i16 as u64),
            case("%f2i32(a)", 32, move |[a, ..]| float(a) as i32 as u64),
            case("%f2i64(a)", 64, move |[a, ..]| float(a) as i64 as u64),
        ]
    }};
}

/// How many rows of each case are written out with literals.
const LITERAL_ROWS: usize = 9;

const PRELUDE: &str = r#"
#ifdef OBJECT
#define BOARD(name) foreign "C" board_##name
#define print_str print
#define MAIN foreign "C" main
#else
#define BOARD(name) call name
#define MAIN main
#endif
#define DO(name) BOARD(name)

static show(W_ text, bits64 x) {
  DO(print_str)(text); DO(print_hex)(%lobits32(x >> 32)); DO(print_hex)(%lobits32(x));
}
static noinline expect(W_ name, W_ row, bits64 got, bits64 wanted) {
  if (got == wanted) { return (); }
  DO(print_str)(name);
  for (W_ i = 0; i < 3; i += 1) { call show(" of ", bits64[operands + 24 * row + 8 * i]); }
  call show(" gave ", got); call show(" and not ", wanted);
  DO(exit)(1);
}
"#;

fn program(ty: &str, bits: u32, rows: &[Row], cases: &[Case]) -> String {
    let table = |name: &str, values: &[u64]| {
        format!("section \"rodata\" {{ {name}: bits64[] {{ {} }}; }}\n", {
            values.iter().map(|value| format!("{value:#x}")).collect::<Vec<_>>().join(", ")
        })
    };
    let mut text = table("operands", rows.as_flattened()) + PRELUDE;
    let mut main = String::new();
    for (number, case) in cases.iter().enumerate() {
        let wanted: Vec<u64> = rows.iter().map(|&row| (case.host)(row) & mask(case.bits)).collect();
        let attempt = |row: &str, literals: [Option<u64>; 3]| {
            let operands =
                ["a", "b", "c"].iter().zip(literals).zip([0, 8, 16]).map(|((name, literal), offset)| match literal {
                    Some(value) if ty == "float" => format!("{name} = %w2f_bitcast({value}::bits{bits}); "),
                    Some(value) => format!("{name} = {value}; "),
                    None => format!("{name} = %volatile {ty}{bits}[operands + 24 * {row} + {offset}]; "),
                });
            let (operands, statement) = (operands.collect::<String>(), &case.statement);
            format!("{operands}{statement} call expect(name, {row}, %zx64(r), bits64[wanted{number} + 8 * {row}]);")
        };
        text += &table(&format!("wanted{number}"), &wanted);
        writeln!(text, "static noinline case{number}(W_ name) {{ {ty}{bits} a, b, c; bits{} r;", case.bits).unwrap();
        writeln!(text, "  for (W_ i = 0; i < {}; i += 1) {{ {} }}", rows.len(), attempt("i", [None; 3])).unwrap();
        for (row, &[a, b, c]) in rows.iter().enumerate().cycle().skip(number * LITERAL_ROWS).take(LITERAL_ROWS) {
            let literals = [[Some(a), Some(b), Some(c)], [None, Some(b), None], [Some(a), None, None]][row % 3];
            writeln!(text, "  {}", attempt(&row.to_string(), literals)).unwrap();
        }
        text += "}\n";
        writeln!(main, "  call case{number}({:?});", case.statement).unwrap();
    }
    text + "MAIN() {\n" + &main + "  DO(print_str)(\"all agree\");\n  return (0);\n}\n"
}

const M3: &str = "-mcpu=cortex-m3";

/// An object must link with GCC's libraries alone.
const AS_OBJECT: (&str, &[&str]) = ("mps2-an385", &["-O1", "-c"]);

type Builds<'a> = &'a [(&'a str, &'a [&'a str])];

fn run(ty: &str, bits: u32, cases: &[Case], row: impl FnMut(&mut Random) -> Row, builds: Builds) {
    run_as(&format!("{ty}{bits}"), (ty, bits), cases, row, builds);
}

fn run_as(
    name: &str,
    (ty, bits): (&str, u32),
    cases: &[Case],
    mut row: impl FnMut(&mut Random) -> Row,
    builds: Builds,
) {
    let mut random = Random(Xoshiro256PlusPlus::seed_from_u64(setting("SEED", 1)));
    let rows: Vec<Row> = (0..setting("ROWS", 2000)).map(|_| row(&mut random)).collect();
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (source, image) = (folder.join(format!("{name}.cmm")), folder.join(format!("{name}.elf")));
    std::fs::write(&source, program(ty, bits, &rows, cases)).unwrap();
    for (board, flags) in builds {
        if flags.contains(&"-c") {
            let object = image.with_extension("o");
            succeed(cmmc().args(*flags).args(["-DOBJECT", M3]).arg(&source).arg("-o").arg(&object));
            let mut link = Command::new("arm-none-eabi-gcc");
            link.current_dir(project("samples/board")).args([M3, "-mthumb", "-nostartfiles", "-Tmps2.ld", "startup.c"]);
            succeed(link.arg(&object).arg("-o").arg(&image));
        } else {
            succeed(cmmc().args(["--board", board]).args(*flags).arg(&source).arg("-o").arg(&image));
        }
        assert_eq!(boot(&image, board), (0, "all agree".into()), "{source:?} on {board} with {flags:?}");
    }
}

fn integers(bits: u32) {
    let builds: [(_, &[_]); 3] = [("mps2-an385", &["-O0"]), ("mps2-an386", &["-O2"]), AS_OBJECT];
    run("bits", bits, &integer_cases(bits), |random| random.integers(bits), &builds);
}

/// With libgcc's routines, with ours, with the single-precision FPU, and with the double-precision one.
const FLOAT_BUILDS: [(&str, &[&str]); 4] = [
    AS_OBJECT,
    ("mps2-an385", &["-O2"]),
    ("mps2-an386", &["-O1", "-mfloat-abi=softfp"]),
    ("mps2-an500", &["-O2", "-mfloat-abi=hard", "-mfpu=fpv5-d16"]),
];

#[test]
fn narrow_integers() {
    integers(8);
    integers(16);
}

#[test]
fn words() {
    integers(32);
}

#[test]
fn pairs_of_words() {
    integers(64);
}

#[test]
fn float32() {
    let product = |a, b| (f32::from_bits(a as u32) * f32::from_bits(b as u32)).to_bits().into();
    run("float", 32, &float_cases!(f32, 32), |random| random.floats(32, product), &FLOAT_BUILDS);
}

#[test]
fn float64() {
    let product = |a, b| (f64::from_bits(a) * f64::from_bits(b)).to_bits();
    run("float", 64, &float_cases!(f64, 64), |random| random.floats(64, product), &FLOAT_BUILDS);
}
