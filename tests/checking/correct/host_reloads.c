// Correct with a host: it loads, feeds, starts and reads the cores again and again.
#include "../group.h"

#ifdef __epiphany__
volatile unsigned input SECTION(".data_bank1"), shared[2][80] SECTION("shared_dram");

int main(void)
{
    for (unsigned word = 0; word < 79; word++)
        shared[SELF][word] = input + word;
    shared[SELF][79] = input;
    return 0;
}
#else
int main(int argc, char **argv)
{
    e_mem_t shared;
    load(argv[1], 1, 2);
    e_alloc(&shared, 0x1000000, 640);
    for (unsigned round = 1; round <= 3; round++) {
        e_reset_group(&group);
        e_load_group(argv[1], &group, 0, 0, 1, 2, E_FALSE);
        for (unsigned col = 0; col < 2; col++)
            e_write(&group, 0, col, 0x2000, &round, sizeof round);
        e_start_group(&group);
        for (unsigned col = 0; col < 2; col++) {
            unsigned words[80];
            do
                e_read(&shared, 0, 0, 320 * col + 316, words, 4);
            while (words[0] != round);
            e_read(&shared, 0, 0, 320 * col, words, sizeof words);
            if (words[78] != round + 78)
                return 1;
        }
    }
    return 0;
}
#endif
