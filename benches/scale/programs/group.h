/* Shared by the multi-core benchmarks. Each runs on a work group of any size, with the same work
   for every core, and makes ROUNDS rounds. A core that is alone does not communicate. */

#include <e-lib.h>

#include "../../epiphany/programs/common.h"

#define ROW e_group_config.core_row
#define COL e_group_config.core_col
#define ROWS e_group_config.group_rows
#define COLS e_group_config.group_cols
#define ALONE (ROWS == 1 && COLS == 1)
#define FENCE() __asm__ volatile("" ::: "memory")

enum side { NORTH, SOUTH, WEST, EAST };

/* Added to a local address, this gives the same place on the neighbour, round a torus. */
static inline uintptr_t neighbour(enum side side) {
    unsigned row = ROW + (side == SOUTH) - (side == NORTH), col = COL + (side == EAST) - (side == WEST);
    row = row == ROWS ? 0 : row > ROWS ? ROWS - 1 : row;
    col = col == COLS ? 0 : col > COLS ? COLS - 1 : col;
    return ALONE ? 0 : (uintptr_t)e_get_global_address(row, col, 0);
}

#define AT(base, object) (*(volatile __typeof__(object) *)((base) + (uintptr_t) & (object)))

static inline void seed(void) {
    random_state += ROW << 16 | COL << 4;
}

static inline uint32_t bits(float value) {
    return (union { float value; uint32_t bits; }){value}.bits;
}

/* Adds up the cores' checksums, along the rows and then up the first column, and prints the sum. */
static int report_sum(uint32_t sum) {
    static volatile struct { uint32_t sum, ready; } from[2];
    for (int down = 0; down < 2; down++) {
        if (down ? ROW + 1 < ROWS : COL + 1 < COLS) {
            while (!from[down].ready) {
            }
            sum += from[down].sum;
        }
        if (down ? ROW > 0 : COL > 0) {
            uintptr_t next = neighbour(down ? NORTH : WEST);
            AT(next, from[down].sum) = sum;
            AT(next, from[down].ready) = 1;
            return 0;
        }
    }
    return report(sum);
}
