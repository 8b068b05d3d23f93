//! A secret must cost nothing in code that it does not reach.

use crate::workspace::Workspace;

/// Each procedure has one of the optimisations that secrets forbid.
const PUBLIC: &str = r#"
    foreign "C" scalar(W_ p, W_ n) { while (n != 0) { W_[p] = W_[p] * n; n = n >> 1; } return (); }
    foreign "C" frame(W_ n) { W_ p; reserve 1 = p { W_[p] = 1; while (W_[p] < n) { W_[p] = W_[p] * 6; } return (W_[p]); } }
    foreign "C" forwarded(W_ p, W_ x) { W_[p] = x + 1; return (W_[p] - 1); }
    foreign "C" floats(W_ p) { float32[p] = float32[p + 4] * float32[p + 8]; return (); }
    foreign "C" truth(W_ a, W_ b) { return (a == b); }
    foreign "C" shares_helper(W_ p, W_ n) { while (n != 0) { (n) = call halve(n); W_[p] = W_[p] * n; } return (); }
    foreign "C" after_helper(W_ p, W_ x) { (W_ h) = call halve(x); W_[p] = x + 1; (x) = call rest(p, x); return (x + h); }
    static rest(W_ p, W_ x) { return (W_[p] - x); }
    static halve(W_ x) { return (x >> 1); }
"#;

const CIPHER: &str = r#"secret foreign "C" cipher(W_ key) { (W_ k) = call halve(W_[key]); W_[key] = k; return (); }"#;

/// A procedure's instructions.
fn code(folder: &Workspace, source: &str, level: &str, name: &str) -> Vec<String> {
    let options = "-mcpu=cortex-m4 -mfloat-abi=hard -Werror";
    let text = folder.write("a.cmm", source).succeed(&format!("cmmc -S -O{level} {options} a.cmm -o -"));
    let body = text.split(&format!("\n{name}:\n")).nth(1).unwrap().split("\t.size").next().unwrap();
    let instructions = body.lines().filter(|line| line.starts_with('\t') && !line.starts_with("\t@"));
    instructions.map(|line| line.split('@').next().unwrap().split(".L").next().unwrap().trim().into()).collect()
}

#[test]
fn public_procedures_are_the_same_beside_a_secret_one() {
    let folder = Workspace::new();
    for level in ["0", "1", "2", "3", "s"] {
        for name in ["scalar", "frame", "forwarded", "floats", "truth", "shares_helper", "after_helper"] {
            let alone = code(&folder, PUBLIC, level, name);
            assert!(!alone.is_empty());
            assert_eq!(code(&folder, &format!("{PUBLIC}{CIPHER}"), level, name), alone, "`{name}` at -O{level}");
        }
    }
}

#[test]
fn a_public_frame_is_promoted_when_a_secret_is_inlined_beside_it() {
    let source = r#"
        static secret inline mix(W_ key) { return (%declassify(W_[key] * 77)); }
        both(W_ key) {
          (W_ n) = call mix(key);
          W_ t;
          reserve 1 = t { W_[t] = 1; while (W_[t] < n) { W_[t] = W_[t] * 6; } return (W_[t]); }
        }"#;
    let code = code(&Workspace::new(), source, "2", "both");
    assert!(!code.is_empty() && !code.iter().any(|line| line.starts_with("str")), "{code:#?}");
}
