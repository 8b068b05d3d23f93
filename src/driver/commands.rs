//! What each command does with a compilation.

use std::path::{Path, PathBuf};

use super::cli::{ChipArgs, CompileArgs, Console, HTML, ProgramArgs, RunArgs, RuntimeArgs};
use super::compile::Compilation;
use super::formats::FileFormat;
use super::macros::Platform;
use super::output::{self, cannot_write};
use super::report::stacks::{self, Root};
use super::{Failure, dependencies, header, observe, qemu, real_chip, report, settings};
use crate::base::{Diagnostic, Diagnostics, Span};
use crate::front::runtime;
use crate::front::syntax::ast;
use crate::ir::Linkage;
use crate::object::elf::{self, DebugSection};
use crate::object::link::{self, Image};
use crate::object::program::Program;
use crate::object::{asm, dwarf};
use crate::options::{Level, Product};
use crate::pipeline;
use crate::target::boards::{BOARDS, board_with};

/// A file, and its bytes.
type Output = (PathBuf, Vec<u8>);

pub const RUNTIME_LIBRARY: &str = "cmmrt";

/// Compiles to an image, an object, assembly text or a listing. Gives the files that were read.
pub fn compile(args: &CompileArgs, mut warn: impl FnMut(&str)) -> Result<Vec<PathBuf>, Failure> {
    let ProgramArgs { files: paths, common, chip: chip_args, .. } = &args.program;
    let product = if args.object || args.assembly { Product::Object } else { Product::Image };
    let path = args.output.clone().unwrap_or_else(|| default_output(args));
    let format = if args.emit.is_some() { FileFormat::Elf } else { FileFormat::of(&path, product)? };
    if product != Product::Image && chip_args.map.is_some() {
        return Err(Failure::Usage("`--map` is for an image; the linker that takes an object makes its own".into()));
    }
    let mut compilation = Compilation::new(common, product)?;
    let files = match product {
        Product::Image => {
            compilation.choose_chip(chip_args, common.target.board).and_then(|()| compilation.parse_for_chip(paths))?
        }
        _ => compilation.parse(paths),
    };
    if args.emit.is_some() && !defines_main(&files) {
        (compilation.options.product, compilation.options.chip) = (Product::Object, None);
    }
    let mut lowered = compilation.check(&files, platform(&compilation, chip_args), &mut warn)?;
    drop(files);

    let mut outputs = Vec::from_iter(args.header.clone().map(|path| (path, header::text(&lowered).into_bytes())));
    let mut reports = String::new();
    let bytes = if args.emit.as_deref() == Some(HTML) {
        let (program, functions) = compilation.assemble(lowered)?;
        report::html(&program, &functions, &compilation.options, &compilation.sources).into_bytes()
    } else if let Some(pass) = &args.emit {
        pipeline::listing(&mut lowered.module, &compilation.options, pass)?.into_bytes()
    } else {
        let roots = stacks::roots(&lowered);
        let c_stacks = lowered.c_stacks.clone();
        let (mut program, _) = compilation.assemble(lowered)?;
        compilation.check_c_stacks(&program, &c_stacks, &mut warn)?;
        let is_image = product == Product::Image;
        let doubts =
            |program: &Program| real_chip::warnings(program, &compilation.sources, &common.target, chip_args, format);
        let image = is_image.then(|| link(&compilation, &mut program, chip_args, format, doubts, warn)).transpose()?;
        outputs.extend(image.as_ref().and_then(|image| map_file(&compilation, &program, image, chip_args)));
        reports = report(&compilation, &args.program, &program, &roots, image.as_ref());
        match image {
            Some(image) => image_file(&compilation, &program, &image, format, chip_args)?,
            None if args.assembly => assembly_text(&compilation, &program)?.into_bytes(),
            None => object_file(&compilation, &program)?,
        }
    };
    outputs.push((path.clone(), bytes));
    outputs.extend(dependency_file(&compilation, args, &path)?);
    output::write(&outputs, &compilation.inputs())?;
    output::print(reports)?;
    Ok(compilation.inputs())
}

pub fn preprocess(args: &CompileArgs) -> Result<(), Failure> {
    let product = if args.object || args.assembly { Product::Object } else { Product::Image };
    let mut compilation = Compilation::new(&args.program.common, product)?;
    let text = compilation.preprocess(&args.program.files, output::print_to_stderr)?;
    let target = args.output.clone().unwrap_or_else(|| named_after(&args.program.files[0], "o"));
    let mut outputs = vec![(args.output.clone().unwrap_or("-".into()), text.into_bytes())];
    outputs.extend(dependency_file(&compilation, args, &target)?);
    output::write(&outputs, &compilation.inputs())
}

/// What `-MD` asks for, for this output.
fn dependency_file(compilation: &Compilation, args: &CompileArgs, path: &Path) -> Result<Option<Output>, Failure> {
    let CompileArgs { dependencies: wishes, program, .. } = args;
    if !wishes.wanted && wishes.file.is_none() {
        return Ok(None);
    }
    let rule = dependencies::rule(wishes, path, &program.files, &compilation.sources.files_read())?;
    Ok(Some((wishes.file.clone().unwrap_or_else(|| path.with_extension("d")), rule)))
}

/// Gives the status to exit with.
pub fn run(mut args: RunArgs) -> Result<u8, Failure> {
    args.program.common.code.debug |= args.gdb.is_some();
    let ProgramArgs { files: paths, common, chip: chip_args, .. } = &args.program;
    let board = common.target.board.or(common.target.cpu.map(|it| board_with(it.cpu))).unwrap_or(&BOARDS[0]);
    let format = args.output.as_ref().map_or(Ok(FileFormat::Elf), |path| FileFormat::of(path, Product::Image))?;
    let mut compilation = Compilation::new(common, Product::Image)?;
    compilation.choose_chip(chip_args, Some(board))?;
    settings::check_runs_on(board, compilation.options.target)?;
    let files = compilation.parse(paths);
    let platform = Platform { is_traced: args.trace.is_some(), ..platform(&compilation, chip_args) };
    let lowered = compilation.check(&files, platform, output::print_to_stderr)?;
    if let Some(trace) = &args.trace {
        output::check_writable(&Vec::from_iter(args.output.iter().chain([trace])), &compilation.inputs())?;
    }
    let roots = stacks::roots(&lowered);
    let c_stacks = lowered.c_stacks.clone();
    let (mut program, _) = compilation.assemble(lowered)?;
    compilation.check_c_stacks(&program, &c_stacks, output::print_to_stderr)?;
    let is_unread = chip_args.console == Some(Console::Rtt) && args.gdb.is_none();
    let unread =
        Diagnostic::warning(Span::default(), "QEMU does not read RTT, so this run prints nothing and never ends");
    let doubts = |_: &Program| Vec::from_iter(is_unread.then_some(unread));
    let image = link(&compilation, &mut program, chip_args, format, doubts, output::print_to_stderr)?;
    output::print_to_stderr(&report(&compilation, &args.program, &program, &roots, Some(&image)));

    let folder = tempfile::Builder::new().prefix("cmmc").tempdir().map_err(cannot_write(&std::env::temp_dir()))?;
    let booted = folder.path().join(named_after(&paths[0], "elf"));
    let mut outputs = Vec::from_iter(map_file(&compilation, &program, &image, chip_args));
    for (path, format) in args.output.iter().map(|path| (path, format)).chain([(&booted, FileFormat::Elf)]) {
        outputs.push((path.clone(), image_file(&compilation, &program, &image, format, chip_args)?));
    }
    let script = folder.path().join("cmm-gdb.py");
    outputs.push((script.clone(), runtime::GDB_SCRIPT.into()));
    output::write(&outputs, &compilation.inputs())?;
    if let Some(port) = args.gdb {
        let debugger = debugger_command(&booted, &script, port)?;
        let advice = [b"cmmc: waiting for a debugger; in another terminal, run\n  ", &debugger[..], b"\n"];
        output::print_to_stderr(&advice.concat());
    }
    let command = qemu::command(&booted, board, &args);
    if args.is_observed() {
        return observe::run(command, &args, board, (&program, &image), &compilation.inputs());
    }
    qemu::run(command, args.timeout, None)
}

/// The command that attaches GDB, quoted for a POSIX shell. A file's name need not be UTF-8.
fn debugger_command(image: &Path, script: &Path, port: u16) -> Result<Vec<u8>, Failure> {
    let [image, script] = [image, script].map(|path| path.as_os_str().as_encoded_bytes());
    let connect = format!("target remote 127.0.0.1:{port}");
    shlex::bytes::try_join([b"gdb-multiarch", image, b"-x", script, b"-ex", connect.as_bytes()])
        .map_err(|error| Failure::System(format!("cannot quote the debugger's command: {error}")))
}

pub fn runtime(args: &RuntimeArgs, warn: impl FnOnce(&str)) -> Result<(), Failure> {
    let mut compilation = Compilation::new(&args.common, Product::Runtime)?;
    let lowered = compilation.check(&[], Platform::default(), warn)?;
    let (program, _) = compilation.assemble(lowered)?;
    let members = [("threadless.o", threadless_member(args)?), ("cmmrt.o", object_file(&compilation, &program)?)];
    let archive = elf::archive(&members).map_err(Failure::Internal)?;
    std::fs::create_dir_all(&args.output).map_err(cannot_write(&args.output))?;
    let library = (args.output.join(format!("lib{RUNTIME_LIBRARY}.a")), archive);
    output::write(&[library, (args.output.join("cmm_runtime.h"), runtime::C_HEADER.into())], &compilation.inputs())
}

/// A linker takes the first member that has what it lacks, and the second member's symbols replace these weak ones.
fn threadless_member(args: &RuntimeArgs) -> Result<Vec<u8>, Failure> {
    let mut compilation = Compilation::new(&args.common, Product::Runtime)?;
    compilation.options.level = Level::Os;
    let lowered = compilation.check(&[], Platform { is_threadless: true, ..Platform::default() }, |_| {})?;
    let (mut program, _) = compilation.assemble(lowered)?;
    let global = program.globals.symbols.values_mut().filter(|info| info.linkage == Linkage::Global);
    global.for_each(|info| info.linkage = Linkage::Weak);
    object_file(&compilation, &program)
}

fn platform(compilation: &Compilation, args: &ChipArgs) -> Platform {
    let Some(chip) = &compilation.options.chip else { return Platform::default() };
    Platform { clock_hz: chip.clock_hz, console: Some(args.console.unwrap_or_default()), ..Platform::default() }
}

fn defines_main(files: &[ast::File]) -> bool {
    let mut items = files.iter().flat_map(|file| &file.items);
    items.any(|item| matches!(item, ast::Item::Procedure(procedure) if procedure.name.text == "main"))
}

fn default_output(args: &CompileArgs) -> PathBuf {
    let extension = match args {
        CompileArgs { emit: Some(pass), .. } if pass == HTML => HTML,
        CompileArgs { emit: Some(_), .. } => return "-".into(),
        CompileArgs { assembly: true, .. } => "s",
        CompileArgs { object: true, .. } => "o",
        _ => "elf",
    };
    named_after(&args.program.files[0], extension)
}

/// The source's name with another extension, in the current folder.
fn named_after(source: &Path, extension: &str) -> PathBuf {
    Path::new(source.file_name().unwrap_or("a".as_ref())).with_extension(extension)
}

/// `doubts` gives the command's own warnings about the program, once that has only what the image uses.
fn link(
    compilation: &Compilation,
    program: &mut Program,
    args: &ChipArgs,
    format: FileFormat,
    doubts: impl FnOnce(&Program) -> Vec<Diagnostic>,
    warn: impl FnOnce(&str),
) -> Result<Image, Failure> {
    let (chip, mut diagnostics) = (compilation.chip(), Diagnostics::default());
    let image = link::link(program, chip, compilation.options.target, args.machine_stack, &mut diagnostics);
    if let Some(image) = &image {
        diagnostics.extend(doubts(program).into_iter().chain(format.objection(&image.flash, chip, args.uf2_family)));
    }
    compilation.judge(diagnostics, image, warn)
}

fn map_file(compilation: &Compilation, program: &Program, image: &Image, args: &ChipArgs) -> Option<Output> {
    Some((args.map.clone()?, report::map(program, image, compilation.chip()).into_bytes()))
}

/// What `--stats` and `--stack-report` ask for.
fn report(
    compilation: &Compilation,
    args: &ProgramArgs,
    program: &Program,
    roots: &[Root],
    image: Option<&Image>,
) -> String {
    let mut parts = Vec::new();
    if args.stats {
        parts.push(report::stats(&program.procedures, &program.sections[..program.procedures.len()]));
    }
    if args.stack_report {
        parts.push(stacks::text(program, roots, image.map(|image| image.stack), compilation.options.target));
    }
    parts.join("\n")
}

fn image_file(
    compilation: &Compilation,
    program: &Program,
    image: &Image,
    format: FileFormat,
    args: &ChipArgs,
) -> Result<Vec<u8>, Failure> {
    let bytes = match format {
        FileFormat::Elf => image.elf(program, &debug_sections(compilation, program)?, compilation.options.target),
        FileFormat::Raw => Ok(image.flash.raw()),
        FileFormat::IntelHex => {
            image.flash.intel_hex(image.entry).map(String::into_bytes).map_err(|error| error.to_string())
        }
        FileFormat::Uf2 => Ok(image.flash.uf2(args.uf2_family)),
    };
    bytes.map_err(Failure::Internal)
}

fn object_file(compilation: &Compilation, program: &Program) -> Result<Vec<u8>, Failure> {
    elf::relocatable(program, &debug_sections(compilation, program)?, &compilation.options).map_err(Failure::Internal)
}

fn assembly_text(compilation: &Compilation, program: &Program) -> Result<String, Failure> {
    let data: Vec<&asm::Section> = program.sections[program.procedures.len()..].iter().collect();
    if let Some(symbol) = asm::named_as_a_section(&data, &program.globals) {
        let message = format!("in assembly text, `{}` cannot name both a symbol and a section", symbol.name);
        let error = Diagnostic::error(symbol.span, message).help("rename one of them, or compile with `-c`");
        return Err(compilation.refusal(&error.into()));
    }
    let listing = asm::Listing::new(&program.procedures, &program.globals, &compilation.options);
    let text = listing.text(&program.procedures, &data, &compilation.sources);
    let attributes = elf::attribute_directives(compilation.options.target, program.passes_c_floats);
    Ok(text + &elf::version_directives(program) + "\n" + &attributes)
}

fn debug_sections(compilation: &Compilation, program: &Program) -> Result<Vec<DebugSection>, Failure> {
    let Compilation { args, options, sources, .. } = compilation;
    let write = || match args.code.debug {
        true => dwarf::sections(program, options, sources),
        false => dwarf::runtime_layouts(&program.globals.types, sources),
    };
    Ok(pipeline::guarded("debug", None, || write().map_err(|error| error.to_string()))?)
}
