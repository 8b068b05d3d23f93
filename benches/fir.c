/* The filter of samples/fir.cmm in plain C, also four outputs at once. */
#include <stdint.h>

enum { TAPS = 32 };

void fir(int16_t *restrict out, const int16_t *in, const int16_t *taps, uint32_t count) {
    for (; count != 0; count -= 4, in += 4, out += 4) {
        int32_t sum[4] = {1 << 14, 1 << 14, 1 << 14, 1 << 14};
#pragma GCC unroll 32
        for (int k = 0; k < TAPS; k++)
            for (int i = 0; i < 4; i++) sum[i] += taps[k] * in[k + i];
        for (int i = 0; i < 4; i++) {
            int32_t scaled = sum[i] >> 15;
            out[i] = scaled > 32767 ? 32767 : scaled < -32768 ? -32768 : scaled;
        }
    }
}
