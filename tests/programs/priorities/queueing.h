// A thread at priority 2 takes its place among higher and lower waiters, while an interrupt strikes at every instruction.
// That serves some of them, and may start others, which come to the same queue. Then the rest must be in order.
#include "striker.h"

// The first five wait from the start. The sixth comes in the scene, and the last two may be started by the striker.
const W_ priorities[] = { 0, 3, 1, 3, 1, 2, 4, 2 };
const WAITERS = 8, EARLY_ONES = 5, NEWCOMER = 5;

static W_ queue, gates[WAITERS];
static volatile W_ is_waiting[WAITERS], last_served;
static W_ permits_in_strike, started_in_strike;

static waiter(W_ who) {
  while (1) {
    sem_wait(gates[who]);
    sem_wait(queue);
    EXPECT(is_waiting[who])
    is_waiting[who] = 0;
    last_served = who;
  }
}

static start(W_ who) {
  is_waiting[who] = 1;
  sem_signal(gates[who]);
}

static prepare() {
  for (W_ who = 0; who < EARLY_ONES; who += 1) { start(who); }
  yield();
}

static scene() { start(NEWCOMER); }

static strike() {
  for (W_ given = 0; given < permits_in_strike; given += 1) { sem_signal(queue); }
  if (started_in_strike > NEWCOMER) { start(started_in_strike); }
}

static count_waiters() {
  W_ count = 0;
  for (W_ who = 0; who < WAITERS; who += 1) { count += is_waiting[who]; }
  return (count);
}

static review() {
  yield();
  W_ left = EARLY_ONES + 1 + (started_in_strike > NEWCOMER) - permits_in_strike;
  for (W_ above = 7; left != 0; left -= 1) {
    EXPECT(count_waiters() == left)
    sem_signal(queue);
    yield();
    EXPECT(priorities[last_served] <= above)
    above = priorities[last_served];
  }
  EXPECT(count_waiters() == 0)
}

main() {
  set_up_interrupts();
  queue = sem_new(0);
  for (W_ who = 0; who < WAITERS; who += 1) {
    gates[who] = sem_new(0);
    detach(spawn_at(priorities[who], waiter, who));
  }
#if TRACKED
  // So that waiters have a link to the one before them.
  sem_wait_for(queue, 0);
#endif
  for (permits_in_strike = 0; permits_in_strike <= EARLY_ONES + 1; permits_in_strike += 1) {
    for (started_in_strike = NEWCOMER; started_in_strike < WAITERS; started_in_strike += 1) { EXPECT(sweep() > 150) }
  }
  print("ok\n");
}
