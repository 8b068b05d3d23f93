/* Makes the mistake MISUSE, which must be a panic. */
#include "checks.h"

static uint64_t heap[512];

void start_breach(void);

void PendSV_Handler(void) {
    cmm_vector();
    fail(__LINE__);
}

uint32_t allocates(void *unused) { return cmm_sem_new(0); }

uint32_t starts(void *unused) { return cmm_start(0, 0); }

uint32_t polls_lowest(void *unused) { return cmm_poll(); }

uint32_t polls(void *unused) { return cmm_poll_at(1), 0; }

uint32_t overflows(void *unused) {
    volatile uint32_t words[128];
    for (int i = 0; i < 128; i++) words[i] = i;
    return words[1];
}

int main(void) {
    cmm_init(heap, sizeof heap);
    cmm_chan_new(200);
    MISUSE;
}
