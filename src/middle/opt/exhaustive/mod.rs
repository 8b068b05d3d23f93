//! Tries every rule and inference of the optimiser against the interpreter.
//!
//! `trees` enumerates small expressions over every operation, and `programs` small procedures over every comparison.
//! Each is run on edge values before and after optimisation. It must give the same results, memory and volatile stores,
//! and may fault only between two such stores where it did before.
//!
//! Nothing here names a rule, so a new one is tried as soon as some case matches it. If none does, the test fails and
//! names the rule's line (see `rule.rs`); then add a constant, a shape or a family that reaches it.

mod arithmetic;
mod branches;
mod calls;
mod dsp;
mod judge;
mod loops;
mod memory;
mod programs;
mod trees;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::rule::REACHED;

/// A file, a line and a column.
type RuleSite = (PathBuf, usize, usize);

#[test]
fn every_rule_is_reached_and_keeps_the_meaning() {
    // Threads of its own keep out the rules that other tests reach.
    let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
    pool.install(|| rayon::join(trees::check_all, programs::check_all));
    let reached = pool.broadcast(|_| REACHED.take()).into_iter().flatten();
    let reached: BTreeSet<RuleSite> =
        reached.map(|site| (site.file().into(), site.line() as usize, site.column() as usize)).collect();
    let written = rules_under(Path::new("src/middle/opt"));
    let missed: Vec<&RuleSite> = written.difference(&reached).collect();
    assert!(missed.is_empty(), "no case reaches these rules: {missed:?}");
    assert_eq!(reached, written, "the search of the source misses a rule");
}

/// The calls of `rule.rs`'s two functions in a file or folder.
fn rules_under(path: &Path) -> BTreeSet<RuleSite> {
    if path.ends_with("rule.rs") || path.ends_with("exhaustive") {
        return BTreeSet::new();
    }
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| rules_under(&entry.unwrap().path())).collect();
    }
    let mut sites = BTreeSet::new();
    for (index, line) in std::fs::read_to_string(path).unwrap().lines().enumerate() {
        let calls = [" rewrite(", " applied()"].into_iter().flat_map(|call| line.match_indices(call));
        sites.extend(calls.map(|(at, _)| (path.into(), index + 1, at + 2)));
    }
    sites
}
