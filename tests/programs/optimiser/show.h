// `hidden` keeps a value from the optimiser; `show` prints one.
section "bss" { static hiding_place: W_; }

static noinline hidden(W_ x) {
  %volatile W_[hiding_place] = x;
  x = %volatile W_[hiding_place];
  return (x);
}

static noinline show(W_ x) { call print_char(' '); jump print_u32(x); }

#define SHOW(application) (W_ shown) = call application; call show(shown);
#define LINE(name) call print_str(name);
#define END call print_char('\n');
