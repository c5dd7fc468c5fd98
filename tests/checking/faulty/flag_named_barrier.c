// ordering in `table` on 1x2: a request and its reply are no barrier, whatever they are called.
#include "../group.h"

volatile int table SECTION("shared_dram");
volatile int flag;

NOINLINE static void barrier(void)
{
    while (!flag)
        continue;
}

int main(void)
{
    if (SELF == 0) {
        barrier();
        table = 9; //~
#ifdef FIXED
        while (table != 9)
            continue;
#endif
        ON(1, flag) = 1;
        return 0;
    }
    ON(0, flag) = 1;
    barrier();
    return table != 9; //~
}
