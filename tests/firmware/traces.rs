//! `cmmc run --trace`: the timeline, the latencies, and the file.

use serde_json::Value;

use crate::support::Finished;
use crate::workspace::Workspace;

struct Slice {
    track: String,
    /// In microseconds.
    start: f64,
    length: f64,
    cycles: u64,
}

struct Trace {
    run: Finished,
    events: Vec<Value>,
    slices: Vec<Slice>,
}

impl Trace {
    /// Checks what holds of every timeline: slices follow one another, and no track has two in a row.
    fn of(folder: &Workspace, arguments: &str) -> Self {
        let run = folder.run(&format!("rm -f t.json; cmmc run --trace t.json {arguments}"));
        assert!(folder.path("t.json").exists(), "{run:?}");
        let mut file: Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
        let Value::Array(events) = file["traceEvents"].take() else { panic!("no events") };
        let titles = Vec::from_iter(events.iter().filter(|event| event["name"] == "thread_name"));
        let slice = |event: &Value| {
            let title = titles.iter().find(|title| title["tid"] == event["tid"]).unwrap();
            let track = title["args"]["name"].as_str().unwrap().to_owned();
            let [start, length] = ["ts", "dur"].map(|key| event[key].as_f64().unwrap());
            Slice { track, start, length, cycles: event["args"]["cycles"].as_u64().unwrap() }
        };
        let slices = Vec::from_iter(events.iter().filter(|event| event["ph"] == "X").map(slice));
        for [one, next] in slices.array_windows() {
            assert!((one.start + one.length - next.start).abs() < 1e-4 && one.track != next.track, "{}", next.start);
        }
        Self { run, events, slices }
    }

    fn order(&self) -> String {
        Vec::from_iter(self.slices.iter().map(|slice| slice.track.split(" (").next().unwrap())).join(", ")
    }

    fn starts(&self, track: &str) -> Vec<f64> {
        self.slices.iter().filter(|slice| slice.track == track).map(|slice| slice.start).collect()
    }

    /// How many there were, and the worst.
    #[track_caller]
    fn latency(&self, wake_up: &str) -> (u64, u64) {
        let row = self.run.stderr.lines().find_map(|line| line.strip_prefix(wake_up));
        let mut figures = row.unwrap_or_else(|| panic!("no {wake_up} in {}", self.run.stderr)).split_whitespace();
        (figures.next().unwrap().parse().unwrap(), figures.next().unwrap().parse().unwrap())
    }
}

fn program(text: &str) -> Workspace {
    let folder = Workspace::new();
    folder.write("a.cmm", text);
    folder
}

const FROM_HANDLER: &str = "IRQ1_Handler -> urgent (priority 5)";

#[test]
fn the_timeline_shows_who_ran() {
    let folder = Workspace::with(&["traced.cmm"]);
    for options in ["-O2", "-O0", "-Os", "-mcpu=cortex-m33", "--board netduinoplus2"] {
        let trace = Trace::of(&folder, &format!("{options} traced.cmm"));
        assert_eq!((trace.run.status, trace.run.stdout.as_str()), (Some(3), "umum123ppp\n"), "{options}");
        let preemption = "(scheduler), urgent, middle, (scheduler), main";
        let opening = format!(
            "(scheduler), main, urgent, main, middle, main, IRQ0_Handler, IRQ1_Handler, IRQ0_Handler, {preemption}, \
             IRQ1_Handler, {preemption}, brief, main, brief #2, main, brief #3, main, periodic, main, (idle), SysTick"
        );
        assert!(trace.order().starts_with(&opening), "{options}: {}", trace.order());

        let wakes = trace.starts("periodic (priority 7)");
        let is_on_time = |(start, due): (&f64, f64)| (due..due + 100.0).contains(start);
        assert!(wakes.len() == 4 && wakes[1..].iter().zip([1e4, 2e4, 3e4]).all(is_on_time), "{options}: {wakes:?}");

        let counts = [
            (FROM_HANDLER, 2),
            ("urgent (priority 5) -> middle (priority 2)", 2),
            ("timer -> periodic (priority 7)", 3),
            ("brief -> main", 3),
            ("periodic (priority 7) -> main", 1),
        ];
        assert_eq!(counts.map(|(wake_up, _)| (wake_up, trace.latency(wake_up).0)), counts);
        assert_eq!(trace.run.stderr.lines().count(), 1 + counts.len(), "{}", trace.run.stderr);
        assert_eq!(trace.events.iter().filter(|event| event["ph"] == "f").count(), 11);
    }
}

#[test]
fn latency_counts_from_when_the_interrupt_is_pending() {
    let folder = Workspace::with(&["traced.cmm"]);
    let [less, more] = [200, 500].map(|busy| Trace::of(&folder, &format!("-DBUSY={busy} traced.cmm")));
    assert_eq!(more.latency(FROM_HANDLER).1 - less.latency(FROM_HANDLER).1, 300);
}

#[test]
fn each_sleeper_is_late_from_its_own_tick() {
    let text = "early() { sleep_until(1); print_char('e'); }  late() { sleep_until(4); print_char('l'); }
        main() { W_ one = spawn(early, 0), other = spawn(late, 0); yield(); while (now_ms() < 5) {} join(one); join(other); }";
    let trace = Trace::of(&program(text), "a.cmm");
    let ratio = trace.latency("timer -> early").1 as f64 / trace.latency("timer -> late").1 as f64;
    assert!((3.9..4.1).contains(&ratio), "{}", trace.run.stderr);
}

#[test]
fn the_marks_are_left_out_of_the_cycles() {
    let folder = program(
        r#"section "data" { ready: semaphore(0); }
        foreign "C" IRQ0_Handler() { sem_signal(ready); }
        urgent() { while (1) { sem_wait(ready); } }
        main() {
          spawn_at(1, urgent, 0);
          %volatile W_[0xe000e100] = 1;
          for (W_ i = 0; i < 100; i += 1) { %volatile W_[0xe000e200] = 1; prim %dsb(); prim %isb(); }
        }"#,
    );
    let total = |run: &Finished| {
        let row = run.stderr.lines().find_map(|line| line.strip_prefix("(total)")).unwrap();
        row.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    let trace = Trace::of(&folder, "--cycles a.cmm");
    let (untraced, shown) =
        (total(&folder.run("cmmc run --cycles a.cmm")), trace.slices.iter().map(|it| it.cycles).sum());
    assert!(untraced.abs_diff(shown) * 40 < untraced && shown < total(&trace.run), "{untraced} and {shown}");
}

/// The board's timer counts at 25 MHz, so the first case sleeps for 1 s, which is more than a turn of SysTick.
#[test]
fn a_sleep_that_another_interrupt_ends_has_its_length() {
    let text = r#"section "data" { ready: semaphore(0); }
        volatile struct Timer { W_ control, value, reload, interrupt; };
        const Timer *TIMER = 0x40000000, *PACER = 0x40001000;
        foreign "C" IRQ8_Handler() { TIMER->control = 0; TIMER->interrupt = 1; sem_signal(ready); }
        main() {
          %volatile W_[0xe000e100] = 1 << 8;
          // QEMU wakes a sleeping processor only at the next timer's event, so there is one every 40 us.
          PACER->reload = 1000;
          PACER->control = 1;
          TIMER->reload = COUNTS;
          TIMER->value = COUNTS;
          TIMER->control = 9;
          WAIT;
          return (%volatile W_[0xe000e014] != 0);
        }"#;
    let folder = program(text);
    // Without a clock, SysTick is borrowed and given back.
    for (counts, wait, status) in [(25_000_000, "sem_wait(ready)", 0), (262_500, "sem_wait_for(ready,50)", 1)] {
        let trace = Trace::of(&folder, &format!("-DCOUNTS={counts} '-DWAIT={wait}' a.cmm"));
        let late = trace.starts("IRQ8_Handler")[0] - f64::from(counts) / 25.0;
        assert!((0.0..200.0).contains(&late) && trace.run.status == Some(status), "{late} {:?}", trace.run);
        assert!(trace.latency("IRQ8_Handler -> main").1 < 400 && !trace.run.stderr.contains("cmmc:"));
    }
}

#[test]
fn a_run_that_ends_badly_has_its_timeline() {
    let folder = program(
        "section \"data\" { s: semaphore(0); }  waiter() { sem_wait(s); }
        main() { spawn(waiter, 0); yield(); sem_signal(s); END; }",
    );
    let trace = Trace::of(&folder, r#"'-DEND=panic("no")' a.cmm"#);
    assert_eq!((trace.run.status, trace.order().as_str()), (Some(70), "(scheduler), main, waiter, main"));
    assert!(trace.run.stderr.contains("main -> waiter had yet to run"), "{:?}", trace.run);
    let trace = Trace::of(&folder, "'-DEND=%volatile W_[0xf0000000] = 0' a.cmm");
    assert!(trace.run.status == Some(70) && trace.order().ends_with("main, (fault)"), "{}", trace.order());
}

#[test]
fn a_long_timeline_stops_but_the_latencies_go_on() {
    let folder = program(
        "other() { while (1) { yield(); } }  last() { yield(); }
        main() { spawn(other, 0); for (W_ i = 0; i < 125010; i += 1) { yield(); } join(spawn(last, 0)); }",
    );
    let trace = Trace::of(&folder, "a.cmm");
    assert_eq!((trace.slices.len(), trace.latency("last -> main").0), (250_000, 1));
    assert!(trace.run.stderr.contains("the timeline stops at"));
}

#[test]
fn the_file_is_checked_before_the_run() {
    let folder = program(r#"main() { print("ran\n"); }"#);
    folder.write("kept.elf", "old");
    let refusals =
        [("none/t.json", "cannot write"), (".", "cannot write"), ("a.cmm", "also an input"), ("kept.elf", "two")];
    for (path, phrase) in refusals {
        let run = folder.run(&format!("cmmc run a.cmm -o kept.elf --trace {path}"));
        assert!(run.status != Some(0) && run.stdout.is_empty() && run.stderr.contains(phrase), "{run:?}");
    }
    // Nor does a run that cannot start replace the file.
    folder.fail("PATH=$(dirname $(command -v cmmc)); cmmc run a.cmm --trace kept.elf", 1, &["qemu-system-arm"]);
    assert_eq!(folder.text("kept.elf"), "old");
    assert_eq!(folder.succeed("ls -A"), "a.cmm\nkept.elf\n");
}

#[test]
fn names_stay_text() {
    let (folder, name) = (Workspace::new(), r#"a "é\.cmm"#);
    folder.write(name, "main() {}");
    assert_eq!(Trace::of(&folder, &format!("'{name}'")).events[0]["args"]["name"], name);
}
