// deadlock in `go` with a host: it waits for a core that waits for it.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned go SECTION(".data_bank1"), done SECTION(".data_bank2");

int main(void)
{
    while (!go) {} //~
    done = 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    unsigned word = 1;
    load(argv[1], 1, 1);
    e_start_group(&group);
#ifdef FIXED
    e_write(&group, 0, 0, 0x2000, &word, sizeof word);
#endif
    do
        e_read(&group, 0, 0, 0x4000, &word, sizeof word); //~ with --check
    while (!word);
    return 0;
}
#endif
