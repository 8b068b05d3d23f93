void outer_entry(const unsigned *, unsigned, unsigned, unsigned, unsigned);

int main(void) {
    static const unsigned key = 7;
    register unsigned kept __asm__("r5") = 1234;
    __asm__ volatile("" : "+r"(kept));
    outer_entry(&key, 2, 3, 4, 5);
    __asm__ volatile("" : "+r"(kept));
    return 0;
}
