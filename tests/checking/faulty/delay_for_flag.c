// race in `result` on 1x2: a delay stands in for a flag.
#include "../group.h"

volatile int result, ready;

int main(void)
{
    if (SELF == 0) {
        ON(1, result) = 42; //~
        ON(1, ready) = 1;
        return 0;
    }
#ifdef FIXED
    while (!ready)
        continue;
#else
    work(2000);
#endif
    return result != 42; //~
}
