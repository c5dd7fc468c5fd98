/* L2: a word from core 0 to the core named by the argument, and one back. Prints the cost of the
   timer calls alone, and then the total of 100 exchanges. Built without optimisation. */
#include "common.h"

enum { FLAG = 0x3500, EXCHANGES = 100 };

int main(int count, char **arguments)
{
    unsigned partner = parse(arguments[count - 1]), self = own_number(), cycles, total = 0;
    unsigned noise = 0;
    int *mine = (int *)FLAG, *theirs = AT_CORE(self == 0 ? partner : 0, FLAG);
    if (self == partner) {
        for (int i = 0; i < EXCHANGES; i++) {
            while (*mine == 0) {
            }
            *theirs = 1;
            *mine = 0;
        }
    } else if (self == 0) {
        TIMED(cycles, );
        report(cycles);
        for (int i = 0; i < EXCHANGES; i++) {
            /* On a board, the word meets the partner's loop at a different point each time. */
            noise = 1664525 * noise + 1013904223;
            int pause = 20 + (noise >> 24);
            __asm__ volatile("1: sub %0, %0, #1 ` bne 1b" : "+r"(pause) : : "cc");
            *mine = 0;
            TIMED(cycles, *theirs = 1; while (*mine == 0));
            total += cycles;
        }
        report(total);
    }
    return 0;
}
