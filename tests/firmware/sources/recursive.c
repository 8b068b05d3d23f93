#include "board.h"
#include "cmm_runtime.h"

void show_fib(uint32_t n);

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

void cmm_exit(int status) {
    board_print_u32(status);
    board_exit(0);
}

int main(void) {
    show_fib(20);
    show_fib(100000);
    return 1;
}
