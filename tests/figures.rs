//! Holds the compiler to the figures that `docs/performance.md` gives, and the README to that page.
//!
//! Modelled cycles do not depend on the host, so they must agree exactly. After a change that is meant to move them,
//! `cargo bench -- TABLE` rewrites the page.

// The benchmarks use the rest of these.
#![allow(dead_code)]

#[path = "../benches/compare/cycles.rs"]
mod cycles;
#[path = "../benches/compare/kernels.rs"]
mod kernels;
#[path = "../benches/compare/records.rs"]
mod records;
#[path = "../benches/compare/standards.rs"]
mod standards;
mod support;
#[path = "../benches/compare/tables.rs"]
mod tables;
#[path = "../benches/compare/threads.rs"]
mod threads;
#[path = "../benches/compare/tools.rs"]
mod tools;

use kernels::SHORT_SEARCH;
use support::{files_under, project};
use tables::{column, markdown, split_at_table};
use tools::{Measured, cmm_compiler, stem};

const README: &str = include_str!("../README.md");
const MANUAL: &str = include_str!("../docs/performance.md");

/// The kernels whose full search at `-O3` takes minutes in a debug build.
const SLOW_KERNELS: [&str; 3] = ["bignum", "keccak", "sha256"];

/// What `docs/real-time.md` promises, in cycles.
const LONGEST_DELAY: f64 = 80.0;

fn table(name: &str) -> &'static str {
    split_at_table(MANUAL, name).1
}

/// The number in the row whose first cell begins so.
fn figure(table: &str, row: &str, heading: &str) -> f64 {
    let found = column(table, heading).into_iter().find(|(title, _)| title.starts_with(row));
    found.unwrap_or_else(|| panic!("no figure for `{row}` under `{heading}` in:\n{table}")).1
}

#[test]
fn the_readme_quotes_the_manual() {
    let headlines = README.split("\n\n").find(|paragraph| paragraph.starts_with("| | cmmc |")).unwrap();
    let sources = [
        ("Twelve real libraries", "programs", "geometric mean", "cycle ratio"),
        ("The same at `-O2`", "programs", "geometric mean", "at -O2"),
        ("The same at `-Os`", "programs", "geometric mean", "size ratio"),
        ("Constant-time AES-128", "aes", "-O3", "cycles for two blocks"),
        ("Keccak-f[1600]", "records", "keccak", "-O3"),
        ("ML-KEM's NTT", "records", "mlkem_ntt", "-O3"),
        ("X25519", "records", "x25519", "-O3"),
        ("Yield", "threads", "yield", "with a handler"),
        ("Channel round trip", "threads", "channel round trip", "with a handler"),
        ("An interrupt wakes", "pre-emption", "an interrupt", "cycles"),
        ("RAM of a parked thread", "threads", "RAM of a parked thread", "with a handler"),
    ];
    assert_eq!(column(headlines, "cmmc").len(), sources.len(), "each headline needs a source");
    for (headline, name, row, heading) in sources {
        assert_eq!(figure(headlines, headline, "cmmc"), figure(table(name), row, heading), "{headline}");
    }
}

#[test]
fn threads_cost_what_the_manual_says() {
    assert_eq!(markdown(&threads::table()), table("threads"));
}

#[test]
fn urgent_threads_cost_what_the_manual_says() {
    assert_eq!(markdown(&threads::preemption()), table("pre-emption"));
    assert_eq!(markdown(&threads::latency()), table("latency"));
}

#[test]
fn a_lower_thread_delays_an_urgent_one_within_the_bound() {
    let [(_, quiet), ref loaded @ .., _with_clock] = column(table("latency"), "worst latency, cycles")[..] else {
        panic!("too few rows")
    };
    assert!(!loaded.is_empty() && loaded.iter().all(|(_, worst)| worst - quiet <= LONGEST_DELAY), "{loaded:?}");
}

#[test]
fn xcall_gains_what_the_manual_says() {
    assert_eq!(markdown(&kernels::xcall_against_split()), table("xcall"));
}

#[test]
fn aes_costs_what_the_manual_says() {
    for level in ["-O1", "-O2", "-Os"] {
        let stated = ["cycles for two blocks", "bytes, with key expansion"].map(|it| figure(table("aes"), level, it));
        let (cycles, bytes) = kernels::aes_at(level);
        assert_eq!([cycles as f64, bytes as f64], stated, "at {level}");
    }
}

#[test]
fn the_cryptographic_samples_are_right_and_cost_what_the_manual_says() {
    for routine in &records::ROUTINES {
        let stated = ["cycles, -O1", "-O2"].map(|heading| figure(table("records"), routine.name, heading));
        assert_eq!(["-O1", "-O2"].map(|level| routine.measure(level).0 as f64), stated, "{}", routine.name);
    }
}

#[test]
fn the_filter_costs_what_the_manual_says() {
    assert_eq!(figure(&markdown(&kernels::filter()), "fir", "-O3"), figure(table("filter"), "fir", "-O3"));
}

#[test]
fn kernels_cost_what_the_manual_says() {
    let caller = kernels::caller();
    let mut differences = Vec::new();
    for source in files_under(&project("benches/kernels"), "cmm") {
        let name = stem(&source);
        let mut columns = vec![("-Os", "bytes, -Os"), ("-O2", "cycles, -O2"), (SHORT_SEARCH, SHORT_SEARCH)];
        if !SLOW_KERNELS.contains(&name.as_str()) {
            columns.push(("-O3", "-O3"));
        }
        let mut first_output = None;
        for (options, heading) in columns {
            let Measured { run, bytes } = caller.measure(&mut cmm_compiler(options), &source);
            assert_eq!(*first_output.get_or_insert(run.output.clone()), run.output, "{name} at {options}");
            let found = if heading.starts_with("bytes") { bytes } else { run.cycles };
            let stated = figure(table("kernels"), &name, heading);
            if found as f64 != stated {
                differences.push(format!("{name} has {found} under `{heading}`, not {stated}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
