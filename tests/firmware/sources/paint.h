// What the programs that measure the machine stack under priorities share.
#define PAINT 0xa5a5a5a5
#define NVIC_ENABLE 0xe000e100
#define NVIC_PEND 0xe000e200
#define NVIC_PRIORITY 0xe000e400
section "data" { cells: bits32[24]; scale: float32 1.5; }
section "data" {
  s1: semaphore(0); s2: semaphore(0); s3: semaphore(0); s4: semaphore(0); s5: semaphore(0); s6: semaphore(0);
  s7: semaphore(0);
  gates: W_[] { s1, s2, s3, s4, s5, s6, s7 };
}

// So many values that a procedure saves registers and spills.
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18)
#define LOAD(n) W_ v##n = %volatile W_[cells + WDS(n)];
#define STORE(n) %volatile W_[cells + WDS(n)] = v##n + 1;

#if FLOATS
#define USE_FPU %volatile float32[scale] = float32[scale] * 1.01;
#else
#define USE_FPU
#endif
#define INTERRUPT(number) USE_FPU %volatile W_[NVIC_PEND] = 1 << number; prim %dsb(); prim %isb()

foreign "C" IRQ2_Handler() { EACH(LOAD) EACH(STORE) }

#define PAINT_MACHINE_STACK \
  (W_ in_use) = prim %mrs("MSP"); \
  for (W_ at = __cmm1_machine_stack_bottom; at < in_use; at += 4) { %volatile W_[at] = PAINT; }

print_high_water() {
  W_ lowest = __cmm1_machine_stack_bottom;
  while (%volatile W_[lowest] == PAINT) { lowest += 4; }
  call print_u32(__cmm1_machine_stack_top - lowest);
}
