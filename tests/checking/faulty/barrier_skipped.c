// deadlock in `0x849 (1,1) has not arrived` on 2x2: one core leaves before the barrier.
#include "../group.h"

volatile e_barrier_t flags[4], *targets[4];

int main(void)
{
    e_barrier_init(flags, targets);
#ifndef FIXED
    if (SELF == 3)
        return 0;
#endif
    e_barrier(flags, targets); //~
    return 0;
}
