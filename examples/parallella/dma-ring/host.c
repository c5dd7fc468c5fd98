/* Checks that each block came home, having visited every core once. */
#include <e-hal.h>
#include <e-loader.h>

#include "../check.h"
#include "common.h"

int main(void)
{
    e_epiphany_t group;
    CHECK(e_init(NULL));
    CHECK(e_reset_system());
    CHECK(e_open(&group, 0, 0, 4, 4));
    CHECK(e_load_group(BUILD "/dma-ring.elf", &group, 0, 0, 4, 4, E_TRUE));

    unsigned sum_of_ids = 0, blocks_home = 0;
    for (unsigned core = 0; core < group.num_cores; core++)
        sum_of_ids += group.core[core / 4][core % 4].id;

    struct result result = {0};
    for (unsigned core = 0; core < group.num_cores; core++) {
        unsigned row = core / 4, col = core % 4;
        do
            CHECK(e_read(&group, row, col, RESULT_ADDRESS + offsetof(struct result, is_done),
                         &result.is_done, sizeof result.is_done));
        while (!result.is_done);
        CHECK(e_read(&group, row, col, RESULT_ADDRESS, &result, sizeof result));

        int is_right = result.block.origin == group.core[row][col].id;
        for (unsigned i = 0; i < WORDS; i++)
            is_right &= result.block.words[i] == i + sum_of_ids;
        blocks_home += is_right;
    }
    printf("%u of %u blocks came home with the right contents, in %u cycles\n", blocks_home,
           group.num_cores, result.cycles);

    CHECK(e_close(&group));
    CHECK(e_finalize());
    return blocks_home != group.num_cores;
}
