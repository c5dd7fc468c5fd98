/* L1: each core in turn times ten loads from every core. Prints 256 times, by reader and then by
   target. Built without optimisation, so each load fetches its pointer and stores its result. */
#include "common.h"

#define LOAD(to, pointer) __asm__ volatile("ldr %0, [%1]" : "=r"(to) : "r"(pointer))
#define FIVE(step) step; step; step; step; step
#define RESULT (*(unsigned *)0x5300)

volatile unsigned my_turn;

int main(void)
{
    unsigned self = own_number(), first, second, third, fourth;
    unsigned *timer = AT_CORE(self, E_REG_CTIMER0);
    while (self != 0 && !my_turn)
        continue;
    start_clock();
    for (unsigned core = 0; core < 16; core++) {
        unsigned *target = AT_CORE(core, 0x5100);
        LOAD(first, timer);
        LOAD(second, timer);
        LOAD(third, timer);
        FIVE(LOAD(RESULT, target));
        FIVE(LOAD(RESULT, target));
        LOAD(fourth, timer);
        report((third - fourth) - (first - second));
    }
    if (self < 15)
        *(unsigned *)AT_CORE(self + 1, (unsigned)&my_turn) = 1;
    return 0;
}
