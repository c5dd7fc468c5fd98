#include <stdint.h>

#define WORDS 254

/* At the start of bank 1. */
#define RESULT_ADDRESS 0x2000

struct block {
    uint32_t words[WORDS];
    uint32_t origin;
    uint32_t hops; /* last, so that the rest has arrived when this changes */
};

struct result {
    struct block block;
    uint32_t cycles;
    uint32_t is_done;
};
