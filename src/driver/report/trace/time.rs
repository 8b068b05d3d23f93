//! The emulated time, which QEMU's log does not give.
//!
//! Each instruction takes the same time, so only sleeps are unknown. SysTick tells those: its registers' writes say when it
//! will next wrap, and a wrap or a reading then shows how far the time has run ahead of the instructions.

use crate::target::boards::NS_IN_INSTRUCTION;

const CONTROL: u32 = 0;
const RELOAD: u32 = 4;
const VALUE: u32 = 8;

const COUNTS_CORE_CLOCK: u32 = 0b101;
const COUNTER_BITS: u32 = 0xff_ffff;

/// Times are in nanoseconds since reset.
#[derive(Default)]
pub struct Time {
    pub now: u64,
    hz: u64,
    reload: u32,
    /// While SysTick counts the core's clock.
    next_wrap: Option<u64>,
    /// While it does not: the time that it has left to count, or 0 if it will begin a period.
    left: u64,
    /// No instruction has run since the last `wfi`.
    is_asleep: bool,
    /// The last sleep has yet to be measured.
    is_behind: bool,
    /// How many others never were.
    unmeasured: u64,
}

impl Time {
    pub fn new(hz: u32) -> Self {
        Self { hz: hz.into(), ..Self::default() }
    }

    pub fn execute(&mut self) {
        self.now += NS_IN_INSTRUCTION;
        self.is_asleep = false;
    }

    pub fn sleep(&mut self) {
        self.is_asleep = true;
        self.unmeasured += u64::from(std::mem::replace(&mut self.is_behind, true));
    }

    pub fn unmeasured_sleeps(&self) -> u64 {
        self.unmeasured
    }

    pub fn write(&mut self, offset: u32, word: u32) {
        match offset {
            RELOAD => self.reload = word & COUNTER_BITS,
            VALUE => {
                self.left = 0;
                if self.next_wrap.is_some() {
                    self.count_from_now();
                }
            }
            CONTROL => match (self.next_wrap, word & COUNTS_CORE_CLOCK == COUNTS_CORE_CLOCK) {
                (None, true) => self.count_from_now(),
                (Some(wrap), false) => (self.next_wrap, self.left) = (None, wrap.saturating_sub(self.now)),
                _ => {}
            },
            _ => {}
        }
    }

    /// Gives how much longer the last sleep was than had been known.
    pub fn read(&mut self, offset: u32, word: u32) -> u64 {
        match self.next_wrap {
            // At 0 the counter has yet to take its period.
            Some(wrap) if offset == VALUE && word != 0 => self.reach(wrap.saturating_sub(self.duration(word))),
            _ => 0,
        }
    }

    /// Gives the same. `is_pending` is said of the last wrap's interrupt.
    pub fn wrap(&mut self, is_pending: bool) -> u64 {
        let Some(wrap) = self.next_wrap else { return 0 };
        // When QEMU skips idle time, it sleeps on past an interrupt to the next timer's event. The program's clock never
        // sees that tick, and a chip would not have slept through it.
        let wrap = if self.is_asleep && is_pending { self.now } else { wrap };
        self.next_wrap = Some(wrap + self.duration(self.reload + 1));
        let slept = self.reach(wrap);
        // The processor sleeps on if the wrap raises no interrupt.
        self.is_behind = self.is_asleep;
        slept
    }

    /// SysTick's interrupt is taken: if it has just wrapped, that is what ended the sleep.
    pub fn take_tick(&mut self) {
        self.is_behind &= !self.is_asleep || self.next_wrap.is_none();
    }

    fn count_from_now(&mut self) {
        self.unmeasured += u64::from(std::mem::take(&mut self.is_behind));
        self.next_wrap = Some(self.now + if self.left == 0 { self.duration(self.reload + 1) } else { self.left });
    }

    fn reach(&mut self, time: u64) -> u64 {
        let slept = if std::mem::take(&mut self.is_behind) { time.saturating_sub(self.now) } else { 0 };
        self.now += slept;
        slept
    }

    fn duration(&self, cycles: u32) -> u64 {
        u64::from(cycles) * 1_000_000_000 / self.hz
    }
}
