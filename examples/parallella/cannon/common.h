#include <stdint.h>

#define SIDE 4 /* cores along each side of the group */
#define BLOCK 32 /* elements along each side of a core's block */
#define SIZE (SIDE * BLOCK)

/* This lies at the start of external memory, which internal.ldf leaves free. */
struct problem {
    float a[SIZE][SIZE];
    float b[SIZE][SIZE];
    float product[SIZE][SIZE];
    uint32_t cycles[SIDE * SIDE]; /* zero until that core has finished */
};
