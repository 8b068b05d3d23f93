//! What a compilation is asked to make, and for which processor.

use clap::ValueEnum;

/// The optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Level {
    #[value(name = "0")]
    O0,
    #[value(name = "1", alias = "g")]
    O1,
    #[value(name = "2")]
    O2,
    #[value(name = "3")]
    O3,
    #[value(name = "s", alias = "z")]
    Os,
}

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

/// What is being built, which decides where the runtime's code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// The whole program is at hand, and the runtime is compiled with it.
    Image,
    /// Global symbols have unknown users, and the runtime is in `libcmmrt.a`.
    Object,
    /// `libcmmrt.a` itself.
    Runtime,
}

/// The options that decide the generated code.
#[derive(Clone, Debug)]
pub struct Options {
    pub product: Product,
    pub target: Target,
    pub level: Level,
    /// The length of `-O3`'s search, in percent of the default.
    pub effort: u32,
    pub seed: u64,
    /// Bytes of Cmm stack for a `foreign "C"` procedure that is not bounded.
    pub entry_stack: u32,
    /// Bytes of machine stack that a wipe clears for code that is not in the compilation.
    pub wipe_allowance: u32,
    /// Run the verifiers after every pass.
    pub verify: bool,
}
