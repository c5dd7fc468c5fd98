// uninitialised on 1x1: a count at a fixed address is taken to start as zero.
#include "../group.h"

int main(void)
{
    volatile int *count = (int *)0x6000;
#ifdef FIXED
    *count = 0;
#endif
    *count += 1; //~
    if (*count > 1) //~
        work(10);
    return 0;
}
