#include "board.h"
#include "cmm_runtime.h"

CMM_PROC(in_fixed_thread);
uint32_t in_entry(void), through_check(void);
void in_continuation(void);
static uint64_t heap[1024];

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

void cmm_exit(int status) { board_exit(status != 70); }

static void show(uint32_t number) {
    board_print_u32(number);
    board_print(" ");
}

int main(void) {
    show(in_entry());
    show(through_check());
    cmm_init(heap, sizeof heap);
    show(cmm_run(in_fixed_thread, 0));
    in_continuation();
    return 1;
}
