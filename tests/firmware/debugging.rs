//! `-g` under the real GDB and addr2line.

use crate::large::each;
use crate::support::{TIMEOUT, project};
use crate::workspace::{M4_BOARD, Workspace};

/// What GDB prints for these commands, with the image stopped at reset.
pub fn gdb(folder: &Workspace, image: &str, commands: &str) -> String {
    let qemu = format!(
        "qemu-system-arm -M {M4_BOARD} -accel tcg,tb-size=2 -display none -monitor none -serial none -kernel {image}"
    );
    let console = "-chardev null,id=console -semihosting-config enable=on,target=native,chardev=console";
    folder.write(
        "commands",
        format!(
            "set confirm off\ntarget remote | exec {qemu} {console} -S -gdb stdio\n{commands}\necho done\\n\nkill\n"
        ),
    );
    let finished = folder.run(&format!("timeout {TIMEOUT} gdb-multiarch -nx -batch -x commands {image}"));
    // Its status would not do: QEMU may be gone before GDB has the answer to `kill`.
    assert!(finished.stdout.contains("done\n"), "{}{}", finished.stdout, finished.stderr);
    finished.stdout
}

/// Checks that the phrases occur in this order.
#[track_caller]
fn shows(output: &str, phrases: &[&str]) {
    phrases.iter().fold(output, |rest, phrase| {
        rest.split_once(phrase).unwrap_or_else(|| panic!("`{phrase}` is missing, or out of order, in:\n{output}")).1
    });
}

/// The procedure of each frame that is printed.
fn frames(output: &str) -> Vec<&str> {
    let calls =
        output.lines().filter(|line| line.trim_start().starts_with('#')).filter_map(|line| line.split_once(" ("));
    calls.filter_map(|(before, _)| before.rsplit(' ').next()).collect()
}

fn image(name: &str, others: &[&str]) -> Workspace {
    let folder = Workspace::with(&[&[name], others].concat());
    folder.succeed(&format!("cmmc -g -O0 {name} -o a.elf"));
    folder
}

/// Links `NAME.cmm` into C firmware whose main is in `NAME.c`.
fn firmware(name: &str, level: &str, linker: &str) -> Workspace {
    firmware_with_runtime(name, level, linker, "-g")
}

fn firmware_with_runtime(name: &str, level: &str, linker: &str, runtime_options: &str) -> Workspace {
    let folder = Workspace::with(&[&format!("{name}.cmm"), &format!("{name}.c")]);
    let board = project("samples/board");
    folder.succeed(&format!(
        "ln -s \"$(command -v ld.lld-19)\" ld.lld && cmmc runtime {runtime_options} -mcpu=cortex-m4 && \
         cmmc -c -g -O{level} -mcpu=cortex-m4 {name}.cmm -o cmm.o && \
         arm-none-eabi-gcc -g -Og -mcpu=cortex-m4 -mthumb -nostartfiles --specs=nano.specs -B. -fuse-ld={linker} \
         -Wl,--fatal-warnings -T '{0}/mps2.ld' '{0}/startup.c' {name}.c cmm.o libcmmrt.a -o a.elf",
        board.display()
    ));
    folder
}

#[test]
fn a_backtrace_follows_each_kind_of_call() {
    let folder = image("three_kinds_of_call.cmm", &[]);
    for (line, name) in [(5, "by_call"), (13, "by_xcall"), (26, "by_jump")] {
        let commands =
            format!("break three_kinds_of_call.cmm:{line}\ncontinue\ncontinue\ncontinue\nprint n\nbacktrace");
        let output = gdb(&folder, "a.elf", &commands);
        assert_eq!(frames(&output), [name, name, name, "main"], "{output}");
        shows(&output, &["$1 = 18", &format!("three_kinds_of_call.cmm:{line}")]);
        if name == "by_call" {
            shows(&output, &["#1", "by_call (n=19)", "#2", "by_call (n=20)"]);
        }
    }
}

#[test]
fn stepping_follows_lines_macros_and_includes() {
    let folder = image("stepped.cmm", &["stepped.h"]);
    let output =
        gdb(&folder, "a.elf", "break main\ncontinue\nstep\nnext\nnext\nnext\nstep\nfinish\nnext\nnext\nnext\nnext");
    let stops = ["main () at stepped.cmm:19", "work (first=3, wide=4294967298, real=1.5) at stepped.cmm:7", "\n8\t"];
    shows(
        &output,
        &[&stops[..], &["\n10\t", "\n11\t", "included (v=6) at stepped.h:5", "\n12\t", "\n13\t", "\n12\t"]].concat(),
    );

    let output = gdb(&folder, "a.elf", "break work\ncontinue\nnext 4\ninfo line *$pc\nbacktrace");
    shows(&output, &["Line 12 of"]);
    assert_eq!(frames(&output), ["work", "main"]);
}

#[test]
fn next_and_finish_keep_their_place_while_the_stack_grows() {
    let folder = image("growing.cmm", &[]);
    let stop = "break growing.cmm:4\ncontinue\ncontinue\ndelete";
    shows(&gdb(&folder, "a.elf", &format!("{stop}\nnext\nprint below")), &["\n5\t", "$1 = 741"]);
    let output = gdb(&folder, "a.elf", &format!("{stop}\nfinish\nbacktrace"));
    shows(&output, &["#0 ", "triangle (n=40)", "#1 ", "main ()"]);
}

#[test]
fn next_stays_in_its_thread() {
    let commands = "tbreak growing.cmm:9\ncontinue\nnext\nprint name\nnext\nprint name";
    shows(&gdb(&image("growing.cmm", &[]), "a.elf", commands), &["\n10\t", "$1 = 1", "\n11\t", "$2 = 1"]);
}

#[test]
fn variables_outlive_their_last_use() {
    let folder = image("stepped.cmm", &["stepped.h"]);
    let output = gdb(&folder, "a.elf", "break stepped.cmm:15\ncontinue\ninfo locals\nprint *(int *) address");
    shows(&output, &["work (first=3, wide=4294967298, real=1.5)"]);
    for shown in ["small = 200", "total = 218", "got = 106", "i = 2", "$1 = 77"] {
        shows(&output, &[shown]);
    }
}

#[test]
fn addr2line_and_the_verifier_read_the_tables() {
    let folder = image("stepped.cmm", &["stepped.h"]);
    let address = folder.symbol("a.elf", "included").unwrap();
    shows(&folder.succeed(&format!("arm-none-eabi-addr2line -fse a.elf {address:#x}")), &["included\nstepped.h:5"]);
    shows(&folder.succeed("llvm-dwarfdump-19 --verify a.elf"), &["No errors."]);
}

/// Steps through `outer_entry` by instructions, checks the backtrace from each, and gives them.
fn backtraces(name: &str, level: &str, linker: &str) -> Vec<String> {
    let commands = "break *((unsigned) outer_entry & ~1)\ncontinue\nwhile !$_caller_is(\"main\", 0)\n\
                    echo ---\\n\nbacktrace\nframe function main\nprint $r5\nframe 0\nstepi\nend";
    let output = gdb(&firmware(name, level, linker), "a.elf", commands);
    let stops: Vec<String> = output.split("---\n").skip(1).map(str::to_owned).collect();
    assert!(stops.len() > 100, "{output}");
    for stop in &stops {
        let names = frames(stop);
        let reaches_main = names.windows(2).any(|pair| pair == ["outer_entry", "main"]);
        assert!(reaches_main && !names.contains(&"??") && stop.contains(" = 1234\n"), "-O{level}:\n{stop}");
    }
    stops
}

#[test]
fn a_wipe_has_a_whole_backtrace() {
    backtraces("wiped", "2", "bfd");
}

/// Steps through C, a C entry, Cmm, C again and another entry.
#[test]
fn every_instruction_has_a_whole_backtrace() {
    for (level, linker) in [("0", "bfd"), ("2", "lld"), ("s", "bfd")] {
        let stops = backtraces("unwound", level, linker);
        let deepest = ["by_call", "inner_entry", "in_c", "spilling", "outer_entry", "main"];
        assert!(stops.iter().any(|stop| frames(stop).starts_with(&deepest)), "-O{level}");
    }
}

#[test]
fn a_backtrace_goes_from_c_onto_a_heap_stack() {
    let output = gdb(&firmware("threaded_c", "0", "bfd"), "a.elf", "break in_c\ncontinue\nbacktrace");
    shows(&output, &["#0  in_c (n=7)", "descend (depth=0)", "descend (depth=1)", "descend (depth=2)"]);
    assert!(!output.contains("corrupt"), "{output}");
}

#[test]
fn the_script_lists_threads_with_their_backtraces() {
    let folder = image("parked.cmm", &[]);
    folder.succeed("cmmc gdb-script > cmm-gdb.py");
    let output = gdb(&folder, "a.elf", "source cmm-gdb.py\nbreak parked.cmm:20\ncontinue\ncmm-threads\nbacktrace");
    shows(&output, &[": running\n  #0 main () at parked.cmm:20"]);
    shows(&output, &[": parked\n", "depth=0) at parked.cmm:4", "depth=1) at parked.cmm:7", "waiter (channel="]);
    shows(&output, &["\n#0  main () at parked.cmm:20"]);

    let source = "nap(W_ ms) { call sleep_ms(ms); call yield(); }\n\
                  main() { (W_ t) = call spawn(nap, 9); call yield(); call cancel(t); call spawn(nap, 1);\n\
                  call yield(); }";
    folder.write("ready.cmm", source).succeed("cmmc -g -O0 ready.cmm");
    let output = gdb(&folder, "ready.elf", "source cmm-gdb.py\nbreak ready.cmm:3\ncontinue\ncmm-threads");
    shows(&output, &[": parked\n", "nap (ms=9)", "yet to start nap"]);
}

#[test]
fn the_script_shows_priorities_and_what_is_preempted() {
    let source = "section \"data\" { unused: semaphore(0); }\n\
                  noinline stop() { print_char('.'); }\n\
                  waits() { sem_wait(unused); }\n\
                  stops() { stop(); print_char('!'); }\n\
                  main() { spawn_at(5, waits, 0); spawn_at(2, stops, 0); print_char('?'); }";
    let folder = Workspace::new();
    folder.write("a.cmm", source).succeed("cmmc -g -O0 a.cmm && cmmc gdb-script > cmm-gdb.py");
    let output = gdb(&folder, "a.elf", "source cmm-gdb.py\nbreak stop\ncontinue\ncmm-threads");
    shows(&output, &[": pre-empted\n", " at priority 5: parked\n", "waits () at a.cmm:3"]);
    shows(&output, &[" at priority 2: running\n  #0 stop ()", "stops () at a.cmm:4"]);
}

/// Each feature gives the runtime other fields or other variables.
#[test]
fn the_script_reads_each_runtime_with_or_without_debugging_information() {
    let folder = Workspace::new();
    folder.succeed("cmmc gdb-script > cmm-gdb.py");
    let commands = "source cmm-gdb.py\nbreak stop\ncontinue\ncmm-threads";
    for (options, feature) in
        [("-O0", ""), ("-Os", "sleep_ms(0);"), ("-O2", "cont_new(ends);"), ("-g", "gc_collect();")]
    {
        let source = format!(
            "struct Private {{ W_ word; }};
            noinline stop() {{ print_char('.'); }}
            ends(W_ x) {{ return (x); }}
            waits(W_ channel) {{ recv(channel); print_char('!'); }}
            main() {{ {feature} spawn(waits, chan_new(0)); spawn(ends, 1); yield(); stop(); yield(); }}"
        );
        folder.write("a.cmm", source).succeed(&format!("cmmc {options} a.cmm"));
        let output = gdb(&folder, "a.elf", commands);
        let mut states: Vec<_> =
            output.lines().filter_map(|line| line.strip_prefix("thread 0x")?.split_once(": ")).collect();
        states.sort_by_key(|state| state.1);
        assert!(states.iter().map(|state| state.1).eq(["ended", "parked", "running"]), "{options}: {output}");
        let has_own_types = folder.read("a.elf").windows(7).any(|bytes| bytes == b"Private");
        assert_eq!(has_own_types, options == "-g");
    }

    folder.succeed("arm-none-eabi-strip --strip-debug a.elf");
    let stripped = folder.run("gdb-multiarch -nx -batch -x cmm-gdb.py -ex cmm-threads a.elf");
    shows(&stripped.stderr, &["does not describe its runtime", "stripped"]);
}

#[test]
fn the_script_lists_the_threads_of_c_firmware() {
    for (linker, runtime_options) in [("bfd", ""), ("lld", "-g")] {
        let folder = firmware_with_runtime("threaded_c", "0", linker, runtime_options);
        folder.succeed("cmmc gdb-script > cmm-gdb.py");
        let commands = "source cmm-gdb.py\nbreak main\nbreak in_c\ncontinue\ncmm-threads\ncontinue\ncmm-threads";
        shows(
            &gdb(&folder, "a.elf", commands),
            &["No green threads.", ": running\n  #0 in_c (n=7)", "descend (depth=2)"],
        );
    }
}

/// Many of the roots are not loaded between calls, and many of the words are in the machine frame.
#[test]
fn variables_are_found_among_hundreds() {
    let (roots, words) =
        (each(80, |i| format!("(P_ g{i}) = call same({i});")), each(200, |i| format!("W_ w{i} = g0 + {i};")));
    let sum = each(200, |i| format!("sum += w{i} + g{};", i % 80));
    let source = format!("same(W_ x) {{ return (x); }}\nmain() {{\n{roots}{words}W_ sum = g1;\n{sum}return (sum); }}");
    let folder = Workspace::new();
    folder.write("a.cmm", source).succeed("cmmc -g -O0 a.cmm");
    let prints = "print/d g3\nprint/d g70\nprint w5\nprint w150";
    shows(
        &gdb(&folder, "a.elf", &format!("break a.cmm:284\ncontinue\n{prints}")),
        &["= 3\n", "= 70\n", "= 5\n", "= 150\n"],
    );
}

/// The commands that run to the line of `typed.cmm` that ends in this comment.
fn run_to(folder: &Workspace, comment: &str) -> String {
    let index = folder.text("typed.cmm").lines().position(|line| line.ends_with(comment)).unwrap();
    format!("tbreak typed.cmm:{}\ncontinue\n", index + 1)
}

#[test]
fn values_are_printed_by_their_types() {
    let folder = Workspace::with(&["typed.cmm"]);
    for level in ["0", "g", "2", "s"] {
        folder.succeed(&format!("cmmc -w -g -O{level} typed.cmm -o a.elf"));
        shows(&folder.succeed("llvm-dwarfdump-19 --verify a.elf"), &["No errors."]);
        let stops = [
            ("filled", "print sample->celsius\nprint text\nprint ((Sample *) (W_) sample)->next->celsius\nprint log"),
            ("listed", "info locals\nprint first\nprint table\nprint unread"),
            ("entered", "print words\nprint seed"),
            ("stale", "print cells"),
            ("moved", "up 30\nprint own"),
        ];
        let commands = stops.map(|(comment, prints)| run_to(&folder, comment) + prints).join("\n");
        let output = gdb(&folder, "a.elf", &commands);
        let (unread, cells) = match level {
            "0" | "g" => ("$7 = 6", "$10 = {1, 2}"),
            _ => ("$7 = <optimized out>", "$10 = <optimized out>"),
        };
        let log = ["{count = 1, samples = {{celsius = -40, name = \"attic\", next = 0x0}", "grid = {{1, -2}, {3, -4}}"];
        shows(&output, &[&["celsius=-8", "$1 = -8", "\"text\"", "$3 = -8"], &log[..]].concat());
        let pair = "pair = {low = -3 '\\375', idle = <optimized out>, wide = -5000000000, real = 1.5}";
        shows(&output, &["local = {celsius = -8, name = \"e", pair, "runs = ", "$6 = {-1, 2, -3}", unread]);
        shows(&output, &["$8 = {-10, -11, -12}", "$9 = -10", cells, "$11 = {30, 31}"]);
    }
}

#[test]
fn an_object_with_no_procedure_has_its_types_and_variables() {
    let types = "enum Mode { OFF, ON = 4, BACK = -2 };\nenum { LARGE = 1 << 31 };\nstruct Handle;\n\
                 struct Unused { bits8 flag; int64 total; const Handle *handle; volatile W_ rest[]; };\n";
    let nested = each(900, |i| format!("struct S{} {{ S{i} inner; }};", i + 1));
    let folder = Workspace::new();
    folder.write("a.cmm", format!("{types}struct S0 {{ W_ x; }};\n{nested}global int16 levels[2] = {{ -1, 2 }};"));
    let prints = ["levels", "BACK", "(Mode) 4", "(W_) LARGE", "sizeof(S900)", "&((Unused *) 0)->total"];
    let prints = prints.map(|what| format!("-ex 'print {what}'")).join(" ");
    let output =
        folder.succeed(&format!("cmmc -c -g a.cmm && gdb-multiarch -nx -batch a.o {prints} -ex 'ptype Unused'"));
    shows(&output, &["{-1, 2}", "= BACK", "= ON", "= 2147483648", "= 4\n", "(int64 *) 0x8"]);
    shows(&output, &["const Handle *handle;", "volatile bits32 rest[];"]);
}

#[test]
fn namesakes_are_told_apart_and_unused_variables_are_collected() {
    let folder = Workspace::new();
    folder.write(
        "a.cmm",
        "import other;\nstatic W_ count = 1;\nglobal W_ spare = 7;\nmain() { return (count + other()); }",
    );
    folder.write("b.cmm", "static W_ count = 2;\nother() { return (count); }");
    let prints = "-ex \"print 'a.count'\" -ex \"print 'b.count'\"";
    let output =
        folder.succeed(&format!("cmmc -g -O0 a.cmm b.cmm -o a.elf && gdb-multiarch -nx -batch a.elf {prints}"));
    shows(&output, &["$1 = 1", "$2 = 2"]);

    folder.succeed("cmmc -c -g a.cmm && cmmc -c -g b.cmm");
    folder.succeed("arm-none-eabi-ld --gc-sections -e other a.o b.o -o b.elf");
    assert_eq!(folder.symbol("b.elf", "spare"), None);
}
