// bank-conflict in `samples` on 1x1: a hot loop and its data share bank 0.
#include "../group.h"

#ifdef FIXED
long long samples[8] SECTION(".data_bank1");
#else
long long samples[8];
#endif

#define LOADS ".rept 16\n ldrd r16, [%0]\n ldrd r18, [%0]\n ldrd r20, [%0]\n .endr"

int main(void)
{
    for (int round = 0; round < 2000; round++)
        __asm__ volatile(LOADS : : "r"(samples) : "r16", "r17", "r18", "r19", "r20", "r21"); //~
    return 0;
}
