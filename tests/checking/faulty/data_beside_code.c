// bank-conflict in `samples` on 1x1: a hot loop and its data share bank 0.
#include "../group.h"

#ifdef FIXED
long long samples[8] SECTION(".data_bank1");
#else
long long samples[8];
#endif

int main(void)
{
    for (int round = 0; round < 2000; round++)
        __asm__ volatile(".rept 32\n ldrd r16, [%0]\n .endr" : : "r"(samples) : "r16", "r17"); //~
    return 0;
}
