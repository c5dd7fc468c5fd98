// stack-overflow in `the heap` on 1x1 with private.ldf: a local array reaches a block from malloc.
#include <stdlib.h>

#include "../group.h"

#ifdef FIXED
#define WORDS 256
#else
#define WORDS 4096
#endif

NOINLINE static void transform(void)
{ //~
    volatile int buffer[WORDS];
    buffer[WORDS - 1] = 0;
}

int main(void)
{
    volatile int *block = malloc(16384); //~
    block[4095] = 1;
    transform();
    return block[4095] != 1;
}
