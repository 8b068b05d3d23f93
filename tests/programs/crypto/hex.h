// Prints bytes in hexadecimal, 32 to a line.
static print_bytes(W_ bytes, W_ length) {
  for (W_ i = 0; i < length; i += 1) {
    W_ byte = %zx32(bits8[bytes + i]);
    call print_char(%zx32(bits8["0123456789abcdef" + byte / 16]));
    call print_char(%zx32(bits8["0123456789abcdef" + byte % 16]));
    if (i % 32 == 31 || i + 1 == length) { call print_char('\n'); }
  }
}
