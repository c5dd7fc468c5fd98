// Correct on 2x2: the gatherer's own data crosses a signal, and each core in turn is the last to come.
#include "../group.h"

volatile e_barrier_t flags[4], *targets[4];
volatile int halo[2], sum;

int main(void)
{
    e_barrier_init(flags, targets);
    for (int round = 0; round < 64; round++) {
        if (SELF == round % CORES)
            work(round);
        ON((SELF + 1) % CORES, halo[round % 2]) = round;
        e_barrier(flags, targets);
        sum += halo[round % 2];
    }
    return sum != 63 * 32;
}
