/* Shared by the benchmark programs. Each fits in one core's 32 KiB, and prints a checksum. */

#include <stdint.h>
#include <unistd.h>

/* Keeps a round from being merged with the others, or moved out of their loop. */
#define ROUND __attribute__((noipa)) static

static uint32_t random_state = 2463534242u;

static inline uint32_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    random_state ^= random_state << 5;
    return random_state;
}

/* printf would not fit. */
static int report(uint32_t checksum) {
    char line[9];
    for (int digit = 0; digit < 8; digit++)
        line[digit] = "0123456789abcdef"[checksum >> (28 - 4 * digit) & 15];
    line[8] = '\n';
    return write(1, line, sizeof line) != sizeof line;
}
