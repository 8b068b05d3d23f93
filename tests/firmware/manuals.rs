//! Does what the manuals say, page by page, in a folder that holds a copy of `samples/`.
//!
//! A code block whose first line is a comment with just a file's name is written to that file. In a `console` block
//! each `$` line is run, and must print the lines after it, where `...` stands for any text. In an `sh` block only the
//! lines that run cmmc are run, and must succeed.

use crate::support::project;
use crate::workspace::Workspace;

fn follow(page: &str) {
    let text = std::fs::read_to_string(project(page)).unwrap();
    let folder = Workspace::with_samples();
    let mut commands = 0;
    for block in text.split("\n```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "console" {
            for step in format!("\n{body}").split("\n$ ").skip(1) {
                let step = step.replace("\\\n", " ");
                let (line, shown) = step.split_once('\n').unwrap_or((&step, ""));
                check_step(&folder, line, Some(shown));
                commands += 1;
            }
        } else if language == "sh" {
            for line in body.lines().map(with_built_cmmc).filter(|line| line.starts_with("cmmc ")) {
                check_step(&folder, &line, None);
                commands += 1;
            }
        } else if let Some(name) = file_name(body) {
            folder.write(name, format!("{body}\n"));
        }
    }
    assert!(commands > 0, "{page} shows no command");
}

fn with_built_cmmc(line: &str) -> String {
    line.replace("cargo run --release -- ", "cmmc ")
}

fn file_name(body: &str) -> Option<&str> {
    let first = body.lines().next()?;
    let name = first.strip_prefix("// ").or_else(|| first.strip_prefix("/* ")?.strip_suffix(" */"))?;
    (name.contains('.') && !name.contains(' ')).then_some(name)
}

fn check_step(folder: &Workspace, line: &str, shown: Option<&str>) {
    let finished = folder.run(&format!("exec 2>&1; {}", with_built_cmmc(line)));
    let fails = shown.is_some_and(|shown| shown.contains("error") || shown.contains("panic"));
    let trimmed = |text: &str| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let as_shown = shown.is_none_or(|shown| matches(&trimmed(&finished.stdout), &trimmed(shown)));
    assert!(
        (finished.status != Some(0)) == fails && as_shown,
        "`{line}` gave {:?}:\n{}",
        finished.status,
        finished.stdout
    );
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once("...") else { return text == pattern };
    let Some(text) = text.strip_prefix(first) else { return false };
    (0..=text.len()).any(|skipped| text.get(skipped..).is_some_and(|later| matches(later, rest)))
}

#[test]
fn readme() {
    follow("README.md");
}

#[test]
fn tutorial() {
    follow("docs/tutorial.md");
}

#[test]
fn firmware() {
    follow("docs/firmware.md");
}

#[test]
fn chips() {
    follow("docs/chips.md");
}

#[test]
fn debugging() {
    follow("docs/debugging.md");
}

#[test]
fn command_line() {
    follow("docs/command-line.md");
}

#[test]
fn language() {
    follow("docs/language.md");
}

#[test]
fn real_time() {
    follow("docs/real-time.md");
}

#[test]
fn cryptography() {
    follow("docs/cryptography.md");
}
