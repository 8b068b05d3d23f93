//! A scratch folder in which a test builds and runs things.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{self, Finished, finish, project, succeed};

pub const M4_BOARD: &str = "mps2-an386";

pub struct Workspace(tempfile::TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With copies of these files of `tests/firmware/sources/`.
    pub fn with(sources: &[&str]) -> Self {
        let workspace = Self::new();
        for name in sources {
            fs::copy(project("tests/firmware/sources").join(name), workspace.path(name)).unwrap();
        }
        workspace
    }

    /// With a copy of `samples/`.
    pub fn with_samples() -> Self {
        let workspace = Self::new();
        succeed(Command::new("cp").arg("-R").arg(project("samples")).arg(workspace.path("samples")));
        workspace.succeed("rm -rf samples/*/build");
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// A shell here, with the cmmc under test first on its path.
    pub fn shell(&self, line: &str) -> Command {
        let own = Path::new(env!("CARGO_BIN_EXE_cmmc")).parent().unwrap().display();
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.0.path());
        command.env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap())).env_remove("MAKEFLAGS");
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        finish(&mut self.shell(line), "")
    }

    /// Gives the output of a line that must succeed with no warning.
    #[track_caller]
    pub fn succeed(&self, line: &str) -> String {
        succeed(&mut self.shell(line))
    }

    /// Runs a line that must fail with this status and say all of these.
    #[track_caller]
    pub fn fail(&self, line: &str, status: i32, phrases: &[&str]) {
        let finished = self.run(line);
        let says_all = phrases.iter().all(|phrase| finished.stderr.contains(phrase));
        assert!(finished.status == Some(status) && says_all, "{line}: wanted {status} and {phrases:?}: {finished:?}");
    }

    pub fn boot(&self, image: &str, board: &str) -> (i32, String) {
        support::boot(&self.path(image), board)
    }

    /// Boots on the M4 with the start of RAM full of this byte, where QEMU would have zeros.
    pub fn boot_painted(&self, image: &str, paint: u8) -> (i32, String) {
        self.write("paint", vec![paint; 1 << 16]);
        let mut qemu = support::qemu(M4_BOARD);
        qemu.current_dir(self.0.path()).args(["-kernel", image, "-device", "loader,file=paint,addr=0x20000000"]);
        let finished = finish(&mut qemu, "");
        (finished.status.unwrap_or(-1), finished.stdout)
    }

    /// A symbol's value, if the file defines it.
    pub fn symbol(&self, file: &str, name: &str) -> Option<u32> {
        let table = self.succeed(&format!("arm-none-eabi-nm --defined-only {file}"));
        let line = table.lines().find(|line| line.split(' ').nth(2) == Some(name))?;
        u32::from_str_radix(&line[..8], 16).ok()
    }
}

/// What a program that succeeds gives.
pub fn printed(text: &str) -> (i32, String) {
    (0, text.to_owned())
}
