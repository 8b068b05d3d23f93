//! An image for a chip rather than for QEMU: its core, and warnings of defaults that suit only QEMU.

use clap::ValueEnum;

use super::cli::{ChipArgs, TargetArgs};
use super::formats::FileFormat;
use super::option_values::Processor;
use crate::base::{Diagnostic, Diagnostics, SourceMap, Span};
use crate::front::syntax::ast::{self, ExprKind, Initialiser, Item};
use crate::front::syntax::is_svd;
use crate::object::program::Program;
use crate::target::{Cpu, Feature, FloatAbi, Op, SystemOp, Target, names, spelled};

const MOST_INTERRUPTS_OF_M0: u64 = 32;

/// The core that the program's SVD file names, if the command line names none. If the file names none either, it is the
/// least that cmmc has, whose code runs on the others.
pub fn core_of_chip(
    files: &[ast::File],
    sources: &SourceMap,
    args: &TargetArgs,
    target: Target,
    diagnostics: &mut Diagnostics,
) -> Option<Processor> {
    let is_chosen = args.cpu.is_some() || args.board.is_some();
    let Some((number, span)) = literal_constant(files, names::CORE_NUMBER) else {
        if is_chosen || !has_svd(sources) || args.float_abi != FloatAbi::Soft {
            return None;
        }
        let (interrupts, span) = literal_constant(files, names::INTERRUPT_COUNT).unwrap_or_default();
        if interrupts <= MOST_INTERRUPTS_OF_M0 {
            let warning = Diagnostic::warning(span, "the SVD file names no core, and the chip may be a Cortex-M0");
            diagnostics.push(warning.note("this image is for a Cortex-M3").help("name the core with `-mcpu=`"));
        }
        return Some(Cpu::M3.into());
    };
    let name = format!("cortex-m{number}");
    let cpu = Cpu::from_str(&name, false).ok();
    let runs = |cpu: Cpu| cpu.core().dsp >= target.dsp && cpu.core().stack_limits >= target.core().stack_limits;
    match cpu {
        _ if is_chosen && cpu.is_some_and(runs) => {}
        _ if is_chosen => {
            let message = format!("the chip is a {name}, which may not run code for a {}", spelled(target.cpu));
            diagnostics.push(Diagnostic::warning(span, message).help("name its core with `-mcpu=`"));
        }
        // From ARMv8-M on, the DSP instructions are optional.
        Some(cpu) => return Some(Processor { dsp: cpu.core().dsp && !cpu.core().stack_limits, ..cpu.into() }),
        None => {
            let error = Diagnostic::error(span, format!("the chip is a {name}, which cmmc does not compile for"));
            diagnostics.push(error.help("if it also has another core, name that with `-mcpu=`"));
        }
    }
    None
}

fn has_svd(sources: &SourceMap) -> bool {
    sources.files_read().into_iter().any(is_svd)
}

/// The core decides the predefined macros, so it is needed before any constant can be worked out.
fn literal_constant(files: &[ast::File], name: &str) -> Option<(u64, Span)> {
    let items = files.iter().flat_map(|file| &file.items);
    let declarations = items.filter_map(|item| if let Item::Variables(it) = item { Some(&it.variables) } else { None });
    declarations.flatten().filter(|it| it.name.text == name).find_map(|it| match &it.value {
        Some(Initialiser::Value(ast::Expr { kind: ExprKind::Integer(number, _), .. })) => Some((*number, it.name.span)),
        _ => None,
    })
}

/// For a program that has been linked, and is to be written in this format.
pub fn warnings(
    program: &Program,
    sources: &SourceMap,
    target: &TargetArgs,
    chip: &ChipArgs,
    format: FileFormat,
) -> Vec<Diagnostic> {
    let has_svd = has_svd(sources);
    let is_described = has_svd || chip.gives_flash();
    let is_unknown = is_described && target.board.is_none();
    let is_for_flasher = format != FileFormat::Elf && (format != FileFormat::Raw || target.board.is_some());
    let insts = || program.procedures.iter().flat_map(|procedure| procedure.insts());
    let warning = |message: &str| Diagnostic::warning(Span::default(), message);

    let mut warnings = Vec::new();
    if (is_described || is_for_flasher)
        && chip.console.is_none()
        && insts().any(|it| it.op == Op::System(SystemOp::Semihost))
    {
        let has_hook = program.globals.find("cmm_write").is_some();
        warnings.push(
            warning(&format!("this image needs a debugger in order to {}", if has_hook { "exit" } else { "print" }))
                .note("it uses semihosting, which is a fault on a chip that has none attached")
                .help("give `--console rtt` or `--console none`; or `--console semihosting` to keep it"),
        );
    }
    if is_unknown && chip.clock.is_none() && program.procedure_named(names::SYSTICK).is_some() {
        warnings.push(
            warning("this image keeps time, but the chip's clock is not known").help("give its rate with `--clock HZ`"),
        );
    }
    if is_unknown && !has_svd && target.cpu.is_none() && insts().any(|it| it.record().needs == Feature::Dsp) {
        warnings.push(
            warning("this image has instructions that a Cortex-M3 lacks").help("name the chip's core with `-mcpu=`"),
        );
    }
    warnings
}
