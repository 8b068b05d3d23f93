//! `.ARM.attributes`: what the code needs of the processor and of its callers.
//!
//! Sizes of enums and of `wchar_t` are left unsaid: no Cmm code depends on them, and GCC and Clang disagree.

use crate::target::{FloatAbi, Fpu, Target};

pub const SECTION_NAME: &str = ".ARM.attributes";

const CPU_ARCH: u8 = 6;
const CPU_ARCH_PROFILE: u8 = 7;
const THUMB_ISA_USE: u8 = 9;
const FP_ARCH: u8 = 10;
const FP_NUMBER_MODEL: u8 = 23;
const ALIGN_NEEDED: u8 = 24;
const ALIGN_PRESERVED: u8 = 25;
const HARD_FP_USE: u8 = 27;
const VFP_ARGS: u8 = 28;
const UNALIGNED_ACCESS: u8 = 34;

/// Unless floats pass to or from C, the code links with firmware of any float ABI.
fn tags(target: Target, passes_c_floats: bool) -> [(u8, u8); 10] {
    let (fp_architecture, single_only) = match target.fpu {
        Fpu::None => (0, false),
        Fpu::V4Single => (6, true),
        Fpu::V5Single => (8, true),
        Fpu::V5Double => (8, false),
    };
    let float_arguments = if passes_c_floats { u8::from(target.float_abi == FloatAbi::Hard) } else { 3 };
    [
        // ARMv7E-M or ARMv7-M, whatever the core.
        (CPU_ARCH, if target.dsp { 13 } else { 10 }),
        (CPU_ARCH_PROFILE, b'M'),
        (THUMB_ISA_USE, 2),
        (FP_ARCH, fp_architecture),
        // IEEE 754. GNU ld compares the float ABIs only of objects that have this.
        (FP_NUMBER_MODEL, if passes_c_floats { 3 } else { 0 }),
        (ALIGN_NEEDED, 1),
        (ALIGN_PRESERVED, 1),
        (HARD_FP_USE, u8::from(single_only)),
        (VFP_ARGS, float_arguments),
        (UNALIGNED_ACCESS, target.unaligned.into()),
    ]
}

/// The same for GNU as.
pub fn directives(target: Target, passes_c_floats: bool) -> String {
    tags(target, passes_c_floats).map(|(tag, value)| format!("\t.eabi_attribute {tag}, {value}\n")).concat()
}

pub fn section(target: Target, passes_c_floats: bool) -> Vec<u8> {
    let tags = tags(target, passes_c_floats);
    // 0 is every tag's default, and each number here is its own ULEB128.
    let pairs: Vec<u8> = tags.into_iter().filter(|&(_, value)| value != 0).flat_map(<[u8; 2]>::from).collect();
    let whole_file = [&[1], &(pairs.len() as u32 + 5).to_le_bytes()[..], &pairs].concat();
    let vendor = b"aeabi\0";
    let length = (4 + vendor.len() + whole_file.len()) as u32;
    [b"A", &length.to_le_bytes()[..], vendor, &whole_file].concat()
}
