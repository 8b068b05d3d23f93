// An interrupt strikes at every instruction of entering, running and leaving priorities, by a call and by an exception,
// and wakes a thread below, at or above the running one. Each thread and handler keeps flags, floats and every register
// busy, in IT blocks and lists of loads too. No result may change, no wake-up be lost, and no priority run out of turn.
#include "striker.h"

section "data" { g0: semaphore(0); g1: semaphore(0); g2: semaphore(0); g3: semaphore(0); g4: semaphore(0); }
const W_ gates[] = { g0, g1, g2, g3, g4 };
const PRIORITIES = 5;
// The seeds past the threads' own.
enum { OF_MAIN = PRIORITIES, OF_HANDLER, OF_STRIKER, SEEDS };

struct Block { W_ a, b, c, d, e, f; };
static Block blocks[SEEDS], copies[SEEDS];
static W_ expected[SEEDS];
static volatile W_ runs[PRIORITIES];
// Set by a handler as it wakes a priority, and cleared by that.
static volatile W_ is_owed[PRIORITIES];
static W_ target;

static noinline copy(Block *to, const Block *from) { *to = *from; }

static noinline churn(W_ seed) {
  copy(&copies[seed], &blocks[seed]);
  const Block *block = &copies[seed];
  W_ a = block->a, b = block->b, c = block->c, d = block->d, e = block->e, f = block->f, g = a + f, h = b ^ e;
  bits64 wide = bits64(a) << 32 | bits64(~b);
#ifdef __ARM_FP
  float32 x = float32(a & 0xff), y = float32(b & 0xff) + 0.5;
#endif
  inline for (W_ round = 0; round < 2; round += 1) {
    if (a < b) { c += d; e ^= f; } else { c -= h; e ^= g; }
    wide += wide << 1 | bits64(c);
    if (int32(e) < int32(g)) { h += a; } else { h -= d; }
#ifdef __ARM_FP
    x = x * y + 1.25;
    if (x < y * 100.0) { d += 3; } else { d ^= 5; }
#endif
    a += c ^ h;
    b ^= e + d;
    f += g;
    g ^= a;
  }
#ifdef __ARM_FP
  a += W_(x) + W_(y);
#endif
  return (a + 3 * b ^ c + 5 * d ^ e + 9 * f ^ g + 17 * h ^ W_(wide) + W_(wide >> 32));
}

static work(W_ seed) { EXPECT(churn(seed) == expected[seed]) }

static expect_turn(W_ priority) {
  for (W_ above = priority + 1; above < PRIORITIES; above += 1) { EXPECT(!is_owed[above]) }
}

static worker(W_ priority) {
  while (1) {
    sem_wait(gates[priority]);
    is_owed[priority] = 0;
    expect_turn(priority);
    work(priority);
    if (priority == 1) { sem_signal(g3); }
    expect_turn(priority);
    runs[priority] += 1;
  }
}

static wake_from_handler(W_ priority, W_ seed) {
  is_owed[priority] = 1;
  sem_signal(gates[priority]);
  work(seed);
}

foreign "C" IRQ0_Handler() { wake_from_handler(1, OF_HANDLER); }

static strike() { wake_from_handler(target, OF_STRIKER); }

static prepare() {
  for (W_ priority = 0; priority < PRIORITIES; priority += 1) { runs[priority] = 0; }
}

static scene() {
  work(OF_MAIN);
  interrupt();
  EXPECT(runs[1] != 0 && runs[3] != 0)
  sem_signal(g2);
  EXPECT(runs[2] != 0)
  W_ old = raise_priority(2), before = runs[1] + runs[2];
  sem_signal(g2);
  EXPECT(runs[1] + runs[2] == before)
  restore_priority(old);
  EXPECT(runs[1] + runs[2] > before)
  expect_turn(0);
}

static review() {
  expect_turn(0);
  yield();
  EXPECT(runs[0] == (target == 0) && runs[1] == 1 + (target == 1) && runs[2] == 2 + (target == 2))
  EXPECT(runs[3] == runs[1] + (target == 3) && runs[4] == (target == 4))
}

main() {
  set_up_interrupts();
  for (W_ seed = 0; seed < SEEDS; seed += 1) {
    for (W_ *word = (W_ *) &blocks[seed]; word != (W_ *) &blocks[seed + 1]; word += 1) { *word = random_below(-1) * 77; }
    expected[seed] = churn(seed);
  }
  for (W_ priority = 0; priority < PRIORITIES; priority += 1) { detach(spawn_at(priority, worker, priority)); }
#if MASKS
  // So that the runtime is the one that saves the mask.
  (W_ saved) = prim %irq_save();
  prim %irq_restore(saved);
#endif
  for (target = 0; target < PRIORITIES; target += 1) { EXPECT(sweep() > 800 / STRIDE) }
  print("ok\n");
}
