// The marks from which `cmmc run --trace` draws a timeline. src/target/marks.rs defines each MARK_ and says what it means.

#if TRACING

const SYSTEM_CONTROL_SPACE = 0xe000e000;

#define TRACE(mark, word) %volatile W_[SYSTEM_CONTROL_SPACE + mark] = W_(word)

// QEMU's log has no times, so a reading of SysTick must show how long the processor has slept. If nothing has set
// SysTick up, it is borrowed for that long. The trace knows these procedures by name, and leaves out their cycles.
enum TracedSysTick { TRACED_CONTROL = 0xe000e010, TRACED_RELOAD = 0xe000e014, TRACED_VALUE = 0xe000e018 };

static noinline trace_sleep() {
  if (%volatile W_[TRACED_RELOAD] != 0) { return (0); }
  %volatile W_[TRACED_RELOAD] = 0xffffff;
  %volatile W_[TRACED_VALUE] = 0;
  // It counts the core's clock, and does not interrupt.
  %volatile W_[TRACED_CONTROL] = 5;
  return (1);
}

static noinline trace_waking(W_ is_borrowed) {
  W_ reading = %volatile W_[TRACED_VALUE];
  if (is_borrowed && %volatile W_[TRACED_RELOAD] == 0xffffff) {
    %volatile W_[TRACED_CONTROL] = 4;
    %volatile W_[TRACED_RELOAD] = 0;
    %volatile W_[TRACED_VALUE] = 0;
  }
}

#define TRACE_SLEEP TRACE(MARK_IDLES, 0); W_ is_borrowed = trace_sleep()
#define TRACE_WAKING trace_waking(is_borrowed)

#else

#define TRACE(mark, word)
#define TRACE_SLEEP
#define TRACE_WAKING

#endif
