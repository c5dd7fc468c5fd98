// Correct on 2x2: data goes through external memory, between barriers with no telling name.
#include "../group.h"

volatile unsigned table[4] SECTION("shared_dram");
volatile unsigned count, go, stages[2], marks[4], own_mark;
e_mutex_t lock;
static unsigned turn;

static void central(void)
{
    ON(0, marks[SELF]) = turn;
    for (unsigned core = 1; SELF == 0 && core < CORES; core++)
        while (marks[core] != turn)
            continue;
    for (unsigned core = 0; SELF == 0 && core < CORES; core++)
        ON(core, go) = turn;
    while (go != turn)
        continue;
}

static void counted(void)
{
    e_mutex_lock(0, 0, &lock);
    unsigned arrived = ON(0, count) + 1;
    ON(0, count) = arrived % CORES;
    e_mutex_unlock(0, 0, &lock);
    for (unsigned core = 0; arrived == CORES && core < CORES; core++)
        ON(core, go) = turn;
    while (go != turn)
        continue;
}

static void disseminated(void)
{
    for (unsigned stage = 0; stage < 2; stage++) {
        ON((SELF + (1 << stage)) % CORES, stages[stage]) = turn;
        while (stages[stage] < turn)
            continue;
    }
}

static void all_to_all(void)
{
    for (unsigned core = 0; core < CORES; core++)
        ON(core, marks[SELF]) = turn;
    for (unsigned core = 0; core < CORES; core++)
        while (marks[core] < turn)
            continue;
}

static void all_read_all(void)
{
    own_mark = turn;
    for (unsigned core = 0; core < CORES; core++)
        for (volatile unsigned *mark = &ON(core, own_mark); *mark < turn;)
            continue;
}

int main(void)
{
    void (*const sorts[])(void) = {central, counted, disseminated, all_to_all, all_read_all};
    for (unsigned round = 0; round < 10; round++) {
        table[SELF] = round;
        turn++, sorts[round / 2]();
        if (table[(SELF + 1) % CORES] != round)
            return 1;
        turn++, sorts[round / 2]();
    }
    return 0;
}
