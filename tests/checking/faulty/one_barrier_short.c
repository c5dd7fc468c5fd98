// race in `halo` on 2x2: the next round's write does not wait for this round's read.
#include "../group.h"

volatile e_barrier_t flags[4], *targets[4];
volatile int halo, sum;

int main(void)
{
    e_barrier_init(flags, targets);
    for (int round = 1; round <= 3; round++) {
        ON((SELF + 1) % CORES, halo) = round; //~
        e_barrier(flags, targets);
        sum += halo; //~
#ifdef FIXED
        e_barrier(flags, targets);
#endif
    }
    return 0;
}
