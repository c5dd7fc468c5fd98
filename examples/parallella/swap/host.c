/* Runs a different program on each core of a 1 x 2 group, and reads what each left in the other. */
#include <e-hal.h>
#include <e-loader.h>
#include <unistd.h>

#include "../check.h"
#include "common.h"

int main(void)
{
    e_epiphany_t group;
    CHECK(e_init(NULL));
    CHECK(e_reset_system());
    CHECK(e_open(&group, 0, 0, 1, 2));

    /* Loading clears a core's memory, so neither starts until both are loaded. */
    CHECK(e_load(BUILD "/swap.elf", &group, 0, 0, E_FALSE));
    CHECK(e_load(BUILD "/swap-right.elf", &group, 0, 1, E_FALSE));
    CHECK(e_start_group(&group));
    usleep(1000);

    for (unsigned col = 0; col < 2; col++) {
        struct letter letter;
        CHECK(e_read(&group, 0, col, MAILBOX, &letter, sizeof letter));
        printf("Core 0x%03x holds \"%.*s\", sent by core 0x%03x\n", group.core[0][col].id,
               (int)sizeof letter.text, letter.text, letter.sender);
    }

    CHECK(e_close(&group));
    CHECK(e_finalize());
    return 0;
}
