//! `--emit PASS`: the names that it takes, and what it prints.

use crate::workspace::Workspace;

/// Scripts may use the names of version 0.1.0, whatever those passes are called now.
const RELEASED_NAMES: &str = "lower prune find-secrets claims keep-variables fixed-stacks optimise-runtime unbind clean \
    inline arguments slots thread if-convert rotate unroll hoist cells induction unroll-partly polish stored-secrets \
    leaves ssa bounds checks split-edges select schedule allocate finish";

/// Has calls of each kind, a frame, a switch, a selection, floats, spills and a wipe.
const PROGRAM: &str = r#"
section "data" { table: W_[16]; }
noinline twice(W_ x) { return (x + x); }
walk(W_ p, W_ n, W_ next) {
  W_ total = 0;
  while (n != 0) {
    switch [0 .. 3] (n & 3) {
      case 0: { total = total + %zx32(bits8[p + n]); }
      case 1: { (total) = call twice(total); }
      case 2: { (total) = call next(total); }
      default: { if (total > n) { total = total + 5; } %volatile W_[table + 4] = total / n; }
    }
    n = n - 1;
  }
  jump next(total);
}
foreign "C" scale(float32 x, bits64 y) { (W_ z) = foreign "C" other(y * y); return (%fmul(x, x)); }
foreign "C" mask(W_ p) { secret W_ key = W_[p]; W_[p] = %bswap(key) ^ W_[p + 4]; }
"#;

fn listing(options: &str, pass: &str) -> String {
    let line = format!("cmmc -w -c -mcpu=cortex-m4 -mfloat-abi=hard {options} --emit {pass} a.cmm");
    Workspace::new().write("a.cmm", PROGRAM).succeed(&line)
}

#[test]
fn released_names_are_still_taken() {
    for pass in RELEASED_NAMES.split(' ') {
        assert!(listing("-O1", pass).contains("walk"), "{pass}");
    }
}

/// Rust's `Debug` text shows in the capitalised names of types and variants, and in truth values.
fn is_debug_text(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
    let is_variant = |word: &str| matches!(word.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..]) && word != "Sp";
    words.any(|word| is_variant(word) || word == "true" || word == "false")
}

#[test]
fn each_machine_pass_prints_a_readable_listing() {
    let refusal = Workspace::new().run("cmmc --emit nothing a.cmm").stderr;
    let names = refusal.split(['[', ']']).nth(1).unwrap().split(", ");
    let passes: Vec<&str> = names.skip_while(|&name| name != "select").filter(|&name| name != "html").collect();
    assert!(passes.len() > 20, "{refusal}");
    for (pass, level) in passes.into_iter().flat_map(|pass| [(pass, "-O0"), (pass, "-O2")]) {
        let text = listing(level, pass);
        assert!(text.contains("walk") && text.contains("ldrb") && text.contains("udiv"), "{pass} at {level}:\n{text}");
        assert_eq!(text.lines().find(|line| is_debug_text(line)), None, "{pass} at {level}");
    }
}
