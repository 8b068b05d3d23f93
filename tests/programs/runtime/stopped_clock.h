// For tests that advance the clock themselves, by cmm_tick.
#define STOP_THE_CLOCK %volatile W_[0xe000e010] = 0
