//! What ran when, and its text in the Trace Event format.
//!
//! There is one processor, so the slices of all tracks form one sequence, and each ends where the next begins.

use serde_json::{Value, json};

/// The most slices that a timeline holds. Perfetto opens a file of this many with ease.
pub const MOST_SLICES: usize = 250_000;

/// From the top of the picture down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Handler,
    Scheduler,
    Thread(std::cmp::Reverse<u32>),
    Idle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Track(usize);

struct Heading {
    rank: Rank,
    /// Of each slice.
    name: String,
    title: String,
}

struct Slice {
    track: Track,
    /// In nanoseconds.
    start: u64,
    cycles: u64,
}

/// A point in a slice, which stays there when the slice is delayed.
#[derive(Clone, Copy, Default)]
pub struct Point {
    slice: usize,
    offset: u64,
}

struct Arrow {
    from: Point,
    to: Point,
    waker: String,
    cycles: u64,
}

#[derive(Default)]
pub struct Timeline {
    headings: Vec<Heading>,
    slices: Vec<Slice>,
    arrows: Vec<Arrow>,
    /// The first slice that began after the last sleep.
    awake_from: usize,
    /// Where it stops, once it is full.
    cut: Option<u64>,
}

impl Timeline {
    /// Gives `None` once it is full.
    pub fn add_track(&mut self, rank: Rank, name: &str, title: String) -> Option<Track> {
        self.cut.is_none().then(|| {
            self.headings.push(Heading { rank, name: name.to_owned(), title });
            Track(self.headings.len() - 1)
        })
    }

    /// Begins a slice, unless that track is running already.
    pub fn switch(&mut self, track: Track, now: u64) {
        if self.cut.is_some() {
            return;
        }
        // Between two handlers in a chain, nothing else runs.
        if self.slices.last().is_some_and(|last| last.start == now && last.cycles == 0) {
            self.slices.pop();
        }
        if self.slices.last().is_some_and(|last| last.track == track) {
            return;
        }
        if self.slices.len() == MOST_SLICES {
            self.cut = Some(now);
        } else {
            self.slices.push(Slice { track, start: now, cycles: 0 });
        }
    }

    /// Gives the running slice to the track of the one before it.
    pub fn retract(&mut self) {
        if self.cut.is_none()
            && let Some(last) = self.slices.pop()
        {
            self.spend(last.cycles as i64);
        }
    }

    pub fn spend(&mut self, cycles: i64) {
        if self.cut.is_none()
            && let Some(last) = self.slices.last_mut()
        {
            last.cycles = last.cycles.saturating_add_signed(cycles);
        }
    }

    pub fn sleep(&mut self) {
        self.awake_from = self.slices.len();
    }

    /// The last sleep turns out to have taken this long, so all that has begun since began later.
    pub fn lengthen_sleep(&mut self, ns: u64) {
        if self.cut.is_none() && ns != 0 {
            self.slices.iter_mut().skip(self.awake_from).for_each(|slice| slice.start += ns);
        }
    }

    pub fn point(&self, now: u64) -> Point {
        let last = self.slices.last();
        last.map_or_else(Point::default, |last| Point { slice: self.slices.len() - 1, offset: now - last.start })
    }

    pub fn add_arrow(&mut self, from: Point, to: Point, waker: &str, cycles: u64) {
        if self.cut.is_none() {
            self.arrows.push(Arrow { from, to, waker: waker.to_owned(), cycles });
        }
    }

    pub fn cut(&self) -> Option<u64> {
        self.cut
    }

    /// One event a line. Times are in microseconds.
    pub fn json(&self, program: &str, now: u64) -> Vec<u8> {
        let us = |ns: u64| ns as f64 / 1000.0;
        let end = |slice: usize| self.slices.get(slice + 1).map_or(self.cut.unwrap_or(now), |next| next.start);
        // Viewers sort tracks by their ids, or by the index; 0 is a special id.
        let mut order = Vec::from_iter(0..self.headings.len());
        order.sort_by_key(|&track| self.headings[track].rank);
        let mut ids = vec![0; order.len()];
        order.iter().zip(2..).for_each(|(&track, id)| ids[track] = id);

        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": program}});
        let headings = order.iter().flat_map(|&track| {
            let about = |name, args| json!({"ph": "M", "pid": 1, "tid": ids[track], "name": name, "args": args});
            let (title, index) = (json!({"name": self.headings[track].title}), json!({"sort_index": ids[track]}));
            [about("thread_name", title), about("thread_sort_index", index)]
        });
        let mut woken = vec![None; self.slices.len()];
        for arrow in &self.arrows {
            let worst: &mut Option<&Arrow> = &mut woken[arrow.to.slice];
            *worst = worst.filter(|other| other.cycles >= arrow.cycles).or(Some(arrow));
        }
        let slices = self.slices.iter().zip(woken).enumerate().map(|(at, (slice, woken))| {
            let Heading { rank, name, .. } = &self.headings[slice.track.0];
            let mut args = json!({"cycles": slice.cycles});
            if let Some(arrow) = woken {
                (args["woken by"], args["latency in cycles"]) = (arrow.waker.as_str().into(), arrow.cycles.into());
            }
            let (tid, ts, dur) = (ids[slice.track.0], us(slice.start), us(end(at) - slice.start));
            json!({"ph": "X", "pid": 1, "tid": tid, "ts": ts, "dur": dur, "cat": rank.category(), "name": name, "args": args})
        });
        let arrows = self.arrows.iter().enumerate().flat_map(|(id, arrow)| {
            [("s", arrow.from), ("f", arrow.to)].map(|(phase, Point { slice: at, offset })| {
                // A viewer binds each end to the slice around it.
                let slice = &self.slices[at];
                let ts = us((slice.start + offset).min(end(at).saturating_sub(2)).max(slice.start + 1));
                let tid = ids[slice.track.0];
                json!({"ph": phase, "bp": "e", "pid": 1, "tid": tid, "ts": ts, "cat": "wake", "name": "wakes", "id": id})
            })
        });
        lines([process].into_iter().chain(headings).chain(slices).chain(arrows))
    }
}

impl Rank {
    fn category(self) -> &'static str {
        match self {
            Rank::Handler => "handler",
            Rank::Scheduler => "scheduler",
            Rank::Thread(_) => "thread",
            Rank::Idle => "idle",
        }
    }
}

fn lines(events: impl Iterator<Item = Value>) -> Vec<u8> {
    let mut text = String::from(r#"{"displayTimeUnit":"ns","traceEvents":["#);
    for (index, event) in events.enumerate() {
        text += if index == 0 { "\n" } else { ",\n" };
        text += &event.to_string();
    }
    (text + "\n]}\n").into_bytes()
}
