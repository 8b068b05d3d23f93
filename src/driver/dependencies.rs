//! `-MD`: a rule for make that lists the files which a compilation read.

use std::path::{Path, PathBuf};

use super::Failure;
use super::cli::DependencyArgs;

pub fn rule(args: &DependencyArgs, output: &Path, sources: &[PathBuf], read: &[&Path]) -> Result<Vec<u8>, Failure> {
    let mut rule = if args.targets.is_empty() { escaped(output, TARGET)? } else { args.targets.join(" ").into() };
    rule.extend(b": ");
    let prerequisites: Result<Vec<_>, _> = read.iter().map(|path| escaped(path, PREREQUISITE)).collect();
    rule.extend(prerequisites?.join(&b" \\\n "[..]));
    rule.push(b'\n');
    for included in read.iter().filter(|&&path| args.phony && !sources.iter().any(|source| source == path)) {
        rule.extend(escaped(included, TARGET)?);
        rule.extend(b":\n");
    }
    Ok(rule)
}

/// What make wants a backslash before, on each side of the colon.
const TARGET: &[u8] = b" \t#:%";
const PREREQUISITE: &[u8] = b" \t#:|";

fn escaped(path: &Path, special: &[u8]) -> Result<Vec<u8>, Failure> {
    let name = path.as_os_str().as_encoded_bytes();
    // make would take what follows for a rule of its own.
    if name.contains(&b'\n') {
        return Err(Failure::System(format!("a rule for make cannot name {path:?}, which holds a line break")));
    }
    let (mut text, mut backslashes) = (Vec::new(), 0);
    for (index, &byte) in name.iter().enumerate() {
        match byte {
            b'$' => text.push(b'$'),
            b':' if cfg!(windows) && index == 1 => {}
            _ if special.contains(&byte) => text.extend(std::iter::repeat_n(b'\\', backslashes + 1)),
            _ => {}
        }
        text.push(byte);
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    Ok(text)
}
