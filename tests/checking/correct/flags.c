// Correct on 1x2: ways of waiting for a flag, both before and after it has been set.
#include "../group.h"

#define WAYS 8

volatile unsigned data[2 * WAYS], flags[2 * WAYS], never, spins;
volatile char bytes[2 * WAYS];
unsigned published[2 * WAYS];

NOINLINE static int is_set(volatile unsigned *flag)
{
    return *flag != 0;
}

static void await(unsigned turn)
{
    volatile unsigned *flag = &flags[turn];
    switch (turn % WAYS) {
    case 0:
        while (!*flag)
            continue;
        break;
    case 1:
        while (!is_set(flag))
            continue;
        break;
    case 2:
        while (*flag == 0)
            work(20);
        break;
    case 3:
        for (unsigned patience = 1000000; patience > 0 && !*flag; patience--)
            continue;
        break;
    case 4:
        while (!never && !(*flag & 1))
            spins++;
        break;
    case 5:
        while (bytes[turn] != 1)
            continue;
        break;
    case 6:
        while (!ON(0, published[turn]))
            continue;
        break;
    default:
        while (!*flag)
            e_wait(E_CTIMER_0, 50);
    }
}

int main(void)
{
    for (unsigned turn = 0; turn < 2 * WAYS; turn++)
        if (SELF == 0) {
            work(turn < WAYS ? 500 : 0);
            ON(1, data[turn]) = turn + 1;
            ON(1, flags[turn]) = 1;
            ON(1, bytes[turn]) = 1;
            /* This flag stays here, so the data must be known to have arrived. */
            while (turn % WAYS == 6 && ON(1, data[turn]) != turn + 1)
                continue;
            *(volatile unsigned *)&published[turn] = 1;
        } else {
            work(turn < WAYS ? 0 : 1000);
            await(turn);
            if (data[turn] != turn + 1)
                return 1;
        }
    return 0;
}
