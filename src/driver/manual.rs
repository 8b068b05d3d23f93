//! `cmmc man` and `cmmc completions`, which are made from the command line's grammar.

use std::io;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::cli::{Cli, EXAMPLES, EXIT_STATUS};
use super::gcc_flags::{JOINED, ONE_DASH, respell};

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cmmc", &mut script);
    let script = respell(String::from_utf8_lossy(&script).into_owned(), "-", "");
    let as_old_style = |text: String, name: &str| text.replace(&format!("-l {name} "), &format!("-o {name} "));
    match shell {
        Shell::Fish => ONE_DASH.split(' ').fold(script, as_old_style),
        // An equals sign would be part of the value.
        Shell::Zsh => {
            JOINED.iter().fold(script, |text, name| text.replace(&format!("-{name}=["), &format!("-{name}+[")))
        }
        _ => script,
    }
}

/// One page for all the commands.
pub fn page() -> io::Result<String> {
    let whole = Cli::command();
    let man = Man::new(with_all_options(&whole));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    commands(&whole).to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    let mut end = Roff::new();
    end.control("SH", ["EXAMPLES"]).control("nf", []).text([roman(EXAMPLES)]).control("fi", []);
    end.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]).to_writer(&mut page)?;
    Ok(respell(String::from_utf8_lossy(&page).into_owned(), "\\-", ""))
}

fn commands(whole: &Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SYNOPSIS"]);
    for command in [whole].into_iter().chain(whole.get_subcommands()) {
        let (name, about) = match command.get_name() {
            "cmmc" => ("cmmc".to_owned(), "Write a bootable image, an object or assembly text".to_owned()),
            name => (format!("cmmc {name}"), command.get_about().map(ToString::to_string).unwrap_or_default()),
        };
        let options = if command.get_opts().next().is_some() { " [OPTIONS]" } else { "" };
        let operands: String = command.get_positionals().map(|operand| format!(" {}", value_name(operand))).collect();
        roff.control("TP", []).text([bold(name), roman(options), roman(operands)]).text([roman(about)]);
    }
    roff
}

fn value_name(operand: &Arg) -> String {
    let name = operand.get_value_names().and_then(<[_]>::first).map_or(operand.get_id().as_str(), |name| name.as_str());
    name.to_uppercase() + if matches!(operand.get_action(), clap::ArgAction::Append) { "..." } else { "" }
}

/// The compiler's options, and those that `run` adds.
fn with_all_options(whole: &Command) -> Command {
    let is_own = |arg: &&Arg| whole.get_arguments().all(|shared| shared.get_id() != arg.get_id());
    let run = whole.find_subcommand("run").into_iter().flat_map(Command::get_arguments).filter(is_own);
    let options = whole.get_arguments().cloned().chain(run.map(|arg| arg.clone().help_heading("Running")));
    let about = whole.get_about().cloned().unwrap_or_default();
    Command::new("cmmc").version(env!("CARGO_PKG_VERSION")).about(about).args(options.map(with_values_in_line))
}

/// Lists an option's values in its help text, since they would otherwise take a paragraph each.
fn with_values_in_line(arg: Arg) -> Arg {
    let values = arg.get_possible_values();
    let names: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
    if names.is_empty() || !arg.get_action().takes_values() {
        return arg;
    }
    let help = format!("{}. One of: {}", arg.get_help().cloned().unwrap_or_default(), names.join(", "));
    arg.hide_possible_values(true).help(help)
}
