//! What the options mean together: defaults that depend on each other, and combinations that make no sense.

use super::Failure;
use super::cli::{ChipArgs, CodeArgs, CommonArgs, TargetArgs};
use crate::options::{Level, Options, Product};
use crate::target::boards::{BOARDS, Board, Chip};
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
    Ok(Options { product, target, level, effort, seed, entry_stack, wipe_allowance, stresses_stacks, debug, verify })
}

fn target(args: &TargetArgs, product: Product) -> Result<Target, Failure> {
    let default_cpu = if product == Product::Image { BOARDS[0].cpu } else { Cpu::M3 };
    let cpu = args.cpu.or(args.board.map(|board| board.cpu)).unwrap_or(default_cpu);
    let fpu = args.fpu.unwrap_or(board_with(cpu).fpu);
    if args.float_abi == FloatAbi::Hard && fpu == Fpu::None {
        let reason = match args.fpu {
            Some(_) => "and `-mfpu=none` says that there is none".to_owned(),
            None => format!("which {} lacks; name another core with `-mcpu=`", spelled(cpu)),
        };
        return Err(Failure::Usage(format!("`-mfloat-abi=hard` needs an FPU, {reason}")));
    }
    let is_soft = args.float_abi == FloatAbi::Soft || fpu == Fpu::None;
    let (float_abi, fpu) = if is_soft { (FloatAbi::Soft, Fpu::None) } else { (args.float_abi, fpu) };
    Ok(Target { cpu, float_abi, fpu, unaligned: !args.aligned_only })
}

pub fn board_with(cpu: Cpu) -> &'static Board {
    BOARDS.iter().find(|board| board.cpu == cpu).expect("every core is on some board")
}

pub fn chip(args: &ChipArgs, board: &Board) -> Result<Chip, Failure> {
    let (flash, ram) = (args.flash.unwrap_or(board.chip.flash), args.ram.unwrap_or(board.chip.ram));
    let external_ram = if args.ram.is_some() { None } else { board.chip.external_ram };
    if [Some(ram), external_ram].into_iter().flatten().any(|ram| ram.overlaps(flash)) {
        return Err(Failure::Usage("flash and RAM overlap; give both `--flash` and `--ram`, apart".into()));
    }
    if !flash.start.is_multiple_of(VECTOR_TABLE_ALIGN) {
        let message = format!("flash begins with the vector table, so at a multiple of {VECTOR_TABLE_ALIGN}");
        return Err(Failure::Usage(message));
    }
    Ok(Chip { flash, ram, external_ram, clock_hz: args.clock.unwrap_or(board.chip.clock_hz) })
}

/// Refuses code that has instructions which the board lacks.
pub fn check_runs_on(board: &Board, target: Target) -> Result<(), Failure> {
    let lacking = if target.core().dsp && !board.cpu.core().dsp {
        format!("-mcpu={}", spelled(target.cpu))
    } else if target.fpu > board.fpu {
        format!("-mfpu={}", spelled(target.fpu))
    } else {
        return Ok(());
    };
    Err(Failure::Usage(format!("{} cannot run code for `{lacking}`; choose another `--board`", board.name)))
}
