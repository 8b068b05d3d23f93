//! `--stack-report` and an image's machine stack, against the high-water marks of painted stacks.

use crate::linking::Firmware;
use crate::workspace::{M4_BOARD, Workspace};

const LEVELS: [&str; 3] = ["-O0", "-O2", "-Os"];

/// The Cmm and machine stacks in a procedure's row.
pub fn row<'a>(report: &'a str, name: &str) -> (&'a str, &'a str) {
    let line = report.lines().find(|line| line.split(' ').next() == Some(name));
    let mut from_right = line.unwrap_or_else(|| panic!("no `{name}` in {report}")).split_whitespace().rev();
    let machine = from_right.next().unwrap();
    (from_right.next().unwrap(), machine)
}

fn number_after(report: &str, phrase: &str) -> u32 {
    let (_, rest) = report.split_once(phrase).unwrap_or_else(|| panic!("no `{phrase}` in {report}"));
    rest.split([' ', ':']).next().unwrap().parse().unwrap_or_else(|_| panic!("{report}"))
}

#[test]
fn the_machine_stack_covers_spills_c_calls_handlers_and_their_frames() {
    let folder = Workspace::with(&["painted_machine.cmm"]);
    for (abi, frame) in [("soft", 36), ("hard", 108)] {
        for level in LEVELS {
            let options = format!("{level} -mfloat-abi={abi} --machine-stack 8K --stack-report");
            let report = folder.succeed(&format!("cmmc painted_machine.cmm -o a.elf {options}"));
            let (status, used) = folder.boot_painted("a.elf", 0xa5);
            let (used, worst) = (used.parse::<u32>().unwrap(), number_after(&report, "worst case is "));
            // The run takes no fault, whose frame and handler the worst case includes.
            assert!(status == 0 && used + frame <= worst && worst <= used + frame + 256, "{used} used: {report}");
        }
    }
}

/// A board and its options for each core, with the bytes of an exception frame there.
const CORES: [(&str, &str, u32); 4] = [
    ("mps2-an385", "-O0", 36),
    ("mps2-an386", "-O2 -mfloat-abi=hard -DFLOATS", 108),
    ("mps2-an500", "-Os -mfloat-abi=hard -DFLOATS", 108),
    ("mps2-an505", "-O1 -mfloat-abi=hard -DFLOATS", 108),
];

/// Runs a program that prints its high-water mark, and gives that and the report.
fn measure(source: &str, board: &str, options: &str) -> (u32, String) {
    let folder = Workspace::with(&[source, "paint.h"]);
    let report =
        folder.succeed(&format!("cmmc {source} -o a.elf --board {board} {options} --machine-stack 8K --stack-report"));
    let (status, used) = folder.boot("a.elf", board);
    assert_eq!(status, 0, "{board} {options}: {used}");
    (used.parse().unwrap(), report)
}

#[test]
fn the_machine_stack_covers_every_priority_with_handlers_on_top() {
    for (board, options, frame) in CORES {
        let (used, report) = measure("painted_priorities.cmm", board, options);
        // The run takes no fault, and no PendSV that finds nothing to do.
        let (least, worst) = (used + 2 * frame, number_after(&report, "worst case is "));
        assert!(least <= worst && worst <= least + 320, "{board}: {used} used: {report}");
        let share = |priority| number_after(&report, &format!("Priority {priority} adds "));
        assert!(share(4) >= share(3) + 400 && share(3) == share(7), "{report}");
    }
}

/// With one priority the bound is tight, so a priority that was entered twice would break it.
#[test]
fn a_storm_of_interrupts_stays_within_the_machine_stack() {
    for (board, options, frame) in CORES {
        for (urgent, nested) in [(1, 1), (7, 6)] {
            let (used, report) = measure("painted_storm.cmm", board, &format!("{options} -DURGENT={urgent}"));
            let (share, worst) = (number_after(&report, "Priority 1 adds "), number_after(&report, "worst case is "));
            assert!(
                used + 2 * frame <= worst && worst < used + 2 * frame + (urgent - nested + 1) * share,
                "{board}: {used} used: {report}"
            );
        }
    }
}

#[test]
fn only_the_priorities_that_may_be_used_are_counted() {
    let cases = [
        ("call spawn_at(0, f, 0); call raise_priority(3);", "", "0"),
        ("call spawn_at(2, f, 0); call spawn_at(2, f, 1); call start(5, f);", "25", "2,5"),
        ("call start(%volatile W_[0], f);", "1234567", "any"),
        ("%volatile W_[0] = f; call spawn_at(3, %volatile W_[0], 0);", "3", "0"),
        ("%volatile W_[0] = spawn_at; call spawn(f, 0);", "1234567", "0"),
    ];
    for (body, counted, shown) in cases {
        let source = format!(
            "f() {{ }} static start(W_ p, W_ g) {{ jump spawn_at(p, g, 0); }}
            static unused() {{ call spawn_at(6, f, 0); }} main() {{ {body} }}"
        );
        let folder = Workspace::new();
        for product in ["", "-c"] {
            let report = folder.write("a.cmm", &source).succeed(&format!("cmmc a.cmm {product} --stack-report"));
            let lines = report.lines().filter_map(|line| Some(&line.strip_prefix("Priority ")?[..1]));
            assert_eq!(lines.collect::<String>(), counted, "{body}: {report}");
            let row = report.lines().find(|line| line.starts_with("f ")).unwrap();
            assert_eq!(row.split_whitespace().nth(2), Some(shown), "{body}: {report}");
            assert_eq!(report.contains("to the main stack"), product == "-c" && !counted.is_empty(), "{report}");
        }
    }
}

#[test]
fn a_bounded_thread_uses_what_the_report_says() {
    let folder = Workspace::with(&["painted_thread.cmm"]);
    for level in LEVELS {
        let report = folder.succeed(&format!("cmmc painted_thread.cmm -o a.elf {level} --stack-report"));
        let used: u32 = folder.boot("a.elf", M4_BOARD).1.parse().unwrap();
        let need: u32 = row(&report, "worker").0.parse().unwrap();
        assert!(used <= need && need <= used + 32, "{used} used: {report}");
        assert_eq!(row(&report, "climb").0, "unbounded");
        assert!(report.contains("The Cmm stack of `climb` is unbounded") && !report.contains("\nmiddle"), "{report}");
    }
}

#[test]
fn a_c_entry_uses_what_the_report_says() {
    let firmware = Firmware::m4(&["mix.cmm", "painted_entry.c"]);
    for level in LEVELS {
        let report = firmware.folder.succeed(&format!("cmmc -c mix.cmm {level} --stack-report"));
        let used: u32 = firmware.output_with("painted_entry.c", "mix.o").parse().unwrap();
        let need: u32 = row(&report, "mix").1.parse().unwrap();
        assert!(used <= need && need <= used + 16, "{used} used: {report}");
    }
}

#[test]
fn the_report_says_why_a_machine_stack_has_no_bound() {
    let folder = Workspace::new();
    let cycle =
        "noinline foreign \"C\" again(W_ n) { if (n != 0) { ccall again(n - 1); ccall again(n / 2); prim %nop(); } }
        main() { W_ n = %volatile W_[0]; ccall again(n); }";
    folder.write("cycle.cmm", cycle).write("out.cmm", "foreign \"C\" out() { ccall puts(\"\"); prim %nop(); }");
    folder.write("pointer.cmm", "foreign \"C\" through(W_ f) { ccall f(); prim %nop(); }");
    let report = folder.succeed("cmmc cycle.cmm --stack-report");
    assert!(report.contains("`again` is in a cycle"), "{report}");
    assert_eq!(number_after(&report, "machine stack is "), 65536);
    let report = folder.succeed("cmmc cycle.cmm --stack-report --board lm3s6965evb");
    assert_eq!(number_after(&report, "machine stack is "), 8192);
    let report = folder.succeed("cmmc -c out.cmm pointer.cmm --stack-report");
    assert!(row(&report, "out").1.ends_with('+') && report.contains("`puts`"), "{report}");
    assert!(row(&report, "through").1 == "unbounded" && report.contains("indirect call"), "{report}");
}

#[test]
fn a_handler_counts_what_it_may_reach_through_a_loaded_address() {
    let each = |line: &str| (0..100).map(|index| line.replace('#', &index.to_string())).collect::<String>();
    let spills = each("W_ a# = %volatile W_[words + 4 * #];") + &each("%volatile W_[words + 4 * #] = a# + 1;");
    let ways = [
        "Sp -= 4; Sp[0] = W_[target]; return ();",
        "W_ f = W_[target]; jump f();",
        "W_ f = W_[target]; call f(); prim %nop(); return ();",
        "W_ f = W_[target]; Sp -= 4; xcall f(); Sp += 4; return ();",
        "call try(W_[target], 0); return ();",
    ];
    for way in ways {
        let source = format!(
            "section \"bss\" {{ words: W_[100]; target: W_; }}
            heavy {{ {spills} return (); }}
            enter() {{ {way} }}
            foreign \"C\" PendSV_Handler() {{ call enter(); }}
            main() {{ W_[target] = heavy; }}"
        );
        let folder = Workspace::new();
        let report = folder.write("a.cmm", source).succeed("cmmc a.cmm -O1 -fentry-stack=64 --stack-report");
        assert!(row(&report, "PendSV_Handler").1.parse::<u32>().unwrap() > 4 * (100 - 14), "{way}: {report}");
    }
}

#[test]
fn a_call_through_a_pointer_does_not_reach_what_is_only_started() {
    let source = "section \"bss\" { hook: W_; }
        noinline work(W_ x) { call throw(x); }
        noinline foreign \"C\" entry() { W_ f = W_[hook]; call f(1); call try(work, 1); }
        thread() { ccall entry(); }
        main() { W_[hook] = work; call spawn(thread, 0); call try(thread, 0); ccall entry(); }";
    for level in LEVELS {
        let report = Workspace::new().write("a.cmm", source).succeed(&format!("cmmc a.cmm {level} --stack-report"));
        assert!(!report.contains("cycle") && number_after(&report, "worst case is ") < 2048, "{report}");
    }
}

#[test]
fn large_frames_below_an_entry_take_turns_at_the_same_words() {
    let source = "static noinline fill(W_ p) { for (W_ i = 0; i < 1000; i += 1) { W_[p + WDS(i)] = i; } }
        static noinline hidden(W_ k) { W_ p; reserve 1000 = p { call fill(p); return (W_[p + k]); } }
        noinline exported(W_ k) { W_ p; reserve 1000 = p { call fill(p); return (W_[p + 2 * k]); } }
        foreign \"C\" entry(W_ k) { (W_ a) = call hidden(k); (W_ b) = call exported(k); return (a + b); }";
    for level in LEVELS {
        let report = Workspace::new().write("a.cmm", source).succeed(&format!("cmmc -c a.cmm {level} --stack-report"));
        assert!(row(&report, "entry").1.trim_end_matches('+').parse::<u32>().unwrap() < 5000, "{report}");
    }
}

#[test]
fn a_call_through_a_table_counts_its_own_procedures_and_no_others() {
    let each = |line: &str| (0..100).map(|index| line.replace('#', &index.to_string())).collect::<String>();
    let spills = each("W_ a# = %volatile W_[words + 4 * #];") + &each("%volatile W_[words + 4 * #] = a# + 1;");
    let source = format!(
        "section \"bss\" {{ words: W_[100]; }}
        static idle() {{ return (); }}
        static spill() {{ {spills} return (); }}
        static deep() {{ Sp -= 2000; %volatile W_[Sp] = 0; Sp += 2000; return (); }}
        section \"rodata\" {{ static lights: W_[] {{ idle, idle }}; }}
        section \"rodata\" {{ static spillers: W_[] {{ idle, spill }}; }}
        section \"rodata\" {{ static deeps: W_[] {{ idle, deep }}; }}
        noinline pass_on(W_ i) {{ jump (W_[spillers + WDS(i)])(); }}
        foreign \"C\" light(W_ i) {{ call (W_[lights + WDS(i)])(); }}
        foreign \"C\" calls(W_ i) {{ call (W_[spillers + WDS(i)])(); }}
        foreign \"C\" jumps(W_ i) {{ call pass_on(i); }}
        foreign \"C\" sinks(W_ i) {{ call (W_[deeps + WDS(i)])(); }}"
    );
    for level in LEVELS {
        let report = Workspace::new().write("a.cmm", &source).succeed(&format!("cmmc -c a.cmm {level} --stack-report"));
        let machine = |name| row(&report, name).1.trim_end_matches('+').parse::<u32>().unwrap();
        assert!(!report.contains("unbounded"), "{report}");
        assert!(machine("calls").min(machine("jumps")) > machine("light") + 4 * (100 - 20), "{report}");
        assert!(machine("sinks") >= machine("light") + 1900, "{report}");
    }
}

#[test]
fn a_threaded_handler_does_not_check_for_what_the_others_need() {
    let source = "section \"rodata\" { static handlers: W_[] { quick, slow }; }
        static quick(W_ pc) { jump (W_[handlers + WDS(W_[pc])])(pc + 4); }
        static slow(W_ pc) { call yield(); jump (W_[handlers + WDS(W_[pc])])(pc + 4); }
        run(W_ pc) { jump (W_[handlers + WDS(W_[pc])])(pc + 4); }";
    let listing = Workspace::new().write("a.cmm", source).succeed("cmmc -c a.cmm -O2 --emit checks");
    assert_eq!(listing.matches("stackcheck").count(), 1, "{listing}");
}
