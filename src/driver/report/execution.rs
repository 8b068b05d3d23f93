//! Follows a run through the log of a QEMU that executes one instruction at a time, and prices what it does.
//!
//! QEMU announces an instruction before it runs, and may then abandon it. So one counts only when the next line shows
//! that it has run. What the devices do comes from QEMU's trace events, which are on the same stream and in order.

use rustc_hash::FxHashMap;

use crate::object::asm::Placed;
use crate::object::link::Image;
use crate::object::program::Program;

/// The items of `-d` that give instructions and exceptions.
pub const LOG_ITEMS: &str = "exec,nochain,int";

/// The trace events that give each `Event::Device`.
pub const DEVICE_EVENTS: [&str; 8] = [
    "nvic_sysreg_write",
    "nvic_set_pending",
    "nvic_clear_pending",
    "nvic_recompute_state*",
    "nvic_acknowledge_irq",
    "systick_read",
    "systick_write",
    "systick_timer_tick",
];

const EXCEPTION_ENTRY: u32 = 12;
const EXCEPTION_RETURN: u32 = 10;
/// A handler that follows another straight away is entered in this many cycles.
const TAIL_CHAIN: u32 = 6;

/// A veneer is a load of the pc.
const VENEER: u32 = 5;

/// The pc that a handler returns to is at least this.
const EXCEPTION_RETURN_ADDRESSES: u32 = 0xffff_ff00;

/// The two encodings of `wfi`.
const WFI: [&[u8]; 2] = [&[0x30, 0xbf], &[0xaf, 0xf3, 0x03, 0x80]];

#[derive(Clone, Copy)]
pub struct Instruction {
    /// Its index in `Program::procedures`.
    pub procedure: usize,
    pub placed: Placed,
    pub is_wfi: bool,
}

/// An image's instructions, by address.
pub struct Code(FxHashMap<u32, Instruction>);

impl Code {
    pub fn new(program: &Program, image: &Image) -> Self {
        let mut code = FxHashMap::default();
        for (procedure, section) in program.sections[..program.procedures.len()].iter().enumerate() {
            let start = image.address_of_section(procedure);
            for &placed in &section.instructions {
                let is_wfi = WFI.iter().any(|bytes| section.bytes[placed.offset as usize..].starts_with(bytes));
                code.insert(start + placed.offset, Instruction { procedure, placed, is_wfi });
            }
        }
        Self(code)
    }

    pub fn at(&self, address: u32) -> Option<&Instruction> {
        self.0.get(&address)
    }
}

/// Those with a number cost that many modelled cycles.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// `None` is an instruction of a veneer.
    Executed(Option<&'a Instruction>, u32),
    /// The last instruction turns out to have branched.
    Branched(&'a Instruction, u32),
    EnteredHandler(u32),
    /// At no cost, if another handler follows straight away.
    LeftHandler(u32),
    Device(Device),
}

/// Exceptions go by their vectors' numbers, and registers by their offsets in the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    SystemWrite {
        offset: u32,
        word: u32,
    },
    /// It is also enabled. This may be said many times.
    Pending(u32),
    NotPending(u32),
    NonePending,
    Taken(u32),
    SysTickRead {
        offset: u32,
        word: u32,
    },
    SysTickWrite {
        offset: u32,
        word: u32,
    },
    SysTickWraps,
}

impl Device {
    fn parse(line: &str) -> Option<Self> {
        let number_after = |label: &str| {
            let digits = line.split_once(label)?.1.split(' ').next()?;
            digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
        };
        let access = || number_after(" addr ").zip(number_after(" data "));
        // Some versions put `PID@TIME:` before the event's name.
        match line.split(' ').next()?.rsplit(':').next()? {
            "nvic_sysreg_write" => access().map(|(offset, word)| Self::SystemWrite { offset, word }),
            "nvic_set_pending" if line.contains("(enabled: 1") => number_after(" irq ").map(Self::Pending),
            "nvic_clear_pending" => number_after(" irq ").map(Self::NotPending),
            "nvic_recompute_state" | "nvic_recompute_state_secure" => match number_after(" vectpending ")? {
                0 => Some(Self::NonePending),
                vector => Some(Self::Pending(vector)),
            },
            "nvic_acknowledge_irq" => number_after(" IRQ: ").map(Self::Taken),
            "systick_read" => access().map(|(offset, word)| Self::SysTickRead { offset, word }),
            "systick_write" => access().map(|(offset, word)| Self::SysTickWrite { offset, word }),
            "systick_timer_tick" => Some(Self::SysTickWraps),
            _ => None,
        }
    }

    /// Whether it shows that the announced instruction is running. Input can pend an interrupt between any two lines.
    fn follows_instruction(self) -> bool {
        !matches!(self, Self::Pending(_) | Self::NotPending(_) | Self::NonePending)
    }
}

/// Turns the log's lines into events.
pub struct Execution<'a> {
    code: &'a Code,
    /// The pc last announced, which QEMU may yet say that it abandoned.
    announced: Option<u32>,
    /// The pc last executed, unless an exception has come between.
    last: Option<u32>,
    is_chaining: bool,
}

impl<'a> Execution<'a> {
    pub fn new(code: &'a Code) -> Self {
        Self { code, announced: None, last: None, is_chaining: false }
    }

    pub fn read(&mut self, line: &str, observe: &mut impl FnMut(Event)) {
        if line.starts_with("Trace") {
            self.execute_announced(observe);
            self.announced = line.split('/').nth(1).and_then(|pc| u32::from_str_radix(pc, 16).ok());
        } else if line.starts_with("Stopped execution") || line.starts_with("cpu_io_recompile") {
            self.announced = None;
        } else if line.starts_with("...loaded new PC") {
            let cycles = if std::mem::take(&mut self.is_chaining) { TAIL_CHAIN } else { EXCEPTION_ENTRY };
            self.exception(Event::EnteredHandler(cycles), observe);
        } else if line.starts_with("...successful exception return") {
            self.exception(Event::LeftHandler(EXCEPTION_RETURN), observe);
        } else if line.starts_with("...tailchaining") {
            self.is_chaining = true;
            self.exception(Event::LeftHandler(0), observe);
        } else if let Some(device) = Device::parse(line) {
            if device.follows_instruction() {
                self.execute_announced(observe);
            }
            observe(Event::Device(device));
        }
    }

    fn exception(&mut self, event: Event, observe: &mut impl FnMut(Event)) {
        self.execute_announced(observe);
        self.last = None;
        observe(event);
    }

    /// Call this at the end of the log too.
    pub fn execute_announced(&mut self, observe: &mut impl FnMut(Event)) {
        let Some(pc) = self.announced.take().filter(|&pc| pc < EXCEPTION_RETURN_ADDRESSES) else { return };
        let now = self.code.at(pc);
        let mut before = None;
        if let Some(address) = self.last.replace(pc)
            && let Some(last) = self.code.at(address)
        {
            if pc == address + u32::from(last.placed.size) {
                before = Some(&last.placed);
            } else {
                let split = pc % 4 == 2 && now.is_some_and(|now| now.placed.size == 4);
                observe(Event::Branched(last, last.placed.timing.taken(split)));
            }
        }
        observe(Event::Executed(now, now.map_or(VENEER, |now| now.placed.cycles_after(before))));
    }
}
