/* Little but synchronisation. In every round each core does a scrap of work, adds it to a total
   on the first core under a lock, and meets the others at a barrier. */

#include "group.h"

#define MOST_CORES 1024

static volatile e_barrier_t flags[MOST_CORES];
static volatile e_barrier_t *targets[MOST_CORES];
static e_mutex_t lock;
static uint32_t total;

int main(void) {
    uintptr_t first = (uintptr_t)e_get_global_address(0, 0, 0);
    seed();
    e_barrier_init(flags, targets);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t work = 0;
        for (unsigned left = 16 + (next_random() & 63); left > 0; left--)
            work += next_random();
        e_mutex_lock(0, 0, &lock);
        AT(first, total) += work;
        e_mutex_unlock(0, 0, &lock);
        e_barrier(flags, targets);
    }
    return ROW == 0 && COL == 0 ? report(total) : 0;
}
