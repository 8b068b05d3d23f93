//! What a compilation is asked to make, and for which processor.

pub mod tuning;

use clap::ValueEnum;

use crate::target::Target;
use crate::target::chip::Chip;

/// The optimisation level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Level {
    #[value(name = "0")]
    O0,
    #[value(name = "g")]
    Og,
    #[value(name = "1")]
    O1,
    #[value(name = "2")]
    O2,
    #[value(name = "3")]
    O3,
    #[value(name = "s", alias = "z")]
    Os,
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
    /// For an image.
    pub chip: Option<Chip>,
    pub level: Level,
    /// The length of `-O3`'s search, in percent of the default.
    pub effort: u32,
    pub seed: u64,
    /// Bytes of Cmm stack for a `foreign "C"` procedure that is not bounded.
    pub entry_stack: u32,
    /// Bytes of machine stack that a wipe clears for code that is not in the compilation.
    pub wipe_allowance: u32,
    /// The runtime fails every stack check, and moves the stack.
    pub stresses_stacks: bool,
    /// Keep what a debugger needs. That never changes the code.
    pub debug: bool,
    /// Run the verifier after each pass on the SSA form.
    pub verify: bool,
}
