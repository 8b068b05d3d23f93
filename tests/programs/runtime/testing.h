// What the runtime's tests share.
#pragma once

// Ends the program, naming the line, unless the condition holds.
#define EXPECT(condition) if (!(condition)) { call fail(__LINE__); }

static fail(W_ line) {
  call print_str("failed at line ");
  call print_u32(line);
  call print_char('\n');
  call exit(1);
}

section "data" { static seed: W_ 2463534242; }

// Marsaglia's xorshift.
static random_below(W_ bound) {
  W_ x = W_[seed];
  x = x ^ x << 13;
  x = x ^ x >> 17;
  x = x ^ x << 5;
  W_[seed] = x;
  return ((x >> 4) % bound);
}

// The largest request that `alloc` can serve just now.
static largest_block() {
  W_ bytes = 0;
  for (W_ bit = 1 << 30; bit != 0; bit = bit >> 1) {
    (W_ block) = call alloc(bytes + bit);
    if (block != 0) { bytes += bit; }
    call free(block);
  }
  return (bytes);
}

// Recurses that deep, and gives the depth.
static noinline descend(W_ depth) {
  if (depth == 0) { return (0); }
  (W_ below) = call descend(depth - 1);
  W_ unchanged = %volatile W_[seed];
  return (below + 1);
}

#define START(proc, argument) (W_ started) = call spawn(proc, argument); call detach(started)
