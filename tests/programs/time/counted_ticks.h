// Counts SysTick's interrupts, through a vector table in RAM.
#include "reference.h"

const volatile W_ *VECTOR_TABLE = 0xe000ed08;
const SYSTICK_VECTOR = 15;

section "bss" { static room: W_[64]; }
static W_ runtimes_handler;
static volatile W_ interrupts;

foreign "C" count_interrupt() {
  interrupts += 1;
  W_ handler = runtimes_handler;
  ccall handler();
}

static start_counting() {
  W_ *vectors = room + 127 & ~127, *first = *VECTOR_TABLE;
  for (W_ i = 0; i < SYSTICK_VECTOR; i += 1) { vectors[i] = first[i]; }
  runtimes_handler = first[SYSTICK_VECTOR];
  vectors[SYSTICK_VECTOR] = count_interrupt;
  *VECTOR_TABLE = vectors;
  start_reference();
}

// A second's sleep takes a second, and at most ten interrupts.
static sleep_without_ticks(W_ unused) {
  sleep_ms(1);
  W_ before = cycles(), first_ms = now_ms();
  interrupts = 0;
  sleep_ms(1000);
  EXPECT_WITHIN(cycles() - before - CYCLES_IN_SECOND, -WAKE_CYCLES, 600);
  EXPECT_WITHIN(interrupts, 1, 10);
  EXPECT(now_ms() == first_ms + 1000)
}
