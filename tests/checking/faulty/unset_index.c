// uninitialised in `order[3]` on 1x1: a loop stops one short, and the last entry is used as an index.
#include "../group.h"

volatile int table[4];

NOINLINE static void fill(int *order, int count)
{
    for (int index = 0; index < count; index++)
        order[index] = index;
}

int main(void)
{
    int order[4];
#ifdef FIXED
    fill(order, 4);
#else
    fill(order, 3);
#endif
    table[order[3] & 3] = 1; //~
    return 0;
}
