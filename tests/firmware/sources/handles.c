#include "cmm_runtime.h"
#include "handles.h"

static uint64_t heap[64];

int main(void) {
    if (!cmm_try_send(CMM_HANDLE(keys), 4) || !cmm_try_send(CMM_HANDLE(keys), 2)) return 1;
    if (cmm_try_send(CMM_HANDLE(keys), 9)) return 2;
    cmm_sem_signal(CMM_HANDLE(ready));
    cmm_init(heap, sizeof heap);
    return cmm_run(app, 0) != 42;
}
