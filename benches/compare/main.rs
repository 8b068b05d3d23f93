//! Compares cmmc with GCC and Clang, and rewrites the tables and the chart of `docs/performance.md`.
//! `timeline` names no table, but the picture in `docs/real-time.md`.
//!
//! `cargo bench -- [--circuits DIR] [TABLE...]` makes the tables named, or all. Every build's result is checked.

mod chart;
mod circuits;
mod compile_time;
// The test of masks uses the rest of it.
#[allow(dead_code)]
mod cycles;
mod kernels;
mod records;
mod shapes;
mod standards;
#[path = "../../tests/support/mod.rs"]
mod support;
mod tables;
mod threads;
mod timeline;
mod tools;

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use support::project;
use tables::{column, markdown, split_at_table};

const TABLES: [&str; 12] = [
    "kernels",
    "circuits",
    "aes",
    "records",
    "filter",
    "threads",
    "pre-emption",
    "latency",
    "xcall",
    "compile-time",
    "shapes",
    "timeline",
];

#[derive(Parser)]
struct Arguments {
    /// A folder of circuits, each a .txt file; without it their table stays as it is
    #[arg(long, value_name = "DIR")]
    circuits: Option<PathBuf>,
    #[arg(value_parser = TABLES)]
    tables: Vec<String>,
    /// Cargo passes this to a benchmark, but not when it runs one as a test
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let arguments = Arguments::parse();
    if !arguments.bench {
        return;
    }
    let path = project("docs/performance.md");
    for name in
        TABLES.into_iter().filter(|&name| arguments.tables.is_empty() || arguments.tables.iter().any(|t| t == name))
    {
        let table = match (name, &arguments.circuits) {
            ("kernels", _) => kernels::against_c(),
            ("circuits", Some(folder)) => circuits::table(folder),
            ("circuits", None) => continue,
            ("aes", _) => kernels::aes(),
            ("records", _) => records::table(),
            ("filter", _) => kernels::filter(),
            ("threads", _) => threads::table(),
            ("pre-emption", _) => threads::preemption(),
            ("latency", _) => threads::latency(),
            ("xcall", _) => kernels::xcall_against_split(),
            ("shapes", _) => shapes::table(),
            ("timeline", _) => {
                fs::write(project("docs/timeline.svg"), timeline::svg()).unwrap();
                continue;
            }
            _ => compile_time::table(),
        };
        let text = markdown(&table);
        println!("{text}");
        let page = fs::read_to_string(&path).unwrap();
        let (before, _, after) = split_at_table(&page, name);
        fs::write(&path, [before, &text, after].concat()).unwrap();
    }
    // The real programs are measured elsewhere, so their bars come from the page.
    let page = fs::read_to_string(&path).unwrap();
    let bars = column(split_at_table(&page, "programs").1, "cycle ratio");
    fs::write(project("docs/performance.svg"), chart::svg(&bars)).unwrap();
}
