//! Tries every rule and inference of the optimiser against the interpreter.
//!
//! `trees` enumerates small expressions over every operation, and `programs` small procedures over every comparison.
//! Each is run on edge values before and after optimisation. It must give the same results, memory and volatile stores,
//! and may fault only between two such stores where it did before.
//!
//! Nothing here names a rule, so a new one is tried as soon as some case matches it. If none does, the test fails and
//! names the rule's line (see `rule.rs`); then add a constant, a shape or a family that reaches it.

pub mod ops;
mod programs;
mod trees;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::Location;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::ir::interpret::{Machine, Stop};
use crate::ir::{Function, Module, print};

/// A file, a line and a column.
type Site = (PathBuf, usize, usize);

thread_local! {
    static REACHED: RefCell<FxHashSet<&'static Location<'static>>> = RefCell::default();
}

pub fn note_rule(site: &'static Location<'static>) {
    REACHED.with_borrow_mut(|reached| reached.insert(site));
}

#[test]
fn every_rule_is_reached_and_keeps_the_meaning() {
    // Threads of its own keep out the rules that other tests reach.
    let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
    pool.install(|| rayon::join(trees::check_all, programs::check_all));
    let reached = pool.broadcast(|_| REACHED.take()).into_iter().flatten();
    let reached: BTreeSet<Site> =
        reached.map(|site| (site.file().into(), site.line() as usize, site.column() as usize)).collect();
    let written = rules_under(Path::new("src/middle/opt"));
    let missed: Vec<&Site> = written.difference(&reached).collect();
    assert!(missed.is_empty(), "no case reaches these rules: {missed:?}");
    assert_eq!(reached, written, "the search of the source misses a rule");
}

/// The calls of `rule.rs`'s two functions in a file or folder.
fn rules_under(path: &Path) -> BTreeSet<Site> {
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

/// Runs procedures as they were and as they have become.
struct Judge<'a> {
    modules: [&'a Module; 2],
    machines: [Machine<'a>; 2],
}

impl<'a> Judge<'a> {
    fn new(before: &'a Module, after: &'a Module) -> Self {
        Self { modules: [before, after], machines: [before, after].map(Machine::new) }
    }

    /// A tree may have no meaning on some inputs, as where a carry is 2. A procedure of the module must have one.
    fn compare(&mut self, before: &'a Function, after: &'a Function, inputs: &[Vec<u32>]) {
        for words in inputs {
            let old = self.machines[0].observe(before, words);
            if matches!(old.end, Err(Stop::Fault(_))) {
                assert!(self.modules[0].functions.is_empty(), "{} on {words:x?}: {old:x?}", before.name);
                continue;
            }
            let new = self.machines[1].observe(after, words);
            let is_alike = (&old.events, &old.end) == (&new.events, &new.end);
            assert!(
                is_alike && new.faults.iter().all(|fault| old.faults.contains(fault)),
                "on {words:x?},\n{}gives {old:x?}, but\n{}gives {new:x?}",
                print::function(before, &self.modules[0].globals),
                print::function(after, &self.modules[1].globals),
            );
        }
    }
}
