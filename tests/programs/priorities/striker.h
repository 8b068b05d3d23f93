// Runs a scene again and again, while an interrupt strikes one instruction later each time, until it comes too late.
// The striker is SysTick, which every core has. The includer defines `prepare`, `scene`, `strike` and `review`.
#pragma once
#include "../runtime/testing.h"

volatile struct Ticker { W_ control, reload, value; };
const Ticker *TICKER = 0xe000e010;

static volatile W_ was_struck;

foreign "C" SysTick_Handler() {
  TICKER->control = 0;
  // Short periods have pended it again.
  %volatile W_[0xe000ed04] = 1 << 25;
  was_struck = 1;
  strike();
}

// IRQ0 is pended by the scenes. The striker nests on it, and it on PendSV.
static set_up_interrupts() {
  TICKER->control = 0;
  %volatile bits8[0xe000e400] = 0x80;
  %volatile W_[0xe000e100] = 1;
}

static inline interrupt() {
  %volatile W_[0xe000e200] = 1;
  prim %dsb();
  prim %isb();
}

// A tick lasts less than two instructions on every board, so each delay is tried twice, an instruction apart.
static noinline arm(W_ step) {
  was_struck = 0;
  TICKER->reload = 1 + step / 2;
  TICKER->value = 0;
  TICKER->control = 7;
  if (step & 1) { prim %nop(); }
}

// With a larger stride it only samples, for a test that follows every instruction.
#ifndef STRIDE
#define STRIDE 1
#endif

// Gives the number of runs.
static sweep() {
  W_ runs = 0;
  for (W_ step = 0, misses = 0; misses * STRIDE < 4; step += STRIDE, runs += 1) {
    prepare();
    arm(step);
    scene();
    misses += was_struck == 0;
    while (!was_struck) {}
    review();
  }
  return (runs);
}
