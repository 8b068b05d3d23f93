//! The boards that QEMU models.

use crate::target::chip::{Chip, Interrupts, MemoryRegion};
use crate::target::{Cpu, Fpu};

#[derive(Debug)]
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

/// The number of interrupts is that of QEMU's model, which may have more than the chip.
const fn chip(flash: (u32, u32), ram: (u32, u32), clock_hz: u32, interrupts: u32) -> Chip {
    let (flash, ram) = (MemoryRegion { start: flash.0, size: flash.1 }, MemoryRegion { start: ram.0, size: ram.1 });
    let interrupts = Interrupts::OfBoard(interrupts);
    Chip {
        vectors: flash,
        flash,
        ram,
        external_ram: None,
        clock_hz,
        interrupts,
        regions: Vec::new(),
        rules: Vec::new(),
    }
}

const MPS2: Chip = chip((0, 4 * M), (0x2000_0000, 4 * M), 25_000_000, 32);
const AN505: Chip = chip((0x1000_0000, 4 * M), (0x3800_0000, 4 * M), 20_000_000, 124);
const AN547: Chip = {
    let mut chip = chip((0, 512 * K), (0x2000_0000, 512 * K), 32_000_000, 128);
    chip.external_ram = Some(MemoryRegion { start: 0x6000_0000, size: 2048 * M });
    chip
};
const LM3S6965: Chip = chip((0, 256 * K), (0x2000_0000, 64 * K), 12_500_000, 64);
const STM32F405: Chip = chip((0x0800_0000, M), (0x2000_0000, 128 * K), 168_000_000, 96);
const STM32F100: Chip = chip((0x0800_0000, 128 * K), (0x2000_0000, 8 * K), 24_000_000, 61);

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

pub fn board_with(cpu: Cpu) -> &'static Board {
    BOARDS.iter().find(|board| board.cpu == cpu).expect("every core is on some board")
}
