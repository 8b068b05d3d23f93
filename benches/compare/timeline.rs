//! The picture in `docs/real-time.md`: two stretches of the file that `cmmc run --trace` writes for a sample.

use serde_json::Value;

use crate::support::{cmmc, finish, project};

const SAMPLE: &str = "samples/control_loop.cmm";

const WIDTH: f64 = 860.0;
const LABELS: f64 = 170.0;
const TOP: f64 = 50.0;
const ROW: f64 = 22.0;
const BAR: f64 = 16.0;

/// Sets a speed, waits for it, and quits.
const REQUESTS: &str = "S1200\nW\nQ\n";

/// A stretch of the trace, in microseconds.
struct Window {
    title: &'static str,
    from: f64,
    step: f64,
    steps: u32,
}

fn trace() -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    let run = finish(cmmc().arg("run").arg(project(SAMPLE)).arg("--trace").arg(&file), REQUESTS);
    assert_eq!(run.status, Some(0), "{run:?}");
    let mut whole: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    serde_json::from_value(whole["traceEvents"].take()).unwrap()
}

fn start(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap()
}

fn end(event: &Value) -> f64 {
    start(event) + event["dur"].as_f64().unwrap_or(0.0)
}

pub fn svg() -> String {
    let events = trace();
    let is_woken_by_loop =
        |event: &&Value| event["args"]["woken by"].as_str().is_some_and(|it| it.starts_with("control"));
    let woken = start(events.iter().find(is_woken_by_loop).unwrap());
    let windows = [
        Window { title: "The first 4 ms: requests arrive, and the loop begins", from: 0.0, step: 500.0, steps: 8 },
        Window {
            title: "Later, closer: the timer wakes the loop, which wakes the server",
            from: (woken / 10.0).floor() * 10.0 - 40.0,
            step: 10.0,
            steps: 10,
        },
    ];
    let (mut lines, mut height) = (Vec::new(), TOP);
    for window in &windows {
        height = draw(&events, window, height, &mut lines);
    }
    let opening = crate::chart::opening(WIDTH, height - 14.0, &format!("{SAMPLE}, in ms of emulated time"));
    [opening, lines].concat().join("\n") + "\n</svg>\n"
}

/// Gives the height that it reaches down to.
fn draw(events: &[Value], window: &Window, above: f64, lines: &mut Vec<String>) -> f64 {
    let &Window { title, from, step, steps } = window;
    let to = from + step * f64::from(steps);
    let of = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let is_shown = |event: &&Value| end(event) > from && start(event) < to;
    let slices = Vec::from_iter(of("X").filter(is_shown));
    let is_used = |track: &&Value| slices.iter().any(|slice| slice["tid"] == track["tid"]);
    let tracks = Vec::from_iter(of("M").filter(|event| event["name"] == "thread_name").filter(is_used));

    let (top, bottom) = (above + 14.0, above + 14.0 + ROW * tracks.len() as f64);
    let x = |time: f64| LABELS + (time.clamp(from, to) - from) / (to - from) * (WIDTH - LABELS - 30.0);
    let y = |event: &Value| top + ROW * tracks.iter().position(|track| track["tid"] == event["tid"]).unwrap() as f64;
    lines.push(format!(r#"<text x="{LABELS}" y="{above}" font-style="italic">{title}</text>"#));
    for time in (0..=steps).map(|count| from + step * f64::from(count)) {
        let (x, ms) = (x(time), time / 1000.0);
        lines.push(format!(r##"<path d="M{x:.1} {} V{bottom}" stroke="#ddd"/>"##, top - 4.0));
        lines.push(format!(r#"<text x="{x:.1}" y="{}" text-anchor="middle">{ms}</text>"#, bottom + 14.0));
    }
    for track in &tracks {
        let name = track["args"]["name"].as_str().unwrap();
        lines.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LABELS - 8.0, y(track) + 12.0));
    }
    for (waker, woken) in of("s").zip(of("f")).filter(|(waker, woken)| is_shown(waker) && is_shown(woken)) {
        let [waker, woken] = [waker, woken].map(|event| format!("{:.1} {}", x(start(event)), y(event) + BAR / 2.0));
        lines.push(format!(r##"<path d="M{waker} L{woken}" stroke="#444" stroke-dasharray="2 2"/>"##));
    }
    for slice in slices {
        let colour = match slice["cat"].as_str() {
            Some("handler") => "#b7591b",
            Some("thread") => "#2b6cb0",
            _ => "#888",
        };
        let (left, top) = (x(start(slice)), y(slice));
        let width = (x(end(slice)) - left).max(1.0);
        lines.push(format!(r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="{BAR}" fill="{colour}"/>"#));
    }
    bottom + 44.0
}
