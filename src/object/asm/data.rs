//! Data blocks as sections.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{Referent, Relocation, RelocationKind, Request, Role, Section, SectionSymbol, Storage};
use crate::ir::{DataBlock, DataId, Definition, Globals, SectionKind, Symbol};

/// A section for every data block, used or not.
pub fn data_sections(globals: &Globals) -> PrimaryMap<DataId, Section> {
    let mut labels: SecondaryMap<DataId, Vec<(u32, Symbol)>> = SecondaryMap::new();
    for (symbol, info) in &globals.symbols {
        if let Definition::Data { block, offset } = info.definition {
            labels[block].push((offset, symbol));
        }
    }
    let sections = globals.data.iter().map(|(id, block)| {
        labels[id].sort_unstable();
        let name = labels[id].first().map_or_else(|| id.to_string(), |&(_, first)| globals.symbols[first].name.clone());
        section(block, &name, &labels[id])
    });
    sections.collect()
}

fn section(block: &DataBlock, name: &str, labels: &[(u32, Symbol)]) -> Section {
    let storage = match &block.section {
        SectionKind::Data => Storage::Data,
        SectionKind::ReadOnly => Storage::ReadOnly,
        SectionKind::Text => Storage::Code,
        SectionKind::Bss => Storage::Bss,
        SectionKind::Named(_) => storage_of_named(block),
    };
    let (name, request) = match &block.section {
        SectionKind::Named(name) => (name.clone(), Some(Request { address: block.address, span: block.span })),
        usual => (format!("{}.{name}", usual.family_name()), None),
    };
    let mut section = Section { name, request, storage, align: block.align, size: block.size, ..Section::default() };
    if storage != Storage::Bss {
        section.bytes.extend_from_slice(&block.bytes);
        section.bytes.resize(block.size as usize, 0);
        for address in &block.addresses {
            section.bytes[address.at as usize..][..4].copy_from_slice(&address.offset.to_le_bytes());
            let target = Referent::Symbol(address.symbol);
            section.relocations.push(Relocation { offset: address.at, kind: RelocationKind::Word, target });
        }
        section.relocations.sort_by_key(|relocation| relocation.offset);
    }
    if storage == Storage::Code {
        section.symbols.push(SectionSymbol { role: Role::DataStart, offset: 0, size: 0 });
    }
    for &(offset, symbol) in labels {
        let next = labels.get(labels.partition_point(|label| label.0 <= offset));
        // A block that nothing needs has been emptied, but keeps its labels.
        let size = next.map_or(block.size, |next| next.0).saturating_sub(offset);
        section.symbols.push(SectionSymbol { role: Role::Object(symbol), offset, size });
    }
    section
}

/// The usual names have their usual meaning. Any other section is writable data.
fn storage_of_named(block: &DataBlock) -> Storage {
    let is_in = |family: &str| block.section.is_in_family(family);
    let is_zero = || block.addresses.is_empty() && block.bytes.iter().all(|&byte| byte == 0);
    if is_in(".text") {
        Storage::Code
    } else if is_in(".rodata") {
        Storage::ReadOnly
    } else if (is_in(".bss") || is_in(".noinit")) && is_zero() {
        Storage::Bss
    } else {
        Storage::Data
    }
}
