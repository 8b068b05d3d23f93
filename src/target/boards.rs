//! The memory and clock of a chip, and the boards that QEMU models.

use crate::target::{Cpu, Fpu};

/// A range of addresses, which ends below 4 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryRegion {
    pub start: u32,
    pub size: u32,
}

impl MemoryRegion {
    pub fn end(self) -> u32 {
        self.start + self.size
    }

    pub fn overlaps(self, other: MemoryRegion) -> bool {
        self.start < other.end() && other.start < self.end()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chip {
    /// Begins with the vector table.
    pub flash: MemoryRegion,
    pub ram: MemoryRegion,
    /// Larger memory, for the heap and for whatever overflows `ram`.
    pub external_ram: Option<MemoryRegion>,
    pub clock_hz: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Board {
    /// QEMU's name for it.
    pub name: &'static str,
    pub cpu: Cpu,
    pub fpu: Fpu,
    pub chip: Chip,
}

/// Under `cmmc run`, time follows the instructions, so every run is the same. QEMU needs a power of 2.
pub const NS_IN_INSTRUCTION: u64 = 32;

const K: u32 = 1 << 10;
const M: u32 = 1 << 20;

const fn chip(flash: (u32, u32), ram: (u32, u32), clock_hz: u32) -> Chip {
    let (flash, ram) = (MemoryRegion { start: flash.0, size: flash.1 }, MemoryRegion { start: ram.0, size: ram.1 });
    Chip { flash, ram, external_ram: None, clock_hz }
}

const MPS2: Chip = chip((0, 4 * M), (0x2000_0000, 4 * M), 25_000_000);
const AN505: Chip = chip((0x1000_0000, 4 * M), (0x3800_0000, 4 * M), 20_000_000);
const AN547: Chip = Chip {
    external_ram: Some(MemoryRegion { start: 0x6000_0000, size: 2048 * M }),
    ..chip((0, 512 * K), (0x2000_0000, 512 * K), 32_000_000)
};
const LM3S6965: Chip = chip((0, 256 * K), (0x2000_0000, 64 * K), 12_500_000);
const STM32F405: Chip = chip((0x0800_0000, M), (0x2000_0000, 192 * K), 168_000_000);
const STM32F100: Chip = chip((0x0800_0000, 128 * K), (0x2000_0000, 8 * K), 24_000_000);

/// The default comes first.
pub static BOARDS: [Board; 8] = [
    Board { name: "mps2-an386", cpu: Cpu::M4, fpu: Fpu::V4Single, chip: MPS2 },
    Board { name: "mps2-an385", cpu: Cpu::M3, fpu: Fpu::None, chip: MPS2 },
    Board { name: "mps2-an500", cpu: Cpu::M7, fpu: Fpu::V5Double, chip: MPS2 },
    Board { name: "mps2-an505", cpu: Cpu::M33, fpu: Fpu::V5Single, chip: AN505 },
    Board { name: "mps3-an547", cpu: Cpu::M55, fpu: Fpu::V5Double, chip: AN547 },
    Board { name: "lm3s6965evb", cpu: Cpu::M3, fpu: Fpu::None, chip: LM3S6965 },
    Board { name: "netduinoplus2", cpu: Cpu::M4, fpu: Fpu::V4Single, chip: STM32F405 },
    Board { name: "stm32vldiscovery", cpu: Cpu::M3, fpu: Fpu::None, chip: STM32F100 },
];
