/* Every core sends a block all the way round the ring. Each core that it visits adds its own id to
   every word. */
#include <e-lib.h>

#include "common.h"

#define CORES 16

struct result result SECTION(".data_bank1");
static struct block inbox SECTION(".data_bank2");

static volatile e_barrier_t flags[CORES];
static volatile e_barrier_t *targets[CORES];

int main(void)
{
    unsigned row, col;
    e_neighbor_id(E_NEXT_CORE, E_GROUP_WRAP, &row, &col);
    struct block *next_inbox = e_get_global_address(row, col, &inbox);
    struct block *block = &result.block;
    e_coreid_t id = e_get_coreid();

    block->origin = id;
    for (unsigned i = 0; i < WORDS; i++)
        block->words[i] = i;
    e_barrier_init(flags, targets);
    e_ctimer_set(E_CTIMER_0, E_CTIMER_MAX);
    e_ctimer_start(E_CTIMER_0, E_CTIMER_CLK);

    for (unsigned hop = 1; hop <= CORES; hop++) {
        /* Past this, every inbox has been emptied. */
        e_barrier(flags, targets);
        block->hops = hop;
        e_dma_copy(next_inbox, block, sizeof *block);

        const volatile struct block *arrived = &inbox;
        while (arrived->hops != hop)
            continue;
        block->origin = arrived->origin;
        for (unsigned i = 0; i < WORDS; i++)
            block->words[i] = arrived->words[i] + id;
    }

    result.cycles = E_CTIMER_MAX - e_ctimer_stop(E_CTIMER_0);
    __asm__ volatile("" : : : "memory");
    result.is_done = 1;
    return 0;
}
