/* T7: fifteen cores each send 8 KiB to core 0, read the last word back, and set a flag there. */
#include "common.h"

enum { BLOCK = 0x2000, BYTES = 8192, START = 0x6100, DONE = 0x6300, MARK = 7 };

int main(void)
{
    unsigned self = own_number(), cycles;
    if (self == 0) {
        volatile unsigned *done = (unsigned *)DONE;
        e_wait(E_CTIMER_0, 2000);
        TIMED(cycles, {
            for (unsigned core = 1; core < 16; core++)
                *(unsigned *)AT_CORE(core, START) = 1;
            for (unsigned core = 1; core < 16; core++)
                while (!done[core])
                    continue;
        });
        report(cycles);
        return 0;
    }
    *(unsigned *)(BLOCK + BYTES - 4) = MARK;
    while (!*(volatile unsigned *)START)
        continue;
    e_dma_copy(AT_CORE(0, BLOCK), (void *)BLOCK, BYTES);
    while (*(volatile unsigned *)AT_CORE(0, BLOCK + BYTES - 4) != MARK)
        continue;
    *(unsigned *)AT_CORE(0, DONE + 4 * self) = 1;
    return 0;
}
