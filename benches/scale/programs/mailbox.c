/* A mailbox that is polled in a work loop. Each core looks at its own on every turn, and now and
   then writes to its neighbour's. */

#include "group.h"

static volatile uint32_t mailbox;

int main(void) {
    uintptr_t east = neighbour(EAST);
    uint32_t sum = 0;
    seed();
    for (int round = 0; round < ROUNDS; round++) {
        for (unsigned left = 32 + (next_random() & 127); left > 0; left--)
            sum += next_random() ^ mailbox;
        AT(east, mailbox) = round;
    }
    return report_sum(sum);
}
