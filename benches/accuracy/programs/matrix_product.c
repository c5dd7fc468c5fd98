/* A2 and A3: Cannon's product of two 128 x 128 matrices on 16 cores. Prints its cycles. */
#include "ring.h"

enum { SIDE = 32 };

float a[SIDE][SIDE] SECTION(".data_bank1"), b[SIDE][SIDE] SECTION(".data_bank2");
float c[SIDE][SIDE] SECTION(".data_bank1");
Ring along_row SECTION(".data_bank3"), along_column SECTION(".data_bank3");

#define UNROLLED _Pragma("GCC unroll 32") for

/* A row of the result stays in registers. */
static void __attribute__((noinline)) multiply_blocks(void)
{
    for (int i = 0; i < SIDE; i++) {
        float sums[SIDE];
        UNROLLED (int j = 0; j < SIDE; j++)
            sums[j] = c[i][j];
        for (int k = 0; k < SIDE; k++) {
            /* Hidden from the compiler, which would otherwise copy all of `b` to the stack. */
            const float *row = b[k];
            __asm__ volatile("" : "+r"(row));
            UNROLLED (int j = 0; j < SIDE; j++)
                sums[j] += a[i][k] * row[j];
        }
        UNROLLED (int j = 0; j < SIDE; j++)
            c[i][j] = sums[j];
    }
}

int main(void)
{
    unsigned cycles;
    TIMED(cycles, for (int step = 0; step < 4; step++) {
        multiply_blocks();
        pass_on(&along_row, E_ROW_WRAP, a, sizeof a);
        pass_on(&along_column, E_COL_WRAP, b, sizeof b);
    });
    if (own_number() == 0)
        report(cycles);
    return 0;
}
