// ordering in `table` on 1x2: the data goes off the chip, and its flag to a neighbour.
#include "../group.h"

volatile int table SECTION("shared_dram");
#ifdef FIXED
volatile int ready SECTION("shared_dram");
#else
volatile int ready;
#endif

int main(void)
{
    if (SELF == 0) {
        table = 9; //~
        ON(1, ready) = 1;
        return 0;
    }
    while (!ready)
        continue;
    return table != 9; //~
}
