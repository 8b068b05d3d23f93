// Four threads of random priorities make random calls on two channels and a semaphore, while an interrupt strikes at every
// instruction. It starts the fourth thread, and may tick, send or signal too. Afterwards each thread that still waits must
// have a reason to, and every value and permit must have arrived exactly once.
#include "striker.h"

#ifndef PLAYS
#define PLAYS 12
#endif

enum Verb {
  SEND, SEND_FOR, TRY_SEND, RECV, RECV_FOR, TRY_RECV, SELECT, SELECT_FOR, WAIT, WAIT_FOR, SIGNAL, SLEEP, CANCEL, CLOSE, LOCKED,
  YIELD, AT_GATE
};
// Those that meet are the likeliest.
const bits8 deck[] = {
  SEND, SEND, SEND, SEND_FOR, SEND_FOR, TRY_SEND, RECV, RECV, RECV, RECV_FOR, RECV_FOR, TRY_RECV, SELECT, SELECT, SELECT_FOR,
  WAIT, WAIT, WAIT_FOR, SIGNAL, SIGNAL, SLEEP, CANCEL, CANCEL, CLOSE, LOCKED, YIELD
};

const ACTORS = 4, LINES = 3;
enum { MAIN = ACTORS, STRIKER, LEDGERS };

struct Line { bits8 verb, object; };
struct Actor { W_ priority; Line lines[LINES]; };

// What one thread or handler has done. Each value that is sent is a bit of its own.
volatile struct Ledger { W_ thread, line, verb, sent, received, signals, waits; };

static Actor actors[ACTORS];
static Ledger ledgers[LEDGERS];
static W_ channels[2], permits, gates[ACTORS], strike_call;
static volatile W_ is_closed[2];

static note_received(Ledger *ledger, W_ value) {
  EXPECT(value != 0 && value & value - 1 == 0 && ledger->received & value == 0)
  ledger->received |= value;
}

static offer(Ledger *ledger, W_ channel, W_ value) {
  W_ ok = try_send(channel, value);
  if (ok) { ledger->sent |= value; }
  return (ok);
}

static accept(Ledger *ledger, W_ channel) {
  (W_ value, W_ ok) = try_recv(channel);
  if (ok) { note_received(ledger, value); }
  return (ok);
}

static signal(Ledger *ledger) {
  ledger->signals += 1;
  sem_signal(permits);
}

static perform(W_ who) {
  Ledger *ledger = &ledgers[who];
  W_ line = ledger->line, object = actors[who].lines[line].object, which = object & 1, channel = channels[which];
  W_ value = 1 << who * LINES + line, ok = 0, late = 0, is_sender = 0;
  switch ledger->verb {
    case AT_GATE: { sem_wait(gates[who]); }
    case SEND: { ok = send(channel, value); is_sender = 1; EXPECT(ok || is_closed[which]) }
    case SEND_FOR: { (ok, late) = send_for(channel, value, 1); is_sender = 1; EXPECT(ok + late == 1 || is_closed[which]) }
    case TRY_SEND: { offer(ledger, channel, value); }
    case RECV: { (value, ok) = recv(channel); EXPECT(ok || is_closed[which]) }
    case RECV_FOR: { (value, ok, late) = recv_for(channel, 1); EXPECT(ok + late == 1 || is_closed[which]) }
    case TRY_RECV: { accept(ledger, channel); }
    case SELECT: { (which, value, ok) = select(channels, 2, FOREVER); EXPECT(which < 2 && (ok || is_closed[which])) }
    case SELECT_FOR: { (which, value, ok) = select_after(channels, 2, 1, which); EXPECT(which < 2 || !ok) }
    case WAIT: { sem_wait(permits); ledger->waits += 1; }
    case WAIT_FOR: { late = sem_wait_for(permits, 1); ledger->waits += late; }
    case SIGNAL: { signal(ledger); }
    case SLEEP: { sleep_ms(1); }
#if TIMEOUTS_ALONE
    case CANCEL, CLOSE: { late = sem_wait_for(permits, 1); ledger->waits += late; }
#else
    case CANCEL: { cancel(ledgers[object].thread); }
    case CLOSE: { is_closed[which] = 1; chan_close(channel); }
#endif
    case LOCKED: { W_ old = raise_priority(object); offer(ledger, channel, value); restore_priority(old); }
    case YIELD: { yield(); }
  }
  if (ok && is_sender) { ledger->sent |= value; } else if (ok) { note_received(ledger, value); }
  return (0);
}

static act(W_ who) {
  Ledger *ledger = &ledgers[who];
  for (W_ thrown = 1; thrown;) { (W_ result, thrown) = try(perform, who); }
  for (; ledger->line < LINES; ledger->line += 1) {
    ledger->verb = actors[who].lines[ledger->line].verb;
    (result, thrown) = try(perform, who);
    EXPECT(!thrown || result == CANCELLED)
  }
  return (who);
}

foreign "C" IRQ0_Handler() { sem_signal(gates[1]); }

static strike() {
  switch strike_call {
    case 0: { ccall cmm_tick(1); }
    case 1, 2: { offer(&ledgers[STRIKER], channels[strike_call - 1], 1 << ACTORS * LINES); }
    case 3: { signal(&ledgers[STRIKER]); }
  }
  sem_signal(gates[3]);
}

static prepare() {
  for (W_ which = 0; which < 2; which += 1) {
    channels[which] = chan_new(which);
    is_closed[which] = 0;
  }
  permits = sem_new(0);
  for (W_ *word = (W_ *) ledgers; word != (W_ *) &ledgers[LEDGERS]; word += 1) { %volatile *word = 0; }
  for (W_ who = 0; who < ACTORS; who += 1) {
    ledgers[who].verb = AT_GATE;
    ledgers[who].thread = spawn_at(actors[who].priority, act, who);
  }
  yield();
}

static scene() {
  sem_signal(gates[0]);
  interrupt();
  sem_signal(gates[2]);
  yield();
  ccall cmm_tick(1);
  yield();
}

// Lets priority 0 run until nothing changes, and gives the number of calls that have returned.
static settle() {
  for (W_ before = -1, lines = 0, calm_turns = 0; calm_turns < 2; before = lines) {
    yield();
    lines = 0;
    for (W_ who = 0; who < ACTORS; who += 1) { lines += ledgers[who].line; }
    calm_turns = %select(lines == before, calm_turns + 1, 0);
  }
  return (lines);
}

// Does what this thread waits for, having seen that it has to wait.
static serve(W_ who, W_ value) {
  Ledger *own = &ledgers[MAIN];
  W_ which = actors[who].lines[ledgers[who].line].object & 1, channel = channels[which];
  switch ledgers[who].verb {
    case SEND: { EXPECT(!is_closed[which] && !try_send(channel, 0) && accept(own, channel)) }
    case RECV: { EXPECT(!is_closed[which] && !accept(own, channel) && offer(own, channel, value)) }
    case SELECT: {
      EXPECT(!is_closed[0] && !is_closed[1] && !accept(own, channels[0]) && !accept(own, channels[1]))
      EXPECT(offer(own, channel, value))
    }
    case WAIT: { EXPECT(!sem_wait_for(permits, 0)) signal(own); }
#if TIMEOUTS_ALONE
    case CANCEL, CLOSE: { ccall cmm_tick(1); }
#endif
    case SEND_FOR, RECV_FOR, SELECT_FOR, WAIT_FOR, SLEEP: { ccall cmm_tick(1); }
    default: { fail(__LINE__); }
  }
}

static review() {
  W_ lines = settle(), value = 2 << ACTORS * LINES;
  for (W_ who = 0; who < ACTORS; who += 1) {
    for (; ledgers[who].line < LINES; value <<= 1) {
      serve(who, value);
      W_ more = settle();
      EXPECT(more > lines)
      lines = more;
    }
  }
  for (who = 0; who < ACTORS; who += 1) { EXPECT(join(ledgers[who].thread) == who) }
  accept(&ledgers[MAIN], channels[1]);
  W_ sent = 0, received = 0, unused_permits = 0;
  for (who = 0; who < LEDGERS; who += 1) {
    const Ledger *ledger = &ledgers[who];
    EXPECT(received & ledger->received == 0)
    sent |= ledger->sent;
    received |= ledger->received;
    unused_permits += ledger->signals - ledger->waits;
  }
  while (sem_wait_for(permits, 0)) { unused_permits -= 1; }
  EXPECT(sent == received && unused_permits == 0)
  chan_free(channels[0]);
  chan_free(channels[1]);
  sem_free(permits);
}

main() {
  set_up_interrupts();
  for (W_ who = 0; who < ACTORS; who += 1) { gates[who] = sem_new(0); }
  W_ used = heap_used();
#ifdef SEED
  W_[seed] += SEED;
#endif
#if MASKS
  // So that the runtime is the one that saves the mask.
  (W_ saved) = prim %irq_save();
  prim %irq_restore(saved);
#endif
  for (W_ play = 0; play < PLAYS; play += 1) {
    for (who = 0; who < ACTORS; who += 1) {
      actors[who].priority = random_below(3) + ((who == 3) & play);
      for (W_ line = 0; line < LINES; line += 1) {
        actors[who].lines[line].verb = deck[random_below(sizeof(deck))];
        actors[who].lines[line].object = random_below(ACTORS);
      }
    }
    strike_call = random_below(5);
    EXPECT(sweep() > 300 / STRIDE)
    EXPECT(heap_used() == used)
  }
  print("ok\n");
}
