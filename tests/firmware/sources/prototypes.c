/* Prints each check that fails. GCC takes narrow arguments and results to be extended, so one that is not shows. */
#include <stdarg.h>
#include "board.h"
#include "made.h"

#define CHECK(condition) if (!(condition)) board_print(#condition "\n")

int32_t c_narrow(int8_t a, uint8_t b, int16_t c, uint16_t d, int8_t stacked, int16_t also_stacked) {
    return a + b + c + d + stacked + also_stacked;
}
int8_t c_int8(int32_t x) { return x; }
uint16_t c_bits16(int32_t x) { return x; }
double c_floats(float a, double b, int16_t c, float d, int64_t e) { return a - b * c + (double)d * e; }
float c_half(float x) { return x / 2; }
void c_fill(Reading *reading) { *reading = (Reading){-2, -6000000000, {1, 2, -300}, -7.5f}; }

double c_sum(const char *kinds, ...) {
    va_list rest;
    va_start(rest, kinds);
    double sum = 0;
    for (; *kinds; kinds++) {
        sum = 2 * sum + (*kinds == 'i' ? va_arg(rest, int) : *kinds == 'l' ? va_arg(rest, int64_t) : va_arg(rest, double));
    }
    va_end(rest);
    return sum;
}

int main(void) {
    static const int16_t rows[2][3] = {{1, 2, 3}, {4, 5, -6}};
    volatile uint32_t count = 0;
    CHECK(narrow(-1, 200, -300, 40000, -5, -600) == c_narrow(-1, 200, -300, 40000, -5, -600));
    CHECK(to_int8(0x1280) == -128);
    CHECK(to_int16(0x18001) == -32767);
    CHECK(to_bits8(-2) == 254);
    CHECK(floats(1.5f, 2.5, -3, 0.25f, -5000000000) == c_floats(1.5f, 2.5, -3, 0.25f, -5000000000));
    CHECK(corner(rows, 1) == -6);
    CHECK(middle(&last) == &last.samples[1] && last.total == -2 && last.gain == 0.5f);
    CHECK(same((Handle *)rows, &count) == (Handle *)rows && count == 1);
    CHECK(call_narrow(0x1234f0f0) == c_narrow(-16, 0xf0, -3856, 0xf0f0, -128, -3856));
    CHECK(call_results(0x1234f0f0) == -16 - 0xf0f0);
    CHECK(call_floats(3) == c_floats(1.5f, 2.5, -3, -1.5f, -5000000000));
    CHECK(call_variadic(-3, 1.5f) == c_sum("idldi", -3, 1.5, -3 * (1LL << 33), 0.25, -5));
    CHECK(call_with_local() == -6000000000 + 600 - 7);
    CHECK(call_table(1) == 2);
    board_print("end");
}
