//! The cores and their floating-point units.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Cpu {
    #[value(name = "cortex-m3")]
    M3,
    #[value(name = "cortex-m4")]
    M4,
    #[value(name = "cortex-m7")]
    M7,
    #[value(name = "cortex-m33")]
    M33,
    #[value(name = "cortex-m55")]
    M55,
}

/// What a core has, and how it behaves.
pub struct Core {
    /// The macro of Arm's C extensions that names its architecture.
    pub architecture_macro: &'static str,
    /// The oldest core that has all the instructions which cmmc uses for this one. An assembler may not know a newer.
    pub assembled_as: Cpu,
    /// It can have `umaal`, `smlabb`, `uxtab` and their kin. Passes ask `Target::dsp`, since `+nodsp` takes them away.
    pub dsp: bool,
    /// `mla` takes longer than an addition, and a long multiplication ends early on small operands.
    pub slow_multiplier: bool,
    /// The time of double-precision arithmetic depends on its operands.
    pub variable_time_doubles: bool,
    /// Erratum 602117: an interrupt may corrupt the base of an `ldrd` that also loads it first.
    pub ldrd_erratum: bool,
    /// It has MSPLIM and PSPLIM.
    pub stack_limits: bool,
    /// The most that a chip can have.
    pub interrupts: u32,
    pub cycles: Cycles,
}

/// The numbers of the timing model that may differ between cores.
pub struct Cycles {
    /// What a load takes beyond one cycle, unless it follows another load.
    pub load_start: u8,
    /// What an access waits if the instruction before it makes its address.
    pub address_stall: u8,
    pub multiply_accumulate: u8,
    pub long_multiply: u8,
    pub long_accumulate: u8,
}

const M3_CYCLES: Cycles =
    Cycles { load_start: 1, address_stall: 1, multiply_accumulate: 2, long_multiply: 4, long_accumulate: 5 };
const M4_CYCLES: Cycles =
    Cycles { load_start: 1, address_stall: 1, multiply_accumulate: 1, long_multiply: 1, long_accumulate: 1 };

impl Cpu {
    /// The later cores are priced as an M4.
    #[rustfmt::skip]
    pub fn core(self) -> &'static Core {
        match self {
            Cpu::M3 => &Core {
                assembled_as: Cpu::M3,
                architecture_macro: "__ARM_ARCH_7M__", interrupts: 240, cycles: M3_CYCLES, stack_limits: false,
                dsp: false, slow_multiplier: true, variable_time_doubles: false, ldrd_erratum: true,
            },
            Cpu::M4 => &Core {
                assembled_as: Cpu::M4,
                architecture_macro: "__ARM_ARCH_7EM__", interrupts: 240, cycles: M4_CYCLES, stack_limits: false,
                dsp: true, slow_multiplier: false, variable_time_doubles: false, ldrd_erratum: false,
            },
            Cpu::M7 => &Core {
                assembled_as: Cpu::M7,
                architecture_macro: "__ARM_ARCH_7EM__", interrupts: 240, cycles: M4_CYCLES, stack_limits: false,
                dsp: true, slow_multiplier: false, variable_time_doubles: true, ldrd_erratum: false,
            },
            Cpu::M33 | Cpu::M55 => &Core {
                assembled_as: Cpu::M33,
                architecture_macro: "__ARM_ARCH_8M_MAIN__", interrupts: 480, cycles: M4_CYCLES, stack_limits: true,
                dsp: true, slow_multiplier: false, variable_time_doubles: false, ldrd_erratum: false,
            },
        }
    }
}

/// What an instruction needs of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// ARMv7-M.
    Base,
    Dsp,
    Fpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum FloatAbi {
    Soft,
    #[value(name = "softfp")]
    SoftFp,
    Hard,
}

/// The floating-point instructions that the code may use. Each has all those of the ones before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fpu {
    None,
    #[value(name = "fpv4-sp-d16")]
    V4Single,
    #[value(name = "fpv5-sp-d16")]
    V5Single,
    #[value(name = "fpv5-d16")]
    V5Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub cpu: Cpu,
    pub dsp: bool,
    pub float_abi: FloatAbi,
    /// `Fpu::None` exactly when the ABI is `Soft`.
    pub fpu: Fpu,
    /// Whether a word or halfword may be accessed at any address.
    pub unaligned: bool,
}

impl Target {
    pub fn core(self) -> &'static Core {
        self.cpu.core()
    }

    pub fn has(self, feature: Feature) -> bool {
        match feature {
            Feature::Base => true,
            Feature::Dsp => self.dsp,
            Feature::Fpu => self.fpu != Fpu::None,
        }
    }
}

/// As the command line and GNU as spell a core or an FPU.
pub fn spelled(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
