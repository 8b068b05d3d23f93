//! Tests of the preprocessor and the parser.

#[path = "../../../tests/random/mutate.rs"]
mod mutate;
#[path = "../../../tests/random/rng.rs"]
mod rng;

use super::ast::{Body, CallForm, Expr, ExprKind, File, Item, Procedure, Selector, StatementKind, UnaryOperator};
use super::preprocess::preprocess;
use super::token::Spellings;
use super::{Input, ParseOptions, limits, parse_file};
use crate::base::{Diagnostics, Format, SourceMap};

/// The tree, and the messages in the given format. The text may include the empty file `e`.
fn parse(text: impl AsRef<[u8]>, format: Format) -> (File, String) {
    let (mut sources, mut diagnostics) = (SourceMap::default(), Diagnostics::default());
    let options = ParseOptions { embedded: &[("e", "")], ..ParseOptions::default() };
    let file = parse_file(Input::Text { name: "a.cmm", text: text.as_ref() }, &options, &mut sources, &mut diagnostics);
    (file, diagnostics.render(&sources, format, false))
}

fn messages(text: impl AsRef<[u8]>) -> String {
    parse(text, Format::Short).1
}

/// The tokens that the preprocessor gives, with a space between each two.
fn preprocessed_with(input: Input, options: &ParseOptions, sources: &mut SourceMap) -> String {
    let (mut diagnostics, mut spellings) = (Diagnostics::default(), Spellings::default());
    let tokens = preprocess(input, options, sources, &mut spellings, &mut diagnostics);
    assert_eq!(diagnostics.render(sources, Format::Full, false), "");
    tokens.unwrap().iter().map(|&token| spellings.text(token)).collect::<Vec<_>>().join(" ")
}

fn preprocessed(text: impl AsRef<[u8]>) -> String {
    let input = Input::Text { name: "a.cmm", text: text.as_ref() };
    preprocessed_with(input, &ParseOptions::default(), &mut SourceMap::default())
}

/// An expression with every operation in brackets.
fn grouped(expression: &str) -> String {
    fn show(expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Integer(value, _) => value.to_string(),
            ExprKind::Float(value, _) => format!("{:?}/{:?}", value.single, value.double),
            ExprKind::String(bytes) => format!("{bytes:?}"),
            ExprKind::Name(name) => name.clone(),
            ExprKind::AddressOf(operand) => format!("&{}", show(operand)),
            ExprKind::Dereference(pointer) => format!("(*{})", show(pointer)),
            ExprKind::Index(array, index) => format!("{}[{}]", show(array), show(index)),
            ExprKind::Field(whole, Selector::Dot, path) => format!("({} . {})", show(whole), path.text),
            ExprKind::Field(whole, Selector::Arrow, path) => format!("({} -> {})", show(whole), path.text),
            ExprKind::Call(call) => {
                let CallForm::Plain(callee) = &call.form else { panic!("a keyword in an expression") };
                let arguments: Vec<_> = call.arguments.iter().map(|argument| show(&argument.value)).collect();
                format!("{}({})", show(callee), arguments.join(", "))
            }
            ExprKind::Conversion(ty, operand) => format!("{}({})", ty.scalar(), show(operand)),
            ExprKind::Cast(_, operand) => format!("(cast {})", show(operand)),
            ExprKind::Type(name) => format!("type{}", "*".repeat(name.shape.stars.len())),
            ExprKind::Marked(_, access) => format!("(marked {})", show(access)),
            ExprKind::Parenthesised(inner) => show(inner),
            ExprKind::Unary(UnaryOperator::Negate, operand) => format!("(-{})", show(operand)),
            ExprKind::Unary(UnaryOperator::Complement, operand) => format!("(~{})", show(operand)),
            ExprKind::Unary(UnaryOperator::Not, operand) => format!("(!{})", show(operand)),
            ExprKind::Binary(operator, left, right) => format!("({} {operator} {})", show(left), show(right)),
            ExprKind::Primitive(name, operands) => {
                format!("%{}({})", name.text, operands.iter().map(show).collect::<Vec<_>>().join(", "))
            }
            ExprKind::Memory(memory) => format!("{}[{}]", memory.ty.scalar(), show(&memory.address)),
        }
    }
    let (file, messages) = parse(format!("f() {{ x = {expression}; }}"), Format::Full);
    assert!(!messages.contains("error"), "{messages}");
    let [Item::Procedure(Procedure { body: Body::Block(block), .. })] = &file.items[..] else { panic!("no procedure") };
    let StatementKind::Assign(.., value) = &block.statements[0].kind else { panic!("no assignment") };
    show(value)
}

#[test]
fn operators_group_as_in_ghc() {
    for (written, meant) in [
        ("a & 1 == 1", "((a & 1) == 1)"),
        ("!a == 1", "(!(a == 1))"),
        ("-a / b", "(-(a / b))"),
        ("-a + b", "((-a) + b)"),
        ("x / -b * c", "(x / (-(b * c)))"),
        ("x * -b - c", "((x * (-b)) - c)"),
        ("~a * b", "((~a) * b)"),
        ("~-a * b", "(~(-(a * b)))"),
        ("a - b - -c", "((a - b) - (-c))"),
        ("a | b ^ c & d << e + f * g", "(a | (b ^ (c & (d << (e + (f * g))))))"),
        ("a || b && c && !d || e", "(a || ((b && (c && (!d))) || e))"),
        ("~a `quot` b * c", "((~%quot(a, b)) * c)"),
        ("a %b % %com(c,)", "((a % b) % %com(c))"),
        ("a %volatile", "(a % volatile)"),
        ("a %volatile * p", "((a % volatile) * p)"),
        ("a + %volatile *p * 2", "(a + ((marked (*p)) * 2))"),
        ("%volatile (p + 1)->f - exact % public * 2", "((marked ((p + 1) -> f)) - ((exact % public) * 2))"),
        ("*p->a.b[1].c * -*q", "((*((p -> a.b)[1] . c)) * (-(*q)))"),
        ("&f(x)[i] . y", "&(f(x)[i] . y)"),
        ("~W_(a) / sizeof(Node **) - sizeof(gc Node *)", "(((~bits32(a)) / sizeof(type**)) - sizeof(type*))"),
        ("*(volatile W_ *) p->q * (a * b)", "((*(cast (p -> q))) * (a * b))"),
        ("const * struct + enum(gc)", "((const * struct) + enum(gc))"),
        ("a & &here", "(a & &here)"),
        ("1::bits8 ^ b8^[p]", "(1 ^ bits8[p])"),
        ("Sp[a | 4] + Sp(2)", "(bits32[(Sp + (a | 4))] + bits32[(Sp + (2 * 4))])"),
    ] {
        assert_eq!(grouped(written), meant, "{written}");
    }
}

#[test]
fn literals_have_their_values() {
    for (written, meant) in [
        ("010 + 09 + 0b11 + 0XfFuL + 0", "((((8 + 9) + 3) + 255) + 0)"),
        ("0xe+1", "(14 + 1)"),
        ("18446744073709551615ULL", "18446744073709551615"),
        (r"'a' + '\'' + '\x80' + '\0'", "(((97 + 39) + 128) + 0)"),
        (r#""\x41B\"\\\0é""#, "[65, 66, 34, 92, 0, 195, 169]"),
        ("1.5e+2 + 1e-1", "(150.0/150.0 + 0.1/0.1)"),
        // Rounding to float64 first would make this a tie, and then 1.0.
        ("1.0000000596046447754", "1.0000001/1.0000000596046448"),
        ("a.b$c@ + .été.", "(a.b$c@ + .été.)"),
    ] {
        assert_eq!(grouped(written), meant, "{written}");
    }
    assert_eq!(preprocessed("[0..N] [a..b] [1.5..2] f(a...)"), "[ 0 .. N ] [ a .. b ] [ 1.5 .. 2 ] f ( a ... )");
}

#[test]
fn macros_expand_as_in_c() {
    for (source, expanded) in [
        ("#define a b + 1\n#define b a * 2\na; b", "a * 2 + 1 ; b + 1 * 2"),
        ("#define f(a) a * g\n#define g(a) f(a)\nf(2)(9)", "2 * 9 * g"),
        ("#define id(x) x\n#define me id(me)\nme id(id)(1)", "me id ( 1 )"),
        ("#define f(x) [x]\nf + f\n(1)", "f + [ 1 ]"),
        ("#define f (x)\nf", "( x )"),
        ("#define s(x) #x\n#define N 1\ns( N  +\n\"\\n\" ) s()", r#""N + \"\\n\"" """#),
        ("#define c(a, b, d) a##b##d\nc(x, y, z) c(, y, ) c(x, , z) c(, , )", "xyz y xz"),
        ("#define c(a, b, d) a##b##d\nc(1 2, 3 4, 5) c(<, <, =)", "1 23 45 <<="),
        ("#define v(a, ...) f(a, ## __VA_ARGS__)\nv(1) v(1, 2, (3, 4))", "f ( 1 ) f ( 1 , 2 , ( 3 , 4 ) )"),
        ("#define v(a, ...) a __VA_OPT__(, (__VA_ARGS__))\nv(1) v(1, 2)", "1 1 , ( 2 )"),
        ("#define v(rest...) rest\n#define none() 0\nv(1, 2) v() none()", "1 , 2 0"),
        ("#define f(x) x\nf(1\n#ifdef f\n2\n#endif\n)", "1 2"),
        ("#define if while\n#define W_ b8\nif W_ Sp(1)", "while b8 bits32 [ Sp + ( 1 ) * 4 ]"),
        ("#define N 1\n#define F(s) s.x\nF(t) a.N", "s.x a.N"),
        ("struct S {\n#define N b[1]\n#define F(s, f) s.x.f\nF(t, y) a.N c.d", "struct S { t . x . y a . b [ 1 ] c.d"),
        ("#define W_ b8\n#define DEBUG\n#include \"Cmm.h\"\nW_ DEBUG_ONLY(x)", "b8 x"),
        ("#define L __LINE__\n\nL\n#line 70 \"b\"\nL __FILE__ __COUNTER__ __COUNTER__", "3 70 \"b\" 0 1"),
        ("#define A\\\nB 1\\ \r\n2 // \\\n 3\nAB", "12"),
        ("#if 0\ndon't\n#if 1 +\n#else\n#nonsense\n#endif\n#elifdef W_\nyes\n#elif 1 / 0\n#endif", "yes"),
    ] {
        assert_eq!(preprocessed(source), expanded, "{source}");
    }
}

#[test]
fn conditions_follow_c() {
    for holds in [
        "-1 < 0 && -1 > 0u",
        "(2 & 3 == 2) == 0",
        "-7 / 2 == -3 && -7 % 2 == -1 && -8 >> 1u == -4",
        "1 || 1 / 0",
        "(0 ? 1 / 0 : 2) == 2",
        "defined W_ && defined(WDS) && !defined other && other == 0",
        "0xffffffffffffffff == -1 && 1 << 63 < 0 && 'a' == 97",
        "WDS(2) == 8",
    ] {
        assert_eq!(preprocessed(format!("#if {holds}\nyes\n#endif\n#if !({holds})\nno\n#endif")), "yes", "{holds}");
    }
}

#[test]
fn includes_and_options_are_obeyed() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("with space");
    std::fs::create_dir_all(root.join("inc")).unwrap();
    let write = |name, text: &str| std::fs::write(root.join(name), text).unwrap();
    let once_twice = "#include \"once.h\"\n#include \"inc/../once.h\"";
    write("main.cmm", &format!("{once_twice}\n#define H <far.h>\n#include H\n#include \"a/b.h\"\nA B(2) W_"));
    write("once.h", "#pragma once\nonce");
    write("inc/far.h", "#include \"near.h\"\nfar");
    write("inc/near.h", "near");
    write("near.h", "wrong");
    let options = ParseOptions {
        first_files: vec![],
        include_dirs: vec![root.join("inc")],
        defines: vec!["A".into(), "B(x)=x==x".into()],
        undefines: vec!["W_".into()],
        embedded: &[("a/b.h", "#include \"../c.h\"\nb"), ("c.h", "c")],
        skips_bodies: false,
    };
    let (main, mut sources) = (root.join("main.cmm"), SourceMap::default());
    assert_eq!(preprocessed_with(Input::Path(&main), &options, &mut sources), "once near far c b 1 2 == 2 W_");
    assert_eq!(sources.files_read(), ["main.cmm", "once.h", "inc/far.h", "inc/near.h"].map(|name| root.join(name)));
}

#[test]
fn encodings_give_the_same_tokens_or_name_the_cause() {
    for text in [
        &b"#define N 1\nf N // c\n;\n"[..],
        b"\xef\xbb\xbf#define N 1\r\nf\tN // c\r\n;",
        b"#define N 1\rf N // c\r;\x1a",
        b"#define N 1 /* caf\xe9 \0\n */\nf N // \xff\xfe\n;",
    ] {
        assert_eq!(preprocessed(text), "f 1 ;");
    }
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for text in ["\u{feff}main() {}", "main() {}"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert!(messages(utf16(text, order)).contains("`a.cmm` is encoded as UTF-16"));
        }
    }
    assert!(messages(b"\x7fELF\x01\x01\x01\0\0\0").contains("`a.cmm` is a binary file"));
    assert!(messages(b"f() { x = \"caf\xe9\"; }").starts_with("a.cmm:1:11: error: this text is not UTF-8"));
}

#[test]
fn limits_hold_on_both_sides() {
    // A stack as large as the compiler's own, since dropping a deep tree recurses.
    std::thread::Builder::new().stack_size(256 << 20).spawn(try_the_limits).unwrap().join().unwrap();
}

fn try_the_limits() {
    let nested = |open: &str, inner: &str, close: &str, n| format!("{}{inner}{}", open.repeat(n), close.repeat(n));
    let assigned = |value: String| format!("f() {{ x = {value}; }}");
    let chain = |n: usize| (0..n).map(|i| format!("#define M{} M{i}\n", i + 1)).collect::<String>() + &format!("M{n};");
    let holds = |source: &dyn Fn(usize) -> String, limit, words: &str| {
        assert_eq!(messages(source(limit)), "", "{words}");
        assert!(messages(source(limit + 1)).contains(words), "{words}: {}", messages(source(limit + 1)));
    };
    holds(&|n| assigned(nested("(", "1", ")", n)), limits::NESTING - 1, "brackets are nested");
    holds(&|n| format!("f() {}", nested("{", "", "}", n)), limits::NESTING, "brackets are nested");
    holds(&|n| assigned(nested("", "1", " + 1", n)), limits::OPERATORS, "operators");
    holds(&|n| assigned(nested("~", "1", "", n)), limits::OPERATORS, "operators");
    holds(&|n| assigned(nested("(", "1", &(" && 1".repeat(100) + ")"), n)), limits::OPERATORS / 100, "operators");
    holds(&|n| format!("#define I(x) x\n{};", nested("I(", "W_ a", ")", n)), limits::MACRO_DEPTH, "macros are nested");
    holds(&chain, limits::MACRO_DEPTH, "macros are nested");
    holds(&|n| format!("#if {}\n#endif", nested("(", "1", ")", n)), limits::MACRO_DEPTH, "condition is nested");
    holds(&|n| "#pragma once\n".to_owned() + &"#include \"e\"\n".repeat(n), limits::INCLUDES, "`#include` lines");
    assert_eq!(messages(format!("f() {{ if (1) {{}} {} }}", "else if (1) {}".repeat(50_000))), "");
}

#[test]
fn runaway_macros_are_stopped() {
    let doubling = |first: &str, step: &str| {
        let steps = (0..64).map(|i| format!("#define M{}(x) {}\n", i + 1, step.replace('M', &format!("M{i}"))));
        format!("#define Q(x) #x\n#define C(x) x##x\n#define M0(x) {first}\n{}M64(a)", steps.collect::<String>())
    };
    for (first, step) in [("x", "M(x) M(x)"), ("", "M() M()"), ("x", "M(x x)"), ("x", "M(C(x))"), ("x", "M(Q(x))")] {
        let said = messages(doubling(first, step));
        assert!(said.contains("larger than the limit"), "{step}: {said}");
    }
}

#[test]
fn a_broken_procedure_keeps_its_name_and_spares_the_others() {
    let (file, _) = parse("f() { x = ; } g(W_ a b) { } h() { return; }", Format::Short);
    let summary = file.items.iter().map(|item| match item {
        Item::Procedure(procedure) => (procedure.name.text.as_str(), matches!(procedure.body, Body::Broken)),
        _ => panic!("not a procedure"),
    });
    assert_eq!(summary.collect::<Vec<_>>(), [("f", true), ("g", true), ("h", false)]);
    assert!(!file.is_partial);
    assert!(parse("12 f() { }", Format::Short).0.is_partial);
}

/// Each `tests/syntax/NAME.cmm` draws exactly the messages in `NAME.txt`. `BLESS=1` rewrites those.
#[test]
fn messages_are_word_for_word() {
    for path in mutate::sources_under("tests/syntax") {
        let (_, said) = parse(std::fs::read(&path).unwrap(), Format::Full);
        let recorded = path.with_extension("txt");
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&recorded, &said).unwrap();
        }
        assert_eq!(said, std::fs::read_to_string(recorded).unwrap(), "{}", path.display());
    }
}

#[test]
fn the_short_format_is_gccs() {
    assert_eq!(
        messages("#define BAD(x) x ? 1\nf() {\n  y = BAD(2);\n}"),
        "a.cmm:3:7: error: expected `;`, found `?`\n\
         a.cmm:1:18: note: in this expansion of `BAD`\n\
         a.cmm:3:7: note: Cmm has no `?:`; write `%select(condition, a, b)` or an `if`\n"
    );
}

#[test]
fn mutated_sources_never_panic() {
    let paths = mutate::sources_under("tests");
    let sources: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    let (first, count) = (rng::setting("CMMC_SEED", 0), rng::setting("CMMC_MUTANTS", 3000));
    let mut refused = 0;
    for seed in first..first + count {
        let text = mutate::mutant(&sources, false, &mut rng::Rng::new(seed));
        let format = if seed % 4 == 0 { Format::Short } else { Format::Full };
        let outcome = std::panic::catch_unwind(|| parse(&text, format));
        let (file, said) = outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&text)));
        let is_broken = |item: &Item| matches!(item, Item::Procedure(Procedure { body: Body::Broken, .. }));
        let is_refused = file.is_partial || file.items.iter().any(is_broken);
        assert!(!is_refused || said.contains("error"), "seed {seed}: text was dropped in silence");
        refused += u64::from(is_refused);
    }
    assert!(refused > count / 10 && refused < count, "{refused} of {count} were refused");
}
