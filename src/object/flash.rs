//! What an image puts in flash, and the files that carry just that: raw, Intel HEX and Microsoft's UF2.

use std::collections::BTreeMap;

use ihex::Record;

/// What flash holds where nothing has been written.
const ERASED: u8 = 0xff;

/// Runs of bytes that do not touch, ascending.
#[derive(Default)]
pub struct FlashContents(Vec<Run>);

struct Run {
    address: u32,
    bytes: Vec<u8>,
}

impl Run {
    fn end(&self) -> u32 {
        self.address + self.bytes.len() as u32
    }

    /// In pieces that cross no multiple of `size`, each with its address.
    fn pieces(&self, size: u32) -> impl Iterator<Item = (u32, &[u8])> {
        let (first, rest) = self.bytes.split_at(self.bytes.len().min((self.address.wrapping_neg() % size) as usize));
        let later = (self.address + first.len() as u32..).step_by(size as usize).zip(rest.chunks(size as usize));
        [(self.address, first)].into_iter().filter(|piece| !piece.1.is_empty()).chain(later)
    }
}

impl FlashContents {
    /// Adds bytes above all the others. If it `joins` them, zeros fill the gap.
    pub fn push(&mut self, address: u32, bytes: &[u8], joins: bool) {
        match self.0.last_mut().filter(|last| joins || last.end() == address) {
            Some(last) => {
                last.bytes.resize((address - last.address) as usize, 0);
                last.bytes.extend(bytes);
            }
            None => self.0.push(Run { address, bytes: bytes.to_vec() }),
        }
    }

    /// The first address of each run, and the one after its last.
    pub fn extents(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().map(|run| (run.address, run.end()))
    }

    /// From the first byte to the last.
    pub fn raw(&self) -> Vec<u8> {
        let mut file = Vec::new();
        for run in &self.0 {
            file.resize((run.address - self.0[0].address) as usize, ERASED);
            file.extend(&run.bytes);
        }
        file
    }

    pub fn intel_hex(&self, entry: u32) -> Result<String, ihex::WriterError> {
        let (mut records, mut base) = (Vec::new(), None);
        for (address, bytes) in self.0.iter().flat_map(|run| run.pieces(16)) {
            let high = (address >> 16) as u16;
            if base.replace(high) != Some(high) {
                records.push(Record::ExtendedLinearAddress(high));
            }
            records.push(Record::Data { offset: address as u16, value: bytes.to_vec() });
        }
        records.extend([Record::StartLinearAddress(entry), Record::EndOfFile]);
        ihex::create_object_file_representation(&records)
    }

    /// Each block has one whole aligned page, as boot loaders want.
    pub fn uf2(&self, family: Option<u32>) -> Vec<u8> {
        const PAGE: u32 = 256;
        const BLOCK: usize = 512;
        const MAGIC: [u32; 3] = [0x0a32_4655, 0x9e5d_5157, 0x0ab1_6f30];
        const HAS_FAMILY: u32 = 0x2000;
        let mut pages = BTreeMap::new();
        for (address, bytes) in self.0.iter().flat_map(|run| run.pieces(PAGE)) {
            let page = pages.entry(address / PAGE * PAGE).or_insert([ERASED; PAGE as usize]);
            page[(address % PAGE) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        let (flags, count) = (family.map_or(0, |_| HAS_FAMILY), pages.len() as u32);
        let mut file = Vec::new();
        for (number, (&address, page)) in (0..).zip(&pages) {
            let head = [MAGIC[0], MAGIC[1], flags, address, PAGE, number, count, family.unwrap_or(0)];
            file.extend(head.iter().flat_map(|word| word.to_le_bytes()).chain(*page));
            file.resize(file.len().next_multiple_of(BLOCK) - 4, 0);
            file.extend(MAGIC[2].to_le_bytes());
        }
        file
    }
}
