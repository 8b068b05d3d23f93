//! The command, and the same for build scripts: options in, files and an exit status out.

mod build;
mod c_stacks;
mod cli;
mod commands;
mod compile;
mod dependencies;
mod formats;
mod gcc_flags;
mod header;
mod macros;
mod manual;
mod observe;
mod option_values;
mod output;
mod promises;
mod qemu;
mod real_chip;
mod report;
mod response_files;
mod settings;
mod threads;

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
    /// The status to exit with, and the text to show.
    fn report(self) -> (u8, String) {
        const FAULT: &str = concat!("This is a fault in cmmc ", env!("CARGO_PKG_VERSION"));
        match self {
            Failure::Usage(message) => (2, format!("cmmc: error: {message}\n")),
            Failure::Refused(messages) => (1, messages),
            Failure::System(message) => (1, format!("cmmc: error: {message}\n")),
            Failure::Internal(message) => (4, format!("cmmc: internal error: {message}\n{FAULT}.\n")),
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
    let outcome = match cli::parse(std::env::args_os().skip(1)) {
        Ok(cli) => on_compiler_threads(|| execute(cli)),
        Err(error) => show_usage(&error),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        let (status, text) = failure.report();
        output::print_to_stderr(&text);
        status
    }))
}

fn execute(cli: Cli) -> Result<u8, Failure> {
    match cli.command {
        None if cli.compile.preprocess => commands::preprocess(&cli.compile)?,
        None => drop(commands::compile(&cli.compile, output::print_to_stderr)?),
        Some(Command::Run(args)) => return commands::run(*args),
        Some(Command::Runtime(args)) => commands::runtime(&args, output::print_to_stderr)?,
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
        gcc_flags::respell(text, "-", if is_help { " " } else { "" })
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
