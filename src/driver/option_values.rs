//! Parses the values of options.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{EnumValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;

use crate::target::boards::{BOARDS, Board, board_with};
use crate::target::chip::MemoryRegion;
use crate::target::{Cpu, Fpu};

/// What `-mcpu` says.
#[derive(Clone, Copy)]
pub struct Processor {
    pub cpu: Cpu,
    pub dsp: bool,
    /// The best that it may have.
    pub fpu: Fpu,
}

impl From<Cpu> for Processor {
    fn from(cpu: Cpu) -> Self {
        Self { cpu, dsp: cpu.core().dsp, fpu: board_with(cpu).fpu }
    }
}

/// A core, and what GCC's suffixes take from it. The help and the completions list only the cores.
#[derive(Clone)]
pub struct ProcessorParser;

impl TypedValueParser for ProcessorParser {
    type Value = Processor;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Processor, clap::Error> {
        let text = value.to_string_lossy();
        let mut parts = text.split('+');
        let cpu = EnumValueParser::<Cpu>::new().parse_ref(command, arg, parts.next().unwrap_or("").as_ref())?;
        let mut processor = Processor::from(cpu);
        for suffix in parts {
            match suffix {
                "nodsp" => processor.dsp = false,
                "nofp" => processor.fpu = Fpu::None,
                "nofp.dp" => processor.fpu = processor.fpu.min(Fpu::V5Single),
                // cmmc uses no vector instructions.
                "nomve" | "nomve.fp" => {}
                _ => {
                    let message =
                        format!("a core's suffix is `+nodsp`, `+nofp`, `+nofp.dp` or `+nomve`, not `+{suffix}`");
                    return Err(command.clone().error(ErrorKind::InvalidValue, message));
                }
            }
        }
        Ok(processor)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Cpu::value_variants().iter().filter_map(Cpu::to_possible_value)))
    }
}

/// `auto` is `None`.
pub fn fpu() -> impl TypedValueParser<Value = Option<Fpu>> {
    let names = Fpu::value_variants().iter().filter_map(Fpu::to_possible_value).chain([PossibleValue::new("auto")]);
    PossibleValuesParser::new(names).map(|name| Fpu::from_str(&name, false).ok())
}

pub fn board() -> impl TypedValueParser<Value = &'static Board> {
    let names = PossibleValuesParser::new(BOARDS.iter().map(|board| board.name));
    names.try_map(|name| BOARDS.iter().find(|board| board.name == name).ok_or("no such board"))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("write a number of seconds above 0, such as 2.5")
}

/// A number in decimal or after `0x`, which `K`, `M` or `G` multiplies.
pub fn bytes(text: &str) -> Result<u32, String> {
    let unit = ["K", "M", "G"].iter().position(|unit| text.to_ascii_uppercase().ends_with(unit));
    let digits = &text[..text.len() - usize::from(unit.is_some())];
    let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    let scaled = number.ok().and_then(|number| number.checked_mul(unit.map_or(1, |unit| 1024 << (10 * unit))));
    scaled.ok_or_else(|| format!("`{text}` is not a number below 4G, such as 4096, 0x1000 or 4K"))
}

/// Parses a number of bytes within a range, and rounds it up to the alignment.
pub fn stack_size(range: RangeInclusive<u32>, align: u32, advice: &'static str) -> impl TypedValueParser<Value = u32> {
    move |text: &str| match bytes(text)? {
        size if range.contains(&size) => Ok(size.next_multiple_of(align)),
        _ => Err(advice.to_owned()),
    }
}

pub fn region(text: &str) -> Result<MemoryRegion, String> {
    let (start, size) = text.split_once(':').ok_or("write an address and a size, as in 0x20000000:64K")?;
    let (start, size) = (bytes(start)?, bytes(size)?);
    if start % 8 != 0 {
        Err("the address must be a multiple of 8".into())
    } else if size == 0 {
        Err("the size cannot be 0".into())
    } else if start.checked_add(size).is_none() {
        Err("the region runs past the end of the address space".into())
    } else {
        Ok(MemoryRegion { start, size })
    }
}
