/* Hands work to running cores through a pointer into external memory, with no library call. */
#include <e-hal.h>
#include <e-loader.h>

#include "../check.h"
#include "common.h"

static uint64_t sum_squares(volatile struct shared *shared, unsigned round)
{
    for (unsigned core = 0; core < CORES; core++)
        for (unsigned i = 0; i < NUMBERS_PER_CORE; i++)
            shared->numbers[core][i] = round * (core * NUMBERS_PER_CORE + i + 1);
    __sync_synchronize();
    shared->open_round = round;

    uint64_t total = 0;
    for (unsigned core = 0; core < CORES; core++) {
        while (shared->finished_round[core] != round)
            continue;
        __sync_synchronize();
        total += shared->sums[core];
    }
    return total;
}

int main(void)
{
    e_epiphany_t group;
    e_mem_t window;
    CHECK(e_init(NULL));
    CHECK(e_reset_system());
    CHECK(e_alloc(&window, SHARED_OFFSET, sizeof(struct shared)));
    CHECK(e_open(&group, 0, 0, 4, 4));
    CHECK(e_load_group(BUILD "/shared-memory.elf", &group, 0, 0, 4, 4, E_TRUE));

    const uint64_t count = CORES * NUMBERS_PER_CORE;
    int mistakes = 0;
    for (unsigned round = 1; round <= ROUNDS; round++) {
        uint64_t total = sum_squares(window.base, round);
        int is_right = total == round * round * count * (count + 1) * (2 * count + 1) / 6;
        printf("Round %u: the squares add up to %llu, which is %s\n", round,
               (unsigned long long)total, is_right ? "right" : "WRONG");
        mistakes += !is_right;
    }

    CHECK(e_close(&group));
    CHECK(e_free(&window));
    CHECK(e_finalize());
    return mistakes != 0;
}
