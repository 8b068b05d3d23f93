// The MPS2's timer 0, whose interrupt is IRQ8. It counts 25 MHz, and a test runs one instruction in 32 ns.
#pragma once
#define TIMER_CONTROL 0x40000000
#define TIMER_VALUE   0x40000004
#define TIMER_RELOAD  0x40000008
#define TIMER_CLEAR   0x4000000c
#define NVIC_ENABLE   0xe000e100
#define LONG_RELOAD 1000000

static noinline start_timer(W_ ticks) {
  %volatile W_[NVIC_ENABLE] = 1 << 8;
  %volatile W_[TIMER_RELOAD] = LONG_RELOAD;
  %volatile W_[TIMER_VALUE] = ticks;
  %volatile W_[TIMER_CONTROL] = 9;
}

// A tick is longer than an instruction, so each delay is tried twice, an instruction apart.
#define FIRE_AT(step) call start_timer(1 + (step) / 2); if ((step) & 1) { prim %nop(); }

// Gives the ticks since the timer fired.
static stop_timer() {
  W_ left = %volatile W_[TIMER_VALUE];
  %volatile W_[TIMER_CONTROL] = 0;
  %volatile W_[TIMER_CLEAR] = 1;
  return (LONG_RELOAD - left);
}
