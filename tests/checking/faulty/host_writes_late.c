// race in `size` with a host: it gives a core its parameter after starting it.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned size SECTION(".data_bank1"), done SECTION(".data_bank2"), bytes;

int main(void)
{
    bytes = 4 * size; //~
    done = 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    unsigned size = 64;
    load(argv[1], 1, 1);
#ifdef FIXED
    e_write(&group, 0, 0, 0x2000, &size, sizeof size);
    e_start_group(&group);
#else
    e_start_group(&group);
    e_write(&group, 0, 0, 0x2000, &size, sizeof size); //~
#endif
    await(0, 0, 0x4000, 1);
    return 0;
}
#endif
