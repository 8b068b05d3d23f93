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
    pub float_abi: FloatAbi,
    /// `Fpu::None` exactly when the ABI is `Soft`.
    pub fpu: Fpu,
}

impl Target {
    /// Whether `umaal`, `smlabb`, `uxtab` and their kin exist.
    pub fn has_dsp(self) -> bool {
        self.cpu != Cpu::M3
    }
}
