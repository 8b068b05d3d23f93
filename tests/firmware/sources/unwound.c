unsigned outer_entry(void), inner_entry(unsigned);

unsigned in_c(unsigned n) { return inner_entry(n - 1) + 1; }

int main(void) {
    register unsigned kept __asm__("r5") = 1234;
    __asm__ volatile("" : "+r"(kept));
    unsigned result = outer_entry();
    __asm__ volatile("" : "+r"(kept));
    return result == 0;
}
