//! The command itself: options, outputs, messages and `cmmc run`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{TIMEOUT, cmmc, project, succeed};
use crate::workspace::Workspace;

const HELLO: &str = "main() { call print_str(\"hello\\n\"); return (7); }\n";
const WRONG: &str = "main() {\n  return (1)\n}\n";
const ENDLESS: &str = "main() { while (1) { call print_str(\"more\\n\"); } }\n";

fn folder() -> Workspace {
    let folder = Workspace::new();
    folder.write("hello.cmm", HELLO).write("wrong.cmm", WRONG).write("endless.cmm", ENDLESS);
    folder
}

#[test]
fn outputs_are_named_after_the_first_source_in_the_current_folder() {
    let folder = Workspace::new();
    folder.write("some where/a.b.cmm", HELLO);
    folder.succeed("for kind in '' -c -S; do cmmc $kind 'some where/a.b.cmm' || exit; done");
    assert_eq!(folder.succeed("LC_ALL=C ls -A"), "a.b.elf\na.b.o\na.b.s\nsome where\n");
}

#[test]
fn a_wrong_command_line_exits_2_and_says_what_is_wrong() {
    let folder = folder();
    for (options, phrase) in [
        ("-mcpu=cortex-m0", "cortex-m3"),
        ("-O7", "possible values"),
        ("-fno-such", "'-fno-such'"),
        ("-march=armv7-m", "'-march=armv7-m'"),
        ("-flash 0:1M", "'-flash'"),
        ("run", "`cmmc run ...`"),
        ("--board mps2", "mps2-an386"),
        ("--emit nothing", "ssa"),
        ("-c -mfloat-abi=hard", "needs an FPU"),
        ("--flash 4096", "address and a size"),
        ("--ram 0xfffffff8:1K", "past the end"),
        ("--ram 0:1K", "overlap"),
        ("--ram 0x20000000:5G", "below 4G"),
        ("--clock 0", "--clock"),
        ("-o hello.cmm", "also an input"),
        ("-o same --header same", "two outputs"),
    ] {
        folder.fail(&format!("cmmc hello.cmm {options}"), 2, &[phrase]);
    }
    folder.fail("cmmc", 2, &["Usage"]);
    folder.fail("cmmc run hello.cmm --board mps2-an385 -mcpu=cortex-m4", 2, &["cannot run"]);
    assert_eq!(folder.succeed("ls -A"), "endless.cmm\nhello.cmm\nwrong.cmm\n");
}

#[test]
fn gccs_spellings_work_and_the_last_option_wins() {
    let folder = folder();
    let gcc =
        "-mthumb -mcpu=cortex-m3 -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=auto -Wall -ffunction-sections -O -g3 -g0 -Oz";
    folder.write("flags", "-c '-mcpu=cortex-m4' -mfloat-abi=hard -Os");
    folder.succeed(&format!("cmmc runtime {gcc}"));
    folder.succeed(&format!("cmmc -c hello.cmm {gcc} -oa.o && cmmc @flags hello.cmm && cmp a.o hello.o"));
}

#[test]
fn a_failure_damages_no_file() {
    let folder = folder();
    folder.write("old", "precious").write("uses.cmm", "#include \"hello.cmm\"\n").succeed("ln -s hello.cmm link");
    folder.fail("cmmc wrong.cmm -o old", 1, &["wrong.cmm:"]);
    folder.fail("cmmc absent.cmm -o old", 1, &["absent.cmm"]);
    folder.fail("cmmc hello.cmm -o old --header no/such/folder.h", 1, &["cannot write"]);
    folder.fail("cmmc hello.cmm -o old --header /dev/full", 1, &["No space"]);
    folder.fail("trap '' XFSZ; ulimit -f 1; cmmc hello.cmm -g -o old", 1, &["cannot write `old`"]);
    folder.fail("cmmc uses.cmm -o link", 2, &["also an input"]);
    assert_eq!((folder.text("old"), folder.text("hello.cmm")), ("precious".to_owned(), HELLO.to_owned()));
    assert!(!folder.succeed("ls -A").contains(".cmmc"), "a temporary file is left");
}

#[test]
fn outputs_may_be_devices_pipes_and_links() {
    let folder = folder();
    folder.succeed("cmmc hello.cmm && cmmc hello.cmm -o /dev/null && test -c /dev/null");
    folder.succeed("cmmc hello.cmm -o /dev/stdout | cmp - hello.elf && cmmc hello.cmm -o - | cmp - hello.elf");
    folder.succeed("mkfifo pipe && { cmmc hello.cmm -o pipe & cmp pipe hello.elf; }");
    folder.succeed(
        "ln -s real link && cmmc hello.cmm -o link && cmmc hello.cmm -o link && test -L link && cmp real hello.elf",
    );
}

#[test]
fn a_closed_pipe_or_a_full_disk_is_no_panic() {
    let folder = folder();
    for arguments in ["--help", "man", "completions bash", "hello.cmm --emit ssa", "hello.cmm --stats"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = folder.shell(&format!("cmmc {arguments}")).stdout(writer).output().unwrap();
        assert!(closed.status.success() && closed.stderr.is_empty(), "{arguments}: {closed:?}");
        folder.fail(&format!("cmmc {arguments} > /dev/full"), 1, &["cannot write to standard output"]);
    }
    folder.fail("cmmc wrong.cmm 2> /dev/full", 1, &[]);
    assert_eq!(folder.succeed("cmmc run endless.cmm | head -n 2"), "more\nmore\n");
}

#[test]
fn messages_follow_the_terminal_and_the_options() {
    let folder = folder();
    let in_terminal = |line: &str| folder.run(&format!("TERM=xterm script -qec '{line}' /dev/null")).stdout;
    assert!(in_terminal("NO_COLOR= cmmc wrong.cmm").contains('\x1b'));
    let plain = in_terminal("NO_COLOR=1 cmmc wrong.cmm");
    assert!(plain.contains("error") && !plain.contains('\x1b'));
    assert!(!folder.run("cmmc wrong.cmm").stderr.contains('\x1b'));
    assert!(folder.run("cmmc wrong.cmm --color always").stderr.contains('\x1b'));
    let short = folder.run("cmmc wrong.cmm --error-format=short").stderr;
    assert!(short.starts_with("wrong.cmm:2:") && short.contains(": error: "), "{short}");
}

#[test]
fn warnings_can_be_errors_or_silent() {
    let folder = Workspace::new();
    folder.write("a.cmm", "f(W_ x) { return (x < 0); }");
    folder.fail("cmmc -c a.cmm -Werror", 1, &["error"]);
    assert!(!folder.path("a.o").exists());
    folder.fail("cmmc -c a.cmm", 0, &["warning"]);
    folder.succeed("cmmc -c a.cmm -w");
}

#[test]
fn the_rule_for_make_lists_every_file_read() {
    let folder = Workspace::new();
    folder
        .write("a.cmm", "#include \"Cmm.h\"\n#include \"b.h\"\nf() { return (B); }")
        .write("my $dir/b.h", "#define B A");
    folder.succeed("mkdir out && cmmc -c a.cmm -I 'my $dir' -DA=1 -o out/a.o -MD");
    assert_eq!(folder.text("out/a.d"), "out/a.o: a.cmm \\\n my\\ $$dir/b.h\n");
    folder.succeed("cmmc -c a.cmm -I 'my $dir' -DA=1 -MMD -MP -MT goal -MFrule");
    assert_eq!(folder.text("rule"), "goal: a.cmm \\\n my\\ $$dir/b.h\nmy\\ $$dir/b.h:\n");
}

#[test]
fn help_version_completions_and_manual_name_the_options() {
    let folder = Workspace::new();
    assert_eq!(folder.succeed("cmmc --version"), format!("cmmc {}\n", env!("CARGO_PKG_VERSION")));
    let help = folder.succeed("cmmc --help");
    assert!(help.contains(" -mcpu=") && help.contains("Examples:") && !help.contains("--mcpu"));
    let manual = folder.succeed("cmmc man");
    assert!(manual.contains(".TH cmmc 1") && manual.contains("\\-\\-timeout") && !manual.contains("\\-\\-mcpu"));
    assert!(manual.contains("\\fBcmmc run\\fR [OPTIONS] FILE...") && manual.contains(".SH EXAMPLES"), "{manual}");
    let completing = "source <(cmmc completions bash); COMP_WORDS=(cmmc --board mps3); COMP_CWORD=2;
        _cmmc cmmc mps3 --board; echo $COMPREPLY";
    assert_eq!(folder.succeed(&format!("bash -c '{completing}'")), "mps3-an547\n");
    for (shell, spelling) in [("zsh", "'-MF+["), ("fish", " -o mcpu "), ("powershell", "'-mcpu'")] {
        assert!(folder.succeed(&format!("cmmc completions {shell}")).contains(spelling), "{shell}");
    }
}

#[test]
fn run_passes_on_console_and_status_and_writes_no_file() {
    let folder = folder();
    let finished = folder.run("mkdir scratch && TMPDIR=scratch cmmc run hello.cmm");
    assert_eq!((finished.status, &*finished.stdout, &*finished.stderr), (Some(7), "hello\n", ""));
    assert_eq!(folder.succeed("ls -A . scratch | grep -c ''"), "7\n");
    folder.fail(&format!("PATH= {} run hello.cmm", env!("CARGO_BIN_EXE_cmmc")), 1, &["apt install qemu-system-arm"]);
    folder.fail("cmmc run endless.cmm --timeout 0.2 > /dev/null", 124, &["timed out"]);
}

#[test]
fn a_signal_leaves_no_qemu_behind() {
    let folder = folder();
    folder.write("silent.cmm", "main() { call print_str(\"started\\n\"); while (1) { } }");
    for (signal, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let mut command = cmmc();
        command.arg("run").arg(folder.path("silent.cmm")).env("TMPDIR", folder.path(""));
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut console = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(console.next().unwrap().unwrap(), "started");
        let children = folder.succeed(&format!("cat /proc/{}/task/*/children", child.id()));
        // An orphan that has ended has no command line, whether or not it has been reaped.
        let files: String = children.split_whitespace().map(|child| format!(" /proc/{child}/cmdline")).collect();
        let qemu_runs = format!("grep -qs qemu-system-arm{files}");
        folder.succeed(&format!("{qemu_runs} && kill -{signal} {}", child.id()));
        assert_eq!(child.wait().unwrap().code(), status);
        folder.succeed(&format!("timeout {TIMEOUT} sh -c 'while {qemu_runs}; do sleep 0.05; done'"));
    }
}

#[test]
fn the_package_holds_all_that_the_binary_embeds() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let listed =
        succeed(cargo.args(["package", "--list", "--allow-dirty", "--offline", "-q"]).current_dir(project("")));
    for file in ["build.rs", "grammar/cmm.lalrpop", "runtime/runtime.cmm", "runtime/cmm_runtime.h", "LICENSE-MIT"] {
        assert!(listed.lines().any(|line| line == file), "{file}");
    }
}
