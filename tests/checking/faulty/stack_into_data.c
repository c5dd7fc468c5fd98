// stack-overflow in `samples` on 1x1: recursion runs into an array in the top bank.
#include "../group.h"

int samples[1024] SECTION(".data_bank3");

NOINLINE static int descend(int depth)
{ //~
    volatile int frame[16];
    frame[0] = depth;
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

int main(void)
{
#ifdef FIXED
    descend(20);
#else
    descend(70);
#endif
    return 0;
}
