/* Hosts a one-file program that has priorities, and whose main has been renamed. It must end with `exit`. */
#include "hosts.h"

CMM_PROC(app);

static void on_tick(void) {
#ifdef KERNEL
    /* The manual's figure. */
    static uint32_t turn;
    EXPECT(kernel_stack_bytes(turn++ % TASKS) <= 768);
#endif
}

int main(void) {
    prepare_host();
    cmm_start(app, 0);
    run_host();
}
