//! Names of files and symbols that mean something to a shell, to make or to an assembler.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::large::each;
use crate::support::{cmmc, project};
use crate::workspace::{M4_BOARD, Workspace, printed};

const NAMES: &str = ".text .data .bss .rodata .L0 .L0_1 .L1_0 .Lx .text.f .data.cell .ARM.attributes .symtab .strtab \
    .group .gasversion. .rel.text.f .cmmc.convention .thumb .word .e5 .x. r0 SP sp lr pc ip fp s0 d1 q0 c0 p15 apsr \
    APSR_nzcv primask lsl eq b bl it $ $a $d $t $t.1 $x $1 @ @x a@b a@plt f@@v a$b f.linked string.1 data0.start é";

const ASSEMBLERS: [&str; 2] = ["arm-none-eabi-as", "llvm-mc-19 -triple thumbv7em-none-eabi -filetype=obj"];

/// Each name is a procedure or a block of data of one file, and is used there and perhaps in another.
#[test]
fn text_with_any_name_links_and_runs_as_the_object_does() {
    let names: Vec<&str> = NAMES.split(' ').collect();
    let folder = Workspace::new();
    let board = project("samples/board");
    let gcc = format!("arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -I. -I'{}'", board.display());
    folder.write("main.c", "unsigned own(void), other(void);\nint main(void) { return own() + other() != WANTED; }");
    folder.succeed(&format!("cmmc runtime -mcpu=cortex-m4 && {gcc} -c '{}/startup.c'", board.display()));

    for (is_data, modifier) in [(false, ""), (false, "static"), (true, ""), (true, "static")] {
        let definitions = each(names.len(), |i| match is_data {
            true => format!("section \"data\" {{ {modifier} {0}: W_ {i}, {0}; }}", names[i]).replace(", ", "; W_ "),
            false => format!("{modifier} noinline {}() {{ jump f({i}); }}", names[i]),
        });
        let uses = each(names.len(), |i| match is_data {
            true => format!("sum += W_[W_[{} + 4]];", names[i]),
            false => {
                format!("(W_ x) = call {0}(); W_[cell] = {0}; (W_ y) = call (W_[cell])(); sum += x & y;", names[i])
            }
        });
        let entry = |name: &str, uses: &str| format!("foreign \"C\" {name}() {{ W_ sum = 0; {uses} return (sum); }}");
        let shared =
            "section \"data\" { cell: W_ \"text\"; } section \".own\" { W_ 1; } noinline f(W_ x) { return (x); }";
        let users = if modifier.is_empty() { 2 } else { 1 };
        folder.write("a.cmm", format!("{shared}\n{definitions}{}", entry("own", &uses)));
        folder.write("b.cmm", entry("other", if users == 2 { &uses } else { "" }));
        folder.succeed(&format!("{gcc} -c main.c -DWANTED={}", users * (0..names.len()).sum::<usize>()));
        let level = if modifier.is_empty() { "-O0" } else { "-O1" };
        folder.succeed(&format!(
            "for f in a b; do for kind in -c -S; do cmmc -w {level} -mcpu=cortex-m4 $kind $f.cmm || exit; done; done"
        ));
        for assembler in ASSEMBLERS {
            folder.succeed(&format!("{assembler} a.s -o a.s.o && {assembler} b.s -o b.s.o"));
            for objects in ["a.s.o b.o", "a.o b.s.o"] {
                let link =
                    format!("-nostartfiles --specs=nano.specs -T '{}/mps2.ld' -Wl,--gc-sections", board.display());
                folder.succeed(&format!("{gcc} {link} startup.o main.o {objects} libcmmrt.a -o a.elf"));
                assert_eq!(folder.boot("a.elf", M4_BOARD), printed(""), "{assembler}: {objects} of {definitions}");
            }
        }
    }
}

#[test]
fn text_refuses_a_global_symbol_that_has_its_sections_name() {
    let folder = Workspace::new();
    folder.write("a.cmm", "section \".table\" { SCOPE .table: W_ .table; }");
    folder.succeed("cmmc -c -DSCOPE= a.cmm && cmmc -S -DSCOPE=static a.cmm && arm-none-eabi-as a.s -o a.o");
    folder.fail("cmmc -S -DSCOPE= a.cmm", 1, &["a.cmm:1:", "both a symbol and a section"]);
}

#[test]
fn a_shell_reads_the_debuggers_command_back() {
    let folder = Workspace::new();
    let name = "it's \"a\" $(b), `c` \\ !d";
    let source = format!("{name}.cmm");
    folder.write(&source, "main() { return (7); }").write(&format!("{name}/empty"), "");
    let run = |options: &[&str]| {
        let mut command = cmmc();
        command.arg("run").arg(folder.path(&source)).args(options).env("TMPDIR", folder.path(name));
        command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    assert_eq!(run(&[]).wait().unwrap().code(), Some(7));

    // With port 0 the system chooses a free one.
    let mut child = run(&["--gdb=0", "--timeout", "60"]);
    let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();
    let words = folder.run(&format!("set -- {line}\ntest -f \"$2\" && test -f \"$4\" && printf '%s\\n' \"$@\"")).stdout;
    folder.succeed(&format!("kill {}", child.id()));
    child.wait().unwrap();
    let words: Vec<&str> = words.lines().collect();
    assert!(words.len() == 6 && words[1].ends_with(&format!("/{name}.elf")), "{line}");
    assert_eq!(words[5], "target remote 127.0.0.1:0");
}

#[test]
fn make_reads_the_rule_back() {
    let folder = Workspace::new();
    folder.write("a.cmm", "#include \"b.h\"\n").write("Makefile", "a.o:\n\tfalse\ninclude a.d\n");
    for name in ["a b", "c:d", "e#f", "g$h", "i\\ j", "k%l"] {
        let header = format!("{name}/b.h");
        folder
            .write(&header, "f() { }")
            .succeed(&format!("touch -d yesterday '{header}' && cmmc -c -MD -MP -I'{name}' a.cmm"));
        folder.succeed("make -q a.o");
        folder.fail(&format!("touch -d tomorrow '{header}' && make -q a.o"), 1, &[]);
        folder.fail(&format!("rm '{header}' && make -q a.o"), 1, &[]);
    }
    folder.write("two\nlines/b.h", "").fail("cmmc -c -MD -I two* a.cmm", 1, &["line break"]);
}

#[test]
fn no_output_replaces_an_input_by_any_name() {
    let folder = Workspace::new();
    let inputs = [("a.cmm", "#include \"b.h\"\n"), ("b.h", "main() { }\n"), ("flags", "-O1\n")];
    for (name, text) in inputs {
        folder.write(name, text);
    }
    for (name, text) in inputs {
        folder.succeed(&format!("ln -sf {name} soft && ln -f {name} hard"));
        for option in ["-o", "-c -o", "-S -o", "--emit html -o", "--header", "-MF"] {
            for path in [name, "soft", "hard", &format!("/dev/fd/3 3>>{name}"), &format!("- >>{name}")] {
                folder.fail(&format!("cmmc @flags a.cmm {option} {path}"), 2, &["also an input"]);
            }
        }
        folder.fail(&format!("cmmc run @flags a.cmm -o {name}"), 2, &["also an input"]);
        assert_eq!(folder.text(name), text);
    }
    folder.write("a.d", "-c -MD").fail("cmmc a.cmm @a.d", 2, &["also an input"]);
    folder.write("cmm_runtime.h", "-g").fail("cmmc runtime @cmm_runtime.h", 2, &["also an input"]);
    folder.fail("cmmc -S a.cmm -o - --header both > both", 2, &["two outputs"]);
}
