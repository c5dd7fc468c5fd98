/* Splits the chip into work groups of 2 x 2 cores, and collects a greeting from every core. */
#include <e-hal.h>
#include <e-loader.h>
#include <unistd.h>

#include "../check.h"
#include "common.h"

#define SIDE 2

static void greet(e_mem_t *region, unsigned row, unsigned col)
{
    e_epiphany_t group;
    CHECK(e_open(&group, row, col, SIDE, SIDE));
    CHECK(e_load_group(BUILD "/hello.elf", &group, 0, 0, SIDE, SIDE, E_TRUE));
    usleep(100000);

    for (unsigned slot = 0; slot < SIDE * SIDE; slot++) {
        char text[SLOT_SIZE];
        CHECK(e_read(region, 0, 0, slot * SLOT_SIZE, text, sizeof text));
        printf("%.*s\n", SLOT_SIZE, text);
    }
    CHECK(e_close(&group));
}

int main(void)
{
    e_platform_t platform;
    e_mem_t region;
    CHECK(e_init(NULL));
    CHECK(e_reset_system());
    CHECK(e_get_platform_info(&platform));
    CHECK(e_shm_alloc(&region, REGION, SIDE * SIDE * SLOT_SIZE));

    for (unsigned row = 0; row < platform.rows; row += SIDE)
        for (unsigned col = 0; col < platform.cols; col += SIDE)
            greet(&region, row, col);

    CHECK(e_shm_release(REGION));
    CHECK(e_finalize());
    return 0;
}
