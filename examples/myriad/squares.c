/* Adds up the squares of an array in DDR. Each SHAVE brings its part into CMX, a block at a time. */
#include <myriad.h>
#include <stdio.h>

#define COUNT 49152
#define BLOCK 1024

static float values[COUNT];
static MYRIAD_CMX float total;
static MYRIAD_LOCAL float4 block[BLOCK / 4];

static void add_squares(int first) {
    float4 sums = 0;
    for (int at = first * BLOCK; at < COUNT; at += myriad_shave_count() * BLOCK) {
        myriad_dma_copy(block, &values[at], sizeof block);
#pragma unroll 4
        for (int i = 0; i < BLOCK / 4; i++)
            sums += block[i] * block[i];
    }
    myriad_lock(0);
    total += myriad_sum(sums);
    myriad_unlock(0);
}

int main(void) {
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 4;

    u64 start = myriad_cycles();
    for (int shave = 0; shave < myriad_shave_count(); shave++)
        swcStartShaveCC(shave, add_squares, "i", shave);
    for (int shave = 0; shave < myriad_shave_count(); shave++)
        swcWaitShave(shave);
    u64 cycles = myriad_cycles() - start;

    printf("the sum is %.0f, after %llu cycles on %d SHAVEs\n", total, cycles, myriad_shave_count());
    return total != COUNT / 4 * (1 + 4 + 9);
}
