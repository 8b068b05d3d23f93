#define DOUBLE_IT(x) \
  x = x + x

noinline included(W_ v) {
  return (v + 100);
}
