// deadlock in `step` on 1x2: the flag gets another value than the one awaited.
#include "../group.h"

volatile int step;

int main(void)
{
    if (SELF == 0) {
#ifdef FIXED
        ON(1, step) = 2;
#else
        ON(1, step) = 1; //~
#endif
        return 0;
    }
    while (step != 2) {} //~
    return 0;
}
