// Correct with legacy.ldf with a host: cores run one at a time on one stack in external memory.
#include "../group.h"

#ifdef __epiphany__
int main(void)
{
    volatile unsigned local = 1;
    *(volatile unsigned *)0x4000 = local;
    return 0;
}
#else
int main(int argc, char **argv)
{
    load(argv[1], 1, 2);
    for (unsigned col = 0; col < 2; col++) {
        e_start(&group, 0, col);
        usleep(10000);
    }
    return 0;
}
#endif
