//! `cmmc run`: an image under `qemu-system-arm`, which never outlives the command.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::TERM_SIGNALS;

use super::Failure;
use super::cli::RunArgs;
use super::output::print_to_stderr;
use super::report::execution::{DEVICE_EVENTS, LOG_ITEMS};
use crate::target::boards::{Board, NS_IN_INSTRUCTION};

const QEMU: &str = "qemu-system-arm";

const HOW_TO_INSTALL: &str = "\
`cmmc run` needs qemu-system-arm, which is not on the PATH. To install it:
  Debian, Ubuntu: sudo apt install qemu-system-arm
  Fedora:         sudo dnf install qemu-system-arm
  macOS:          brew install qemu
  Windows:        winget install SoftwareFreedomConservancy.QEMU";

const LOCKED_UP: &str = "\
the processor locked up, at a fault that it could not handle.
The machine stack may have overflowed, or the board may have no memory where `--flash` or `--ram` says.";

/// QEMU's messages that say nothing about the program: it gives them for every image, or on being stopped.
const NOISE: [&str; 4] = ["has no peer", "Timer with period zero", "no active timers", "terminating on signal"];

/// The status that the `timeout` command gives too.
const TIMED_OUT: u8 = 124;
/// A shell's status for a process that a signal ended is this plus the signal's number.
const SIGNALLED: u8 = 128;
const SIGPIPE: u8 = 13;

const POLL: Duration = Duration::from_millis(5);

/// The command that boots an image, with its console and first UART on standard input and output.
pub fn command(image: &Path, board: &Board, args: &RunArgs) -> Command {
    let mut command = Command::new(QEMU);
    command.args(["-M", board.name, "-display", "none", "-monitor", "none", "-nic", "none", "-kernel"]).arg(image);
    command.args(["-chardev", "stdio,id=console,mux=on", "-serial", "chardev:console"]);
    command.args(["-semihosting-config", "enable=on,target=native,chardev=console"]);
    let sleep = if args.real_time { "on" } else { "off" };
    command.args(["-icount", &format!("shift={},sleep={sleep}", NS_IN_INSTRUCTION.ilog2())]);
    if let Some(port) = args.gdb {
        command.args(["-S", "-gdb", &format!("tcp:127.0.0.1:{port}")]);
    }
    if args.is_observed() {
        // Later versions of QEMU have another name for `-singlestep`.
        let help = Command::new(QEMU).arg("-help").output().map(|output| output.stdout).unwrap_or_default();
        let is_recent = String::from_utf8_lossy(&help).contains("one-insn-per-tb");
        let single_step: &[&str] = if is_recent { &["-accel", "tcg,one-insn-per-tb=on"] } else { &["-singlestep"] };
        let events = if args.trace.is_some() { &DEVICE_EVENTS[..] } else { &[] };
        let items = events.iter().fold(LOG_ITEMS.to_owned(), |items, event| format!("{items},trace:{event}"));
        command.args(single_step).args(["-d", &items]);
    }
    command
}

/// Takes each line of QEMU's log.
pub type LogReader<'a> = &'a mut (dyn FnMut(&str) + Send);

fn failed(error: io::Error) -> Failure {
    Failure::System(format!("cannot run {QEMU}: {error}"))
}

/// Gives the status for cmmc to exit with.
pub fn run(mut command: Command, timeout: Option<Duration>, log: Option<LogReader>) -> Result<u8, Failure> {
    let signal = Arc::new(AtomicUsize::new(0));
    for &number in TERM_SIGNALS.iter().chain(HANG_UP) {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize).map_err(failed)?;
    }
    let mut child = match command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(Failure::System(HOW_TO_INSTALL.to_owned())),
        spawned => spawned.map_err(failed)?,
    };
    let _watchdog = Watchdog::over(&child);
    let (console, messages) = (child.stdout.take().expect("piped"), child.stderr.take().expect("piped"));
    let console = thread::spawn(move || pass_on_console(console));
    let (copied, status, locked_up) = thread::scope(|scope| {
        let messages = scope.spawn(move || pass_on_messages(messages, log));
        let started = Instant::now();
        let mut timed_out = false;
        // The console ends when QEMU does, or when nobody reads it any more.
        while !console.is_finished() && signal.load(Ordering::Relaxed) == 0 && !timed_out {
            thread::sleep(POLL);
            timed_out = timeout.is_some_and(|limit| started.elapsed() >= limit);
        }
        let copied = if console.is_finished() { console.join().ok() } else { None };
        let status = if matches!(copied, Some(Ok(()))) { child.wait() } else { stop(&mut child) };
        (copied, status, messages.join())
    });
    let status = status.map_err(failed)?;
    let locked_up = locked_up.map_err(|_| Failure::Internal(format!("could not follow the log of {QEMU}")))?;

    match (signal.load(Ordering::Relaxed), copied) {
        (0, None) => {
            let seconds = timeout.unwrap_or_default().as_secs_f64();
            print_to_stderr(&format!("cmmc: timed out: the program was still running after {seconds} s\n"));
            Ok(TIMED_OUT)
        }
        (0, Some(Err(error))) if error.kind() == ErrorKind::BrokenPipe => Ok(SIGNALLED + SIGPIPE),
        (0, Some(Err(error))) => Err(Failure::System(format!("cannot write to standard output: {error}"))),
        (0, _) if locked_up => Err(Failure::System(LOCKED_UP.to_owned())),
        (0, _) => status.code().map(|code| code as u8).ok_or(Failure::System(format!("{QEMU} failed: {status}"))),
        (number, _) => Ok(SIGNALLED + number as u8),
    }
}

/// A shell that stops QEMU if cmmc is killed outright, which closes the shell's input. Without `/bin/sh` there is none.
struct Watchdog(Child);

impl Watchdog {
    fn over(qemu: &Child) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("read line; kill {}", qemu.id())]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn pass_on_console(mut console: impl Read) -> io::Result<()> {
    let mut buffer = [0; 4096];
    while let length @ 1.. = console.read(&mut buffer)? {
        io::stdout().write_all(&buffer[..length])?;
        io::stdout().flush()?;
    }
    Ok(())
}

/// Gives whether the processor locked up. QEMU's log comes on the same stream.
fn pass_on_messages(messages: impl Read, mut log: Option<LogReader>) -> bool {
    let mut locked_up = false;
    for line in BufReader::new(messages).lines().map_while(Result::ok) {
        if let Some(read) = &mut log
            && !line.starts_with("qemu")
        {
            read(&line);
            continue;
        }
        locked_up |= line.contains("Lockup");
        if !NOISE.iter().any(|noise| line.contains(noise)) {
            print_to_stderr(&format!("{line}\n"));
        }
    }
    locked_up
}

#[cfg(unix)]
const HANG_UP: &[i32] = &[signal_hook::consts::SIGHUP];
#[cfg(not(unix))]
const HANG_UP: &[i32] = &[];

/// Sends SIGTERM before it kills, so that QEMU can put the terminal back as it was.
fn stop(child: &mut Child) -> io::Result<ExitStatus> {
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process};
        kill_process(Pid::from_child(child), Signal::TERM)?;
        let asked = Instant::now();
        while child.try_wait()?.is_none() && asked.elapsed() < Duration::from_secs(1) {
            thread::sleep(POLL);
        }
    }
    child.kill()?;
    child.wait()
}
