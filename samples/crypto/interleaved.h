// A 64-bit lane as two words: `lane[0]` holds its even bits, and `lane[1]` its odd ones. Rotating the lane then rotates
// each word, and by an odd count also exchanges the two (Bertoni and others, "Keccak implementation overview").

// One half of a lane that is rotated left by 0 to 64 bits.
#define ROTATED(lane, half, count) %rotl(lane[((half) + (count)) % 2], ((count) + 1 - (half)) / 2)
