// Sleeps of many lengths, from every phase of a tick, are never short and never long. A periodic loop keeps its pace,
// and the clock keeps in step. `check_sleeps` does all that in an idle processor and a busy one, at two priorities.
#include "reference.h"

// In a quarter of a second, if a millisecond of SysTick is no whole number of cycles.
#ifndef ROUNDING_LOSS
#define ROUNDING_LOSS 0
#endif

static volatile W_ is_done;

static sleep_in_every_way(W_ unused) {
  (W_ first_us, W_ first_cycle) = read_both();
  W_ sleeps = 0;
  for (W_ us = 1; us < 7000; us += 1 + us / 24, sleeps += 1) {
    for (W_ delay = random_below(500); delay != 0; delay -= 1) { prim %nop(); }
    W_ before = cycles();
    sleep_us(us);
    W_ taken = cycles() - before;
    EXPECT_WITHIN(taken - cycles_in(us), 1, 2 * LATENCY);
  }
  EXPECT_IN_STEP(first_us, first_cycle, 2 * CUT_LOSS * sleeps + ROUNDING_LOSS);

  W_ due = now_us();
  for (W_ round = 0; round < 200; round += 1) {
    due += 333;
    sleep_until_us(due);
    W_ late = now_us() - due;
    EXPECT(late < 333)
    EXPECT_WITHIN(cycles_in(late), 0, LATENCY);
  }
  sleep_until_us(due - 0x7000000);

  // Whole milliseconds need no cut.
  sleep_ms(3);
  (first_us, first_cycle) = read_both();
  for (W_ ms = 1; ms < 20; ms += 1) {
    due = now_ms() + ms;
    sleep_until(due);
    EXPECT_WITHIN(cycles_in(now_us() - due * 1000), 0, LATENCY);
  }
  EXPECT_IN_STEP(first_us, first_cycle, ROUNDING_LOSS);
  is_done = 1;
}

static check_sleeps() {
  start_reference();
  for (W_ way = 0; way < 4; way += 1) {
    is_done = 0;
    W_ thread = spawn_at(way / 2 * 5, sleep_in_every_way, 0);
    while (way & 1 && !is_done) { yield(); }
    join(thread);
  }
}
