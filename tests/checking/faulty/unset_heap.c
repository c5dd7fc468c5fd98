// uninitialised on 1x1: malloc's memory is taken to be clear.
#include <stdlib.h>

#include "../group.h"

int main(void)
{
#ifdef FIXED
    volatile int *counts = calloc(16, sizeof *counts);
#else
    volatile int *counts = malloc(16 * sizeof *counts);
#endif
    if (counts[9] > 0) //~
        work(10);
    return 0;
}
