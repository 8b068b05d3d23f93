// The MPS2's dual timer, to hold the runtime's clock against. It counts the core's cycles.
#pragma once
#include "../runtime/testing.h"

volatile struct DualTimer { W_ load, value, control, others[5]; };
const DualTimer *DUAL = 0x40002000;
const PERIODIC_32_BITS = 0xc2;

// How many cycles the runtime takes a second to be, and how many it cannot tell apart.
#ifndef CYCLES_IN_SECOND
#define CYCLES_IN_SECOND 25000000
#endif
#ifndef GRAIN
#define GRAIN 1
#define START_CLOCK
#endif

// QEMU leaves a WFI only a timer event or two after the one that ends it, so a second timer makes one this often.
#ifndef WAKE_CYCLES
#define WAKE_CYCLES 200
#endif

static start_reference() {
  DUAL[0].load = -1;
  DUAL[0].control = PERIODIC_32_BITS;
  DUAL[1].load = WAKE_CYCLES - 1;
  DUAL[1].control = PERIODIC_32_BITS;
  START_CLOCK;
}

static inline cycles() { return (~DUAL[0].value); }

static cycles_in(W_ us) { return (W_(bits64(us) * CYCLES_IN_SECOND / 1000000)); }

// The most cycles from a deadline to its thread, at any level of optimisation.
const LATENCY = 1800 + 2 * GRAIN;

#define EXPECT_WITHIN(value, least, most) expect_within(value, least, most, __LINE__)

static expect_within(int32 value, int32 least, int32 most, W_ line) {
  if (value < least || value > most) {
    print("{} is not from {} to {}: ", value, least, most);
    fail(line);
  }
}

// Gives (now_us, the cycle) at nearly the same moment.
static noinline read_both() -> (W_, W_) {
  (W_ saved) = prim %irq_save();
  W_ us = now_us(), cycle = cycles();
  prim %irq_restore(saved);
  return (us, cycle);
}

// Since those readings, the clock has not gained, and has lost no more than this.
#define EXPECT_IN_STEP(us, cycle, loss) expect_in_step(us, cycle, loss, __LINE__)

static expect_in_step(W_ first_us, W_ first_cycle, W_ loss, W_ line) {
  (W_ us, W_ cycle) = read_both();
  const BLUR = 60 + GRAIN;
  expect_within(cycle - first_cycle - cycles_in(us - first_us), -BLUR, loss + BLUR, line);
}

// The most that a cut of SysTick's period loses, in an emulator.
#ifndef CUT_LOSS
#define CUT_LOSS 6
#endif
