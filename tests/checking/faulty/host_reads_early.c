// race in `results` with a host: it reads the results without waiting for them.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned results[100] SECTION(".data_bank1"), done SECTION(".data_bank2");

int main(void)
{
    for (unsigned index = 0; index < 100; index++)
        results[index] = index; //~
    done = 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    unsigned results[100];
    load(argv[1], 1, 1);
    e_start_group(&group);
#ifdef FIXED
    await(0, 0, 0x4000, 1);
#endif
    e_read(&group, 0, 0, 0x2000, results, sizeof results); //~
    return results[99] != 99;
}
#endif
