// race in `message` on 1x2: the flag is set before the data is written.
#include "../group.h"

volatile int message, ready;

int main(void)
{
    if (SELF == 0) {
#ifdef FIXED
        ON(1, message) = 7;
        ON(1, ready) = 1;
#else
        ON(1, ready) = 1;
        ON(1, message) = 7; //~
#endif
        return 0;
    }
    while (!ready)
        continue;
    return message != 7; //~
}
