// Procedures that are lent a word. If the stack moved during one, it would write to the old place, or panic.
#define FILLER(name, words, mark) \
  static noinline name(W_ lent) { \
    W_ own; \
    reserve words = own { \
      for (W_ i = 0; i < words; i += 1) { %volatile W_[own + WDS(i)] = mark; } \
      call yield(); \
      W_ first = %volatile W_[own]; \
      W_[lent] += first; \
    } \
    return (); \
  }

FILLER(small, 2, 1)
FILLER(medium, 150, 10)
FILLER(large, 700, 100)

section ".data.zero" { static zero: W_ 0; }

// A number that the compiler cannot know.
#define HIDDEN(n) (W_[zero] + (n))

static say(W_ n) { call print_u32(n); call print_char('\n'); }
