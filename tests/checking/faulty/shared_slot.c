// race in `slots[1]` on 1x3: two cores work out the same slot.
#include "../group.h"

int slots[4];

int main(void)
{
#ifdef FIXED
    unsigned slot = SELF;
#else
    unsigned slot = (SELF + 1) / 2;
#endif
    ON(0, slots[slot]) = SELF + 10; //~
    return 0;
}
