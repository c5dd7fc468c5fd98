/* Cannon's algorithm. Core (r,c) owns block (r,c) of the product. It multiplies the blocks of A and
   B that it holds, passes A's west and B's north, and does that once for each core of its row. */
#include <e-lib.h>

#include "common.h"

struct block {
    float values[BLOCK][BLOCK];
    volatile uint32_t step; /* last, so that the values have arrived when this changes */
} ALIGN(8);

/* One of each pair is in use while the other receives. */
static struct block a[2], b[2], product;

static volatile e_barrier_t flags[SIDE * SIDE];
static volatile e_barrier_t *targets[SIDE * SIDE];

/* Copies between a block and its place in a whole matrix, 8 bytes at a time. */
static void copy_block(struct block *block, float *corner, e_bool_t inwards)
{
    static e_dma_desc_t descriptor;
    const unsigned item = 8, items = BLOCK * sizeof(float) / item;
    const unsigned to_next_row = (SIZE - BLOCK) * sizeof(float) + item;
    const unsigned config = E_DMA_ENABLE | E_DMA_MASTER | E_DMA_DWORD;
    if (inwards)
        e_dma_set_desc(E_DMA_1, config | E_DMA_MSGMODE, 0, item, item, items, BLOCK, to_next_row,
                       item, corner, block, &descriptor);
    else
        e_dma_set_desc(E_DMA_1, config, 0, item, item, items, BLOCK, item, to_next_row, block,
                       corner, &descriptor);
    e_dma_start(&descriptor, E_DMA_1);
    e_dma_wait(E_DMA_1);
}

static void pass_back(struct block *from, struct block *to, e_coreid_wrap_t ring, unsigned step)
{
    unsigned row, col;
    e_neighbor_id(E_PREV_CORE, ring, &row, &col);
    from->step = step;
    e_dma_copy(e_get_global_address(row, col, to), from, sizeof *from);
}

static void multiply(const struct block *left, const struct block *right)
{
    for (unsigned i = 0; i < BLOCK; i++) {
        for (unsigned j = 0; j < BLOCK; j += 8) {
            /* Eight independent sums hide the FPU's latency. */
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
}

int main(void)
{
    struct problem *problem = (struct problem *)e_emem_config.base;
    unsigned row = e_group_config.core_row, col = e_group_config.core_col;
    unsigned skew = (row + col) % SIDE;
    e_barrier_init(flags, targets);
    copy_block(&a[0], &problem->a[row * BLOCK][skew * BLOCK], E_TRUE);
    copy_block(&b[0], &problem->b[skew * BLOCK][col * BLOCK], E_TRUE);

    e_barrier(flags, targets);
    e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);
    multiply(&a[0], &b[0]);
    for (unsigned step = 1; step < SIDE; step++) {
        unsigned now = step % 2, before = 1 - now;
        /* Past this, every core has finished with the blocks that are about to be replaced. */
        e_barrier(flags, targets);
        pass_back(&a[before], &a[now], E_ROW_WRAP, step);
        pass_back(&b[before], &b[now], E_COL_WRAP, step);
        while (a[now].step != step || b[now].step != step)
            continue;
        __asm__ volatile("" : : : "memory");
        multiply(&a[now], &b[now]);
    }
    uint32_t cycles = E_CTIMER_MAX - e_ctimer_stop(E_CTIMER_0);

    /* A store could overtake the DMA, so the flag follows the block on the same channel. */
    copy_block(&product, &problem->product[row * BLOCK][col * BLOCK], E_FALSE);
    e_dma_copy(&problem->cycles[row * SIDE + col], &cycles, sizeof cycles);
    return 0;
}
