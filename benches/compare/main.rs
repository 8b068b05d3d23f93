//! Compares cmmc with GCC and Clang, and rewrites the tables and the chart of `docs/performance.md`.
//!
//! `cargo bench -- [--circuits DIR] [TABLE...]` makes the tables named, or all. Every build's result is checked.

mod chart;
mod circuits;
mod compile_time;
mod cycles;
mod kernels;
mod shapes;
#[path = "../../tests/support/mod.rs"]
mod support;
mod threads;
mod tools;

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use support::project;

const TABLES: [&str; 7] = ["kernels", "circuits", "aes", "threads", "xcall", "compile-time", "shapes"];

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

/// Rows of cells, of which the first is the heading.
type Table = Vec<Vec<String>>;

/// One row of a table, from anything that can be shown.
#[macro_export]
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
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
            ("threads", _) => threads::table(),
            ("xcall", _) => kernels::xcall_against_split(),
            ("shapes", _) => shapes::table(),
            _ => compile_time::table(),
        };
        let text = markdown(&table);
        println!("{text}");
        let page = fs::read_to_string(&path).unwrap();
        let (before, _, after) = split_at_table(&page, name);
        fs::write(&path, [before, &text, after].concat()).unwrap();
    }
    // From the page, so that tables which were not made again keep their bars.
    let page = fs::read_to_string(&path).unwrap();
    let bars =
        ["circuits", "kernels"].into_iter().flat_map(|name| column(split_at_table(&page, name).1, "cycle ratio"));
    fs::write(project("docs/performance.svg"), chart::svg(&bars.collect::<Vec<_>>())).unwrap();
}

fn markdown(table: &Table) -> String {
    let mut lines: Vec<String> = table.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    lines.insert(1, format!("|---|{}\n", "--:|".repeat(table[0].len() - 1)));
    lines.concat()
}

/// The page before a table, the table, and the page after it.
fn split_at_table<'a>(page: &'a str, name: &str) -> (&'a str, &'a str, &'a str) {
    let opening = format!("<!-- {name} -->\n");
    let start = page.find(&opening).unwrap_or_else(|| panic!("the page has no {opening}")) + opening.len();
    let end = start + page[start..].find("\n<!-- end -->").expect("a table's end is marked");
    (&page[..start], &page[start..end], &page[end..])
}

/// Each row's first cell, and its number under a heading.
fn column<'a>(table: &'a str, heading: &str) -> Vec<(&'a str, f64)> {
    let mut rows = table.lines().map(|line| line.split('|').skip(1).map(str::trim).collect::<Vec<_>>());
    let Some(index) = rows.next().and_then(|cells| cells.iter().position(|&cell| cell == heading)) else {
        return vec![];
    };
    rows.filter_map(|cells| Some((cells[0], cells[index].parse().ok()?))).collect()
}

fn ratio(own: u64, peer: u64) -> String {
    format!("{:.2}", own as f64 / peer as f64)
}
