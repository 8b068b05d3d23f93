//! The macros that the driver predefines.

use super::cli::Console;
use crate::options::{Options, Product, tuning};
use crate::target::marks::Mark;
use crate::target::{FloatAbi, Fpu, Target};

/// What a build of the runtime runs on.
#[derive(Clone, Copy, Default)]
pub struct Platform {
    pub clock_hz: u32,
    /// For an image.
    pub console: Option<Console>,
    /// For the archive's first member, which serves firmware without threads.
    pub is_threadless: bool,
    /// The runtime makes marks for `cmmc run --trace`.
    pub is_traced: bool,
}

/// Those of Arm's C extensions that a header shared with C may test, and one that tells it the language.
pub fn for_program(target: Target) -> Vec<String> {
    let macros = [
        ("__CMMC__", true),
        (target.core().architecture_macro, true),
        ("__ARM_FEATURE_DSP", target.dsp),
        ("__ARM_FEATURE_UNALIGNED", target.unaligned),
        (if target.fpu == Fpu::V5Double { "__ARM_FP=14" } else { "__ARM_FP=4" }, target.fpu != Fpu::None),
        ("__ARM_PCS_VFP", target.float_abi == FloatAbi::Hard),
    ];
    macros.into_iter().filter(|&(_, defined)| defined).map(|(definition, _)| definition.to_owned()).collect()
}

/// What the runtime's sources need to know of the build. Of the user's macros they see those that begin with `CMM_`.
pub fn for_runtime(options: &Options, platform: Platform, user: &[String]) -> Vec<String> {
    let values = [
        ("CMM_IMAGE", u32::from(options.product == Product::Image)),
        ("CMM_CLOCK_HZ", platform.clock_hz),
        ("CMM_SEMIHOSTING", (platform.console == Some(Console::Semihosting)).into()),
        ("CMM_RTT", (platform.console == Some(Console::Rtt)).into()),
        ("CMM_THREADLESS", platform.is_threadless.into()),
        ("TRACING", platform.is_traced.into()),
        ("CMM_FPU", (options.target.fpu != Fpu::None).into()),
        ("CMM_OPTIMIZE_SIZE", tuning::FOR_SIZE[options.level].into()),
    ];
    let values = values.map(|(name, value)| format!("{name}={value}"));
    let user = user.iter().filter(|definition| definition.starts_with("CMM_")).cloned();
    for_program(options.target).into_iter().chain(values).chain(Mark::ALL.map(Mark::definition)).chain(user).collect()
}
