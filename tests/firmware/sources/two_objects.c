#include "board.h"
#include "cmm_runtime.h"

CMM_PROC(hold);
uint32_t hold_in_entry(void);
static uint64_t heap[1024];

int main(void) {
    cmm_init(heap, sizeof heap);
    board_print_u32(hold_in_entry());
    board_print(" ");
    board_print_u32(cmm_run(hold, 0));
    return 0;
}
