#include "cmm_runtime.h"

CMM_PROC(descend);
static uint64_t heap[256];

unsigned in_c(unsigned n) { return n; }

int main(void) {
    cmm_init(heap, sizeof heap);
    return cmm_run(descend, 2) != 9;
}
