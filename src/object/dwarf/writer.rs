//! Collects what gimli writes as sections with REL relocations.

use gimli::write::{
    Address, DwarfUnit, EndianVec, FrameTable, RelocateWriter, Relocation, RelocationTarget, Result, Sections, Writer,
};
use gimli::{LittleEndian, SectionId};

use crate::ir::Symbol;
use crate::object::elf::{DebugSection, DebugTarget};

/// An address in one of the program's sections. gimli's even symbol numbers stand for those, and odd ones for symbols.
pub fn address(section: usize, offset: u32) -> Address {
    Address::Symbol { symbol: 2 * section, addend: offset.into() }
}

pub fn symbol_address(symbol: Symbol, offset: i32) -> Address {
    Address::Symbol { symbol: 2 * symbol.as_u32() as usize + 1, addend: offset.into() }
}

#[derive(Clone)]
struct Recorder {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Recorder {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

pub fn write(mut unit: DwarfUnit, frames: &FrameTable) -> Result<Vec<DebugSection>> {
    let mut sections = Sections::new(Recorder { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() });
    unit.write(&mut sections)?;
    frames.write_debug_frame(&mut sections.debug_frame)?;
    let mut used: Vec<(SectionId, &Recorder)> = Vec::new();
    sections.for_each(|id, recorder| -> Result<()> {
        used.extend((!recorder.bytes.slice().is_empty()).then_some((id, recorder)));
        Ok(())
    })?;
    let position = |id| used.iter().position(|other| other.0 == id).expect("it holds what is referred to");
    let convert = |&(id, recorder): &(SectionId, &Recorder)| {
        let (mut bytes, mut relocations) = (recorder.bytes.clone(), Vec::new());
        for relocation in &recorder.relocations {
            bytes.write_udata_at(relocation.offset, u64::from(relocation.addend as u32), relocation.size)?;
            let target = match relocation.target {
                RelocationTarget::Symbol(number) if number % 2 == 0 => DebugTarget::Section(number / 2),
                RelocationTarget::Symbol(number) => DebugTarget::Symbol(Symbol::from_u32(number as u32 / 2)),
                RelocationTarget::Section(id) => DebugTarget::Debug(position(id)),
            };
            relocations.push((relocation.offset as u32, target));
        }
        Ok(DebugSection { name: id.name(), bytes: bytes.into_vec(), relocations })
    };
    used.iter().map(convert).collect()
}
