/* A1: a five-point stencil on 60 x 60 points a core, whose borders go to the four neighbours by DMA
   after each step. Prints the cycles of four steps. The grid is updated in place. */
#include "common.h"

enum { SIDE = 60, PITCH = 64, STEPS = 4, GROUP = 5 };

#define GRID ((float (*)[PITCH])0x2000)
#define UNROLLED _Pragma("GCC unroll 12") for

/* Volatile, so that the instructions stay in the order that pairs them. */
#define LOAD(to, base, index) \
    __asm__ volatile("ldr %0, [%1, #%c2]" : "=r"(to) : "r"(base), "i"(index))
#define STORE(from, base, index) \
    __asm__ volatile("str %0, [%1, #%c2]" : : "r"(from), "r"(base), "i"(index))
#define MULTIPLY(sum, a, b) __asm__ volatile("fmul %0, %1, %2" : "=r"(sum) : "r"(a), "r"(b))
#define ACCUMULATE(sum, a, b) __asm__ volatile("fmadd %0, %1, %2" : "+r"(sum) : "r"(a), "r"(b))

/* Five points at a time. While one term of each is added, the next terms are loaded and the five
   results before are stored. */
static void __attribute__((noinline)) update(float edge, float middle)
{
    for (float *row = GRID[1]; row != GRID[SIDE + 1]; row += PITCH) {
        float north[GROUP], level[GROUP + 2], south[GROUP], sums[GROUP], done[GROUP];
        UNROLLED (int i = 0; i < GROUP; i++)
            LOAD(north[i], row, 1 + i - PITCH);
        UNROLLED (int x = 1; x <= SIDE; x += GROUP) {
            UNROLLED (int i = 0; i < GROUP; i++) {
                MULTIPLY(sums[i], north[i], edge);
                LOAD(level[i], row, x - 1 + i);
            }
            UNROLLED (int i = 0; i < GROUP; i++) {
                ACCUMULATE(sums[i], level[i], edge);
                if (i < 2)
                    LOAD(level[GROUP + i], row, x + GROUP - 1 + i);
            }
            UNROLLED (int i = 0; i < GROUP; i++) {
                ACCUMULATE(sums[i], level[i + 1], middle);
                if (x > 1)
                    STORE(done[i], row, x - GROUP + i);
            }
            UNROLLED (int i = 0; i < GROUP; i++) {
                ACCUMULATE(sums[i], level[i + 2], edge);
                LOAD(south[i], row, x + i + PITCH);
            }
            UNROLLED (int i = 0; i < GROUP; i++) {
                ACCUMULATE(sums[i], south[i], edge);
                LOAD(north[i], row, x + GROUP + i - PITCH);
                done[i] = sums[i];
            }
        }
        UNROLLED (int i = 0; i < GROUP; i++)
            STORE(done[i], row, SIDE + 1 - GROUP + i);
    }
}

/* North, south, west and east, on a torus. Side `n ^ 1` is opposite to side `n`. */
static unsigned neighbours[4];
static volatile unsigned meetings[4] SECTION(".data_bank3");
static e_dma_desc_t borders[4];

static void meet_neighbours(unsigned count)
{
    for (int side = 0; side < 4; side++)
        *(volatile unsigned *)(neighbours[side] | (unsigned)&meetings[side ^ 1]) = count;
    for (int side = 0; side < 4; side++)
        while (meetings[side] < count)
            continue;
}

int main(void)
{
    float *from[] = {&GRID[1][1], &GRID[SIDE][1], &GRID[1][1], &GRID[1][SIDE]};
    float *to[] = {&GRID[SIDE + 1][1], &GRID[0][1], &GRID[1][SIDE + 1], &GRID[1][0]};
    for (int side = 0; side < 4; side++) {
        unsigned row, col, stride = side < 2 ? 4 : 4 * PITCH, chained = side % 2 == 0;
        e_neighbor_id(chained ? E_PREV_CORE : E_NEXT_CORE, side < 2 ? E_COL_WRAP : E_ROW_WRAP, &row,
                      &col);
        neighbours[side] = e_coreid_from_coords(row, col) << 20;
        e_dma_set_desc(E_DMA_0, E_DMA_ENABLE | E_DMA_MASTER | E_DMA_WORD | chained * E_DMA_CHAIN,
                       &borders[side | 1], stride, stride, SIDE, 1, 0, 0, from[side],
                       (void *)(neighbours[side] | (unsigned)to[side]), &borders[side]);
    }
    unsigned cycles;
    meet_neighbours(1);
    TIMED(cycles, for (unsigned step = 1; step <= STEPS; step++) {
        update(0.125f, 0.5f);
        meet_neighbours(2 * step);
        e_dma_start(&borders[0], E_DMA_0);
        e_dma_start(&borders[2], E_DMA_1);
        e_dma_wait(E_DMA_0);
        e_dma_wait(E_DMA_1);
        meet_neighbours(2 * step + 1);
    });
    if (own_number() == 0)
        report(cycles);
    return 0;
}
