/* Little but communication: each core sends its neighbour a block between two barriers, by plain
   stores or with -DBY_DMA by DMA. */

#include <e-lib.h>

#define WORDS 256

static volatile e_barrier_t flags[16], *targets[16];
static unsigned block[WORDS] SECTION(".data_bank1"), inbox[WORDS] SECTION(".data_bank2");

int main(void)
{
    unsigned row, col;
    e_neighbor_id(E_NEXT_CORE, E_GROUP_WRAP, &row, &col);
    unsigned *next = e_get_global_address(row, col, inbox);
    e_barrier_init(flags, targets);
    for (int round = 0; round < ROUNDS; round++) {
#ifdef BY_DMA
        e_dma_copy(next, block, sizeof block);
#else
        for (int word = 0; word < WORDS; word++)
            next[word] = block[word];
#endif
        e_barrier(flags, targets);
        for (int word = 0; word < WORDS; word++)
            block[word] = inbox[word] + 1;
        e_barrier(flags, targets);
    }
    return block[0] != ROUNDS;
}
