/* Filters a block of 64 samples, some of which saturate, and prints it. */
#include "board.h"

void fir(int16_t *out, const int16_t *in, const int16_t *taps, uint32_t count);

static _Alignas(4) int16_t in[96], out[64], taps[32];

int main(void) {
    for (int i = 0; i < 96; i++) in[i] = i % 48 < 32 ? 32000 - 7 * i : (i * 7919) % 60000 - 30000;
    for (int k = 0; k < 32; k++) taps[k] = 3000 - 100 * k;
    fir(out, in, taps, 64);
    for (int i = 0; i < 64; i++) board_print_hex(out[i]);
    return 0;
}
