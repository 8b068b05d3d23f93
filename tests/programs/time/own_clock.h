// A clock of the program's own: the MPS2's prescaled counter, cut down to BITS, and its timer 1 as the alarm. The counter
// steps every GRAIN cycles, which the runtime is told is HZ, and soon wraps.
#define CYCLES_IN_SECOND (HZ * GRAIN)
#define START_CLOCK start_clock()
#define CUT_LOSS 0

volatile struct Prescaled { W_ count, prescale; };
const Prescaled *PRESCALED = 0x40028018;
volatile struct AlarmTimer { W_ control, value, reload, clear; };
const AlarmTimer *ALARM = 0x40001000;

static volatile W_ rings;

foreign "C" cmm_clock_count() { return (PRESCALED->count & 0xffffffff >> 32 - BITS); }

foreign "C" cmm_clock_alarm(W_ counts) {
  ALARM->value = counts * GRAIN;
  ALARM->control = 9;
}

foreign "C" IRQ9_Handler() {
  ALARM->control = 0;
  ALARM->clear = 1;
  rings += 1;
  ccall cmm_clock_ring();
}

static start_clock() {
  PRESCALED->prescale = GRAIN - 1;
  PRESCALED->count = 0 - 100000 / GRAIN;
  ALARM->reload = 1 << 30;
  // Below timer 0, whose handler can so pre-empt it.
  %volatile bits8[0xe000e409] = 0x80;
  %volatile W_[0xe000e100] = 1 << 9;
  ccall cmm_clock_start(HZ, BITS);
}
