//! The command line's grammar and help.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::error::ErrorKind;
use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand, ValueEnum, ValueHint};

use super::option_values::{Processor, ProcessorParser, board, bytes, fpu, region, seconds, stack_size};
use super::{gcc_flags, response_files};
use crate::base::Format;
use crate::options::Level;
use crate::pipeline;
use crate::target::boards::Board;
use crate::target::chip::MemoryRegion;
use crate::target::names::MOST_INTERRUPTS;
use crate::target::{FloatAbi, Fpu};

/// What `--emit` takes beside the names of passes.
pub const HTML: &str = "html";

fn emit_parser() -> PossibleValuesParser {
    let passes = pipeline::pass_names().map(|(name, former)| PossibleValue::new(name).aliases(former));
    PossibleValuesParser::new(passes.chain([PossibleValue::new(HTML)]))
}

pub const EXAMPLES: &str = "  \
  cmmc run blink.cmm                   build an image and run it under QEMU
  cmmc a.cmm b.cmm                     write a.elf, a bootable image
  cmmc -c -mcpu=cortex-m4 a.cmm        write a.o, to link with C
  cmmc runtime -mcpu=cortex-m4 -o lib  write lib/libcmmrt.a and lib/cmm_runtime.h
  cmmc a.cmm -T memory.x -mcpu=cortex-m4 --clock 16000000 --console rtt -o a.hex";

pub const EXIT_STATUS: &str = "\
0; 1 for a wrong program; 2 for a wrong command line; 4 for a fault in cmmc itself.
`cmmc run` gives the program's own status, or 124 after --timeout.";

/// Compiles Cmm with an explicit stack pointer for ARM Cortex-M
#[derive(Parser)]
#[command(name = "cmmc", bin_name = "cmmc", version)]
#[command(after_help = format!("Examples:\n{EXAMPLES}\n\nExit status: {EXIT_STATUS}"))]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub compile: CompileArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build an image, run it under QEMU, and pass on its console and exit status
    Run(Box<RunArgs>),
    /// Write libcmmrt.a and cmm_runtime.h, for firmware written in C
    Runtime(Box<RuntimeArgs>),
    /// Print a script that completes cmmc's options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print a script that gives GDB the command cmm-threads
    GdbScript,
}

#[derive(Args)]
pub struct CompileArgs {
    /// Write to this file, or `-` for standard output; an image is ELF unless the name ends in .bin, .hex or .uf2
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Write one relocatable object, for any ARM linker
    #[arg(short = 'c')]
    pub object: bool,
    /// Write that object as assembly text
    #[arg(short = 'S')]
    pub assembly: bool,
    /// Print the sources as the preprocessor leaves them
    #[arg(short = 'E', conflicts_with_all = ["emit", "header", "stats", "stack_report", "map"])]
    pub preprocess: bool,
    /// Print the program as it is after a pass; `html` writes a page of source, SSA and assembly
    #[arg(long, value_name = "PASS", value_parser = emit_parser())]
    #[arg(conflicts_with_all = ["assembly", "stats", "stack_report", "map"])]
    pub emit: Option<String>,
    /// Also write a C header that declares the entry points
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub header: Option<PathBuf>,
    #[command(flatten)]
    pub program: ProgramArgs,
    #[command(flatten)]
    pub dependencies: DependencyArgs,
}

#[derive(Args)]
pub struct RunArgs {
    /// Also keep the image, in this file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Stop the program after this long, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Wait for a debugger, on port 1234 of this computer or the one given; implies -g
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "1234")]
    pub gdb: Option<u16>,
    /// Print the modelled cycles that each procedure took; the run is far slower
    #[arg(long)]
    pub cycles: bool,
    /// Write a timeline of threads and handlers for Perfetto, and print the worst latencies; the run is far slower
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub trace: Option<PathBuf>,
    /// Let sleeps take real time, rather than skipping it
    #[arg(long)]
    pub real_time: bool,
    #[command(flatten)]
    pub program: ProgramArgs,
}

impl RunArgs {
    /// Whether QEMU must log each instruction.
    pub fn is_observed(&self) -> bool {
        self.cycles || self.trace.is_some()
    }
}

#[derive(Args)]
pub struct RuntimeArgs {
    /// The folder to write to, which is made if need be
    #[arg(short, long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Args)]
pub struct ProgramArgs {
    /// Cmm sources, which are compiled together
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Print loads, stores, bytes and modelled cycles for each procedure
    #[arg(long)]
    pub stats: bool,
    /// Print the worst-case stacks of each thread and C entry point
    #[arg(long)]
    pub stack_report: bool,
    #[command(flatten)]
    pub common: CommonArgs,
    #[command(flatten)]
    pub chip: ChipArgs,
}

#[derive(Args)]
pub struct CommonArgs {
    /// Look for included files here too
    #[arg(short = 'I', value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Preprocessor")]
    pub include_dirs: Vec<PathBuf>,
    /// And here, after all of those
    #[arg(long = "isystem", value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Preprocessor")]
    pub system_dirs: Vec<PathBuf>,
    /// Read this file before each source
    #[arg(long = "include", value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Preprocessor")]
    pub first_files: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=BODY]", help_heading = "Preprocessor")]
    pub defines: Vec<String>,
    /// Undefine a macro
    #[arg(short = 'U', value_name = "NAME", help_heading = "Preprocessor")]
    pub undefines: Vec<String>,
    #[command(flatten)]
    pub code: CodeArgs,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub messages: MessageArgs,
    /// The files that no output may replace, beside the sources: response files, above all.
    #[arg(skip)]
    pub other_inputs: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Code")]
pub struct CodeArgs {
    /// 1 schedules and spills greedily, 2 adds a short search, 3 a long one; s is for size, g for debugging
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    pub level: Level,
    /// The length of -O3's search, in percent of the usual
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(0..=1_000_000))]
    pub effort: u32,
    /// Start the searches from another seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Write debugging information
    #[arg(short = 'g', overrides_with = "no_debug")]
    pub debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
    /// The Cmm stack of a `foreign "C"` procedure that is not bounded
    #[arg(long = "fentry-stack", value_name = "BYTES", require_equals = true, default_value = "1024")]
    #[arg(value_parser = stack_size(16..=16 << 20, 8, "give from 16 to 16M bytes"))]
    pub entry_stack: u32,
    /// The stack that a secret `foreign "C"` procedure clears for a callee in another object
    #[arg(long = "fwipe-allowance", value_name = "BYTES", require_equals = true, default_value = "256")]
    #[arg(value_parser = stack_size(0..=16 << 20, 4, "give at most 16M bytes"))]
    pub wipe_allowance: u32,
    /// Also check the compiler's own SSA form after each pass that works on it; slower, and the output is the same
    #[arg(long)]
    pub verify: bool,
    /// GCC's flags that mean nothing here
    #[arg(long, hide = true, require_equals = true)]
    pub no_effect: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Processor")]
pub struct TargetArgs {
    /// The core, and perhaps +nodsp or +nofp [default: the SVD file's or the board's, or cortex-m3 for an object]
    #[arg(long = "mcpu", value_name = "CORE", require_equals = true, value_parser = ProcessorParser)]
    pub cpu: Option<Processor>,
    /// Whether the FPU is used, and whether C gets floats in its registers
    #[arg(long = "mfloat-abi", value_name = "ABI", require_equals = true, default_value = "soft")]
    pub float_abi: FloatAbi,
    /// The FPU; auto is the best that the core can have
    #[arg(long = "mfpu", value_name = "FPU", require_equals = true, value_parser = fpu(), default_value = "auto")]
    // With its path, clap takes the type for that of the value.
    pub fpu: std::option::Option<Fpu>,
    /// Make no unaligned access, for firmware that has them trap
    #[arg(long = "mno-unaligned-access", overrides_with = "unaligned")]
    pub aligned_only: bool,
    #[arg(long = "munaligned-access", hide = true)]
    unaligned: bool,
    /// A board that QEMU models [default: mps2-an386]
    #[arg(long, value_name = "NAME", value_parser = board())]
    pub board: Option<&'static Board>,
}

#[derive(Args)]
#[command(next_help_heading = "Image")]
pub struct ChipArgs {
    /// Take the chip's memory from a linker script
    #[arg(short = 'T', value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub scripts: Vec<PathBuf>,
    /// Where the vector table and code go, as in 0x08000000:512K [default: the script's or the board's]
    #[arg(long, value_name = "ADDR:SIZE", value_parser = region)]
    pub flash: Option<MemoryRegion>,
    /// Where the machine stack, data and heap go [default: the script's or the board's]
    #[arg(long, value_name = "ADDR:SIZE", value_parser = region)]
    pub ram: Option<MemoryRegion>,
    /// The rate of the core's clock, which times sleeps [default: the board's]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(2000..))]
    pub clock: Option<u32>,
    /// How to print and exit [default: semihosting, which needs QEMU or a debugger]
    #[arg(long, value_name = "KIND")]
    pub console: Option<Console>,
    /// How many interrupts have vectors [default: all that the chip has]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MOST_INTERRUPTS as i64))]
    pub interrupts: Option<u32>,
    /// The size of the machine stack [default: its worst case]
    #[arg(long, value_name = "BYTES", value_parser = stack_size(1..=u32::MAX, 1, "the stack cannot be empty"))]
    pub machine_stack: Option<u32>,
    /// Also write where each section and symbol is
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub map: Option<PathBuf>,
    /// The chip's family, for a .uf2 file, as in 0xe48bff56
    #[arg(long, value_name = "ID", value_parser = bytes)]
    pub uf2_family: Option<u32>,
}

impl ChipArgs {
    /// Whether flash is not the board's.
    pub fn gives_flash(&self) -> bool {
        self.flash.is_some() || !self.scripts.is_empty()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub struct MessageArgs {
    /// Make warnings errors
    #[arg(long = "Werror", overrides_with = "allow_warnings")]
    pub deny_warnings: bool,
    #[arg(long = "Wno-error", hide = true)]
    allow_warnings: bool,
    /// Show no warnings
    #[arg(short = 'w')]
    pub drop_warnings: bool,
    /// short is GCC's `file:line:column: error: ...`, which editors read
    #[arg(long, value_name = "FORMAT", default_value = "full")]
    pub error_format: Format,
    /// auto follows the terminal and NO_COLOR
    #[arg(long, alias = "colour", value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

#[derive(Args)]
#[command(next_help_heading = "Dependencies")]
pub struct DependencyArgs {
    /// Also write a rule for make that lists the files read, named as the output with .d
    #[arg(long = "MD", alias = "MMD")]
    pub wanted: bool,
    /// Write that rule to this file
    #[arg(id = "rule_file", long = "MF", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
    /// The rule's target [default: the output]
    #[arg(id = "rule_target", long = "MT", value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Add an empty rule for each included file, so that make survives its removal
    #[arg(long = "MP")]
    pub phony: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Console {
    #[default]
    Semihosting,
    Rtt,
    None,
}

/// Parses the words after the program's name.
pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Cli, clap::Error> {
    let refusal = |kind, message: String| Cli::command().error(kind, message);
    let mut respelled = vec![OsString::from("cmmc")];
    let mut in_options = true;
    let (words, files_read) = response_files::expand(words).map_err(|message| refusal(ErrorKind::Io, message))?;
    for word in words {
        in_options &= word != "--";
        match word.to_str() {
            Some(text) if in_options => {
                let unknown = || refusal(ErrorKind::UnknownArgument, format!("cmmc has no option '{text}'"));
                respelled.push(gcc_flags::for_clap(text).ok_or_else(unknown)?.into());
            }
            _ => respelled.push(word),
        }
    }
    let mut cli = Cli::try_parse_from(respelled)?;
    let common = match &mut cli.command {
        Some(Command::Run(args)) => &mut args.program.common,
        Some(Command::Runtime(args)) => &mut args.common,
        _ => &mut cli.compile.program.common,
    };
    common.other_inputs = files_read;
    let is_command = |file: &&PathBuf| file.to_str().is_some_and(Command::has_subcommand) && !file.is_file();
    if let Some(command) = cli.compile.program.files.iter().find(is_command) {
        let message = format!("a command comes before all else: `cmmc {} ...`", command.display());
        return Err(refusal(ErrorKind::InvalidSubcommand, message));
    }
    Ok(cli)
}
