#include "board.h"
#include "cmm_runtime.h"

CMM_PROC(worker);
unsigned small(unsigned i), through_table(unsigned i), lends(void);
static uint64_t heap[128];

int main(void) {
    cmm_init(heap, sizeof heap);
    unsigned results[] = {small(1), through_table(1), lends(), cmm_run(worker, 7)};
    for (int i = 0; i < 4; i++) {
        board_print_u32(results[i]);
        board_print(" ");
    }
}
