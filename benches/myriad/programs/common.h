/* Runs `turn` as often as the first argument says, on the host, a LEON or a SHAVE, and prints a sum
 * of its results. `DATA` marks the arrays that it works on. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __myriad__
#include <myriad.h>
#else
typedef _Float16 half;
typedef float float4 __attribute__((vector_size(16)));
typedef half half8 __attribute__((vector_size(16)));
#endif

static void prepare(void);
static unsigned turn(unsigned number);

static unsigned next_random(void) {
    static unsigned state = 1;
    return (state = state * 1664525u + 1013904223u) >> 8;
}

static unsigned checksum;

void work(unsigned turns) {
    unsigned sum = 0;
    prepare();
    for (unsigned number = 0; number < turns; number++) {
        sum = sum * 31 + turn(number);
        __asm__ volatile("" ::: "memory");
    }
    checksum = sum;
}

int main(int argc, char **argv) {
    unsigned turns = argc > 1 ? atoi(argv[1]) : 1;
#ifdef ON_SHAVE
    swcStartShaveCC(0, (u32)work, "i", turns);
    swcWaitShave(0);
#else
    work(turns);
#endif
    printf("%u\n", checksum);
}
