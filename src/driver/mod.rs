//! The command, and the same for build scripts: options in, files and an exit status out.

mod build;
mod cli;
mod commands;
mod compile;
mod dependencies;
mod header;
mod macros;
mod manual;
mod output;
mod qemu;
mod report;
mod response_files;
mod settings;
mod threads;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

pub use build::Build;
use clap::ColorChoice;

use self::cli::{Cli, Command};
use self::threads::on_compiler_threads;
use crate::front::runtime;
use crate::pipeline::InternalError;

enum Failure {
    /// The command line is wrong.
    Usage(String),
    /// The program is wrong: its messages, ready to show.
    Refused(String),
    /// A file could not be written, or a tool run.
    System(String),
    /// cmmc is wrong.
    Internal(String),
}

impl Failure {
    fn status(&self) -> u8 {
        match self {
            Failure::Refused(_) | Failure::System(_) => 1,
            Failure::Usage(_) => 2,
            Failure::Internal(_) => 4,
        }
    }

    fn text(&self) -> String {
        match self {
            Failure::Refused(messages) => messages.clone(),
            Failure::Usage(message) | Failure::System(message) => format!("cmmc: error: {message}\n"),
            Failure::Internal(message) => {
                format!("cmmc: internal error: {message}\nThis is a fault in cmmc {}.\n", env!("CARGO_PKG_VERSION"))
            }
        }
    }
}

impl From<InternalError> for Failure {
    fn from(error: InternalError) -> Self {
        Failure::Internal(error.to_string())
    }
}

/// The whole of the `cmmc` command.
pub fn main() -> ExitCode {
    // A panic is caught and reported with its pass. Its place in cmmc's source is for those who work on that.
    if !cfg!(debug_assertions) && std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = match cli::parse(words) {
        Ok(cli) => on_compiler_threads(|| execute(cli)),
        Err(error) => show_usage(&error),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        output::print_to_stderr(&failure.text());
        failure.status()
    }))
}

fn execute(cli: Cli) -> Result<u8, Failure> {
    let mut warn = output::print_to_stderr;
    match cli.command {
        None => drop(commands::compile(&cli.compile, &mut warn)?),
        Some(Command::Run(args)) => return commands::run(*args),
        Some(Command::Runtime(args)) => commands::runtime(&args, &mut warn)?,
        Some(Command::Completions { shell }) => output::print(manual::completions(shell))?,
        Some(Command::Man) => output::print(manual::page().map_err(|error| Failure::Internal(error.to_string()))?)?,
        Some(Command::GdbScript) => output::print(runtime::GDB_SCRIPT)?,
    }
    Ok(0)
}

/// Shows the help, the version, or what is wrong with the command line.
fn show_usage(error: &clap::Error) -> Result<u8, Failure> {
    let is_help = error.kind() == clap::error::ErrorKind::DisplayHelp;
    let shown = |colour: bool| {
        let text = if colour { error.render().ansi().to_string() } else { error.render().to_string() };
        cli::respell(text, "-", if is_help { " " } else { "" })
    };
    if error.use_stderr() {
        output::print_to_stderr(&shown(wants_colour(ColorChoice::Auto, &std::io::stderr())));
        return Ok(2);
    }
    output::print(shown(wants_colour(ColorChoice::Auto, &std::io::stdout()))).map(|()| 0)
}

fn wants_colour(choice: ColorChoice, stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    match choice {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        ColorChoice::Auto => stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb",
    }
}
