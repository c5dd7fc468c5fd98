// stack-overflow on 1x1: the stack reaches data at a fixed address, of which the linker knows nothing.
#include "../group.h"

#ifdef FIXED
#define MAILBOX ((volatile int *)0x6000)
#else
#define MAILBOX ((volatile int *)0x7c00)
#endif

NOINLINE static void filter(void)
{ //~
    volatile int taps[512];
    for (int tap = 0; tap < 512; tap++)
        taps[tap] = 0;
}

int main(void)
{
    *MAILBOX = 1; //~
    filter();
    return *MAILBOX != 1;
}
