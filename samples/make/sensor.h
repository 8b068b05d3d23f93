#pragma once
#include <stdint.h>

struct sensor {
    uint8_t channel;
    uint16_t count;
    const uint16_t *readings;
    uint32_t average;
};
