#include <stdarg.h>

#include "board.h"
#include "cmm_runtime.h"

CMM_PROC(calls);
static uint64_t heap[256];

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

/* Prints words (w) and 64-bit values (l). va_arg finds the latter only if sp was 8-aligned at the call. */
void show(const char *kinds, ...) {
    va_list arguments;
    va_start(arguments, kinds);
    for (; *kinds; kinds++) {
        if (*kinds == 'w') {
            board_print_u32(va_arg(arguments, uint32_t));
        } else {
            uint64_t value = va_arg(arguments, uint64_t);
            board_print((char[]){"0123456789abcdef"[value >> 32 & 15], 0});
            board_print_hex((uint32_t)value);
        }
        board_print(kinds[1] ? " " : "\n");
    }
    va_end(arguments);
}

void add_five(uint32_t *sum, uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e) { *sum = a + b + c + d + e + 1; }

int main(void) {
    cmm_init(heap, sizeof heap);
    return cmm_run(calls, 0);
}
