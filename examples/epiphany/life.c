/* Conway's Life on a 128 x 128 torus, shared by all the cores of a work group:
 *
 *     corefield run examples/epiphany/life.c --cores all
 *
 * Each core keeps a band of rows. In every generation it stores its first and last row in its two
 * neighbours' memory, and waits for theirs. At the end core 0 reads all the bands and prints a map.
 * Any C compiler builds it for a single core, which prints the same.
 */

#include <stdint.h>
#include <unistd.h>

#define SIDE 128
#ifndef GENERATIONS
#define GENERATIONS 100
#endif

#ifdef __epiphany__
#include <e-lib.h>
#define CORES 16
#define CORE (e_group_config.core_row * 4 + e_group_config.core_col)
#define RIGHT_GROUP (e_group_config.group_rows == 4 && e_group_config.group_cols == 4)
#define ON_CORE(core, object) ((__typeof__(object) *)e_get_global_address((core) / 4, (core) % 4, (void *)&(object)))
#else
#define CORES 1
#define CORE 0u
#define RIGHT_GROUP 1
#define ON_CORE(core, object) (&(object))
#endif

#define BAND (SIDE / CORES)

typedef union {
    uint8_t cells[SIDE];
    uint64_t doublewords[SIDE / 8];
} row;

/* This generation and the next. Rows 0 and BAND + 1 are copies of the neighbours' edges. */
static row bands[2][BAND + 2];
/* How many generations have come from above, and from below. */
static volatile uint32_t received[2];

/* Writes from one core to another arrive in order, so the count cannot overtake the row. */
static void send(const row *from, volatile row *to, volatile uint32_t *count, uint32_t generation) {
    for (int i = 0; i < SIDE / 8; i++)
        to->doublewords[i] = from->doublewords[i];
    *count = generation + 1;
}

static void exchange(row *band, uint32_t generation) {
    unsigned above = (CORE + CORES - 1) % CORES, below = (CORE + 1) % CORES;
    send(&band[1], ON_CORE(above, band[BAND + 1]), ON_CORE(above, received[1]), generation);
    send(&band[BAND], ON_CORE(below, band[0]), ON_CORE(below, received[0]), generation);
    for (int side = 0; side < 2; side++)
        while (received[side] <= generation) {
        }
    __asm__ volatile("" ::: "memory");
}

static void step(const row *now, row *next) {
    for (int y = 1; y <= BAND; y++)
        for (unsigned x = 0; x < SIDE; x++) {
            int around = 0;
            for (int dy = -1; dy <= 1; dy++) {
                const uint8_t *cells = now[y + dy].cells;
                around += cells[(x - 1) % SIDE] + cells[x] + cells[(x + 1) % SIDE];
            }
            next[y].cells[x] = around == 3 || (around == 4 && now[y].cells[x]);
        }
}

static void sow(row *band) {
    for (unsigned y = 0; y < BAND; y++) {
        uint32_t noise = (CORE * BAND + y + 1) * 2654435761u;
        for (int x = 0; x < SIDE; x++) {
            noise = noise * 1664525u + 1013904223u;
            band[y + 1].cells[x] = noise >> 30 == 0;
        }
    }
}

/* One character for each block of 8 rows and 2 columns, darker where more cells live. */
static int print_map(row *band) {
    for (unsigned top = 0; top < SIDE; top += 8) {
        const row *rows = ON_CORE(top / BAND, band[top % BAND + 1]);
        char line[SIDE / 2 + 1];
        for (int x = 0; x < SIDE; x += 2) {
            int alive = 0;
            for (int y = 0; y < 8; y++)
                alive += rows[y].cells[x] + rows[y].cells[x + 1];
            line[x / 2] = " .:-=+*#%@@@@@@@@"[alive];
        }
        line[SIDE / 2] = '\n';
        if (write(1, line, sizeof line) < 0)
            return 1;
    }
    return 0;
}

int main(void) {
    static const char usage[] = "life.c needs a work group of 4 x 4 cores\n";
    if (!RIGHT_GROUP)
        return write(2, usage, sizeof usage - 1) != 0;

    sow(bands[0]);
    for (uint32_t generation = 0; generation < GENERATIONS; generation++) {
        exchange(bands[generation % 2], generation);
        step(bands[generation % 2], bands[(generation + 1) % 2]);
    }

    static volatile uint8_t finished[CORES];
    *ON_CORE(0, finished[CORE]) = 1;
    if (CORE != 0)
        return 0;
    for (int core = 0; core < CORES; core++)
        while (!finished[core]) {
        }
    __asm__ volatile("" ::: "memory");
    return print_map(bands[GENERATIONS % 2]);
}
