// ordering in `results` with a host: the results go to external memory, and their flag stays behind.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned results[100] SECTION("shared_dram"), done SECTION(".data_bank2");

int main(void)
{
    for (unsigned index = 0; index < 100; index++)
        results[index] = index; //~
#ifdef FIXED
    while (results[99] != 99)
        continue;
#endif
    done = 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    unsigned results[100];
    e_mem_t shared;
    load(argv[1], 1, 1);
    e_alloc(&shared, 0x1000000, sizeof results);
    e_start_group(&group);
    await(0, 0, 0x4000, 1);
    e_read(&shared, 0, 0, 0, results, sizeof results); //~
    return results[99] != 99;
}
#endif
