// stack-overflow in `scale` on 1x1: one large local array reaches code in the top bank.
#include "../group.h"

#ifdef FIXED
#define WORDS 1024
#else
#define WORDS 2048
#endif

NOINLINE SECTION(".text_bank3") int scale(int value)
{
    return 3 * value;
}

NOINLINE static int transform(void)
{ //~
    volatile int buffer[WORDS];
    buffer[WORDS - 1] = scale(1);
    return buffer[WORDS - 1];
}

int main(void)
{
    return transform() != 3;
}
