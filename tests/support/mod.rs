//! What the test binaries share: running cmmc and other tools, and saying clearly how one failed.

// Each binary uses a part.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Seconds after which a program under QEMU counts as hung.
pub const TIMEOUT: &str = "120";

/// A file or folder of the project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn cmmc() -> Command {
    Command::new(env!("CARGO_BIN_EXE_cmmc"))
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end. A tool that is missing fails the test.
pub fn finish(command: &mut Command, input: &str) -> Finished {
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        started.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; `tests/run` installs tools"));
    // It may end without reading its input.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs a command that must succeed with no warning, and gives its output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Finished { status, stdout, stderr } = finish(command, "");
    assert!(status == Some(0) && stderr.is_empty(), "{command:?} gave {status:?}:\n{stdout}{stderr}");
    stdout
}

/// QEMU for a board, with the console on standard output; the caller names the image.
pub fn qemu(board: &str) -> Command {
    qemu_for(board, TIMEOUT)
}

/// The same, stopped after this many seconds.
pub fn qemu_for(board: &str, seconds: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args([seconds, "qemu-system-arm", "-M", board, "-display", "none", "-monitor", "none", "-serial", "none"]);
    command.args(["-chardev", "stdio,id=console", "-semihosting-config", "enable=on,target=native,chardev=console"]);
    command.args(["-icount", "shift=5,sleep=off"]);
    command
}

/// The exit status and console output of an image.
pub fn boot(image: &Path, board: &str) -> (i32, String) {
    let finished = finish(qemu(board).arg("-kernel").arg(image), "");
    (finished.status.unwrap_or(-1), finished.stdout)
}

/// Every file with this extension in a folder and below, sorted.
pub fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files_under(&path, extension));
        } else if path.extension() == Some(OsStr::new(extension)) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// The options for an image that `strict_qemu` runs.
pub const STRICT_MEMORY: &str = "--flash 0x10000:4032K --ram 0x20010000:4032K";

/// QEMU for an MPS2 board, on which the image starts after `loader.S`, and under its MPU.
pub fn strict_qemu(board: &str, seconds: &str, image: &Path) -> Command {
    static LOADER: LazyLock<PathBuf> = LazyLock::new(|| {
        // Test binaries may run side by side.
        let built = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut gcc = Command::new("arm-none-eabi-gcc");
        gcc.args(["-mcpu=cortex-m3", "-nostdlib", "-Wl,-e,loader,-Ttext=0x21000000,--section-start=.vectors=0"]);
        succeed(gcc.arg(project("tests/support/loader.S")).arg("-o").arg(built.path()));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("loader.elf");
        built.persist(&path).unwrap();
        path
    });
    let mut command = qemu_for(board, seconds);
    command.arg("-kernel").arg(&*LOADER).arg("-device").arg(format!("loader,file={}", image.display()));
    command
}

/// QEMU's options for logging each instruction by itself, which later versions have renamed.
pub fn single_step() -> &'static [&'static str] {
    static IS_RECENT: LazyLock<bool> =
        LazyLock::new(|| succeed(Command::new("qemu-system-arm").arg("-help")).contains("one-insn-per-tb"));
    if *IS_RECENT { &["-accel", "tcg,one-insn-per-tb=on"] } else { &["-singlestep"] }
}
