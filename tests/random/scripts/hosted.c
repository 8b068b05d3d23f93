/* Runs scripts on libcmmrt.a. Time passes only while no thread is ready. */
#include "board.h"
#include "cmm_runtime.h"

void cmm_use_vector(int number);

CMM_PROC(run_scripts);
static uint64_t heap[16384];

void cmm_write(const char *text, size_t length) {
    while (length--) board_print((char[]){*text++, 0});
}

void cmm_idle(void) { cmm_tick(1); }
void cmm_exit(int status) { board_exit(status); }

int main(void) {
    cmm_init(heap, sizeof heap);
    cmm_use_vector(-2);
    return cmm_run(run_scripts, 0);
}
