//! What the options mean together: defaults that depend on each other, and combinations that make no sense.

use super::Failure;
use super::cli::{ChipArgs, CodeArgs, CommonArgs, TargetArgs};
use super::option_values::Processor;
use crate::front::script::MemoryMap;
use crate::options::{Level, Options, Product};
use crate::target::boards::{BOARDS, Board};
use crate::target::chip::{Chip, Interrupts};
use crate::target::{Cpu, FloatAbi, Fpu, Target, spelled};

/// The alignment that the processor demands of the shortest vector table.
const VECTOR_TABLE_ALIGN: u32 = 128;

pub fn options(args: &CommonArgs, product: Product) -> Result<Options, Failure> {
    let CodeArgs { effort, seed, entry_stack, wipe_allowance, debug, .. } = args.code;
    // Objects count on the stack needs that the runtime has at this level.
    let level = if product == Product::Runtime { Level::O2 } else { args.code.level };
    let verify = args.code.verify || cfg!(debug_assertions);
    let target = target(&args.target, product)?;
    let stresses_stacks =
        product == Product::Image && args.defines.iter().any(|it| it.starts_with("CMM_STRESS_STACKS"));
    Ok(Options {
        product,
        target,
        chip: None,
        level,
        effort,
        seed,
        entry_stack,
        wipe_allowance,
        stresses_stacks,
        debug,
        verify,
    })
}

fn target(args: &TargetArgs, product: Product) -> Result<Target, Failure> {
    let default_cpu = if product == Product::Image { BOARDS[0].cpu } else { Cpu::M3 };
    target_with(args.cpu.unwrap_or(args.board.map_or(default_cpu, |board| board.cpu).into()), args)
}

pub fn target_with(Processor { cpu, dsp, fpu: best }: Processor, args: &TargetArgs) -> Result<Target, Failure> {
    let fpu = args.fpu.unwrap_or(best);
    if args.float_abi == FloatAbi::Hard && fpu == Fpu::None {
        let reason = match args.fpu {
            Some(_) => "and `-mfpu=none` says that there is none".to_owned(),
            None if Processor::from(cpu).fpu != Fpu::None => "and `+nofp` says that there is none".to_owned(),
            None => format!("which {} lacks; name another core with `-mcpu=`", spelled(cpu)),
        };
        return Err(Failure::Usage(format!("`-mfloat-abi=hard` needs an FPU, {reason}")));
    }
    let is_soft = args.float_abi == FloatAbi::Soft || fpu == Fpu::None;
    let (float_abi, fpu) = if is_soft { (FloatAbi::Soft, Fpu::None) } else { (args.float_abi, fpu) };
    Ok(Target { cpu, dsp, float_abi, fpu, unaligned: !args.aligned_only })
}

/// `board` is the one that the image is known to be for, and `map` is what its scripts say.
pub fn chip(args: &ChipArgs, board: Option<&Board>, map: Option<MemoryMap>) -> Result<Chip, Failure> {
    let mut chip = board.unwrap_or(&BOARDS[0]).chip.clone();
    if let Some(MemoryMap { vectors, flash, ram, regions, rules }) = map {
        chip = Chip { vectors, flash, ram, external_ram: None, regions, rules, ..chip };
    }
    if let Some(flash) = args.flash {
        (chip.vectors, chip.flash) = (flash, flash);
    }
    if let Some(ram) = args.ram {
        (chip.ram, chip.external_ram) = (ram, None);
    }
    chip.clock_hz = args.clock.unwrap_or(chip.clock_hz);
    let usual = if board.is_none() && args.gives_flash() { Interrupts::Unknown } else { chip.interrupts };
    chip.interrupts = args.interrupts.map_or(usual, Interrupts::Stated);

    let mut rams = [chip.ram].into_iter().chain(chip.external_ram);
    if rams.any(|ram| ram.overlaps(chip.flash) || ram.overlaps(chip.vectors)) {
        let cause = if args.scripts.is_empty() { "" } else { ", as in a script that runs all from RAM" };
        return Err(Failure::Usage(format!("flash and RAM overlap{cause}; give both `--flash` and `--ram`, apart")));
    }
    if !chip.vectors.start.is_multiple_of(VECTOR_TABLE_ALIGN) {
        let message = format!("flash begins with the vector table, so at a multiple of {VECTOR_TABLE_ALIGN}");
        return Err(Failure::Usage(message));
    }
    Ok(chip)
}

/// Refuses code that has instructions which the board lacks.
pub fn check_runs_on(board: &Board, target: Target) -> Result<(), Failure> {
    let lacking = if target.dsp && !board.cpu.core().dsp {
        format!("-mcpu={}", spelled(target.cpu))
    } else if target.fpu > board.fpu {
        format!("-mfpu={}", spelled(target.fpu))
    } else {
        return Ok(());
    };
    Err(Failure::Usage(format!("{} cannot run code for `{lacking}`; choose another `--board`", board.name)))
}
