//! Runs each one-file program under `tests/programs/` and `samples/`, which says in comments what it expects.
//!
//! | Directive | Meaning |
//! |---|---|
//! | `// out: TEXT` | a line of console output |
//! | `// in: TEXT` | a line typed on the first UART |
//! | `// exit: N` | the status, by default 0 |
//! | `// board: NAME` | a board to run on, by default an M3 and an M4 |
//! | `// flags: ...` | more options or files for cmmc, which runs in the program's folder |
//! | `// levels: 0 2` | only these levels, for a program that is slow |
//! | `// error: WORD` | cmmc exits 1, writes nothing, shows this line and says WORD |
//! | `// warning: WORD` | cmmc shows this line and says WORD, but goes on |
//! | `// leak` | at a line's end: cmmc warns of a secret on the lines so marked, and of nothing else |
//! | `// lenient: WHY` | it cannot run on the strict machine |
//! | `// quiet` | cmmc gives no warning |
//! | `//\| TEXT` | at the file's end: a line of exactly what cmmc says, in a program with errors or warnings |
//!
//! `BLESS=1` rewrites the `//|` lines. The boards take turns at the levels, and all run `-O2`; `FULL=1` runs every
//! level on every board. A program that names no board and takes no input also runs at `-O2` on the strict machine of
//! `support/loader.S`. A program with `-c` among its flags is only compiled. A file with no
//! expectation is not a test, and others may include it.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use support::{Finished, STRICT_MEMORY, TIMEOUT, cmmc, files_under, finish, project, strict_qemu, succeed};

const LEVELS: [&str; 6] = ["0", "1", "2", "3", "s", "g"];
const BOARDS: [&str; 2] = ["mps2-an385", "mps2-an386"];
const MESSAGE_PREFIX: &str = "//|";

struct Program {
    path: PathBuf,
    text: String,
}

fn main() -> ExitCode {
    let paths = ["tests/programs", "samples"].into_iter().flat_map(|folder| files_under(&project(folder), "cmm"));
    let programs = paths.map(|path| Program { text: String::from_utf8_lossy(&fs::read(&path).unwrap()).into(), path });
    let trials = programs.filter(Program::is_test).map(|program| {
        let name = program.path.strip_prefix(project("tests/programs")).or(program.path.strip_prefix(project("")));
        Trial::test(name.unwrap().display().to_string(), move || program.check())
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

impl Program {
    fn directives(&self, name: &str) -> Vec<&str> {
        let marker = format!("// {name}:");
        let lines = self.text.lines().filter(|line| !line.starts_with(MESSAGE_PREFIX));
        let rests = lines.filter_map(|line| Some(line.split_once(&marker)?.1));
        rests.map(|rest| rest.strip_prefix(' ').unwrap_or(rest)).collect()
    }

    fn lines(&self, name: &str) -> String {
        self.directives(name).iter().map(|line| format!("{line}\n")).collect()
    }

    fn words(&self, name: &str) -> Vec<&str> {
        self.directives(name).into_iter().flat_map(str::split_whitespace).collect()
    }

    fn is_test(&self) -> bool {
        ["out", "exit", "error", "warning"].iter().any(|name| !self.directives(name).is_empty())
            || self.warned_lines().is_some()
    }

    /// The numbers of all the lines that get a warning, if the program says which they are.
    fn warned_lines(&self) -> Option<BTreeSet<usize>> {
        let marked = (1..).zip(self.text.lines()).filter(|(_, line)| line.ends_with("// leak"));
        let numbers: BTreeSet<usize> = marked.map(|(number, _)| number).collect();
        (!numbers.is_empty() || self.text.lines().any(|line| line == "// quiet")).then_some(numbers)
    }

    fn check(&self) -> Result<(), Failed> {
        let or = |name, default: &[&'static str]| {
            Some(self.words(name)).filter(|own| !own.is_empty()).unwrap_or(default.into())
        };
        let boards = or("board", &BOARDS);
        if !self.directives("error").is_empty() {
            // What is legal never depends on the level.
            return ["0", "3"].into_iter().try_for_each(|level| self.check_refusal(level, boards[0]));
        }
        let everything = std::env::var_os("FULL").is_some();
        for (turn, level) in or("levels", &LEVELS).into_iter().enumerate() {
            for (index, board) in boards.iter().enumerate() {
                let has_turn = everything || turn % boards.len() == index;
                let is_strict = self.suits_strict_machine() && (everything || level == "2" && !has_turn);
                if is_strict {
                    self.check_strict_run(level, board)
                        .map_err(|why| format!("at -O{level} on a strict {board}: {why}"))?;
                }
                if has_turn || level == "2" && !is_strict {
                    self.check_run(level, board).map_err(|why| format!("at -O{level} on {board}: {why}"))?;
                }
            }
        }
        Ok(())
    }

    fn command(&self, leading: &[&str], level: &str, board: &str) -> Command {
        let mut command = cmmc();
        command.current_dir(self.path.parent().unwrap()).args(leading).arg(self.path.file_name().unwrap());
        command.args([&format!("-O{level}"), "--effort", "1", "--verify", "--board", board]).args(self.words("flags"));
        command
    }

    fn suits_strict_machine(&self) -> bool {
        ["board", "in", "lenient"].iter().all(|name| self.directives(name).is_empty())
            && !self.words("flags").iter().any(|flag| ["-c", "--flash", "--ram", "-T", "--real-time"].contains(flag))
    }

    fn check_strict_run(&self, level: &str, board: &str) -> Result<(), String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let image = folder.path().join("a.elf");
        succeed(self.command(&["-w"], level, board).args(STRICT_MEMORY.split(' ')).arg("-o").arg(&image));
        self.check_outcome(&finish(&mut strict_qemu(board, TIMEOUT, &image), ""))
    }

    fn check_outcome(&self, Finished { status, stdout, stderr }: &Finished) -> Result<(), String> {
        let wanted_status = self.words("exit").first().map_or(0, |word| word.parse().unwrap());
        let wanted = self.lines("out");
        // A failure of cmmc's own must not pass for the program's status.
        let failed = stderr.lines().any(|line| line.starts_with("error") || line.starts_with("cmmc: "));
        if failed || *status != Some(wanted_status) || *stdout != wanted {
            let difference = first_difference(stdout, &wanted);
            return Err(format!("status {status:?}, wanted {wanted_status}; {difference}\n{stderr}"));
        }
        Ok(())
    }

    fn check_run(&self, level: &str, board: &str) -> Result<(), String> {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let object = folder.path().join("output").display().to_string();
        let is_object = self.words("flags").contains(&"-c");
        let leading = if is_object { vec!["-o", &object] } else { vec!["run", "--timeout", TIMEOUT] };
        let mut command = self.command(&leading, level, board);
        if self.warned_lines().is_some() {
            command.arg("--error-format=short");
        }
        let finished = finish(&mut command, &self.lines("in"));
        self.check_outcome(&finished)?;
        let stderr = finished.stderr;
        if let Some(wanted) = self.warned_lines() {
            let warnings = stderr.lines().filter(|line| line.contains(": warning: "));
            let number = |line: &str| {
                let (place, message) = line.split_once(": warning: ")?;
                if message.contains("secret") { place.split(':').nth(1)?.parse().ok() } else { None }
            };
            let found: Option<BTreeSet<usize>> = warnings.map(number).collect();
            if found != Some(wanted.clone()) {
                return Err(format!("wanted warnings of secrets on the lines {wanted:?} alone\n{stderr}"));
            }
        }
        if self.directives("warning").is_empty() { Ok(()) } else { self.check_messages(&stderr) }
    }

    fn check_refusal(&self, level: &str, board: &str) -> Result<(), Failed> {
        let folder = tempfile::tempdir()?;
        let output = folder.path().join("output");
        let Finished { status, stderr, .. } = finish(self.command(&[], level, board).arg("-o").arg(&output), "");
        if status != Some(1) || output.exists() {
            return Err(format!("at -O{level}: status {status:?}, where a refusal was wanted\n{stderr}").into());
        }
        Ok(self.check_messages(&stderr)?)
    }

    fn check_messages(&self, messages: &str) -> Result<(), String> {
        let is_quotation =
            |line: &&str| line.split_once('│').is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok());
        let prose = messages.lines().filter(|line| !is_quotation(line)).collect::<Vec<_>>().join("\n");
        let prose = prose.replace(&*self.path.file_name().unwrap().to_string_lossy(), "").to_lowercase();
        for kind in ["error", "warning"] {
            for word in self.directives(kind) {
                if !messages.contains(&format!("// {kind}: {word}")) || !prose.contains(&word.to_lowercase()) {
                    return Err(format!("no message shows the line marked `{word}` and says that:\n{messages}"));
                }
            }
        }
        let said: String = messages
            .trim_end()
            .lines()
            .map(|line| format!("{MESSAGE_PREFIX} {line}").trim_end().to_owned() + "\n")
            .collect();
        let recorded = self.text.lines().filter(|line| line.starts_with(MESSAGE_PREFIX));
        let recorded: String = recorded.map(|line| format!("{line}\n")).collect();
        if said == recorded {
            Ok(())
        } else if std::env::var_os("BLESS").is_some() {
            record(&self.path, &said).map_err(|error| error.to_string())
        } else {
            Err(format!("{}; BLESS=1 records the new messages:\n{messages}", first_difference(&said, &recorded)))
        }
    }
}

/// Replaces the messages at a file's end, and keeps its other bytes, which need not be UTF-8.
fn record(path: &Path, messages: &str) -> std::io::Result<()> {
    let old = fs::read(path)?;
    let kept = old.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.starts_with(MESSAGE_PREFIX.as_bytes()));
    let source = kept.collect::<Vec<_>>().concat();
    fs::write(path, [source.trim_ascii_end(), b"\n\n", messages.as_bytes()].concat())
}

fn first_difference(got: &str, wanted: &str) -> String {
    let (got, wanted): (Vec<_>, Vec<_>) = (got.split_inclusive('\n').collect(), wanted.split_inclusive('\n').collect());
    let Some(index) = (0..got.len().max(wanted.len())).find(|&index| got.get(index) != wanted.get(index)) else {
        return "the output is right".to_owned();
    };
    let shown = |lines: &[&str]| lines.get(index).map_or("nothing".to_owned(), |line| format!("{line:?}"));
    format!("line {} is {}, wanted {}", index + 1, shown(&got), shown(&wanted))
}
