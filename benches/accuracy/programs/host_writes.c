/* X3, for the host: writes 32 KiB to `core` or to `external` memory, as often as the second argument
   says. The time is read from the run's record. */
#include <e-hal.h>
#include <stdlib.h>
#include <string.h>

static char block[32 * 1024];

int main(int count, char **arguments)
{
    e_epiphany_t group;
    e_mem_t memory;
    if (count != 3 || e_init(NULL) != E_OK || e_reset_system() != E_OK ||
        e_open(&group, 0, 0, 1, 1) != E_OK || e_alloc(&memory, 0, sizeof block) != E_OK)
        return 1;
    void *target = strcmp(arguments[1], "core") == 0 ? (void *)&group : &memory;
    for (int left = atoi(arguments[2]); left > 0; left--)
        if (e_write(target, 0, 0, 0, block, sizeof block) != sizeof block)
            return 1;
    return e_free(&memory) != E_OK || e_close(&group) != E_OK || e_finalize() != E_OK;
}
