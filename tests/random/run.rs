//! Compiles programs with the cmmc binary and runs them under QEMU, many to an image.

use crate::shrink::Editor;
use crate::support::{finish, qemu_for};
use std::process::Command;

/// Seconds after which an image, or the compiler, counts as hung.
const IMAGE_SECONDS: &str = "20";
const COMPILER_SECONDS: &str = "300";

/// A kind of program that prints one line, and can be shrunk.
pub trait Family: Clone {
    /// It begins the names of the files that failures leave.
    const NAME: &str;
    const PROGRAMS_IN_AN_IMAGE: u64;
    /// Builds have each of these in turn.
    const FLAGS: [&str; 2];

    /// A valid program, and its line.
    fn generate(seed: u64) -> (Self, String);
    fn seed(&self) -> u64;
    /// One source file that runs each program in turn.
    fn source(cases: &[Case<Self>]) -> String;
    /// The line, if the program is valid.
    fn output(&self) -> Option<String>;
    /// The program after the edit that is due, if there are so many.
    fn edited(&self, editor: &mut Editor) -> Option<Self>;
}

#[derive(Clone)]
pub struct Case<P> {
    pub program: P,
    /// The line that it should print.
    pub output: String,
}

#[derive(Debug)]
pub enum Failure {
    /// What the compiler said.
    Refused(String),
    /// What the image printed in place of the right line.
    Wrong(String),
}

impl Failure {
    /// Whether two failures may have one cause: both are wrong output, or the messages begin alike but for numbers.
    pub fn is_like(&self, other: &Failure) -> bool {
        let gist = |said: &str| said.chars().filter(char::is_ascii_alphabetic).take(60).collect::<String>();
        match (self, other) {
            (Failure::Refused(this), Failure::Refused(that)) => gist(this) == gist(that),
            (Failure::Wrong(_), Failure::Wrong(_)) => true,
            _ => false,
        }
    }
}

/// The compiler, with a limit on its time. `CMMC` names another build of it.
pub fn compiler() -> Command {
    let mut command = Command::new("timeout");
    command.arg(COMPILER_SECONDS).arg(std::env::var_os("CMMC").unwrap_or(env!("CARGO_BIN_EXE_cmmc").into()));
    command.env("RUST_BACKTRACE", "0");
    command
}

pub struct Target {
    pub level: char,
    pub board: &'static str,
    pub flags: String,
}

impl Target {
    /// A program test of these cases, with its directives.
    pub fn test_file<P: Family>(&self, cases: &[Case<P>]) -> String {
        let outputs: String = cases.iter().map(|case| format!("// out: {}\n", case.output)).collect();
        format!("// board: {}\n// flags: {}\n{outputs}{}", self.board, self.flags, P::source(cases))
    }

    /// The first of the cases that fails when they share an image.
    pub fn first_failure<P: Family>(&self, cases: &[Case<P>]) -> Option<(usize, Failure)> {
        let printed = match self.output(cases) {
            Ok(printed) => printed,
            Err(said) if cases.len() == 1 => return Some((0, Failure::Refused(said))),
            Err(said) => {
                let (front, back) = cases.split_at(cases.len() / 2);
                let in_back = || self.first_failure(back).map(|(index, failure)| (front.len() + index, failure));
                return self.first_failure(front).or_else(in_back).or(Some((0, Failure::Refused(said))));
            }
        };
        let mut lines = printed.lines();
        cases.iter().enumerate().find_map(|(index, case)| {
            let line = lines.next().unwrap_or("nothing");
            (line != case.output).then(|| (index, Failure::Wrong(line.into())))
        })
    }

    /// What the image prints, or else what the compiler said.
    fn output<P: Family>(&self, cases: &[Case<P>]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("random.cmm"), self.test_file(cases)).unwrap();
        let mut command = compiler();
        command.current_dir(&folder).args(["random.cmm", "--board", self.board, &format!("-O{}", self.level)]);
        let compiled = finish(command.args(self.flags.split(' ')), "");
        if compiled.status != Some(0) {
            return Err(format!("{}(status {:?})", compiled.stderr, compiled.status));
        }
        let ran = finish(qemu_for(self.board, IMAGE_SECONDS).arg("-kernel").arg(folder.path().join("random.elf")), "");
        Ok(ran.stdout + &ran.stderr)
    }
}
