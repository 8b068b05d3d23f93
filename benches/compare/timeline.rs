//! The picture in `docs/real-time.md`: a stretch of the file that `cmmc run --trace` writes for a sample.

use serde_json::Value;

use crate::support::{cmmc, finish, project};

const SAMPLE: &str = "samples/control_loop.cmm";

const WIDTH: f64 = 860.0;
const LABELS: f64 = 170.0;
const TOP: f64 = 40.0;
const ROW: f64 = 26.0;
const BAR: f64 = 16.0;

/// The stretch that is drawn, and the distance between the marks on its axis, in microseconds.
const FROM: f64 = 0.0;
const TO: f64 = 3000.0;
const STEP: f64 = 500.0;

fn trace() -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    let run = finish(cmmc().arg("run").arg(project(SAMPLE)).arg("--trace").arg(&file), "");
    assert_eq!(run.status, Some(0), "{run:?}");
    let mut whole: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    serde_json::from_value(whole["traceEvents"].take()).unwrap()
}

pub fn svg() -> String {
    let events = trace();
    let of = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let start = |event: &Value| event["ts"].as_f64().unwrap();
    let end = |event: &Value| start(event) + event["dur"].as_f64().unwrap_or(0.0);
    let is_shown = |event: &&Value| end(event) > FROM && start(event) < TO;
    let slices = Vec::from_iter(of("X").filter(is_shown));
    let is_used = |track: &&Value| slices.iter().any(|slice| slice["tid"] == track["tid"]);
    let tracks = Vec::from_iter(of("M").filter(|event| event["name"] == "thread_name").filter(is_used));

    let x = |time: f64| LABELS + (time.clamp(FROM, TO) - FROM) / (TO - FROM) * (WIDTH - LABELS - 30.0);
    let y = |event: &Value| TOP + ROW * tracks.iter().position(|track| track["tid"] == event["tid"]).unwrap() as f64;
    let bottom = TOP + ROW * tracks.len() as f64;
    let mut lines = crate::chart::opening(WIDTH, bottom + 26.0, &format!("{SAMPLE}, in emulated time"));
    for step in 0..=((TO - FROM) / STEP) as u32 {
        let time = FROM + STEP * f64::from(step);
        let (x, ms) = (x(time), time / 1000.0);
        lines.push(format!(r##"<path d="M{x:.1} {} V{bottom}" stroke="#ddd"/>"##, TOP - 4.0));
        lines.push(format!(r#"<text x="{x:.1}" y="{}" text-anchor="middle">{ms} ms</text>"#, bottom + 16.0));
    }
    for track in &tracks {
        let name = track["args"]["name"].as_str().unwrap();
        lines.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LABELS - 8.0, y(track) + 12.0));
    }
    for (from, to) in of("s").zip(of("f")).filter(|(from, to)| is_shown(from) && is_shown(to)) {
        let [from, to] = [from, to].map(|event| format!("{:.1} {}", x(start(event)), y(event) + BAR / 2.0));
        lines.push(format!(r##"<path d="M{from} L{to}" stroke="#444" stroke-dasharray="2 2"/>"##));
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
    lines.join("\n") + "\n</svg>\n"
}
