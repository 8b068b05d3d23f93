//! A branch reaches 16 MiB each way, and flash is often further than that from RAM. Such a call goes through a veneer at
//! the end of its caller's section, which changes no register and no flag:
//!
//! ```text
//! bl veneer          ...          veneer:  ldr.w pc, [pc]
//!                                          .word callee
//! ```

use rustc_hash::FxHashMap;

use super::image::{SymbolValues, branch, distance};
use crate::object::asm::{Referent, Relocation, RelocationKind, Role, Section, SectionSymbol};

const LOAD_PC_FROM_NEXT_WORD: [u8; 4] = [0xdf, 0xf8, 0x00, 0xf0];

/// For a section that is at the address `at`. Gives whether it has grown.
pub fn add_veneers(section: &mut Section, at: u32, values: &SymbolValues) -> bool {
    let is_far = |it: &mut Relocation| {
        it.kind != RelocationKind::Word && branch(distance(at + it.offset, values.of(it.target, at)), false).is_none()
    };
    let far: Vec<Relocation> = section.relocations.extract_if(.., is_far).collect();
    let mut veneers: FxHashMap<Referent, u32> = FxHashMap::default();
    for &Relocation { offset, kind, target } in &far {
        let veneer = *veneers.entry(target).or_insert_with(|| append(section, target, values.of(target, at)));
        let near = branch(distance(offset, veneer), kind == RelocationKind::Call).expect("a procedure is under 16 MiB");
        section.bytes[offset as usize..][..4].copy_from_slice(&near);
    }
    !far.is_empty()
}

/// Gives the veneer's offset.
fn append(section: &mut Section, target: Referent, value: u32) -> u32 {
    let offset = section.size.next_multiple_of(4);
    section.bytes.resize(offset as usize, 0);
    // A label of machine code among data lacks the Thumb bit.
    section.bytes.extend([LOAD_PC_FROM_NEXT_WORD, (!value & 1).to_le_bytes()].as_flattened());
    section.relocations.push(Relocation { offset: offset + 4, kind: RelocationKind::Word, target });
    let mappings = [(Role::CodeStart, offset), (Role::DataStart, offset + 4)];
    section.symbols.extend(mappings.map(|(role, offset)| SectionSymbol { role, offset, size: 0 }));
    (section.size, section.align) = (offset + 8, section.align.max(4));
    offset
}
