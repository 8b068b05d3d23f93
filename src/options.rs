//! What a compilation is asked to make, and for which processor.

/// The optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    O0,
    O1,
    O2,
    O3,
    Os,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    M3,
    M4,
    M7,
    M33,
    M55,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatAbi {
    Soft,
    SoftFp,
    Hard,
}

/// The floating-point instructions that the code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fpu {
    None,
    V4Single,
    V5Single,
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
    /// Run the verifiers after every pass.
    pub verify: bool,
}
