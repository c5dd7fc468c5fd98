// Correct on 4x4: neighbours exchange values between barriers of four sorts.
#include "../group.h"

volatile e_barrier_t flags[16], *targets[16];
volatile unsigned inbox, arrived, sense, stages[4];
e_mutex_t lock;

static void library(void)
{
    e_barrier(flags, targets);
}

static void wand(void)
{
    WAND_BARRIER();
}

static void counting_barrier(void)
{
    unsigned next = !sense;
    e_mutex_lock(0, 0, &lock);
    unsigned count = ON(0, arrived) + 1;
    ON(0, arrived) = count % CORES;
    e_mutex_unlock(0, 0, &lock);
    for (unsigned core = 0; count == CORES && core < CORES; core++)
        ON(core, sense) = next;
    while (sense != next)
        continue;
}

/* A dissemination barrier, with a name that does not give it away. */
static void meet(void)
{
    static unsigned round;
    round++;
    for (unsigned stage = 0; stage < 4; stage++) {
        ON((SELF + (1 << stage)) % 16, stages[stage]) = round;
        while (stages[stage] < round)
            continue;
    }
}

int main(void)
{
    void (*const sorts[])(void) = {library, wand, counting_barrier, meet};
    e_barrier_init(flags, targets);
    prepare_wand();
    for (unsigned round = 0; round < 8; round++) {
        ON((SELF + 1) % CORES, inbox) = round + SELF;
        sorts[round / 2]();
        if (inbox != round + (SELF + CORES - 1) % CORES)
            return 1;
        sorts[round / 2]();
    }
    return 0;
}
