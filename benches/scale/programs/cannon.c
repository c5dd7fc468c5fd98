/* The rounds of Cannon's matrix multiply. Each core multiplies two blocks, and then sends one west
   and one north by DMA. */

#include "group.h"

#define BLOCK 32

struct block {
    float values[BLOCK][BLOCK];
    volatile uint32_t round; /* last, so that the values have arrived when this changes */
} ALIGN(8);

/* One of each pair is in use while the other receives. */
static struct block a[2], b[2], product;
/* The rounds that the west and the north neighbour have sent on, which frees a block there. */
static volatile uint32_t sent[2];

ROUND void multiply(const struct block *left, const struct block *right) {
    for (unsigned i = 0; i < BLOCK; i++)
        for (unsigned j = 0; j < BLOCK; j += 8) {
            float sums[8];
#pragma GCC unroll 8
            for (unsigned lane = 0; lane < 8; lane++)
                sums[lane] = product.values[i][j + lane];
            for (unsigned k = 0; k < BLOCK; k++)
#pragma GCC unroll 8
                for (unsigned lane = 0; lane < 8; lane++)
                    sums[lane] += left->values[i][k] * right->values[k][j + lane];
#pragma GCC unroll 8
            for (unsigned lane = 0; lane < 8; lane++)
                product.values[i][j + lane] = sums[lane];
        }
}

int main(void) {
    uintptr_t west = neighbour(WEST), east = neighbour(EAST), north = neighbour(NORTH), south = neighbour(SOUTH);
    seed();
    for (int i = 0; i < BLOCK; i++)
        for (int j = 0; j < BLOCK; j++) {
            a[0].values[i][j] = a[1].values[i][j] = (int)(next_random() >> 28) - 8;
            b[0].values[i][j] = b[1].values[i][j] = (int)(next_random() >> 28) - 8;
        }
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        unsigned next = round % 2, now = 1 - next;
        multiply(&a[now], &b[now]);
        if (ALONE)
            continue;
        if (round == 1)
            AT(east, sent[0]) = 1, AT(south, sent[1]) = 1;
        while (sent[0] < round || sent[1] < round) {
        }
        a[now].round = round, b[now].round = round;
        e_dma_copy((void *)&AT(west, a[next]), &a[now], sizeof a[now]);
        e_dma_copy((void *)&AT(north, b[next]), &b[now], sizeof b[now]);
        AT(east, sent[0]) = round + 1, AT(south, sent[1]) = round + 1;
        while (a[next].round != round || b[next].round != round) {
        }
        FENCE();
    }
    return report_sum(bits(product.values[0][0]) ^ bits(product.values[BLOCK - 1][BLOCK - 1]));
}
