// An interrupt strikes at each instruction of the clock's paths, and pre-empts the clock's own handler too.
#define WAKE_CYCLES 800
#include "reference.h"
#include "../runtime/one_shot_timer.h"

const STEPS = 1500;

static W_ struck, first_us, first_cycle, last_us;
static volatile W_ is_over;

foreign "C" IRQ8_Handler() {
  stop_timer();
  W_ us = now_us();
  EXPECT(int32(us - last_us) >= 0)
  last_us = us;
  EXPECT_IN_STEP(first_us, first_cycle, 6 * CUT_LOSS);
  sem_signal(struck);
}

static begin_step() {
  (first_us, first_cycle) = read_both();
  last_us = first_us;
}

static sleep_on_time(W_ us) {
  W_ before = cycles();
  sleep_us(us);
  W_ taken = cycles() - before;
  EXPECT_WITHIN(taken - cycles_in(us), 1, 3 * LATENCY);
}

static sleep_when_struck(W_ unused) {
  sem_wait(struck);
  sleep_on_time(150);
}

// The interrupt comes around an alarm, around a tick, and around the start of a long period.
static strike_the_handler() {
  for (W_ step = 0; step < STEPS; step += 1) {
    W_ urgent = spawn_at(4, sleep_when_struck, 0);
    begin_step();
    W_ distance = 300;
    if (step % 3 != 0) { distance = step % 3 * 1000 - first_us % 1000 + 1000; }
    start_timer(cycles_in(distance) - 600 + step);
    if (step % 3 == 0) { sleep_on_time(300); } else { sleep_on_time(distance + 1600); }
    join(urgent);
    EXPECT_IN_STEP(first_us, first_cycle, 6 * CUT_LOSS);
  }
}

static hog(W_ unused) {
  sem_wait(struck);
  while (!is_over) {}
}

static keep_deadline(W_ unused) {
  sleep_on_time(400);
  is_over = 1;
}

// Priority 0 is stopped as it sets an alarm, sooner or later than an urgent thread's, and stays so until that has woken.
static strand_a_sleeper(W_ us) {
  for (W_ step = 0; step < STEPS; step += 1) {
    is_over = 0;
    W_ middle = spawn_at(2, hog, 0), urgent = spawn_at(6, keep_deadline, 0);
    begin_step();
    FIRE_AT(step)
    sleep_us(us);
    join(middle);
    join(urgent);
  }
}

main() {
  // SysTick goes below timer 0.
  %volatile bits8[0xe000ed23] = 0x80;
  start_reference();
  struck = sem_new(0);
  strike_the_handler();
  strand_a_sleeper(5);
  strand_a_sleeper(900);
  print("ok\n");
}
