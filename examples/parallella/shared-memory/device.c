/* Waits for the host to open each round, and sums the squares of this core's numbers. */
#include <e-lib.h>

#include "common.h"

volatile struct shared shared SECTION("shared_dram");

int main(void)
{
    unsigned self = e_group_config.core_row * e_group_config.group_cols + e_group_config.core_col;
    for (unsigned round = 1; round <= ROUNDS; round++) {
        while (shared.open_round != round)
            continue;
        uint32_t sum = 0;
        for (unsigned i = 0; i < NUMBERS_PER_CORE; i++) {
            uint32_t number = shared.numbers[self][i];
            sum += number * number;
        }
        /* Writes to one destination arrive in order, so the flag comes after the sum. */
        shared.sums[self] = sum;
        shared.finished_round[self] = round;
    }
    return 0;
}
