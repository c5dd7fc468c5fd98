/* Multiplies two matrices on 16 cores, and checks the product. */
#include <e-hal.h>
#include <e-loader.h>
#include <unistd.h>

#include "../check.h"
#include "common.h"

static struct problem problem;

/* Small whole numbers, so that sums are exact in any order. */
static void fill(float matrix[SIZE][SIZE], uint32_t state)
{
    for (unsigned i = 0; i < SIZE; i++) {
        for (unsigned j = 0; j < SIZE; j++) {
            state = state * 1664525 + 1013904223;
            matrix[i][j] = (int)(state >> 28) - 8;
        }
    }
}

static unsigned count_mistakes(void)
{
    unsigned mistakes = 0;
    for (unsigned i = 0; i < SIZE; i++) {
        for (unsigned j = 0; j < SIZE; j++) {
            float sum = 0;
            for (unsigned k = 0; k < SIZE; k++)
                sum += problem.a[i][k] * problem.b[k][j];
            mistakes += sum != problem.product[i][j];
        }
    }
    return mistakes;
}

/* The cycles that the slowest core took, once all have finished. */
static uint32_t await_cores(e_mem_t *window)
{
    uint32_t slowest = 0;
    for (unsigned core = 0; core < SIDE * SIDE; core++) {
        uint32_t cycles = 0;
        while (cycles == 0) {
            usleep(100);
            CHECK(e_read(window, 0, 0, offsetof(struct problem, cycles[core]), &cycles, sizeof cycles));
        }
        slowest = cycles > slowest ? cycles : slowest;
    }
    return slowest;
}

int main(void)
{
    e_epiphany_t group;
    e_mem_t window;
    CHECK(e_init(NULL));
    CHECK(e_reset_system());
    CHECK(e_open(&group, 0, 0, SIDE, SIDE));
    CHECK(e_alloc(&window, 0, sizeof problem));

    fill(problem.a, 1);
    fill(problem.b, 2);
    CHECK(e_write(&window, 0, 0, 0, &problem, sizeof problem));
    CHECK(e_load_group(BUILD "/cannon.elf", &group, 0, 0, SIDE, SIDE, E_TRUE));
    uint32_t cycles = await_cores(&window);
    CHECK(e_read(&window, 0, 0, offsetof(struct problem, product), problem.product,
                 sizeof problem.product));

    unsigned mistakes = count_mistakes();
    printf("%d x %d product: %u elements differ from the host's\n", SIZE, SIZE, mistakes);
    printf("%u cycles on chip, %.1f flops a cycle\n", cycles, 2.0 * SIZE * SIZE * SIZE / cycles);

    CHECK(e_free(&window));
    CHECK(e_close(&group));
    CHECK(e_finalize());
    return mistakes != 0;
}
