//! Damages real sources at random. The parser's own tests use this too.

use super::rng::Rng;
use std::path::{Path, PathBuf};

/// Every `.cmm` file in a folder of the project and below it, in order.
pub fn sources_under(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths = vec![];
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            paths.extend(sources_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "cmm") {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// Words that can replace one another without harming the syntax, so that the mutant reaches the later passes.
const FAMILIES: [&str; 12] = [
    "W_ bits8 bits16 bits32 bits64 float32 float64 gcptr int8 int16 int32 int64",
    "0 1 2 3 4 7 8 31 32 33 64 255 256 4095 4096 65536 0x7fffffff 0x80000000 0xffffffff 0xffffffffffffffff 1.5 \"s\"",
    "call xcall jump ccall",
    "+ - * / % & | ^ << >> < > == != <= >= && ||",
    "Sp SpLim SpTop Hp R1 R2 R10 R11 main",
    "inline noinline static exact secret pinned",
    "zx32 sx32 zx64 sx64 lobits8 lobits32 f2i32 i2f64 clz neg ENTRY_CODE declassify",
    "break continue return",
    "const global extern volatile public gc",
    "sizeof offsetof static_assert print",
    "struct enum",
    "= <<= >>= &= |= /=",
];

const NOISE: &str = "( ) [ ] { } , ; : :: .. ... # ## ` ' \" \\ /* // = ! ~ é \u{feff} \0 \r \\\n __VA_ARGS__ __VA_OPT__( \
                     defined __LINE__ else case default goto section foreign prim reserve unwind CLOSURE( %volatile \
                     struct\t enum\t const\t global\t gc\t -> . * & [] sizeof( inline\t int32( print(\"{ \
                     \n#if\t \n#elif\t \n#else\n \n#endif\n \n#define\t \n#undef\t \n#line\t";

/// Splits a text into words, runs of operator signs and other single bytes.
fn pieces(text: &[u8]) -> Vec<&[u8]> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let is_sign = |byte: &u8| b"<>=!&|/".contains(byte);
    text.chunk_by(|a, b| is_word(a) && is_word(b) || is_sign(a) && is_sign(b)).collect()
}

/// One of the sources with a few changes. Gentle changes mostly leave its syntax right.
pub fn mutant(sources: &[Vec<u8>], is_gentle: bool, rng: &mut Rng) -> Vec<u8> {
    let mut text = rng.pick(sources).clone();
    for _ in 0..=rng.below(4) {
        let by_lines = rng.below(3) == 0;
        let mut parts = if by_lines { text.split_inclusive(|&byte| byte == b'\n').collect() } else { pieces(&text) };
        if parts.is_empty() {
            break;
        }
        let (here, there) = (rng.below(parts.len()), rng.below(parts.len()));
        let stray_byte = [rng.bits() as u8];
        match rng.below(if is_gentle { 3 } else { 8 }) {
            0..=2 if !by_lines => replace_by_kin(&mut parts, here, rng),
            0 | 3 => _ = parts.remove(here),
            1 => parts.insert((here + rng.below(8)).min(parts.len()), parts[here]),
            2 => {
                let near = (here + rng.below(8)).min(parts.len() - 1);
                parts.swap(here, near);
            }
            4 => parts.insert(here, parts[there]),
            5 => parts.insert(here, rng.pick(&NOISE.split(' ').collect::<Vec<_>>()).as_bytes()),
            6 => parts.insert(here, &stray_byte),
            _ => _ = parts.drain(here.min(there)..here.max(there)),
        }
        text = parts.concat();
    }
    text
}

/// Replaces the first word from `start` on that has kin: one of its family, or for a name, a name nearby.
fn replace_by_kin(parts: &mut [&[u8]], start: usize, rng: &mut Rng) {
    let is_name = |part: &[u8]| part[0].is_ascii_lowercase() && !matches!(part, b"if" | b"else" | b"while" | b"for");
    for index in start..parts.len() {
        let is_own = |family: &&str| family.split(' ').any(|word| word.as_bytes() == parts[index]);
        let numbers = parts[index][0].is_ascii_digit().then_some(FAMILIES[1]);
        let registers = (is_name(parts[index]) && rng.below(8) == 0).then_some(FAMILIES[4]);
        if let Some(family) = FAMILIES.into_iter().find(is_own).or(numbers).or(registers) {
            parts[index] = rng.pick(&family.split(' ').collect::<Vec<_>>()).as_bytes();
            return;
        }
        let other = parts[index.saturating_sub(rng.below(60))];
        if is_name(parts[index]) && is_name(other) && other != parts[index] {
            parts[index] = other;
            return;
        }
    }
}
