#ifndef FILL_BYTES
#define FILL_BYTES 32
#endif
import bounded(FILL_BYTES) fill(W_ *words, W_ n);
import bounded(0) first, second;
import bounded(400) deep(W_ i) -> int32;
import bounded(64, 14) wide(W_ x) -> int32;
import bounded(16) even, odd;
