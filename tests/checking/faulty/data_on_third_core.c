// ordering in `value` on 2x2: the data goes to one core, and its flag to another.
#include "../group.h"

volatile int value, ready;

int main(void)
{
    volatile int *data = &ON(3, value), *flag = &ON(1, ready);
    if (SELF == 0) {
        *data = 5; //~
#ifdef FIXED
        while (*data != 5)
            continue;
#endif
        *flag = 1;
    } else if (SELF == 1) {
        while (!ready)
            continue;
        return *data != 5; //~
    }
    return 0;
}
