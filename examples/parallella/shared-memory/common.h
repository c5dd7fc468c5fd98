#include <stdint.h>

#define CORES 16
#define ROUNDS 3
#define NUMBERS_PER_CORE 64

/* The first object in the section shared_dram lies at this offset in external memory. */
#define SHARED_OFFSET 0x01000000

struct shared {
    uint32_t numbers[CORES][NUMBERS_PER_CORE];
    uint32_t sums[CORES];
    uint32_t finished_round[CORES];
    uint32_t open_round;
};
