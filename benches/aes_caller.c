/* Encrypts the example block of FIPS 197, appendix C.1, twice in one call, and prints a word of each result. */
#include "board.h"

void aes128_expand(uint32_t round_keys[88], const void *key);
void aes128_encrypt2(void *out, const void *in, const uint32_t round_keys[88]);

static _Alignas(4) uint8_t key[16];
static _Alignas(4) uint8_t plain[32];
static uint32_t round_keys[88], cipher[8];

int main(void) {
    for (uint32_t i = 0; i < 16; i++) {
        key[i] = i;
        plain[i] = plain[16 + i] = 0x11 * i;
    }
    aes128_expand(round_keys, key);
    aes128_encrypt2(cipher, plain, round_keys);
    board_print_hex(cipher[0]);
    board_print_hex(cipher[7]);
    return 0;
}
