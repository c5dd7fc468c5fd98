/* A ring. Each core works for about 12,000 cycles, passes one word to the next, and waits for the
   word of the one before. */

#include "group.h"

/* Rounds take turns in these, since a core can be a whole turn of the ring ahead of the next. */
#define SLOTS 1024

static volatile uint32_t inbox[SLOTS];

ROUND uint32_t work(uint32_t sum) {
    for (int i = 0; i < 1000; i++)
        sum += next_random();
    return sum;
}

int main(void) {
    unsigned col = COL + 1 == COLS ? 0 : COL + 1, row = col ? ROW : ROW + 1 == ROWS ? 0 : ROW + 1;
    uintptr_t next = ALONE ? 0 : (uintptr_t)e_get_global_address(row, col, 0);
    uint32_t sum = 0;
    seed();
    for (uint32_t round = 0; round < ROUNDS; round++) {
        volatile uint32_t *slot = &inbox[round % SLOTS];
        AT(next, *slot) = work(sum) | 1;
        while (!(sum = *slot)) {
        }
        *slot = 0;
    }
    return report_sum(sum);
}
