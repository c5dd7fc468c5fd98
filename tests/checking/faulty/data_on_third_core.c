// ordering in `value` on 2x2: the data goes to one core, and its flag to another.
#include "../group.h"

volatile int value, ready;

int main(void)
{
    if (SELF == 0) {
        ON(3, value) = 5; //~
#ifdef FIXED
        while (ON(3, value) != 5)
            continue;
#endif
        ON(1, ready) = 1;
    } else if (SELF == 1) {
        while (!ready)
            continue;
        return ON(3, value) != 5; //~
    }
    return 0;
}
