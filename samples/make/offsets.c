/* Never linked: the Makefile turns this file's assembly output into offsets.h, for the Cmm side. */
#include <stddef.h>

#include "sensor.h"

#define EXPORT(name, value) __asm__ volatile("@offset " #name " %c0" : : "i"(value))

void offsets(void) {
    EXPORT(SENSOR_COUNT, offsetof(struct sensor, count));
    EXPORT(SENSOR_READINGS, offsetof(struct sensor, readings));
    EXPORT(SENSOR_AVERAGE, offsetof(struct sensor, average));
    EXPORT(SENSOR_BYTES, sizeof(struct sensor));
}
