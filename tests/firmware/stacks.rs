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
