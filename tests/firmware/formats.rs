//! `print` against Rust's `format!`, whose notation it has.

use crate::linking::Firmware;
use crate::rng::{Rng, setting};
use crate::workspace::{M4_BOARD, Workspace};

#[derive(Clone, Copy)]
struct Style {
    alignment: &'static str,
    has_zeros: bool,
    width: usize,
}

/// Formats a value in a style. Rust takes only the numbers of a format as it runs.
macro_rules! styled {
    ($style:expr, $end:literal, $value:expr $(, $places:ident)?) => {{
        let Style { alignment, has_zeros, width } = $style;
        match (alignment, has_zeros) {
            ("<", false) => format!(concat!("{0:<1$", $end, "}"), $value, width $(, $places)?),
            (">", false) => format!(concat!("{0:>1$", $end, "}"), $value, width $(, $places)?),
            (_, false) => format!(concat!("{0:1$", $end, "}"), $value, width $(, $places)?),
            ("<", true) => format!(concat!("{0:<01$", $end, "}"), $value, width $(, $places)?),
            (">", true) => format!(concat!("{0:>01$", $end, "}"), $value, width $(, $places)?),
            (_, true) => format!(concat!("{0:01$", $end, "}"), $value, width $(, $places)?),
        }
    }};
}

/// A program that prints tables of values, and the lines that it should print.
struct Script {
    rng: Rng,
    tables: String,
    loops: String,
    /// Each with its format.
    lines: Vec<(String, String)>,
}

impl Script {
    fn new(seed: u64) -> Self {
        let mut script = Self { rng: Rng::new(seed), tables: String::new(), loops: String::new(), lines: vec![] };
        for bits in [8, 16, 32, 64] {
            script.integers(bits, false);
            script.integers(bits, true);
        }
        script.floats(32);
        script.floats(64);
        script.texts();
        script
    }

    /// Prints each value with each ending of a format, with no style and with a random one. `read` sets `v` from `held`.
    fn add<T>(
        &mut self,
        (ty, read): (&str, &str),
        values: &[(String, T)],
        endings: &[String],
        wanted: impl Fn(&T, Style, &str) -> String,
    ) {
        let (name, items) = (self.lines.len(), Vec::from_iter(values.iter().map(|value| &*value.0)).join(", "));
        self.tables += &format!("const {ty} table{name}[] = {{ {items} }};\n");
        self.tables += &format!("static noinline show{name}({ty} held) {{\n  {read};\n");
        self.loops += &format!("  for (W_ i = 0; i < {}; i += 1) {{ show{name}(table{name}[i]); }}\n", values.len());
        let mut formats = vec![];
        for ending in endings {
            let (alignment, has_zeros) = (*self.rng.pick(&["", "", "<", ">"]), self.rng.below(2) == 0);
            let most = *self.rng.pick(&[14, 14, 14, 70]);
            let width = 1 + self.rng.below(most);
            let zero = if has_zeros { "0" } else { "" };
            formats.push((format!("{{:{ending}}}"), Style { alignment: "", has_zeros: false, width: 0 }, ending));
            formats.push((
                format!("{{:{alignment}{zero}{width}{ending}}}"),
                Style { alignment, has_zeros, width },
                ending,
            ));
        }
        self.tables.extend(formats.iter().map(|format| format!("  print(\"[{}]\\n\", v);\n", format.0)));
        self.tables += "}\n";
        for (text, value) in values {
            let line = |(format, style, ending): &(String, Style, &String)| {
                (format!("[{}]", wanted(value, *style, ending)), format!("{format} after `{read}` of {text}"))
            };
            self.lines.extend(formats.iter().map(line));
        }
    }

    fn integers(&mut self, bits: u32, is_signed: bool) {
        let (mask, ty) = (u64::MAX >> (64 - bits), format!("{}{bits}", if is_signed { "int" } else { "bits" }));
        let ten = 10u64.pow(self.rng.below(mask.ilog10() as usize + 1) as u32);
        let mut values = vec![0, 1, 9, 10, mask, mask >> 1, (mask >> 1) + 1, ten, ten - 1, ten.wrapping_neg() & mask];
        values.extend((0..8).map(|_| (self.rng.bits() & mask) >> self.rng.below(bits as usize)));
        let values = Vec::from_iter(values.into_iter().map(|value| (format!("{value:#x}"), value)));
        let endings = ["", "", "", "x", "X", "b"].map(String::from);
        self.add((&ty, &format!("{ty} v = held")), &values, &endings, |&value, style, ending| match ending {
            "x" => styled!(style, "x", value),
            "X" => styled!(style, "X", value),
            "b" => styled!(style, "b", value),
            _ if is_signed => styled!(style, "", (value << (64 - bits)) as i64 >> (64 - bits)),
            _ => styled!(style, "", value),
        });
    }

    fn floats(&mut self, bits: u32) {
        let (mantissa, sign) = (if bits == 32 { 23 } else { 52 }, 1u64 << (bits - 1));
        let bits_of = |value: f64| if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() };
        let (least_normal, infinity) = (1u64 << mantissa, bits_of(f64::INFINITY));
        let mut values =
            vec![0, sign, 1, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1, !0 >> (64 - bits)];
        // Ties, runs of nines that carry, and numbers whose shortest digits lie at the edge of their interval.
        let known = [0.5, 1.5, 2.5, -0.125, 0.375, 9.5, 99.9996, -0.0004, 0.1, 0.3, 1e23, 1e7, 5e-7, f64::NEG_INFINITY];
        values.extend(known.map(bits_of));
        for _ in 0..6 {
            let power = (self.rng.bits() % (infinity >> mantissa)) << mantissa;
            let decimal = self.rng.below(100_000) as f64 / 10f64.powi(self.rng.below(8) as i32);
            let dyadic = (self.rng.bits() >> 40 >> self.rng.below(20)) as f64 / f64::from(1 << self.rng.below(8));
            values.extend([power, self.rng.bits() >> (64 - bits), bits_of(decimal), bits_of(-dyadic)]);
        }
        let values = Vec::from_iter(values.into_iter().map(|value| (format!("{value:#x}"), value)));
        let endings =
            [String::new(), ".0".into(), format!(".{}", 1 + self.rng.below(3)), format!(".{}", self.rng.below(60))];
        let read = format!("float{bits} v = %w2f_bitcast(held)");
        self.add((&format!("bits{bits}"), &read), &values, &endings, |&value, style, ending| {
            match (ending.strip_prefix('.').map(|digits| digits.parse::<usize>().unwrap()), bits) {
                (None, 32) => styled!(style, "", f32::from_bits(value as u32)),
                (None, _) => styled!(style, "", f64::from_bits(value)),
                (Some(places), 32) => styled!(style, ".2$", f32::from_bits(value as u32), places),
                (Some(places), _) => styled!(style, ".2$", f64::from_bits(value), places),
            }
        });
    }

    fn texts(&mut self) {
        let texts = ["", "a", "{}", "température", "a text that is longer than most widths"]
            .map(|it| (format!("\"{it}\""), it));
        let endings = ["", "", "s", "s", "s"].map(String::from);
        self.add(("W_", "bits8 *v = held"), &texts, &endings, |text, style, _| styled!(style, "", text));
        let letters = ['a', ' ', '~'].map(|letter| (format!("'{letter}'"), letter));
        self.add(("bits8", "bits8 v = held"), &letters, &["c"; 5].map(String::from), |it, style, _| {
            styled!(style, "", it)
        });
    }

    fn source(&self, head: &str) -> String {
        format!("{}{head}() {{\n{}}}\n", self.tables, self.loops)
    }

    fn check(&self, output: &str) {
        let mut printed = output.lines();
        self.lines.iter().for_each(|(line, origin)| assert_eq!(printed.next(), Some(&**line), "{origin}"));
        assert_eq!(printed.next(), None);
    }
}

fn check_image(seed: u64, board: &str, flags: &str) {
    let (folder, script) = (Workspace::new(), Script::new(setting("CMMC_SEED", 0) + seed));
    folder.write("a.cmm", script.source("main")).succeed(&format!("cmmc a.cmm --board {board} {flags}"));
    script.check(&folder.boot("a.elf", board).1);
}

#[test]
fn print_agrees_with_rust_with_no_fpu() {
    check_image(0, "mps2-an385", "-Os");
}

#[test]
fn print_agrees_with_rust_with_an_fpu() {
    check_image(1, M4_BOARD, "-O2 -mfloat-abi=hard");
}

const HOST: &str = r#"#include "board.h"
#include "cmm_runtime.h"
void show(void);
void cmm_write(const char *text, size_t length) { while (length--) board_print((char[]){*text++, 0}); }
void cmm_exit(int status) { board_exit(status); }
int main(void) { show(); }
"#;

#[test]
fn print_agrees_with_rust_through_the_archive() {
    let (firmware, script) = (Firmware::m4(&[]), Script::new(setting("CMMC_SEED", 0) + 2));
    firmware.folder.write("a.cmm", script.source("foreign \"C\" show")).write("host.c", HOST);
    firmware.folder.succeed("cmmc -c -O1 a.cmm -mcpu=cortex-m4 && cmmc runtime -mcpu=cortex-m4 -o .");
    script.check(&firmware.output_with("host.c", "a.o libcmmrt.a"));
}

#[test]
fn an_image_holds_only_the_formats_that_it_uses() {
    let folder = Workspace::new();
    for (format, ty, wanted) in [
        ("{}", "int32", ""),
        ("{:c}", "W_", ""),
        ("{:5}", "W_", "format_u32"),
        ("{:08x}", "int32", "format_bits32"),
        ("{}", "int64", "format_i64"),
        ("{:9s}", "W_", "format_text"),
        ("{:.2}", "float32", "format_f32 print_float32"),
        ("{}", "float64", "format_shortest_f64 print_float64"),
    ] {
        // At -O0 each procedure keeps its symbol.
        folder.write("a.cmm", format!("static {ty} x; main() {{ print(\"{format}\", x); }}")).succeed("cmmc -O0 a.cmm");
        let symbols = folder.succeed("arm-none-eabi-nm -j a.elf");
        let names = symbols.lines().filter_map(|name| name.trim_start_matches("__cmm1_").split('.').next());
        let mut held = Vec::from_iter(
            names.filter(|name| name.starts_with("format_") || ["print_float32", "print_float64"].contains(name)),
        );
        held.sort_unstable();
        held.dedup();
        assert_eq!(held.join(" "), wanted, "{format} of {ty}");
    }
}
