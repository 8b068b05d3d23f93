//! `-MD`: a rule for make that lists the files which a compilation read.

use std::path::{Path, PathBuf};

use super::cli::DependencyArgs;

/// Where the rule goes, if one is wanted.
pub fn rule_path(args: &DependencyArgs, output: &Path) -> Option<PathBuf> {
    args.file.clone().or_else(|| args.wanted.then(|| output.with_extension("d")))
}

pub fn rule(args: &DependencyArgs, output: &Path, sources: &[PathBuf], read: &[&Path]) -> String {
    let mut rule = if args.targets.is_empty() { escaped(output) } else { args.targets.join(" ") };
    rule += ": ";
    rule += &read.iter().map(|path| escaped(path)).collect::<Vec<_>>().join(" \\\n ");
    rule += "\n";
    for included in read.iter().filter(|&&path| args.phony && !sources.iter().any(|source| source == path)) {
        rule += &format!("{}:\n", escaped(included));
    }
    rule
}

fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace('$', "$$").replace(' ', "\\ ").replace('\t', "\\\t").replace('#', "\\#")
}
