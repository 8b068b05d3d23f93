//! The worst latency of each kind of wake-up.

use std::collections::BTreeMap;

#[derive(Default)]
struct Tally {
    count: u64,
    worst: u64,
    /// When the worst ended, in nanoseconds.
    at: u64,
}

/// By the woken and the waker. Threads of one procedure and priority count as one.
#[derive(Default)]
pub struct Latencies(BTreeMap<(String, String), Tally>);

impl Latencies {
    pub fn add(&mut self, waker: &str, woken: &str, cycles: u64, now: u64) {
        let tally = self.0.entry((woken.to_owned(), waker.to_owned())).or_default();
        if tally.count == 0 || cycles > tally.worst {
            (tally.worst, tally.at) = (cycles, now);
        }
        tally.count += 1;
    }

    pub fn report(&self) -> String {
        if self.0.is_empty() {
            return "no thread was woken\n".to_owned();
        }
        let row = |((woken, waker), tally): (&(String, String), &Tally)| {
            [format!("{waker} -> {woken}"), tally.count.to_string(), tally.worst.to_string(), milliseconds(tally.at)]
        };
        let rows = Vec::from_iter(self.0.iter().map(row));
        crate::driver::report::table(["wake-up", "times", "worst modelled cycles", "at ms"], &rows)
    }
}

pub fn milliseconds(ns: u64) -> String {
    format!("{:.3}", ns as f64 / 1e6)
}
