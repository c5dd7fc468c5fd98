/* For a group of 2 x 3 cores at the chip's corner: sides need not be powers of two. */
#include "expect.h"

static volatile e_barrier_t flags[6];
static e_barrier_t *targets[6];
static e_mutex_t mutex;
static volatile unsigned counter, from_previous;

static unsigned neighbour(e_coreid_wrap_t direction, e_coreid_wrap_t ring)
{
    unsigned row, col;
    e_neighbor_id(direction, ring, &row, &col);
    return row * 3 + col;
}

int main(void)
{
    unsigned row, col;
    e_coreid_t id = e_get_coreid();
    e_coords_from_coreid(id, &row, &col);
    unsigned self = row * 3 + col;
    EXPECT(id == 0x808 + 64 * row + col && e_coreid_from_coords(row, col) == id);
    EXPECT(row == e_group_config.core_row && col == e_group_config.core_col);
    EXPECT(e_group_config.group_rows == 2 && e_emem_config.base == 0x8e000000);
    EXPECT(e_get_global_address(1, 2, (void *)0x10) == (void *)0x84a00010);
    EXPECT(e_get_global_address(E_SELF, 0, (void *)0x10) == (void *)(id << 20 | 0x10));
    EXPECT(e_get_global_address(1, 1, (void *)0x8e000000) == (void *)0x8e000000);
    EXPECT(e_is_on_core((void *)(id << 20)) && !e_is_on_core((void *)0x8cb00000));
    EXPECT(neighbour(E_NEXT_CORE, E_GROUP_WRAP) == (self + 1) % 6);
    EXPECT(neighbour(E_PREV_CORE, E_GROUP_WRAP) == (self + 5) % 6);
    EXPECT(neighbour(E_PREV_CORE, E_ROW_WRAP) == row * 3 + (col + 2) % 3);
    EXPECT(neighbour(E_NEXT_CORE, E_COL_WRAP) == (1 - row) * 3 + col);

    e_barrier_init(flags, targets);
    e_neighbor_id(E_NEXT_CORE, E_GROUP_WRAP, &row, &col);
    e_write(&e_group_config, &(unsigned){self + 1}, row, col, (void *)&from_previous, 4);
    volatile unsigned *total = e_get_global_address(0, 0, (void *)&counter);
    for (unsigned round = 1; round <= 5; round++) {
        e_mutex_lock(0, 0, &mutex);
        EXPECT(e_mutex_trylock(0, 0, &mutex) == id);
        unsigned next = *total + 1;
        *total = next;
        while (*total != next)
            continue;
        e_mutex_unlock(0, 0, &mutex);
        e_barrier(flags, targets);
        EXPECT(*total == 6 * round);
        e_barrier(flags, targets);
    }
    unsigned copy;
    EXPECT(from_previous == (self + 5) % 6 + 1);
    e_read(&e_group_config, &copy, row, col, (void *)&from_previous, 4);
    EXPECT(copy == self + 1);
    return 0;
}
