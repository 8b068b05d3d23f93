//! The assembler against GNU as.

mod forms;
mod ranges;

use std::process::Command;

use object::{Object, ObjectSection};

use crate::pipeline::testing::inst;
use crate::target::{Cpu, FloatAbi, Fpu, Target};

const M3: Target = Target { cpu: Cpu::M3, dsp: false, float_abi: FloatAbi::Soft, fpu: Fpu::None, unaligned: true };
const M7: Target = Target { cpu: Cpu::M7, dsp: true, float_abi: FloatAbi::Hard, fpu: Fpu::V5Double, unaligned: true };

/// The bytes that GNU as makes for a section, with no warning.
fn gnu_as(text: &str, section: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source, object) = (folder.path().join("a.s"), folder.path().join("a.o"));
    std::fs::write(&source, text).unwrap();
    let output = Command::new("arm-none-eabi-as").arg("--fatal-warnings").arg(source).arg("-o").arg(&object).output();
    let output = output.expect("arm-none-eabi-as is installed");
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}", complaints.lines().take(20).collect::<Vec<_>>().join("\n"));
    let bytes = std::fs::read(object).unwrap();
    object::File::parse(&bytes[..]).unwrap().section_by_name(section).unwrap().data().unwrap().to_vec()
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
