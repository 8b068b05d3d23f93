#include "board.h"
#include "cmm_runtime.h"

#include "average.h"

static const uint16_t cold[] = {3, 5, 7}, warm[] = {20, 22, 24, 26};
static Sensor sensors[] = {
    {.channel = 0, .count = 3, .readings = cold},
    {.channel = 1, .count = 4, .readings = warm},
};
static uint64_t heap[256];

int main(void) {
    cmm_init(heap, sizeof heap);
    cmm_run(average_pair, (uintptr_t)sensors);
    for (int i = 0; i < 2; i++) {
        board_print("first ");
        board_print_u32(reading_at(&sensors[i], 0));
        board_print(", average ");
        board_print_u32(sensors[i].average);
        board_print("\n");
    }
    return 0;
}
