// uninitialised in `0x80906000` with a host: it gives only the first core its parameter.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned done SECTION(".data_bank2");

int main(void)
{
    if (*(volatile unsigned *)0x6000 > 10) //~
        work(100);
    done = 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    unsigned size = 64;
    load(argv[1], 1, 2);
    e_write(&group, 0, 0, 0x6000, &size, sizeof size);
#ifdef FIXED
    e_write(&group, 0, 1, 0x6000, &size, sizeof size);
#endif
    e_start_group(&group);
    await(0, 0, 0x4000, 1);
    await(0, 1, 0x4000, 1);
    return 0;
}
#endif
