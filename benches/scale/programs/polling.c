/* Remote polling. Every second core works, and publishes each round in its own memory. Its
   neighbour reads that through the mesh, and counts its turns until it has seen the last. */

#include "group.h"

static volatile uint32_t progress;

int main(void) {
    uintptr_t west = neighbour(WEST);
    uint32_t sum = 0;
    seed();
    if (COL % 2 == 1) {
        while (AT(west, progress) != ROUNDS)
            sum++;
        return report_sum(sum);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        for (unsigned left = 32 + (next_random() & 127); left > 0; left--)
            sum += next_random();
        progress = round;
    }
    return report_sum(sum);
}
