/* Writes a greeting into this core's slot. */
#include <e-lib.h>
#include <stdio.h>

#include "common.h"

int main(void)
{
    const e_group_config_t *group = &e_group_config;
    e_memseg_t region;
    if (e_shm_attach(&region, REGION) != E_OK)
        return 1;

    char text[SLOT_SIZE];
    int length = snprintf(text, sizeof text, "Hello from core 0x%03x, (%u,%u) in group 0x%03x",
                          e_get_coreid(), group->core_row, group->core_col, group->group_id);
    unsigned slot = group->core_row * group->group_cols + group->core_col;
    e_write(&region, text, 0, 0, (void *)(slot * SLOT_SIZE), length + 1);
    return 0;
}
