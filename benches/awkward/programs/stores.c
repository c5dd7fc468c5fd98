/* Each core stores random numbers by global address, in the core NEXT places along its row. */

#include <e-lib.h>

#include "../../epiphany/programs/common.h"

static uint32_t results[256];

ROUND void fill(volatile uint32_t *to) {
    for (int i = 0; i < 256; i++)
        to[i] = next_random();
}

int main(void) {
    unsigned col = (e_group_config.core_col + NEXT) % 4;
    uint32_t *to = e_get_global_address(e_group_config.core_row, col, results);
    for (int round = 0; round < ROUNDS; round++)
        fill(to);
    return 0;
}
